# A partitioned result beside readers, and through crashes, dumps and logical replication.
use strict;
use warnings;

use JSON::PP;
use Test::More;
use Weir::Server;

my $server = Weir::Server->new(wal_level => 'logical', max_locks_per_transaction => 10);
my $days =
  q{SELECT string_agg(right(inhrelid::regclass::text, 2), ' ' ORDER BY inhrelid::regclass::text)
	FROM pg_inherits WHERE inhparent = 'hours'::regclass};

sub send_days
{
	my ($to, @days) = @_;
	my $values = join ', ', map { "(timestamptz '2025-05-$_ 10:00Z', 1)" } @days;

	$to->sql("CALL oracle.send('s', \$\$VALUES $values\$\$)");
	$to->sql('SELECT weir.flush()');
	return;
}

$server->sql(
	q{
	SET TimeZone = 'UTC';
	CREATE FOREIGN TABLE s (ts timestamptz, k int) SERVER weir OPTIONS (time 'ts');
	CREATE TABLE hours WITH (continuous, partition_by = '1 day', keep = '3 days', notify = 'hours') AS
	  SELECT date_trunc('hour', ts) AS hour, k, count(*) FROM s GROUP BY 1, 2;
	CREATE INDEX ON hours (k);
	CALL oracle.view('totals', $$SELECT date_trunc('day', ts) AS day, count(*) FROM s GROUP BY ROLLUP (1)$$,
	                 $$partition_by = '1 day'$$);
});
send_days($server, '01', '02');

my $reader = $server->session;
my $listener = $server->session;
$listener->sql('LISTEN hours');
$reader->sql('BEGIN; TABLE hours; TABLE totals');
send_days($server, '06');
is($server->sql($days), '01 02 06', 'partitions come beside a long reader, but none goes');
$server->check('that holds with a partition for NULL too');
send_days($server, '06');
is($server->sql('SET lock_timeout = 1; SELECT sum(count) FROM hours'),
	4, 'the view goes on, and other readers do not wait');

$reader->sql('COMMIT');
$server->await($days, '06');
my $heard = '';
$heard .= $listener->sql('SELECT') . "\n" until $heard =~ /expire/;
is_deeply(
	decode_json(($heard =~ /payload "(\{.*\})" received/g)[-1]),
	{ seq => 5, op => 'expire', before => { hour => '2025-05-03T00:00:00+00:00' } },
	'they go when it ends, and the channel hears it once');
$listener->quit;

# This one takes the partition first and the view second, the other way round than a drop.
$reader->sql('BEGIN; TABLE hours_p20250506');
send_days($server, '10');
is($reader->sql('SELECT count(*) FROM hours'), 2, 'a reader of one partition meets no deadlock');
$reader->quit;
$server->restart('immediate');
$server->await($days, '10');
send_days($server, '10', '11');
$server->check('a view carries on after a crash');

$server->run(qw(pg_dump -Fd -j2 -f dump));
$server->sql('CREATE DATABASE whole; CREATE DATABASE bare');
$server->run(qw(pg_restore --exit-on-error -j2 -d whole dump));
$server->run(qw(pg_restore --exit-on-error --clean -d whole dump));
$server->run(qw(pg_restore --exit-on-error --schema-only -d bare dump));
for my $name (qw(whole bare))
{
	my $copy = $server->with(database => $name);

	send_days($copy, '11', '14');
	$copy->check("a view carries on after a restore: $name");
	is($copy->sql($days), '11 14', 'partitions come and go');
	like($copy->error('DELETE FROM hours_p20250511'), qr/42809/, 'restored partitions are guarded');
}

my $subscriber = Weir::Server->new;
my $publishing = $server->session;
like(
	$publishing->sql('CREATE PUBLICATION results FOR TABLE totals'),
	qr/WARNING.*under their own names/,
	'a publication of partitions is warned of');
$publishing->quit;
$server->sql('ALTER PUBLICATION results SET (publish_via_partition_root)');
$subscriber->sql('CREATE TABLE totals (day timestamptz, count bigint)');
$subscriber->sql(
	"CREATE SUBSCRIPTION results CONNECTION \$\$${\ $server->connstr}\$\$ PUBLICATION results");
$subscriber->await('SELECT count(*) > 0 FROM totals');
send_days($server, '11', '12');
my $rows = 'SELECT extract(epoch FROM day), count FROM totals ORDER BY 1';
$subscriber->await($rows, $server->sql($rows));
pass('a subscriber gets the rows of old and new partitions');
$subscriber->sql('DROP SUBSCRIPTION results');

# Each index takes a lock.  Without them these partitions would fit, and with them fill the table.
$server->sql('CREATE INDEX ON totals (count)') for 1 .. 12;
$server->sql(
	q{CALL oracle.send('s', $$SELECT timestamptz '2020-01-01Z' + i * interval '1 day', 1 FROM generate_series(1, 200) i$$)}
);
$server->await(
	q{SELECT error ~ 'new partitions at once' FROM weir.views WHERE view = 'totals'::regclass});
$server->sql(q{ALTER TABLE totals SET (partition_by = '1 year')});
$server->check('a view that needs too many partitions waits for wider ones');

$server->sql(
	q{
	CREATE TABLE past AS SELECT generate_series(1, 5000) AS t;
	CREATE TABLE recent WITH (continuous, time = 'past.t', partition_by = 10, keep = 15) AS
	  SELECT t, count(*) FROM past GROUP BY t;
});
$server->sql('SELECT weir.flush()');
is($server->sql('SELECT min(t), count(*), count(DISTINCT tableoid) FROM recent'),
	'4980|21|3', 'history that expires at once needs no partitions of its own');

done_testing();
