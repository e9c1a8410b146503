/*
 * match.c
 *		weir.match() and weir.match_values() as PostgreSQL's executor calls them.
 *
 * The events of the frame are kept here in a ring, so each row's conditions are
 * evaluated once and the executor's read position never has to go back.
 */
#include "postgres.h"

#include "nodes/execnodes.h"
#include "nodes/parsenodes.h"
#include "utils/array.h"
#include "utils/datum.h"
#include "utils/memutils.h"
#include "windowapi.h"

#include "compat.h"
#include "functions/match.h"
#include "functions/symbol.h"

#define FIRST_RING_SIZE 16

/* The pattern that a call site last saw. */
typedef struct CompiledPattern
{
	MemoryContext context;
	Datum text;
	Matcher *matcher;
} CompiledPattern;

typedef struct PartitionMatch
{
	MatchState *state;
	uint64 *ring; /* each slot is an event and its note */
	int64 nslots; /* a power of two */
	int slot_words;
} PartitionMatch;

/*
 * windowapi.h can fetch the row at the head of the frame, but does not tell its
 * position.  The executor's state does, and a WindowObject begins like this.
 */
typedef struct WindowObjectStart
{
	NodeTag type;
	WindowAggState *executor;
} WindowObjectStart;

PG_FUNCTION_INFO_V1(weir_match);
PG_FUNCTION_INFO_V1(weir_match_values);

int
weir_match_pattern_argument(Oid function)
{
	if (weir_function_has_symbol(function, "weir_match"))
		return WEIR_MATCH_PATTERN;
	return weir_function_has_symbol(function, "weir_match_values") ? WEIR_MATCH_VALUES_PATTERN : -1;
}

Matcher *
weir_match_read_pattern(Datum pattern, bool isnull)
{
	text *source;

	if (isnull)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("pattern of weir.match() must not be null"));
	source = DatumGetTextPP(pattern);
	return weir_matcher_create(VARDATA_ANY(source), VARSIZE_ANY_EXHDR(source));
}

uint32
weir_match_read_event(const Matcher *matcher, Datum conditions, bool isnull)
{
	uint32 event = WEIR_ANY_EVENT;
	ArrayType *array;
	Datum *values;
	bool *nulls;
	int count;

	if (isnull)
		return event;
	array = DatumGetArrayTypeP(conditions);
	if (ARR_ELEMTYPE(array) != BOOLOID)
		ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg("conditions of weir.match() must be of type boolean"));
	deconstruct_array(array, BOOLOID, sizeof(bool), true, TYPALIGN_CHAR, &values, &nulls, &count);
	weir_matcher_check_conditions(matcher, count);
	for (int i = 0; i < count; i++)
		if (!nulls[i] && DatumGetBool(values[i]))
			event |= (uint32) 1 << i;
	pfree(values);
	pfree(nulls);
	return event;
}

static uint64 *
ring_slot(const PartitionMatch *partition, int64 index)
{
	return partition->ring + (index & (partition->nslots - 1)) * partition->slot_words;
}

static uint32
ring_event(void *arg, int64 index)
{
	return (uint32) ring_slot(arg, index)[0];
}

static uint64 *
ring_write_note(void *arg, int64 index)
{
	return ring_slot(arg, index) + 1;
}

static const uint64 *
ring_read_note(void *arg, int64 index)
{
	return ring_write_note(arg, index);
}

static void
ring_add(PartitionMatch *partition, int64 head, int64 index, uint32 event)
{
	if (partition->ring == NULL || index - head >= partition->nslots)
	{
		PartitionMatch old = *partition;
		Size slot_size = partition->slot_words * sizeof(uint64);

		partition->nslots = Max(2 * old.nslots, FIRST_RING_SIZE);
		partition->ring =
			MemoryContextAllocHuge(GetMemoryChunkContext(partition), partition->nslots * slot_size);
		for (int64 i = head; i < index; i++)
			memcpy(ring_slot(partition, i), ring_slot(&old, i), slot_size);
		if (old.ring != NULL)
			pfree(old.ring);
	}
	ring_slot(partition, index)[0] = event;
}

static Matcher *
current_matcher(FunctionCallInfo fcinfo, int argument, bool may_change)
{
	CompiledPattern *compiled = fcinfo->flinfo->fn_extra;
	bool isnull;
	Datum pattern = WinGetFuncArgCurrent(PG_WINDOW_OBJECT(), argument, &isnull);
	MemoryContext caller;

	if (compiled == NULL)
	{
		compiled = MemoryContextAllocZero(fcinfo->flinfo->fn_mcxt, sizeof(CompiledPattern));
		compiled->context =
			AllocSetContextCreate(fcinfo->flinfo->fn_mcxt, "weir pattern", ALLOCSET_SMALL_SIZES);
		fcinfo->flinfo->fn_extra = compiled;
	}
	if (compiled->matcher != NULL && !isnull && datum_image_eq(pattern, compiled->text, false, -1))
		return compiled->matcher;
	if (!may_change)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("pattern of weir.match() must be the same throughout a partition"));

	compiled->matcher = NULL;
	MemoryContextReset(compiled->context);
	caller = MemoryContextSwitchTo(compiled->context);
	compiled->text = isnull ? (Datum) 0 : PointerGetDatum(PG_DETOAST_DATUM_COPY(pattern));
	compiled->matcher = weir_match_read_pattern(compiled->text, isnull);
	MemoryContextSwitchTo(caller);
	return compiled->matcher;
}

