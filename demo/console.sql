-- More of the shop, for the console to show: a fast chart, a view of a view, a source and a sink.

CREATE CONTINUOUS VIEW pulse WITH (emit = 'final', keep = '5 minutes') AS
  SELECT window_end, region, count(*), sum(amount) AS takings
  FROM sales JOIN shops ON shops.id = shop
  CROSS JOIN weir.hop(ts, size => '5 seconds', slide => '1 second')
  GROUP BY window_end, region
  WITH NO DATA;

CREATE CONTINUOUS VIEW regions AS SELECT region, sum(sum) AS takings FROM takings GROUP BY region;

-- Each second, every shop's fridge has a new temperature.
CREATE VIEW thermometers AS
  SELECT ts, id AS shop, round(5 + 3 * sin(id + extract(epoch FROM ts) / 20)::numeric, 1) AS celsius
  FROM shops, date_trunc('second', now()) ts
  WHERE id <= 4;

CREATE STREAM fridges (ts timestamptz, shop int, celsius numeric) WITH (time = 'ts');
SELECT weir.poll('fridges', 'thermometers', 'ts');

CREATE TABLE alarms (ts timestamptz, shop int, celsius numeric);
CREATE CONTINUOUS VIEW too_warm WITH (sink = 'alarms', keep = '1 hour') AS
  SELECT * FROM fridges WHERE celsius > 7;
