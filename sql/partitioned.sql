\i test/setup.sql
\set VERBOSITY terse
CREATE FUNCTION parts(parent regclass) RETURNS TABLE (name text, bounds text) LANGUAGE sql AS $$
  SELECT oid::regclass::text, pg_get_expr(relpartbound, oid)
  FROM pg_class JOIN pg_inherits ON inhrelid = oid WHERE inhparent = parent ORDER BY relname
$$;
CREATE STREAM s (ts timestamptz, k int, v int) WITH (time = 'ts');
\set hourly 'SELECT date_trunc(''hour'', ts) AS hour, k, sum(v) FROM s GROUP BY 1, 2'

-- A partition comes with its first row, and has the view's indexes, constraints and triggers.
CALL oracle.view('hours', :'hourly', $$partition_by = '1 day', autovacuum_enabled = off$$);
CREATE UNIQUE INDEX ON hours (hour, k);
ALTER TABLE hours ADD CHECK (k < 100), ALTER k SET NOT NULL;
CREATE TABLE seen (what text);
CREATE FUNCTION see_row() RETURNS trigger LANGUAGE plpgsql AS $$
  BEGIN INSERT INTO public.seen VALUES (TG_OP || ' on ' || TG_TABLE_NAME); RETURN NULL; END $$;
CREATE FUNCTION see_all() RETURNS trigger LANGUAGE plpgsql AS $$
  BEGIN INSERT INTO public.seen SELECT TG_OP || ' of ' || count(*) FROM came; RETURN NULL; END $$;
CREATE TRIGGER each_row AFTER INSERT OR UPDATE OR DELETE ON hours FOR EACH ROW EXECUTE FUNCTION see_row();
CREATE TRIGGER inserts AFTER INSERT ON hours REFERENCING NEW TABLE came EXECUTE FUNCTION see_all();
CREATE TRIGGER updates AFTER UPDATE ON hours REFERENCING NEW TABLE came EXECUTE FUNCTION see_all();
CREATE TABLE history (hour timestamptz, k int, sum bigint, weight int);
ALTER TABLE hours SET (sink = 'history');
CALL oracle.view('by_key', 'SELECT k, sum(sum) FROM hours GROUP BY k', twin => 'SELECT k, sum(v::bigint) FROM s GROUP BY k');

CALL oracle.send('s', $$VALUES (timestamptz '2025-05-01 10:00', 1, 1), ('2025-05-02 10:00', 1, 2), ('2025-05-05 23:59', 2, 3)$$);
SELECT * FROM oracle.check();
CALL oracle.send('s', $$VALUES (timestamptz '2025-05-01 10:30', 1, 10), ('2025-05-05 23:00', 2, 10)$$);
SELECT * FROM oracle.check();
SELECT * FROM parts('hours');
SELECT * FROM seen ORDER BY what COLLATE "C";
SELECT reloptions, relreplident, relchecks, relhasindex FROM pg_class WHERE relname = 'hours_p20250505';
SELECT options FROM weir.views WHERE view = 'hours'::regclass;
DROP FUNCTION see_row, see_all CASCADE;

-- Only Weir writes to partitions, adds them and drops them.
CREATE TABLE spare (LIKE hours INCLUDING ALL);
CREATE SCHEMA elsewhere;
CREATE ROLE regress_heir;
INSERT INTO hours VALUES ('2025-05-01', 1, 1);
DELETE FROM hours_p20250501;
TRUNCATE hours_p20250501;
DROP TABLE hours_p20250501;
DROP TRIGGER weir_guard ON hours_p20250501;
ALTER TABLE hours DETACH PARTITION hours_p20250501;
ALTER TABLE hours DETACH PARTITION hours_p20250501 CONCURRENTLY;
ALTER TABLE hours ATTACH PARTITION spare DEFAULT;
CREATE TABLE mine PARTITION OF hours DEFAULT;
ALTER TABLE hours_p20250501 SET UNLOGGED;
ALTER TABLE hours_p20250501 SET SCHEMA elsewhere;
ALTER TABLE hours_p20250501 OWNER TO regress_heir;
CREATE CONTINUOUS VIEW bad AS SELECT count(*) FROM hours_p20250501;
CREATE CONTINUOUS VIEW bad WITH (sink = 'hours_p20250501') AS SELECT k FROM s;

-- A partition can be rewritten and renamed by itself.
VACUUM FULL hours_p20250501;
ALTER TABLE hours_p20250501 RENAME TO may_day;
CALL oracle.send('s', $$VALUES (timestamptz '2025-05-01 10:40', 1, 100)$$);
SELECT * FROM oracle.check();

