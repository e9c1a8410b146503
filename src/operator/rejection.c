/*
 * rejection.c
 *		What becomes of the rows that a pipeline's operators turn away.
 *
 * A row that only comes is recorded at once.  The error of one that may yet be
 * withdrawn is held until the end of the step, and counts only if it has stayed.
 * A share only notes the call, and the step's leader makes it again.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "operator/stage.h"

/* Counts an error that the caller will record, unless the view is to stop at it. */
static void
count_error(Pipeline *pipeline, ErrorData *error)
{
	if (pipeline->options.stop_on_error)
		ReThrowError(error);
	pipeline->rejected++;
}

void
weir_stages_reject_failures(Pipeline *pipeline)
{
	ListCell *cell;

	foreach(cell, pipeline->failures.all)
	{
		RowFailure *failure = lfirst(cell);

		CHECK_FOR_INTERRUPTS();
		if (failure->withdrawn)
			continue;
		if (failure->kit == NULL)
			weir_reject_failed(pipeline->stages[0].op, failure->row, &failure->error);
		else
		{
			count_error(pipeline, &failure->error);
			weir_reject_error(pipeline->options.relid, failure->error.message, failure->row,
							  failure->kit);
		}
	}
	weir_retrace_let_go(pipeline->retrace);
	weir_failures_reset(&pipeline->failures);
}

bool
weir_pipeline_has_route(Pipeline *pipeline, int input, Slice route)
{
	bool found = weir_retrace_follow(pipeline->retrace, input, route);

	weir_retrace_unfollow(pipeline->retrace);
	return found;
}

/* An event that fails again has been counted before, and does not stop the view. */
void
weir_pipeline_retry(Pipeline *pipeline, int input, Slice route, const Batch *batch)
{
	bool stop_on_error = pipeline->options.stop_on_error;
	int64 rejected = pipeline->rejected;

	Assert(pipeline->failures.all == NIL);
	if (!weir_retrace_follow(pipeline->retrace, input, route))
		elog(ERROR, "the plan lacks the route of a reject");
	pipeline->options.stop_on_error = false;
	weir_pipeline_push(pipeline, input, weir_retrace_claim(pipeline->retrace, input, route, batch));
	weir_stages_reject_failures(pipeline);
	pipeline->options.stop_on_error = stop_on_error;
	pipeline->rejected = rejected;
	weir_retrace_unfollow(pipeline->retrace);
}

void
weir_reject_note(WeirOp *op, RejectReason reason, const char *message, Jsonb *what)
{
	if (op->share != NULL)
	{
		weir_share_reject(
			op, (Rejection){REJECTION_NOTE, .what = what, .reason = reason, .message = message});
		return;
	}
	weir_reject(op->pipeline->options.relid, reason, message, what);
	op->pipeline->rejected++;
}

void
weir_reject_failed(WeirOp *op, Jsonb *what, ErrorData *error)
{
	if (op->share != NULL)
	{
		weir_share_reject(op, (Rejection){REJECTION_FAILED, .error = error, .what = what});
		return;
	}
	if (op->pipeline->options.stop_on_error)
		ReThrowError(error);

	/* The event itself has counted, or was rejected long ago, so it is not one to send again. */
	if (op->pipeline->replaying)
		weir_reject_note(
			op, REJECT_ERROR,
			psprintf("a retained event does not count in the new aggregates: %s", error->message),
			NULL);
	else
		weir_reject_note(op, REJECT_ERROR, error->message, what);
}

void
weir_reject_row(WeirOp *op, const Batch *batch, int row, ErrorData *error)
{
	Failures *failures = &op->pipeline->failures;
	bool may_go = false;

	if (op->share != NULL)
	{
		weir_share_reject(op, (Rejection){REJECTION_ROW, batch, row, error});
		return;
	}
	for (int i = 0; i < op->node->ninputs; i++)
		may_go |= op->node->inputs[i]->updating;
	if (weir_batch_weight(batch, row) < 0)
		weir_reject_withdraw(op, batch, row);
	else if (!may_go && op->pipeline->replaying)
		weir_reject_failed(op, NULL, error);
	else if (!may_go)
	{
		count_error(op->pipeline, error);
		weir_retrace_reject(op->pipeline->retrace, op->node, batch, row, error->message);
	}
	else
	{
		MemoryContext outer = MemoryContextSwitchTo(failures->context);
		RetryKit *kit = weir_retrace_hold(op->pipeline->retrace, op->node, batch, row);

		MemoryContextSwitchTo(outer);
		weir_failures_add(failures, op->node->id, weir_batch_describe(batch, row), error, kit);
		if (MemoryContextMemAllocated(failures->context, true) > WEIR_HELD_BYTES)
			weir_stages_reject_failures(op->pipeline);
	}
}

void
weir_reject_withdraw(WeirOp *op, const Batch *batch, int row)
{
	if (op->share != NULL)
	{
		weir_share_reject(op, (Rejection){REJECTION_WITHDRAW, batch, row});
		return;
	}
	weir_retrace_withdraw(op->pipeline->retrace, op->node, batch, row);
	if (op->pipeline->failures.all != NIL)
		weir_failures_withdraw(&op->pipeline->failures, op->node->id,
							   weir_batch_describe(batch, row));
}

void
weir_reject_late(WeirOp *op, const Batch *batch, int row)
{
	if (op->share != NULL)
	{
		weir_share_reject(op, (Rejection){REJECTION_LATE, batch, row});
		return;
	}

	/* An event that comes again has been judged before. */
	if (op->pipeline->replaying)
		return;
	if (batch->origin != NULL && batch->origin->missed != NULL)
	{
		batch->origin->missed[weir_batch_event(batch, row)] = true;
		return;
	}
	weir_reject_note(op, REJECT_LATE,
					 weir_batch_weight(batch, row) > 0
						 ? "event came after the watermark had settled its results"
						 : "row was withdrawn after the watermark had settled its results",
					 weir_batch_describe(batch, row));
}
