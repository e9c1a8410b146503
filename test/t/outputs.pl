# What leaves a view by ways that one session cannot see: notifications, a remote sink, replication.
use strict;
use warnings;

use JSON::PP;
use Test::More;
use Weir::Server;

my $server = Weir::Server->new(wal_level => 'logical');
my $listener;

sub send_events
{
	my ($values) = @_;
	$server->sql("INSERT INTO s VALUES $values");
	$server->sql('SELECT weir.flush()');
	return;
}

sub start_listening
{
	$listener = $server->session;
	$listener->sql('LISTEN peaks');
	return;
}

# Notifications arrive in the order of their commits, so all have come once a last one has.
sub heard
{
	my $text = '';

	$server->sql(q{NOTIFY peaks, 'end'});
	$text .= $listener->sql('SELECT') . "\n" until $text =~ /payload "end"/;
	return [ map { decode_json($_) } $text =~ /payload "(\{.*\})" received/g ];
}

$server->sql(
	q{
	CREATE FOREIGN TABLE s (t int, k text, v int) SERVER weir OPTIONS (time 't');
	CREATE TABLE peaks WITH (continuous, notify = 'peaks') AS
	  SELECT k, max(v) AS peak FROM s GROUP BY k HAVING max(v) < 100;
});
start_listening();
send_events("(1, 'a', $_)") for 5, 3, 8, 100;
is_deeply(
	heard(),
	[
		{ seq => 1, op => 'insert', row => { k => 'a', peak => 5 } },
		{ seq => 2, op => 'update', row => { k => 'a', peak => 8 } },
		{ seq => 3, op => 'delete', row => { k => 'a', peak => 8 } }
	],
	'each change is notified once');

send_events(q{(2, repeat('x', 8000), 1)});
is_deeply(heard(), [ { seq => 4, op => 'insert' } ], 'a row that is too long is left out');

$listener->quit;
$server->restart('immediate');
start_listening();
$server->sql(q{SELECT weir.rebuild('peaks')});
send_events(q{(3, 'b', 1)});
is_deeply(
	heard(),
	[ { seq => 5, op => 'insert', row => { k => 'b', peak => 1 } } ],
	'numbers go on after a crash and a rebuild');

$server->sql(
	q{
	DROP TABLE peaks;
	CREATE TABLE recent WITH (continuous, notify = 'peaks', keep = '10') AS
	  SELECT t FROM s WITH NO DATA;
});
send_events(q{(4, 'a', 0), (4, 'a', 0)});
send_events(q{(20, 'a', 0)});
is( join(', ', map { "$_->{op} $_->{row}{t}" } @{ heard() }),
	'insert 4, insert 4, insert 20, delete 4, delete 4',
	'equal rows are told apart, and expiry is notified');

$listener->quit;

# One transaction makes more than a step may send, and the step that sends the rest fails at first.
$server->sql(
	q{
	CREATE FOREIGN TABLE heard (seq int, n bigint) SERVER weir OPTIONS (position 'n');
	SELECT weir.listen('heard', 'wide');
	CREATE TABLE wide WITH (continuous, notify = 'wide') AS SELECT v, repeat(k, 7000) FROM s WITH NO DATA;
	SELECT weir.flush();
	SELECT weir.pause('recent');
	SELECT weir_internal.arm('step-after-commit', 'wait');
	INSERT INTO s SELECT 20, 'a', v FROM generate_series(1, 5000) v});
$server->await('SELECT count(*) > 4000 FROM heard');
is($server->sql('SELECT count(*), (SELECT count(*) < 5000 FROM heard) FROM wide'),
	'5000|t', 'a large step commits whole, with only some of its notifications');
$server->sql(
	q{
	SELECT weir_internal.arm('step-before-commit', 'error'), weir_internal.disarm('step-after-commit');
	SELECT weir_internal.await('step-before-commit');
	SELECT weir_internal.disarm('step-before-commit')});
send_events(q{(20, 'b', 0)});
is( $server->sql('SELECT weir.flush(); SELECT count(*), bool_and(seq = n) FROM heard') =~ s/^\n//r,
	'5001|t',
	'and the others follow in order, each once');
$server->sql('DROP TABLE wide, recent; DROP FOREIGN TABLE heard');

like($server->error(q{CREATE TABLE bad WITH (continuous, notify = '') AS SELECT t FROM s}),
	qr/22023/, 'a channel needs a name');

my $remote = Weir::Server->new;
my %address = $remote->connstr =~ /(\w+)='?([^'\s]+)/g;
my $options = join ', ', map { "$_ '$address{$_}'" } grep { $address{$_} } qw(host port dbname);

$remote->sql('CREATE TABLE changes (k text, total bigint, weight int)');
$server->sql(
	qq{
	CREATE EXTENSION postgres_fdw;
	CREATE SERVER remote FOREIGN DATA WRAPPER postgres_fdw OPTIONS ($options);
	CREATE USER MAPPING FOR CURRENT_USER SERVER remote;
	CREATE FOREIGN TABLE changes (k text, total bigint, weight int) SERVER remote;
	CREATE TABLE totals WITH (continuous, sink = 'changes') AS
	  SELECT k, sum(v) AS total FROM s GROUP BY k WITH NO DATA;
	CREATE PUBLICATION results FOR TABLE totals;
});
send_events(q{(21, 'a', 1)});
$remote->stop('fast');
$server->sql(q{INSERT INTO s VALUES (22, 'a', 2)});
$server->await(q{SELECT status FROM weir.views WHERE view = 'totals'::regclass}, 'retrying');
is($server->sql('TABLE totals'), 'a|1', 'a view waits for a sink that is down');
$remote->start;
$server->sql(q{SELECT weir.resume('totals')});
$server->sql('SELECT weir.flush()');
is($remote->sql('SELECT total, weight FROM changes ORDER BY 1, 2 DESC'),
	"1|1\n1|-1\n3|1", 'a foreign sink misses nothing');

my $publisher = $server->connstr =~ s/'/''/gr;
$remote->sql('CREATE TABLE totals (k text, total bigint)');
$remote->sql("CREATE SUBSCRIPTION results CONNECTION '$publisher' PUBLICATION results");
$remote->await('TABLE totals', 'a|3');
send_events(q{(23, 'a', 4), (23, 'b', 5)});
$remote->await('SELECT * FROM totals ORDER BY k', "a|7\nb|5");
pass('a subscriber follows the updates of a view');

# A worker reports its counts when it exits, if not before.  Failed steps count too.
$server->restart;
is( $server->sql(
		q{SELECT n_tup_ins, n_tup_upd >= 2, n_tup_hot_upd = n_tup_upd FROM pg_stat_user_tables
		  WHERE relname = 'totals'}),
	'2|t|t',
	'writes are counted, and updates are HOT');

done_testing();
