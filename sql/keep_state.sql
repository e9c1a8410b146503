\i test/setup.sql
-- Rows that never change expire without state of their own.
CREATE STREAM s (t int, k int) WITH (time = 't', lateness = '5000');
CREATE CONTINUOUS VIEW events WITH (keep = '20000') AS SELECT t, k FROM s;
CREATE CONTINUOUS VIEW windows WITH (keep = '20000', emit = 'final') AS
  SELECT t / 100 * 100 AS t, k, count(*) FROM s GROUP BY 1, 2;
CREATE CONTINUOUS VIEW undated WITH (keep = '20000') AS SELECT k FROM s;
CREATE TABLE sent (t int, k int);
CREATE PROCEDURE send(first int, last int) LANGUAGE sql AS $$
  WITH new AS (INSERT INTO sent SELECT i - oracle.pick(i, 1, 4000), oracle.pick(i, 2, 1000)
               FROM generate_series(first, last) i RETURNING *)
  INSERT INTO s TABLE new
$$;
CREATE VIEW differences AS
  WITH cut AS (SELECT max(t) - 5000 AS watermark FROM sent)
  SELECT (SELECT count(*) FROM events) AS events, (SELECT count(*) FROM windows) AS windows,
         oracle.difference('TABLE events', format('SELECT * FROM sent WHERE t >= %s', watermark - 20000)) AS of_events,
         oracle.difference('TABLE undated', format('SELECT k FROM sent WHERE t >= %s', watermark - 20000)) AS of_undated,
         oracle.difference('TABLE windows', format(
           'SELECT t / 100 * 100, k, count(*) FROM sent WHERE t >= %s AND t < %s GROUP BY 1, 2',
           (watermark - 20000) / 100 * 100, watermark / 100 * 100)) AS of_windows
  FROM cut;

CALL send(10000, 40000);
SELECT weir.flush();
TABLE differences;

-- Only a row that does not show its time needs an entry.
SELECT view, pg_size_bytes(substring(line FROM 'state (.*)\)')) < 4096 AS is_small
FROM unnest('{events,windows,undated}'::regclass[]) view, LATERAL (SELECT weir.explain(view) LIMIT 1) output (line);

-- New rows take the room of old ones, and a rewrite scatters them all.
VACUUM events, windows;
CALL send(40001, 43000);
SELECT weir.flush();
TABLE differences;
CREATE INDEX by_key ON events (k);
CLUSTER events USING by_key;
VACUUM FULL windows;
CALL send(43001, 46000);
SELECT weir.flush();
TABLE differences;
SELECT weir.rebuild('windows');
SELECT weir.advance('s', 100000);
SELECT weir.flush();
SELECT (SELECT count(*) FROM events) AS events, (SELECT count(*) FROM windows) AS windows;
