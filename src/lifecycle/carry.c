/*
 * carry.c
 *		Whether a view's state can serve a changed definition, and how.
 *
 * A node of the new plan keeps the state of an old one that means exactly the
 * same.  If all do, and the result is the same, that is all.  If not, the plan is
 * cut in two just above its last groupings that are kept:
 *
 *		output			redrawn			SELECT k, count(*), sum(v) / count(*)
 *		  top 10		starts empty	FROM s GROUP BY k
 *		- - - - - - - - - - - - - -		ORDER BY sum(v) DESC LIMIT 10
 *		    aggregate	repeats
 *		      stream
 *
 * A grouping holds all its present rows, so it can repeat them to fill whatever
 * is above the cut.  An input cannot: a cut that would have to go beneath one is
 * the obstacle.
 *
 * There is one other place to cut.  A join or ranking without windows holds its
 * input's rows, so it can start empty and be refilled with those.  That is also
 * how they get into the node that "keep" puts beneath it to withdraw them.
 *
 * Nothing is done to the state here.  The manifest gets chores, for the next step
 * (runtime/revise.c).  If the view is changed again before that, they add up.
 */
#include "postgres.h"

#include "utils/lsyscache.h"

#include "lifecycle/carry.h"
#include "lifecycle/fit.h"
#include "plan/meaning.h"
#include "plan/planner.h"
#include "shared/settings.h"

typedef struct Match
{
	const PlannedView *former;
	const Meaning *former_meanings;
	const ViewPlan *plan;
	const Meaning *meanings;
	const ViewProgress *progress;
	int *origins;	/* by node, the old one of the same meaning, or -1 */
	bool *above;	/* by node, whether it is above the cut */
	List *cut;		/* the groupings just beneath it */
	List *refilled; /* the nodes just above it that have none beneath them */
	Carry carry;
} Match;

static bool
obstruct(Match *match, const char *obstacle)
{
	match->carry.obstacle = obstacle;
	return false;
}

static ManifestEntry *
former_entry(const Match *match, const PlanNode *node)
{
	return match->former->manifest->entries[match->origins[node->id]];
}

static bool
reads_same_inputs(const Match *match)
{
	const ViewPlan *former = match->former->plan;

	if (former->ninputs != match->plan->ninputs)
		return false;
	for (int i = 0; i < former->ninputs; i++)
		if (former->inputs[i].kind != match->plan->inputs[i].kind ||
			!weir_fit_log(&match->plan->inputs[i], match->progress, i))
			return false;
	return true;
}

/* A step must run for other durations to take effect, even if nothing is written. */
static bool
has_same_times(Match *match)
{
	for (int i = 0; i < match->plan->ninputs; i++)
	{
		const PlanInput *old = &match->former->plan->inputs[i];
		const PlanInput *new = &match->plan->inputs[i];

		if (weir_input_time_attribute(old) != weir_input_time_attribute(new))
			return false;
		match->carry.has_chores |=
			old->time.lateness != new->time.lateness || old->time.idle_us != new->time.idle_us;
	}
	return true;
}

static void
find_origins(Match *match)
{
	const ViewPlan *former = match->former->plan;
	bool *taken = palloc0(former->nnodes * sizeof(bool));

	for (int id = 0; id < match->plan->nnodes; id++)
	{
		match->origins[id] = -1;
		for (int old = 0; old < former->nnodes && weir_node_has_state(match->plan->nodes[id]);
			 old++)
		{
			if (taken[old] || !weir_node_has_state(former->nodes[old]) ||
				match->former_meanings[old].state != match->meanings[id].state)
				continue;
			match->origins[id] = old;
			taken[old] = true;
			break;
		}
	}
}

static int
first_call(const PlanNode *grouping)
{
	return grouping->desc->natts - ((const AggregateNode *) grouping)->ncalls;
}

/* By call of a kept grouping, the old grouping's call of the same meaning, or -1. */
static List *
call_origins(const Match *match, const PlanNode *node)
{
	const PlanNode *old = match->former->plan->nodes[match->origins[node->id]];
	List *origins = NIL;

	for (int column = first_call(node); column < node->desc->natts; column++)
	{
		int origin = -1;

		for (int i = 0; origin < 0 && first_call(old) + i < old->desc->natts; i++)
			if (!list_member_int(origins, i) &&
				match->former_meanings[old->id].columns[first_call(old) + i] ==
					match->meanings[node->id].columns[column])
				origin = i;
		origins = lappend_int(origins, origin);
	}
	return origins;
}

