# Kafka sources, over the real protocol, against librdkafka's mock cluster on loopback.
#
# Packages: librdkafka-dev kcat
use strict;
use warnings;

use Test::More;
use Weir::Kafka;
use Weir::Manual qw(example);
use Weir::Server;

my $cluster = Weir::Kafka->new;
my $brokers = $cluster->brokers;

# Each partition is in time order and spans the same time, but the first has most of the events.
sub produce_range
{
	my ($first, $end) = @_;

	for my $partition (0 .. 3)
	{
		my @times = grep { ($_ % 10 < 7 ? 0 : $_ % 10 - 6) == $partition } $first .. $end;

		$cluster->produce('sales', $partition, [ map { qq({"ts": $_, "amount": $_}) } @times ]);
	}
	return;
}

my $server = Weir::Server->new;
my $totals = q{SELECT FROM weir.flush('totals'); TABLE totals};

produce_range(1, 30000);
$server->sql(
	qq{
	CREATE STREAM sales (ts timestamptz OPTIONS (epoch 's'), amount int) WITH (time = 'ts');
	CREATE CONTINUOUS VIEW totals AS SELECT count(*), sum(amount) FROM sales;
	SELECT weir.kafka('sales', '$brokers', 'sales', config => '{"client.id": "test"}')});
is($server->sql($totals), '30000|450015000', 'a topic is read from its start');
is($server->sql('SELECT late FROM weir.streams'), 0, 'partitions are merged by event time');

$cluster->produce(
	'sales', 1,
	[
		'k#not json', 'k#', "k#\xff",
		'k#{"ts": "never"}',
		'k#[{"ts": 30001, "amount": 0}, {"ts": 30001, "amount": "x"}]'
	],
	'-Z', '-K#');
is($server->sql($totals), '30001|450015000', 'bad messages take no others with them');
is( $server->sql(q{SELECT split_part(message, ':', 1), event FROM weir.rejects ORDER BY 1}),
	join("\n",
		'partition 1, offset 3000|"not json"',
		'partition 1, offset 3002|"?"',
		'partition 1, offset 3003|{"ts": "never"}',
		'partition 1, offset 3004|{"ts": 30001, "amount": "x"}'),
	'and are rejected with their place');
is( $server->sql('SELECT kind, status, events, tombstones, position FROM weir.sources'),
	'kafka|running|30001|1|0:21000 1:3005 2:3000 3:3000',
	'weir.sources counts tombstones and shows the offsets');

# The trigger lets a turn be caught with part of its events written.
$server->sql(
	q{
	CREATE SEQUENCE written;
	CREATE FUNCTION stall() RETURNS trigger LANGUAGE plpgsql SET lock_timeout = 0 AS $$
	BEGIN
	  IF nextval('written') > 100 THEN PERFORM pg_advisory_xact_lock_shared(1); END IF;
	  RETURN NEW;
	END $$;
	CREATE TRIGGER stall BEFORE INSERT ON sales FOR EACH ROW EXECUTE FUNCTION stall()});
my $busy = q{SELECT pid FROM pg_stat_activity WHERE wait_event = 'advisory'};
my $end = 30000;
for my $fault ('cancel', 'terminate', 'kill')
{
	my $gate = $server->session;

	$gate->sql(q{SELECT setval('written', 1), pg_advisory_lock(1)});
	produce_range($end + 1, $end + 1000);
	$end += 1000;
	$server->await("SELECT EXISTS ($busy)");
	my $pid = $server->sql($busy);
	$fault eq 'kill' ? $server->kill9($pid) : $server->sql("SELECT pg_${fault}_backend($pid)");
	$gate->quit;
	is( $server->sql($totals),
		($end + 1) . '|' . $end * ($end + 1) / 2,
		"each message counts once after a $fault");
}

$server->sql(
	qq{
	CREATE STREAM share (amount int);
	SELECT weir.kafka('share', '$brokers', 'sales', partitions => '{2, 3}')});
is($server->sql('SELECT FROM weir.flush(); SELECT count(*) FROM share'),
	6600, 'a source can take some of the partitions');

# The mock cluster cannot add partitions, so the source is made to forget two that were empty.
$cluster->produce('growing', 0, ['{"amount": 1}']);
$server->sql(
	qq{
	CREATE STREAM grown (amount int);
	SELECT weir.kafka('grown', '$brokers', 'growing');
	SELECT weir.flush();
	UPDATE weir_internal.sources SET position[1] = '0:1 1:0' WHERE stream = 'grown'::regclass});
$cluster->produce('growing', 3, [ '{"amount": 20}', "\xef\xbb\xbf{\"AMOUNT\": \"300\"}\r" ]);
my $grown = q{
	SELECT FROM weir.flush();
	SELECT sum(amount), (SELECT position FROM weir.sources WHERE stream = 'grown'::regclass) FROM grown};
is($server->sql($grown), '321|0:1 1:0 2:0 3:2', 'new partitions are read from their start');

$cluster->produce('growing', 1, [ ('{"amount": 2000}') x 2 ], '-X', 'transactional.id=test');
like($server->sql($grown), qr/^4321[|]/, "a producer's transaction counts once it is committed");

my $alter = q{SELECT weir.alter_kafka(id, %s) FROM weir.sources WHERE stream = 'grown'::regclass;};
like($server->error(sprintf($alter, q{config => '{"security.protocol": "ssl"}'}) . $grown),
	qr/08006/, 'a source that is connected takes new settings');
$cluster->produce('growing', 0, ['{"amount": 50000}']);
like($server->sql(sprintf($alter, "'${\ ($brokers =~ s/,.*//r)}', '{}'") . $grown),
	qr/^54321[|]/m, 'and keeps its place through them');
