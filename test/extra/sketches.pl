# Distinct counts and percentiles across the shards of docs/operations/scaling.md.
#
# Packages: postgresql-15-hll postgresql-15-tdigest
use strict;
use warnings;

use Test::More;
use Weir::Manual qw(example);
use Weir::Server;

my $gatherer = Weir::Server->new(wal_retrieve_retry_interval => '100ms');
plan skip_all => 'this PostgreSQL lacks hll or tdigest'
  if $gatherer->sql(
	q{SELECT count(*) FROM pg_available_extensions WHERE name IN ('hll', 'tdigest')}) != 2;
my @shards = map { Weir::Server->new(wal_level => 'logical') } 0 .. 1;

$gatherer->sql(example('docs/operations/scaling.md', 'gatherer'));
$gatherer->sql(example('docs/operations/scaling.md', 'sketch-gatherer'));
for my $number (0 .. 1)
{
	my %place = (shard => $number, shards => 2, host => $shards[$number]->dir);

	$shards[$number]->sql(example('docs/operations/scaling.md', 'shard', %place));
	$shards[$number]->sql(example('docs/operations/scaling.md', 'sketch-shard', %place));
	$gatherer->sql(example('docs/operations/scaling.md', 'attach', %place));
}

# Each customer has a band of prices, so no shard alone has the right percentile.
$gatherer->sql(
	q{
	CREATE TABLE sent AS
	  SELECT timestamptz '2025-01-01' + i % 3 * interval '1 minute' AS ts, customer,
	         customer * 500 + oracle.pick(i, 2, 2000) AS amount, i / 10000 AS round
	  FROM generate_series(0, 29999) i, oracle.pick(i, 1, 20) customer});
my @victims = (@shards, $gatherer);
for my $round (0 .. 2)
{
	$gatherer->sql("INSERT INTO sales SELECT ts, customer, amount FROM sent WHERE round = $round");
	$victims[$round]->restart('immediate');
}
$gatherer->await('SELECT sum(tdigest_count(amounts)) FROM sketch_parts', 30000);

is( $gatherer->sql(
		q{
		SELECT FROM weir.flush();
		SELECT prices = sketched, abs(prices / counted - 1) < 0.06, abs(p95 / exact - 1) < 0.01
		FROM spreads JOIN (
		  SELECT ts AS minute, count(DISTINCT amount) AS counted,
		         hll_cardinality(hll_add_agg(hll_hash_integer(amount))) AS sketched,
		         percentile_cont(0.95) WITHIN GROUP (ORDER BY amount) AS exact
		  FROM sent GROUP BY 1) plain USING (minute)}),
	"t|t|t\nt|t|t\nt|t|t",
	'after crashes, merged sketches equal one hll over all events, and are near the exact values');

done_testing();
