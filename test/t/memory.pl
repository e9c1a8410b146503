# Neither shared memory nor a worker's own grows much past its bound.
use strict;
use warnings;

use List::Util qw(max sum0);
use Test::More;
use Weir::Server;

my $megabyte = 1024 * 1024;

# This kind of shared memory shows as files.
my $server = Weir::Server->new(
	'dynamic_shared_memory_type' => 'mmap',
	'weir.state_memory' => '16MB',
	'shared_buffers' => '8MB');

sub mapped
{
	return sum0 map { -s } glob $server->data . '/pg_dynshmem/*';
}

$server->sql(
	q{CREATE STREAM s (k int, width int);
	  CALL oracle.view('keys', $$SELECT k, length(max(repeat('x', width))) FROM s GROUP BY k$$)});
my $before = mapped();
my $most = 0;
for my $round (0 .. 5)
{
	my ($count, $width) = $round < 3 ? (25_000, 10) : (1500, 1500 * $round);

	$server->sql(
		qq{CALL oracle.send('s', 'SELECT $round * 25000 + i, $width FROM generate_series(1, $count) i');
		   SELECT weir.flush()});
	$most = max($most, mapped() - $before);
}
$server->check('small entries give way to large ones');
cmp_ok($most, '>', 12 * $megabyte, 'most of weir.state_memory is used');
cmp_ok($most, '<', 19 * $megabyte, 'and little more is mapped');

# The peak of a worker's memory, with what it has touched of the shared.
sub peak
{
	return $server->sql(
		q{SELECT max(substring(pg_read_file(format('/proc/%s/status', pid)) FROM 'VmHWM:\s*(\d+)')::bigint)
		         * 1024 FROM pg_stat_activity WHERE backend_type = 'weir worker'});
}

SKIP:
{
	skip 'needs /proc, and a build without sanitizers', 2
	  if !-r '/proc/self/status' || $ENV{WEIR_SANITIZER_REPORTS};

	# Each of these would take 400 MB for one batch.
	$server->sql(
		q{DROP TABLE keys;
		  CREATE STREAM t (k int);
		  CREATE TABLE pages AS SELECT 0 AS n, repeat('x', 100000) AS body;
		  CALL oracle.view('computed', $$SELECT length(max(k || repeat('x', 100000))) FROM t$$);
		  CALL oracle.view('looked_up', $$SELECT length(max(body)) FROM t JOIN pages ON n = k / 9999$$);
		  CALL oracle.send('t', 'SELECT generate_series(1, 4000)')});
	$server->check('small events with large values');
	cmp_ok(peak(), '<', 150 * $megabyte, 'take little memory');
}

done_testing();
