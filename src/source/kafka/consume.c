/*
 * consume.c
 *		Takes the messages of a Kafka topic.
 *
 * A turn notes where each partition ends, and merges the partitions up to there
 * by event time: it waits for one that has messages on their way, so that a
 * fast partition cannot make a slow one's events late.  The offsets are saved
 * in the turn's transaction.  Messages that were read ahead stay with the
 * connection for the next turn.
 *
 * A topic that is deleted and made again has the same offsets for other messages,
 * and older versions of librdkafka do not show a topic's id.  So each partition has
 * a landmark: the offset and a checksum of the last message taken.  A new connection
 * begins there, and must find that message again, unless Kafka has removed it.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "common/int.h"
#include "miscadmin.h"
#include "port/pg_bswap.h"
#include "port/pg_crc32c.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "batch/guard.h"
#include "catalog/rejects.h"
#include "catalog/stream.h"
#include "compat.h"
#include "shared/shared.h"
#include "shared/time.h"
#include "source/kafka.h"
#include "source/kafka/config.h"
#include "source/kafka/connection.h"
#include "source/kafka/decoder.h"
#include "source/kafka/events.h"
#include "source/kafka/mirror.h"
#include "source/turn.h"

#define FETCH_WAIT_MS 50
#define MIN_BUFFER_ROWS 256

/*
 * So many fetches in a row that bring nothing end the turn, but not the connection:
 * the library may be reading through an aborted transaction of any length.
 */
#define MOST_EMPTY_FETCHES 40

typedef struct Message
{
	KafkaMessage kafka;
	Payload payload;  /* without data for a tombstone */
	ErrorData *error; /* why it could not be decoded */
	int64 time;		  /* the least possible if it has none that counts */
} Message;

typedef struct TopicPartition
{
	int number;
	int64 next;		/* the offset to save, or -1 before the first turn */
	int64 fetched;	/* the offset after the buffer, or -1 if it has not been started */
	int64 end;		/* for this turn */
	int64 landmark; /* or -1 */
	pg_crc32c checksum;

	MemoryContext buffer_context;
	Message *buffer;
	int count;
	int taken;

	/* The buffer's rows, which last one turn, as the stream's columns may change. */
	MemoryContext row_context;
} TopicPartition;

typedef enum Filling
{
	FILLED,
	STARVED,
	EXPIRED /* the offset has, and the connection must start afresh */
} Filling;

typedef struct TopicMerge
{
	Source *source;
	const Decoder *decoder;
	Connection *connection;
	bool is_stream;
	int npartitions; /* of the topic */
	int64 tombstones;
	int64 expired;

	/* Set when the turn first decodes, unless it writes to a table. */
	EventReader *events;
	EventReader *clock; /* reads only the time; NULL if the order of partitions does not matter */
	int time_column;
	Oid time_type;
	int64 latest; /* a later time is an outlier's, which must not hold its partition back */

	TopicPartition *decoding;
	Message *message;
	int nevents; /* of that message, so far */
	Payload *piece;
	int count;
} TopicMerge;

static const KafkaMethods *kafka;

static TopicPartition *
partition_of(Connection *connection, int number)
{
	MemoryContext caller;
	TopicPartition *partition;
	ListCell *cell;

	foreach(cell, connection->partitions)
		if (((TopicPartition *) lfirst(cell))->number == number)
			return lfirst(cell);
	caller = MemoryContextSwitchTo(connection->context);
	partition = palloc(sizeof(TopicPartition));
	*partition = (TopicPartition){.number = number, .next = -1, .fetched = -1, .landmark = -1};
	partition->buffer_context =
		AllocSetContextCreate(connection->context, "Weir Kafka messages", ALLOCSET_DEFAULT_SIZES);
	partition->row_context =
		AllocSetContextCreate(connection->context, "Weir Kafka rows", ALLOCSET_DEFAULT_SIZES);
	connection->partitions = lappend(connection->partitions, partition);
	MemoryContextSwitchTo(caller);
	return partition;
}

