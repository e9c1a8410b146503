\i test/setup.sql

-- Ten days of readings, one an hour, which lie in no order.
CREATE TABLE readings (ts timestamptz, device int, v int) PARTITION BY RANGE (ts);
SELECT format('CREATE TABLE day_%s PARTITION OF readings FOR VALUES FROM (%L) TO (%L)',
			  d, make_date(2024, 5, d), make_date(2024, 5, d + 1)) AS statement
FROM generate_series(1, 5) d \set ECHO none
\gexec
\set ECHO all
CREATE TABLE other_days PARTITION OF readings DEFAULT;
INSERT INTO readings
	SELECT timestamptz '2024-05-01' + h * interval '1 hour', h % 2, 1
	FROM generate_series(0, 239) h ORDER BY md5(h::text);
CREATE VIEW late AS
	SELECT relation, reason, message, event ->> 'ts' AS ts FROM weir.rejects ORDER BY 1, at, 4;

-- Rows that are there at CREATE are never late.
\set daily 'SELECT ts::date AS day, sum(v) FROM readings GROUP BY 1'
CREATE CONTINUOUS VIEW daily WITH (time = 'readings.ts', correct_for = '2 days') AS :daily;
CREATE CONTINUOUS VIEW closed WITH (time = readings.ts, lateness = '1 hour', emit = 'final') AS :daily;
CREATE CONTINUOUS VIEW plain WITH (time = 'public.readings.ts') AS :daily;
CREATE CONTINUOUS VIEW total AS SELECT sum(sum) FROM daily;
CREATE VIEW days AS
	SELECT day, daily.sum AS daily, closed.sum AS closed, plain.sum AS plain
	FROM daily FULL JOIN closed USING (day) FULL JOIN plain USING (day) ORDER BY 1;
SELECT weir.flush();
TABLE days;
SELECT substring(line FROM 'followed[^(]*[^ (]') FROM weir.explain('closed') line WHERE line ~ 'followed';

-- Raw rows go, in every way.  Only windows that still take changes notice.
DROP TABLE day_1;
TRUNCATE day_2;
ALTER TABLE readings DETACH PARTITION day_3;
DELETE FROM readings WHERE ts < '2024-05-04 12:00' OR ts IN ('2024-05-09', '2024-05-10');
SELECT weir.flush();
TABLE days;
TABLE late;

-- An insert or update there is late, once.  A row that was late can be deleted again.
INSERT INTO readings VALUES ('2024-05-06 00:30', 0, 100);
UPDATE readings SET v = 5 WHERE ts IN ('2024-05-06 01:00', '2024-05-10 01:00');
UPDATE readings SET device = 9;
SELECT weir.flush();
TABLE late;
TABLE days OFFSET 5;

-- A row that moves counts where it now is, if that window is open, and stays in a closed one.
UPDATE readings SET ts = '2024-05-10 02:30' WHERE ts = '2024-05-06 02:00';
UPDATE readings SET ts = '2024-05-06 03:30' WHERE ts = '2024-05-10 03:00';
SELECT weir.flush();
TABLE days OFFSET 5;
SELECT relation, count(*) FROM late GROUP BY 1 ORDER BY 1;
DELETE FROM readings WHERE v = 100;

-- No time, an infinite one and one beyond max_ahead do not move the watermark.
INSERT INTO readings VALUES (NULL, 0, 7), ('infinity', 0, 7), ('2999-01-01', 0, 7), ('-infinity', 0, 7);
SELECT weir.flush();
SELECT * FROM days WHERE day NOT BETWEEN '2024-05-01' AND '2024-05-09' OR day IS NULL ORDER BY 1, 2;
SELECT * FROM late WHERE ts IS NULL OR ts !~ '2024';
DELETE FROM readings WHERE v = 7;
SELECT weir.flush();
SELECT * FROM days WHERE day NOT BETWEEN '2024-05-01' AND '2024-05-09' OR day IS NULL;

