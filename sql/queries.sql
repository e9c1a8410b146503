\i test/setup.sql

CREATE STREAM s (ts timestamptz, k int, v int, tags text[], doc jsonb) WITH (time = 'ts');
CREATE TABLE kinds (k int PRIMARY KEY, name text, parent int);
CREATE TABLE owners (k int, owner text);
INSERT INTO kinds VALUES (1, 'tool', NULL), (2, 'saw', 1), (3, 'hacksaw', 2);
INSERT INTO owners VALUES (2, 'shed'), (2, 'van');
CREATE VIEW named AS SELECT k, upper(name) AS name FROM kinds;

-- Whatever needs no state is PostgreSQL's own.
CALL oracle.view('q_unnest', 'SELECT k, tag, n FROM s, unnest(tags) WITH ORDINALITY t (tag, n)');
CALL oracle.view('q_sets', 'SELECT k, generate_series(1, v % 3), jsonb_object_keys(doc) FROM s');
CALL oracle.view('q_view', 'SELECT name, sum(v) FROM s JOIN named USING (k) GROUP BY name');
CALL oracle.view('q_nested', $$
  SELECT v, name, owner FROM s LEFT JOIN (kinds LEFT JOIN owners USING (k)) ON kinds.k = s.k$$);
CALL oracle.view('q_lateral', $$
  SELECT v, above.name FROM s LEFT JOIN LATERAL
    (SELECT name FROM kinds WHERE kinds.k < s.k ORDER BY k DESC LIMIT 1) above ON true$$);
CALL oracle.view('q_sublinks', $$
  SELECT v, (SELECT count(*) FROM owners o WHERE o.k = s.k) FROM s
  WHERE k NOT IN (SELECT k FROM kinds WHERE parent IS NULL)$$);
CALL oracle.view('q_recursive', $$
  WITH RECURSIVE line (k, ancestor) AS (
    SELECT k, k FROM kinds UNION SELECT line.k, parent FROM line JOIN kinds ON kinds.k = ancestor)
  SELECT ancestor, sum(v) FROM s JOIN line USING (k) GROUP BY 1$$);
CALL oracle.view('q_key', 'SELECT kinds.k, name, count(*) FROM s JOIN kinds ON kinds.k = s.k GROUP BY kinds.k');
CALL oracle.view('q_rows', 'SELECT to_jsonb(s) AS event, to_jsonb(x) AS part FROM s, LATERAL (SELECT k, v) x');
CALL oracle.view('q_having', $$
  SELECT k, (SELECT name FROM kinds WHERE kinds.k = s.k), sum(100 / v) FILTER (WHERE v <> 0)
  FROM s GROUP BY k HAVING count(*) > (SELECT count(*) FROM owners)$$);
CALL oracle.view('q_rollup', 'SELECT k, v > 9 AS big, grouping(k, v > 9), count(*) FROM s GROUP BY ROLLUP (1, 2)');
CALL oracle.view('q_guarded', 'SELECT * FROM (SELECT v, 100 / v AS ratio FROM s) x WHERE v <> 0');
CALL oracle.view('q_totals', 'SELECT (SELECT count(*) FROM s) AS events, (SELECT max(v) FROM s) + 1 AS next');
CALL oracle.view('q_hops', $$
  SELECT window_start, v FROM s, weir.hop(ts, '10 minutes', '4 minutes') WHERE ts < window_start + '5 minutes'$$);

CALL oracle.send('s', $$
  SELECT timestamptz '2025-03-30 00:00Z' + i * interval '7 minutes', i % 5, i,
         string_to_array(repeat('x', i % 3), NULL), jsonb_build_object('key ' || i % 2, i)
  FROM generate_series(0, 19) i$$);
SELECT * FROM oracle.check();
SELECT count(*) FROM weir.rejects;

-- A withdrawal cancels its row even though the table that it was joined to has changed.
CREATE CONTINUOUS VIEW totals AS SELECT k, sum(v) FROM s GROUP BY k;
CREATE CONTINUOUS VIEW labelled AS SELECT name, sum FROM totals JOIN kinds USING (k);
SELECT weir.flush();
UPDATE kinds SET name = 'blade' WHERE k = 2;
INSERT INTO s (ts, k, v) VALUES ('2025-03-30 03:00Z', 2, 1000);
SELECT weir.flush();
SELECT * FROM labelled ORDER BY sum;

