-- The shop's ordinary tables, and its customers.

CREATE TABLE shops (id int PRIMARY KEY, region text);
INSERT INTO shops SELECT id, (ARRAY['east', 'north', 'south'])[1 + id % 3] FROM generate_series(1, 12) id;

CREATE TABLE products (id int PRIMARY KEY, name text, price numeric);
INSERT INTO products VALUES
  (1, 'coffee', 3.20), (2, 'tea', 2.60), (3, 'bun', 2.90), (4, 'soup', 6.50), (5, 'cake', 4.80);

-- That many random sales, the last of them now.
CREATE FUNCTION customers(how_many int)
RETURNS TABLE (ts timestamptz, shop int, product int, amount numeric)
BEGIN ATOMIC
  SELECT now() - (how_many - i) * interval '1 microsecond', shop, id, price * quantity
  FROM (SELECT i, 1 + floor(random() * 12)::int AS shop, 1 + floor(random() ^ 2 * 5)::int AS id,
               1 + floor(random() * 3)::int AS quantity
        FROM generate_series(1, how_many) i) sale
  JOIN products USING (id)
  ORDER BY i;
END;

CREATE PROCEDURE trade() LANGUAGE plpgsql AS $$
BEGIN
  LOOP
    INSERT INTO sales SELECT * FROM customers(10 + floor(random() * 30)::int);
    COMMIT;
    PERFORM pg_sleep(0.1);
    COMMIT;
  END LOOP;
END $$;
