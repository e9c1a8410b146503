/*
 * replace.c
 *		Gives a view another definition, and keeps its state wherever that can be done.
 *
 * There are two ways to a new definition: to compute the view again from the
 * retained events (restart.c), and to carry its state over (carry.c).  Where
 * only one is open, that one is taken.  Where both are, they mostly give the same
 * rows, and carrying is cheaper and leaves the view's readers alone.  But it does
 * not look at old events again, so see prefers_restart().
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_class.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"

#include "catalog/option.h"
#include "ddl/replace.h"
#include "lifecycle/cycle.h"
#include "lifecycle/definition.h"
#include "lifecycle/fit.h"
#include "lifecycle/loss.h"
#include "lifecycle/restart.h"
#include "plan/planner.h"
#include "shared/attempt.h"

typedef struct Replacement
{
	PlannedView *former; /* or NULL */
	const CreateOptions *options;
	List *starts; /* for computing the view, which is the first, and its readers again */

	/* For carrying the state over. */
	ViewDefinition view;
	ViewPlan *plan;
	List *held_settings; /* those that stay as they were, though the statement's differ */
	Carry carry;
} Replacement;

/* Runs work in a subtransaction.  False if it found a view that cannot run as it stands. */
static bool
attempt(void (*work)(void *arg), void *arg)
{
	ErrorData *error = weir_attempt(work, arg);
	int class = error ? ERRCODE_TO_CATEGORY(error->sqlerrcode) : 0;

	if (error != NULL &&
		(class == ERRCODE_OPERATOR_INTERVENTION || class == ERRCODE_TRANSACTION_ROLLBACK ||
		 class == ERRCODE_INSUFFICIENT_RESOURCES ||
		 error->sqlerrcode == ERRCODE_LOCK_NOT_AVAILABLE))
		ReThrowError(error);
	return error == NULL;
}

/* Plans a view as its next step would. */
static void
load_view(void *arg)
{
	PlannedView *planned = arg;
	ViewIdentity identity;

	weir_view_enter(planned->view, &identity);
	planned->plan = weir_plan_view(planned->view);
	planned->manifest =
		weir_fit_stored(planned->view, planned->plan, weir_progress_of(planned->view->relid))
			.manifest;
	weir_view_leave(&identity);
}

PlannedView *
weir_replace_begin(Oid relid)
{
	PlannedView *former = palloc0(sizeof(PlannedView));
	const ViewProgress *progress = weir_progress_of(relid);

	former->view = weir_view_definition(relid);
	if (progress == NULL || !attempt(load_view, former))
		return NULL;
	if (weir_deadline_comes(&former->plan->expired))
		former->manifest->expired.at =
			Max(former->manifest->expired.at,
				weir_time_add(progress->watermark, -former->plan->expired.grace));
	return former;
}

/* Whether a query calls a function that can be replaced, or looks a table up. */
static bool
consults_outside(Node *node, ViewPlan *plan)
{
	const RangeTblEntry *entry = (const RangeTblEntry *) node;

	if (node == NULL)
		return false;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, consults_outside, plan, QTW_EXAMINE_RTES_BEFORE);
	if (!IsA(node, RangeTblEntry))
		return ((IsA(node, FuncExpr) || IsA(node, OpExpr)) && weir_plan_is_replaceable(node)) ||
			   expression_tree_walker(node, consults_outside, plan);
	for (int i = 0; i < plan->ninputs; i++)
		if (plan->inputs[i].relid == entry->relid)
			return false;
	return entry->rtekind == RTE_RELATION && entry->relkind != RELKIND_VIEW;
}

static Node *
query_of(const ViewPlan *plan)
{
	return linitial(plan->privileges);
}

static bool
depends_on_setting(ViewPlan *plan, const char *name)
{
	if (strcmp(name, "weir.vectorize") == 0)
		return false;
	return consults_outside(query_of(plan), plan) ||
		   (strcmp(name, "search_path") != 0 && contain_mutable_functions(query_of(plan)));
}

/* State that was made under one TimeZone cannot go on under another. */
static void
hold_settings(Replacement *replacement)
{
	List *old = replacement->former->view->options.settings;
	List *new = replacement->view.options.settings;
	List *settings = NIL;
	ListCell *cell;

	foreach(cell, list_concat_copy(new, old))
	{
		const char *name = lfirst_node(DefElem, cell)->defname;
		DefElem *before = weir_option_find(old, name);
		DefElem *setting = weir_option_find(new, name);

		if (foreach_current_index(cell) >= list_length(new) && setting != NULL)
			continue;
		if (!equal(before, setting) && depends_on_setting(replacement->former->plan, name))
		{
			replacement->held_settings = lappend(replacement->held_settings, lfirst(cell));
			setting = before;
		}
		if (setting != NULL)
			settings = lappend(settings, setting);
	}
	replacement->view.options.settings = settings;
}

