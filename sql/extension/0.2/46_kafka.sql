
ALTER TABLE weir_internal.sources ADD format text, ADD registry text, ADD envelope text;

-- The function of 0.1 stays, and its privilege is checked for this one too.  A call that names
-- none of the new arguments is not ambiguous, because PostgreSQL prefers text to varchar.
CREATE FUNCTION weir.kafka(stream regclass, brokers text, topic varchar,
						   partitions integer[] DEFAULT NULL, config jsonb DEFAULT '{}',
						   format text DEFAULT 'json', registry text DEFAULT NULL,
						   envelope text DEFAULT NULL)
	RETURNS bigint LANGUAGE c AS 'MODULE_PATHNAME', 'weir_kafka';
COMMENT ON FUNCTION weir.kafka(regclass, text, varchar, integer[], jsonb, text, text, text) IS
	'Feeds a stream or a table with the messages of a Kafka topic; returns the source''s id';

CREATE FUNCTION weir.kafka_sink(view regclass, brokers text, topic text,
								key_columns text[] DEFAULT NULL, config jsonb DEFAULT '{}')
	RETURNS bigint LANGUAGE c AS 'MODULE_PATHNAME', 'weir_kafka_sink';
COMMENT ON FUNCTION weir.kafka_sink IS
	'Sends a continuous view''s rows, and then its changes, to a Kafka topic; returns the sink''s id';
REVOKE ALL ON FUNCTION weir.kafka_sink FROM PUBLIC;

CREATE FUNCTION weir.alter_kafka(id bigint, brokers text DEFAULT NULL, config jsonb DEFAULT NULL,
								 registry text DEFAULT NULL)
	RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'weir_alter_kafka';
COMMENT ON FUNCTION weir.alter_kafka IS
	'Gives a Kafka source or sink other addresses or settings; it goes on from where it is';
REVOKE ALL ON FUNCTION weir.alter_kafka FROM PUBLIC;

-- To compress a sink's messages by pglz takes longer than to make and send them.
DO $$
BEGIN
	ALTER TABLE weir_internal.source_chunks ALTER data SET COMPRESSION lz4;
EXCEPTION WHEN feature_not_supported THEN
	ALTER TABLE weir_internal.source_chunks ALTER data SET STORAGE EXTERNAL;
END $$;
