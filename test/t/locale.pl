# Under another collation or encoding, a view is right or says why it has stopped.
use strict;
use warnings;

use Test::More;
use Weir::Server;

my $server = Weir::Server->new;
plan skip_all => 'PostgreSQL was built without ICU'
  if $server->sql(q{SELECT count(*) FROM pg_collation WHERE collname = 'und-x-icu'}) == 0;
local $ENV{PGCLIENTENCODING} = 'UTF8';

my $english = q{LOCALE_PROVIDER icu ICU_LOCALE 'en-US'};
my $words = q{unnest(ARRAY['apple', 'Banana', 'cherry', 'Date', U&'\00e9clair', 'Fig', 'Zebra'])};

sub restore
{
	my ($from, $name, $options) = @_;

	delete local $ENV{PGCLIENTENCODING};
	$from->run(qw(pg_dump --format=custom --file=dump));
	$server->sql("CREATE DATABASE $name TEMPLATE template0 $options");
	$server->run(qw(pg_restore --exit-on-error dump), "--dbname=$name");
	return $server->with(database => $name);
}

sub send_words
{
	my ($db, $stream) = @_;

	$db->sql("CALL oracle.send('$stream', \$\$SELECT w, length(w) FROM $words w\$\$)");
	return;
}

# The views that are stopped once the others have caught up, and are right.
sub stopped
{
	my ($db) = @_;

	for my $view (split /\n/, $db->sql('SELECT view FROM weir.views ORDER BY view::text'))
	{
		my $verdict = eval { $db->sql("SELECT verdict FROM oracle.check('$view')") } // next;
		is($verdict, 'same', "$view is right in $db->{database}");
	}
	return $db->sql(
		q{SELECT string_agg(view::text, ' ' ORDER BY view::text) FROM weir.views
		  WHERE status <> 'running'});
}

sub error_of
{
	my ($db, $view) = @_;

	return $db->error("SELECT weir.flush('$view')");
}

$server->sql(
	qq{CREATE TABLE words AS SELECT $words AS word;
	   CREATE STREAM kept (word text, n int);
	   CREATE STREAM gone (word text, n int) WITH (retention = '0');
	   CALL oracle.view('first_word', 'SELECT min(word) FROM words');
	   CALL oracle.view('early', \$\$SELECT word FROM words WHERE word < 'c'\$\$);
	   CALL oracle.view('two', 'SELECT word FROM words GROUP BY word ORDER BY word LIMIT 2');
	   CALL oracle.view('of_two', 'SELECT max(word) FROM two');
	   CALL oracle.view('kept_top', 'SELECT word FROM kept ORDER BY word LIMIT 3');
	   CALL oracle.view('gone_groups', 'SELECT word, count(DISTINCT word) FROM gone GROUP BY word');
	   CALL oracle.view('gone_in_c', 'SELECT max(word COLLATE "C") FROM gone');
	   CALL oracle.view('gone_max', 'SELECT max(word) FROM gone WHERE n = 5');
	   CALL oracle.view('gone_sum', 'SELECT sum(n) FROM gone');
	   CALL oracle.view('gone_top', 'SELECT word FROM gone ORDER BY word LIMIT 20');
	   CREATE TYPE dish AS ENUM (U&'cr\\00eape');
	   CREATE TYPE meal AS (dish dish, note varchar(4));
	   CREATE STREAM menus (name name, doc jsonb, tags text[], meal meal);
	   CALL oracle.send('menus', \$\$SELECT w, jsonb_build_object(w, w), ARRAY[w], (enum_first(NULL::dish), w)::meal
	                               FROM $words w\$\$)});
send_words($server, $_) for qw(kept gone);
$server->sql('SELECT weir.flush()');
$server->await('SELECT NOT EXISTS (TABLE gone)');

my $ids = 'SELECT array_agg(id ORDER BY id) FROM weir_internal.progress';
my $same = restore($server, 'same', '');
is(stopped($same), '', 'in the same surroundings nothing stops');
is($same->sql($ids), $server->sql($ids), 'or is computed again');

my $icu = restore($server, 'icu', $english);
$icu->sql(q{DELETE FROM words WHERE word IN ('apple', 'Zebra')});
send_words($icu, $_) for qw(kept gone);
is(stopped($icu), 'gone_max gone_top', 'only views that sort, and whose events are gone, stop');
like(
	error_of($icu, 'gone_max'),
	qr/55000.*the order of collation "default" was C and is now ICU en-us/,
	'and they name the cause');
$icu->sql('SELECT weir.resume(view) FROM weir.views');
is(stopped($icu), 'gone_top', 'its owner may let one go on');
like(error_of($icu, 'gone_top'), qr/out of order/, 'but not with lists that are out of order');

my $back = restore($icu, 'back', '');
$back->sql('DROP TABLE gone_max; SELECT weir.resume(view) FROM weir.views');
is(stopped($back), '', 'back in its old collation, a stopped view has lost nothing');

# A new version of the library that happens to keep the order.
$icu->sql(
	q{DROP TABLE gone_top; DROP TABLE gone_max;
	  CREATE STREAM later (word text, n int) WITH (retention = '0');
	  CALL oracle.view('later_all', 'SELECT array_agg(word || n || i ORDER BY word || n || i)
	                                 FROM later, generate_series(1, 100) i');
	  CALL oracle.view('later_upper', 'SELECT upper(word), count(*) FROM later GROUP BY 1')});
send_words($icu, 'later');
$icu->sql('SELECT weir.flush()');
$icu->await('SELECT NOT EXISTS (TABLE later)');
$icu->sql(
	q{SELECT weir.pause(view) FROM weir.views;
	  UPDATE weir_internal.progress SET locale = regexp_replace(locale, 'version .*', E'version 1\n');
	  SELECT weir.resume(view) FROM weir.views;
	  INSERT INTO words VALUES ('Aardvark')});
send_words($icu, 'later');
is(stopped($icu), 'later_all', 'a new version stops only what sorts');
like(error_of($icu, 'later_all'), qr/was ICU en-us, version 1 and is now/, 'and is named');
$icu->sql(q{SELECT weir.resume('later_all')});
is(stopped($icu), '', 'state that is still in order goes on');

my $latin = restore($server, 'latin', q{ENCODING 'LATIN1' LOCALE 'C'});
my $menus = q{SELECT oracle.difference('TABLE menus', 'TABLE twin.menus')};
is($latin->sql($menus), '', 'retained events are converted');
send_words($latin, $_) for qw(kept gone);
$latin->sql(q{DELETE FROM words WHERE word LIKE '_clair'});
is( stopped($latin),
	'gone_groups gone_in_c gone_max gone_top',
	'views stop if they hold text, and their events are gone');
like(
	error_of($latin, 'gone_groups'),
	qr/55000.*has text in encoding UTF8, and the database has LATIN1/,
	'and name the encodings');
$latin->sql(q{SELECT weir.resume('gone_groups'), weir.resume('gone_max')});
like(error_of($latin, 'gone_groups'), qr/keys are in another encoding/, 'such keys are no use');
is($latin->sql(q{SELECT verdict FROM oracle.check('gone_max')}), 'same', 'but ASCII is');

my $again = restore($latin, 'again', '');
is($again->sql(q{SELECT oracle.difference('TABLE kept', 'TABLE twin.kept')}),
	'', 'one log may hold events of several encodings');

done_testing();
