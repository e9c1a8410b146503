\i test/setup.sql
SET client_min_messages = warning;
CREATE VIEW logged AS
	SELECT relation, columns FROM weir_internal.logs WHERE reader < 0 ORDER BY relation::text, 2;

-- All views of a table share one log and one pair of triggers, for the columns that any reads.
CREATE TABLE stock (id int PRIMARY KEY, qty int, price int, note text,
	worth int GENERATED ALWAYS AS (qty * price) STORED);
INSERT INTO stock SELECT i, i, 10, 'new' FROM generate_series(1, 3000) i;
CALL oracle.view('pieces', 'SELECT sum(qty) FROM stock');
CALL oracle.view('worth', 'SELECT id % 3 AS k, sum(worth) FROM stock GROUP BY 1');
CALL oracle.view('lines', 'SELECT count(*) FROM stock');
TABLE logged;
SELECT count(*) AS triggers FROM pg_trigger WHERE tgrelid = 'stock'::regclass;
SELECT * FROM weir.edges ORDER BY downstream::text;
SELECT * FROM oracle.check();

-- An UPDATE of other columns logs nothing, and queues no trigger event.
CREATE FUNCTION queued() RETURNS bool LANGUAGE sql AS $$
	SELECT EXISTS (SELECT FROM pg_backend_memory_contexts
				   WHERE name = 'AfterTriggerEvents' AND used_bytes > 4096) $$;
WITH changed AS (UPDATE stock SET note = 'old' RETURNING id)
SELECT count(*), CASE WHEN count(*) > 0 THEN queued() END AS queued FROM changed;
SELECT weir.flush();
SELECT events FROM weir_internal.logs;

-- Columns that the statement does not name may change all the same.
UPDATE stock SET price = 11 WHERE id <= 100;
CREATE FUNCTION restock() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.qty = 500; RETURN NEW; END';
CREATE TRIGGER zz BEFORE UPDATE OF note ON stock FOR EACH ROW EXECUTE FUNCTION restock();
UPDATE stock SET note = 'ordered' WHERE id < 10;
INSERT INTO stock VALUES (20), (5000) ON CONFLICT (id) DO UPDATE SET note = 'again';
MERGE INTO stock USING (VALUES (30)) v (id) ON stock.id = v.id WHEN MATCHED THEN UPDATE SET note = '';
DROP TRIGGER zz ON stock;
SELECT * FROM oracle.check();

-- A view is not shown the updates that are there for another, nor that one's columns.
CREATE CONTINUOUS VIEW shares AS SELECT id, 100 / price AS share FROM stock WHERE id = 1;
CREATE CONTINUOUS VIEW stamps AS SELECT count(*), max(length(note)) FROM stock;
SELECT weir.flush();
UPDATE stock SET qty = qty + 1;
UPDATE stock SET price = 0 WHERE id = 1;
SELECT weir.flush();
SELECT max(substring(line FROM 'rows in (\d+)')::int) AS rows_seen FROM weir.explain('stamps') line;
SELECT reason, event FROM weir.rejects;
DROP CONTINUOUS VIEW shares, stamps;

-- A paused view holds up no other, and loses nothing while columns come and go.
SELECT weir.pause('worth');
UPDATE stock SET qty = 1 WHERE id % 7 = 0;
CALL oracle.view('notes', 'SELECT note, count(*) FROM stock GROUP BY note');
UPDATE stock SET note = 'sold', qty = 0 WHERE id % 5 = 0;
SELECT * FROM oracle.check('notes');
DROP CONTINUOUS VIEW notes;
DROP VIEW twin.notes;
ALTER TABLE stock ALTER note TYPE int USING length(note);
CALL oracle.view('notes', 'SELECT note, count(*) FROM stock GROUP BY note');
UPDATE stock SET note = 0, qty = 2 WHERE id % 11 = 0;
TABLE logged;
SELECT weir.resume('worth');
SELECT * FROM oracle.check();

