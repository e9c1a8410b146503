\i test/setup.sql

CREATE STREAM sales (ts timestamptz, shop int, item text, amount int) WITH (time = 'ts');
CREATE STREAM ticks (tick bigint, n int) WITH (time = 'tick');
CREATE TABLE shops (id int PRIMARY KEY, region text);

-- A view's time, keys and measures, and how each measure is combined.
CREATE CONTINUOUS VIEW minutes AS
  SELECT date_trunc('day', ts) AS day, date_trunc('minute', ts) AS minute, shop, upper(item),
         count(*) AS orders, sum(amount)::int AS revenue, avg(amount), max(amount),
         count(DISTINCT amount) AS prices, sum(amount) / count(*) AS ratio, 'EUR' AS unit
  FROM sales GROUP BY 1, 2, shop, item;
SELECT * FROM weir.describe('minutes');

CREATE FUNCTION roles(query text, options text DEFAULT $$emit = 'updates'$$) RETURNS text
LANGUAGE plpgsql SET client_min_messages = error AS $$
DECLARE
  answer text;
BEGIN
  EXECUTE format('CREATE TABLE v WITH (continuous, %s) AS %s', options, query);
  SELECT string_agg(concat_ws(' ', name || ':', role, combine), ', ') INTO answer
  FROM weir.describe('v');
  DROP TABLE v;
  RETURN answer;
END $$;
\pset tuples_only on
\pset format unaligned

-- Events, integer time, and a time that is not the events' own.
SELECT roles('SELECT * FROM sales');
SELECT roles('SELECT tick / 10 AS ten, sum(n) FROM ticks GROUP BY 1');
SELECT roles('SELECT shop, max(ts) FROM sales GROUP BY 1');
SELECT roles('SELECT count(DISTINCT item) FROM sales');

-- Windows.  Hopping ones overlap, so their counts add up only within one of them.
SELECT roles($$SELECT window_start, window_end, shop, count(*)
               FROM sales, weir.hop(ts, '1 hour', '1 minute') GROUP BY 1, 2, 3$$);
SELECT roles($$SELECT shop, count(*)
               FROM sales, weir.hop(ts, '1 hour', '1 minute') GROUP BY shop, window_start$$);
SELECT roles($$SELECT shop, window_start, window_end, count(*)
               FROM sales, weir.session(ts, '1 minute') GROUP BY 1, 2, 3$$);

-- Roles carry over from another view, unless it is grouped anew.
SELECT roles('SELECT minute, shop, revenue, avg FROM minutes WHERE orders > 1');
SELECT roles('SELECT orders, count(*) FROM minutes GROUP BY 1');

-- A join before the grouping does no harm.  One after it, or a total row, may count twice.
SELECT roles('SELECT region, sum(amount) FROM sales JOIN shops ON id = shop GROUP BY 1');
SELECT roles('SELECT shop, region, revenue FROM minutes JOIN shops ON id >= shop');
SELECT roles('SELECT a.shop, b.revenue FROM minutes a JOIN minutes b USING (minute)');
SELECT roles('SELECT shop, sum(amount) FROM sales GROUP BY ROLLUP (shop)');
SELECT roles($$SELECT 'sales' AS what, count(*) FROM sales
               UNION ALL SELECT 'ticks', count(*) FROM ticks$$);

-- Partitions, and a followed table's primary key.
SELECT roles('SELECT ts, shop, sum(amount) OVER (PARTITION BY shop ORDER BY ts) FROM sales');
SELECT roles('SELECT DISTINCT ON (shop) shop, ts, amount FROM sales ORDER BY shop, ts DESC');
SELECT roles('SELECT item, count(*) FROM sales GROUP BY 1 ORDER BY 2 DESC LIMIT 3');
SELECT roles('SELECT * FROM shops', $$follow = 'shops'$$);

-- It takes a continuous view, of which the caller may read something.
SELECT * FROM weir.describe('shops');
CREATE ROLE regress_describer;
GRANT USAGE ON SCHEMA public TO regress_describer;
SET ROLE regress_describer;
SELECT * FROM weir.describe('minutes');
RESET ROLE;
GRANT SELECT (shop) ON minutes TO regress_describer;
SET ROLE regress_describer;
SELECT count(*) FROM weir.describe('minutes');
RESET ROLE;
DROP OWNED BY regress_describer;
DROP ROLE regress_describer;
