\i test/setup.sql
-- The option "parallel": how it is given, and what is said about it.  test/t/parallel.pl runs it.
CREATE STREAM s (id int, ts timestamptz, k int, note text) WITH (time = 'ts');
CREATE FUNCTION labels(regclass) RETURNS SETOF text LANGUAGE sql AS $$
	SELECT regexp_replace(line, '  \((rows|vectorized|general)[^)]*\)|: \d+ shares[^)]*', '', 'g')
	FROM weir.explain($1) line $$;

CREATE CONTINUOUS VIEW v WITH (parallel = 0) AS SELECT k, count(*) FROM s GROUP BY k;
CREATE CONTINUOUS VIEW v WITH (parallel = 65) AS SELECT k, count(*) FROM s GROUP BY k;
CREATE CONTINUOUS VIEW v WITH (parallel = 'on') AS SELECT k, count(*) FROM s GROUP BY k;
CREATE CONTINUOUS VIEW v WITH (parallel = 1.5) AS SELECT k, count(*) FROM s GROUP BY k;
CREATE CONTINUOUS VIEW v WITH (parallel) AS SELECT k, count(*) FROM s GROUP BY k;

-- It can change at any time.
CALL oracle.view('v', 'SELECT k, max(md5(note)) FROM s GROUP BY k', 'PARALLEL = '' 2 ''');
SELECT labels('v');
CALL oracle.send('s', $$SELECT i, '2025-01-01', i % 7, i % 100 FROM generate_series(1, 5000) i$$);
SELECT * FROM oracle.check();
ALTER TABLE v SET (parallel = 3);
SELECT substring(weir.definition('v') FROM 'parallel = \d+');
CALL oracle.send('s', $$SELECT i, '2025-01-01', i % 7, i % 200 FROM generate_series(1, 5000) i$$);
SELECT * FROM oracle.check();
ALTER TABLE v RESET (parallel);
SELECT labels('v');
CALL oracle.replace('v', 'SELECT k, max(md5(note)) FROM s GROUP BY k', 'parallel = 64');
CALL oracle.send('s', $$SELECT i, '2025-01-01', i % 7, i % 300 FROM generate_series(1, 5000) i$$);
SELECT * FROM oracle.check();

-- What cannot be split
CREATE CONTINUOUS VIEW total WITH (parallel = 2) AS SELECT sum(length(note)) FROM s;
SELECT labels('total');

CREATE FUNCTION score(int) RETURNS int LANGUAGE plpgsql AS 'BEGIN RETURN $1; END';
CREATE CONTINUOUS VIEW scores AS SELECT score(id) FROM s;
ALTER TABLE scores SET (parallel = 2);
SELECT labels('scores');
ALTER FUNCTION score PARALLEL SAFE;
SELECT labels('scores');
ALTER FUNCTION score PARALLEL UNSAFE IMMUTABLE;
SELECT labels('scores');

CREATE FUNCTION add(int, int) RETURNS int LANGUAGE plpgsql AS 'BEGIN RETURN $1 + $2; END';
CREATE AGGREGATE added(int) (sfunc = add, stype = int, initcond = 0);
CREATE CONTINUOUS VIEW sums WITH (parallel = 2) AS SELECT k, added(id) FROM s GROUP BY k;
ALTER FUNCTION add IMMUTABLE;
SELECT labels('sums');

CREATE CONTINUOUS VIEW gaps WITH (parallel = 2) AS
	SELECT id - lag(id) OVER (PARTITION BY k ORDER BY ts) AS gap FROM s;
SELECT labels('gaps');

CREATE TABLE names (k int, name text);
CREATE CONTINUOUS VIEW named WITH (parallel = 2, together = 'g') AS
	SELECT id, name FROM s JOIN names USING (k);
CREATE CONTINUOUS VIEW pairs WITH (parallel = 2) AS
	SELECT k, count(DISTINCT (id, note)) FROM s GROUP BY k;
CREATE CONTINUOUS VIEW paths WITH (parallel = 2) AS
	WITH RECURSIVE p (id) AS (SELECT id FROM s UNION SELECT s.id FROM s JOIN p ON s.k = p.id)
	SELECT * FROM p;