static bool
has_other_calls(const Match *match, const PlanNode *node)
{
	List *origins = weir_node_is_grouping(node) ? call_origins(match, node) : NIL;
	ListCell *cell;

	foreach(cell, origins)
		if (lfirst_int(cell) != foreach_current_index(cell))
			return true;
	return weir_node_is_grouping(node) &&
		   list_length(origins) != list_length(former_entry(match, node)->calls);
}

static bool
is_unchanged(const Match *match, const PlanNode *node)
{
	return !weir_node_has_state(node) ||
		   (match->origins[node->id] >= 0 && !has_other_calls(match, node));
}

/* By node, whether its rows follow from single events of streams, so that they can be had again. */
static bool *
find_replayable(const ViewPlan *plan)
{
	bool *replayable = palloc(plan->nnodes * sizeof(bool));

	for (int id = 0; id < plan->nnodes; id++)
	{
		const PlanNode *node = plan->nodes[id];

		replayable[id] = node->kind == NODE_INPUT ? ((const InputNode *) node)->is_stream
												  : !weir_node_has_state(node);
		for (int i = 0; i < node->ninputs; i++)
			replayable[id] &= replayable[node->inputs[i]->id];
	}
	return replayable;
}

/* By node, whether all that is beneath it is unchanged. */
static bool *
find_founded(const Match *match)
{
	bool *founded = palloc(match->plan->nnodes * sizeof(bool));

	for (int id = 0; id < match->plan->nnodes; id++)
	{
		const PlanNode *node = match->plan->nodes[id];

		founded[id] = true;
		for (int i = 0; i < node->ninputs; i++)
			founded[id] &= founded[node->inputs[i]->id] && is_unchanged(match, node->inputs[i]);
	}
	return founded;
}

static bool
gains_keep(const Match *match, const PlanNode *input)
{
	return weir_node_applies_keep(input) && match->origins[input->id] < 0;
}

/* Whether rows were stored as they are to be now, but perhaps without the time to expire by. */
static bool
has_same_columns(const Match *match, const PlanNode *input, const PlanNode *old)
{
	if (input->desc->natts != old->desc->natts || weir_node_applies_keep(old) ||
		(weir_node_applies_keep(input) && !gains_keep(match, input)))
		return false;
	for (int i = 0; i < input->desc->natts; i++)
		if (match->meanings[input->id].columns[i] != match->former_meanings[old->id].columns[i] &&
			(bms_is_member(i, old->read) || !weir_node_applies_keep(input) ||
			 i != ((const ExpireNode *) input)->column))
			return false;
	return true;
}

/* Whether no row of the old result has been left without state, or taken out of the table. */
static bool
has_freed_nothing(const Match *match)
{
	const Manifest *manifest = match->former->manifest;

	for (int id = 0; id < manifest->nentries; id++)
		if (manifest->entries[id] != NULL && manifest->entries[id]->grace != WEIR_FOREVER)
			return false;
	return match->progress->kept_column < 0 && manifest->expired.at == WEIR_TIME_MIN &&
		   weir_plan_root(match->former->plan)->updating && weir_plan_root(match->plan)->updating;
}

/* Whether the rows that a ranking leaves out expire no later than those that it shows. */
static bool
ranks_newest_first(const RankNode *rank)
{
	const PlanNode *input = rank->node.inputs[0];
	bool descending = false;

	return weir_node_applies_keep(input) && rank->nsort > 0 &&
		   rank->sort[0].column == ((const ExpireNode *) input)->column &&
		   OidIsValid(get_equality_op_for_ordering_op(rank->sort[0].sortop, &descending)) &&
		   descending;
}

/*
 * Whether an old node has stored every row that its successor's result depends on.  Of rows that
 * cannot be withdrawn, a top 10 stores ten.  That is not what an OFFSET 10 shows, and if the ten
 * dearest are now to expire, the eleventh is needed.
 */