static const char *
position_item(const Source *source, int item, const char *otherwise)
{
	return item < list_length(source->position) ? list_nth(source->position, item) : otherwise;
}

/* Takes the next number of a text such as "0:17 1:4". */
static int64
take_number(const char **text)
{
	char *end;
	int64 number = strtoi64(*text, &end, 10);

	if (end == *text)
		ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED), errmsg("stored offsets are damaged"));
	*text = end + (*end != '\0');
	return number;
}

static void
open_consumer(const Source *source, Connection *connection)
{
	for (const char *text = position_item(source, KAFKA_OFFSETS, ""); *text;)
	{
		TopicPartition *partition = partition_of(connection, (int) take_number(&text));

		partition->next = take_number(&text);
	}
	for (const char *text = position_item(source, KAFKA_LANDMARKS, ""); *text;)
	{
		TopicPartition *partition = partition_of(connection, (int) take_number(&text));

		partition->landmark = take_number(&text);
		partition->checksum = (pg_crc32c) take_number(&text);
	}
	connection->client = kafka->open(weir_kafka_consumer_settings(source), source->channel);
}

static void
start_partition(TopicMerge *merge, TopicPartition *partition, int64 oldest)
{
	if (partition->next >= 0 && partition->next < oldest)
	{
		merge->expired += oldest - partition->next;
		weir_reject(merge->source->stream, REJECT_ERROR,
					psprintf("partition %d, offsets %lld to %lld: expired before they were read",
							 partition->number, (long long) partition->next,
							 (long long) (oldest - 1)),
					NULL);
	}
	partition->next = Max(partition->next, oldest);
	partition->fetched =
		partition->landmark >= oldest ? Min(partition->landmark, partition->next) : partition->next;
	kafka->start(merge->connection->client, partition->number, partition->fetched);
}

/* Finds the partitions, new ones too, and where they end. */
static void
survey(TopicMerge *merge)
{
	const Source *source = merge->source;
	Connection *connection = merge->connection;
	int existing = merge->npartitions = kafka->count_partitions(connection->client);
	List *numbers = NIL;
	int64 *oldest = NULL;
	int64 *ends;
	ListCell *cell;

	foreach(cell, source->partitions)
		(void) partition_of(connection, pg_strtoint32(lfirst(cell)));
	for (int i = 0; source->partitions == NIL && i < existing; i++)
		(void) partition_of(connection, i);
	foreach(cell, connection->partitions)
	{
		numbers = lappend_int(numbers, ((TopicPartition *) lfirst(cell))->number);
		if (llast_int(numbers) >= existing)
			ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
					errmsg("Kafka topic \"%s\" has no partition %d", source->channel,
						   llast_int(numbers)));
	}

	ends = kafka->offsets(connection->client, numbers, true);
	foreach(cell, connection->partitions)
	{
		TopicPartition *partition = lfirst(cell);

		partition->end = ends[foreach_current_index(cell)];
		if (partition->next > partition->end)
			ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
					errmsg("partition %d of Kafka topic \"%s\" ends at offset %lld, but has been "
						   "read up to %lld",
						   partition->number, source->channel, (long long) partition->end,
						   (long long) partition->next),
					errdetail("If the topic has been created anew, so must the source be."));
		if (partition->fetched >= 0)
			continue;
		oldest = oldest ? oldest : kafka->offsets(connection->client, numbers, false);
		start_partition(merge, partition, oldest[foreach_current_index(cell)]);
	}
}