-- A new column, a rebuild, and another width, which makes do with the room that is left.
CALL oracle.replace('hours', $$SELECT date_trunc('hour', ts) AS hour, k, sum(v), max(v) FROM s GROUP BY 1, 2$$,
                    $$partition_by = '1 week', sink = 'history', fillfactor = 50$$);
CALL oracle.send('s', $$VALUES (timestamptz '2025-05-03 01:00', 3, 1), ('2025-05-07 01:00', 3, 1), ('2025-05-13 01:00', 3, 1)$$);
SELECT * FROM oracle.check();
SELECT weir.rebuild('hours');
CALL oracle.send('s', $$VALUES (timestamptz '2025-05-03 01:00', 3, 1)$$);
SELECT * FROM oracle.check();
SELECT name, bounds, reloptions FROM parts('hours') JOIN pg_class ON oid = name::regclass ORDER BY 2;
SELECT substring(weir.definition('hours') FROM 'partition_by.*fillfactor[^,]*');

-- Keep drops a partition once all of it has expired.  Readers and the sink keep its rows.
ALTER TABLE hours SET (keep = '7 days', notify = 'hours');
SELECT weir.flush();
SELECT name FROM parts('hours');
SELECT weir.advance('s', '2025-05-15');
SELECT * FROM oracle.check('by_key');
SELECT hour, k, sum FROM hours ORDER BY 1;
SELECT count(*), sum(sum) FROM (SELECT sum(sum * weight) FROM history GROUP BY hour, k) net;

-- The row of 7 May has expired, and waits for its partition.  It outlasts a change of the view.
INSERT INTO s VALUES ('2025-05-07 01:00', 3, 1000);
SELECT weir.flush();
SELECT reason FROM weir.rejects;
ALTER TABLE hours RESET (notify, sink);
CREATE OR REPLACE CONTINUOUS VIEW hours WITH (partition_by = '1 week', keep = '7 days') AS
  SELECT date_trunc('hour', ts) AS hour, k, sum(v), max(v), sum(v) * 2 AS twice FROM s GROUP BY 1, 2;
SELECT weir.flush();
SELECT hour, k, sum FROM hours ORDER BY 1;
DROP TABLE by_key;

-- Partitions go where the view goes.  Its owner need not be able to create tables, and
-- privileges are those of the view alone.
GRANT SELECT ON s TO regress_heir;
GRANT USAGE ON SCHEMA elsewhere TO regress_heir;
ALTER DEFAULT PRIVILEGES FOR ROLE regress_heir GRANT SELECT ON TABLES TO PUBLIC;
ALTER TABLE hours OWNER TO regress_heir;
ALTER TABLE hours SET SCHEMA elsewhere;
ALTER TABLE elsewhere.hours RENAME TO "Hours";
INSERT INTO s VALUES ('2025-05-19 01:00', 3, 1);
SELECT weir.flush();
SELECT name, relowner::regrole, relacl FROM parts('elsewhere."Hours"') JOIN pg_class ON oid = name::regclass ORDER BY 1;

-- A partition stays for as long as something depends on it.
CREATE TABLE notes (hour timestamptz, k int, FOREIGN KEY (hour, k) REFERENCES elsewhere."Hours" (hour, k));
GRANT SELECT ON notes TO regress_heir;
INSERT INTO notes VALUES ('2025-05-13 01:00', 3);
SELECT weir.advance('s', '2025-05-27');
SELECT weir.flush();
SELECT count(*) FROM elsewhere."Hours";
DELETE FROM notes;
CALL oracle.await($$to_regclass('elsewhere.hours_p20250512') IS NULL$$);

CREATE TRIGGER deletes BEFORE DELETE ON elsewhere."Hours" FOR EACH ROW EXECUTE FUNCTION suppress_redundant_updates_trigger();
DROP TABLE notes, elsewhere."Hours";
SELECT count(*) FROM pg_class WHERE relnamespace = 'elsewhere'::regnamespace;

