\i test/setup.sql
SET client_min_messages = warning;

-- Sales of articles to customers, who live in towns.
CREATE TABLE towns (id int PRIMARY KEY, name varchar(20));
CREATE TABLE customers (id int PRIMARY KEY, town int, kind text);
CREATE TABLE articles (id int PRIMARY KEY, town int, price numeric);
CREATE TABLE sales (id int PRIMARY KEY, customer int, article int, amount int, memo text);
INSERT INTO towns SELECT i, 'town ' || i FROM generate_series(1, 10) i;
INSERT INTO customers
SELECT i, nullif(i % 11, 0), (ARRAY['firm', 'shop', 'home'])[i % 4] FROM generate_series(1, 200) i;
INSERT INTO articles SELECT i, i % 10 + 1, i / 4.0 FROM generate_series(1, 100) i;
INSERT INTO sales
SELECT i, oracle.pick(i, 1, 210), oracle.pick(i, 2, 100), oracle.pick(i, 3, 50), i
FROM generate_series(1, 2000) i;
ANALYZE;

-- The rows that a view's joins took in, and that inner ones gave, from the last join to the first.
CREATE FUNCTION joins(view regclass) RETURNS text LANGUAGE sql AS $$
  SELECT weir.flush(view);
  SELECT string_agg(m[1] || ' ' || m[2] || CASE m[1] WHEN 'inner' THEN ' > ' || m[3] ELSE '' END, ', ')
  FROM weir.explain(view) line, regexp_match(line, '(\w+) join.* rows in (\d+), out (\d+)') m
$$;
CREATE FUNCTION operators(view regclass, kind text) RETURNS bigint LANGUAGE sql AS $$
  SELECT count(*) FROM weir.explain(view) line WHERE line ~ ('<- ' || kind) AND line !~ 'shared'
$$;
CREATE PROCEDURE pairs(name text, query text, INOUT joins text = NULL) LANGUAGE plpgsql AS $$
BEGIN
  CALL oracle.view(name, query);
  COMMIT;
  joins := joins(name::regclass);
END $$;

-- A key that all arms of an OR have is the join's key, and what each asks of one side filters it.
CALL pairs('or_key', $$SELECT s.id, c.kind FROM sales s JOIN customers c
  ON (s.customer = c.id AND s.amount < 3) OR (c.id = s.customer AND c.kind = 'firm')$$);
CALL pairs('or_filters', $$SELECT s.id, c.kind FROM sales s JOIN customers c
  ON (s.id = 1 AND c.id = 2) OR (s.id < 4 AND (c.id = 5 OR (c.id = 6 AND s.amount > 0)))$$);
CALL pairs('or_left', $$SELECT t.id, c.kind FROM towns t LEFT JOIN customers c
  ON (c.town = t.id AND c.id < 5 AND t.id < 3) OR (c.town = t.id AND c.id > 195)$$);
CALL pairs('or_subquery', $$SELECT id FROM towns t WHERE 3 < (SELECT count(*) FROM customers c
  WHERE (c.town = t.id AND kind = 'firm') OR (c.town = t.id AND c.id < 9))$$);
CALL pairs('not_unequal', $$SELECT c.id, name FROM customers c, towns t
  WHERE NOT (c.town <> t.id OR t.id > 2)$$);

-- A constant goes across equalities, and into the nullable side.
CALL pairs('constant', $$SELECT s.id FROM sales s, customers c WHERE customer = c.id AND c.id = 7$$);
CALL pairs('constant_left', $$SELECT c.kind, s.id FROM customers c
  LEFT JOIN sales s ON customer = c.id WHERE c.id = 7$$);

-- Filters go into subqueries where they keep or drop whole groups, partitions and branches.
CALL pairs('into_groups', $$SELECT * FROM (
  SELECT town, sum(amount) FROM sales JOIN customers c ON customer = c.id GROUP BY town) q
  WHERE town = 3 AND sum > 0$$);
CALL pairs('into_partitions', $$SELECT * FROM (
  SELECT s.id, town, rank() OVER (PARTITION BY town ORDER BY amount)
  FROM sales s JOIN customers c ON customer = c.id) q WHERE town = 3 AND id < 900 AND rank < 30$$);
