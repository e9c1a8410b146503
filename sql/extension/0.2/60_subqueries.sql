
-- The planner calls this with the number of rows that a scalar subquery has.
CREATE FUNCTION weir_internal.one_row(bigint) RETURNS boolean
AS 'MODULE_PATHNAME', 'weir_one_row' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
