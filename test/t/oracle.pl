# Short runs of the random differential test, always from the same seeds.
# Packages: python3-psycopg
use strict;
use warnings;

use Test::More;

sub status_of
{
	my ($options) = @_;

	return system "/usr/bin/python3 -B test/oracle/main.py $options >&2";
}

is(status_of('--seed 1 --cases 250'), 0, 'random views equal plain SQL');
is(status_of('--seed 300 --cases 30 --depth 2 --wide'), 0, 'so they do with long values on disk');
is(status_of('--seed 1 --cases 80 --consistency'), 0, 'every state is one of whole transactions');
done_testing();
