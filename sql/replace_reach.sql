\i test/setup.sql
-- A gone event can have rows that lie above their column's floor.  Computing a view again must
-- leave those alone.  The clocks of Berlin go back from 03:00 to 02:00 at 01:00 UTC.
CREATE STREAM s (ts timestamptz, n bigint, v int) WITH (time = ts, retention = '0');
CREATE STREAM numbered (n bigint, v int) WITH (time = n, retention = '0');
CREATE TABLE queries (name text, query text);
INSERT INTO queries VALUES
  ('hop_rows', $$SELECT window_start, v * %s FROM s, weir.hop(ts, '30 min', '10 min')$$),
  ('merged', $$SELECT t, sum(v * %s)
               FROM (SELECT ts, v FROM s UNION ALL SELECT ts + '1 hour', v FROM s) x (t, v) GROUP BY 1$$),
  ('ahead', $$SELECT ts, sum(v * %s) OVER (ORDER BY ts RANGE BETWEEN '1 min' PRECEDING AND '5 min' FOLLOWING)
              FROM s$$),
  ('paired', $$SELECT a.ts, w + v * %s FROM s a JOIN (SELECT ts, v AS w FROM s) b
               ON date_trunc('hour', a.ts) = date_trunc('hour', b.ts)$$),
  ('hourly', $$SELECT ts, sum(v * %s) OVER (PARTITION BY date_trunc('hour', ts)) FROM s$$),
  ('top', $$SELECT DISTINCT ON (date_trunc('hour', ts)) ts, v * %s FROM s
            ORDER BY date_trunc('hour', ts), v$$),
  ('keys', $$SELECT ts, sum(v * %s) FROM s GROUP BY date_trunc('hour', ts), ts$$),
  ('local', $$SELECT date_trunc('minute', ts AT TIME ZONE 'Europe/Berlin'), sum(v * %s) FROM s GROUP BY 1$$),
  ('spelt', $$SELECT to_char(ts, 'YYYYMMDDHH24MI')::bigint, sum(v * %s) FROM s GROUP BY 1$$),
  ('scaled', $$SELECT window_start, sum(v * %s) FROM numbered, weir.hop(n / 1000, 30, 10) GROUP BY 1$$);
SET client_min_messages = warning;
SET timezone = 'Europe/Berlin';
SELECT format('CALL oracle.view(%L, %L, %L)', name, format(query, '1'), $$emit = 'final'$$)
FROM queries \gexec
CALL oracle.send('s', $$VALUES ('2024-10-27 00:50Z'::timestamptz, 1, 1), ('2024-10-27 01:10Z', 2, 2)$$);
CALL oracle.send('numbered', 'VALUES (100000, 1), (125000, 2)');
SELECT weir.flush();
CALL oracle.await('NOT EXISTS (TABLE s) AND NOT EXISTS (TABLE numbered)');
ALTER STREAM s SET (retention = forever);
ALTER STREAM numbered SET (retention = forever);
CALL oracle.send('s', $$VALUES ('2024-10-27 01:50Z'::timestamptz, 3, 4), ('2024-10-27 09:00Z', 4, 8)$$);
CALL oracle.send('numbered', 'VALUES (900000, 4)');
SELECT weir.advance('s', '2024-10-28'), weir.advance('numbered', 2000000);
SELECT * FROM oracle.check();

SELECT format('CALL oracle.replace(%L, %L, %L)', name, format(query, '(v / v)'), $$emit = 'final'$$)
FROM queries \gexec
SELECT * FROM oracle.check();

-- A group that is over in its own timeline waits above for the others, and cannot be repeated.
CREATE STREAM readings (t int, device int, v int) WITH (time = t, timeline = device, retention = '0');
\set shares 'SELECT w, device, sum(total) OVER (PARTITION BY w) AS whole %s FROM (SELECT window_start, device, sum(v) FROM readings, weir.tumble(t, 10) GROUP BY 1, 2) x (w, device, total)'
CALL oracle.view('shares', format(:'shares', ''), $$emit = 'final'$$);
CALL oracle.send('readings', 'VALUES (1, 1, 1), (2, 2, 2), (25, 1, 4)');
CALL oracle.await('NOT EXISTS (TABLE readings)');
\set VERBOSITY terse
CALL oracle.replace('shares', format(:'shares', ', total'), $$emit = 'final'$$);
SELECT weir.advance('readings', 100);
SELECT * FROM oracle.check('shares');

