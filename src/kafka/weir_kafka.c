/*
 * weir_kafka.c
 *		The calls to librdkafka, in a module of their own so that Weir does not need it.
 *
 * The library runs threads, and PostgreSQL is not thread-safe.  No callback
 * here runs in those threads, as logging is off and errors are collected by
 * rd_kafka_poll(); and the library starts them with all signals blocked.
 *
 * Partitions are read one by one from given offsets, with no consumer group:
 * Weir keeps the offsets, and decides which partition to read next.
 */
#include "postgres.h"

#include <librdkafka/rdkafka.h>

#include "fmgr.h"
#include "miscadmin.h"
#include "storage/fd.h"
#include "utils/memutils.h"
#include "utils/wait_event.h"

#include "source/kafka_client.h"

PG_MODULE_MAGIC;

/* A request cannot be cancelled, and DROP DATABASE waits five seconds for a worker. */
#define REQUEST_MS 3000

/* A call that can be taken up again waits a second at a time, this often. */
#define SLICE_MS 1000
#define MOST_SLICES 30

#define ERROR_BYTES 400

/* Earlier versions repeat their nonce in SCRAM, which Kafka 4 no longer overlooks. */
#define SCRAM_MENDED 0x02060100
#define SCRAM_FAULT "librdkafka before 2.6.1 cannot log in to Kafka 4 by SCRAM"

struct KafkaClient
{
	rd_kafka_t *handle;
	rd_kafka_topic_t *topic;
	rd_kafka_message_t *message; /* the last one fetched */
	List *started;				 /* partitions, in TopMemoryContext like the struct */
	bool has_scram_fault;
	bool login_failed;

	/* What the library has reported since the last request, which only says that it timed out. */
	char trouble[ERROR_BYTES];
};

static void
note_trouble(rd_kafka_t *handle, int code, const char *reason, void *opaque)
{
	KafkaClient *client = opaque;

	/* The lost connection that follows says less. */
	if (code != RD_KAFKA_RESP_ERR__ALL_BROKERS_DOWN && !client->login_failed)
		strlcpy(client->trouble, reason, sizeof(client->trouble));
	client->login_failed |= code == RD_KAFKA_RESP_ERR__AUTHENTICATION;
}

static void
check_result(KafkaClient *client, rd_kafka_resp_err_t code)
{
	(void) rd_kafka_poll(client->handle, 0);
	if (code != RD_KAFKA_RESP_ERR_NO_ERROR)
	{
		const char *topic = rd_kafka_topic_name(client->topic);
		const char *reason = client->trouble[0] ? client->trouble : rd_kafka_err2str(code);

		/* A broker's text is in no known encoding. */
		for (char *c = client->trouble; *c; c++)
			if (IS_HIGHBIT_SET(*c))
				*c = '?';
		if (client->login_failed && client->has_scram_fault)
			reason = psprintf(SCRAM_FAULT ": %s", reason);
		ereport(ERROR, errcode(ERRCODE_CONNECTION_FAILURE),
				rd_kafka_type(client->handle) == RD_KAFKA_PRODUCER
					? errmsg("could not write to Kafka topic \"%s\": %s", topic, reason)
					: errmsg("could not read Kafka topic \"%s\": %s", topic, reason));
	}
	client->trouble[0] = '\0';
	client->login_failed = false;
}

/* For the calls of a transaction.  Returns whether to make the call again. */
static bool
must_repeat(KafkaClient *client, rd_kafka_error_t *error, int *slices)
{
	rd_kafka_resp_err_t code = rd_kafka_error_code(error);
	bool repeats;

	if (error == NULL)
		return false;
	repeats = rd_kafka_error_is_retriable(error) && slices != NULL && ++*slices < MOST_SLICES;
	(void) rd_kafka_poll(client->handle, repeats ? SLICE_MS / 10 : 0);
	if (!repeats)
		strlcpy(client->trouble, rd_kafka_error_string(error), sizeof(client->trouble));
	rd_kafka_error_destroy(error);
	if (!repeats)
		check_result(client, code);
	CHECK_FOR_INTERRUPTS();
	return repeats;
}

/* The last that is given, or "". */
static char *
find_setting(const List *settings, const char *prefix)
{
	for (int i = list_length(settings) - 2; i >= 0; i -= 2)
		if (strncmp(list_nth(settings, i), prefix, strlen(prefix)) == 0)
			return list_nth(settings, i + 1);
	return "";
}

