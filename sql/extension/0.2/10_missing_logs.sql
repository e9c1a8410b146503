CREATE FUNCTION weir_internal.logs_deleted() RETURNS trigger
	LANGUAGE c AS 'MODULE_PATHNAME', 'weir_logs_deleted';
REVOKE ALL ON FUNCTION weir_internal.logs_deleted FROM PUBLIC;
CREATE TRIGGER deleted AFTER DELETE OR TRUNCATE ON weir_internal.logs
	FOR EACH STATEMENT EXECUTE FUNCTION weir_internal.logs_deleted();
ALTER TABLE weir_internal.logs ENABLE ALWAYS TRIGGER deleted;

