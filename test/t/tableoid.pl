# A view of a table's partitions by name keeps its groups through changes, renames and a restore.
use strict;
use warnings;

use Test::More;
use Weir::Server;

my $server = Weir::Server->new;
$server->sql(
	q{
	CREATE TABLE readings (k int, v int) PARTITION BY LIST (k);
	CREATE TABLE one PARTITION OF readings FOR VALUES IN (1);
	CREATE TABLE two PARTITION OF readings FOR VALUES IN (2);
	CREATE TABLE rest PARTITION OF readings DEFAULT;
	INSERT INTO readings SELECT i % 4, i FROM generate_series(1, 40) i;
	CALL oracle.view('sizes', 'SELECT tableoid::regclass AS part, count(*) FROM readings GROUP BY 1');
	CALL oracle.view('pairs', 'SELECT a.tableoid::regclass AS part, a AS whole, b.v FROM readings a
	                           JOIN readings b ON a.tableoid::regclass = b.tableoid::regclass
	                           AND a.v = b.v + 4');
	CALL oracle.view('plain', 'SELECT sum(v) FROM readings');
});
$server->check('the rows that were there');

$server->sql(
	q{
	UPDATE readings SET k = 2 WHERE v < 10;
	ALTER TABLE two RENAME TO second;
	DROP TABLE one;
	INSERT INTO readings VALUES (2, 42), (1, 43);
});
$server->check('rows that move, a rename and a drop');

$server->run('pg_dump', '-f', 'dump.sql');
$server->sql('CREATE DATABASE restored');
my $copy = $server->with(database => 'restored');
$copy->run('psql', '-Xq', '-v', 'ON_ERROR_STOP=1', '-f', 'dump.sql');
$copy->sql('DELETE FROM readings WHERE v % 3 = 0');
$copy->check('a restore');

like(
	$server->error('CREATE CONTINUOUS VIEW v AS SELECT tableoid AS part FROM readings'),
	qr/0A000.*Write tableoid::regclass/s,
	'the bare number is refused');

done_testing();
