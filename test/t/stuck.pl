# A view that is stuck or locked holds up no other, and its owner can get rid of it.
use strict;
use warnings;

use Test::More;
use Weir::Server;

my $server = Weir::Server->new;
$server->sql(q{CREATE ROLE owner LOGIN; GRANT CREATE ON SCHEMA public TO owner});
my $owner = $server->with(user => 'owner');
$owner->sql(
	q{
	CREATE STREAM events (n int);
	CREATE TABLE names (n int, name text);
	INSERT INTO names VALUES (1, 'one');
	CREATE FUNCTION gated(n int) RETURNS int LANGUAGE plpgsql
		AS 'BEGIN PERFORM pg_advisory_xact_lock_shared(1); RETURN n; END';
	CREATE CONTINUOUS VIEW slow AS SELECT sum(gated(n)) FROM events;
	CREATE CONTINUOUS VIEW named AS SELECT count(name) FROM events JOIN names USING (n);
	CREATE CONTINUOUS VIEW quick AS SELECT count(*) FROM events;
	SELECT weir.flush()});

sub count_after_event
{
	return $owner->sql(
		q{INSERT INTO events VALUES (1); DO $$ BEGIN PERFORM weir.flush('quick'); END $$; TABLE quick}
	);
}

my $blocker = $server->session;
$blocker->sql('SELECT pg_advisory_lock(1);');
is(count_after_event(), 1, 'another view runs');
$server->await(
	q{SELECT a.query FROM weir.views v JOIN pg_stat_activity a USING (pid)
	WHERE a.wait_event = 'advisory'}, 'continuous view public.slow');
is(count_after_event(), 2, 'and goes on getting events');
like(
	$owner->error(q{SELECT weir.flush('slow', '100 ms')}),
	qr/57014.*"slow" has not caught up/s,
	'flush times out on the stuck one');

$blocker->sql('BEGIN; LOCK names;');
is(count_after_event(), 3, 'a view that meets a lock takes up no worker');
$server->await(q{SELECT waiting_for LIKE 'a lock%' FROM weir.views WHERE view = 'named'::regclass});
$blocker->sql('COMMIT;');
is($owner->sql(q{DO $$ BEGIN PERFORM weir.flush('named'); END $$; TABLE named}),
	3, 'and catches up once the lock is gone');

$owner->sql('CREATE CONTINUOUS VIEW slow_too AS SELECT max(gated(n)) FROM events');
$server->await(q{SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'advisory'}, 2);
is($owner->sql(<<~'SQL'), 3, 'nor do as many stuck views as weir.workers stop the rest');
	CREATE CONTINUOUS VIEW newcomer AS SELECT count(*) FROM events;
	DO $$ BEGIN PERFORM weir.flush('newcomer'); END $$;
	TABLE newcomer
	SQL

$owner->sql(q{SELECT weir.pause('slow')});
is($owner->sql(q{SELECT status, backlog, error FROM weir.views WHERE view = 'slow'::regclass}),
	'paused|3|', 'the owner can pause the stuck view');
$blocker->quit;
is($owner->sql(q{SELECT weir.resume('slow'); SELECT weir.flush(); TABLE slow}) =~ s/\s//gr,
	3, 'which has lost nothing');

# Each statement has a view or source of its own in its way, so that they can wait together.
$owner->sql(
	q{
	DROP CONTINUOUS VIEW slow, slow_too;
	CREATE STREAM doomed (n int);
	CREATE TABLE followed (n int);
	CREATE TABLE polled (n int);
	CREATE STREAM checked (n int CHECK (gated(n) > 0));
	SELECT weir.poll('checked', 'polled', 'n', every => '50 ms');
	CREATE CONTINUOUS VIEW of_stream AS SELECT sum(gated(n)) FROM doomed;
	CREATE FUNCTION stubborn(n int) RETURNS int LANGUAGE plpgsql AS
		'BEGIN RETURN gated(n); EXCEPTION WHEN query_canceled THEN RETURN stubborn(n); END';
	CREATE CONTINUOUS VIEW of_table AS SELECT sum(stubborn(n)) FROM followed;
	CREATE CONTINUOUS VIEW looking AS SELECT sum(gated(n)) FROM events JOIN names USING (n);
	SELECT weir.flush()});
$blocker = $server->session;
$blocker->sql('SELECT pg_advisory_lock(1);');
$owner->sql(join '', map { "INSERT INTO $_ VALUES (1);" } qw(doomed followed events polled));
$server->await(q{SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'advisory'}, 4);

my %sessions = map { $_ => $owner->session } 'DROP STREAM doomed CASCADE',
  'DROP TABLE followed CASCADE', 'ALTER TABLE names ADD note text', 'DROP TABLE polled';
$sessions{$_}->begin("SET client_min_messages = warning; $_") for keys %sessions;
is($sessions{$_}->result, '', "$_ gets past work that hangs") for sort keys %sessions;
$_->quit for $blocker, values %sessions;
is($owner->sql(q{DO $$ BEGIN PERFORM weir.flush(); END $$; TABLE looking}),
	4, 'the view that gave way has lost nothing');

done_testing();
