/*
 * recompute.c
 *		Window functions over rows that change or come in any order.
 *
 * Each partition has a sorted list of its rows and one of the rows that it last
 * emitted.  At the end of a step, all partitions that changed go through one
 * run of PostgreSQL's executor.  Its results come in the order of the lists, so
 * a merge finds the rows whose values changed, and only those are emitted.
 * Nothing holds a whole partition in memory.
 *
 * Rows that tie are in the order of arrival if the input is append-only, and of
 * their bytes if not.  Neither depends on where steps end.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/tuplestore.h"

#include "batch/guard.h"
#include "operator/over/strategy.h"
#include "operator/stored_rows.h"
#include "operator/subquery.h"
#include "operator/timers.h"
#include "shared/slice.h"

/* What queueing a partition costs in memory, beyond its key. */
#define QUEUE_ENTRY_BYTES 64

/*
 * An input item is an int64 for its arrival and then the row.  An output item
 * is this, the input item, and then the values of the functions.
 */
typedef struct OutputPrefix
{
	int64 copy; /* among equal input rows */
	int64 input_len;
} OutputPrefix;

/* Goes through the rows of some queued partitions, each as often as it is there. */
typedef struct InputScan
{
	int partition;
	int end;
	ListCursor *cursor;
	ListItem item;
	int64 copy;
} InputScan;

struct Recompute
{
	WeirOp *op;
	const OverNode *node;
	TupleDesc input;
	const RowFormat *key;
	RowFormat *row_format;
	RowFormat *result_format;
	SortedLists *inputs;
	SortedLists *former_inputs; /* for CHORE_REFILL */
	SortedLists *outputs;
	Timers *timers;

	/* A byte for each partition that has a timer or is queued: whether it is queued. */
	Space *marks;
	MemoryContext queue_context;
	List *queue; /* of Slice pointers: the keys */
	Size queue_bytes;

	Subquery *subquery;
	ParamListInfo offsets; /* of the frame, if they differ between partitions */
	int64 earlier_results; /* those of the runs before this one */
	TupleDesc query_input;
	TupleDesc query_output;
	MemoryContext run_context;
	MemoryContext row_context;
	InputScan scan;
	BatchBuilder *builder;
	Tuplestorestate *results;

	/* Room for a row of the output or of the query's input. */
	Datum *values;
	bool *isnull;
};

static Slice
row_of(Slice input_item)
{
	return weir_slice_after(input_item, sizeof(int64));
}

static int
compare_rows(const Recompute *self, const PlanNode *source, Slice a, Slice b)
{
	int64 arrival_a = weir_slice_int64(a, 0);
	int64 arrival_b = weir_slice_int64(b, 0);
	int order;

	if (source->updating)
		return weir_row_order(self->row_format, row_of(a), row_of(b));
	order = weir_row_compare(self->row_format, self->node->nsort, row_of(a), row_of(b));
	return order != 0 ? order : (arrival_a > arrival_b) - (arrival_a < arrival_b);
}

static int
compare_inputs(const void *self, Slice a, Slice b)
{
	return compare_rows(self, ((const Recompute *) self)->node->node.inputs[0], a, b);
}

static int
compare_former_inputs(const void *self, Slice a, Slice b)
{
	return compare_rows(self, weir_refill_source(((const Recompute *) self)->op, 0), a, b);
}

/* Returns the copy. */
static int64
split_output(Slice item, Slice *input_item, Slice *results)
{
	Slice rest = weir_slice_after(item, sizeof(OutputPrefix));
	OutputPrefix prefix;

	memcpy(&prefix, item.data, sizeof(OutputPrefix));
	*results = weir_slice_after(rest, prefix.input_len);
	*input_item = WEIR_SLICE(rest.data, prefix.input_len);
	return prefix.copy;
}

static int
compare_outputs(const void *arg, Slice a, Slice b)
{
	Slice inputs[2];
	Slice results;
	int64 copy_a = split_output(a, &inputs[0], &results);
	int64 copy_b = split_output(b, &inputs[1], &results);
	int order = compare_inputs(arg, inputs[0], inputs[1]);

	return order != 0 ? order : (copy_a > copy_b) - (copy_a < copy_b);
}

