\i test/setup.sql
-- Subqueries over tables that change, against the same SELECT.  Values are few, so that groups
-- empty and fill, and every column has NULLs.
CREATE TABLE a (id int PRIMARY KEY, k int, v int);
CREATE TABLE b (id int PRIMARY KEY, k int, v int, t text);
CREATE TABLE c (k int, v bigint, n numeric, j json);
CREATE PROCEDURE churn(round int) LANGUAGE sql AS $$
  DELETE FROM a WHERE oracle.pick(id, round, 3) = 0;
  DELETE FROM b WHERE oracle.pick(id, round + 1, 3) = 0 OR k = round;
  DELETE FROM c WHERE oracle.pick(coalesce(v, 0), round, 2) = 0;
  UPDATE b SET v = nullif(oracle.pick(id, round, 12), round % 2 * 99) WHERE id % 4 = round % 4 OR v IS NULL;
  INSERT INTO a SELECT i, nullif(oracle.pick(i, round + 2, 8), 0), nullif(oracle.pick(i, round + 3, 14), 1)
    FROM generate_series(1, 24) i WHERE oracle.pick(i, round + 4, 3) > 0 ON CONFLICT DO NOTHING;
  INSERT INTO b SELECT i, nullif(oracle.pick(i, round + 5, 6), 0), oracle.pick(i, round + 6, 12), chr(97 + i % 5)
    FROM generate_series(1, 30) i WHERE oracle.pick(i, round + 7, 2) > 0 ON CONFLICT DO NOTHING;
  INSERT INTO c SELECT nullif(oracle.pick(i, round + 8, 5), 0), nullif(oracle.pick(i, round + 9, 9), 3),
                       round(i % 3, i % 2), json_build_object('x', i % 4)
    FROM generate_series(1, 8) i;
$$;
CALL churn(0);
CREATE AGGREGATE product(int) (sfunc = int4mul, stype = int, initcond = 1);

-- Scalar subqueries.  A group without rows has a count, and whatever else its aggregate starts from.
CALL oracle.view('total', 'SELECT id, (SELECT sum(v) FROM b WHERE b.k = a.k), (SELECT count(*) FROM b WHERE b.k = a.k AND v > 5) FROM a');
CALL oracle.view('total_initial', 'SELECT id, (SELECT product(v % 2 + 1) FROM b WHERE b.k = a.k), (SELECT rank(a.v) WITHIN GROUP (ORDER BY v) FROM b WHERE b.k = a.k) FROM a');
CALL oracle.view('total_having', 'SELECT id, (SELECT count(*) + a.v FROM b WHERE b.k = a.k AND a.v > 3 HAVING count(*) <> 2) AS x FROM a');
CALL oracle.view('total_unequal', 'SELECT id, (SELECT count(*) FROM b WHERE b.v < a.v OR a.k IS NULL), (SELECT sum(b.v * a.v) FROM b) FROM a');
CALL oracle.view('total_window', 'SELECT id, (SELECT count(*) + row_number() OVER () FROM b WHERE b.k = a.k) AS x, (SELECT count(*) FROM b WHERE b.k = a.k OFFSET a.id % 2) FROM a');
CALL oracle.view('by_key', 'SELECT id, (SELECT t FROM b WHERE b.id = a.v), (SELECT b.v - a.v FROM b WHERE b.id = a.id) AS x, (SELECT v FROM b WHERE id = 3) FROM a');
CALL oracle.view('first_row', 'SELECT id, (SELECT t FROM b WHERE b.k = a.k ORDER BY t DESC, id LIMIT 1), (SELECT a.v FROM b WHERE b.k = a.k LIMIT 1) FROM a');
CALL oracle.view('guarded', 'SELECT id, CASE WHEN v > 0 THEN (SELECT sum(b.v) / a.v FROM b WHERE b.k = a.k) END AS x, CASE WHEN id < 0 THEN (SELECT v FROM b WHERE b.k = a.k) END AS y FROM a');
CALL oracle.view('row_compared', 'SELECT id, (k, v) < (SELECT k, v FROM b WHERE b.id = a.id) AS x, (k, v) = (SELECT min(k), max(v) FROM b) AS y FROM a');
CALL oracle.view('arrays', $$SELECT id, ARRAY(SELECT t FROM b WHERE b.k = a.k ORDER BY v, id) AS x, ARRAY(SELECT ARRAY[id, a.id] FROM b WHERE b.v > a.v ORDER BY id DESC LIMIT 2) AS y FROM a$$);

