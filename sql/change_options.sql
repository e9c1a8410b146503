\i test/setup.sql
-- Views are deployed again, and get other options, after their events are gone.
CREATE STREAM s (t int, k int, v int) WITH (time = t, retention = '0');
CREATE TABLE names (k int, name text);
INSERT INTO names SELECT i, 'name ' || i FROM generate_series(0, 4) i;
CREATE PROCEDURE feed(first int, last int) LANGUAGE plpgsql AS $$ BEGIN
  CALL oracle.send('s', format('SELECT i, oracle.pick(i, 1, 5), oracle.pick(i, 2, 50)
                                FROM generate_series(%s, %s) i WHERE i %% 50 < 40', first, last));
END $$;

-- Each kind of operator, twice: the "bounded" ones have had keep = 100 from the start.
CREATE TABLE queries (name text, query text, options text);
INSERT INTO queries VALUES
  ('tumbles', 'SELECT window_start AS t, k, count(DISTINCT v), sum(v) FROM s, weir.tumble(t, 50) GROUP BY 1, 2', NULL),
  ('hidden', 'SELECT window_end::int + 0 * k AS t, k, count(*) FROM s, weir.tumble(t, 50) GROUP BY window_end, k', NULL),
  ('hops', 'SELECT window_start AS t, k, max(v) FROM s, weir.hop(t, 50, 10) GROUP BY 1, 2', NULL),
  ('filled', 'SELECT window_start AS t, count(*) FROM s, weir.hop(t, 4, 2) GROUP BY 1', 'fill'),
  ('sessions', 'SELECT window_end AS t, count(*) FROM s, weir.session(t, 5) GROUP BY window_start, 1', NULL),
  ('named', 'SELECT window_start AS t, (SELECT name FROM names WHERE k = min(s.k)) FROM s, weir.tumble(t, 50) GROUP BY 1', NULL),
  ('tops', 'SELECT DISTINCT ON (window_start) window_start AS t, v FROM s, weir.tumble(t, 50) ORDER BY 1, v DESC', NULL),
  ('shares', 'SELECT window_start AS t, v, sum(v) OVER (PARTITION BY window_start) FROM s, weir.tumble(t, 50)', NULL),
  ('pairs', 'SELECT a.t, b.v FROM s a JOIN s b ON a.k = b.k AND b.t BETWEEN a.t - 5 AND a.t', NULL),
  ('gaps', 'SELECT t, v - lag(v) OVER (PARTITION BY k ORDER BY t) AS gap FROM s', NULL),
  ('finals', 'SELECT window_start AS t, count(*) FROM s, weir.tumble(t, 50) GROUP BY 1', 'emit = final'),
  ('copies', 'SELECT t, v FROM s', NULL);
CREATE PROCEDURE deploy(prefix text, more text = NULL) LANGUAGE plpgsql SET client_min_messages = warning AS $$
DECLARE
  q record;
BEGIN
  FOR q IN TABLE queries LOOP
    EXECUTE format('CREATE TABLE %s WITH (%s) AS %s', prefix || q.name,
                   concat_ws(', ', 'continuous, replace', q.options, more), q.query);
  END LOOP;
END $$;
CREATE FUNCTION differences(got text, wanted text, OUT name text, OUT difference text) RETURNS SETOF record
LANGUAGE sql AS $$
  SELECT weir.flush();
  SELECT * FROM (SELECT name, oracle.difference(format(got, name), format(wanted, name)) FROM queries) d
  WHERE difference IS NOT NULL
$$;
CREATE FUNCTION state_of(name text) RETURNS bigint LANGUAGE sql
RETURN (SELECT state_bytes FROM weir.views WHERE view = name::regclass);
CALL deploy('');
CALL deploy('whole_');
CALL deploy('bounded_', 'keep = 100');
CREATE CONTINUOUS VIEW rollup AS SELECT count(*), sum(sum) FROM tumbles;
CALL feed(0, 519);
SELECT weir.flush();
CALL oracle.await('NOT EXISTS (TABLE s)');

-- The same definition again touches no row, though a table that is looked up has changed.
ALTER TABLE names ADD note text;
UPDATE names SET name = upper(name) WHERE k = 4;
CREATE TABLE versions AS SELECT xmin::text AS version, * FROM named;
CALL deploy('');
SELECT weir.flush();
SELECT oracle.difference('SELECT xmin::text, * FROM named', 'TABLE versions');

-- With "keep", each is as if it had always had it, and frees as much state.
CALL deploy('', 'keep = 100');
SELECT * FROM differences('TABLE %s', 'TABLE bounded_%s');
CALL feed(520, 819);
SELECT * FROM differences('TABLE %s', 'TABLE bounded_%s');
SELECT name FROM queries WHERE state_of(name) > state_of('bounded_' || name) * 1.2;

-- Without it again, nothing comes back and nothing more goes.  What was over stays over.
CREATE TABLE oldest AS SELECT min(t) FROM tumbles;
CALL deploy('');
CALL feed(820, 1219);
SELECT weir.flush();
SELECT * FROM differences('SELECT * FROM %s WHERE t >= 750', 'SELECT * FROM whole_%s WHERE t >= 750');
INSERT INTO s VALUES (100, 0, 1), (900, 0, 1);
SELECT weir.flush();
SELECT min(t) = (TABLE oldest) AS nothing_came_back FROM tumbles;
SELECT event FROM weir.rejects WHERE relation = 'tumbles'::regclass;
SELECT oracle.difference('SELECT * FROM tumbles WHERE t = 900', 'SELECT * FROM whole_tumbles WHERE t = 900');

-- Its reader has lost nothing on the way, but for the event that came too late.
SELECT oracle.difference('TABLE rollup', 'SELECT count(*), sum(sum) - 1 FROM whole_tumbles');

-- Where there are no windows, "keep" withdraws the rows that operators had stored to stay.
CREATE STREAM readings (t int, device int, v int) WITH (time = t, timeline = device, retention = '0');
CREATE STREAM r (t int, id int, k int, v int) WITH (time = t, retention = '0');
TRUNCATE queries;
INSERT INTO queries VALUES
  ('latest', 'SELECT DISTINCT ON (k) k, t, v FROM r ORDER BY k, t DESC', NULL),
  ('joined', 'SELECT a.t, a.id, b.t AS u FROM r a JOIN r b ON a.id = b.id + 3', NULL),
  ('summed', 'SELECT a.k, sum(a.t), max(b.t) FROM r a JOIN r b ON a.id = b.id + 3 GROUP BY 1', NULL),
  ('parts', 'SELECT t, sum(v) OVER (PARTITION BY k) FROM r', NULL),
  ('medians', 'SELECT t, percentile_cont(0.5) WITHIN GROUP (ORDER BY v) FROM r GROUP BY 1', NULL),
  ('steps', 'SELECT t, v - lag(v) OVER (PARTITION BY device ORDER BY t) AS step FROM readings', NULL);
CALL deploy('');
CALL deploy('bounded_', 'keep = 100');
INSERT INTO r SELECT i, i, i / 40, i % 11 FROM generate_series(0, 299) i;
INSERT INTO readings SELECT i, i % 3, i % 11 FROM generate_series(0, 299) i;
SELECT weir.flush();
CALL oracle.await('NOT EXISTS (TABLE r) AND NOT EXISTS (TABLE readings)');
SET client_min_messages = warning;
DO $$ BEGIN EXECUTE weir.definition('medians'); END $$;
RESET client_min_messages;
CALL deploy('', 'keep = 100');
SELECT * FROM differences('TABLE %s', 'TABLE bounded_%s') WHERE name <> 'steps';
INSERT INTO r SELECT i, i, i / 40, i % 11 FROM generate_series(300, 359) i;
INSERT INTO readings SELECT i, i % 3, i % 11 FROM generate_series(300, 359) i;
SELECT weir.advance('readings', 360);
SELECT * FROM differences('TABLE %s', 'TABLE bounded_%s');

-- DISTINCT has not stored its rows' times.  However old they are, the watermark has not passed them.
CREATE STREAM visits (at timestamptz, who int) WITH (time = at, retention = '0');
CREATE CONTINUOUS VIEW seen AS SELECT DISTINCT who FROM visits;
CREATE CONTINUOUS VIEW lowest AS SELECT at, who FROM visits ORDER BY who LIMIT 1;
INSERT INTO visits VALUES ('2001-01-01', 1);
SELECT weir.flush();
CALL oracle.await('NOT EXISTS (TABLE visits)');
ALTER TABLE seen SET (keep = '1 day');
-- Nor has a top-N stored the rows that would move up, as those that it shows expire.
ALTER TABLE lowest SET (keep = '1 day');

-- ALTER TABLE does the same, and mixes with storage parameters.
CREATE STREAM events (t int, v int) WITH (time = t, retention = '0');
CREATE TABLE outbox (sum bigint, weight int);
CREATE CONTINUOUS VIEW total WITH (on_error = stop) AS SELECT sum(100 / v) FROM events;
CREATE CONTINUOUS VIEW bare AS SELECT v FROM events;
INSERT INTO events VALUES (1, 10);
SELECT weir.flush();
CALL oracle.await('NOT EXISTS (TABLE events)');
INSERT INTO events VALUES (2, 0), (3, 50);
CALL oracle.await($$(SELECT status = 'stopped' FROM weir.views WHERE view = 'total'::regclass)$$);
ALTER CONTINUOUS VIEW total SET (sink = outbox, fillfactor = 50, notify = news), RESET (on_error);
SELECT weir.flush();
SELECT * FROM outbox ORDER BY weight;
SELECT options FROM weir.views WHERE view = 'total'::regclass;
ALTER TABLE total RESET (sink, notify);
DROP TABLE outbox;

-- Rows that do not show their time expire from the moment at which "keep" is set.
ALTER TABLE bare SET (keep = 10);
INSERT INTO events VALUES (12, 1);
SELECT weir.flush();
SELECT array_agg(v ORDER BY v) FROM bare;
ALTER TABLE bare SET (keep = 20);
INSERT INTO events VALUES (25, 2);
SELECT weir.flush();
SELECT array_agg(v ORDER BY v) FROM bare;

\set VERBOSITY terse
ALTER TABLE total SET (keep = 10);
ALTER TABLE total SET (emit = final);
ALTER TABLE total RESET (force);
ALTER TABLE total RESET (keep = 1);
ALTER TABLE total SET (on_error = sometimes);
ALTER TABLE bare SET (keep = 1, keep = 2);
ALTER TABLE bare SET (sink = events);
\set VERBOSITY default

-- State stays under the settings that it was made under.
CREATE STREAM sales (at timestamptz) WITH (time = at, retention = '0');
CREATE CONTINUOUS VIEW days AS SELECT date_trunc('day', at), count(*) FROM sales GROUP BY 1;
INSERT INTO sales VALUES ('2025-01-01 20:00Z');
SELECT weir.flush();
CALL oracle.await('NOT EXISTS (TABLE sales)');
SET timezone = 'Asia/Tokyo';
CREATE OR REPLACE CONTINUOUS VIEW days AS SELECT date_trunc('day', at), count(*) FROM sales GROUP BY 1;
SET timezone = 'UTC';
CREATE OR REPLACE CONTINUOUS VIEW days WITH (set.timezone = 'Asia/Tokyo') AS
  SELECT date_trunc('day', at), count(*) FROM sales GROUP BY 1;
INSERT INTO sales VALUES ('2025-01-01 21:00Z');
SELECT weir.flush();
TABLE days;
