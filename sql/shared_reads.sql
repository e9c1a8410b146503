\i test/setup.sql
-- Views of one log share the entries that a worker has read, whichever columns each wants.
CREATE STREAM events (id int, shop text, amount int);
CREATE PROCEDURE send(salt int) LANGUAGE plpgsql AS $$ BEGIN
  CALL oracle.send('events (id, shop, amount)', format(
    $q$SELECT i, 'shop ' || nullif(oracle.pick(i, %1$s, 5), 0), oracle.pick(i, %1$s + 1, 1000) - 500
       FROM generate_series(1, 9000) i$q$, salt));
END $$;
CREATE PROCEDURE watch(prefix text, query text) LANGUAGE plpgsql AS $$ BEGIN
  FOR i IN 1..6 LOOP
    CALL oracle.view(prefix || i, format(query, i * 100 - 400));
  END LOOP;
END $$;
CALL watch('a', 'SELECT shop, count(*), sum(amount), min(amount), max(id) FROM events
                 WHERE amount > %s GROUP BY 1');
CALL send(1);
SELECT * FROM oracle.check();

-- The same entries, read again by other columns.
ALTER STREAM events ADD COLUMN tax int DEFAULT 7;
ALTER TABLE twin.events ADD COLUMN tax int DEFAULT 7;
CALL watch('b', 'SELECT sum(tax) AS tax, sum(id) AS ids FROM events WHERE amount < %s');
SELECT count(*) AS views, array_agg(DISTINCT verdict) AS verdicts FROM oracle.check();

-- An entry whose bytes are replaced is read, and checked, anew.
UPDATE weir_internal.batches SET data = set_byte(data, 100, 255 - get_byte(data, 100))
WHERE nrows > 4000;
CREATE CONTINUOUS VIEW damaged AS SELECT count(*), sum(id) FROM events;
SELECT weir.flush('damaged');