like($server->error(sprintf $alter, q{config => '{"debug": "all"}'}),
	qr/22023/, 'they are checked as at first');
like(
	$server->error(
		q{BEGIN; CREATE ROLE heir; ALTER FOREIGN TABLE grown OWNER TO heir;
		  GRANT EXECUTE ON FUNCTION weir.alter_kafka TO heir; SET ROLE heir;} . sprintf $alter,
		"'$brokers'"),
	qr/42501.*change source/,
	"and are not for the stream's owner to change");
like(
	$server->error(
		"BEGIN; SELECT weir.kafka('share', '$brokers', 'sales', '{1, 2}'); SELECT 1 / 0"),
	qr/WARNING.*"share" already reads/,
	'a second source of the same messages gets a warning');
like(
	$server->error("SELECT weir.kafka('grown', '$brokers', 'sales, growing')"),
	qr/22023.*once for each/s,
	'a list of topics is refused');
$server->sql('DROP STREAM grown');

# The mock cluster keeps 5 MB of a partition.
$server->stop;
$cluster->produce('sales', 2, [ ('{"ts": 40000, "pad": "' . 'x' x 100000 . '"}') x 80 ]);
$server->start;
$server->sql('SELECT weir.flush()');
is( $server->sql(
		q{SELECT expired > 0, events + expired FROM weir.sources WHERE stream = 'share'::regclass}),
	't|6680',
	'expired messages are counted');
like(
	$server->sql(q{SELECT message FROM weir.rejects WHERE relation = 'share'::regclass}),
	qr/^partition 2, offsets 3300 to \d+: expired/,
	'and noted among the rejects');

$cluster->produce('tags', 0,
	[ '{"id": 1, "tags": "a=>1"}', '{"id": 2, "tags": "a=>"}', '{"id": 3}' ]);
is( $server->sql(
		qq{CREATE EXTENSION hstore;
		   CREATE STREAM tagged (id int, tags hstore);
		   SELECT FROM weir.kafka('tagged', '$brokers', 'tags');
		   SELECT FROM weir.flush('tagged');
		   SELECT sum(id), (SELECT count(*) FROM weir.rejects WHERE relation = 'tagged'::regclass) FROM tagged}
	),
	'4|1',
	'a value that an extension refuses costs one message');

like(
	$server->error(
		qq{SELECT weir.kafka('tagged', '$brokers', 'tags', config => '{"sasl.username": "weir"}');
		   DROP FOREIGN TABLE tagged;
		   SELECT 1 / 0}),
	qr/WARNING.*"sasl.username" has no effect with protocol "plaintext"/,
	'a setting that the protocol does not use gets a warning');

# Rolled back, so that nothing connects to the brokers that they name.
my $examples = join '', example('docs/guide/kafka.md', 'kafka-source'),
  example('docs/guide/kafka.md', 'kafka-table'), example('docs/guide/kafka.md', 'kafka-sink');
is($server->error("BEGIN;\n$examples ROLLBACK"), '', "the manual's examples are accepted");

for my $case (
	[ q{config => '{"plugin.library.paths": "x"}'}, 'is not allowed' ],
	[ q{config => '{"sasl.mechanisms": "GSSAPI"}'}, 'is not allowed' ],
	[ q{config => '{"security.protocol": "pigeon"}'}, 'invalid Kafka setting' ],
	[ q{format => 'xml'}, 'unknown format' ],
	[ q{format => 'avro'}, 'needs a registry' ],
	[ q{envelope => 'manila'}, 'unknown envelope' ],
	[ q{config => '[]'}, 'must be a JSON object' ],
	[ q{partitions => '{-1}'}, 'must not be null or negative' ])
{
	like($server->error("SELECT weir.kafka('share', '$brokers', 'sales', $case->[0])"),
		qr/22023.*$case->[1]/, "$case->[0] is refused");
}
like(
	$server->error(
		qq{
		CREATE ROLE writer; GRANT ALL ON share TO writer; SET ROLE writer;
		SELECT weir.kafka('share', '$brokers', 'sales')}),
	qr/42501.*function kafka/,
	'it takes a grant to add a Kafka source');

my $as_writer = qq{BEGIN; SET ROLE writer; SELECT weir.kafka('share', '$brokers', 'sales'};
like(
	$server->error("$as_writer, format => 'json')"),
	qr/42501.*function kafka/,
	'by either signature');
for my $function (
	'weir.kafka',
	'weir.kafka(regclass, text, text, int[], jsonb)',
	'weir.kafka(regclass, text, varchar, int[], jsonb, text, text, text)')
{
	is( $server->error(
			"GRANT EXECUTE ON FUNCTION $function TO writer; $as_writer, '{0}'); ROLLBACK;
			 $as_writer, format => 'JSON'); ROLLBACK"),
		'',
		"a grant on $function is for both");
	like(
		$server->error(qq{$as_writer, config => '{"sasl.password": {"file": "PG_VERSION"}}')}),
		qr/42501.*from a file/,
		'but not for reading files');
	like(
		$server->error("REVOKE EXECUTE ON FUNCTION $function FROM writer; $as_writer)"),
		qr/42501.*function kafka/,
		'and can be revoked');
}

$server->sql(qq{SELECT weir.kafka('share', '$brokers', 'sales', partitions => '{9}')});
like($server->error('SELECT weir.flush()'), qr/has no partition 9/, 'a missing partition is shown');

$server->sql('DROP STREAM share');
$cluster->stop;
like($server->error($totals), qr/08006.*could not read Kafka topic/, 'and so is a lost broker');
is($server->sql('SELECT status FROM weir.sources'), 'retrying', 'which is retried');

done_testing();