static void
open_stream(TopicMerge *merge)
{
	const Source *source = merge->source;
	const StreamOptions *options;

	merge->events = weir_events_open(source, InvalidAttrNumber);
	options = weir_stream_options(source->stream);
	merge->latest = PG_INT64_MAX - 1;
	if (list_length(merge->connection->partitions) == 1 || !weir_stream_has_event_time(options))
		return;
	merge->clock = weir_events_open(source, options->time);
	merge->time_column = options->time - 1;
	merge->time_type = getBaseType(get_atttype(source->stream, options->time));
	if (options->max_ahead != WEIR_OFF && options->time_type == TIMESTAMPTZOID &&
		pg_add_s64_overflow(weir_clock_now(), options->max_ahead, &merge->latest))
		merge->latest = PG_INT64_MAX - 1;
}

/* A message's time is that of its first event that has one. */
static void
note_time(void *arg, const JsonRow *row)
{
	TopicMerge *merge = arg;
	int64 time;

	if (merge->clock == NULL || merge->message->time != PG_INT64_MIN ||
		row->isnull[merge->time_column])
		return;
	time = weir_time_from_datum(row->values[merge->time_column], merge->time_type);
	if (time <= merge->latest)
		merge->message->time = time;
}

/* A message of several events is read again when it is written, so that they need no room. */
static void
note_event(void *arg, const JsonRow *row)
{
	TopicMerge *merge = arg;

	note_time(merge, row);
	merge->message->payload.row =
		merge->nevents++ == 0 ? weir_events_copy(merge->events, row, merge->decoding->row_context)
							  : NULL;
}

static void
decode_message(TopicMerge *merge, Message *message)
{
	Payload *payload = &message->payload;

	if (payload->is_raw)
	{
		Slice text = merge->decoder->decode(merge->source, payload->text);

		if (text.data != payload->text.data)
			text.data = memcpy(MemoryContextAlloc(merge->decoding->buffer_context, text.len),
							   text.data, text.len);
		payload->text = text;
		payload->is_raw = false;
	}
	merge->message = message;
	merge->nevents = 0;
	if (merge->events != NULL)
		weir_events_read(merge->events, payload, note_event, merge);
}