static bool
holds_enough(const PlanNode *old, const PlanNode *node)
{
	switch (old->kind)
	{
		case NODE_JOIN:
			/* An outer join does not store a row whose key is NULL, though it shows it. */
			return ((const JoinNode *) old)->type == JOIN_INNER ||
				   ((const JoinNode *) old)->type == JOIN_SEMI;
		case NODE_RANK:
			return old->inputs[0]->updating ||
				   (!((const RankNode *) old)->complement &&
					(!node->inputs[0]->updating || ranks_newest_first((const RankNode *) node)));
		case NODE_OVER:
			return !((const OverNode *) old)->in_order;
		default:
			return false;
	}
}

/* The old node that holds all the rows that a node needs to be refilled with, or -1. */
static int
find_refill(const Match *match, const PlanNode *node)
{
	const ViewPlan *former = match->former->plan;
	bool may_serve = has_freed_nothing(match);

	for (int i = 0; i < node->ninputs; i++)
		may_serve |= gains_keep(match, node->inputs[i]);
	for (int id = 0; may_serve && id < former->nnodes; id++)
	{
		const PlanNode *old = former->nodes[id];
		bool serves = old->kind == node->kind && holds_enough(old, node) &&
					  match->former->manifest->entries[id]->chores == 0 &&
					  match->former_meanings[id].rows == match->meanings[node->id].rows;

		for (int i = 0; serves && i < node->ninputs; i++)
			serves = has_same_columns(match, node->inputs[i], old->inputs[i]);
		if (serves)
			return id;
	}
	return -1;
}

static void
cut_to_refill(Match *match, const PlanNode *node, bool *beneath)
{
	match->refilled = lappend(match->refilled, unconstify(PlanNode *, node));
	match->above[node->id] = true;
	for (int i = 0; i < node->ninputs; i++)
	{
		const PlanNode *input = node->inputs[i];

		if (gains_keep(match, input))
		{
			match->above[input->id] = true;
			input = input->inputs[0];
		}
		beneath[input->id] = true;
	}
}

/* Goes down from the root as far as it must.  Readers come before their inputs. */
static bool
find_cut(Match *match)
{
	const ViewPlan *plan = match->plan;
	const bool *replayable = find_replayable(plan);
	const bool *founded = find_founded(match);
	bool *reached = palloc0(plan->nnodes * sizeof(bool));
	bool *beneath = palloc0(plan->nnodes * sizeof(bool));
	const char *cause = _("its result needs rows that it has not kept");

	reached[plan->nnodes - 1] = true;
	for (int id = plan->nnodes - 1; id >= 0; id--)
	{
		const PlanNode *node = plan->nodes[id];
		bool is_kept = weir_node_is_grouping(node) && match->origins[id] >= 0 && founded[id];

		if (match->above[id])
			continue;
		/* To refill a join within a recursion would add its rows to those that come round anew. */
		if (reached[id] && node->kind == NODE_RECURSION)
			return obstruct(match, cause);
		if (reached[id] && !beneath[id] && find_refill(match, node) >= 0)
		{
			cut_to_refill(match, node, beneath);
			continue;
		}
		if (reached[id] && gains_keep(match, node))
			cause = _("it has not stored the rows that \"keep\" would have to withdraw");
		else if (reached[id] && weir_node_is_grouping(node) && match->origins[id] >= 0 &&
				 !founded[id])
			cause = _("what leads to its groups has not stored the columns that are now needed");
		else if (reached[id] && weir_node_is_grouping(node) && !is_kept)
			cause = _("its groups, or the rows that go into them, are not the same");
		else if (reached[id] && is_kept && !replayable[node->inputs[0]->id] &&
				 list_member_int(call_origins(match, node), -1))
		{
			cause = _("an aggregate can be added only to groups that come straight from streams");
			is_kept = false;
		}
		if (reached[id] ? beneath[id] || node->kind == NODE_INPUT : !is_unchanged(match, node))
			return obstruct(match, cause);
		if (reached[id] && is_kept)
			match->cut = lappend(match->cut, unconstify(PlanNode *, node));
		match->above[id] = reached[id] && !is_kept;
		for (int i = 0; i < node->ninputs; i++)
			(match->above[id] ? reached : beneath)[node->inputs[i]->id] = true;
	}
	return true;
}

