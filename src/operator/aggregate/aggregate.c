/*
 * aggregate.c
 *		GROUP BY and DISTINCT, with or without a window among the keys.
 *
 * A group's record holds its state and the outcome that it last showed, which
 * is what a withdrawal repeats.  A group with a deadline has a timer for as
 * long as it has a record.
 *
 * A state is mostly wide counters with small numbers or none in them.  Where that
 * saves enough it is stored squeezed: its length and then each 8 bytes as a varint.
 *
 * Under fill, a group that closes makes the next of its series if there is
 * none.  An empty group shows a row once it has closed.
 */
#include "postgres.h"

#include "operator/aggregate/series.h"

/* The bits of a record's header. */
#define GROUP_CLOSED 0x01
#define GROUP_SQUEEZED 0x02

/* A shorter state is not worth squeezing, and a longer one is mostly text. */
#define LEAST_SQUEEZED_BYTES 64
#define MOST_SQUEEZED_BYTES 2048
#define MOST_WORDS (MOST_SQUEEZED_BYTES / sizeof(uint64))

typedef struct AggregateOp
{
	Grouping grouping;
	Series *series; /* NULL without fill */
} AggregateOp;

typedef struct Group
{
	Held held;
	Slice state;
	Slice outcome;
	int64 value; /* in the deadline's column */
	bool stored;
	bool closed; /* noted only for fill under updates */
	bool changed;
	int64 state_room[FLEXIBLE_ARRAY_MEMBER]; /* in one that is held */
} Group;

typedef struct EvaluatedGroups
{
	Accumulation *accumulation;
	Held **groups;
	int ngroups;
} EvaluatedGroups;

/* Returns the state itself, unless a quarter is saved. */
static Slice
squeeze(Slice state, char *room)
{
	int nwords = (state.len + 7) / 8;
	uint64 words[MOST_WORDS];
	char *end = weir_varint_write(room, state.len);

	if (state.len < LEAST_SQUEEZED_BYTES || state.len > MOST_SQUEEZED_BYTES)
		return state;
	words[nwords - 1] = 0;
	memcpy(words, state.data, state.len);
	for (int i = 0; i < nwords; i++)
		end = weir_varint_write(end, words[i]);
	return end - room <= state.len - state.len / 4 ? WEIR_SLICE(room, end - room) : state;
}

static Slice
unsqueeze(Slice squeezed, uint64 *words)
{
	const char *end = squeezed.data + squeezed.len;
	uint64 len;
	const char *at = weir_varint_read(squeezed.data, end, &len);

	weir_aggregate_check_state(len <= MOST_SQUEEZED_BYTES);
	for (uint64 i = 0; i < (len + 7) / 8 && at != NULL; i++)
		at = weir_varint_read(at, end, &words[i]);
	weir_aggregate_check_state(at == end);
	return WEIR_SLICE(words, len);
}

/* Returns its state.  That and its outcome are left in the store, or in words. */
static Slice
find_group(Grouping *g, Group *group, uint64 *words)
{
	Held *held = &group->held;
	Slice record = weir_store_get(g->records, held->key);
	Slice parts[3];
	char header;

	group->stored = record.data != NULL;
	if (!group->stored)
		return WEIR_SLICE("", 0);
	weir_grouping_unpack(record, &header, sizeof(header), parts, lengthof(parts));
	group->closed = header & GROUP_CLOSED;
	if (parts[0].len > 0)
		held->key = weir_slice_copy(parts[0]);
	group->outcome = parts[1];
	return header & GROUP_SQUEEZED ? unsqueeze(parts[2], words) : parts[2];
}

/* Into the current context. */
static void
load_group(Grouping *g, Group *group)
{
	uint64 words[MOST_WORDS];
	Slice state = find_group(g, group, words);

	if (group->outcome.len > 0)
		group->outcome = weir_slice_copy(group->outcome);
	if (state.len > 0)
		group->state = weir_slice_copy(state);
}

static void
hold_group(Grouping *g, Held *held)
{
	Group *group = (Group *) held;
	uint64 words[MOST_WORDS];

	group->state.data = (char *) group->state_room;
	weir_grouping_set(g, &group->state, find_group(g, group, words));
	group->outcome = weir_held_copy(g->held, group->outcome);
}

