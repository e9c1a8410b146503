\i test/setup.sql
-- WITH RECURSIVE over changing inputs.
SET jit = off;
CREATE TABLE staff (id int PRIMARY KEY, name text, boss int);
INSERT INTO staff VALUES (1, 'ada', NULL), (2, 'bob', 1), (3, 'cy', 1), (4, 'dee', 2), (5, 'eve', 4);
CALL oracle.view('chart', $$
  WITH RECURSIVE under AS (
    SELECT id, name AS path, 0 AS depth FROM staff WHERE boss IS NULL
    UNION ALL
    SELECT s.id, path || '/' || s.name, depth + 1 FROM staff s JOIN under ON s.boss = under.id)
  SELECT * FROM under $$);
SELECT weir.flush();
SELECT * FROM chart ORDER BY id;
SELECT regexp_replace(line, '  \(.*', '') AS plan FROM weir.explain('chart') line;

-- A branch moves.  Then it is cut off and closed to a ring, which must not keep itself alive.
UPDATE staff SET boss = 3 WHERE id = 4;
SELECT weir.flush();
SELECT * FROM chart ORDER BY id;
UPDATE staff SET boss = 5 WHERE id = 4;
SELECT weir.flush();
SELECT * FROM chart ORDER BY id;
DROP TABLE chart;
DROP VIEW twin.chart;

-- A tree, a graph with cycles, and one without.  Each call changes about a third of their rows.
CREATE TABLE edges (a int, b int, cost int);
CREATE TABLE parts (whole int, part int, quantity numeric);
CREATE PROCEDURE shuffle(n int) LANGUAGE sql AS $$
  DELETE FROM staff WHERE oracle.pick(id, n, 7) = 0 AND id > 3;
  INSERT INTO staff SELECT g, md5(g::text)::char(3), NULL FROM generate_series(1, 40) g
    WHERE oracle.pick(g, n + 10, 9) > 0 ON CONFLICT DO NOTHING;
  UPDATE staff SET boss = 1 + oracle.pick(id, n + 20, id - 1)
    WHERE id > 1 AND (boss IS NULL OR boss >= id OR oracle.pick(id, n + 30, 4) = 0);
  DELETE FROM edges WHERE oracle.pick(a * 20 + b, n, 3) = 0;
  INSERT INTO edges SELECT oracle.pick(g, n, 14), oracle.pick(g, n + 40, 14), 1 + oracle.pick(g, n + 50, 4)
    FROM generate_series(1, 20 - (SELECT count(*)::int FROM edges)) g;
  DELETE FROM parts WHERE oracle.pick(whole * 20 + part, n, 3) = 0;
  INSERT INTO parts SELECT w, w + 1 + oracle.pick(g, n + 60, 4), 1 + oracle.pick(g, n + 70, 3) / 2.0
    FROM generate_series(1, 8) g, oracle.pick(g, n + 80, 8) w;
$$;
CALL shuffle(0);
CREATE TABLE queries (name text, query text);
INSERT INTO queries VALUES
('headcount', $$
  WITH RECURSIVE t (top, id) AS (SELECT id, id FROM staff UNION ALL SELECT top, s.id FROM t, staff s WHERE s.boss = t.id)
  SELECT top, count(*) FROM t GROUP BY top $$),
('materials', $$
  WITH RECURSIVE t AS (SELECT whole, part, quantity FROM parts
    UNION ALL SELECT t.whole, p.part, t.quantity * p.quantity FROM t JOIN parts p ON p.whole = t.part)
  SELECT whole, part, sum(quantity), count(*) FROM t GROUP BY 1, 2 $$),
('reach', $$
  WITH RECURSIVE t AS (SELECT a, b FROM edges UNION SELECT t.a, e.b FROM t JOIN edges e ON e.a = t.b) TABLE t $$),
('constant_start', $$
  WITH RECURSIVE t (n) AS (VALUES (1), (2) UNION SELECT b FROM edges JOIN t ON a = n) TABLE t $$),
