/*
 * work.c
 *		The working table of a recursive query: each of its rows, with its round.
 *
 * The rows of round 0 come from the input, and those of round n + 1 from what the
 * recursive term makes of round n.  So a row can rest only on earlier rounds, and
 * no cycle can keep itself alive.  Changes wait in a queue, where they cancel out,
 * and are taken round by round.  By the time a round is taken all earlier ones are
 * right, and so are its own changes: no row is added on the strength of one that is
 * about to go.  The queue is empty between steps.
 *
 * For UNION ALL that is all.  Under UNION a row belongs to the first round that
 * derives it, so its derivations are counted by round.  With edges a-b, b-c, c-b
 * and a-c, from a:
 *
 *		b: round 1 (from a), round 2 (from c)		c: round 1 (from a), round 2 (from b)
 *
 * If a-b goes, b leaves round 1, which costs c its derivation in round 2.  b is put
 * in the queue for round 2, and comes back there.  Had a-c gone too, b would by then
 * have lost that derivation as well.  Only rows whose round changes are visited,
 * however many others are derived from the same ones.
 *
 * Where nothing is ever withdrawn, a row stays in the round in which it first came.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "port/pg_bswap.h"
#include "utils/memutils.h"

#include "operator/work.h"

/* About what a row costs in a list, apart from its bytes. */
#define ROW_OVERHEAD 32

/* Items of both lists begin with a round, big-endian so that the order of bytes is theirs. */
typedef struct WorkOp
{
	WeirOp op;
	int ncolumns; /* without the round */
	RowFormat *format;
	bool distinct;

	/* One list.  The row follows the round, and the note is the sum of its changes. */
	SortedLists *queue;

	/*
	 * Under UNION, one of these, by row.  If equal rows can differ in their bytes, those
	 * follow a derivation's round.  Its note is 1 while it is the one that has been emitted,
	 * which between steps is the first.
	 */
	SortedLists *derivations;
	Space *seen;

	int32 depth;
	StringInfoData item;
	Datum *values;
	bool *isnull;
	MemoryContext row_context;
} WorkOp;

static const Slice queue_key = {"", 0};

static int32
round_of(Slice item)
{
	uint32 stored;

	memcpy(&stored, item.data, sizeof(stored));
	return (int32) pg_ntoh32(stored);
}

static Slice
row_of(Slice item)
{
	return weir_slice_after(item, sizeof(uint32));
}

static void
begin_item(WorkOp *work, int32 round)
{
	uint32 stored = pg_hton32((uint32) round);

	resetStringInfo(&work->item);
	appendBinaryStringInfo(&work->item, (const char *) &stored, sizeof(stored));
}

static void
work_init(WeirOp *op)
{
	WorkOp *work = (WorkOp *) op;
	const PlanNode *node = op->node;

	work->ncolumns = node->desc->natts - 1;
	work->format = weir_row_format(node->desc, work->ncolumns, NULL);
	work->distinct = ((const WorkNode *) node)->distinct;
	work->queue = weir_lists_create(op->store, node->id, "queue", NULL, NULL, NULL);
	if (work->distinct && node->updating)
		work->derivations =
			weir_lists_create(op->store, node->id, "derivations", work->format, NULL, NULL);
	else if (work->distinct)
		work->seen = weir_store_space(op->store, node->id, "seen", work->format);
	initStringInfo(&work->item);
	work->values = palloc(node->desc->natts * sizeof(Datum));
	work->isnull = palloc0(node->desc->natts * sizeof(bool));
	work->row_context =
		AllocSetContextCreate(CurrentMemoryContext, "weir working row", ALLOCSET_DEFAULT_SIZES);
}

int
weir_work_derive(WeirOp *op, int32 round, const Batch *batch, int row)
{
	WorkOp *work = (WorkOp *) op;
	int weight = weir_batch_weight(batch, row);
	bool queued;

	begin_item(work, round);
	weir_row_encode_at(work->format, batch, row, &work->item);
	queued = weir_list_add(work->queue, queue_key, WEIR_SLICE_OF(&work->item), 1, weight) > 0;
	return queued && work->distinct ? 0 : weight * (work->item.len + ROW_OVERHEAD);
}

static void
work_push(WeirOp *op, int input, const Batch *batch)
{
	for (int row = 0; row < batch->nrows; row++)
		weir_work_derive(op, 0, batch, row);
}

