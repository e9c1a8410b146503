\i test/setup.sql
-- With clock = 'live' a view equals its SELECT at any time.  The twins read the same stopped clock.
CREATE TABLE twin.clock AS SELECT timestamptz '2024-05-30 23:58:00' AS at;
CREATE FUNCTION twin.at() RETURNS timestamptz LANGUAGE sql STABLE RETURN (TABLE twin.clock);
SELECT weir_internal.set_clock(twin.at());

CREATE PROCEDURE live(name text, query text, options text = NULL) LANGUAGE plpgsql AS $$
DECLARE
  twin text := query;
  spelling record;
BEGIN
  FOR spelling IN VALUES ('now\(\)|current_timestamp|\w+_timestamp\(\)', 'twin.at()'), ('current_date', 'twin.at()::date'),
    ('localtimestamp', 'twin.at()::timestamp'), ('localtime', 'twin.at()::time'), ('age\(born\)', 'age(twin.at()::date, born)'),
    ('is_recent\(ts\)', $r$ts > twin.at() - interval '1 hour'$r$)
  LOOP
    twin := regexp_replace(twin, spelling.column1, spelling.column2, 'g');
  END LOOP;
  CALL oracle.view(name, query, concat_ws(', ', $o$clock = 'live'$o$, options), twin);
END $$;
CREATE FUNCTION is_recent(at timestamptz) RETURNS boolean LANGUAGE sql STABLE RETURN at > now() - interval '1 hour';

CREATE STREAM s (id int, k int, ts timestamptz, ends timestamptz, ttl interval, ms bigint, born date, opens time, raw text);
CREATE TABLE promos (id int PRIMARY KEY, k int, ends timestamptz);
CREATE TABLE settings AS SELECT interval '10 minutes' AS ttl;
CREATE VIEW events AS
  SELECT i AS id, i % 5 AS k, ts, ts + nullif(oracle.pick(i, 2, 6), 0) * interval '7 minutes' AS ends,
         oracle.pick(i, 3, 9) * interval '5 minutes' AS ttl, extract(epoch FROM ts)::bigint * 1000 AS ms,
         date '2006-05-25' + oracle.pick(i, 4, 40) AS born, time '00:00' + oracle.pick(i, 5, 24) * interval '1 hour' AS opens,
         CASE WHEN i % 3 = 0 THEN 'soon' ELSE ts::text END AS raw
  FROM generate_series(1, 150) i,
       LATERAL (SELECT twin.at() + (oracle.pick(i, 1, 60) - 40) * CASE WHEN i % 4 = 0 THEN interval '1 day' ELSE '2 minutes' END) t (ts);
CALL oracle.send('s', 'TABLE events LIMIT 100');
INSERT INTO promos SELECT id, id % 7, ends FROM events LIMIT 20;

