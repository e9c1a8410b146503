\i test/setup.sql
-- Values of every kind come through the log and through state as they went in.
CREATE TYPE mood AS ENUM ('sad', 'ok', 'glad');
CREATE DOMAIN score AS int CHECK (VALUE >= 0);
CREATE TYPE part AS (gone int, mood mood, amount numeric, tags text[]);
ALTER TYPE part DROP ATTRIBUTE gone;
CREATE TYPE moods AS RANGE (subtype = mood, multirange_type_name = many_moods);
CREATE SCHEMA elsewhere;
CREATE TABLE elsewhere."Odd name" ();

-- Each type gets a stream.  Its values repeat, so that dictionaries are used, or come only once.
CREATE TABLE samples (type text, "values" text[]);
INSERT INTO samples VALUES
  ('bool', '{t, f}'), ('"char"', '{a, z}'), ('int2', '{-32768, 0, 32767}'),
  ('int8', '{-9223372036854775808, -1, 9223372036854775807}'), ('oid', '{1, 4294967295}'),
  ('float4', '{0, -0, NaN, -NaN, 1.5}'), ('float8', '{0, -0, NaN, -NaN, -Infinity}'),
  ('numeric', '{1, 1.0, 1.00, NaN, 1e100}'), ('money', '{1, -2}'),
  ('text', ARRAY['', 'a', repeat('x', 126), repeat('x', 127), repeat('long', 3000)]),
  ('text COLLATE blind', '{a, A, b}'), ('bpchar', '{a, "a ", b}'), ('name', '{a, b}'),
  ('bytea', ARRAY['\x', '\x00']), ('varbit', '{1, 10, 100}'),
  ('date', '{-infinity, 2024-01-01}'), ('timestamptz', '{-infinity, epoch, infinity}'),
  ('interval', '{1 day, 24 hours, 1 month, 30 days, 1 second}'), ('timetz', '{01:00+01, 00:00+00}'),
  ('uuid', '{00000000000000000000000000000001, ffffffffffffffffffffffffffffffff}'),
  ('inet', '{10.0.0.1, ::1}'), ('tid', '{"(1,2)", "(3,4)"}'),
  ('jsonb', ARRAY['{"a": 1}', '{"a": 1.0}', '[]']),
  ('tsvector', '{a b, b a, c}'), ('tsquery', '{a & b, c}'), ('int2vector', '{1 2, 3}'),
  ('numeric[]', ARRAY['{1, NULL}', '{1.0, NULL}', '[0:1]={1, NULL}', '{}']),
  ('numrange', ARRAY['[1,2)', '[1.0,2.0)', 'empty']),
  ('mood', '{sad, glad}'), ('score', '{0, 7}'), ('score[]', ARRAY['{1}', '{{1, 2}, {3, NULL}}']),
  ('mood[]', ARRAY['{}', '{ok, NULL}', '[-1:0]={ok, NULL}']),
  ('part', ARRAY['(ok,1,{a})', '(ok,1.0,{a})', '(,,)', '(sad,,)']),
  ('part[]', ARRAY['{"(ok,1,)", NULL}', '{"(ok,1.0,)", NULL}']),
  ('moods', ARRAY['[sad,ok)', '[sad,ok]', '(,glad]', 'empty', '(,)']),
  ('many_moods', ARRAY['{}', '{[sad,sad], [ok,)}']),
  ('regclass', ARRAY['pg_class', 'elsewhere."Odd name"']), ('regrole', '{-, 4000000000}'),
  ('regtype[]', ARRAY['{int, mood}', '{}']), ('regprocedure', '{abs(int), abs(int8)}'),
  ('regconfig', '{english, simple}');
DO $$
BEGIN
  CREATE COLLATION blind (provider = icu, locale = 'und-u-ks-level2', deterministic = false);
EXCEPTION WHEN feature_not_supported THEN -- a server without ICU
  CREATE COLLATION blind FROM "C";
  UPDATE samples SET "values" = '{a, b}' WHERE type = 'text COLLATE blind';
END $$;
CREATE VIEW numbered AS SELECT 't' || row_number() OVER () AS stream, * FROM samples;
CREATE PROCEDURE send_all(copies int) LANGUAGE plpgsql AS $$
DECLARE
  sample record;
BEGIN
  FOR sample IN TABLE numbered LOOP
    CALL oracle.send(sample.stream, format(
      'SELECT v::%s FROM generate_series(1, %s), unnest(%L::text[] || NULL::text) v',
      sample.type, copies, sample.values));
  END LOOP;
END $$;
DO $$
DECLARE
  sample record;
BEGIN
  FOR sample IN TABLE numbered LOOP
    EXECUTE format('CREATE FOREIGN TABLE %s (v %s) SERVER weir', sample.stream, sample.type);
    CALL oracle.view('by_' || sample.stream,
                     format('SELECT v, count(*) FROM %s GROUP BY v', sample.stream));
  END LOOP;
