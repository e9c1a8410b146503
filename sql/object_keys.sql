\i test/setup.sql
-- Groups of regclass and its like follow their objects, as the rows of a table do.
CREATE SCHEMA shop;
CREATE TABLE shop.orders ();
CREATE TYPE shop.size AS ENUM ('small');
CREATE FUNCTION shop.price(shop.size) RETURNS int RETURN 1;
CREATE ROLE regress_clerk;
CREATE STREAM audit (rel regclass, type regtype, fn regprocedure, role regrole, ns regnamespace);
CALL oracle.view('by_table', 'SELECT rel, count(*) FROM audit GROUP BY 1');
CALL oracle.view('by_all', 'SELECT type, fn, role, ARRAY[ns], count(*) FROM audit GROUP BY 1, 2, 3, 4');
CALL oracle.view('by_record', $$SELECT count(*) FROM audit GROUP BY ROW(ns, 'small'::shop.size)$$);
CALL oracle.view('tables', 'SELECT count(DISTINCT rel) FROM audit');
CALL oracle.send('audit',
  $$VALUES ('shop.orders', 'shop.size', 'shop.price(shop.size)', 'regress_clerk', 'shop')$$);
SELECT weir.flush();

ALTER TABLE shop.orders RENAME TO old_orders;
CREATE TABLE shop.orders ();
ALTER TYPE shop.size RENAME TO bulk;
ALTER FUNCTION shop.price RENAME TO cost;
ALTER ROLE regress_clerk RENAME TO regress_manager;
CALL oracle.send('audit', $$VALUES
  ('shop.old_orders', 'shop.bulk', 'shop.cost(shop.bulk)', 'regress_manager', 'shop'),
  ('shop.orders', 'shop.bulk', 'shop.cost(shop.bulk)', 'regress_manager', 'shop')$$);
ALTER SCHEMA shop RENAME TO store;
SELECT * FROM oracle.check();
SELECT * FROM by_table ORDER BY count;

-- A dropped object is its number.
SELECT 'store.orders'::regclass::oid AS dropped \gset
DROP TABLE store.orders;
CALL oracle.send('audit', format('VALUES (%s, NULL, NULL, NULL, NULL)', :dropped));
SELECT * FROM oracle.check();
DROP TABLE by_table, by_all, by_record, tables;
SELECT count(*) FROM weir_internal.aliases;

-- A record that cannot be compared is no key.
CREATE STREAM docs (k int, doc json, at point);
CREATE CONTINUOUS VIEW v AS SELECT count(*) FROM docs GROUP BY ROW(k, doc);
\set VERBOSITY terse
CREATE CONTINUOUS VIEW v AS SELECT count(DISTINCT (k, (k, at))) FROM docs;
CREATE CONTINUOUS VIEW v AS SELECT k FROM docs ORDER BY ARRAY[(k, doc)] LIMIT 1;
CREATE CONTINUOUS VIEW v AS WITH pairs AS (SELECT (k, doc) AS pair FROM docs)
  SELECT count(*) OVER (PARTITION BY pair) FROM pairs;
CREATE CONTINUOUS VIEW v AS SELECT count(*) FROM (SELECT k, doc FROM docs) d GROUP BY d;
CREATE CONTINUOUS VIEW v AS SELECT count(*)
  FROM (SELECT (k, doc) AS pair FROM docs) a JOIN (SELECT (k, doc) AS pair FROM docs) b USING (pair);
\set VERBOSITY default
CALL oracle.view('comparable', 'SELECT max(to_json((k, doc))::text) FROM docs GROUP BY (k, doc::jsonb)');
CALL oracle.send('docs', $$VALUES (1, '1'::json, NULL::point), (1, '2', NULL)$$);
SELECT * FROM oracle.check();

-- A key that is a subquery or a constant is NULL in the total just where PostgreSQL makes it so.
CREATE TABLE five AS SELECT 5 AS n;
CALL oracle.view('subquery_key', $$SELECT (TABLE five) AS a, (TABLE five) + 1 AS b, count(*)
  FROM docs GROUP BY ROLLUP (1)$$);
CALL oracle.view('subquery_having', $$SELECT (TABLE five) AS a, GROUPING((TABLE five)), count(*)
  FROM docs GROUP BY ROLLUP (1) HAVING (TABLE five) IS NOT NULL$$);
CALL oracle.view('constant_key', $$SELECT 'x'::varchar(3) || 'y' AS a, 'x'::varchar(3) || 'y' AS b,
  EXISTS (TABLE five) AS c, NOT EXISTS (TABLE five) AS d, count(*) FROM docs GROUP BY CUBE (1, 3)$$);
SELECT view, verdict FROM oracle.check();

-- A text search configuration that is gone holds up only the views that use it.
CREATE TEXT SEARCH CONFIGURATION ours (COPY = english);
SET default_text_search_config = 'public.ours';
CREATE STREAM notes (body text);
CREATE CONTINUOUS VIEW counted AS SELECT count(*) FROM notes;
CREATE CONTINUOUS VIEW stemmed AS SELECT to_tsvector(body) FROM notes;
RESET default_text_search_config;
DROP TEXT SEARCH CONFIGURATION ours;
INSERT INTO notes VALUES ('running waters');
SELECT weir.flush('counted');
TABLE counted;
SELECT weir.flush('stemmed');
CREATE TEXT SEARCH CONFIGURATION ours (COPY = english);
CALL oracle.await('EXISTS (TABLE stemmed)');
TABLE stemmed;
SELECT count(*) FROM weir.rejects;
