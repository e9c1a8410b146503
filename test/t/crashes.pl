# Work that keeps crashing the server is stopped, and nothing else is.
use strict;
use warnings;

use Test::More;
use Weir::Server;

my $server = Weir::Server->new('weir.workers' => 3, wal_writer_delay => '10s');

# fuse() kills the worker that calls it for as long as its name is armed.
$server->sql(
	q{
	CREATE TABLE armed (name text);
	CREATE FUNCTION fuse(wanted text, n int) RETURNS int LANGUAGE plpgsql AS $$
	BEGIN
		IF EXISTS (SELECT FROM armed WHERE name = wanted) THEN
			EXECUTE format('COPY (SELECT) TO PROGRAM ''kill -9 %s''', pg_backend_pid());
		END IF;
		RETURN n;
	END $$;
	CREATE FUNCTION gated(n int) RETURNS int LANGUAGE plpgsql AS $$
	BEGIN
		WHILE EXISTS (SELECT FROM armed WHERE name = 'gate') LOOP PERFORM pg_sleep(0.02); END LOOP;
		RETURN n;
	END $$;
	CREATE STREAM events (n int);
	CREATE CONTINUOUS VIEW bystander AS SELECT sum(gated(n)) FROM events;
	CREATE CONTINUOUS VIEW copied AS SELECT n FROM events;
	CREATE CONTINUOUS VIEW guilty AS SELECT sum(fuse('step', n)) FROM copied;
	SELECT weir.flush()});

my $crashed = qr/ended in a crash of the server three times in a row/;
my $crashes_seen = 0;

sub new_crashes
{
	my $before = $crashes_seen;

	$crashes_seen = () = $server->server_log =~ /terminated by signal 9/g;
	return $crashes_seen - $before;
}

sub column_of
{
	my ($column, $view) = @_;

	return "SELECT $column FROM weir.views WHERE view = '$view'::regclass";
}

sub flushed
{
	my ($query) = @_;

	return $server->sql("DO 'BEGIN PERFORM weir.flush(); END'; $query");
}

# The process that hangs at the gate, once there is one.
sub at_gate
{
	my $query = q{FROM pg_stat_activity WHERE wait_event = 'PgSleep'};

	$server->await("SELECT count(*) = 1 $query");
	return $server->sql("SELECT pid $query");
}

# The crash may take the connection before it has been told of its commit.
$server->error(q{INSERT INTO armed VALUES ('step'), ('gate'); INSERT INTO events VALUES (5)});
$server->await(column_of('status', 'guilty'), 'stopped');
is(new_crashes(), 3, 'a view is stopped after three crashes');
like($server->sql(column_of('error', 'guilty')), $crashed, 'and says why');
like($server->error(q{SELECT weir.flush('guilty')}), qr/55000.*$crashed/, 'as does flush');

for (1 .. 3)
{
	at_gate();
	$server->kill9(
		$server->sql(q{SELECT pid FROM pg_stat_activity WHERE backend_type = 'checkpointer'}));
}
for (1 .. 3)
{
	at_gate();
	$server->restart('immediate');
}
at_gate();
is( $server->sql('SELECT view, status FROM weir.views ORDER BY 1'),
	"bystander|running\ncopied|running\nguilty|stopped",
	'a step that was only under way at each crash is not to blame, and a stopped view stays so');

$server->sql(q{DELETE FROM armed; SELECT weir.resume('guilty')});
is(flushed('TABLE bystander; TABLE guilty'), "5\n5", 'neither has lost anything');

for (1 .. 2)
{
	$server->sql(q{INSERT INTO armed VALUES ('gate'); INSERT INTO events VALUES (1)});
	$server->kill9(at_gate()) for 1 .. 2;
	$server->sql('DELETE FROM armed');
	flushed('');
}
is(flushed('TABLE bystander'), 7, 'a step that commits starts the count again');

# As when a container runs out of memory, the bystander has no time to say that it is one.
new_crashes();
$server->sql(
	q{
	CREATE FUNCTION all_at_once(n int) RETURNS int LANGUAGE plpgsql AS $$
	DECLARE others text;
	BEGIN
		IF EXISTS (SELECT FROM armed WHERE name = 'all') THEN
			PERFORM pg_sleep(0.1);
			SELECT string_agg(pid::text, ' ') INTO others FROM weir.views;
			EXECUTE format('COPY (SELECT) TO PROGRAM ''kill -STOP %1$s; kill -9 %1$s''', others);
		END IF;
		RETURN n;
	END $$;
	CREATE STREAM loads (n int);
	CREATE CONTINUOUS VIEW greedy AS SELECT sum(all_at_once(n)) FROM loads;
	CREATE CONTINUOUS VIEW slow AS SELECT count(pg_sleep(0.5)::text) FROM loads;
	SELECT weir.flush()});
$server->error(q{INSERT INTO armed VALUES ('all'); INSERT INTO loads VALUES (1)});
$server->await(column_of('status', 'greedy'), 'stopped');
is($server->sql(q{DO 'BEGIN PERFORM weir.flush(''slow''); END'; TABLE slow}),
	1, 'views that die together are told apart');
$server->sql('DROP STREAM loads CASCADE');

new_crashes();
$server->sql(
	q{
	CREATE FUNCTION constant() RETURNS int IMMUTABLE LANGUAGE plpgsql
		AS 'BEGIN RETURN fuse(''plan'', 1); END';
	CREATE CONTINUOUS VIEW planned AS SELECT sum(n + constant()) FROM events;
	SELECT weir.flush()});
