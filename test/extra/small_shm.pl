# Where /dev/shm is smaller than weir.state_memory, as in a container, state moves to disk.
use strict;
use warnings;

use Test::More;
use Weir::Server;

# The test starts again with a /dev/shm that no other process sees.
if (!$ENV{WEIR_OWN_SHM})
{
	my @private = qw(unshare --mount sh -c);
	my $mount = 'mount -t tmpfs -o size=12m tmpfs /dev/shm';

	system(@private, $mount) == 0
	  or plan skip_all => 'mounting a small file system needs root, and a container that allows it';
	local $ENV{WEIR_OWN_SHM} = 1;
	exec @private, "$mount && exec \"\$@\"", 'sh', $^X, (map { "-I$_" } @INC), $0;
}

my $server = Weir::Server->new(
	'dynamic_shared_memory_type' => 'posix',
	'max_parallel_workers_per_gather' => 0);

sub send_keys
{
	my ($first) = @_;

	$server->sql(
		qq{CALL oracle.send('s', 'SELECT repeat(md5(i::text), 30)
		                          FROM generate_series($first, $first + 14999) i')});
	return;
}

$server->sql(
	q{CREATE STREAM s (key text);
	  CALL oracle.view('keys', 'SELECT md5(key), count(*) FROM s GROUP BY key');
	  CALL oracle.view('kinds', 'SELECT count(DISTINCT key) FROM s')});
send_keys(1);
$server->check('state beyond /dev/shm');
unlike($server->server_log, qr/No space left/, 'no step failed');

$server->restart;
$server->sql('SELECT count(*) FROM weir.views');
$server->run('sh', '-c', '! cat /dev/zero >/dev/shm/ballast');
send_keys(10_000);
$server->check('others have taken all of it');

done_testing();
