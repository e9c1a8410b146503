\echo Use "CREATE EXTENSION weir" to load this file. \quit

CREATE SCHEMA weir;
COMMENT ON SCHEMA weir IS 'Functions and status views of Weir';
GRANT USAGE ON SCHEMA weir TO PUBLIC;

CREATE SCHEMA weir_internal;
COMMENT ON SCHEMA weir_internal IS 'Logs, state and definitions that only Weir reads and writes';

