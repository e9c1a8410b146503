/*
 * grouping.c
 *		What the aggregate, hop and session operators share.
 *
 * Every drain flushes, so nothing is held between steps.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "batch/guard.h"
#include "batch/select.h"
#include "operator/aggregate/grouping.h"

/* The first byte of an outcome. */
#define OUTCOME_ROW 'r'
#define OUTCOME_ERROR 'e'

/* A held state of more bytes has an allocation of its own, which can grow. */
#define SMALL_STATE_BYTES 512

/*
 * Where rows are spread over so many held keys, they go in runs of so many.  Each pass over the
 * run's entries then finds them where the first left them, in the processor's nearest caches.
 */
#define MANY_HELD_KEYS 8192
#define SHORT_RUN_ROWS 512

/* The most that is finalized in one guard. */
#define FORESEEN_GROUPS 256
#define FORESEEN_BYTES (1024 * 1024)

typedef struct Adding
{
	Grouping *grouping;
	const Batch *batch;
	void *evaluated;
} Adding;

typedef struct Finalizing
{
	Grouping *grouping;
	const Slice *states;
	int nstates;
	int64 window;
} Finalizing;

/* The outcomes of a stretch of the held entries. */
typedef struct Foresight
{
	Grouping *grouping;
	int first;
	int end;
	Slice outcomes[FORESEEN_GROUPS];
} Foresight;

static void foresee(Foresight *foresight, int first);

void
weir_grouping_init(Grouping *g, const GroupingMethods *methods, bool mergeable)
{
	WeirOp *op = &g->op;
	const AggregateNode *node = (const AggregateNode *) op->node;
	TupleDesc output = op->node->desc;
	int *results = palloc(node->ncalls * sizeof(int));

	g->methods = methods;
	g->node = node;
	g->input = op->node->inputs[0]->desc;
	g->updating = op->node->inputs[0]->updating;
	g->key_format = weir_row_format(g->input, node->nkeys, NULL);
	g->records = weir_store_space(op->store, op->node->id, "records", g->key_format);
	g->accumulators =
		weir_accumulators_create(op, g->input, node->ncalls, node->calls, g->updating, mergeable);
	g->traits = weir_accumulators_traits(g->accumulators);
	for (int i = 0; i < node->ncalls; i++)
		g->has_added_calls |= ((StoredCall *) list_nth(op->entry->calls, i))->added;

	g->timers = weir_timers_create(op, "timers", g->input, &node->deadline, NULL, NULL);
	if (node->fill && !node->final)
	{
		Deadline closing = node->deadline;

		closing.grace = 0;
		g->closing = weir_timers_create(op, "closing", g->input, &closing, NULL, NULL);
	}

	if (methods->has_one_state && g->traits.state_bytes <= SMALL_STATE_BYTES)
		g->state_room = g->traits.state_bytes;
	g->held = weir_held_create(g->key_format, methods->held_size + g->state_room);
	g->save_context =
		AllocSetContextCreate(CurrentMemoryContext, "weir group", ALLOCSET_DEFAULT_SIZES);
	g->foresight_context =
		AllocSetContextCreate(CurrentMemoryContext, "weir outcomes", ALLOCSET_START_SMALL_SIZES);
	initStringInfo(&g->record);

	g->first_call = node->nkeys + (op->node->kind == NODE_AGGREGATE ? 0 : 2);
	for (int i = 0; i < node->ncalls; i++)
		results[i] = g->first_call + i;
	g->result_format = weir_row_format(output, node->ncalls, results);
	g->values = palloc0(output->natts * sizeof(Datum));
	g->isnull = palloc0(output->natts * sizeof(bool));
}

static void
load_held(Grouping *g, Held *held, const Batch *batch, int row)
{
	MemoryContext caller = MemoryContextSwitchTo(g->held->context);

	held->timeline = batch ? weir_timers_timeline(g->closing ? g->closing : g->timers, batch, row)
						   : WEIR_SLICE("", 0);
	g->methods->load(g, held);
	held->loaded = true;
	MemoryContextSwitchTo(caller);
}

