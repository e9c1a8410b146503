\i test/setup.sql
-- Views get other columns and aggregates after their events are gone.
CREATE STREAM s (t int, k int, v int, name text) WITH (time = t, retention = '0');
CREATE PROCEDURE feed(first int, last int) LANGUAGE plpgsql AS $$ BEGIN
  CALL oracle.send('s', format($q$SELECT i, oracle.pick(i, 1, 5), oracle.pick(i, 2, 50), 'n' || i %% 7
                                  FROM generate_series(%s, %s) i WHERE i %% 40 < 30$q$, first, last));
END $$;

\set hop 'FROM s, weir.hop(t, 100, 20)'
\set hop_twin 'FROM s, generate_series(t / 20 * 20 - 80, t, 20) window_start'
\set session 'FROM s, weir.session(t, 5)'
\set session_twin 'FROM (SELECT *, t / 40 * 40 AS window_start FROM s) s'
CALL oracle.view('totals', 'SELECT k, count(*), sum(v) FROM s GROUP BY k');
CALL oracle.view('overall', 'SELECT count(*), sum(sum) FROM totals');
CALL oracle.view('kinds', 'SELECT k, count(DISTINCT name), max(name), avg(v) FROM s GROUP BY k');
CALL oracle.view('best', 'SELECT k, sum(v) FROM s GROUP BY k ORDER BY 2 DESC LIMIT 2');
CALL oracle.view('rolled', 'SELECT k, name, count(*), sum(v) FROM s GROUP BY ROLLUP (k, name)');
CALL oracle.view('tumbles', 'SELECT window_start, k, count(*) FROM s, weir.tumble(t, 100) GROUP BY 1, 2',
                 twin => 'SELECT (t / 100 * 100)::bigint AS window_start, k, count(*) FROM s GROUP BY 1, 2');
CALL oracle.view('hops', 'SELECT window_start::int, count(*) ' || :'hop' || ' GROUP BY window_start',
                 twin => 'SELECT window_start, count(*) ' || :'hop_twin' || ' GROUP BY 1');
CALL oracle.view('visits', 'SELECT window_start::int, count(*) ' || :'session' || ' GROUP BY window_start',
                 twin => 'SELECT window_start, count(*) ' || :'session_twin' || ' GROUP BY 1');
CREATE CONTINUOUS VIEW closed WITH (emit = final) AS
  SELECT window_start, count(*) FROM s, weir.tumble(t, 100) GROUP BY 1;
CREATE CONTINUOUS VIEW settled WITH (correct_for = 50) AS
  SELECT window_start, count(*) FROM s, weir.tumble(t, 100) GROUP BY 1;
CALL feed(0, 249);
SELECT weir.flush();
CALL oracle.await('NOT EXISTS (TABLE s)');
ALTER STREAM s SET (retention = forever);