static void
emit(WorkOp *work, int32 round, Slice row, int64 copies)
{
	weir_row_decode(work->format, row, work->values, work->isnull);
	work->values[work->ncolumns] = Int32GetDatum(round);
	if (copies > 0)
		work->depth = round;
	weir_emit_copies(&work->op, work->values, work->isnull, copies);
}

/* The count is 0 if the row has none. */
static ListItem
first_derivation(const WorkOp *work, Slice row)
{
	ListCursor *cursor = weir_list_open(work->derivations, row, false, NULL, NULL);
	ListItem first;

	if (weir_list_next(cursor, &first))
		first.bytes = weir_slice_copy(first.bytes);
	else
		first = (ListItem){0};
	weir_list_close(cursor);
	return first;
}

/* Takes a change from the queue, and then puts the row where its first derivation says. */
static void
count_derivations(WorkOp *work, Slice item, int64 change)
{
	bool exact = weir_row_format_is_exact(work->format);
	Slice row = row_of(item);
	ListItem before = first_derivation(work, row);
	ListItem after = before;

	if (change != 0)
	{
		weir_list_add(work->derivations, row, exact ? WEIR_SLICE(item.data, sizeof(uint32)) : item,
					  change, 0);
		after = first_derivation(work, row);
	}
	if (after.note > 0)
		return;
	if (before.note > 0)
	{
		weir_list_add(work->derivations, row, before.bytes, 0, -1);
		emit(work, round_of(before.bytes), exact ? row : row_of(before.bytes), -1);
	}
	if (after.count == 0)
		return;

	if (!exact)
		row = row_of(after.bytes);
	if (round_of(after.bytes) > round_of(item))
	{
		begin_item(work, round_of(after.bytes));
		appendBinaryStringInfo(&work->item, row.data, row.len);
		weir_list_add(work->queue, queue_key, WEIR_SLICE_OF(&work->item), 1, 0);
		return;
	}
	Assert(round_of(after.bytes) == round_of(item));
	weir_list_add(work->derivations, row, after.bytes, 0, 1);
	emit(work, round_of(item), row, 1);
}

static void
take_change(WorkOp *work, Slice item, int64 change)
{
	if (work->derivations)
		count_derivations(work, item, change);
	else if (work->seen == NULL)
		emit(work, round_of(item), row_of(item), change);
	else if (weir_store_get(work->seen, row_of(item)).data == NULL)
	{
		weir_store_put(work->seen, row_of(item), WEIR_SLICE("", 0));
		emit(work, round_of(item), row_of(item), 1);
	}
}

static bool
is_taken(const void *round, Slice item)
{
	return round_of(item) <= *(const int32 *) round;
}

bool
weir_work_is_waiting(WeirOp *op)
{
	return weir_list_total(((WorkOp *) op)->queue, queue_key) > 0;
}

/* What is emitted comes back into the queue meanwhile, but for later rounds. */
void
weir_work_run_round(WeirOp *op)
{
	WorkOp *work = (WorkOp *) op;
	ListCursor *cursor = weir_list_open(work->queue, queue_key, false, NULL, NULL);
	int32 round = -1;
	ListItem item;

	work->depth = 0;
	while (weir_list_next(cursor, &item) && (round < 0 || round_of(item.bytes) == round))
	{
		MemoryContext outer = MemoryContextSwitchTo(work->row_context);

		CHECK_FOR_INTERRUPTS();
		round = round_of(item.bytes);
		take_change(work, item.bytes, item.note);
		MemoryContextSwitchTo(outer);
		MemoryContextReset(work->row_context);
	}
	weir_list_close(cursor);
	weir_list_remove(work->queue, queue_key, is_taken, &round);
}

int32
weir_work_depth(const WeirOp *op)
{
	return ((const WorkOp *) op)->depth;
}

static void
work_explain(const WeirOp *op, OperatorInfo *info)
{
	info->label = "working table";
	if (((const WorkOp *) op)->distinct)
		info->bound = "each distinct row";
}

const OperatorMethods weir_work_methods = {
	.name = "working table",
	.layout = 1,
	.size = sizeof(WorkOp),
	.init = work_init,
	.push = work_push,
	.explain = work_explain,
};