Held *
weir_grouping_hold(Grouping *g, Slice key)
{
	Held *held = *weir_held_enter(g->held, &key, 1);

	if (!held->loaded)
		load_held(g, held, NULL, 0);
	return held;
}

static inline void
warm_keys(const Grouping *g, const Slice *keys, int count)
{
	if (count == 0)
		return;
	weir_store_warm(g->records, keys, count);
	if (g->lists != NULL)
		weir_lists_warm(g->lists, keys, count);
}

Held **
weir_grouping_hold_all(Grouping *g, const Batch *batch, RowGroups *groups)
{
	Held **held;
	Slice *missing;
	int nmissing = 0;

	weir_row_group(g->key_format, batch, g->op.vectorize, groups);
	g->batch_groups = groups->ngroups;
	g->batch_rows = batch->nrows;
	held = (Held **) weir_held_enter(g->held, groups->keys, groups->ngroups);
	missing = palloc(groups->ngroups * sizeof(Slice));
	for (int i = 0; i < groups->ngroups; i++)
		if (!held[i]->loaded)
			missing[nmissing++] = groups->keys[i];
	for (int i = 0, loaded = 0; loaded < nmissing; i++)
	{
		if (held[i]->loaded)
			continue;
		warm_keys(g, missing + loaded, weir_keys_to_warm(loaded, nmissing));
		load_held(g, held[i], batch, groups->first_row[i]);
		held[i]->cause = weir_cause_of(&g->op, batch, groups->first_row[i]);
		loaded++;
	}
	return held;
}

void
weir_grouping_set(Grouping *g, Slice *held, Slice state)
{
	char *room = unconstify(char *, held->data);

	if (state.len > SMALL_STATE_BYTES && held->len <= SMALL_STATE_BYTES)
		room = MemoryContextAlloc(g->held->context, state.len);
	else if (state.len > SMALL_STATE_BYTES && state.len != held->len)
		room = repalloc(room, state.len);
	else if (state.len > Max(held->len, g->state_room))
		room = weir_held_alloc(g->held, state.len);
	if (state.len > 0)
		*held = WEIR_SLICE(memmove(room, state.data, state.len), state.len);
}

bool
weir_grouping_update(Grouping *g, Slice *held, Slice state)
{
	if (held->len == 0 && weir_is_replaying(&g->op))
	{
		weir_accumulators_drop(g->accumulators, state);
		return false;
	}
	weir_grouping_set(g, held, state);
	return true;
}

void
weir_grouping_revise(WeirOp *op)
{
	Grouping *g = (Grouping *) op;

	weir_accumulators_revise(g->accumulators);
	weir_store_each(g->records, g->methods->revise, g);
}

void
weir_grouping_flush(Grouping *g)
{
	MemoryContext caller = MemoryContextSwitchTo(g->save_context);
	bool foresees =
		g->traits.final_can_fail && !g->node->final && g->methods->state_to_show != NULL;
	Foresight foresight;

	foresight.grouping = g;
	foresight.end = 0;
	weir_accumulators_flush(g->accumulators);
	for (int i = 0; i < list_length(g->held->entries); i++)
	{
		Held *held = list_nth(g->held->entries, i);
		Slice keys[WEIR_WARM_KEYS];

		CHECK_FOR_INTERRUPTS();
		if (foresees && i == foresight.end)
			foresee(&foresight, i);
		if (foresees)
			g->foreseen = foresight.outcomes[i - foresight.first];
		warm_keys(g, keys, weir_held_keys_to_warm(g->held, i, keys));
		g->op.cause = held->cause;
		if (held->loaded)
			g->methods->save(g, held);
		MemoryContextReset(g->save_context);
	}
	MemoryContextSwitchTo(caller);
	weir_held_reset(g->held);
}

static void
attempt_rows(void *arg, int first, int count)
{
	Adding *adding = arg;
	const Batch *batch = adding->batch;

	adding->evaluated = adding->grouping->methods->evaluate(
		adding->grouping, count == batch->nrows ? batch : weir_batch_range(batch, first, count),
		first);
}