static bool
has_scram_fault(const List *settings)
{
	return rd_kafka_version() < SCRAM_MENDED &&
		   strstr(find_setting(settings, "sasl.mechanism"), "SCRAM") != NULL;
}

/*
 * Given a chain of certificates as text, the library sends only the first.  It
 * sends all that are in a file.  That holds no secret, and goes with the transaction.
 */
static List *
with_certificates_in_file(const List *settings, File *file)
{
	List *changed = list_copy(settings);

	for (int i = 0; i + 1 < list_length(changed); i += 2)
	{
		char *chain = list_nth(changed, i + 1);
		int len = (int) strlen(chain);

		if (strcmp(list_nth(changed, i), "ssl.certificate.pem") != 0)
			continue;
		*file = OpenTemporaryFile(false);
		if (FileWrite(*file, chain, len, 0, WAIT_EVENT_BUFFILE_WRITE) != len)
			ereport(ERROR, errcode_for_file_access(),
					errmsg("could not write to file \"%s\": %m", FilePathName(*file)));
		lfirst(list_nth_cell(changed, i)) = "ssl.certificate.location";
		lfirst(list_nth_cell(changed, i + 1)) = FilePathName(*file);
	}
	return changed;
}

static rd_kafka_conf_t *
configure(const List *settings)
{
	rd_kafka_conf_t *conf = rd_kafka_conf_new();
	char reason[ERROR_BYTES];

	for (int i = 0; i + 1 < list_length(settings); i += 2)
		if (rd_kafka_conf_set(conf, list_nth(settings, i), list_nth(settings, i + 1), reason,
							  sizeof(reason)) != RD_KAFKA_CONF_OK)
		{
			rd_kafka_conf_destroy(conf);
			ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("invalid Kafka setting: %s", reason));
		}
	return conf;
}

static void
check_settings(const List *settings)
{
	rd_kafka_conf_destroy(configure(settings));
	if (has_scram_fault(settings))
		ereport(WARNING, errcode(ERRCODE_WARNING), errmsg(SCRAM_FAULT),
				errdetail("This server has version %s.", rd_kafka_version_str()),
				errhint("Install a later one, or use PLAIN with \"sasl_ssl\"."));
}

static void
close_client(KafkaClient *client)
{
	ListCell *cell;

	if (client->message)
		rd_kafka_message_destroy(client->message);
	foreach(cell, client->started)
		(void) rd_kafka_consume_stop(client->topic, lfirst_int(cell));
	if (client->handle && rd_kafka_type(client->handle) == RD_KAFKA_PRODUCER)
		(void) rd_kafka_purge(client->handle, RD_KAFKA_PURGE_F_QUEUE | RD_KAFKA_PURGE_F_INFLIGHT);
	if (client->topic)
		rd_kafka_topic_destroy(client->topic);
	if (client->handle)
		rd_kafka_destroy(client->handle);
	list_free(client->started);
	pfree(client);
}

static KafkaClient *
open_client(const List *settings, const char *topic)
{
	File certificates = -1;
	rd_kafka_conf_t *conf = configure(with_certificates_in_file(settings, &certificates));
	bool produces = find_setting(settings, "transactional.id")[0] != '\0';
	KafkaClient *client = MemoryContextAllocZero(TopMemoryContext, sizeof(KafkaClient));
	char reason[ERROR_BYTES];

	rd_kafka_conf_set_log_cb(conf, NULL);
	rd_kafka_conf_set_error_cb(conf, note_trouble);
	rd_kafka_conf_set_opaque(conf, client);
	client->has_scram_fault = has_scram_fault(settings);
	client->handle = rd_kafka_new(produces ? RD_KAFKA_PRODUCER : RD_KAFKA_CONSUMER, conf, reason,
								  sizeof(reason));
	if (!client->handle)
		rd_kafka_conf_destroy(conf);
	else if (!(client->topic = rd_kafka_topic_new(client->handle, topic, NULL)))
		strlcpy(reason, rd_kafka_err2str(rd_kafka_last_error()), sizeof(reason));
	if (!client->topic)
	{
		close_client(client);
		ereport(ERROR, errcode(ERRCODE_CONNECTION_FAILURE),
				errmsg("could not create a Kafka client: %s", reason));
	}
	if (certificates >= 0)
		FileClose(certificates);
	return client;
}

