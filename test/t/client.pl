# The manual's client, which takes a snapshot of a view and follows its changes, misses and repeats
# none: under load, across disconnects and a crash, and when old changes are deleted.
use strict;
use warnings;

use Test::More;
use Weir::Manual qw(example examples read_file);
use Weir::Server;

my $server = Weir::Server->new;
my (%copy, $place);

sub take_snapshot
{
	%copy = ();
	for my $line (split /\n/, $server->sql(example('docs/guide/outputs.md', 'client-snapshot')))
	{
		($place, my $row) = split /\|/, $line, 2;
		$copy{$row}++ if $row ne '|';
	}
	return;
}

# On a new connection each time.  Returns whether it could go on from where it was.
sub follow
{
	my ($first, @changes) =
	  split /\n/, $server->sql(example('docs/guide/outputs.md', 'client-changes', last => $place));

	return 0 if ($first =~ s/\|.*//r) != $place;
	for my $change (@changes)
	{
		($place, my $row, my $weight) = $change =~ /^(\d+)\|(.*)\|(-?1)$/;
		delete $copy{$row} unless $copy{$row} += $weight;
	}
	return 1;
}

# Each transaction votes once for each of three choices.
sub copy_is_whole
{
	my %counts = map { s/.*\|//r => 1 } keys %copy;

	return keys %copy == 3 && keys %counts == 1 && !grep { $_ != 1 } values %copy;
}

sub copy_is_current
{
	my ($name) = @_;

	$server->sql('SELECT weir.flush()');
	follow();
	return is(join("\n", sort keys %copy), $server->sql('TABLE tally ORDER BY 1'), $name);
}

$server->sql(example('docs/guide/outputs.md', 'client-setup'));
$server->sql(
	q{
	CREATE TABLE enough ();
	CREATE PROCEDURE vote() LANGUAGE plpgsql AS $$ BEGIN LOOP
		INSERT INTO votes VALUES ('a'); INSERT INTO votes VALUES ('b'), ('c'); COMMIT;
		EXIT WHEN EXISTS (SELECT FROM enough);
	END LOOP; END $$});
take_snapshot();
is_deeply(\%copy, {}, 'an empty view has a place too');

my $writer = $server->session;
$writer->begin('CALL vote()');
$server->await('SELECT count(*) = 3 FROM tally');
my $whole = 0;
for my $turn (1 .. 20)
{
	take_snapshot() if $turn % 5 == 0;
	$server->await("SELECT max(n) > $place FROM tally_changes");
	$whole += follow() && copy_is_whole();
}
is($whole, 20, 'under load, every copy is a state of the view');

$server->restart('immediate');
$writer->quit;
ok(follow() && copy_is_whole(), 'a crash takes back nothing that it has read');
$server->sql('INSERT INTO enough DEFAULT VALUES; CALL vote()');
copy_is_current('and it ends with the rows of the view');

$server->sql('CALL vote(); SELECT weir.flush()');
$server->sql('DELETE FROM tally_changes WHERE n < (SELECT max(n) FROM tally_changes)');
ok(!follow(), 'it notices changes that were deleted unseen');
take_snapshot();
$server->sql('CALL vote()');
copy_is_current('and goes on from a new snapshot');

my $PAGE = 'docs/guide/outputs.md';
my ($peaks) = grep { $_->{sql} =~ /VIEW peaks/ } examples($PAGE);
my $listener = $server->session;

$server->sql($peaks->{sql} . q{ALTER TABLE peaks SET (notify = 'peaks')});
$listener->sql('LISTEN peaks');
$server->sql(q{INSERT INTO readings VALUES ('a', 9); SELECT weir.flush()});
is( ($listener->sql('SELECT') =~ /payload "(.*)" received/)[0],
	(read_file($PAGE) =~ /^```json\n(.*)$/m)[0],
	'a notification is as the manual shows it');

done_testing();
