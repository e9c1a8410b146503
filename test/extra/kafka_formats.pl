# What Kafka messages become, and what views send, against librdkafka's mock cluster on loopback.
#
# Packages: librdkafka-dev kcat libavro-dev libcurl4-openssl-dev python3-avro
use strict;
use warnings;

use IO::Socket::INET ();
use IPC::Run ();
use JSON::PP qw(decode_json encode_json);
use POSIX ();
use Test::More;
use Weir::Kafka;
use Weir::Server;

my $cluster = Weir::Kafka->new;
my $brokers = $cluster->brokers;
my $server = Weir::Server->new;

sub rejects_of
{
	my ($relation) = @_;

	return $server->sql(
		qq{SELECT regexp_replace(message, '^.*?: ', '') FROM weir.rejects
		   WHERE relation = '$relation'::regclass ORDER BY at});
}

$cluster->produce_pairs(
	'parts',
	[ [ '7', '{"n": 1, "off": "x"}' ], [ '', '[{"n": 2}, {"n": -3}]' ], [ 'x', '{"n": 4}' ] ],
	qw(-H trace=a -H trace=b));
my $parts =
  q{SELECT FROM weir.flush(); SELECT n, k, raw, trace, absent, part, off, at > '2020-01-01' FROM parts};
is( $server->sql(
		qq{CREATE STREAM parts (
			 n int CONSTRAINT positive CHECK (n > 0), k int OPTIONS (kafka 'key'), raw bytea OPTIONS (kafka 'KEY'),
			 trace text OPTIONS (kafka 'header:trace'), absent text OPTIONS (kafka 'header:no') DEFAULT '-',
			 part int OPTIONS (kafka 'partition'), off bigint OPTIONS (kafka 'offset'),
			 at timestamptz OPTIONS (kafka 'timestamp')) WITH (time = at, retention = '100 years');
		   SELECT FROM weir.kafka('parts', '$brokers', 'parts'); $parts}),
	"1|7|\\x37|b|-|0|0|t\n2|||b|-|0|1|t",
	'columns take the parts of a message');
like(
	$server->sql(
		"ALTER FOREIGN TABLE parts DROP CONSTRAINT positive; SELECT FROM weir.retry('parts'); $parts"
	),
	qr/^-3[|]{3}b[|]-[|]0[|]1[|]t$/m,
	'also when it is retried');
like($server->error(q{CREATE STREAM s (a date OPTIONS (kafka 'offset'))}),
	qr/42804/, 'the type must fit');
like($server->error(q{CREATE STREAM s (a text OPTIONS (kafka 'header:'))}),
	qr/22023/, 'and the part exist');

$cluster->produce_pairs(
	'shops',
	[
		[ '', '{"id": 1, "city": "Oslo", "size": 5}' ],
		[ '2', '{"city": "Rome"}' ],
		[ '{"id": 3}', '{"city": "Bern"}' ],
		[ '1', '{"city": "Oslo"}' ],
		[ '4', '{"city": null}' ],
		[ '', '{"city": "Nowhere"}' ],
		[ '{"ID": 3}', '' ]
	]);
is( $server->sql(
		qq{CREATE TABLE "Shops" (id int PRIMARY KEY, gone int, city text NOT NULL, size int DEFAULT 1);
		   ALTER TABLE "Shops" DROP gone;
		   CREATE CONTINUOUS VIEW cities AS SELECT city, sum(size) FROM "Shops" GROUP BY city;
		   SELECT FROM weir.kafka('"Shops"', '$brokers', 'shops');
		   SELECT FROM weir.flush('cities');
		   SELECT * FROM cities ORDER BY city}),
	"Oslo|1\nRome|1",
	'a table takes upserts and tombstones, and a view follows it');
like(
	rejects_of('"Shops"'),
	qr/\A.*not-null.*\n.*no value for column id.*\z/,
	'what does not fit is rejected');
like(
	$server->error(qq{CREATE TABLE heap (n int); SELECT weir.kafka('heap', '$brokers', 'shops')}),
	qr/55000.*no primary key/,
	'a table needs a primary key');

# Only row 1 has nothing but rejects.  4 is deleted, 5 refused a deletion, and 7 is in an array.
my $stock = q{SELECT string_agg(id || '=' || n, ' ' ORDER BY id) FROM stock};
$cluster->produce_pairs(
	'stock',
	[
		[ '1', '{"n": 100}' ],
		[ '', '{"id": 1, "n": 10}' ],
		[ '2', '{"n": 20}' ],
		[ '{"id": 2.0}', '{"n": 2}' ],
		[ '3', '{"n": 30}' ],
		[ '4', '{"n": 40}' ],
		[ '4', '' ],
		[ '5', '' ],
		[ '', '[{"id": 6, "n": 6}, {"id": 7, "n": 70}, {"id": "x"}, {"id": 8, "n": 8}]' ]
	]);
