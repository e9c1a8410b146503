\i test/setup.sql
CREATE STREAM s (t bigint, k text, v int) WITH (time = 't');
\set tumbling 'SELECT k, window_start, window_end, count(*), sum(v) FROM s, weir.tumble(t, 10) GROUP BY 1, 2, 3'
\set hopping 'SELECT k, window_start, count(*) FROM s, weir.hop(t, 20, 10) GROUP BY 1, 2'
CREATE CONTINUOUS VIEW closed WITH (fill = on, emit = 'final') AS :tumbling;
CREATE CONTINUOUS VIEW running WITH (fill = on) AS :tumbling;
CREATE CONTINUOUS VIEW closed_hops WITH (fill = on, emit = 'final') AS :hopping;
CREATE CONTINUOUS VIEW running_hops WITH (fill = on) AS :hopping;

-- Each key has a row for every closed window from its first event on.
INSERT INTO s VALUES (1, 'a', 5), (35, 'b', 6), (52, 'a', 7);
SELECT weir.flush();
SELECT * FROM closed ORDER BY 1, 2;
SELECT * FROM closed_hops ORDER BY 1, 2;

-- Under updates a late event corrects an empty window, or makes its key start earlier.
INSERT INTO s VALUES (22, 'a', 8), (3, 'b', 9);
SELECT weir.flush();
SELECT * FROM running ORDER BY 1, 2;
SELECT * FROM running_hops ORDER BY 1, 2;

-- A very long gap is skipped and noted, and filling goes on after it.
INSERT INTO s VALUES (5000000, 'a', 1);
SELECT weir.flush();
SELECT weir.advance('s', 5000030);
SELECT weir.flush();
SELECT * FROM closed WHERE window_start >= 50 ORDER BY 1, 2;
SELECT * FROM closed_hops WHERE window_start >= 50 ORDER BY 1, 2;
SELECT relation::text, message, event FROM weir.rejects WHERE reason = 'error' ORDER BY 1, event ->> 'k';
DROP STREAM s CASCADE;

-- Calendar windows, across a change of the clocks.
CREATE STREAM s (ts timestamptz) WITH (time = 'ts');
CREATE CONTINUOUS VIEW days WITH (fill = on, emit = 'final') AS
  SELECT date_trunc('day', ts, 'Europe/Oslo') AS day, count(*) FROM s GROUP BY 1;
INSERT INTO s VALUES ('2024-03-29 12:00'), ('2024-04-02 12:00');
SELECT weir.flush();
SELECT * FROM days ORDER BY 1;
DROP STREAM s CASCADE;

-- No window is left out where the input's time is known only in longer steps: after a join by
-- windows, in a union with a rollup, or over a rollup.
CREATE STREAM s (t bigint) WITH (time = 't');
CREATE CONTINUOUS VIEW thirties WITH (emit = 'final') AS
  SELECT window_start AS t FROM s, weir.tumble(t, 30) GROUP BY 1;
CREATE CONTINUOUS VIEW joined WITH (fill = on, emit = 'final') AS
  SELECT a.t / 10 * 10 AS t, count(*)
  FROM s a, weir.tumble(a.t, 30) x, s b, weir.tumble(b.t + 5, 30) y
  WHERE x.window_start = y.window_start GROUP BY 1;
CREATE CONTINUOUS VIEW merged WITH (fill = on) AS
  SELECT t / 10 * 10 AS t, count(*) FROM (TABLE s UNION ALL TABLE thirties) x GROUP BY 1;
CREATE CONTINUOUS VIEW finer WITH (fill = on) AS
  SELECT window_start AS t, window_end, count(*) FROM thirties, weir.tumble(t, 10) GROUP BY 1, 2;

-- Nor is one made up for windows that a join has held back.
CREATE CONTINUOUS VIEW held WITH (fill = on, emit = 'final') AS
  SELECT a.t, count(*) FROM thirties a JOIN s b ON b.t BETWEEN a.t AND a.t + 7 GROUP BY 1;
INSERT INTO s VALUES (1), (61);
SELECT weir.advance('s', 125);
SELECT weir.flush();
SELECT t, j.count AS joined, m.count AS merged, f.count AS finer, f.window_end, h.count AS held
FROM joined j FULL JOIN merged m USING (t) FULL JOIN finer f USING (t) FULL JOIN held h USING (t)
ORDER BY t;

-- A key's empty rows rest on its events, however old.  Computing the view again would lose them.
CREATE STREAM beats (t int, sensor text) WITH (time = t, retention = '0');
CREATE CONTINUOUS VIEW pulse WITH (fill = on) AS
  SELECT window_start AS t, sensor, count(*) FROM beats, weir.tumble(t, 10) GROUP BY 1, 2;
CREATE CONTINUOUS VIEW bare AS
  SELECT window_start AS t, sensor, count(*) FROM beats, weir.tumble(t, 10) GROUP BY 1, 2;
INSERT INTO beats VALUES (1, 'quiet'), (12, 'busy');
SELECT weir.flush();
CALL oracle.await('NOT EXISTS (SELECT FROM beats)');
ALTER STREAM beats SET (retention = 'forever');
INSERT INTO beats VALUES (25, 'busy'), (35, 'busy');
SELECT weir.flush();
SELECT weir.rebuild('pulse');
CREATE OR REPLACE CONTINUOUS VIEW pulse WITH (fill = on) AS
  SELECT window_start AS t, sensor, count(*), 2 * count(*) AS twice
  FROM beats, weir.tumble(t, 10) GROUP BY 1, 2;

-- A view that had none can begin to fill.
CREATE OR REPLACE CONTINUOUS VIEW bare WITH (fill = on) AS
  SELECT window_start AS t, sensor, count(*) FROM beats, weir.tumble(t, 10) GROUP BY 1, 2;
INSERT INTO beats VALUES (55, 'busy');
SELECT weir.flush();
SELECT sensor, t, p.count, twice, b.count AS bare FROM pulse p FULL JOIN bare b USING (t, sensor)
ORDER BY 1, 2;

-- With force, only those in the windows that have lost events stay.
SELECT weir.rebuild('pulse', force => true);
SELECT weir.flush();
SELECT sensor, array_agg(count ORDER BY t) FROM pulse GROUP BY 1 ORDER BY 1;
