/*
 * connection.c
 *		The Kafka clients that a poller keeps from turn to turn.
 *
 * A client is used again only if the last turn here ended at the position that
 * is now saved, and had the same brokers and settings.  After any failure, the
 * commit's too, work starts afresh.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/ipc.h"
#include "utils/memutils.h"

#include "source/kafka.h"
#include "source/kafka/config.h"
#include "source/kafka/connection.h"
#include "source/slots.h"

static List *connections; /* in TopMemoryContext */

static void
close_connection(Connection *connection)
{
	connections = list_delete_ptr(connections, connection);
	if (connection->client)
		weir_kafka_load()->close(connection->client);
	MemoryContextDelete(connection->context);
}

/* The library's threads must not run on while exit() takes OpenSSL apart. */
static void
close_all(int code, Datum arg)
{
	while (connections != NIL)
		close_connection(linitial(connections));
}

void
weir_kafka_sweep(void)
{
	for (int i = list_length(connections) - 1; i >= 0; i--)
	{
		Connection *connection = list_nth(connections, i);
		SourceSlot slot;

		if (!connection->position || !weir_slot_read(connection->source_id, &slot) ||
			slot.poller != MyProcPid)
			close_connection(connection);
	}
}

static Connection *
add_connection(const Source *source, const char *address)
{
	static bool closes_at_exit;
	MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);
	MemoryContext context =
		AllocSetContextCreate(TopMemoryContext, "Weir Kafka connection", ALLOCSET_SMALL_SIZES);
	Connection *connection = MemoryContextAllocZero(context, sizeof(Connection));

	if (!closes_at_exit)
		before_shmem_exit(close_all, 0);
	closes_at_exit = true;
	connection->source_id = source->id;
	connection->context = context;
	connection->address = MemoryContextStrdup(context, address);
	connections = lappend(connections, connection);
	MemoryContextSwitchTo(caller);
	return connection;
}

Connection *
weir_connection_take(const Source *source, const char *position)
{
	char *address =
		psprintf("%s %s", source->brokers, JsonbToCString(NULL, &source->config->root, 0));
	ListCell *cell;

	foreach(cell, connections)
	{
		Connection *connection = lfirst(cell);

		if (connection->source_id != source->id)
			continue;
		if (connection->position && strcmp(connection->position, position) == 0 &&
			strcmp(connection->address, address) == 0)
		{
			pfree(connection->position);
			connection->position = NULL;
			return connection;
		}
		close_connection(connection);
		break;
	}
	return add_connection(source, address);
}

void
weir_connection_keep(Connection *connection, const char *position)
{
	connection->position = MemoryContextStrdup(connection->context, position);
}
