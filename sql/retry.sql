\i test/setup.sql
CREATE VIEW left_over AS
  SELECT relation, reason, count(*) FROM weir.rejects GROUP BY 1, 2 ORDER BY relation::text, 2;

-- A view gets its rejects again, and no other view does.  What fails again stays.
CREATE TYPE currency AS ENUM ('x', 'y', 'z');
CREATE STREAM s (ts timestamptz, n bigint, currency currency, amount numeric)
  WITH (time = 'ts', position = 'n', retention = '0');
CREATE TABLE rates (currency currency, rate int);
INSERT INTO rates VALUES ('x', 2), ('y', 0), ('z', 0);
CREATE CONTINUOUS VIEW converted AS SELECT n, (amount / rate)::int AS amount FROM s JOIN rates USING (currency);
CREATE CONTINUOUS VIEW total AS SELECT sum(amount) FROM converted;
CREATE CONTINUOUS VIEW counted AS SELECT count(*) FROM s;

-- One branch has taken the event already.
CREATE CONTINUOUS VIEW branches AS
  SELECT 'plain' AS branch, amount FROM s
  UNION ALL SELECT 'converted', (amount / rate)::int FROM s JOIN rates USING (currency);

-- A window that has closed meanwhile stays closed, by time or by position.
CREATE CONTINUOUS VIEW hourly WITH (emit = 'final') AS
  SELECT date_trunc('hour', ts) AS hour, sum(amount / rate)::int FROM s JOIN rates USING (currency) GROUP BY 1;
CREATE CONTINUOUS VIEW threes WITH (emit = 'final') AS
  SELECT w.window_start, sum(amount / rate)::int
  FROM s JOIN rates USING (currency), weir.tumble(n, 3, origin => 1) w GROUP BY 1;

-- These stay: after a grouping, as one of several rows of an event, and before a window over the log's order.
CREATE CONTINUOUS VIEW grouped AS
  SELECT currency, (sum / rate)::int FROM (SELECT currency, sum(amount) FROM s GROUP BY 1) g JOIN rates USING (currency);
CREATE CONTINUOUS VIEW several AS
  SELECT sum(amount / (rate + i))::int FROM s JOIN rates USING (currency), generate_series(0, 1) i;
CREATE CONTINUOUS VIEW running AS
  SELECT n, sum(part) OVER (ORDER BY n) FROM (SELECT n, (amount / rate)::int AS part FROM s JOIN rates USING (currency)) p;

INSERT INTO s (ts, currency, amount) VALUES
  ('2020-01-01 09:00', 'x', 10), ('2020-01-01 09:30', 'y', 30), ('2020-01-01 10:00', 'z', 7), ('2020-01-01 10:30', 'y', 300);
CALL oracle.await('NOT EXISTS (TABLE s)');
TABLE left_over;
UPDATE rates SET rate = 3 WHERE currency = 'y';
ALTER STREAM s ADD note text DEFAULT 'added';
SELECT view, weir.retry(view) FROM (SELECT view FROM weir.views ORDER BY view::text) v;
SELECT weir.flush();
SELECT weir.retry('converted'), weir.retry('branches');
INSERT INTO s (ts, currency, amount) VALUES ('2020-01-01 11:00', 'x', 0), ('2020-01-01 11:00', 'x', 0);
SELECT weir.flush();
TABLE left_over;
TABLE converted ORDER BY n;
SELECT * FROM total, counted, several;
SELECT branch, count(*), sum(amount) FROM branches GROUP BY 1 ORDER BY 1;
TABLE hourly ORDER BY 1;
TABLE threes ORDER BY 1;
TABLE running ORDER BY 1;
SELECT event, rejected FROM weir.rejects JOIN weir.views ON view = relation WHERE view = 'converted'::regclass;

-- The call is transactional, and a paused view serves it once it goes on.
UPDATE rates SET rate = 7 WHERE currency = 'z';
BEGIN;
SELECT weir.retry('branches');
ROLLBACK;
SELECT weir.pause('converted'), weir.retry('converted');
SELECT weir.flush();
TABLE total;
SELECT weir.resume('converted');
SELECT weir.flush();
SELECT sum, (SELECT count(*) FROM left_over WHERE relation = 'branches'::regclass) AS rolled_back FROM total;
SET client_min_messages = warning;
DROP STREAM s CASCADE;
RESET client_min_messages;

-- Each timeline goes by its own watermark.
CREATE FUNCTION checked(v int) RETURNS int LANGUAGE plpgsql STABLE AS
  $$ BEGIN IF v > (SELECT max(rate) FROM rates) THEN RAISE 'too large'; END IF; RETURN v; END $$;
CREATE STREAM meters (meter int, t int, v int) WITH (time = 't', timeline = 'meter');
CREATE CONTINUOUS VIEW tens WITH (emit = 'final') AS
  SELECT meter, w.window_start, sum(checked(v)) FROM meters, weir.tumble(t, 10) w GROUP BY 1, 2;
INSERT INTO meters VALUES (1, 1, 1), (2, 1, 1), (1, 2, 50), (2, 2, 50), (1, 15, 1);