/* Whether a floor closes rows just when a grouping's windows close. */
static bool
goes_by_window(const AggregateNode *grouping, const Floor *floor)
{
	const ColumnTraits *traits = grouping->node.traits;

	if (floor == NULL)
		return false;
	if (grouping->node.kind == NODE_AGGREGATE)
		return weir_floors_equal(floor, traits[grouping->deadline.column].floor);
	for (int bound = grouping->nkeys; bound < grouping->nkeys + 2; bound++)
		if (traits[bound].floor != NULL && weir_floors_equal(floor, traits[bound].floor))
			return true;
	return false;
}

/* Whether a node never needs the row of a window that is over to make that of one that is not. */
static bool
stays_within_window(const PlanNode *node, const AggregateNode *grouping)
{
	const Deadline *deadline =
		node->kind == NODE_ORDER ? &((const OrderNode *) node)->deadline : weir_node_deadline(node);

	if (!weir_node_has_state(node) || node->kind == NODE_MAP)
		return true;
	if (node->kind == NODE_HOP || node->kind == NODE_SESSION ||
		(node->kind == NODE_OVER && ((const OverNode *) node)->in_order))
		return false;

	/* A window that is over in one timeline would be held here until it is over in all. */
	if (deadline == NULL || (grouping->deadline.timeline >= 0 && deadline->timeline < 0))
		return false;
	return goes_by_window(grouping, deadline->floor);
}

/* A grouping that frees its windows repeats only the recent ones.  The others' rows must stay. */
static bool
keep_settled_rows(Match *match, const AggregateNode *grouping)
{
	const ViewPlan *plan = match->plan;
	const ManifestEntry *entry = former_entry(match, &grouping->node);

	Carry *carry = &match->carry;
	int64 closed_at;

	if (entry->grace == WEIR_FOREVER)
		return true;
	for (int id = 0; id < plan->nnodes; id++)
		if (match->above[id] && !stays_within_window(plan->nodes[id], grouping))
			return obstruct(match, _("its result needs windows that are over and have no state"));
	if (grouping->final)
		return true;

	if (!goes_by_window(grouping, plan->settled.floor) || plan->settled.column >= plan->nresult ||
		plan->settled.column >= match->former->plan->nresult ||
		plan->settled.grace != grouping->deadline.grace || plan->ninputs > 1 ||
		(carry->kept_column >= 0 && carry->kept_column != plan->settled.column))
		return obstruct(match,
						_("its columns do not show which rows belong to windows that are over"));
	closed_at = Max(entry->closed_at, weir_time_add(match->progress->watermark, -entry->grace));
	carry->kept_column = plan->settled.column;
	carry->kept_below =
		Max(carry->kept_below, weir_floor_at(weir_floor_prepare(plan->settled.floor), closed_at));
	return true;
}

/* Whether an aggregate that lacks the gone events would decide rows or values that are there. */
static bool
would_spoil_result(const Match *match, const PlanNode *grouping)
{
	Bitmapset **doubted = palloc0(match->plan->nnodes * sizeof(Bitmapset *));
	const Meaning *plain = &match->meanings[match->plan->nnodes - 1];
	const Meaning *doubting;
	ListCell *cell;

	foreach(cell, call_origins(match, grouping))
		if (lfirst_int(cell) < 0)
			doubted[grouping->id] = bms_add_member(
				doubted[grouping->id], first_call(grouping) + foreach_current_index(cell));
	doubting = &weir_plan_meanings(match->plan, doubted)[match->plan->nnodes - 1];
	return doubting->rows != plain->rows ||
		   memcmp(doubting->columns, plain->columns,
				  match->former->plan->nresult * sizeof(uint64)) != 0;
}

static bool
allow_added_calls(Match *match, AggregateNode *grouping, bool partial)
{
	if (!list_member_int(call_origins(match, &grouping->node), -1))
		return true;
	match->carry.extended = lappend(match->carry.extended, grouping);
	if (would_spoil_result(match, &grouping->node))
		return obstruct(match,
						_("rows or columns that it has now would depend on a new aggregate"));
	match->carry.needs_partial |= grouping->deadline.floor == NULL && !partial;
	return true;
}

