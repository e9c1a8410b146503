# Maintenance of every kind, in random order and under writers.  No writer may fail, and views must
# equal plain SQL, in restored copies too.  SEED repeats an order, and ROUNDS makes the test longer.
#
# Packages: postgresql-15-repack
use strict;
use warnings;

use List::Util qw(shuffle);
use Test::More;
use Weir::Server;

my $seed = $ENV{SEED} // int rand 1e9;
srand $seed;

my $server = Weir::Server->new('weir.state_memory' => '256kB', deadlock_timeout => '500ms');
my $has_repack = $server->sql(q{SELECT 1 FROM pg_available_extensions WHERE name = 'pg_repack'});

$server->sql('CREATE EXTENSION pg_repack') if $has_repack;
$server->sql(
	q{SET client_min_messages = warning;
	  CREATE STREAM sales (at timestamptz, id int, shop int, note text)
	    WITH (time = at, timeline = shop, lateness = '1 minute', max_backlog = '1MB');
	  CREATE STREAM polled (id int);
	  CREATE TABLE inbox (id int PRIMARY KEY);
	  CREATE TABLE shops (id int PRIMARY KEY, name text);
	  CREATE TABLE stock (id int PRIMARY KEY, shop int, n int);
	  CREATE TABLE prices (id int PRIMARY KEY, price int);
	  CREATE TABLE archive (id int PRIMARY KEY);
	  CREATE TABLE running AS SELECT;
	  INSERT INTO shops SELECT i, 'shop ' || i FROM generate_series(0, 4) i;
	  INSERT INTO stock SELECT i, i % 5, i FROM generate_series(0, 199) i;
	  INSERT INTO prices SELECT i, i FROM generate_series(0, 199) i;

	  CALL oracle.view('minutes', $$SELECT date_trunc('minute', at) AS minute, shop, count(*)
	                                FROM sales GROUP BY 1, 2$$);
	  CALL oracle.view('busiest', 'SELECT shop, max(count) FROM minutes GROUP BY shop');
	  CALL oracle.view('notes', 'SELECT id % 500 AS k, max(note), count(*) FROM sales GROUP BY 1');
	  CALL oracle.view('named', 'SELECT name, count(*) FROM sales JOIN shops ON shops.id = shop GROUP BY 1');
	  CALL oracle.view('even', 'SELECT id FROM sales WHERE id % 2 = 0', 'sink = archive');
	  CALL oracle.view('worth', 'SELECT shop, sum(n * price) FROM stock JOIN prices USING (id) GROUP BY 1');
	  CALL oracle.view('taken', 'SELECT count(*), sum(id) FROM polled', twin => 'SELECT count(*), sum(id) FROM inbox');
	  ALTER TABLE minutes ADD PRIMARY KEY (minute, shop);
	  ALTER TABLE notes ADD PRIMARY KEY (k);
	  ALTER TABLE worth ADD PRIMARY KEY (shop);
	  SELECT weir.poll('polled', 'inbox', 'id', '100 ms');

	  CREATE PROCEDURE keep_writing(statements text) LANGUAGE plpgsql AS $$
	  BEGIN
	    FOR i IN 1..1000000 LOOP
	      EXIT WHEN NOT EXISTS (TABLE running);
	      EXECUTE replace(statements, '#', i::text);
	      COMMIT;
	      PERFORM pg_sleep(random() * 0.05);
	      COMMIT;
	    END LOOP;
	  END $$});