-- Ways to spell a comparison.
CREATE TABLE spellings AS SELECT 'c' || n AS name, condition FROM string_to_table(
$$ends IS NULL OR ends > now()
NOT (ts <= now() - interval '10 minutes')
now() - ts < interval '1 hour'
now() - ts <= ttl
ts - now() > interval '-30 minutes'
ts > now() - ttl
now() - ts BETWEEN '5 minutes' AND '20 minutes'
now() NOT BETWEEN ts AND ends
now() BETWEEN SYMMETRIC ends AND ts
now() BETWEEN ts AND coalesce(ends, now())
coalesce(ends, now() + interval '1 day') > now()
coalesce(ends, now()) - ts > interval '20 minutes'
least(ends, now()) - ts >= interval '14 minutes'
age(now(), ts) < interval '1 hour'
age(born) >= interval '18 years'
extract(year FROM age(born)) >= 18
date_part('day', now() - ts) = 1
ts::date = current_date
ts::date <> current_date - 1
date(ts) IN (current_date, current_date - 7)
ts::date IS DISTINCT FROM now()::date
current_date - ts::date < 3
date_trunc('hour', ts) = date_trunc('hour', current_timestamp)
date_trunc('week', ts) = date_trunc('week', current_date)
date_bin('5 minutes', ts, '2000-01-01') = date_bin('5 minutes', now(), '2000-01-01')
(ts AT TIME ZONE 'Asia/Tokyo')::date = (now() AT TIME ZONE 'Asia/Tokyo')::date
extract(month FROM ts) = extract(month FROM now()) AND extract(year FROM ts) = extract(year FROM now())
extract(dow FROM ts) = extract(dow FROM now())
extract(hour FROM now()) < k
to_char(ts, 'YYYY-MM') = to_char(now(), 'YYYY-MM')
to_char(born, 'MM-DD') = to_char(now(), 'MM-DD')
extract(epoch FROM ts) > extract(epoch FROM now()) - 600
extract(epoch FROM now() - ts) / 60 < 10
ms > (extract(epoch FROM clock_timestamp()) * 1000)::bigint - 600000
ms / 1000 >= extract(epoch FROM now())::int - 600
floor(extract(epoch FROM now() - ts) / 600) = 1
abs(extract(epoch FROM ts - now())) < 300
to_timestamp(ms / 1000.0) > statement_timestamp() - interval '10 minutes' OR k = 0
ts::timestamp > localtimestamp - k * interval '5 minutes'
localtime >= opens
localtime - opens BETWEEN '0' AND '2 hours'
daterange(current_date - 3, current_date, '()') && daterange(ts::date, ts::date + 1)
now()::time BETWEEN opens AND opens + interval '1 hour'
tstzrange(ts, ends) @> now()
ts <@ tstzrange(now() - interval '20 minutes', now(), '(]')
tstzrange(ts, ends) && tstzrange(now(), now() + interval '5 minutes')
(ts, ends) OVERLAPS (now(), interval '5 minutes')
(ends > now()) IS NOT FALSE
ts = now()
CASE ts::date WHEN current_date THEN true WHEN current_date - 1 THEN k = 1 END
ts > now() - CASE WHEN k = 0 THEN interval '1 day' ELSE interval '10 minutes' END
CASE WHEN raw <> 'soon' THEN raw::timestamptz > now() END
k = 0 OR now() - ts < interval '1 hour' / k
now() < '2024-05-31 00:10'
is_recent(ts)
(ts, id) > (now(), 5)
now() > ALL (ARRAY[ts, ends])
now() < ANY (SELECT ends FROM s other WHERE other.k = s.k)
100 * exp(extract(epoch FROM ts - now()) / 86400 / 30) > 99
ts > (SELECT now() - interval '10 minutes')
ts > (SELECT now() - ttl FROM settings)
now() - ts < (SELECT ttl FROM settings)
EXISTS (SELECT FROM unnest(ARRAY[ts, ends]) t WHERE t > now())$$, E'\n') WITH ORDINALITY AS c (condition, n);
SET client_min_messages = warning;
DO $$
DECLARE
  c spellings;
BEGIN
  FOR c IN TABLE spellings LOOP
    CALL live(c.name, 'SELECT id FROM s WHERE ' || c.condition);
  END LOOP;
END $$;

-- Places to put one.
CALL live('listed', $$SELECT id, ends > now() AS open, current_date - ts::date AS days,
                             CASE WHEN now() - ts < '10 minutes' THEN 'new' WHEN ends > now() THEN raw END AS state FROM s$$);
CALL live('filtered', $$SELECT k, count(*) FILTER (WHERE now() - ts < '1 hour') AS lately, count(*) AS ever,
                               sum(CASE WHEN ts::date = current_date THEN id END) AS today FROM s GROUP BY k$$);
CALL live('silent', $$SELECT id / 9 AS device, max(ts) < now() - interval '5 minutes' AS offline FROM s
                      GROUP BY 1 HAVING now() - min(ts) > '30 days' OR count(*) < 9$$);
CALL live('keyed', $$SELECT ts > now() AS ahead, width_bucket(current_date - born, 6570, 6600, 3) AS age, count(*) FROM s GROUP BY 1, 2$$);
CALL live('ranked', $$SELECT id FROM s ORDER BY ends > now() DESC NULLS LAST, id LIMIT 20$$);
CALL live('framed', $$SELECT id, count(*) FILTER (WHERE ends > now()) OVER (PARTITION BY k),
                             lag(ends) OVER (ORDER BY id) < now() AS freed FROM s$$);
CALL live('aged', $$WITH p AS (SELECT now() - interval '1 day' AS since, current_date AS today)
                    SELECT id FROM (SELECT *, now() - ends AS age FROM s) x, p
                    WHERE ts > since AND (age < '5 minutes' OR ts::date < today)$$);
CALL live('absent', $$SELECT id, x.left < '10 minutes' AS soon FROM s
                      LEFT JOIN (SELECT id, coalesce(ends, '2024-06-01') - now() AS left FROM promos) x USING (id)$$, 'follow = promos');
CALL live('joined', $$SELECT s.id, p.id AS promo FROM s JOIN promos p ON p.k = s.k AND now() - s.ts < p.ends - s.ts$$, 'follow = promos');
CALL live('kept', $$SELECT s.id, p.id AS promo FROM s FULL JOIN promos p
                    ON p.k = s.k AND (least(p.ends, s.ends) > now() OR p.ends IS NULL)$$, 'follow = promos');
