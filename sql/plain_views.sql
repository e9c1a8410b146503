\i test/setup.sql
-- A plain view is replaced beneath a continuous one, which goes on only if its state can take that.
CREATE TABLE t AS SELECT i AS x, i % 3 AS a, i % 4 AS b FROM generate_series(1, 20) i;
CREATE TABLE u AS SELECT generate_series(1, 2) AS a;
CREATE STREAM s (x int, a int, b int);

CREATE FUNCTION fate() RETURNS text LANGUAGE plpgsql AS $$ BEGIN
  PERFORM weir.flush('v');
  RETURN 'goes on';
EXCEPTION WHEN object_not_in_prerequisite_state THEN
  RETURN CASE WHEN sqlerrm LIKE '%weir.rebuild%' THEN 'asks for a rebuild' ELSE sqlerrm END;
END $$;

CREATE PROCEDURE try(before text, after text, INOUT fate text = NULL) LANGUAGE plpgsql AS $$ BEGIN
  EXECUTE 'CREATE VIEW p AS ' || before;
  CREATE TABLE v WITH (continuous) AS TABLE p;
  COMMIT;
  PERFORM weir.flush();
  EXECUTE 'CREATE OR REPLACE VIEW p AS ' || after;
  INSERT INTO s VALUES (1, 2, 3);
  UPDATE t SET x = x + 1;
  COMMIT;
  fate := fate();
  DROP TABLE v;
  DROP VIEW p;
END $$;

CALL try('SELECT x FROM t ORDER BY x LIMIT 3', 'SELECT x FROM t ORDER BY x DESC LIMIT 3');
CALL try('SELECT x FROM s ORDER BY x LIMIT 3', 'SELECT x FROM s ORDER BY x LIMIT 5');
CALL try('SELECT x FROM t WHERE x > 0', 'SELECT x FROM t WHERE x > 5');
CALL try('SELECT x + 1 AS x FROM t', 'SELECT x + 2 AS x FROM t');
CALL try('SELECT x FROM t JOIN u USING (a)', 'SELECT x FROM t LEFT JOIN u USING (a)');
CALL try('SELECT x, t.a, b FROM t JOIN u ON t.a = u.a', 'SELECT x, t.a, b FROM t JOIN u ON t.b = u.a');
CALL try('SELECT a AS k, sum(x) FROM s GROUP BY a', 'SELECT b AS k, sum(x) FROM s GROUP BY b');
CALL try('SELECT sum(a), min(b) FROM t', 'SELECT sum(b), min(a) FROM t');
CALL try('SELECT sum(x) + 0 AS n FROM s', 'SELECT sum(x) + 1 AS n FROM s');

-- These change nothing that is stored, or only what is made of the events that follow.
CALL try('SELECT x FROM t WHERE x > 0', 'SELECT x FROM (SELECT x FROM t) t WHERE x > 0');
CALL try('SELECT sum(x) FROM s', 'SELECT sum(x) FROM s WHERE a > 0');
CALL try('SELECT a, sum(x) FROM s GROUP BY 1', 'SELECT abs(a) AS a, sum(x * b) FROM s GROUP BY 1');
