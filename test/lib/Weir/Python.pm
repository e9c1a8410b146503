# Python programs from PyPI, for the tests in test/stack/.
package Weir::Python;

use strict;
use warnings;

use Carp qw(croak);
use Cwd qw(getcwd);
use Digest::MD5 qw(md5_hex);
use Exporter qw(import);

our @EXPORT_OK = qw(python_environment);

# Installs the requirements under build/, unless they are there, and returns the programs' directory.
sub python_environment
{
	my (@requirements) = @_;
	my $dir = getcwd() . '/build/venv/' . md5_hex("@requirements");

	system(
		'sh', '-ec', q{
		dir=$1 && shift
		[ ! -f "$dir/complete" ] || exit 0
		python3 -m venv --clear "$dir"
		"$dir/bin/pip" install -q --disable-pip-version-check --no-compile --only-binary :all: "$@"
		touch "$dir/complete"}, '-', $dir, @requirements) == 0
	  or croak "cannot install @requirements";
	return "$dir/bin";
}

1;
