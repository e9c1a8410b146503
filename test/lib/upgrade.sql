-- Every operator, source and sink, for the tests of upgrades.  Weir 0.1 must accept all of this.
-- After a change here, run test/release/dump.
SET client_min_messages = warning;
CREATE EXTENSION file_fdw;
CREATE TYPE size AS ENUM ('small', 'medium', 'large');

-- These streams retain nothing that their views have read.
CREATE STREAM sales (at timestamptz, id int, shop int, amount numeric, size size, item text)
  WITH (time = at, lateness = '5 seconds', retention = '0');
CREATE STREAM prices (at timestamptz, shop int, price int) WITH (time = at, retention = '0');
CREATE STREAM ticks (t bigint, device int, n bigint)
  WITH (time = t, timeline = device, position = n, retention = '0');
CREATE STREAM kept (size size, amount numeric) WITH (retention = 'forever');

CREATE TABLE shops (id int PRIMARY KEY, name text);
INSERT INTO shops SELECT i, 'shop ' || i FROM generate_series(0, 3) i;
CREATE TABLE stock (id int PRIMARY KEY, shop int, size size) PARTITION BY HASH (id);
CREATE TABLE stock_0 PARTITION OF stock FOR VALUES WITH (MODULUS 2, REMAINDER 0);
CREATE TABLE stock_1 PARTITION OF stock FOR VALUES WITH (MODULUS 2, REMAINDER 1);

-- Sources.  A paused view fills the stream "heard", so notifications wait in the spool.
CREATE STREAM heard (id int) WITH (retention = '0', max_backlog = '1 bytes');
CREATE STREAM polled (id int) WITH (retention = '0');
CREATE STREAM filed (id int) WITH (retention = '0');
CREATE TABLE orders (id int);
CREATE SERVER files FOREIGN DATA WRAPPER file_fdw;
CREATE FOREIGN TABLE lines (id int) SERVER files OPTIONS (filename '../lines');
SELECT FROM weir.listen('heard', 'heard');
SELECT FROM weir.poll('polled', 'orders', 'id', overlap => '10');
SELECT FROM weir.poll('filed', 'lines');
CALL oracle.view('of_heard', 'SELECT count(*), sum(id) FROM heard');
CALL oracle.view('of_polled', 'SELECT count(*), sum(id) FROM polled',
  twin => 'SELECT count(*), sum(id) FROM orders');
CALL oracle.view('of_filed', 'SELECT count(*), sum(id) FROM filed',
  twin => 'SELECT count(*), sum(id) FROM lines');

-- Aggregates and windows
CALL oracle.view('minutes', $$SELECT date_trunc('minute', at) AS minute, size, sum(amount),
  avg(amount), count(DISTINCT item), max(item) FROM sales GROUP BY 1, 2$$);
CALL oracle.view('hours', $$SELECT date_trunc('hour', minute), max(sum), avg(sum::float8)
  FROM minutes GROUP BY 1$$);
CALL oracle.view('lists', $$SELECT shop, array_agg(id ORDER BY id) FILTER (WHERE id % 9 = 0),
  length(string_agg(item, ',')), bit_xor(id), avg(amount * interval '1s'), bool_or(id = 7),
  round(stddev(amount), 6), percentile_disc(0.5) WITHIN GROUP (ORDER BY amount),
  weir.first(item, at), weir.last(item, at) FROM sales GROUP BY ROLLUP (shop)$$);
CALL oracle.view('kinds', 'SELECT DISTINCT shop, size FROM sales UNION SELECT shop, NULL FROM prices');
CALL oracle.view('hops', $$SELECT window_start, sum(amount), min(id)
  FROM sales, weir.hop(at, interval '2 min', interval '30 s') GROUP BY 1$$);
CALL oracle.view('final_hops', $$SELECT window_end, size, count(DISTINCT item)
  FROM sales, weir.hop(at, interval '3 min', interval '1 min') GROUP BY 1, 2$$, $$emit = 'final'$$);
