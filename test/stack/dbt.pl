# The package in dbt/, run by dbt-postgres as a role without special rights.
#
# Packages: python3-venv
use strict;
use warnings;

use Carp qw(croak);
use Cwd qw(getcwd);
use File::Path qw(make_path);
use File::Temp qw(tempdir);
use IPC::Run ();
use Test::More;
use Weir::Manual qw(example);
use Weir::Python qw(python_environment);
use Weir::Server;

my $bin = python_environment(qw(dbt-core==1.11.17 dbt-postgres==1.11.0));
my $server = Weir::Server->new;
my $analyst = $server->with(user => 'analyst');
my $project = tempdir(CLEANUP => 1);

sub write_file
{
	my ($name, $text) = @_;

	open my $file, '>', "$project/$name" or croak "cannot write $name: $!";
	print {$file} $text;
	close $file or croak "cannot write $name: $!";
	return;
}

sub model
{
	my ($name, $query, $config) = @_;

	$config //= q{materialized='continuous_view'};
	return write_file("models/$name.sql", "{{ config($config) }}\n$query\n");
}

# Returns '', or what dbt said if it failed.
sub dbt
{
	my (@arguments) = @_;
	my $said = '';

	local @ENV{qw(DBT_PROFILES_DIR DBT_SEND_ANONYMOUS_USAGE_STATS)} = ($project, 'false');
	my $ok = IPC::Run::run([ "$bin/dbt", '--no-use-colors', @arguments ],
		\undef, '>&', \$said, init => sub { chdir $project });
	return $ok ? '' : "failed: $said";
}

# Afterwards the views are the only copy of the events.
sub sell
{
	my ($sales) = @_;

	$analyst->sql("INSERT INTO sales VALUES $sales; SELECT weir.flush('totals')");
	$analyst->await('SELECT NOT EXISTS (TABLE sales)');
	return;
}

sub rows { my ($view) = @_; return $analyst->sql("TABLE $view ORDER BY 1") }

$server->sql(
	q{CREATE ROLE analyst LOGIN; CREATE ROLE reader;
	  GRANT CREATE ON SCHEMA public TO analyst});
$analyst->sql(
	q{CREATE STREAM sales (at timestamptz, shop int, amount int) WITH (time = 'at');
	  INSERT INTO sales VALUES ('2025-05-05 09:00Z', 1, 30), ('2025-05-05 09:00Z', 2, 12)});

make_path("$project/models");
write_file('dbt_project.yml', "{name: shop, profile: shop}\n");
write_file('packages.yml', "packages: [{local: '${\ getcwd()}/dbt'}]\n");
write_file('profiles.yml', <<"END");
shop:
  target: test
  outputs:
    test: {type: postgres, host: '${\ $server->dir}', port: 5432, user: analyst, password: '',
           dbname: postgres, schema: public, threads: 2}
END
write_file('models/schema.yml', <<'END');
sources: [{name: shop, schema: public, tables: [{name: sales}]}]
models:
  - name: totals
    description: It's the sum
    config: {grants: {select: [reader]}, persist_docs: {relation: true}}
END
write_file('models/hourly.sql', example('docs/guide/dbt.md', 'model'));

my $totals = q{select shop, count(*), sum(amount) %s from {{ ref('paid') }} group by 1};
my $paid = q{select * from {{ source('shop', 'sales') }} where amount > 0};
model(paid => $paid, q{materialized='ephemeral'});
model(totals => sprintf $totals, '');
model(overall => q{select sum(sum) from {{ ref('totals') }}});
model(report => q{select shop, sum from {{ ref('totals') }}}, q{materialized='table'});

# Each hook notes how many rows the view has by then, or that it is not there.
$analyst->sql(
	q{CREATE TABLE hooks (n serial, hook text, seen bigint);
	  CREATE PROCEDURE note(hook text) LANGUAGE plpgsql AS $$ BEGIN
		INSERT INTO hooks (hook, seen) SELECT hook, count(*) FROM hooked;
	  EXCEPTION WHEN undefined_table THEN INSERT INTO hooks (hook) VALUES (hook);
	  END $$});
model(
	hooked =>
	  q{select date_trunc('day', at) as day, count(*) from {{ source('shop', 'sales') }} group by 1},
	q{materialized='continuous_view', sql_header="set local timezone = 'Asia/Tokyo';",
	  pre_hook=[before_begin("call note('outside')"), "call note('before')"],
	  post_hook=["call note('after')", after_commit("call note('committed')")]});

my $names = q{select 1 as id, 'a'::varchar(%d) as name, 'b'::varchar(%d) as remark};
my $incremental = q{materialized='incremental', unique_key='id'};
model(names => sprintf($names, 5, 5), $incremental);
model(named => q{select name, count(*) from {{ ref('names') }} group by 1});

