/*
 * fit.c
 *		Fits a view's stored state to its plan.
 *
 * A view is planned anew whenever it is loaded, and the plan may differ from the
 * one that left the state: Weir has been upgraded, or a plain view or function
 * that the query uses has been replaced.  Each stateful operator must then find
 * the manifest's entry of its own shape, and no entry may be left over.
 *
 * Equal shapes are not enough if a plain view has changed "WHERE x > 0" on a
 * table to "WHERE x > 5".  The wiring notices that, but it has OIDs in it, and
 * changes when an SQL function is replaced, which a view can take.  So it counts
 * only if the text of the plain views has changed too, and the manifest was
 * written in this very database: not before a restore or pg_upgrade.
 */
#include "postgres.h"

#include "access/xlog.h"
#include "catalog/pg_rewrite.h"
#include "common/hashfn.h"
#include "rewrite/rewriteSupport.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "lifecycle/fit.h"
#include "log/registry.h"
#include "plan/meaning.h"
#include "shared/settings.h"
#include "source/follow.h"
#include "source/followers.h"

static uint64
hash_plain_views(const ViewPlan *plan)
{
	uint64 hash = 0;
	ListCell *cell;

	foreach(cell, plan->relations)
	{
		HeapTuple rule = SearchSysCache2(RULERELNAME, ObjectIdGetDatum(lfirst_oid(cell)),
										 CStringGetDatum(ViewSelectRuleName));
		bool isnull;
		char *action;

		if (!HeapTupleIsValid(rule))
			continue;
		action = TextDatumGetCString(
			SysCacheGetAttr(RULERELNAME, rule, Anum_pg_rewrite_ev_action, &isnull));
		hash = hash_bytes_extended((unsigned char *) action, (int) strlen(action), hash);
		pfree(action);
		ReleaseSysCache(rule);
	}
	return hash;
}

static ManifestEntry *
blank_entry(const char *kind, int layout, uint64 shape, int owner, int64 grace)
{
	ManifestEntry *entry = palloc0(sizeof(ManifestEntry));

	entry->kind = pstrdup(kind);
	entry->layout = layout;
	entry->shape = shape;
	entry->owner = owner;
	entry->grace = grace;
	entry->closed_at = WEIR_TIME_MIN;
	return entry;
}

Manifest *
weir_fit_blank(const ViewDefinition *view, const ViewPlan *plan)
{
	Manifest *manifest = palloc0(sizeof(Manifest));
	uint64 *shapes = weir_plan_shapes(plan);

	manifest->origin = hash_combine64(GetSystemIdentifier(), view->query_view);
	manifest->plain_views = hash_plain_views(plan);
	manifest->wiring = weir_plan_wiring(plan);
	manifest->expired = (Expiry){.at = WEIR_TIME_MIN, .before = WEIR_TIME_MIN};
	manifest->nentries = plan->nnodes + 1;
	manifest->entries = palloc0(manifest->nentries * sizeof(ManifestEntry *));
	for (int id = 0; id < plan->nnodes; id++)
	{
		const PlanNode *node = plan->nodes[id];
		const OperatorMethods *methods = weir_operator_methods(node->kind);

		if (weir_node_has_state(node))
			manifest->entries[id] =
				blank_entry(methods->name, methods->layout, shapes[id], id, weir_node_grace(node));
	}
	manifest->entries[plan->nnodes] = blank_entry(
		"output", WEIR_OUTPUT_LAYOUT, shapes[plan->nnodes], plan->nnodes, weir_plan_grace(plan));
	return manifest;
}

Assembly
weir_fit_assemble(const ViewDefinition *view, const ViewPlan *plan, Manifest *manifest, int64 id,
				  bool vectorize)
{
	Assembly assembly = {.manifest = manifest, .store = weir_store_create(id, manifest)};
	PipelineOptions options = {.relid = view->relid,
							   .vectorize = vectorize,
							   .stop_on_error = view->options.stop_on_error,
							   .output = weir_output_push};

	assembly.output = options.arg = weir_output_create(view, plan, assembly.store);
	assembly.pipeline = weir_pipeline_create(plan, assembly.store, &options);
	return assembly;
}