-- A row that has left a followed table does not come back, and one that is recomputed counts once.
CREATE TABLE t AS SELECT unnest('{1, 20, 30, 30, 40}'::int[]) AS v;
CREATE CONTINUOUS VIEW followed AS SELECT sum(checked(v)) FROM t;
CREATE CONTINUOUS VIEW rebuilt AS SELECT sum(checked(v)) FROM meters;
SELECT weir.flush();
DELETE FROM t WHERE v = 20 OR ctid = (SELECT min(ctid) FROM t WHERE v = 30);
SELECT weir.flush();
INSERT INTO rates VALUES ('x', 99);
SELECT weir.rebuild('rebuilt');
SELECT weir.retry('tens'), weir.retry('followed'), weir.retry('rebuilt');
SELECT weir.flush();
SELECT weir.advance('meters', 10);
SELECT weir.flush();
TABLE tens ORDER BY 1;
SELECT * FROM followed, rebuilt;
DELETE FROM t WHERE v = 40;
SELECT weir.flush();
TABLE followed;
TABLE left_over;
DROP STREAM meters CASCADE;

-- A sliding window lets a retried event go once.  An aggregate that is added in between counts it once.
SELECT weir_internal.set_clock('2020-01-01 12:00');
UPDATE rates SET rate = 0 WHERE currency = 'y';
CREATE STREAM sales (ts timestamptz, currency currency, amount int) WITH (time = 'ts', retention = '10 minutes');
CREATE CONTINUOUS VIEW recent AS
  SELECT count(*), sum(amount / rate) FROM sales JOIN rates USING (currency) WHERE ts > now() - interval '1 hour';
CREATE CONTINUOUS VIEW by_hour AS
  SELECT date_trunc('hour', ts) AS hour, sum(amount / rate) FROM sales JOIN rates USING (currency) GROUP BY 1;
INSERT INTO sales VALUES ('2020-01-01 11:30', 'z', 7);
SELECT weir.flush(), weir_internal.set_clock('2020-01-01 12:15');
CALL oracle.await('NOT EXISTS (TABLE sales)');
INSERT INTO sales VALUES ('2020-01-01 12:05', 'y', 30), ('2020-01-01 12:10', 'z', 700);
SELECT weir.flush();
UPDATE rates SET rate = 3 WHERE currency = 'y';
CREATE OR REPLACE CONTINUOUS VIEW by_hour AS
  SELECT date_trunc('hour', ts) AS hour, sum(amount / rate), count(*) FROM sales JOIN rates USING (currency) GROUP BY 1;
SELECT weir.flush();
SELECT weir.retry('recent'), weir.retry('by_hour');
SELECT weir.flush();
TABLE by_hour ORDER BY 1;
TABLE recent;
SELECT weir_internal.set_clock('2020-01-01 13:07'), weir.flush();
TABLE recent;

-- A stream gets what its sources rejected, as their role and under their settings.
CREATE ROLE regress_feeder;
CREATE ROLE regress_reader;
CREATE EXTENSION file_fdw;
CREATE SERVER files FOREIGN DATA WRAPPER file_fdw;
CREATE FOREIGN TABLE lines (id int, day date) SERVER files
  OPTIONS (program 'printf "id,day\n21,2020-01-01\n2.2,2020-01-02\n"', format 'csv', header 'true');
CREATE TABLE polled AS SELECT 10.6 AS id, date '2020-01-03' AS day UNION ALL SELECT 99, NULL;
CREATE STREAM inbox (id int CONSTRAINT small CHECK (id < 5), day date OPTIONS (json '$.on') NOT NULL,
                     taken_by name DEFAULT current_user);
GRANT INSERT ON inbox TO regress_feeder;
GRANT SELECT ON inbox, followed TO regress_reader;
SELECT weir.poll('inbox', 'polled', 'id') > 0, weir.poll('inbox', 'lines') > 0;
SET ROLE regress_feeder;
SET DateStyle = 'ISO, DMY';
SELECT weir.listen('inbox', 'inbox') > 0;
SET DateStyle = 'ISO, MDY';
RESET ROLE;
NOTIFY inbox, '[{"id": 1, "on": "01/02/2020"}, {"id": 6, "on": "03/02/2020"}, {"id": 7}, "no object"]';
NOTIFY inbox, '{"id": ';
SELECT weir.flush();
ALTER STREAM inbox DROP CONSTRAINT small;
ALTER FOREIGN TABLE lines ALTER id TYPE numeric;
SET ROLE regress_reader;
SELECT weir.retry('inbox');
SELECT weir.retry('followed');
SET ROLE regress_feeder;
SELECT weir.retry('inbox');
RESET ROLE;
SELECT count(*) FROM inbox;
SELECT weir.retry('inbox'), weir.retry('inbox');
SELECT id, day, taken_by = 'regress_feeder' AS by_feeder FROM inbox ORDER BY id;
SELECT event FROM weir.rejects ORDER BY event::text COLLATE "C";
SELECT sum(events) FROM weir.sources;

-- Without its source, an event is written as the caller.
SELECT count(weir.drop_source(id)) FROM weir.sources;
ALTER STREAM inbox ALTER day DROP NOT NULL;
SELECT weir.retry('inbox');
SELECT id, taken_by = current_user AS by_caller FROM inbox WHERE day IS NULL ORDER BY id;
SELECT weir.retry('t');
