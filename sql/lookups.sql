\i test/setup.sql

-- Steps of thousands of events look their tables up by hash joins.
CREATE TYPE size AS ENUM ('small', 'large');
DO $$
BEGIN
  CREATE COLLATION caseless (provider = icu, locale = 'und-u-ks-level2', deterministic = false);
  CREATE FUNCTION respell(t text) RETURNS text IMMUTABLE RETURN upper(t);
EXCEPTION WHEN feature_not_supported THEN -- a server without ICU
  CREATE COLLATION caseless FROM "C";
  CREATE FUNCTION respell(t text) RETURNS text IMMUTABLE RETURN t;
END $$;
CREATE STREAM s (k int, small smallint, name varchar(20), id uuid, size size, day date, price numeric);
CREATE TABLE d (k bigint, name text, id uuid, size size, day date, price numeric, tier text, long text);
INSERT INTO d
SELECT nullif(i - 100, 7), nullif('name ' || i % 150, 'name 3'), md5(i::text)::uuid,
       (enum_range(NULL::size))[i % 3], date '2025-01-01' + i, i / 10.0,
       nullif('tier ' || i % 4, 'tier 0'), CASE WHEN i % 90 = 0 THEN repeat(md5(i::text), 9000) END
FROM generate_series(0, 299) i;
CREATE TABLE nothing (k int, tier text);
ANALYZE d, nothing;

CALL oracle.view('inner_join', 'SELECT tier, count(*), sum(s.k) FROM s JOIN d USING (k) GROUP BY 1');
CALL oracle.view('left_join', 'SELECT s.k, upper(tier), d.day FROM s LEFT JOIN d ON d.k = small');
CALL oracle.view('semi_join', 'SELECT k FROM s WHERE EXISTS (SELECT FROM d WHERE d.name = s.name)');
CALL oracle.view('anti_join', 'SELECT k FROM s WHERE NOT EXISTS (SELECT FROM d WHERE d.k = s.k)');
CALL oracle.view('twins', 'SELECT s.k, d.id FROM s LEFT JOIN d USING (name)');
CALL oracle.view('many_twins', 'SELECT d.k, count(*) FROM s JOIN d USING (size) GROUP BY 1');
CALL oracle.view('two_keys', 'SELECT s.k, tier FROM s JOIN d USING (name, size)');
CALL oracle.view('by_uuid', 'SELECT s.k, tier FROM s JOIN d USING (id)');
CALL oracle.view('computed', 'SELECT s.k, tier FROM s JOIN d ON d.day - 1 = s.day + s.k % 2');
CALL oracle.view('filtered', $$SELECT s.k, d.k AS dk FROM s LEFT JOIN d ON d.k = s.k AND tier > 'tier 1'$$);
CALL oracle.view('toasted', 'SELECT md5(long), count(*) FROM s JOIN d USING (k) GROUP BY 1');
CALL oracle.view('whole_row', 'SELECT s.k, md5(d::text) FROM s JOIN d USING (k) WHERE long IS NULL');
CALL oracle.view('empty_left', 'SELECT k, tier FROM s LEFT JOIN nothing USING (k)');
CALL oracle.view('empty_anti', 'SELECT k FROM s WHERE NOT EXISTS (SELECT FROM nothing n WHERE n.k = s.k)');

-- These keys can be equal when their bytes are not, and this condition is more than keys.
CALL oracle.view('by_numeric', 'SELECT s.k, tier FROM s JOIN d USING (price)');
CALL oracle.view('by_collation', 'SELECT s.k, d.k AS dk FROM s JOIN d ON d.name = respell(s.name) COLLATE caseless');
CALL oracle.view('unequal', 'SELECT s.k, tier FROM s LEFT JOIN d ON d.k = s.k AND d.day < s.day');

CALL oracle.send('s', $$
  SELECT nullif(i % 400 - 150, 9), i % 50 - 25, nullif('name ' || i % 170, 'name 5'),
         md5((i % 333)::text)::uuid, (enum_range(NULL::size))[i % 3], date '2025-01-01' + i % 360,
         round(i % 400 / 10.0, 1)
  FROM generate_series(1, 9000) i$$);
SELECT * FROM oracle.check();

-- Other types of key, and other plans beneath the hash table.
CREATE DOMAIN label AS text CHECK (VALUE <> '');
CREATE STREAM e (k int, label label, name name, letter "char", oid oid, list int[], net cidr);
CREATE TABLE t (k int, label label, name name, letter "char", oid oid, list int[], net inet, n int)
  PARTITION BY HASH (k);
CREATE TABLE t0 PARTITION OF t FOR VALUES WITH (modulus 2, remainder 0);
CREATE TABLE t1 PARTITION OF t FOR VALUES WITH (modulus 2, remainder 1);
CREATE FUNCTION sample(i int) RETURNS t LANGUAGE sql
  RETURN (nullif(i, 0), 'l' || i, 'n' || i, (i % 200 - 100)::"char", 4294967295 - i, ARRAY[i, NULL],
          '10.0.0.0'::inet + i, i)::t;
INSERT INTO t SELECT (sample(i)).* FROM generate_series(0, 199) i;
ANALYZE t;
CREATE VIEW marked AS SELECT k, 'found' AS mark, coalesce(nullif(n, 5), -1) AS n FROM t;

