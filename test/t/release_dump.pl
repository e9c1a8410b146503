# A dump that the release wrote in mid-work restores, and its views carry on.
use strict;
use warnings;

use Test::More;
use Weir::Manual qw(read_file);
use Weir::Server;
use Weir::Upgrade qw(write_lines carries_on);

my $server = Weir::Server->new;

$server->sql('DROP SCHEMA oracle, twin CASCADE; DROP EXTENSION weir');
write_lines($server, 270);
$server->run(qw(pg_restore --exit-on-error -d postgres),
	$server->append('dump', read_file('test/release/weir.dump')));
carries_on($server);

done_testing();