-- Values that are equal and yet differ, or that have no equality at all.
CALL oracle.view('spelt', $$SELECT n::text, (SELECT max(c.n || t) FROM b WHERE b.k > c.n), (SELECT count(*) FROM b WHERE b.k > (c.j ->> 'x')::int) FROM c$$);
CALL oracle.view('whole_row', $$SELECT id, (SELECT max(a::text || t) FROM b WHERE b.k = a.k), (SELECT count(*) FROM c WHERE c.v = a.v) FROM a$$);

-- EXISTS, IN, ANY and ALL as values, and under NOT and OR.
CALL oracle.view('exists_value', 'SELECT id, EXISTS (SELECT FROM b WHERE b.k = a.k AND b.v > a.v) AS x, NOT EXISTS (SELECT FROM b WHERE v = 3) AS y FROM a');
CALL oracle.view('exists_or', 'SELECT id FROM a WHERE v < 3 OR EXISTS (SELECT FROM b WHERE b.k = a.k GROUP BY t HAVING count(*) > 1)');
CALL oracle.view('exists_total', 'SELECT id FROM a WHERE NOT EXISTS (SELECT FROM b WHERE b.k = a.k HAVING count(*) > 2) AND v NOT IN (SELECT count(*) FROM b WHERE b.k = a.k)');
CALL oracle.view('in_value', 'SELECT id, v IN (SELECT v FROM b) AS x, v IN (SELECT v FROM b WHERE b.k = a.k) AS y, v IN (SELECT v FROM b WHERE k = 1) AS z FROM a');
CALL oracle.view('not_in', 'SELECT id FROM a WHERE v NOT IN (SELECT v FROM b WHERE k = 2) OR id = 1');
CALL oracle.view('not_in_pair', 'SELECT id, (k, v) IN (SELECT k, v FROM c) AS x FROM a WHERE (k, v) NOT IN (SELECT k, v FROM b WHERE id < 6)');
CALL oracle.view('not_in_correlated', 'SELECT id FROM a WHERE v NOT IN (SELECT DISTINCT v FROM c WHERE c.k = a.k)');
CALL oracle.view('any_all', 'SELECT id, v > ALL (SELECT v FROM b WHERE k = 3) AS w, v <= ANY (SELECT v FROM c) AS x, k = ALL (SELECT k FROM b WHERE v = 4) AS y, (k, v) < ALL (SELECT k, v FROM c) AS z FROM a');
CALL oracle.view('all_correlated', 'SELECT id FROM b x WHERE v >= ALL (SELECT v FROM b y WHERE y.k = x.k)');
CALL oracle.view('in_of_subquery', 'SELECT id FROM a WHERE (SELECT max(v) FROM b WHERE b.k = a.k) IN (SELECT v FROM c) OR (SELECT min(v) FROM b WHERE b.k = a.k) NOT IN (SELECT id FROM b)');

