-- The load and the views of steady.pl.  Events are a function of their number, so plain SQL can
-- compute what any view should hold without the events having been stored.
CREATE STREAM clicks (at timestamptz, id bigint, visitor bigint, page int, ms int)
  WITH (time = 'at', lateness = '2 seconds', retention = '1 minute');
CREATE STREAM buys (at timestamptz, click bigint, amount numeric)
  WITH (time = 'at', lateness = '2 seconds', retention = '1 minute');
CREATE TABLE pages (page int PRIMARY KEY, section int);
INSERT INTO pages SELECT i, i % 5 FROM generate_series(0, 49) i;

CREATE TABLE run AS SELECT now() AS began, 0::bigint AS sent;

-- 2,000 clicks a second, up to a second out of order.  Visitors come for ten seconds and never again.
CREATE FUNCTION clicks(began timestamptz, first bigint, last bigint)
RETURNS TABLE (at timestamptz, id bigint, visitor bigint, page int, ms int)
LANGUAGE sql STABLE AS $$
  SELECT began + (i * 500 - i * 7919 % 1000 * 1000) * interval '1 microsecond', i,
         i / 20000 * 100 + i % 100, (i * i % 1009 % 50)::int, (i * 31 % 997)::int
  FROM generate_series(first, last) i
$$;
CREATE FUNCTION buys(began timestamptz, first bigint, last bigint)
RETURNS TABLE (at timestamptz, click bigint, amount numeric)
LANGUAGE sql STABLE AS $$
  SELECT at + interval '1 second', id, ms * 0.01 FROM public.clicks(began, first, last)
  WHERE id % 20 = 0
$$;

-- Commits the events that are due ten times a second, and moves a page now and then.
CREATE PROCEDURE load(until interval) LANGUAGE plpgsql AS $$
DECLARE
  r run;
  due bigint;
BEGIN
  SELECT * INTO r FROM run;
  WHILE clock_timestamp() < r.began + until LOOP
    due := extract(epoch FROM clock_timestamp() - r.began) * 2000;
    INSERT INTO clicks SELECT * FROM clicks(r.began, r.sent + 1, due);
    INSERT INTO buys SELECT * FROM buys(r.began, r.sent + 1, due);
    UPDATE pages SET section = (section + 1) % 5 WHERE page = due % 250;
    r.sent := due;
    COMMIT;
    PERFORM pg_sleep(0.1);
  END LOOP;
  UPDATE run SET sent = r.sent;
END $$;

CREATE SCHEMA whole;
CREATE VIEW whole.clicks AS
  SELECT * FROM clicks((SELECT began FROM run), 1, (SELECT sent FROM run));
CREATE TABLE twin.clicks (LIKE clicks);
CREATE TABLE twin.buys (LIKE buys);

-- A view is compared with its twin on the rows that meet the condition.
CREATE TABLE compared (view text, condition text);
CREATE FUNCTION mark() RETURNS timestamptz LANGUAGE sql STABLE
RETURN (SELECT weir.watermark('clicks'));
CREATE PROCEDURE soak(name text, options text, condition text, query text, twin text = NULL)
LANGUAGE plpgsql AS $$
BEGIN
  CALL oracle.view(name, query, options, twin);
  INSERT INTO compared VALUES (name, condition);
END $$;

-- These hold the whole run.
CALL soak('hot_row', NULL, 'true',
  'SELECT count(*), sum(ms), max(id) FROM clicks',
  'SELECT count(*), sum(ms), max(id) FROM whole.clicks');
