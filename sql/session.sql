\i test/setup.sql
CREATE STREAM s (t bigint, k text) WITH (time = 't');
CREATE CONTINUOUS VIEW running AS
  SELECT k, window_start, window_end, count(*) FROM s, weir.session(t, 10) GROUP BY 1, 2, 3;
CREATE TABLE seen (n serial, k text, window_start bigint, window_end bigint, count bigint);
CREATE CONTINUOUS VIEW closed WITH (emit = 'final', sink = 'seen') AS
  SELECT k, window_start, window_end, count(*) FROM s, weir.session(t, 10) GROUP BY 1, 2, 3;

-- Events exactly one gap apart are in different sessions.
INSERT INTO s VALUES (0, 'a'), (2, 'b'), (9, 'a'), (19, 'a');
SELECT weir.flush();
SELECT * FROM running ORDER BY 1, 2;

-- A late event joins two sessions, but not if one of them is final.
INSERT INTO s VALUES (15, 'a');
SELECT weir.flush();
SELECT * FROM running ORDER BY 1, 2;

-- A final view takes a late event into an open session (52, 44), or into one of its own that is
-- still open (59).  That of 30 would be closed, and 25 touches a closed one.
INSERT INTO s VALUES (60, 'a'), (52, 'a'), (44, 'a'), (59, 'b'), (30, 'b'), (25, 'a');
SELECT weir.advance('s', 200);
SELECT weir.flush();
SELECT k, window_start, window_end, count FROM seen ORDER BY n;
SELECT relation, reason, event FROM weir.rejects ORDER BY event -> 't';
DROP STREAM s CASCADE;

-- Withdrawals shrink, split and remove sessions.
CREATE TABLE visits (id int, k int, t bigint, v int);
CALL oracle.view('stays',
  'SELECT k, window_start, window_end, count(*), max(v), sum(v), count(DISTINCT v) AS kinds
   FROM visits, weir.session(t, 10) GROUP BY 1, 2, 3',
  twin => 'SELECT k, min(t) AS window_start, max(t) + 10 AS window_end, count(*), max(v), sum(v),
                  count(DISTINCT v) AS kinds
           FROM (SELECT *, count(*) FILTER (WHERE gap >= 10) OVER (PARTITION BY k ORDER BY t) AS stay
                 FROM (SELECT *, t - lag(t) OVER (PARTITION BY k ORDER BY t) AS gap FROM visits) a) b
           GROUP BY k, stay');
INSERT INTO visits SELECT i, i % 3, oracle.pick(i, 1, 1000), oracle.pick(i, 2, 30)
  FROM generate_series(1, 1500) i;
SELECT * FROM oracle.check();
DELETE FROM visits WHERE v < 15;
SELECT * FROM oracle.check();
UPDATE visits SET t = t + oracle.pick(id, 3, 30) - 15 WHERE id % 2 = 0;
SELECT * FROM oracle.check();
DELETE FROM visits;
SELECT * FROM oracle.check();

-- Infinite times have sessions of their own.
CREATE TABLE moments (ts timestamptz);
CREATE CONTINUOUS VIEW ends AS
  SELECT window_start, window_end, count(*) FROM moments, weir.session(ts, '1 day') GROUP BY 1, 2;
INSERT INTO moments VALUES ('infinity'), ('-infinity'), ('2024-01-01'), ('infinity'), (NULL);
SELECT weir.flush();
SELECT * FROM ends ORDER BY 1;

-- A session is found that has taken in the first of the next node of its list.
CREATE STREAM talk (t int, said text) WITH (time = t, lateness = 1000);
CREATE CONTINUOUS VIEW talks AS
  SELECT window_start, window_end, count(*), max(said) FROM talk, weir.session(t, 10) GROUP BY 1, 2;
INSERT INTO talk VALUES (-50, ''), (0, repeat('a', 750)), (15, repeat('b', 350)), (100, repeat('c', 350));
SELECT weir.flush();
INSERT INTO talk VALUES (8, ''), (22, ''), (30, '');
SELECT weir.flush();
INSERT INTO talk VALUES (38, '');
SELECT weir.flush();
SELECT window_start, window_end, count FROM talks ORDER BY 1;

-- A lookup ahead of a session passes on another view's corrections to one that is open.
CREATE STREAM taps (t int, k int) WITH (time = t);
CREATE TABLE tappers AS SELECT 1 AS k, 'ann' AS name;
CREATE CONTINUOUS VIEW per_tap AS SELECT t, k, count(*) FROM taps GROUP BY t, k;
CREATE CONTINUOUS VIEW tapping WITH (correct_for = 0) AS
  SELECT name, window_start, window_end, sum(count)
    FROM per_tap JOIN tappers USING (k), weir.session(t, 10) GROUP BY 1, 2, 3;
INSERT INTO taps SELECT t, 1 FROM generate_series(1, 50, 7) t;
SELECT weir.flush();
INSERT INTO taps VALUES (1, 1), (48, 1);
SELECT weir.flush();
TABLE tapping;
SELECT count(*) FROM weir.rejects WHERE relation = 'tapping'::regclass;