CALL oracle.view('filled', $$SELECT date_trunc('minute', at) AS minute, count(*) FROM sales
  WHERE id < 30 OR id > 250 GROUP BY 1$$, $$emit = 'final', fill$$,
  $$SELECT minute, count(id) FROM generate_series(timestamptz '2020-01-01', '2020-01-01 00:09', '1 min') minute
    LEFT JOIN sales ON date_trunc('minute', at) = minute AND (id < 30 OR id > 250) GROUP BY 1$$);
CALL oracle.view('visits', $$SELECT shop, window_start, count(*)
  FROM sales, weir.session(at, '20 s') WHERE id % 80 < 50 GROUP BY 1, 2$$,
  twin => $$SELECT shop, min(at) AS window_start, count(*) FROM sales WHERE id % 80 < 50
            GROUP BY shop, id / 80$$);
CALL oracle.view('corrected', $$SELECT date_trunc('minute', at) AS minute, sum(id) FROM sales
  GROUP BY 1$$, $$keep = '7 min', correct_for = '1 min'$$,
  $$SELECT date_trunc('minute', at) AS minute, sum(id) FROM sales WHERE at >= '2020-01-01 00:03'
    GROUP BY 1$$);
CALL oracle.view('by_device', $$SELECT device, window_start, count(*)
  FROM ticks, weir.tumble(t, 60) GROUP BY 1, 2$$, $$emit = 'final'$$);
CALL oracle.view('by_count', 'SELECT window_start, sum(t) FROM ticks, weir.tumble(n, 70) GROUP BY 1',
  twin => 'SELECT window_start, sum(t) FROM ticks, weir.tumble(t, 70) GROUP BY 1');

-- More state than the least weir.state_memory
CALL oracle.view('wide', $$SELECT count, count(*) AS groups
  FROM (SELECT count(*) FROM sales GROUP BY rpad((id % 130)::text, 600)) wide GROUP BY 1$$);

-- Sliding windows
CALL oracle.view('lately', $$SELECT shop, min(amount), count(*) FROM sales
  WHERE at > weir.watermark('public.sales') - interval '8 min' GROUP BY 1$$);
CALL oracle.view('recent', $$SELECT max(id), count(*) FROM sales
  WHERE at > now() - interval '200 years'$$);

-- Joins
CALL oracle.view('by_shop', 'SELECT name, count(*) FROM sales LEFT JOIN shops ON shops.id = shop GROUP BY 1');
CALL oracle.view('stocked', 'SELECT shop, size, count(*) FROM stock GROUP BY 1, 2');
CALL oracle.view('named', 'SELECT stock.id, name FROM stock FULL JOIN shops ON shops.id = shop');
CALL oracle.view('matched', $$SELECT s.size, count(*) FROM sales s JOIN stock t USING (shop, size)
  GROUP BY 1$$, 'follow = stock');
CALL oracle.view('repriced', $$SELECT id, price FROM sales s LEFT JOIN prices p
  ON p.shop = s.shop AND p.at BETWEEN s.at AND s.at + interval '20 s'$$);
CALL oracle.view('unpriced', $$SELECT id FROM sales s
  WHERE NOT EXISTS (SELECT FROM prices p WHERE p.price = s.id)$$);
CALL oracle.view('priced', $$SELECT id, price FROM sales s JOIN LATERAL (SELECT price FROM prices p
  WHERE p.shop = s.shop AND p.at <= s.at ORDER BY p.at DESC LIMIT 1) latest ON true$$);
CALL oracle.view('labelled', $$SELECT name, m.minute, m.sum FROM minutes m
  JOIN shops ON shops.id = m.count % 4$$);

