# The tests of test/extra/console.pl, in Firefox.
#
# Packages: firefox-esr
use strict;
use warnings;

local $ENV{WEIR_TEST_FIREFOX} = 1;
defined do './test/extra/console.pl' or die "console.pl: ${\ ($@ || $!)}\n";
