# An old snapshot keeps placed batches and old rows of logs and views alive.  Writers skip them.
use strict;
use warnings;

use Test::More;
use Weir::Server;

my $server = Weir::Server->new(synchronous_commit => 'off');
$server->sql(
	q{CREATE STREAM s (t int) WITH (time = 't', disorder = 'error', max_backlog = '1GB');
	  CREATE CONTINUOUS VIEW total AS SELECT count(*) FROM s});
my $old = $server->session;
$old->sql('BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT pg_current_xact_id()');
$server->sql(join q{}, map { "INSERT INTO s VALUES ($_); SELECT weir.flush();\n" } 1 .. 500);

my $read = $server->sql(
	q{BEGIN;
	  INSERT INTO s VALUES (501);
	  SELECT sum(pg_stat_get_xact_tuples_returned(oid)) FROM pg_class
	  WHERE relnamespace = 'weir_internal'::regnamespace;
	  COMMIT});
cmp_ok($read, '<', 100, "a new connection's first write reads few index entries");
like($server->error('INSERT INTO s VALUES (500)'), qr/22000/, 'and still knows the watermark');

$old->sql('INSERT INTO s VALUES (600); COMMIT');
like($server->error('INSERT INTO s VALUES (599)'),
	qr/22000/, "also from an old transaction's event");
$server->sql('SELECT weir.flush()');
is($server->sql('TABLE total'), 502, 'all events count');

# Workers remember where those rows were.  Clearing the old versions away moves them.
my $count = 502;
for my $command ('VACUUM', 'VACUUM FULL')
{
	$server->sql("$command weir_internal.logs, weir_internal.progress, weir_internal.cuts");
	$server->sql("INSERT INTO s VALUES (700); SELECT weir.flush();\n" x 50);
	is($server->sql('TABLE total'), $count += 50, "and so they do after $command");
}
done_testing();
