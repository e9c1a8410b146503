# What version 0.1 damaged, or left unsaid in its dumps, is mended or made known.
#
# Packages: git
use strict;
use warnings;

use Test::More;
use Weir::Server;
use Weir::Upgrade qw(install release);

plan skip_all => 'building the release takes a git checkout' unless -e '.git';

my $new_path = $ENV{PATH};
local $ENV{PATH} = install(release()) . ":$new_path";
my $server = Weir::Server->new('weir.state_memory' => '1MB');

sub send_documents
{
	my ($db, $count, $length) = @_;

	$db->sql(
		qq{CALL oracle.send('$_', \$\$SELECT i, repeat('x', $length) FROM generate_series(1, $count) i\$\$)}
	) for qw(kept gone untouched);
	return;
}

sub verdict
{
	my ($db, $view) = @_;

	return eval { $db->sql("SELECT verdict FROM oracle.check('$view')") } // $@;
}

sub restore
{
	my ($dump, $name, $options) = @_;

	$server->sql("CREATE DATABASE $name TEMPLATE template0 $options");
	$server->run('pg_restore', '--exit-on-error', "--dbname=$name", $dump);
	return $server->with(database => $name);
}

# Entries of over 8 kB were lost on disk, and their groups began again.
$server->sql(
	qq{CREATE STREAM $_ (k int, doc text) WITH (retention = '@{[ $_ eq 'kept' ? '1 hour' : 0 ]}');
	   CALL oracle.view('of_$_', 'SELECT k, count(*), md5(max(doc)) FROM $_ GROUP BY k')}
) for qw(kept gone untouched);
$server->sql(
	q{CALL oracle.view('dropped', 'SELECT k, max(doc) FROM kept GROUP BY k');
	  CALL oracle.view('narrow', 'SELECT k, count(*) FROM gone GROUP BY k');
	  CREATE TABLE first (); CREATE STREAM audit (rel regclass) WITH (retention = '0');
	  CALL oracle.view('by_table', 'SELECT rel, count(*) FROM audit GROUP BY 1');
	  CALL oracle.send('audit', $$VALUES ('first')$$)});
send_documents($server, 200, 9000);
$server->sql('SELECT weir.flush(); DROP TABLE dropped');
$server->sql(qq{CALL oracle.send('$_', \$\$SELECT generate_series(1, 100), 'y'\$\$)})
  for qw(kept gone);
like(verdict($server, 'of_kept'), qr/^extra/, 'the release has gone wrong');
$server->sql('SELECT weir.flush()');
$server->await('SELECT NOT EXISTS (TABLE gone) AND NOT EXISTS (TABLE untouched)');
$server->run(qw(pg_dump --format=custom --file=wide.dump));

# Its dumps say nothing of their collation, and of their encoding only by the way.
$server->sql(q{CREATE DATABASE latin TEMPLATE template0 ENCODING 'LATIN1' LOCALE 'C'});
my $latin = $server->with(database => 'latin');
my $words = q{unnest(ARRAY['apple', 'Banana', 'cherry', U&'\00e9clair', 'Zebra'])};
$latin->sql(
	qq{CREATE EXTENSION weir;\n\\i test/oracle.sql
	   CREATE TABLE words AS SELECT $words AS word;
	   CREATE STREAM kept (word text);
	   CREATE STREAM gone (word text) WITH (retention = '0');
	   CALL oracle.view('early', \$\$SELECT word FROM words WHERE word < 'c'\$\$);
	   CALL oracle.view('by_word', 'SELECT word, count(*) FROM words GROUP BY 1');
	   CALL oracle.view('gone_groups', 'SELECT word, count(*) FROM gone GROUP BY 1');
	   CALL oracle.view('gone_max', 'SELECT max(word), count(*) FROM gone');
	   CALL oracle.view('gone_top', \$\$SELECT word FROM gone WHERE word ~ 'a' ORDER BY word LIMIT 9\$\$);
	   CALL oracle.send('kept', \$\$SELECT $words\$\$);
	   CALL oracle.send('gone', \$\$SELECT $words\$\$);
	   SELECT weir.flush()});
$latin->await('SELECT NOT EXISTS (TABLE gone)');
{
	delete local $ENV{PGCLIENTENCODING};
	$latin->run(qw(pg_dump --format=custom --file=latin.dump));
	$latin->run(qw(pg_dump --format=custom --encoding=UTF8 --file=converted.dump));
}
$server->stop;

local $ENV{PATH} = $new_path;
$server->start;
$server->sql('ALTER EXTENSION weir UPDATE');
is( $server->sql(
		'SELECT count(*) FROM weir_internal.cold WHERE state NOT IN (SELECT id FROM weir_internal.progress)'
	),
	0,
	'the update deletes the entries of a dropped view');

for my $db ($server, restore('wide.dump', 'wide', ''))
{
	my $how = $db == $server ? 'updated' : 'restored';

	is(verdict($db, $_), 'same', "$how: $_ is right") for qw(of_kept narrow by_table);
	like(verdict($db, $_), qr/55000.*rows may be wrong.*8 kB/, "$how: $_ says what it cannot know")
	  for qw(of_gone of_untouched);
	$db->sql('SELECT weir.resume(view) FROM weir.views; ALTER TABLE first RENAME TO second');
	$db->sql(q{CALL oracle.send('audit', $$VALUES ('second')$$)});
	send_documents($db, 200, 9001);
	is(verdict($db, $_), 'same', "$how: $_ goes on") for qw(of_kept of_untouched by_table);

	# A group that began again has a second row, which goes on counting.
	$db->sql('SELECT weir.flush()');
	is( $db->sql(
			q{SELECT oracle.difference('SELECT k, sum(count)::bigint FROM of_gone GROUP BY k',
			                           'SELECT k, count FROM twin.of_gone')}),
		'',
		"$how: the damage goes no further");
}

sub go_on
{
	my ($db) = @_;

	$db->sql(qq{INSERT INTO words SELECT $words; CALL oracle.send('gone', \$\$SELECT $words\$\$)});
	is(verdict($db, $_), 'same', "$db->{database}: $_ is right") for qw(early by_word);
	return $db;
}

my $db = go_on(restore('latin.dump', 'alike', q{ENCODING 'LATIN1' LOCALE 'C'}));
$db->check('a dump restored as it was');

$db = go_on(restore('latin.dump', 'utf8', ''));
like(verdict($db, $_), qr/has text in encoding LATIN1/, "$_ names its encoding")
  for qw(gone_groups gone_max);
like($db->error('TABLE kept'), qr/55000.*not valid in encoding "UTF8"/, 'events give no bad text');

$db = go_on(restore('converted.dump', 'converted', ''));
like(verdict($db, 'gone_groups'), qr/keys are in another encoding/, 'keys betray their encoding');
like(verdict($db, 'gone_max'), qr/not valid in encoding "UTF8"/, 'and so do results');

SKIP:
{
	skip 'PostgreSQL was built without ICU', 4
	  if $server->sql(q{SELECT count(*) FROM pg_collation WHERE collprovider = 'i'}) == 0;
	$db = go_on(
		restore(
			'latin.dump', 'icu',
			q{ENCODING 'LATIN1' LOCALE 'C' LOCALE_PROVIDER icu ICU_LOCALE 'en-US'}));
	is(verdict($db, 'gone_groups'), 'same', 'groups owe nothing to the collation');
	like(verdict($db, 'gone_top'), qr/out of order/, 'lists betray theirs');
}

done_testing();
