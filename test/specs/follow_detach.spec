# Queries omit a partition as soon as DETACH CONCURRENTLY has begun, and so does a view.

setup
{
	CREATE TABLE items (n int) PARTITION BY RANGE (n);
	CREATE TABLE low PARTITION OF items FOR VALUES FROM (0) TO (10);
	CREATE TABLE high PARTITION OF items FOR VALUES FROM (10) TO (100) PARTITION BY RANGE (n);
	CREATE TABLE teens PARTITION OF high FOR VALUES FROM (10) TO (20);
	INSERT INTO items VALUES (1), (10);
	CREATE TABLE total WITH (continuous) AS SELECT sum(n) FROM items;
}

teardown
{
	SET client_min_messages = warning;
	DROP TABLE items, high CASCADE;
}

session reader
step read		{ BEGIN; SELECT sum(n) FROM items; }
step end_read	{ COMMIT; }

session detacher
setup			{ SET application_name = detacher; }
step detach		{ ALTER TABLE items DETACH PARTITION high CONCURRENTLY; }
step finalize	{ ALTER TABLE items DETACH PARTITION high FINALIZE; }
step attach		{ ALTER TABLE items ATTACH PARTITION high FOR VALUES FROM (10) TO (100); }
step idle		{ }

session watcher
step cancel		{ SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE application_name = 'detacher'; }
step write		{ INSERT INTO teens VALUES (11); INSERT INTO items VALUES (2); }
step flush		{ DO $$ BEGIN PERFORM weir.flush(); END $$; }
step look		{ SELECT (TABLE total) AS view, sum(n) AS query FROM items; }

permutation read detach flush look end_read idle write flush look
permutation read detach(cancel) cancel idle end_read write flush look finalize flush look attach flush look
