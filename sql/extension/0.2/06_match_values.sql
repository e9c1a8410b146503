
CREATE FUNCTION weir.match_values(value anyelement, pattern text, VARIADIC conditions boolean[])
	RETURNS anyarray
	LANGUAGE c WINDOW IMMUTABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'weir_match_values';
COMMENT ON FUNCTION weir.match_values(anyelement, text, boolean[])
	IS 'The values in the rows of the longest match that ends at the current row, within the frame';

-- The form in which a dump has the call.  With anyarray the conditions would need the value's type.
CREATE FUNCTION weir.match_values(value anyelement, pattern text, conditions anycompatiblearray)
	RETURNS anyarray
	LANGUAGE c WINDOW IMMUTABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'weir_match_values';
COMMENT ON FUNCTION weir.match_values(anyelement, text, anycompatiblearray)
	IS 'The same with the conditions in an array';

CREATE FUNCTION weir.match_values(value anyelement, pattern text) RETURNS anyarray
	LANGUAGE c WINDOW IMMUTABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'weir_match_values';
COMMENT ON FUNCTION weir.match_values(anyelement, text)
	IS 'The same for a pattern that has only dots and no letters';
