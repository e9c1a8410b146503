/*
 * turns.c
 *		Finds the next reading of a clock at which some expressions change for a row.
 *
 * A search from nothing takes about 50 evaluations.  Most rows need three or four,
 * because they change when the row before did, as in "ts::date = current_date", or
 * that much later as their own time is, as in "now() - ts < interval '1 hour'".
 */
#include "postgres.h"

#include "datatype/timestamp.h"
#include "executor/executor.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "batch/guard.h"
#include "nodes/nodeFuncs.h"
#include "operator/turns.h"
#include "optimizer/optimizer.h"

/* Far beyond any date in use, and far enough from the end of time to compute with. */
#define LAST_TIMESTAMP (END_TIMESTAMP / 4)

#define FIRST_STRIDE 1024
#define STRIDE_GROWTH 16

typedef struct TurnProbe
{
	const Turn *turn;
	int16 typlen;
	bool typbyval;

	/* The first column of a time type that it reads, or -1, and the last answer with that value. */
	int column;
	int64 last_answer;
	int64 last_value;
} TurnProbe;

struct Turns
{
	List *exprs; /* the turns', then the results */
	int nprobes;
	TurnProbe *probes;
	Oid clock_type;
	int64 last_reading;
	TupleTableSlot *row;
	ExprContext *context;

	/* Made when first used, as a function's cache does not outlast an error or a transaction. */
	MemoryContext states_context;
	ExprState **states;
};

typedef struct Evaluation
{
	Turns *turns;
	int index;
	int64 reading;
	Datum value;
	bool isnull;
} Evaluation;

/* The answer is after same, and at most changed, which is WEIR_TIME_MAX until one is seen. */
typedef struct ChangeSearch
{
	Evaluation present;
	bool careful;
	int64 same;
	int64 changed;
	int64 last; /* reading that may be tried */
} ChangeSearch;

static Oid
column_type(const Turns *turns, int column)
{
	return TupleDescAttr(turns->row->tts_tupleDescriptor, column)->atttypid;
}

static int
first_time_column(const Turns *turns, Expr *expr)
{
	ListCell *cell;

	foreach(cell, pull_var_clause((Node *) expr, 0))
	{
		int column = lfirst_node(Var, cell)->varattno - 1;
		Oid type = column_type(turns, column);

		if (column < turns->row->tts_tupleDescriptor->natts - 1 && weir_time_is_type(type) &&
			weir_time_is_integer(type) == weir_time_is_integer(turns->clock_type))
			return column;
	}
	return -1;
}

Turns *
weir_turns_create(List *list, List *results, TupleDesc row, Oid clock_type)
{
	Turns *turns = palloc0(sizeof(Turns));
	TupleDesc desc = CreateTemplateTupleDesc(row->natts + 1);
	ListCell *cell;

	for (int i = 1; i <= row->natts; i++)
		TupleDescCopyEntry(desc, (AttrNumber) i, row, (AttrNumber) i);
	TupleDescInitEntry(desc, (AttrNumber) desc->natts, "clock", clock_type, -1, 0);
	turns->row = MakeSingleTupleTableSlot(desc, &TTSOpsVirtual);
	ExecStoreAllNullTuple(turns->row);
	turns->context = CreateStandaloneExprContext();
	turns->context->ecxt_scantuple = turns->row;
	turns->clock_type = clock_type;
	turns->last_reading = weir_time_is_integer(clock_type) ? WEIR_TIME_MAX - 1 : LAST_TIMESTAMP;
	turns->states_context =
		AllocSetContextCreate(CurrentMemoryContext, "weir turns", ALLOCSET_START_SMALL_SIZES);

	turns->probes = palloc0(list_length(list) * sizeof(TurnProbe));
	foreach(cell, list)
	{
		TurnProbe *probe = &turns->probes[turns->nprobes++];

		probe->turn = lfirst(cell);
		probe->column = first_time_column(turns, probe->turn->expr);
		probe->last_answer = WEIR_TIME_MAX;
		get_typlenbyval(exprType((Node *) probe->turn->expr), &probe->typlen, &probe->typbyval);
		turns->exprs = lappend(turns->exprs, probe->turn->expr);
	}
	turns->exprs = list_concat(turns->exprs, results);
	return turns;
}

void
weir_turns_reset(Turns *turns)
{
	MemoryContextReset(turns->states_context);
	turns->states = NULL;
}

void
weir_turns_set_row(Turns *turns, const Datum *values, const bool *isnull)
{
	int count = turns->row->tts_tupleDescriptor->natts - 1;

	ResetExprContext(turns->context);
	memcpy(turns->row->tts_values, values, count * sizeof(Datum));
	memcpy(turns->row->tts_isnull, isnull, count * sizeof(bool));
}

