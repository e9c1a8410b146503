\i test/setup.sql
-- A join without a key cannot use the index of a table that is followed, and says so.
CREATE STREAM positions (vehicle int, region int, at point, speed int);
CREATE TABLE fences (id int, region int, area box, speeds int4range);
CREATE INDEX ON fences USING gist (area);
CREATE TABLE depots (id int, at point);
CREATE FUNCTION remarks(view regclass) RETURNS SETOF text LANGUAGE sql AS $$
  SELECT line FROM weir.explain(view) line WHERE line !~ '\(.*rows (in|out) '
$$;

CREATE CONTINUOUS VIEW inside WITH (follow = 'fences') AS
  SELECT vehicle, id FROM (SELECT vehicle, weir.last(at, speed) AS at FROM positions GROUP BY 1) latest
  JOIN fences ON area @> at;
SELECT remarks('inside');
CREATE CONTINUOUS VIEW limited WITH (follow = 'fences') AS
  SELECT vehicle, id FROM positions LEFT JOIN fences ON speed BETWEEN lower(speeds) AND upper(speeds);
CREATE CONTINUOUS VIEW fenced AS SELECT id FROM depots WHERE EXISTS (SELECT FROM fences WHERE area @> at);
SELECT remarks('fenced');
CREATE STREAM calls (ts timestamptz, line int) WITH (time = 'ts');
CREATE TABLE tariffs (since timestamptz, until timestamptz, price int);
CREATE CONTINUOUS VIEW priced WITH (follow = 'tariffs') AS
  SELECT line, price FROM calls JOIN tariffs ON ts >= since AND ts < until;

-- The ways out, and a comparison with a single row.
CREATE CONTINUOUS VIEW looked_up AS SELECT vehicle, id FROM positions JOIN fences ON speeds @> speed;
CREATE CONTINUOUS VIEW keyed AS SELECT d.id FROM depots d JOIN fences f ON f.id = d.id AND area @> at;
CREATE CONTINUOUS VIEW above AS SELECT id FROM fences WHERE id > (SELECT avg(id) FROM depots);
SELECT remarks('looked_up') UNION ALL SELECT remarks('keyed') UNION ALL SELECT remarks('above');
