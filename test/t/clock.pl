# What moves with the clock, buckets that are spelt by hand and matches under way all
# survive a crash, and a dump and restore.
use strict;
use warnings;

use Test::More;
use Weir::Server;

# A start lets the clock run for a moment, so the stopped one is far ahead of it.
my $start = q{timestamptz '2080-01-01 00:00+00'};
my $server = Weir::Server->new;

sub set_clock
{
	my ($minutes) = @_;

	$server->sql(
		qq{UPDATE clock SET at = $start + interval '$minutes minutes';
		   SELECT weir_internal.set_clock(at) FROM clock});
	return;
}

sub send_events
{
	my ($first, $count) = @_;

	$server->sql(
		qq{CALL oracle.send('s', \$\$SELECT i, oracle.pick(i, 1, 4), $start + i * interval '10 s'
		                            FROM generate_series($first, $first + $count - 1) i\$\$);
		   UPDATE leases SET ends = ends + interval '7 minutes' WHERE id % 5 = $first % 3});
	return;
}

$server->sql(
	qq{
	SET client_min_messages = warning;
	CREATE TABLE clock AS SELECT now() AS at;
	CREATE TABLE leases AS
	  SELECT i AS id, $start + nullif(i % 40, 0) * interval '1 minute' AS ends FROM generate_series(1, 200) i;
	CREATE STREAM s (n int, k int, ts timestamptz) WITH (time = 'n');
	CREATE PROCEDURE live(name text, query text) LANGUAGE plpgsql AS \$\$ BEGIN
	  CALL oracle.view(name, query, 'clock = live', replace(query, 'now()', '(TABLE public.clock)'));
	END \$\$});
set_clock(0);
$server->sql(
	q{
	CALL live('lately', $$SELECT k, count(*) FILTER (WHERE now() - ts < '5 minutes'),
	                             max(ts) < now() AS silent FROM s GROUP BY k$$);
	CALL live('open', 'SELECT id FROM leases WHERE ends IS NULL OR ends > now()');
	CALL oracle.view('tens', 'SELECT floor(n / 10.0) * 10, count(*) FROM s GROUP BY 1', 'emit = final');
	CALL oracle.view('runs', $$SELECT n, weir.match_values(n, '(?d)a.*bb', k = 0, k = 1) OVER (ORDER BY n) FROM s$$)}
);

send_events(0, 55);
set_clock(6);
$server->sql('SELECT weir.flush()');
$server->restart('immediate');
set_clock(12);
send_events(55, 45);
$server->sql(q{SELECT weir.advance('s', 100)});
$server->check('after a crash');

send_events(100, 55);
set_clock(20);
$server->sql('SELECT weir.flush()');
$server->sql('CREATE DATABASE restored');
$server->run('pg_dump', '--format=custom', '--file=dump');
$server = $server->with(database => 'restored');
$server->run('pg_restore', '--exit-on-error', '--dbname=restored', 'dump');
set_clock(31);
send_events(155, 45);
$server->sql(q{SELECT weir.advance('s', 200)});
$server->check('after a restore');

done_testing();
