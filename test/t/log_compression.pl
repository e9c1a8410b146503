# Batches of wide events are stored compressed, and read the same wherever they go.
use strict;
use warnings;

use Test::More;
use Weir::Server;

my $server = Weir::Server->new(max_prepared_transactions => 1);
my $has_lz4 = $server->sql(
	q{SELECT 'lz4' = ANY (enumvals) FROM pg_settings WHERE name = 'default_toast_compression'});
my $method = $has_lz4 eq 't' ? 'lz4' : 'none';

sub events
{
	my ($first, $last, $note) = @_;

	return "CALL oracle.send('s', \$\$SELECT i, $note FROM generate_series($first, $last) i\$\$);";
}

# How the batches were stored that a statement wrote.  It is rolled back.
sub stored_as
{
	my ($statement) = @_;

	return $server->sql(
		qq{BEGIN; $statement
		SELECT DISTINCT coalesce(pg_column_compression(data), 'none')
		FROM weir_internal.batches WHERE queue = 0 AND number = txid_current() ORDER BY 1;
		ROLLBACK});
}

sub check_all
{
	my ($copy, $name) = @_;

	$copy->check("views are right $name");
	is($copy->sql(q{SELECT oracle.difference('TABLE s', 'TABLE twin.s')}), '', 'and so is the log');
	return;
}

$server->sql(
	q{CREATE STREAM s (tick int, note text) WITH (time = tick, disorder = 'drop');
	  CALL oracle.view('notes', 'SELECT tick, note FROM s');
	  CALL oracle.view('longest', 'SELECT max(length(note)), count(*) FROM notes')});

my $address = q{'https://example.org/articles/by-number?id=' || i};
is(stored_as(events(1, 1000, $address)), $method, 'repetitive text is compressed');
is(stored_as(events(1, 50, $address)), 'none', 'but not a small batch');
is(stored_as(events(1, 4000, 'i::text')), 'none', 'nor narrow rows');
my $noise = q{encode(sha256(int4send(i)), 'base64')};
is(stored_as(events(1, 1000, $noise)), 'none', 'nor what would hardly shrink');

my $rest = events(1, 1000, $noise) . events(1, 1000, $address) x 15;
is(stored_as($rest), 'none', 'after which the next batches are not tried');
is( stored_as($rest . events(1, 1000, $address)),
	$has_lz4 eq 't' ? "lz4\nnone" : 'none',
	'for a while');

# Several full batches; one that shrinks enough to stay in its row; one that loses a late event.
$server->sql(events(1, 13_000, $address) . events(13_001, 13_001, q{repeat('x', 50000)}));
$server->sql(
	qq{INSERT INTO s SELECT i % 14000, $address FROM generate_series(13002, 14000) i;
	   INSERT INTO twin.s SELECT i, $address FROM generate_series(13002, 13999) i});
check_all($server, 'at first');

$server->sql('BEGIN;' . events(14_000, 15_000, $address) . q{PREPARE TRANSACTION 'wide'});
$server->restart('immediate');
$server->sql(q{COMMIT PREPARED 'wide'});
check_all($server, 'after a crash');

$server->run('pg_dump', '--format=custom', '--file=all.dump',
	$server->sql('SELECT current_database()'));
$server->sql('CREATE DATABASE restored');
$server->run('pg_restore', '--exit-on-error', '--dbname=restored', 'all.dump');
my $restored = $server->with(database => 'restored');
check_all($restored, 'after a restore');
is($restored->sql('SELECT count(pg_column_compression(data)) FROM weir_internal.batches'),
	0, 'a dump needs no LZ4');

$server->configure('weir.compress_log' => 'off');
$server->restart('fast');
is(stored_as(events(15_001, 16_000, $address)), 'none', 'compression can be turned off');

done_testing();
