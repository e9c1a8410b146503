# A short run of the random differential test, with views that the release began.
# Packages: git python3-psycopg
use strict;
use warnings;

use Test::More;
use Weir::Upgrade qw(release);

plan skip_all => 'building the release takes a git checkout' unless -e '.git';

my $release = release();
my $status =
  system "/usr/bin/python3 -B test/oracle/main.py --from $release --seed 1 --cases 150 >&2";
is($status, 0, 'random views carry on after an upgrade');
done_testing();