('paths', $$
  WITH RECURSIVE t (b, path) AS (SELECT b, ARRAY[a, b] FROM edges WHERE a < 4
    UNION ALL SELECT e.b, path || e.b FROM t JOIN edges e ON e.a = t.b WHERE e.b <> ALL (path)) TABLE t $$),
('shortest', $$
  WITH RECURSIVE t (a, b, cost) AS (TABLE edges
    UNION SELECT t.a, e.b, t.cost + e.cost FROM t JOIN edges e ON e.a = t.b WHERE t.cost < 12)
  SELECT a, b, min(cost) FROM t GROUP BY a, b $$),
('components', $$
  WITH RECURSIVE links AS (SELECT a, b FROM edges WHERE cost < 3 UNION SELECT b, a FROM edges WHERE cost < 3),
    t (node, label) AS (SELECT a, a FROM links UNION SELECT b, label FROM t JOIN links ON a = node)
  SELECT node, min(label) FROM t GROUP BY node $$),
('cycle_clause', $$
  WITH RECURSIVE t AS (SELECT a, b FROM edges WHERE a < 3 UNION ALL SELECT t.a, e.b FROM t JOIN edges e ON e.a = t.b)
    CYCLE b SET looped USING trail
  SELECT a, b, looped, trail::text FROM t $$),
('depth_first', $$
  WITH RECURSIVE t AS (SELECT id, name FROM staff WHERE boss IS NULL
    UNION ALL SELECT s.id, s.name FROM staff s JOIN t ON boss = t.id) SEARCH DEPTH FIRST BY name, id SET place
  SELECT id, row_number() OVER (ORDER BY place) FROM t $$),
('breadth_first', $$
  WITH RECURSIVE t AS (SELECT a, b FROM edges WHERE a < 3 UNION SELECT t.a, e.b FROM t JOIN edges e ON e.a = t.b)
    SEARCH BREADTH FIRST BY a, b SET place CYCLE b SET looped TO 'y' DEFAULT 'n' USING trail
  SELECT a, b, looped, rank() OVER (ORDER BY place) FROM t $$),
('outer_join', $$
  WITH RECURSIVE t (id, above) AS (SELECT id, boss FROM staff
    UNION ALL SELECT t.id, s.boss FROM t LEFT JOIN staff s ON s.id = above WHERE above IS NOT NULL) TABLE t $$),
('subqueries', $$
  WITH RECURSIVE t (n, degree) AS (SELECT a, 0::bigint FROM edges WHERE cost = 1
    UNION SELECT b, (SELECT count(*) FROM edges x WHERE x.a = n) FROM t JOIN edges ON a = n
      WHERE NOT EXISTS (SELECT FROM parts WHERE part = b AND quantity > 1.5) AND cost <= (SELECT avg(cost) FROM edges))
  TABLE t $$),
('lateral_limit', $$
  WITH RECURSIVE t (a, b) AS (SELECT a, a FROM edges
    UNION SELECT t.a, x.b FROM t, LATERAL (SELECT b FROM edges WHERE a = t.b ORDER BY cost, b LIMIT 1) x) TABLE t $$),
('skip_scan', $$
  WITH RECURSIVE t (n) AS (SELECT min(a) FROM edges
    UNION ALL SELECT (SELECT min(a) FROM edges WHERE a > n) FROM t WHERE n IS NOT NULL) TABLE t $$),
('read_twice', $$
  WITH RECURSIVE t AS (SELECT a, b FROM edges UNION SELECT t.a, e.b FROM t JOIN edges e ON e.a = t.b)
  SELECT x.a, min(x.b) FROM t x LEFT JOIN t y ON (x.a, x.b) = (y.b, y.a) WHERE y.a IS NULL GROUP BY 1 $$),
('chained', $$
  WITH RECURSIVE down (id) AS (SELECT n FROM near UNION SELECT s.id FROM staff s JOIN down ON boss = down.id),
    near (n) AS (SELECT 5 UNION SELECT b FROM near JOIN edges ON a = n AND cost < 3)
  TABLE down $$),
