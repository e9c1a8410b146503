# The migrations in examples/migrations.
#
# Packages: python3-venv
use strict;
use warnings;

use IPC::Run ();
use Test::More;
use Weir::Python qw(python_environment);
use Weir::Server;

my $bin = python_environment('alembic==1.20.1', 'sqlalchemy==2.1.10', 'psycopg[binary]==3.*');
my $server = Weir::Server->new;

# Returns '', or what Alembic said if it failed.
sub alembic
{
	my (@arguments) = @_;
	my $said = '';

	local @ENV{qw(PGHOST PGUSER PGDATABASE)} = ($server->dir, 'postgres', 'postgres');
	my $ok = IPC::Run::run([ "$bin/alembic", qw(-c examples/migrations/alembic.ini), @arguments ],
		\undef, '>&', \$said);
	return $ok ? '' : "failed: $said";
}

is(alembic(qw(upgrade totals)) . alembic(qw(downgrade base)), '', 'up and down');
is($server->sql(q{SELECT to_regclass('sales'), count(*) FROM weir.views}), '|0', 'nothing is left');

is(alembic(qw(upgrade totals)), '', 'up again');
$server->sql(
	q{ALTER STREAM sales SET (retention = '1 second');
	  INSERT INTO sales VALUES (1, 10), (2, 5), (1, 20)});
$server->await('SELECT NOT EXISTS (TABLE sales)');
is(alembic(qw(upgrade head)), '', 'a new column');
is($server->sql('SELECT FROM weir.flush(); TABLE totals ORDER BY shop'),
	"1|2|30|15\n2|1|5|5", 'covers events that are gone');

$server->sql(
	q{CREATE STREAM calls (at timestamptz) WITH (time = 'at');
	  CREATE CONTINUOUS VIEW busy WITH (partition_by = '1 day') AS
	    SELECT date_trunc('hour', at), count(*) FROM calls GROUP BY 1;
	  INSERT INTO calls VALUES ('2025-05-05 09:00Z');
	  SELECT weir.flush()});
is(alembic('check'), '', 'autogenerate leaves views and their partitions alone');
$server->sql('CREATE TABLE stray ()');
like(alembic('check'), qr/remove_table.*stray/, 'but sees other tables');

done_testing();
