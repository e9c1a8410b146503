/*
 * recursion.c
 *		Runs the rounds of a recursive query, and emits what they have changed.
 *
 *		start --> working table --> recursive term --> recursion -->
 *					^	  |								  ^	 |
 *					|	  +-------------------------------+	 |
 *					+ - - - - - - - - - - - - - - - - - - - -+
 *
 * The recursive term is made of ordinary operators, the "body", whose rows carry
 * their round.  What it yields goes back to the working table (work.c) for the next
 * round.  That edge is not in the plan, which so stays free of cycles.
 *
 * Take the nodes that can be reached from a, over the edges a-b and b-c:
 *
 *		WITH RECURSIVE r(n) AS (SELECT 'a' UNION SELECT dst FROM r JOIN edges ON src = n)
 *
 * The join in the body then holds a in round 0, b in round 1 and c in round 2.  When
 * the edge c-d comes, it finds c there and yields d, which is queued for round 3.  At
 * the end of the step only that round runs.  It sends d through the join, which finds
 * no edge, and that is all.
 *
 * Rounds run only when the step ends, with all changes of all inputs in place.  So
 * a cycle that is there only halfway through a transaction is never followed.  And
 * nothing is emitted before the last round: a row that only moves to another round
 * is no change, and a recursion that does not end has written no results.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "operator/recursion.h"
#include "operator/work.h"
#include "shared/settings.h"

/* The limit on size is raised by this for each event, as a first step has those of whole tables. */
#define BYTES_PER_EVENT 1024

#define FROM_WORK 0

typedef struct RecursionOp
{
	WeirOp op;
	WeirOp *work;
	List *body; /* WeirOps, inputs first */
	RowFormat *format;
	SortedLists *changes; /* one list of rows, with their sums as notes; empty between steps */

	bool running;
	int64 room_bytes; /* by how much it may still grow while it is running */
} RecursionOp;

static const Slice changes_key = {"", 0};

/* Returns whether a node reads the working table, and adds all such nodes from there on down. */
static bool
find_body(const PlanNode *node, const PlanNode *work, Bitmapset **visited, Bitmapset **body)
{
	check_stack_depth();
	if (node->id <= work->id)
		return node == work;
	for (int i = 0; !bms_is_member(node->id, *visited) && i < node->ninputs; i++)
		if (find_body(node->inputs[i], work, visited, body))
			*body = bms_add_member(*body, node->id);
	*visited = bms_add_member(*visited, node->id);
	return bms_is_member(node->id, *body);
}

static void
recursion_init(WeirOp *op)
{
	RecursionOp *recursion = (RecursionOp *) op;
	const PlanNode *node = op->node;
	int round = node->desc->natts - 1;
	Bitmapset *visited = NULL;
	Bitmapset *body = NULL;

	recursion->work = weir_operator_of(op, node->inputs[FROM_WORK]->id);
	find_body(node->inputs[1], node->inputs[FROM_WORK], &visited, &body);
	for (int id = -1; (id = bms_next_member(body, id)) >= 0;)
		recursion->body = lappend(recursion->body, weir_operator_of(op, id));

	/* Unless something reads the round, it is left out, and NULL. */
	recursion->format = weir_row_format(node->desc, round + bms_is_member(round, node->read), NULL);
	recursion->changes = weir_lists_create(op->store, node->id, "changes", NULL, NULL, NULL);
}

static void
overrun(const RecursionOp *recursion, const char *limit, const char *setting)
{
	/* weir.views shows the message alone. */
	ereport(ERROR, errcode(ERRCODE_CONFIGURATION_LIMIT_EXCEEDED),
			errmsg("recursive query \"%s\" does not end within %s (%s)",
				   ((const RecursionNode *) recursion->op.node)->name, limit, setting),
			errhint("Remove the rows that make a cycle, or stop at cycles with UNION or a CYCLE "
					"clause. If it is only large, raise the setting."));
}

bool
weir_recursion_overran(const ErrorData *error)
{
	return error->sqlerrcode == ERRCODE_CONFIGURATION_LIMIT_EXCEEDED && error->funcname != NULL &&
		   strcmp(error->funcname, "overrun") == 0;
}

