
-- How far each view has got.  Every step rewrites its row, so pages are left mostly empty.
CREATE TABLE weir_internal.progress (
	id bigint PRIMARY KEY,
	relation regclass NOT NULL,
	fingerprint bigint NOT NULL,
	paused boolean NOT NULL,
	stopped text,
	stopped_sqlstate integer NOT NULL,
	steps bigint NOT NULL,
	rejected bigint NOT NULL,
	notified bigint NOT NULL,
	journal_first bigint NOT NULL,
	journal_last bigint NOT NULL,
	cold_entries bigint NOT NULL,
	filenode oid NOT NULL,
	inputs bigint[] NOT NULL,	-- log, entry, row and beginning of each input in turn
	watermark bigint NOT NULL,
	position bigint NOT NULL,
	adopt boolean NOT NULL,
	kept_column integer NOT NULL,
	kept_below bigint NOT NULL
) WITH (fillfactor = 30);
CREATE INDEX progress_by_relation ON weir_internal.progress (relation);
SELECT pg_catalog.pg_extension_config_dump('weir_internal.progress', '');

CREATE FUNCTION weir_internal.progress_restored() RETURNS trigger
	LANGUAGE c AS 'MODULE_PATHNAME', 'weir_progress_restored';
REVOKE ALL ON FUNCTION weir_internal.progress_restored FROM PUBLIC;
CREATE TRIGGER restored BEFORE INSERT ON weir_internal.progress
	FOR EACH ROW EXECUTE FUNCTION weir_internal.progress_restored();
ALTER TABLE weir_internal.progress ENABLE ALWAYS TRIGGER restored;

CREATE TABLE weir_internal.rejects (
	id bigint PRIMARY KEY,
	at timestamptz NOT NULL,
	relation regclass NOT NULL,
	reason text NOT NULL,
	message text,
	event jsonb
);
CREATE INDEX rejects_by_relation ON weir_internal.rejects (relation);
SELECT pg_catalog.pg_extension_config_dump('weir_internal.rejects', '');