CALL pairs('into_branches', $$SELECT * FROM (
  SELECT c.id FROM customers c JOIN towns t ON town = t.id
  EXCEPT SELECT a.id::int FROM articles a JOIN towns t ON town = t.id WHERE price < 1) q WHERE id < 9$$);
CALL pairs('into_product', $$SELECT * FROM (
  SELECT c.id, town, t.id AS other FROM customers c, towns t) q WHERE town + 1 = other$$);
CALL oracle.view('not_past_limit',
  'SELECT * FROM (SELECT id FROM sales ORDER BY amount, id LIMIT 9) q WHERE id > 200');
CALL oracle.view('not_past_first', $$SELECT * FROM (
  SELECT DISTINCT ON (town) town, kind FROM customers ORDER BY town, id) q WHERE kind = 'firm'$$);
CALL oracle.view('not_past_totals', $$SELECT * FROM (
  SELECT town, count(*) FROM customers GROUP BY ROLLUP (town)) q WHERE town IS NULL$$);

-- WHERE goes beneath an outer join, or makes an inner one of it.
CALL pairs('kept_side', $$SELECT c.id, s.id AS sale FROM customers c CROSS JOIN towns t
  LEFT JOIN sales s ON customer = c.id AND amount = 0 WHERE c.town = t.id AND t.name = 'town 1'$$);
CALL pairs('made_inner', $$SELECT c.id, name FROM customers c LEFT JOIN towns t ON true
  WHERE t.id = c.town$$);
CALL pairs('made_left', $$SELECT c.id, name FROM customers c FULL JOIN towns t ON t.id = c.town
  WHERE c.id < 12$$);
CALL oracle.view('stays_outer', $$SELECT c.id FROM customers c LEFT JOIN towns t ON t.id = c.town
  WHERE t.id IS NULL OR t.id < c.id - 190$$);

-- What connects two items may be in the query around them, or in a subquery.
CALL pairs('by_reader', $$SELECT s.id, q.kind, half FROM sales s JOIN (
  SELECT c.id AS customer, a.id AS article, kind, price / 2 AS half FROM customers c, articles a
  WHERE price < 5) q USING (customer, article)$$);
CALL pairs('by_exists', $$SELECT c.id, a.price FROM customers c, articles a
  WHERE EXISTS (SELECT FROM sales WHERE customer = c.id AND article = a.id AND amount < 20)$$);
CALL pairs('by_in', $$SELECT c.id, a.price FROM customers c, articles a
  WHERE (c.id, a.id) IN (SELECT customer, article / 9 FROM sales)$$);
CALL pairs('by_outer_row', $$SELECT id FROM sales s WHERE amount = 0 AND NOT EXISTS (
  SELECT FROM customers c, articles a WHERE c.id = s.customer AND a.id = s.article AND price > 9)$$);

-- A condition that can fail stays behind what guards it.
UPDATE sales SET memo = 'none' WHERE customer > 100;
CALL oracle.view('guarded_or', $$SELECT s.id FROM sales s JOIN customers c ON customer = c.id
  WHERE (c.id <= 100 AND memo::int < 50) OR (c.id > 100 AND amount = 1)$$, twin => $$
  SELECT s.id FROM sales s JOIN customers c ON customer = c.id
  WHERE CASE WHEN c.id <= 100 THEN memo::int < 50 ELSE amount = 1 END$$);
CALL oracle.view('guarded_join', $$SELECT * FROM (
  SELECT memo FROM sales JOIN customers c ON customer = c.id WHERE c.id <= 100 OFFSET 0) q
  WHERE memo::int < 50$$);

-- Joins go by the statistics, with any two of the columns that are equal as a key.
CALL pairs('ordered', $$SELECT s.id FROM sales s, articles a, customers c, towns t
  WHERE s.article = a.id AND s.customer = c.id AND c.town = a.town AND a.town = t.id
    AND t.name = 'town 3' AND kind = 'shop'$$);