-- Days and months are those of the view's time zone.  NULL has a partition, and so have the far ends of time.
CREATE STREAM e (ts timestamptz, k int) WITH (time = 'ts', max_ahead = '100000 years');
SET TimeZone = 'Europe/Berlin';
CALL oracle.view('days', $$SELECT date_trunc('day', ts) AS day, count(*) FROM e GROUP BY ROLLUP (1)$$, $$partition_by = '1 day'$$);
CALL oracle.view('months', 'SELECT * FROM e', $$partition_by = '3 months'$$);
CALL oracle.view('dates', 'SELECT k, ts::date AS day FROM e', $$partition_by = '1 year'$$);
CALL oracle.view('shifts', 'SELECT * FROM e WHERE k = 1', $$partition_by = '8 hours'$$);
CALL oracle.send('e', $$VALUES (timestamptz '2025-03-30 12:00', 1)$$);
SELECT * FROM oracle.check();
CALL oracle.send('e', $$VALUES (timestamptz '0044-03-15 BC', 2), ('1969-12-31 23:00', 2), ('57000-01-01', 2), ('58000-01-01', 2)$$);
SELECT * FROM oracle.check();
SELECT part.* FROM unnest('{days,months,dates,shifts}'::regclass[]) parent, parts(parent) part;
DROP TABLE days, months, dates, shifts;
RESET TimeZone;

-- Integer time, and sessions, whose rows move from one partition to the next.
CREATE STREAM n (t int, k int) WITH (time = 't');
CALL oracle.view('ticks', 'SELECT t, k FROM n', 'partition_by = 1000');
CALL oracle.view('visits', 'SELECT k, window_end, count(*) FROM n, weir.session(t, 500) GROUP BY k, window_start, window_end',
                 'partition_by = 1000', twin => 'SELECT k, max(t) + 500::bigint AS window_end, count(*) FROM n WHERE k = 1 GROUP BY k');
CALL oracle.send('n', 'VALUES (-1, 1), (400, 1)');
SELECT * FROM oracle.check();
CALL oracle.send('n', 'VALUES (800, 1)');
SELECT * FROM oracle.check();
SELECT tableoid::regclass, * FROM visits;
DROP TABLE visits;
CALL oracle.send('n', 'VALUES (-2147483648, 2), (2147483647, 2)');
SELECT * FROM oracle.check('ticks');
SELECT * FROM parts('ticks');

-- A table with event time, and one without.  Rows move as their time is updated.
CREATE TABLE readings (ts timestamp, v int);
INSERT INTO readings SELECT timestamp '2025-05-01' + i * interval '12 hours', i FROM generate_series(0, 7) i;
INSERT INTO readings VALUES (NULL, 8), ('infinity', 9), ('-infinity', 10);
\set daily 'SELECT date_trunc(''day'', ts) AS day, sum(v) FROM readings GROUP BY 1'
CALL oracle.view('copied', 'SELECT * FROM readings', $$partition_by = '2 days'$$);
CALL oracle.view('daily', :'daily', $$partition_by = '1 day', time = 'readings.ts', keep = '3 days'$$);
UPDATE readings SET ts = ts + interval '2 days' WHERE v = 7;
SELECT * FROM oracle.check('copied');
SELECT name FROM parts('copied');
SELECT weir.flush();
SELECT tableoid::regclass, * FROM daily ORDER BY day;

-- What is refused.
\set VERBOSITY default
CREATE CONTINUOUS VIEW bad WITH (partition_by = '1 day') AS SELECT k, max(ts) FROM e GROUP BY k;
CREATE CONTINUOUS VIEW bad WITH (partition_by = '0') AS SELECT * FROM e;
CREATE CONTINUOUS VIEW bad WITH (partition_by = 7) AS SELECT * FROM e;
CREATE CONTINUOUS VIEW bad WITH (partition_by = '1 month 1 day') AS SELECT * FROM e;
CREATE CONTINUOUS VIEW bad WITH (partition_by = '1 hour') AS SELECT ts::date FROM e;
CREATE CONTINUOUS VIEW bad WITH (partition_by = '1 day') AS SELECT * FROM n;
CREATE CONTINUOUS VIEW bad WITH (partition_by = '1 day', fillfactor = 1) AS SELECT * FROM e;
CREATE CONTINUOUS VIEW bad WITH (partition_by = '1 day', keep = '1 year') AS
  SELECT date_trunc('day', ts), count(*) FROM e GROUP BY 1, date_trunc('hour', ts);
CREATE CONTINUOUS VIEW bad WITH (partition_by = '1 day', keep = '1 year') AS
  SELECT a.ts FROM e a JOIN e b USING (k);
ALTER TABLE ticks RESET (partition_by);
CREATE CONTINUOUS VIEW plain AS SELECT * FROM n;
ALTER TABLE plain SET (partition_by = 10);
