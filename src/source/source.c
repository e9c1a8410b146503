/*
 * source.c
 *		Keeps the slots in step with the table of sources, and runs the workers' rounds.
 */
#include "postgres.h"

#include "access/xact.h"
#include "commands/trigger.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "storage/ipc.h"
#include "storage/procarray.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "catalog/restore.h"
#include "catalog/table.h"
#include "catalog/version.h"
#include "shared/shared.h"
#include "source/kafka.h"
#include "source/listen.h"
#include "source/payload.h"
#include "source/slots.h"

PG_FUNCTION_INFO_V1(weir_source_restored);

static bool
has_source(const List *sources, int64 id)
{
	ListCell *cell;

	foreach(cell, sources)
		if (((Source *) lfirst(cell))->id == id)
			return true;
	return false;
}

/* For a source whose row is committed. */
static void
schedule(const Source *source, int elevel)
{
	if (!weir_slot_add(source, InvalidTransactionId))
		ereport(elevel, errcode(ERRCODE_CONFIGURATION_LIMIT_EXCEEDED),
				errmsg("source %lld is not run, as the server has %d sources already",
					   (long long) source->id, MAX_SOURCES));

	/* A parallel restore can bring the spool after the source has found it empty. */
	if (source->kind == SOURCE_NOTIFY && weir_source_chunks(source->id, 1) != NIL)
		weir_slot_mark_spooled(source->id);
}

void
weir_sources_reload(void)
{
	List *slots = weir_slot_list();
	List *sources;
	ListCell *cell;

	/* Only if a source was committed before the table is read does its absence mean anything. */
	foreach(cell, slots)
	{
		TransactionId adding = ((SourceSlot *) lfirst(cell))->adding;

		if (TransactionIdIsValid(adding) && TransactionIdIsInProgress(adding))
			slots = foreach_delete_current(slots, cell);
	}
	sources = weir_is_installed() ? weir_source_list() : NIL;

	foreach(cell, slots)
	{
		int64 id = ((SourceSlot *) lfirst(cell))->id;

		/* The listener may have spooled payloads while the source was being dropped. */
		if (!has_source(sources, id) && weir_slot_remove(id) && weir_is_installed())
			weir_source_delete_chunks(id, 0, PG_INT64_MAX);
	}

	/* Notifications cannot wait for an update of the extension.  Other sources keep their place. */
	foreach(cell, sources)
		if (((Source *) lfirst(cell))->kind == SOURCE_NOTIFY ||
			weir_version_state() == VERSION_CURRENT)
			schedule(lfirst(cell), WARNING);
}

Datum
weir_source_restored(PG_FUNCTION_ARGS)
{
	if (!CALLED_AS_TRIGGER(fcinfo))
		elog(ERROR, "not called as a trigger");
	weir_restore_hold_back();
	weir_reload_at_commit();
	return PointerGetDatum(NULL);
}

static TurnOutcome
take_turn(Source *source, void *arg)
{
	pgstat_report_activity(
		STATE_RUNNING,
		psprintf("source %lld of stream %s", (long long) source->id, get_rel_name(source->stream)));
	if (source->kind == SOURCE_NOTIFY)
		return weir_spool_turn(source, arg);
	if (source->kind == SOURCE_KAFKA)
		return weir_kafka_turn(source, arg);
	if (source->kind == SOURCE_KAFKA_SINK)
		return weir_kafka_sink_turn(source, arg);
	return source->cursor_column ? weir_poll_turn(source, arg) : weir_file_turn(source, arg);
}

static bool
run_poller(TimestampTz *next)
{
	SourceSlot slot;
	ErrorData *error;
	TurnOutcome outcome;
	const char *message;

	weir_kafka_sweep();
	weir_slots_watch(SOURCE_POLLER);
	if (!weir_slot_claim(&slot, next))
		return *next != DT_NOEND;

	outcome = weir_turn_run(slot.id, take_turn, NULL, &error);
	message = outcome == TURN_FAILED ? weir_source_describe(error) : "";
	weir_slot_finish(&slot, outcome, message, outcome == TURN_FAILED ? error->sqlerrcode : 0);

	/* If the source was dropped just as its turn ended, there is nothing left to cancel. */
	QueryCancelPending = false;

	if (outcome == TURN_FAILED && error->sqlerrcode != slot.sqlstate)
		ereport(LOG, errcode(error->sqlerrcode),
				errmsg("source %lld has failed, and will be retried: %s", (long long) slot.id,
					   message));
	pgstat_report_activity(STATE_IDLE, NULL);
	return true;
}

