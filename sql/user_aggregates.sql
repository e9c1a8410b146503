\i test/setup.sql
-- Functions that change their argument in place, or return a value that is expanded or toasted.
CREATE TYPE pair AS (total int, n int);
CREATE DOMAIN counts AS int[] CHECK (cardinality(VALUE) = 3);
CREATE TABLE pages (n int PRIMARY KEY, body text);
ALTER TABLE pages ALTER body SET STORAGE EXTERNAL;
INSERT INTO pages SELECT i, repeat(i::text, 5000) FROM generate_series(0, 9) i;

CREATE FUNCTION pair_add(p pair, x int) RETURNS pair LANGUAGE plpgsql IMMUTABLE STRICT
  AS 'BEGIN p.total := p.total + x; p.n := p.n + 1; RETURN p; END';
CREATE FUNCTION pair_remove(p pair, x int) RETURNS pair LANGUAGE plpgsql IMMUTABLE STRICT
  AS 'BEGIN p.total := p.total - x; p.n := p.n - 1; RETURN p; END';
CREATE FUNCTION pair_combine(p pair, q pair) RETURNS pair LANGUAGE plpgsql IMMUTABLE STRICT
  AS 'BEGIN p.total := p.total + q.total; p.n := p.n + q.n; q.n := -1; RETURN p; END';
CREATE FUNCTION pair_final(p pair) RETURNS pair LANGUAGE plpgsql IMMUTABLE
  AS 'BEGIN p.total := -p.total; RETURN p; END';
CREATE AGGREGATE tally(int) (stype = pair, sfunc = pair_add, combinefunc = pair_combine,
  finalfunc = pair_final, initcond = '(0,0)', mstype = pair, msfunc = pair_add,
  minvfunc = pair_remove, mfinalfunc = pair_final, minitcond = '(0,0)');

-- Returns its argument or another variable.
CREATE FUNCTION bump(a int[], x int) RETURNS int[] LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE b int[] := coalesce(a, '{0,0,0}');
BEGIN
  IF a IS NOT NULL AND x % 2 = 0 THEN a[x % 3 + 1] := a[x % 3 + 1] + 1; RETURN a; END IF;
  b[x % 3 + 1] := b[x % 3 + 1] + 1;
  RETURN b;
END $$;
CREATE AGGREGATE spread(int) (stype = int[], sfunc = bump);
CREATE FUNCTION bump_counts(a counts, x int) RETURNS counts LANGUAGE plpgsql IMMUTABLE STRICT
  AS 'BEGIN a[x % 3 + 1] := a[x % 3 + 1] + 1; RETURN a; END';
CREATE AGGREGATE counted(int) (stype = counts, sfunc = bump_counts, initcond = '{0,0,0}');

-- array_append() keeps its state expanded, and spend() is then given that.
CREATE FUNCTION append_all(a int[], b int[]) RETURNS int[] LANGUAGE plpgsql IMMUTABLE
  AS 'BEGIN a := a || b; RETURN a; END';
CREATE FUNCTION spend(a int[]) RETURNS int LANGUAGE plpgsql IMMUTABLE
  AS 'BEGIN a[0] := 1000; RETURN (SELECT sum(x) FROM unnest(a) x); END';
CREATE AGGREGATE gathered(anycompatible) (stype = anycompatiblearray, sfunc = array_append,
  combinefunc = array_cat, initcond = '{}');

CREATE FUNCTION later_page(s text, x int) RETURNS text LANGUAGE sql STABLE
  AS 'SELECT CASE WHEN s > body THEN s ELSE body END FROM public.pages WHERE n = x % 10';
CREATE AGGREGATE last_page(int) (stype = text, sfunc = later_page);

CREATE STREAM s (ts timestamptz, k int, x int) WITH (time = 'ts');
CREATE TABLE t (ts timestamptz, k int, x int);
SET client_min_messages = error;
\set calls 'tally(x) \\w, spread(x) \\w, counted(x) \\w, spend(gathered(x) \\w), md5(last_page(x) \\w)'
SELECT replace(:'calls', '\w', '') AS plain, replace(:'calls', '\w', 'OVER w') AS windowed \gset
CALL oracle.view('groups', format('SELECT k, %s FROM s GROUP BY k', :'plain'));
CALL oracle.view('changing', format('SELECT k, %s FROM t GROUP BY ROLLUP (k)', :'plain'));
CALL oracle.view('hops', format($$SELECT window_start, %s
  FROM s, weir.hop(ts, interval '40 s', interval '10 s') GROUP BY 1$$, :'plain'));
CALL oracle.view('panes', $$SELECT window_start, tally(x), spend(gathered(x))
  FROM s, weir.hop(ts, interval '40 s', interval '10 s') GROUP BY 1$$);
CALL oracle.view('running', format('SELECT ts, %s FROM s WINDOW w AS (PARTITION BY k ORDER BY ts)',
  :'windowed'));
CALL oracle.view('sliding', format(
  'SELECT ts, %s FROM s WINDOW w AS (PARTITION BY k ORDER BY ts ROWS 3 PRECEDING)', :'windowed'));
CALL oracle.view('frames', format(
  'SELECT ts, %s FROM t WINDOW w AS (PARTITION BY k ORDER BY ts ROWS 3 PRECEDING)', :'windowed'));

-- The same values as plain expressions, keys and looked-up columns.
CALL oracle.view('computed', $$SELECT bump(ARRAY[k, k, k], x), pair_add((k, 0)::pair, x % 2),
  md5(later_page('', x)), count(*) FROM s GROUP BY 1, 2, later_page('', x)$$);
CALL oracle.view('looked_up', $$SELECT md5(body), b, count(*)
  FROM s JOIN pages ON n = x % 10, LATERAL append_all(ARRAY[k], ARRAY[n]) b GROUP BY body, b$$);
RESET client_min_messages;

CREATE VIEW events AS SELECT timestamptz '2025-01-01' + i * interval '1 s' AS ts, i % 3 AS k,
  oracle.pick(i, 1, 100) AS x FROM generate_series(1, 120) i;
CALL oracle.send('s', $$SELECT * FROM events WHERE ts < '2025-01-01 00:01'$$);
INSERT INTO t SELECT * FROM events WHERE ts < '2025-01-01 00:01';
SELECT weir.flush();
CALL oracle.send('s', $$SELECT * FROM events WHERE ts >= '2025-01-01 00:01'$$);
INSERT INTO t SELECT * FROM events WHERE ts >= '2025-01-01 00:01';
DELETE FROM t WHERE x % 5 = 0;
SELECT weir.advance('s', timestamptz '2025-01-02');
SELECT * FROM oracle.check();