/* Some columns of desc, and then an int4. */
static TupleDesc
numbered_desc(TupleDesc desc, int first, int count)
{
	TupleDesc numbered = CreateTemplateTupleDesc(count + 1);

	for (int i = 1; i <= count; i++)
		TupleDescCopyEntry(numbered, (AttrNumber) i, desc, (AttrNumber) (first + i));
	TupleDescInitEntry(numbered, (AttrNumber) (count + 1), "", INT4OID, -1, 0);
	return numbered;
}

static bool
is_column(const Node *offset)
{
	return offset != NULL && IsA(offset, Var);
}

Recompute *
weir_recompute_create(OverOp *over)
{
	WeirOp *op = &over->op;
	const OverNode *node = (const OverNode *) op->node;
	Recompute *self = palloc0(sizeof(Recompute));
	int nfunctions = list_length(node->functions);

	self->op = op;
	self->node = node;
	self->input = op->node->inputs[0]->desc;
	self->key = over->key;
	self->query_input = numbered_desc(self->input, 0, self->input->natts);
	self->query_output = numbered_desc(op->node->desc, self->input->natts, nfunctions);
	self->row_format = weir_row_format_sorted(self->input, node->nsort, node->sort);
	self->result_format = weir_row_format(self->query_output, nfunctions, NULL);
	self->inputs =
		weir_lists_create(op->store, op->node->id, "inputs", self->key, compare_inputs, self);
	self->outputs =
		weir_lists_create(op->store, op->node->id, "outputs", self->key, compare_outputs, self);
	self->marks = weir_store_space(op->store, op->node->id, "marks", self->key);
	self->timers = weir_timers_create(op, "timers", self->input, &node->deadline, NULL, NULL);
	if (op->entry->chores & CHORE_REFILL)
		self->former_inputs = weir_lists_create(op->store, op->node->id, WEIR_FORMER_SPACE "inputs",
												self->key, compare_former_inputs, self);
	self->subquery = weir_subquery_create(op, weir_over_query(node, self->query_input));
	if (is_column(node->window->startOffset) || is_column(node->window->endOffset))
	{
		self->offsets = makeParamList(2);
		weir_subquery_set_parameters(self->subquery, self->offsets);
	}

	self->values = palloc0(op->node->desc->natts * sizeof(Datum));
	self->isnull = palloc0(op->node->desc->natts * sizeof(bool));
	self->queue_context = AllocSetContextCreate(CurrentMemoryContext, "weir changed partitions",
												ALLOCSET_DEFAULT_SIZES);
	self->run_context =
		AllocSetContextCreate(CurrentMemoryContext, "weir partition run", ALLOCSET_DEFAULT_SIZES);
	self->row_context =
		AllocSetContextCreate(CurrentMemoryContext, "weir partition row", ALLOCSET_DEFAULT_SIZES);
	return self;
}

static Slice
queued_key(const Recompute *self, int partition)
{
	return *(Slice *) list_nth(self->queue, partition);
}

static bool
scan_next(Recompute *self, InputScan *scan)
{
	CHECK_FOR_INTERRUPTS();
	if (scan->cursor != NULL && ++scan->copy < scan->item.count)
		return true;

	scan->copy = 0;
	for (; scan->partition < scan->end; scan->partition++)
	{
		if (scan->cursor == NULL)
		{
			MemoryContext caller = MemoryContextSwitchTo(self->run_context);

			scan->cursor =
				weir_list_open(self->inputs, queued_key(self, scan->partition), false, NULL, NULL);
			MemoryContextSwitchTo(caller);
		}
		if (weir_list_next(scan->cursor, &scan->item))
			return true;
		weir_list_close(scan->cursor);
		scan->cursor = NULL;
	}
	return false;
}