static int
count_partitions(KafkaClient *client)
{
	const struct rd_kafka_metadata *metadata;
	rd_kafka_resp_err_t code = RD_KAFKA_RESP_ERR__UNKNOWN_TOPIC;
	int count = 0;

	check_result(client,
				 rd_kafka_metadata(client->handle, false, client->topic, &metadata, REQUEST_MS));
	if (metadata->topic_cnt == 1)
	{
		code = metadata->topics[0].err;
		count = metadata->topics[0].partition_cnt;
	}
	rd_kafka_metadata_destroy(metadata);
	check_result(client, code);
	return count;
}

static int64 *
query_offsets(KafkaClient *client, const List *partitions, bool end)
{
	int count = list_length(partitions);
	int64 *offsets = palloc(count * sizeof(int64));
	const char *topic = rd_kafka_topic_name(client->topic);
	rd_kafka_topic_partition_list_t *list = rd_kafka_topic_partition_list_new(count);
	rd_kafka_resp_err_t code;

	/* In the protocol, these two offsets are also the times that stand for the two ends. */
	for (int i = 0; i < count; i++)
		rd_kafka_topic_partition_list_add(list, topic, list_nth_int(partitions, i))->offset =
			end ? RD_KAFKA_OFFSET_END : RD_KAFKA_OFFSET_BEGINNING;
	code = rd_kafka_offsets_for_times(client->handle, list, REQUEST_MS);
	for (int i = 0; i < count && code == RD_KAFKA_RESP_ERR_NO_ERROR; i++)
	{
		const rd_kafka_topic_partition_t *answer =
			rd_kafka_topic_partition_list_find(list, topic, list_nth_int(partitions, i));

		offsets[i] = answer->offset;
		code = answer->err || answer->offset >= 0 ? answer->err : RD_KAFKA_RESP_ERR__NO_OFFSET;
	}
	rd_kafka_topic_partition_list_destroy(list);
	check_result(client, code);
	return offsets;
}

static void
start_partition(KafkaClient *client, int partition, int64 offset)
{
	MemoryContext caller;

	if (rd_kafka_consume_start(client->topic, partition, offset) != 0)
		check_result(client, rd_kafka_last_error());
	caller = MemoryContextSwitchTo(TopMemoryContext);
	client->started = lappend_int(client->started, partition);
	MemoryContextSwitchTo(caller);
}

static Slice
copy_bytes(const void *data, size_t len)
{
	return data ? WEIR_SLICE(memcpy(palloc(len), data, len), len) : WEIR_SLICE(NULL, 0);
}

static List *
copy_headers(const rd_kafka_message_t *message)
{
	rd_kafka_headers_t *headers;
	List *copies = NIL;
	const char *name;
	const void *value;
	size_t len;

	if (rd_kafka_message_headers(message, &headers) != RD_KAFKA_RESP_ERR_NO_ERROR)
		return NIL;
	while (rd_kafka_header_get_all(headers, list_length(copies), &name, &value, &len) ==
		   RD_KAFKA_RESP_ERR_NO_ERROR)
	{
		KafkaHeader *copy = palloc(sizeof(KafkaHeader));

		*copy = (KafkaHeader){pstrdup(name), copy_bytes(value, len)};
		copies = lappend(copies, copy);
	}
	return copies;
}

static KafkaFetch
fetch_message(KafkaClient *client, int partition, int wait_ms, KafkaMessage *copy)
{
	rd_kafka_message_t *message;

	if (client->message)
		rd_kafka_message_destroy(client->message);
	message = client->message = rd_kafka_consume(client->topic, partition, wait_ms);
	if (!message)
	{
		if (rd_kafka_last_error() != RD_KAFKA_RESP_ERR__TIMED_OUT)
			check_result(client, rd_kafka_last_error());
		return KAFKA_NOTHING;
	}

	copy->offset = message->offset;
	if (message->err == RD_KAFKA_RESP_ERR__PARTITION_EOF)
		return KAFKA_END;
	if (message->err == RD_KAFKA_RESP_ERR__AUTO_OFFSET_RESET)
		return KAFKA_OUT_OF_RANGE;
	if (message->err != RD_KAFKA_RESP_ERR_NO_ERROR)
		check_result(client, message->err);
	copy->partition = partition;
	copy->unix_ms = rd_kafka_message_timestamp(message, NULL);
	copy->key = copy_bytes(message->key, message->key_len);
	copy->value = copy_bytes(message->payload, message->len);
	copy->headers = copy_headers(message);
	return KAFKA_MESSAGE;
}

