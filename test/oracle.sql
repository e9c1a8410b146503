-- PostgreSQL as the judge of continuous views.  A stream has a twin, a plain table of the same name
-- in schema twin that gets the same rows, and a continuous view has a plain view over the twins.
CREATE SCHEMA oracle;
CREATE SCHEMA twin;
GRANT USAGE ON SCHEMA oracle TO PUBLIC;
GRANT ALL ON SCHEMA twin TO PUBLIC;

CREATE PROCEDURE oracle.make_twins() LANGUAGE plpgsql AS $$
DECLARE
  stream record;
BEGIN
  FOR stream IN
    SELECT c.oid::regclass AS relation, c.relname
    FROM pg_class c
      JOIN pg_foreign_table t ON t.ftrelid = c.oid
      JOIN pg_foreign_server s ON s.oid = t.ftserver
    WHERE s.srvname = 'weir' AND to_regclass(format('twin.%I', c.relname)) IS NULL
  LOOP
    EXECUTE format('CREATE TABLE twin.%I (LIKE %s INCLUDING DEFAULTS)',
                   stream.relname, stream.relation);
  END LOOP;
END $$;

-- Runs "INSERT INTO target events" on a stream and on its twin.
CREATE PROCEDURE oracle.send(target text, events text) LANGUAGE plpgsql AS $$
BEGIN
  CALL oracle.make_twins();
  EXECUTE format('INSERT INTO %s %s', target, events);
  EXECUTE format('INSERT INTO twin.%s %s', target, events);
END $$;

-- Creates a continuous view and its twin, which has the same query unless another is given.
CREATE PROCEDURE oracle.view(name text, query text, options text = NULL, twin text = NULL)
LANGUAGE plpgsql AS $$
DECLARE
  path text := current_setting('search_path');
BEGIN
  CALL oracle.make_twins();
  EXECUTE format('CREATE TABLE %I WITH (%s) AS %s',
                 name, concat_ws(', ', 'continuous', options), query);
  PERFORM set_config('search_path', 'twin, ' || path, true);
  EXECUTE format('CREATE OR REPLACE VIEW twin.%I AS %s', name, coalesce(twin, query));
  PERFORM set_config('search_path', path, true);
END $$;

-- The same for a view that exists, and may get further columns.
CREATE PROCEDURE oracle.replace(name text, query text, options text = NULL, twin text = NULL)
LANGUAGE plpgsql AS $$
BEGIN
  CALL oracle.view(name, query, concat_ws(', ', 'replace', options), twin);
END $$;

CREATE FUNCTION oracle.columns(relation regclass) RETURNS text LANGUAGE sql AS $$
  SELECT string_agg(attname || ' ' || atttypid::regtype, ', ' ORDER BY attnum)
  FROM pg_attribute WHERE attrelid = relation AND attnum > 0 AND NOT attisdropped
$$;

-- Some of the rows by which two queries differ, or NULL if there are none.
CREATE FUNCTION oracle.difference(got text, wanted text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
  result text;
BEGIN
  EXECUTE format($query$
    WITH got AS MATERIALIZED (%s), wanted AS MATERIALIZED (%s)
    SELECT string_agg(line, '; ') FROM (
      (SELECT 'extra ' || ROW(r.*) FROM (TABLE got EXCEPT ALL TABLE wanted) r ORDER BY 1 LIMIT 3)
      UNION ALL
      (SELECT 'missing ' || ROW(r.*) FROM (TABLE wanted EXCEPT ALL TABLE got) r ORDER BY 1 LIMIT 3)
    ) lines (line)$query$, got, wanted) INTO result;
  RETURN result;
END $$;

-- Flushes, then compares a continuous view with its twin; by default, every view that has one.
CREATE FUNCTION oracle.check(name text = NULL)
RETURNS TABLE (view text, rows bigint, verdict text) LANGUAGE plpgsql AS $$
DECLARE
  ours regclass;
  theirs regclass;
BEGIN
  PERFORM weir.flush(quote_ident(name)::regclass);
  FOR view, ours, theirs IN
    SELECT relname, to_regclass(quote_ident(relname)), oid FROM pg_class
    WHERE relnamespace = 'twin'::regnamespace AND relkind = 'v'
      AND relname = coalesce(name, relname) AND to_regclass(quote_ident(relname)) IS NOT NULL
    ORDER BY relname
  LOOP
    EXECUTE format('SELECT count(*) FROM %s', ours) INTO rows;
    IF oracle.columns(ours) <> oracle.columns(theirs) THEN
      verdict := format('has (%s), not (%s)', oracle.columns(ours), oracle.columns(theirs));
    ELSE
      verdict := coalesce(oracle.difference('TABLE ' || ours, 'TABLE ' || theirs), 'same');
    END IF;
    RETURN NEXT;
  END LOOP;
END $$;

-- Waits until a condition holds, for what weir.flush() does not cover.
CREATE PROCEDURE oracle.await(condition text) LANGUAGE plpgsql AS $$
DECLARE
  deadline timestamptz := clock_timestamp() + interval '1 minute';
  holds boolean;
BEGIN
  LOOP
    COMMIT;
    EXECUTE 'SELECT ' || condition INTO holds;
    EXIT WHEN holds;
    IF clock_timestamp() > deadline THEN
      RAISE 'timed out waiting for: %', condition;
    END IF;
    PERFORM pg_sleep(0.01);
  END LOOP;
END $$;

-- A number from 0 to n - 1 that looks random and depends only on the arguments.
CREATE FUNCTION oracle.pick(i bigint, salt int, n int) RETURNS int LANGUAGE sql IMMUTABLE
RETURN abs(hashint8extended(i, salt) % n);