static void
accept_rows(void *arg, int first, int count)
{
	Adding *adding = arg;
	Grouping *g = adding->grouping;

	g->methods->apply(g, adding->evaluated);
	if ((g->traits.add_can_fail && g->methods->evaluates_in_place) || weir_held_is_full(g->held) ||
		weir_store_would_forget(g->op.store, list_length(g->held->entries)) ||
		weir_is_replaying(&g->op))
		weir_grouping_flush(g);
}

static void
discard_rows(void *arg)
{
	Grouping *g = ((Adding *) arg)->grouping;

	if (g->methods->evaluates_in_place)
		weir_held_reset(g->held);
}

static void
reject_row(void *arg, int row, ErrorData *error)
{
	Adding *adding = arg;

	weir_reject_row(&adding->grouping->op, adding->batch, row, error);
}

void
weir_grouping_add(Grouping *g, const Batch *batch)
{
	static const GuardMethods methods = {attempt_rows, accept_rows, discard_rows, reject_row};
	Adding adding = {g, batch};

	if (batch->nrows == 0)
		return;
	if (g->traits.add_can_fail)
	{
		weir_guard_rows(&methods, &adding, batch->nrows);
		return;
	}
	for (int first = 0, count; first < batch->nrows; first += count)
	{
		count = batch->nrows - first;
		if (g->methods->has_one_state && list_length(g->held->entries) >= MANY_HELD_KEYS &&
			g->batch_groups > g->batch_rows * 7 / 8)
			count = Min(count, SHORT_RUN_ROWS);
		attempt_rows(&adding, first, count);
		accept_rows(&adding, first, count);
	}
}

/*
 * All states that a batch touches are in memory at once, several times over.  So
 * where they may be large, it goes in parts.  These are by key and not by row, as
 * each state should still be unpacked only once.
 */
