\i test/setup.sql
-- INTERSECT, EXCEPT and OFFSET, and rows that need no event.
CREATE STREAM s (ts timestamptz, k int, v int) WITH (time = 'ts');
CREATE STREAM r (ts timestamptz, k int, v bigint) WITH (time = 'ts');
CREATE TABLE t (k int, v int);
CREATE PROCEDURE feed(round int) LANGUAGE plpgsql AS $$
DECLARE
  events text := 'SELECT to_timestamp(i * 7), nullif(oracle.pick(i, %s, 5), 0), oracle.pick(i, %1$s + 1, 9)
                  FROM generate_series(%s * 40, %2$s * 40 + 39) i';
BEGIN
  CALL oracle.send('s', format(events, 1, round));
  CALL oracle.send('r', format(events, 3, round));
  DELETE FROM t WHERE oracle.pick(v, round, 2) = 0;
  INSERT INTO t SELECT nullif(oracle.pick(i, round, 4), 0), oracle.pick(i, round + 9, 6) FROM generate_series(1, 20) i;
END $$;

SET client_min_messages = warning;
CALL oracle.view('both_sides', 'SELECT k, v FROM s INTERSECT SELECT k, v FROM r');
CALL oracle.view('both_all', 'SELECT k FROM s INTERSECT ALL SELECT k FROM t', 'follow = t');
CALL oracle.view('one_side', 'SELECT k, v FROM s EXCEPT SELECT k, v FROM t', 'follow = t');
CALL oracle.view('one_all', 'SELECT v FROM s EXCEPT ALL SELECT v FROM r');
CALL oracle.view('nested', '(SELECT k FROM t UNION ALL SELECT v FROM t) EXCEPT ALL (SELECT k FROM t INTERSECT SELECT v FROM t) UNION ALL SELECT 99');
CALL oracle.view('no_columns', 'SELECT count(*) FROM (SELECT FROM t EXCEPT ALL SELECT FROM t WHERE v > 2) x');
CALL oracle.view('each_minute', $$SELECT date_trunc('minute', ts), v FROM s EXCEPT SELECT date_trunc('minute', ts), v FROM r$$, 'emit = final');

CALL oracle.view('skipped', 'SELECT k, v FROM t ORDER BY v, k OFFSET 7');
CALL oracle.view('skipped_events', 'SELECT ts, v FROM s ORDER BY v DESC, ts OFFSET 30');
CALL oracle.view('skipped_final', 'SELECT ts, v FROM s ORDER BY ts OFFSET 30', 'emit = final');
CALL oracle.view('skipped_ties', 'SELECT v FROM t ORDER BY v OFFSET 2 FETCH FIRST 3 ROWS WITH TIES');

CALL oracle.view('kept_series', 'SELECT g, count(s.v) FROM generate_series(0, 6) g LEFT JOIN s ON s.k = g GROUP BY g');
CALL oracle.view('kept_values', $$SELECT name, t.v FROM t FULL JOIN (VALUES (1, 'one'), (9, 'nine')) x (k, name) USING (k)$$);
CALL oracle.view('for_each', 'SELECT g, (SELECT count(*) FROM s WHERE v < g) FROM unnest(ARRAY[0, 3, 3]) g WHERE g NOT IN (SELECT v + 1 FROM t WHERE k = 1)', 'follow = t');
CALL oracle.view('no_from', 'SELECT EXISTS (SELECT FROM s WHERE v = 8) AS x, (SELECT v FROM s ORDER BY ts DESC LIMIT 1)');
RESET client_min_messages;

-- A table whose rows are shown without an event would stay as it is today, so it is followed.
CALL oracle.view('kept_table', 'SELECT t.k, t.v, count(s.ts) FROM t LEFT JOIN s USING (k, v) GROUP BY 1, 2');
CALL oracle.view('branch_table', 'SELECT k FROM s UNION SELECT v FROM t');
CREATE CONTINUOUS VIEW last_week AS
  SELECT day, (SELECT count(*) FROM s WHERE date_trunc('day', ts) = day)
  FROM generate_series(current_date - 6, current_date, '1 day') day;

-- Those rows are there before the first event.
SELECT * FROM oracle.check() WHERE rows > 0 OR verdict <> 'same';
CALL feed(0);
SELECT * FROM oracle.check() WHERE verdict <> 'same' AND view NOT IN ('each_minute', 'skipped_final');
CALL feed(1);
CALL feed(2);
SELECT weir.advance('s', to_timestamp(9999)), weir.advance('r', to_timestamp(9999));
SELECT * FROM oracle.check();

-- One more copy of a row is one change, however many there are.
CREATE TABLE changes (k int, weight int);
CREATE CONTINUOUS VIEW surplus WITH (sink = changes) AS SELECT k FROM t EXCEPT ALL SELECT 7;
INSERT INTO t SELECT 7, 0 FROM generate_series(1, 500);
SELECT weir.flush();
INSERT INTO t VALUES (7, 0);
SELECT weir.flush();
SELECT weight, count(*) FROM changes WHERE k = 7 GROUP BY weight;
SELECT count(*) FROM weir.rejects;
