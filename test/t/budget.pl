# Views share weir.state_memory: an idle one gives up memory when another needs it.
use strict;
use warnings;

use Test::More;
use Weir::Server;

my $server = Weir::Server->new('weir.state_memory' => '64MB');

sub send_keys
{
	my ($stream) = @_;

	$server->sql(
		"CALL oracle.send('$stream', 'SELECT repeat(md5(i::text), 8) FROM generate_series(1, 8000) i');
		SELECT weir.flush()");
	return;
}

my $steps = q{SELECT steps FROM weir_internal.progress WHERE relation = 'early'::regclass};

for my $name (qw(early late))
{
	$server->sql(
		"CREATE STREAM ${name}_keys (key text);
		CALL oracle.view('$name', 'SELECT key, count(*) FROM ${name}_keys GROUP BY key')");
}
$server->sql(q{SELECT weir_internal.arm('state-spill', 'error')});
send_keys('early_keys');
is($server->sql(q{SELECT weir_internal.reached('state-spill')}),
	'f', 'state stays in memory while there is room');
$server->sql(q{SELECT weir_internal.disarm('state-spill')});
my $steps_before = $server->sql($steps);

# Room for not quite one of the two.
my $kb = $server->sql(q{SELECT state_bytes / 1024 FROM weir.views WHERE view = 'early'::regclass});
$server->configure('weir.state_memory' => "${kb}kB");
$server->sql('SELECT pg_reload_conf()');
send_keys('late_keys');
$server->await("SELECT ($steps) > $steps_before");
pass('the idle view saves its state, to give up memory, without an event');

$server->sql(q{SELECT weir.pause('early')});
send_keys('late_keys');
$server->sql(q{SELECT weir.resume('early')});
send_keys('early_keys');
$server->check('both go on counting');

done_testing();
