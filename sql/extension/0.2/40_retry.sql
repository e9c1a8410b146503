
-- See RetryKit.  NULL in a reject that cannot be offered again.
ALTER TABLE weir_internal.rejects
	ADD COLUMN taker bigint,
	ADD COLUMN route bytea,
	ADD COLUMN payload bytea;
ALTER TABLE weir_internal.progress ADD COLUMN retrying boolean NOT NULL DEFAULT false;

CREATE FUNCTION weir.retry(relation regclass) RETURNS bigint
	LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'weir_retry';
COMMENT ON FUNCTION weir.retry IS
	'Offers the errors in weir.rejects to their view or stream again; returns how many';