is(dbt('deps') . dbt('run'), '', 'the first run');
is(rows('report'), "1|30\n2|12", 'a table that reads a view finds it filled');
is($analyst->sql(q{SELECT options->>'keep' FROM weir.views WHERE view = 'hourly'::regclass}),
	'30 days', 'options');
is( $analyst->sql(
		q{SELECT has_table_privilege('reader', 'totals', 'SELECT'), obj_description('totals'::regclass)}
	),
	"t|It's the sum",
	'grants and descriptions');
is( $analyst->sql('SELECT hook, seen FROM hooks ORDER BY n'),
	"outside|\nbefore|\nafter|0\ncommitted|1",
	'hooks run in their order, and the last finds the view filled');
is(rows('hooked'), '2025-05-04 15:00:00+00|2', 'sql_header applies to the view');

$analyst->sql(q{ALTER STREAM sales SET (retention = '1 second')});
sell(q{('2025-05-05 09:10Z', 1, 10)});
my $indexes =
  q{SELECT indexrelid FROM pg_index WHERE indrelid = 'hourly'::regclass AND indisunique};
my $index = $analyst->sql($indexes);
is(dbt('run'), '', 'a second run');
sell(q{('2025-05-05 09:20Z', 2, 2)});
is(rows('totals'), "1|2|40\n2|2|14", 'keeps the state');
is($analyst->sql($indexes), $index || 'an index', 'and the index');

model(totals => sprintf $totals, ', sum(amount) / count(*) as mean');
model(names => sprintf($names, 5, 9), $incremental);
is(dbt('run'), '', 'a changed model, and a wider column that no view reads');
my $history = "1|2|40|20\n2|2|14|7";
is(rows('totals'), $history, 'is exact for events that are gone');

model(
	totals => sprintf $totals =~ s/group by/where shop = 1 group by/r,
	', sum(amount) / count(*) as mean');
model(misplaced => $paid, q{materialized='continuous_view', keep='1 day'});
model(forced => $paid, q{materialized='continuous_view', meta={'weir': {'force': true}}});
model(copy => $paid, q{materialized='table'});
model(fragile => q{select count(*) from {{ ref('copy') }}});
model(names => sprintf($names, 9, 9), $incremental);
my $said = dbt('run');
like($said, qr/Retyping names.name would drop continuous view public.named/, 'a wider column');
like(
	$said,
	qr/Database Error in model totals.*With "force"/s,
	'a change that would lose rows fails');
like($said, qr/"keep" is not a config/, 'an option in the wrong place');
like($said, qr/Option "force" is not for models/, 'force');
like($said, qr/cannot read copy, which is materialized as table/, 'an input that dbt would drop');
unlink map { "$project/models/$_.sql" } qw(misplaced forced fragile);

like(dbt(qw(run --empty -s totals)), qr/cannot be run with --empty/, '--empty');

$analyst->sql('CREATE CONTINUOUS VIEW by_hand AS SELECT count(*) FROM copy');
model(overall => 'select 1 as sum', q{materialized='view'});
model(names => sprintf($names, 9, 9), "$incremental, on_schema_change='sync_all_columns'");
like(
	dbt('run'),
	qr/Rebuilding copy .*by_hand.*Rebuilding names .*Rebuilding overall would drop/s,
	'other materializations');
model(names => sprintf($names, 9, 9), $incremental);

model(totals => q{select sum(amount), shop from {{ ref('paid') }} group by 2});
model(
	overall => q{select sum(sum) from {{ ref('totals') }}},
	q{materialized='continuous_view', full_refresh=false});
like(
	dbt(qw(run --full-refresh -s totals)),
	qr/Rebuilding totals would drop continuous view public.overall/,
	'full_refresh=false protects a view from the refresh of its input');
is( join(' ', map { rows($_) } qw(totals overall named)),
	"$history 54 a|1",
	'none of these lost anything');
unlink "$project/models/copy.sql";

# A new first column takes a drop, which takes "overall" along.  "hourly" is replaced in place.
$analyst->sql(
	q{ALTER STREAM sales SET (retention = '1 hour');
	  INSERT INTO sales VALUES ('2025-05-05 09:30Z', 1, 7)});
model(overall => q{select sum(sum) from {{ ref('totals') }}});
model(report => q{select shop, sum from {{ ref('totals') }}});
is(dbt(qw(run --full-refresh)), '', '--full-refresh');
is($analyst->sql('SELECT * FROM totals, overall, report, (SELECT sum(amount) FROM hourly) h'),
	'7|1|7|1|7|7', 'starts from the retained events');
is(rows('named'), 'a|1', 'also over a table that was made again');
is($analyst->sql($indexes), $index, 'in the same table where it can');

done_testing();
