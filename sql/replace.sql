\i test/setup.sql
-- A replaced view changes only the rows that differ, and its readers and sink stay right.
CREATE STREAM s (k int, v int);
CREATE TABLE changes (n serial, k int, sum bigint, weight int);
CREATE CONTINUOUS VIEW sums WITH (sink = changes) AS SELECT k, sum(v) FROM s GROUP BY k;
CREATE CONTINUOUS VIEW total AS SELECT sum(sum) FROM sums;
CREATE CONTINUOUS VIEW shares AS SELECT k, round(sums.sum / total.sum, 2) FROM sums, total;
CREATE VIEW report AS SELECT k, sum FROM sums;
INSERT INTO s VALUES (1, 5), (1, -2), (2, 7), (3, -1);
SELECT weir.flush();
TRUNCATE changes;

BEGIN;
CREATE OR REPLACE CONTINUOUS VIEW sums WITH (sink = changes)
  AS SELECT k, sum(v) FROM s WHERE v > 0 GROUP BY k;
SELECT * FROM report ORDER BY k;
COMMIT;
SELECT weir.flush();
SELECT * FROM report ORDER BY k;
SELECT k, sum, weight FROM changes ORDER BY k, n;
SELECT * FROM shares, total ORDER BY k;

-- Columns can be added at the end, and nothing else about them can change.
CREATE OR REPLACE CONTINUOUS VIEW sums AS SELECT k, sum(v), count(*) FROM s GROUP BY k;
INSERT INTO s VALUES (3, 2);
SELECT weir.flush();
SELECT * FROM sums, total ORDER BY k;
\set VERBOSITY terse
CREATE OR REPLACE CONTINUOUS VIEW sums AS SELECT k, sum(v) FROM s GROUP BY k;
CREATE OR REPLACE CONTINUOUS VIEW sums AS SELECT k, sum(v) AS amount, count(*) FROM s GROUP BY k;
CREATE OR REPLACE CONTINUOUS VIEW sums AS SELECT k, avg(v) AS sum, count(*) FROM s GROUP BY k;
CREATE OR REPLACE CONTINUOUS VIEW sums AS SELECT 1 AS k, sum::bigint, 1::bigint AS count FROM total;
ALTER STREAM s ADD weight int;
CREATE OR REPLACE CONTINUOUS VIEW sums WITH (sink = s) AS SELECT k, sum(v), count(*) FROM s GROUP BY k;
ALTER STREAM s DROP weight;
SELECT weir.rebuild('changes');

-- A rebuild reads looked-up tables again.
CREATE TABLE names (k int, name text);
INSERT INTO names VALUES (2, 'old');
CREATE CONTINUOUS VIEW named AS SELECT name, v FROM s JOIN names USING (k);
SELECT weir.flush();
UPDATE names SET name = 'new';
SELECT weir.rebuild('named');
SELECT weir.flush();
TABLE named;

-- Now with events that are gone: the first of minute 1, and all of minute 0.
CREATE STREAM t (ts timestamptz, v int) WITH (time = ts, retention = '0');
CREATE CONTINUOUS VIEW minutes AS SELECT date_trunc('minute', ts), sum(v) FROM t GROUP BY 1;
CREATE CONTINUOUS VIEW hops AS SELECT window_start, sum(v)
  FROM t, weir.hop(ts, '2 minutes', '1 minute') GROUP BY 1;
CREATE CONTINUOUS VIEW recent AS SELECT sum(v) FROM t WHERE ts > weir.watermark('t') - interval '90 s';
CREATE CONTINUOUS VIEW ever AS SELECT sum(v) FROM t;
CREATE CONTINUOUS VIEW copies AS SELECT v FROM t;
INSERT INTO t VALUES ('2020-01-01 00:00:10', 1), ('2020-01-01 00:01:10', 2);
SELECT weir.flush();
CALL oracle.await('NOT EXISTS (TABLE t)');
ALTER STREAM t OPTIONS (SET retention 'forever');

-- Minute 1 is still open.
\set VERBOSITY default
SELECT weir.rebuild('minutes');
\set VERBOSITY sqlstate
SELECT weir.rebuild('recent');
\set VERBOSITY default
INSERT INTO t VALUES ('2020-01-01 00:01:20', 4), ('2020-01-01 00:02:10', 8), ('2020-01-01 00:03:10', 16);
SELECT weir.flush();

-- Closed, it keeps its row, and later windows are computed again.
CREATE OR REPLACE CONTINUOUS VIEW minutes
  AS SELECT date_trunc('minute', ts), sum(v * 100), count(*) FROM t GROUP BY 1;
CREATE OR REPLACE CONTINUOUS VIEW hops AS SELECT window_start, sum(v * 100)
  FROM t, weir.hop(ts, '2 minutes', '1 minute') GROUP BY 1;
SELECT weir.rebuild('recent');
SELECT weir.flush();
SELECT * FROM minutes ORDER BY 1;
SELECT * FROM hops ORDER BY 1;
TABLE recent;
SELECT weir.rebuild('minutes');
SELECT weir.flush();
SELECT * FROM minutes ORDER BY 1;

-- A group that never closes needs force, once.
\set VERBOSITY sqlstate
SELECT weir.rebuild('ever');
\set VERBOSITY default
TABLE ever;
SELECT weir.rebuild('ever', force => true);
SELECT weir.rebuild('ever');
SELECT weir.flush();
TABLE ever;

-- A view that began after those events never needed them.
CREATE CONTINUOUS VIEW younger AS SELECT sum(v) FROM t;
SELECT weir.rebuild('younger');

