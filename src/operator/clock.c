/*
 * clock.c
 *		Columns whose values change as time passes.
 *
 * A row's "verdict" is the reading at which it is next due, and then its values in
 * those columns.  A row that will be due waits in a list, in that order.  When its
 * time comes it is judged again, and replaced if a value differs.  So a step costs
 * the rows that come and those that change, and an append-only row that has had its
 * last change is forgotten.
 *
 * A withdrawal must equal the row that it cancels.  So if the input's rows change,
 * the verdict of each is also kept under its bytes.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "batch/guard.h"
#include "operator/clock.h"
#include "operator/turns.h"

/* Rows that share a subtransaction. */
#define CHUNK_ROWS 256
#define CHUNK_BYTES (1024 * 1024)

typedef struct Case
{
	Slice row; /* of the input */
	int64 count;
	int place;	  /* in the batch, if it is new */
	Slice before; /* its last verdict, if it is not */
	Slice verdict;
} Case;

typedef struct ClockOp
{
	WeirOp op;
	Turns *turns;
	RowFormat *input_format;
	RowFormat *added_format;
	SortedLists *waiting;  /* the verdict, the row, and last the verdict's length as an int32 */
	SortedLists *verdicts; /* by row; NULL if the input only appends */
	Datum *values;		   /* a row of the output */
	bool *isnull;

	/* The rows being judged. */
	MemoryContext chunk_context;
	const Batch *batch;
	int64 reading;
	int ncases;
	Size bytes;
	Case cases[CHUNK_ROWS];
	StringInfoData buffer;
} ClockOp;

static const Slice no_key = {"", 0};

int
weir_clock_order(const void *arg, Slice a, Slice b)
{
	int64 a_value = weir_slice_int64(a, 0);
	int64 b_value = weir_slice_int64(b, 0);

	if (a_value != b_value)
		return a_value < b_value ? -1 : 1;
	return weir_slice_compare(a, b);
}

static void
clock_init(WeirOp *op)
{
	ClockOp *clock = (ClockOp *) op;
	const ClockNode *node = (const ClockNode *) op->node;
	TupleDesc input = op->node->inputs[0]->desc;
	int nadded = list_length(node->outputs);
	int *added = palloc(nadded * sizeof(int));

	for (int i = 0; i < nadded; i++)
		added[i] = input->natts + i;
	clock->turns = weir_turns_create(node->turns, node->outputs, input, node->clock_type);
	clock->input_format = weir_row_format(input, input->natts, NULL);
	clock->added_format = weir_row_format(op->node->desc, nadded, added);
	clock->waiting =
		weir_lists_create(op->store, op->node->id, "waiting", NULL, weir_clock_order, NULL);
	if (op->node->inputs[0]->updating)
		clock->verdicts = weir_lists_create(op->store, op->node->id, "verdicts", NULL, NULL, NULL);
	clock->values = palloc(op->node->desc->natts * sizeof(Datum));
	clock->isnull = palloc(op->node->desc->natts * sizeof(bool));
	clock->chunk_context =
		AllocSetContextCreate(CurrentMemoryContext, "weir clock rows", ALLOCSET_START_SMALL_SIZES);
	initStringInfo(&clock->buffer);
}

/* Counts copies of a row under a verdict, or with a negative count stops doing so. */
static void
file_row(ClockOp *clock, Slice row, Slice verdict, int64 count)
{
	StringInfo item = &clock->buffer;
	int32 length = verdict.len;

	if (clock->verdicts)
		weir_list_add(clock->verdicts, row, verdict, count, 0);
	if (weir_slice_int64(verdict, 0) == WEIR_TIME_MAX)
		return;
	resetStringInfo(item);
	appendBinaryStringInfo(item, verdict.data, verdict.len);
	appendBinaryStringInfo(item, row.data, row.len);
	appendBinaryStringInfo(item, (const char *) &length, sizeof(length));
	weir_list_add(clock->waiting, no_key, WEIR_SLICE_OF(item), count, 0);
}

static Case
read_waiting(const ListItem *item)
{
	Slice bytes = weir_slice_copy(item->bytes);
	int32 length;

	bytes.len -= sizeof(length);
	memcpy(&length, bytes.data + bytes.len, sizeof(length));
	return (Case){.row = weir_slice_after(bytes, length),
				  .count = item->count,
				  .before = WEIR_SLICE(bytes.data, length)};
}

