
CREATE FUNCTION weir.describe(view regclass, OUT name name, OUT role text, OUT combine text)
	RETURNS SETOF record
	LANGUAGE c STRICT ROWS 10 AS 'MODULE_PATHNAME', 'weir_describe';
COMMENT ON FUNCTION weir.describe IS
	'Says which columns of a continuous view are its time, its keys and its measures';
