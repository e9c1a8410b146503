\i test/setup.sql
-- A step whose changes outgrow memory nets them on disk.  Rows of 20 kB get there with a few
-- thousand.
CREATE FUNCTION wide(n int) RETURNS text LANGUAGE sql IMMUTABLE RETURN repeat(md5(n::text), 640);
CREATE TABLE orders AS SELECT generate_series(1, 2500) AS id, 0 AS version;
CREATE TABLE lines AS SELECT generate_series(2490, 1, -1) AS order_id;
CREATE TABLE told (n serial, id int, weight int);

-- Only the last ten orders have no lines, though every order is read before its line.
CREATE CONTINUOUS VIEW orphans WITH (sink = 'told') AS
	SELECT id, wide(id) FROM orders WHERE NOT EXISTS (SELECT FROM lines WHERE order_id = id);
SELECT weir.flush();
SELECT weight, count(*), min(id), max(id) FROM told GROUP BY 1;
DROP CONTINUOUS VIEW orphans;

-- Rows that only come keep their order.
TRUNCATE told RESTART IDENTITY;
CREATE CONTINUOUS VIEW copied WITH (sink = 'told') AS SELECT id, wide(id + version) FROM orders;
CREATE UNIQUE INDEX ON copied (id);
SELECT weir.flush();
SELECT count(*), bool_and(n = id) AS in_order FROM told;

-- A row that went is still followed by its successor, and all deletions precede the insertions.
CREATE TABLE told_of_groups (n serial, id int, weight int);
CREATE CONTINUOUS VIEW grouped WITH (sink = 'told_of_groups') AS
	SELECT id, wide(id + max(version)) FROM orders GROUP BY id;
SELECT weir.flush();
TRUNCATE told, told_of_groups RESTART IDENTITY;
BEGIN;
UPDATE orders SET version = 1;
UPDATE orders SET version = CASE WHEN id <= 500 THEN 0 ELSE 2 END;
COMMIT;
SELECT weir.flush();
SELECT weight, count(*), min(id) FROM told GROUP BY 1 ORDER BY 1;
SELECT count(*) AS updates FROM told_of_groups went JOIN told_of_groups came
	ON came.id = went.id AND came.n = went.n + 1 AND went.weight = -1 AND came.weight = 1;
SELECT oracle.difference('TABLE copied', 'SELECT id, wide(id + version) FROM orders') AS copied,
	   oracle.difference('TABLE grouped', 'SELECT id, wide(id + version) FROM orders') AS grouped;

-- Rows that only come keep their places among those that are netted.
DROP CONTINUOUS VIEW copied;
TRUNCATE told_of_groups RESTART IDENTITY;
BEGIN;
INSERT INTO orders SELECT generate_series(2501, 3500), 0;
UPDATE orders SET version = 3 WHERE id = 7;
INSERT INTO orders SELECT generate_series(3501, 4500), 0;
DELETE FROM orders WHERE id = 8;
COMMIT;
SELECT weir.flush();
SELECT n, id, weight FROM told_of_groups WHERE id IN (7, 8, 2501, 3500, 3501, 4500) ORDER BY n;
SELECT oracle.difference('TABLE grouped', 'SELECT id, wide(id + version) FROM orders') AS grouped;
