/*
 * config.h
 *		Loads the optional modules, and decides how Kafka's client is set up.
 */
#ifndef WEIR_SOURCE_KAFKA_CONFIG_H
#define WEIR_SOURCE_KAFKA_CONFIG_H

#include "source/avro_module.h"
#include "source/definition.h"
#include "source/kafka_client.h"

/* These raise an error if Weir was built without the module. */
extern const KafkaMethods *weir_kafka_load(void);
extern const AvroMethods *weir_avro_load(void);

/* For a new source or sink: refuses a config that is not allowed, and tells what it may not do. */
extern void weir_kafka_check_config(const Source *source);

/* Names and values in turn.  The role must be the source's, as files may be read. */
extern List *weir_kafka_consumer_settings(const Source *source);
extern List *weir_kafka_producer_settings(const Source *sink);

/* A sink's transactional.id, and the group that has its receipts. */
extern char *weir_kafka_sink_name(const Source *sink);

/* "user:password" for the schema registry, or NULL. */
extern char *weir_kafka_registry_login(const Source *source);

#endif
