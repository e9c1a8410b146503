/*
 * in_order.c
 *		Window functions over rows that arrive in the window's order.
 *
 * A row is emitted once, as soon as nothing that is still to come can change
 * its values.  That can become true in three ways: a later row of its partition
 * arrives, the step ends and with it the last group of peers, or the floor
 * passes the end of its frame.  Each opens the partition, emits what is ready,
 * and stores what later rows will need.
 *
 * A partition has at most one timer that counts, for its next row or else for
 * its own removal.  Timers are never cancelled or put off: one that fires too
 * early finds nothing to do and sets the next.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "batch/guard.h"
#include "operator/over/calls.h"
#include "operator/over/strategy.h"
#include "operator/timers.h"
#include "shared/slice.h"

/* Rows whose sliding aggregates share a subtransaction. */
#define CHUNK_ROWS 64

typedef struct ReadyRow
{
	Frame frame;
	Datum *values; /* of the output, though the input's columns are filled in last */
	bool *isnull;
	ErrorData *error;
} ReadyRow;

/* A partition that waits for the end of the step. */
typedef struct Unsealed
{
	Slice key;
	Slice timeline;
	int32 cause;
} Unsealed;

struct InOrder
{
	WeirOp *op;
	const RowFormat *key;
	TupleDesc input;
	const OverShape *shape;
	Oid time_type;
	int64 reach;
	Partitions *partitions;
	Deadline deadline;
	Timers *timers;
	RunningCalls *running;
	SlidingCalls *sliding;
	MatchCalls *matches;
	List *unsealed; /* in the step's context */

	/* The open partition, and those of its rows that are being computed. */
	MemoryContext partition_context;
	Partition *partition;
	MemoryContext chunk_context;
	ReadyRow chunk[CHUNK_ROWS];
};

InOrder *
weir_in_order_create(OverOp *over)
{
	WeirOp *op = &over->op;
	const OverNode *node = (const OverNode *) op->node;
	InOrder *self = palloc0(sizeof(InOrder));

	self->op = op;
	self->key = over->key;
	self->input = op->node->inputs[0]->desc;
	self->shape = weir_over_shape(node->window, node->functions);
	if (!self->shape->incremental)
		elog(ERROR, "window functions cannot be computed in order");
	self->time_type = getBaseType(TupleDescAttr(self->input, node->sort[0].column)->atttypid);
	self->reach = weir_frame_reach(self->shape, self->time_type);

	/* No late row gets this far, so there is nothing to wait out a grace period for. */
	self->deadline = node->deadline;
	self->deadline.grace = 0;
	self->timers = weir_timers_create(op, "timers", self->input, &self->deadline, NULL, NULL);

	self->running = weir_running_create(op, self->shape);
	self->sliding = weir_sliding_create(self->shape);
	self->matches = weir_matches_create(op, self->shape);
	self->partitions = weir_partitions_create(
		op, self->shape, self->key, self->matches ? weir_matches_state_size(self->matches) : 0);

	self->partition_context =
		AllocSetContextCreate(CurrentMemoryContext, "weir partition", ALLOCSET_DEFAULT_SIZES);
	self->chunk_context =
		AllocSetContextCreate(CurrentMemoryContext, "weir ready rows", ALLOCSET_DEFAULT_SIZES);
	return self;
}

/* A copy of one of the call's arguments in a row; NULL if there is no such row or argument. */
static Datum
fetch_argument(InOrder *self, int call, int argument, int64 index, bool *isnull)
{
	const List *args = self->shape->calls[call].function->args;
	Form_pg_attribute type = TupleDescAttr(self->op->node->desc, self->input->natts + call);
	const OverRow *row;
	Datum value;

	*isnull = true;
	if (index < 0 || argument >= list_length(args))
		return (Datum) 0;
	row = weir_partition_row(self->partition, index);
	value = weir_over_argument(list_nth(args, argument), row->values, row->isnull, isnull);
	return *isnull ? (Datum) 0 : datumCopy(value, type->attbyval, type->attlen);
}

/* The value of a call that needs nothing but the frame and its rows. */
static Datum
stateless_value(InOrder *self, int index, const Frame *frame, bool *isnull)
{
	const OverCall *call = &self->shape->calls[index];

	*isnull = call->always_null;
	if (call->always_null)
		return (Datum) 0;

	switch (call->kind)
	{
		case CALL_ROW_NUMBER:
			return Int64GetDatum(frame->current + 1);
		case CALL_RANK:
			return Int64GetDatum(frame->group_head + 1);
		case CALL_DENSE_RANK:
			return Int64GetDatum(frame->group + 1);
		case CALL_SHIFT:
			if (frame->current + call->offset < 0)
				return fetch_argument(self, index, 2, frame->current, isnull);
			return fetch_argument(self, index, 0, frame->current + call->offset, isnull);
		case CALL_NTH_VALUE:
			return fetch_argument(self, index, 0, weir_frame_nth(frame, call->offset), isnull);
		case CALL_LAST_VALUE:
			return fetch_argument(self, index, 0, weir_frame_last(frame), isnull);
		default:
			return (Datum) 0;
	}
}