/* The query sorts its input, so it reads each batch once. */
static const Batch *
read_rows(void *arg, int index)
{
	Recompute *self = arg;
	bool full = false;

	weir_builder_reset(self->builder);
	while (!full && scan_next(self, &self->scan))
	{
		MemoryContext caller = MemoryContextSwitchTo(self->row_context);

		weir_row_decode(self->row_format, row_of(self->scan.item.bytes), self->values,
						self->isnull);
		self->values[self->input->natts] = Int32GetDatum(self->scan.partition);
		self->isnull[self->input->natts] = false;
		full = weir_builder_add(self->builder, self->values, self->isnull, 1);
		MemoryContextSwitchTo(caller);
		MemoryContextReset(self->row_context);
	}
	return weir_builder_rows(self->builder) > 0 ? weir_builder_batch(self->builder) : NULL;
}

static void
write_results(void *arg, const TupleTableSlot *row)
{
	Recompute *self = arg;
	int number = DatumGetInt32(row->tts_values[self->query_output->natts - 1]);

	if (self->earlier_results + number != tuplestore_tuple_count(self->results))
		elog(ERROR, "window functions returned their rows out of order");
	tuplestore_putvalues(self->results, self->query_output, row->tts_values, row->tts_isnull);
}

static void
set_offsets(Recompute *self, int partition)
{
	const Node *offsets[] = {self->node->window->startOffset, self->node->window->endOffset};

	weir_row_decode(self->key, queued_key(self, partition), self->values, self->isnull);
	for (int i = 0; i < 2; i++)
	{
		const Var *var = (const Var *) offsets[i];

		self->offsets->params[i] = (ParamExternData){.isnull = true};
		if (is_column(offsets[i]))
			self->offsets->params[i] =
				(ParamExternData){self->values[var->varattno - 1], self->isnull[var->varattno - 1],
								  .ptype = var->vartype};
	}
}

/* The executor reads a frame's offsets once a run. */
static void
attempt_partitions(void *arg, int first, int count)
{
	Recompute *self = arg;
	SubqueryIO io = {read_rows, write_results, self};
	int together = self->offsets ? 1 : count;

	tuplestore_clear(self->results);
	for (int done = 0; done < count; done += together)
	{
		if (self->offsets)
			set_offsets(self, first + done);
		self->earlier_results = tuplestore_tuple_count(self->results);
		self->scan = (InputScan){.partition = first + done, .end = first + done + together};
		weir_subquery_run(self->subquery, &io);
	}
}

static void
discard_partitions(void *arg)
{
	weir_subquery_abandon(((Recompute *) arg)->subquery);
}

/* Emits an output item, and keeps the list of those emitted up to date. */
static void
emit_item(Recompute *self, Slice key, Slice item, int weight)
{
	int ninputs = self->input->natts;
	MemoryContext caller = MemoryContextSwitchTo(self->row_context);
	Slice input_item;
	Slice results;

	CHECK_FOR_INTERRUPTS();
	split_output(item, &input_item, &results);
	weir_row_decode(self->row_format, row_of(input_item), self->values, self->isnull);
	weir_row_decode(self->result_format, results, self->values + ninputs, self->isnull + ninputs);
	weir_emit_row(self->op, self->values, self->isnull, weight);
	if (!self->node->final)
		weir_list_add(self->outputs, key, item, weight, 0);
	MemoryContextSwitchTo(caller);
	MemoryContextReset(self->row_context);
}

/* Makes the output item of the scan's next row. */
static bool
next_output(Recompute *self, InputScan *scan, TupleTableSlot *slot, StringInfo item)
{
	OutputPrefix prefix;
	MemoryContext caller;

	if (!scan_next(self, scan))
		return false;
	if (!tuplestore_gettupleslot(self->results, true, false, slot))
		elog(ERROR, "window functions returned too few rows");
	slot_getallattrs(slot);

	caller = MemoryContextSwitchTo(self->row_context);
	prefix = (OutputPrefix){scan->copy, scan->item.bytes.len};
	resetStringInfo(item);
	appendBinaryStringInfo(item, (char *) &prefix, sizeof(prefix));
	appendBinaryStringInfo(item, scan->item.bytes.data, scan->item.bytes.len);
	weir_row_encode(self->result_format, slot->tts_values, slot->tts_isnull, item);
	MemoryContextSwitchTo(caller);
	MemoryContextReset(self->row_context);
	return true;
}

