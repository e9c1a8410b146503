# On a full disk views wait and reject nothing, and they catch up once there is room.
use strict;
use warnings;
use sigtrap qw(die normal-signals);

use Test::More;
use Weir::Server;

my $server = Weir::Server->new('weir.state_memory' => '1MB');
my $disk = $server->dir . '/disk';
my $mounted;

# This runs before the server is stopped, so the unmount is lazy.
END
{
	local $? = $?;
	system 'umount', '--lazy', $disk if $mounted;
}

$server->run('mkdir', $disk);
my $options = sprintf 'size=64m,mode=700,uid=%d', (stat $disk)[4];
$mounted = system('mount', '-t', 'tmpfs', '-o', $options, 'tmpfs', $disk) == 0
  or plan skip_all => 'mounting a small file system needs root, and a container that allows it';

$server->sql("CREATE TABLESPACE small LOCATION '$disk'");
$server->sql(
	q{
	CREATE STREAM sales (id int, item text);
	CALL oracle.view('copied', 'SELECT id, item FROM sales');
	CALL oracle.view('items', 'SELECT item, count(*) FROM sales GROUP BY item', $$on_error = 'stop'$$);
	CALL oracle.view('kinds', 'SELECT count(DISTINCT item) FROM sales');
	CALL oracle.view('chained', 'SELECT count(*), max(item) FROM copied')});
my $sent = 0;

sub sales
{
	my ($count) = @_;
	my $first = $sent + 1;

	$sent += $count // 15_000;
	return "CALL oracle.send('sales',
		'SELECT i, md5((i / 2)::text) FROM generate_series($first, $sent) i');";
}

# The tables move to the small disk, which then has no byte to spare until the work is done.
sub with_full_disk
{
	my ($tables, $work) = @_;

	$server->sql("ALTER TABLE $_ SET TABLESPACE small") for @$tables;
	$server->sql('CHECKPOINT');
	$server->run('sh', '-c', "! cat /dev/zero >'$disk/ballast'");
	$work->();
	unlink "$disk/ballast" or BAIL_OUT("cannot make room: $!");
	$server->check("@$tables: results are right once there is room");
	is($server->sql('SELECT count(*) FROM weir.rejects'), 0, 'and nothing was rejected');
	$server->sql("ALTER TABLE $_ SET TABLESPACE pg_default") for @$tables;
	return;
}

sub views_wait
{
	my $error;

	# A large step may go wholly to the runs, and leave the journal as it is.  Small ones do not.
	for my $count (15_000, (100) x 300)
	{
		$server->sql(sales($count));
		last if $error = $server->error('SELECT weir.flush()');
	}
	like($error, qr/53100/, 'flush says that the disk is full');
	is( $server->sql(
			q{SELECT string_agg(DISTINCT status, ',') FROM weir.views WHERE error ~ 'space'}),
		'retrying',
		'views wait');
	return;
}

$server->sql(sales() . 'SELECT weir.flush()');
with_full_disk(['weir_internal.batches'],
	sub { like($server->error(sales()), qr/53100/, 'a write that cannot be logged fails') });
with_full_disk([$_], \&views_wait) for qw(weir_internal.runs weir_internal.journal);
with_full_disk([qw(copied items)], \&views_wait);

done_testing();
