\i test/setup.sql
-- Tables of history: closing their last windows, and changing windows once rows have gone.
\set VERBOSITY terse
CREATE TABLE history (t bigint, n bigint);
INSERT INTO history SELECT t, 1 FROM generate_series(0, 24) t;
CREATE STREAM live (t bigint, n bigint) WITH (time = 't');
\set tens 'SELECT t / 10 AS ten, sum(n) FROM history GROUP BY 1'
CREATE CONTINUOUS VIEW tens WITH (time = 'history.t', emit = 'final') AS :tens;
CREATE CONTINUOUS VIEW untimed AS SELECT count(*) FROM history;
CREATE CONTINUOUS VIEW merged WITH (time = 'history.t', emit = 'final') AS
	SELECT t / 10 AS ten, sum(n) FROM (TABLE history UNION ALL TABLE live) every_row GROUP BY 1;
INSERT INTO live VALUES (35, 1), (45, 1);

-- An advance comes after its transaction's rows, and can be rolled back.
BEGIN;
SELECT weir.advance('history', 30);
INSERT INTO history VALUES (25, 100), (30, 1);
SAVEPOINT before;
SELECT weir.advance('history', 1000);
ROLLBACK TO before;
COMMIT;
SELECT weir.flush();
TABLE tens ORDER BY 1;

-- It lets the stream take over.  A view that is computed again before it has read it gets it too.
SELECT weir.pause('tens');
SELECT weir.advance('history', 1000);
SELECT weir.rebuild('tens');
SELECT weir.resume('tens');
SELECT weir.flush();
TABLE merged ORDER BY 1;
TABLE tens ORDER BY 1;

-- It is nothing to a later view, or to one without event time.
CREATE CONTINUOUS VIEW later WITH (time = 'history.t', emit = 'final') AS :tens;
INSERT INTO history VALUES (31, 1);
INSERT INTO history VALUES (32, 1), (40, 1);
SELECT weir.flush();
TABLE later ORDER BY 1;
TABLE untimed;
SELECT relation, count(*) FROM weir.rejects GROUP BY 1 ORDER BY relation::text;

SELECT weir.advance('history', now());
CREATE ROLE regress_history_reader;
GRANT SELECT ON history TO regress_history_reader;
SET ROLE regress_history_reader;
SELECT weir.advance('history', 2000);
RESET ROLE;
CREATE CONTINUOUS VIEW other WITH (time = 'history.n', emit = 'final') AS
	SELECT n, count(*) FROM history GROUP BY 1;
SELECT weir.advance('history', 2000);

-- Other windows must begin where those end that have lost their rows.  3 March is a Monday.
\set VERBOSITY default
CREATE TABLE readings AS
	SELECT ts::date AS day FROM generate_series(timestamp '2025-03-03', '2025-03-25', '1 day') ts;
\set options 'WITH (time = ''readings.day'', correct_for = ''1 day'')'
\set days 'SELECT date_trunc(''day'', day) AS since, count(*) FROM readings GROUP BY 1'
\set weeks 'SELECT date_trunc(''week'', day) AS since, count(*) FROM readings GROUP BY 1'
CREATE CONTINUOUS VIEW daily :options AS :days;
CREATE CONTINUOUS VIEW weekly :options AS :weeks;
DELETE FROM readings WHERE day <= '2025-03-05';
SELECT weir.flush();
CREATE OR REPLACE CONTINUOUS VIEW daily :options AS :weeks;
CREATE OR REPLACE CONTINUOUS VIEW weekly :options AS :days;

DELETE FROM readings WHERE day <= '2025-03-09';
CREATE OR REPLACE CONTINUOUS VIEW weekly :options AS :days;
SELECT weir.flush();
SELECT (SELECT sum(count) FROM daily) AS daily, (SELECT sum(count) FROM weekly) AS weekly;

-- The refusal names the table that has lost rows.
CREATE TABLE successor AS TABLE readings;
CREATE OR REPLACE CONTINUOUS VIEW daily AS
	SELECT date_trunc('day', day) AS since, count(*) FROM successor GROUP BY 1;

-- A window may well outlast the table's rows.
CREATE CONTINUOUS VIEW monthly :options AS
	SELECT extract(year FROM day) AS year, extract(month FROM day) AS month, count(*)
	FROM readings GROUP BY 1, 2;

-- A partition is added without a look at the default one, since that can hold only NULLs.
CREATE CONTINUOUS VIEW parted WITH (partition_by = '1 year') AS
	SELECT day, count(*) FROM readings GROUP BY ROLLUP (day);
SELECT weir.flush();
SELECT pg_get_constraintdef(oid) FROM pg_constraint WHERE conrelid = 'parted_null'::regclass;
