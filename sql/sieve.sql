\i test/setup.sql
-- A filter that cannot fail is applied while a stream's batches are decoded.
CREATE STREAM events (
    id int, ts timestamptz, amount int, region text, note text, sparse int, tag text,
    wide bigint, jumpy bigint, same smallint, place bigint, arrived timestamptz)
    WITH (time = 'ts', position = 'place', arrival = 'arrived', retention = '100 years');

-- The columns are stored in every form: in even and uneven steps, at several widths,
-- as dictionaries and as values, with and without NULLs.
CREATE PROCEDURE send(first int, last int) LANGUAGE plpgsql AS $$
BEGIN
    CALL oracle.send('events', format($q$
        (id, ts, amount, region, note, sparse, tag, wide, jumpy, same)
        SELECT i, timestamptz '2025-01-01' + i * interval '1 s', oracle.pick(i, 1, 1000),
               'region ' || oracle.pick(i, 2, 7), md5(i::text), nullif(oracle.pick(i, 3, 4), 0),
               nullif(chr(65 + oracle.pick(i, 4, 3)), 'A'),
               (oracle.pick(i, 5, 1000) - 500) * 1000000007::bigint,
               i * 100000::bigint + oracle.pick(i, 6, 9), 7
        FROM generate_series(%s, %s) i$q$, first, last));
END $$;

SELECT 'id, ts, amount, region, note, sparse, tag, wide, jumpy, same' AS columns \gset
CALL oracle.view('part', 'SELECT ' || :'columns' || ' FROM events WHERE amount >= 700');
CALL oracle.view('whole', 'SELECT ' || :'columns' || ' FROM events WHERE amount >= 0');
CALL oracle.view('nil', 'SELECT ' || :'columns' || ' FROM events WHERE amount > 1000');
CALL oracle.view('gaps', 'SELECT ' || :'columns' || ' FROM events WHERE sparse < 2');
CALL oracle.view('texts', $$SELECT id, note FROM events WHERE tag = 'B' OR region = 'region 3'$$);
CALL oracle.view('several', 'SELECT id FROM events WHERE amount < 500 AND id % 3 = 0 AND same = 7');
CALL oracle.view('twice', 'SELECT id FROM events WHERE amount < 9
                           UNION ALL SELECT id FROM events WHERE amount > 990');
CALL oracle.view('grouped', $$SELECT date_trunc('hour', ts), region, tag, count(*), max(wide)
                              FROM events WHERE amount < 300 GROUP BY 1, 2, 3$$);

-- Columns that Weir fills in
CALL oracle.view('places', 'SELECT id, place, arrived IS NOT NULL AS came FROM events WHERE amount < 100',
                 twin => 'SELECT id, id::bigint AS place, true AS came FROM events WHERE amount < 100');
CALL oracle.view('by_place', 'SELECT id, note FROM events WHERE place > 4000',
                 twin => 'SELECT id, note FROM events WHERE id > 4000');
CALL send(1, 5003);
SELECT * FROM oracle.check();

-- Rows that were never decoded count as having come to the filter.
SELECT name, substring(line FROM '[a-z]+') AS operator, substring(line FROM 'rows [^;)]*') AS counts
  FROM unnest('{part, nil}'::regclass[]) name, weir.explain(name) line WHERE line ~ 'filter|stream';

-- A later failure, and lateness, are laid to the right event.
CREATE CONTINUOUS VIEW failing AS SELECT id, 1 / (id % 1000) AS ratio FROM events WHERE amount > 500;
CREATE CONTINUOUS VIEW hourly WITH (emit = 'final') AS
    SELECT date_trunc('hour', ts), count(*) FROM events WHERE sparse = 1 GROUP BY 1;
CALL send(5004, 9000);
SELECT weir.flush();
CALL send(1, 200);
SELECT weir.flush();
SELECT count(*) AS rejected,
       array_agg((event ->> 'id')::int ORDER BY (event ->> 'id')::int) =
           ARRAY(SELECT id FROM twin.events WHERE amount > 500 AND id % 1000 = 0 AND id > 0 ORDER BY 1) AS right
  FROM weir.rejects WHERE relation = 'failing'::regclass;
SELECT count(*) AS late,
       array_agg((event ->> 'id')::int ORDER BY (event ->> 'id')::int) =
           ARRAY(SELECT DISTINCT id FROM twin.events WHERE sparse = 1 AND id <= 200 ORDER BY 1) AS right
  FROM weir.rejects WHERE relation = 'hourly'::regclass;

-- Older batches have a new column's default, whether it is tested or only read.
ALTER STREAM events ADD COLUMN grade int DEFAULT 3;
CREATE CONTINUOUS VIEW by_grade AS SELECT count(id) FROM events WHERE grade = 3;
CREATE CONTINUOUS VIEW of_grade AS SELECT sum(grade) / 3 AS count FROM events WHERE amount < 10;
SELECT weir.flush();
SELECT (TABLE by_grade) = (SELECT count(*) FROM twin.events) AS tested,
       (TABLE of_grade) = (SELECT count(*) FROM twin.events WHERE amount < 10) AS read;
