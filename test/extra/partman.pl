# A rollup outlives the partitions that pg_partman takes away.
#
# Packages: postgresql-15-partman
use strict;
use warnings;

use Test::More;
use Weir::Server;

my $server = Weir::Server->new;
my $version =
  $server->sql(q{SELECT default_version FROM pg_available_extensions WHERE name = 'pg_partman'});
plan skip_all => 'this PostgreSQL lacks pg_partman' if $version eq q{};

my $kind =
  $version =~ /^4/ ? q{p_type => 'native', p_interval => 'daily'} : q{p_interval => '1 day'};
my $daily = 'SELECT ts::date AS day, count(*), sum(v) FROM readings GROUP BY 1';
$server->sql(
	qq{
	CREATE SCHEMA partman;
	CREATE EXTENSION pg_partman SCHEMA partman;
	CREATE TABLE readings (ts timestamptz NOT NULL, v int) PARTITION BY RANGE (ts);
	SELECT partman.create_parent('public.readings', 'ts', $kind, p_premake => 1,
	                             p_start_partition => (current_date - 20)::text);
	INSERT INTO readings SELECT now() - h * interval '1 hour', h FROM generate_series(0, 470) h;
	CREATE TABLE wanted AS $daily;
	CREATE TABLE daily WITH (continuous, time = 'readings.ts', correct_for = '2 days') AS $daily;
	CREATE TABLE closed WITH (continuous, time = 'readings.ts', emit = 'final') AS $daily});
$server->sql('SELECT weir.flush()');

sub is_whole
{
	my ($name) = @_;

	$server->sql('SELECT weir.flush()');
	return is(
		$server->sql(
			q{
			SELECT oracle.difference('TABLE daily', 'TABLE wanted'),
			       oracle.difference('TABLE closed',
			                         'SELECT * FROM wanted WHERE day < (SELECT max(day) FROM wanted)'),
			       (SELECT count(*) FROM weir.rejects)}),
		'||0',
		$name);
}

sub retain
{
	my ($days, $detaches) = @_;

	$server->sql(
		"UPDATE partman.part_config SET retention = '$days days', retention_keep_table = $detaches"
	);
	$server->sql('CALL partman.run_maintenance_proc()');
	return is($server->sql("SELECT min(ts) > now() - interval '$days days 25 hours' FROM readings"),
		't', "pg_partman has left $days days");
}

retain(15, 'true');
is_whole('detached partitions stay in the views');
retain(10, 'false');
is_whole('so do dropped ones');

retain(5, 'false');
$server->sql(q{SELECT weir.rebuild('daily'), weir.rebuild('closed')});
is_whole('and through a rebuild that follows at once');

$server->sql('UPDATE partman.part_config SET premake = 4');
$server->sql('CALL partman.run_maintenance_proc()');
$server->sql(q{INSERT INTO readings VALUES (current_date + 3, 7)});
is( $server->sql(
		q{
		SELECT FROM weir.flush();
		SELECT sum, (SELECT count(*) FROM readings_default) FROM daily WHERE day > current_date + 1}),
	'7|0',
	'a partition that pg_partman adds is followed');

done_testing();
