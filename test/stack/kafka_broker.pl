# Sources and sinks against Apache Kafka, and change events from Debezium, all on loopback.
#
# Packages: librdkafka-dev kcat maven default-jdk-headless openssl
use strict;
use warnings;

use JSON::PP qw(decode_json encode_json);
use Test::More;
use Weir::Broker;
use Weir::Server;

my $kafka = Weir::Broker->new;
my $brokers = $kafka->brokers;
my $server = Weir::Server->new;

# Reads a topic into a new stream of that name.
sub follow
{
	my ($name, $topic, $address, $config) = @_;

	return "CREATE STREAM $name (n int);
			SELECT FROM weir.kafka('$name', '$address', '$topic', config => '"
	  . encode_json($config // {}) . "');";
}

sub sum_of { my ($name) = @_; return "SELECT FROM weir.flush('$name'); SELECT sum(n) FROM $name" }

sub await_error
{
	my ($relation, $pattern) = @_;

	$server->await(
		"SELECT error ~ '$pattern' FROM weir.sources WHERE stream = '$relation'::regclass");
	return;
}

sub test_transactions
{
	$kafka->ask(qw(create paid 1));
	$kafka->ask(qw(throttle slow 2000000));
	$server->sql(follow('paid', 'paid', $brokers, { 'client.id' => 'slow' }));
	$kafka->ask(qw(begin paid 3), '{"n": 1}');
	is($server->sql(sum_of('paid')), '', 'an open transaction is not read');
	$kafka->ask('commit');
	$server->await(sum_of('paid'), 3);
	$kafka->ask(qw(begin paid 100000), '{"n": 1000, "pad": "' . 'x' x 200 . '"}');
	$kafka->ask('abort');
	$kafka->produce('paid', 0, ['{"n": 20}']);

	# It takes the throttled client several turns to get through.
	$server->await('SELECT status FROM weir.sources', 'waiting');
	$server->await(q{SELECT events > 3 FROM weir.sources});
	is($server->sql(sum_of('paid')), 23, 'a committed one is, and a long aborted one is passed');
	return;
}

sub test_security
{
	my $tls = $kafka->address('SSL');
	my $by_name = $tls =~ s/127.0.0.1/localhost/r;
	my $sasl = $kafka->address('SASL_PLAINTEXT');
	my %tls = (
		'security.protocol' => 'ssl',
		'broker.address.family' => 'v4',
		'ssl.ca.pem' => $kafka->file('root.pem'),
		'ssl.certificate.pem' => $kafka->file('client.pem') . $kafka->file('middle.pem'),
		'ssl.key.pem' => $kafka->file('client.key'));
	my %sasl = (
		'security.protocol' => 'sasl_plaintext',
		'sasl.username' => 'weir',
		'sasl.password' => { file => $server->append('password', "secret\n") });

	is($server->sql(follow('tls', 'paid', $by_name, \%tls) . sum_of('tls')),
		23, 'TLS works with a chain of client certificates');
	like(
		$server->error(follow('misnamed', 'paid', $tls, \%tls) . sum_of('misnamed')),
		qr/certificate verify failed/,
		"the broker's name is checked");
	is($server->sql(follow('plain', 'paid', $sasl, \%sasl) . sum_of('plain')),
		23, 'SASL works with a password from a file');
	like(
		$server->error(
			follow('wrong', 'paid', $sasl, { %sasl, 'sasl.password' => 'guess' }) . sum_of('wrong')
		),
		qr/NOTICE.*stored in the database.*Invalid username or password/s,
		'a wrong one is named as the cause');

	my $error = $server->error(
			follow('scram', 'paid', $sasl, { %sasl, 'sasl.mechanism' => 'SCRAM-SHA-256' })
		  . sum_of('scram'));
	like(
		$error,
		qr/\A\z|WARNING.*before 2.6.1.*ERROR.*before 2.6.1/s,
		'SCRAM works, or the library is named');
	$server->sql('DROP STREAM tls, misnamed, plain, wrong, scram');
	return;
}

sub test_new_topic
{
	$kafka->ask(qw(create again 1));
	$kafka->produce('again', 0, [ ('{"n": 1}') x 5 ]);
	$server->sql(follow('again', 'again', $brokers) . sum_of('again'));
	$server->stop;
	$kafka->ask(qw(delete again));
	$kafka->ask(qw(create again 1));
	$kafka->produce('again', 0, [ ('{"n": 1}') x 9 ]);
	$server->start;
	like(
		$server->error(sum_of('again')),
		qr/another message at offset 4/,
		'a topic that was made again is noticed, though it has grown past the offset');
	$server->sql('DROP STREAM again');
	return;
}

sub test_compaction
{
	my $stock =
	  q{SELECT FROM weir.flush('stock'); SELECT string_agg(id || '=' || n, ' ' ORDER BY id) FROM stock};
	my $round = 0;

	$kafka->ask(
		qw(create stock 1 cleanup.policy compact segment.ms 100 min.cleanable.dirty.ratio 0));
	$kafka->produce_pairs('stock', [ map { [ $_, '{"n": 0}' ] } 1 .. 3 ]);
	$server->sql(
		"CREATE TABLE stock (id int PRIMARY KEY, n int);
		 SELECT FROM weir.kafka('stock', '$brokers', 'stock'); $stock");
	$server->stop;
	do
	{
		$round++;
		$kafka->produce_pairs('stock',
			[ [ 1, qq({"n": $round}) ], [ 2, '' ], [ 3, qq({"n": $round}) ] ]);
	} while (grep { /"n": 0/ } $kafka->consume('stock'));
	$server->start;
	is($server->sql($stock), "1=$round 3=$round",
		'a source goes on where compaction has left gaps');
	$server->sql('DROP TABLE stock');
	return;
}

sub test_debezium
{
	my $port = Weir::Broker::free_port();
	my $origin = Weir::Server->new(wal_level => 'logical');
	my $table = q{
		CREATE TABLE orders (id int PRIMARY KEY, price numeric(8, 2), exact numeric, day date, at timestamp,
		  brief timestamp(3), zoned timestamptz, opens time, span interval, raw bytea, doc jsonb,
		  tags text[], days date[], ref uuid, body text NOT NULL,
		  refs uuid[], counts int[], blob bytea, big jsonb, note text DEFAULT 'none');};
	my $rows =
	  q{SELECT id, price, exact, day, at, brief, span, md5(o::text) FROM orders o ORDER BY id};
	my $insert = q{
		INSERT INTO orders SELECT i, -19.90, 1.2345, '2024-03-04', '2025-05-05 09:00:00.123456', '1960-01-01 00:00:00.5',
		  '2025-05-05 09:00Z', '08:30', '90 minutes', '\x00ff', '{"a": [1]}', '{x, y}', '{2024-03-04}', md5('')::uuid,
		  repeat('long', 1000), array_fill(md5('')::uuid, '{300}'), array_fill(1, '{1000}'),
		  repeat('x', 4000)::bytea, to_jsonb(repeat('x', 4000)) FROM generate_series};

	my $external = join ', ', map { "ALTER $_ SET STORAGE EXTERNAL" } qw(body refs counts blob big);

	$origin->sql("$table ALTER TABLE orders $external; $insert (1, 3) i");

	# Its socket has the number of its port, so from here on it is reached by that.
	$origin->configure(listen_addresses => '127.0.0.1');
	$origin->stop;
	$origin->run(qw(pg_ctl start -w -l log -o), "-p $port");
	my $at_origin = sub {
		$origin->run(qw(psql -XqAt -v ON_ERROR_STOP=1 -p), $port, map { ('-c', $_) } @_);
	};

	$kafka->ask(qw(create orders 1));
	$kafka->ask(
		qw(debezium orders name test topic.prefix test plugin.name pgoutput skipped.operations none
		  converter.replace.null.with.default false
		  connector.class io.debezium.connector.postgresql.PostgresConnector
		  offset.storage org.apache.kafka.connect.storage.MemoryOffsetBackingStore
		  table.include.list public.orders database.hostname 127.0.0.1 database.user postgres
		  database.password none database.dbname postgres database.port), $port);
	$server->sql(
		"$table SELECT weir.kafka('orders', '$brokers', 'orders', envelope => 'debezium')");
	$server->await('SELECT count(*) FROM orders', 3);
	is($server->sql($rows), $at_origin->($rows), "Debezium's snapshot gives the same rows");

	$at_origin->(
		q{UPDATE orders SET price = 5, day = NULL, note = NULL, at = 'infinity', brief = '-infinity' WHERE id = 1},
		'DELETE FROM orders WHERE id = 2',
		q{UPDATE orders SET (id, body, refs, counts, blob, big) = (4, '', NULL, NULL, NULL, NULL) WHERE id = 3},
		"$insert (5, 5) i");
	$server->await('SELECT max(id) FROM orders', 5);
	is($server->sql($rows), $at_origin->($rows),
		'and so do its changes, with unchanged TOASTed values');
	$at_origin->('TRUNCATE orders', "$insert (6, 6) i");
	$server->await('SELECT max(id) FROM orders', 6);
	is($server->sql($rows), $at_origin->($rows), 'and TRUNCATE');
	is($server->sql('SELECT message FROM weir.rejects'), '', 'nothing is rejected');
	$server->sql('DROP TABLE orders');
	$origin->stop('immediate');
	return;
}

my $events = 0;

sub write_events
{
	$server->sql(
		"INSERT INTO ticks SELECT generate_series($events + 1, $events + 100); SELECT weir.flush('echo')"
	);
	$events += 100;
	return;
}

sub has_each_once
{
	my ($name) = @_;

	$server->await('SELECT bool_and(unsent = 0) FROM weir.sources');

	# The commit is certain before the broker has marked it in the partition.
	$server->await(
		'SELECT events >= ' . $events . q{ FROM weir.sources WHERE stream = 'heard'::regclass});
	is_deeply([ map { decode_json(s/^NULL //r)->{row}{n} } $kafka->consume('echo') ],
		[ 1 .. $events ], $name);
	return;
}

sub test_sink
{
	my $poller =
	  q{SELECT pid FROM pg_stat_activity WHERE query LIKE 'source % of stream echo' AND wait_event = 'Extension' AND state = 'active'};

	$kafka->ask(qw(create echo 2));
	$server->sql(
		'DROP STREAM paid; CREATE STREAM ticks (n int); CREATE CONTINUOUS VIEW echo AS SELECT n FROM ticks'
	);
	write_events();
	$server->sql(
		"SELECT weir.kafka_sink('echo', '$brokers', 'echo');" . follow('heard', 'echo', $brokers));
	has_each_once("a sink sends its view's rows");

	# The first is before Kafka's commit, and the second between that and PostgreSQL's.
	for my $point (qw(sink-before-commit source-before-commit))
	{
		for my $fault (qw(terminate kill))
		{
			$server->sql("SELECT weir_internal.arm('$point', 'wait')");
			write_events();
			$server->await("SELECT EXISTS ($poller)");
			my $pid = $server->sql($poller);
			$fault eq 'kill'
			  ? $server->kill9($pid)
			  : $server->sql(
				"SELECT pg_terminate_backend($pid, 60000), weir_internal.disarm('$point')");
			has_each_once("each change is sent once after a $fault at $point");
		}
	}

	$server->sql(q{SELECT weir_internal.arm('sink-before-commit', 'wait')});
	write_events();
	$server->sql(q{SELECT weir_internal.await('sink-before-commit')});
	$kafka->stop;
	$server->sql(q{SELECT weir_internal.disarm('sink-before-commit')});
	write_events();
	is($server->sql('SELECT count(*), (SELECT max(unsent) FROM weir.sources) FROM echo'),
		"$events|200", 'the view goes on while the broker is down');
	$kafka->start;
	has_each_once('and each change is sent once after the broker was killed');
	is($server->sql(q{SELECT FROM weir.flush(); SELECT count(*) FROM heard}),
		$events, 'a source has read each once');
	is($server->sql('SELECT count(*) FROM weir_internal.source_chunks'),
		1, 'what was sent is deleted');

	my $dump = $server->run('pg_dump');
	write_events();
	has_each_once('the sink goes on after a dump');
	$server->sql('DROP TABLE echo; CREATE DATABASE earlier');
	$server = $server->with(database => 'earlier');
	$server->sql($dump);
	write_events();
	await_error('echo', 'has other changes from this sink');
	is( scalar(() = $kafka->consume('echo')),
		$events - 100,
		'one that has gone back in time sends nothing');
	return;
}

test_transactions();
test_security();
test_new_topic();
test_compaction();
test_debezium();
test_sink();
done_testing();
