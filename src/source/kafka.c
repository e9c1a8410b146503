/*
 * kafka.c
 *		Takes the messages of a Kafka topic.
 *
 * A turn notes where each partition ends, and merges the partitions up to there
 * by event time: it waits for one that has messages on their way, so that a
 * fast partition cannot make a slow one's events late.  The offsets are saved
 * in the turn's transaction.
 *
 * A poller keeps its client, and messages read ahead, from turn to turn.  They
 * are used only if the last turn here ended at the position that is now saved;
 * after any failure reading starts afresh from the saved offsets.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "common/int.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "storage/ipc.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "batch/guard.h"
#include "catalog/rejects.h"
#include "catalog/stream.h"
#include "compat.h"
#include "shared/shared.h"
#include "source/kafka.h"
#include "source/payload.h"
#include "source/slots.h"
#include "json/inserter.h"

#define FETCH_WAIT_MS 50
#define PATIENCE_US (30 * USECS_PER_SEC)
#define MIN_BUFFER_ROWS 256

typedef struct Message
{
	Payload payload;  /* without data for a tombstone */
	ErrorData *error; /* why it is not JSON */
	int64 time;		  /* the least possible if it has none that counts */
} Message;

typedef struct Partition
{
	int number;
	int64 next;	   /* the offset to save, or -1 before the first turn */
	int64 fetched; /* the offset after the buffer, or -1 if it has not been started */
	int64 end;	   /* for this turn */

	MemoryContext buffer_context;
	Message *buffer;
	int count;
	int taken;
} Partition;

typedef struct Consumer
{
	int64 source_id;
	MemoryContext context;
	KafkaClient *client;
	List *partitions;
	char *offsets; /* as the last turn saved them; NULL while one runs, or if it failed */
} Consumer;

typedef struct Merge
{
	Source *source;
	Consumer *consumer;
	JsonClock *clock; /* NULL if the order of partitions does not matter */
	int64 latest;	  /* a later time is an outlier's, which must not hold its partition back */
	int64 tombstones;
	int64 expired;

	Partition *filling;
	MemoryContext scratch;
	Payload *piece;
	int count;
} Merge;

static const KafkaMethods *kafka;
static List *consumers; /* in TopMemoryContext */

static void
close_consumer(Consumer *consumer)
{
	consumers = list_delete_ptr(consumers, consumer);
	if (consumer->client)
		kafka->close(consumer->client);
	MemoryContextDelete(consumer->context);
}

/* The library's threads must not run on while exit() takes OpenSSL apart. */
static void
close_consumers(int code, Datum arg)
{
	while (consumers != NIL)
		close_consumer(linitial(consumers));
}

void
weir_kafka_sweep(void)
{
	for (int i = list_length(consumers) - 1; i >= 0; i--)
	{
		Consumer *consumer = list_nth(consumers, i);
		SourceSlot slot;

		if (!consumer->offsets || !weir_slot_read(consumer->source_id, &slot) ||
			slot.poller != MyProcPid)
			close_consumer(consumer);
	}
}

static Partition *
partition_of(Consumer *consumer, int number)
{
	MemoryContext caller;
	Partition *partition;
	ListCell *cell;

	foreach(cell, consumer->partitions)
		if (((Partition *) lfirst(cell))->number == number)
			return lfirst(cell);
	caller = MemoryContextSwitchTo(consumer->context);
	partition = palloc(sizeof(Partition));
	*partition = (Partition){.number = number, .next = -1, .fetched = -1};
	partition->buffer_context =
		AllocSetContextCreate(consumer->context, "Weir Kafka messages", ALLOCSET_DEFAULT_SIZES);
	consumer->partitions = lappend(consumer->partitions, partition);
	MemoryContextSwitchTo(caller);
	return partition;
}

static Consumer *
open_consumer(const Source *source, const char *offsets)
{
	MemoryContext context =
		AllocSetContextCreate(TopMemoryContext, "Weir Kafka consumer", ALLOCSET_SMALL_SIZES);
	Consumer *consumer = MemoryContextAllocZero(context, sizeof(Consumer));
	MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);
	char *rest = NULL;

	consumer->source_id = source->id;
	consumer->context = context;
	consumers = lappend(consumers, consumer);
	MemoryContextSwitchTo(caller);

	for (char *item = strtok_r(pstrdup(offsets), " ", &rest); item;
		 item = strtok_r(NULL, " ", &rest))
	{
		char *colon = strchr(item, ':');

		if (!colon)
			ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED), errmsg("stored offsets are damaged"));
		*colon = '\0';
		partition_of(consumer, pg_strtoint32(item))->next = pg_strtoint64(colon + 1);
	}
	consumer->client = kafka->open(weir_kafka_settings(source), source->channel);
	return consumer;
}