static bool
check_cut(Match *match, bool partial)
{
	Carry *carry = &match->carry;
	ListCell *cell;

	carry->redraws = match->refilled != NIL || !((AggregateNode *) linitial(match->cut))->final;
	foreach(cell, match->cut)
	{
		AggregateNode *grouping = lfirst(cell);

		if (grouping->final == carry->redraws)
			return obstruct(match, _("only some of its groups are final"));
		if (!keep_settled_rows(match, grouping) || !allow_added_calls(match, grouping, partial))
		{
			carry->needs_partial = false;
			return false;
		}
	}
	return !carry->needs_partial ||
		   obstruct(match, _("it has a new aggregate over groups that never close"));
}

static void
recast_calls(const Match *match, const PlanNode *node, ManifestEntry *entry)
{
	List *origins = call_origins(match, node);
	List *calls = NIL;
	int next_id = 0;
	ListCell *cell;

	if (!(entry->chores & CHORE_RECAST))
		entry->former_calls = entry->calls;
	foreach(cell, list_concat_copy(entry->calls, entry->former_calls))
		next_id = Max(next_id, ((StoredCall *) lfirst(cell))->id + 1);
	foreach(cell, origins)
		calls = lappend(calls, lfirst_int(cell) >= 0 ? list_nth(entry->calls, lfirst_int(cell))
													 : weir_manifest_new_call(next_id++, true));
	entry->calls = calls;
	entry->chores |= CHORE_RECAST;
}

static bool
is_carried(const Match *match, const PlanNode *node)
{
	return weir_node_has_state(node) && !match->above[node->id];
}

static bool
needs_timers(const Match *match, const PlanNode *node)
{
	return former_entry(match, node)->grace == WEIR_FOREVER &&
		   weir_node_grace(node) != WEIR_FOREVER;
}

static bool
check_timers(Match *match)
{
	for (int id = 0; id < match->plan->nnodes; id++)
	{
		const PlanNode *node = match->plan->nodes[id];

		if (is_carried(match, node) && needs_timers(match, node) &&
			weir_operator_methods(node->kind)->revise == NULL)
			return obstruct(match, _("one of its operators cannot begin to free its state"));
	}
	return true;
}

/* Gives a node that keeps its state the old entry in place of its blank one. */
static void
carry_entry(Match *match, const PlanNode *node)
{
	ManifestEntry **place = &match->carry.manifest->entries[node->id];
	ManifestEntry *entry = former_entry(match, node);

	if (has_other_calls(match, node))
		recast_calls(match, node, entry);
	if (match->carry.redraws && list_member_ptr(match->cut, node))
		entry->chores |= CHORE_REPEAT;
	if (needs_timers(match, node))
		entry->chores |= CHORE_TIMERS;
	match->carry.has_chores |= entry->chores != 0 || entry->grace != (*place)->grace;
	entry->shape = (*place)->shape;
	*place = entry;
}

static uint64
expiry_meaning(const ViewPlan *plan, const Meaning *meanings)
{
	int column = weir_plan_expiry_column(plan);

	return column < 0 ? 0 : meanings[plan->nnodes - 1].columns[column];
}

static void
carry_output(Match *match)
{
	const ViewPlan *former = match->former->plan;
	Carry *carry = &match->carry;
	ManifestEntry **place = &carry->manifest->entries[match->plan->nnodes];
	ManifestEntry *entry = weir_manifest_output(match->former->manifest);

	if (!(entry->chores & (CHORE_REINDEX | CHORE_REDRAW)))
		entry->former_columns = former->nresult;
	if (carry->redraws)
		entry->chores |= CHORE_REDRAW;
	else if (former->nresult != match->plan->nresult ||
			 weir_deadline_comes(&former->expired) != weir_deadline_comes(&match->plan->expired) ||
			 expiry_meaning(former, match->former_meanings) !=
				 expiry_meaning(match->plan, match->meanings))
		entry->chores |= CHORE_REINDEX;
	carry->has_chores |= entry->chores != 0 || entry->grace != (*place)->grace;
	entry->shape = (*place)->shape;
	*place = entry;
}

