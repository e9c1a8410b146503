# Subqueries, set operations and rows that need no event keep their state across restarts.
use strict;
use warnings;

use Test::More;
use Weir::Server;

my %queries = (
	total => 'SELECT id, (SELECT count(*) FROM t WHERE t.k = s.k) FROM s',
	one_row => 'SELECT id, (SELECT v FROM t WHERE t.id = s.v) FROM s',
	domain => 'SELECT id, ARRAY(SELECT v FROM t WHERE t.v > s.v ORDER BY v LIMIT 2) FROM s',
	marks => 'SELECT id, v NOT IN (SELECT nullif(v, 7) FROM t) AS absent FROM s',
	bounded =>
	  q{SELECT id, (SELECT sum(v) FROM s y WHERE y.ts BETWEEN s.ts - interval '9 s' AND s.ts) FROM s},
	next_event => 'SELECT id, (SELECT min(ts) FROM s y WHERE y.k = s.k AND y.ts > s.ts) FROM s',
	previous_row => 'SELECT id, (SELECT max(v) FROM t WHERE t.v < s.v) FROM s',
	surplus => 'SELECT v FROM s EXCEPT ALL SELECT v FROM t',
	skipped => 'SELECT s.id FROM s JOIN t USING (id) ORDER BY s.v, s.id OFFSET 5',
	constants => 'SELECT id FROM s UNION ALL VALUES (-1), (-2)',
	kept_table => 'SELECT t.id, count(s.id) FROM t LEFT JOIN s USING (v) GROUP BY 1');

my $server = Weir::Server->new;

# The planner calls on functions in a schema that an ordinary owner cannot use.
$server->sql(
	q{
	CREATE ROLE regress_owner LOGIN;
	GRANT CREATE ON SCHEMA public TO regress_owner;
	GRANT USAGE ON FOREIGN SERVER weir TO regress_owner});
my $owner = $server->with(user => 'regress_owner');
$owner->sql(
	q{
	CREATE FOREIGN TABLE s (id int, ts timestamptz, k int, v int) SERVER weir OPTIONS (time 'ts');
	CREATE TABLE t (id int PRIMARY KEY, k int, v int)});
for my $name (sort keys %queries)
{
	my $follow = $queries{$name} =~ /(FROM|JOIN) t\b/ ? q{'follow = t'} : 'NULL';

	$owner->sql(
		"SET client_min_messages = warning; CALL oracle.view('$name', \$\$$queries{$name}\$\$, $follow)"
	);
}

my $round = 0;
for my $mode (qw(fast immediate fast))
{
	$round++;
	$owner->sql(
		qq{
		CALL oracle.send('s', 'SELECT i, to_timestamp(i * 2), oracle.pick(i, 1, 5), oracle.pick(i, 2, 30)
		                       FROM generate_series($round * 50, $round * 50 + 49) i');
		DELETE FROM t WHERE oracle.pick(id, $round, 2) = 0;
		INSERT INTO t SELECT i, oracle.pick(i, $round, 4), oracle.pick(i, $round + 9, 30)
		FROM generate_series(1, 100, 3) i ON CONFLICT DO NOTHING;
		DELETE FROM t WHERE v = 7 AND $round <> 2});
	$server->sql('SELECT weir.flush()') if $mode eq 'fast';
	$server->restart($mode);
	$server->check("views are right after round $round and a restart in mode $mode");
}
done_testing();