-- Rows that carry no time stay, and the new query takes over from there.
CREATE OR REPLACE CONTINUOUS VIEW copies AS SELECT -v AS v FROM t;
INSERT INTO t VALUES ('2020-01-01 00:03:20', 32);
SELECT weir.flush();
SELECT array_agg(v ORDER BY abs(v)) FROM copies;

-- A session that began among the gone events keeps its row once it has closed.
CREATE STREAM clicks (t int) WITH (time = t, retention = '0');
CREATE CONTINUOUS VIEW visits AS SELECT window_start, window_end, count(*)
  FROM clicks, weir.session(t, 10) GROUP BY 1, 2;
INSERT INTO clicks VALUES (0), (20);
SELECT weir.flush();
CALL oracle.await('NOT EXISTS (TABLE clicks)');
ALTER STREAM clicks OPTIONS (SET retention 'forever');
INSERT INTO clicks VALUES (28), (36);
SELECT weir.flush();
\set VERBOSITY sqlstate
SELECT weir.rebuild('visits');
INSERT INTO clicks VALUES (50);
SELECT weir.flush();
CREATE OR REPLACE CONTINUOUS VIEW visits AS SELECT window_start, window_end, count(*), sum(t)
  FROM clicks, weir.session(t, 10) GROUP BY 1, 2;
SELECT weir.flush();
SELECT * FROM visits ORDER BY 1;

-- Joins bounded in time, and frames, reach as far as their bounds.
\set VERBOSITY default
CREATE STREAM u (ts timestamptz, v int) WITH (time = ts, retention = '0');
CREATE CONTINUOUS VIEW pairs AS SELECT a.ts, a.v, b.v AS earlier
  FROM u a JOIN u b ON b.ts < a.ts AND b.ts >= a.ts - interval '1 minute';
CREATE CONTINUOUS VIEW frames AS SELECT ts, sum(v) OVER (ORDER BY ts RANGE '1 minute' PRECEDING) FROM u;
INSERT INTO u VALUES ('2020-01-01 00:00:00', 1);
SELECT weir.flush();
CALL oracle.await('NOT EXISTS (TABLE u)');
ALTER STREAM u OPTIONS (SET retention 'forever');
INSERT INTO u VALUES ('2020-01-01 00:00:50', 2), ('2020-01-01 00:09:00', 4), ('2020-01-01 00:09:30', 8);
SELECT weir.advance('u', '2020-01-01 00:20:00');
SELECT weir.flush();
CREATE OR REPLACE CONTINUOUS VIEW pairs AS SELECT a.ts, a.v, -b.v AS earlier
  FROM u a JOIN u b ON b.ts < a.ts AND b.ts >= a.ts - interval '1 minute';
CREATE OR REPLACE CONTINUOUS VIEW frames
  AS SELECT ts, sum(-v) OVER (ORDER BY ts RANGE '1 minute' PRECEDING) FROM u;
SELECT weir.flush();
SELECT * FROM pairs ORDER BY ts;
SELECT * FROM frames ORDER BY ts;

-- What "keep" has removed from a view still counts in the closed windows of its readers.
CREATE STREAM w (n int) WITH (time = n);
CREATE CONTINUOUS VIEW tens WITH (keep = 20) AS SELECT window_start AS ten, count(*)
  FROM w, weir.tumble(n, 10) GROUP BY 1;
CREATE CONTINUOUS VIEW hundreds AS SELECT window_start, sum(count)
  FROM tens, weir.tumble(ten, 100) GROUP BY 1;
INSERT INTO w SELECT generate_series(0, 150);
SELECT weir.flush();
\set VERBOSITY sqlstate
SELECT weir.rebuild('hundreds');
INSERT INTO w VALUES (205);
SELECT weir.flush();
SELECT weir.rebuild('hundreds');
SELECT weir.flush();
SELECT * FROM hundreds ORDER BY 1;

-- Readers also keep the rows that expire in the very step that computes the view again.
CREATE CONTINUOUS VIEW lately WITH (keep = 100) AS SELECT window_start AS ten, count(*)
  FROM w, weir.tumble(n, 10) WHERE n > 200 GROUP BY 1;
CREATE CONTINUOUS VIEW archive AS TABLE lately;
SELECT weir.flush();
SELECT weir.pause('lately');
SELECT weir.rebuild('lately');
INSERT INTO w VALUES (215), (400);
SELECT weir.resume('lately');
SELECT weir.flush();
SELECT * FROM archive LEFT JOIN lately USING (ten) ORDER BY 1;

-- A replaced plain view that leads to other inputs, or other columns of a table, takes a rebuild.
CREATE STREAM east (n int);
CREATE STREAM west (n int);
CREATE TABLE couples (n int, m int);
INSERT INTO east VALUES (1);
INSERT INTO west VALUES (2);
INSERT INTO couples VALUES (3, 4);
CREATE VIEW chosen AS TABLE east;
CREATE CONTINUOUS VIEW copied AS TABLE chosen;
SELECT weir.flush();
CREATE OR REPLACE VIEW chosen AS SELECT n FROM east WHERE n > 0;
SELECT weir.flush();
CREATE OR REPLACE VIEW chosen AS TABLE west;
SELECT weir.flush();
SELECT weir.rebuild('copied');
SELECT weir.flush();
TABLE copied;
CREATE OR REPLACE VIEW chosen AS SELECT n FROM couples;
SELECT weir.rebuild('copied');
SELECT weir.flush();
CREATE OR REPLACE VIEW chosen AS SELECT m AS n FROM couples;
SELECT weir.flush();
SELECT weir.rebuild('copied');
SELECT weir.flush();
TABLE copied;
CREATE OR REPLACE VIEW chosen AS SELECT m AS n FROM ONLY couples;
SELECT weir.flush();