/* Entries that start empty take owners that no kept entry has, and serials that none ever had. */
static void
number_new_entries(const Match *match)
{
	Manifest *manifest = match->carry.manifest;
	Bitmapset *owners = bms_make_singleton(weir_manifest_output(manifest)->owner);
	int owner = 0;

	manifest->serials = weir_manifest_serials(match->former->manifest);
	for (int id = 0; id < match->plan->nnodes; id++)
		if (manifest->entries[id] != NULL && !match->above[id])
			owners = bms_add_member(owners, manifest->entries[id]->owner);
	for (int id = 0; id < manifest->nentries; id++)
	{
		ManifestEntry *entry = manifest->entries[id];
		ListCell *cell;

		if (entry == NULL)
			continue;
		entry->next_serial = manifest->serials;
		foreach(cell, entry->spaces)
			((NamedSpace *) lfirst(cell))->used = false;
		if (id == match->plan->nnodes || !match->above[id])
			continue;
		while (bms_is_member(owner, owners))
			owner++;
		entry->owner = owner++;
		entry->chores = CHORE_START;
	}
}

static void
hand_over_spaces(const Match *match, const PlanNode *node)
{
	ManifestEntry *entry = match->carry.manifest->entries[node->id];
	const ManifestEntry *former = match->former->manifest->entries[find_refill(match, node)];
	ListCell *cell;

	entry->layout = former->layout;
	foreach(cell, former->spaces)
	{
		NamedSpace *space = palloc0(sizeof(NamedSpace));

		space->name = psprintf(WEIR_FORMER_SPACE "%s", ((NamedSpace *) lfirst(cell))->name);
		space->number = ((NamedSpace *) lfirst(cell))->number;
		entry->spaces = lappend(entry->spaces, space);
	}
	entry->chores |= CHORE_REFILL;
}

static ResultChange
compare_results(const Match *match)
{
	const ViewPlan *former = match->former->plan;
	const Meaning *old = &match->former_meanings[former->nnodes - 1];
	const Meaning *new = &match->meanings[match->plan->nnodes - 1];

	if (old->rows != new->rows ||
		memcmp(old->columns, new->columns, former->nresult * sizeof(uint64)) != 0 ||
		weir_plan_root(former)->updating != weir_plan_root(match->plan)->updating)
		return RESULT_OTHER;
	return former->nresult == match->plan->nresult ? RESULT_SAME : RESULT_WIDER;
}

static bool
needs_cut(const Match *match)
{
	const ViewPlan *plan = match->plan;

	for (int id = 0; id < plan->nnodes; id++)
		if (!is_unchanged(match, plan->nodes[id]))
			return true;

	/* A row that can change is found by its time.  The table does not show one that is hidden. */
	return match->carry.change != RESULT_SAME ||
		   (weir_plan_root(plan)->updating && weir_plan_expiry_column(plan) >= plan->nresult &&
			weir_plan_expiry_column(match->former->plan) < 0);
}

Carry
weir_carry_match(const PlannedView *former, const ViewDefinition *view, const ViewPlan *plan,
				 const ViewProgress *progress, bool partial)
{
	Match match = {.former = former,
				   .former_meanings = weir_plan_meanings(former->plan, NULL),
				   .plan = plan,
				   .meanings = weir_plan_meanings(plan, NULL),
				   .progress = progress,
				   .origins = palloc(plan->nnodes * sizeof(int)),
				   .above = palloc0(plan->nnodes * sizeof(bool)),
				   .carry = {.manifest = weir_fit_blank(view, plan),
							 .kept_column = progress->kept_column,
							 .kept_below = progress->kept_below}};
	ListCell *cell;

	if (!reads_same_inputs(&match))
		return (Carry){.obstacle = _("it reads other inputs, or other columns of them")};
	if (!has_same_times(&match))
		return (Carry){.obstacle = _("it goes by other time columns")};
	match.carry.change = compare_results(&match);
	find_origins(&match);
	if ((needs_cut(&match) && !(find_cut(&match) && check_cut(&match, partial))) ||
		!check_timers(&match))
		return match.carry;

	for (int id = 0; id < plan->nnodes; id++)
		if (is_carried(&match, plan->nodes[id]))
			carry_entry(&match, plan->nodes[id]);
	carry_output(&match);
	number_new_entries(&match);
	foreach(cell, match.refilled)
		hand_over_spaces(&match, lfirst(cell));
	match.carry.has_chores |= match.cut != NIL;
	weir_fit_assemble(view, plan, match.carry.manifest, progress->id, weir_vectorize);
	return match.carry;
}
