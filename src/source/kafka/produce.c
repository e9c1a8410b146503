/*
 * produce.c
 *		Sends what is in a sink's outbox to its topic, exactly once.
 *
 * A turn sends some chunks in one transaction of Kafka's, together with a receipt:
 * the number and the label of the last.  Then it notes that number here.  Whatever
 * fails in between, the next turn has a new producer, which first shuts out the old
 * one and then goes on from the receipt.
 *
 * A chunk is visible only when it is durable, so a crash takes back nothing that
 * was sent.  A restore or a failover can.  Then the receipt fits no chunk, and the
 * sink stops rather than continue a history that the topic does not have.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rls.h"

#include "shared/shared.h"
#include "source/kafka.h"
#include "source/kafka/config.h"
#include "source/kafka/connection.h"
#include "source/kafka/events.h"
#include "source/turn.h"

#define TRANSACTION_BYTES ((Size) 16 * 1024 * 1024)

int64
weir_kafka_sent(const Source *sink)
{
	return sink->position ? pg_strtoint64(linitial(sink->position)) : 0;
}

int64
weir_kafka_unsent(const Source *sink)
{
	return Max(weir_source_last_chunk(sink->id) - weir_kafka_sent(sink), 0);
}

void
weir_kafka_check_reader(Oid view)
{
	if (pg_class_aclcheck(view, GetUserId(), ACL_SELECT) != ACLCHECK_OK)
		aclcheck_error(ACLCHECK_NO_PRIV, OBJECT_TABLE, get_rel_name(view));
	if (check_enable_rls(view, InvalidOid, true) == RLS_ENABLED)
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("a Kafka sink would bypass the row-level security of \"%s\"",
					   get_rel_name(view)));
}

static KafkaReceipt
fetch_receipt(const Source *sink)
{
	const KafkaMethods *kafka = weir_kafka_load();
	KafkaClient *client = kafka->open(weir_kafka_consumer_settings(sink), sink->channel);
	KafkaReceipt receipt;

	PG_TRY();
	{
		receipt = kafka->receipt(client);
	}
	PG_FINALLY();
	{
		kafka->close(client);
	}
	PG_END_TRY();
	return receipt;
}

/* Returns how many messages the topic has got.  Kafka forgets the receipt of an idle sink. */
static int64
take_over(const Source *sink, Connection *connection)
{
	const KafkaMethods *kafka = weir_kafka_load();
	KafkaReceipt receipt;
	SourceChunk *chunk;
	List *chunks;

	connection->client = kafka->open(weir_kafka_producer_settings(sink), sink->channel);
	(void) kafka->count_partitions(connection->client);
	kafka->take_over(connection->client);
	receipt = fetch_receipt(sink);
	if (receipt.number < 0)
		return weir_kafka_sent(sink);

	chunks = weir_source_chunks_from(sink->id, receipt.number, 1);
	chunk = chunks ? linitial(chunks) : NULL;
	if (chunk == NULL || chunk->number != receipt.number || chunk->label == NULL ||
		strcmp(chunk->label, receipt.label) != 0)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("Kafka topic \"%s\" has other changes from this sink than this database has "
					   "made",
					   sink->channel),
				errdetail("One of them has gone back in time.  Drop the sink, and add one for an "
						  "empty topic."));
	return receipt.number;
}

/* Returns the number of the last message. */
static int64
send_chunks(const Source *sink, KafkaClient *client, const List *chunks)
{
	const KafkaMethods *kafka = weir_kafka_load();
	const SourceChunk *last = llast(chunks);
	ListCell *cell;

	kafka->begin(client);
	foreach(cell, chunks)
	{
		Slice bytes = ((const SourceChunk *) lfirst(cell))->data;
		StringInfoData in = {unconstify(char *, bytes.data), bytes.len};

		CHECK_FOR_INTERRUPTS();
		while (in.cursor < in.len)
		{
			Slice key = weir_message_get(&in);

			kafka->produce(client, key, weir_message_get(&in));
		}
	}
	weir_test_point("sink-before-commit");
	kafka->commit(client, weir_kafka_sink_name(sink), (KafkaReceipt){last->number, last->label});
	return last->number;
}

TurnOutcome
weir_kafka_sink_turn(Source *sink, void *arg)
{
	int64 saved = weir_kafka_sent(sink);
	int64 wanted = weir_source_last_chunk(sink->id);
	int64 sent = saved;
	Connection *connection;
	List *chunks;

	/* A new sink connects even if its view is empty, so that a wrong address shows at once. */
	if (sink->position != NIL && saved >= wanted)
		return TURN_DONE;
	weir_kafka_check_reader(sink->stream);
	connection = weir_connection_take(sink, psprintf("%lld", (long long) saved));
	if (connection->client == NULL)
		sent = take_over(sink, connection);
	chunks = weir_source_chunks_from(sink->id, sent + 1, TRANSACTION_BYTES);
	if (chunks != NIL)
		sent = send_chunks(sink, connection->client, chunks);

	weir_turn_hold(sink);
	weir_source_delete_chunks(sink->id, 0, sent - 1);
	sink->events += sent - saved;
	sink->position = list_make1(psprintf("%lld", (long long) sent));
	weir_connection_keep(connection, linitial(sink->position));
	return sent < wanted ? TURN_MORE : TURN_DONE;
}
