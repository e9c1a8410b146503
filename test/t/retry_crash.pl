# weir.retry() counts each event once, whatever happens to the step that serves it.
use strict;
use warnings;

use Test::More;
use Weir::Server;

my $server = Weir::Server->new;
$server->sql(
	q{CREATE TABLE rates AS SELECT k, 0 AS rate FROM generate_series(0, 4) k;
	  CREATE STREAM s (k int, amount int) WITH (retention = '0');
	  CREATE CONTINUOUS VIEW v AS SELECT count(*), sum(amount / rate) FROM s JOIN rates USING (k);
	  INSERT INTO s SELECT g % 5, 2 FROM generate_series(1, 5000) g});
$server->await('SELECT NOT EXISTS (TABLE s)');

my $state = 'SELECT FROM weir.flush(); SELECT *, (SELECT count(*) FROM weir.rejects) FROM v';
my $mended = 0;

# Lets a further thousand events pass, and returns the state that should follow.
sub mend
{
	$server->sql('UPDATE rates SET rate = 2 WHERE k = ' . $mended++);
	return join q{|}, 1000 * $mended, 1000 * $mended, 5000 - 1000 * $mended;
}

for my $point (qw(step-before-commit step-after-commit))
{
	my $wanted = mend();
	$server->sql("SELECT weir_internal.arm('$point', 'wait'); SELECT weir.retry('v')");
	$server->await("SELECT weir_internal.reached('$point')");
	$server->restart('immediate');
	is($server->sql($state), $wanted, "a crash at $point");
}

my $wanted = mend();
$server->sql(q{SELECT weir.pause('v'), weir.retry('v')});
$server->run('pg_dump', '-Fc', '-f', 'dump', 'postgres');
$server->sql(q{CREATE DATABASE copy; SELECT weir.resume('v')});
is($server->sql($state), $wanted, 'a paused view');
$server->run('pg_restore', '-e', '-d', 'copy', 'dump');
my $copy = $server->with(database => 'copy');
$copy->sql(q{SELECT weir.resume('v')});
is($copy->sql($state), $wanted, 'a dump holds the request and the events');

$server->sql(
	q{CREATE STREAM inbox (n int CONSTRAINT small CHECK (n < 0));
	  SELECT weir.listen('inbox', 'inbox');
	  SELECT pg_notify('inbox', jsonb_build_object('n', g)::text) FROM generate_series(1, 100) g;
	  SELECT weir.flush();
	  ALTER STREAM inbox DROP CONSTRAINT small});
my $lost = $server->session;
$lost->sql(q{BEGIN; SELECT weir.retry('inbox')});
$server->restart('immediate');
my ($first, $other) = ($server->session, $server->session);
is($first->sql(q{BEGIN; SELECT weir.retry('inbox')}),
	100, 'a stream keeps its rejects until the commit');
$other->begin(q{SELECT weir.retry('inbox')});
$server->await(q{SELECT EXISTS (SELECT FROM pg_locks WHERE NOT granted)});
$first->sql('COMMIT');
is($other->result, 0, 'and gives them to one of two callers');
is($server->sql('SELECT count(*), count(DISTINCT n) FROM inbox'), '100|100', 'so each counts once');

done_testing();