/* A plain view that has been replaced may lead the query to other relations or columns. */
bool
weir_fit_log(const PlanInput *input, const ViewProgress *progress, int index)
{
	LogInfo *log = weir_log_read(progress->inputs[index].log);

	if (log == NULL || log->relid != input->relid)
		return false;
	if (input->kind == INPUT_TABLE && weir_follow_scope_differs(log, input->only))
		return false;
	for (int i = 0; i < input->desc->natts; i++)
	{
		char *name = get_attname(input->relid, input->columns[i], true);
		bool is_live = name != NULL && get_attnum(input->relid, name) != InvalidAttrNumber;

		if (is_live && !weir_followers_has_column(log, progress->id, name))
			return false;
	}
	return true;
}

static void
refuse_misfit(Oid relid)
{
	ereport(
		ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
		errmsg(
			"stored state of continuous view \"%s\" no longer fits its query; run weir.rebuild()",
			get_rel_name(relid)),
		errdetail("Something that the query uses has changed since the view began."));
}

/* Takes the stored entry that has the shape of a blank one.  Of equals, the first. */
static ManifestEntry *
take_entry(Oid relid, Manifest *stored, const ManifestEntry *blank)
{
	for (int i = 0; i < stored->nentries; i++)
	{
		ManifestEntry *entry = stored->entries[i];

		if (entry == NULL || entry->shape != blank->shape || strcmp(entry->kind, blank->kind) != 0)
			continue;
		if (entry->layout > blank->layout)
			ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
					errmsg("stored state of continuous view \"%s\" has format version %d",
						   get_rel_name(relid), entry->layout),
					errdetail("This version of Weir reads up to version %d of operator \"%s\".",
							  blank->layout, blank->kind),
					errhint("Install the version of Weir that wrote it."));
		stored->entries[i] = NULL;
		return entry;
	}
	refuse_misfit(relid);
	return NULL;
}

static void
take_entries(Oid relid, Manifest *stored, Manifest *manifest)
{
	int left = stored->nentries;

	for (int id = 0; id < manifest->nentries; id++)
	{
		if (manifest->entries[id] == NULL)
			continue;
		manifest->entries[id] = take_entry(relid, stored, manifest->entries[id]);
		left--;
	}
	if (left > 0 || (stored->origin == manifest->origin && stored->wiring != manifest->wiring &&
					 stored->plain_views != manifest->plain_views))
		refuse_misfit(relid);
	manifest->serials = stored->serials;
	manifest->expired = stored->expired;
}

Assembly
weir_fit_stored(const ViewDefinition *view, const ViewPlan *plan, const ViewProgress *progress)
{
	Manifest *stored = weir_manifest_read(progress->id);
	Manifest *manifest = weir_fit_blank(view, plan);
	bool fits = plan->ninputs == progress->ninputs;
	Assembly assembly;

	for (int i = 0; fits && i < plan->ninputs; i++)
		fits = weir_fit_log(&plan->inputs[i], progress, i);

	/* A blank manifest numbers its spaces as release 0.1 did: by node, as they are asked for. */
	if (!fits || (stored == NULL && weir_plan_fingerprint(plan) != progress->fingerprint))
		refuse_misfit(view->relid);
	if (stored != NULL)
		take_entries(view->relid, stored, manifest);
	for (int id = 0; stored == NULL && id < manifest->nentries; id++)
		if (manifest->entries[id] != NULL)
			manifest->entries[id]->layout = WEIR_FIRST_LAYOUT;

	assembly = weir_fit_assemble(view, plan, manifest, progress->id, weir_vectorize);
	for (int id = 0; stored != NULL && id < manifest->nentries; id++)
		if (manifest->entries[id] != NULL && manifest->entries[id]->differs)
			refuse_misfit(view->relid);
	assembly.unsaved = stored == NULL || stored->origin != manifest->origin ||
					   stored->plain_views != manifest->plain_views ||
					   stored->wiring != manifest->wiring;
	return assembly;
}