-- A function can be replaced, and a stream widened, under views that use them.
CREATE FUNCTION score(a int, b int) RETURNS int LANGUAGE sql IMMUTABLE AS 'SELECT a';
CREATE STREAM darts (a int, b int);
CREATE CONTINUOUS VIEW scored AS SELECT sum(score(a, b)) FROM darts;
CREATE CONTINUOUS VIEW rated AS SELECT score(count(*)::int, max(b)) FROM darts;
CREATE CONTINUOUS VIEW thrown AS SELECT to_jsonb(darts) FROM darts;
INSERT INTO darts VALUES (1, 10);
SELECT weir.flush();
CREATE OR REPLACE FUNCTION score(a int, b int) RETURNS int LANGUAGE sql IMMUTABLE AS 'SELECT a + b';
ALTER STREAM darts ADD c int;
INSERT INTO darts VALUES (2, 20, 200);
SELECT weir.flush();
SELECT * FROM scored, rated, thrown ORDER BY 3;

-- A volatile FILTER decides once for each row.
CREATE STREAM coins (ts timestamptz, n int) WITH (time = 'ts');
CREATE CONTINUOUS VIEW heads AS SELECT array_agg(n + 1) FILTER (WHERE random() < 0.5) AS kept FROM coins;
CREATE CONTINUOUS VIEW recent_heads AS
  SELECT array_agg(n + 1) FILTER (WHERE random() < 0.5) OVER (ORDER BY ts ROWS 3 PRECEDING) AS kept FROM coins;
INSERT INTO coins SELECT to_timestamp(n), n FROM generate_series(1, 200) n;
SELECT weir.advance('coins', to_timestamp(300));
SELECT weir.flush();
SELECT count(*) AS rows, count(array_position(kept, NULL)) AS with_nulls
  FROM (TABLE heads UNION ALL TABLE recent_heads) both_views;

-- What a join computed for its condition is computed again for a row without a match.
SET client_min_messages = warning;
CREATE STREAM u (ts timestamptz, k int, v int) WITH (time = 'ts');
CALL oracle.send('u', $$
  SELECT timestamptz '2025-01-01' + i * interval '1 minute', nullif(i % 4, 3), i FROM generate_series(1, 8) i$$);
SELECT weir.advance('u', '2025-01-02');
CALL oracle.view('u_left', 'SELECT a.v, coalesce(b.k, 1) FROM u a LEFT JOIN u b ON coalesce(b.k, 1) = a.v');
CALL oracle.view('u_full', $$
  SELECT ARRAY[a.k] AS k, ARRAY[b.v] AS v FROM u a FULL JOIN u b ON ARRAY[a.k] = ARRAY[b.v]$$);
CALL oracle.view('u_scalar', $$
  SELECT a.v, (SELECT max(k) FROM u) FROM u a LEFT JOIN u b ON a.k = b.k AND b.v < (SELECT max(k) FROM u)$$);
CALL oracle.view('u_as_of', $$
  SELECT a.v, coalesce(b.k, 1) FROM u a LEFT JOIN LATERAL
    (SELECT k FROM u b WHERE coalesce(b.k, 1) = a.v AND b.ts <= a.ts ORDER BY b.ts DESC LIMIT 1) b ON true$$);
SELECT c.* FROM unnest('{u_left, u_full, u_scalar, u_as_of}'::text[]) name, oracle.check(name) c;

-- A subquery in HAVING can refer to the group's aggregates.
CALL oracle.view('u_having', $$
  SELECT k FROM u a GROUP BY k HAVING EXISTS (SELECT FROM u b WHERE b.v = max(a.v) + 2 AND b.v > min(a.k))$$);
SELECT * FROM oracle.check('u_having');

-- A key that is not in a grouping set is NULL in a direct argument too.
CALL oracle.view('u_direct', $$
  SELECT k, rank(k + 4) WITHIN GROUP (ORDER BY v), percentile_disc(coalesce(k, 2) / 4.0) WITHIN GROUP (ORDER BY v)
  FROM u GROUP BY CUBE (k, v % 2)$$);
SELECT * FROM oracle.check('u_direct');

-- Set-returning functions run where PostgreSQL runs them.
CALL oracle.view('u_set_keys', $$
  SELECT v, count(*) OVER (PARTITION BY generate_series(1, 3) ORDER BY generate_series(1, 2)) AS a,
         count(*) OVER (ORDER BY generate_series(1, k)) AS b, count(*) OVER () AS c FROM u$$);
CALL oracle.view('u_set_last', 'SELECT DISTINCT ON (k) k, v, generate_series(5, v) FROM u ORDER BY k, v DESC');
CALL oracle.view('u_set_first', 'SELECT DISTINCT ON (k) k, generate_series(5, v) FROM u ORDER BY 1, 2 DESC');
SELECT c.* FROM unnest('{u_set_keys, u_set_last, u_set_first}'::text[]) name, oracle.check(name) c;

