\i test/setup.sql
CREATE STREAM clicks (userid int, page text DEFAULT '/', "Page" text, price numeric(6,2), seen bool);

-- A literal, text, json and jsonb; one object or an array of them.
SELECT weir.send('clicks', '{"userid": 1, "other": "ignored"}');
SELECT weir.send('clicks', E'\r\n[{"userid": 2}, {"userid": 3, "page": null}]\r\n'::text);
SELECT weir.send('clicks', '{"userid": "4", "price": "1.5", "seen": "yes"}'::json);
SELECT weir.send('clicks', '{"userid": 5.0, "price": 2.005, "seen": false, "page": 7}'::jsonb);
SELECT weir.send('clicks', '[]');

-- The exact key comes first, and then any letter case.
SELECT weir.send('clicks', '{"USERID": 6, "Page": "upper", "page": "lower"}');
SELECT weir.send('clicks', '{"userId": 7, "PAGE": "either"}');
SELECT * FROM clicks ORDER BY userid;

-- An error names the key and the cause, and nothing of the call is written.
SELECT weir.send('clicks', '[{"userid": 8}, {"userid": "eight"}]');
SELECT weir.send('clicks', '{"userid": 8.5}');
SELECT weir.send('clicks', '{"userid": 3000000000}');
SELECT weir.send('clicks', '{"price": 12345}');
SELECT weir.send('clicks', '{"userid": {"id": 8}}');
SELECT weir.send('clicks', '"text"');
SELECT weir.send('clicks', '[[{"userid": 8}]]');
\set VERBOSITY terse
SELECT weir.send('clicks', '{userid: 8}');
SELECT weir.send('clicks', '{"deep": ' || repeat('[', 1000000));
SELECT weir.send('pg_class', '{}');
\set VERBOSITY default
SELECT count(*) FROM clicks;

-- Paths, and times given as numbers.
CREATE STREAM quakes (
  at timestamptz OPTIONS (json '$.properties.time', epoch 'ms'),
  day date OPTIONS (epoch 's'),
  exact timestamp(3) OPTIONS (epoch 'us'),
  mag numeric OPTIONS (json '$.properties.mag') DEFAULT 0,
  stations text[] OPTIONS (json '$.reports[*].station'),
  doc jsonb OPTIONS (json '$.properties'),
  plain timestamptz
) WITH (time = 'at');
SELECT weir.send('quakes', '[
  {"properties": {"time": 1500000000123, "mag": 4.5}, "day": 1500000000, "exact": 1500000000123999,
   "reports": [{"station": "a"}, {"station": "b"}]},
  {"properties": {"time": "1500000001000"}, "day": -1, "reports": [{"station": "c"}]},
  {"properties": {"time": "2017-07-14T04:40:02+02:00", "mag": null}, "plain": "July 14, 2017"}]');
SELECT * FROM quakes ORDER BY at;
SELECT weir.send('quakes', '{"properties": {"time": 1e30}}');
SELECT weir.send('quakes', '{"properties": [{"time": 1}, {"time": 2}]}');
SELECT weir.send('quakes', '{"properties": {"time": 1}, "plain": 1500000000}');
\set VERBOSITY terse
SELECT weir.send('quakes', '{}');

-- A byte order mark is passed over, and options may be named in any letter case.
CREATE STREAM saved (at timestamptz OPTIONS ("EPOCH" 's'), n int OPTIONS ("Json" '$.count'));
SELECT weir.send('saved', E'\uFEFF{"at": 1500000000, "count": 1}');
TABLE saved;

-- Arrays, composites and domains.
CREATE DOMAIN positive AS int NOT NULL CHECK (VALUE > 0);
CREATE TYPE place AS (lat float8, floor positive, tags varchar(3)[]);
CREATE STREAM shapes (grid int[], here place, path place[], raw json, list jsonb[]);
SELECT weir.send('shapes', '[
  {"grid": [[1, "2"], [null, 4]], "here": {"LAT": 1.5, "floor": 2, "tags": ["a"]}, "raw": "text"},
  {"grid": "{5}", "path": [{"floor": 1}, null], "raw": {"a": [1]}, "list": [[1], {"b": 2}]}]');
SELECT * FROM shapes ORDER BY grid;
SELECT weir.send('shapes', '{"grid": [[1], [2, 3]]}');
SELECT weir.send('shapes', '{"grid": [1, [2]]}');
SELECT weir.send('shapes', '{"grid": {}}');
SELECT weir.send('shapes', '{"here": {"floor": 0}}');
SELECT weir.send('shapes', '{"here": {"lat": 0}}');
SELECT weir.send('shapes', '{"here": {"floor": 1, "tags": ["long"]}}');

-- Constraints, generated columns, triggers and privileges are those of INSERT.
CREATE STREAM orders (id int NOT NULL CHECK (id < 100), twice int GENERATED ALWAYS AS (id * 2) STORED);
CREATE FUNCTION skip_odd() RETURNS trigger LANGUAGE plpgsql
  AS 'BEGIN RETURN CASE WHEN NEW.id % 2 = 1 THEN NULL ELSE NEW END; END';
CREATE TRIGGER skip_odd BEFORE INSERT ON orders FOR EACH ROW EXECUTE FUNCTION skip_odd();
SELECT weir.send('orders', '[{"id": 1}, {"id": 2, "twice": "ignored"}]');
SELECT weir.send('orders', '{"id": 100}');
SELECT weir.send('orders', '{}');
CREATE ROLE regress_sender;
SET ROLE regress_sender;
SELECT weir.send('orders', '{"id": 4}');
RESET ROLE;
GRANT INSERT ON orders TO regress_sender;
SET ROLE regress_sender;
SELECT weir.send('orders', '{"id": 6}');
RESET ROLE;
BEGIN READ ONLY;
SELECT weir.send('orders', '{"id": 8}');
ROLLBACK;
SELECT * FROM orders ORDER BY id;

-- Many events give what jsonb_populate_recordset gives.
CREATE STREAM mixed (n bigint, x float8, word text, at timestamptz, numbers int[]);
CREATE TABLE payload AS
  SELECT jsonb_agg(jsonb_build_object('n', i, 'x', i / 7.0, 'word', nullif(i % 5, 0) || 'é',
    'at', timestamptz '2024-01-01' + i * interval '1.5 s', 'numbers', ARRAY[i, -i])) AS events
  FROM generate_series(1, 10000) i;
SELECT weir.send('mixed', events) FROM payload;
SELECT oracle.difference('TABLE mixed',
  'SELECT r.* FROM payload, jsonb_populate_recordset(NULL::mixed, events) r');
