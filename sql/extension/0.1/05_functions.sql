-- Windows.  Those of a date have timestamps as their origin and bounds.

CREATE FUNCTION weir.tumble(ts timestamptz, size interval, origin timestamptz DEFAULT 'epoch')
RETURNS TABLE (window_start timestamptz, window_end timestamptz)
AS 'MODULE_PATHNAME', 'weir_tumble' LANGUAGE c IMMUTABLE PARALLEL SAFE ROWS 1;
COMMENT ON FUNCTION weir.tumble(timestamptz, interval, timestamptz)
IS 'The tumbling window that holds a time';

CREATE FUNCTION weir.tumble(ts timestamp, size interval, origin timestamp DEFAULT 'epoch')
RETURNS TABLE (window_start timestamp, window_end timestamp)
AS 'MODULE_PATHNAME', 'weir_tumble' LANGUAGE c IMMUTABLE PARALLEL SAFE ROWS 1;
COMMENT ON FUNCTION weir.tumble(timestamp, interval, timestamp)
IS 'The tumbling window that holds a time';

CREATE FUNCTION weir.tumble(ts date, size interval, origin timestamp DEFAULT 'epoch')
RETURNS TABLE (window_start timestamp, window_end timestamp)
AS 'MODULE_PATHNAME', 'weir_tumble' LANGUAGE c IMMUTABLE PARALLEL SAFE ROWS 1;
COMMENT ON FUNCTION weir.tumble(date, interval, timestamp)
IS 'The tumbling window that holds a time';

CREATE FUNCTION weir.tumble(ts bigint, size bigint, origin bigint DEFAULT 0)
RETURNS TABLE (window_start bigint, window_end bigint)
AS 'MODULE_PATHNAME', 'weir_tumble' LANGUAGE c IMMUTABLE PARALLEL SAFE ROWS 1;
COMMENT ON FUNCTION weir.tumble(bigint, bigint, bigint)
IS 'The tumbling window that holds a time';

CREATE FUNCTION weir.hop(ts timestamptz, size interval, slide interval, origin timestamptz DEFAULT 'epoch')
RETURNS TABLE (window_start timestamptz, window_end timestamptz)
AS 'MODULE_PATHNAME', 'weir_hop' LANGUAGE c IMMUTABLE PARALLEL SAFE ROWS 5;
COMMENT ON FUNCTION weir.hop(timestamptz, interval, interval, timestamptz)
IS 'The hopping windows that hold a time';

CREATE FUNCTION weir.hop(ts timestamp, size interval, slide interval, origin timestamp DEFAULT 'epoch')
RETURNS TABLE (window_start timestamp, window_end timestamp)
AS 'MODULE_PATHNAME', 'weir_hop' LANGUAGE c IMMUTABLE PARALLEL SAFE ROWS 5;
COMMENT ON FUNCTION weir.hop(timestamp, interval, interval, timestamp)
IS 'The hopping windows that hold a time';

CREATE FUNCTION weir.hop(ts date, size interval, slide interval, origin timestamp DEFAULT 'epoch')
RETURNS TABLE (window_start timestamp, window_end timestamp)
AS 'MODULE_PATHNAME', 'weir_hop' LANGUAGE c IMMUTABLE PARALLEL SAFE ROWS 5;
COMMENT ON FUNCTION weir.hop(date, interval, interval, timestamp)
IS 'The hopping windows that hold a time';

CREATE FUNCTION weir.hop(ts bigint, size bigint, slide bigint, origin bigint DEFAULT 0)
RETURNS TABLE (window_start bigint, window_end bigint)
AS 'MODULE_PATHNAME', 'weir_hop' LANGUAGE c IMMUTABLE PARALLEL SAFE ROWS 5;
COMMENT ON FUNCTION weir.hop(bigint, bigint, bigint, bigint)
IS 'The hopping windows that hold a time';

CREATE FUNCTION weir.session(ts timestamptz, gap interval)
RETURNS TABLE (window_start timestamptz, window_end timestamptz)
AS 'MODULE_PATHNAME', 'weir_session' LANGUAGE c IMMUTABLE PARALLEL SAFE ROWS 1;
COMMENT ON FUNCTION weir.session(timestamptz, interval)
IS 'The session of an event, for GROUP BY in a continuous view';

CREATE FUNCTION weir.session(ts timestamp, gap interval)
RETURNS TABLE (window_start timestamp, window_end timestamp)
AS 'MODULE_PATHNAME', 'weir_session' LANGUAGE c IMMUTABLE PARALLEL SAFE ROWS 1;
COMMENT ON FUNCTION weir.session(timestamp, interval)
IS 'The session of an event, for GROUP BY in a continuous view';

