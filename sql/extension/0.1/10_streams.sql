
CREATE FUNCTION weir_internal.stream_handler() RETURNS fdw_handler
	LANGUAGE c AS 'MODULE_PATHNAME', 'weir_stream_handler';
CREATE FUNCTION weir_internal.stream_validator(text[], oid) RETURNS void
	LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'weir_stream_validator';

CREATE FOREIGN DATA WRAPPER weir
	HANDLER weir_internal.stream_handler VALIDATOR weir_internal.stream_validator;
CREATE SERVER weir FOREIGN DATA WRAPPER weir;
COMMENT ON SERVER weir IS 'A foreign table on this server is a stream';
GRANT USAGE ON FOREIGN SERVER weir TO PUBLIC;

-- One row a stream or feed; see LogInfo.  It is rewritten often, so pages are left mostly empty.
CREATE TABLE weir_internal.logs (
	id bigint PRIMARY KEY,
	reader bigint NOT NULL,
	first_entry bigint NOT NULL,
	last_entry bigint NOT NULL,
	events bigint NOT NULL,
	bytes bigint NOT NULL,
	late bigint NOT NULL,
	outliers bigint NOT NULL,
	watermark bigint NOT NULL,
	newest bigint NOT NULL,
	gone_events bigint NOT NULL,
	gone_bytes bigint NOT NULL,
	gone_newest bigint NOT NULL,
	position bigint NOT NULL,
	all_timelines bigint NOT NULL,
	timelines bigint NOT NULL,
	slowest bigint NOT NULL,
	arrival timestamptz NOT NULL,
	active timestamptz NOT NULL,
	relation regclass NOT NULL,
	restored boolean NOT NULL,
	columns text[] NOT NULL,
	defaults bytea[] NOT NULL
) WITH (fillfactor = 30);
CREATE INDEX logs_by_relation ON weir_internal.logs (relation);
SELECT pg_catalog.pg_extension_config_dump('weir_internal.logs', '');

-- The batches of all logs; see StoredBatch.  NULL stands for a field's usual value.
CREATE TABLE weir_internal.batches (
	queue bigint,
	number bigint,
	ticket bigint,
	log bigint NOT NULL,
	nrows bigint,
	width bigint,
	bytes bigint,
	start bigint,
	least_time bigint,
	greatest_time bigint,
	lag bigint,
	watermark bigint,
	position bigint,
	all_timelines bigint,
	newest bigint,
	events_before bigint,
	bytes_before bigint,
	arrival timestamptz,
	marks bytea,
	moves bytea,
	data bytea,
	PRIMARY KEY (queue, number, ticket)
);
ALTER TABLE weir_internal.batches
	ALTER marks SET STORAGE EXTERNAL,
	ALTER moves SET STORAGE EXTERNAL,
	ALTER data SET STORAGE EXTERNAL;
SELECT pg_catalog.pg_extension_config_dump('weir_internal.batches', '');

-- The watermark of each value of a timeline column; see Timeline.
CREATE TABLE weir_internal.timelines (
	log bigint,
	hash bigint,
	serial bigint,
	watermark bigint NOT NULL,
	newest bigint NOT NULL,
	active timestamptz NOT NULL,
	moved timestamptz NOT NULL,
	due timestamptz NOT NULL,
	idle boolean NOT NULL,
	value bytea NOT NULL,
	PRIMARY KEY (log, hash, serial)
);
CREATE INDEX timelines_by_watermark ON weir_internal.timelines (log, idle, watermark);
CREATE INDEX timelines_by_due ON weir_internal.timelines (log, idle, due);
SELECT pg_catalog.pg_extension_config_dump('weir_internal.timelines', '');

CREATE FUNCTION weir_internal.log_restored() RETURNS trigger
	LANGUAGE c AS 'MODULE_PATHNAME', 'weir_log_restored';
CREATE FUNCTION weir_internal.batch_restored() RETURNS trigger
	LANGUAGE c AS 'MODULE_PATHNAME', 'weir_batch_restored';
REVOKE ALL ON FUNCTION weir_internal.log_restored, weir_internal.batch_restored FROM PUBLIC;
CREATE TRIGGER restored BEFORE INSERT ON weir_internal.logs
	FOR EACH ROW EXECUTE FUNCTION weir_internal.log_restored();
CREATE TRIGGER restored BEFORE INSERT ON weir_internal.batches
	FOR EACH ROW EXECUTE FUNCTION weir_internal.batch_restored();
ALTER TABLE weir_internal.logs ENABLE ALWAYS TRIGGER restored;
ALTER TABLE weir_internal.batches ENABLE ALWAYS TRIGGER restored;

CREATE FUNCTION weir.advance(stream regclass, up_to timestamptz DEFAULT pg_catalog.now())
	RETURNS void LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'weir_advance_timestamptz';
CREATE FUNCTION weir.advance(stream regclass, up_to bigint)
	RETURNS void LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'weir_advance_bigint';
CREATE FUNCTION weir.advance(stream regclass, up_to text)
	RETURNS void LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'weir_advance_text';
COMMENT ON FUNCTION weir.advance(regclass, timestamptz) IS
	'Moves the watermark of a stream, and of all its timelines, forward to a time';
COMMENT ON FUNCTION weir.advance(regclass, bigint) IS
	'Moves the watermark of a stream with integer time forward';
COMMENT ON FUNCTION weir.advance(regclass, text) IS
	'Moves the watermark of a stream forward to a time that is read as its time column would';

CREATE FUNCTION weir.watermark(stream regclass) RETURNS timestamptz
	LANGUAGE c STRICT STABLE PARALLEL RESTRICTED AS 'MODULE_PATHNAME', 'weir_watermark';
CREATE FUNCTION weir.watermark_int(stream regclass) RETURNS bigint
	LANGUAGE c STRICT STABLE PARALLEL RESTRICTED AS 'MODULE_PATHNAME', 'weir_watermark_int';
COMMENT ON FUNCTION weir.watermark IS 'The watermark of a stream, or NULL if it has none yet';
COMMENT ON FUNCTION weir.watermark_int IS
	'The watermark of a stream with integer time, or NULL if it has none yet';

CREATE FUNCTION weir_internal.stream_status(
	OUT stream regclass, OUT events bigint, OUT late bigint, OUT outliers bigint,
	OUT watermark timestamptz, OUT watermark_int bigint,
	OUT retained_events bigint, OUT retained_bytes bigint, OUT last_event timestamptz)
	RETURNS SETOF record LANGUAGE c ROWS 10 AS 'MODULE_PATHNAME', 'weir_stream_status';
CREATE VIEW weir.streams WITH (security_barrier) AS SELECT * FROM weir_internal.stream_status();
COMMENT ON VIEW weir.streams IS 'Counts and watermarks of the streams that you may read';
GRANT SELECT ON weir.streams TO PUBLIC;
