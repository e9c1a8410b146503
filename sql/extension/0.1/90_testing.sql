
-- Stops the clock of this database at a time, or lets it run again if given NULL.
CREATE FUNCTION weir_internal.set_clock(at timestamptz) RETURNS void
	LANGUAGE c AS 'MODULE_PATHNAME', 'weir_test_set_clock';

-- Has processes of this database fail ('error'), exit ('die', once) or 'wait' at a named point.
CREATE FUNCTION weir_internal.arm(point name, action text) RETURNS void
	LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'weir_test_arm';

CREATE FUNCTION weir_internal.disarm(point name) RETURNS void
	LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'weir_test_disarm';

CREATE FUNCTION weir_internal.reached(point name) RETURNS boolean
	LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'weir_test_reached';

-- Returns once a process has reached the point.
CREATE FUNCTION weir_internal.await(point name) RETURNS void
	LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'weir_test_await';

REVOKE ALL ON FUNCTION weir_internal.set_clock, weir_internal.arm, weir_internal.disarm,
	weir_internal.reached, weir_internal.await FROM PUBLIC;
