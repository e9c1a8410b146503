# docs/operations/sidecar.md: a database without Weir gets results that equal the query over its
# own tables.
use strict;
use warnings;

use IPC::Run ();
use Test::More;
use Weir::Manual qw(example);
use Weir::Server;

my %settings = (wal_level => 'logical', wal_retrieve_retry_interval => 50, wal_writer_delay => 10);
my $provider = Weir::Server->new(%settings, shared_preload_libraries => '');
my $sidecar = Weir::Server->new(%settings);
my $managed = $provider->with(user => 'app', database => 'shop');

$provider->sql('CREATE ROLE app LOGIN REPLICATION; CREATE DATABASE shop OWNER app');
$sidecar->sql(
	q{CREATE ROLE reader LOGIN REPLICATION PASSWORD 'secret';
	  ALTER DEFAULT PRIVILEGES IN SCHEMA public GRANT SELECT ON TABLES TO reader});
$sidecar->run(qw(sed -i), '1i local all reader scram-sha-256', 'data/pg_hba.conf');
$sidecar->run(qw(pg_ctl reload));

# Before PostgreSQL 16, subscribing takes a superuser, or a provider's stand-in for one.
my $may_grant = $provider->sql(q{SELECT to_regrole('pg_create_subscription')});
$provider->sql('GRANT pg_create_subscription TO app') if $may_grant;
my $subscriber = $may_grant ? $managed : $managed->with(user => 'postgres');

# Returns '', or what the script said if it failed.
sub weir_sidecar
{
	my ($command, @tables) = @_;
	my $said = '';

	local $ENV{WEIR_MANAGED} = ($command eq 'publish' ? $subscriber : $managed)->connstr;
	local $ENV{WEIR_SIDECAR} = $sidecar->connstr;
	local $ENV{WEIR_SIDECAR_FROM_MANAGED} =
	  $sidecar->with(user => 'reader')->connstr . ' password=secret';
	my $ok = IPC::Run::run([ 'weir-sidecar', $command, @tables ],
		\undef, '>&', \$said, IPC::Run::timeout(60));
	return $ok ? '' : "failed: $said";
}

my %queries = (
	takings =>
	  'SELECT region, count(*), sum(amount) FROM orders JOIN shops ON shops.id = shop GROUP BY 1',
	notes => 'SELECT id, amount, md5(note) FROM orders WHERE note IS NOT NULL');

sub results_follow
{
	my ($name) = @_;
	my $same = join ' AND ', map {
		"NOT EXISTS ((TABLE $_ EXCEPT ALL $queries{$_}) UNION ALL ($queries{$_} EXCEPT ALL TABLE $_))"
		  . " AND EXISTS (TABLE $_)"
	} keys %queries;

	my $followed = eval { $subscriber->await("SELECT $same"); 1 };
	return ok($followed, $name);
}

$managed->sql(example('docs/operations/sidecar.md', 'managed') . <<'END');
UPDATE orders SET note = (SELECT string_agg(md5(i::text), '') FROM generate_series(1, 2000) i);
CREATE TABLE keyless (n int);
CREATE SCHEMA "Odd one";
CREATE TABLE "Odd one"."It's" ("Key" int PRIMARY KEY, twice int GENERATED ALWAYS AS ("Key" * 2) STORED)
  PARTITION BY HASH ("Key");
CREATE TABLE part PARTITION OF "Odd one"."It's" FOR VALUES WITH (MODULUS 1, REMAINDER 0);
INSERT INTO part VALUES (21);
END
like(weir_sidecar(qw(follow shops keyless)), qr/keyless has no replica identity/, 'no key');
is($managed->sql('SELECT count(*) FROM pg_publication'), 0, 'so nothing is published');

is(weir_sidecar(qw(follow shops orders), q{"Odd one"."It's"}), '', 'follow');
is($sidecar->sql(q{TABLE "Odd one"."It's"}), '21|42',
	'quoted names, partitions, generated columns');