static Consumer *
consumer_of(const Source *source, const char *offsets)
{
	ListCell *cell;

	if (!kafka)
	{
		kafka = weir_kafka_load();
		before_shmem_exit(close_consumers, 0);
	}
	foreach(cell, consumers)
	{
		Consumer *consumer = lfirst(cell);

		if (consumer->source_id != source->id)
			continue;
		if (consumer->offsets && strcmp(consumer->offsets, offsets) == 0)
		{
			pfree(consumer->offsets);
			consumer->offsets = NULL;
			return consumer;
		}
		close_consumer(consumer);
		break;
	}
	return open_consumer(source, offsets);
}

static void
start_partition(Merge *merge, Partition *partition, int64 oldest)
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
	partition->fetched = partition->next = Max(partition->next, oldest);
	kafka->start(merge->consumer->client, partition->number, partition->next);
}

/* Finds the partitions, new ones too, and where they end. */
static void
survey(Merge *merge)
{
	const Source *source = merge->source;
	Consumer *consumer = merge->consumer;
	int existing = kafka->count_partitions(consumer->client);
	List *numbers = NIL;
	int64 *oldest = NULL;
	int64 *ends;
	ListCell *cell;

	foreach(cell, source->partitions)
		(void) partition_of(consumer, pg_strtoint32(lfirst(cell)));
	for (int i = 0; source->partitions == NIL && i < existing; i++)
		(void) partition_of(consumer, i);
	foreach(cell, consumer->partitions)
	{
		numbers = lappend_int(numbers, ((Partition *) lfirst(cell))->number);
		if (llast_int(numbers) >= existing)
			ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
					errmsg("Kafka topic \"%s\" has no partition %d", source->channel,
						   llast_int(numbers)));
	}

	ends = kafka->offsets(consumer->client, numbers, true);
	foreach(cell, consumer->partitions)
	{
		Partition *partition = lfirst(cell);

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
		oldest = oldest ? oldest : kafka->offsets(consumer->client, numbers, false);
		start_partition(merge, partition, oldest[foreach_current_index(cell)]);
	}
}

static void
decode_message(const Merge *merge, Message *message)
{
	Payload *payload = &message->payload;
	int64 time;

	if (payload->is_raw)
	{
		char *text = pg_any_to_server(payload->text.data, payload->text.len, PG_UTF8);

		if (text != payload->text.data)
			payload->text =
				WEIR_SLICE(MemoryContextStrdup(merge->filling->buffer_context, text), strlen(text));
		payload->is_raw = false;
	}
	if (merge->clock && weir_json_time(merge->clock, payload->text, &time) && time <= merge->latest)
		message->time = time;
}

static void
decode_messages(void *arg, int first, int count)
{
	Merge *merge = arg;
	MemoryContext caller = MemoryContextSwitchTo(merge->scratch);

	for (int i = first; i < first + count; i++)
	{
		MemoryContextReset(merge->scratch);
		if (merge->filling->buffer[i].payload.text.data)
			decode_message(merge, &merge->filling->buffer[i]);
	}
	MemoryContextSwitchTo(caller);
}

/* A reject is recorded when its offset is passed; bad JSON is found again then. */
static void
note_error(void *arg, int row, ErrorData *error)
{
	Message *message = &((Merge *) arg)->filling->buffer[row];

	if (message->payload.is_raw)
		message->error = error;
}

/* Reads ahead in a partition whose buffer is used up.  False if its offset has expired. */
static bool
fill_buffer(Merge *merge, Partition *partition)
{
	static const GuardMethods decoding = {.attempt = decode_messages, .reject = note_error};
	int npartitions = list_length(merge->consumer->partitions);
	int capacity = Max(MIN_BUFFER_ROWS, SOURCE_PIECE_ROWS / npartitions);
	TimestampTz deadline = GetCurrentTimestamp() + PATIENCE_US;
	MemoryContext caller = MemoryContextSwitchTo(partition->buffer_context);
	KafkaFetch fetch = KAFKA_NOTHING;
	Size bytes = 0;

	MemoryContextReset(partition->buffer_context);
	partition->buffer = palloc(capacity * sizeof(Message));
	partition->count = partition->taken = 0;
	while (fetch != KAFKA_OUT_OF_RANGE && partition->fetched < partition->end &&
		   partition->count < capacity && bytes < SOURCE_PIECE_BYTES / npartitions)
	{
		int64 offset;
		Slice value;

		CHECK_FOR_INTERRUPTS();
		fetch = kafka->fetch(merge->consumer->client, partition->number, FETCH_WAIT_MS, &offset,
							 &value);
		if (fetch == KAFKA_NOTHING && GetCurrentTimestamp() > deadline)
			ereport(ERROR, errcode(ERRCODE_CONNECTION_FAILURE),
					errmsg("partition %d of Kafka topic \"%s\" does not deliver its messages",
						   partition->number, merge->source->channel));
		if (fetch == KAFKA_END)
			partition->fetched = Max(partition->fetched, offset);
		if (fetch != KAFKA_MESSAGE)
			continue;
		if (value.data)
		{
			char *copy = memcpy(palloc(value.len + 1), value.data, value.len);

			copy[value.len] = '\0';
			value.data = copy;
		}
		partition->buffer[partition->count++] =
			(Message){.payload = {.text = value,
								  .is_raw = true,
								  .partition = partition->number,
								  .offset = offset},
					  .time = PG_INT64_MIN};
		partition->fetched = offset + 1;
		bytes += value.len;
	}
	if (partition->count == 0)
		partition->next = partition->fetched;
	merge->filling = partition;
	weir_guard_rows(&decoding, merge, partition->count);
	MemoryContextSwitchTo(caller);
	return fetch != KAFKA_OUT_OF_RANGE;
}

