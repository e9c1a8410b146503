/*
 * review.c
 *		Whether a view's state can still be trusted where it now finds itself.
 *
 * A dump carries state as bytes, also into another encoding or collation, and a new
 * C library changes a collation in place.  So the progress row says what the state
 * was made under.  If that no longer holds, the view is computed again where that
 * loses nothing.  Otherwise it stops and says why, and leaves its state as it is,
 * which will be right again in the old surroundings.
 *
 * Its owner may resume it all the same: max(name) then stays the greatest by the old
 * order until a greater comes.  But with lists that are out of order, or keys that
 * cannot be found, each step would do new harm, so the state is examined first.
 *
 * Version 0.1 recorded nothing, and its state is reviewed once, at the first step.
 * If it came by a dump, all that can be known is what that examination shows.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"
#include "utils/lsyscache.h"

#include "batch/encoding.h"
#include "lifecycle/restart.h"
#include "plan/locale.h"
#include "runtime/budget.h"
#include "runtime/review.h"
#include "state/cold.h"

#define LOST_ENTRIES                                                                               \
	"its rows may be wrong, since Weir 0.1 could not find entries of over 8 kB that it had moved " \
	"to disk"

/* The reasons not to trust the state. */
typedef struct Doubts
{
	const char *encoding;
	const char *locale;
	bool lost_entries;
} Doubts;

static bool
has_column(const PlanNode *node, bool (*test)(Oid type))
{
	for (int i = 0; i < node->desc->natts; i++)
		if (test(TupleDescAttr(node->desc, i)->atttypid))
			return true;
	return false;
}

/* The output stores hashes of the rows that may change or expire. */
static bool
stores_text(const ViewPlan *plan)
{
	const PlanNode *root = weir_plan_root(plan);

	for (int id = 0; id < plan->nnodes; id++)
	{
		const PlanNode *node = plan->nodes[id];
		bool passes_rows_on = node->kind == NODE_INPUT || node->kind == NODE_GATE ||
							  node->kind == NODE_UNION ||
							  (node->kind == NODE_MAP && !((const MapNode *) node)->remember);

		if (passes_rows_on)
			continue;
		if (has_column(node, weir_type_holds_text))
			return true;
		for (int i = 0; i < node->ninputs; i++)
			if (has_column(node->inputs[i], weir_type_holds_text))
				return true;
	}
	return (root->updating || plan->expired.floor) && has_column(root, weir_type_holds_text);
}

static bool
is_object_type(Oid type)
{
	return weir_names_is_object_type(getBaseType(type));
}

static bool
is_same(const char *recorded, const char *now)
{
	return recorded != NULL && strcmp(recorded, now) == 0;
}

static Doubts
find_doubts(const Runner *runner, const ViewProgress *progress, bool restored)
{
	const char *locale = progress->locale;
	Doubts doubts = {0};

	if (progress->encoding != NULL && !is_same(progress->encoding, GetDatabaseEncodingName()) &&
		stores_text(runner->plan))
		doubts.encoding = psprintf("its state has text in encoding %s, and the database has %s",
								   progress->encoding, GetDatabaseEncodingName());

	/* Without a record of the view's own, PostgreSQL's tells of a library that has changed. */
	if (locale == NULL && !restored)
		locale = weir_locale_describe(runner->plan, true);
	if (locale != NULL)
		doubts.locale = weir_locale_difference(locale, runner->locale);

	/* An examination takes over the cold entries, even if it finds a fault. */
	doubts.lost_entries = is_same(progress->doubted, LOST_ENTRIES) ||
						  (progress->locale == NULL && progress->journal.cold_entries > 0 &&
						   weir_cold_has_toasted(progress->id));
	return doubts;
}

static const char *
describe_doubts(const Doubts *doubts)
{
	if (doubts->lost_entries)
		return LOST_ENTRIES;
	return doubts->encoding ? doubts->encoding : doubts->locale;
}

/* Returns what is wrong with the state, or NULL. */
static const char *
examine(const Runner *runner, SharedView *view, ViewProgress *progress, const Doubts *doubts)
{
	ViewIdentity identity;
	const char *fault;

	weir_runner_enter(runner, &identity);
	weir_store_begin(runner->store, &view->memory, &progress->journal, weir_budget_share(view));
	fault = weir_store_examine(runner->store,
							   doubts->encoding ? WEIR_ENCODING_ASCII : WEIR_ENCODING_UNKNOWN);
	weir_runner_leave(&identity);
	weir_store_commit(runner->store, &progress->journal);
	return fault;
}

static ReviewOutcome
accept(const Runner *runner, ViewProgress *progress, bool encoding_is_known)
{
	/* This has the output read its table, and so give aliases to the objects in it. */
	if (progress->locale == NULL && has_column(weir_plan_root(runner->plan), is_object_type))
		progress->filenode = InvalidOid;
	progress->encoding = encoding_is_known ? GetDatabaseEncodingName() : NULL;
	progress->locale = runner->locale;
	progress->doubted = NULL;
	return REVIEW_SOUND;
}

ReviewOutcome
weir_review(const Runner *runner, SharedView *view, ViewProgress *progress, char **message)
{
	bool restored = !OidIsValid(progress->filenode);
	bool unknown = progress->locale == NULL && restored;
	bool encoding_is_known = progress->encoding != NULL || (progress->locale == NULL && !restored);
	const char *cause;
	const char *fault;
	Doubts doubts;

	if (progress->steps == 0)
		return accept(runner, progress, true);
	if (is_same(progress->locale, runner->locale) && progress->doubted == NULL &&
		(progress->encoding == NULL || is_same(progress->encoding, GetDatabaseEncodingName())))
		return REVIEW_UNCHANGED;

	doubts = find_doubts(runner, progress, restored);
	cause = describe_doubts(&doubts);
	if (cause == NULL && !unknown)
		return accept(runner, progress, encoding_is_known);

	/* No examination can show that WHERE name < 'b' still lets the same rows through. */
	if ((cause != NULL || runner->locale[0] != '\0') &&
		weir_restart_renew(progress->relid, doubts.lost_entries))
	{
		ereport(LOG, errmsg("continuous view \"%s\" is computed again, as %s",
							get_rel_name(progress->relid),
							cause ? cause : "its dump does not say which collation it had"));
		return REVIEW_RENEWED;
	}
	if (cause != NULL && !is_same(progress->doubted, cause))
	{
		progress->doubted = cause;
		*message = psprintf("%s; weir.rebuild() computes it again from the retained events, and "
							"weir.resume() goes on from its state as it is",
							cause);
		return REVIEW_STOP;
	}

	fault = examine(runner, view, progress, &doubts);
	if (fault == NULL)
		return accept(runner, progress, encoding_is_known && doubts.encoding == NULL);
	if (cause == NULL && weir_restart_renew(progress->relid, false))
		return REVIEW_RENEWED;
	*message =
		psprintf("%s, since %s; restore it under its old encoding and collation, or call "
				 "weir.rebuild()",
				 fault, cause ? cause : "it was restored into another encoding or collation");
	return REVIEW_STOP;
}
