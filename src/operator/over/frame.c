/*
 * frame.c
 *		Moves the ends of a frame along a partition whose rows arrive in order.
 *
 * Both ends only move forward, and are remembered in the partition's header, so
 * each passes over a row once.  The tail is known when a row beyond it has come
 * or the horizon rules out more rows within it.  The head never has to wait: if
 * it runs out of rows while the tail is known, the frame is empty.
 */
#include "postgres.h"

#include "utils/fmgrprotos.h"
#include "utils/timestamp.h"

#include "operator/over/frame.h"

/* The number, group or time that a bound stands for.  Saturates where PostgreSQL would fail. */
static int64
apply_bound(const FrameBound *bound, Oid time_type, int64 value)
{
	int64 distance = weir_bound_greatest_distance(bound, time_type);
	int64 earlier = weir_time_add(value, -distance);
	int64 later = weir_time_add(value, distance);
	PGFunction move;

	if (!weir_bound_follows_calendar(bound, time_type) || !IS_VALID_TIMESTAMP(earlier) ||
		!IS_VALID_TIMESTAMP(later))
		return bound->preceding ? earlier : later;

	if (time_type == TIMESTAMPTZOID)
		move = bound->preceding ? timestamptz_mi_interval : timestamptz_pl_interval;
	else
		move = bound->preceding ? timestamp_mi_interval : timestamp_pl_interval;
	return DatumGetInt64(
		DirectFunctionCall2(move, Int64GetDatum(value), PointerGetDatum(bound->interval)));
}

static int64
place_in(BoundUnit unit, Partition *partition, int64 index)
{
	if (unit == BOUND_ROWS)
		return index;
	return unit == BOUND_TIME ? weir_partition_row(partition, index)->place.time
							  : weir_partition_row(partition, index)->place.group;
}

static void
move_head(const FrameBound *start, Oid time_type, Partition *partition)
{
	PartitionHeader *header = &partition->header;
	int64 least;

	if (start->unit == BOUND_NONE)
		return;
	least = apply_bound(start, time_type, place_in(start->unit, partition, header->next));
	while (header->head < header->count && place_in(start->unit, partition, header->head) < least)
		header->head++;
}

/* Returns whether the tail is known. */
static bool
move_tail(const FrameBound *end, Oid time_type, Partition *partition, Outlook horizon,
		  FrameWait *wait)
{
	PartitionHeader *header = &partition->header;
	int64 greatest = apply_bound(end, time_type, place_in(end->unit, partition, header->next));

	while (header->tail < header->count && place_in(end->unit, partition, header->tail) <= greatest)
		header->tail++;
	if (header->tail < header->count)
		return true;

	if (end->unit == BOUND_ROWS)
		return greatest < header->count;
	if (greatest <= (end->unit == BOUND_TIME ? header->last_time : header->last_group))
	{
		wait->for_seal = !horizon.sealed;
		return horizon.sealed;
	}
	if (end->unit == BOUND_GROUPS)
		return false;
	if (greatest >= horizon.floor)
		wait->for_floor = greatest;
	return greatest < horizon.floor;
}

static void
move_group(Partition *partition)
{
	PartitionHeader *header = &partition->header;
	int64 group = place_in(BOUND_GROUPS, partition, header->next);

	if (group != header->group)
		header->group_head = header->next;
	header->group = group;
}

static RowRun
excluded_rows(const OverShape *shape, Partition *partition)
{
	PartitionHeader *header = &partition->header;

	if (shape->exclusion == FRAMEOPTION_EXCLUDE_CURRENT_ROW)
		return (RowRun){header->next, header->next + 1};

	header->group_tail = Max(header->group_tail, header->next);
	while (header->group_tail < header->count &&
		   place_in(BOUND_GROUPS, partition, header->group_tail) == header->group)
		header->group_tail++;
	return (RowRun){header->group_head, header->group_tail};
}

static RowRun
overlap(RowRun a, RowRun b)
{
	int64 first = Max(a.first, b.first);

	return (RowRun){first, Max(first, Min(a.end, b.end))};
}

static void
split_frame(const OverShape *shape, Partition *partition, Frame *frame)
{
	const PartitionHeader *header = &partition->header;
	RowRun whole = {header->head, shape->needs_tail ? header->tail : header->next + 1};
	RowRun excluded = {PG_INT64_MAX, PG_INT64_MAX};

	if (shape->exclusion != 0)
		excluded = excluded_rows(shape, partition);
	frame->runs[0] = overlap(whole, (RowRun){0, excluded.first});
	if (shape->exclusion == FRAMEOPTION_EXCLUDE_TIES)
		frame->runs[1] = overlap(whole, (RowRun){header->next, header->next + 1});
	frame->runs[2] = overlap(whole, (RowRun){excluded.end, PG_INT64_MAX});
}

bool
weir_frame_locate(const OverShape *shape, Oid time_type, Partition *partition, Outlook horizon,
				  Frame *frame, FrameWait *wait)
{
	PartitionHeader *header = &partition->header;

	*wait = (FrameWait){.for_floor = WEIR_TIME_MAX};
	if (header->next + shape->rows_ahead >= header->count)
		return false;
	if (shape->needs_tail && !move_tail(&shape->end, time_type, partition, horizon, wait))
		return false;

	if (shape->needs_groups)
		move_group(partition);
	*frame =
		(Frame){.current = header->next, .group = header->group, .group_head = header->group_head};
	if (shape->needs_head)
	{
		move_head(&shape->start, time_type, partition);
		split_frame(shape, partition, frame);
	}
	return true;
}

int64
weir_frame_nth(const Frame *frame, int64 n)
{
	for (int i = 0; i < WEIR_FRAME_RUNS; i++)
	{
		if (n < frame->runs[i].end - frame->runs[i].first)
			return frame->runs[i].first + n;
		n -= frame->runs[i].end - frame->runs[i].first;
	}
	return -1;
}

int64
weir_frame_last(const Frame *frame)
{
	for (int i = WEIR_FRAME_RUNS - 1; i >= 0; i--)
		if (frame->runs[i].end > frame->runs[i].first)
			return frame->runs[i].end - 1;
	return -1;
}

bool
weir_frame_has_current(const Frame *frame)
{
	for (int i = 0; i < WEIR_FRAME_RUNS; i++)
		if (frame->runs[i].first <= frame->current && frame->current < frame->runs[i].end)
			return true;
	return false;
}

int64
weir_frame_oldest_needed(const OverShape *shape, const PartitionHeader *header)
{
	int64 oldest = header->next - shape->rows_behind;

	/* A new row is compared with the last. */
	if (shape->needs_groups)
		oldest = Min(oldest, header->count - 1);
	if (shape->needs_head && shape->start.unit != BOUND_NONE)
		oldest = Min(oldest, header->head);

	/* The last value may be just before the tail, or just before the excluded rows. */
	if (shape->needs_tail)
		oldest = Min(oldest, header->tail - 1);
	if (shape->needs_tail && shape->exclusion != 0)
		oldest = Min(oldest, header->group_head - 1);
	return oldest;
}

int64
weir_frame_reach(const OverShape *shape, Oid time_type)
{
	const FrameBound *start = &shape->start;

	if (shape->needs_numbers || shape->rows_behind > 0)
		return WEIR_TIME_MAX;
	if (!shape->needs_head || (start->unit != BOUND_NONE && !start->preceding))
		return 0;
	return start->unit == BOUND_TIME ? weir_bound_greatest_distance(start, time_type)
									 : WEIR_TIME_MAX;
}
