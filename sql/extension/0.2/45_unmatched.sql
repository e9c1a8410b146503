
ALTER TABLE weir_internal.sources ADD unmatched bigint NOT NULL DEFAULT 0;

-- A view of the user's may depend on weir.sources, so that is replaced and not dropped.
ALTER FUNCTION weir_internal.list_sources RENAME TO former_list_sources;
CREATE FUNCTION weir_internal.list_sources(
	OUT id bigint, OUT stream regclass, OUT kind text, OUT status text, OUT events bigint,
	OUT error text, OUT owner regrole, OUT channel text, OUT relation regclass,
	OUT cursor_column text, OUT every interval, OUT "position" text, OUT busy_since timestamptz,
	OUT tombstones bigint, OUT expired bigint, OUT unmatched bigint, OUT unsent bigint)
	RETURNS SETOF record LANGUAGE c ROWS 10 AS 'MODULE_PATHNAME', 'weir_sources';
CREATE OR REPLACE VIEW weir.sources AS SELECT * FROM weir_internal.list_sources();
DROP FUNCTION weir_internal.former_list_sources;