CALL pairs('key_first', $$SELECT s.id FROM customers c, articles a, sales s
  WHERE c.town < a.town AND s.article = a.id AND s.customer = c.id AND amount = 0$$);
CALL pairs('test_last', $$SELECT s.id FROM sales s JOIN customers c ON customer = c.id
  WHERE c.id < 3 AND EXISTS (SELECT FROM articles a WHERE a.id = s.article AND a.town > 2)$$);
CALL oracle.view('equal_within', $$SELECT s.id FROM sales s, customers c, articles a
  WHERE s.customer = c.id AND c.id = a.id AND a.id = s.amount$$);
SELECT format('SELECT t1.name FROM towns t1 %s WHERE t9.id < 4',
              string_agg(format('JOIN towns t%s ON t%1$s.id = t%s.id', i, i / 2), ' ')) AS many
FROM generate_series(2, 15) i \gset
CALL oracle.view('many', :'many');

-- A WITH query is computed once, and all its readers see the same values.
CALL oracle.view('twice', $$WITH spent AS (SELECT customer, sum(amount) FROM sales GROUP BY 1)
  SELECT a.customer, a.sum - b.sum AS more FROM spent a JOIN spent b ON b.customer = a.customer + 1
  WHERE a.customer < 20 AND b.sum > (SELECT min(sum) FROM spent)$$);
SELECT operators('twice', 'aggregate');
CREATE STREAM draws (id int);
CREATE CONTINUOUS VIEW halves AS
  WITH drawn AS (SELECT id, random() AS r FROM sales WHERE random() < 0.9)
  SELECT a.id, a.r = b.r AS agree FROM drawn a FULL JOIN drawn b USING (id);
CREATE CONTINUOUS VIEW one_draw AS
  WITH drawn AS (SELECT random() AS r)
  SELECT id, a.r, b.r AS again FROM draws, drawn a, drawn b;
CREATE CONTINUOUS VIEW walk AS
  WITH RECURSIVE w (i, r) AS (SELECT 1, random() UNION ALL SELECT i + 1, random() FROM w WHERE i < 2)
  SELECT a.r = b.r AS agree FROM draws JOIN w a ON a.i = id JOIN w b ON b.i = id;
INSERT INTO draws VALUES (1);
SELECT weir.flush();
INSERT INTO draws VALUES (2);
CREATE CONTINUOUS VIEW refused AS SELECT id, (
  WITH drawn AS (SELECT random() AS r FROM sales WHERE customer = c.id)
  SELECT count(*) FROM drawn a, drawn b WHERE a.r < b.r) FROM customers c;

-- An OR of equalities is a join for each arm, and a pair that passes several comes once.
CALL pairs('arms', 'SELECT c.id, a.id AS article FROM customers c JOIN articles a ON a.id = c.id OR a.town = c.town');
CALL pairs('arms_filter', 'SELECT c.id, name FROM customers c, towns t WHERE (c.town IS NULL OR t.id IN (c.town, c.id)) AND c.id > t.id');
CALL pairs('arms_guard', 'SELECT c.id, name FROM customers c JOIN towns t ON c.town = 1 OR t.id = 10 / (c.town - 1)');
CALL oracle.view('arms_full', 'SELECT c.id, name FROM customers c FULL JOIN towns t ON t.id = c.town + 5 OR t.id = c.id', twin =>
  $$SELECT c.id, name FROM customers c LEFT JOIN towns t ON t.id = c.town + 5 OR t.id = c.id UNION ALL
    SELECT NULL, name FROM towns t WHERE NOT EXISTS (SELECT FROM customers c WHERE t.id = c.town + 5 OR t.id = c.id)$$);
CALL oracle.view('arms_exists', 'SELECT id, EXISTS (SELECT FROM towns t WHERE t.id = c.town * 2 OR t.id = c.id) FROM customers c');
CALL oracle.view('arms_recursive', $$WITH RECURSIVE r(id) AS
  (SELECT 100 UNION SELECT c.id FROM r JOIN customers c ON c.id = r.id / 2 OR c.town = r.id) TABLE r$$);

