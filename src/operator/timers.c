/*
 * timers.c
 *		Tells an operator which rows are too late, and when stored things are over.
 *
 * An operator learns of a new watermark only when it drains, so in push its own may be
 * old.  Say that a step begins at the watermark 10:00, and reads an event of 11:05 and
 * then one of 10:30, from a stream without lateness.  The sequencer has marked the
 * second with 11:05, the watermark at its place in the log.  A final hourly count goes
 * by that mark and rejects it, just as it would if the step had ended between the two.
 *
 * Each timeline has one sorted list, whose items are a value and a payload.
 * Without a timeline column there is a single list, under the empty key.
 *
 * That list takes new timers only when it is next read, sorted and a node at a time.
 *
 * A timeline's watermark is the least over the operator's inputs.  Only with
 * two inputs must it be remembered; with one, each move says all there is.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "operator/parallel/hooks.h"
#include "operator/timers.h"

#define MAX_TIMELINE_INPUTS 2
#define MOST_NEW_BYTES (WEIR_HELD_BYTES / 8)

typedef void (*FireFunction)(WeirOp *op, const Timer *timer);

struct Timers
{
	WeirOp *op;
	int index; /* in the operator's list */
	FireFunction shared_fire;
	TupleDesc input;
	Deadline deadline;
	Oid type;
	FloorState *floor; /* NULL if nothing is ever due */
	ItemCompare compare;
	const void *compare_arg;
	SortedLists *lists;
	StringInfoData item;
	MemoryContext fire_context;

	/* Timers that are not in the list yet, in a context of their own. */
	MemoryContext new_context;
	ListItem *new_items;
	int nnew;
	int new_capacity;

	/* What payloads are keys of; either may be NULL. */
	const Space *keyed_space;
	const SortedLists *keyed_lists;

	/* While firing: the floor, and whether a timer below it has come or gone. */
	int64 firing_below;
	bool disturbed;

	/* With a timeline column only. */
	RowFormat *timeline_format;
	SortedLists *timelines; /* those that have timers */
	Space *watermarks;		/* by timeline, for each input */
	Space *swept;			/* each input's all_timelines when all were last visited */
	List *overdue;			/* timelines that got a timer that is due already */
};

typedef struct FiredUpTo
{
	const Timers *timers;
	Slice last;
} FiredUpTo;

static const Slice no_key = {"", 0};

static int
compare_items(const void *arg, Slice a, Slice b)
{
	const Timers *timers = arg;
	int64 a_value = weir_slice_int64(a, 0);
	int64 b_value = weir_slice_int64(b, 0);

	if (a_value != b_value)
		return a_value < b_value ? -1 : 1;
	if (timers->compare)
		return timers->compare(timers->compare_arg, weir_item_rest(a), weir_item_rest(b));
	return weir_slice_compare(weir_item_rest(a), weir_item_rest(b));
}

Timers *
weir_timers_create(WeirOp *op, const char *name, TupleDesc input, const Deadline *deadline,
				   ItemCompare compare, const void *arg)
{
	Timers *timers = palloc0(sizeof(Timers));
	int node = op->node->id;

	timers->op = op;
	timers->input = input;
	timers->deadline = *deadline;
	if (deadline->floor == NULL)
		return timers;
	timers->type = getBaseType(TupleDescAttr(input, deadline->column)->atttypid);
	if (deadline->grace == WEIR_FOREVER)
		return timers;

	timers->floor = weir_floor_prepare(deadline->floor);
	if (name == NULL)
		return timers;
	timers->index = list_length(op->timers);
	op->timers = lappend(op->timers, timers);
	timers->compare = compare;
	timers->compare_arg = arg;
	timers->firing_below = WEIR_TIME_MIN;
	initStringInfo(&timers->item);
	timers->fire_context =
		AllocSetContextCreate(CurrentMemoryContext, "weir timer", ALLOCSET_START_SMALL_SIZES);
	timers->new_context =
		AllocSetContextCreate(CurrentMemoryContext, "weir new timers", ALLOCSET_START_SMALL_SIZES);
	if (deadline->timeline >= 0)
	{
		timers->timeline_format = weir_row_format(input, 1, &timers->deadline.timeline);
		timers->timelines =
			weir_lists_create(op->store, node, psprintf("%s timelines", name), NULL, NULL, NULL);
		timers->watermarks = weir_store_space(op->store, node, psprintf("%s watermarks", name),
											  timers->timeline_format);
		timers->swept = weir_store_space(op->store, node, psprintf("%s swept", name), NULL);
	}
	timers->lists =
		weir_lists_create(op->store, node, name, timers->timeline_format, compare_items, timers);
	return timers;
}

