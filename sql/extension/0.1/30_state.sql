
-- A view's state in memory, as the changes that lead to it: one run of bytes, cut into rows.
CREATE TABLE weir_internal.journal (
	state bigint,
	part bigint,
	data bytea NOT NULL,
	PRIMARY KEY (state, part)
);
ALTER TABLE weir_internal.journal ALTER data SET STORAGE PLAIN;
SELECT pg_catalog.pg_extension_config_dump('weir_internal.journal', '');

-- The entries that did not fit in weir.state_memory.
CREATE TABLE weir_internal.cold (
	state bigint,
	hash bigint,
	serial bigint,
	data bytea NOT NULL,
	PRIMARY KEY (state, hash, serial)
) WITH (toast_tuple_target = 8160);
ALTER TABLE weir_internal.cold ALTER data SET STORAGE EXTERNAL;
SELECT pg_catalog.pg_extension_config_dump('weir_internal.cold', '');
