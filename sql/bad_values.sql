\i test/setup.sql
-- hstore, like PostGIS, reports a malformed value as an internal error.  It costs one event.
CREATE EXTENSION hstore;
CREATE EXTENSION file_fdw;
CREATE SERVER files FOREIGN DATA WRAPPER file_fdw;
CREATE STREAM tagged (id int, tags hstore, more hstore[], raw text,
                      parsed hstore GENERATED ALWAYS AS (raw::hstore) STORED);
CREATE TABLE polled AS SELECT * FROM (VALUES (11, 'a=>1'), (12, 'a=>'), (13, 'b=>2')) v (id, tags);
CREATE FOREIGN TABLE piped (id int, tags hstore) SERVER files
  OPTIONS (program 'printf "21,a=>1\n22,a=>\n23,b=>2\n"', format 'csv');
SELECT weir.listen('tagged', 'tags') > 0, weir.poll('tagged', 'polled', 'id') > 0,
       weir.poll('tagged', 'piped') > 0;
NOTIFY tags, '[{"id": 1, "tags": "a=>1"}, {"id": 2, "tags": "a=>"}, {"id": 3, "more": ["a=>"]}]';
NOTIFY tags, '[{"id": 4, "raw": "a=>"}, {"id": 5, "raw": "b=>2"}]';
SELECT weir.flush();
SELECT id, tags, parsed FROM tagged ORDER BY id;
SELECT event FROM weir.rejects ORDER BY event::text COLLATE "C";

-- The same in a view: in a cast, a lookup, an aggregate and a function, which may still catch it.
CREATE STREAM raw (id int, tags text);
CREATE FUNCTION careful(tags text) RETURNS hstore LANGUAGE plpgsql AS
  $$ BEGIN RETURN tags::hstore; EXCEPTION WHEN internal_error OR syntax_error THEN RETURN ''; END $$;
CREATE FUNCTION careless(tags text) RETURNS hstore LANGUAGE plpgsql AS $$ BEGIN RETURN tags::hstore; END $$;
CREATE CONTINUOUS VIEW casts AS SELECT count(tags::hstore -> 'a') FROM raw;
CREATE CONTINUOUS VIEW looks AS SELECT count(*) FROM raw JOIN polled p ON raw.tags::hstore ? 'a' AND p.id = 11;
CREATE CONTINUOUS VIEW calls AS SELECT count(careless(tags)) FROM raw;
CREATE CONTINUOUS VIEW catches AS SELECT count(careful(tags)) FROM raw;
INSERT INTO raw VALUES (1, 'a=>1'), (2, 'a=>'), (3, 'a=>3');
SELECT weir.flush();
SELECT * FROM casts, looks, calls, catches;
SELECT relation, event FROM weir.rejects WHERE relation <> 'tagged'::regclass ORDER BY 1;

-- Any other internal error is no event's fault.
CREATE FUNCTION broken(id int) RETURNS int LANGUAGE plpgsql AS
  $$ BEGIN RAISE 'out of order' USING ERRCODE = 'internal_error'; END $$;
CREATE CONTINUOUS VIEW waits AS SELECT broken(id) FROM raw;
CALL oracle.await('EXISTS (SELECT FROM weir.views WHERE error IS NOT NULL)');
SELECT status, rejected FROM weir.views WHERE view = 'waits'::regclass;
DROP TABLE waits;

-- A constraint behind a stream's trigger rejects the event that breaks it, deferred or not.
CREATE TABLE customers AS SELECT generate_series(1, 3) AS id;
ALTER TABLE customers ADD PRIMARY KEY (id);
CREATE TABLE ledger (id int UNIQUE, customer int REFERENCES customers DEFERRABLE INITIALLY DEFERRED);
CREATE STREAM orders (id int, customer int);
CREATE FUNCTION book() RETURNS trigger LANGUAGE plpgsql AS
  $$ BEGIN INSERT INTO ledger VALUES (NEW.id, NEW.customer); RETURN NEW; END $$;
CREATE TRIGGER book AFTER INSERT ON orders FOR EACH ROW EXECUTE FUNCTION book();
CREATE TABLE placed AS SELECT * FROM (VALUES (11, 1), (12, 99), (13, 3)) v (id, customer);
SELECT weir.listen('orders', 'orders') > 0, weir.poll('orders', 'placed', 'id') > 0;
NOTIFY orders, '[{"id": 1, "customer": 1}, {"id": 2, "customer": 99}, {"id": 1, "customer": 2}, {"id": 3, "customer": 3}]';
SELECT weir.flush();
SELECT * FROM orders FULL JOIN ledger USING (id) ORDER BY id;
SELECT event FROM weir.rejects WHERE relation = 'orders'::regclass ORDER BY event -> 'id';