-- A rebuild keeps the windows that count deleted rows, and takes late rows into later ones.
INSERT INTO readings VALUES ('2024-05-07 00:30', 0, 100);
SELECT weir.flush();
SELECT weir.rebuild('daily'), weir.rebuild('closed');
SELECT weir.flush();
TABLE days;
SELECT (TABLE total) = sum(sum) AS reader_agrees FROM daily;

-- So it does if the view has yet to read the deletion.
SELECT weir.pause('daily');
DELETE FROM readings WHERE ts < '2024-05-07 06:00';
SELECT weir.rebuild('daily');
SELECT weir.resume('daily');
SELECT weir.flush();
TABLE days OFFSET 5;

-- Neither an update nor a deletion that follows the rebuild keeps a window from being computed.
CREATE TABLE counts AS SELECT generate_series(0, 49) AS t, 1 AS v;
CREATE CONTINUOUS VIEW decades WITH (time = 'counts.t', emit = 'final') AS
	SELECT t / 10 AS ten, sum(v) FROM counts GROUP BY 1;
UPDATE counts SET v = 2 WHERE t = 5;
SELECT weir.flush();
SELECT weir.pause('decades');
SELECT weir.rebuild('decades');
DELETE FROM counts WHERE t < 15;
SELECT weir.resume('decades');
SELECT weir.flush();
SELECT array_agg(sum ORDER BY ten) FROM decades;

-- Nor is anything lost if the transaction that deletes also rebuilds.
BEGIN;
DELETE FROM counts WHERE t < 25;
SELECT weir.rebuild('decades');
DELETE FROM counts WHERE t < 35;
COMMIT;
SELECT weir.flush();
SELECT array_agg(sum ORDER BY ten) FROM decades;

-- Where no column sets those rows apart, the view waits.
CREATE TABLE parts AS SELECT generate_series(0, 29) AS t;
CREATE CONTINUOUS VIEW whole WITH (time = 'parts.t', correct_for = 0) AS
	SELECT sum(count) FROM (SELECT count(*) FROM parts GROUP BY t / 10) tens;
SELECT weir.flush();
BEGIN;
DELETE FROM parts WHERE t < 10;
SELECT weir.rebuild('whole');
COMMIT;
CALL oracle.await($$EXISTS (SELECT FROM weir.views WHERE error IS NOT NULL)$$);
SELECT error, (TABLE whole) FROM weir.views WHERE error IS NOT NULL;
SELECT weir.rebuild('whole', force => true);
SELECT weir.flush();
TABLE whole;

-- Filled windows, sessions and keep.  Rows 35 to 49 are left.
CREATE CONTINUOUS VIEW filled WITH (time = 'counts.t', fill, correct_for = 20, keep = 40) AS
	SELECT t / 10 AS ten, count(*) FROM counts GROUP BY 1;
CREATE CONTINUOUS VIEW visits WITH (time = 'counts.t', emit = 'final') AS
	SELECT window_start, window_end, count(*) FROM counts, weir.session(t, 3) GROUP BY 1, 2;
DELETE FROM counts WHERE t BETWEEN 40 AND 44;
SELECT weir.flush();
INSERT INTO counts VALUES (NULL, 1), (65, 1), (85, 1);
DELETE FROM counts WHERE t < 70;
SELECT weir.flush();
TABLE filled ORDER BY 1;
TABLE visits ORDER BY 1;

-- A new column has values where the rows are all there.
CREATE OR REPLACE CONTINUOUS VIEW daily WITH (time = 'readings.ts', correct_for = '2 days') AS
	SELECT ts::date AS day, sum(v), count(*) FROM readings GROUP BY 1;
SELECT weir.flush();
TABLE daily ORDER BY 1;

-- What would lose the old windows is refused.
CREATE OR REPLACE CONTINUOUS VIEW daily AS
	SELECT ts::date AS day, sum(v), count(*) FROM readings GROUP BY 1;

