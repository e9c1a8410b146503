\i test/setup.sql
-- The rows of a match, and matches that share none.
CREATE TABLE prices AS SELECT n, price FROM unnest('{9,7,5,6,8,4,9}'::int[]) WITH ORDINALITY AS p (price, n);
SELECT n, price,
       weir.match_values(price, 'a+b+', price < before, price > before) OVER w AS overlapping,
       weir.match_values(price, '(?d)a+b+', price < before, price > before) OVER w AS disjoint,
       weir.match(' (?D) ...') OVER w AS threes,
       weir.match_values(nullif(price, 5)::text, '(?d)..') OVER w AS pairs
FROM (SELECT *, lag(price) OVER (ORDER BY n) AS before FROM prices) moves WINDOW w AS (ORDER BY n);

\set VERBOSITY default
SELECT weir.match('(?x)a', true) OVER ();
SELECT weir.match('a(?d)', true) OVER ();
SELECT weir.match('(?d)', true) OVER ();
SELECT weir.match_values(1, 'ab', true) OVER ();
SELECT weir.match_values(1, 'a', ARRAY[1]) OVER ();

-- A slow way to the same: try each start, from the first that the frame and the last match allow.
CREATE FUNCTION slow_matches(letters text, pattern text, back int, disjoint boolean)
RETURNS TABLE (n int, places int[]) LANGUAGE plpgsql AS $$
DECLARE
  unused int := 1;
BEGIN
  FOR stop IN 1 .. length(letters) LOOP
    FOR start IN greatest(unused, stop - back) .. stop LOOP
      CONTINUE WHEN substr(letters, start, stop - start + 1) !~ format('^(%s)$', pattern);
      RETURN QUERY SELECT stop, ARRAY(SELECT generate_series(start, stop));
      unused := CASE WHEN disjoint THEN stop + 1 ELSE 1 END;
      EXIT;
    END LOOP;
  END LOOP;
END $$;

CREATE STREAM s (n int, letter text) WITH (time = 'n');
SET client_min_messages = warning;
DO $$
DECLARE
  c record;
BEGIN
  FOR c IN SELECT row_number() OVER () AS i, *
           FROM unnest('{a+b,a.*bb,(ab|ba)+c,a(a|b)*cc?}'::text[]) pattern, unnest('{4,11,1000}'::int[]) back,
                unnest('{f,t}'::boolean[]) disjoint LOOP
    CALL oracle.view('v' || c.i, format(
      $q$SELECT * FROM (SELECT n, weir.match_values(n, %L, letter = 'a', letter = 'b', letter = 'c')
                                  OVER (ORDER BY n ROWS %s PRECEDING) AS places FROM s) m WHERE places IS NOT NULL$q$,
      CASE WHEN c.disjoint THEN '(?d)' ELSE '' END || c.pattern, replace(c.back::text, '1000', 'UNBOUNDED')));
    EXECUTE format($q$CREATE VIEW slow%s AS SELECT * FROM slow_matches(
      (SELECT string_agg(letter, '' ORDER BY n) FROM twin.s), %L, %s, %L)$q$, c.i, c.pattern, c.back, c.disjoint);
  END LOOP;
END $$;

-- A match is under way when each step ends.
SELECT format($$CALL oracle.send('s', 'SELECT i, chr(97 + oracle.pick(i, 1, 3)) FROM generate_series(%s, %s) i')$$, i, i + 29),
       'DO $$ BEGIN PERFORM weir.flush(); END $$'
FROM generate_series(1, 121, 30) i \gexec
SELECT weir.advance('s', 1000);
SELECT count(*), min(rows) > 0 AS all_have_rows, array_agg(DISTINCT verdict) FROM oracle.check() AS c (name, rows, verdict);
SELECT i, difference FROM generate_series(1, 24) i, oracle.difference('TABLE v' || i, 'TABLE slow' || i) difference
WHERE difference IS NOT NULL;

-- The call as a dump prints it is taken too, and the rows of a partition that changes match again.
CALL oracle.view('restored', $$SELECT n, weir.match_values(letter, '(?d)ab', ARRAY[letter = 'a', letter <> 'a'])
                                         OVER (ORDER BY n DESC) FROM s$$);
CALL oracle.send('s', $$VALUES (1001, 'a')$$);
SELECT * FROM oracle.check('restored');
