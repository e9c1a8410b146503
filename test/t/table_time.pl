# A table's event time through a crash and a dump.
use strict;
use warnings;

use Test::More;
use Weir::Server;

my $server = Weir::Server->new;
$server->sql(
	q{
	CREATE SCHEMA "My schema";
	CREATE TABLE "My schema".readings (unused int, t int, v int);
	INSERT INTO "My schema".readings SELECT 0, i, 1 FROM generate_series(9999, 0, -1) i;
	CREATE TABLE closed WITH (continuous, time = '"My schema".readings.t', emit = 'final') AS
	  SELECT t / 1000 AS thousand, sum(v) FROM "My schema".readings GROUP BY 1});
$server->sql('SELECT weir.flush()');
$server->sql(
	q{
	DELETE FROM "My schema".readings WHERE t < 4500;
	ALTER TABLE "My schema".readings DROP unused;
	ALTER TABLE "My schema".readings RENAME t TO "T"});
$server->sql('SELECT weir.flush()');
$server->restart('immediate');

$server->run('pg_dump', '-f', 'dump.sql');
$server->sql('CREATE DATABASE restored');
$server->run('psql', '-Xq', '-v', 'ON_ERROR_STOP=1', '-f', 'dump.sql', '-d', 'restored');

my $state = q{
	SELECT FROM weir.flush();
	SELECT count(*), sum(sum), (SELECT count(*) FROM weir.rejects) FROM closed};
for my $case ([ 'a crash', $server ], [ 'a restore', $server->with(database => 'restored') ])
{
	my ($event, $database) = @{$case};

	is( $database->sql(q{SELECT options ->> 'time' FROM weir.views}),
		'"My schema".readings."T"',
		"the option names its column after $event");
	$database->sql(q{INSERT INTO "My schema".readings VALUES (10, 5), (9500, 5), (10000, 1)});
	is($database->sql($state), '10|10005|1', 'the watermark is where it was');
	$database->sql(q{SELECT weir.rebuild('closed')});
	is($database->sql($state), '10|10005|1', 'the view knows which windows count deleted rows');
}

done_testing();