-- In every clause.
CALL oracle.view('in_having', 'SELECT k, (SELECT count(*) FROM b WHERE b.v > max(a.v)) FROM a GROUP BY k HAVING count(*) NOT IN (SELECT id FROM b WHERE b.k = a.k)');
CALL oracle.view('in_group_by', 'SELECT v IN (SELECT v FROM b) AS x, sum((SELECT max(v) FROM b WHERE b.k = a.k)), count(*) FILTER (WHERE EXISTS (SELECT FROM c WHERE c.k = a.k)) FROM a GROUP BY 1 HAVING v IN (SELECT v FROM b) OR count(*) > 0');
CALL oracle.view('in_window', 'SELECT id, sum((SELECT count(*) FROM b WHERE b.k = a.k)) OVER (PARTITION BY k IN (SELECT k FROM c) ORDER BY id) FROM a');
CALL oracle.view('in_order_by', 'SELECT id FROM a ORDER BY (SELECT count(*) FROM b WHERE b.k = a.k) DESC, id LIMIT 4');
CALL oracle.view('in_limit', 'SELECT id FROM a ORDER BY v, id LIMIT (SELECT count(*) FROM c) OFFSET (SELECT min(k) FROM b)');
CALL oracle.view('in_on', 'SELECT a.id, b.id AS other FROM a LEFT JOIN b ON b.k = a.k AND a.v + b.v IN (SELECT v FROM c)');
CALL oracle.view('in_full_on', 'SELECT a.id, b.id AS other FROM a FULL JOIN b ON b.k = a.k AND NOT EXISTS (SELECT FROM c WHERE c.v = coalesce(a.v, 1) + b.v)');
CALL oracle.view('in_key', 'SELECT a.id, b.id AS other FROM a JOIN b ON b.v = (SELECT max(v) FROM c WHERE c.k = a.k)');
CALL oracle.view('in_function', 'SELECT u, id, w FROM unnest(ARRAY(SELECT k FROM c)) u, a LEFT JOIN LATERAL (VALUES ((SELECT max(v) FROM b WHERE b.k = a.k)), (1)) x (w) ON w > 1 WHERE a.k = u');
CALL oracle.view('in_direct', 'SELECT percentile_disc((SELECT count(*) / 100.0 FROM b)) WITHIN GROUP (ORDER BY v) AS x, (SELECT rank((SELECT max(v) FROM b WHERE b.k = min(a.k))) WITHIN GROUP (ORDER BY k) FROM c GROUP BY k IS NULL ORDER BY 1 LIMIT 1) FROM a');
CALL oracle.view('of_grouping', 'SELECT k, (SELECT count(*) FROM b WHERE b.k > GROUPING(a.k)), (SELECT GROUPING(a.k)) AS g FROM a GROUP BY ROLLUP (k)');

-- Keys of grouping sets that look alike are still two keys.
CALL oracle.view('alike', 'SELECT k AS x, k AS y, k + 1 AS z, count(*) FROM a GROUP BY GROUPING SETS (1, 2)');
CALL oracle.view('alike_constant', $$SELECT 'all' AS x, 'all' AS y, count(*) FROM a GROUP BY ROLLUP (1)$$);

-- To any depth.
CALL oracle.view('deep_exists', 'SELECT id FROM a WHERE NOT EXISTS (SELECT FROM b WHERE b.k = a.k AND NOT EXISTS (SELECT FROM c WHERE c.k = b.k AND c.v < a.v))');
CALL oracle.view('deep_total', 'SELECT id, (SELECT sum((SELECT count(*) FROM c WHERE c.k = b.k AND c.v < a.v)) FROM b WHERE b.v > (SELECT min(v) FROM c WHERE c.k = a.k)) FROM a');
CALL oracle.view('deep_from', 'SELECT id, (SELECT max(n) FROM (SELECT count(*) AS n FROM b WHERE b.k = a.k GROUP BY t) x), (SELECT min(n) FROM (SELECT count(*) AS n FROM b WHERE b.k = a.k) x) FROM a');
CALL oracle.view('deep_with', 'SELECT id, (WITH x AS (SELECT v FROM b WHERE b.k = a.k) SELECT count(*) FROM x, x y WHERE x.v < y.v), (SELECT (SELECT max(v) + a.v FROM b WHERE b.k = a.k)) AS z FROM a');