('nested', $$
  WITH RECURSIVE t (n) AS (SELECT b FROM edges WHERE a < 2 UNION
    (WITH RECURSIVE u (m) AS (TABLE t UNION SELECT part FROM u JOIN parts ON whole = m AND quantity > 1)
     SELECT b FROM u JOIN edges ON a = m AND cost = 1))
  TABLE t $$),
('same_name', $$
  WITH RECURSIVE t (n) AS (
    (WITH RECURSIVE t (n) AS (SELECT 1 UNION SELECT part FROM t JOIN parts ON whole = n) SELECT max(n) FROM t)
    UNION SELECT b FROM t JOIN edges ON a = n)
  SELECT t::text FROM t $$),
('several_terms', $$
  WITH RECURSIVE t (n) AS (WITH cheap AS (SELECT * FROM edges WHERE cost < 3)
    SELECT 0::bigint UNION SELECT a FROM cheap WHERE b = 3 UNION
    (SELECT b FROM t JOIN cheap ON a = n EXCEPT SELECT 7 UNION ALL SELECT part FROM parts WHERE whole = 1))
  TABLE t $$),
('both_ways', $$
  WITH RECURSIVE t (n) AS (SELECT 3 UNION
    (WITH w AS (TABLE t) SELECT b FROM w JOIN edges ON a = n UNION SELECT a FROM w JOIN edges ON b = n AND cost = 1))
  TABLE t $$),
('spellings', $$
  WITH RECURSIVE t (n) AS (SELECT a::numeric FROM edges WHERE cost = 1 UNION SELECT b + 0.0 FROM t JOIN edges ON a = n)
  SELECT n::text FROM t $$),
('series', $$
  WITH RECURSIVE t (n) AS (SELECT min(a) FROM edges UNION ALL SELECT n + 1 FROM t WHERE n < (SELECT max(b) FROM edges))
  SELECT n, count(a) FROM t LEFT JOIN edges ON a = n GROUP BY n $$),
-- The rows come in the order of their rounds.
('breadcrumbs', $$
  WITH RECURSIVE t AS (SELECT id, boss FROM staff WHERE id = (SELECT max(id) FROM staff)
    UNION ALL SELECT s.id, s.boss FROM t JOIN staff s ON s.id = t.boss)
  SELECT string_agg(id::text, ' < ') FROM t HAVING count(*) > 0 $$),
('nearest', $$
  SELECT id, ARRAY(WITH RECURSIVE t AS (SELECT e.boss UNION SELECT s.boss FROM t JOIN staff s ON s.id = t.boss)
    SELECT boss FROM t WHERE boss % 2 = 1 LIMIT 2) FROM staff e $$),
-- These work on the rows of one round at a time.
('round_distinct', $$
  WITH RECURSIVE t (n) AS (SELECT whole FROM parts UNION ALL SELECT DISTINCT part FROM t JOIN parts ON whole = n) TABLE t $$),
('round_window', $$
  WITH RECURSIVE t (id, place) AS (SELECT id, 1::bigint FROM staff WHERE boss IS NULL
    UNION ALL SELECT s.id, rank() OVER (ORDER BY s.name) FROM t JOIN staff s ON boss = t.id) TABLE t $$),
('round_limit', $$
  WITH RECURSIVE t (n) AS (SELECT a FROM edges WHERE cost = 1
    UNION (SELECT b FROM t JOIN edges ON a = n ORDER BY b DESC LIMIT 2)) TABLE t $$),
('outer_limit', $$
  WITH RECURSIVE t (n, id) AS (SELECT 0, min(a) FROM edges UNION ALL SELECT n + 1, (SELECT max(b) FROM edges WHERE a = id) FROM t)
  SELECT n * 2 AS twice, id FROM t LIMIT 4 OFFSET 2 $$),
('round_total', $$
  WITH RECURSIVE t (n) AS (SELECT a FROM edges WHERE a = 1 AND cost = 1
    UNION SELECT coalesce(max(b), 2) FROM (SELECT b FROM t JOIN edges ON a = n) x) TABLE t $$),
('round_pairs', $$
  WITH RECURSIVE t AS (SELECT a, b FROM edges UNION (WITH w AS (TABLE t) SELECT x.a, y.b FROM w x JOIN w y ON x.b = y.a))
  TABLE t $$),