static void
write_piece(Merge *merge)
{
	weir_payloads_write(merge->source, merge->piece, merge->count);
	merge->count = 0;
}

static void
take_message(Merge *merge, Partition *partition)
{
	Message *message = &partition->buffer[partition->taken++];

	partition->next =
		partition->taken < partition->count ? message->payload.offset + 1 : partition->fetched;
	if (!message->payload.text.data)
		merge->tombstones++;
	else if (message->error)
		weir_payload_reject(merge->source, &message->payload, message->error);
	else
		merge->piece[merge->count++] = message->payload;
	if (merge->count == SOURCE_PIECE_ROWS)
		write_piece(merge);
}

/* The partition whose next message is earliest, or one that must be read to know; or NULL. */
static Partition *
next_partition(const Consumer *consumer)
{
	Partition *first = NULL;
	ListCell *cell;

	foreach(cell, consumer->partitions)
	{
		Partition *partition = lfirst(cell);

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

/* Sets *usable to false if the consumer must start afresh. */
static TurnOutcome
merge_partitions(Merge *merge, bool *usable)
{
	TurnPace pace = {.began = GetCurrentTimestamp()};
	Partition *partition;
	bool took = false;

	while (*usable && (partition = next_partition(merge->consumer)) != NULL)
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
		*usable = fill_buffer(merge, partition);
	}
	write_piece(merge);
	return *usable ? TURN_DONE : TURN_HELD;
}

static char *
format_offsets(const Consumer *consumer)
{
	StringInfoData text;
	ListCell *cell;

	initStringInfo(&text);
	foreach(cell, consumer->partitions)
	{
		const Partition *partition = lfirst(cell);

		appendStringInfo(&text, "%s%d:%lld", text.len > 0 ? " " : "", partition->number,
						 (long long) partition->next);
	}
	return text.data;
}

static void
set_clock(Merge *merge)
{
	const StreamOptions *options = weir_stream_options(merge->source->stream);

	merge->latest = PG_INT64_MAX - 1;
	if (list_length(merge->consumer->partitions) == 1 || !options->time ||
		options->time == options->arrival)
		return;
	merge->clock = weir_json_clock(merge->source->stream, options->time);
	if (options->max_ahead != WEIR_OFF && options->time_type == TIMESTAMPTZOID &&
		pg_add_s64_overflow(weir_clock_now(), options->max_ahead, &merge->latest))
		merge->latest = PG_INT64_MAX - 1;
}

TurnOutcome
weir_kafka_turn(Source *source, void *arg)
{
	bool resumed = list_length(source->position) > KAFKA_EXPIRED;
	const char *saved = resumed ? list_nth(source->position, KAFKA_OFFSETS) : "";
	Merge merge = {.source = source,
				   .consumer = consumer_of(source, saved),
				   .piece = palloc(SOURCE_PIECE_ROWS * sizeof(Payload))};
	bool usable = true;
	TurnOutcome outcome;
	char *offsets;

	if (resumed)
	{
		merge.tombstones = pg_strtoint64(list_nth(source->position, KAFKA_TOMBSTONES));
		merge.expired = pg_strtoint64(list_nth(source->position, KAFKA_EXPIRED));
	}
	merge.scratch =
		AllocSetContextCreate(CurrentMemoryContext, "Weir Kafka parsing", ALLOCSET_DEFAULT_SIZES);
	survey(&merge);
	set_clock(&merge);
	outcome = merge_partitions(&merge, &usable);

	offsets = format_offsets(merge.consumer);
	if (strcmp(offsets, saved) != 0)
	{
		weir_turn_hold(source);
		source->position = list_make3(offsets, psprintf("%lld", (long long) merge.tombstones),
									  psprintf("%lld", (long long) merge.expired));
	}
	if (usable)
		merge.consumer->offsets = MemoryContextStrdup(merge.consumer->context, offsets);
	return outcome;
}
