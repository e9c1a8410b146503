# Views with the option "parallel": each has a twin of one worker, which it must equal in its
# rows, its rejects and, where that is defined, the order in which it gives its rows.
use strict;
use warnings;

use Test::More;
use Weir::Server;

my $server = Weir::Server->new('weir.debug_parallel' => 'on');

# By name: the query, further options, and whether its rows come in a defined order.
my %views = (
	mapped => [ 'SELECT id, md5(note), 100 / v AS share FROM s WHERE id % 7 <> 0', '', 1 ],
	followed => [ 'SELECT k, 100 / (count(*) % 3) AS share FROM s GROUP BY k, v', '', 0 ],
	looked_up => [ 'SELECT id, 100 / (v + n) AS share FROM s JOIN names USING (k)', '', 0 ],
	grouped => [
		'SELECT k::numeric, count(DISTINCT v), array_agg(id), 1000 / sum(v % 2) AS odd
		 FROM s GROUP BY 1', '', 0
	],
	regrouped => [
		'SELECT n, count(*) FROM (SELECT v, k, count(*) n FROM s GROUP BY 1, 2) g GROUP BY n',
		'', 0
	],
	unique_pairs => [ 'SELECT DISTINCT k, v FROM s', '', 1 ],
	closed => [
		q{SELECT date_trunc('minute', ts), k, percentile_disc(0.5) WITHIN GROUP (ORDER BY v)
		  FROM s GROUP BY 1, 2}, q{, emit = 'final'}, 1
	],
	hopping => [
		q{SELECT window_start, k, max(v) FROM s, weir.hop(ts, '2 min', '1 min') GROUP BY 1, 2},
		q{, correct_for = '10 s'}, 0
	],
	sessions => [
		q{SELECT window_start, k, count(*) FROM s, weir.session(ts, '2 s') GROUP BY 1, 2},
		q{, emit = 'final'}, 1
	],
	joined => [
		q{SELECT a.id, b.id AS other FROM s a JOIN s b ON a.k = b.k AND 100 / (a.v - b.v) > 20
		  AND b.ts BETWEEN a.ts AND a.ts + '3 s'}, '', 1
	],
	latest => [
		q{SELECT id, (SELECT b.id FROM s b WHERE b.k = a.k AND b.ts < a.ts ORDER BY b.ts DESC LIMIT 1) AS before
		  FROM s a}, q{, emit = 'final'}, 1
	],
	ranked => [ 'SELECT DISTINCT ON (k) k, id FROM s ORDER BY k, v', '', 0 ],
	windowed =>
	  [ 'SELECT id, sum(v) OVER (PARTITION BY k ORDER BY ts ROWS 3 PRECEDING) FROM s', '', 1 ],
	remembered => [
		'SELECT k, c, n FROM (SELECT k, count(*) c FROM s GROUP BY k) g JOIN names USING (k)',
		'', 0
	],);

$server->sql(
	q{CREATE STREAM s (id int, ts timestamptz, k int, v int, note text)
		WITH (time = 'ts', lateness = '2 s');
	  CREATE TABLE names AS SELECT g / 2 AS k, g % 3 AS n FROM generate_series(0, 60) g;
	  CREATE SCHEMA one;
	  CREATE FUNCTION shares(view regclass, OUT total bigint, OUT deputed bigint) LANGUAGE sql AS $$
		SELECT sum(found[1]::int), sum(found[2]::int)
		FROM weir.explain(view) line, regexp_match(line, '(\d+) shares, (\d+) on other') found $$});