static ExprState *
state_of(Turns *turns, int index)
{
	MemoryContext outer = MemoryContextSwitchTo(turns->states_context);

	if (turns->states == NULL)
		turns->states = palloc0(list_length(turns->exprs) * sizeof(ExprState *));
	if (turns->states[index] == NULL)
		turns->states[index] = ExecInitExpr(list_nth(turns->exprs, index), NULL);
	MemoryContextSwitchTo(outer);
	return turns->states[index];
}

static void
evaluate(void *arg)
{
	Evaluation *evaluation = arg;
	Turns *turns = evaluation->turns;
	int clock = turns->row->tts_tupleDescriptor->natts - 1;

	turns->row->tts_values[clock] =
		weir_time_to_datum(Min(evaluation->reading, turns->last_reading), turns->clock_type);
	turns->row->tts_isnull[clock] = evaluation->reading == WEIR_TIME_MIN;
	evaluation->value = ExecEvalExprSwitchContext(state_of(turns, evaluation->index),
												  turns->context, &evaluation->isnull);
}

Datum
weir_turns_result(Turns *turns, int index, int64 reading, bool *isnull)
{
	Evaluation evaluation = {turns, turns->nprobes + index, reading};

	evaluate(&evaluation);
	*isnull = evaluation.isnull;
	return evaluation.value;
}

static bool
try_to_evaluate(Evaluation *evaluation, bool careful)
{
	ErrorData *error = NULL;

	if (careful)
		error = weir_guard_call(evaluate, evaluation);
	else
		evaluate(evaluation);
	if (error == NULL)
		return true;
	FreeErrorData(error);
	weir_turns_reset(evaluation->turns);
	return false;
}

/* Narrows the search by a reading, if that can tell anything new. */
static void
try_reading(ChangeSearch *search, int64 reading)
{
	const Evaluation *present = &search->present;
	const TurnProbe *probe = &present->turns->probes[present->index];
	Evaluation later = {present->turns, present->index, reading};

	if (reading <= search->same || reading >= search->changed || reading > search->last)
		return;
	if (try_to_evaluate(&later, search->careful) && later.isnull == present->isnull &&
		(later.isnull || datumIsEqual(later.value, present->value, probe->typbyval, probe->typlen)))
		search->same = reading;
	else
		search->changed = reading;
}

static void
try_guess(ChangeSearch *search, int64 guess)
{
	try_reading(search, guess);
	try_reading(search, weir_time_add(guess, -1));
}

static bool
has_turned(TurnKind kind, const Evaluation *present)
{
	return (kind == TURN_TO_TRUE || kind == TURN_TO_FALSE) &&
		   (present->isnull || DatumGetBool(present->value) == (kind == TURN_TO_TRUE));
}

static int64
own_time(const Turns *turns, const TurnProbe *probe)
{
	if (probe->column < 0 || turns->row->tts_isnull[probe->column])
		return 0;
	return weir_time_from_datum(turns->row->tts_values[probe->column],
								column_type(turns, probe->column));
}

/* The first reading up to last at which one expression differs, or WEIR_TIME_MAX. */
static int64
next_change(Turns *turns, int index, int64 reading, int64 last, bool careful)
{
	ChangeSearch search = {{turns, index, reading}, careful, reading, WEIR_TIME_MAX, last};
	TurnProbe *probe = &turns->probes[index];
	int64 value = own_time(turns, probe);
	int64 later_by;

	if (!try_to_evaluate(&search.present, careful) ||
		has_turned(probe->turn->kind, &search.present))
		return WEIR_TIME_MAX;

	/* Another expression has changed already, and this one mostly does so no sooner. */
	if (last < turns->last_reading)
		try_reading(&search, last);
	if (!pg_sub_s64_overflow(value, probe->last_value, &later_by))
		try_guess(&search, weir_time_add(probe->last_answer, later_by));
	try_guess(&search, probe->last_answer);
	for (int64 stride = FIRST_STRIDE; search.changed == WEIR_TIME_MAX;
		 stride = Min(stride, WEIR_TIME_MAX / STRIDE_GROWTH) * STRIDE_GROWTH)
	{
		if (search.same >= last)
			return WEIR_TIME_MAX;
		try_reading(&search, Min(weir_time_add(search.same, stride), last));
	}
	while (search.same + 1 < search.changed)
		try_reading(&search,
					search.same + (int64) (((uint64) search.changed - (uint64) search.same) / 2));

	probe->last_answer = search.changed;
	probe->last_value = value;
	return search.changed;
}

int64
weir_turns_next(Turns *turns, int64 reading, bool careful)
{
	int64 next = WEIR_TIME_MAX;

	if (reading == WEIR_TIME_MIN)
		return reading + 1;
	for (int i = 0; i < turns->nprobes; i++)
	{
		int64 own = next_change(turns, i, reading, Min(next - 1, turns->last_reading), careful);

		next = Min(next, own);
	}
	return next;
}
