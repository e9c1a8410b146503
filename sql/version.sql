\i test/setup.sql
-- What the library does with tables that are not those of its own version.  Work that is open
-- across a real upgrade is in test/t/release_dump.pl and test/extra/upgrade.pl.
CREATE STREAM s (n int);
CREATE CONTINUOUS VIEW total AS SELECT sum(n) FROM s;
CREATE TABLE followed (n int);
CREATE CONTINUOUS VIEW counted AS SELECT count(*) FROM followed;
INSERT INTO s VALUES (1);
SELECT weir.flush();

CREATE PROCEDURE unrelated_ddl() LANGUAGE plpgsql AS $$
BEGIN
	CREATE TABLE parent (a int, b text) PARTITION BY LIST (a);
	CREATE TABLE child (a int PRIMARY KEY, b text);
	ALTER TABLE parent ATTACH PARTITION child DEFAULT;
	ALTER TABLE parent RENAME b TO c;
	ALTER TABLE parent ALTER c TYPE varchar;
	ALTER TABLE parent DROP c;
	CREATE OR REPLACE VIEW plain AS TABLE parent;
	DROP VIEW plain;
	DROP TABLE parent;
END $$;

-- A table of another shape is not read, from the moment it changes.
\set VERBOSITY terse
BEGIN;
ALTER TABLE weir_internal.journal ADD COLUMN extra int;
CALL unrelated_ddl();
\set VERBOSITY default
INSERT INTO s VALUES (2);
ROLLBACK;
\set VERBOSITY terse
BEGIN;
ALTER TABLE weir_internal.cold ALTER serial TYPE text;
TABLE weir.views;
ROLLBACK;
BEGIN;
ALTER TABLE weir_internal.source_chunks DROP COLUMN label;
INSERT INTO followed VALUES (1);
ROLLBACK;
INSERT INTO s VALUES (3);
SELECT weir.flush();
TABLE total;

-- Nor are those of a version that the library does not know.
UPDATE pg_extension SET extversion = '7.0' WHERE extname = 'weir';
\connect
INSERT INTO s VALUES (4);
INSERT INTO followed VALUES (1);
SELECT weir.flush();
ALTER TABLE followed RENAME n TO m;
DROP TABLE total;
DROP FOREIGN TABLE s CASCADE;
CALL unrelated_ddl();
SET client_min_messages = warning;
DROP EXTENSION weir CASCADE;

-- An earlier version waits for its update.
CREATE EXTENSION weir VERSION '0.1';
\set VERBOSITY default
CREATE STREAM s (n int);
\set VERBOSITY sqlstate
CREATE FOREIGN TABLE s (n int) SERVER weir;
CREATE TABLE v WITH (continuous) AS SELECT count(*) FROM followed;
SELECT weir.flush();
TABLE weir.views;
TABLE weir.streams;
TABLE weir.sources;
CALL unrelated_ddl();
BEGIN;
ALTER EXTENSION weir UPDATE;
CREATE STREAM s (n int);
ROLLBACK;
CREATE STREAM s (n int);

ALTER EXTENSION weir UPDATE;
CREATE STREAM s (n int);
CREATE CONTINUOUS VIEW v AS SELECT sum(n) FROM s;
INSERT INTO s VALUES (5);
SELECT weir.flush();
TABLE v;