/* Counts a group in or out of the timers and its series. */
static void
count_group(Grouping *g, const Group *group, int change)
{
	Series *series = ((AggregateOp *) g)->series;

	if (group->value == WEIR_TIME_MAX)
		return;
	weir_timers_add(g->timers, group->held.timeline, group->value, group->held.key, change);
	if (g->closing != NULL)
		weir_timers_add(g->closing, group->held.timeline, group->value, group->held.key, change);
	if (series != NULL)
		weir_series_count(series, group->held.key, group->value, change);
}

static void
store_group(Grouping *g, const Group *group)
{
	char room[(MOST_WORDS + 1) * WEIR_VARINT_MAX_BYTES];
	Slice parts[] = {weir_grouping_stored_key(g, group->held.key), group->outcome,
					 squeeze(group->state, room)};
	char header = (group->closed ? GROUP_CLOSED : 0) | (parts[2].data == room ? GROUP_SQUEEZED : 0);

	weir_store_put(
		g->records, group->held.key,
		weir_grouping_pack(g, WEIR_SLICE(&header, sizeof(header)), parts, lengthof(parts)));
	if (!group->stored)
		count_group(g, group, 1);
}

static void
delete_group(Grouping *g, const Group *group)
{
	weir_accumulators_drop(g->accumulators, group->state);
	weir_store_delete(g->records, group->held.key);
}

static bool
has_outcome(const Grouping *g, const Group *group)
{
	return weir_accumulated_rows(group->state) > 0 || group->closed || g->node->always_one_row;
}

static void
show_group(Grouping *g, Group *group)
{
	GroupName name = {group->held.key};
	Slice before = group->outcome;

	if (has_outcome(g, group))
		group->outcome = weir_grouping_outcome(g, &name, &group->state, 1, before);
	else
		group->outcome = WEIR_NO_OUTCOME;
	weir_grouping_emit(g, &name, before, group->outcome);
}

static const Slice *
state_to_show(Grouping *g, Held *held)
{
	const Group *group = (const Group *) held;
	bool shows = group->changed && !weir_is_replaying(&g->op) && has_outcome(g, group);

	return shows ? &group->state : NULL;
}

static void
save_group(Grouping *g, Held *held)
{
	Group *group = (Group *) held;

	if (!group->changed)
		return;
	if (!g->node->final && !weir_is_replaying(&g->op))
		show_group(g, group);

	if (weir_accumulated_rows(group->state) > 0 || g->node->always_one_row ||
		(g->node->fill && group->value != WEIR_TIME_MAX))
		store_group(g, group);
	else
	{
		delete_group(g, group);
		if (group->stored)
			count_group(g, group, -1);
	}
}

static void *
evaluate_batch(Grouping *g, const Batch *batch, int offset)
{
	EvaluatedGroups *evaluated = palloc(sizeof(EvaluatedGroups));
	RowGroups groups;
	Slice *states;

	evaluated->groups = weir_grouping_hold_all(g, batch, &groups);
	evaluated->ngroups = groups.ngroups;
	states = palloc(groups.ngroups * sizeof(Slice));
	for (int i = 0; i < groups.ngroups; i++)
	{
		Group *group = (Group *) evaluated->groups[i];

		states[i] = group->state;
		__builtin_prefetch(group->state.data);
		if (!group->changed)
			group->value = weir_timers_value(g->timers, batch, groups.first_row[i]);
	}
	evaluated->accumulation =
		weir_accumulate_evaluate(g->accumulators, batch, groups.group_of, groups.ngroups, states);
	return evaluated;
}

static void
apply_batch(Grouping *g, void *arg)
{
	EvaluatedGroups *evaluated = arg;
	Slice *states = weir_accumulate_apply(evaluated->accumulation);
	bool only_first_row_counts = g->node->ncalls == 0 && !g->updating;

	for (int i = 0; i < evaluated->ngroups; i++)
	{
		Group *group = (Group *) evaluated->groups[i];

		if (only_first_row_counts && group->state.len > 0)
			continue;
		group->changed |= weir_grouping_update(g, &group->state, states[i]);
	}
}

static Group
group_of_timer(Grouping *g, const Timer *timer)
{
	Group group = {.held = {timer->payload, timer->timeline}, .value = timer->value};

	load_group(g, &group);
	weir_aggregate_check_state(group.stored);
	return group;
}