CALL soak('followed', $$follow = 'pages'$$, 'true',
  'SELECT section, sum(n) FROM (SELECT page, count(*) AS n FROM clicks GROUP BY page) c
   JOIN pages USING (page) GROUP BY section',
  'SELECT section, sum(n) FROM (SELECT page, count(*) AS n FROM whole.clicks GROUP BY page) c
   JOIN pages USING (page) GROUP BY section');

-- These hold its last minute.
CALL soak('closed', $$emit = 'final', keep = '1 minute'$$, 'at BETWEEN $1 AND $2',
  $$SELECT date_bin('5 seconds', at, '2000-01-01') AS at, page, count(*) AS n
    FROM clicks GROUP BY 1, 2$$);
CALL soak('chained', NULL, 'true',
  'SELECT page, sum(n) FROM closed GROUP BY page',
  $$SELECT page, sum(1::bigint) FROM whole.clicks
    WHERE at < (SELECT date_bin('5 seconds', mark(), '2000-01-01')) GROUP BY page$$);
CALL soak('hopping', $$keep = '1 minute'$$, 'window_start >= $1',
  $$SELECT window_start, page % 5 AS kind, avg(ms), count(DISTINCT visitor)
    FROM clicks, weir.hop(at, '10 seconds', '5 seconds') GROUP BY 1, 2$$);
CALL soak('sessions', $$keep = '1 minute'$$, 'window_start >= $1',
  $$SELECT visitor, window_start, window_end, count(*)
    FROM clicks, weir.session(at, '3 seconds') GROUP BY 1, 2, 3$$,
  $$SELECT visitor, min(at) AS window_start, max(at) + '3 seconds' AS window_end, count(*)
    FROM clicks GROUP BY 1$$);
CALL soak('joined', $$keep = '1 minute'$$, 'at BETWEEN $1 AND $2',
  $$SELECT c.at, id, amount FROM clicks c
    JOIN buys b ON click = id AND b.at BETWEEN c.at AND c.at + '3 seconds'$$);
CALL soak('slowest', $$keep = '1 minute'$$, 'at >= $1',
  $$SELECT * FROM (
      SELECT date_bin('5 seconds', at, '2000-01-01') AS at, id, row_number()
        OVER (PARTITION BY date_bin('5 seconds', at, '2000-01-01') ORDER BY ms DESC, id) AS place
      FROM clicks) ranked
    WHERE place <= 3$$);
CALL soak('running', $$keep = '1 minute'$$, 'at BETWEEN $1 AND $2',
  $$SELECT at, click, sum(amount) OVER (PARTITION BY click % 7 ORDER BY at RANGE '5 seconds' PRECEDING)
    FROM buys$$);
CALL soak('sliding', NULL, 'true',
  $$SELECT click % 7 AS kind, count(*), max(amount) FROM buys
    WHERE at > weir.watermark('public.buys') - interval '20 seconds' GROUP BY 1$$);

CREATE FUNCTION verdicts() RETURNS TABLE (name text, rows bigint, verdict text)
LANGUAGE plpgsql AS $$
DECLARE
  condition text;
BEGIN
  TRUNCATE twin.clicks, twin.buys;
  INSERT INTO twin.clicks SELECT c.* FROM run, clicks(began, greatest(1, sent - 160000), sent) c;
  INSERT INTO twin.buys SELECT b.* FROM run, buys(began, greatest(1, sent - 160000), sent) b;
  ANALYZE twin.clicks, twin.buys;
  FOR name, condition IN TABLE compared LOOP
    condition := replace(condition, '$1', quote_literal(mark() - interval '50 seconds'));
    condition := replace(condition, '$2', quote_literal(mark() - interval '6 seconds'));
    EXECUTE format('SELECT count(*) FROM %I WHERE %s', name, condition) INTO rows;
    verdict := coalesce(oracle.difference(format('SELECT * FROM %I WHERE %s', name, condition),
                                          format('SELECT * FROM twin.%I WHERE %s', name, condition)),
                        'same');
    RETURN NEXT;
  END LOOP;
END $$;

CREATE FUNCTION rows_in(relation regclass) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
  result bigint;
BEGIN
  EXECUTE format('SELECT count(*) FROM %s', relation) INTO result;
  RETURN result;
END $$;

CREATE VIEW gauges (name, value) AS VALUES
  ('lag_ms', (SELECT coalesce(extract(epoch FROM max(lag)), 0) * 1000 FROM weir.views)),
  ('state_kb', (SELECT coalesce(sum(state_bytes), 0) / 1024 FROM weir.views)),
  ('log_kb', (SELECT coalesce(sum(bytes), 0) / 1024 FROM weir_internal.batches)),
  ('journal_kb', (SELECT coalesce(sum(length(data)), 0) / 1024
                  FROM (SELECT data FROM weir_internal.journal
                        UNION ALL SELECT data FROM weir_internal.runs) stored)),
  ('result_rows', (SELECT sum(rows_in(view)) FROM weir.views)),
  ('log_file_kb', pg_total_relation_size('weir_internal.batches') / 1024),
  ('journal_file_kb', (pg_total_relation_size('weir_internal.journal') +
                       pg_total_relation_size('weir_internal.runs')) / 1024),
  ('result_file_kb', (SELECT sum(pg_total_relation_size(view)) / 1024 FROM weir.views)),
  ('other_file_kb', (SELECT sum(pg_total_relation_size(oid)) / 1024 FROM pg_class
                     WHERE relnamespace = 'weir_internal'::regnamespace AND relkind = 'r'
                       AND relname NOT IN ('batches', 'journal', 'runs')));

UPDATE run SET began = clock_timestamp();