-- These run once for each outer row.
('correlated', $$
  SELECT id, (WITH RECURSIVE t AS (SELECT e.boss, 1 AS n UNION ALL SELECT s.boss, n + 1 FROM t JOIN staff s ON s.id = t.boss)
    SELECT max(n) FROM t) FROM staff e $$),
('correlated_term', $$
  SELECT o.*, x.* FROM edges o, LATERAL (WITH RECURSIVE t (n) AS (SELECT b FROM edges WHERE a = o.b
    UNION SELECT b FROM t JOIN edges ON a = n AND cost <= o.cost) TABLE t) x $$),
('correlated_cycle', $$
  SELECT id FROM staff o WHERE id < 9 AND EXISTS (WITH RECURSIVE t (n) AS (SELECT o.id
    UNION ALL SELECT b FROM t JOIN edges ON a = n AND b IS DISTINCT FROM o.boss) CYCLE n SET looped USING trail
    SELECT FROM t WHERE looped OR n = 2) $$);
DO $$
DECLARE q record;
BEGIN
  FOR q IN TABLE queries LOOP CALL oracle.view(q.name, q.query); END LOOP;
END $$;
SELECT * FROM oracle.check();
SELECT format('CALL shuffle(%s)', n), $$SELECT * FROM oracle.check() c WHERE c::text NOT LIKE '%,same)'$$
FROM generate_series(1, 6) n \gexec
SELECT count(*) AS recursions FROM weir.explain('read_twice') line WHERE line ~ 'recursive union.*rows in';
TRUNCATE staff, edges, parts;
SELECT * FROM oracle.check() c WHERE c::text NOT LIKE '%,0,same)';
DO $$
DECLARE q record;
BEGIN
  FOR q IN TABLE queries LOOP EXECUTE format('DROP TABLE %s; DROP VIEW twin.%1$s', q.name); END LOOP;
END $$;
SET client_min_messages = warning;

-- Streams: as the start with a looked-up table, as the edges, beneath a view, and beside a series.
CREATE STREAM calls (ts timestamptz, caller int, callee int) WITH (time = 'ts');
CALL shuffle(7);
CALL oracle.view('rolled_up', $$
  WITH RECURSIVE t (id) AS (SELECT caller FROM calls UNION ALL SELECT boss FROM t JOIN staff USING (id) WHERE boss > 0)
  SELECT id, count(*) FROM t GROUP BY id $$);
CALL oracle.view('rumour', $$
  WITH RECURSIVE t (id) AS (SELECT id FROM staff WHERE boss = 1 UNION SELECT callee FROM t JOIN calls ON caller = id)
  TABLE t $$);
CALL oracle.view('heard', $$
  WITH RECURSIVE t (id) AS (SELECT 1 UNION SELECT callee FROM t JOIN calls ON caller = id) TABLE t $$);
CALL oracle.view('latest', 'SELECT DISTINCT ON (caller) caller, callee FROM calls ORDER BY caller, ts DESC');
CALL oracle.view('forwarded', $$
  WITH RECURSIVE t AS (TABLE latest UNION SELECT t.caller, l.callee FROM t JOIN latest l ON l.caller = t.callee) TABLE t $$);
CALL oracle.view('days', $$
  WITH RECURSIVE t (day) AS (SELECT date '2020-01-01' UNION ALL SELECT day + 1 FROM t WHERE day < '2020-01-09')
  SELECT day, count(caller) FROM t LEFT JOIN calls ON ts::date = day GROUP BY day $$);
CALL oracle.view('recent', $$
  WITH RECURSIVE t (a, b) AS (SELECT caller, callee FROM calls UNION SELECT a, callee FROM t JOIN calls ON caller = b) TABLE t $$,
  options => $$keep = '1 day'$$, twin => $$
  WITH RECURSIVE c AS (SELECT * FROM calls WHERE ts >= (SELECT max(ts) FROM calls) - interval '1 day'),
    t (a, b) AS (SELECT caller, callee FROM c UNION SELECT a, callee FROM t JOIN c ON caller = b) TABLE t $$);
