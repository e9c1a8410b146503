/*
 * map.c
 *		Stateless work on each row: filters, projections, lookups and unnesting.
 *
 * Rows are evaluated in a guard and passed on only after it, so a row that
 * fails costs another evaluation and touches no state.
 *
 * A withdrawal must equal the row that it cancels.  Where a second evaluation
 * could differ from the first, because a table or a volatile function is
 * involved, the results are remembered under the input row's bytes.  Each is
 * tagged with its evaluation, since equal input rows can have different results.
 */
#include "postgres.h"

#include "port/pg_bswap.h"
#include "utils/memutils.h"

#include "batch/guard.h"
#include "operator/kernel/evaluate.h"
#include "operator/lookup.h"
#include "operator/map.h"
#include "operator/timers.h"

typedef struct MapOp
{
	WeirOp op;
	Lookup *lookup;
	List *filters; /* Evaluators */
	List *outputs;
	RowSieve sieve; /* the first filter, if that has been lent to a reader */
	bool can_fail;
	bool used;		/* in this step */
	bool may_widen; /* its rows may have more bytes than its input's */
	MemoryContext attempt_context;
	MemoryContext scratch;

	/* If it remembers. */
	RowFormat *input_format;
	RowFormat *output_format;
	SortedLists *remembered;
	Timers *timers;
	int64 *evaluations; /* by row of input */

	/* The rows being guarded, the part of them being tried, and what came of it. */
	const Batch *input;
	const Batch *tried;
	const Batch *result;
	int32 *result_rows; /* by result, its row in tried; NULL if they are the same */
} MapOp;

static List *
compile(MapOp *map, List *exprs)
{
	List *evaluators = NIL;
	ListCell *cell;

	foreach(cell, exprs)
	{
		Evaluator *evaluator =
			weir_evaluator_create(lfirst(cell), map->op.node->inputs[0]->desc, map->op.vectorize);

		map->can_fail |= weir_evaluator_can_fail(evaluator);
		evaluators = lappend(evaluators, evaluator);
	}
	return evaluators;
}

static bool
computes_varying_values(const MapNode *node)
{
	ListCell *cell;

	foreach(cell, node->outputs)
	{
		Node *output = lfirst(cell);

		if (TupleDescAttr(node->node.desc, foreach_current_index(cell))->attlen == -1 &&
			!IsA(output, Var) && !(IsA(output, Const) && ((Const *) output)->constisnull))
			return true;
	}
	return false;
}

static void
map_init(WeirOp *op)
{
	MapOp *map = (MapOp *) op;
	const MapNode *node = (const MapNode *) op->node;
	TupleDesc input = op->node->inputs[0]->desc;

	map->can_fail = node->query != NULL;
	if (node->query)
		map->lookup = weir_lookup_create(op);
	map->filters = compile(map, node->filters);
	map->outputs = compile(map, node->outputs);
	map->may_widen = node->query != NULL || computes_varying_values(node);
	map->attempt_context =
		AllocSetContextCreate(CurrentMemoryContext, "weir map rows", ALLOCSET_START_SMALL_SIZES);
	map->scratch =
		AllocSetContextCreate(CurrentMemoryContext, "weir map", ALLOCSET_START_SMALL_SIZES);
	if (node->remember)
	{
		map->input_format = weir_row_format(input, input->natts, NULL);
		map->output_format = weir_row_format(op->node->desc, op->node->desc->natts, NULL);
		map->remembered =
			weir_lists_create(op->store, op->node->id, "remembered", NULL, NULL, NULL);
		map->timers = weir_timers_create(op, "timers", input, &node->settled, NULL, NULL);
	}
}

static int
choose_rows(void *filter, const Batch *batch, int32 *rows)
{
	return weir_evaluate_filter(filter, batch, rows);
}

const RowSieve *
weir_map_sieve(WeirOp *op)
{
	MapOp *map = (MapOp *) op;
	Evaluator *filter = map->filters != NIL ? linitial(map->filters) : NULL;

	if (filter == NULL || map->lookup || map->remembered || !weir_evaluator_is_vectorized(filter) ||
		weir_evaluator_can_fail(filter))
		return NULL;
	map->sieve = (RowSieve){weir_evaluator_columns(filter), choose_rows, filter};
	return &map->sieve;
}

static void
reset_evaluators(MapOp *map)
{
	ListCell *cell;

	foreach(cell, map->filters)
		weir_evaluator_reset(lfirst(cell));
	foreach(cell, map->outputs)
		weir_evaluator_reset(lfirst(cell));
}

static void
evaluate(MapOp *map)
{
	const Batch *batch = map->tried;
	bool sifted = map->sieve.choose != NULL && batch->origin != NULL && batch->origin->sifted > 0;
	Batch *result;
	ListCell *cell;

	map->result = NULL;
	map->result_rows = NULL;
	for_each_from(cell, map->filters, sifted ? 1 : 0)
	{
		int32 *rows = palloc(batch->nrows * sizeof(int32));
		int count = weir_evaluate_filter(lfirst(cell), batch, rows);

		if (count == 0)
			return;
		if (count == batch->nrows)
			continue;
		batch = weir_batch_gather(batch, rows, count);
		for (int i = 0; map->result_rows && i < count; i++)
			rows[i] = map->result_rows[rows[i]];
		map->result_rows = rows;
	}

	result = palloc(sizeof(Batch));
	*result = *batch;
	result->desc = map->op.node->desc;
	result->columns = palloc(result->desc->natts * sizeof(Column));
	foreach(cell, map->outputs)
		result->columns[foreach_current_index(cell)] = weir_evaluate(lfirst(cell), batch);
	map->result = result;
}

