# Followed tables under two-phase commit and logical replication, and changes that are bundled.
use strict;
use warnings;

use Test::More;
use Weir::Server;

my $publisher = Weir::Server->new(wal_level => 'logical');
my $subscriber = Weir::Server->new(max_prepared_transactions => 2);

$publisher->sql(
	q{CREATE TABLE items (id int PRIMARY KEY, v int);
	  INSERT INTO items SELECT i, i FROM generate_series(1, 100) i;
	  CREATE PUBLICATION everything FOR ALL TABLES;});
$subscriber->sql(
	q{CREATE TABLE items (id int PRIMARY KEY, v int) PARTITION BY HASH (id);
	  CREATE TABLE items_0 PARTITION OF items FOR VALUES WITH (MODULUS 2, REMAINDER 0);
	  CREATE TABLE items_1 PARTITION OF items FOR VALUES WITH (MODULUS 2, REMAINDER 1);
	  CALL oracle.view('groups', 'SELECT id % 3 AS k, count(*), max(v) FROM items GROUP BY 1');});

my $source = $publisher->connstr;
$subscriber->sql("CREATE SUBSCRIPTION items CONNECTION \$\$$source\$\$ PUBLICATION everything");
$subscriber->await(q{SELECT bool_and(srsubstate = 'r') FROM pg_subscription_rel});
$subscriber->check('the initial copy counts');

$publisher->sql(
	q{BEGIN;
	  UPDATE items SET id = id + 1001, v = -v WHERE id > 90;
	  DELETE FROM items WHERE id < 10;
	  INSERT INTO items VALUES (500, 500);
	  UPDATE items SET v = 0 WHERE id = 500;
	  COMMIT;});
$subscriber->await('SELECT count(*) FROM items', 92);
$subscriber->check('applied changes count');

$publisher->sql('BEGIN; TRUNCATE items; INSERT INTO items VALUES (1, 1); COMMIT');
$subscriber->await('SELECT count(*) FROM items', 1);
$subscriber->check('an applied TRUNCATE counts');
$subscriber->sql('DROP SUBSCRIPTION items');

$subscriber->sql(
	q{BEGIN; INSERT INTO items VALUES (2, 2); PREPARE TRANSACTION 'kept';
	  BEGIN; UPDATE items SET v = 9; PREPARE TRANSACTION 'undone';});
$subscriber->check('prepared changes do not count');
$subscriber->restart('immediate');
$subscriber->sql(q{COMMIT PREPARED 'kept'; ROLLBACK PREPARED 'undone'});
$subscriber->check('until they commit, after a crash too');

# One row holds this transaction's changes to three tables, and one of their logs is locked.
my $server = $subscriber;
my $locker = $server->session;
$server->sql(
	q{CREATE TABLE parent (n int); CREATE TABLE child () INHERITS (parent); CREATE TABLE spare (n int);
	  CALL oracle.view('family', 'SELECT count(*), sum(n) FROM parent');
	  CREATE CONTINUOUS VIEW spared AS TABLE spare;
	  SELECT weir.flush()});
my $write = 'BEGIN; INSERT INTO child VALUES (1); INSERT INTO spare VALUES (1);
			 UPDATE items SET v = v + 1; COMMIT';
my $unplaced = 'SELECT count(*) FROM weir_internal.batches WHERE queue = 0';
$locker->sql('BEGIN; LOCK TABLE ONLY parent');
$server->sql($write);
is($server->sql(q{SELECT verdict FROM oracle.check('groups')}),
	'same', 'a locked log holds up no other of its bundle');
is($server->sql($unplaced), 1, 'its own changes stay behind');
$locker->quit;
$server->check('and count once when it is free');

$server->sql(q{SELECT weir_internal.arm('sequence-before-commit', 'error')});
$server->sql($write) for 1 .. 2;
is($server->sql($unplaced), 2, 'each transaction has stored one row');
$server->run(qw(pg_dump -f bundles.sql));
$server->sql(q{DROP TABLE spared; SELECT weir_internal.disarm('sequence-before-commit')});
$server->check('a bundle outlives one of its logs');
is($server->sql($unplaced), 0, 'and nothing of it is left');

$server->sql('CREATE DATABASE restored TEMPLATE template0');
my $restored = $server->with(database => 'restored');
$restored->sql('\i ' . $server->dir . '/bundles.sql');
$restored->sql($write);
$restored->check('bundles are restored');
is($restored->sql('SELECT count(*) FROM spared'), 4, 'with all their parts');

done_testing();