static List *
add_choice(List *choices, const char *name)
{
	if (weir_option_find(choices, name) != NULL)
		return choices;
	return lappend(list_copy(choices), makeDefElem(pstrdup(name), (Node *) makeString("on"), -1));
}

/* The old plan's choices, and that its operators stay as they are if "keep" is taken away. */
static List *
inherited_choices(const ContinuousOptions *old, const ContinuousOptions *new)
{
	List *choices = old->choices;

	if (old->keep != NULL && new->keep == NULL)
		choices = add_choice(choices, WEIR_CHOICE_EXPIRES);
	if (old->correct_for != NULL && !new->correct_for && !new->keep)
		choices = add_choice(choices, WEIR_CHOICE_SETTLES);
	return choices;
}

static void
match_plans(void *arg)
{
	Replacement *replacement = arg;
	const Start *start = linitial(replacement->starts);
	ViewIdentity identity;

	weir_view_enter(&replacement->view, &identity);
	replacement->plan = weir_plan_view(&replacement->view);
	replacement->carry =
		weir_carry_match(replacement->former, &replacement->view, replacement->plan, start->old,
						 replacement->options->partial);
	weir_view_leave(&identity);
}

/* "keep" does away with timelines, but need not where no row changes.  So that is tried too. */
static void
keep_timelines(Replacement *replacement)
{
	Replacement other = *replacement;

	other.view.options.choices = add_choice(other.view.options.choices, WEIR_CHOICE_TIMELINES);
	if (attempt(match_plans, &other) && other.carry.obstacle == NULL &&
		!weir_plan_root(other.plan)->updating)
		*replacement = other;
}

static void
find_carry(Replacement *replacement)
{
	const Start *start = linitial(replacement->starts);
	Carry *carry = &replacement->carry;
	ListCell *cell;

	if (replacement->former == NULL)
	{
		carry->obstacle = _("it did not fit the definition before this one either");
		return;
	}
	replacement->view = *start->view;
	replacement->view.options.choices =
		inherited_choices(&replacement->former->view->options, &start->view->options);
	hold_settings(replacement);
	foreach(cell, replacement->held_settings)
	{
		const char *name = lfirst_node(DefElem, cell)->defname;

		if (weir_option_find(replacement->options->given_settings, name) != NULL)
			carry->obstacle = psprintf(_("it was made under another value of \"%s\""), name);
	}
	if (carry->obstacle != NULL)
		return;
	if (!attempt(match_plans, replacement))
		carry->obstacle = _("the new query needs another plan");
	else if (carry->obstacle != NULL && !weir_plan_root(replacement->former->plan)->updating)
		keep_timelines(replacement);
}

/* Whether windows have no state any more, though all their events are retained. */
static bool
has_freed_whole_windows(const Replacement *replacement)
{
	const Start *start = linitial(replacement->starts);

	return !replacement->carry.redraws || replacement->carry.kept_below > start->history.kept_below;
}

static bool
lets_more_in(const Replacement *replacement)
{
	const ViewPlan *old = replacement->former->plan;
	const ViewPlan *new = ((const Start *) linitial(replacement->starts))->plan;

	return new->expired.grace > old->expired.grace || weir_plan_grace(new) > weir_plan_grace(old);
}

/*
 * Given that computing again would lose nothing, whether it gives other rows.
 * With all events at hand it does if it finds other rows in looked-up tables, or
 * keeps for longer.  With only some, it leaves the closed windows alone, which
 * is what a corrected formula is to do, but has no value for their new columns.
 */
static bool
prefers_restart(const Replacement *replacement)
{
	const Start *start = linitial(replacement->starts);
	ResultChange change = replacement->carry.change;

	if (!replacement->options->replace)
		return false;
	if (change == RESULT_OTHER || replacement->held_settings != NIL)
		return true;
	if (start->history.touched)
		return change == RESULT_WIDER && has_freed_whole_windows(replacement);
	if (change == RESULT_WIDER || lets_more_in(replacement))
		return true;

	/* A table has its rows for years.  A redeploy must not join them all to today's world. */
	return start->progress.times == NULL && consults_outside(query_of(start->plan), start->plan);
}