static void
attempt_rows(void *arg, int first, int count)
{
	MapOp *map = arg;
	MemoryContext outer = MemoryContextSwitchTo(map->attempt_context);

	map->tried =
		count == map->input->nrows ? map->input : weir_batch_range(map->input, first, count);
	if (map->lookup)
		weir_lookup_run(map->lookup, map->tried);
	else
		evaluate(map);
	MemoryContextSwitchTo(outer);
}

static void
remember(MapOp *map, const Batch *result, const int32 *rows, int first)
{
	StringInfoData key;
	StringInfoData item;

	initStringInfo(&key);
	initStringInfo(&item);
	for (int i = 0; i < result->nrows; i++)
	{
		int row = first + (rows ? rows[i] : i);
		bool is_new = map->evaluations[row] == 0;

		/* Big-endian, so that a list in the order of bytes has the oldest first. */
		if (is_new)
			map->evaluations[row] = (int64) pg_hton64(weir_store_next_id(map->op.store));
		resetStringInfo(&key);
		resetStringInfo(&item);
		weir_row_encode_at(map->input_format, map->input, row, &key);
		appendBinaryStringInfo(&item, (const char *) &map->evaluations[row], sizeof(int64));
		weir_row_encode_at(map->output_format, result, i, &item);
		weir_list_add(map->remembered, WEIR_SLICE_OF(&key), WEIR_SLICE_OF(&item), 1, 0);
		if (is_new)
			weir_timers_add(map->timers, weir_timers_timeline(map->timers, map->input, row),
							weir_timers_value(map->timers, map->input, row), WEIR_SLICE_OF(&key),
							1);
	}
}

static void
pass_on(MapOp *map, const Batch *result, const int32 *rows, int first)
{
	if (map->remembered)
	{
		MemoryContext outer = MemoryContextSwitchTo(map->scratch);

		remember(map, result, rows, first);
		MemoryContextSwitchTo(outer);
		MemoryContextReset(map->scratch);
	}

	/* Rows that share a large constant or looked-up value are small only until they are stored. */
	for (int done = 0, count; done < result->nrows; done += count)
	{
		count = map->may_widen ? weir_batch_fitting_rows(result, done) : result->nrows;
		weir_emit_batch(&map->op,
						count == result->nrows ? result : weir_batch_range(result, done, count));
	}
}

static void
accept_rows(void *arg, int first, int count)
{
	MapOp *map = arg;
	const Batch *result;
	const int32 *rows;

	if (map->lookup)
		while ((result = weir_lookup_next(map->lookup, &rows)) != NULL)
			pass_on(map, result, rows, first);
	else if (map->result)
		pass_on(map, map->result, map->result_rows, first);
	MemoryContextReset(map->attempt_context);
}

static void
discard_rows(void *arg)
{
	MapOp *map = arg;

	if (map->lookup)
		weir_lookup_abandon(map->lookup);
	reset_evaluators(map);
	MemoryContextReset(map->attempt_context);
}

static void
reject_row(void *arg, int row, ErrorData *error)
{
	MapOp *map = arg;

	weir_reject_row(&map->op, map->input, row, error);
}

static void
map_rows(MapOp *map, const Batch *batch)
{
	static const GuardMethods methods = {attempt_rows, accept_rows, discard_rows, reject_row};

	map->input = batch;
	if (map->can_fail)
		weir_guard_rows(&methods, map, batch->nrows);
	else
	{
		attempt_rows(map, 0, batch->nrows);
		accept_rows(map, 0, batch->nrows);
	}
}

/*
 * Whether readers need a withdrawal's origin to judge it.  They do for a table's late
 * row, which they note as missed, and where the row's mark is ahead of the watermark
 * that they know.
 */
static bool
needs_origin(const MapOp *map, const BatchOrigin *origin, int event)
{
	if (origin == NULL || origin->late_at == NULL || origin->late_at[event] == WEIR_TIME_MIN)
		return false;
	return origin->missed != NULL ||
		   (weir_timers_active(map->timers) && origin->late_at[event] > map->op.progress.time);
}

static void
emit_withdrawal(MapOp *map, const Batch *batch, int row, const Datum *values, const bool *isnull,
				int64 copies)
{
	int32 event = weir_batch_event(batch, row);
	int8 weight = -1;
	Batch *result;

	if (!needs_origin(map, batch->origin, event))
	{
		weir_emit_copies(&map->op, values, isnull, -copies);
		return;
	}
	result = weir_batch_create(map->op.node->desc, 1);
	for (int i = 0; i < result->desc->natts; i++)
		result->columns[i] = (Column){.values = &values[i], .isnull = &isnull[i]};
	result->weights = &weight;
	result->origin = batch->origin;
	result->events = &event;
	for (int64 i = 0; i < copies; i++)
		weir_emit_batch(&map->op, result);
}