void
weir_timers_name_keys(Timers *timers, const Space *space, const SortedLists *lists)
{
	timers->keyed_space = space;
	timers->keyed_lists = lists;
}

bool
weir_timers_active(const Timers *timers)
{
	return timers->floor != NULL;
}

int64
weir_timers_value(const Timers *timers, const Batch *batch, int row)
{
	const Column *column;

	if (timers->deadline.floor == NULL)
		return WEIR_TIME_MAX;
	column = &batch->columns[timers->deadline.column];
	if (weir_column_isnull(column, row))
		return WEIR_TIME_MAX;
	return weir_time_from_datum(column->values[row], timers->type);
}

int64
weir_timers_value_in(const Timers *timers, const RowFormat *format, Slice row)
{
	int column = timers->deadline.column;
	Datum *values;
	bool *isnull;

	if (timers->deadline.floor == NULL)
		return WEIR_TIME_MAX;
	values = palloc(timers->input->natts * sizeof(Datum));
	isnull = palloc(timers->input->natts * sizeof(bool));
	weir_row_decode(format, row, values, isnull);
	return isnull[column] ? WEIR_TIME_MAX : weir_time_from_datum(values[column], timers->type);
}

Slice
weir_timers_timeline(const Timers *timers, const Batch *batch, int row)
{
	StringInfoData encoded;
	Slice timeline;

	if (timers->timeline_format == NULL)
		return no_key;
	initStringInfo(&encoded);
	weir_row_encode_at(timers->timeline_format, batch, row, &encoded);

	/* A buffer starts far larger than a key, and callers may keep many. */
	timeline = weir_slice_copy(WEIR_SLICE_OF(&encoded));
	pfree(encoded.data);
	return timeline;
}

/*
 * The value below which everything is over at a reading: the floor as it was a grace
 * earlier.
 *
 * CREATE OR REPLACE can lengthen the grace.  If correct_for goes from one hour to a day
 * at 12:00, the state from before 11:00 is gone all the same, and closed_at remembers
 * that.
 */
static int64
limit_at(Timers *timers, int64 reading)
{
	int64 closed_at = timers->op->entry->closed_at;

	reading = weir_time_add(reading, -timers->deadline.grace);
	if (closed_at > reading && timers->deadline.grace > 0 && !weir_is_replaying(timers->op))
		reading = closed_at;
	return weir_floor_at(timers->floor, reading);
}

/* The marks of the batch's late events, on the watermark that these timers go by. */
static const int64 *
late_marks(const Timers *timers, const Batch *batch)
{
	if (batch->origin == NULL || timers->deadline.floor->clock == CLOCK_POSITION)
		return NULL;
	return timers->timeline_format ? batch->origin->timeline_late_at : batch->origin->late_at;
}

/* What every row of this step has behind it. */
static int64
reading_before_step(const Timers *timers)
{
	const Progress *progress = &timers->op->progress;

	return timers->timeline_format ? progress->all_timelines
								   : weir_floor_reading(timers->deadline.floor, progress);
}

int64
weir_timers_limit(Timers *timers, const Batch *batch, int row)
{
	const int64 *marks;
	int64 reading;

	if (timers->floor == NULL)
		return WEIR_TIME_MIN;
	marks = late_marks(timers, batch);
	reading = reading_before_step(timers);
	return limit_at(timers, marks ? Max(reading, marks[weir_batch_event(batch, row)]) : reading);
}

int64
weir_timers_drained_limit(Timers *timers)
{
	return timers->floor ? limit_at(timers, reading_before_step(timers)) : WEIR_TIME_MIN;
}