is( $server->sql(
		qq{CREATE TABLE stock (id numeric PRIMARY KEY, n int CONSTRAINT small CHECK (n < 10));
		   INSERT INTO stock VALUES (5, 5);
		   CREATE TABLE held AS SELECT 5 AS id; ALTER TABLE held ADD FOREIGN KEY (id) REFERENCES stock;
		   SELECT FROM weir.kafka('stock', '$brokers', 'stock');
		   SELECT FROM weir.flush('stock'); $stock}),
	'2.0=2 5=5 6=6 8=8',
	'one bad element of an array takes no other from a table');
$cluster->produce_pairs('stock', [ [ '3', '{"n": 3}' ] ]);
is( $server->sql(
		qq{SELECT FROM weir.flush('stock');
		   DROP TABLE held; ALTER TABLE stock DROP CONSTRAINT small, ADD CONSTRAINT small CHECK (n < 99);
		   SELECT FROM weir.retry('stock');
		   ALTER TABLE stock DROP CONSTRAINT small;
		   SELECT FROM weir.retry('stock'); $stock}),
	'1=10 2.0=2 3=3 6=6 7=70 8=8',
	'a retry applies rejects, but never over a later message');
is( $server->sql(
		q{SELECT count(*) FILTER (WHERE message ~ 'later message'), count(*), weir.retry('stock')
		  FROM weir.rejects WHERE relation = 'stock'::regclass}),
	'4|5|0',
	'and the others stay');

$cluster->produce_pairs(
	'bare',
	[
		[ '', '{"op": "r", "after": {"id": 1, "day": 19786, "rawBytes": "AP8="}}' ],
		[ '{"id": 4}', '{"op": "c", "after": {"id": 4, "day": "never"}}' ],
		[ '', '{"op": "c", "after": {"id": 2, "day": 0}}' ],
		[ '', '{"op": "u", "after": {"id": 1, "span": 5000000}}' ],
		[ '', '{"op": "d", "before": {"id": 2}}' ],
		[ '', '{"op": "t"}' ],
		[ '', '{"id": 3}' ]
	]);
is( $server->sql(
		qq{CREATE TABLE bare (id int PRIMARY KEY, day date, raw_bytes bytea, span interval);
		   SELECT FROM weir.kafka('bare', '$brokers', 'bare', envelope => 'debezium');
		   SELECT FROM weir.flush('bare'); TABLE bare}),
	'1|2024-03-04|\x00ff|',
	'change events without a schema go by the columns');
like(
	rejects_of('bare'),
	qr/without its schema.*\nTRUNCATE.*\n.*not one of Debezium/,
	'and nothing is guessed');
is( $server->sql(
		q{ALTER TABLE bare ALTER day TYPE text;
		  SELECT FROM weir.retry('bare'); SELECT day FROM bare WHERE id = 4}),
	'never',
	'a change event can be retried');

IPC::Run::run([qw(/usr/bin/python3 test/lib/avro_samples.py)], \undef, \my $json)
  or die "no samples\n";
my $samples = decode_json($json);
my %avro = map { $_ => pack 'H*', $samples->{messages}{$_} } keys %{ $samples->{messages} };
my $listener = IO::Socket::INET->new(LocalAddr => '127.0.0.1', Listen => 5);
my $registry = 'http://127.0.0.1:' . $listener->sockport;

my $is_up = $server->dir . '/registry_is_up';

# The one call of Confluent's registry that Weir makes.
sub answer
{
	my ($request) = @_;
	my ($number) = $request =~ m{^GET /schemas/ids/(\d+) }s;
	my $schema = $samples->{schemas}{$number};

	return "503 Unavailable\r\n\r\n" unless -e $is_up;
	return "401 Unauthorized\r\n\r\n" unless $request =~ /Basic d2Vpcjpz\r/;
	return qq(404 Not Found\r\n\r\n{"error_code": 40403}) unless $schema;
	return "200 OK\r\n\r\n" . encode_json({ schema => encode_json($schema) });
}

my $serving = fork // die "cannot fork: $!\n";
if ($serving == 0)
{
	local $/ = "\r\n\r\n";
	local $SIG{PIPE} = 'IGNORE';
	while (my $client = $listener->accept)
	{
		print {$client} 'HTTP/1.0 ', answer(scalar <$client>);
	}
	POSIX::_exit(0);
}
END { kill 'KILL', $serving if $serving }