CALL oracle.view('mixed', $$
  WITH RECURSIVE t (id) AS (SELECT 1 UNION SELECT s.id FROM t JOIN staff s ON boss = t.id WHERE s.id IN (SELECT caller FROM calls))
  TABLE t $$);
SELECT format($$CALL oracle.send('calls', 'SELECT timestamptz ''2020-01-01'' + i * interval ''67 min'',
    oracle.pick(i, 1, 20), oracle.pick(i, 2, 20) FROM generate_series(%s, %s) i')$$, n, n + 24), 'SELECT * FROM oracle.check()'
FROM generate_series(1, 51, 25) n \gexec

-- A table that a constant start reads is followed, since no event would have it looked up again.
DELETE FROM staff WHERE id % 3 = 0;
SELECT * FROM oracle.check('mixed');

-- A change costs what it changes.  An edge of a ring with chords goes, and the closure stays.
CREATE TABLE roads AS SELECT g AS a, (g + d) % 2000 AS b FROM generate_series(0, 1999) g, unnest('{1, 2, 40}'::int[]) d;
CREATE CONTINUOUS VIEW reached AS
  WITH RECURSIVE t (n) AS (SELECT 0 UNION SELECT b FROM t JOIN roads ON a = n) TABLE t;
CREATE VIEW visited AS
  SELECT substring(line, 'out (\d+)')::int AS rows FROM weir.explain('reached') line WHERE line ~ 'working table.*rows in';
SELECT weir.flush();
TABLE visited;
DELETE FROM roads WHERE (a, b) IN ((0, 1), (1000, 1040));
SELECT weir.flush();
SELECT rows - 2000 AS more, (SELECT count(*) FROM reached) FROM visited;

-- A row that fails is rejected, and nothing comes of it.
CREATE TABLE seeds (n int);
CREATE CONTINUOUS VIEW halves AS
  WITH RECURSIVE t AS (SELECT n, 0 AS share FROM seeds UNION ALL SELECT n - 2, 12 / (n - 2) FROM t WHERE n > 1) TABLE t;
INSERT INTO seeds VALUES (4), (3);
SELECT weir.flush();
SELECT * FROM halves ORDER BY n;
SELECT message, event FROM weir.rejects;
DELETE FROM seeds WHERE n = 4;
SELECT weir.flush();
SELECT * FROM halves ORDER BY n;

-- Stored rounds serve the same recursion, and no other.
CREATE STREAM links (a int, b int) WITH (retention = '0');
CREATE FUNCTION counted(step text, more text = '') RETURNS text LANGUAGE sql RETURN format($$
  WITH RECURSIVE t (n) AS (SELECT 1 UNION SELECT %s FROM t JOIN links ON a = n)
  SELECT n %% 2 AS odd, count(*) %s FROM t GROUP BY 1 $$, step, more);
CALL oracle.view('counted', counted('b'));
CALL oracle.send('links', 'VALUES (1, 2), (2, 3)');
SELECT weir.flush();
CALL oracle.await('NOT EXISTS (TABLE links)');
CALL oracle.replace('counted', counted('b', ', count(*) * 2 AS twice'));
CALL oracle.replace('counted', counted('b + 1', ', count(*) * 2 AS twice'));
CALL oracle.send('links', 'VALUES (3, 5), (5, 1)');
SELECT * FROM oracle.check('counted');

-- A series up to today grows with a live clock.
SELECT weir_internal.set_clock('2020-03-02 12:00');
CREATE CONTINUOUS VIEW calendar WITH (clock = 'live') AS
  WITH RECURSIVE t (day) AS (SELECT date '2020-03-01' + min(n) - 3 FROM seeds UNION ALL SELECT day + 1 FROM t WHERE day < current_date)
  SELECT min(day), max(day), count(*) FROM t;
SELECT weir.flush();
TABLE calendar;
SELECT weir_internal.set_clock('2020-03-05 12:00');
SELECT weir.flush();
TABLE calendar;
SELECT weir_internal.set_clock(NULL);
