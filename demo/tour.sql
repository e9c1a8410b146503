-- A stream takes events as a table takes rows.
CREATE STREAM sales (ts timestamptz, shop int, product int, amount numeric)
  WITH (time = 'ts', lateness = '5 seconds');

-- A continuous view is a table that holds what its query would return.
CREATE CONTINUOUS VIEW takings AS
  SELECT date_trunc('minute', ts) AS minute, region, count(*), sum(amount)
  FROM sales JOIN shops ON shops.id = shop
  GROUP BY 1, 2;

CREATE CONTINUOUS VIEW best_sellers AS
  SELECT name, count(*) AS sold
  FROM sales JOIN products ON products.id = product
  WHERE ts > now() - interval '1 minute'
  GROUP BY name ORDER BY sold DESC LIMIT 3;

-- Ten sales.  Workers need a moment, and weir.flush() waits for them.
INSERT INTO sales SELECT * FROM customers(10);
SELECT weir.flush() \gset
SELECT * FROM takings ORDER BY minute, region;

-- A hundred thousand more, and the same rows change in place.
INSERT INTO sales SELECT * FROM customers(100000);
SELECT weir.flush() \gset
SELECT * FROM takings ORDER BY minute, region;
SELECT * FROM best_sellers ORDER BY sold DESC;

-- A sale that is reported an hour late still counts for its own minute.
INSERT INTO sales VALUES (now() - interval '1 hour', 1, 5, 4.80);
SELECT weir.flush() \gset
SELECT * FROM takings ORDER BY minute, region LIMIT 2;

SELECT stream, events, late FROM weir.streams;
SELECT view, status, backlog FROM weir.views ORDER BY view;