my $as_avro =
  qq{format => 'avro', registry => '$registry/', config => '{"basic.auth.user.info": "weir:s"}'};
$cluster->produce_pairs(
	'sales',
	[
		[ $avro{key}, $avro{old} ],
		map { [ '', $_ ] } @avro{qw(new nulls)},
		'{"id": 3}',
		"\0\0\0\0\x63\2",
		substr($avro{new}, 0, -1),
		"$avro{old}x",
		"\0\0\0\0\1\2\1",
		"\0\0\0\0\6" . "\2" x 500000
	]);
$server->sql(
	qq{CREATE STREAM sales (k jsonb OPTIONS (kafka 'key'), id bigint, note text DEFAULT '-', at timestamptz,
		 day date, opens time, price numeric, weight real, ratio float8, paid bool, raw bytea, size text,
		 tags text[], more jsonb);
	   SELECT weir.kafka('sales', '$brokers', 'sales', $as_avro)});
like(
	$server->error('SELECT weir.flush()'),
	qr/08006.*HTTP status 503/,
	'a source waits for its registry');
is(rejects_of('sales'), '', 'and rejects nothing meanwhile');
$server->append('registry_is_up', '');
my $rest =
  '1969-12-31|08:30:00|-12345678901234567890.10|0.1|Infinity|t|\x00ff|L|{a,b}|{"k": {"next": {"next": null}}}';
is( $server->sql('SELECT FROM weir.flush(); TABLE sales'),
	join("\n",
		'{"id": 7}|1|-' . '|' x 11,
		qq(|-9223372036854775808|é "q"|2025-05-05 09:00:01.5+00|$rest), "|2|||$rest"),
	'each Avro message is read by its own schema');
like(
	rejects_of('sales'),
	qr/zero byte.*\n.*no schema 99\n.*beyond its end\n.*after its value\n.*beyond its end\nstack depth/,
	'damaged ones are rejected');

my $docs = q{SELECT FROM weir.flush('docs'); TABLE docs};
$cluster->produce_pairs('docs', [ [ $avro{key}, $avro{created} ] ]);
is( $server->sql(
		qq{CREATE TABLE docs (id int PRIMARY KEY, at timestamp, doc jsonb);
		   SELECT FROM weir.kafka('docs', '$brokers', 'docs', envelope => 'debezium', $as_avro); $docs}),
	'7|2025-05-05 09:00:00|{"a": 1}',
	'change events may be Avro');
$cluster->produce_pairs('docs', [ [ $avro{key}, '' ] ]);
is($server->sql($docs), '', 'and so may the key of a tombstone');

my $sent = q{SELECT bool_and(unsent = 0) FROM weir.sources};
$server->sql(
	qq{CREATE TABLE scores (name text, score int);
	   INSERT INTO scores VALUES ('a', 3), ('b', 2), ('c', 1);
	   CREATE CONTINUOUS VIEW places AS SELECT * FROM
		 (SELECT name, row_number() OVER (ORDER BY score DESC) AS place FROM scores) s WHERE place <= 3;
	   CREATE CONTINUOUS VIEW total AS SELECT sum(score) FROM scores HAVING count(*) > 0;
	   SELECT weir.flush();
	   SELECT weir.kafka_sink('places', '$brokers', 'places', '{place}');
	   SELECT weir.kafka_sink('total', '$brokers', 'total');
	   BEGIN; UPDATE scores SET score = 9 WHERE name = 'b'; DELETE FROM scores WHERE name = 'c'; COMMIT;
	   SELECT weir.flush()});
$server->await($sent);
my %places = map { split / /, $_, 2 } $cluster->consume('places');
is_deeply(
	\%places,
	{
		'{"place":1}' => '{"name":"b","place":1}',
		'{"place":2}' => '{"name":"a","place":2}',
		'{"place":3}' => 'NULL'
	},
	'a sink with a key sends upserts and tombstones, also when rows trade keys');
$server->sql('DELETE FROM scores; SELECT weir.flush()');
$server->await($sent);
is_deeply(
	[ $cluster->consume('total') ],
	[
		'NULL {"seq":1,"op":"insert","row":{"sum":6}}',
		'NULL {"seq":2,"op":"update","row":{"sum":12}}',
		'NULL {"seq":3,"op":"delete","row":{"sum":12}}'
	],
	'one without sends objects');