/* The first reader whose state would not fit it over the definition now stored, or InvalidOid. */
static Oid
find_misfit_reader(const Replacement *replacement)
{
	ListCell *cell;

	for_each_from(cell, replacement->starts, 1)
	{
		PlannedView reader = {((const Start *) lfirst(cell))->view};

		if (!attempt(load_view, &reader))
			return reader.view->relid;
	}
	return InvalidOid;
}

static void
store_options(ViewDefinition *stored, const ContinuousOptions *options)
{
	if (equal(stored->options.choices, options->choices) &&
		equal(stored->options.settings, options->settings))
		return;
	stored->options = *options;
	weir_definition_set_options(stored);
}

/* Stores the definition under which the state is carried, unless a reader is in the way. */
static bool
suits_readers(Replacement *replacement)
{
	Start *start = linitial(replacement->starts);
	ContinuousOptions afresh = start->view->options;
	Carry *carry = &replacement->carry;
	Oid reader = InvalidOid;

	store_options(start->view, &replacement->view.options);
	if (carry->has_chores)
		reader = find_misfit_reader(replacement);

	/* A reader of rows that only come has no way to take one back. */
	if (carry->redraws && !weir_plan_root(replacement->plan)->updating &&
		list_length(replacement->starts) > 1)
		reader = ((Start *) lsecond(replacement->starts))->view->relid;
	if (!OidIsValid(reader))
		return true;
	carry->obstacle =
		psprintf(_("continuous view \"%s\" could not go on reading it"), get_rel_name(reader));
	store_options(start->view, &afresh);
	return false;
}

/* A view that is stopped for any other reason than a bad row waits for weir.resume(). */
static void
carry_over(const Replacement *replacement)
{
	const Start *start = linitial(replacement->starts);
	const Carry *carry = &replacement->carry;
	ViewProgress *progress = start->old;

	carry->manifest->expired = replacement->former->manifest->expired;
	weir_manifest_output(carry->manifest)->undated_at = weir_restart_newest(start);
	weir_manifest_write(progress->id, carry->manifest);

	progress->revised |= carry->has_chores;
	progress->kept_column = carry->kept_column;
	progress->kept_below = carry->kept_below;
	if (progress->stopped_sqlstate != ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE)
	{
		progress->stopped = NULL;
		progress->stopped_sqlstate = 0;
	}
	weir_progress_update(progress);
	CacheInvalidateRelcacheByRelid(progress->relid);
	CommandCounterIncrement();

	weir_loss_report_carry(start, replacement->plan, carry);
	weir_loss_report_settings(&replacement->view, replacement->held_settings);
}

void
weir_replace_end(Oid relid, PlannedView *former, const CreateOptions *options, bool from_now)
{
	RestartOptions restart = {.replaced = true,
							  .force = options->force,
							  .from_now = from_now,
							  .former = former ? former->manifest : NULL,
							  .former_plan = former ? former->plan : NULL};
	Replacement replacement = {former, options, weir_restart_assess(relid, restart)};
	Start *start = linitial(replacement.starts);
	bool must_keep = weir_restart_find_loss(replacement.starts, restart) != NULL;

	if (!options->force && !from_now)
	{
		find_carry(&replacement);
		if (replacement.carry.obstacle == NULL && (must_keep || !prefers_restart(&replacement)) &&
			suits_readers(&replacement))
		{
			carry_over(&replacement);
			weir_cycle_check();
			return;
		}
		if (weir_restart_take_over(start, former ? former->plan->nresult : 0) &&
			!OidIsValid(find_misfit_reader(&replacement)))
			replacement.starts = list_make1(start);
	}
	if (weir_restart_find_loss(replacement.starts, restart) != NULL)
		weir_loss_refuse(weir_restart_find_loss(replacement.starts, restart), start,
						 &replacement.carry);
	weir_loss_report_restart(start);
	weir_restart_finish(replacement.starts);
	weir_cycle_check();
}

void
weir_replace_options(Oid relid, List *commands, const char *text)
{
	PlannedView *former = weir_replace_begin(relid);
	ViewDefinition *view = weir_view_definition(relid);
	ParseState *pstate = make_parsestate(NULL);
	CreateOptions options = {.view = view->options};
	ListCell *cell;

	pstate->p_sourcetext = text;
	foreach(cell, commands)
	{
		const AlterTableCmd *command = lfirst_node(AlterTableCmd, cell);

		weir_options_alter(pstate, castNode(List, command->def),
						   command->subtype == AT_ResetRelOptions, &options);
	}
	view->options = options.view;
	weir_definition_set_options(view);
	weir_replace_end(relid, former, &options, false);
}
