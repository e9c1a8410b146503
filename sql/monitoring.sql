\i test/setup.sql

-- Everything in schema weir says what it is for.
SELECT pg_describe_object(classid, objid, 0) AS without_comment
FROM pg_depend
WHERE refobjid = 'weir'::regnamespace AND refclassid = 'pg_namespace'::regclass
  AND classid IN ('pg_proc'::regclass, 'pg_class'::regclass)
  AND NOT EXISTS (SELECT FROM pg_description WHERE (classoid, objoid, objsubid) = (classid, objid, 0));

-- A view on a long log takes a step for the first transaction.  In the second it waits at event
-- 300,000 while we hold a lock.
CREATE STREAM readings (n int);
INSERT INTO readings SELECT generate_series(1, 100000);
SELECT weir.flush();
INSERT INTO readings SELECT generate_series(100001, 400000);
SELECT weir.flush();
SELECT pg_advisory_lock(1);
CREATE CONTINUOUS VIEW totals AS
  SELECT n % 10 AS digit, sum(n) FROM readings
  WHERE CASE n WHEN 300000 THEN pg_advisory_xact_lock_shared(1)::text ELSE '' END = ''
  GROUP BY 1;
CALL oracle.await($$EXISTS (SELECT FROM pg_locks WHERE locktype = 'advisory' AND objid = 1 AND NOT granted)$$);

-- It is not keeping up, this is how far it has come, and this is what its worker is doing.
SELECT view, status, backlog, lag > '0' AS lags,
       backfill BETWEEN 0.7 AND 0.75 AS backfill_is_share_read
FROM weir.views;
SELECT backend_type, state, wait_event, query FROM weir.views JOIN pg_stat_activity USING (pid);

SELECT pg_advisory_unlock(1);
SELECT weir.flush();
SELECT view, status, backlog, lag, backfill FROM weir.views;

-- The worker's writes are counted, so autovacuum sees them.
CALL oracle.await($$(SELECT n_tup_ins = 10 AND n_tup_upd >= 10 AND n_live_tup = 10
                     FROM pg_stat_user_tables WHERE relname = 'totals')$$);

-- The time goes to the operator that spends it, not to those before or after it.
CREATE STREAM orders (item int);
CREATE TABLE items AS SELECT 1 AS id, 'tea' AS name;
CREATE VIEW slow_items AS SELECT id, name || pg_sleep(0.3) AS name FROM items;
CREATE CONTINUOUS VIEW sold AS SELECT name, count(*) FROM orders JOIN slow_items ON id = item GROUP BY 1;
INSERT INTO orders VALUES (1), (1), (2);
SELECT weir.flush();
SELECT substring(line FROM '<- (.*)  ') AS costliest, substring(line FROM 'rows in \d+, out \d+') AS rows
FROM weir.explain('sold') line
ORDER BY substring(line FROM '([\d.]+) ms;')::numeric DESC NULLS LAST LIMIT 1;

-- weir.edges has every kind of connection, and sees through plain views.
CREATE TABLE stock (item int, units int);
CREATE TABLE history (name text, count bigint, weight int);
CREATE VIEW small_orders AS SELECT * FROM orders WHERE item < 10;
CREATE CONTINUOUS VIEW popular WITH (sink = 'history') AS SELECT * FROM sold WHERE count > 1;
CREATE CONTINUOUS VIEW wanted WITH (follow = 'stock') AS
  SELECT item FROM small_orders UNION ALL SELECT item FROM stock WHERE units = 0;
CREATE CONTINUOUS VIEW passed_on WITH (sink = 'readings') AS SELECT item AS n FROM orders;
SELECT * FROM weir.edges ORDER BY downstream::text COLLATE "C", upstream::text COLLATE "C";

-- A role sees the edges of the views that it may read.
CREATE ROLE regress_watcher;
GRANT SELECT (name) ON popular TO regress_watcher;
SET ROLE regress_watcher;
SELECT * FROM weir.edges ORDER BY kind;