/* Merges a partition's old output with the results; with no slot, with none. */
static void
emit_changes(Recompute *self, int partition, TupleTableSlot *slot)
{
	Slice key = queued_key(self, partition);
	InputScan scan = {.partition = partition, .end = partition + 1};
	ListCursor *cursor = weir_list_open(self->outputs, key, false, NULL, NULL);
	ListItem old;
	StringInfoData fresh;
	bool has_old = weir_list_next(cursor, &old);
	bool has_fresh;

	initStringInfo(&fresh);
	has_fresh = slot != NULL && next_output(self, &scan, slot, &fresh);
	while (has_old || has_fresh)
	{
		bool same = has_old && has_fresh && old.bytes.len == fresh.len &&
					memcmp(old.bytes.data, fresh.data, fresh.len) == 0;
		int order = has_fresh - has_old;

		if (order == 0 && !same)
			order = compare_outputs(self, old.bytes, WEIR_SLICE_OF(&fresh));
		if (order <= 0 && !same)
			emit_item(self, key, old.bytes, -1);
		if (order >= 0 && !same)
			emit_item(self, key, WEIR_SLICE_OF(&fresh), 1);
		if (order <= 0)
			has_old = weir_list_next(cursor, &old);
		if (order >= 0)
			has_fresh = next_output(self, &scan, slot, &fresh);
	}
	weir_list_close(cursor);
	pfree(fresh.data);
}

static void
accept_partitions(void *arg, int first, int count)
{
	Recompute *self = arg;
	TupleTableSlot *slot = MakeSingleTupleTableSlot(self->query_output, &TTSOpsMinimalTuple);

	for (int partition = first; partition < first + count; partition++)
		emit_changes(self, partition, slot);
	ExecDropSingleTupleTableSlot(slot);
}

/* A partition that fails has no rows in the output until a change mends it. */
static void
reject_partition(void *arg, int partition, ErrorData *error)
{
	Recompute *self = arg;
	TupleDesc keys = CreateTupleDescCopy(self->input);

	for (int i = 0; i < keys->natts; i++)
		NameStr(TupleDescAttr(keys, i)->attname)[0] = '\0';
	for (int i = 0; i < self->node->npartition; i++)
		TupleDescAttr(keys, self->node->partition[i])->attname =
			TupleDescAttr(self->input, self->node->partition[i])->attname;
	memset(self->isnull, true, keys->natts);
	weir_row_decode(self->key, queued_key(self, partition), self->values, self->isnull);
	weir_reject_failed(self->op, weir_row_to_jsonb(keys, self->values, self->isnull), error);
	emit_changes(self, partition, NULL);
}

static const GuardMethods partition_guard = {
	.attempt = attempt_partitions,
	.accept = accept_partitions,
	.discard = discard_partitions,
	.reject = reject_partition,
};

static void
forget_partition(Recompute *self, Slice key)
{
	weir_list_remove(self->inputs, key, NULL, NULL);
	weir_list_remove(self->outputs, key, NULL, NULL);
	weir_store_delete(self->marks, key);
}

static void
compute_queue(Recompute *self)
{
	MemoryContext caller;

	if (self->queue == NIL)
		return;
	caller = MemoryContextSwitchTo(self->run_context);
	self->builder = weir_builder_create(self->query_input);
	self->results = tuplestore_begin_heap(false, false, work_mem);
	weir_guard_rows(&partition_guard, self, list_length(self->queue));
	tuplestore_end(self->results);

	for (int i = 0; i < list_length(self->queue); i++)
	{
		if (self->node->final)
			forget_partition(self, queued_key(self, i));
		else if (weir_timers_active(self->timers))
			*weir_store_modify(self->marks, queued_key(self, i), 1) = false;
		else
			weir_store_delete(self->marks, queued_key(self, i));
	}

	MemoryContextSwitchTo(caller);
	MemoryContextReset(self->run_context);
	MemoryContextReset(self->queue_context);
	self->queue = NIL;
	self->queue_bytes = 0;
}

