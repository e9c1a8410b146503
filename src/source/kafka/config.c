/*
 * config.c
 *		Loads the optional modules, and decides how Kafka's client is set up.
 *
 * librdkafka can be told to load plugins and engines, to run kinit through a
 * shell, and to use any key file that the server can read.  So a user's config
 * may hold only the keys listed here, and no SASL mechanism that runs code.
 *
 * The config is stored in a table, which pg_read_all_data may read as it may user
 * mappings.  A secret can stay out of it: the value {"file": PATH} is read whenever
 * it is needed, if the role may read the server's files.
 */
#include "postgres.h"

#include <unistd.h>

#include "catalog/pg_authid.h"
#include "fmgr.h"
#include "miscadmin.h"
#include "storage/fd.h"
#include "utils/acl.h"

#include "compat.h"
#include "source/kafka/config.h"
#include "json/reader.h"

#define REGISTRY_LOGIN "basic.auth.user.info"
#define MOST_FILE_BYTES (1024 * 1024)

static const char *const allowed_keys[] = {REGISTRY_LOGIN,
										   "broker.address.family",
										   "check.crcs",
										   "client.id",
										   "client.rack",
										   "compression.type",
										   "enable.ssl.certificate.verification",
										   "fetch.max.bytes",
										   "max.partition.fetch.bytes",
										   "message.max.bytes",
										   "sasl.mechanism",
										   "sasl.mechanisms",
										   "sasl.password",
										   "sasl.username",
										   "security.protocol",
										   "ssl.ca.location",
										   "ssl.ca.pem",
										   "ssl.certificate.pem",
										   "ssl.endpoint.identification.algorithm",
										   "ssl.key.password",
										   "ssl.key.pem",
										   NULL};

static const char *const allowed_mechanisms[] = {"PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", NULL};

static const char *const secret_keys[] = {REGISTRY_LOGIN, "sasl.password", "ssl.key.password",
										  "ssl.key.pem", NULL};

static const char *const producer_keys[] = {"compression.type", NULL};
static const char *const consumer_keys[] = {"check.crcs", "client.rack", "fetch.max.bytes",
											"max.partition.fetch.bytes", NULL};

static const char *const base_settings[][2] = {{"client.id", "weir"},
											   {"sasl.mechanism", "PLAIN"},
											   {"allow.auto.create.topics", "false"},
											   {"socket.nagle.disable", "true"},
											   {NULL}};

static const char *const consumer_settings[][2] = {
	{"isolation.level", "read_committed"},

	/* Weir keeps the offsets, and must hear of gaps and of offsets that hold no message. */
	{"enable.auto.commit", "false"},
	{"enable.auto.offset.store", "false"},
	{"auto.offset.reset", "error"},
	{"enable.partition.eof", "true"},

	/* A broker answers in order, so each request of a turn waits behind a fetch. */
	{"fetch.wait.max.ms", "50"},
	{"fetch.error.backoff.ms", "50"},

	/* For each partition. */
	{"queued.max.messages.kbytes", "8192"},
	{NULL}};

static const char *const producer_settings[][2] = {
	/* Java's, so that a key has the partition that other producers would give it. */
	{"partitioner", "murmur2_random"},

	/* A transaction is queued whole, and limited by its bytes. */
	{"queue.buffering.max.messages", "10000000"},
	{NULL}};

/* Returns the module's function NAME_methods. */
static void *
load_module(const char *name, const char *feature, const char *libraries)
{
	char *path = psprintf("%s/%s%s", pkglib_path, name, DLSUFFIX);

	if (access(path, F_OK) != 0)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("Weir was built without %s support", feature),
				errhint("Install the headers of %s, and build Weir again.", libraries));
	return load_external_function(path, psprintf("%s_methods", name), true, NULL);
}

