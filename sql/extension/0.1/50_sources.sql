
-- What each source is, and how far it has got.  A turn that takes events rewrites its row.
CREATE TABLE weir_internal.sources (
	id bigint PRIMARY KEY,
	stream regclass NOT NULL,
	log bigint NOT NULL,
	owner regrole NOT NULL,
	every_us bigint NOT NULL,
	events bigint NOT NULL,
	kind text NOT NULL,
	settings text[] NOT NULL,
	identity text[] NOT NULL,
	partitions text[] NOT NULL,
	position text[] NOT NULL,
	channel text,
	relation regclass,
	cursor_column text,
	overlap text,
	brokers text,
	config jsonb
) WITH (fillfactor = 30);

-- A dropped role would be dumped as a number, which may be another role's where it is restored.
SELECT pg_catalog.pg_extension_config_dump('weir_internal.sources',
	'WHERE owner::pg_catalog.oid IN (SELECT oid FROM pg_catalog.pg_roles)');

CREATE FUNCTION weir_internal.source_restored() RETURNS trigger
	LANGUAGE c AS 'MODULE_PATHNAME', 'weir_source_restored';
REVOKE ALL ON FUNCTION weir_internal.source_restored FROM PUBLIC;
CREATE TRIGGER restored AFTER INSERT ON weir_internal.sources
	FOR EACH STATEMENT EXECUTE FUNCTION weir_internal.source_restored();
ALTER TABLE weir_internal.sources ENABLE ALWAYS TRIGGER restored;

-- Notifications that wait for their stream, and hashes of the polled rows that may be read again.
CREATE TABLE weir_internal.source_chunks (
	source bigint,
	number bigint,
	label text,
	data bytea NOT NULL,
	PRIMARY KEY (source, number)
);
SELECT pg_catalog.pg_extension_config_dump('weir_internal.source_chunks', '');
CREATE TRIGGER restored AFTER INSERT ON weir_internal.source_chunks
	FOR EACH STATEMENT EXECUTE FUNCTION weir_internal.source_restored();
ALTER TABLE weir_internal.source_chunks ENABLE ALWAYS TRIGGER restored;

CREATE FUNCTION weir.listen(stream regclass, channel text) RETURNS bigint
	LANGUAGE c AS 'MODULE_PATHNAME', 'weir_listen';
COMMENT ON FUNCTION weir.listen IS
	'Feeds a stream with the JSON payloads of a NOTIFY channel; returns the source''s id';

CREATE FUNCTION weir.poll(stream regclass, source regclass, cursor_column text DEFAULT NULL,
						  every interval DEFAULT '1 second', overlap text DEFAULT NULL)
	RETURNS bigint LANGUAGE c AS 'MODULE_PATHNAME', 'weir_poll';
COMMENT ON FUNCTION weir.poll IS
	'Feeds a stream with the new rows of a table, view or foreign table; returns the source''s id';

CREATE FUNCTION weir.kafka(stream regclass, brokers text, topic text,
						   partitions integer[] DEFAULT NULL, config jsonb DEFAULT '{}')
	RETURNS bigint LANGUAGE c AS 'MODULE_PATHNAME', 'weir_kafka';
COMMENT ON FUNCTION weir.kafka IS
	'Feeds a stream with the JSON messages of a Kafka topic; returns the source''s id';
REVOKE ALL ON FUNCTION weir.kafka FROM PUBLIC;

CREATE FUNCTION weir.drop_source(id bigint) RETURNS void
	LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'weir_drop_source';
COMMENT ON FUNCTION weir.drop_source IS 'Removes a source; the events that it wrote stay';

CREATE FUNCTION weir_internal.list_sources(
	OUT id bigint, OUT stream regclass, OUT kind text, OUT status text, OUT events bigint,
	OUT error text, OUT owner regrole, OUT channel text, OUT relation regclass,
	OUT cursor_column text, OUT every interval, OUT "position" text, OUT busy_since timestamptz,
	OUT tombstones bigint, OUT expired bigint)
	RETURNS SETOF record LANGUAGE c ROWS 10 AS 'MODULE_PATHNAME', 'weir_sources';

CREATE VIEW weir.sources AS SELECT * FROM weir_internal.list_sources();
COMMENT ON VIEW weir.sources IS 'The sources that the current role may see, and how they are doing';
GRANT SELECT ON weir.sources TO PUBLIC;
