/*
 * kafka_config.c
 *		Loads the Kafka module, and decides how its client is set up.
 *
 * librdkafka can be told to load plugins and engines, to run kinit through a
 * shell, and to use any key file that the server can read.  So a user's config
 * may hold only the keys listed here, and no SASL mechanism that runs code.
 */
#include "postgres.h"

#include <unistd.h>

#include "fmgr.h"
#include "miscadmin.h"

#include "compat.h"
#include "source/kafka.h"

static const char *const allowed_keys[] = {"broker.address.family",
										   "check.crcs",
										   "client.id",
										   "client.rack",
										   "enable.ssl.certificate.verification",
										   "fetch.max.bytes",
										   "max.partition.fetch.bytes",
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

static const char *const base_settings[][2] = {
	{"client.id", "weir"},
	{"sasl.mechanism", "PLAIN"},
	{"isolation.level", "read_committed"},
	{"allow.auto.create.topics", "false"},

	/* Weir keeps the offsets, and must hear of gaps and of offsets that hold no message. */
	{"enable.auto.commit", "false"},
	{"enable.auto.offset.store", "false"},
	{"auto.offset.reset", "error"},
	{"enable.partition.eof", "true"},

	/* A broker answers in order, so each request of a turn waits behind a fetch. */
	{"fetch.wait.max.ms", "50"},
	{"fetch.error.backoff.ms", "50"},
	{"socket.nagle.disable", "true"},

	/* For each partition. */
	{"queued.max.messages.kbytes", "8192"}};

const KafkaMethods *
weir_kafka_load(void)
{
	static const KafkaMethods *methods;
	char *path;

	if (methods)
		return methods;
	path = psprintf("%s/weir_kafka%s", pkglib_path, DLSUFFIX);
	if (access(path, F_OK) != 0)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("Weir was built without Kafka support"),
				errhint("Install librdkafka's development package, and build Weir again."));
	methods = ((const KafkaMethods *(*) (void) ) load_external_function(path, "weir_kafka_methods",
																		true, NULL))();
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

static char *
setting_value(const char *key, JsonbValue *value)
{
	Jsonb *json;

	if (value->type == jbvString)
		return pnstrdup(value->val.string.val, value->val.string.len);
	if (value->type != jbvNumeric && value->type != jbvBool)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("Kafka setting \"%s\" must be a string, a number or a boolean", key));
	json = JsonbValueToJsonb(value);
	return JsonbToCString(NULL, &json->root, (int) VARSIZE(json));
}

static List *
add_setting(List *settings, const char *key, const char *value)
{
	return lappend(lappend(settings, pstrdup(key)), pstrdup(value));
}

static List *
add_user_setting(List *settings, const char *key, const char *value)
{
	if (!is_listed(allowed_keys, key))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("Kafka setting \"%s\" is not allowed", key),
				errhint("These are: %s.", join_list(allowed_keys)));
	if (strstr(key, "sasl.mechanism") && !is_listed(allowed_mechanisms, value))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("SASL mechanism \"%s\" is not allowed", value),
				errhint("These are: %s.", join_list(allowed_mechanisms)));
	return add_setting(settings, key, value);
}

List *
weir_kafka_settings(const Source *source)
{
	List *settings = add_setting(NIL, "bootstrap.servers", source->brokers);
	JsonbIterator *iterator;
	JsonbIteratorToken token;
	JsonbValue item;

	if (!JB_ROOT_IS_OBJECT(source->config))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("config must be a JSON object"));
	for (int i = 0; i < lengthof(base_settings); i++)
		settings = add_setting(settings, base_settings[i][0], base_settings[i][1]);

	iterator = JsonbIteratorInit(&source->config->root);
	while ((token = JsonbIteratorNext(&iterator, &item, true)) != WJB_DONE)
	{
		char *key;

		if (token != WJB_KEY)
			continue;
		key = pnstrdup(item.val.string.val, item.val.string.len);
		(void) JsonbIteratorNext(&iterator, &item, true);
		settings = add_user_setting(settings, key, setting_value(key, &item));
	}
	return settings;
}

void
weir_kafka_warn_unused(const List *settings)
{
	int first = 2 * (1 + lengthof(base_settings)); /* of the user's */
	const char *protocol = "plaintext";
	bool has_sasl;
	bool has_tls;

	for (int i = first; i < list_length(settings); i += 2)
		if (strcmp(list_nth(settings, i), "security.protocol") == 0)
			protocol = list_nth(settings, i + 1);
	has_sasl = pg_strncasecmp(protocol, "sasl_", strlen("sasl_")) == 0;
	has_tls = pg_strcasecmp(protocol + (has_sasl ? strlen("sasl_") : 0), "ssl") == 0;
	for (int i = first; i < list_length(settings); i += 2)
	{
		const char *key = list_nth(settings, i);

		if ((strstr(key, "sasl.") && !has_sasl) || (strstr(key, "ssl.") && !has_tls))
			ereport(
				WARNING, errcode(ERRCODE_WARNING),
				errmsg("Kafka setting \"%s\" has no effect with protocol \"%s\"", key, protocol),
				errhint("Set \"security.protocol\", for example to \"sasl_ssl\"."));
	}
}
