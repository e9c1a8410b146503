# Neither maintenance of Weir's tables nor Weir's own lock waits make a plain writer fail or hang.
use strict;
use warnings;

use Test::More;
use Weir::Server;

my $server = Weir::Server->new(deadlock_timeout => '500ms', log_lock_waits => 'on');
my $writer = $server->session;
my $admin = $server->session;
my $admin_pid = $admin->sql('SELECT pg_backend_pid()');

# Once it has had the one look for a deadlock that PostgreSQL gives it.
sub await_long_wait
{
	my ($which) = @_;

	$server->await(
		qq{SELECT count(*) > 0 FROM pg_locks JOIN pg_stat_activity USING (pid)
		   WHERE $which AND waitstart < now() - interval '600ms'});
	return;
}

$server->sql(
	q{CREATE TABLE a (k int); CREATE TABLE b (k int);
	  INSERT INTO a VALUES (1); INSERT INTO b VALUES (1);
	  CALL oracle.view('pairs', 'SELECT count(*) FROM a JOIN b USING (k)');
	  SELECT weir.flush()});

for my $command ('VACUUM FULL', 'REINDEX TABLE')
{
	$writer->sql('BEGIN; INSERT INTO a VALUES (1)');
	is($server->error("SET lock_timeout = '30s'; $command weir_internal.logs"),
		'', "$command does not wait for the writer of a followed table");
	$writer->sql('COMMIT');
}
$server->check('and its rows count');

my $query = 'SELECT count(*) FROM a JOIN b USING (k)';
for my $command (
	q{DO $$BEGIN PERFORM weir.rebuild('pairs'); END$$},
	"CREATE TABLE more WITH (continuous) AS $query",
	"CREATE TABLE more WITH (continuous, replace, force) AS $query",
	'DROP TABLE more')
{
	$writer->sql('BEGIN; INSERT INTO b VALUES (1)');
	$admin->begin("SET client_min_messages = warning; $command");
	await_long_wait("pid = $admin_pid");
	$writer->begin('INSERT INTO a VALUES (1); COMMIT');
	is($writer->result, '', "a writer in the other order outlives: $command");
	is($admin->result, '', 'which succeeds too');
}
$server->check('with each row counted once');

# Writers that never rest, in both orders, must not fall into step with the attempts.
$server->sql(
	q{CREATE TABLE running AS SELECT;
	  CREATE PROCEDURE keep_writing(first text, second text) LANGUAGE plpgsql AS $$BEGIN
	    WHILE EXISTS (TABLE running) LOOP
	      EXECUTE format('INSERT INTO %I VALUES (2)', first);
	      PERFORM pg_sleep(0.001);
	      EXECUTE format('DELETE FROM %I WHERE k = 3', second);
	      COMMIT;
	      PERFORM pg_sleep(0.001);
	    END LOOP; END$$});
$writer->begin(q{CALL keep_writing('a', 'b')});
$admin->begin(q{CALL keep_writing('b', 'a')});
is($server->error(q{SELECT weir.rebuild('pairs');} x 5), '', 'rebuilds get between busy writers');
$server->sql('DELETE FROM running');
is($writer->result . $admin->result, '', 'none of which fails');
$server->check('and the view has all their rows');

# DROP cannot let go of the view, so here somebody must fail.
$server->sql("CREATE TABLE more WITH (continuous) AS $query");
$writer->sql('BEGIN; INSERT INTO a VALUES (1)');
$admin->begin('DROP TABLE more');
await_long_wait("pid = $admin_pid");
$writer->begin('DO $$BEGIN PERFORM FROM more; END$$; COMMIT');
is($writer->result, '', 'a writer that reads the view outlives its DROP');
like($admin->result, qr/40P01/, 'which is the victim');

$server->sql(
	q{CREATE STREAM hits (k int);
	  CREATE TABLE totals (k int PRIMARY KEY, n int);
	  INSERT INTO totals VALUES (1, 0), (2, 0);
	  CALL oracle.view('seen', 'SELECT k FROM hits');
	  CREATE FUNCTION tally() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN
	    UPDATE totals SET n = n + 1 WHERE k = 1; UPDATE totals SET n = n + 1 WHERE k = 2;
	    RETURN NULL; END$$;
	  CREATE TRIGGER tally AFTER INSERT ON seen FOR EACH ROW EXECUTE FUNCTION tally()});
$writer->sql('BEGIN; UPDATE totals SET n = n + 10 WHERE k = 2');
$server->sql(q{CALL oracle.send('hits', 'VALUES (1)')});
await_long_wait(q{backend_type = 'weir worker'});
$writer->begin('UPDATE totals SET n = n + 10 WHERE k = 1; COMMIT');
is($writer->result, '', 'a writer outlives a step that wants its rows');
$server->check('and the step is taken again');
is($server->sql('SELECT array_agg(n) FROM totals'), '{11,11}', 'to count once');

# The writer waits for the view, the view for VACUUM FULL, and that for the writer.
$server->sql(
	q{CREATE STREAM narrow (t text) WITH (max_backlog = '64kB');
	  CREATE CONTINUOUS VIEW taken AS SELECT count(*) FROM narrow;
	  SELECT weir.pause('taken');
	  INSERT INTO narrow SELECT md5(i::text) FROM generate_series(1, 9000) i});
$writer->sql(q{BEGIN; INSERT INTO hits VALUES (2); INSERT INTO twin.hits VALUES (2)});
$admin->begin('VACUUM FULL weir_internal.batches');
await_long_wait("pid = $admin_pid");
$writer->begin(q{INSERT INTO narrow VALUES ('last'); COMMIT});
is($writer->result, '', 'a writer does not wait for room while it holds up maintenance');
is($admin->result, '', 'which then runs');
$server->sql(q{SELECT weir.resume('taken')});

# weir.flush() waits for the view, and must hold no lock that the view could come to wait behind.
my $blocker = $server->session;
$blocker->sql('BEGIN; LOCK seen IN EXCLUSIVE MODE');
$server->sql(q{CALL oracle.send('hits', 'VALUES (3)')});
$writer->begin(q{SELECT weir.flush('seen', NULL)});
$server->await(
	q{SELECT count(*) = 1 FROM pg_stat_activity
	  WHERE backend_type = 'client backend' AND wait_event_type = 'Extension'});
is($server->error("SET lock_timeout = '30s'; VACUUM FULL weir_internal.$_"),
	'', "VACUUM FULL of $_ does not wait for weir.flush()")
  for qw(progress batches logs sources);
$blocker->sql('COMMIT');
is($writer->result, '', 'which returns');
$server->check('with all events counted');

$_->quit for $writer, $admin, $blocker;
done_testing();
