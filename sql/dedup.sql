\i test/setup.sql
-- Under "keep", de-duplication forgets keys, and withdraws nothing.
CREATE FUNCTION at(hour int) RETURNS timestamptz IMMUTABLE
  RETURN timestamptz '2025-01-01 00:00Z' + hour * interval '1 hour';
CREATE STREAM s (ts timestamptz, n bigint, id int, amount int) WITH (time = ts, position = n);
CREATE TABLE history (id int, amount int, weight int);
CREATE CONTINUOUS VIEW by_time WITH (keep = '1 day', sink = history) AS
  SELECT DISTINCT ON (id) id, amount FROM s ORDER BY id, ts;
CREATE UNIQUE INDEX ON by_time (id);
CREATE CONTINUOUS VIEW by_position WITH (keep = '1 day') AS
  SELECT id, amount, number FROM (SELECT *, row_number() OVER (PARTITION BY id ORDER BY n) AS number FROM s) x
  WHERE number = 1;
CREATE UNIQUE INDEX ON by_position (id);
CREATE CONTINUOUS VIEW paid AS SELECT count(*), sum(amount) FROM by_time;
CREATE CONTINUOUS VIEW paid_too AS SELECT count(*), sum(amount) FROM by_position;
CREATE VIEW shown AS
  SELECT ARRAY(SELECT amount FROM by_time ORDER BY 1) AS by_time, paid.sum AS paid,
         ARRAY(SELECT amount FROM by_position ORDER BY 1) AS by_position, paid_too.sum AS paid_too
  FROM paid, paid_too;

INSERT INTO s (ts, id, amount) VALUES (at(1), 1, 1), (at(2), 2, 2), (at(20), 1, 4);
SELECT weir.flush();
TABLE shown;

-- An earlier event that comes late is the first by time, and not by position.
INSERT INTO s (ts, id, amount) VALUES (at(0), 2, 8);
SELECT weir.flush();
TABLE shown;

-- The rows leave the table and stay in the totals.  The duplicate of hour 20 does not step in.
INSERT INTO s (ts, id, amount) VALUES (at(27), 3, 16);
SELECT weir.flush();
TABLE shown;

-- A late duplicate is still known, and one too late to be known is rejected.
INSERT INTO s (ts, id, amount) VALUES (at(5), 1, 32), (at(1), 1, 64);
SELECT weir.flush();
TABLE shown;
SELECT relation, reason, event -> 'amount' AS amount FROM weir.rejects ORDER BY 1;

-- More than a day after its first event, a key counts again, even in the step that removes its row.
INSERT INTO s (ts, id, amount) VALUES (at(28), 1, 128);
SELECT weir.flush();
INSERT INTO s (ts, id, amount) VALUES (at(52), 3, 256);
SELECT weir.flush();
TABLE shown;
SELECT amount, sum(weight) FROM history GROUP BY 1 ORDER BY 1;

-- One step may see a key come and go several times.
INSERT INTO s (ts, id, amount) SELECT at(hour), 4, 1000 FROM generate_series(60, 160, 10) hour;
SELECT weir.flush();
TABLE shown;
DROP TABLE by_time, by_position CASCADE;

-- A key is known for as long as its row is in the table, which lateness prolongs.
CREATE STREAM slow (t int, id int) WITH (time = t, lateness = 5);
CREATE CONTINUOUS VIEW patient WITH (keep = 10) AS SELECT DISTINCT ON (id) * FROM slow ORDER BY id, t;
INSERT INTO slow VALUES (0, 1), (15, 1);
SELECT weir.flush();
TABLE patient;
INSERT INTO slow VALUES (16, 1);
SELECT weir.flush();
TABLE patient;

-- Against plain SQL, where each ID comes up to three times within 40 minutes, out of order.
CREATE STREAM e (ts timestamptz, n bigint, arrived int, id int, amount int)
  WITH (time = ts, position = n, lateness = '1 hour');
\set first 'SELECT DISTINCT ON (id) * FROM e ORDER BY id, ts, amount'
\set hourly 'SELECT date_trunc(''hour'', ts) AS hour, count(*), max(amount) FROM %s GROUP BY 1'
\set recent 'SELECT * FROM (%s) x WHERE ts >= weir.watermark(''public.e'') - interval ''2 hours'''
CALL oracle.view('once', 'SELECT DISTINCT ON (id) ts, id, amount FROM e ORDER BY id, ts, amount',
  $$keep = '2 hours'$$,
  format(:'recent', 'SELECT DISTINCT ON (id) ts, id, amount FROM e ORDER BY id, ts, amount'));
