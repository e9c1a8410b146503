/*
 * runner.c
 *		A worker's cache of plans, pipelines and outputs.
 *
 * Invalidation only marks a runner stale: it may be in the middle of a step.
 * Taking the step's locks reads pending invalidations, so a runner that is not
 * stale after that stays right until the transaction ends.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/hsearch.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "batch/aliases.h"
#include "lifecycle/fit.h"
#include "log/log.h"
#include "plan/locale.h"
#include "plan/meaning.h"
#include "plan/plan.h"
#include "runtime/runner.h"
#include "shared/settings.h"

/* Planning learns what to lock as it goes, so there it waits briefly and then gives up. */
#define PLANNING_LOCK_TIMEOUT "20ms"

static HTAB *runners;

static void
relation_changed(Datum arg, Oid relid)
{
	HASH_SEQ_STATUS scan;
	Runner *runner;

	hash_seq_init(&scan, runners);
	while ((runner = hash_seq_search(&scan)) != NULL)
	{
		if (!OidIsValid(relid) || runner->plan == NULL || list_member_oid(runner->watched, relid))
			runner->stale = true;
	}
}

static void
catalog_changed(Datum arg, int cache, uint32 hash)
{
	relation_changed(arg, InvalidOid);
}

/* Not pg_type, which every temporary table changes: utility.c covers ALTER DOMAIN. */
static void
start_cache(void)
{
	static const int catalogs[] = {
		PROCOID, AGGFNOID,		 OPEROID, AMOPOPID,			NAMESPACEOID,
		AUTHOID, AUTHMEMROLEMEM, COLLOID, FOREIGNSERVEROID, FOREIGNDATAWRAPPEROID};
	HASHCTL control = {.keysize = sizeof(int64), .entrysize = sizeof(Runner)};

	runners = hash_create("Weir runners", 64, &control, HASH_ELEM | HASH_BLOBS);
	CacheRegisterRelcacheCallback(relation_changed, 0);
	for (int i = 0; i < (int) lengthof(catalogs); i++)
		CacheRegisterSyscacheCallback(catalogs[i], catalog_changed, 0);
}

void
weir_runner_forget(int64 id)
{
	Runner *runner = runners ? hash_search(runners, &id, HASH_REMOVE, NULL) : NULL;

	if (runner != NULL)
		MemoryContextDelete(runner->context);
}

static bool
is_wanted(SharedDatabase *db, const Runner *runner)
{
	SharedView *view;
	bool wanted;

	weir_cluster_lock();
	view = weir_board_find(db, runner->definition->relid);
	wanted = view != NULL && view->id == runner->id && !view->halted;
	weir_cluster_unlock();
	return wanted;
}

void
weir_runners_prune(SharedDatabase *db)
{
	HASH_SEQ_STATUS scan;
	Runner *runner;

	if (runners == NULL)
		return;
	hash_seq_init(&scan, runners);
	while ((runner = hash_seq_search(&scan)) != NULL)
	{
		if (db == NULL || !is_wanted(db, runner))
			weir_runner_forget(runner->id);
	}
}

static char *
describe_view(Oid relid)
{
	char *name = get_rel_name(relid);
	char *schema = get_namespace_name(get_rel_namespace(relid));

	return psprintf("continuous view %s",
					name ? quote_qualified_identifier(schema, name) : "that has been dropped");
}

char *
weir_runner_describe(int64 id, Oid relid)
{
	const Runner *runner = runners ? hash_search(runners, &id, HASH_FIND, NULL) : NULL;

	return runner != NULL && !runner->stale ? pstrdup(runner->activity) : describe_view(relid);
}

/* A feed that comes or goes invalidates the relcache entry of the view that writes it. */
static List *
find_feeds(Oid relid)
{
	MemoryContext lasting = MemoryContextSwitchTo(CurTransactionContext);
	List *logs = weir_log_list();
	List *feeds = NIL;
	ListCell *cell;

	MemoryContextSwitchTo(lasting);
	foreach(cell, logs)
	{
		if (((LogInfo *) lfirst(cell))->relid == relid)
			feeds = lappend(feeds, weir_log_read(((LogInfo *) lfirst(cell))->id));
	}
	return feeds;
}

