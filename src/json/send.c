/*
 * send.c
 *		weir.send().
 *
 * In "SELECT weir.send('s', line) FROM lines", a batch for each call would cost
 * several times what its one event does.  So the calls that an executor makes in
 * one run share an inserter, which ends with that run.  Its rows keep their place
 * among those that functions write meanwhile, as do those of any INSERT.
 *
 * A call is a statement of its own to the stream's triggers, so a stream that has
 * any shares nothing.  Nor does a call that PL/pgSQL evaluates by itself.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "miscadmin.h"
#include "utils/lsyscache.h"

#include "compat.h"
#include "json/inserter.h"
#include "json/send.h"

/* Each holds up to a batch in memory. */
#define MOST_SHARED 16

PG_FUNCTION_INFO_V1(weir_send_jsonb);
PG_FUNCTION_INFO_V1(weir_send_text);

typedef struct Sender
{
	Oid relid;
	JsonInserter *inserter;
	bool shared;
} Sender;

/* One call of ExecutorRun(). */
typedef struct ExecutorCall
{
	MemoryContext context; /* the executor's */
	List *senders;
} ExecutorCall;

static ExecutorRun_hook_type next_run_hook;
static ExecutorCall *current_run;

static void
end_sender(const Sender *sender)
{
	JsonTally tally = weir_json_end(sender->inserter);

	if (tally.unmatched > 0)
		ereport(WARNING, errcode(ERRCODE_WARNING),
				errmsg_plural(
					"%lld JSON object has no key that matches a column of stream \"%s\"",
					"%lld JSON objects have no key that matches a column of stream \"%s\"",
					tally.unmatched, (long long) tally.unmatched, get_rel_name(sender->relid)),
				errdetail("The keys are %s.  Every column got its default.", tally.keys),
				errhint(WEIR_JSON_PATH_HINT));
}

static void
on_executor_run(WEIR_EXECUTOR_RUN_PARAMETERS)
{
	ExecutorCall *outer = current_run;
	ExecutorCall run = {query->estate->es_query_cxt};
	ListCell *cell;

	current_run = &run;
	PG_TRY();
	{
		(next_run_hook ? next_run_hook : standard_ExecutorRun)(WEIR_EXECUTOR_RUN_ARGUMENTS);
	}
	PG_FINALLY();
	{
		current_run = outer;
	}
	PG_END_TRY();
	foreach(cell, run.senders)
		end_sender(lfirst(cell));
}

void
weir_send_install_hook(void)
{
	next_run_hook = ExecutorRun_hook;
	ExecutorRun_hook = on_executor_run;
}

static Sender
begin_call(FunctionCallInfo fcinfo)
{
	Sender sender = {PG_GETARG_OID(0)};
	ExecutorCall *run = current_run;
	MemoryContext caller;
	ListCell *cell;

	if (run == NULL || fcinfo->flinfo == NULL || fcinfo->flinfo->fn_mcxt != run->context)
		return (Sender){sender.relid, weir_json_begin(sender.relid)};
	foreach(cell, run->senders)
		if (((Sender *) lfirst(cell))->relid == sender.relid)
			return *(Sender *) lfirst(cell);

	caller = MemoryContextSwitchTo(run->context);
	sender.inserter = weir_json_begin(sender.relid);
	sender.shared =
		list_length(run->senders) < MOST_SHARED && !weir_json_fires_triggers(sender.inserter);
	if (sender.shared)
		run->senders =
			lappend(run->senders, memcpy(palloc(sizeof(Sender)), &sender, sizeof(Sender)));
	MemoryContextSwitchTo(caller);
	return sender;
}

static Datum
end_call(const Sender *sender, int64 events)
{
	if (!sender->shared)
		end_sender(sender);
	PG_RETURN_INT64(events);
}

Datum
weir_send_jsonb(PG_FUNCTION_ARGS)
{
	Sender sender = begin_call(fcinfo);

	return end_call(&sender, weir_json_add(sender.inserter, PG_GETARG_JSONB_P(1)));
}

/* Serves json too, which is stored as text. */
Datum
weir_send_text(PG_FUNCTION_ARGS)
{
	Sender sender = begin_call(fcinfo);
	text *json = PG_GETARG_TEXT_PP(1);

	return end_call(&sender, weir_json_add_text(sender.inserter, weir_slice_varlena(json), false));
}
