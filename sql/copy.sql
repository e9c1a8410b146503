\i test/setup.sql
-- COPY into a stream agrees with COPY into a table on every input: rows, errors and line numbers.
CREATE SCHEMA plain;
CREATE FUNCTION new_pair(columns text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  SET LOCAL client_min_messages = warning;
  DROP FOREIGN TABLE IF EXISTS public.t;
  DROP TABLE IF EXISTS plain.t;
  EXECUTE format('CREATE FOREIGN TABLE public.t (%s) SERVER weir', columns);
  EXECUTE format('CREATE TABLE plain.t (%s)', columns);
END $$;

-- The count and a digest of the rows that a file gives, or its error.  Nothing is kept.
CREATE FUNCTION attempt(target text, tail text, clause text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
  copied bigint;
  digest text;
  detail text;
  context text;
BEGIN
  EXECUTE format('COPY %s %s FROM %L %s', target, tail,
                 current_setting('data_directory') || '/weir_copy_test', clause);
  GET DIAGNOSTICS copied = ROW_COUNT;
  EXECUTE format('SELECT md5(array_agg(t ORDER BY t)::text) FROM %s t', target) INTO digest;
  RAISE '% rows', copied USING DETAIL = coalesce(digest, '');
EXCEPTION WHEN OTHERS THEN
  GET STACKED DIAGNOSTICS detail = PG_EXCEPTION_DETAIL, context = PG_EXCEPTION_CONTEXT;
  RETURN concat_ws(' @ ', SQLERRM, substring(context FROM 'COPY t, ([^\n]*)')) ||
         E'\n' || SQLSTATE || detail;
END $$;

CREATE FUNCTION try(file bytea, clause text = '', columns text = '') RETURNS text
LANGUAGE plpgsql AS $$
DECLARE
  object oid := lo_from_bytea(0, file);
  ours text;
  theirs text;
BEGIN
  PERFORM lo_export(object, current_setting('data_directory') || '/weir_copy_test'),
          lo_unlink(object);
  ours := attempt('public.t', columns, clause);
  theirs := attempt('plain.t', columns, clause);
  RETURN CASE WHEN ours = theirs THEN split_part(ours, E'\n', 1)
              ELSE format('DIFFERENT for %s: %s, not %s', substr(file, 1, 999), ours, theirs) END;
END $$;
CREATE FUNCTION try(file text, clause text = '', columns text = '') RETURNS text
RETURN try(convert_to(file, 'UTF8'), clause, columns);
\pset format unaligned
\pset tuples_only on

-- Files as people save them.  The first line is always read by PostgreSQL, so each has several.
SELECT new_pair('at timestamptz, n int, note text');
SELECT name || ': ' || try(file, clause) FROM (VALUES
  ('clean', E'2024-01-01 00:00:00Z\t1\ta\n2024-01-01T00:00:01.5+01:30\t-2\t\n', ''),
  ('CRLF', E'2024-01-01\t1\ta\r\n2024-01-01 00:00:01\t2\tb\r\n\\N\t\\N\t\\N\r\n', ''),
  ('CR', E'2024-01-01\t1\ta\r2024-01-01 00:00:01\t2\tb\r', ''),
  ('mixed ends', E'2024-01-01\t1\ta\r\n2024-01-01\t2\tb\r\n2024-01-01\t3\tc\n', ''),
  ('no last end', E'2024-01-01\t1\ta\n2024-01-01\t2\tb\n2024-01-01\t3\tc', ''),
  ('blank line', E'2024-01-01\t1\ta\n2024-01-01\t2\tb\n\n', ''),
  ('escapes', E'2024-01-01\t1\ta\n2024-01-01\t2\tb\\tc\\\\\n2024-01-01\t\\063\t\\Nx\n', ''),
  ('end marker', E'2024-01-01\t1\ta\n2024-01-01\t2\tb\n\\.\nignored\n', ''),
  ('other dates', E'epoch\t1\ta\nJan 2 2024 3:04 PM\t2\tb\n01/02/2024\t3\tc\n', ''),
  ('bad date', E'epoch\t1\ta\nepoch\t2\tb\n2023-02-29 00:00:00\t3\tc\n', ''),
  ('bad number', E'epoch\t1\ta\nepoch\t2\tb\nepoch\t2147483648\tc\n', ''),
  ('extra field', E'epoch\t1\ta\nepoch\t2\tb\nepoch\tx\tc\td\n', ''),
  ('missing field', E'epoch\t1\ta\nepoch\t2\tb\nepoch\t3\n', ''),
  ('header', E'at,n,note\nepoch,1,a\nepoch,,\n"epoch","3",""\nepoch,x,d\n', 'CSV HEADER'),
  ('quotes', E'epoch,1,a\nepoch,2,"b,""c"""\nepoch,3,"d\ne"\nepoch,4,f"g"\n', 'CSV'),
  ('open quote', E'epoch,1,a\nepoch,2,b\nepoch,3,"c\n', 'CSV'),
  ('forced', E'epoch,1,a\nepoch,"",\n', '(FORMAT csv, FORCE_NULL (n), FORCE_NOT_NULL (note))'),
  ('own marker', E'epoch;1;a\nNA;NA;NAN\nepoch;3;"NA"\n', $$CSV DELIMITER ';' NULL 'NA'$$),
  ('odd delimiter', E'epoch-1-a\n2024-01-01-2-b\n', $$DELIMITER '-'$$),
  ('where', E'epoch\t1\ta\nepoch\t2\tb\nepoch\t3\tc\n', 'WHERE n > 1')
) files (name, file, clause);
SELECT try('epoch,1,a\012epoch,2,b\012epoch,3,\351\012'::bytea, $$CSV ENCODING 'LATIN1'$$);
SELECT try('epoch,1,a\012epoch,2,b\012epoch,3,\351xyz\012'::bytea, $$CSV ENCODING 'UTF8'$$);
SELECT try('epoch,1,a\012epoch,2,b\012epoch,3,c\000d\012'::bytea, $$CSV ENCODING 'UTF8'$$);

-- Defaults, constraints and domains.
CREATE DOMAIN required AS int NOT NULL;
SELECT new_pair($$a int NOT NULL CHECK (a < 10), b required DEFAULT 7, c varchar(3) DEFAULT 'x'$$);
SELECT try(file, 'CSV', columns) FROM (VALUES
  (E'1\n2\n3\n', '(a)'), (E'u,1\nvw   ,2\n', '(c, a)'), (E'u,1\nlong,2\n', '(c, a)'),
  (E'1\n2\n\n', '(a)'), (E'1,1,a\n2,2,b\n33,3,c\n', ''), (E'1,1,a\n2,2,b\n3,,c\n', ''),
  (E'1\n', '(z)')
) files (file, columns);

-- Every spelling that has a typed path, and its near misses, in a zone with summer time.
CREATE TABLE spellings (type text, value text);
INSERT INTO spellings
SELECT type, value FROM unnest('{int2, int4, int8, float8, bool}'::text[]) type, unnest(ARRAY[
  '0', '-0', '+1', '007', ' 1', '1 ', '-', '', '32767', '32768', '-32768', '-32769', '2147483647',
  '-2147483648', '2147483648', '999999999999999999', '-9223372036854775808', '18446744073709551617',
  '0.1', '-0.0', '1.', '.5', '1e3', '1.2.3', '123456789.012345', '0.1234567890123456789', 'NaN',
  't', 'f', 'true', 'tt', 'off', '1234567', '-98765432', '123456789', '1/2', '9:', '1é']) value
UNION ALL
SELECT type, day || clock
FROM unnest('{date, timestamp, timestamptz, timestamptz(2)}'::text[]) type,
  unnest(ARRAY['2024-03-31', '2024-10-27', '0001-01-01', '0000-01-01', '2023-02-29']) day,
  unnest(ARRAY['', ' 02:30:00', 'T23:59:59.999999Z', ' 23:59:60', ' 24:00:00', ' 01:02:03.1234567',
               ' 01:02:03.', ' 01:02:03.25-0330', ' 01:02:03+15:59', ' 01:02:03+16',
               ' 01:02:03+01:02:03', ' 01:02:03+1', ' 01:02:03+013', ' 01:02:03 BC']) clock;
-- Digits are read in another way near the input's end, so each is also tried with lines after it.
CREATE FUNCTION try_type(type text) RETURNS SETOF text LANGUAGE plpgsql AS $$
BEGIN
  PERFORM new_pair('v ' || type);
  RETURN QUERY SELECT try(E'\\N\n' || value || E'\n' || repeat(E'\\N\n', more))
               FROM spellings s, generate_series(0, 3, 3) more WHERE s.type = try_type.type;
END $$;
SET timezone = 'Europe/Oslo';
SET datestyle = 'ISO, DMY';
SELECT type, count(*) FILTER (WHERE result ~ '^[25] rows') AS taken, count(*) AS tried,
       min(result) FILTER (WHERE result LIKE 'DIFFERENT%')
FROM (SELECT DISTINCT type FROM spellings) types, try_type(type) result GROUP BY type ORDER BY type;

-- Text of every length up to and past a short header's, and each special byte at every place in it.
SELECT new_pair('a text, b text');
SELECT try(string_agg(format(E'%s,"%1$s"\n', left(repeat(md5(i::text), 5), i)), ''), 'CSV')
FROM generate_series(0, 140) i;
SELECT clause, count(*) FILTER (WHERE result = '3 rows') AS taken, count(*) AS tried,
       min(result) FILTER (WHERE result LIKE 'DIFFERENT%')
FROM (VALUES ($$DELIMITER ','$$, ''), ('CSV', ''), ($$CSV ESCAPE '~'$$, '"')) ways (clause, quote),
  unnest(ARRAY[',', '"', '~"', '\', E'\r', E'\n', 'é']) special, generate_series(0, 17) place,
  try(concat(E'a,b\n', quote, repeat('x', place), special, 'n', quote, E',b\na,', repeat('y', 20)),
      clause) result
GROUP BY clause ORDER BY clause;

-- Files of several buffers and batches in every format, whole and with one byte changed.
SELECT new_pair('a timestamptz, b int2, c text, d float8, e int8, f date, g bool, h varchar(9)');
CREATE TABLE sample AS
SELECT to_timestamp(1.7e9 + i * 977.123) a, nullif(oracle.pick(i, 1, 99) - 9, 0)::int2 b,
       (ARRAY['', 'plain', E'tab\t', 'a,"b"', NULL, repeat('long', i % 1100)])[1 + i % 97 % 6] c,
       oracle.pick(i, 2, 1000000) / 1000.0::float8 d, hashint8extended(i, 3) / i e,
       date '2024-01-01' + i / 50 f, i % 3 = 0 g, 'h' || i h
FROM generate_series(1, 4200) i;
CREATE FUNCTION dump(format text, nrows int) RETURNS bytea LANGUAGE plpgsql AS $$
BEGIN
  EXECUTE format('COPY (TABLE sample LIMIT %s) TO %L (FORMAT %s)', nrows,
                 current_setting('data_directory') || '/weir_copy_test', format);
  RETURN pg_read_binary_file('weir_copy_test');
END $$;
SELECT format, try(dump(format, 4200), '(FORMAT ' || format || ')')
FROM unnest('{text, csv, binary}'::text[]) format;
SELECT format, count(*) FILTER (WHERE result ~ '^\d+ rows') > 10 AS some_load,
       count(*) FILTER (WHERE result ~ 'line \d') > 10 AS some_fail,
       min(result) FILTER (WHERE result LIKE 'DIFFERENT%')
FROM unnest('{text, csv, binary}'::text[]) format, dump(format, 8) file, generate_series(1, 150) i,
  try(set_byte(file, 20 + oracle.pick(i, 4, length(file) - 20),
               get_byte('\000\011\012\015 "+,-.019:NTZ\\\377', oracle.pick(i, 5, 19))),
      '(FORMAT ' || format || ')') result
GROUP BY format ORDER BY format;
RESET timezone;

-- From the client; what only streams refuse; privileges; triggers.
CREATE STREAM clicks (at timestamptz, page text DEFAULT 'home', n bigint)
  WITH (time = 'at', position = 'n');
COPY clicks FROM STDIN (FORMAT csv);
2024-01-01 00:00:00,a,
2024-01-01 00:00:01,b,99
\.
COPY clicks (at, page) FROM STDIN (FORMAT csv);
2024-01-01 00:00:02,lost
,no time
\.
CREATE ROLE regress_loader;
GRANT INSERT (at) ON clicks TO regress_loader;
SET ROLE regress_loader;
COPY clicks (at) FROM STDIN;
2024-01-01 00:00:03
\.
\copy clicks (at, page) FROM /dev/null
\set VERBOSITY sqlstate
COPY clicks (at) FROM 'weir_copy_test';
RESET ROLE;
BEGIN READ ONLY;
\copy clicks FROM /dev/null
ROLLBACK;
CREATE FUNCTION shout() RETURNS trigger LANGUAGE plpgsql
AS $$ BEGIN NEW.page := upper(NEW.page); RETURN NEW; END $$;
CREATE TRIGGER shout BEFORE INSERT ON clicks FOR EACH ROW EXECUTE FUNCTION shout();
COPY clicks (at) FROM STDIN;
2024-01-01 00:00:04
\.
SELECT weir.flush();
SELECT * FROM clicks;