$sidecar->sql(
	example('docs/operations/sidecar.md', 'views')
	  . "CREATE CONTINUOUS VIEW notes AS $queries{notes};
	CREATE CONTINUOUS VIEW keyless AS SELECT max(id) AS n FROM shops");
$managed->sql('INSERT INTO keyless VALUES (1)');
like(weir_sidecar(qw(publish orders)), qr/not a continuous view/, 'inputs are not sent back');
like(weir_sidecar(qw(publish keyless)), qr/already has rows/, 'nor is a table taken over');
is(weir_sidecar(qw(publish takings notes)), '', 'publish');
results_follow('the first results');

$managed->sql('UPDATE orders SET amount = amount + 1');
results_follow('an update leaves a TOASTed column unchanged');

# Each transaction keeps the total at 40.  The trigger notes the total after each one that comes back.
$subscriber->sql(<<'END');
CREATE TABLE totals (total numeric);
CREATE FUNCTION note_total() RETURNS trigger LANGUAGE plpgsql AS
  'BEGIN INSERT INTO public.totals SELECT sum(sum) FROM public.takings; RETURN NULL; END';
CREATE CONSTRAINT TRIGGER note_total AFTER INSERT OR UPDATE OR DELETE ON takings
  INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION note_total();
ALTER TABLE takings ENABLE ALWAYS TRIGGER note_total;
END
my $orders = 3;

sub trade
{
	my ($count) = @_;
	my $first = $orders + 1;

	$orders += $count;
	$managed->sql(
		"BEGIN;
		INSERT INTO orders SELECT i, 1, 1 FROM generate_series($first, $orders) i;
		UPDATE shops SET region = CASE region WHEN 'north' THEN 'west' ELSE 'north' END WHERE id = 2;
		UPDATE orders SET amount = amount - $count WHERE id = 3;
		COMMIT");
	return;
}

trade($_) for 1, 10_000, 1;
results_follow('transactions over two tables');

trade(100);
$sidecar->stop('immediate');
trade(100);
like(
	$managed->sql(example('docs/operations/sidecar.md', 'slots')),
	qr/^weir_inputs\|.\|reserved\|[1-9]/,
	'the slot keeps WAL');
$sidecar->start;
results_follow('the sidecar crashes');

trade(100);
$provider->restart('immediate');
trade(100);
results_follow('the managed server crashes');
is($subscriber->sql('SELECT DISTINCT total FROM totals'), 40, 'only whole transactions were seen');

my $errors = $sidecar->sql('SELECT apply_error_count FROM pg_stat_subscription_stats');
$managed->sql(
	q{ALTER TABLE orders ADD channel text DEFAULT 'shop''s';
	  INSERT INTO orders VALUES (0, 3, 7, NULL, 'web')});
$sidecar->await("SELECT apply_error_count > $errors FROM pg_stat_subscription_stats");
is(weir_sidecar(qw(follow orders)), '', 'a new column stalls the subscription until it is added');
$queries{notes} =~ s/ FROM/, channel FROM/;
$sidecar->sql("CREATE OR REPLACE CONTINUOUS VIEW notes AS $queries{notes}");
is(weir_sidecar(qw(publish notes)), '', 'a view gets a column');
results_follow('old rows have the default, on both sides');

$managed->sql('ALTER TABLE shops ADD luck float8 DEFAULT random()');
like(weir_sidecar(qw(follow shops)), qr/cannot tell what column "luck"/, 'a volatile default');
$managed->sql('ALTER TABLE shops DROP luck; ALTER TABLE orders RENAME channel TO way');
like(weir_sidecar(qw(follow orders)), qr/may be "channel" renamed/, 'a renamed column');
$managed->sql('ALTER TABLE orders RENAME way TO channel');

$sidecar->sql(example('docs/operations/sidecar.md', 'recover') . q{TRUNCATE "Odd one"."It's"});
$managed->await(q{SELECT true FROM pg_drop_replication_slot('weir_inputs')});
trade(10);
is(weir_sidecar(qw(follow shops orders)), '', 'a lost slot');
results_follow('the tables are copied again');

$sidecar->sql(
	q{CREATE STREAM calls (at timestamptz) WITH (time = 'at');
	  CREATE CONTINUOUS VIEW busy WITH (partition_by = '1 day') AS
	    SELECT date_trunc('hour', at), count(*) FROM calls GROUP BY 1});
is(weir_sidecar(qw(publish busy)), '', 'a partitioned view');
for my $count (1, 2)
{
	$sidecar->sql(q{INSERT INTO calls VALUES ('2025-05-05 09:00Z')});
	$subscriber->await('SELECT count FROM busy', $count);
}
is($subscriber->sql('TABLE busy'), '2025-05-05 09:00:00+00|2', 'sends changes of a new partition');

done_testing();