const KafkaMethods *
weir_kafka_load(void)
{
	static const KafkaMethods *methods;

	if (methods == NULL)
		methods =
			((const KafkaMethods *(*) (void) ) load_module("weir_kafka", "Kafka", "librdkafka"))();
	return methods;
}

const AvroMethods *
weir_avro_load(void)
{
	static const AvroMethods *methods;

	if (methods == NULL)
		methods = ((const AvroMethods *(*) (void) ) load_module("weir_avro", "Avro",
																"libavro and libcurl"))();
	return methods;
}

static bool
is_listed(const char *const *list, const char *text)
{
	for (; *list; list++)
		if (strcmp(*list, text) == 0)
			return true;
	return false;
}

static char *
join_list(const char *const *list)
{
	StringInfoData text;

	initStringInfo(&text);
	for (; *list; list++)
		appendStringInfo(&text, "%s%s", text.len > 0 ? ", " : "", *list);
	return text.data;
}

/* Without the line ends at its end. */
static char *
read_file(const char *path)
{
	char *text = palloc(MOST_FILE_BYTES + 1);
	FILE *file;
	size_t len;

	if (!has_privs_of_role(GetUserId(), ROLE_PG_READ_SERVER_FILES))
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("permission denied to read a Kafka setting from a file"),
				errdetail("That takes the privileges of the role \"pg_read_server_files\"."));
	file = AllocateFile(path, PG_BINARY_R);
	len = file ? fread(text, 1, MOST_FILE_BYTES, file) : 0;
	if (file == NULL || ferror(file))
		ereport(ERROR, errcode_for_file_access(), errmsg("could not read file \"%s\": %m", path));
	FreeFile(file);
	if (len == MOST_FILE_BYTES)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("file \"%s\" is too large for a Kafka setting", path));
	while (len > 0 && (text[len - 1] == '\n' || text[len - 1] == '\r'))
		len--;
	text[len] = '\0';
	return repalloc(text, len + 1);
}

static JsonbValue *
member(JsonbContainer *object, const char *key)
{
	return getKeyJsonValueFromContainer(object, key, (int) strlen(key), NULL);
}

/* NULL if the config has no such key. */
static char *
user_value(const Source *source, const char *key)
{
	JsonbValue *value = member(&source->config->root, key);
	JsonbValue *path;

	if (value == NULL)
		return NULL;
	if (value->type == jbvString)
		return pnstrdup(value->val.string.val, value->val.string.len);
	if (value->type == jbvNumeric || value->type == jbvBool)
		return JsonbToCString(NULL, &JsonbValueToJsonb(value)->root, 0);
	if (value->type != jbvBinary || !JsonContainerIsObject(value->val.binary.data) ||
		JsonContainerSize(value->val.binary.data) != 1 ||
		(path = member(value->val.binary.data, "file")) == NULL || path->type != jbvString)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("Kafka setting \"%s\" must be a string, a number or a boolean", key),
				errhint("To read it from a file, give {\"file\": \"PATH\"}."));
	return read_file(pnstrdup(path->val.string.val, path->val.string.len));
}

/* Raises an error if one is not allowed. */
static List *
user_keys(const Source *source)
{
	JsonbValue config;
	JsonObject object;
	List *keys = NIL;

	if (!JB_ROOT_IS_OBJECT(source->config))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("config must be a JSON object"));
	JsonbToJsonbValue(source->config, &config);
	object = weir_json_members(&config);
	for (int i = 0; i < object.nmembers; i++)
	{
		char *key = pnstrdup(object.members[i].key.data, object.members[i].key.len);

		if (!is_listed(allowed_keys, key))
			ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("Kafka setting \"%s\" is not allowed", key),
					errhint("These are: %s.", join_list(allowed_keys)));
		keys = lappend(keys, key);
	}
	return keys;
}

static const char *
protocol_of(const Source *source)
{
	const char *protocol = user_value(source, "security.protocol");

	return protocol ? protocol : "plaintext";
}

