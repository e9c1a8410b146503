\i test/setup.sql
-- Typed loops give the values of plain SQL, and reject exactly the rows on which it fails.
CREATE STREAM numbers (id int, s int2, i int4, b int8, r float4, d float8, word text);
CREATE STREAM times (id int, tz timestamptz, ts timestamp);
CREATE STREAM decimals (id int, x numeric, y numeric, b int8);
CREATE STREAM strings (id int, t text);
CALL oracle.make_twins();
CREATE TABLE cases (name text, stream text, expr text, zone text);
CREATE PROCEDURE watch(stream text, VARIADIC exprs text[]) LANGUAGE plpgsql AS $$
DECLARE
  expr text;
  name text;
BEGIN
  FOREACH expr IN ARRAY exprs LOOP
    name := 'v' || (SELECT count(*) FROM cases);
    INSERT INTO cases VALUES (name, stream, expr, current_setting('timezone'));
    EXECUTE format('CREATE TABLE %s WITH (continuous) AS SELECT id, %s AS v FROM %s',
                   name, expr, stream);
  END LOOP;
END $$;

-- Evaluates an expression row by row on the twin, and compares values and error messages.
CREATE FUNCTION judge(c cases, OUT rows int, OUT errors int, OUT verdict text)
LANGUAGE plpgsql SET timezone = 'UTC' AS $$
DECLARE
  ours text[];
  theirs text[];
  one int;
  value text;
BEGIN
  PERFORM set_config('timezone', c.zone, true);
  FOR one IN EXECUTE format('SELECT id FROM twin.%s', c.stream) LOOP
    BEGIN
      EXECUTE format('SELECT (%s)::text FROM twin.%s WHERE id = $1', c.expr, c.stream)
        INTO value USING one;
    EXCEPTION WHEN data_exception THEN
      value := SQLERRM;
    END;
    theirs := theirs || format('%s: %L', one, value);
  END LOOP;
  EXECUTE format($q$
    SELECT array_agg(format('%%s: %%L', id, v)), count(*), count(*) FILTER (WHERE failed) FROM (
      SELECT id, v::text, false FROM %1$s UNION ALL
      SELECT (event->>'id')::int, message, true FROM weir.rejects WHERE relation = %1$L::regclass
    ) outcomes (id, v, failed)$q$, c.name) INTO ours, rows, errors;
  verdict := coalesce(oracle.difference(format('SELECT unnest(%L::text[])', ours),
                                        format('SELECT unnest(%L::text[])', theirs)), 'same');
END $$;

CALL watch('numbers',
  's + s', 'i - s', 'b + i', 'b - 1', 'i * s', 'b * b', 'i / s', 'b / i', 'b % s', 'mod(i, 7)',
  'b::int4', 'i::int2', 's::int8 + b::float8', 'r + r', 'r * r', 'r / 3::float4', 'd - r', 'd * d',
  'd / r::float8', 's < i', 'b >= i', 'r = d', 'd <= 0', 'd > r', $$word <> 'a'$$,
  's IN (0, -1)', $$d NOT IN (0, 'NaN')$$, 'i IN (1, NULL)', $$word IN ('a', 'bb')$$,
  'i IN (99, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 62, -1, -863)',
  's <> 0 AND i / s > 1', 'NOT (s = 0 OR 9 / s > 1 OR word IS NULL)',
  'CASE WHEN s = 0 THEN 0 WHEN i > 0 THEN i / s END', $$CASE word WHEN 'a' THEN i ELSE 1 / i END$$,
  'coalesce(s, i, 1 / b)', 'word::int + 1', 'length(upper(word)) + i');
CALL watch('numbers', $$CASE lower(word) WHEN 'a' THEN i WHEN '12' THEN 1 / i END$$,
  'CASE s % 3 WHEN 0 THEN word WHEN 1.0 THEN upper(word) END');
CALL watch('numbers', 's > 32767', 's >= -32768', '-1 < s', 's < 40000', 'i <= -1', 'i <> 0', '2 = i',
  'b > -9223372036854775808', '0 >= b', $$r < 'NaN'$$, '0 = r', '(s > 0) < true');
CALL watch('decimals', 'x + y', 'x - y', 'x * y', '0.908 * b', 'x * (1 - y) - b::int2', 'x < y',
  'x = y', 'x >= 1.5', 'numeric_send(x * y - y)');
CALL watch('strings',
  $$t ~ '[?&]id='$$, $$t !~ '^a+b?$'$$, $$substring(t, '[?&]id=([^&]*)')$$, $$substring(t, '\d{2,3}')$$,
  $$substring(t, 'a*(b{1,}[-.]?)$')$$, $$substring(t, '^(.{2})')$$, $$substring(t, 'b*')$$,
  $$substring(t, '(\w+)\.[a-b1]')$$, $$t ~ '[a-z]*&$'$$, $$substring(t, 'a(.*)b')$$,
  $$substring(t, 'a?a')$$, $$substring(t, 'a+?')$$, $$substring(t, '(a|ab)b')$$, $$t ~ '[b-a]'$$);
CALL watch('strings', 'length(t)', 'upper(t)', 'lower(upper(t))', $$lower(t COLLATE "C")$$,
  $$translate(t, 'aba&1', 'xyz')$$, $$translate(t, 'é', 'e')$$, $$split_part(t, '&', 1)$$,
  $$split_part(t, 'a', 3)$$, $$split_part(t, 'aa', 2)$$, $$split_part(t, '.', -1)$$,
  $$split_part(t, '', 2)$$);
