# What happens to a view's inputs during a rebuild, or between that and the view's first step.
use strict;
use warnings;

use Test::More;
use Weir::Server;

my $server = Weir::Server->new;
$server->sql(
	q{
	CREATE TABLE rents (t int, v int);
	CREATE STREAM tips (t int, v int) WITH (time = t);
	CREATE STREAM fees (t int, v int) WITH (time = t);
	CREATE TABLE fee_log WITH (continuous, keep = 50) AS SELECT t, v FROM fees;
	CREATE TABLE takings WITH (continuous, time = 'rents.t') AS
	  SELECT t / 10 AS ten, sum(v) FROM (TABLE rents UNION ALL TABLE tips UNION ALL TABLE fee_log) u
	   GROUP BY 1});
$server->sql(
	q{
	INSERT INTO rents VALUES (5, 1), (100, 1);
	INSERT INTO tips VALUES (5, 1), (100, 1);
	INSERT INTO fees VALUES (5, 1), (100, 1)});
$server->sql('SELECT weir.flush()');
$server->sql(q{SELECT weir.pause('takings')});
$server->sql(q{SELECT weir.rebuild('takings')});

# Each input gets a row for a window that stays, and one for a window that is computed again.
$server->sql(
	q{
	INSERT INTO rents VALUES (15, 2), (75, 2);
	INSERT INTO tips VALUES (25, 4), (75, 4);
	INSERT INTO fees VALUES (55, 8), (75, 8)});
$server->sql(q{SELECT weir.flush('fee_log')});
$server->restart;
$server->sql(q{SELECT weir.resume('takings')});
$server->sql('SELECT weir.flush()');

is($server->sql('TABLE takings ORDER BY 1'), "0|3\n7|14\n10|3", 'the later windows take them');
is($server->sql(q{SELECT event ->> 'ten', event ->> 'sum' FROM weir.rejects ORDER BY 1}),
	"1|2\n2|4\n5|8", 'the others are rejected, once each');

# The step that is under way has "keep" remove the fee at 100, whose window is still open.
$server->sql(q{SELECT weir.pause('takings')});
$server->sql(q{SELECT weir_internal.arm('step-before-commit', 'wait')});
$server->sql('INSERT INTO fees VALUES (200, 16)');
$server->sql(q{SELECT weir_internal.await('step-before-commit')});
my $rebuild = $server->session;
$rebuild->begin(
	q{
	DO $$ BEGIN PERFORM weir.rebuild('takings');
	EXCEPTION WHEN object_not_in_prerequisite_state THEN CREATE TABLE refused (); END $$});
$server->await(
	q{SELECT count(*) FROM pg_locks WHERE relation = 'fee_log'::regclass AND NOT granted}, 1);
$server->sql(q{SELECT weir_internal.disarm('step-before-commit')});
$rebuild->result;
$rebuild->quit;
$server->sql(q{SELECT weir.resume('takings')});
$server->sql('SELECT weir.flush()');
is($server->sql(q{SELECT to_regclass('refused')}),
	'refused', 'a rebuild sees what its input has just removed');
is($server->sql('SELECT sum FROM takings WHERE ten = 10'), 3, 'and so loses nothing');

done_testing();
