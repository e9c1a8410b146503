# Recursive queries across restarts and with little memory, and those that do not end.
use strict;
use warnings;

use Test::More;
use Weir::Server;

my $server = Weir::Server->new(
	'weir.workers' => 1,
	'weir.state_memory' => '64kB',
	'weir.max_recursion_depth' => 200,
	'weir.max_recursion_size' => '4MB');

sub change_edges
{
	my ($salt) = @_;
	$server->sql(
		qq{
		DELETE FROM edges WHERE oracle.pick(a, $salt, 20) = 0;
		INSERT INTO edges SELECT oracle.pick(g, $salt, 1500), oracle.pick(g, $salt + 50, 1500)
		  FROM generate_series(1, 2500 - (SELECT count(*) FROM edges)) g;
		CALL oracle.send('calls', 'SELECT oracle.pick(g, $salt, 500), oracle.pick(g, $salt + 50, 500)
		                           FROM generate_series(1, 400) g')});
	return;
}

sub flush_error
{
	my ($view) = @_;
	return $server->error("SELECT weir.flush('$view')");
}

$server->sql(
	q{
	CREATE TABLE edges (a int, b int);
	CREATE FOREIGN TABLE calls (a int, b int) SERVER weir;
	CALL oracle.view('reach', 'WITH RECURSIVE t AS (SELECT * FROM edges WHERE a < 4
		UNION SELECT t.a, e.b FROM t JOIN edges e ON e.a = t.b) TABLE t');
	CALL oracle.view('paths', 'WITH RECURSIVE t (b, n) AS (SELECT b, 1 FROM edges WHERE a < 60
		UNION ALL SELECT e.b, n + 1 FROM t JOIN edges e ON e.a = t.b WHERE n < 5) CYCLE b SET looped USING trail
		SELECT looped, trail::text FROM t');
	CALL oracle.view('heard', 'WITH RECURSIVE t (n) AS (SELECT generate_series(1, 9)
		UNION SELECT b FROM t JOIN calls ON a = n) TABLE t');
});
change_edges(1);
$server->check('recursions beyond the limit of memory');
is($server->sql('SELECT count(*) > 0 FROM weir_internal.runs'), 't', 'with state on disk');
$server->restart('immediate');
change_edges(2);
$server->check('after a crash');
$server->restart('fast');
change_edges(3);
$server->check('after a restart');
$server->sql('DROP TABLE reach, paths, heard; DROP VIEW twin.reach, twin.paths, twin.heard');

$server->configure('weir.state_memory' => '64MB');
$server->restart('fast');
my $chart = q{WITH RECURSIVE chain AS (SELECT id, 0 AS depth FROM staff WHERE id = 1
	UNION ALL SELECT s.id, depth + 1 FROM staff s JOIN chain ON boss = chain.id) TABLE chain};
$server->sql(
	qq{
	CREATE TABLE staff AS SELECT g AS id, nullif(g - 1, 0) AS boss FROM generate_series(1, 5) g;
	CALL oracle.view('chart', '$chart');
	CALL oracle.view('strict', '$chart', options => 'on_error = stop');
	CALL oracle.view('heads', 'SELECT count(*) FROM staff')});
$server->check('a tree');

# The cycle and its end are in different entries of the log.
$server->sql(
	q{
	BEGIN;
	UPDATE staff SET boss = 5 WHERE id = 1;
	INSERT INTO staff SELECT g, NULL FROM generate_series(1000, 10000) g;
	DELETE FROM staff WHERE id >= 1000;
	UPDATE staff SET boss = NULL WHERE id = 1;
	COMMIT});
$server->check('a cycle within a transaction does no harm');

$server->sql('UPDATE staff SET boss = 5 WHERE id = 1');
like(
	flush_error($_),
	qr/53400.*recursive query "chain" does not end within 200 rounds/s,
	"a committed cycle fails $_") for 'chart', 'strict';
is($server->sql('SELECT count(*) FROM chart'), 5, 'the view keeps its last rows');

# More than a step would take, between the cycle and its end.
for my $first (1000, 100_000)
{
	$server->sql("INSERT INTO staff SELECT g, NULL FROM generate_series($first, $first + 35000) g");
	$server->sql(q{SELECT weir.flush('heads')});
}
$server->sql('INSERT INTO staff VALUES (6, 2)');
is($server->sql(q{SELECT verdict FROM oracle.check('heads')}), 'same', 'other views go on');
$server->restart('immediate');
like(flush_error('chart'), qr/does not end/, 'it still fails after a crash');
$server->sql('UPDATE staff SET boss = NULL WHERE id = 1');
$server->await(q{SELECT count(*) FROM chart JOIN strict USING (id)}, 6);
$server->check('the views go on once the cycle is gone');
is($server->sql('SELECT count(*) FROM weir.rejects'), 0, 'and have rejected nothing');

$server->sql('INSERT INTO staff VALUES (1, 1), (1, 1)');
like(flush_error('chart'), qr/does not end within 4096 kB of new rows/, 'rounds that double');
$server->sql('DELETE FROM staff WHERE id = boss');
$server->await(q{SELECT count(*) FROM weir.views WHERE error IS NOT NULL}, 0);

$server->sql('INSERT INTO staff SELECT g, g - 1 FROM generate_series(7, 205) g');
like(flush_error('chart'), qr/within 200 rounds/, 'a chain that is only long');
$server->configure('weir.max_recursion_depth' => 201);
$server->sql('SELECT pg_reload_conf()');
$server->await(q{SELECT count(*) FROM chart JOIN strict USING (id)}, 205);
$server->check('a raised limit lets it pass');

done_testing();
