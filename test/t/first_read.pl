# A worker reads a new view's tables, and counts each row once whatever happens to them meanwhile.
use strict;
use warnings;

use Test::More;
use Weir::Server;

my $server = Weir::Server->new(
	'weir.workers' => 1,
	max_prepared_transactions => 1,
	maintenance_work_mem => '1MB');
my $jammer = $server->session;

my $BY_KEY = q{SELECT k, count(*), sum(id), max(note) FROM items GROUP BY k};
my $HOURLY = q{SELECT date_trunc('hour', ts) AS hour, count(*) FROM readings GROUP BY 1};

# It reads nothing until it is resumed, but has seen a round of the sequencer.
sub create_paused
{
	my ($name, $query, $options) = @_;

	$server->sql(
		qq{BEGIN; CALL oracle.view('$name', \$\$$query\$\$, nullif(\$\$$options\$\$, ''));
		   SELECT weir.pause('$name'); COMMIT; SELECT weir.flush()});
	return;
}

sub await_first_step
{
	my ($name) = @_;

	$server->await("SELECT steps > 0 FROM weir.views WHERE view = '$name'::regclass");
	return;
}

# The view's first read finds the changes in the table, but they have no place in the log.
sub read_past_changes
{
	my ($name, $query, $changes) = @_;

	create_paused($name, $query, '');
	$server->sql("CREATE TABLE ${name}_before AS $query");
	$jammer->sql('BEGIN; LOCK weir_internal.timelines');
	$server->sql("$changes; SELECT weir.resume('$name')");
	await_first_step($name);
	is($server->sql("SELECT oracle.difference('TABLE $name', 'TABLE ${name}_before')"),
		'', "$name: the first rows are those of the last cut");
	$jammer->sql('COMMIT');
	$server->check("$name: the later changes count once");
	$server->sql("DROP TABLE $name, ${name}_before; DROP VIEW twin.$name");
	return;
}

sub hold_first_read
{
	my ($statement) = @_;

	$server->sql(
		qq{SELECT weir_internal.arm('first-read', 'wait'); $statement;
		   SELECT weir_internal.await('first-read')});
	return;
}

sub let_first_read_go
{
	$server->sql(q{SELECT weir_internal.disarm('first-read')});
	return;
}

$server->sql(
	q{CREATE TABLE items (id int, k int, note text) PARTITION BY RANGE (id);
	  CREATE TABLE items_low PARTITION OF items FOR VALUES FROM (0) TO (1000);
	  CREATE TABLE items_high (gap int, note text, k int, id int);
	  ALTER TABLE items_high DROP gap;
	  ALTER TABLE items ATTACH PARTITION items_high FOR VALUES FROM (1000) TO (200000);
	  INSERT INTO items SELECT i, i % 7, nullif(i % 100, 0) FROM generate_series(1, 140000) i;
	  INSERT INTO items SELECT 5, 5, string_agg(md5(i::text), '') FROM generate_series(1, 999) i;
	  CREATE TABLE spare AS SELECT i AS id, 9 AS k, text 'x' AS note FROM generate_series(-9, -1) i});

read_past_changes(
	few => $BY_KEY,
	q{INSERT INTO items VALUES (1, 1, '1'), (1, 1, '1'), (2, 8, NULL);
	  UPDATE items SET note = note || '!' WHERE id = 5;
	  DELETE FROM items WHERE id BETWEEN 990 AND 1010 OR k = 8;
	  BEGIN; UPDATE items SET id = id + 1000 WHERE id < 4; PREPARE TRANSACTION 'moved';
	  COMMIT PREPARED 'moved'});
read_past_changes(
	beyond_memory => $BY_KEY,
	'UPDATE items SET k = k + 1 WHERE id % 5 = 0');
read_past_changes(
	members => $BY_KEY,
	q{ALTER TABLE items ATTACH PARTITION spare FOR VALUES FROM (-9) TO (0);
	  TRUNCATE items_low; INSERT INTO items VALUES (7, 7, '7');
	  ALTER TABLE items DETACH PARTITION spare CONCURRENTLY});

# Another input keeps the cut behind changes that have their places.
$server->sql(
	q{CREATE CONTINUOUS VIEW counted AS SELECT count(*) AS n FROM items WHERE id < 1000;
	  SELECT weir.flush()});
create_paused(
	mixed => 'SELECT n, (SELECT count(*) FROM items WHERE id < 1000) FROM counted',
	q{follow = 'items'});
$server->sql(
	q{SELECT weir.pause('counted'); INSERT INTO items VALUES (8, 1), (9, 1);
	  SELECT weir.flush(); SELECT weir.resume('mixed')});
await_first_step('mixed');
is($server->sql('TABLE mixed'), '1|1', 'a table is read as of the moment of a paused view');
$server->sql(q{SELECT weir.resume('counted')});
$server->check('and then catches up with it');