# The two that change stock and prices go in opposite orders, and keep to their own rows.
my $pause = 'SELECT pg_sleep(random() * 0.02)';
my %writers = (
	events => q{CALL oracle.send('sales', $e$
	  SELECT timestamptz '2020-01-01' + i * interval '1s', i, i % 5,
	         repeat(md5(i::text), CASE WHEN i % 50 = 0 THEN 400 ELSE 8 END)
	  FROM generate_series(# * 5, # * 5 + 4) i$e$);} . $pause,
	inbox => 'INSERT INTO inbox VALUES (#)',
	stock_first => "UPDATE stock SET n = n + 1 WHERE id = # % 100; $pause;"
	  . 'UPDATE prices SET price = # % 7 WHERE id = # % 100',
	prices_first => "DELETE FROM prices WHERE id = 100 + # % 100; $pause;"
	  . 'UPDATE stock SET shop = # % 5 WHERE id = 100 + # % 100;'
	  . 'INSERT INTO prices VALUES (100 + # % 100, # % 9)');
my %sessions = map { $_ => $server->session } keys %writers;
$sessions{$_}->begin("CALL keep_writing(\$w\$$writers{$_}\$w\$)") for keys %writers;
$server->await('SELECT (SELECT count(*) FROM even) > 50 AND (SELECT count FROM taken) > 0');

# Those of Weir, results, inputs and sinks, each with an index.
my @indexed = map { [ split /\|/ ] } split /\n/, $server->sql(
	q{SELECT indrelid::regclass, indexrelid::regclass, relname
	  FROM pg_index JOIN pg_class c ON c.oid = indexrelid
	  WHERE relnamespace::regnamespace::text IN ('public', 'weir_internal') ORDER BY 1, 2});

sub on_each_index
{
	my ($format) = @_;

	$server->sql(join '', map { sprintf "$format;\n", @$_ } shuffle @indexed);
	return;
}

sub check_database
{
	my ($database, $name) = @_;

	$database->check("$name: views equal plain SQL");
	is( $database->sql(
			q{SELECT oracle.difference('TABLE archive', 'TABLE even'),
			         oracle.difference('TABLE sales', 'TABLE twin.sales')}),
		'|',
		"$name: so do the sink and the stream");
	return;
}

sub dump_and_restore
{
	my ($dump, $restore) = @_;
	my $copy = $server->with(database => 'copy');

	$server->run('pg_dump', @$dump, '-f', 'dump');
	$server->sql('CREATE DATABASE copy TEMPLATE template0');
	$copy->run(@$restore, 'dump');
	$copy->sql(
		q{UPDATE stock SET n = n + 1; INSERT INTO inbox SELECT max(id) + 1 FROM inbox;
		  CALL oracle.send('sales', $$SELECT max(at), -2, 1, 'z' FROM twin.sales$$)});
	check_database($copy, "a copy by $restore->[0]");
	$server->sql('DROP DATABASE copy WITH (FORCE)');
	return;
}

sub repack
{
	my (@options) = @_;

	return $server->run('pg_repack', '--no-kill-backend', '-d', 'postgres', @options);
}

my %tasks = (
	'VACUUM FULL' => sub { on_each_index('VACUUM FULL %1$s') },
	'VACUUM' => sub { $server->sql('VACUUM (FREEZE, ANALYZE)') },
	'CLUSTER' => sub { on_each_index('CLUSTER %1$s USING %3$s') },
	'REINDEX TABLE' => sub { on_each_index('REINDEX TABLE %1$s') },
	'REINDEX INDEX' => sub { on_each_index('REINDEX INDEX %2$s') },
	'REINDEX CONCURRENTLY' => sub { $server->sql('REINDEX SCHEMA CONCURRENTLY weir_internal') },
	'weir.rebuild' =>
	  sub { $server->sql(q{SELECT weir.rebuild('worth'), weir.rebuild('minutes')}) },
	'pg_dump and psql' => sub { dump_and_restore([], [qw(psql -Xq -vON_ERROR_STOP=1 -f)]) },
	'pg_dump and pg_restore' => sub { dump_and_restore(['-Fc'], [qw(pg_restore -e -j3 -d copy)]) });
my %repacks = (
	'pg_repack' => sub { repack('--exclude-extension=weir') },
	'pg_repack of indexes' => sub {
		repack('--only-indexes', map { "--table=weir_internal.$_" } qw(batches logs progress));
	},
	'pg_repack of a table of Weir' => sub {
		my $done = eval { repack('--table=weir_internal.batches'); 1 };
		like($done ? '' : $@, qr/cannot create a trigger/, 'pg_repack is refused');
	});

SKIP:
{
	skip 'this PostgreSQL lacks pg_repack', 1 unless $has_repack;
	my $files = q{SELECT array_agg(relfilenode) FROM pg_class
	              WHERE relkind = 'r' AND relname IN ('minutes', 'stock', 'archive', 'shops')};
	my $before = $server->sql($files);

	$repacks{pg_repack}->();
	is($server->sql("SELECT ($files) && '$before'"),
		'f', 'pg_repack takes results, sinks, and followed and looked-up tables');
	%tasks = (%tasks, %repacks);
}

for my $name (map { shuffle sort keys %tasks } 1 .. $ENV{ROUNDS} // 1)
{
	ok(eval { $tasks{$name}->(); 1 }, "$name, with SEED=$seed") or diag $@;
	$server->sql('SELECT weir.flush()');
}

$server->sql('DELETE FROM running');
is($sessions{$_}->result, '', "writer $_ has never failed, with SEED=$seed") for sort keys %writers;
$_->quit for values %sessions;
check_database($server, "with SEED=$seed");
cmp_ok($server->sql('SELECT count(*) FROM weir_internal.runs'), '>', 0, 'state has gone to disk');
$server->restart('immediate');
$server->sql(q{UPDATE prices SET price = price + 1});
check_database($server, 'after a crash');

done_testing();
