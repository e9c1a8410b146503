# A view keeps the order of its joins, whatever becomes of the statistics.
use strict;
use warnings;

use Test::More;
use Weir::Server;

my $server = Weir::Server->new(autovacuum => 'off');
my $from = 'FROM a JOIN b ON b.id = a.next JOIN c ON c.id = b.next';

# Gives the table at one end of the chain many rows, and the one at the other end few.
sub tilt
{
	my ($database, $large, $small) = @_;

	$database->sql(
		qq{INSERT INTO $large SELECT i % 50, i % 50 FROM generate_series(1, 1000) i;
		   DELETE FROM $small;
		   INSERT INTO $small VALUES (1, 1), (2, 2);
		   ANALYZE a, b, c});
	return;
}

sub plan_of
{
	my ($database, $view) = @_;

	return $database->sql(
		qq{SELECT string_agg(regexp_replace(line, '\\(.*', ''), ',') FROM weir.explain('$view') line
		   WHERE line ~ 'join|followed'});
}

$server->sql(
	q{CREATE TABLE a (id int, next int);
	  CREATE TABLE b AS SELECT i AS id, i AS next FROM generate_series(0, 49) i;
	  CREATE TABLE c (id int, next int)});
tilt($server, 'a', 'c');
$server->sql(
	qq{CALL oracle.view('chain', 'SELECT b.id, count(*) $from GROUP BY 1');
	   CALL oracle.view('shared', 'WITH w AS (SELECT b.id, count(*) $from GROUP BY 1 ORDER BY 2, 1)
	                               SELECT *, (SELECT id FROM w LIMIT 1) AS least FROM w')});
$server->check('the views are right');
my $first = plan_of($server, 'chain');

tilt($server, 'c', 'a');
$server->sql(qq{CALL oracle.view('later', 'SELECT b.id, count(*) $from GROUP BY 1')});
my $later = plan_of($server, 'later');
isnt($later, $first, 'other statistics give a new view another order');

$server->restart('immediate');
$server->sql('UPDATE b SET next = next + 1');
$server->check('the views go on after a restart');
is(plan_of($server, 'chain'), $first, 'a restart keeps the order');

$server->run('pg_dump', '-f', 'dump.sql');
$server->sql('CREATE DATABASE restored TEMPLATE template0');
my $restored = $server->with(database => 'restored');
$restored->run('psql', '-Xq', '-v', 'ON_ERROR_STOP=1', '-f', 'dump.sql');
$restored->sql('ANALYZE a, b, c; UPDATE b SET next = next - 1');
$restored->check('the views go on after a restore');
is(plan_of($restored, 'chain'), $first, 'a restore keeps the order');

# With its events gone, this view can only keep its state, and so its order.
$server->sql(
	qq{CREATE STREAM s (id int) WITH (retention = '0');
	   CALL oracle.view('fed', 'SELECT b.id, count(*) $from JOIN s ON s.id = b.id GROUP BY 1',
	                    \$\$follow = 'a, b, c'\$\$);
	   CALL oracle.send('s', 'SELECT generate_series(0, 49)')});
$server->await(q{SELECT weir.flush() IS NOT NULL AND count(*) = 0 FROM s});
my $fed = plan_of($server, 'fed');
tilt($server, 'a', 'c');
$server->sql(
	qq{CALL oracle.replace('fed', 'SELECT b.id, count(*), count(*) * 2 AS twice $from
	                               JOIN s ON s.id = b.id GROUP BY 1', \$\$follow = 'a, b, c'\$\$)});
$server->check('a view that gains a column goes on');
is(plan_of($server, 'fed'), $fed, 'a replacement that keeps the state keeps the order');
tilt($server, 'c', 'a');

$server->sql(q{SELECT weir.rebuild('chain')});
is(plan_of($server, 'chain'), $later, 'a rebuild chooses again');

# The order that is recorded numbers three items, and this query has four.
$server->sql(
	qq{CALL oracle.replace('later', 'SELECT b.id, count(*) $from JOIN a z ON z.id = b.id GROUP BY 1')}
);
$server->check('an order for an earlier query is not used');

done_testing();
