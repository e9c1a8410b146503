# Logical replication between two servers that both have Weir and the same views.
use strict;
use warnings;

use Test::More;
use Weir::Server;

my $publisher = Weir::Server->new(wal_level => 'logical');
my $subscriber = Weir::Server->new(wal_retrieve_retry_interval => '100ms');
my $source = $publisher->connstr;

sub messages
{
	my ($server, $sql) = @_;
	my $session = $server->session;
	my $messages = $session->sql($sql);

	$session->quit;
	return $messages;
}

sub await_copy
{
	$subscriber->await(q{SELECT bool_and(srsubstate = 'r') FROM pg_subscription_rel});
	return;
}

my $last_order = 0;

# Once this order has arrived, so has all that the publisher did before.
sub order
{
	$last_order++;
	$publisher->sql("SELECT weir.flush(); INSERT INTO orders VALUES ($last_order)");
	$subscriber->await('SELECT max(id) FROM orders', $last_order);
	return;
}

sub results
{
	return $subscriber->sql(
		'DO $$BEGIN PERFORM weir.flush(); END$$; SELECT * FROM of_orders, of_events, mine');
}

$_->sql(
	q{SET client_min_messages = warning;
	  DROP SCHEMA oracle, twin CASCADE;
	  CREATE TABLE orders (id int PRIMARY KEY);
	  CREATE TABLE outbox (k int);
	  CREATE STREAM events (k int);
	  CREATE CONTINUOUS VIEW of_orders AS SELECT count(*) AS orders FROM orders;
	  CREATE CONTINUOUS VIEW of_events AS SELECT sum(k) FROM events;
	  CREATE CONTINUOUS VIEW large WITH (sink = outbox) AS SELECT k FROM events WHERE k > 1000}
) for $publisher, $subscriber;
$publisher->sql('CREATE TABLE mine AS SELECT 77::bigint AS n; INSERT INTO events VALUES (100)');
$subscriber->sql(
	'CREATE CONTINUOUS VIEW mine AS SELECT count(*) AS n FROM events; INSERT INTO events VALUES (1)'
);

my $warning = qr/WARNING.*does not carry over the events of streams/;
like(messages($publisher, "CREATE PUBLICATION p FOR $_; DROP PUBLICATION p"),
	$warning, "FOR $_ warns")
  for 'ALL TABLES', 'TABLES IN SCHEMA weir_internal', 'TABLE weir_internal.logs';
is(messages($publisher, 'CREATE PUBLICATION p FOR TABLES IN SCHEMA public'),
	'', 'another schema does not');
like(messages($publisher, 'ALTER PUBLICATION p ADD TABLES IN SCHEMA weir_internal'),
	$warning, 'ALTER PUBLICATION warns');
$publisher->sql('CREATE DATABASE later TEMPLATE template0');
like(
	messages(
		$publisher->with(database => 'later'),
		'CREATE PUBLICATION p FOR ALL TABLES; CREATE EXTENSION weir'),
	$warning,
	'and so does CREATE EXTENSION');

$publisher->sql('CREATE PUBLICATION everything FOR ALL TABLES');
my $said = messages($subscriber,
	"CREATE SUBSCRIPTION feed CONNECTION \$\$$source\$\$ PUBLICATION everything WITH (two_phase)");
like($said, qr/ignores the published rows of continuous view "mine"/, 'ignored views are named');
like($said, qr/"outbox" is also the sink/, 'and so is a sink that would get rows twice');
await_copy;
order;
is(results, '1|1|1', 'the first copy leaves logs, state and views alone');

$publisher->sql(
	'INSERT INTO events VALUES (200); INSERT INTO mine VALUES (1); TRUNCATE mine, weir_internal.rejects'
);
order;
$subscriber->sql('INSERT INTO events VALUES (2)');
is(results, '2|3|2', 'so do changes and TRUNCATE');

# A table that becomes a view while it is subscribed, as when the rest of a schema is loaded late.
$publisher->sql('CREATE TABLE late (n bigint)');
$subscriber->sql(
	'CREATE CONTINUOUS VIEW late AS SELECT count(*) AS n FROM orders WHERE id < 0 GROUP BY id');
my $guard = $subscriber->sql(
	q{SELECT pg_get_triggerdef(oid) FROM pg_trigger WHERE tgrelid = 'late'::regclass});
$subscriber->sql('SET check_function_bodies = off; DROP TRIGGER weir_guard ON late');

$subscriber->await('SELECT subtwophasestate FROM pg_subscription', 'e');
$publisher->sql(q{BEGIN; INSERT INTO orders VALUES (-1); PREPARE TRANSACTION 'slow'});
$subscriber->await('SELECT count(*) FROM pg_prepared_xacts', 1);
$subscriber->restart;
is(results, '2|3|2', 'a prepared transaction does not count');
$subscriber->await(
	q{SELECT bool_and(state = 'idle') FROM pg_stat_activity WHERE backend_type = 'weir worker'});
$publisher->sql(q{COMMIT PREPARED 'slow'});
$subscriber->await('TABLE of_orders', 3);
pass('its commit wakes the view');

$subscriber->sql('DELETE FROM orders WHERE id < 0; DROP SUBSCRIPTION feed');
$subscriber->sql(
	"CREATE SUBSCRIPTION feed CONNECTION \$\$$source\$\$ PUBLICATION everything WITH (copy_data = off);
	 ALTER SUBSCRIPTION feed REFRESH PUBLICATION");
$publisher->sql('BEGIN; INSERT INTO late VALUES (5); TRUNCATE late; COMMIT');
order;
$subscriber->sql($guard);
$publisher->sql('INSERT INTO late VALUES (6); INSERT INTO events VALUES (300)');
order;
is(results, '4|3|2', 'REFRESH PUBLICATION brings no table of Weir back');
is($subscriber->sql('TABLE late'), '', 'a table that becomes a view leaves the subscription');

done_testing();