END $$;
CALL send_all(1);
SELECT weir.flush();
CALL send_all(20);
SELECT type, rows AS groups, verdict AS grouped,
       coalesce(oracle.difference(format('SELECT v::text COLLATE "C" FROM %s', stream),
                                  format('SELECT v::text COLLATE "C" FROM twin.%s', stream)),
                'same') AS logged
FROM numbered JOIN oracle.check() ON view = 'by_' || stream ORDER BY type COLLATE "C";

-- Keys of several columns, anonymous records as keys, and types that have no equality as values.
CREATE STREAM mixed (n int, word text, ratio float8, mood mood, doc json, at point);
CALL oracle.view('by_many', 'SELECT n % 3 AS n, word, ratio, mood, count(*) FROM mixed
                             GROUP BY 1, 2, 3, 4');
CALL oracle.view('by_record', 'SELECT to_jsonb(r) AS key, count(*)
                               FROM (SELECT ROW(mood, word) AS r FROM mixed) m GROUP BY r');
CALL oracle.view('latest', 'SELECT DISTINCT ON (mood) mood, doc::text, at[0] AS x FROM mixed
                            ORDER BY mood, n DESC');
CALL oracle.send('mixed', $$
  SELECT i, nullif('w' || oracle.pick(i, 1, 9), 'w0'), oracle.pick(i, 2, 3) / 2.0,
         (enum_range(NULL::mood))[oracle.pick(i, 3, 4)], json_build_object('i', i), point(i, i)
  FROM generate_series(1, 5000) i$$);
SELECT c.* FROM unnest('{by_many, by_record, latest}'::text[]) name, oracle.check(name) c;

-- Events follow a rename of the object that they refer to.
CREATE STREAM audit (source regclass);
INSERT INTO audit VALUES ('elsewhere."Odd name"');
BEGIN;
ALTER TABLE elsewhere."Odd name" RENAME TO renamed;
TABLE audit;
ROLLBACK;

-- A type may grow, and its attributes may be renamed, under stored values.
CREATE TYPE size AS ENUM ('small', 'large');
CREATE TYPE parcel AS (size size, weight int);
CREATE STREAM parcels (p parcel);
CREATE CONTINUOUS VIEW by_parcel AS SELECT p, count(*) FROM parcels GROUP BY p;
INSERT INTO parcels VALUES ('(large,9)');
SELECT weir.flush();
ALTER TYPE size ADD VALUE 'medium' BEFORE 'large';
ALTER TYPE parcel ADD ATTRIBUTE note text, ADD ATTRIBUTE fragile bool;
ALTER TYPE parcel RENAME ATTRIBUTE weight TO kg;
INSERT INTO parcels VALUES ('(large,9,,)'), ('(medium,5,hello,)');
SELECT weir.flush();
SELECT * FROM by_parcel ORDER BY p;

-- What would give stored values another meaning is refused.
ALTER TYPE size RENAME VALUE 'large' TO 'huge';
ALTER TYPE parcel DROP ATTRIBUTE kg;
DROP CONTINUOUS VIEW by_parcel;
-- Newer minor versions refuse this themselves, in their own words.
\set VERBOSITY sqlstate
ALTER TYPE parcel ALTER ATTRIBUTE kg TYPE text;
\set VERBOSITY terse
SET client_min_messages = warning;
DROP TYPE size CASCADE;
\set VERBOSITY default
ALTER STREAM parcels ADD COLUMN id int, DROP COLUMN p;
CREATE TABLE sizes (id int, size size);
CREATE CONTINUOUS VIEW by_size AS
  SELECT count(DISTINCT size) FROM parcels JOIN sizes USING (id);
ALTER TYPE size RENAME VALUE 'large' TO 'huge';
DROP CONTINUOUS VIEW by_size;
ALTER TYPE size RENAME VALUE 'large' TO 'huge';
ALTER TYPE parcel DROP ATTRIBUTE kg;

-- Of texts that are equal, a group shows one that its input still has.
CREATE TABLE towns (id int, name text COLLATE blind);
INSERT INTO towns VALUES (1, 'OSLO'), (2, 'Oslo'), (3, NULL), (4, 'Bergen');
CALL oracle.view('town_counts', 'SELECT name, count(*) FROM towns GROUP BY ROLLUP (name)');
CALL oracle.view('town_names', $$SELECT name FROM towns EXCEPT SELECT 'Bergen'$$);
CALL oracle.view('town_pairs', 'SELECT name FROM towns WHERE id = 4 INTERSECT SELECT unnest(ARRAY[name, upper(name)]) FROM towns');
SELECT weir.flush();
DELETE FROM towns WHERE id = 1;
SELECT weir.flush();
TABLE town_names ORDER BY 1;
TABLE town_pairs;
UPDATE towns SET name = 'oslo' WHERE id = 2;
SELECT weir.flush();
TABLE town_counts ORDER BY 1, 2;
