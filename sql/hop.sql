\i test/setup.sql
-- Windows of any size and slide, with events out of order.  The longer ones slide over their panes.
CREATE STREAM s (t bigint, k numeric, v int) WITH (time = 't', lateness = '50');
DO $$
DECLARE
  shape text[];
  emit text;
BEGIN
  SET LOCAL client_min_messages = warning;
  FOREACH shape SLICE 1 IN ARRAY '{{10,5}, {10,3}, {3,10}, {200,1}, {101,4}}'::text[] LOOP
    FOREACH emit IN ARRAY '{updates, final}'::text[] LOOP
      CALL oracle.view(format('%s_%s_by_%s', emit, shape[1], shape[2]),
        format('SELECT k, window_start, window_end, count(*), sum(v), min(v), bit_xor(v)
                FROM s, weir.hop(t, %s, %s, origin => 2) GROUP BY 1, 2, 3', shape[1], shape[2]),
        format('emit = %L', emit));
    END LOOP;
  END LOOP;
END $$;
CREATE VIEW events AS
  SELECT i, i - 300 + i / 400 * 500 + oracle.pick(i, 1, 50) AS t,
         round(oracle.pick(i, 2, 3), i % 2) AS k, oracle.pick(i, 3, 1000) AS v
  FROM generate_series(1, 900) i;
CALL oracle.send('s', 'SELECT t, k, v FROM events WHERE i <= 333');
SELECT weir.flush();
CALL oracle.send('s', 'SELECT t, k, v FROM events WHERE i > 333');
SELECT weir.advance('s', 5000);
SELECT * FROM oracle.check();
DROP STREAM s CASCADE;

-- A late event counts in the windows that are open at its place in the log, and is reported if it
-- missed any.  Final rows leave in the order of time, whatever their keys.
CREATE STREAM s (t bigint, k text) WITH (time = 't');
CREATE TABLE seen (n serial, k text, window_end bigint, count bigint);
CREATE CONTINUOUS VIEW closed WITH (emit = 'final', sink = 'seen') AS
  SELECT k, window_end, count(*) FROM s, weir.hop(t, 30, 10) GROUP BY 1, 2;
INSERT INTO s VALUES (1, 'a'), (12, 'b'), (21, 'a'), (3, 'a'), (45, 'b'), (4, 'a');
SELECT weir.advance('s', 100);
SELECT weir.flush();
SELECT k, window_end, count FROM seen ORDER BY n;
SELECT reason, event FROM weir.rejects ORDER BY event;
DROP STREAM s CASCADE;

-- The windows of windows carry the watermark out of a final view.
CREATE STREAM ticks (t int) WITH (time = 't', lateness = '5');
CALL oracle.view('hopped_twice', $$SELECT b.window_start
  FROM ticks, weir.hop(t, 20, 10) a, weir.hop(a.window_start, 30, 10) b$$, 'emit = final');
CALL oracle.view('counted', 'SELECT window_start, count(*) FROM hopped_twice GROUP BY 1', 'emit = final');
CALL oracle.send('ticks', 'SELECT i + i % 3 * 2 FROM generate_series(0, 49) i');
SELECT weir.flush();
TABLE counted ORDER BY 1;
CALL oracle.send('ticks', 'SELECT i + i % 3 * 2 FROM generate_series(50, 99) i');
SELECT weir.advance('ticks', 1000);
SELECT * FROM oracle.check();
DROP STREAM ticks CASCADE;

-- Rows that change.
CREATE TABLE visits (id int, ts timestamptz, v int);
CALL oracle.view('recent', $$SELECT window_start, count(*), max(v), count(DISTINCT v) AS kinds
                             FROM visits, weir.hop(ts, '25 min', '10 min') GROUP BY 1$$);
CALL oracle.view('long', $$SELECT window_start, avg(v) FROM visits, weir.hop(ts, '1 hour', '1 min')
                           GROUP BY 1$$);
INSERT INTO visits SELECT i, timestamptz '2024-01-01' + i * interval '1 min', oracle.pick(i, 1, 20)
  FROM generate_series(1, 300) i;
INSERT INTO visits VALUES (0, 'infinity', 1), (0, '-infinity', 2), (0, NULL, 3);
SELECT * FROM oracle.check();
DELETE FROM visits WHERE id BETWEEN 100 AND 200 OR v > 15;
UPDATE visits SET ts = ts + interval '7 min' WHERE id % 4 = 0;
SELECT * FROM oracle.check();

-- A window that would end after the last timestamp is an error of its event.
TRUNCATE visits;
INSERT INTO visits VALUES (1, '294276-12-31 23:59', 1);
SELECT weir.flush();
SELECT relation::text, message FROM weir.rejects WHERE reason = 'error' ORDER BY 1;
SELECT count(*) FROM recent;

-- A correction from another view counts only in the windows that were open when it came,
-- even if one step reads both the watermark that closes the others and the correction.
CREATE STREAM beats (t int) WITH (time = 't');
CREATE CONTINUOUS VIEW per_beat AS SELECT t, count(*) FROM beats GROUP BY t;
CREATE CONTINUOUS VIEW hopping WITH (emit = 'final') AS
  SELECT window_start, sum(count) FROM per_beat, weir.hop(t, 10, 5) GROUP BY 1;
INSERT INTO beats VALUES (7);
SELECT weir.flush();
SELECT weir.pause('hopping');
INSERT INTO beats VALUES (12);
SELECT weir.flush('per_beat');
INSERT INTO beats VALUES (8);
SELECT weir.flush('per_beat');
SELECT weir.advance('beats', 100);
SELECT weir.flush('per_beat');
SELECT weir.resume('hopping');
SELECT weir.flush();
TABLE hopping ORDER BY 1;
SELECT reason, event FROM weir.rejects WHERE relation = 'hopping'::regclass;

-- Over a union, a window is open until both inputs have passed it, and takes the row at 7.
CREATE TABLE east (t int, v int);
CREATE STREAM west (t int, v int) WITH (time = 't');
CALL oracle.view('both_sides', $$
  SELECT window_start, sum(v) FROM (TABLE east UNION ALL TABLE west) u, weir.hop(t, 10, 5) GROUP BY 1
$$, $$time = 'east.t', correct_for = 0$$);
INSERT INTO east VALUES (6, 1), (12, 2);
CALL oracle.send('west', 'VALUES (1, 4)');
SELECT weir.flush();
INSERT INTO east VALUES (7, 8);
SELECT * FROM oracle.check('both_sides');

-- Once they have, it takes none, even from the batch that closes it.
CALL oracle.send('west', 'VALUES (11, 16), (8, 32)');
SELECT weir.flush();
TABLE both_sides ORDER BY 1;
SELECT reason, event FROM weir.rejects WHERE relation = 'both_sides'::regclass;