/* Withdraws the oldest evaluation of an input row, if any had results. */
static void
withdraw(MapOp *map, const Batch *batch, int row)
{
	int ncolumns = map->op.node->desc->natts;
	Datum *values = palloc(ncolumns * sizeof(Datum));
	bool *isnull = palloc(ncolumns * sizeof(bool));
	int64 evaluation = 0;
	StringInfoData key;
	ListCursor *cursor;
	ListItem item;

	initStringInfo(&key);
	weir_row_encode_at(map->input_format, batch, row, &key);
	cursor = weir_list_open(map->remembered, WEIR_SLICE_OF(&key), false, NULL, NULL);
	while (weir_list_next(cursor, &item) &&
		   (evaluation == 0 || evaluation == weir_slice_int64(item.bytes, 0)))
	{
		evaluation = weir_slice_int64(item.bytes, 0);
		weir_row_decode(map->output_format, weir_slice_after(item.bytes, sizeof(int64)), values,
						isnull);
		emit_withdrawal(map, batch, row, values, isnull, item.count);
		weir_list_add(map->remembered, WEIR_SLICE_OF(&key), item.bytes, -item.count, 0);
	}
	weir_list_close(cursor);
	if (evaluation == 0)
		weir_reject_withdraw(&map->op, batch, row);
	else
		weir_timers_add(map->timers, weir_timers_timeline(map->timers, batch, row),
						weir_timers_value(map->timers, batch, row), WEIR_SLICE_OF(&key), -1);
}

/* New rows go first, all at once.  Each withdrawal still comes after its row. */
static void
map_and_remember(MapOp *map, const Batch *batch)
{
	int32 *added = palloc(batch->nrows * sizeof(int32));
	int count = 0;

	for (int row = 0; row < batch->nrows; row++)
		if (weir_batch_weight(batch, row) > 0)
			added[count++] = row;
	if (count > 0)
	{
		map->evaluations = palloc0(count * sizeof(int64));
		map_rows(map, weir_batch_gather(batch, added, count));
	}

	for (int row = 0; row < batch->nrows; row++)
	{
		if (weir_batch_weight(batch, row) < 0)
		{
			MemoryContext outer = MemoryContextSwitchTo(map->scratch);

			withdraw(map, batch, row);
			MemoryContextSwitchTo(outer);
			MemoryContextReset(map->scratch);
		}
	}
}

static void
map_push(WeirOp *op, int input, const Batch *batch)
{
	MapOp *map = (MapOp *) op;

	map->used = true;
	if (map->remembered)
		map_and_remember(map, weir_timers_admit(map->timers, batch));
	else
		map_rows(map, batch);
}

static void
forget(WeirOp *op, const Timer *timer)
{
	weir_list_remove(((MapOp *) op)->remembered, timer->payload, NULL, NULL);
}

static void
map_drain(WeirOp *op)
{
	MapOp *map = (MapOp *) op;

	if (map->used && map->lookup)
		weir_lookup_end(map->lookup);
	if (map->used)
		reset_evaluators(map);
	map->used = false;
	if (map->timers)
		weir_timers_fire(map->timers, forget);
}

/* A row has a timer for each of its evaluations. */
static void
add_timers(void *arg, Slice key)
{
	MapOp *map = arg;
	int64 value = weir_timers_value_in(map->timers, map->input_format, key);
	ListCursor *cursor = weir_list_open(map->remembered, key, false, NULL, NULL);
	int64 evaluation = 0;
	ListItem item;

	while (weir_list_next(cursor, &item))
	{
		if (weir_slice_int64(item.bytes, 0) != evaluation)
			weir_timers_add(map->timers, WEIR_NO_TIMELINE, value, key, 1);
		evaluation = weir_slice_int64(item.bytes, 0);
	}
	weir_list_close(cursor);
}

static void
map_revise(WeirOp *op)
{
	weir_lists_each(((MapOp *) op)->remembered, add_timers, op);
}

static void
map_explain(const WeirOp *op, OperatorInfo *info)
{
	const MapOp *map = (const MapOp *) op;
	ListCell *cell;

	if (map->lookup)
		info->label = "look up";
	else
		info->label = map->filters ? "filter" : "project";
	info->vectorized = op->vectorize && map->lookup == NULL;
	foreach(cell, list_concat_copy(map->filters, map->outputs))
		info->vectorized &= weir_evaluator_is_vectorized(lfirst(cell));
	if (map->remembered)
		info->bound = weir_timers_active(map->timers) ? "the results of rows that can still change"
													  : "the results of its input's current rows";
}

const OperatorMethods weir_map_methods = {
	.name = "map",
	.layout = 1,
	.size = sizeof(MapOp),
	.init = map_init,
	.push = map_push,
	.drain = map_drain,
	.explain = map_explain,
	.revise = map_revise,
};