static void
enqueue(Recompute *self, Slice key)
{
	MemoryContext caller = MemoryContextSwitchTo(self->queue_context);
	Slice *copy = palloc(sizeof(Slice));

	*copy = weir_slice_copy(key);
	self->queue = lappend(self->queue, copy);
	self->queue_bytes += key.len + QUEUE_ENTRY_BYTES;
	MemoryContextSwitchTo(caller);
	if (self->queue_bytes > WEIR_HELD_BYTES)
		compute_queue(self);
}

static void
note_change(Recompute *self, Slice key, const Batch *batch, int row)
{
	Slice mark = weir_store_get(self->marks, key);
	bool known = mark.data != NULL;

	if (known && (self->node->final || (mark.len > 0 && mark.data[0])))
		return;
	if (!known && weir_timers_active(self->timers))
		weir_timers_add(self->timers, weir_timers_timeline(self->timers, batch, row),
						weir_timers_value(self->timers, batch, row), key, 1);
	*weir_store_modify(self->marks, key, 1) = (char) !self->node->final;
	if (!self->node->final)
		enqueue(self, key);
}

void
weir_recompute_push(Recompute *self, const Batch *batch)
{
	RowGroups groups;
	StringInfoData item;

	batch = weir_timers_admit(self->timers, batch);
	if (batch->nrows == 0)
		return;

	weir_row_group(self->key, batch, self->op->vectorize, &groups);
	initStringInfo(&item);
	for (int row = 0; row < batch->nrows; row++)
	{
		int64 arrival =
			self->node->node.inputs[0]->updating ? 0 : weir_store_next_id(self->op->store);

		resetStringInfo(&item);
		appendBinaryStringInfo(&item, (char *) &arrival, sizeof(arrival));
		weir_row_encode_at(self->row_format, batch, row, &item);
		weir_list_add(self->inputs, groups.keys[groups.group_of[row]], WEIR_SLICE_OF(&item),
					  weir_batch_weight(batch, row), 0);
	}
	for (int group = 0; group < groups.ngroups; group++)
		note_change(self, groups.keys[group], batch, groups.first_row[group]);
}

static void
close_partition(WeirOp *op, const Timer *timer)
{
	Recompute *self = ((OverOp *) op)->recompute;

	if (self->node->final)
		enqueue(self, timer->payload);
	else
		forget_partition(self, timer->payload);
}

void
weir_recompute_drain(Recompute *self)
{
	compute_queue(self);
	weir_timers_fire(self->timers, close_partition);
	compute_queue(self);
	weir_subquery_end(self->subquery);
}

static void
add_timer(void *arg, Slice key)
{
	Recompute *self = arg;

	weir_timers_add(self->timers, WEIR_NO_TIMELINE,
					weir_timers_value_in(self->timers, self->key, key), key, 1);
	weir_store_modify(self->marks, key, 1);
}

void
weir_recompute_revise(Recompute *self)
{
	weir_lists_each(self->inputs, add_timer, self);
}

void
weir_recompute_recall(Recompute *self, Refill *refill)
{
	weir_stored_rows_recall(self->op, 0, self->former_inputs, NULL, self->row_format, sizeof(int64),
							refill);
}

void
weir_recompute_explain(const Recompute *self, OperatorInfo *info)
{
	bool closes = weir_timers_active(self->timers);

	info->label = "OVER by partition";
	info->unbounded = !closes && !self->node->node.inputs[0]->updating;
	if (closes)
		info->bound = "the partitions that the watermark has not closed";
	else
		info->bound = info->unbounded ? "nothing: every row is kept" : "the rows of its input";
}
