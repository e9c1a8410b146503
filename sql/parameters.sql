\i test/setup.sql
-- Values that PostgreSQL reads once for a query or a group: frame offsets, limits, direct arguments.
CREATE TABLE t (id int PRIMARY KEY, k int, v int, ts timestamptz);
CREATE TABLE settings (k int PRIMARY KEY, n int, span interval, share float8);
CREATE PROCEDURE churn(round int) LANGUAGE sql AS $$
  DELETE FROM t WHERE oracle.pick(id, round, 3) = 0;
  INSERT INTO t SELECT i, i % 4, oracle.pick(i, round + 1, 20), to_timestamp(i * 60)
  FROM generate_series(1, 30) i ON CONFLICT DO NOTHING;
  DELETE FROM settings;
  INSERT INTO settings SELECT i, i + round, (i + round) * interval '3 minutes', (i + round) / 5.0 FROM generate_series(0, 2) i;
$$;
CALL churn(0);
CREATE FUNCTION stable_two() RETURNS int STABLE LANGUAGE plpgsql AS 'BEGIN RETURN 2; END';

CALL oracle.view('frame_subquery', 'SELECT id, sum(v) OVER (PARTITION BY k ORDER BY id ROWS (SELECT n FROM settings WHERE k = 1) PRECEDING) FROM t');
CALL oracle.view('frame_both', $$SELECT id, count(*) OVER (ORDER BY ts RANGE BETWEEN (SELECT max(span) FROM settings) PRECEDING
  AND (SELECT min(span) FROM settings) FOLLOWING), rank() OVER (ORDER BY v) FROM t$$);
CALL oracle.view('frame_outer', $$SELECT s.k, q.* FROM settings s,
  LATERAL (SELECT id, sum(v) OVER (ORDER BY id GROUPS BETWEEN 1 PRECEDING AND s.n + 1 FOLLOWING) FROM t WHERE t.k = s.k) q$$);
CALL oracle.view('frame_grouped', 'SELECT k, sum(count(*)) OVER (ORDER BY k ROWS (SELECT min(n) FROM settings) PRECEDING) FROM t GROUP BY k');
CALL oracle.view('direct', $$SELECT k, percentile_cont((SELECT share FROM settings s WHERE s.k = t.k)) WITHIN GROUP (ORDER BY v),
  rank((SELECT max(n) FROM settings) + (SELECT k * 2)) WITHIN GROUP (ORDER BY v) FROM t GROUP BY k$$);

-- What no change would reach is computed when the view begins, and CREATE says so.
CALL oracle.view('frame_stable', 'SELECT id, sum(v) OVER (ORDER BY id ROWS stable_two() PRECEDING) FROM t');
SET client_min_messages = warning;
CALL oracle.view('limit_stable', 'SELECT id FROM t ORDER BY v, id LIMIT stable_two() + 1 OFFSET stable_two()');
CREATE SEQUENCE calls START 3;
CALL oracle.view('limit_volatile', $$WITH few AS (SELECT id FROM t ORDER BY v, id LIMIT nextval('calls')) TABLE few UNION ALL TABLE few$$,
                 twin => 'WITH few AS (SELECT id FROM t ORDER BY v, id LIMIT 3) TABLE few UNION ALL TABLE few');

-- Beside a stream, a table that gives such a value is followed.
CREATE STREAM s (id int, k int, v int);
CALL oracle.view('stream_limit', 'SELECT id FROM s ORDER BY id DESC LIMIT (SELECT n FROM settings WHERE k = 2)');
CALL oracle.view('stream_direct', 'SELECT k, percentile_disc((SELECT share FROM settings WHERE k = s.k)) WITHIN GROUP (ORDER BY v) FROM s GROUP BY k');
CALL oracle.send('s', 'SELECT id, k, v FROM t');
SELECT * FROM oracle.check();
CALL churn(1);
CALL oracle.send('s', 'SELECT id + 30, k, v FROM t');
SELECT * FROM oracle.check();
SELECT relation, message FROM weir.rejects;

-- An offset that PostgreSQL would refuse takes the partitions' rows away until it is mended.
UPDATE settings SET n = -1 WHERE k = 1;
SELECT weir.flush();
SELECT message, count(*) FROM weir.rejects WHERE relation = 'frame_subquery'::regclass GROUP BY 1;
SELECT count(*) FROM frame_subquery;
CALL churn(2);
SELECT * FROM oracle.check('frame_subquery');
