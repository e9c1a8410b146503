\i test/setup.sql
-- "idle" on streams that have never had an event.
SELECT weir_internal.set_clock('2020-01-01 12:00');
CREATE STREAM looks (ts timestamptz, who int) WITH (time = 'ts');
CREATE STREAM orders (ts timestamptz, who int) WITH (time = 'ts', idle = '1 minute', lateness = '1 minute');
CREATE STREAM unread (ts timestamptz, who int) WITH (time = 'ts', idle = '1 minute');
CREATE CONTINUOUS VIEW left_without AS
  SELECT who FROM looks l WHERE NOT EXISTS
    (SELECT FROM orders o WHERE o.who = l.who AND o.ts BETWEEN l.ts AND l.ts + interval '5 minutes');

-- Until it is idle, it holds the join back.
INSERT INTO looks VALUES ('2010-01-01 08:00', 1), ('2010-01-01 09:00', 2);
SELECT weir.flush(), weir_internal.set_clock('2020-01-01 12:00:59'), weir.flush();
SELECT weir.watermark('orders'), (SELECT count(*) FROM left_without);

-- Then it takes the time of the stream that it is joined with, less its own lateness.
SELECT weir_internal.set_clock('2020-01-01 12:01');
CALL oracle.await('EXISTS (TABLE left_without)');
SELECT *, weir.watermark('orders') FROM left_without;

-- It keeps up with a replay, until it has an event of its own.
INSERT INTO looks VALUES ('2010-01-01 15:00', 3);
SELECT weir.flush(), weir_internal.set_clock('2020-01-01 12:01:01');
CALL oracle.await('(SELECT count(*) FROM left_without) = 2');
SELECT weir.watermark('orders'), last_event FROM weir.streams WHERE stream = 'orders'::regclass;
INSERT INTO orders VALUES ('2010-01-01 15:02', 3);
INSERT INTO looks VALUES ('2010-01-01 20:00', 4);
SELECT weir.flush(), weir_internal.set_clock('2020-01-01 12:01:30'), weir.flush();
SELECT watermark, late FROM weir.streams WHERE stream = 'orders'::regclass;
TABLE left_without ORDER BY 1;

-- A stream that nothing waits for gets no watermark, so history can still be loaded.
SELECT weir.watermark('unread');

-- The same through a view, for timelines, for an option set later, and after outliers alone.
CREATE STREAM meters (ts timestamptz, who int) WITH (time = 'ts', timeline = 'who', idle = '1 minute');
CREATE STREAM later (ts timestamptz, who int) WITH (time = 'ts');
ALTER FOREIGN TABLE later OPTIONS (ADD idle '1 minute');
INSERT INTO unread VALUES ('2090-01-01', 0);
CREATE CONTINUOUS VIEW everything AS
  TABLE looks UNION ALL TABLE meters UNION ALL TABLE later UNION ALL TABLE unread;
CREATE CONTINUOUS VIEW hours WITH (emit = 'final') AS
  SELECT date_trunc('hour', ts) AS hour, count(*) FROM everything GROUP BY 1;
CALL oracle.await($$(SELECT last_entry FROM weir_internal.logs WHERE relation = 'later'::regclass) > 0$$);
SELECT weir.flush(), weir_internal.set_clock('2020-01-01 12:05');
CALL oracle.await('EXISTS (TABLE hours)');
TABLE hours ORDER BY 1;

-- No stream lends a time that is ahead of the clock.
CREATE STREAM hasty (ts timestamptz) WITH (time = 'ts', max_ahead = 'off');
CREATE STREAM silent (ts timestamptz) WITH (time = 'ts', idle = '1 minute');
CREATE CONTINUOUS VIEW days WITH (emit = 'final') AS
  SELECT date_trunc('day', ts) AS day, count(*) FROM (TABLE hasty UNION ALL TABLE silent) u GROUP BY 1;
INSERT INTO hasty VALUES ('2019-01-01'), ('2999-01-01');
SELECT weir.flush(), weir_internal.set_clock('2020-01-01 12:06');
CALL oracle.await('EXISTS (TABLE days)');
SELECT *, weir.watermark('silent') FROM days;
