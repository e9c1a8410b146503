\i test/setup.sql
-- Triggers that fire after Weir's, and write to the table that is being truncated.
CREATE TABLE items (id int, n int) PARTITION BY LIST (id);
CREATE TABLE one PARTITION OF items FOR VALUES IN (1);
CREATE TABLE rest PARTITION OF items DEFAULT;
CREATE FUNCTION run() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN EXECUTE TG_ARGV[0]; RETURN NULL; END';
CREATE TRIGGER zz BEFORE TRUNCATE ON one EXECUTE FUNCTION run('DELETE FROM items WHERE n < 3');
CREATE TRIGGER zz BEFORE TRUNCATE ON rest
	EXECUTE FUNCTION run('INSERT INTO items VALUES (1, 50), (2, 50); UPDATE items SET n = n + 1');
CREATE TRIGGER aa AFTER TRUNCATE ON rest EXECUTE FUNCTION run('INSERT INTO items VALUES (3, 100)');
CREATE PROCEDURE refill() LANGUAGE sql AS 'INSERT INTO items VALUES (1, 1), (1, 5), (2, 2), (2, 6)';
CALL refill();
CALL oracle.view('summed', 'SELECT id, count(*), sum(n) FROM items GROUP BY id');
TRUNCATE items;
SELECT * FROM oracle.check();
TABLE summed;

-- Again in one transaction, which truncates in place.
BEGIN;
CALL refill();
TRUNCATE items;
CALL refill();
TRUNCATE items;
CALL refill();
UPDATE items SET id = 3 - id WHERE n > 4;
COMMIT;
SELECT * FROM oracle.check();

-- A truncation that is rolled back leaves changes to be recorded as usual.
BEGIN;
SAVEPOINT s;
TRUNCATE items;
ROLLBACK TO s;
DELETE FROM items WHERE n = 1;
COMMIT;
SELECT * FROM oracle.check();

-- A truncated partition that leaves, comes back or is dropped.
BEGIN;
TRUNCATE one;
CALL refill();
SAVEPOINT s;
ALTER TABLE items DETACH PARTITION one;
ROLLBACK TO s;
COMMIT;
SELECT * FROM oracle.check();
BEGIN;
TRUNCATE one;
CALL refill();
ALTER TABLE items DETACH PARTITION one;
ALTER TABLE items ATTACH PARTITION one FOR VALUES IN (1);
CALL refill();
COMMIT;
SELECT * FROM oracle.check();
BEGIN;
TRUNCATE one;
CALL refill();
DROP TABLE one;
COMMIT;
SELECT * FROM oracle.check();
SET client_min_messages = warning;
DROP TABLE items CASCADE;

-- A view that shows the names of columns cannot go on once one is renamed.
CREATE TYPE size AS (width int);
CREATE TABLE parts (a int, s size);
INSERT INTO parts VALUES (1, ROW(1)), (2, ROW(2));
CREATE VIEW plain AS SELECT p FROM parts p;
CREATE CONTINUOUS VIEW whole AS SELECT to_jsonb(p) FROM parts p;
CREATE CONTINUOUS VIEW through AS SELECT row_to_json(v)::text FROM (SELECT p, 1 FROM plain) v;
CREATE CONTINUOUS VIEW sizes AS SELECT jsonb_build_object('s', s) FROM parts;
CREATE CONTINUOUS VIEW nameless AS SELECT p::text, to_jsonb(a) AS a, to_jsonb((s).width) FROM parts p;
SELECT weir.flush();
ALTER TABLE parts RENAME a TO b;
DELETE FROM parts WHERE b = 1;
SELECT view, status, error FROM weir.views ORDER BY view::text;
SELECT weir.rebuild('whole');
SELECT weir.flush('whole');
TABLE whole;
DROP TABLE whole;
ALTER TABLE parts RENAME b TO a;
SELECT weir.resume('through');
SELECT weir.flush();
TABLE through;
TABLE nameless;
ALTER TYPE size RENAME ATTRIBUTE width TO breadth;
DROP TABLE parts CASCADE;

-- Nor can one that reads whole rows once there is a column more.  Others are not affected.
CREATE TABLE bins (k int, v int) PARTITION BY LIST (k);
CREATE TABLE bin1 PARTITION OF bins FOR VALUES IN (1);
INSERT INTO bins VALUES (1, 1), (1, 2);
CREATE CONTINUOUS VIEW of_all AS SELECT b::text FROM bins b;
CREATE CONTINUOUS VIEW of_one AS SELECT to_jsonb(b) FROM bin1 b;
CREATE CONTINUOUS VIEW by_name AS SELECT * FROM bins;
SELECT weir.flush();
ALTER TABLE bins ADD y int DEFAULT 5, ADD z int;
DELETE FROM bins WHERE v = 1;
SELECT weir.rebuild('of_all'), weir.rebuild('of_one');
SELECT weir.flush();
SELECT * FROM of_all, of_one, by_name;
DROP TABLE bins CASCADE;

-- Events are never withdrawn, so their view goes on.
CREATE STREAM events (a int);
CREATE CONTINUOUS VIEW payloads AS SELECT to_jsonb(e) FROM events e;
INSERT INTO events VALUES (1);
SELECT weir.flush();
ALTER STREAM events RENAME a TO b;
INSERT INTO events VALUES (2);
SELECT weir.flush();
TABLE payloads;

-- Weir's own tables take no triggers, since its writes would not fire them.
CREATE TRIGGER audit AFTER INSERT ON weir_internal.batches FOR EACH ROW EXECUTE FUNCTION run('');