CREATE FUNCTION weir.session(ts date, gap interval)
RETURNS TABLE (window_start timestamp, window_end timestamp)
AS 'MODULE_PATHNAME', 'weir_session' LANGUAGE c IMMUTABLE PARALLEL SAFE ROWS 1;
COMMENT ON FUNCTION weir.session(date, interval)
IS 'The session of an event, for GROUP BY in a continuous view';

CREATE FUNCTION weir.session(ts bigint, gap bigint)
RETURNS TABLE (window_start bigint, window_end bigint)
AS 'MODULE_PATHNAME', 'weir_session' LANGUAGE c IMMUTABLE PARALLEL SAFE ROWS 1;
COMMENT ON FUNCTION weir.session(bigint, bigint)
IS 'The session of an event, for GROUP BY in a continuous view';

-- The planner puts these in place of weir.tumble(), so a view's owner must be able to run them.

CREATE FUNCTION weir_internal.window_bound(ts timestamptz, slide bigint, origin bigint, shift bigint)
RETURNS timestamptz
AS 'MODULE_PATHNAME', 'weir_window_bound' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;

CREATE FUNCTION weir_internal.window_bound(ts timestamp, slide bigint, origin bigint, shift bigint)
RETURNS timestamp
AS 'MODULE_PATHNAME', 'weir_window_bound' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;

CREATE FUNCTION weir_internal.window_bound(ts bigint, slide bigint, origin bigint, shift bigint)
RETURNS bigint
AS 'MODULE_PATHNAME', 'weir_window_bound' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;

-- weir.first() and weir.last().  No SQL can call a function that takes "internal".

CREATE FUNCTION weir_internal.first_step(internal, anyelement, anycompatible) RETURNS internal
AS 'MODULE_PATHNAME', 'weir_first_step' LANGUAGE c IMMUTABLE PARALLEL SAFE;

CREATE FUNCTION weir_internal.first_combine(internal, internal) RETURNS internal
AS 'MODULE_PATHNAME', 'weir_first_combine' LANGUAGE c IMMUTABLE PARALLEL SAFE;

CREATE FUNCTION weir_internal.last_step(internal, anyelement, anycompatible) RETURNS internal
AS 'MODULE_PATHNAME', 'weir_last_step' LANGUAGE c IMMUTABLE PARALLEL SAFE;

CREATE FUNCTION weir_internal.last_combine(internal, internal) RETURNS internal
AS 'MODULE_PATHNAME', 'weir_last_combine' LANGUAGE c IMMUTABLE PARALLEL SAFE;

CREATE FUNCTION weir_internal.extreme_serialize(internal) RETURNS bytea
AS 'MODULE_PATHNAME', 'weir_extreme_serialize' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;

CREATE FUNCTION weir_internal.extreme_deserialize(bytea, internal) RETURNS internal
AS 'MODULE_PATHNAME', 'weir_extreme_deserialize' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;

CREATE FUNCTION weir_internal.extreme_final(internal, anyelement, anycompatible) RETURNS anyelement
AS 'MODULE_PATHNAME', 'weir_extreme_final' LANGUAGE c IMMUTABLE PARALLEL SAFE;

CREATE AGGREGATE weir.first(value anyelement, key anycompatible) (
    STYPE = internal,
    SFUNC = weir_internal.first_step,
    COMBINEFUNC = weir_internal.first_combine,
    SERIALFUNC = weir_internal.extreme_serialize,
    DESERIALFUNC = weir_internal.extreme_deserialize,
    FINALFUNC = weir_internal.extreme_final,
    FINALFUNC_EXTRA,
    PARALLEL = SAFE
);
COMMENT ON AGGREGATE weir.first(anyelement, anycompatible) IS 'The value at the least key';

CREATE AGGREGATE weir.last(value anyelement, key anycompatible) (
    STYPE = internal,
    SFUNC = weir_internal.last_step,
    COMBINEFUNC = weir_internal.last_combine,
    SERIALFUNC = weir_internal.extreme_serialize,
    DESERIALFUNC = weir_internal.extreme_deserialize,
    FINALFUNC = weir_internal.extreme_final,
    FINALFUNC_EXTRA,
    PARALLEL = SAFE
);
COMMENT ON AGGREGATE weir.last(anyelement, anycompatible) IS 'The value at the greatest key';

-- Patterns.

CREATE FUNCTION weir.match(pattern text, VARIADIC conditions boolean[]) RETURNS bigint
AS 'MODULE_PATHNAME', 'weir_match' LANGUAGE c WINDOW IMMUTABLE PARALLEL SAFE;
COMMENT ON FUNCTION weir.match(text, boolean[])
IS 'The number of rows in the longest match that ends at the current row, within the frame';

CREATE FUNCTION weir.match(pattern text) RETURNS bigint
AS 'MODULE_PATHNAME', 'weir_match' LANGUAGE c WINDOW IMMUTABLE PARALLEL SAFE;
COMMENT ON FUNCTION weir.match(text) IS 'The same for a pattern that has only dots and no letters';
