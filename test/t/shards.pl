# The shards of docs/operations/scaling.md: merged results, crashes, failover, and where the
# guarantees end.
use strict;
use warnings;

use Test::More;
use Weir::Manual qw(example);
use Weir::Server;

my @shards = map { Weir::Server->new(wal_level => 'logical') } 0 .. 1;
my $gatherer = Weir::Server->new(wal_retrieve_retry_interval => '100ms');

$gatherer->sql(example('docs/operations/scaling.md', 'gatherer'));
for my $number (0 .. 1)
{
	my %place = (shard => $number, shards => 2, host => $shards[$number]->dir);

	$shards[$number]->sql(example('docs/operations/scaling.md', 'shard', %place));
	$gatherer->sql(example('docs/operations/scaling.md', 'attach', %place));
}
$gatherer->sql(
	q{
	CREATE TABLE sent (LIKE sales);
	CREATE FUNCTION round_of(n int) RETURNS SETOF sent LANGUAGE sql AS $$
	  SELECT timestamptz '2025-01-01' + (n * 30 + i / 20) * interval '1 second',
	         oracle.pick(i, n, 40), oracle.pick(i, n + 100, 1000)
	  FROM generate_series(1, 3000) i $$});

my $round = 0;

sub send_round
{
	$round++;
	$gatherer->sql(
		"INSERT INTO sales SELECT * FROM round_of($round);
		 INSERT INTO sent SELECT * FROM round_of($round)");
	return;
}

sub check_merged
{
	my ($name) = @_;
	my $merged = 'TABLE minutes ORDER BY 1; TABLE leaders ORDER BY 1';
	my $plain = $gatherer->sql(
		q{
		SELECT date_trunc('minute', ts), count(*), sum(amount), min(amount), max(amount),
		       round(avg(amount), 2)
		FROM sent GROUP BY 1 ORDER BY 1;
		SELECT * FROM (SELECT customer, sum(amount) FROM sent GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 3) t
		ORDER BY 1});

	eval { $gatherer->await($merged, $plain); 1 } or diag 'the views did not settle';
	return is($gatherer->sql($merged), $plain, $name);
}

sub fail_over
{
	my ($number, $standby) = @_;

	$shards[$number]->stop('immediate');
	$standby->run(qw(pg_ctl promote -w));
	$shards[$number] = $standby;
	is($standby->sql('SELECT count(*) FROM pg_replication_slots'), 0, 'a standby has no slot');
	$gatherer->sql(
		example('docs/operations/scaling.md', 'reattach', shard => $number, host => $standby->dir));
	return;
}

sub events_on
{
	my ($shard) = @_;

	return $shard->sql('SELECT count(*) FROM sales');
}

send_round() for 1 .. 3;
check_merged('counts, sums, extremes, averages and top-N merge');
cmp_ok(events_on($_), '>', 2000, 'from a share of the events each') for @shards;

send_round();
$shards[0]->stop('immediate');
like($gatherer->error('INSERT INTO sales SELECT * FROM round_of(99)'),
	qr/08001/, 'a write fails while its shard is down');
$shards[0]->start;
send_round();
$shards[1]->kill9(
	$shards[1]->sql('SELECT pid FROM pg_stat_activity WHERE backend_type = $$weir launcher$$'));
check_merged('it leaves nothing, and killed shards lose and double nothing');

$gatherer->await('SELECT count(*) FROM pg_stat_subscription WHERE pid > 0 AND relid IS NULL', 2);
send_round();
$gatherer->kill9($gatherer->sql('SELECT min(pid) FROM pg_stat_subscription WHERE relid IS NULL'));
send_round();
$gatherer->restart('immediate');
check_merged('nor does a killed gatherer');

my $standby = $shards[0]->standby(cluster_name => 'second');
$shards[0]->configure(synchronous_standby_names => 'second');
$shards[0]->run(qw(pg_ctl reload));
$shards[0]->await(q{SELECT count(*) = 1 FROM pg_stat_replication WHERE sync_state = 'sync'});
send_round();
fail_over(0, $standby);
send_round();
check_merged('failover to a synchronous standby loses nothing');

$standby = $shards[1]->standby;
$standby->stop;
send_round();
check_merged('the gatherer can be ahead of an asynchronous standby');
$standby->append('data/postgresql.auto.conf', "primary_conninfo = ''\n");
$standby->start;
fail_over(1, $standby);
is($gatherer->sql('SELECT count(*) < (SELECT count(*) FROM sent) FROM sales'),
	't', 'which loses what it had not received');
$gatherer->sql('TRUNCATE sent; INSERT INTO sent TABLE sales');
send_round();
check_merged('and the merged results go back with it');

# Shards commit in a fixed order, so the survivor has committed in one of these two cases.
my @kept;
for my $victim (0 .. 1)
{
	my $survivor = $shards[ 1 - $victim ];
	my $before = events_on($survivor);
	my $writer = $gatherer->session;

	$writer->sql('BEGIN; INSERT INTO sales SELECT * FROM round_of(99)');
	$shards[$victim]->restart('immediate');
	$writer->begin('COMMIT');
	like($writer->result, qr/ERROR/, 'COMMIT fails if a shard has died');
	$writer->quit;
	push @kept, events_on($survivor) > $before ? 'kept' : 'undone';
}
is(join(' ', sort @kept), 'kept undone', 'but another shard may have committed');
$gatherer->sql('TRUNCATE sent; INSERT INTO sent TABLE sales');
check_merged('the results are those of the events that the shards hold');

done_testing();