$server->sql(
	qq{BEGIN; DELETE FROM items WHERE id = 8; CALL oracle.view('own', '$BY_KEY');
	   UPDATE items SET note = 'z' WHERE id = 9; PREPARE TRANSACTION 'created';
	   COMMIT PREPARED 'created'});
$server->check('changes in the creating transaction count once');

$server->sql(
	q{CREATE FUNCTION inverse(n int) RETURNS int IMMUTABLE LANGUAGE plpgsql
	    AS 'BEGIN RETURN 90 / n; END';
	  CREATE CONTINUOUS VIEW inverses AS SELECT sum(inverse(id + 1)) FROM spare;
	  SELECT weir.flush();
	  CREATE OR REPLACE FUNCTION inverse(n int) RETURNS int IMMUTABLE LANGUAGE plpgsql
	    AS 'BEGIN RETURN 1000; END'});
is($server->sql(q{SELECT event FROM weir.rejects}), '{"id": -1}', 'a bad row is rejected');
$server->sql(q{SELECT weir.retry('inverses'); SELECT weir.flush()});
is($server->sql('SELECT sum > 0, (SELECT count(*) FROM weir.rejects) FROM inverses'),
	't|0', 'and can be retried');

# While a read is under way.
$server->sql(
	q{CREATE STREAM other (n int); CALL oracle.view('others', 'SELECT count(*) FROM other')});
hold_first_read("CALL oracle.view('held', '$BY_KEY')");
is( $server->sql(
		q{SELECT backfill > 0 AND backfill < 0.5, backlog > 100000, status
		  FROM weir.views WHERE view = 'held'::regclass}),
	't|t|running',
	'weir.views shows how far it is');
is( $server->sql(
		q{CALL oracle.send('other', 'SELECT generate_series(1, 300000)');
		  DO $$ BEGIN PERFORM weir.flush('others'); END $$; TABLE others}),
	300_000,
	'another view takes a large transaction meanwhile');

my $ATTEMPT = q{SELECT xact_start FROM pg_stat_activity WHERE query = 'continuous view public.held'
                AND state = 'active'};
my $attempt = $server->sql($ATTEMPT);
$server->sql(
	q{UPDATE items SET k = 0 WHERE id % 1000 = 0; DROP TABLE items_low;
	  CREATE TABLE items_low PARTITION OF items FOR VALUES FROM (0) TO (1000);
	  INSERT INTO items VALUES (1, 1)});
is($server->sql($ATTEMPT), $attempt, 'a partition is added, and one that has been read is dropped');
let_first_read_go();
$server->check('and all that counts afterwards');

hold_first_read(q{SELECT weir.rebuild('held')});
$server->sql('TRUNCATE items_high; INSERT INTO items SELECT generate_series(1000, 9999), 1');
is($server->sql('SELECT sum(count) > 100000 FROM held'), 't', 'a rebuilt view shows its old rows');
let_first_read_go();
$server->check('a read gives way to TRUNCATE, and begins again');

hold_first_read("CALL oracle.view('dumped', '$BY_KEY')");
$server->sql(q{DELETE FROM items WHERE id % 3 = 0; CREATE DATABASE copy TEMPLATE template0});
$server->run('pg_dump', '-Fc', '-f', 'unread.dump');
$server->restart('immediate');
$server->check('a read begins again after a crash');
$server->run('pg_restore', '--exit-on-error', '-d', 'copy', 'unread.dump');
$server->with(database => 'copy')->check('and after a restore');

# With event time, the rows are those at CREATE.
$server->sql(
	q{CREATE TABLE readings (ts timestamptz, device int) PARTITION BY RANGE (ts);
	  CREATE TABLE january PARTITION OF readings FOR VALUES FROM (MINVALUE) TO ('2020-02-01');
	  CREATE TABLE later PARTITION OF readings DEFAULT;
	  INSERT INTO readings SELECT timestamptz '2020-01-31' + i * interval '4 s', i
	  FROM generate_series(0, 43199) i ORDER BY md5(i::text)});
$server->sql(
	qq{CREATE TABLE hourly_wanted AS $HOURLY HAVING max(ts) < '2020-02-01 23:00';
	   BEGIN;
	   CREATE CONTINUOUS VIEW hourly WITH (time = 'readings.ts', emit = 'final') AS $HOURLY;
	   SELECT weir.pause('hourly');
	   INSERT INTO readings VALUES ('2020-01-01');
	   INSERT INTO hourly_wanted VALUES ('2020-01-01', 1);
	   COMMIT;
	   DROP TABLE january;
	   INSERT INTO readings VALUES ('2020-02-01 01:00', -1)});
$server->restart('fast');
$server->sql(q{SELECT weir.resume('hourly'); SELECT weir.flush()});
is($server->sql(q{SELECT oracle.difference('TABLE hourly', 'TABLE hourly_wanted')}),
	'', 'a rollup has rows in any order, and a partition that went before it was read');
is($server->sql(q{SELECT reason, event->>'ts' < '2020-02-02' FROM weir.rejects}),
	'late|t', 'a row that came after CREATE can be late');

done_testing();
