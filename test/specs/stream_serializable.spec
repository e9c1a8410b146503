# Under SERIALIZABLE, only a query reads a stream.  What a writer looks at for its options does not count.

setup
{
	CREATE FOREIGN TABLE s (t int, who text) SERVER weir
		OPTIONS (time 't', timeline 'who', disorder 'error', max_backlog '1GB');
	CREATE TABLE total WITH (continuous) AS SELECT count(*) FROM s;
}

teardown
{
	SET client_min_messages = warning;
	DROP FOREIGN TABLE s CASCADE;
}

session a
setup			{ BEGIN ISOLATION LEVEL SERIALIZABLE; }
step a_read		{ SELECT count(*) FROM s; }
step a_1		{ INSERT INTO s VALUES (1, 'a'); }
step a_2		{ INSERT INTO s VALUES (2, 'a'); }
step a_commit	{ COMMIT; }

session b
setup			{ BEGIN ISOLATION LEVEL SERIALIZABLE; }
step b_read		{ SELECT count(*) FROM s; }
step b_1		{ INSERT INTO s VALUES (1, 'b'); }
step b_2		{ INSERT INTO s VALUES (2, 'b'); }
step b_late		{ INSERT INTO s VALUES (1, 'a'); }
step b_commit	{ COMMIT; }

session reader
step flush		{ DO $$ BEGIN PERFORM weir.flush(); END $$; }
step show		{ TABLE total; }

permutation a_1 b_1 a_2 b_2 a_commit b_commit flush show

# An event is judged by all that is committed, and by nothing else.
permutation a_2 b_1 a_commit b_late b_commit flush show
permutation a_2 b_late b_commit a_commit

# Two that read the stream and write to it still conflict.
permutation a_read b_read a_1 b_1 a_commit b_commit flush show
