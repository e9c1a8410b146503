# The test scripts count what was skipped apart from what passed.
use strict;
use warnings;

use File::Temp ();
use IPC::Run ();
use Test::More;

sub totals_of
{
	my ($body) = @_;
	my $test = File::Temp->new(SUFFIX => '.pl');
	my $script = '. test/lib/report.sh; report name run_tap "$0"; report_totals';

	print {$test} "use Test::More; $body; done_testing();";
	$test->flush;
	IPC::Run::run([ 'bash', '-euo', 'pipefail', '-c', $script, $test->filename ], '>', \my $out);
	return $out =~ /(.*)\n\z/ ? $1 : '';
}

my %totals = (
	'pass' => '1 passed, 0 failed',
	'pass; fail' => '0 passed, 1 failed',
	'exit 77' => '0 passed, 1 failed',
	'plan skip_all => "no"' => '0 passed, 0 failed, 1 skipped',
	'SKIP: { skip "no", 3 }' => '0 passed, 0 failed, 1 skipped',
	'pass; SKIP: { skip "no", 3 } SKIP: { skip "nor", 1 }' => '1 passed, 0 failed, 2 skipped',
	'fail; SKIP: { skip "no", 1 }' => '0 passed, 1 failed, 1 skipped');
is(totals_of($_), $totals{$_}, $_) for sort keys %totals;

done_testing();
