# Weir beside extensions that hook the executor and utility statements, in both orders of loading.
# make test-all runs all other tests so as well.
#
# Packages: postgresql-15-pgaudit
use strict;
use warnings;

use Test::More;
use Weir::Server;

my $server = Weir::Server->new;
my @others = qw(pgaudit pg_stat_statements auto_explain);
plan skip_all => 'this PostgreSQL lacks pgaudit or pg_stat_statements'
  if $server->sql(
	q{SELECT count(*) FROM pg_available_extensions WHERE name IN ('pgaudit', 'pg_stat_statements')})
  != 2;
$server->sql('CREATE ROLE stranger LOGIN');

for my $libraries ("@others weir", "weir @others")
{
	for my $rows (qw(off on))
	{
		my $round = "$libraries, log_rows $rows";

		$server->configure(
			shared_preload_libraries => $libraries =~ tr/ /,/r,
			'pgaudit.log' => 'all',
			'pgaudit.log_relation' => 'on',
			'pgaudit.log_rows' => $rows,
			'pg_stat_statements.track' => 'all',
			'auto_explain.log_min_duration' => 0,
			'auto_explain.log_analyze' => $rows,
			'auto_explain.log_nested_statements' => 'on');
		$server->restart;
		my $seen = length $server->server_log;

		$server->sql(<<~'SQL');
			CREATE EXTENSION IF NOT EXISTS pgaudit;
			BEGIN;
			CREATE STREAM sales (shop int, amount int);
			CREATE TABLE shops AS SELECT i AS shop, 'shop ' || i AS name FROM generate_series(1, 3) i;
			CREATE TABLE outbox (amount int);
			CREATE CONTINUOUS VIEW sent WITH (sink = 'outbox') AS SELECT amount FROM sales;
			CREATE OR REPLACE CONTINUOUS VIEW sent WITH (sink = 'outbox') AS SELECT amount, shop FROM sales;
			COMMIT;
			CREATE CONTINUOUS VIEW takings AS
				SELECT name, sum(amount), (SELECT count(*) FROM shops) FROM sales JOIN shops USING (shop) GROUP BY 1;
			CREATE CONTINUOUS VIEW ranked AS
				SELECT max(rank) FROM (SELECT percent_rank() OVER (ORDER BY shop) AS rank FROM shops) r;
			COPY sales FROM STDIN (FORMAT csv);
			1,10
			1,5
			\.
			SELECT weir.flush();
			SQL
		is( $server->sql('TABLE takings; TABLE ranked; SELECT sum(amount) FROM outbox'),
			"shop 1|15|3\n1\n15",
			"$round: views are right");
		like($server->with(user => 'stranger')->error('COPY sales FROM STDIN'),
			qr/42501/, "$round: privileges are checked");

		my $session = $server->session;
		$session->begin('CREATE STREAM sales (again int)');
		like($session->result, qr/42P07/, "$round: a keyword statement fails");
		is($session->sql('CREATE STREAM other (n int); DROP STREAM other; SELECT 1'),
			1, "$round: and leaves nothing behind for the next");
		$session->quit;

		my $log = substr $server->server_log, $seen;
		like($log, qr/AUDIT: .*INSERT,FOREIGN TABLE,public.sales,"?COPY/,
			"$round: COPY is audited");
		like(
			$log,
			qr/AUDIT: .*READ,SELECT,FOREIGN TABLE,public.sales,continuous view public.takings/,
			"$round: so is what a step reads");
		$server->sql('SET client_min_messages = warning; DROP STREAM sales CASCADE;'
			  . 'DROP TABLE shops, outbox CASCADE');
	}
}

done_testing();
