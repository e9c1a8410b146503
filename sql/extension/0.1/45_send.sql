
CREATE FUNCTION weir.send(stream regclass, events jsonb) RETURNS bigint
	LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'weir_send_jsonb';
COMMENT ON FUNCTION weir.send(regclass, jsonb) IS
	'Writes a JSON object, or each object of an array, to a stream; returns the count';

CREATE FUNCTION weir.send(stream regclass, events json) RETURNS bigint
	LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'weir_send_text';
COMMENT ON FUNCTION weir.send(regclass, json) IS
	'Writes a JSON object, or each object of an array, to a stream; returns the count';

-- Also what a quoted literal resolves to.
CREATE FUNCTION weir.send(stream regclass, events text) RETURNS bigint
	LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'weir_send_text';
COMMENT ON FUNCTION weir.send(regclass, text) IS
	'Writes a JSON object, or each object of an array, to a stream; returns the count';