static void
assemble(Runner *runner, const ViewProgress *progress)
{
	const ViewDefinition *definition = runner->definition;
	ViewPlan *plan = weir_plan_view(definition);
	Assembly assembly = weir_fit_stored(definition, plan, progress);

	if (assembly.unsaved)
	{
		PreventCommandIfReadOnly("writing a manifest");
		weir_manifest_write(progress->id, assembly.manifest);
	}
	runner->watched =
		list_concat(list_make4_oid(definition->relid, definition->query_view,
								   definition->options_view, definition->options.sink),
					plan->relations);
	runner->plan = plan;
	runner->identity = runner->definition->options.parallel > 1 ? weir_plan_identity(plan) : 0;
	runner->locale = weir_locale_describe(plan, false);
	runner->feeds = find_feeds(definition->relid);
	runner->vectorize = weir_vectorize;
	runner->manifest = assembly.manifest;
	runner->store = assembly.store;
	runner->output = assembly.output;
	runner->pipeline = assembly.pipeline;
}

static Runner *
build(const ViewProgress *progress)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "Weir view", ALLOCSET_START_SMALL_SIZES);
	Runner *runner = hash_search(runners, &progress->id, HASH_ENTER, NULL);
	MemoryContext caller = MemoryContextSwitchTo(context);
	ViewIdentity identity;

	*runner = (Runner){.id = progress->id, .context = context};
	MemoryContextSetParent(context, TopMemoryContext);
	runner->activity = describe_view(progress->relid);
	runner->definition = weir_view_definition(progress->relid);
	if (runner->definition == NULL)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("continuous view \"%s\" has no definition", get_rel_name(progress->relid)));

	runner->settings = weir_view_other_settings(runner->definition);

	PushActiveSnapshot(GetTransactionSnapshot());
	weir_view_enter_with(runner->definition, runner->settings, &identity);
	set_config_option("lock_timeout", PLANNING_LOCK_TIMEOUT, PGC_USERSET, PGC_S_SESSION,
					  GUC_ACTION_SAVE, true, 0, false);
	assemble(runner, progress);
	weir_view_leave(&identity);
	PopActiveSnapshot();
	MemoryContextSwitchTo(caller);
	return runner;
}

static bool
try_locks(const Runner *runner)
{
	Oid sink = runner->definition->options.sink;
	ListCell *cell;

	foreach(cell, runner->plan->relations)
	{
		if (!ConditionalLockRelationOid(lfirst_oid(cell), AccessShareLock))
			return false;
	}
	return !OidIsValid(sink) || ConditionalLockRelationOid(sink, RowExclusiveLock);
}

Runner *
weir_runner_find(int64 id)
{
	Runner *runner = runners ? hash_search(runners, &id, HASH_FIND, NULL) : NULL;

	return runner != NULL && try_locks(runner) && !runner->stale ? runner : NULL;
}

Runner *
weir_runner_get(const ViewProgress *progress, Obstacle *obstacle)
{
	Runner *runner;

	if (runners == NULL)
		start_cache();
	runner = hash_search(runners, &progress->id, HASH_FIND, NULL);
	*obstacle = OBSTACLE_LOCK;
	if (runner != NULL && !try_locks(runner))
		return NULL;
	if (runner == NULL || runner->stale)
	{
		weir_runner_forget(progress->id);
		if (weir_view_is_restoring())
		{
			*obstacle = OBSTACLE_RESTORE;
			return NULL;
		}
		runner = build(progress);
		if (!try_locks(runner))
			return NULL;
	}
	*obstacle = OBSTACLE_NONE;
	return runner;
}

void
weir_runner_enter(const Runner *runner, ViewIdentity *saved)
{
	weir_view_enter_with(runner->definition, runner->settings, saved);
	weir_aliases_begin(runner->id);
}

void
weir_runner_leave(const ViewIdentity *saved)
{
	weir_aliases_end();
	weir_view_leave(saved);
}
