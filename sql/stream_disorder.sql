\i test/setup.sql
SELECT weir_internal.set_clock('2020-01-01 12:00');

-- The same events under each policy: 10:04 is late, and the year 2030 is an outlier.
CREATE TABLE events (ts timestamptz);
INSERT INTO events VALUES ('2020-01-01 10:00'), ('2020-01-01 10:10'), ('2020-01-01 10:05'),
  ('2020-01-01 10:04'), ('2030-01-01'), ('infinity'), ('2020-01-01 10:11');
CREATE STREAM kept (ts timestamptz, n bigint) WITH (time = 'ts', position = 'n', lateness = '5 min');
CREATE STREAM dropped (ts timestamptz, n bigint)
  WITH (time = 'ts', position = 'n', lateness = '5 min', disorder = 'drop');
CREATE STREAM adjusted (ts timestamptz, n bigint)
  WITH (time = 'ts', position = 'n', lateness = '5 min', disorder = 'adjust');
SELECT weir.watermark('kept');
INSERT INTO kept TABLE events;
INSERT INTO dropped TABLE events;
INSERT INTO adjusted TABLE events;
SELECT weir.flush();
SELECT n, kept.ts AS kept, dropped.ts AS dropped, adjusted.ts AS adjusted
FROM kept LEFT JOIN dropped USING (n) LEFT JOIN adjusted USING (n) ORDER BY n;
SELECT stream, events, late, outliers, watermark FROM weir.streams ORDER BY 1;
SELECT relation, reason, event, message FROM weir.rejects ORDER BY event ->> 'ts';

-- 'error' fails the write, whether the watermark is the log's, the transaction's or the statement's.
CREATE STREAM strict (tick int) WITH (time = 'tick', lateness = '5', max_ahead = '1000', disorder = 'error');
INSERT INTO strict VALUES (10), (5);
INSERT INTO strict VALUES (4);
\echo :SQLSTATE
INSERT INTO strict VALUES (100), (94);
INSERT INTO strict VALUES (1011);
BEGIN;
INSERT INTO strict SELECT generate_series(11, 500);
INSERT INTO strict VALUES (501);
SAVEPOINT undone;
INSERT INTO strict VALUES (900);
INSERT INTO strict VALUES (600);
ROLLBACK TO undone;
INSERT INTO strict VALUES (600);
COMMIT;
SELECT weir.flush();
SELECT count(*), weir.watermark_int('strict') FROM strict;

-- weir.advance() moves the watermark, and never back.
SELECT weir.advance('strict', 700), weir.advance('strict', '650');
SELECT weir.advance('kept', '2020-01-01 11:00');
SELECT weir.flush();
SELECT weir.watermark_int('strict'), weir.watermark('kept');
SELECT weir.advance('kept', 'infinity');
SELECT weir.advance('kept', 5);
SELECT weir.advance('strict');
SELECT weir.watermark('strict');
SELECT weir.advance('events');

-- An adjusted date is the first that is not late.
CREATE STREAM days (day date) WITH (time = 'day', lateness = '36 hours', disorder = 'adjust');
INSERT INTO days VALUES ('2019-06-10'), ('2019-06-01');
SELECT weir.flush();
SELECT day, weir.watermark('days') FROM days;

-- However events are cut into batches, the late ones are those that a window function finds.
CREATE TABLE shuffled AS
  SELECT i, oracle.pick(i, 1, 7) AS device, i - oracle.pick(i, 2, 60) AS tick
  FROM generate_series(1, 9000) i;
CREATE STREAM whole (i int, device int, tick int)
  WITH (time = 'tick', lateness = '30', disorder = 'drop');
CREATE STREAM pieces (i int, device int, tick int)
  WITH (time = 'tick', lateness = '30', disorder = 'drop');
CREATE STREAM devices (i int, device int, tick int)
  WITH (time = 'tick', lateness = '30', disorder = 'drop', timeline = 'device');
INSERT INTO whole TABLE shuffled;
DO $$
BEGIN
  FOR step IN 1..95 LOOP
    INSERT INTO pieces SELECT * FROM shuffled WHERE floor(sqrt(i)) = step;
    INSERT INTO devices SELECT * FROM shuffled WHERE floor(sqrt(i)) = step;
    IF step % 7 = 0 THEN COMMIT; END IF;
  END LOOP;
END $$;
SELECT weir.flush();
CREATE VIEW behind AS
  SELECT i, max(tick) OVER (ORDER BY i) - tick AS overall,
         max(tick) OVER (PARTITION BY device ORDER BY i) - tick AS own
  FROM shuffled;
SELECT stream, late > 500 AS many_late,
       oracle.difference('SELECT i FROM ' || stream,
         format('SELECT i FROM behind WHERE %s <= 30',
                CASE WHEN stream = 'devices'::regclass THEN 'own' ELSE 'overall' END))
FROM weir.streams WHERE stream IN ('whole'::regclass, 'pieces'::regclass, 'devices'::regclass) ORDER BY 1;
SELECT weir.watermark_int('devices') = min(newest) - 30 AS least_of_timelines
FROM (SELECT max(tick) AS newest FROM shuffled GROUP BY device) timelines;

-- Privileges: INSERT to advance, SELECT to see the watermark or the stream's status.
CREATE ROLE regress_writer;
GRANT INSERT ON kept TO regress_writer;
GRANT SELECT ON dropped TO regress_writer;
SET ROLE regress_writer;
SELECT weir.advance('kept');
SELECT weir.advance('dropped');
SELECT weir.watermark('kept');
SELECT stream FROM weir.streams;
RESET ROLE;
BEGIN READ ONLY;
SELECT weir.advance('kept');
ROLLBACK;

-- Under 'error' and max_backlog, a transaction does not read its own batches again for each write,
-- nor after a rollback or weir.advance().  What is rolled back makes no later event late.
CREATE STREAM careful (device int, tick int)
  WITH (time = 'tick', timeline = 'device', disorder = 'error', max_backlog = '1');
CREATE CONTINUOUS VIEW careful_count AS SELECT count(*) FROM careful;
BEGIN;
DO $$
BEGIN
  FOR i IN 1..3000 LOOP
    INSERT INTO careful VALUES (i % 3, i);
    BEGIN
      PERFORM weir.advance('careful', i + 100);
      INSERT INTO careful VALUES (1, i + 500), (2, i + 99);
      RAISE 'event % was not late', i + 99 USING ERRCODE = 'assert_failure';
    EXCEPTION WHEN data_exception THEN
      PERFORM weir.advance('careful', i);
    END;
  END LOOP;
END $$;
SELECT pg_stat_get_xact_tuples_returned('weir_internal.batches_pkey'::regclass) < 50000 AS linear;
COMMIT;
SELECT weir.flush();
TABLE careful_count;
