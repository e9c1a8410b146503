\i test/setup.sql
-- Values that subtraction would not take back.
CREATE TABLE readings (id int, f float8, n numeric);
CREATE CONTINUOUS VIEW sums AS
  SELECT count(*), sum(f) AS f, avg(f) AS mean, max(f), sum(n) AS n, variance(n) FROM readings;
CREATE FUNCTION sums() RETURNS SETOF sums LANGUAGE sql AS 'SELECT weir.flush(); TABLE sums';
SELECT * FROM sums();
INSERT INTO readings VALUES (1, 0.1, 1.5), (2, 5e-324, 2), (3, 1e300, 0.12345), (4, 'NaN', 'NaN'),
                            (5, 'Infinity', '-Infinity');
SELECT * FROM sums();
DELETE FROM readings WHERE id = 4;
SELECT * FROM sums();
DELETE FROM readings WHERE id IN (3, 5);
SELECT * FROM sums();
DELETE FROM readings WHERE id = 1;
SELECT * FROM sums();
UPDATE readings SET f = '-0', n = -1e40;
SELECT * FROM sums();

-- A group whose result cannot be computed is rejected, and is away until it can be.
INSERT INTO readings VALUES (6, 1e308, 0), (7, 1e308, 0);
SELECT * FROM sums();
DELETE FROM readings WHERE id = 6;
SELECT * FROM sums();
SELECT relation, reason, message FROM weir.rejects;
DROP TABLE readings CASCADE;

-- An event that one aggregate cannot take counts in none, and makes no group or session.
CREATE FUNCTION add_small(state int, value int) RETURNS int LANGUAGE plpgsql STRICT AS $$
BEGIN
  IF value > 100 THEN RAISE '% is too large', value; END IF;
  RETURN state + value;
END $$;
CREATE AGGREGATE small_sum(int) (sfunc = add_small, stype = int, combinefunc = int4pl, initcond = 0);
CREATE STREAM s (t bigint, k text, v int) WITH (time = 't');
CREATE CONTINUOUS VIEW groups AS
  SELECT k, count(*), count(DISTINCT v) AS kinds, array_agg(v), small_sum(v) FROM s GROUP BY k;
CREATE CONTINUOUS VIEW sessions AS
  SELECT window_start, window_end, count(*), small_sum(v) FROM s, weir.session(t, 10) GROUP BY 1, 2;
CREATE CONTINUOUS VIEW hops AS
  SELECT window_start, count(*), small_sum(v) FROM s, weir.hop(t, 20, 10) GROUP BY 1;
INSERT INTO s VALUES (1, 'a', 3), (9, 'a', 500), (17, 'a', 1), (18, 'a', 3), (60, 'b', 600);
SELECT weir.flush();
TABLE groups;
SELECT * FROM sessions ORDER BY 1;
SELECT * FROM hops ORDER BY 1;
SELECT relation::text, message, event FROM weir.rejects WHERE message LIKE '%large' ORDER BY 1, 2;

-- Without ORDER BY, inputs are in the order of the log.
INSERT INTO s VALUES (61, 'a', 2), (62, 'a', NULL), (63, 'a', 0);
SELECT weir.flush();
TABLE groups;
DROP STREAM s CASCADE;

-- Only changes are written, and equal keys are one group whatever their bytes.
CREATE STREAM s (k numeric, v int);
CREATE TABLE changes (n serial, k numeric, max int, weight int);
CREATE TABLE arrivals (k numeric);
CREATE CONTINUOUS VIEW peaks WITH (sink = 'changes') AS SELECT k, max(v) FROM s GROUP BY k;
CREATE CONTINUOUS VIEW keys WITH (sink = 'arrivals') AS SELECT DISTINCT k FROM s;
INSERT INTO s VALUES (1.0, 5), (1.00, 4);
SELECT weir.flush();
INSERT INTO s VALUES (1, 3);
SELECT weir.flush();
INSERT INTO s VALUES (1.000, 8);
SELECT weir.flush();
SELECT k, max, weight FROM changes ORDER BY n;
TABLE arrivals;

-- A sum that is beyond numeric fails only for as long as it is.
CREATE TABLE huge (id int, v numeric);
CREATE CONTINUOUS VIEW huge_sum AS SELECT sum(v), avg(v) FROM huge;
CREATE CONTINUOUS VIEW huge_hops AS SELECT window_start, sum(v) FROM huge, weir.hop(id, 8, 2) GROUP BY 1;
CREATE CONTINUOUS VIEW huge_spread AS SELECT var_pop(v) FROM huge;
INSERT INTO huge VALUES (1, 9e131071), (2, 9e131071), (3, 9e131071), (4, 1.5), (5, 2.5);
SELECT weir.flush();
SELECT (SELECT count(*) FROM huge_sum) AS sums, (SELECT count(*) FROM huge_spread) AS spreads;
SELECT DISTINCT relation::text, message FROM weir.rejects WHERE relation::text LIKE 'huge%' ORDER BY 1;
INSERT INTO huge VALUES (6, -9e131071), (7, -9e131071);
SELECT weir.flush();
SELECT sum - 9e131071 AS beyond FROM huge_sum;
SELECT sum - 9e131071 AS beyond FROM huge_hops WHERE window_start = 0;
DELETE FROM huge WHERE id <= 3;
SELECT weir.flush();
SELECT count(*) FROM huge_sum;
DELETE FROM huge WHERE id >= 6;
SELECT weir.flush();
SELECT * FROM huge_sum, huge_spread;
SELECT sum(v), avg(v), var_pop(v) FROM huge;