static void
decode_messages(void *arg, int first, int count)
{
	TopicMerge *merge = arg;
	Message *messages = merge->decoding->buffer + merge->decoding->taken + first;
	MemoryContext scratch =
		AllocSetContextCreate(CurTransactionContext, "Weir Kafka decoding", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(scratch);

	for (Message *message = messages; message < messages + count; message++)
	{
		MemoryContextReset(scratch);
		if (message->payload.text.data && !message->error)
			decode_message(merge, message);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(scratch);
}

static void
read_time(void *arg)
{
	TopicMerge *merge = arg;

	weir_events_read(merge->clock, &merge->message->payload, note_time, merge);
}

/*
 * A reject is recorded when its offset is passed, and a fault in the JSON is found
 * again then.  The message's other events will be written, so its time still counts.
 */
static void
note_error(void *arg, int row, ErrorData *error)
{
	TopicMerge *merge = arg;
	Message *message = merge->message = &merge->decoding->buffer[merge->decoding->taken + row];

	message->payload.row = NULL;
	if (message->payload.is_raw)
		message->error = error;
	else if (merge->clock != NULL)
		(void) weir_guard_call(read_time, merge);
}

/* Decodes the messages that are yet to be taken. */
static void
decode_buffer(TopicMerge *merge, TopicPartition *partition)
{
	static const GuardMethods methods = {.attempt = decode_messages, .reject = note_error};
	MemoryContext caller;

	MemoryContextReset(partition->row_context);
	if (partition->taken == partition->count)
		return;
	if (merge->is_stream && merge->events == NULL)
		open_stream(merge);
	merge->decoding = partition;
	caller = MemoryContextSwitchTo(partition->buffer_context);
	weir_guard_rows(&methods, merge, partition->count - partition->taken);
	MemoryContextSwitchTo(caller);
}

static pg_crc32c
checksum_of(const KafkaMessage *message)
{
	uint64 time = pg_hton64(message->unix_ms);
	pg_crc32c checksum;

	INIT_CRC32C(checksum);
	COMP_CRC32C(checksum, &time, sizeof(time));
	if (message->key.data)
		COMP_CRC32C(checksum, message->key.data, message->key.len);
	if (message->value.data)
		COMP_CRC32C(checksum, message->value.data, message->value.len);
	FIN_CRC32C(checksum);
	return checksum;
}

/* For a message below the saved offset.  There was none between the landmark and that. */
static void
check_landmark(const TopicMerge *merge, const TopicPartition *partition,
			   const KafkaMessage *message)
{
	if (message->offset != partition->landmark || checksum_of(message) != partition->checksum)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("partition %d of Kafka topic \"%s\" has another message at offset %lld than "
					   "it had",
					   partition->number, merge->source->channel, (long long) message->offset),
				errdetail("If the topic has been created anew, so must the source be."));
}

/* Reads ahead in a partition whose buffer is used up. */
static Filling
fill_buffer(TopicMerge *merge, TopicPartition *partition)
{
	int npartitions = list_length(merge->connection->partitions);
	int capacity = Max(MIN_BUFFER_ROWS, SOURCE_PIECE_ROWS / npartitions);
	MemoryContext caller = MemoryContextSwitchTo(partition->buffer_context);
	KafkaFetch fetch = KAFKA_NOTHING;
	int empty_fetches = 0;
	Size bytes = 0;

	MemoryContextReset(partition->buffer_context);
	partition->buffer = palloc(capacity * sizeof(Message));
	partition->count = partition->taken = 0;
	while (fetch != KAFKA_OUT_OF_RANGE && empty_fetches < MOST_EMPTY_FETCHES &&
		   partition->fetched < partition->end && partition->count < capacity &&
		   bytes < SOURCE_PIECE_BYTES / npartitions)
	{
		Message *message = &partition->buffer[partition->count];

		CHECK_FOR_INTERRUPTS();
		fetch = kafka->fetch(merge->connection->client, partition->number, FETCH_WAIT_MS,
							 &message->kafka);
		empty_fetches = fetch == KAFKA_NOTHING ? empty_fetches + 1 : 0;
		if (fetch == KAFKA_END)
			partition->fetched = Max(partition->fetched, message->kafka.offset);
		if (fetch != KAFKA_MESSAGE)
			continue;
		partition->fetched = message->kafka.offset + 1;
		if (message->kafka.offset < partition->next)
		{
			check_landmark(merge, partition, &message->kafka);
			continue;
		}
		message->payload =
			(Payload){.text = message->kafka.value, .is_raw = true, .message = &message->kafka};
		message->error = NULL;
		message->time = PG_INT64_MIN;
		partition->count++;
		bytes += message->kafka.key.len + message->kafka.value.len;
	}
	MemoryContextSwitchTo(caller);
	if (partition->count == 0)
		partition->next = Max(partition->next, partition->fetched);
	decode_buffer(merge, partition);
	if (fetch == KAFKA_OUT_OF_RANGE)
		return EXPIRED;
	return fetch == KAFKA_NOTHING && partition->count == 0 ? STARVED : FILLED;
}

static void
write_piece(TopicMerge *merge)
{
	if (merge->count == 0)
		return;
	if (merge->is_stream)
		weir_payloads_write(merge->source, merge->piece, merge->count);
	else
		weir_mirror_write(merge->source, merge->piece, merge->count, merge->npartitions == 1);
	merge->count = 0;
}

static void
set_landmark(TopicPartition *partition)
{
	const KafkaMessage *last = &partition->buffer[partition->taken - 1].kafka;

	partition->landmark = last->offset;
	partition->checksum = checksum_of(last);
}

static void
take_message(TopicMerge *merge, TopicPartition *partition)
{
	Message *message = &partition->buffer[partition->taken++];
	bool is_tombstone = message->payload.text.data == NULL;

	partition->next = message->kafka.offset + 1;
	if (partition->taken == partition->count)
	{
		partition->next = partition->fetched;
		set_landmark(partition);
	}
	merge->tombstones += is_tombstone;
	if (message->error)
		weir_payload_reject(merge->source, &message->payload, message->error);
	else if (!is_tombstone || !merge->is_stream)
		merge->piece[merge->count++] = message->payload;
	if (merge->count == SOURCE_PIECE_ROWS)
		write_piece(merge);
}

/* The partition whose next message is earliest, or one that must be read to know; or NULL. */
static TopicPartition *
next_partition(const Connection *connection)
{
	TopicPartition *first = NULL;
	ListCell *cell;

	foreach(cell, connection->partitions)
	{
		TopicPartition *partition = lfirst(cell);

		if (partition->taken == partition->count)
		{
			if (partition->fetched < partition->end)
				return partition;
		}
		else if (!first ||
				 partition->buffer[partition->taken].time < first->buffer[first->taken].time)
			first = partition;
	}
	return first;
}

/* Sets *filling to how the last buffer was filled. */
static TurnOutcome
merge_partitions(TopicMerge *merge, Filling *filling)
{
	TurnPace pace = {.began = GetCurrentTimestamp()};
	TopicPartition *partition;
	bool took = false;

	while (*filling == FILLED && (partition = next_partition(merge->connection)) != NULL)
	{
		if (partition->taken < partition->count)
		{
			take_message(merge, partition);
			took = true;
			continue;
		}

		/* The piece points into the buffer that is about to be filled again. */
		write_piece(merge);
		if (took && weir_turn_should_stop(&pace))
			return TURN_MORE;
		*filling = fill_buffer(merge, partition);
	}
	write_piece(merge);
	return *filling == FILLED ? TURN_DONE : TURN_HELD;
}

static List *
new_position(const TopicMerge *merge)
{
	StringInfo offsets = makeStringInfo();
	StringInfo landmarks = makeStringInfo();
	ListCell *cell;

	foreach(cell, merge->connection->partitions)
	{
		TopicPartition *partition = lfirst(cell);

		appendStringInfo(offsets, "%s%d:%lld", offsets->len > 0 ? " " : "", partition->number,
						 (long long) partition->next);
		if (partition->taken > 0 && partition->taken < partition->count)
			set_landmark(partition);
		if (partition->landmark >= 0)
			appendStringInfo(landmarks, "%s%d:%lld:%u", landmarks->len > 0 ? " " : "",
							 partition->number, (long long) partition->landmark,
							 partition->checksum);
	}
	return list_make4(offsets->data, psprintf("%lld", (long long) merge->tombstones),
					  psprintf("%lld", (long long) merge->expired), landmarks->data);
}

TurnOutcome
weir_kafka_turn(Source *source, void *arg)
{
	const char *saved = position_item(source, KAFKA_OFFSETS, "");
	TopicMerge merge = {.source = source,
						.decoder = weir_decoder_of(source),
						.connection = weir_connection_take(source, saved),
						.is_stream = weir_source_has_log(source),
						.tombstones = pg_strtoint64(position_item(source, KAFKA_TOMBSTONES, "0")),
						.expired = pg_strtoint64(position_item(source, KAFKA_EXPIRED, "0")),
						.piece = palloc(SOURCE_PIECE_ROWS * sizeof(Payload))};
	Filling filling = FILLED;
	TurnOutcome outcome;
	List *position;
	ListCell *cell;

	kafka = weir_kafka_load();
	if (merge.connection->client == NULL)
		open_consumer(source, merge.connection);
	survey(&merge);
	foreach(cell, merge.connection->partitions)
		decode_buffer(&merge, lfirst(cell));
	outcome = merge_partitions(&merge, &filling);

	position = new_position(&merge);
	if (strcmp(linitial(position), saved) != 0)
	{
		weir_turn_hold(source);
		source->position = position;
	}
	if (filling != EXPIRED)
		weir_connection_keep(merge.connection, linitial(position));
	return outcome;
}