CALL live('looked_up', $$SELECT s.id, t.ttl FROM s LEFT JOIN settings t ON now() - s.ts < t.ttl$$);
CALL live('unmatched', $$SELECT id FROM s WHERE NOT EXISTS (SELECT FROM promos p WHERE p.k = s.k AND now() - p.ends < '0')$$);
CALL live('tabled', $$SELECT k, count(*) FROM promos WHERE ends IS NULL OR ends > now() GROUP BY k$$);
CALL live('days', $$SELECT d::date, count(s.id) FROM generate_series(current_date - 6, current_date, '1 day') d
                    LEFT JOIN s ON s.ts::date = d::date GROUP BY 1$$);

-- Time moves, to the very microsecond of a change too, and rows come and go meanwhile.
CREATE TABLE seen (view text, rows text, verdict text);
CREATE FUNCTION digest(view text) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
  EXECUTE format('SELECT md5(string_agg(v::text, '''' ORDER BY v::text)) FROM %I v', view) INTO view;
  RETURN coalesce(view, '');
END $$;
CREATE PROCEDURE pass(VARIADIC times interval[]) LANGUAGE plpgsql AS $$
DECLARE
  step interval;
BEGIN
  FOREACH step IN ARRAY times LOOP
    UPDATE twin.clock SET at = at + step;
    PERFORM weir_internal.set_clock(twin.at());
    COMMIT;
    INSERT INTO seen SELECT view, digest(view), verdict FROM oracle.check();
  END LOOP;
END $$;
CALL pass('0', '1 us', '119.999998 s', '1 us', '1 us');
CALL oracle.send('s', 'TABLE events OFFSET 100');
UPDATE promos SET ends = ends + interval '30 minutes' WHERE id % 3 = 0;
CALL pass('11 minutes', '1 hour');
DELETE FROM promos WHERE id % 4 = 0;
CALL pass('1 day', '9 days', '2 months');
SELECT count(DISTINCT view) AS views, array_agg(DISTINCT verdict) FROM seen;
SELECT view, condition, verdict FROM seen LEFT JOIN spellings ON name = view WHERE verdict <> 'same';
SELECT view AS never_changed FROM seen GROUP BY view HAVING count(DISTINCT rows) = 1;
SELECT relation, message FROM weir.rejects;

-- A row is forgotten after its last change.
SELECT substring(line FROM 'state.*') AS state FROM weir.explain('c3') line WHERE line LIKE '%clock%';
SELECT options -> 'clock' AS clock, weir.definition('c3') LIKE '%clock = ''live''%' AS defined FROM weir.views WHERE view = 'c3'::regclass;

-- A row whose value begins to fail is rejected then.
CALL live('failing', $$SELECT id, CASE WHEN now() - ts > '1 minute' THEN 1 / k END AS share FROM s WHERE id > 1000$$);
INSERT INTO s (id, k, ts) VALUES (1001, 0, twin.at()), (1002, 1, twin.at());
SELECT weir.flush();
TABLE failing ORDER BY id;
SELECT weir_internal.set_clock(twin.at() + interval '2 minutes');
SELECT weir.flush();
TABLE failing ORDER BY id;
SELECT relation, message, event -> 'id' AS id FROM weir.rejects;

-- A watermark is a clock too, and is NULL at first.
CREATE STREAM beats (t bigint, device int) WITH (time = 't');
CREATE STREAM ticks (ts timestamptz) WITH (time = 'ts');
CALL live('lagging', $$SELECT device, weir.watermark_int('public.beats') - max(t) > 10 AS silent,
                              coalesce(weir.watermark('public.ticks') - '2000-01-01' > '1 day', false) OR max(t) < 0 AS ticking
                       FROM beats GROUP BY device$$);
CALL oracle.send('beats', 'VALUES (1, 1), (5, 2), (12, 3)');
SELECT weir.flush();
TABLE lagging ORDER BY device;
SELECT weir.advance('beats', 16), weir.advance('ticks', '2000-01-03');
SELECT weir.flush();
TABLE lagging ORDER BY device;

-- What cannot be kept moving is refused.
\set VERBOSITY terse
CALL live('no', $$SELECT k FROM s GROUP BY k HAVING avg(now() - ts) < '1 minute'$$);
CALL live('no', $$SELECT id FROM s WHERE sin(extract(epoch FROM now() - ts)) > 0$$);
CALL live('no', $$SELECT * FROM ticks WHERE now() - weir.watermark('ticks') > ts - '2000-01-01'$$);
CALL live('no', $$SELECT id FROM (SELECT DISTINCT id, now() - ts AS age FROM s) x WHERE age < '1 minute'$$);
CALL live('no', $$SELECT id FROM s, generate_series(now() - '1 day'::interval, now(), '1 hour') h WHERE ts > h$$);
CALL live('no', $$SELECT date_trunc('hour', ts), count(*) FILTER (WHERE ts > now()) FROM ticks GROUP BY 1$$, $$emit = 'final'$$);
CREATE TABLE no WITH (continuous, clock = 'sometimes') AS TABLE ticks;