const Batch *
weir_timers_admit(Timers *timers, const Batch *batch)
{
	int32 *rows;
	int count = 0;

	/*
	 * The sequencer marks every event that is late in time, so a batch from a log that
	 * has no marks has no late rows.  That does not hold for positions: an event that
	 * weir.retry() sends again has its old one.
	 */
	if (timers->floor == NULL ||
		(batch->origin != NULL && timers->deadline.floor->clock != CLOCK_POSITION &&
		 late_marks(timers, batch) == NULL))
		return batch;

	rows = palloc(batch->nrows * sizeof(int32));
	for (int row = 0; row < batch->nrows; row++)
	{
		if (weir_timers_value(timers, batch, row) < weir_timers_limit(timers, batch, row))
			weir_reject_late(timers->op, batch, row);
		else
			rows[count++] = row;
	}
	return count == batch->nrows ? batch : weir_batch_gather(batch, rows, count);
}

static inline int
count_inputs(const Timers *timers)
{
	return Min(timers->op->node->ninputs, MAX_TIMELINE_INPUTS);
}

/* Reads what is stored under a key for each input, or the lack of a watermark. */
static void
read_watermarks(Space *space, Slice key, int64 *watermarks)
{
	Slice stored = weir_store_get(space, key);

	for (int i = 0; i < MAX_TIMELINE_INPUTS; i++)
		watermarks[i] = stored.data ? ((const int64 *) stored.data)[i] : WEIR_TIME_MIN;
}

static int64
timeline_watermark(const Timers *timers, Slice timeline)
{
	int64 watermarks[MAX_TIMELINE_INPUTS];
	int64 least = WEIR_TIME_MAX;

	read_watermarks(timers->watermarks, timeline, watermarks);
	for (int i = 0; i < count_inputs(timers); i++)
		least =
			Min(least, Max(watermarks[i], weir_progress_of_input(timers->op, i)->all_timelines));
	return least;
}

/* Called before a timer is added to a timeline. */
static void
note_timeline(Timers *timers, Slice timeline, int64 value)
{
	if (weir_list_total(timers->lists, timeline) == 0)
		weir_list_add(timers->timelines, no_key, timeline, 1, 0);
	if (timers->firing_below == WEIR_TIME_MIN &&
		value < limit_at(timers, timeline_watermark(timers, timeline)))
	{
		MemoryContext outer = MemoryContextSwitchTo(timers->op->step_context);
		Slice *copy = palloc(sizeof(Slice));

		*copy = weir_slice_copy(timeline);
		timers->overdue = lappend(timers->overdue, copy);
		MemoryContextSwitchTo(outer);
	}
}

void
weir_timers_flush(Timers *timers)
{
	if (timers->nnew == 0)
		return;
	timers->nnew = weir_lists_sort(timers->lists, timers->new_items, timers->nnew);
	weir_list_add_all(timers->lists, no_key, timers->new_items, timers->nnew);
	MemoryContextReset(timers->new_context);
	timers->nnew = timers->new_capacity = 0;
}

static void
put_off(Timers *timers, Slice item, int count)
{
	MemoryContext outer = MemoryContextSwitchTo(timers->new_context);

	if (timers->nnew == timers->new_capacity)
	{
		Size size = (timers->new_capacity = Max(2 * timers->nnew, 8)) * sizeof(ListItem);

		timers->new_items = timers->nnew > 0 ? repalloc(timers->new_items, size) : palloc(size);
	}
	timers->new_items[timers->nnew++] = (ListItem){weir_slice_copy(item), count};
	MemoryContextSwitchTo(outer);
}

void
weir_timers_add(Timers *timers, Slice timeline, int64 value, Slice payload, int change)
{
	if (timers->floor == NULL)
		return;

	/* Timers without a name only admit rows. */
	Assert(timers->lists != NULL);
	if (timers->timeline_format == NULL)
		timeline = no_key;
	if (timers->op->share != NULL)
	{
		weir_share_add_timer(timers->op->share, timers->index, timeline, value, payload, change);
		return;
	}
	if (timers->timeline_format != NULL && change > 0)
		note_timeline(timers, timeline, value);
	if (value < timers->firing_below)
		timers->disturbed = true;

	resetStringInfo(&timers->item);
	appendBinaryStringInfo(&timers->item, (const char *) &value, sizeof(value));
	if (payload.len > 0)
		appendBinaryStringInfo(&timers->item, payload.data, payload.len);
	if (change < 0 || MemoryContextMemAllocated(timers->new_context, false) > MOST_NEW_BYTES)
		weir_timers_flush(timers);
	if (change > 0 && timers->timeline_format == NULL && value >= timers->firing_below)
		put_off(timers, WEIR_SLICE_OF(&timers->item), change);
	else
		weir_list_add(timers->lists, timeline, WEIR_SLICE_OF(&timers->item), change, 0);
}

