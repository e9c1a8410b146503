# A view or source does not start halfway through a script that restores it.
use strict;
use warnings;

use Test::More;
use Weir::Server;

my $server = Weir::Server->new;
my $triggers = q{SELECT count(*), count(*) FILTER (WHERE tgenabled = 'A') FROM pg_trigger
                 WHERE tgrelid = 'orders'::regclass};

# Runs a script up to the statement that matches, and returns the session and the rest.
sub run_until
{
	my ($name, $script, $pattern) = @_;

	$server->sql("CREATE DATABASE $name TEMPLATE template0");
	my $copy = $server->with(database => $name);
	my $session = $copy->session;
	my ($first, $rest) = $script =~ /\A(.*?)^($pattern.*)\z/ms or BAIL_OUT("no $pattern in dump");

	$session->sql($first);
	return ($copy, $session, $rest);
}

sub dump_with
{
	my (@options) = @_;

	return $server->run('pg_dump', @options) =~ s/^\\(?:un)?restrict .*//mgr;
}

# The dump has triggers in the order of their names, so guards come before the last ones.
$server->sql(
	q{CREATE TABLE orders (id int);
	  CREATE TABLE outbox (id int);
	  CREATE STREAM events (id int);
	  CALL oracle.view('counted', 'SELECT count(*) FROM orders');
	  CALL oracle.view('forwarded', 'SELECT id FROM events', 'sink = outbox');
	  CREATE FUNCTION negate() RETURNS trigger LANGUAGE plpgsql
	    AS 'BEGIN NEW.id := -NEW.id; RETURN NEW; END';
	  CREATE TRIGGER zz BEFORE INSERT ON outbox FOR EACH ROW EXECUTE FUNCTION negate();
	  CREATE TABLE inbox (id int);
	  CREATE STREAM polled (id int);
	  CREATE TRIGGER zz BEFORE INSERT ON polled FOR EACH ROW EXECUTE FUNCTION negate();
	  SELECT weir.flush()});
my $schema = dump_with('--schema-only');

# The session's other settings end its lease, as a long pause would.
for my $case ([ before_create => 'CREATE TRIGGER weir_truncate' ],
	[ before_enable => 'ALTER TABLE public.orders ENABLE ALWAYS TRIGGER weir_truncate' ])
{
	my ($name, $pattern) = @$case;
	my ($copy, $session, $rest) = run_until($name, $schema, $pattern);

	$session->sql('RESET search_path');
	$copy->await('TABLE counted', 0);
	$session->sql($rest);
	is($copy->sql($triggers), '2|2', "$name: a view that starts early leaves no stray trigger");
	$copy->sql(q{INSERT INTO orders VALUES (1); CALL oracle.send('events', 'VALUES (1)')});
	$copy->check("$name: and works");
	$session->quit;
}

# This dump is taken while the view has an event to read, and a source a row.
my $blocker = $server->session;
$blocker->sql('BEGIN; LOCK outbox IN EXCLUSIVE MODE');
$server->sql(q{CALL oracle.send('events', 'VALUES (7)')});
$server->sql(q{SELECT weir.poll('polled', 'inbox', 'id', '1 hour'); SELECT weir.flush('polled')});
$server->sql('INSERT INTO inbox VALUES (8)');
my $whole = dump_with();
$blocker->quit;

my ($copy, $session, $rest) = run_until('whole', $whole, 'CREATE TRIGGER zz');
$session->sql('BEGIN; SET lock_timeout = 0');
$copy->await(q{SELECT waiting_for ~ 'restore' FROM weir.views WHERE view = 'forwarded'::regclass});
$session->sql("$rest; COMMIT");
$copy->check('views start even if the session stays');
is($copy->sql('TABLE outbox'), -7, 'but not before the sink has its trigger');
is($copy->sql('TABLE polled'), -8, 'and no source runs before its stream has');
$session->quit;

($copy, $session) = run_until('cut_short', $whole, 'CREATE TRIGGER weir_truncate');
$session->quit;
like(
	$copy->error(q{SELECT weir.flush('counted')}),
	qr/"orders" lacks Weir's triggers/,
	'a restore that is cut short is noticed');
$copy->sql(q{INSERT INTO orders VALUES (1); SELECT weir.rebuild('counted')});
is($copy->sql(q{SELECT verdict FROM oracle.check('counted')}), 'same', 'and a rebuild mends it');

$copy->sql(
	q{SELECT weir.flush(); DELETE FROM weir_internal.logs WHERE relation = 'orders'::regclass});
like(
	$copy->error(q{SELECT weir.flush('counted')}),
	qr/55000.*log .* is missing/,
	'so is a lost log');
like(
	$copy->sql(q{SELECT status, error FROM weir.views WHERE view = 'counted'::regclass}),
	qr/\Aretrying\|.*is missing/,
	'also by weir.views');
$copy->sql(q{INSERT INTO orders VALUES (2); SELECT weir.rebuild('counted')});
$copy->check('a rebuild mends that too');

$session = $copy->session;
$session->sql('INSERT INTO events VALUES (1)');
$copy->sql(q{DELETE FROM weir_internal.logs WHERE relation = 'events'::regclass});
$session->begin('INSERT INTO events VALUES (2)');
like($session->result, qr/log of stream "events" is missing/, 'no writer goes on with a lost log');
$session->quit;

($copy, $session, $rest) = run_until('in_two', $schema, 'CREATE TRIGGER zz');
$session->sql($rest);
$session->quit;
$copy->sql('SELECT weir.flush()');
like(
	$copy->error(dump_with('--data-only', '--table=weir_internal.logs')),
	qr/which a continuous view reads/,
	'a dumped log does not take the place of one that is read');

done_testing();