-- An aggregate of a window's bound can stand in a subquery.
CALL oracle.view('u_bound', $$
  SELECT window_start, (SELECT max(window_end)) FROM u, weir.hop(ts, '2 minutes', '1 minute') GROUP BY 1$$);
SELECT * FROM oracle.check('u_bound');

-- PostgreSQL removes a left join on a unique key if none of the table's columns is used.
CALL oracle.view('u_removed', 'SELECT v FROM u LEFT JOIN kinds USING (k)');
SELECT * FROM oracle.check('u_removed');

-- LIMIT ALL and OFFSET 0 leave every row in, even in a correlated subquery.
CALL oracle.view('u_all', $$
  SELECT a.v, b.v AS other FROM u a, LATERAL (SELECT v FROM u b WHERE b.k = a.k LIMIT ALL OFFSET 0) b
  WHERE a.v IN (SELECT v + 1 FROM u c WHERE c.k <> a.k OFFSET 0)$$);
SELECT * FROM oracle.check('u_all');

-- Local days close at local midnight, whichever way they are spelt.
CREATE STREAM visits (ts timestamptz) WITH (time = 'ts');
CREATE CONTINUOUS VIEW days WITH (emit = 'final') AS
  SELECT (ts AT TIME ZONE 'Europe/Oslo')::date AS day, count(*) FROM visits GROUP BY 1;
INSERT INTO visits VALUES ('2025-10-25 23:30+02'), ('2025-10-26 02:30+02'), ('2025-10-26 02:30+01'),
  ('2025-10-26 23:59:59+01');
SELECT weir.flush();
TABLE days;
INSERT INTO visits VALUES ('2025-10-27 00:00+01');
SELECT weir.flush();
SELECT * FROM days ORDER BY day;

-- State that grows with the events is pointed out.
RESET client_min_messages;
CREATE CONTINUOUS VIEW pairs AS SELECT x.k, y.v FROM s x JOIN s y ON x.v = y.k;

-- What cannot be maintained is refused, with a way out.
\set bad 'CREATE TABLE bad WITH (continuous'
\set SHOW_CONTEXT never
:bad) AS SELECT 1;
:bad) AS SELECT percentile_cont((SELECT k / 9.0)) WITHIN GROUP (ORDER BY v) FROM s GROUP BY ROLLUP (k);
:bad) AS SELECT (SELECT max(window_end)) FROM s, weir.session(ts, '1 minute') GROUP BY window_start;
:bad) AS SELECT v FROM s, kinds TABLESAMPLE BERNOULLI ((SELECT count(*) FROM s));
:bad) AS WITH unread AS (TABLE s) SELECT 1;
:bad) AS SELECT window_end FROM s, weir.session(ts, '1 minute');
:bad) AS SELECT window_end FROM s, weir.tumble(ts, v * interval '1 minute');
:bad) AS SELECT ctid AS place FROM kinds;
:bad) AS SELECT k FROM kinds FOR UPDATE;
:bad, emit = 'final') AS SELECT k, count(*) FROM s GROUP BY k;
:bad, keep = '1 day') AS SELECT k, count(*) FROM s GROUP BY k;
:bad, correct_for = '1 day') AS SELECT k, count(*) FROM s GROUP BY k;
:bad, fill) AS SELECT k, count(*) FROM s GROUP BY k;
:bad, keep = '1 day', correct_for = '2 days') AS SELECT ts::date, count(*) FROM s GROUP BY 1;

-- A sliding bound that cannot be computed is an error, as in a plain SELECT.
:bad) AS SELECT k FROM s WHERE ts > date_trunc('day', now(), 'Europe/Olso');
:bad) AS SELECT k FROM s WHERE ts > weir.watermark('s') - interval '10000 years';

-- A query that doubles itself forty times is refused before it is built.
\set VERBOSITY sqlstate
SELECT 'CREATE TABLE bad WITH (continuous) AS WITH c0 AS (SELECT k FROM s)'
  || string_agg(format(', c%s AS (TABLE c%s UNION ALL TABLE c%2$s)', i, i - 1), '') || ' TABLE c40' AS huge
FROM generate_series(1, 40) i \gset
:huge;

-- Rows that turn out to depend on no input.
CREATE TABLE unread (i int);
CALL oracle.view('fixed', 'SELECT g FROM (SELECT g, (SELECT count(*) FROM unread WHERE i < g) FROM generate_series(1, 3) g) x');
INSERT INTO unread VALUES (1);
SELECT * FROM oracle.check('fixed');