static bool
uses_sasl(const char *protocol)
{
	return pg_strncasecmp(protocol, "sasl_", strlen("sasl_")) == 0;
}

static bool
uses_tls(const char *protocol)
{
	return pg_strcasecmp(protocol, "ssl") == 0 || pg_strcasecmp(protocol, "sasl_ssl") == 0;
}

static List *
add_setting(List *settings, const char *key, const char *value)
{
	return lappend(lappend(settings, pstrdup(key)), pstrdup(value));
}

static List *
add_settings(List *settings, const char *const (*more)[2])
{
	for (; (*more)[0] != NULL; more++)
		settings = add_setting(settings, (*more)[0], (*more)[1]);
	return settings;
}

static List *
client_settings(const Source *source, const char *const (*own)[2])
{
	List *keys = user_keys(source);
	List *settings = add_setting(NIL, "bootstrap.servers", source->brokers);
	ListCell *cell;

	settings = add_settings(add_settings(settings, base_settings), own);

	/* Before version 2.0 the library would not check the broker's name unless told to. */
	if (uses_tls(protocol_of(source)))
		settings = add_setting(settings, "ssl.endpoint.identification.algorithm", "https");
	foreach(cell, keys)
	{
		const char *key = lfirst(cell);
		const char *value = user_value(source, key);

		if (strstr(key, "sasl.mechanism") && !is_listed(allowed_mechanisms, value))
			ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("SASL mechanism \"%s\" is not allowed", value),
					errhint("These are: %s.", join_list(allowed_mechanisms)));
		if (strcmp(key, REGISTRY_LOGIN) != 0)
			settings = add_setting(settings, key, value);
	}
	return settings;
}

char *
weir_kafka_sink_name(const Source *sink)
{
	return psprintf("weir-%lld", (long long) sink->id);
}

List *
weir_kafka_consumer_settings(const Source *source)
{
	List *settings = client_settings(source, consumer_settings);

	if (source->kind == SOURCE_KAFKA_SINK)
		settings = add_setting(settings, "group.id", weir_kafka_sink_name(source));
	return settings;
}

List *
weir_kafka_producer_settings(const Source *sink)
{
	return add_setting(client_settings(sink, producer_settings), "transactional.id",
					   weir_kafka_sink_name(sink));
}

char *
weir_kafka_registry_login(const Source *source)
{
	return user_value(source, REGISTRY_LOGIN);
}

static void
review_setting(const Source *source, const char *key)
{
	const char *protocol = protocol_of(source);
	bool is_sink = source->kind == SOURCE_KAFKA_SINK;

	if (is_listed(is_sink ? consumer_keys : producer_keys, key) ||
		(strcmp(key, REGISTRY_LOGIN) == 0 && source->registry == NULL))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				is_sink ? errmsg("Kafka setting \"%s\" does not apply to a sink", key)
						: errmsg("Kafka setting \"%s\" does not apply to this source", key));
	if ((strstr(key, "sasl.") && !uses_sasl(protocol)) ||
		(strstr(key, "ssl.") && !uses_tls(protocol)))
		ereport(WARNING, errcode(ERRCODE_WARNING),
				errmsg("Kafka setting \"%s\" has no effect with protocol \"%s\"", key, protocol),
				errhint("Set \"security.protocol\", for example to \"sasl_ssl\"."));
	if (is_listed(secret_keys, key) && member(&source->config->root, key)->type != jbvBinary)
		ereport(NOTICE, errmsg("Kafka setting \"%s\" is stored in the database", key),
				errdetail("It is in dumps, and members of pg_read_all_data can read it."),
				errhint("To keep it out, give it as {\"file\": \"PATH\"}."));
}

void
weir_kafka_check_config(const Source *source)
{
	List *keys = user_keys(source);
	ListCell *cell;

	weir_kafka_load()->check(weir_kafka_consumer_settings(source));
	foreach(cell, keys)
		review_setting(source, lfirst(cell));
}
