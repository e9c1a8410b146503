# An upgrade in place, from the release or from the commit that WEIR_UPGRADE_FROM names.
#
# Packages: git librdkafka-dev kcat
use strict;
use warnings;

use Test::More;
use Weir::Kafka;
use Weir::Server;
use Weir::Upgrade qw(install release feed write_lines leave_work_open carries_on);

plan skip_all => 'building the release takes a git checkout' unless -e '.git';

my $new_path = $ENV{PATH};
local $ENV{PATH} = install($ENV{WEIR_UPGRADE_FROM} // release()) . ":$new_path";
my $server = Weir::Server->new;
my $kafka = Weir::Kafka->new;
my $brokers = $kafka->brokers;

sub produce
{
	my @ids = @_;

	$kafka->produce('ids', $_ % 4, [qq({"id": $_})]) for @ids;
	return;
}

produce(1 .. 4);
$server->sql(
	qq{CREATE STREAM consumed (id int) WITH (retention = '0');
	   SELECT weir.kafka('consumed', '$brokers', 'ids');
	   CALL oracle.view('of_consumed', 'SELECT count(*), sum(id) FROM consumed',
	     twin => 'SELECT count(*), sum(id) FROM generate_series(1, 6) id');
	   CREATE STREAM mixed (t int) WITH (time = t, disorder = 'error');
	   SELECT weir.listen('mixed', 'mixed');
	   CALL oracle.view('of_mixed', 'SELECT array_agg(t) FROM mixed',
	     twin => 'SELECT array_agg(t) FROM generate_series(1, 9) t');
	   SELECT weir.flush();
	   CREATE DATABASE spare});
my $spare = $server->with(database => 'spare');
$spare->sql(
	q{CREATE EXTENSION weir; CREATE STREAM s (n int); CREATE TABLE t (n int);
	  CREATE CONTINUOUS VIEW v WITH (follow = t) AS SELECT count(*) FROM s JOIN t USING (n)});
leave_work_open($server);

# Release 0.1 copied a table's rows into a new view's feed, and this one has yet to read them.
$server->sql(
	q{BEGIN; CALL oracle.view('unbegun', 'SELECT shop, count(*) FROM stock GROUP BY shop');
	  SELECT weir.pause('unbegun'); COMMIT});
$server->sql(q{BEGIN; INSERT INTO mixed VALUES (1); PREPARE TRANSACTION 'across'});
$server->stop;

# From here until the update, events are taken in and all else waits.
local $ENV{PATH} = $new_path;
$server->start;
my $is_outdated = $server->sql(
	q{SELECT installed_version <> default_version FROM pg_available_extensions WHERE name = 'weir'})
  eq 't';
my $session = $server->session;

$session->sql(q{COMMIT PREPARED 'across'; INSERT INTO mixed VALUES (2)});
$session->sql(qq{COPY mixed FROM STDIN;\n3\n\\.\nSELECT weir.send('mixed', '{"t": 4}')});
$session->sql(q{NOTIFY mixed, '{"t": 5}'});
$server->await('SELECT count(*) FROM mixed', 5);
$session->sql(q{SELECT weir.advance('mixed', 6); INSERT INTO mixed VALUES (6)});
produce(5, 6);
feed($server, 300);
$server->sql(
	q{ALTER TABLE stock DETACH PARTITION stock_1;
	  CREATE TABLE fresh (LIKE stock); INSERT INTO fresh TABLE stock_1; DROP TABLE stock_1;
	  ALTER TABLE stock ATTACH PARTITION fresh FOR VALUES WITH (MODULUS 2, REMAINDER 1)});

if ($is_outdated)
{
	for my $statement (
		'SELECT weir.flush()',
		q{SELECT weir.resume('minutes')},
		q{SELECT weir.rebuild('stocked')},
		q{SELECT weir.explain('minutes')},
		q{SELECT weir.listen('sales', 'more')},
		'TABLE weir.views',
		'CREATE STREAM more (n int)',
		'CREATE CONTINUOUS VIEW more AS SELECT count(*) FROM sales',
		'ALTER FOREIGN TABLE sales ADD more int',
		'ALTER TABLE stock RENAME size TO more',
		'DROP TABLE best',
		'DROP FOREIGN TABLE kept')
	{
		like(
			$server->error($statement),
			qr/55000.*ALTER EXTENSION weir UPDATE/,
			"$statement waits for the update");
	}
	like(
		$server->server_log,
		qr/WARNING.*"postgres" are waiting for ALTER EXTENSION/,
		'the log says so');
	is( $server->error(
			q{CREATE TABLE other (a int); ALTER TABLE other RENAME a TO b; DROP TABLE other}),
		'',
		'other DDL works');
	is($spare->error('DROP EXTENSION weir CASCADE'), '', 'the extension can be dropped');
	$server->run(qw(pg_dump -f between.sql));
}

# The update waits for a writer, which goes on to need more of Weir's tables.
my $updater = $server->session;
$session->sql('BEGIN; INSERT INTO mixed VALUES (7)');
$updater->begin('ALTER EXTENSION weir UPDATE');
$server->await(q{SELECT EXISTS (SELECT FROM pg_locks WHERE NOT granted)}) if $is_outdated;
$session->sql(q{INSERT INTO mixed VALUES (8); INSERT INTO shops VALUES (9, 'unused'); COMMIT});
unlike($updater->result, qr/ERROR/, 'the update and a writer do not deadlock');
$updater->quit;

# Nothing but the update itself sets the workers going.
$server->await(q{SELECT events FROM weir.sources WHERE kind = 'kafka'}, 6);
$server->await(q{SELECT events FROM weir.streams WHERE stream = 'mixed'::regclass}, 8);
$session->sql('INSERT INTO mixed VALUES (9)');
is($session->sql(q{SELECT FROM weir.flush('mixed'); SELECT count(*) > 0 FROM weir.views}),
	't', 'a session that was open sees the update');
$session->quit;
carries_on($server);

if ($is_outdated)
{
	my $restored = Weir::Server->new;

	$restored->sql('DROP SCHEMA oracle, twin CASCADE; DROP EXTENSION weir');
	$restored->sql('\i ' . $server->dir . '/between.sql');
	write_lines($restored, 300);
	$restored->sql('INSERT INTO mixed VALUES (7), (8), (9)');
	subtest 'a dump from before the update' => sub { carries_on($restored) };
}

done_testing();