-- Keys in which NULL matches NULL, and the elements of an array, of which a repeated one counts once.
CALL pairs('same_key', 'SELECT a.id, b.id AS other FROM customers a JOIN customers b ON a.town IS NOT DISTINCT FROM b.town AND b.id < 12');
CALL pairs('elements', 'SELECT c.id, name FROM customers c JOIN towns t ON t.id = ANY (ARRAY[c.town, c.id % 5]::bigint[])');
CALL oracle.view('same_key_left', 'SELECT t.id, c.id AS other FROM towns t LEFT JOIN customers c ON nullif(t.id + 5, 6) IS NOT DISTINCT FROM c.town');
CALL oracle.view('elements_left', $$SELECT t.id, c.id AS other FROM towns t
  LEFT JOIN customers c ON t.name = ANY (ARRAY[['town ' || c.id * 2], ['town ' || c.id * 3]])$$);
CALL oracle.view('elements_subquery', $$SELECT town, (SELECT sum(price) FROM articles WHERE id = ANY (ids))
  FROM (SELECT town, array_agg(id / 30) AS ids FROM customers GROUP BY town) q$$);

-- A subquery that only computes gives the same rows again, so they are not kept for their withdrawal.
CALL oracle.view('computed', 'SELECT id, n FROM towns, LATERAL (SELECT id * g AS n FROM generate_series(1, id) g WHERE g <> 2) q');
SELECT count(*) FROM weir.explain('computed') line WHERE line ~ 'the results of';

-- Groups of events that a filter hides are kept, for a replacement that comes when the events are gone.
CREATE STREAM visits (town int) WITH (retention = '0');
CALL oracle.view('having_key', 'SELECT town, count(*) FROM visits GROUP BY town HAVING town > 2');
CALL oracle.view('where_key', 'SELECT * FROM (SELECT town, count(*) FROM visits GROUP BY town) q WHERE town > 2');
CALL oracle.send('visits', 'SELECT i % 5 FROM generate_series(1, 20) i');
CALL oracle.await('NOT EXISTS (SELECT FROM visits)');
CALL oracle.replace('having_key', 'SELECT town, count(*) FROM visits GROUP BY town HAVING town > 0');
CALL oracle.replace('where_key', 'SELECT * FROM (SELECT town, count(*) FROM visits GROUP BY town) q WHERE town > 0');

-- Streams that a bound ties together meet first, whatever else connects them.
CREATE STREAM clicks (ts timestamptz, customer int) WITH (time = ts);
CREATE STREAM buys (ts timestamptz, customer int) WITH (time = ts);
CALL oracle.view('bounded', $$SELECT k.ts, kind FROM clicks k, customers c, buys b
  WHERE c.id = k.customer AND b.customer = k.customer AND b.ts BETWEEN k.ts AND k.ts + '5 s'$$,
  'follow = customers');
CALL oracle.view('one_stream', $$SELECT k.ts, name FROM clicks k, customers c, towns t
  WHERE c.id = k.customer AND t.id = c.town$$, $$follow = 'customers, towns'$$);
CALL oracle.send('clicks', 'SELECT to_timestamp(i), i % 7 FROM generate_series(1, 50) i');
CALL oracle.send('buys', 'SELECT to_timestamp(i), i % 5 FROM generate_series(1, 50) i');
SELECT count(*) FROM weir.explain('bounded') line WHERE line ~ 'until the watermark';
SELECT joins('one_stream');

SELECT * FROM oracle.check();
DELETE FROM sales WHERE id % 3 = 0;
UPDATE sales SET amount = amount / 2, article = article + 1 WHERE id % 5 = 0;
UPDATE customers SET town = id % 7, kind = 'firm' WHERE id % 6 = 1;
DELETE FROM towns WHERE id = 5;
UPDATE articles SET town = 3 WHERE id % 9 = 0;
SELECT count(*), count(*) FILTER (WHERE verdict = 'same') AS same FROM oracle.check();
SELECT count(*) > 1000 AS most, bool_and(agree IS TRUE) FROM halves;
SELECT count(*), count(DISTINCT r) AS values, bool_and(r = again) FROM one_draw;
TABLE walk;
SELECT count(*) FROM weir.rejects;