static bool
has_fired(const void *arg, Slice item)
{
	const FiredUpTo *fired = arg;

	return compare_items(fired->timers, item, fired->last) <= 0;
}

static inline void
fire_one(Timers *timers, FireFunction fire, const Timer *timer)
{
	MemoryContext outer = MemoryContextSwitchTo(timers->fire_context);

	Assert(timer->value < timer->limit && timer->count > 0);
	fire(timers->op, timer);
	MemoryContextSwitchTo(outer);
	MemoryContextReset(timers->fire_context);
}

void
weir_timers_allow_shares(Timers *timers, FireFunction fire)
{
	timers->shared_fire = fire;
}

void
weir_timers_fire_one(Timers *timers, const Timer *timer)
{
	fire_one(timers, timers->shared_fire, timer);
}

/* Warms the keys of the due timers that follow the cursor's.  Returns how many it has looked at. */
static int
warm_keys(const Timers *timers, const ListCursor *cursor)
{
	Slice keys[WEIR_WARM_KEYS];
	int nitems = weir_list_peek(cursor, keys, WEIR_WARM_KEYS);
	int count;

	for (count = 0; count < nitems && weir_slice_int64(keys[count], 0) < timers->firing_below;
		 count++)
		keys[count] = weir_item_rest(keys[count]);
	if (timers->keyed_space != NULL)
		weir_store_warm(timers->keyed_space, keys, count);
	if (timers->keyed_lists != NULL)
		weir_lists_warm(timers->keyed_lists, keys, count);
	return nitems;
}

/*
 * Fires due timers until none is left or the list is disturbed, and removes
 * them together.  Returns the value of the first that is not due.
 */
static int64
fire_run(Timers *timers, Slice timeline, FireFunction fire, StringInfo last)
{
	ListCursor *cursor = weir_list_open(timers->lists, timeline, false, NULL, NULL);
	Due *due = fire == timers->shared_fire ? weir_due_begin(timers->op, timers->index) : NULL;
	int64 next = WEIR_TIME_MAX;
	int warmed = 0;
	ListItem item;

	resetStringInfo(last);
	timers->disturbed = false;
	while (!timers->disturbed && weir_list_next(cursor, &item))
	{
		Timer timer = {timeline, weir_slice_int64(item.bytes, 0), weir_item_rest(item.bytes),
					   item.count, timers->firing_below};

		if (timer.value >= timer.limit)
		{
			next = timer.value;
			break;
		}
		CHECK_FOR_INTERRUPTS();
		if (warmed-- == 0)
			warmed = warm_keys(timers, cursor);
		resetStringInfo(last);
		appendBinaryStringInfo(last, item.bytes.data, item.bytes.len);
		if (due == NULL || !weir_due_take(due, &timer))
			fire_one(timers, fire, &timer);
	}
	if (due != NULL)
		weir_due_end(due);
	weir_list_close(cursor);
	if (last->len > 0)
		weir_list_remove(timers->lists, timeline, has_fired,
						 &(FiredUpTo){timers, WEIR_SLICE_OF(last)});
	return next;
}

/* Whether its timers let rows out.  The others' only free state: their rows have long left. */
static bool
emits_when_due(const PlanNode *node)
{
	if (node->kind == NODE_JOIN)
	{
		JoinType type = ((const JoinNode *) node)->type;

		return !node->updating && type != JOIN_INNER && type != JOIN_SEMI;
	}
	return node->kind != NODE_MAP && !node->updating;
}

static void
await_timer(Timers *timers, int64 value)
{
	FloorClock clock = timers->deadline.floor->clock;
	bool emits = emits_when_due(timers->op->node);
	int64 watermark;

	if (clock == CLOCK_POSITION || (clock == CLOCK_INTEGER && !emits))
		return;
	watermark = weir_time_add(weir_floor_passes(timers->floor, value), timers->deadline.grace);
	if (clock == CLOCK_TIMESTAMP)
		weir_await_watermark(timers->op, watermark);
	if (emits)
		weir_release_at(timers->op, watermark);
}

