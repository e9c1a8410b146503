\i test/setup.sql
-- JSON as producers send it gives the clean result, or a message that names the cause.
CREATE STREAM visits (user_id int, page_url text, userid int);

-- The key that is most like the name wins, in text and in jsonb.  "userid" is left to its own column.
CREATE TABLE spellings (n serial, object text);
INSERT INTO spellings (object) VALUES
  ('{"user-id": 1, "pageURL": "/a"}'), ('{"userid": 2}'), ('{"user-id": 0, "USER_ID": 3}'),
  ('{"User_id": 0, "user_id": 4, "user_id": 5, "Page-Url": "/b", "PageUrl": "/c"}');
SELECT sum(weir.send('visits', object)) FROM spellings;
SELECT sum(weir.send('visits', object::jsonb)) FROM spellings;
TABLE visits;

-- Values on lines of their own, whatever the line ends; two on one line are a mistake.
CREATE STREAM s (id int, note text);
SELECT weir.send('s', E'\uFEFF{"id": 1}\r\n\r\n[{"id": 2},\n {"id": 3}]\n{\n  "id": 4\n}\n\n');
SELECT weir.send('s', '{"id": 5} {"id": 6}');
SELECT weir.send('s', E'{"id": 5}\n\n{"id": 6,}');
SELECT weir.send('s', E'{"id": 5}\n7');
SELECT weir.send('s', E' \n');
SELECT array_agg(id) FROM s;

-- An envelope is written, but not in silence: once a statement.  An empty object means defaults.
SELECT weir.send('s', '[{"payload": {"id": 5}, "op": "c"}, {"id": 6}, {"payload": 1, "v": 2}]');
SELECT sum(weir.send('s', jsonb_build_object('key' || i, i))) FROM generate_series(1, 30) i;
SELECT weir.send('s', '{}');
CREATE STREAM timed (at timestamptz) WITH (time = 'at');
SELECT weir.send('timed', '{"schema": {}, "payload": {"at": "2025-03-04"}}');

-- Times and bytes.
CREATE STREAM t (at timestamptz OPTIONS (epoch 'ns'), day date OPTIONS (epoch 'D'),
                 took interval OPTIONS (epoch 'ms'), stay interval OPTIONS (epoch 'd'),
                 body bytea OPTIONS (encoding 'Base64'), plain timestamptz, born date);
\set object '{"at": 1709510400123456789, "day": 19786, "took": 5400000, "stay": 2.5, "body": "aGk=", "born": 20240304}'
SELECT weir.send('t', :'object'::text), weir.send('t', :'object'::jsonb);
SELECT weir.send('t', '{"at": "-1000", "day": "2024-03-04", "took": "-90000", "stay": "1 week", "born": "20240304"}');
TABLE t;
\set VERBOSITY terse
SELECT weir.send('t', '{"plain": "1741080412"}');
SELECT weir.send('t', '{"plain": " 1741080412.5"}');
SELECT weir.send('t', '{"born": 1741080412}');
SELECT weir.send('t', '{"day": 999999999999999999}');
SELECT weir.send('t', '{"took": 1e30}');
SELECT weir.send('t', '{"body": "a-k="}');
SELECT weir.send('t', '{"body": 12}');
CREATE STREAM u (body text OPTIONS (encoding 'base64'));
CREATE STREAM u (body bytea OPTIONS (encoding 'rot13'));
\set VERBOSITY default

-- The calls of one statement share batches, and keep their order among other writes.
CREATE STREAM ordered (id int);
CREATE FUNCTION write_and_count(n int) RETURNS bigint LANGUAGE plpgsql AS $$
BEGIN
  INSERT INTO ordered VALUES (n);
  RETURN (SELECT count(*) FROM ordered);
END $$;
SELECT weir.send('ordered', jsonb_build_object('id', i)), write_and_count(-i) FROM generate_series(1, 3) i;
BEGIN;
DECLARE sending CURSOR FOR SELECT weir.send('ordered', jsonb_build_object('id', i)) FROM generate_series(4, 9) i;
FETCH 2 FROM sending;
SAVEPOINT undone;
FETCH 1 FROM sending;
ROLLBACK TO undone;
COMMIT;
SELECT sum(weir.send('ordered', jsonb_build_object('id', 1 / (3 - i)))) FROM generate_series(1, 3) i;
SELECT array_agg(id) FROM ordered;

-- Each call is a statement to triggers.
CREATE FUNCTION say() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE NOTICE ''fired''; RETURN NULL; END';
CREATE TRIGGER say AFTER INSERT ON ordered EXECUTE FUNCTION say();
SELECT sum(weir.send('ordered', jsonb_build_object('id', i))) FROM generate_series(1, 2) i;

-- In a source, one bad element or line takes no other.
CREATE STREAM heard (id int, note text);
SELECT weir.listen('heard', 'heard') > 0 AS added;
NOTIFY heard, '[{"id": 1}, {"id": 2, "note": "a\u0000"}, [{"id": 0}], {"id": 3}]';
NOTIFY heard, E'{"id": 4}\r\n{"id": 5\r\n{"id": 6}\r\nnonsense\r\n[{"id": "x"}, {"id": 7}]\r\n';
NOTIFY heard, E'{\n  "inner":\n    {"id": 0}\n  oops\n}\n{"id": 8}';
NOTIFY heard, '[{"data": {"id": 0}}, {"id": 9}]';
CALL oracle.await('EXISTS (SELECT FROM heard WHERE id = 9)');
SELECT array_agg(id) FROM heard;
SELECT event, message FROM weir.rejects ORDER BY event::text COLLATE "C";
SELECT events, unmatched FROM weir.sources;
