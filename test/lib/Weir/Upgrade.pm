# What the tests of upgrades share: a second installation, and work that is open across the change.
package Weir::Upgrade;

use strict;
use warnings;

use Carp qw(croak);
use Exporter qw(import);
use File::Temp qw(tempdir);
use Test::More;
use Weir::Manual qw(read_file);

our @EXPORT_OK = qw(release install feed write_lines leave_work_open carries_on);

# The commit of the release that the working tree must carry on from.
sub release
{
	return read_file('test/release/commit') =~ s/\s+\z//r;
}

# Runs test/install, for a commit if one is given, and returns the directory of the programs.
sub install
{
	my @commit = @_;

	open my $output, '-|', 'test/install', tempdir(CLEANUP => 1), @commit
	  or croak "cannot run test/install: $!";
	my $bindir = <$output>;
	close $output or croak 'test/install failed';
	chomp $bindir;
	return $bindir;
}

# Brings the file that a source reads, which no dump or pg_upgrade carries, up to that number.
sub write_lines
{
	my ($server, $high) = @_;

	$server->append('lines', '');
	my $have = $server->run(qw(wc -l lines)) =~ s/ .*//r;
	$server->append('lines', join '', map { "$_\n" } $have + 1 .. $high);
	return;
}

# Sends the events after the last ones, up to that number, by every way in.
sub feed
{
	my ($server, $high) = @_;

	write_lines($server, $high);
	$server->sql(
		"SELECT coalesce(max(id), 0) + 1 AS low FROM orders \\gset\nCALL feed(:low, $high)");
	return;
}

# Leaves the views of test/lib/upgrade.sql with open windows, and with state in memory and on disk
# whose events are gone.  Further events are unread, in a source's spool, or yet without a place.
sub leave_work_open
{
	my ($server) = @_;

	write_lines($server, 0);
	$server->sql('\i test/lib/upgrade.sql');
	feed($server, 100);
	$server->sql(
		q{ALTER SYSTEM SET weir.state_memory = '64kB'; SELECT pg_reload_conf(), weir.flush()});
	feed($server, 150);
	$server->sql('SELECT weir.flush()');

	# Release 0.1 has no runs, and moves entries to a table of their own.
	my $on_disk =
	  $server->sql(q{SELECT coalesce(to_regclass('weir_internal.runs'), 'weir_internal.cold')});
	$server->await("SELECT EXISTS (TABLE $on_disk)");
	$server->sql('ALTER SYSTEM RESET weir.state_memory; SELECT pg_reload_conf()');
	feed($server, 200);
	$server->sql('SELECT weir.flush()');
	$server->await('SELECT NOT EXISTS (TABLE sales) AND NOT EXISTS (TABLE prices)');

	$server->sql('SELECT weir.pause(v.view) FROM weir.views v');
	feed($server, 250);
	$server->sql(q{SELECT weir.flush(stream) FROM weir.streams});
	$server->sql(q{SELECT weir_internal.arm('sequence-before-commit', 'wait')});
	feed($server, 270);
	$server->await(
		q{SELECT EXISTS (SELECT FROM weir_internal.source_chunks WHERE data LIKE '%: 270%')});
	return;
}

# Finishes that work.  Halfway, each view is deployed again as weir.definition() prints it.
sub carries_on
{
	my ($server) = @_;
	my $listener = $server->session;

	is($server->sql('SELECT DISTINCT status FROM weir.views'), 'paused', 'views are still paused');
	$listener->sql('LISTEN large');
	$server->sql('SELECT weir.resume(v.view) FROM weir.views v; SELECT weir.flush()');
	feed($server, 350);
	$server->sql(
		q{SELECT weir.flush(); SET client_min_messages = warning;
		  SELECT weir.definition(view) FROM weir.views \gexec});
	feed($server, 400);
	$server->sql(
		q{SELECT weir.advance('sales', '2020-01-01 00:10'), weir.advance('prices', '2020-01-01 00:10'),
		         weir.advance('ticks', 600)});
	$server->check('every view carries on, and each event counts once');
	is($server->sql('SELECT count(*) FROM weir.rejects'), 0, 'nothing is rejected');

	is($server->sql(q{SELECT oracle.difference('TABLE archive', 'TABLE large')}),
		'', 'a sink has each row once');
	is( $server->sql(
			q{SELECT oracle.difference('TABLE sizes',
			    'SELECT size, count FROM history GROUP BY 1, 2 HAVING sum(weight) <> 0')}),
		'',
		'a sink has each change once');
	is( ($listener->sql('SELECT') =~ /"seq": (\d+)/g)[-1],
		$server->sql('SELECT count(*) FROM large'),
		'notifications go on counting');
	$listener->quit;

	$server->sql(q{CALL oracle.view('afresh', 'SELECT size, sum(amount) FROM kept GROUP BY 1')});
	$server->restart('immediate');
	$server->check('the state that was taken over is stored, and a new view reads the old log');
	return;
}

1;