-- The option follows renames and lets the table be rewritten.  Its durations can be altered.
ALTER TABLE readings ADD noise float8 DEFAULT random(), ALTER device TYPE bigint;
ALTER TABLE readings RENAME ts TO "At";
ALTER TABLE readings RENAME TO "Old, readings";
ALTER TABLE closed SET (lateness = '0', max_ahead = 'off');
SELECT options FROM weir.views WHERE view = 'closed'::regclass;
DO $$ BEGIN EXECUTE weir.definition('closed'); END $$;
INSERT INTO "Old, readings" VALUES ('2024-05-11', 0, 1);
SELECT weir.flush();
SELECT count(*), max(day) FROM closed;
ALTER TABLE closed SET (time = 'x.y');

-- A row of the far future closes everything.  Once it is deleted, "force" takes the watermark back.
CREATE TABLE ticks (t bigint, v int);
INSERT INTO ticks VALUES (1, 1), (12, 1);
CREATE CONTINUOUS VIEW tens WITH (time = 'ticks.t', emit = 'final') AS
	SELECT t / 10 AS ten, sum(v) FROM ticks GROUP BY 1;
SELECT weir.flush();
INSERT INTO ticks VALUES (9000, 1), (13, 1), (25, 1);
DELETE FROM ticks WHERE t = 9000;
SELECT weir.flush();
TABLE tens ORDER BY 1;
SELECT weir.rebuild('tens', force => true);
SELECT weir.flush();
INSERT INTO ticks VALUES (26, 1), (30, 1);
SELECT weir.flush();
TABLE tens ORDER BY 1;

-- Other tables are looked up, and a row can change for as long as its window is open.
CREATE TABLE sales (ts timestamp, shop int, amount int);
CREATE TABLE shops AS VALUES (1, 'north'), (2, 'south');
INSERT INTO sales VALUES ('2024-05-01 09:10', 1, 1), ('2024-05-01 10:05', 1, 1), ('2024-05-01 10:50', 2, 1);
CREATE CONTINUOUS VIEW regions WITH (time = 'sales.ts', emit = 'final') AS
	SELECT date_trunc('hour', ts) AS hour, column2 AS region, sum(amount)
	FROM sales JOIN shops ON shop = column1 GROUP BY 1, 2;
SELECT weir.flush();
UPDATE shops SET column2 = 'east' WHERE column1 = 1;
UPDATE sales SET amount = 5;
INSERT INTO sales VALUES ('2024-05-01 11:00', 1, 1);
DELETE FROM sales WHERE ts < '2024-05-01 11:00';
SELECT weir.flush();
TABLE regions ORDER BY 1, 2;
SELECT ts, message FROM late WHERE relation = 'regions'::regclass;

-- A change counts in those of its hopping windows that are open, even within one transaction.
CREATE TABLE beats AS SELECT 7 AS t;
CREATE CONTINUOUS VIEW hops WITH (time = 'beats.t', emit = 'final') AS
	SELECT window_start, array_agg(t ORDER BY t) FROM beats, weir.hop(t, 10, 5) GROUP BY 1;
SELECT weir.flush();
BEGIN;
INSERT INTO beats VALUES (11), (8), (15), (12);
DELETE FROM beats WHERE t = 11;
INSERT INTO beats VALUES (30);
COMMIT;
SELECT weir.flush();
TABLE hops ORDER BY 1;

-- A table of history and a stream.  The table holds the view back until it is idle.
SELECT weir_internal.set_clock('2024-06-01');
CREATE TABLE history AS SELECT timestamptz '2024-05-01' + h * interval '8 hours' AS ts FROM generate_series(0, 4) h;
CREATE STREAM live (ts timestamptz) WITH (time = 'ts');
INSERT INTO live VALUES ('2024-05-02 20:00'), ('2024-05-03 01:00'), ('2024-05-04 01:00');
CREATE CONTINUOUS VIEW merged WITH (time = 'history.ts', idle = '1 minute', emit = 'final') AS
	SELECT ts::date AS day, count(*) FROM (TABLE history UNION ALL TABLE live) events GROUP BY 1;