-- The same within a transaction, part of which is rolled back.
CREATE TABLE parcels (id int, label text, weight numeric, sent date);
CALL oracle.view('parcel_count', 'SELECT count(*), sum(id) FROM parcels');
BEGIN;
INSERT INTO parcels VALUES (1, 'one', 1.5, '2030-01-01');
SAVEPOINT s;
CREATE CONTINUOUS VIEW labels AS SELECT label FROM parcels;
INSERT INTO parcels VALUES (2, 'two', 2.5, '2030-01-02');
ROLLBACK TO s;
CREATE CONTINUOUS VIEW weights AS SELECT weight FROM parcels;
UPDATE parcels SET id = 3;
DROP CONTINUOUS VIEW weights;
CALL oracle.view('days', 'SELECT sent FROM parcels');
INSERT INTO parcels VALUES (4, 'four', 4.5, '2030-01-04');
DELETE FROM parcels WHERE id = 3;
COMMIT;
SELECT * FROM oracle.check();

-- A new query gets a column's past too, although another view has had it logged only lately.
SELECT weir.pause('parcel_count');
INSERT INTO parcels VALUES (5, 'five', 5.5, '2030-01-05');
CALL oracle.view('weighed', 'SELECT sum(weight) FROM parcels');
CALL oracle.replace('parcel_count', 'SELECT count(*), sum(id), max(weight) FROM parcels');
SELECT weir.resume('parcel_count');
SELECT weir.flush();
TABLE parcel_count;

-- Small changes to several tables are stored together, and rows routed to partitions count too.
CREATE TABLE moves (id int PRIMARY KEY, n int, memo text) PARTITION BY HASH (id);
CREATE TABLE moves_0 PARTITION OF moves FOR VALUES WITH (MODULUS 2, REMAINDER 0);
CREATE TABLE moves_1 PARTITION OF moves FOR VALUES WITH (MODULUS 2, REMAINDER 1);
CALL oracle.view('moved', 'SELECT id, n FROM moves');
CALL oracle.view('moved_0', 'SELECT sum(n) FROM moves_0');
CALL oracle.view('both', 'SELECT id, n, qty FROM moves JOIN stock USING (id)');
BEGIN;
INSERT INTO moves SELECT i, i FROM generate_series(1, 6) i;
UPDATE moves SET id = id + 10 WHERE id > 3;
INSERT INTO moves VALUES (1), (7) ON CONFLICT (id) DO UPDATE SET n = -1;
UPDATE stock SET qty = -1 WHERE id = 1;
DELETE FROM parcels WHERE id = 4;
COMMIT;
SELECT * FROM oracle.check();

-- Updates that cannot concern a view still fire the user's triggers, and hide no other action.
CREATE TABLE memos (id int);
CREATE FUNCTION remember() RETURNS trigger LANGUAGE plpgsql AS
	'BEGIN INSERT INTO memos VALUES (NEW.id); RETURN NULL; END';
CREATE TRIGGER zz AFTER UPDATE ON moves_1 FOR EACH ROW EXECUTE FUNCTION remember();
UPDATE moves SET memo = 'seen';
SELECT count(*) = (SELECT count(*) FROM moves_1) AS all_fired FROM memos;
MERGE INTO moves USING generate_series(1, 15) i ON id = i
	WHEN MATCHED AND i < 14 THEN UPDATE SET memo = 'early'
	WHEN MATCHED THEN UPDATE SET n = 0;
MERGE INTO moves USING generate_series(1, 20) i ON id = i
	WHEN MATCHED AND i < 14 THEN UPDATE SET memo = 'late'
	WHEN MATCHED THEN DELETE
	WHEN NOT MATCHED THEN INSERT VALUES (i, i);
SELECT * FROM oracle.check('moved');

-- The log goes with the last view.
DROP TABLE moves, parcels CASCADE;
DROP CONTINUOUS VIEW pieces, worth, notes;
TABLE logged;
DROP CONTINUOUS VIEW lines;
SELECT (SELECT count(*) FROM logged) AS logs,
	   (SELECT count(*) FROM weir_internal.followers) AS followers,
	   (SELECT count(*) FROM pg_trigger WHERE tgrelid = 'stock'::regclass) AS triggers;
