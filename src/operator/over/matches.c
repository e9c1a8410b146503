/*
 * matches.c
 *		weir.match() and weir.match_values() over partitions whose rows arrive in order.
 *
 * The matchers' states are part of the partition's header.  Their tape is the
 * partition's rows, with the notes beside them in the store.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"
#include "utils/array.h"

#include "functions/match.h"
#include "operator/over/calls.h"

typedef struct MatchCall
{
	Matcher *matcher;
	const Expr *conditions; /* or NULL */
	const Node *value;		/* NULL for weir.match() */
	int result;				/* its place among the shape's calls */
	Size state_offset;
	Space *notes;
	Partition *partition; /* that the tape is on */
	MatchTape tape;
} MatchCall;

struct MatchCalls
{
	int ncalls;
	MatchCall *calls;
	Size state_size;
	bool excludes_ties;
	bool from_first_row; /* the head of the frame never moves */
};

typedef struct NoteKey
{
	int64 partition;
	int64 index;
} NoteKey;

#define NOTE_KEY(call, index)                                                                      \
	WEIR_SLICE((&(NoteKey){(call)->partition->header.id, (index)}), sizeof(NoteKey))

static uint32
read_event(void *arg, int64 index)
{
	const MatchCall *call = arg;
	const OverRow *row = weir_partition_row(call->partition, index);
	Datum conditions = (Datum) 0;
	bool isnull = true;

	if (call->conditions != NULL)
		conditions = weir_over_argument(call->conditions, row->values, row->isnull, &isnull);
	return weir_match_read_event(call->matcher, conditions, isnull);
}

static uint64 *
write_note(void *arg, int64 index)
{
	const MatchCall *call = arg;

	return (uint64 *) weir_store_modify(call->notes, NOTE_KEY(call, index),
										(int) weir_matcher_note_size(call->matcher));
}

static const uint64 *
read_note(void *arg, int64 index)
{
	const MatchCall *call = arg;
	Slice note = weir_store_get(call->notes, NOTE_KEY(call, index));

	if (note.data == NULL || (Size) note.len != weir_matcher_note_size(call->matcher))
		ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED),
				errmsg("stored state of weir.match() is damaged"));
	return (const uint64 *) note.data;
}

static void
drop_note(void *arg, int64 index)
{
	const MatchCall *call = arg;

	weir_store_delete(call->notes, NOTE_KEY(call, index));
}

MatchCalls *
weir_matches_create(WeirOp *op, const OverShape *shape)
{
	MatchCalls *calls = palloc0(sizeof(MatchCalls));

	calls->calls = palloc0(shape->ncalls * sizeof(MatchCall));
	calls->excludes_ties = shape->exclusion == FRAMEOPTION_EXCLUDE_TIES;
	calls->from_first_row = shape->start.unit == BOUND_NONE;
	for (int i = 0; i < shape->ncalls; i++)
	{
		MatchCall *call = &calls->calls[calls->ncalls];
		const List *args = shape->calls[i].function->args;
		int argument = shape->calls[i].pattern;
		const Const *pattern;

		if (shape->calls[i].kind != CALL_MATCH)
			continue;
		pattern = list_nth_node(Const, args, argument);
		call->matcher = weir_match_read_pattern(pattern->constvalue, pattern->constisnull);
		call->conditions = list_length(args) > argument + 1 ? llast(args) : NULL;
		call->value = argument == WEIR_MATCH_VALUES_PATTERN ? linitial(args) : NULL;
		call->result = i;
		call->state_offset = calls->state_size;
		call->notes =
			weir_store_space(op->store, op->node->id, psprintf("notes of match %d", i), NULL);
		call->tape = (MatchTape){read_event, write_note, read_note, drop_note, call};
		calls->state_size += weir_matcher_state_size(call->matcher);
		calls->ncalls++;
	}
	return calls->ncalls > 0 ? calls : NULL;
}

Size
weir_matches_state_size(const MatchCalls *calls)
{
	return calls->state_size;
}

/* Puts the call's tape on a partition, and returns its state there. */
static MatchState *
turn_to(MatchCall *call, Partition *partition)
{
	call->partition = partition;
	return (MatchState *) (partition->match_states + call->state_offset);
}

static Datum
values_of_match(const MatchCall *call, int64 last, int64 length)
{
	ArrayBuildState *values = NULL;

	for (int64 index = last - length + 1; index <= last; index++)
	{
		const OverRow *row = weir_partition_row(call->partition, index);
		bool isnull;
		Datum value = weir_over_argument(call->value, row->values, row->isnull, &isnull);

		values =
			accumArrayResult(values, value, isnull, exprType(call->value), CurrentMemoryContext);
	}
	return makeArrayResult(values, CurrentMemoryContext);
}

void
weir_matches_compute(MatchCalls *calls, Partition *partition, const Frame *frame, Datum *values,
					 bool *isnull)
{
	for (int i = 0; i < calls->ncalls; i++)
	{
		MatchCall *call = &calls->calls[i];
		MatchState *state = turn_to(call, partition);
		uint32 event = read_event(call, frame->current);
		int64 length =
			weir_matcher_feed(call->matcher, state, &call->tape, event, frame->runs[0].first);

		/* A match is a run of rows, and cannot pass over an excluded one. */
		if (length > 1 && calls->excludes_ties && frame->group_head < frame->current)
			length = weir_matcher_matches_alone(call->matcher, event) ? 1 : 0;
		isnull[call->result] = length == 0 || !weir_frame_has_current(frame);
		if (isnull[call->result])
			continue;
		values[call->result] =
			call->value ? values_of_match(call, frame->current, length) : Int64GetDatum(length);
		weir_matcher_report(call->matcher, state, &call->tape);
	}
}

int64
weir_matches_oldest_needed(MatchCalls *calls, Partition *partition)
{
	int64 oldest = PG_INT64_MAX;

	for (int i = 0; i < calls->ncalls && calls->from_first_row; i++)
	{
		MatchCall *call = &calls->calls[i];

		if (call->value != NULL)
			oldest =
				Min(oldest, weir_matcher_earliest_start(call->matcher, turn_to(call, partition)));
	}
	return oldest;
}

void
weir_matches_drop(MatchCalls *calls, Partition *partition)
{
	for (int i = 0; i < calls->ncalls; i++)
		weir_matcher_finish(turn_to(&calls->calls[i], partition), &calls->calls[i].tape);
}
