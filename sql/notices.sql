\i test/setup.sql
-- CREATE says where a view will differ from its SELECT, and names the way out.
\set VERBOSITY default
CREATE STREAM s (id int, ts timestamptz, ends timestamptz) WITH (time = 'ts');
CREATE TABLE bans (id int PRIMARY KEY, until timestamptz);

-- Comparisons that read the clock once.
CREATE TABLE open WITH (continuous) AS SELECT id FROM s WHERE ends IS NULL OR ends > now();
CREATE TABLE closed WITH (continuous, emit = 'final') AS
  SELECT date_trunc('hour', ts), count(*) FILTER (WHERE now() - ts > '1 minute') FROM s GROUP BY 1;
\set VERBOSITY terse
CREATE FUNCTION is_past(at timestamptz) RETURNS boolean LANGUAGE sql STABLE RETURN at < now();
CREATE TABLE grouped WITH (continuous) AS
  SELECT id, CASE WHEN max(ts) < weir.watermark('s') THEN 'behind' END, bool_or(is_past(ends)),
         CASE max(ts)::date WHEN current_date THEN 1 END AS today
  FROM s WHERE coalesce(ends, now()) >= now() GROUP BY id HAVING age(min(ts)) < '1 day';
CREATE TABLE nested WITH (continuous) AS
  WITH p AS (SELECT now() AS at)
  SELECT x.id, lag(ts) OVER (ORDER BY ts) > now() AS ahead
  FROM (SELECT *, now() - ts AS age FROM s) x LEFT JOIN bans b ON b.id = x.id AND b.until > now(), p
  WHERE age < '1 hour' AND ends > at AND ts > (SELECT now() - interval '1 day')
    AND current_date NOT IN (SELECT until::date FROM bans)
    AND NOT EXISTS (SELECT FROM bans JOIN bans c USING (id) WHERE id = x.id AND c.until >= now());
CREATE TABLE spans WITH (continuous) AS
  SELECT span, (SELECT count(*) FROM s WHERE ts > now() - span AND ends > 'today'::text::date)
  FROM (VALUES (interval '5 minutes'), ('1 hour')) spans (span);

-- Nothing is said of what slides, or of a mere stamp.  An age looks as if it would grow.
CREATE TABLE sliding WITH (continuous) AS
  SELECT s.id, now() AS seen FROM s JOIN bans b ON b.id = s.id AND b.until > now()
  WHERE ts BETWEEN now() - interval '1 hour' AND now();
\set VERBOSITY default
CREATE TABLE ages WITH (continuous) AS SELECT id, now() - max(ts) AS idle FROM s GROUP BY id;

-- The way out.
CREATE TABLE open WITH (continuous, replace, clock = 'live') AS SELECT id FROM s WHERE ends IS NULL OR ends > now();
SELECT options FROM weir.views WHERE view = 'open'::regclass;

-- A table that is looked up without any stream, and a function that reads what is not followed.
CREATE TABLE named WITH (continuous) AS SELECT id, until FROM ages JOIN bans USING (id);
CREATE TABLE followed WITH (continuous, follow = bans) AS SELECT id, until FROM ages JOIN bans USING (id);
CREATE FUNCTION bans_of(who int) RETURNS bigint LANGUAGE sql STABLE RETURN (SELECT count(*) FROM bans WHERE id = who);
CREATE TABLE counted WITH (continuous) AS SELECT id, bans_of(id + 1) FROM bans;
CREATE TABLE stamped WITH (continuous) AS SELECT id, bans_of(id) FROM s;

-- How a table stores a value cannot be seen from its copy.
CREATE TABLE sizes WITH (continuous) AS SELECT pg_column_size(until) FROM bans;

-- Rows that wait for a next one.
CREATE TABLE nexts WITH (continuous) AS SELECT id, lead(ts) OVER (PARTITION BY id ORDER BY ts) FROM s;
CREATE TABLE in_time WITH (continuous) AS
  SELECT id, nth_value(ts, 2) OVER (PARTITION BY id ORDER BY ts RANGE BETWEEN CURRENT ROW AND '1 hour' FOLLOWING) FROM s;
CREATE TABLE next_times WITH (continuous, emit = 'final') AS
  SELECT id, (SELECT min(ts) FROM s n WHERE n.id = s.id AND n.ts > s.ts) FROM s;

-- However many operators grow without bound, it is said once.
CREATE TABLE chained WITH (continuous) AS
  SELECT a.id, d.ts FROM s a JOIN s b USING (id) JOIN s c USING (id) LEFT JOIN s d USING (id);
