# Entries come and go while state is saved, merged, evicted and loaded again.
#
# ROUNDS=N makes it longer, and SEED=N different.
use strict;
use warnings;

use Test::More;
use Weir::Server;

my $rounds = $ENV{ROUNDS} // 8;
my $seed = $ENV{SEED} // 1;
my $server = Weir::Server->new('weir.state_memory' => '256kB', autovacuum => 'off');

srand $seed;

# Numbers are equal in different bytes, and all tsvectors hash alike.
$server->sql(
	q{
	CREATE TABLE t (id int PRIMARY KEY, k int, scale int, pad text);
	CALL oracle.view('groups', 'SELECT k, count(*), max(length(pad)), md5(min(pad)) FROM t GROUP BY k');
	CALL oracle.view('numbers', 'SELECT n::int, count FROM
		(SELECT round(k, scale) AS n, count(*) FROM t GROUP BY 1) counted');
	CALL oracle.view('alike', $$SELECT v::text, count FROM
		(SELECT (repeat('x', 200) || k)::tsvector AS v, count(*) FROM t WHERE k < 150 GROUP BY 1) counted$$);
	CALL oracle.view('pairs', 'SELECT count(*), sum(a.id - b.id) FROM t a JOIN t b ON a.k = b.id');
});

sub change
{
	my ($share) = @_;
	my $salt = int rand 1e6;

	$server->sql(
		qq{
		DELETE FROM t WHERE oracle.pick(id, $salt, 100) < $share;
		INSERT INTO t
		  SELECT id, oracle.pick(id, $salt + 1, 5000), oracle.pick(id, $salt + 2, 3),
		         repeat(md5(id::text), CASE WHEN id % 500 = 0 THEN 400 ELSE oracle.pick(id, $salt, 4) END)
		  FROM generate_series(1, 6000) id WHERE oracle.pick(id, $salt + 3, 100) < least($share * 2, 70)
		  ON CONFLICT DO NOTHING;
		SELECT weir.flush()});
	return;
}

# Each has the store loaded again, from a journal that may or may not fit.
my @upsets = (
	sub { $server->restart('immediate') },
	sub { $server->configure('weir.state_memory' => '64MB'); $server->restart },
	sub {
		$server->sql(q{SELECT weir_internal.arm('step-before-commit', 'die')});
		$server->sql('UPDATE t SET k = k + 1 WHERE id % 7 = 0');
		$server->await(q{SELECT weir_internal.reached('step-before-commit')});
		$server->sql(q{SELECT weir_internal.disarm('step-before-commit')});
	},
	sub { $server->configure('weir.state_memory' => '256kB'); $server->restart });

change(40);
for my $round (0 .. $rounds - 1)
{
	change((1, 5, 30, 100)[ rand 4 ]) for 1 .. 2;
	$upsets[ $round % @upsets ]->();
	change(3);
	$server->check("round $round of seed $seed");
}

my $sizes = 'SELECT array_agg(state_bytes ORDER BY view) FROM weir.views';
my $before = $server->sql($sizes);
$server->restart;
$server->sql('SELECT weir.flush()');
$server->await($sizes, $before);
pass('sizes are known after a restart');

my $stored = q{SELECT (SELECT coalesce(sum(length(data)), 0) FROM weir_internal.runs) +
                      (SELECT sum(length(data)) FROM weir_internal.journal)};
$server->sql('DELETE FROM t');
$server->sql(qq{INSERT INTO t VALUES ($_, $_, 0, ''); SELECT weir.flush()}) for 1 .. 5;
$server->check('all is deleted');
cmp_ok($server->sql($stored), '<', 1_000_000, 'and little stays on disk');

# These steps write 20 MB, for 200 kB of state.
$server->configure('weir.state_memory' => '64MB');
$server->sql(
	q{DROP TABLE groups, numbers, alike, pairs;
	  SELECT pg_reload_conf();
	  CREATE STREAM s (k int, n int);
	  CREATE CONTINUOUS VIEW hot AS SELECT k, length(max(n || repeat('x', 1000))) FROM s GROUP BY k});
$server->sql('VACUUM FULL weir_internal.journal, weir_internal.runs');
$server->sql(join '',
	map { "INSERT INTO s SELECT generate_series(1, 100), $_; SELECT weir.flush();" } 101 .. 200);
cmp_ok(
	$server->sql(
		q{SELECT pg_relation_size('weir_internal.journal') + pg_relation_size('weir_internal.runs')}
	),
	'<',
	8_000_000,
	'pages are used again without vacuum');

done_testing();
