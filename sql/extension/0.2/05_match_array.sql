
-- PostgreSQL leaves out the word VARIADIC when it prints a call of a window function, so a dump
-- has weir.match(pattern, ARRAY[...]).  The variadic form has taken the signature with boolean[].
CREATE FUNCTION weir.match(pattern text, conditions anyarray) RETURNS bigint
	LANGUAGE c WINDOW IMMUTABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'weir_match';
COMMENT ON FUNCTION weir.match(text, anyarray) IS 'The same with the conditions in an array';
