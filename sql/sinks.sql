\i test/setup.sql
CREATE STREAM readings (t int, sensor text, value int) WITH (time = 't');

-- A changing view gives an update as -1 and then +1.  Columns go by name, with casts and defaults.
CREATE TABLE history (n serial, weight smallint, peak numeric, sensor text, note text DEFAULT '-');
CREATE CONTINUOUS VIEW peaks WITH (sink = 'history') AS
  SELECT sensor, max(value) AS peak FROM readings GROUP BY sensor HAVING max(value) < 100;
INSERT INTO readings VALUES (1, 'a', 5);
SELECT weir.flush();
INSERT INTO readings VALUES (2, 'a', 3);
SELECT weir.flush();
INSERT INTO readings VALUES (3, 'a', 8);
SELECT weir.flush();
INSERT INTO readings VALUES (4, 'a', 100);
SELECT weir.flush();
SELECT * FROM history ORDER BY n;

-- An append-only view needs no weight.  Its sink may be partitioned, or a stream.
CREATE TABLE archive (value int) PARTITION BY RANGE (value);
CREATE TABLE archive_low PARTITION OF archive FOR VALUES FROM (0) TO (6);
CREATE TABLE archive_high PARTITION OF archive DEFAULT;
CREATE CONTINUOUS VIEW archiver WITH (sink = 'archive', keep = '1') AS SELECT t, value FROM readings;
CREATE STREAM alarms (value int);
CREATE CONTINUOUS VIEW alarm WITH (sink = 'alarms') AS SELECT value FROM readings WHERE value > 5;
CREATE CONTINUOUS VIEW alarm_total AS SELECT sum(value) FROM alarms;
SELECT weir.flush();
SELECT * FROM alarm_total;

-- Rows that keep removes stay in the sink.
SELECT * FROM archiver ORDER BY t;
SELECT tableoid::regclass, value FROM archive ORDER BY value;

-- A rebuild tells the sink only of real differences.
INSERT INTO readings VALUES (5, 'b', 1), (6, 'c', 2), (7, 'd', 3);
SELECT weir.flush();
TRUNCATE history;
CREATE OR REPLACE CONTINUOUS VIEW peaks WITH (sink = 'history') AS
  SELECT sensor, max(value * value) AS peak FROM readings WHERE sensor IN ('b', 'c') GROUP BY sensor;
SELECT weir.rebuild('alarm');
SELECT weir.flush();
SELECT sensor, peak, weight FROM history ORDER BY n;
SELECT * FROM alarm_total;

-- What cannot be a sink is refused at CREATE.
CREATE TABLE unweighted (total bigint);
CREATE CONTINUOUS VIEW bad WITH (sink = 'unweighted') AS SELECT sum(value) AS total FROM readings;
CREATE CONTINUOUS VIEW bad WITH (sink = 'history') AS SELECT count(*) AS weight FROM readings;
CREATE CONTINUOUS VIEW bad WITH (sink = 'unweighted') AS SELECT value FROM readings;
CREATE CONTINUOUS VIEW bad WITH (sink = 'alarm') AS SELECT value FROM readings;
\set VERBOSITY sqlstate
CREATE CONTINUOUS VIEW bad WITH (sink = 'unweighted') AS SELECT sensor AS total FROM readings;
\set VERBOSITY default

-- The owner needs INSERT, at CREATE and ever after.  The view waits for it and loses nothing.
CREATE ROLE regress_writer;
GRANT CREATE ON SCHEMA public TO regress_writer;
GRANT SELECT ON readings TO regress_writer;
CREATE TABLE private (value int, who name DEFAULT current_user);
SET ROLE regress_writer;
CREATE CONTINUOUS VIEW mine WITH (sink = 'private') AS SELECT value FROM readings WITH NO DATA;
RESET ROLE;
GRANT INSERT (value) ON private TO regress_writer;
SET ROLE regress_writer;
CREATE CONTINUOUS VIEW mine WITH (sink = 'private') AS SELECT value FROM readings WITH NO DATA;
RESET ROLE;
REVOKE INSERT (value) ON private FROM regress_writer;
INSERT INTO readings VALUES (8, 'e', 4);
CALL oracle.await($$EXISTS (SELECT FROM weir.views WHERE error IS NOT NULL)$$);
SELECT view, status, error FROM weir.views WHERE error IS NOT NULL;
GRANT INSERT ON private TO regress_writer;
SELECT weir.resume('mine');
SELECT weir.flush();
SELECT * FROM private;

-- Rows that keep has removed are still in the sink, so computing the view again does not repeat them.
CREATE STREAM ticks (t bigint, v int) WITH (time = 't');
CREATE TABLE sums_log (t bigint, sum bigint, weight int);
CREATE TABLE ticks_log (v int);
CREATE CONTINUOUS VIEW sums WITH (keep = 40, sink = 'sums_log') AS
  SELECT t / 10 * 10 AS t, sum(v) FROM ticks GROUP BY 1;
CREATE CONTINUOUS VIEW recent WITH (keep = 40, sink = 'ticks_log') AS SELECT v FROM ticks;
INSERT INTO ticks VALUES (1, 1), (51, 2), (101, 3);
SELECT weir.flush();
SELECT weir.pause('sums'), weir.pause('recent');
INSERT INTO ticks VALUES (111, 4), (201, 5);
SELECT weir.rebuild('sums'), weir.rebuild('recent');
SELECT weir.resume('sums'), weir.resume('recent');
SELECT weir.flush();
SELECT * FROM sums_log ORDER BY t;
SELECT * FROM ticks_log ORDER BY v;

-- Nor if the view is changed before it has been computed.
SELECT weir.pause('sums'), weir.pause('recent');
SELECT weir.rebuild('sums'), weir.rebuild('recent');
ALTER TABLE sums SET (parallel = 2);
ALTER TABLE recent SET (parallel = 2);
SELECT weir.resume('sums'), weir.resume('recent');
SELECT weir.flush();
SELECT (SELECT count(*) FROM sums_log) AS sums_log, (SELECT count(*) FROM ticks_log) AS ticks_log;

-- Nor if they come back to the table.
CREATE OR REPLACE CONTINUOUS VIEW sums WITH (sink = 'sums_log') AS
  SELECT t / 10 * 10 AS t, sum(v) FROM ticks GROUP BY 1;
CREATE OR REPLACE CONTINUOUS VIEW recent WITH (keep = 160, sink = 'ticks_log') AS SELECT v FROM ticks;
SELECT weir.flush();
SELECT (SELECT count(*) FROM sums) AS sums, (SELECT count(*) FROM sums_log) AS sums_log,
       (SELECT count(*) FROM recent) AS recent, (SELECT count(*) FROM ticks_log) AS ticks_log;