SELECT weir.flush();
TABLE merged ORDER BY 1;
SELECT waiting_for FROM weir.views WHERE view = 'merged'::regclass;

-- A view with nothing to wait for lets the clock move its table for one that reads it.
CREATE CONTINUOUS VIEW passed WITH (time = 'history.ts', idle = '1 minute') AS TABLE history;
CREATE CONTINUOUS VIEW above WITH (emit = 'final') AS SELECT ts::date AS day, count(*) FROM passed GROUP BY 1;
SELECT weir.flush();
SELECT weir_internal.set_clock('2024-06-01 00:02');
CALL oracle.await('(SELECT count(*) FROM merged) = 3');
TABLE merged ORDER BY 1;
TABLE above ORDER BY 1;
SELECT weir_internal.set_clock('2024-06-01 16:02');
CALL oracle.await('(SELECT count(*) FROM above) = 2');
SELECT weir_internal.set_clock(NULL);

-- A join in time says that it takes no late changes.
CREATE TABLE prices (ts timestamp, shop int, price int);
CREATE CONTINUOUS VIEW priced WITH (time = 'sales.ts, prices.ts') AS
	SELECT s.ts, p.price FROM sales s,
		LATERAL (SELECT price FROM prices p WHERE p.shop = s.shop AND p.ts <= s.ts ORDER BY p.ts DESC LIMIT 1) p;
SELECT weir.flush();
INSERT INTO prices VALUES ('2024-05-01 10:00', 1, 10);
UPDATE prices SET price = 11;
INSERT INTO prices VALUES ('2024-05-01 12:00', 1, 12);
INSERT INTO sales VALUES ('2024-05-01 11:30', 1, 1);
SELECT weir.flush();
TABLE priced ORDER BY 1;

CREATE CONTINUOUS VIEW timeless WITH (time = 'sales.ts') AS SELECT count(*) FROM sales;

-- Refusals.
\set hourly 'SELECT date_trunc(''hour'', ts), count(*) FROM sales GROUP BY 1'
CREATE CONTINUOUS VIEW bad WITH (emit = 'final') AS :hourly;
CREATE CONTINUOUS VIEW bad WITH (keep = '1 day') AS :hourly;
\set VERBOSITY terse
CREATE CONTINUOUS VIEW bad WITH (time = 'ts') AS :hourly;
CREATE CONTINUOUS VIEW bad WITH (time = '') AS :hourly;
CREATE CONTINUOUS VIEW bad WITH (time = 'sales.nope') AS :hourly;
CREATE CONTINUOUS VIEW bad WITH (time = 'shops.column2') AS :hourly;
CREATE CONTINUOUS VIEW bad WITH (time = 'sales.ts, sales.shop') AS :hourly;
CREATE CONTINUOUS VIEW bad WITH (time = 'prices.ts') AS :hourly;
CREATE CONTINUOUS VIEW bad WITH (time = 'live.ts') AS TABLE live;
CREATE CONTINUOUS VIEW bad WITH (time = 'passed.ts') AS TABLE passed;
CREATE CONTINUOUS VIEW bad WITH (lateness = '1 hour') AS :hourly;
CREATE CONTINUOUS VIEW bad WITH (time = 'sales.ts', lateness = '-1 hour') AS :hourly;
CREATE CONTINUOUS VIEW bad WITH (time = 'sales.ts', idle = '0') AS :hourly;
CREATE CONTINUOUS VIEW bad WITH (time = 'ticks.t', idle = '1 minute') AS TABLE ticks;
CREATE CONTINUOUS VIEW bad WITH (time = 'ticks.t', lateness = '1 minute') AS TABLE ticks;
