
CREATE FUNCTION weir.definition(relation regclass) RETURNS text
	LANGUAGE c STRICT STABLE
	SET search_path = '' SET DateStyle = 'ISO' SET IntervalStyle = 'postgres' SET TimeZone = 'UTC'
	SET extra_float_digits = 3 SET bytea_output = 'hex' SET quote_all_identifiers = off
	AS 'MODULE_PATHNAME', 'weir_definition';
COMMENT ON FUNCTION weir.definition IS 'The statement that makes a stream or a continuous view';

CREATE FUNCTION weir_internal.view_options(view regclass) RETURNS jsonb
	LANGUAGE c STRICT STABLE AS 'MODULE_PATHNAME', 'weir_view_options';

CREATE OR REPLACE VIEW weir.views AS
	SELECT s.*, weir_internal.view_text(s.view) AS definition,
		   weir_internal.view_options(s.view) AS options
	FROM weir_internal.view_status() s;