$server->sql(
	qq{CREATE DOMAIN level AS int2; CREATE TYPE pair AS (a int, b text);
	   CREATE STREAM kinds (id int8, "a""b" level, yes bool, exact numeric, single real, double float8, words text,
		 short varchar(9), padded char(3), day date, local timestamp, at timestamptz, doc jsonb, list int[], two pair);
	   CREATE CONTINUOUS VIEW spelled AS TABLE kinds;
	   SELECT weir.kafka_sink('spelled', '$brokers', 'spelled', '{id}');}
	  . q{INSERT INTO kinds VALUES
		(1, -5, true, -1.50, 0.1, -1e300, E'"\\\n\x01é', 'é', 'a', '0044-03-15 BC', '2025-05-05 09:00:00.5',
		 '2025-05-05 09:00Z', '{"a": [1]}', '{1, NULL}', (1, 'x')),
		(-9223372036854775808, 0, false, 'NaN', 'Infinity', '-Infinity', repeat('long', 3000), '', '', 'infinity',
		 '-infinity', 'infinity', 'null', '{}', (NULL, NULL));
	  INSERT INTO kinds (id) VALUES (2);
	  SELECT weir.flush('spelled')});
$server->await($sent);
is_deeply(
	[ sort map { s/^\S+ //r } $cluster->consume('spelled') ],
	[ sort split /\n/, $server->sql('SELECT row_to_json(spelled) FROM spelled') ],
	'values are spelled as row_to_json spells them');

# Rather than write two million messages, the sink is made to count that many.
$server->sql(
	q{CREATE ROLE sender; GRANT SELECT ON spelled TO sender;
	  UPDATE weir_internal.sources SET owner = 'sender' WHERE channel = 'spelled';
	  REVOKE SELECT ON spelled FROM sender;
	  UPDATE weir_internal.source_chunks SET number = 1999999
	  WHERE (source, number) = (SELECT id, events FROM weir.sources WHERE channel = 'spelled');
	  INSERT INTO kinds (id) VALUES (3);
	  SELECT weir.flush('spelled');
	  DROP TABLE spelled});
like(
	$server->server_log,
	qr/WARNING.*"spelled" is 1999996 messages behind/,
	'a sink that is far behind is logged');

# Through a topic into a table.  The rows are enough for several chunks.
my $per_day = q{CONTINUOUS VIEW daily WITH (partition_by = '1 day') AS
	SELECT date_trunc('day', at) AS day, page, count(*)};
$server->sql(
	qq{CREATE STREAM hits (at timestamptz, page int) WITH (time = at, retention = '10 years');
	   CREATE $per_day FROM hits GROUP BY 1, 2;
	   CREATE TABLE mirror (day timestamptz, page int, count bigint, last timestamptz, PRIMARY KEY (day, page));
	   SELECT weir.kafka('mirror', '$brokers', 'daily');
	   INSERT INTO hits SELECT '2025-05-05', i % 4000 FROM generate_series(1, 5000) i;
	   SELECT weir.flush('daily');
	   SET TimeZone = 'Asia/Tokyo';
	   SELECT weir.kafka_sink('daily', '$brokers', 'daily', '{day, page}');
	   INSERT INTO hits SELECT '2025-05-06Z', i FROM generate_series(1, 10) i});
$server->restart('immediate');
$server->sql(
	qq{CREATE OR REPLACE $per_day, max(at) AS last FROM hits WHERE page % 100 <> 1 GROUP BY 1, 2;
	   SELECT weir.flush('daily')});
$server->await($sent);
is( $server->sql(
		q{SELECT FROM weir.flush(); SELECT count(*), oracle.difference('TABLE mirror', 'TABLE daily') FROM mirror}
	),
	'3969|',
	'a topic holds its view, across a crash and a new definition');

my $sink = "SELECT weir.kafka_sink('cities', '$brokers', 'cities'";
like($server->error("$sink, '{town}')"), qr/42703/, 'a key column must exist');
like($server->error("$sink, '{sum}')"), qr/23505/, 'and tell the rows apart');
like($server->error("SELECT weir.kafka_sink('scores', '$brokers', 'x')"),
	qr/42809/, 'a sink is for a view');
like($server->error("CREATE ROLE other; SET ROLE other; $sink)"),
	qr/42501.*function/, 'it takes a grant');
like($server->error("GRANT EXECUTE ON FUNCTION weir.kafka_sink TO other; SET ROLE other; $sink)"),
	qr/42501.*cities/, 'and the right to read the view');
is( $server->sql(
		q{SELECT FROM weir.sources, weir.drop_source(id) WHERE channel = 'total';
		  DROP TABLE places, daily, stock, bare, "Shops" CASCADE;
		  INSERT INTO scores VALUES ('d', 1);
		  SELECT FROM weir.flush();
		  SELECT count(*) FROM weir_internal.source_chunks}),
	0,
	'a sink that is dropped, or whose view is, leaves nothing');

done_testing();
