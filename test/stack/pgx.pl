# The Go program in examples/pgx.
use strict;
use warnings;

use Cwd qw(getcwd);
use IPC::Run ();
use Test::More;
use Weir::Server;

# Debian 12's Go is too old for pgx.
my $dir = getcwd() . '/build/go';
local $ENV{PATH} = "$dir/conda/bin:$ENV{PATH}";
local @ENV{qw(GOPATH GOCACHE GOFLAGS CGO_ENABLED)} =
  ($dir, "$dir/cache", '-modcacherw -buildvcs=false', 0);
if (system('go version 2>&1 | grep -Eq "go1\.(2[5-9]|[3-9][0-9])"') != 0)
{
	plan skip_all => 'needs Go 1.25, or micromamba to install it'
	  if system('command -v micromamba >/dev/null') != 0;
	system(qw(micromamba create -q -y -c conda-forge -p), "$dir/conda", 'go-nocgo>=1.25') == 0
	  or BAIL_OUT('cannot install Go');
}
system(qw(go -C examples/pgx build -o), "$dir/takings") == 0
  or BAIL_OUT('cannot build the example');

my $server = Weir::Server->new;
local @ENV{qw(PGHOST PGUSER PGDATABASE)} = ($server->dir, 'postgres', 'postgres');

my $said = '';
ok(IPC::Run::run(["$dir/takings"], \undef, '>&', \$said, IPC::Run::timeout(120)), 'pgx runs');
is($said, "1: 30\n2: 5\n", 'a prepared INSERT and a binary COPY reach the view');

done_testing();
