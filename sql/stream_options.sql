\i test/setup.sql
-- SET adds an option or changes it, and RESET brings back the default.  Both can be run again.
CREATE STREAM s (t int, who int) WITH (time = 't', "Lateness" = 5);
CREATE VIEW options AS SELECT ftoptions FROM pg_foreign_table WHERE ftrelid = 's'::regclass;
ALTER STREAM s SET (lateness = 10, disorder = drop, retention = '2 days');
ALTER FOREIGN TABLE s SET (lateness = 10, disorder = drop, retention = '2 days');
TABLE options;
INSERT INTO s VALUES (100), (90), (89);
SELECT weir.flush();
ALTER STREAM s RESET (disorder, idle), SET (max_backlog = '1MB'), RESET (max_backlog), ADD note text;
ALTER STREAM IF EXISTS s RESET (disorder);
ALTER STREAM IF EXISTS missing SET (lateness = 1);
TABLE options;
INSERT INTO s VALUES (88);
SELECT weir.flush();
SELECT t FROM s;

-- What OPTIONS refuses, they refuse.
ALTER STREAM s SET (latenes = 1);
ALTER STREAM s RESET (latenes);
ALTER STREAM s SET (toast.lateness = 1);
ALTER STREAM s SET (lateness = 1, lateness = 2);
ALTER STREAM s SET (lateness = 'soon');
ALTER STREAM s SET (lateness);
ALTER STREAM s RESET (lateness = 1);
ALTER STREAM s SET (time = who);
ALTER STREAM s RESET (time);
CREATE TABLE t (who int);
ALTER STREAM t SET (fillfactor = 50);
CREATE ROLE regress_other;
SET ROLE regress_other;
ALTER STREAM s SET (lateness = 1);
RESET ROLE;
TABLE options;

-- No option is ignored in silence.
CREATE STREAM stamped (at timestamptz OPTIONS (epoch 's'), who int,
                       twice int OPTIONS (json '$.n') GENERATED ALWAYS AS (2 * who) STORED)
  WITH (arrival = 'at', idle = '1 minute', timeline = 'who', disorder = 'drop', max_ahead = '1 day');
CREATE STREAM plain (at timestamptz) WITH (arrival = 'at', idle = 'off', lateness = '1 second');
CREATE CONTINUOUS VIEW v WITH (follow = s) AS SELECT who FROM s;
CREATE CONTINUOUS VIEW v WITH (sink = t[]) AS SELECT who FROM s;
CREATE CONTINUOUS VIEW v WITH (follow = t(1)) AS SELECT who FROM s JOIN t USING (who);
CREATE CONTINUOUS VIEW v WITH (emit = SETOF final) AS SELECT who FROM s;
CREATE CONTINUOUS VIEW v WITH (notify = time) AS SELECT who FROM s;
CREATE CONTINUOUS VIEW v WITH (notify = 'time', sink = public.t) AS SELECT who FROM s;
CREATE CONTINUOUS VIEW w WITH (follow = v) AS TABLE v;

-- REASSIGN OWNED moves sources, so their old role can go.
CREATE ROLE regress_leaver;
GRANT CREATE ON SCHEMA public TO regress_leaver;
SET ROLE regress_leaver;
CREATE STREAM inbox (n int, taken_by name DEFAULT current_user);
SELECT weir.listen('inbox', 'inbox') > 0;
RESET ROLE;
REASSIGN OWNED BY regress_leaver TO regress_other;
DROP OWNED BY regress_leaver;
DROP ROLE regress_leaver;
NOTIFY inbox, '{"n": 1}';
SELECT weir.flush();
SELECT inbox.*, owner FROM inbox, weir.sources;