-- A late event that the view had not read at the change is not taken for one of its old rows.
CREATE STREAM late (t int, v int) WITH (time = t, retention = '0');
CALL oracle.view('copies', 'SELECT t, v FROM late');
CALL oracle.view('tens', 'SELECT t / 10 AS ten, sum(v) FROM late GROUP BY 1');
CALL oracle.send('late', 'VALUES (5, 1), (15, 2)');
CALL oracle.await('NOT EXISTS (TABLE late)');
ALTER STREAM late SET (retention = forever);
CALL oracle.send('late', 'VALUES (45, 4), (6, 8)');
SELECT weir.flush();
SELECT weir.pause('copies'), weir.pause('tens');
CALL oracle.send('late', 'VALUES (7, 16)');
SELECT weir.flush('late'), weir.rebuild('copies'), weir.rebuild('tens');
SELECT weir.resume('copies'), weir.resume('tens');
SELECT weir.flush();
CALL oracle.send('late', 'VALUES (8, 32)');
SELECT * FROM oracle.check('copies');
TABLE tens ORDER BY 1;
SELECT relation, reason, event FROM weir.rejects WHERE relation IN ('copies'::regclass, 'tens') ORDER BY event;

-- A table or a view cannot be read as it was, so there the restart itself rejects such an event.
CREATE TABLE stock (t int, v int);
CREATE STREAM moves (t int, v int) WITH (time = t);
CREATE CONTINUOUS VIEW stock_tens WITH (time = 'stock.t', correct_for = 0) AS
  SELECT t / 10 AS ten, sum(v) FROM stock GROUP BY 1;
CREATE CONTINUOUS VIEW move_tens WITH (keep = 60) AS SELECT t / 10 AS ten, sum(v) FROM moves GROUP BY 1;
CREATE CONTINUOUS VIEW hundreds AS SELECT ten / 10 AS hundred, sum(sum) FROM move_tens GROUP BY 1;
INSERT INTO stock VALUES (5, 1), (6, 2), (45, 4);
INSERT INTO moves VALUES (5, 1), (95, 2), (125, 4);
SELECT weir.flush();
DELETE FROM stock WHERE t = 5;
SELECT weir.flush();
SELECT weir.pause('stock_tens'), weir.pause('hundreds');

-- These lose nothing: they are deletions, or belong to windows that are computed again.
DELETE FROM stock WHERE t = 6;
INSERT INTO stock VALUES (10, 8);
INSERT INTO moves VALUES (100, 8);
SELECT weir.flush('move_tens');
BEGIN;
SELECT weir.rebuild('stock_tens'), weir.rebuild('hundreds');
ROLLBACK;

INSERT INTO stock VALUES (9, 16);
INSERT INTO moves VALUES (99, 16);
SELECT weir.flush('move_tens');
SELECT weir.rebuild('stock_tens');

-- So it does with the changes of its own transaction, and only once however often it is repeated.
INSERT INTO stock VALUES (8, 32);
BEGIN;
UPDATE stock SET v = 64 WHERE t = 9;
SELECT weir.rebuild('stock_tens'), weir.rebuild('hundreds');
INSERT INTO stock VALUES (7, 128), (46, 256);
COMMIT;
INSERT INTO moves VALUES (98, 32);
SELECT weir.flush('move_tens');
CREATE OR REPLACE CONTINUOUS VIEW hundreds AS
  SELECT ten / 10 AS hundred, sum(sum) FROM move_tens WHERE sum > 0 GROUP BY 1;

-- These come between the restart and the view's first step.
INSERT INTO stock VALUES (4, 512);
INSERT INTO moves VALUES (97, 64);
SELECT weir.flush('move_tens');
SELECT weir.resume('stock_tens'), weir.resume('hundreds');
SELECT weir.flush();
TABLE stock_tens ORDER BY 1;
TABLE hundreds ORDER BY 1;
SELECT relation, reason, message, event FROM weir.rejects
 WHERE relation IN ('stock_tens'::regclass, 'hundreds') ORDER BY relation::text, event, message;