for my $name (sort keys %views)
{
	my ($query, $options) = @{ $views{$name} };
	$server->sql(
		"SET client_min_messages = warning;
		 CREATE TABLE one.$name WITH (continuous $options) AS $query;
		 CREATE TABLE $name WITH (continuous, parallel = 3 $options) AS $query");
}

# Several batches, in which one event in a hundred is late.
my $sent = 0;

sub send_events
{
	my ($count) = @_;

	$server->sql(
		"INSERT INTO s SELECT g, timestamptz '2025-01-01' + g * interval '50 ms'
			- (g % 100 = 0)::int * interval '30 s', oracle.pick(g, 1, 40), oracle.pick(g, 2, 60),
			nullif(repeat('x', g % 200), '')
		 FROM generate_series($sent + 1, $sent + $count) g");
	$sent += $count;
	return;
}

# The views for which a query about VIEW gives something else than for their twins.
sub differing
{
	my ($query, @names) = @_;
	my @tests =
	  map {
			"SELECT '$_' WHERE ("
		  . $query =~ s/VIEW/$_/gr
		  . ') IS DISTINCT FROM ('
		  . $query =~ s/VIEW/one.$_/gr . ')'
	  } @names;

	return $server->sql(join ' UNION ALL ', @tests);
}

sub check_twins
{
	my ($title) = @_;

	$server->sql('SELECT weir.flush()');
	is(differing('SELECT array_agg(r::text ORDER BY r::text) FROM VIEW r', sort keys %views),
		'', "$title: rows");
	return;
}

sub at_point
{
	my ($point, $action, $meanwhile) = @_;

	$server->sql("SELECT weir_internal.arm('$point', '$action')");
	send_events(300);
	$server->await("SELECT weir_internal.reached('$point')");
	$meanwhile->() if $meanwhile;
	$server->sql("SELECT weir_internal.disarm('$point')");
	return;
}

send_events(5000);
check_twins('a large step');
is( differing(
		'SELECT array_agg(r::text ORDER BY ctid) FROM VIEW r',
		grep { $views{$_}[2] } sort keys %views),
	'',
	'rows come in the same order');
is( differing(
		q{SELECT array_agg((reason, message, event, taker <> 0)::text ORDER BY 1, event, message)
		  FROM weir_internal.rejects WHERE relation = 'VIEW'::regclass},
		sort keys %views),
	'',
	'the same events are rejected, and can be retried');
is($server->sql('SELECT count(DISTINCT reason) FROM weir.rejects'), 2, 'as late and as errors');

# While leaders wait, deputies take all that there is.
at_point(
	'deal-offered',
	'wait',
	sub {
		$server->await(
			q{SELECT count(*) > 0 FROM pg_stat_activity WHERE backend_type = 'weir worker' AND state = 'idle'}
		);
	});
check_twins('deputies alone');
my $names = join ',', sort keys %views;
is( $server->sql(
		"SELECT name FROM unnest('{$names}'::regclass[]) name, shares(name) WHERE total = 0"),
	'',
	'each view has been dealt');
is( $server->sql("SELECT sum(deputed) > 0 FROM unnest('{$names}'::regclass[]) name, shares(name)"),
	't', 'and other workers have had shares');
unlike($server->server_log, qr/ERROR|WARNING/, 'in which none has failed');

at_point('share-taken', 'error');
check_twins('deputies that fail');
at_point('share-taken', 'die');
check_twins('deputies that are terminated');
at_point(
	'share-taken',
	'wait',
	sub {
		$server->sql(
			q{SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity
			  WHERE query LIKE 'continuous view public.%'});
	});
check_twins('leaders that are terminated');
at_point('share-taken', 'wait', sub { $server->restart('immediate') });
check_twins('a crash');

$server->sql("ALTER TABLE $_ SET (parallel = " . (length($_) % 5 + 1) . ')') for keys %views;
check_twins('another number of workers');
send_events(300);
check_twins('and further events');

# A deputy cannot give out the name under which state knows a table.
$server->sql(
	q{CREATE STREAM r (what regclass);
	  CREATE CONTINUOUS VIEW objects WITH (parallel = 2) AS
		SELECT what::oid::int % 2 AS odd, count(DISTINCT what) FROM r GROUP BY 1;
	  SELECT weir.flush()});
for (1 .. 2)
{
	$server->sql('INSERT INTO r SELECT oid FROM pg_class WHERE oid < 3000');
	$server->sql('SELECT weir.flush()');
}
is( $server->sql('SELECT sum(count) FROM objects'),
	$server->sql('SELECT count(*) FROM pg_class WHERE oid < 3000'),
	'objects as keys');

# A deputy that plans the view after a function has changed must leave the step to its leader.
$server->sql(
	q{CREATE STREAM marks (i int);
	  CREATE TABLE ballast AS SELECT 0 AS i;
	  CREATE FUNCTION mark(i int) RETURNS text IMMUTABLE RETURN 'old' || i::text;
	  INSERT INTO marks SELECT generate_series(1, 100);
	  SELECT weir_internal.arm('first-read', 'wait')});
$server->sql(
	q{CREATE CONTINUOUS VIEW marked WITH (parallel = 2, follow = 'ballast') AS
		SELECT left(mark(i), 3) AS mark FROM marks UNION ALL SELECT 'old' FROM ballast});
$server->await(q{SELECT weir_internal.reached('first-read')});
$server->sql(
	q{CREATE OR REPLACE FUNCTION mark(i int) RETURNS text IMMUTABLE RETURN 'new' || i::text});
$server->sql(q{SELECT weir_internal.disarm('first-read')});
$server->await('SELECT count(*) FROM marked', 101);
is($server->sql('SELECT DISTINCT mark FROM marked'), 'old',
	'a function that is replaced in a step');
$server->sql('DROP TABLE marked');

# A view stops at the very event, whoever meets it.
$server->sql(
	q{CREATE STREAM n (i int);
	  CREATE CONTINUOUS VIEW strict WITH (parallel = 2, on_error = 'stop') AS SELECT 1 / (i - 70) FROM n;
	  INSERT INTO n SELECT generate_series(1, 100)});
$server->await(q{SELECT status FROM weir.views WHERE view = 'strict'::regclass}, 'stopped');
is($server->sql('SELECT count(*) FROM strict'), 69, 'on_error = stop');

# After a restart, state that shares only read comes back into memory too.
$server->sql(
	q{CREATE STREAM orders (customer int);
	  CREATE TABLE customers AS SELECT g AS id, md5(g::text) AS name FROM generate_series(1, 20000) g;
	  CREATE CONTINUOUS VIEW named WITH (parallel = 2, follow = 'customers') AS
		SELECT name FROM orders JOIN customers ON id = customer});
$server->sql(q{SELECT weir.flush('named')});
for my $round (1 .. 3)
{
	$server->sql("UPDATE customers SET name = name || $round WHERE id > 100");
	$server->sql(q{SELECT weir.flush('named')});
}
$server->restart('fast');
my $orders = 'INSERT INTO orders SELECT g % 100 + 1 FROM generate_series(1, 300) g';
$server->sql(q{SELECT weir_internal.arm('share-from-disk', 'wait')});
$server->sql($orders);
$server->await(q{SELECT weir_internal.reached('share-from-disk')});
$server->sql(q{SELECT weir_internal.disarm('share-from-disk')});
$server->sql(q{SELECT weir.flush('named')});
$server->sql(q{SELECT weir_internal.arm('share-from-disk', 'error')});
$server->sql($orders);
$server->sql(q{SELECT weir.flush('named')});
is($server->sql(q{SELECT weir_internal.reached('share-from-disk')}),
	'f', 'a join reads its rows from disk only once');
$server->sql(q{SELECT weir_internal.disarm('share-from-disk')});
is($server->sql('SELECT count(*) FROM named JOIN customers USING (name)'), 600, 'and finds them');

# The two launchers leave one process for all else.
$server->configure('weir.debug_parallel' => 'off', max_worker_processes => 3);
$server->sql('DROP TABLE strict');
$server->restart('fast');
$server->sql(
	q{CREATE FUNCTION slow(i int) RETURNS int LANGUAGE sql PARALLEL SAFE
		RETURN (SELECT count(*) FROM generate_series(1, 200 + i % 2));
	  CREATE FUNCTION slower(i int) RETURNS int LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE
		AS 'BEGIN RETURN public.slow(i); END';
	  CREATE STREAM m (i int);
	  CREATE CONTINUOUS VIEW costly WITH (parallel = 2) AS SELECT slower(i) FROM m});
$server->sql('INSERT INTO m VALUES (1); SELECT weir.flush()') for 1 .. 3;
is($server->sql(q{SELECT total FROM shares('costly')}), 0, 'small steps are not dealt');
$server->sql('INSERT INTO m SELECT generate_series(1, 2000)');
$server->sql('SELECT weir.flush()');
is($server->sql(q{SELECT total > 0, (SELECT sum(slower) FROM costly) FROM shares('costly')}),
	't|401603', 'a large one is');

is($server->sql(q{SELECT count(*) FROM pg_ls_dir('base/pgsql_tmp')}), 0, 'no file is left');

done_testing();
