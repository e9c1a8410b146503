\i test/setup.sql
-- A key that never decreases with event time is a window.  The events span a night when clocks go back.
SET timezone = 'Europe/Oslo';
CREATE STREAM s (ts timestamptz, t bigint) WITH (time = 'ts');
CREATE STREAM ms (ts timestamptz, t bigint) WITH (time = 't');
CREATE TABLE keys AS
  SELECT 'k' || n AS name, key, CASE WHEN key ~ '\mts\M' THEN 's' ELSE 'ms' END AS stream FROM string_to_table(
$$floor(extract(epoch FROM ts) / 300) * 300
extract(epoch FROM ts)::bigint / 300
round(date_part('epoch', ts) / 300)
ceil(extract(epoch FROM ts - '2024-01-01') / 300)::int
to_timestamp(floor(extract(epoch FROM ts) / 300) * 300)
to_timestamp(floor(extract(epoch FROM ts) / 300) * 300) AT TIME ZONE 'UTC'
timestamp 'epoch' + floor(extract(epoch FROM ts) / 300) * interval '5 minutes'
extract(epoch FROM ts)::int - extract(epoch FROM ts)::int % 300
extract(epoch FROM date_trunc('hour', ts))
date_trunc('hour', ts) + floor(extract(minute FROM ts) / 5) * interval '5 minutes'
date_trunc('hour', ts) + date_part('minute', ts)::int / 15 * interval '15 minutes'
date_trunc('minute', ts) - extract(minute FROM ts)::int % 10 * interval '1 minute'
ts::date + extract(hour FROM ts) * interval '1 hour'
ts::date - date '2024-01-01'
extract(year FROM ts) * 10000 + extract(month FROM ts) * 100 + extract(day FROM ts)
to_char(ts, 'YYYY-MM-DD HH24:MI')
to_char(ts AT TIME ZONE 'America/New_York', 'YYYY-MM-DD"T"HH24:00')
to_char(ts, 'IYYY-"W"IW')
to_char(ts, 'YYYYMMDDHH24')::bigint
t - t % 60000
t - mod(t, 60000) + 60000
floor(t / 60000.0)
trunc(t::float8 / 60000) * 60000
div(t, 60000)
t >> 20
t & ~65535
t - (t + 5) % 60000
greatest(t / 60000, 0)
width_bucket(t, 1729000000000, 1900000000000, 1000000)
date_trunc('minute', to_timestamp(t / 1000.0))
to_timestamp(t / 1000)::date
to_char(to_timestamp(t / 1000), 'YYYY-MM-DD HH24:MI')
date_bin('10 minutes', timestamptz 'epoch' + t * interval '1 ms', '2000-01-01')$$, E'\n') WITH ORDINALITY AS k (key, n);
DO $$
DECLARE
  k keys;
BEGIN
  FOR k IN TABLE keys LOOP
    CALL oracle.view(k.name, format('SELECT %s AS key, count(*) FROM %s GROUP BY 1', k.key, k.stream), $o$emit = 'final'$o$);
  END LOOP;
END $$;
CALL oracle.view('nested', $$SELECT to_timestamp(floor(e / 3600) * 3600), sum(n) FROM (
  SELECT floor(extract(epoch FROM ts) / 60) * 60 AS e, count(*) AS n FROM s GROUP BY 1) minutes GROUP BY 1$$, $$emit = 'final'$$);
CALL oracle.view('chained', $$SELECT key, count - lag(count) OVER (ORDER BY key) AS change FROM k1$$, $$emit = 'final'$$);
CALL oracle.view('paired', $$SELECT key, a.count + b.count AS sum FROM k16 a JOIN k16 b USING (key)$$, $$emit = 'final'$$);

CREATE PROCEDURE send(first int, last int) LANGUAGE plpgsql AS $$
DECLARE
  events text := format($e$SELECT ts, extract(epoch FROM ts) * 1000 FROM generate_series(%s, %s) i,
                           LATERAL (SELECT timestamptz '2024-10-26 23:00' + i * interval '100 s') t (ts)$e$, first, last);
