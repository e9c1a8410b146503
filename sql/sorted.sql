\i test/setup.sql
SET client_min_messages = warning;

CREATE TABLE scores (id int PRIMARY KEY, team int, points int);
INSERT INTO scores SELECT i, i % 3, oracle.pick(i, 1, 1000) FROM generate_series(1, 60) i;
CREATE VIEW best AS SELECT id, team FROM scores ORDER BY points DESC, id;
CREATE AGGREGATE glue(text) (SFUNC = textcat, STYPE = text, INITCOND = '');

-- A subquery's order chooses the rows of an outer LIMIT, through filters and further subqueries.
CALL oracle.view('first', 'SELECT * FROM best LIMIT 1');
CALL oracle.view('page',
  'SELECT b::text FROM (SELECT id + 1 AS n FROM best WHERE team > 0) b LIMIT 3 OFFSET 2');
CALL oracle.view('rest', 'SELECT id FROM best OFFSET 50');
CALL oracle.view('own_order', 'SELECT id FROM best ORDER BY id LIMIT 2');
CALL oracle.view('of_groups',
  'SELECT team FROM (SELECT team FROM scores GROUP BY 1 ORDER BY sum(points)) q LIMIT 1');
CALL oracle.view('of_union',
  'SELECT * FROM (SELECT id FROM scores UNION SELECT points FROM scores ORDER BY 1 DESC) q LIMIT 2');
CALL oracle.view('per_team', $$SELECT DISTINCT ON (team) * FROM (
  SELECT id, team FROM scores ORDER BY team, points DESC, id) q$$);
CALL oracle.view('for_each', $$SELECT id, (SELECT b.id FROM best b WHERE b.team = s.team LIMIT 1) AS leader
  FROM scores s WHERE id < 5$$);

-- It is the order in which aggregates see their rows, unless they have their own.
CALL oracle.view('lists', $$SELECT array_agg(id), string_agg(id::text, ',') FILTER (WHERE team = 1),
  jsonb_agg(team), glue(id::text), array_agg(id ORDER BY id) AS by_id, sum(id) FROM best$$,
  -- From 16 on, PostgreSQL would sort the input of all the calls for the one with ORDER BY.
  twin => $$SELECT array_agg(id), string_agg(id::text, ',') FILTER (WHERE team = 1), jsonb_agg(team),
  glue(id::text), (SELECT array_agg(id ORDER BY id) FROM best) AS by_id, sum(id) FROM best$$);
CALL oracle.view('team_lists', 'SELECT team, array_agg(id) FROM best GROUP BY team', twin =>
  'SELECT team, array_agg(id ORDER BY points DESC, id) FROM scores GROUP BY team');
CALL oracle.view('listed', 'SELECT ARRAY(SELECT id FROM best WHERE team = 2)');

-- Window functions count in that order, but all rows remain peers.
CALL oracle.view('numbered', $$SELECT id, row_number() OVER (), lag(id) OVER (), rank() OVER (),
  ntile(4) OVER (), sum(id) OVER (), last_value(id) OVER (), array_agg(team) OVER (),
  sum(id) OVER (ROWS 2 PRECEDING) AS recent FROM best$$);
CALL oracle.view('podium',
  'SELECT * FROM (SELECT id, row_number() OVER () AS place FROM best) q WHERE place <= 3');

-- Each reader of a WITH query gets it.
CALL oracle.view('shared', $$WITH b AS (SELECT id FROM best)
  SELECT (SELECT id FROM b LIMIT 1), (SELECT count(*) FROM b), (SELECT array_agg(id) FROM b)$$);

-- A function's rows have an order too, and so have the branches of UNION ALL.
CALL oracle.view('mapped', $$SELECT id, ARRAY(
  SELECT (SELECT points FROM scores WHERE id = x) FROM unnest(ARRAY[9, s.id, 4, 7]) x)
  FROM scores s WHERE id < 9$$);
CALL oracle.view('spread', $$SELECT array_agg(x) FROM (SELECT * FROM best LIMIT 3) b,
  unnest(ARRAY[id, team, -id]) x$$);
CALL oracle.view('branches', $$SELECT array_agg(id) FROM (
  (SELECT id FROM best WHERE team = 1) UNION ALL SELECT 0
  UNION ALL (SELECT id FROM scores WHERE id < 9 ORDER BY id::text DESC)) q$$);
CALL oracle.view('fallback', 'SELECT id FROM scores WHERE id = 7 UNION ALL SELECT 0 LIMIT 1');

CREATE STREAM bids (id int, price int);
CALL oracle.view('highest', 'SELECT * FROM (SELECT id FROM bids ORDER BY price DESC, id) q LIMIT 2');
CALL oracle.send('bids', 'SELECT i, oracle.pick(i, 2, 99) FROM generate_series(1, 40) i');

SELECT * FROM oracle.check();
DELETE FROM scores WHERE id IN (SELECT id FROM best LIMIT 5);
UPDATE scores SET points = 999 - points WHERE id % 4 = 0;
CALL oracle.send('bids', 'VALUES (41, 100)');
SELECT count(*), count(*) FILTER (WHERE verdict = 'same') AS same FROM oracle.check();

-- An aggregate that cannot depend on order keeps no rows for it.
CREATE CONTINUOUS VIEW total AS SELECT sum(id), max(id) FROM (SELECT * FROM bids ORDER BY price) q;
INSERT INTO bids SELECT i, i FROM generate_series(1, 5000) i;
SELECT weir.flush();
SELECT state_bytes < 1000 AS small FROM weir.views WHERE view = 'total'::regclass;