-- Columns and HAVING over the same groups are exact, and so is whatever is made of the groups.
CALL oracle.replace('totals', 'SELECT k, count(*), sum(v), sum(v) / count(*) AS mean FROM s GROUP BY k');
CALL oracle.replace('best', 'SELECT k, sum(v), rank() OVER (ORDER BY sum(v)) FROM s GROUP BY k ORDER BY 2 LIMIT 3');
CALL oracle.replace('rolled', 'SELECT k, name, count(*), sum(v), grouping(k, name) FROM s
                               GROUP BY ROLLUP (k, name) HAVING count(*) > 5');
SELECT * FROM oracle.check();

-- An aggregate can go.  Two changes add up while the view is paused.
SELECT weir.pause('kinds');
CALL oracle.replace('kinds', 'SELECT k, 0::bigint AS count, max(name), avg(v) FROM s GROUP BY k');
CALL oracle.replace('kinds', 'SELECT k, 0::bigint AS count, NULL::text AS max, avg(v) * 2 AS avg FROM s GROUP BY k');
SELECT weir.resume('kinds');
CALL feed(250, 349);
SELECT * FROM oracle.check();

-- A further aggregate is NULL in the windows that have lost events, and exact in the others.
\set more 'count(DISTINCT name) AS names, max(v), count(*) FILTER (WHERE v > 9) AS big'
\set known 'CASE WHEN window_start > 249 THEN count(DISTINCT name) END AS names, CASE WHEN window_start > 249 THEN max(v) END AS max, CASE WHEN window_start > 249 THEN count(*) FILTER (WHERE v > 9) END AS big'
CALL oracle.replace('tumbles', 'SELECT window_start, k, count(*), ' || :'more' || ' FROM s, weir.tumble(t, 100) GROUP BY 1, 2',
  twin => 'SELECT window_start, k, count(*), ' || :'known' || ' FROM (SELECT *, (t / 100 * 100)::bigint AS window_start FROM s) s GROUP BY 1, 2');
CALL oracle.replace('hops', 'SELECT window_start::int, count(*), ' || :'more' || ' ' || :'hop' || ' GROUP BY window_start',
  twin => 'SELECT window_start, count(*), ' || :'known' || ' ' || :'hop_twin' || ' GROUP BY 1');
CALL oracle.replace('visits', 'SELECT window_start::int, count(*), ' || :'more' || ' ' || :'session' || ' GROUP BY window_start',
  twin => 'SELECT window_start, count(*), ' || :'known' || ' ' || :'session_twin' || ' GROUP BY 1');
SELECT * FROM oracle.check() WHERE view IN ('tumbles', 'hops', 'visits');
CALL feed(350, 449);
CALL oracle.send('s', $$VALUES (5, 1, 1, 'late'), (305, 1, 99, 'late')$$);
SELECT * FROM oracle.check() WHERE view IN ('tumbles', 'hops', 'visits');

-- Over groups that never close it takes "partial", and counts from the oldest retained event.
\set wider 'SELECT k, count(*), sum(v), sum(v) / count(*) AS mean, min(t), count(name) AS named FROM s GROUP BY k'
CREATE OR REPLACE CONTINUOUS VIEW totals AS :wider;
CALL oracle.replace('totals', :'wider', 'partial',
  $$SELECT k, count(*), sum(v), sum(v) / count(*) AS mean, min(t) FILTER (WHERE t > 249 OR name = 'late'),
           count(*) FILTER (WHERE t > 249 OR name = 'late') AS named FROM s GROUP BY k$$);
CALL feed(450, 549);
SELECT * FROM oracle.check() WHERE view IN ('totals', 'overall');
CREATE OR REPLACE CONTINUOUS VIEW totals WITH (partial) AS :wider HAVING max(v) > 0;
CREATE OR REPLACE CONTINUOUS VIEW totals WITH (partial, force) AS :wider;
CREATE CONTINUOUS VIEW other WITH (partial) AS :wider;

-- A join or ranking that holds all its rows gives any aggregate of their columns exactly.
CREATE STREAM sales (id int, shop int, amount int) WITH (retention = '0');
CREATE TABLE shops AS SELECT i AS shop, i % 2 AS region FROM generate_series(0, 3) i;
\set joined 'FROM sales JOIN shops USING (shop) GROUP BY region'
\set latest 'FROM (SELECT DISTINCT ON (shop) shop, amount FROM sales ORDER BY shop, id DESC) l'
SET client_min_messages = warning;
CALL oracle.view('regions', 'SELECT region, sum(amount) ' || :'joined', 'follow = shops');
CALL oracle.view('stock', 'SELECT sum(amount) ' || :'latest');
CALL oracle.send('sales', 'SELECT i, i % 5, i * 7 % 23 FROM generate_series(1, 100) i');
SELECT weir.flush();
CALL oracle.await('NOT EXISTS (TABLE sales)');
CALL oracle.replace('regions', 'SELECT region, sum(amount), max(amount), count(*) ' || :'joined', 'follow = shops');
CALL oracle.replace('stock', 'SELECT sum(amount), min(amount) ' || :'latest');
RESET client_min_messages;
UPDATE shops SET region = 2 WHERE shop = 1;
CALL oracle.send('sales', 'VALUES (101, 1, 50)');
SELECT * FROM oracle.check() WHERE view IN ('regions', 'stock');

-- An OFFSET, a window function over rows in order, and a recursion have not stored enough.
CREATE STREAM hops_seen (t int, a int, b int) WITH (time = t, retention = '0');
SET client_min_messages = warning;
\set skipped 'FROM (SELECT b FROM hops_seen ORDER BY b OFFSET 2) o'
\set gaps 'FROM (SELECT b - lag(b) OVER (ORDER BY t) AS b FROM hops_seen) g'
\set reach 'FROM (WITH RECURSIVE r (b) AS (VALUES (1) UNION SELECT h.b FROM r JOIN hops_seen h ON a = r.b) TABLE r) r'
CREATE CONTINUOUS VIEW skipped AS SELECT sum(b) :skipped;
CREATE CONTINUOUS VIEW gaps AS SELECT sum(b) :gaps;
CREATE CONTINUOUS VIEW reach AS SELECT sum(b) :reach;
INSERT INTO hops_seen SELECT i, i, i + 1 FROM generate_series(1, 9) i;
SELECT weir.flush();
CALL oracle.await('NOT EXISTS (TABLE hops_seen)');
\set VERBOSITY sqlstate
CREATE OR REPLACE CONTINUOUS VIEW skipped AS SELECT sum(b), max(b) :skipped;
CREATE OR REPLACE CONTINUOUS VIEW gaps AS SELECT sum(b), max(b) :gaps;
CREATE OR REPLACE CONTINUOUS VIEW reach AS SELECT sum(b), max(b) :reach;
\set VERBOSITY default
RESET client_min_messages;
SELECT (TABLE skipped) AS skipped, (TABLE gaps) AS gaps, (TABLE reach) AS reach;

-- From here on no event is retained, and the window from 500 on is open.
ALTER STREAM s SET (retention = '0');
CALL oracle.await('NOT EXISTS (TABLE s)');
ALTER STREAM s SET (retention = forever);

-- Rows without state stay as they are.
CREATE OR REPLACE CONTINUOUS VIEW closed WITH (emit = final) AS
  SELECT window_start, count(*), count(*) * 2 AS twice, max(t) FROM s, weir.tumble(t, 100) GROUP BY 1;
CREATE OR REPLACE CONTINUOUS VIEW settled WITH (correct_for = 50) AS
  SELECT window_start, count(*), count(*) * 2 AS twice FROM s, weir.tumble(t, 100) GROUP BY 1;
CALL feed(550, 709);
SELECT weir.flush();
SELECT * FROM closed FULL JOIN settled USING (window_start) ORDER BY 1;

-- What would lose or spoil a row is refused.
ALTER STREAM s SET (retention = '0');
CALL oracle.await('NOT EXISTS (TABLE s)');
CREATE OR REPLACE CONTINUOUS VIEW best AS SELECT k, sum(v), 1::bigint AS rank FROM s WHERE v > 0 GROUP BY k;
CREATE OR REPLACE CONTINUOUS VIEW settled WITH (correct_for = 50, partial) AS
  SELECT window_start, count(v), count(*) * 2 AS twice FROM s, weir.tumble(t, 100) GROUP BY 1;
CREATE OR REPLACE CONTINUOUS VIEW closed WITH (emit = final) AS
  SELECT window_start, count(*), count(*) * 2 AS twice, max(t) FROM s, weir.tumble(t, 50) GROUP BY 1;
SELECT * FROM oracle.check();
SELECT relation, reason, count(*) FROM weir.rejects GROUP BY 1, 2 ORDER BY relation::text, 2;

-- Calls that share a set of distinct values gain another, and their windows begin and cease to end.
SET client_min_messages = warning;
CREATE STREAM bids (t int, who int, price int) WITH (time = t, lateness = 1000);
CREATE PROCEDURE bid(salt int) LANGUAGE plpgsql AS $$ BEGIN
  CALL oracle.send('bids', format('SELECT i %% 20, oracle.pick(i, %s, 60), i %% 9
                                   FROM generate_series(1, 70) i', salt));
END $$;
\set bidders 'SELECT window_start, count(DISTINCT who) AS n, sum(DISTINCT who) FILTER (WHERE price > 4), count(DISTINCT who) FILTER (WHERE price < 2) %s FROM bids, weir.tumble(t, 10) GROUP BY 1'
CALL oracle.view('bidders', format(:'bidders', ''));
CALL bid(1);
SELECT * FROM oracle.check('bidders');
CALL oracle.replace('bidders', format(:'bidders', ', avg(DISTINCT who)'));
CALL bid(2);
SELECT * FROM oracle.check('bidders');
ALTER STREAM bids SET (retention = '0');
CALL oracle.await('NOT EXISTS (TABLE bids)');
ALTER CONTINUOUS VIEW bidders SET (correct_for = 500);
CALL bid(3);
SELECT * FROM oracle.check('bidders');
ALTER CONTINUOUS VIEW bidders RESET (correct_for);
CALL bid(4);
SELECT * FROM oracle.check('bidders');
