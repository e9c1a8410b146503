# State that is larger than memory, across restarts, faults and damage.
use strict;
use warnings;

use Test::More;
use Weir::Server;

my $server = Weir::Server->new('weir.state_memory' => '1MB');
my $sent = 0;

sub send_events
{
	my ($count) = @_;
	my $first = $sent + 1;
	$sent += $count;
	$server->sql(
		qq{CALL oracle.send('s', 'SELECT i, md5(oracle.pick(i, 1, 16000)::text)
		                          FROM generate_series($first, $sent) i')});
	return;
}

sub state_of
{
	my ($view) = @_;
	return "(SELECT id FROM weir_internal.progress WHERE relation = '$view'::regclass)";
}

$server->sql(
	q{
	CREATE FOREIGN TABLE s (n int, k text) SERVER weir;
	CALL oracle.view('keys', 'SELECT k, count(*), max(n) FROM s GROUP BY k');
	CALL oracle.view('one_group', 'SELECT count(DISTINCT k) FROM s');
	CALL oracle.view('latest', 'SELECT min(k), max(max) FROM keys WHERE count = 1',
	                 twin => 'SELECT min(k), max(max) FROM twin.keys WHERE count = 1');
});
send_events(30000);
$server->check('state beyond the limit');
for my $view ('keys', 'one_group')
{
	is( $server->sql(
			'SELECT count(*) > 0 FROM weir_internal.runs WHERE state = ' . state_of($view)),
		't',
		"$view has entries on disk");
}

$server->restart('immediate');
send_events(3000);
$server->check('entries on disk survive a crash');

for my $point ('state-spill', 'state-compact')
{
	for my $action ('error', 'die', 'wait')
	{
		# How many events it takes to bring about a merge depends on how they fall into steps.
		$server->sql("SELECT weir_internal.arm('$point', '$action')");
		send_events(6000) while $server->sql("SELECT weir_internal.reached('$point')") eq 'f';
		$server->kill9(
			$server->sql(
				q{SELECT min(pid) FROM pg_stat_activity WHERE backend_type = 'weir worker'})
		) if $action eq 'wait';
		$server->sql("SELECT weir_internal.disarm('$point')");
		$server->sql('SELECT weir.resume(view) FROM weir.views');
		$server->check(($action eq 'wait' ? 'kill -9' : $action) . " at $point");
	}
}

# With room again entries come back, and with less the journal does not fit while it is loaded.
for my $memory ('64MB', '1MB')
{
	$server->configure('weir.state_memory' => $memory);
	$server->restart;
	send_events(12000);
	$server->check("restarted with $memory");
}

# The places of blocks are remembered, and these move them.
for my $rewrite ('VACUUM FULL weir_internal.runs', 'CLUSTER weir_internal.runs USING runs_pkey')
{
	$server->sql($rewrite);
	send_events(1500);
	$server->check("after $rewrite");
}

# Entries on either side of the size at which a row is toasted, as values, keys and items of lists.
sub send_documents
{
	my ($letter) = @_;
	$server->sql(
		qq{CALL oracle.send('documents', \$\$
		       SELECT i, left(noise, 7900 + 2 * i * (1 + i / 200 * 500))
		       FROM generate_series(1, 203) i,
		            (SELECT string_agg(md5('$letter' || j), '') FROM generate_series(1, 7000) j) n (noise)\$\$)}
	);
	return;
}

$server->sql(
	q{
	CREATE FOREIGN TABLE documents (n int, body text) SERVER weir;
	CALL oracle.view('wide_values', 'SELECT n, count(*), md5(max(body)) FROM documents GROUP BY n');
	CALL oracle.view('wide_keys', 'SELECT md5(body), count(*) FROM documents GROUP BY body');
	CALL oracle.view('wide_items', $$SELECT n % 50, md5(string_agg(body, '' ORDER BY body))
	                                 FROM documents GROUP BY 1$$);
});
send_documents('a');
$server->sql('SELECT weir.flush()');
is( $server->sql('SELECT count(DISTINCT state) FROM weir_internal.runs WHERE length(data) > 8200'),
	3, 'wide entries are on disk');
send_documents('a');
$server->check('wide entries come back');
$server->restart('immediate');
send_documents('b');
$server->check('wide entries survive a crash');

# Long values are compressed, here with short and long matches, and some that overlap themselves.
$server->sql(
	q{
	CREATE FOREIGN TABLE notes (n int, body text) SERVER weir;
	CREATE FOREIGN TABLE wanted (n int) SERVER weir;
	CALL oracle.view('found', 'SELECT n, md5(body) FROM notes JOIN wanted USING (n)');
	CALL oracle.send('notes', $$SELECT i % 1500, repeat(left(md5(i::text), 1 + i % 32), 1 + i % 90)
	                            FROM generate_series(1, 9000) i$$);
	SELECT weir.flush();
});
SKIP:
{
	skip 'the server lacks LZ4', 1
	  if $server->sql(q{SELECT count(*) FROM pg_settings WHERE 'lz4' = ANY (enumvals)}) == 0;
	cmp_ok(
		$server->sql(
			'SELECT sum(length(data)) FROM weir_internal.runs WHERE state = ' . state_of('found')),
		'<',
		$server->sql(q{SELECT state_bytes / 2 FROM weir.views WHERE view = 'found'::regclass}),
		'long values are compressed on disk');
}
$server->restart('immediate');
$server->sql(q{CALL oracle.send('wanted', 'SELECT generate_series(0, 1499)')});
$server->check('compressed values come back');

$server->sql(
	q{
	DROP TABLE found, latest, one_group, wide_values, wide_keys, wide_items;
	CREATE FOREIGN TABLE ticks (n int) SERVER weir;
	CALL oracle.view('counter', 'SELECT count(*) FROM ticks');
});
$server->sql(q{CALL oracle.send('ticks', 'VALUES (1)'); SELECT weir.flush('counter');} x 300);
cmp_ok(
	$server->sql('SELECT count(*) FROM weir_internal.journal WHERE state = ' . state_of('counter')),
	'<', 256, 'a journal of many small steps is compacted');

# Where steps end decides how long a row is, so a short one has its last bit flipped.
sub flip_bit
{
	my ($wanted) = @_;
	my $bit = "least($wanted, bit_length(data) - 1)";

	return "set_bit(data, $bit, 1 - get_bit(data, $bit))";
}

my $keys = state_of('keys');
my $first_part = "part = (SELECT min(part) FROM weir_internal.journal WHERE state = $keys)";
my $last_part = "part = (SELECT max(part) FROM weir_internal.journal WHERE state = $keys)";
my $middle_block = "(run, block) = (SELECT run, avg(block)::bigint FROM weir_internal.runs
                                    WHERE state = $keys GROUP BY run ORDER BY count(*) DESC, run LIMIT 1)";
for my $case (
	[ 'journal', $first_part, undef, 'is incomplete' ],
	[ 'journal', $last_part, undef, 'is incomplete' ],
	[ 'runs', 'true', undef, 'is incomplete' ],
	[ 'runs', $middle_block, undef, 'is incomplete' ],
	[ 'journal', $first_part, q{overlay(data PLACING '\x63636363' FROM 1)}, 'has format version' ],
	[ 'journal', $first_part, flip_bit(200), 'is damaged' ],
	[ 'runs', 'true', flip_bit(1800), 'is damaged' ],
	[ 'runs', $middle_block, 'substr(data, 1, 5)', 'is damaged' ])
{
	my ($table, $row, $damage, $message) = @$case;
	my $where = "WHERE state = $keys AND $row";

	$server->sql('SELECT weir.flush()');
	$server->sql(q{SELECT weir.pause('keys')});
	$server->sql("CREATE TABLE saved AS SELECT * FROM weir_internal.$table $where");
	$server->sql(
		$damage
		? "UPDATE weir_internal.$table SET data = $damage $where"
		: "DELETE FROM weir_internal.$table $where");
	$server->restart;
	$server->sql(q{SELECT weir.resume('keys')});
	send_events(1500);
	like($server->error(q{SELECT weir.flush('keys')}), qr/$message/, "$table $message");

	$server->sql(
		qq{
		BEGIN;
		@{[$damage ? "DELETE FROM weir_internal.$table $where;" : '']}
		INSERT INTO weir_internal.$table TABLE saved;
		DROP TABLE saved;
		COMMIT});
	$server->sql(q{SELECT weir.resume('keys')});
}
$server->check('the view goes on once its state is whole');

$server->sql('DROP TABLE keys, counter');
$server->await(
	'SELECT NOT EXISTS (TABLE weir_internal.journal) AND NOT EXISTS (TABLE weir_internal.runs)');
pass('dropped views leave no state');

done_testing();