SET timezone = 'Australia/Lord_Howe';
CALL watch('times',
  $$date_trunc('hour', tz)$$, $$date_trunc('day', tz)$$, $$date_trunc('Week', tz)$$, 'tz::date',
  $$date_trunc('milliseconds', tz)$$, $$date_trunc('month', ts)$$, $$date_trunc('minute', ts)$$,
  'ts::date', $$date_trunc('hour', tz, 'Asia/Kathmandu')$$, $$date_trunc('day', tz, 'EST')$$,
  $$date_trunc('day', tz, 'America/Havana')$$,
  $$date_trunc('hour', nullif(tz, 'infinity'), 'No/Where')$$,
  $$date_bin('7 minutes', tz, '2001-02-03 04:05:06Z')$$, $$date_bin('3 days', ts, '2050-01-01')$$,
  $$tz + interval '1 day'$$, $$tz - interval '90 minutes'$$, $$ts + interval '2 days -1 hour'$$,
  $$ts - interval '1 month'$$, $$tz > '2024-04-06 15:00Z'$$);
CALL watch('times',
  $$date_part('hour', tz)$$, 'extract(minute FROM tz)', 'extract(isodow FROM ts)',
  $$date_part('Year', tz)$$, $$to_char(tz, 'HH24:MI')$$, $$to_char(tz, 'Dy DD HH12 am')$$,
  $$to_char(ts, 'SSSS')$$, $$to_char(tz, 'HH24 OF')$$, $$to_char(tz, 'SS.ms')$$, $$to_char(ts, '')$$);
RESET timezone;

-- Ordinary rows come in a batch of their own, since one odd value sends a batch the slow way.
CALL oracle.send('numbers', $$
  SELECT n, nullif(n % 7 + 1, 3), nullif(n * 37 - 900, 25), n * 1000003 - 9999999, n / 3.0,
         nullif(n, 5) / -7.0, (ARRAY['a', 'bb', '12', NULL])[1 + n % 4]
  FROM generate_series(1, 40) n$$);
CALL oracle.send('times', $$
  SELECT row_number() OVER (), t, t AT TIME ZONE 'UTC'
  FROM unnest('{2024-04-06 12:00Z, 2024-10-05 13:00Z, 2024-11-03 02:00Z, 1895-01-31 11:00Z,
                1999-12-31 22:00Z, 2500-04-03 12:00Z}'::timestamptz[]) start,
    generate_series(0, 19) n, LATERAL (SELECT start + n * interval '14:59.9996') at (t)$$);
SELECT weir.flush();
CALL oracle.send('numbers', $$
  SELECT 100 + n, ('{0, -1, 32767, -32768, 2}'::int2[])[oracle.pick(n, 1, 6)],
         ('{0, -1, 2147483647, -2147483648, 1}'::int4[])[oracle.pick(n, 2, 6)],
         ('{0, -1, 9223372036854775807, -9223372036854775808, 4294967296}'::int8[])
           [oracle.pick(n, 3, 6)],
         ('{0, -0, NaN, Infinity, 3e38, 1e-30, 1e-45}'::float4[])[oracle.pick(n, 4, 8)],
         ('{0, -0, NaN, -Infinity, 1e308, 1e-300, -1}'::float8[])[oracle.pick(n, 5, 8)],
         (ARRAY['', 'a', '2147483647'])[oracle.pick(n, 6, 4)]
  FROM generate_series(1, 80) n$$);
CALL oracle.send('times', $$
  SELECT 200 + n, (t || 'Z')::timestamptz, t::timestamp
  FROM unnest(ARRAY['4714-11-24 00:00:01 BC ', '0001-01-01 00:00', '294276-12-31 23:59:59', NULL])
    WITH ORDINALITY edges (t, n)
  UNION ALL VALUES (210, 'infinity'::timestamptz, '-infinity'::timestamp)$$);
SELECT weir.flush();
CALL oracle.send('decimals', $$
  WITH some_values (v) AS (
    SELECT unnest('{0, 0.000, 1, -1.5, 1.50, 0.00001, 10000, -9999.9999, 123456789.123, 1e-40, 1e32,
                    9223372036854775807, -922337203685477.5808, NaN, Infinity, 1e70000, NULL}'::numeric[]))
  SELECT row_number() OVER (), x.v, y.v,
         ('{0, -7, 10000, -9223372036854775808}'::int8[])[row_number() OVER () % 5]
  FROM some_values x, some_values y
  WHERE (x.v = 1e70000) IS NOT DISTINCT FROM (y.v = 1e70000) OR x.v + y.v IS NULL$$);
CALL oracle.send('strings', $$
  SELECT n, (SELECT string_agg((ARRAY['a', 'b', 'ab', '1', '23', '.', '&', '?id=', E'\n', '-'])
                                 [1 + oracle.pick(n, part, 10)], '')
             FROM generate_series(1, n % 7) part)
  FROM generate_series(1, 150) n
  UNION ALL VALUES (201, ''), (202, 'éé&id=ü&'), (203, repeat('a', 300) || '&x')$$);
SELECT weir.flush();
SELECT left(expr, 56) AS expr, j.* FROM cases, judge(cases) j;

-- WHERE stops at the first condition that is not true, even if that one is NULL.
CALL oracle.view('guarded', 'SELECT id FROM numbers WHERE nullif(i, 0) > 0 AND b / i > 1');
SELECT *, (SELECT count(*) FROM weir.rejects WHERE relation = 'guarded'::regclass) AS rejected
FROM oracle.check('guarded');

-- A first condition that compares with a constant picks its rows directly.
CALL oracle.view('picked', $$
  SELECT id, 1 AS arm FROM numbers WHERE s <> 2 UNION ALL SELECT id, 2 FROM numbers WHERE 1 > i
  UNION ALL SELECT id, 3 FROM numbers WHERE d >= 0 AND b < 5$$);
SELECT * FROM oracle.check('picked');