/* Computes all but the sliding aggregates. */
static void
start_row(InOrder *self, ReadyRow *row)
{
	int ninputs = self->input->natts;

	row->values = palloc(self->op->node->desc->natts * sizeof(Datum));
	row->isnull = palloc(self->op->node->desc->natts * sizeof(bool));
	row->error = NULL;
	for (int i = 0; i < self->shape->ncalls; i++)
		row->values[ninputs + i] = stateless_value(self, i, &row->frame, &row->isnull[ninputs + i]);
	if (self->matches != NULL)
		weir_matches_compute(self->matches, self->partition, &row->frame, row->values + ninputs,
							 row->isnull + ninputs);
	if (self->running != NULL)
		row->error = weir_running_compute(self->running, self->partition, &row->frame,
										  row->values + ninputs, row->isnull + ninputs);
}

static void
attempt_sliding(void *arg, int first, int count)
{
	InOrder *self = arg;
	int ninputs = self->input->natts;
	MemoryContext caller = MemoryContextSwitchTo(self->chunk_context);

	for (ReadyRow *row = &self->chunk[first]; row < &self->chunk[first + count]; row++)
		weir_sliding_compute(self->sliding, self->partition, &row->frame, row->values + ninputs,
							 row->isnull + ninputs);
	MemoryContextSwitchTo(caller);
}

static void
discard_sliding(void *arg)
{
	weir_sliding_reset(((InOrder *) arg)->sliding);
}

static void
reject_row(void *arg, int position, ErrorData *error)
{
	InOrder *self = arg;
	int64 index = self->chunk[position].frame.current;
	const OverRow *row = weir_partition_row(self->partition, index);

	if (!row->place.rejected)
		weir_reject_row(self->op, weir_batch_of_row(self->input, row->values, row->isnull), 0,
						error);

	/* Not a mark on the stored row, which still counts in the frames of others. */
	self->chunk[position].values = NULL;
}

static const GuardMethods sliding_guard = {
	.attempt = attempt_sliding,
	.discard = discard_sliding,
	.reject = reject_row,
};

static void
finish_row(InOrder *self, int position)
{
	ReadyRow *ready = &self->chunk[position];
	const OverRow *row;

	if (ready->values != NULL && ready->error != NULL)
		reject_row(self, position, ready->error);
	row = weir_partition_row(self->partition, ready->frame.current);
	if (ready->values == NULL || row->place.rejected)
		return;
	memcpy(ready->values, row->values, self->input->natts * sizeof(Datum));
	memcpy(ready->isnull, row->isnull, self->input->natts * sizeof(bool));
	weir_emit_row(self->op, ready->values, ready->isnull, 1);
}

static FrameWait
emit_ready_rows(InOrder *self, Outlook horizon)
{
	MemoryContext caller = MemoryContextSwitchTo(self->chunk_context);
	FrameWait wait;
	int nready;

	do
	{
		for (nready = 0; nready < CHUNK_ROWS; nready++, self->partition->header.next++)
		{
			if (!weir_frame_locate(self->shape, self->time_type, self->partition, horizon,
								   &self->chunk[nready].frame, &wait))
				break;
			start_row(self, &self->chunk[nready]);
		}

		if (self->sliding != NULL && nready > 0 && weir_sliding_can_fail(self->sliding))
			weir_guard_rows(&sliding_guard, self, nready);
		else if (self->sliding != NULL)
			attempt_sliding(self, 0, nready);

		for (int i = 0; i < nready; i++)
			finish_row(self, i);
		MemoryContextReset(self->chunk_context);
	} while (nready == CHUNK_ROWS);

	if (self->sliding != NULL)
		weir_sliding_reset(self->sliding);
	MemoryContextSwitchTo(caller);
	return wait;
}

static void
wait_for_seal(InOrder *self, Slice timeline)
{
	MemoryContext caller = MemoryContextSwitchTo(self->op->step_context);
	Unsealed *unsealed = palloc(sizeof(Unsealed));

	unsealed->key = weir_slice_copy(self->partition->key);
	unsealed->timeline = weir_slice_copy(timeline);
	unsealed->cause = self->op->cause;
	self->unsealed = lappend(self->unsealed, unsealed);
	self->partition->header.unsealed = true;
	MemoryContextSwitchTo(caller);
}