static Slice
values_in(Slice verdict)
{
	return weir_slice_after(verdict, sizeof(int64));
}

static void
emit(ClockOp *clock, Slice row, Slice verdict, int64 count)
{
	weir_row_decode(clock->input_format, row, clock->values, clock->isnull);
	weir_row_decode(clock->added_format, values_in(verdict), clock->values, clock->isnull);
	weir_emit_copies(&clock->op, clock->values, clock->isnull, count);
}

static void
judge(ClockOp *clock, Case *c, bool careful)
{
	const ClockNode *node = (const ClockNode *) clock->op.node;
	int first = node->node.inputs[0]->desc->natts;
	int64 due;

	CHECK_FOR_INTERRUPTS();
	weir_row_decode(clock->input_format, c->row, clock->values, clock->isnull);
	weir_turns_set_row(clock->turns, clock->values, clock->isnull);
	due = weir_turns_next(clock->turns, clock->reading, careful);
	Assert(due > clock->reading || due == WEIR_TIME_MAX);
	for (int i = 0; i < list_length(node->outputs); i++)
		clock->values[first + i] =
			weir_turns_result(clock->turns, i, clock->reading, &clock->isnull[first + i]);

	resetStringInfo(&clock->buffer);
	appendBinaryStringInfo(&clock->buffer, (const char *) &due, sizeof(due));
	weir_row_encode(clock->added_format, clock->values, clock->isnull, &clock->buffer);
	c->verdict = weir_slice_copy(WEIR_SLICE_OF(&clock->buffer));
}

static void
attempt_cases(void *arg, int first, int count)
{
	ClockOp *clock = arg;
	MemoryContext outer = MemoryContextSwitchTo(clock->chunk_context);

	for (int i = first; i < first + count; i++)
		judge(clock, &clock->cases[i], false);
	MemoryContextSwitchTo(outer);
}

static void
discard_cases(void *arg)
{
	weir_turns_reset(((ClockOp *) arg)->turns);
}

typedef struct Retrial
{
	ClockOp *clock;
	Case *c;
} Retrial;

static void
judge_carefully(void *arg)
{
	judge(((Retrial *) arg)->clock, ((Retrial *) arg)->c, true);
}

/* The row is at fault only if its values fail at this very reading.  Then it has no verdict. */
static void
retry_case(void *arg, int index, ErrorData *error)
{
	ClockOp *clock = arg;
	Case *c = &clock->cases[index];
	MemoryContext outer = MemoryContextSwitchTo(clock->chunk_context);

	error = weir_guard_call(judge_carefully, &(Retrial){clock, c});
	MemoryContextSwitchTo(outer);
	if (error == NULL)
		return;
	weir_turns_reset(clock->turns);
	c->verdict.data = NULL;
	if (c->before.data == NULL)
		weir_reject_row(&clock->op, clock->batch, c->place, error);
	else
		weir_reject_failed(
			&clock->op,
			weir_row_to_jsonb(clock->op.node->inputs[0]->desc, clock->values, clock->isnull),
			error);
}

/* Judges the cases so far, and files and emits what comes of that.  Resets the chunk's context. */
static void
decide_cases(ClockOp *clock)
{
	static const GuardMethods methods = {attempt_cases, NULL, discard_cases, retry_case};
	MemoryContext outer;

	if (clock->ncases > 0)
		weir_guard_rows(&methods, clock, clock->ncases);
	outer = MemoryContextSwitchTo(clock->chunk_context);
	for (const Case *c = clock->cases; c < clock->cases + clock->ncases; c++)
	{
		bool same = c->before.data && c->verdict.data &&
					weir_slice_compare(values_in(c->before), values_in(c->verdict)) == 0;

		if (c->before.data)
			file_row(clock, c->row, c->before, -c->count);
		if (c->verdict.data)
			file_row(clock, c->row, c->verdict, c->count);
		if (c->before.data && !same)
			emit(clock, c->row, c->before, -c->count);
		if (c->verdict.data && !same)
			emit(clock, c->row, c->verdict, c->count);
	}
	MemoryContextSwitchTo(outer);
	MemoryContextReset(clock->chunk_context);
	clock->ncases = 0;
	clock->bytes = 0;
}

