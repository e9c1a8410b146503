\i test/setup.sql
-- Correlated subqueries over streams, whose state the watermark frees.
CREATE STREAM a (id int, ts timestamptz, k int, v int) WITH (time = 'ts', lateness = '20 seconds');
CREATE STREAM b (id int, ts timestamptz, k int, v int) WITH (time = 'ts', lateness = '20 seconds');
CREATE PROCEDURE feed(round int) LANGUAGE plpgsql AS $$
DECLARE
  events text := 'SELECT i, to_timestamp(i * 2 - oracle.pick(i, %s, 15)), nullif(oracle.pick(i, %1$s + 1, 6), 0),
                         oracle.pick(i, %1$s + 2, 20) FROM generate_series(%s * 100, %2$s * 100 + 99) i';
BEGIN
  CALL oracle.send('a', format(events, 1, round));
  CALL oracle.send('b', format(events, 5, round));
END $$;

-- Each query twice: as rows that change, and as final ones.  None gets a NOTICE about its state.
CREATE TABLE queries (name text, query text);
INSERT INTO queries VALUES
  ('recent', $$SELECT id, (SELECT count(*) FROM b WHERE b.k = a.k AND b.ts BETWEEN a.ts - interval '30 s' AND a.ts) FROM a$$),
  ('same_minute', $$SELECT id, v - (SELECT avg(v) FROM b WHERE date_trunc('minute', b.ts) = date_trunc('minute', a.ts)) AS above FROM a$$),
  ('answered', $$SELECT id, EXISTS (SELECT FROM b WHERE b.k = a.k AND b.ts BETWEEN a.ts AND a.ts + interval '5 s') FROM a$$),
  ('unseen', $$SELECT id FROM a WHERE v NOT IN (SELECT v FROM b WHERE b.ts BETWEEN a.ts - interval '9 s' AND a.ts)$$),
  ('best_two', $$SELECT a.id, x.* FROM a, LATERAL (SELECT v FROM b WHERE b.ts > a.ts AND b.ts < a.ts + interval '9 s' ORDER BY v LIMIT 2) x$$),
  ('next_soon', $$SELECT id, (SELECT id FROM b WHERE b.k = a.k AND b.ts > a.ts AND b.ts < a.ts + interval '9 s' ORDER BY ts, id LIMIT 1) AS next FROM a$$),
  ('next_ever', $$SELECT a.id, x.id AS next, x.wait FROM a, LATERAL (SELECT id, ts - a.ts AS wait FROM b WHERE b.k = a.k AND b.ts >= a.ts ORDER BY ts, id LIMIT 1) x$$),
  ('previous', $$SELECT id, ts - (SELECT max(ts) FROM a p WHERE p.k = a.k AND p.ts < a.ts) AS pause FROM a$$),
  ('nearest_soon', $$SELECT a.id, x.id AS nearest FROM a LEFT JOIN LATERAL (
     SELECT id FROM b WHERE b.k = a.k AND b.ts BETWEEN a.ts - interval '9 s' AND a.ts + interval '9 s'
     ORDER BY abs(extract(epoch FROM b.ts - a.ts)), id LIMIT 1) x ON true$$),
  ('two_of_them', $$SELECT id, (SELECT max(v) FROM b WHERE b.ts BETWEEN a.ts - interval '9 s' AND a.ts),
     (SELECT min(v) FROM b WHERE b.ts BETWEEN a.ts AND a.ts + interval '9 s') FROM a$$);
DO $$
DECLARE
  q record;
BEGIN
  FOR q IN TABLE queries LOOP
    CALL oracle.view(q.name, q.query);
    CALL oracle.view(q.name || '_final', q.query, 'emit = final');
  END LOOP;
END $$;

-- Without a bound, a row that has no next yet is shown so, and changes when one comes.
CALL oracle.view('next_or_none', 'SELECT id, (SELECT min(ts) FROM a n WHERE n.k = a.k AND n.ts > a.ts) FROM a');
CALL oracle.view('nearest', $$SELECT a.id, x.id AS nearest, x.away FROM a LEFT JOIN LATERAL (
  SELECT id, abs(extract(epoch FROM b.ts - a.ts)) AS away FROM b WHERE b.k = a.k ORDER BY away, id LIMIT 1) x ON true$$);
CALL oracle.view('nearest_of_all', 'SELECT id, (SELECT v FROM b ORDER BY greatest(b.ts - a.ts, a.ts - b.ts), v DESC LIMIT 1) FROM a');
CALL feed(0);
SELECT * FROM oracle.check() WHERE view IN ('next_or_none', 'nearest', 'nearest_of_all');

-- A final view cannot show such a row.
CREATE CONTINUOUS VIEW held_back WITH (emit = 'final') AS
  SELECT id, (SELECT min(ts) FROM a n WHERE n.k = a.k AND n.ts > a.ts) FROM a;
DROP TABLE held_back;

-- Four times the events leave no more state in any operator, but for the ups and downs of a window.
CREATE VIEW state AS
  SELECT view::text, sum(pg_size_bytes(substring(line, 'state ([^:]*):'))) AS bytes
  FROM weir.views, weir.explain(view) line GROUP BY 1;
SELECT weir.flush();
CREATE TABLE state_before AS TABLE state;
CALL feed(1);
CALL feed(2);
CALL feed(3);
SELECT weir.flush();
SELECT view, before.bytes, state.bytes FROM state JOIN state_before before USING (view)
WHERE state.bytes < before.bytes * 2 IS NOT TRUE;

SELECT weir.advance('a', to_timestamp(9999)), weir.advance('b', to_timestamp(9999));
SELECT * FROM oracle.check();

-- A late event is set aside once, and does not show up with a count of nothing.
INSERT INTO a VALUES (-1, to_timestamp(100), 1, 1);
SELECT weir.flush();
SELECT (SELECT count(*) FROM recent WHERE id = -1) AS shown, count(*) AS rejected
FROM weir.rejects WHERE relation = 'recent'::regclass;

-- Rows that OFFSET leaves in do not wait for the watermark.
CREATE STREAM c (ts timestamptz, k int) WITH (time = 'ts', lateness = '1 hour');
SET client_min_messages = warning;
CALL oracle.view('not_first', 'SELECT k, x.ts FROM (SELECT DISTINCT k FROM c) keys, LATERAL (SELECT ts FROM c WHERE c.k = keys.k ORDER BY ts OFFSET 2) x');
CALL oracle.send('c', 'SELECT to_timestamp(i), i % 2 FROM generate_series(1, 10) i');
SELECT * FROM oracle.check('not_first');

-- Option keep takes old events from a subquery however it is correlated, and fill is for the outer windows.
CREATE STREAM d (ts timestamptz, k int) WITH (time = 'ts');
CREATE CONTINUOUS VIEW kept WITH (keep = '1 minute') AS
  SELECT (SELECT count(*) FROM d y WHERE y.k = d.k) AS equal, (SELECT count(*) FROM d y WHERE y.k BETWEEN d.k AND d.k) AS within FROM d;
CREATE CONTINUOUS VIEW filled WITH (fill) AS
  SELECT minute, n, (SELECT count(*) FROM d WHERE date_trunc('minute', ts) = minute - interval '1 minute') AS before
  FROM (SELECT date_trunc('minute', ts) AS minute, count(*) AS n FROM d GROUP BY 1) minutes;
INSERT INTO d VALUES (to_timestamp(0), 1), (to_timestamp(130), 1);
SELECT weir.flush();
TABLE kept;
SELECT * FROM filled ORDER BY minute;
