# Workers give way to commands on databases, and ignore settings that would break them.
use strict;
use warnings;

use Test::More;
use Weir::Server;

my $server = Weir::Server->new;
$server->run('mkdir', 'elsewhere');
$server->sql(
	qq{
	CREATE ROLE keeper LOGIN CREATEDB;
	CREATE ROLE stranger LOGIN CREATEDB;
	CREATE TABLESPACE elsewhere OWNER keeper LOCATION '@{[ $server->dir ]}/elsewhere';
	CREATE DATABASE shop OWNER keeper});
my $keeper = $server->with(user => 'keeper');
$server->with(database => 'shop')->sql(
	q{
	CREATE EXTENSION weir;
	CREATE STREAM sales (amount int);
	CREATE CONTINUOUS VIEW total AS SELECT sum(amount) FROM sales});

sub sell
{
	my ($database) = @_;

	return $server->with(database => $database)->sql(
		q{SET default_transaction_read_only = off;
		SET default_transaction_isolation = 'read committed';
		INSERT INTO sales VALUES (1);
		DO $$ BEGIN PERFORM weir.flush(); END $$;
		TABLE total});
}

sub workers_in
{
	my ($database) = @_;

	return $server->sql(
		"SELECT count(*) FROM pg_stat_activity WHERE datname = '$database' AND backend_type ~ 'weir'"
	);
}

is(sell('shop'), 1, 'a database with a worker');
like($server->with(user => 'stranger')->error($_), qr/42501/, "a stranger cannot $_")
  for 'DROP DATABASE shop', 'CREATE DATABASE loot TEMPLATE shop';
cmp_ok(workers_in('shop'), '>', 0, 'and sends no worker away by trying');

$server->with(database => 'shop')->sql(
	q{SELECT weir_internal.arm('step-after-output', 'wait');
	INSERT INTO sales VALUES (10);
	SELECT weir_internal.await('step-after-output')});
$keeper->sql('CREATE DATABASE copy TEMPLATE shop');
$server->with(database => 'copy')->await('TABLE total', 11);
pass('a copy made in the middle of a step carries on by itself');
$server->with(database => 'shop')->sql(q{SELECT weir_internal.disarm('step-after-output')});
is(sell('shop'), 12, 'and so does its template');

$keeper->sql('ALTER DATABASE shop RENAME TO store');
is(sell('store'), 13, 'RENAME');
$keeper->sql(
	q{
	ALTER DATABASE store SET default_transaction_read_only = on;
	ALTER DATABASE store SET default_transaction_isolation = serializable;
	ALTER DATABASE store SET TABLESPACE elsewhere});
is(sell('store'), 14, 'SET TABLESPACE, and defaults that do not suit a worker');

is($keeper->error('DROP DATABASE store WITH (FORCE)'), '', 'DROP with FORCE');
is(sell('copy'), 12, 'the copy does not depend on it');
$server->with(database => 'copy')->sql('DROP EXTENSION weir CASCADE');
$server->await(
	q{SELECT count(*) FROM pg_stat_activity WHERE datname = 'copy' AND backend_type ~ 'weir'}, 0);
$server->with(database => 'copy')->sql(
	q{
	CREATE EXTENSION weir;
	CREATE STREAM sales (amount int);
	CREATE CONTINUOUS VIEW total AS SELECT sum(amount) FROM sales});
is(sell('copy'), 1, 'the extension can be dropped and created again');
is($keeper->error('DROP DATABASE copy'), '', 'DROP');

$server->sql(q{CREATE DATABASE latin; ALTER DATABASE latin SET client_encoding = 'LATIN1'});
is( $server->with(database => 'latin')->sql(
		q{
		CREATE EXTENSION weir;
		CREATE STREAM letters (letter text);
		SELECT FROM weir.listen('letters', 'letters');
		SELECT FROM pg_notify('letters', json_build_object('letter', chr(235))::text);
		SELECT FROM pg_notify('letters', json_build_object('letter', chr(8364))::text);
		SELECT FROM weir.flush();
		SELECT encode(bytes, 'hex') FROM letters, convert_to(letter, 'UTF8') bytes
		ORDER BY 1}),
	"c3ab\ne282ac",
	"the listener ignores the database's client_encoding");

# The view's time zone is at first the worker's own.
my $see = q{INSERT INTO moments VALUES ('2030-01-01 00:00+00'); SELECT FROM weir.flush();};
$server->sql(
	qq{CREATE STREAM moments (at timestamptz);
	   CREATE CONTINUOUS VIEW spelt AS SELECT at::text, count(*) FROM moments GROUP BY 1;
	   $see
	   ALTER SYSTEM SET timezone = 'Pacific/Chatham';
	   SELECT pg_reload_conf()});
$server->await('SHOW timezone', 'Pacific/Chatham');
is($server->sql("$see SELECT count FROM spelt"), 2, "a view keeps its settings over a reload");

my @others = grep { $_ ne 'weir' } split /, /, $server->sql('SHOW shared_preload_libraries');
my ($without, $with) = (join(', ', @others), join(', ', @others, 'weir'));
$server->append('data/postgresql.auto.conf', "shared_preload_libraries = '$without'\n");
$server->restart;
like(
	$server->with(database => 'template1')->error('CREATE EXTENSION weir'),
	qr/55000.*shared_preload_libraries = '$with'/s,
	'without preloading, the error gives the line to add');

done_testing();