/* Returns whether there is room for another. */
static bool
add_case(ClockOp *clock, Case c)
{
	clock->cases[clock->ncases++] = c;
	clock->bytes += c.row.len;
	return clock->ncases < CHUNK_ROWS && clock->bytes < CHUNK_BYTES;
}

/* In the chunk's context. */
static Slice
encode_row(ClockOp *clock, int row)
{
	MemoryContext outer = MemoryContextSwitchTo(clock->chunk_context);
	Slice encoded;

	resetStringInfo(&clock->buffer);
	weir_row_encode_at(clock->input_format, clock->batch, row, &clock->buffer);
	encoded = weir_slice_copy(WEIR_SLICE_OF(&clock->buffer));
	MemoryContextSwitchTo(outer);
	return encoded;
}

static void
withdraw(ClockOp *clock, int place)
{
	Slice row = encode_row(clock, place);
	MemoryContext outer = MemoryContextSwitchTo(clock->chunk_context);
	ListCursor *cursor = weir_list_open(clock->verdicts, row, false, NULL, NULL);
	ListItem item;

	if (weir_list_next(cursor, &item))
	{
		file_row(clock, row, item.bytes, -1);
		emit(clock, row, item.bytes, -1);
	}
	else
		weir_reject_withdraw(&clock->op, clock->batch, place);
	weir_list_close(cursor);
	MemoryContextSwitchTo(outer);
	MemoryContextReset(clock->chunk_context);
}

/* New rows go first, many at once.  Each withdrawal still comes after its row. */
static void
clock_push(WeirOp *op, int input, const Batch *batch)
{
	ClockOp *clock = (ClockOp *) op;

	clock->batch = batch;
	clock->reading = weir_clock_reading(op, ((const ClockNode *) op->node)->clock_input);
	for (int row = 0; row < batch->nrows; row++)
		if (weir_batch_weight(batch, row) > 0 &&
			!add_case(clock, (Case){.row = encode_row(clock, row), .count = 1, .place = row}))
			decide_cases(clock);
	decide_cases(clock);
	for (int row = 0; row < batch->nrows; row++)
		if (weir_batch_weight(batch, row) < 0)
			withdraw(clock, row);
}

/* Makes cases of the first rows that are due.  If there are none, awaits the next. */
static bool
take_due_rows(ClockOp *clock)
{
	MemoryContext outer = MemoryContextSwitchTo(clock->chunk_context);
	ListCursor *cursor = weir_list_open(clock->waiting, no_key, false, NULL, NULL);
	ListItem item;

	while (weir_list_next(cursor, &item))
	{
		int64 due = weir_slice_int64(item.bytes, 0);

		if (due > clock->reading && clock->ncases == 0)
			weir_clock_await(&clock->op, ((const ClockNode *) clock->op.node)->clock_input, due);
		if (due > clock->reading || !add_case(clock, read_waiting(&item)))
			break;
	}
	weir_list_close(cursor);
	MemoryContextSwitchTo(outer);
	return clock->ncases > 0;
}

static void
clock_drain(WeirOp *op)
{
	ClockOp *clock = (ClockOp *) op;

	clock->reading = weir_clock_reading(op, ((const ClockNode *) op->node)->clock_input);
	while (take_due_rows(clock))
		decide_cases(clock);
	MemoryContextReset(clock->chunk_context);
	weir_turns_reset(clock->turns);
}

static void
clock_explain(const WeirOp *op, OperatorInfo *info)
{
	const ClockNode *node = (const ClockNode *) op->node;
	ListCell *cell;

	info->label =
		node->clock_input == WEIR_WALL_CLOCK ? "compute by the clock" : "compute by the watermark";
	if (op->node->inputs[0]->updating)
		info->bound = "its input's current rows";
	else
		info->bound = "the rows that time will still change";
	foreach(cell, node->turns)
		info->unbounded |= ((const Turn *) lfirst(cell))->kind == TURN_AGAIN && op->node->grows;
	if (info->unbounded)
		info->bound = "nothing: time changes its rows again and again";
}

const OperatorMethods weir_clock_methods = {
	.name = "clock",
	.layout = 1,
	.size = sizeof(ClockOp),
	.init = clock_init,
	.push = clock_push,
	.drain = clock_drain,
	.explain = clock_explain,
};
