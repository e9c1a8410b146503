-- weir.match() in ordinary SELECTs.
\i test/setup.sql

CREATE TABLE logins AS
  SELECT n, c = 'y' AS ok FROM string_to_table('nnnnynnynnny', NULL) WITH ORDINALITY t (c, n);

-- Three or more failures and then a success.  A short frame cuts the run short.
SELECT n, ok, weir.match('a{3,}b', NOT ok, ok) OVER (ORDER BY n) AS run,
       weir.match('a{3,}b', NOT ok, ok) OVER (ORDER BY n ROWS 3 PRECEDING) AS recent,
       weir.match('(A A)*', NOT ok) OVER (ORDER BY n) AS pairs,
       weir.match('.{2}') OVER (ORDER BY n) AS any_two
FROM logins;

-- Every pattern and frame agrees with trying each start against a regular expression.
CREATE TABLE events AS
  SELECT n, n / 3 AS t, substr('aaabbcx', 1 + abs(hashint4(n)) % 7, 1) AS c
  FROM generate_series(1, 120) n;

CREATE FUNCTION differences(pattern text, frame text) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
  result bigint;
BEGIN
  EXECUTE format($q$
    WITH framed AS (
      SELECT n, weir.match($1, c = 'a', c = 'b', nullif(c = 'c', false)) OVER w AS got,
             array_agg(n) OVER w AS frame,
             string_agg(c, '') OVER (w0 ROWS UNBOUNDED PRECEDING) AS history
      FROM (SELECT * FROM events ORDER BY t, n) e WINDOW w0 AS (ORDER BY t), w AS (w0 %s))
    SELECT count(*) FROM framed WHERE got IS DISTINCT FROM (
      SELECT max(n - start + 1) FROM unnest(frame) start
      WHERE (SELECT count(*) FROM unnest(frame) f WHERE f BETWEEN start AND n) = n - start + 1
        AND start <= n AND substr(history, start) ~ ('^(' || $1 || ')$'))$q$, frame)
  INTO result USING pattern;
  RETURN result;
END $$;

SELECT frame, sum(differences(pattern, frame)) AS differences
FROM unnest(ARRAY['a+', '(..)*', '(.{2})+|(.{3})+', 'a.*b', '(a|b)*c?', '(ab?|b{2,3}|)+.',
                  '((a*b*)*c){1,2}', 'a{0}b', '(.?){70}c']) pattern,
     unnest(ARRAY['ROWS 7 PRECEDING', 'RANGE 4 PRECEDING', 'ROWS CURRENT ROW',
                  'GROUPS BETWEEN 2 PRECEDING AND 1 FOLLOWING EXCLUDE TIES',
                  'RANGE BETWEEN 2 PRECEDING AND 0 PRECEDING',
                  'ROWS BETWEEN 5 PRECEDING AND 1 PRECEDING',
                  'ROWS BETWEEN 1 FOLLOWING AND 3 FOLLOWING',
                  'ROWS 3 PRECEDING EXCLUDE CURRENT ROW']) frame
GROUP BY 1 ORDER BY frame COLLATE "C";

-- Backtracking, or starting over at the head of the frame, would not get through this.
SELECT max(length) FROM (
  SELECT weir.match('(a*)*(aa|a)+', true) OVER (ORDER BY g ROWS 50000 PRECEDING) AS length
  FROM generate_series(1, 100000) g) x;

SELECT weir.match('a(b', true, true) OVER ();
SELECT weir.match('a)', true) OVER ();
SELECT weir.match('a**', true) OVER ();
SELECT weir.match('a{3,2}', true) OVER ();
SELECT weir.match('') OVER ();
SELECT weir.match('abc', true, true) OVER ();
SELECT weir.match(NULL, true) OVER ();
SELECT weir.match(repeat('a', n::int), ok) OVER () FROM logins;
SELECT weir.match('(a{100}){11}', true) OVER ();
SELECT weir.match(repeat('(', 101), true) OVER ();
SELECT weir.match(repeat(' ', 1001), true) OVER ();

-- The form in which PostgreSQL prints a call, as in a dump.
SELECT weir.match('ab?', ARRAY[true, false]) OVER ();
SELECT weir.match('a', ARRAY[1]) OVER ();