static void
make_next_group(AggregateOp *op, const Timer *timer)
{
	Grouping *g = &op->grouping;
	Group next = {.held.timeline = timer->timeline};

	if (weir_series_next(op->series, timer, &next.held.key, &next.value) &&
		weir_store_get(g->records, next.held.key).data == NULL)
		store_group(g, &next);
}

static void
close_group(WeirOp *op, const Timer *timer)
{
	Grouping *g = (Grouping *) op;
	Group group = group_of_timer(g, timer);

	group.closed = true;
	if (group.outcome.len == 0)
		show_group(g, &group);
	store_group(g, &group);
	make_next_group((AggregateOp *) op, timer);
}

static void
end_group(WeirOp *op, const Timer *timer)
{
	Grouping *g = (Grouping *) op;
	Series *series = ((AggregateOp *) op)->series;
	Group group = group_of_timer(g, timer);

	group.closed = true;
	if (g->node->final)
		show_group(g, &group);
	delete_group(g, &group);
	if (series == NULL)
		return;
	weir_series_count(series, group.held.key, group.value, -1);
	if (g->node->final)
		make_next_group((AggregateOp *) op, timer);
}

static void
revise_group(void *arg, Slice key)
{
	Grouping *g = arg;
	Group group = {.held.key = key, .value = weir_timers_value_in(g->timers, g->key_format, key)};

	load_group(g, &group);
	group.state = weir_accumulators_recast(g->accumulators, group.state);
	store_group(g, &group);
	if ((g->op.entry->chores & CHORE_TIMERS) && group.value != WEIR_TIME_MAX)
		weir_timers_add(g->timers, WEIR_NO_TIMELINE, group.value, group.held.key, 1);
}

static void
repeat_group(void *arg, Slice key)
{
	Grouping *g = arg;
	Group group = {.held.key = key};

	load_group(g, &group);
	if (group.outcome.len == 0)
		return;
	group.outcome =
		weir_grouping_repeat(g, &(GroupName){group.held.key}, &group.state, 1, group.outcome);
	store_group(g, &group);
}

static void
aggregate_repeat(WeirOp *op)
{
	weir_store_each(((Grouping *) op)->records, repeat_group, op);
}

static void
push_batch(Grouping *g, const Batch *batch)
{
	weir_grouping_add(g, weir_timers_admit(g->timers, batch));
}

static void
aggregate_init(WeirOp *op)
{
	static const GroupingMethods methods = {.held_size = sizeof(Group),
											.push = push_batch,
											.load = hold_group,
											.evaluate = evaluate_batch,
											.apply = apply_batch,
											.save = save_group,
											.revise = revise_group,
											.has_one_state = true,
											.state_to_show = state_to_show};
	Grouping *g = (Grouping *) op;

	weir_grouping_init(g, &methods, false);
	weir_timers_name_keys(g->timers, g->records, NULL);
	if (g->node->fill)
		((AggregateOp *) op)->series = weir_series_create(g);
	else if (g->node->final)
		weir_timers_allow_shares(g->timers, end_group);
}

static void
aggregate_drain(WeirOp *op)
{
	Grouping *g = (Grouping *) op;

	if (g->node->always_one_row && weir_is_first_step(op))
	{
		Group *group = (Group *) weir_grouping_hold(g, WEIR_SLICE("", 0));

		group->value = WEIR_TIME_MAX;
		group->changed = true;
	}
	weir_grouping_flush(g);
	if (g->closing != NULL)
		weir_timers_fire(g->closing, close_group);
	weir_timers_fire(g->timers, end_group);
}

static void
aggregate_explain(const WeirOp *op, OperatorInfo *info)
{
	const Grouping *g = (const Grouping *) op;
	const char *label = g->node->ncalls == 0 ? "distinct" : "aggregate";

	if (g->node->deadline.floor != NULL)
		label = psprintf("%s by window", label);
	weir_grouping_explain(g, label, "groups", info);
}

const OperatorMethods weir_aggregate_methods = {
	.name = "aggregate",
	.layout = WEIR_SHARED_SET_LAYOUT,
	.size = sizeof(AggregateOp),
	.init = aggregate_init,
	.push = weir_grouping_push,
	.drain = aggregate_drain,
	.explain = aggregate_explain,
	.revise = weir_grouping_revise,
	.repeat = aggregate_repeat,
};