/* A group's offset must be of some partition.  The receipt's is the topic's first. */
static rd_kafka_topic_partition_list_t *
receipt_list(const KafkaClient *client)
{
	rd_kafka_topic_partition_list_t *list = rd_kafka_topic_partition_list_new(1);

	(void) rd_kafka_topic_partition_list_add(list, rd_kafka_topic_name(client->topic), 0);
	return list;
}

static KafkaReceipt
fetch_receipt(KafkaClient *client)
{
	rd_kafka_resp_err_t code = RD_KAFKA_RESP_ERR__TIMED_OUT;
	char label[NAMEDATALEN] = "";
	int64 number = -1;

	for (int waited = 0; code == RD_KAFKA_RESP_ERR__TIMED_OUT && waited < MOST_SLICES * SLICE_MS;
		 waited += REQUEST_MS)
	{
		rd_kafka_topic_partition_list_t *list;

		CHECK_FOR_INTERRUPTS();
		list = receipt_list(client);
		code = rd_kafka_committed(client->handle, list, REQUEST_MS);
		code = code ? code : list->elems[0].err;
		number = list->elems[0].offset;
		if (!code && list->elems[0].metadata != NULL)
			memcpy(label, list->elems[0].metadata,
				   Min(list->elems[0].metadata_size, sizeof(label) - 1));
		rd_kafka_topic_partition_list_destroy(list);
	}
	check_result(client, code);
	return (KafkaReceipt){number, pstrdup(label)};
}

static void
take_over(KafkaClient *client)
{
	int slices = 0;

	while (must_repeat(client, rd_kafka_init_transactions(client->handle, SLICE_MS), &slices))
		;
}

static void
begin_transaction(KafkaClient *client)
{
	(void) must_repeat(client, rd_kafka_begin_transaction(client->handle), NULL);
}

static void
produce_message(KafkaClient *client, Slice key, Slice value)
{
	if (rd_kafka_produce(client->topic, key.data ? RD_KAFKA_PARTITION_UA : 0, RD_KAFKA_MSG_F_COPY,
						 unconstify(char *, value.data), value.len, key.data, key.len, NULL) != 0)
		check_result(client, rd_kafka_last_error());
}

static rd_kafka_error_t *
send_receipt(KafkaClient *client, const char *group, KafkaReceipt receipt)
{
	rd_kafka_consumer_group_metadata_t *metadata = rd_kafka_consumer_group_metadata_new(group);
	rd_kafka_topic_partition_list_t *list = receipt_list(client);
	rd_kafka_error_t *error;

	/* The list frees this. */
	list->elems[0].metadata = strdup(receipt.label);
	list->elems[0].metadata_size = list->elems[0].metadata ? strlen(receipt.label) : 0;
	list->elems[0].offset = receipt.number;
	error = list->elems[0].metadata
				? rd_kafka_send_offsets_to_transaction(client->handle, list, metadata, REQUEST_MS)
				: rd_kafka_error_new(RD_KAFKA_RESP_ERR__CRIT_SYS_RESOURCE, "out of memory");
	rd_kafka_topic_partition_list_destroy(list);
	rd_kafka_consumer_group_metadata_destroy(metadata);
	return error;
}

static void
commit_transaction(KafkaClient *client, const char *group, KafkaReceipt receipt)
{
	int slices = 0;

	while (must_repeat(client, send_receipt(client, group, receipt), &slices))
		;
	while (must_repeat(client, rd_kafka_commit_transaction(client->handle, SLICE_MS), &slices))
		;
}

const KafkaMethods *
weir_kafka_methods(void)
{
	static const KafkaMethods methods = {.check = check_settings,
										 .open = open_client,
										 .close = close_client,
										 .count_partitions = count_partitions,
										 .offsets = query_offsets,
										 .start = start_partition,
										 .fetch = fetch_message,
										 .receipt = fetch_receipt,
										 .take_over = take_over,
										 .begin = begin_transaction,
										 .produce = produce_message,
										 .commit = commit_transaction};

	return &methods;
}