CALL oracle.view('by_domain', 'SELECT e.k, t.list, t.label FROM e JOIN t USING (label)');
CALL oracle.view('by_name', 'SELECT e.k, t.name FROM e JOIN t USING (name)');
CALL oracle.view('by_char', 'SELECT e.k, n FROM e JOIN t USING (letter)');
CALL oracle.view('by_oid', 'SELECT e.k, n FROM e JOIN t USING (oid)');
CALL oracle.view('by_array', 'SELECT e.k, n FROM e JOIN t USING (list)');
CALL oracle.view('by_network', 'SELECT e.k, n FROM e JOIN t ON t.net = e.net');
CALL oracle.view('placeholders', 'SELECT e.k, mark, n FROM e LEFT JOIN marked USING (k)');
CALL oracle.view('grouped', $$SELECT e.k, names FROM e
  JOIN (SELECT k / 3 AS k, array_agg(name ORDER BY name) AS names FROM t GROUP BY 1) g USING (k)$$);
CALL oracle.view('init_plan', $$SELECT e.k, n FROM e
  LEFT JOIN t ON t.k = e.k AND n > (SELECT avg(n) FROM t)$$);
CALL oracle.view('retracted', $$SELECT c.k, t.label
  FROM (SELECT k, count(*)::int AS seen FROM e GROUP BY k) c LEFT JOIN t ON t.k = c.k + c.seen$$);

-- The row of t whose k is NULL would divide by zero.
CALL oracle.view('null_first', 'SELECT e.k, n FROM e JOIN t ON t.k = e.k AND 100 / n = 100 / e.k');

CREATE VIEW arrivals AS
  SELECT k, label, name, letter, oid, list, net FROM generate_series(1, 6000) i, sample(i % 3000);
CALL oracle.send('e', 'TABLE arrivals');
SELECT weir.flush();
CALL oracle.send('e', 'TABLE arrivals');
SELECT * FROM oracle.check();

-- The next step sees the table as it is then.
CREATE STREAM visits (k int);
CREATE CONTINUOUS VIEW tiers AS SELECT tier, count(*) FROM visits JOIN d USING (k) GROUP BY 1;
INSERT INTO visits SELECT 1 FROM generate_series(1, 2000);
SELECT weir.flush();
UPDATE d SET tier = 'moved' WHERE k = 1;
INSERT INTO visits SELECT 1 FROM generate_series(1, 3000);
SELECT weir.flush();
SELECT * FROM tiers ORDER BY 1;

-- A key that cannot be computed costs only its own row.
CREATE CONTINUOUS VIEW divided AS SELECT count(*) FROM visits v JOIN d ON d.k = 100 / v.k;
INSERT INTO visits SELECT (i % 1000 <> 0)::int FROM generate_series(1, 2000) i;
SELECT weir.flush();
TABLE divided;
SELECT relation, message, event FROM weir.rejects;

-- A table that is far larger than its statistics say is left to the executor.
CREATE TABLE wide (k int, pad text) WITH (autovacuum_enabled = off);
INSERT INTO wide SELECT i, '' FROM generate_series(1, 100) i;
ANALYZE wide;
UPDATE wide SET pad = repeat('x', 1000000);
CREATE CONTINUOUS VIEW padded AS
  SELECT sum(octet_length(pad)) FROM visits v JOIN wide ON wide.k = v.k - 1 + 100 * (v.k = 0)::int;
SELECT weir.flush();
TABLE padded;

-- A subquery's columns are not computed for the rows that a lookup drops.
CREATE STREAM shares (k int, v int);
CREATE TABLE divisors AS SELECT k, k > 0 AS valid FROM generate_series(0, 3) k;
\set parts '(SELECT k, v / k AS part, k + 1 AS next FROM shares) x'
SELECT format('CALL oracle.view(%L, %L)', name, 'SELECT part FROM ' || :'parts' || rest)
FROM (VALUES ('part_in', ' WHERE k IN (SELECT k FROM divisors WHERE valid)'),
             ('part_join', ' JOIN divisors a ON a.k = next JOIN divisors b ON b.k = x.k AND b.valid'),
             ('part_left', ' LEFT JOIN divisors USING (k) WHERE valid')) v (name, rest)
\gexec
CALL oracle.send('shares', 'SELECT i % 5, i FROM generate_series(1, 20) i');
SELECT c.* FROM unnest('{part_in, part_join, part_left}'::text[]) name, oracle.check(name) c;
SELECT count(*) AS rejects FROM weir.rejects WHERE relation::text LIKE 'part%';

-- Another view's row can be corrected for as long as the window above its lookup is open.
CREATE STREAM beats (k int, t int) WITH (time = 't');
CREATE CONTINUOUS VIEW per_beat AS SELECT k, t, count(*) FROM beats GROUP BY k, t;
CREATE CONTINUOUS VIEW per_hundred WITH (correct_for = '0') AS
  SELECT t / 100 AS hundred, valid, sum(count) FROM per_beat JOIN divisors USING (k) GROUP BY 1, 2;
INSERT INTO beats VALUES (1, 5), (1, 30);
SELECT weir.flush();
INSERT INTO beats VALUES (1, 5);
SELECT weir.flush();
TABLE per_hundred;

-- Once it has closed, both halves of a correction are rejected, also in the step that closes it.
SELECT weir.pause('per_hundred');
INSERT INTO beats VALUES (1, 110);
SELECT weir.flush('per_beat');
INSERT INTO beats VALUES (1, 30);
SELECT weir.flush('per_beat');
SELECT weir.resume('per_hundred');
SELECT weir.flush();
TABLE per_hundred ORDER BY 1;
SELECT reason, event FROM weir.rejects WHERE relation = 'per_hundred'::regclass ORDER BY 2;