static void
hold_changes(RecursionOp *recursion, const Batch *batch)
{
	StringInfo item = makeStringInfo();

	for (int row = 0; row < batch->nrows; row++)
	{
		resetStringInfo(item);
		weir_row_encode_at(recursion->format, batch, row, item);
		weir_list_add(recursion->changes, changes_key, WEIR_SLICE_OF(item), 1,
					  weir_batch_weight(batch, row));
	}
}

/* The size is checked here, since one round alone may be far too large. */
static void
feed_back(RecursionOp *recursion, const Batch *batch)
{
	const Column *rounds = &batch->columns[recursion->op.node->desc->natts - 1];

	for (int row = 0; row < batch->nrows; row++)
		recursion->room_bytes -=
			weir_work_derive(recursion->work, DatumGetInt32(rounds->values[row]) + 1, batch, row);
	if (recursion->running && recursion->room_bytes < 0)
		overrun(recursion, psprintf("%d kB of new rows", weir_max_recursion_size_kb),
				"weir.max_recursion_size");
}

static void
recursion_push(WeirOp *op, int input, const Batch *batch)
{
	if (input == FROM_WORK)
		hold_changes((RecursionOp *) op, batch);
	else
		feed_back((RecursionOp *) op, batch);
}

/*
 * Whether an operator holds nothing back, and so need not be drained after each round.
 * To drain a map would also end its lookup, which the next round would have to begin
 * anew.
 */
static bool
emits_at_once(const WeirOp *op)
{
	return op->node->kind == NODE_MAP || op->node->kind == NODE_JOIN;
}

/*
 * Each round pushes rows to this very operator, and the end of each push resets the
 * current memory context.  So nothing that is allocated here may be used across a
 * round.
 */
static void
run_rounds(RecursionOp *recursion)
{
	ListCell *cell;

	recursion->running = true;
	recursion->room_bytes = (int64) weir_max_recursion_size_kb * 1024 +
							weir_step_backlog(&recursion->op) * BYTES_PER_EVENT;
	while (weir_work_is_waiting(recursion->work))
	{
		weir_call_operator(recursion->work, weir_work_run_round);
		if (weir_work_depth(recursion->work) > weir_max_recursion_depth)
			overrun(recursion, psprintf("%d rounds", weir_max_recursion_depth),
					"weir.max_recursion_depth");
		foreach(cell, recursion->body)
			if (!emits_at_once(lfirst(cell)))
				weir_drain_operator(lfirst(cell));
	}
	foreach(cell, recursion->body)
		if (emits_at_once(lfirst(cell)))
			weir_drain_operator(lfirst(cell));
	Assert(!weir_work_is_waiting(recursion->work));
	recursion->running = false;
}

static void
emit_changes(RecursionOp *recursion)
{
	int ncolumns = recursion->op.node->desc->natts;
	Datum *values = palloc0(ncolumns * sizeof(Datum));
	bool *isnull = palloc(ncolumns * sizeof(bool));
	ListCursor *cursor = weir_list_open(recursion->changes, changes_key, false, NULL, NULL);
	MemoryContext outer = MemoryContextSwitchTo(recursion->op.step_context);
	ListItem item;

	isnull[ncolumns - 1] = true;
	while (weir_list_next(cursor, &item))
	{
		CHECK_FOR_INTERRUPTS();
		weir_row_decode(recursion->format, item.bytes, values, isnull);
		weir_emit_copies(&recursion->op, values, isnull, item.note);
		MemoryContextReset(recursion->op.step_context);
	}
	MemoryContextSwitchTo(outer);
	weir_list_close(cursor);
	weir_list_remove(recursion->changes, changes_key, NULL, NULL);
}

static void
recursion_drain(WeirOp *op)
{
	RecursionOp *recursion = (RecursionOp *) op;

	if (!weir_step_is_ending(op) || !weir_work_is_waiting(recursion->work))
		return;
	run_rounds(recursion);
	emit_changes(recursion);
}

static void
recursion_explain(const WeirOp *op, OperatorInfo *info)
{
	info->label = psprintf(
		"recursive %s",
		((const WorkNode *) op->node->inputs[FROM_WORK])->distinct ? "union" : "union all");
}

const OperatorMethods weir_recursion_methods = {
	.name = "recursion",
	.layout = 1,
	.size = sizeof(RecursionOp),
	.init = recursion_init,
	.push = recursion_push,
	.drain = recursion_drain,
	.explain = recursion_explain,
};
