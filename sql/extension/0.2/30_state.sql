
-- Version 0.1 indexed toasted entries under no TID, and so could neither find nor delete them.
REINDEX INDEX weir_internal.cold_pkey;
DELETE FROM weir_internal.cold c
WHERE NOT EXISTS (SELECT FROM weir_internal.progress p WHERE p.id OPERATOR(pg_catalog.=) c.state);

-- A view's state as runs of entries in the order of their hashes.  A block is toasted only if it is
-- one entry that is larger than a page.  The cold table keeps what 0.1 left until a view's first step.
CREATE TABLE weir_internal.runs (
	state bigint,
	run bigint,
	block bigint,
	data bytea NOT NULL,
	PRIMARY KEY (state, run, block)
) WITH (toast_tuple_target = 8160);
ALTER TABLE weir_internal.runs ALTER data SET STORAGE EXTERNAL;
SELECT pg_catalog.pg_extension_config_dump('weir_internal.runs', '');

-- Any database object.  Like a regclass, it holds an OID and is dumped as a name.
CREATE TYPE weir_internal.reference;
CREATE FUNCTION weir_internal.reference_in(cstring) RETURNS weir_internal.reference
	LANGUAGE c STRICT IMMUTABLE AS 'MODULE_PATHNAME', 'weir_reference_in';
CREATE FUNCTION weir_internal.reference_out(weir_internal.reference) RETURNS cstring
	LANGUAGE c STRICT STABLE AS 'MODULE_PATHNAME', 'weir_reference_out';
CREATE TYPE weir_internal.reference (
	input = weir_internal.reference_in,
	output = weir_internal.reference_out,
	alignment = double,
	storage = extended
);

-- The names under which each view's state knows the objects that its reg values stand for.
CREATE TABLE weir_internal.aliases (
	state bigint,
	number bigint,
	alias bytea NOT NULL,
	object weir_internal.reference NOT NULL,
	PRIMARY KEY (state, number)
);
SELECT pg_catalog.pg_extension_config_dump('weir_internal.aliases', '');

-- What each view's state was made under, and the reason for which it was last stopped over that.
ALTER TABLE weir_internal.progress ADD encoding text, ADD locale text, ADD doubted text;