/* Emits what is ready in the open partition, and closes it. */
static void
advance_partition(InOrder *self, Slice timeline, Outlook horizon)
{
	Partition *partition = self->partition;
	PartitionHeader *header = &partition->header;
	FrameWait wait = emit_ready_rows(self, horizon);
	int64 keep_from = weir_frame_oldest_needed(self->shape, header);

	if (self->matches != NULL)
		keep_from = Min(keep_from, weir_matches_oldest_needed(self->matches, partition));
	if (header->next == header->count && self->reach != WEIR_TIME_MAX)
		wait.for_floor = weir_time_add(header->last_time, self->reach);
	if (wait.for_floor < horizon.floor)
	{
		if (self->matches != NULL)
			weir_matches_drop(self->matches, partition);
		weir_partition_drop(partition);
		return;
	}

	if (wait.for_floor < header->timer)
	{
		header->timer = wait.for_floor;
		weir_timers_add(self->timers, timeline, header->timer, partition->key, 1);
	}
	if (wait.for_seal && !header->unsealed)
		wait_for_seal(self, timeline);
	weir_partition_save(partition, self->running ? Min(keep_from, header->accumulated) : keep_from);
}

void
weir_in_order_push(InOrder *self, const Batch *batch)
{
	int32 *rows = palloc(batch->nrows * sizeof(int32));
	int32 *ends;
	RowGroups groups;
	MemoryContext caller;

	/* A counting sort by partition, after which ends[] holds where each one's rows end. */
	weir_row_group(self->key, batch, self->op->vectorize, &groups);
	ends = palloc0((groups.ngroups + 1) * sizeof(int32));
	for (int row = 0; row < batch->nrows; row++)
		ends[groups.group_of[row] + 1]++;
	for (int group = 1; group < groups.ngroups; group++)
		ends[group] += ends[group - 1];
	for (int row = 0; row < batch->nrows; row++)
		rows[ends[groups.group_of[row]]++] = row;

	caller = MemoryContextSwitchTo(self->partition_context);
	for (int group = 0, first = 0; group < groups.ngroups; first = ends[group++])
	{
		self->op->cause = weir_cause_of(self->op, batch, rows[first]);
		self->partition = weir_partition_open(self->partitions, groups.keys[group], true);
		weir_partition_append(self->partition, batch, rows + first, ends[group] - first);
		advance_partition(self, weir_timers_timeline(self->timers, batch, rows[first]),
						  (Outlook){.floor = WEIR_TIME_MIN});
		MemoryContextReset(self->partition_context);
	}
	MemoryContextSwitchTo(caller);
}

static void
fire_timer(WeirOp *op, const Timer *timer)
{
	InOrder *self = ((OverOp *) op)->in_order;

	self->partition = weir_partition_open(self->partitions, timer->payload, false);
	if (self->partition == NULL || self->partition->header.timer != timer->value)
		return;
	self->partition->header.timer = WEIR_TIME_MAX;
	advance_partition(self, timer->timeline, (Outlook){.sealed = true, .floor = timer->limit});
}

void
weir_in_order_drain(InOrder *self)
{
	MemoryContext caller = MemoryContextSwitchTo(self->partition_context);

	for (int i = 0; i < list_length(self->unsealed); i++)
	{
		const Unsealed *unsealed = list_nth(self->unsealed, i);

		self->op->cause = unsealed->cause;
		self->partition = weir_partition_open(self->partitions, unsealed->key, false);
		self->partition->header.unsealed = false;
		advance_partition(self, unsealed->timeline,
						  (Outlook){.sealed = true, .floor = WEIR_TIME_MIN});
		MemoryContextReset(self->partition_context);
	}
	self->unsealed = NIL;
	MemoryContextSwitchTo(caller);

	weir_timers_fire(self->timers, fire_timer);
	weir_partitions_end_step(self->partitions);
}

void
weir_in_order_explain(const InOrder *self, OperatorInfo *info)
{
	info->label = "OVER in order";
	info->unbounded = self->running != NULL && weir_running_keeps_inputs(self->running);
	if (info->unbounded)
		info->bound = "nothing: a running aggregate keeps its inputs";
	else if (self->reach == WEIR_TIME_MAX)
		info->bound = "one frame for each partition";
	else
		info->bound = "the frames that the watermark has not passed";
}
