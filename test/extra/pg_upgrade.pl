# pg_upgrade to a later major: the one that WEIR_NEW_PG_CONFIG names, or else conda-forge's 18.
use strict;
use warnings;

use File::Temp qw(tempdir);
use IPC::Cmd qw(can_run);
use IPC::Run ();
use Test::More;
use Weir::Server;
use Weir::Upgrade qw(install write_lines leave_work_open carries_on);

sub pg_config_from_conda
{
	my $prefix = tempdir(CLEANUP => 1) . '/postgresql';

	plan skip_all => 'set WEIR_NEW_PG_CONFIG, or install micromamba' unless can_run('micromamba');
	IPC::Run::run([ qw(micromamba create -qy -c conda-forge -p), $prefix, 'postgresql=18' ],
		\undef, '>&', \my $output)
	  or plan skip_all => 'micromamba cannot install PostgreSQL 18';
	chmod 0755, $prefix =~ s{/[^/]*$}{}r;
	return "$prefix/bin/pg_config";
}

sub ask
{
	my @command = @_;

	IPC::Run::run(\@command, \undef, \my $answer) or BAIL_OUT("@command failed");
	chomp $answer;
	return $answer;
}

sub major_of
{
	my ($pg_config) = @_;

	return ask($pg_config, '--version') =~ s/^\D+(\d+).*/$1/r;
}

my $major = major_of('pg_config');
plan skip_all => 'there is no later major' if $major >= 18;
local $ENV{PG_CONFIG} = $ENV{WEIR_NEW_PG_CONFIG} // pg_config_from_conda();
plan skip_all => 'WEIR_NEW_PG_CONFIG is no later major' if major_of($ENV{PG_CONFIG}) <= $major;

my $old_bindir = ask(qw(pg_config --bindir));
my $old = Weir::Server->new;
$old->sql(
	q{
	CREATE FOREIGN TABLE beats (t int) SERVER weir OPTIONS (time 't');
	CREATE TABLE parted WITH (continuous, partition_by = 100, keep = 200) AS
	  SELECT t / 10 * 10 AS t, count(*) FROM beats GROUP BY 1;
	CREATE INDEX ON parted (t);
	INSERT INTO beats VALUES (5), (155);
});
$old->sql('SELECT weir.flush()');
leave_work_open($old);

# PostgreSQL 15.20 gives every column an option that 18.6 refuses, with or without Weir.  It
# versions stored composite values, of which there are none here.
$old->sql(
	q{UPDATE pg_attribute SET attoptions = NULL
	  WHERE attrelid >= 16384 AND attoptions::text ~ '^\{pg_attver=\d+\}$'});
$old->stop;

local $ENV{PATH} = install() . ":$ENV{PATH}";
delete local $ENV{WEIR_TEMPLATE};
my $new = Weir::Server->new;
$new->sql('DROP SCHEMA oracle, twin CASCADE; DROP EXTENSION weir');
my $has_checksums = $new->sql('SHOW data_checksums') eq 'on';
$new->stop;
$new->run(qw(pg_checksums -N --disable)) if $has_checksums;

$new->run(qw(pg_upgrade -N -b), $old_bindir, '-d', $old->data, '-D', $new->data);
write_lines($new, 270);
$new->start;
cmp_ok($new->sql('SHOW server_version_num') / 10_000, '>=', $major + 1, 'the later major runs');
carries_on($new);
$new->sql('INSERT INTO beats VALUES (156), (305)');
$new->sql('SELECT weir.flush()');
is( $new->sql('SELECT tableoid::regclass, * FROM parted ORDER BY t'),
	"parted_p100|150|2\nparted_p300|300|1",
	'a partitioned view carries on');
$new->stop;

done_testing();