void
weir_grouping_push(WeirOp *op, int input, const Batch *batch)
{
	Grouping *g = (Grouping *) op;
	int most_keys = Max(WEIR_HELD_BYTES / 2 / Max(weir_store_widest(op->store), 1), 1);
	MemoryContext caller = CurrentMemoryContext;
	MemoryContext part_context;
	RowGroups groups = {0};
	GroupedRows grouped;

	if (batch->nrows > most_keys)
		weir_row_group(g->key_format, batch, op->vectorize, &groups);
	if (groups.ngroups <= most_keys)
	{
		g->methods->push(g, batch);
		return;
	}
	grouped = weir_rows_by_group(&groups, batch->nrows);
	part_context = AllocSetContextCreate(caller, "weir some groups", ALLOCSET_DEFAULT_SIZES);
	MemoryContextSwitchTo(part_context);
	for (int group = 0; group < groups.ngroups; group += most_keys)
	{
		int first = grouped.starts[group];
		int end = grouped.starts[Min(group + most_keys, groups.ngroups)];

		g->methods->push(g, weir_batch_gather(batch, grouped.rows + first, end - first));
		MemoryContextReset(part_context);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(part_context);
}

/* Sets the output columns ahead of the calls. */
static void
set_name(Grouping *g, const GroupName *name)
{
	int start = g->node->nkeys;

	weir_row_decode(g->key_format, name->key, g->values, g->isnull);
	if (g->first_call > start)
	{
		Oid type = TupleDescAttr(g->op.node->desc, start)->atttypid;

		g->values[start] = weir_time_to_datum(name->start, type);
		g->values[start + 1] = weir_time_to_datum(name->end, type);
	}
}

static Jsonb *
describe_group(Grouping *g, const GroupName *name)
{
	TupleDesc desc = CreateTemplateTupleDesc(g->first_call);

	for (int column = 1; column <= g->first_call; column++)
		TupleDescCopyEntry(desc, column, g->op.node->desc, column);
	set_name(g, name);
	return weir_row_to_jsonb(desc, g->values, g->isnull);
}

static void
finalize(void *arg)
{
	Finalizing *finalizing = arg;
	Grouping *g = finalizing->grouping;
	Slice state =
		finalizing->nstates == 1
			? finalizing->states[0]
			: weir_accumulators_combine(g->accumulators, finalizing->states, finalizing->nstates);

	weir_accumulators_finalize(g->accumulators, state, g->values, g->isnull, g->first_call,
							   finalizing->window);
	resetStringInfo(&g->record);
	appendStringInfoCharMacro(&g->record, OUTCOME_ROW);
	weir_row_encode(g->result_format, g->values, g->isnull, &g->record);
}

static Finalizing
prepare_finalizing(Grouping *g, const GroupName *name, const Slice *states, int nstates)
{
	Finalizing finalizing = {g, states, nstates, name->start};

	if (g->has_added_calls && g->op.node->kind == NODE_AGGREGATE)
		finalizing.window = weir_timers_value_in(g->timers, g->key_format, name->key);

	/* Only final functions have direct arguments, which may read the name. */
	if (g->traits.final_can_fail)
		set_name(g, name);
	return finalizing;
}

static void
finalize_stretch(void *arg)
{
	Foresight *foresight = arg;
	Grouping *g = foresight->grouping;
	Size bytes = 0;

	for (int i = foresight->first; i < foresight->end; i++)
	{
		Held *held = list_nth(g->held->entries, i);
		const Slice *state = held->loaded ? g->methods->state_to_show(g, held) : NULL;
		Finalizing finalizing;

		if (state == NULL)
			continue;
		CHECK_FOR_INTERRUPTS();
		finalizing = prepare_finalizing(g, &(GroupName){held->key}, state, 1);
		finalize(&finalizing);
		MemoryContextReset(g->save_context);
		foresight->outcomes[i - foresight->first] =
			WEIR_SLICE(memcpy(MemoryContextAlloc(g->foresight_context, g->record.len),
							  g->record.data, g->record.len),
					   g->record.len);
		if ((bytes += g->record.len) > FORESEEN_BYTES)
			foresight->end = i + 1;
	}
}

/*
 * A subtransaction costs more than most final functions, so many groups share one.  If a group
 * fails, it and the rest of the stretch are left without an outcome, and get a guard each.
 */
static void
foresee(Foresight *foresight, int first)
{
	Grouping *g = foresight->grouping;

	foresight->first = first;
	foresight->end = Min(first + FORESEEN_GROUPS, list_length(g->held->entries));
	memset(foresight->outcomes, 0, (foresight->end - first) * sizeof(Slice));
	MemoryContextReset(g->foresight_context);
	if (foresight->end > first + 1)
		(void) weir_guard_call(finalize_stretch, foresight);
}

static bool
outcome_is(Slice outcome, char kind)
{
	return outcome.len > 0 && outcome.data[0] == kind;
}

Slice
weir_grouping_outcome(Grouping *g, const GroupName *name, const Slice *states, int nstates,
					  Slice before)
{
	static const char failed = OUTCOME_ERROR;
	Slice foreseen = g->foreseen;
	Finalizing finalizing;
	ErrorData *error = NULL;

	g->foreseen = WEIR_SLICE(NULL, 0);
	if (foreseen.data != NULL)
		return foreseen;
	finalizing = prepare_finalizing(g, name, states, nstates);
	if (g->traits.final_can_fail || (g->traits.combine_can_fail && nstates > 1))
		error = weir_guard_call(finalize, &finalizing);
	else
		finalize(&finalizing);

	if (error == NULL)
		return weir_slice_copy(WEIR_SLICE_OF(&g->record));
	if (!outcome_is(before, OUTCOME_ERROR))
		weir_reject_failed(&g->op, describe_group(g, name), error);
	return WEIR_SLICE(&failed, 1);
}

static void
emit_outcome(Grouping *g, Slice outcome, int weight)
{
	if (!outcome_is(outcome, OUTCOME_ROW))
		return;
	weir_row_decode(g->result_format, weir_slice_after(outcome, 1), g->values, g->isnull);
	weir_emit_row(&g->op, g->values, g->isnull, weight);
}

bool
weir_grouping_emit(Grouping *g, const GroupName *name, Slice before, Slice after)
{
	if (weir_slice_equal(before, after))
		return false;
	set_name(g, name);
	emit_outcome(g, before, -1);
	emit_outcome(g, after, 1);
	return true;
}

Slice
weir_grouping_repeat(Grouping *g, const GroupName *name, const Slice *states, int nstates,
					 Slice before)
{
	Slice outcome = weir_grouping_outcome(g, name, states, nstates, before);

	weir_grouping_emit(g, name, WEIR_NO_OUTCOME, outcome);
	return outcome;
}

void
weir_grouping_note_gap(Grouping *g, const GroupName *name, int128 nwindows)
{
	weir_reject_note(&g->op, REJECT_ERROR,
					 psprintf("a gap of " INT64_FORMAT
							  " empty windows was not filled; the limit is %d",
							  (int64) Min(nwindows, PG_INT64_MAX), WEIR_MAX_FILL),
					 describe_group(g, name));
}

void
weir_grouping_explain(const Grouping *g, const char *label, const char *unit, OperatorInfo *info)
{
	bool keeps_rows = g->traits.keeps_inputs || (g->updating && g->op.node->kind == NODE_SESSION);
	const char *inputs = keeps_rows ? ", with their inputs" : "";

	info->label = pstrdup(label);
	info->vectorized = g->traits.vectorized && weir_row_group_is_vectorized(g->key_format);
	if (weir_timers_active(g->timers))
		info->bound =
			psprintf("%s that are %s%s", unit,
					 g->node->deadline.grace == 0 ? "open" : "open or can be corrected", inputs);
	else
	{
		info->bound = psprintf("all %s%s", unit, inputs);
		info->unbounded = keeps_rows && g->op.node->inputs[0]->grows;
	}
}

Slice
weir_grouping_pack(Grouping *g, Slice header, const Slice *parts, int nparts)
{
	StringInfo record = &g->record;

	resetStringInfo(record);
	appendBinaryStringInfoNT(record, header.data, header.len);
	for (int i = 0; i < nparts; i++)
	{
		if (i < nparts - 1)
			appendBinaryStringInfoNT(record, (const char *) &parts[i].len, sizeof(int32));
		if (parts[i].len > 0)
			appendBinaryStringInfoNT(record, parts[i].data, parts[i].len);
	}
	return WEIR_SLICE_OF(record);
}

static Slice
take_bytes(Slice *record, int len)
{
	Slice taken = WEIR_SLICE(record->data, len);

	weir_aggregate_check_state(len >= 0 && len <= record->len);
	*record = weir_slice_after(*record, len);
	return taken;
}

void
weir_grouping_unpack(Slice record, void *header, int size, Slice *parts, int nparts)
{
	memcpy(header, take_bytes(&record, size).data, size);
	for (int i = 0; i < nparts; i++)
	{
		int32 len = record.len;

		if (i < nparts - 1)
			memcpy(&len, take_bytes(&record, sizeof(len)).data, sizeof(len));
		parts[i] = take_bytes(&record, len);
	}
}

bool
weir_grouping_load(Grouping *g, Held *held, void *header, int size)
{
	Slice record = weir_store_get(g->records, held->key);
	Slice key;

	if (record.data == NULL)
		return false;
	weir_grouping_unpack(record, header, size, &key, 1);
	if (key.len > 0)
		held->key = weir_slice_copy(key);
	return true;
}

void
weir_grouping_store(Grouping *g, const Held *held, const void *header, int size)
{
	Slice key = weir_grouping_stored_key(g, held->key);

	weir_store_put(g->records, held->key, weir_grouping_pack(g, WEIR_SLICE(header, size), &key, 1));
}

int
weir_grouping_compare_items(const void *arg, Slice a, Slice b)
{
	int64 x = weir_slice_int64(a, 0);
	int64 y = weir_slice_int64(b, 0);

	return (x > y) - (x < y);
}