static void
abandon_slots(int code, Datum role)
{
	weir_slots_abandon(DatumGetInt32(role));
}

bool
weir_sources_run(SourceRole role, TimestampTz *next)
{
	static MemoryContext round_context;
	MemoryContext caller;
	bool needed;

	if (!round_context)
	{
		round_context =
			AllocSetContextCreate(TopMemoryContext, "Weir source round", ALLOCSET_DEFAULT_SIZES);

		/* This late, so that another process takes over only when the transaction is over. */
		on_shmem_exit(abandon_slots, Int32GetDatum(role));
	}
	caller = MemoryContextSwitchTo(round_context);
	needed = role == SOURCE_LISTENER ? weir_listener_run(next) : run_poller(next);
	MemoryContextSwitchTo(caller);
	MemoryContextReset(round_context);
	return needed;
}

bool
weir_sources_flush(List *streams, TimestampTz deadline)
{
	List *sources = weir_source_list();
	uint64 *requests = palloc0(list_length(sources) * sizeof(uint64));

	for (int i = 0; i < list_length(sources); i++)
	{
		const Source *source = list_nth(sources, i);

		if (source->kind == SOURCE_KAFKA_SINK || !list_member_oid(streams, source->stream))
			continue;
		schedule(source, ERROR);
		requests[i] = weir_slot_ask(source->id);
	}
	for (int i = 0; i < list_length(sources); i++)
	{
		const Source *source = list_nth(sources, i);
		SourceSlot slot;

		if (requests[i] == 0)
			continue;
		if (!weir_slot_await(source->id, requests[i], true, deadline, &slot))
			return false;
		if (slot.failures > 0)
			ereport(ERROR, errcode(slot.sqlstate),
					errmsg("%s source of stream \"%s\" has failed: %s",
						   weir_source_kind_name(source->kind), get_rel_name(source->stream),
						   slot.error),
					errhint("It is being retried.  See weir.sources."));
	}
	return true;
}

bool
weir_sources_fill(Oid relid)
{
	ListCell *cell;

	foreach(cell, weir_source_list())
	{
		const Source *source = lfirst(cell);

		if (source->kind == SOURCE_KAFKA && source->stream == relid)
			return true;
	}
	return false;
}

void
weir_sources_await_listener(TimestampTz deadline)
{
	ListCell *cell;

	foreach(cell, weir_slot_list())
	{
		SourceSlot *slot = lfirst(cell);

		if (slot->channel[0] != '\0' && slot->heard == 0)
			(void) weir_slot_await(slot->id, weir_slot_ask(slot->id), false, deadline, slot);
	}
}

void
weir_sources_forget(Oid relid)
{
	List *sources;
	ListCell *cell;

	/* DROP EXTENSION may have dropped the tables already, and then all of this goes anyway. */
	if (!weir_source_tables_exist())
		return;
	sources = weir_source_list();
	foreach(cell, sources)
	{
		Source *source = lfirst(cell);

		if ((source->stream == relid || source->relation == relid) && weir_source_hold(source))
		{
			weir_source_delete(source);
			if (!weir_source_has_log(source))
				weir_rejects_forget(relid);
			weir_reload_at_commit();
		}
	}
}

void
weir_sources_reassign(List *old_owners, Oid new_owner)
{
	ListCell *cell;

	foreach(cell, weir_source_list())
	{
		Source *source = lfirst(cell);

		if (!list_member_oid(old_owners, source->owner) || !weir_source_hold(source))
			continue;

		/* A turn may have moved the position until it was held. */
		source = weir_source_read(source->id);
		(void) weir_source_hold(source);
		source->owner = new_owner;
		weir_source_update(source);
	}
}

void
weir_sources_rename_column(Oid relid, const char *old_name, const char *new_name)
{
	List *sources = weir_source_list();
	ListCell *cell;

	foreach(cell, sources)
	{
		Source *source = lfirst(cell);
		ListCell *column;

		/* The caller's lock on the relation keeps turns out, so the copy stays current. */
		if (source->relation != relid || !source->cursor_column || !weir_source_hold(source))
			continue;
		if (strcmp(source->cursor_column, old_name) == 0)
			source->cursor_column = pstrdup(new_name);
		foreach(column, source->identity)
			if (strcmp(lfirst(column), old_name) == 0)
				lfirst(column) = pstrdup(new_name);
		weir_source_update(source);
	}
}