-- Sessions stay by their start, which says nothing about when they closed.
CREATE STREAM knocks (t int) WITH (time = t);
CREATE CONTINUOUS VIEW knock_log WITH (keep = 100) AS SELECT t FROM knocks;
CREATE CONTINUOUS VIEW spells AS
  SELECT window_start, window_end, count(*) FROM knock_log, weir.session(t, 10) GROUP BY 1, 2;
INSERT INTO knocks VALUES (1), (105), (114), (200);
SELECT weir.flush();
SELECT weir.pause('spells');
INSERT INTO knocks VALUES (120), (201);
SELECT weir.flush('knock_log');
SELECT weir.rebuild('spells');
SELECT weir.resume('spells');
SELECT weir.flush();
TABLE spells ORDER BY 1;
SELECT reason, event FROM weir.rejects WHERE relation = 'spells'::regclass;

-- A stream that is read beside another view has no cut to go back to, but a place in its log.
CREATE STREAM tips (t int, v int) WITH (time = t);
CREATE STREAM fees (t int, v int) WITH (time = t);
CREATE CONTINUOUS VIEW fee_log WITH (keep = 50) AS SELECT t, v FROM fees;
CREATE CONTINUOUS VIEW takings AS
  SELECT t / 10 AS ten, sum(v) FROM (TABLE tips UNION ALL TABLE fee_log) u GROUP BY 1;
INSERT INTO tips VALUES (5, 1), (100, 2);
INSERT INTO fees VALUES (6, 4), (100, 8);
SELECT weir.flush();
SELECT weir.pause('takings');
INSERT INTO tips VALUES (7, 16), (70, 32);
SELECT weir.rebuild('takings');
SELECT weir.resume('takings');
SELECT weir.flush();
TABLE takings ORDER BY 1;
SELECT reason, event FROM weir.rejects WHERE relation = 'takings'::regclass;

-- The same goes for an event of the restart's own transaction, or between two restarts.
SELECT weir.pause('takings');
BEGIN;
SELECT weir.rebuild('takings');
INSERT INTO tips VALUES (8, 64), (71, 128);
COMMIT;
SELECT weir.flush('tips');
INSERT INTO tips VALUES (9, 256);
SELECT weir.rebuild('takings');
SELECT weir.resume('takings');
SELECT weir.flush();
TABLE takings ORDER BY 1;
SELECT reason, event FROM weir.rejects WHERE relation = 'takings'::regclass ORDER BY event;

-- One that is too late for the view anyway is listed once.
CREATE STREAM gifts (t int, v int) WITH (time = t);
CREATE CONTINUOUS VIEW strict_takings WITH (correct_for = 0) AS
  SELECT t / 10 AS ten, sum(v) FROM (TABLE gifts UNION ALL TABLE fee_log) u GROUP BY 1;
INSERT INTO gifts VALUES (5, 1), (100, 2);
SELECT weir.flush();
SELECT weir.pause('strict_takings');
INSERT INTO gifts VALUES (7, 4);
SELECT weir.rebuild('strict_takings');
SELECT weir.resume('strict_takings');
SELECT weir.flush();
TABLE strict_takings ORDER BY 1;
SELECT reason, event FROM weir.rejects WHERE relation = 'strict_takings'::regclass;

-- A second restart before any step says so if it keeps more than the first.
SELECT weir.pause('takings');
SELECT weir.rebuild('takings');
INSERT INTO fees VALUES (130, 512);
SELECT weir.flush('fee_log');
SELECT weir.rebuild('takings');
SELECT weir.resume('takings');
SELECT weir.flush();
TABLE takings ORDER BY 1;

-- Sessions stay whether or not there is a limit to their corrections.
CREATE TABLE calls (t int);
CREATE CONTINUOUS VIEW talks WITH (time = 'calls.t', correct_for = 20) AS
  SELECT window_start, window_end, count(*) FROM calls, weir.session(t, 10) GROUP BY 1, 2;
INSERT INTO calls VALUES (1), (5), (14), (50), (95), (100);
SELECT weir.flush();
DELETE FROM calls WHERE t < 10;
SELECT weir.flush();
SELECT weir.rebuild('talks');
INSERT INTO calls VALUES (92), (105);
SELECT weir.flush();
TABLE talks ORDER BY 1;
SELECT reason, event FROM weir.rejects WHERE relation = 'talks'::regclass;
