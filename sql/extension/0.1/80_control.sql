
CREATE FUNCTION weir.flush(relation regclass DEFAULT NULL, timeout interval DEFAULT '1 minute')
	RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'weir_flush';
COMMENT ON FUNCTION weir.flush IS
	'Waits until all that was committed before has reached a view or stream, or by default all of them';

CREATE FUNCTION weir.pause(view regclass) RETURNS void
	LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'weir_pause';
COMMENT ON FUNCTION weir.pause IS 'Halts a continuous view; its events are kept for it';

CREATE FUNCTION weir.resume(view regclass) RETURNS void
	LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'weir_resume';
COMMENT ON FUNCTION weir.resume IS 'Lets a paused or stopped continuous view go on';

CREATE FUNCTION weir.explain(view regclass) RETURNS SETOF text
	LANGUAGE c STRICT ROWS 10 AS 'MODULE_PATHNAME', 'weir_explain';
COMMENT ON FUNCTION weir.explain IS
	'Shows the operators of a continuous view, with their rows, time and state';

-- The status views call the next three, which tell only what the caller may know.
CREATE FUNCTION weir_internal.view_status(
	OUT view regclass, OUT status text, OUT backlog bigint, OUT lag interval,
	OUT backfill double precision, OUT state_bytes bigint, OUT rejected bigint, OUT steps bigint,
	OUT waiting_for text, OUT error text, OUT pid integer) RETURNS SETOF record
	LANGUAGE c ROWS 50 AS 'MODULE_PATHNAME', 'weir_view_status';

CREATE FUNCTION weir_internal.view_text(view regclass) RETURNS text
	LANGUAGE c STRICT STABLE AS 'MODULE_PATHNAME', 'weir_view_text';

-- Of a relation's rejects, 1 shows that they exist, 2 also their messages, 3 also their events.
CREATE FUNCTION weir_internal.clearance(relation regclass) RETURNS integer
	LANGUAGE c STRICT STABLE AS 'MODULE_PATHNAME', 'weir_clearance';

CREATE VIEW weir.views AS
	SELECT s.*, weir_internal.view_text(s.view) AS definition FROM weir_internal.view_status() s;
COMMENT ON VIEW weir.views IS 'Each continuous view, and whether it is keeping up';

CREATE VIEW weir.rejects WITH (security_barrier) AS
	SELECT at, relation, reason,
		   CASE WHEN weir_internal.clearance(relation) >= 2 THEN message END AS message,
		   CASE WHEN weir_internal.clearance(relation) >= 3 THEN event END AS event
	FROM weir_internal.rejects
	WHERE weir_internal.clearance(relation) >= 1;
COMMENT ON VIEW weir.rejects IS 'Events that a stream or view did not take, and why';

GRANT SELECT ON weir.views, weir.rejects TO PUBLIC;