static void
fire_timeline(Timers *timers, Slice timeline, int64 reading, FireFunction fire)
{
	StringInfoData last;
	int64 next;

	Assert(timers->firing_below == WEIR_TIME_MIN);
	initStringInfo(&last);
	timers->firing_below = limit_at(timers, reading);

	/* A run that has set timers is followed by one that only finds the first. */
	do
	{
		weir_timers_flush(timers);
		next = fire_run(timers, timeline, fire, &last);
	} while (timers->disturbed || timers->nnew > 0);
	timers->firing_below = WEIR_TIME_MIN;
	pfree(last.data);

	if (timers->timeline_format == NULL)
		await_timer(timers, next);
	else if (next == WEIR_TIME_MAX && weir_list_total(timers->lists, timeline) == 0)
	{
		ListItem listed;

		if (weir_list_find(timers->timelines, no_key, timeline, &listed))
			weir_list_add(timers->timelines, no_key, timeline, -listed.count, 0);
	}
}

static void
fire_moves(Timers *timers, int input, FireFunction fire)
{
	const Progress *progress = weir_progress_of_input(timers->op, input);
	Datum *values = palloc(timers->input->natts * sizeof(Datum));
	bool *isnull = palloc(timers->input->natts * sizeof(bool));
	StringInfoData encoded;

	initStringInfo(&encoded);
	for (int i = 0; i < progress->nmoves; i++)
	{
		const TimelineMove *move = &progress->moves[i];
		int64 reading = Max(move->time, progress->all_timelines);

		CHECK_FOR_INTERRUPTS();
		values[timers->deadline.timeline] = move->value;
		isnull[timers->deadline.timeline] = move->isnull;
		resetStringInfo(&encoded);
		weir_row_encode(timers->timeline_format, values, isnull, &encoded);
		if (timers->op->node->ninputs > 1)
		{
			int64 watermarks[MAX_TIMELINE_INPUTS];

			read_watermarks(timers->watermarks, WEIR_SLICE_OF(&encoded), watermarks);
			watermarks[input] = Max(watermarks[input], move->time);
			weir_store_put(timers->watermarks, WEIR_SLICE_OF(&encoded),
						   WEIR_SLICE(watermarks, sizeof(watermarks)));
			reading = timeline_watermark(timers, WEIR_SLICE_OF(&encoded));
		}
		fire_timeline(timers, WEIR_SLICE_OF(&encoded), reading, fire);
	}
}

/* Visits every timeline that has timers, if they have all moved. */
static void
fire_all_timelines(Timers *timers, FireFunction fire)
{
	int64 swept[MAX_TIMELINE_INPUTS];
	bool moved = false;
	ListCursor *cursor;
	ListItem item;

	read_watermarks(timers->swept, no_key, swept);
	for (int i = 0; i < count_inputs(timers); i++)
	{
		int64 reached = weir_progress_of_input(timers->op, i)->all_timelines;

		moved |= reached != swept[i];
		swept[i] = reached;
	}
	if (!moved)
		return;
	weir_store_put(timers->swept, no_key, WEIR_SLICE(swept, sizeof(swept)));

	cursor = weir_list_open(timers->timelines, no_key, false, NULL, NULL);
	while (weir_list_next(cursor, &item))
		fire_timeline(timers, item.bytes, timeline_watermark(timers, item.bytes), fire);
	weir_list_close(cursor);
}

void
weir_timers_fire(Timers *timers, FireFunction fire)
{
	WeirOp *op = timers->op;
	ListCell *cell;

	if (timers->floor == NULL || op->share != NULL)
		return;
	if (timers->timeline_format == NULL)
	{
		fire_timeline(timers, no_key, weir_floor_reading(timers->deadline.floor, &op->progress),
					  fire);
		return;
	}

	for (int i = 0; i < count_inputs(timers); i++)
		fire_moves(timers, i, fire);
	foreach(cell, timers->overdue)
	{
		const Slice *timeline = lfirst(cell);

		fire_timeline(timers, *timeline, timeline_watermark(timers, *timeline), fire);
	}
	timers->overdue = NIL;
	fire_all_timelines(timers, fire);

	/* Timelines are too many to ask each for its next timer. */
	if (weir_list_total(timers->timelines, no_key) > 0)
		weir_await_watermark(op, weir_time_add(op->progress.time, 1));
}