BEGIN
  CALL oracle.send('s', events);
  CALL oracle.send('ms', events);
  COMMIT;
  PERFORM weir.flush();
END $$;

-- At 02:40, for the first time, the minutes since 02:00 are still open by their local names.
CALL send(0, 132);
SELECT (SELECT max(key) FROM k16) AS by_name, (SELECT max(key) FROM k5) AS by_instant;
CALL send(133, 160);
CALL send(161, 1000);
SELECT name, key AS nothing_closed FROM keys WHERE oracle.difference('TABLE ' || name, 'TABLE ' || name || ' LIMIT 0') IS NULL;
SELECT weir.advance('s', '2025-01-01'), weir.advance('ms', 1800000000000);
SELECT count(*), array_agg(DISTINCT verdict) FROM oracle.check();
SELECT relation, reason FROM weir.rejects;

-- These go back, so nothing closes.
\set VERBOSITY terse
SELECT format($$CREATE TABLE no WITH (continuous, emit = 'final') AS SELECT %s, count(*) FROM %s GROUP BY 1$$, key, stream)
FROM (VALUES ('t % 60000', 'ms'), ('t & -4097', 'ms'), ('floor(t / -1000.0)', 'ms'), ('t / 1000 + t % 1000', 'ms'), ('extract(hour FROM ts)', 's'),
             ($$to_char(ts, 'DD.MM.YYYY')$$, 's'), ($$to_char(ts, 'YYYY-MM-DD HH:MI')$$, 's'), ($$to_char(ts, 'DD')::int$$, 's'),
             ('extract(year FROM ts) * 100 + extract(week FROM ts)', 's'),
             ($$date_trunc('hour', ts) + extract(minute FROM ts) * interval '2 minutes'$$, 's')) k (key, stream) \gexec

-- They are filled and forgotten like any window.
SET timezone = 'UTC';
CREATE STREAM few (t bigint) WITH (time = 't');
CREATE TABLE filled WITH (continuous, emit = 'final', fill) AS SELECT floor(t / 10.0) * 10 AS key, count(*) FROM few GROUP BY 1;
CREATE TABLE kept WITH (continuous, keep = 20) AS SELECT floor(t / 10.0) * 10 AS key, count(*) FROM few GROUP BY 1;
CREATE TABLE no WITH (continuous, emit = 'final', fill) AS SELECT to_char(ts, 'YYYY-MM'), count(*) FROM s GROUP BY 1;
INSERT INTO few VALUES (-15), (3), (4), (35), (41);
INSERT INTO few VALUES (5);
SELECT weir.flush();
TABLE filled ORDER BY key;
TABLE kept ORDER BY key;
SELECT relation, reason, event FROM weir.rejects ORDER BY relation::text;

-- In a final window, a bound on the clock admits an event or holds it back, and takes none away.
SELECT weir_internal.set_clock('2024-05-01 12:00');
CREATE STREAM visits (ts timestamptz) WITH (time = 'ts', lateness = '1 hour');
\set VERBOSITY default
CREATE TABLE hours WITH (continuous, emit = 'final') AS
  SELECT date_trunc('hour', ts), count(*) FROM visits WHERE ts BETWEEN now() - interval '2 hours' AND now() GROUP BY 1;
CREATE TABLE no WITH (continuous, emit = 'final') AS SELECT * FROM visits WHERE ts > now() - interval '2 hours';
CREATE TABLE no WITH (continuous, emit = 'final') AS
  SELECT * FROM (SELECT date_trunc('hour', ts) AS hour, count(*) FROM visits GROUP BY 1) h WHERE hour > now() - interval '2 hours';
INSERT INTO visits VALUES ('2024-05-01 09:30'), ('2024-05-01 10:30'), ('2024-05-01 11:30'), ('2024-05-01 12:00'), ('2024-05-01 12:30');
SELECT weir.flush();
TABLE hours;
SELECT weir_internal.set_clock('2024-05-01 14:00');
SELECT weir.advance('visits', '2024-05-01 13:00');
SELECT weir.flush();
TABLE hours ORDER BY 1;
