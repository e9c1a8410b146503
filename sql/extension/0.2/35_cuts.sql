
-- The sequencer's numbering of moments; see Cuts.  Its one row is not dumped: a restore starts anew.
CREATE TABLE weir_internal.cuts (
	id bigint PRIMARY KEY,
	last bigint NOT NULL,
	behind bigint[] NOT NULL,	-- log and first incomplete cut of each in turn
	goal bigint NOT NULL,
	unseen bigint[] NOT NULL
) WITH (fillfactor = 30);

ALTER TABLE weir_internal.batches ADD first_cut bigint, ADD last_cut bigint;
ALTER TABLE weir_internal.progress ADD cut bigint NOT NULL DEFAULT 0;