-- LATERAL.
CALL oracle.view('lateral_total', 'SELECT id, x.*, x::text AS whole FROM a LEFT JOIN LATERAL (SELECT count(*), jsonb_agg(to_jsonb(b) ORDER BY id) FROM b WHERE b.k = a.k) x ON x.count < 3');
CALL oracle.view('lateral_having', 'SELECT id, x.* FROM a, LATERAL (SELECT count(*) FROM b WHERE b.k = a.k HAVING count(*) < 3) x');
CALL oracle.view('lateral_top', 'SELECT a.id, x.v, x.gap, x::text AS whole FROM a LEFT JOIN LATERAL (SELECT v, v - a.v AS gap FROM b WHERE b.k = a.k ORDER BY v DESC, id LIMIT 2 OFFSET 1) x ON true');
CALL oracle.view('lateral_on', 'SELECT a.id, x.* FROM a LEFT JOIN LATERAL (SELECT v - a.v AS gap FROM b WHERE b.k <> a.k ORDER BY v FETCH FIRST 2 ROWS WITH TIES) x ON gap < -3');
CALL oracle.view('lateral_limit', 'SELECT a.id, x.id AS other FROM a, LATERAL (SELECT id FROM b WHERE b.k = a.k ORDER BY id LIMIT a.v % 3) x');
CALL oracle.view('lateral_window', 'SELECT a.id, x.* FROM a, LATERAL (SELECT DISTINCT t, rank() OVER (ORDER BY t) FROM b WHERE b.k = a.k) x, LATERAL (SELECT DISTINCT ON (k) v FROM c WHERE c.v > x.rank ORDER BY k, v) y');
CALL oracle.view('lateral_rollup', 'SELECT a.id, x.* FROM a, LATERAL (SELECT t, GROUPING(t), count(*) FROM b WHERE b.k = a.k GROUP BY ROLLUP (t)) x');
CALL oracle.view('lateral_union', 'SELECT a.id, x.* FROM a, LATERAL (SELECT v FROM b WHERE b.k = a.k UNION SELECT v FROM c WHERE c.k = a.k) x');
CALL oracle.view('lateral_except', 'SELECT a.id, x.* FROM a, LATERAL (SELECT v FROM b WHERE b.k < a.k UNION ALL SELECT count(*) FROM c WHERE c.k = a.k EXCEPT ALL SELECT a.v ORDER BY 1 LIMIT 3) x');
CALL oracle.view('lateral_left', 'SELECT a.id, x.* FROM a, LATERAL (SELECT b.v, c.n::text FROM b LEFT JOIN c ON c.k = b.k AND c.v > a.v WHERE b.k = a.k) x');
CALL oracle.view('lateral_full', 'SELECT a.id, x.* FROM a, LATERAL (SELECT y.id AS other, z.v FROM (SELECT * FROM b WHERE b.k = a.k) y FULL JOIN (SELECT v FROM c WHERE c.k = a.k OR a.k IS NULL) z USING (v)) x');
CALL oracle.view('lateral_tree', 'SELECT a.id, b.v, g FROM a LEFT JOIN (b JOIN generate_series(a.k, 3) g ON g = b.k) ON b.v > a.v');
CALL oracle.view('lateral_across', 'SELECT a.id, c.v, x.* FROM a, c LEFT JOIN LATERAL (SELECT t FROM b WHERE b.k = a.k AND b.v = c.v) x ON true WHERE c.k = a.k');

-- The closest row, where there is no watermark to wait for.
CALL oracle.view('next_row', 'SELECT a.id, x.id AS other, (SELECT min(v) FROM b WHERE b.v >= a.v) FROM a LEFT JOIN LATERAL (SELECT id FROM b WHERE b.k = a.k AND b.v > a.v ORDER BY v, id DESC LIMIT 1) x ON x.id > 5');
CALL oracle.view('previous_row', 'SELECT a.id, x.id AS other, (SELECT max(v) FROM b WHERE b.v < a.v) FROM a, LATERAL (SELECT id FROM b WHERE b.k = a.k AND b.v BETWEEN a.v - 3 AND a.v ORDER BY v DESC, id LIMIT 1) x');

CREATE VIEW wrong AS SELECT * FROM oracle.check() WHERE verdict <> 'same';
SELECT count(*) AS views, count(*) FILTER (WHERE rows = 0) AS empty FROM oracle.check();
TABLE wrong;
CALL churn(1);
TABLE wrong;
CALL churn(2);
TABLE wrong;
DELETE FROM b;
TABLE wrong;
CALL churn(3);
DELETE FROM c;
TABLE wrong;
CALL churn(4);
TABLE wrong;
SELECT relation, message FROM weir.rejects;

-- A row for which a scalar subquery has several is set aside, for as long as it has.
CREATE TABLE people (id int, name text);
CREATE TABLE phones (person int, number text);
INSERT INTO people VALUES (1, 'Ann'), (2, 'Bo');
INSERT INTO phones VALUES (1, '555-1'), (2, '555-2'), (2, '555-3');
CREATE CONTINUOUS VIEW book AS SELECT name, (SELECT number FROM phones WHERE person = id) FROM people;
SELECT weir.flush();
TABLE book;
SELECT relation, message FROM weir.rejects;
DELETE FROM phones WHERE number = '555-2';
SELECT weir.flush();
SELECT * FROM book ORDER BY name;
