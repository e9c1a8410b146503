\i test/setup.sql
SET client_min_messages = warning;

-- A group's first distinct values are packed together, and later or longer ones stand alone.
CREATE STREAM visits (t int, site int, who bigint, name text, price int)
WITH (time = t, lateness = 1000);
CREATE PROCEDURE visit(salt int, sites int) LANGUAGE plpgsql AS $$ BEGIN
  CALL oracle.send('visits', format($q$
    SELECT i %% 20, CASE WHEN i %% 2 = 0 THEN 0 ELSE oracle.pick(i, %1$s + 10, %2$s) END,
           nullif(n - 200, 7) * ('{1, 256, 4294967296}'::int8[])[1 + n %% 3],
           repeat(n::text, n %% 17), oracle.pick(i, %1$s + 20, 40)
    FROM generate_series(1, 1500) i, oracle.pick(i, %1$s, 400) n$q$, salt, sites));
END $$;
\set query 'SELECT window_start, site, %s AS rare, count(DISTINCT who) FILTER (WHERE price > 20) AS dear, sum(DISTINCT who) FILTER (WHERE price < 30), count(DISTINCT name) AS names FROM visits, weir.tumble(t, 10) GROUP BY 1, 2'
CALL oracle.view('visitors', format(:'query', 'count(DISTINCT who) FILTER (WHERE price = 1)'));

-- More calls of one argument than take a batch together.
SELECT string_agg(format('count(DISTINCT who) FILTER (WHERE price >= %1$s) AS n%1$s', i), ', ') AS counts
FROM generate_series(0, 39) i \gset
CALL oracle.view('by_price', format('SELECT site, %s FROM visits GROUP BY 1', :'counts'));
CALL visit(1, 30);
SELECT * FROM oracle.check();
CALL visit(2, 100);
SELECT * FROM oracle.check();

-- The first call goes, and the others carry on with what they have.
ALTER STREAM visits SET (retention = '0');
CALL oracle.await('NOT EXISTS (TABLE visits)');
CALL oracle.replace('visitors', format(:'query', 'NULL::bigint'));
CALL visit(3, 120);
SELECT * FROM oracle.check();

-- Windows begin to end, so the values move to lists, where they are still found.
ALTER CONTINUOUS VIEW visitors SET (correct_for = 500);
CALL visit(4, 120);
SELECT * FROM oracle.check();
