# Views are changed while events flow, with their state on disk, and across crashes and restores.
use strict;
use warnings;

use Test::More;
use Weir::Server;

my $server = Weir::Server->new('weir.state_memory' => '64kB');
my $events = 'SELECT i, i %% 700, i %% 13 FROM generate_series(%d, %d) i';

sub feed
{
	my ($database, $first, $last) = @_;

	$database->sql("CALL oracle.send('s', '" . sprintf($events, $first, $last) . "')");
	return;
}

sub replace
{
	my ($database, $name, $query, $options, $twin) = @_;
	my @arguments = map { defined ? "\$\$$_\$\$" : 'NULL' } $name, $query, $options, $twin;

	$database->sql(
		'SET client_min_messages = warning; CALL oracle.replace(' . join(', ', @arguments) . ')');
	return;
}

my $totals = 'SELECT k, count(*), count(DISTINCT v) AS kinds, sum(v)%s FROM s GROUP BY k';
my $daily = 'SELECT window_start, sum(sum) FROM hourly, weir.tumble(hour, 1000) GROUP BY 1';
my $hourly =
  'SELECT window_start + 1 AS hour, sum(v)%s FROM s, weir.tumble(t, 10) GROUP BY window_start';
my $hourly_twin = 'SELECT (t / 10 * 10 + 1)::bigint AS hour, sum(v)%s FROM s GROUP BY 1';

$server->sql(q{CREATE STREAM s (t int, k int, v int) WITH (time = t, retention = '0')});
replace($server, 'totals', sprintf $totals, '');
replace($server, 'overall', 'SELECT sum(count) AS events, max(kinds) FROM totals');
replace($server, 'hourly', sprintf($hourly, ''), undef, sprintf $hourly_twin, '');
$server->sql("CREATE CONTINUOUS VIEW daily WITH (emit = final) AS $daily");
feed($server, 0, 4999);
$server->check('before any change');
$server->await('SELECT NOT EXISTS (TABLE s)');
ok($server->sql('SELECT count(*) FROM weir_internal.runs') > 0, 'state is on disk');

# Each change waits for its step through a crash, and through a dump.
$server->sql(
	q{ALTER STREAM s SET (retention = forever); SELECT weir.pause('totals'), weir.pause('hourly')});
feed($server, 5000, 5499);
my $added = ', max(v) AS most, sum(v) / count(*) AS mean';
my $added_twin = ', max(v) FILTER (WHERE t >= 5000) AS most, sum(v) / count(*) AS mean';
replace($server, 'totals', sprintf($totals, $added), 'partial', sprintf $totals, $added_twin);
replace(
	$server, 'hourly', sprintf($hourly, ', -sum(v) AS less'),
	undef,
	sprintf $hourly_twin,
	', -sum(v) AS less');
$server->restart('immediate');
$server->run('pg_dump', '-f', 'dump.sql', 'postgres');
$server->sql('CREATE DATABASE copy TEMPLATE template0');
$server->run('psql', '-Xq', '-v', 'ON_ERROR_STOP=1', '-f', 'dump.sql', 'copy');

for my $name (qw(postgres copy))
{
	my $database = $server->with(database => $name);

	$database->sql(q{SELECT weir.resume('totals'), weir.resume('hourly')});
	feed($database, 5500, 5999);
	$database->check("$name: the changes are made");
	is($database->sql('SELECT count(*) FROM weir.rejects'),
		'0', "$name: a final reader hears nothing of a column that it does not read");
	is($database->sql('SELECT count(*) FROM daily'), '5', "$name: and has all its rows");
}

# An error in the middle of the step leaves the chores to be done again.
my $columns = $added;
my $twin_columns = $added_twin;
for my $point (qw(step-after-state step-after-output))
{
	my $name = $point =~ s/\W/_/gr;

	$columns .= ", count(*) * 2 AS $name";
	$twin_columns .= ", count(*) * 2 AS $name";
	$server->sql(q{SELECT weir.flush(), weir.pause('totals')});
	replace($server, 'totals', sprintf($totals, $columns), undef, sprintf $totals, $twin_columns);
	$server->sql(
		qq{SELECT weir_internal.arm('$point', 'error'); SELECT weir.resume('totals');
		   SELECT weir_internal.await('$point'); SELECT weir_internal.disarm('$point')});
	$server->check("after an error at $point");
}

# Redeploys and changes of options under a writer that never stops.
my $writer = $server->session;
$writer->begin(
	q{DO $$ BEGIN FOR i IN 6000 .. 6599 LOOP
	    CALL oracle.send('s', format('VALUES (%s, %s, 1)', i, i % 7)); COMMIT;
	  END LOOP; END $$});
for my $round (1 .. 10)
{
	$server->sql($server->sql(q{SELECT weir.definition('totals')}));
	$server->sql(q{ALTER TABLE hourly SET (keep = } . (100_000 + $round % 3) . ')');
}
$writer->result;
$server->sql('ALTER TABLE hourly RESET (keep)');
$server->restart('immediate');
$server->check('after changes under load');

done_testing();
