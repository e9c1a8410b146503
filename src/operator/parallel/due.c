/*
 * due.c
 *		Deals out the timers that are due, where firing one is work enough.
 *
 * A window that closes with a median for each of 100,000 keys costs nothing until
 * then.  The first few timers of a run fire as usual, and show what the rest will
 * cost.  Each share has a stretch of those, so the rows leave in the usual order.
 */
#include "postgres.h"

#include "catalog/pg_type_d.h"
#include "miscadmin.h"
#include "utils/memutils.h"

#include "compat.h"
#include "operator/parallel/deal.h"
#include "operator/timers.h"
#include "shared/settings.h"

#define SAMPLE_TIMERS 32

/* The leader spends about half of this on each, in listing it and applying what it did. */
#define LEAST_TIMER_NS 1000

enum
{
	COLUMN_VALUE,
	COLUMN_COUNT,
	COLUMN_LIMIT,
	COLUMN_TIMELINE,
	COLUMN_PAYLOAD,
	NCOLUMNS
};

struct Due
{
	WeirOp *op;
	int timers;
	instr_time began;
	int sampled;
	double cost_ns;		 /* of one; 0 while it is being sampled */
	BatchBuilder *taken; /* NULL until there are any */
	bool any_held;
};

TupleDesc
weir_due_desc(void)
{
	static TupleDesc desc;

	if (desc == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);

		desc = CreateTemplateTupleDesc(NCOLUMNS);
		for (int i = 0; i < NCOLUMNS; i++)
			TupleDescInitEntry(desc, (AttrNumber) (i + 1), "",
							   i < COLUMN_TIMELINE ? INT8OID : BYTEAOID, -1, 0);
		MemoryContextSwitchTo(caller);
	}
	return desc;
}

Due *
weir_due_begin(WeirOp *op, int timers)
{
	Due *due;

	if (!weir_dealer_takes_timers(op))
		return NULL;
	due = palloc0(sizeof(Due));
	due->op = op;
	due->timers = timers;
	due->cost_ns = weir_debug_parallel ? WEIR_LEAST_DEAL_NS : 0;
	return due;
}

static void
sample(Due *due)
{
	instr_time spent;
	double spent_ns;

	INSTR_TIME_SET_CURRENT(spent);
	if (due->sampled++ == 0)
	{
		due->began = spent;
		return;
	}
	INSTR_TIME_SUBTRACT(spent, due->began);
	spent_ns = INSTR_TIME_GET_DOUBLE(spent) * 1e9;
	if (due->sampled > SAMPLE_TIMERS || spent_ns > WEIR_LEAST_DEAL_NS)
		due->cost_ns = Max(spent_ns / (due->sampled - 1), 1);
}

static Datum
slice_to_bytea(Slice slice)
{
	bytea *bytes = palloc(VARHDRSZ + slice.len);

	SET_VARSIZE(bytes, VARHDRSZ + slice.len);
	memcpy(VARDATA(bytes), slice.data, slice.len);
	return PointerGetDatum(bytes);
}

static void
hold_taken(Due *due)
{
	if (weir_builder_rows(due->taken) > 0)
		weir_dealer_hold_timers(due->op, due->timers, weir_builder_batch(due->taken), due->cost_ns);
	weir_builder_reset(due->taken);
	due->any_held = true;
}

bool
weir_due_take(Due *due, const Timer *timer)
{
	static const bool isnull[NCOLUMNS];
	Datum values[NCOLUMNS];

	if (due->cost_ns == 0)
		sample(due);
	if (due->cost_ns < LEAST_TIMER_NS)
		return false;
	if (due->taken == NULL)
		due->taken = weir_builder_create(weir_due_desc());
	values[COLUMN_VALUE] = Int64GetDatum(timer->value);
	values[COLUMN_COUNT] = Int64GetDatum(timer->count);
	values[COLUMN_LIMIT] = Int64GetDatum(timer->limit);
	values[COLUMN_TIMELINE] = slice_to_bytea(timer->timeline);
	values[COLUMN_PAYLOAD] = slice_to_bytea(timer->payload);
	if (weir_builder_add(due->taken, values, isnull, 1))
		hold_taken(due);
	pfree(DatumGetPointer(values[COLUMN_TIMELINE]));
	pfree(DatumGetPointer(values[COLUMN_PAYLOAD]));
	return true;
}

void
weir_due_end(Due *due)
{
	WeirOp *op = due->op;

	if (due->taken != NULL)
	{
		if (due->any_held || weir_builder_rows(due->taken) * due->cost_ns >= WEIR_LEAST_DEAL_NS)
		{
			hold_taken(due);
			weir_dealer_release(op->pipeline->dealer, op->node->id);
		}
		else
			weir_due_fire(op, due->timers, weir_builder_batch(due->taken));
		weir_builder_free(due->taken);
	}
	pfree(due);
}

static Slice
slice_at(const Batch *batch, int column, int row)
{
	return weir_slice_varlena(DatumGetPointer(batch->columns[column].values[row]));
}

void
weir_due_fire(WeirOp *op, int timers, const Batch *batch)
{
	for (int row = 0; row < batch->nrows; row++)
	{
		Timer timer = {.timeline = slice_at(batch, COLUMN_TIMELINE, row),
					   .value = DatumGetInt64(batch->columns[COLUMN_VALUE].values[row]),
					   .payload = slice_at(batch, COLUMN_PAYLOAD, row),
					   .count = DatumGetInt64(batch->columns[COLUMN_COUNT].values[row]),
					   .limit = DatumGetInt64(batch->columns[COLUMN_LIMIT].values[row])};

		CHECK_FOR_INTERRUPTS();
		weir_timers_fire_one(list_nth(op->timers, timers), &timer);
	}
}