static uint32
current_event(FunctionCallInfo fcinfo, int argument, const Matcher *matcher)
{
	bool isnull = true;
	Datum conditions = (Datum) 0;

	if (PG_NARGS() > argument)
		conditions = WinGetFuncArgCurrent(PG_WINDOW_OBJECT(), argument, &isnull);
	else
		weir_matcher_check_conditions(matcher, 0);
	return weir_match_read_event(matcher, conditions, isnull);
}

/* Asking for a row of the frame brings that end of it up to date. */
static int64
frame_head(WindowObject window, const WindowAggState *executor, int pattern)
{
	bool isnull;

	if (executor->frameOptions & FRAMEOPTION_START_UNBOUNDED_PRECEDING)
		return 0;
	WinGetFuncArgInFrame(window, pattern, 0, WINDOW_SEEK_HEAD, true, &isnull, NULL);
	return executor->frameheadpos;
}

static bool
frame_lacks_current_row(WindowObject window, const WindowAggState *executor)
{
	bool isnull;

	if (executor->frameOptions & (FRAMEOPTION_EXCLUDE_CURRENT_ROW | FRAMEOPTION_EXCLUDE_GROUP))
		return true;
	if (!(executor->frameOptions & FRAMEOPTION_END_OFFSET_PRECEDING))
		return false;

	/* This row is before the partition, so that the read position stays at the head. */
	WinGetFuncArgInFrame(window, 0, -PG_INT32_MAX, WINDOW_SEEK_TAIL, false, &isnull, NULL);
	return executor->frametailpos <= executor->currentpos;
}

/* The length of the current row's match, or 0.  Its rows can still be fetched. */
static int64
match_length(FunctionCallInfo fcinfo, int pattern)
{
	WindowObject window = PG_WINDOW_OBJECT();
	PartitionMatch *partition = WinGetPartitionLocalMemory(window, sizeof(PartitionMatch));
	const WindowAggState *executor =
		castNode(WindowAggState, ((WindowObjectStart *) window)->executor);
	MatchTape tape = {ring_event, ring_write_note, ring_read_note, NULL, partition};
	Matcher *matcher = current_matcher(fcinfo, pattern, partition->state == NULL);
	uint32 event = current_event(fcinfo, pattern + 1, matcher);
	int64 head = frame_head(window, executor, pattern);
	int64 length;

	if (partition->state == NULL)
	{
		partition->state = MemoryContextAllocZero(GetMemoryChunkContext(partition),
												  weir_matcher_state_size(matcher));
		partition->slot_words = 1 + weir_matcher_note_size(matcher) / sizeof(uint64);
	}
	if (!(executor->frameOptions & FRAMEOPTION_START_UNBOUNDED_PRECEDING))
		ring_add(partition, head, executor->currentpos, event);
	else if (pattern == WEIR_MATCH_VALUES_PATTERN)
		WinSetMarkPosition(window, weir_matcher_earliest_start(matcher, partition->state));
	else
		WinSetMarkPosition(window, executor->currentpos);
	length = weir_matcher_feed(matcher, partition->state, &tape, event, head);

	/* A match is a run of rows, and cannot pass over an excluded one. */
	if (length > 1 && (executor->frameOptions & FRAMEOPTION_EXCLUDE_TIES) &&
		executor->groupheadpos < executor->currentpos)
		length = weir_matcher_matches_alone(matcher, event) ? 1 : 0;
	if (length == 0 || frame_lacks_current_row(window, executor))
		return 0;
	weir_matcher_report(matcher, partition->state, &tape);
	return length;
}

Datum
weir_match(PG_FUNCTION_ARGS)
{
	int64 length = match_length(fcinfo, WEIR_MATCH_PATTERN);

	if (length == 0)
		PG_RETURN_NULL();
	PG_RETURN_INT64(length);
}

Datum
weir_match_values(PG_FUNCTION_ARGS)
{
	int64 length = match_length(fcinfo, WEIR_MATCH_VALUES_PATTERN);
	Oid type = get_fn_expr_argtype(fcinfo->flinfo, 0);
	ArrayBuildState *values = NULL;

	if (length == 0)
		PG_RETURN_NULL();
	for (int64 back = length - 1; back >= 0; back--)
	{
		bool isnull;
		Datum value = WinGetFuncArgInPartition(PG_WINDOW_OBJECT(), 0, (int) -back,
											   WINDOW_SEEK_CURRENT, false, &isnull, NULL);

		values = accumArrayResult(values, value, isnull, type, CurrentMemoryContext);
	}
	return makeArrayResult(values, CurrentMemoryContext);
}