-- Rankings and de-duplication
CALL oracle.view('best', 'SELECT at, amount FROM sales ORDER BY amount DESC, at LIMIT 5');
CALL oracle.view('leaders', $$SELECT * FROM (SELECT size, sum,
  rank() OVER (PARTITION BY size ORDER BY sum DESC) FROM minutes) ranked WHERE rank <= 2$$);
CALL oracle.view('firsts', 'SELECT DISTINCT ON (item) item, id FROM sales ORDER BY item, at');
CALL oracle.view('firsts_kept', 'SELECT DISTINCT ON (item) item, id FROM sales ORDER BY item, at',
  $$keep = '1 hour'$$);
CALL oracle.view('firsts_counted', 'SELECT count(*), sum(id) FROM firsts_kept');
CALL oracle.view('firsts_by_minute', $$SELECT date_trunc('minute', at), count(*)
  FROM (SELECT *, row_number() OVER (PARTITION BY id / 3 ORDER BY at) FROM sales) numbered
  WHERE row_number = 1 GROUP BY 1$$, $$correct_for = '1 min'$$);

-- Window functions and patterns
CALL oracle.view('trends', $$SELECT id, amount - lag(amount) OVER w AS change, sum(amount) OVER w,
  max(amount) OVER (w RANGE '30 s' PRECEDING) FROM sales WINDOW w AS (PARTITION BY shop ORDER BY at)$$);
CALL oracle.view('rises', $$SELECT id, weir.match('a+b', amount < 15, amount >= 15)
  OVER (PARTITION BY size ORDER BY at) FROM sales$$);
CALL oracle.view('shares', 'SELECT size, sum(sum) / sum(sum(sum)) OVER () FROM minutes GROUP BY 1');

-- Sinks and notifications
CREATE TABLE archive (amount numeric);
CREATE TABLE history (size size, count bigint, weight int);
CREATE STREAM onward (id int) WITH (retention = '0');
CALL oracle.view('large', 'SELECT amount FROM sales WHERE amount > 20',
  $$sink = archive, notify = 'large'$$);
CALL oracle.view('sizes', 'SELECT size, count(*) FROM sales GROUP BY 1', 'sink = history');
CALL oracle.view('odd', 'SELECT id FROM sales WHERE id % 2 = 1', 'sink = onward');
CALL oracle.view('of_onward', 'SELECT sum(id) FROM onward',
  twin => 'SELECT sum(id) FROM sales WHERE id % 2 = 1');

-- Events number low to high, one a second.  Neighbours among the sales come in the wrong order.
CREATE PROCEDURE feed(low int, high int) LANGUAGE plpgsql AS $$
DECLARE
  numbers text := format('generate_series(%s, %s) i', low, high);
BEGIN
  CALL oracle.send('sales', format($q$
    SELECT timestamptz '2020-01-01' + i * interval '1s', i, i %% 5, oracle.pick(i, 1, 100) / 4.0,
           (enum_range(NULL::size))[1 + i %% 3], 'item ' || i * i %% 101
    FROM %s ORDER BY i # 1$q$, numbers));
  CALL oracle.send('prices', format($q$
    SELECT timestamptz '2020-01-01' + i * interval '1s', i %% 5, i + 120 FROM %s WHERE i %% 7 = 0$q$,
    numbers));
  CALL oracle.send('ticks', format('SELECT i, i %% 3 FROM %s', numbers));
  CALL oracle.send('kept', format($q$SELECT 'small', i FROM %s WHERE i %% 10 = 0$q$, numbers));
  INSERT INTO stock SELECT i, i % 5, (enum_range(NULL::size))[1 + i % 2]
    FROM generate_series(low, high) i WHERE i % 3 = 0;
  DELETE FROM stock WHERE id % 7 = 0 AND id < low;
  INSERT INTO orders SELECT generate_series(low, high);
  INSERT INTO twin.heard VALUES (low), (high);
  PERFORM pg_notify('heard', jsonb_build_object('id', id)::text) FROM unnest(ARRAY[low, high]) id;
END $$;