$server->error(q{INSERT INTO armed VALUES ('plan'); ALTER FUNCTION constant COST 2;}
	  . 'INSERT INTO events VALUES (1)');
$server->await(column_of('status', 'planned'), 'stopped');
is(new_crashes(), 3, 'a crash in planning counts');
$server->sql('DROP CONTINUOUS VIEW planned');

$server->sql(
	q{
	CREATE TABLE orders (id int);
	CREATE STREAM polled (id int CHECK (fuse('source', id) > 0));
	SELECT weir.poll('polled', 'orders', 'id', every => '50 ms')});
$server->error(q{INSERT INTO armed VALUES ('source'); INSERT INTO orders VALUES (1)});
$server->await('SELECT status, error IS NOT NULL FROM weir.sources', 'stopped|t');
is(new_crashes(), 3, 'a source is stopped likewise');
$server->restart;
like($server->error(q{SELECT weir.flush('polled')}), $crashed, 'and stays so after a restart');
$server->sql('CREATE ROLE stranger LOGIN');
like($server->with(user => 'stranger')->error(q{SELECT weir.resume('polled')}),
	qr/42501/, 'until the owner of its stream');
$server->sql(q{DELETE FROM armed; SELECT weir.resume('polled')});
is(flushed('SELECT status, events FROM weir.sources'), 'running|1', 'resumes it');
$server->sql('DROP STREAM polled');

# A payload that crashes the listener is lost with it.  Those after the third are kept.
$server->sql(
	q{
	CREATE STREAM heard (id int CHECK (fuse('listener', id) > 0));
	SELECT weir.listen('heard', 'channel');
	INSERT INTO armed VALUES ('listener')});
for my $id (1 .. 3)
{
	my $log = $server->dir . '/log';

	$server->error(qq{NOTIFY channel, '{"id": $id}'});
	$server->await(
		"SELECT regexp_count(pg_read_file('$log'), 'listener. .PID [0-9]+. was terminated')", $id);
	$server->await(q{SELECT 1 FROM pg_stat_activity WHERE backend_type = 'weir listener'}, 1);
}
$server->sql(q{NOTIFY channel, '{"id": 4}'});
$server->await('SELECT status FROM weir.sources', 'stopped');
$server->sql(q{DELETE FROM armed; SELECT weir.resume('heard')});
is(flushed('TABLE heard'), 4, 'a stopped source keeps its notifications');
$server->sql('DROP STREAM heard');

# A prepared transaction's lock holds upkeep at the same place after each recovery.
$server->sql(
	q{SELECT weir.flush(); BEGIN; LOCK weir_internal.rejects; PREPARE TRANSACTION 'held';
	INSERT INTO events VALUES (1)});
for (1 .. 3)
{
	my $query =
	  q{FROM pg_stat_activity WHERE query = 'trimming rejects' AND wait_event_type = 'Lock'};

	$server->await("SELECT count(*) = 1 $query");
	$server->kill9($server->sql("SELECT pid $query"));
}
$server->sql(q{ROLLBACK PREPARED 'held'});
$server->await(column_of(q{error ~ '^trimming rejects ended in a crash'}, 'copied'));
is($server->sql(q{SELECT weir.resume('copied')}) . flushed('TABLE guilty'),
	9, 'upkeep is stopped and resumed too');

# Without the flush, the log would not be written for ten seconds.
$server->restart;
$server->sql(
	q{
	CREATE TABLE outbox (serial serial, n int, at timestamptz DEFAULT clock_timestamp());
	CREATE CONTINUOUS VIEW sent WITH (sink = 'outbox') AS SELECT n FROM events});
my $stamps = 'SELECT xmin, * FROM outbox ORDER BY serial; SELECT xmin, * FROM guilty';
$server->sql('INSERT INTO events VALUES (1)');
my $before = flushed($stamps);
$server->restart('immediate');
is(flushed($stamps), $before, 'what flush has waited for survives a crash');
is($server->error('SELECT pg_switch_wal(); SELECT weir.flush()'),
	'', 'also if the log ends with a page');

# A step that only takes rows away has changed results too.  The lock keeps it until $start.
for my $options (q{keep = '1 day'}, q{keep = '1 day', partition_by = '1 day'})
{
	my $holder = $server->session;

	$server->sql(
		qq{
		CREATE STREAM ticks (ts timestamptz) WITH (time = 'ts');
		CREATE CONTINUOUS VIEW recent WITH ($options) AS SELECT ts FROM ticks;
		INSERT INTO ticks VALUES ('2025-01-01')});
	is(flushed('SELECT count(*) FROM recent'), 1, "a row is kept with $options");
	$holder->sql('BEGIN; LOCK recent IN SHARE MODE');
	$server->sql(
		q{SELECT weir.advance('ticks', timestamptz '2025-01-09'); SELECT weir.flush('ticks');
		CHECKPOINT});
	my $start = $server->sql('SELECT pg_current_wal_insert_lsn()');
	$holder->sql('ROLLBACK');
	$holder->quit;
	is(flushed("SELECT pg_current_wal_flush_lsn() > '$start', count(*) FROM recent"),
		't|0', 'and flush puts its expiry on disk');
	$server->sql('DROP STREAM ticks CASCADE');
}

done_testing();
