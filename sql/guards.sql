\i test/setup.sql
-- What PostgreSQL would not evaluate must reject no row.  Both tables have zeros to divide by.
CREATE TABLE a (id int PRIMARY KEY, k int, n int, kind text, word text, list jsonb);
CREATE TABLE b (id int PRIMARY KEY, k int, v int);
CREATE PROCEDURE churn(round int) LANGUAGE sql AS $$
  DELETE FROM a WHERE oracle.pick(id, round, 3) = 0;
  DELETE FROM b WHERE oracle.pick(id, round + 1, 3) = 0;
  INSERT INTO a
  SELECT i, i % 4, nullif(oracle.pick(i, round, 5), 4), (ARRAY['number', 'text'])[i % 2 + 1],
         (ARRAY[i::text, 'none'])[i % 2 + 1], (ARRAY['[1, 2]', '[3]', '7'])[i % 3 + 1]::jsonb
  FROM generate_series(1, 20) i ON CONFLICT DO NOTHING;
  INSERT INTO b SELECT i, i % 5, oracle.pick(i, round + 2, 6) FROM generate_series(1, 30) i ON CONFLICT DO NOTHING;
$$;
CALL churn(0);

-- CASE, COALESCE, AND and OR guard what a subquery does with the outer row.
CALL oracle.view('in_condition', 'SELECT id, CASE WHEN n <> 0 THEN (SELECT count(*) FROM b WHERE b.v / a.n > 1) END AS x FROM a');
CALL oracle.view('in_key', 'SELECT id, CASE WHEN n = 0 THEN -1 ELSE (SELECT sum(v) FROM b WHERE b.k = 4 / a.n) END AS x FROM a');
CALL oracle.view('in_cast', $$SELECT id, CASE kind WHEN 'number' THEN (SELECT v FROM b WHERE b.id = a.word::int) END AS x FROM a$$);
CALL oracle.view('in_argument', 'SELECT id, CASE WHEN n > 0 THEN (SELECT max(v / coalesce(a.n, 0)) FROM b WHERE b.k = a.k) END AS x FROM a');
CALL oracle.view('in_test', 'SELECT id, CASE WHEN n <> 0 THEN 6 / n IN (SELECT v FROM b) END AS x FROM a');
CALL oracle.view('in_function', $$SELECT id, CASE WHEN jsonb_typeof(list) = 'array'
  THEN ARRAY(SELECT v FROM jsonb_array_elements(list) e JOIN b ON b.id = e::int ORDER BY 1) END AS x FROM a$$);
CALL oracle.view('in_group_key', 'SELECT id, CASE WHEN n <> 0 THEN (SELECT v / a.n + 1 FROM b GROUP BY v / a.n ORDER BY count(*), 1 LIMIT 1) END AS x FROM a');
CALL oracle.view('in_object', 'SELECT id, CASE WHEN n <> 0 THEN (SELECT jsonb_object_agg(b.id * 9 / a.n, v) FROM b WHERE b.k = a.k) END AS x FROM a');
CALL oracle.view('in_arrays', 'SELECT id, CASE WHEN n <> 0 THEN ARRAY(SELECT array_fill(v, ARRAY[a.n]) FROM b WHERE b.k = a.k ORDER BY id) END AS x FROM a');
CALL oracle.view('in_frame', 'SELECT id, CASE WHEN n <> 0 THEN (SELECT sum(v) OVER (ORDER BY id ROWS 6 / a.n PRECEDING) FROM b ORDER BY id DESC LIMIT 1) END AS x FROM a');
CALL oracle.view('in_from', 'SELECT id, CASE WHEN n <> 0 THEN (SELECT 60 / coalesce(x, 0) FROM (SELECT v / a.n + 1 AS x FROM b WHERE b.id = a.id) q) END AS x FROM a');
CALL oracle.view('two_down', 'SELECT id, CASE WHEN n <> 0 THEN EXISTS (SELECT FROM b WHERE b.k = a.k AND v > (SELECT min(v) FROM b c WHERE c.id = b.id / a.n)) END AS x FROM a');
CALL oracle.view('by_or', 'SELECT id FROM a WHERE n = 0 OR EXISTS (SELECT FROM b WHERE b.id = 12 / a.n AND v > 2)');
CALL oracle.view('by_coalesce', $$SELECT id, coalesce(nullif(id % 2, 0), (SELECT v FROM b WHERE b.id = a.word::int)) AS x FROM a$$);
CALL oracle.view('by_aggregate', 'SELECT k, CASE WHEN min(n) <> 0 THEN (SELECT count(*) FROM b WHERE v / min(a.n) > 1) END AS x FROM a GROUP BY k');
CALL oracle.view('two_guards', 'SELECT id, CASE WHEN n = 1 THEN (SELECT sum(v / a.n) FROM b) END AS x, CASE WHEN n = 2 THEN (SELECT sum(v / a.n) FROM b) END AS y FROM a');

-- A column that nothing reads is not computed.
CALL oracle.view('unread', 'SELECT k, n FROM (SELECT k, count(*) AS n, sum(100 / v) FROM b GROUP BY k) q');
CALL oracle.view('unread_total', 'SELECT count(*) FROM (SELECT sum(100 / v) FROM b) q');
CALL oracle.view('unread_window', 'SELECT id, r FROM (SELECT id, rank() OVER (ORDER BY v) AS r, sum(100 / v) OVER () FROM b) q');
CALL oracle.view('unread_below', 'SELECT k FROM (SELECT k, sum(x) FROM (SELECT k, 100 / v AS x FROM b) p GROUP BY k) q');
CALL oracle.view('unread_branch', 'SELECT k FROM (SELECT k, sum(100 / v) FROM b GROUP BY k UNION ALL SELECT k, count(*) FROM a GROUP BY k) q');
CALL oracle.view('unread_subquery', 'SELECT id FROM (SELECT id, (SELECT count(*) FROM b WHERE b.k = 4 / a.n) FROM a) q');
CALL oracle.view('unread_lateral', 'SELECT id, q.n FROM a, LATERAL (SELECT count(*) AS n, sum(100 / v) FROM b WHERE b.k = a.k) q');
SELECT * FROM oracle.check();
CALL churn(1);
SELECT count(*) AS views, count(*) FILTER (WHERE verdict = 'same') AS same FROM oracle.check();
SELECT relation, message FROM weir.rejects;

-- A row that fails in a WITH query is rejected once, however often that is read.
CREATE STREAM s (k int, v int);
CREATE CONTINUOUS VIEW both_ways AS
  WITH q AS (SELECT k, 100 / v AS x FROM s) SELECT x FROM q WHERE k = 1 UNION ALL SELECT -x FROM q;
INSERT INTO s VALUES (1, 0), (1, 50);
SELECT weir.flush();
SELECT * FROM both_ways ORDER BY 1;
SELECT relation, message, event FROM weir.rejects;