CALL oracle.view('over_once', format(:'hourly', 'once'), $$correct_for = '1 hour'$$,
  format(:'hourly', '(' || :'first' || ') x'));
CALL oracle.view('corrected', format(:'hourly', '(' || :'first' || ') x'), $$correct_for = '1 hour'$$);
CALL oracle.view('numbered', format(:'hourly', $$(SELECT *, row_number() OVER (PARTITION BY id ORDER BY ts, amount)
  FROM e) x WHERE row_number <= 1$$), $$correct_for = '1 hour', keep = '1 year'$$);
CALL oracle.view('total', 'SELECT count(*), sum(amount) FROM (' || :'first' || ') x', $$keep = '2 hours'$$);
CALL oracle.view('as_they_come', 'SELECT sum(amount) FROM (SELECT DISTINCT ON (id) * FROM e) x',
  $$keep = '2 hours'$$, 'SELECT sum(amount) FROM (SELECT DISTINCT ON (id) * FROM e ORDER BY id, arrived) x');
CREATE CONTINUOUS VIEW passed AS SELECT ts, n, id, amount FROM e;
CALL oracle.view('passed_on', 'SELECT sum(amount) FROM (SELECT DISTINCT ON (id) * FROM passed ORDER BY id, n) x',
  $$keep = '2 hours'$$, 'TABLE twin.as_they_come');
CREATE CONTINUOUS VIEW final_once WITH (emit = final, keep = '2 hours') AS :first;
CALL oracle.view('over_final', 'SELECT count(*), sum(amount) FROM final_once',
  twin => 'SELECT count(*), sum(amount) FROM (' || :'first' || $$) x WHERE ts < weir.watermark('public.e')$$);

CREATE PROCEDURE feed(low int, high int) LANGUAGE sql AS $$
  CALL oracle.send('e', format($q$
    SELECT at(0) + (i / 3 + oracle.pick(i, 1, 40)) * interval '1 minute', NULL, i, i / 3, oracle.pick(i, 2, 999)
    FROM generate_series(%s, %s) i$q$, low, high))
$$;
CREATE VIEW state AS
  SELECT view, state_bytes FROM weir.views WHERE view::text !~ '^(numbered|pa(tient|ssed)$|over_)';
CALL feed(0, 1000);
SELECT weir.flush();
CALL feed(1001, 1999);
SELECT * FROM oracle.check();
CREATE TABLE early AS TABLE state;

-- Ten times the events take no more state, and one step gives what many do.
CALL feed(2000, 19999);
SELECT * FROM oracle.check();
SELECT view, state.state_bytes < 1.2 * early.state_bytes AS bounded
FROM state JOIN early USING (view) ORDER BY view::text;

-- Where the rows stay, so do their keys.
CREATE CONTINUOUS VIEW for_ever WITH (correct_for = '1 hour') AS
  SELECT DISTINCT ON (id) id, amount FROM s ORDER BY id, ts;
SELECT weir.flush();
SELECT id, count(*) FROM for_ever GROUP BY 1 ORDER BY 1;

-- A view can begin to forget, stop and begin again, when its events are long gone.
CREATE STREAM brief (t int, id int) WITH (time = t, retention = '0');
CREATE CONTINUOUS VIEW growing AS SELECT DISTINCT ON (id) * FROM brief ORDER BY id, t;
CREATE CONTINUOUS VIEW counted AS SELECT count(*) FROM growing;
CREATE VIEW sizes AS
  SELECT (SELECT count(*) FROM growing) AS rows, count AS counted, state_bytes < 5000 AS is_small
  FROM counted, weir.views WHERE view = 'growing'::regclass;
INSERT INTO brief SELECT i, i % 500 FROM generate_series(0, 999) i;
SELECT weir.flush();
CALL oracle.await('NOT EXISTS (TABLE brief)');
TABLE sizes;
ALTER TABLE growing SET (keep = 10);
INSERT INTO brief VALUES (1000, 1), (1001, 1);
SELECT weir.flush();
TABLE sizes;
ALTER TABLE growing RESET (keep);
INSERT INTO brief SELECT i, i % 500 FROM generate_series(1002, 2999) i;
SELECT weir.flush();
TABLE sizes;
ALTER TABLE growing SET (keep = 10);
INSERT INTO brief VALUES (3000, 1);
SELECT weir.flush();
TABLE sizes;
