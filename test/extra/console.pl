# weir-console, as an ordinary role, over HTTP and in headless Chromium.
#
# Packages: chromium chromium-driver
use strict;
use warnings;

use HTTP::Tiny;
use IO::Socket::INET;
use IPC::Run ();
use JSON::PP;
use Test::More;
use Weir::Browser;
use Weir::Browser::Firefox;
use Weir::Server;

my $PROGRAM = 'console/build/weir-console';
my $MARKUP = '<img src=x onerror="document.title=1">';
my $ODD_NAME = q{<b>"odd"</b>'; --%s $$ \\};

system('bash', '-c', '. test/lib/console.sh && make_console all >&2') == 0
  or BAIL_OUT('cannot build the console');

my $server = Weir::Server->new;
my $odd = '"' . $ODD_NAME =~ s/"/""/gr . '"';

$server->sql(
	qq{
	CREATE ROLE ann LOGIN;
	CREATE ROLE bob LOGIN;
	GRANT CREATE ON SCHEMA public TO ann;
	CREATE STREAM secret (n int);
	CREATE CONTINUOUS VIEW secret_total AS SELECT sum(n) FROM secret;
	SET ROLE ann;
	CREATE TABLE shops AS SELECT 1 AS id, 'north' AS region UNION SELECT 2, 'south';
	CREATE STREAM sales (ts timestamptz, shop int, amount int, note text) WITH (time = 'ts');
	SELECT weir.listen('sales', 'tills');
	CREATE CONTINUOUS VIEW takings AS
		SELECT date_trunc('minute', ts) AS minute, region, sum(amount)
		FROM sales JOIN shops ON id = shop GROUP BY 1, 2;
	CREATE CONTINUOUS VIEW $odd AS SELECT note AS $odd, count(*) FROM sales GROUP BY 1;
	CREATE CONTINUOUS VIEW numbers AS SELECT note::int FROM sales;
	CREATE CONTINUOUS VIEW strict WITH (on_error = 'stop') AS SELECT note::int FROM sales;
	INSERT INTO sales VALUES ('2020-01-01 10:00', 1, 5, '1'), ('2020-01-01 10:01', 2, 7, '$MARKUP'),
		('2020-01-01 10:02', 1, 9, NULL);

	CREATE STREAM ticks (ts timestamptz, n int);
	CREATE CONTINUOUS VIEW large AS SELECT ts, n, repeat('x', 400) AS padding FROM ticks;
	INSERT INTO ticks SELECT to_timestamp(30000 - n), n FROM generate_series(1, 20000) n;
	GRANT SELECT (n) ON large TO bob;
	SELECT weir.flush(view) FROM weir.views WHERE view <> 'strict'::regclass;});

# Views as people write them, for a role of their own.  The first minute has 1,500 customers.
$server->sql(
	q{
	CREATE ROLE cat LOGIN;
	ALTER ROLE cat SET timezone = 'Asia/Tokyo';
	GRANT CREATE ON SCHEMA public TO cat;
	SET ROLE cat;
	CREATE STREAM orders (ts timestamptz, customer int, tag text, x int) WITH (time = 'ts');
	CREATE CONTINUOUS VIEW minutes AS SELECT date_trunc('minute', ts) AS minute,
		count(*) AS orders, sum(x) AS revenue FROM orders GROUP BY 1;
	CREATE CONTINUOUS VIEW spending AS SELECT date_trunc('minute', ts) AS minute, customer,
		avg(x), sum(x) FROM orders GROUP BY 1, 2;
	CREATE CONTINUOUS VIEW customers AS SELECT customer, sum(x) FROM orders GROUP BY 1;
	CREATE CONTINUOUS VIEW tags AS SELECT tag, min(x) * 0.0004 AS share FROM orders GROUP BY 1;
	CREATE CONTINUOUS VIEW days WITH (partition_by = '1 day', keep = '30 days') AS
		SELECT date_trunc('day', ts, 'UTC') AS day, count(*) FROM orders GROUP BY 1;
	CREATE CONTINUOUS VIEW refused AS SELECT customer FROM orders;
	ALTER TABLE refused ADD CHECK (customer < 1500);
	INSERT INTO orders SELECT '2020-01-01 10:00Z', n, 'NULL', n FROM generate_series(1, 1500) n;
	INSERT INTO orders VALUES ('2020-01-01 10:01Z', 1500, NULL, 1);

	CREATE STREAM counter (tick int, lane int) WITH (time = 'tick', timeline = 'lane');
	CREATE CONTINUOUS VIEW by_tick AS SELECT tick, count(*) FROM counter GROUP BY 1;
	CREATE CONTINUOUS VIEW held WITH (emit = 'final') AS
		SELECT tick / 10 AS ten, count(*) FROM counter GROUP BY 1;
	CREATE CONTINUOUS VIEW timeless AS SELECT tick % 5000 AS n FROM counter;
	CREATE CONTINUOUS VIEW inverse AS SELECT 1 / lane FROM counter;
	INSERT INTO counter SELECT n, least(n - 1, 1) FROM generate_series(1, 1200) n;
	SELECT weir.flush(view) FROM weir.views WHERE view <> 'refused'::regclass;});

my @consoles;
END { local $? = 0; $_->kill_kill(grace => 2) for @consoles }

sub start_console
{
	my ($user, $database) = @_;
	my ($idle, $address) = ('', '');

	push @consoles,
	  IPC::Run::start([ $PROGRAM, '-h', $server->dir, '-U', $user, $database // 'postgres' ],
		\$idle, \$address);
	$consoles[-1]->pump until $address =~ /\n/;
	return $address =~ s/\n//r;
}

sub complaint
{
	my (@arguments) = @_;

	IPC::Run::run([ $PROGRAM, '-d', $server->connstr, @arguments ], \undef, '>&', \my $output);
	return ($? >> 8) . ": $output";
}

sub oid
{
	my ($name) = @_;

	return $server->sql("SELECT \$x\$$name\$x\$::regclass::oid");
}

my $http = HTTP::Tiny->new(http_proxy => undef, proxy => undef);
my $url = start_console('ann');
my ($port, $token) = $url =~ m{^http://127\.0\.0\.1:(\d+)/([0-9a-f]{32})/$} or die "got $url\n";
my $bobs_url = start_console('bob');
my $cats_url = start_console('cat');

sub status
{
	my ($request, $host) = @_;
	my $socket = IO::Socket::INET->new("127.0.0.1:$port") or die "cannot connect: $!\n";

	print {$socket} "$request HTTP/1.0\r\n", (defined $host ? "Host: $host\r\n" : ''), "\r\n";
	return (split / /, <$socket>)[1];
}

sub rows
{
	my ($base, $view) = @_;

	return decode_json($http->get("${base}api/rows?id=" . oid($view))->{content});
}

subtest 'the command line' => sub {
	like(complaint('-l', 'http'), qr/^2: .*--listen takes a port/, 'a bad port');
	like(complaint('-l', $port), qr/^1: .*could not listen.*in use/, 'a port that is taken');
	like(
		complaint('-d', $server->with(database => 'template1')->connstr),
		qr/^1: .*"template1" does not have the extension/,
		'a database without Weir');
	like(
		complaint('-d', $server->with(user => 'nobody')->connstr),
		qr/^1: .*"nobody" does not exist/,
		'a failed connection');
};

subtest 'the guards' => sub {
	my $wrong = substr($token, 0, -1) . ($token =~ /0$/ ? 1 : 0);

	is(status("GET /$token/", $_), 200, "Host $_") for "127.0.0.1:$port", 'LocalHost:8000';
	is(status("GET /$token/api/graph", $_), 421, 'Host ' . ($_ // 'missing'))
	  for "other.example:$port", 'localhost.example', '127.0.0.1:1@other.example', undef;
	is(status("GET $_", 'localhost'), 403, 'a wrong or missing token')
	  for '/', '/api/graph', "/$wrong/", "/$wrong/api/graph", "/${token}0/";
	unlike($bobs_url, qr/$token/, 'each run has its own token');
	is(status("POST /$token/api/graph", 'localhost'), 405, 'POST');
	is(status("GET /$token/$_", 'localhost'), 404, $_) for 'rows.sql', '../Makefile', 'api/none';
	is(status("GET /$token/api/rows$_", 'localhost'), 400, "rows$_") for '', '?id=1;SELECT';
	like(
		$http->get($url)->{headers}{'content-security-policy'},
		qr/^default-src 'none';(?!.*unsafe)/,
		'the content security policy');

	open my $sockets, '<', '/proc/net/tcp' or die "cannot list sockets: $!\n";
	my @addresses = map { /(\w+):${\ sprintf '%04X', $port} 0+:0+ 0A/ } <$sockets>;
	close $sockets;
	is("@addresses", '0100007F', 'it listens on loopback alone');
};

subtest 'it only reads, as its role' => sub {
	like(
		$http->get("${url}api/$_?id=" . oid('secret_total'))->{content},
		qr/no such view/,
		"$_ of another's view") for qw(rows plan);
	is_deeply([ map { $_->{name} } @{ rows($bobs_url, 'large')->{view}{columns} } ],
		['n'], 'granted columns only');

	$server->sql(
		q{
		CREATE SEQUENCE visits;
		GRANT ALL ON visits TO bob;
		GRANT SELECT ON takings TO bob;
		ALTER TABLE takings ENABLE ROW LEVEL SECURITY;
		CREATE POLICY counted ON takings USING (nextval('visits') > 0);});
	like(
		$http->get("${bobs_url}api/rows?id=" . oid('takings'))->{content},
		qr/read-only transaction/,
		'a policy cannot make it write');
};

subtest 'the newest rows of a large table' => sub {
	my $tail = rows($url, 'large');

	is($tail->{view}{scope}, 'tail', 'without an index, the last pages are read');
	cmp_ok($tail->{rows}[0][1], '>', 1000, '... and none before them');
	ok($tail->{isCut}, '... which the chart is told');
	is(rows($bobs_url, 'large')->{view}{scope},
		'head', '... or the first, without the right to ctid');
	$server->sql('CREATE INDEX ON large (ts)');
	is(rows($url, 'large')->{rows}[0][1], 1, 'an index finds the newest anywhere');
	$server->sql(
		'INSERT INTO ticks SELECT FROM generate_series(1, 2000); SELECT weir.flush($$large$$)');
	is(rows($url, 'large')->{rows}[0][1], 1, 'rows without a time are not the newest');
};

subtest 'the newest partitions of a large table' => sub {
	$server->sql(
		q{
		CREATE STREAM pages (n int) WITH (time = 'n');
		CREATE CONTINUOUS VIEW book WITH (partition_by = 2500) AS
			SELECT n, repeat('x', 1900) FROM pages;
		INSERT INTO pages SELECT generate_series(1, 7499);
		SELECT weir.flush('book');});
	my $book = rows(start_console('postgres'), 'book');

	is($book->{view}{scope}, 'partitions', 'older ones are not read');
	is($book->{rows}[0][0], 7499, 'the newest row is found');
};

my $in_firefox = $ENV{WEIR_TEST_FIREFOX};
my $browser = $in_firefox ? Weir::Browser::Firefox->new : Weir::Browser->new;

sub shows
{
	my ($selector, $pattern, $name) = @_;

	return like($browser->await($selector, $pattern), $pattern, $name);
}

sub card
{
	my ($name) = @_;

	return '.card[href="#' . oid($name) . '"]';
}

subtest 'the graph' => sub {
	$browser->visit($url);
	shows('.card.source', qr/notify.*running.*tills/, 'a source');
	is_deeply(
		[ sort split /\n/, $browser->text('.card .name') ],
		[ $ODD_NAME, qw(large numbers sales shops strict takings ticks tills) ],
		"the role's relations, and no others");
	is($browser->evaluate('document.querySelectorAll("#graph path").length'), 7, 'their edges');
	shows(card('strict'), qr/stopped.*lag/, 'a stopped view');
	shows(card('numbers'), qr/1 rejected/, 'rejects');
};

subtest 'a view with a time column' => sub {
	$browser->click(card('takings'));
	shows('#definition', qr/date_trunc\('minute'/, 'its definition');
	shows('.operator b', qr/^table public.takings\n.*aggregate.*stream public.sales$/s,
		'operators');
	shows('#rows tbody tr', qr/\A2020-01-01 10:02:00\+00north9\n/, 'the newest row comes first');
	shows('#chart .u-label', qr/^minute\nnorth\nsouth$/, 'a line for each region');
	$server->sql(q{INSERT INTO sales VALUES ('2020-01-01 10:03', 2, 11, '2')});
	shows('#rows tbody tr', qr/\A2020-01-01 10:03:00\+00south11\n/, 'new rows appear');
	shows(card('sales'), qr/[1-9]\d* events\/s/, '... and make a rate');
	$browser->click('#split option[value="="]');
	shows('#chart .u-label', qr/^minute\nsum$/, 'other columns can be chosen');
};

subtest 'names and values stay text' => sub {
	my $elements =
	  'document.querySelectorAll("main img, nav img, h2 *, th > b, .name > * > *").length';
	my %places = (
		$odd => [ '#rows td', '.bars .label' ],
		numbers => ['#rejects td'],
		strict => ['#error']);

	for my $view (sort keys %places)
	{
		$browser->click(card($view));
		shows($_, qr/\Q$MARKUP/, "a value in $_") for @{ $places{$view} };
		shows($_, qr/\Q$ODD_NAME/, "a name in $_")
		  for $view eq $odd ? ('h2', '#rows th', '#split') : ();
		is($browser->evaluate($elements), 0, 'no element was made of them');
	}
	is($browser->evaluate('document.title'), "postgres \x{b7} Weir", 'no script ran');
};

$browser->click(card('sales'));
shows('#chart .u-label', qr/events\/s/, "a stream's rate is charted");
$browser->type('#filter', 'LARGE');
shows('.card .name', qr/\Alarge\nticks\z/, 'the filter leaves a view and its neighbours');
is_deeply([ $browser->complaints ], [], 'the browser saw no error and no policy violation')
  unless $in_firefox;
is_deeply(
	[
		grep { !/^\Q$url/ }
		  @{ $browser->evaluate('performance.getEntriesByType("resource").map((e) => e.name)') }
	],
	[],
	'all that the page loaded came from the program');

# The backend stays frozen while the next tests use other consoles.
my $frozen = $server->sql(q{SELECT pid FROM pg_stat_activity WHERE usename = 'ann'});
END { kill 'CONT', $frozen if $frozen }

subtest 'a server that stops answering' => sub {
	my $in_sight =
	  'scrollY > 0 && document.querySelector("#outage").getBoundingClientRect().top > 0';

	like($browser->text('#health'), qr/running/, 'at first views run');
	kill 'STOP', $frozen;
	$browser->resize(1440, 400);
	$browser->evaluate('scrollTo(0, 10000)');
	shows('#outage', qr/Not live since .*database does not answer/, 'the page says so');
	ok($browser->evaluate($in_sight), '... wherever it is scrolled to');
	unlike($browser->text('.state'), qr/running/, '... and calls nothing running');
	$browser->resize(1440, 1200);
};

sub open_view
{
	my ($name) = @_;

	$browser->click(card($name));
	return $browser->await('#name', qr/\A$name\z/);
}

subtest 'charts follow the plan' => sub {
	$browser->visit($cats_url);
	$browser->await('.card .name', qr/minutes/);
	open_view('minutes');
	shows('#chart-title', qr{\Arevenue over minute time zone Asia/Tokyo\z}, 'a count is no key');
	shows('.u-value', qr/\A2020-01-01 19:01:00\+09\n1\z/, 'the legend has the newest time');

	open_view('spending');
	shows('#chart-notes', qr/8 largest of 1,500 lines/, 'lines that are left out');
	shows('.u-value', qr/:01:00\+09(\n\x{2013}){7}\n1\z/, 'no old value stands under a new time');
	$browser->click('#split option[value="="]');
	shows('#chart-title', qr/\ATotal of sum over/, 'sums are added up');
	is( decode_json($http->get("${cats_url}api/rows?split=&id=" . oid('spending'))->{content})
		  ->{points}[0]{value},
		1500 * 1501 / 2,
		'... over all rows of a minute');
	$browser->click('#measure option[value="=avg"]');
	shows(
		'#chart-title, #chart-notes',
		qr/\AGreatest avg .*not known to add up/s,
		'averages are not');

	open_view('customers');
	shows('.bars > :not(.meter)', qr/\A1500\n1,501\n1499\n/, 'the largest bars of many');
	open_view('tags');
	shows('.bars > :not(.meter)', qr/\A'NULL'\n0.0004\nNULL\n0.0004\z/, 'NULL, and small numbers');
	open_view('days');
	shows('#rows td', qr/\n1501\z/, 'a partitioned view');
	shows('#options div', qr/^partition_by1 day$/m, '... and its options');
	like(
		$browser->evaluate('document.querySelector("canvas").getAttribute("aria-label")'),
		qr/from 2020-01-01 08:59:00 to 2020-01-01 09:01:00/,
		'a single time has a short axis');
	open_view('spending');
	shows('#chart-title', qr/\AGreatest avg over/, 'choices are kept');

	$server->sql(
		q{
		SET ROLE cat;
		BEGIN;
		DROP TABLE spending;
		CREATE TABLE spending WITH (continuous) AS SELECT customer, sum(x) FROM orders GROUP BY 1;
		COMMIT});
	shows('#notice', qr/spending was dropped and made again/, 'the selection follows the name');
	shows('#chart-notes', qr/avg that you chose can no longer/, '... and a lost choice is told');
};

subtest 'the newest rows without a timestamp' => sub {
	open_view('by_tick');
	shows('#rows td:first-child', qr/\A1200\n1199\n/, 'by integer time');
	shows('#chart-title, #chart-notes', qr/over tick.*newest 500 times/s, '... which is charted');
	open_view('timeless');
	shows('#rows td', qr/\A1200\n1199\n/, 'as they were written');
};

subtest 'finding the view in trouble' => sub {
	my $long = 'orders_of_the_northern_region_by_hour_and_by_customer';

	shows(card('held'), qr/waits for .*watermark/, 'what a view waits for');
	$server->await(q{SELECT pg_stat_get_tuples_inserted('refused'::regclass) > 0});
	is_deeply(
		[
			map { $_->{total} }
			  grep { $_->{name} eq 'refused' }
			  @{ decode_json($http->get("${cats_url}api/graph")->{content})->{nodes} }
		],
		[0],
		'writes that were rolled back do not count');
	$browser->click('#health [value="is:retrying"]');
	shows('.card .name, #name', qr/\Aorders\nrefused\nrefused\z/, 'a count leads to its views');
	$browser->click('#health [value="is:with rejects"]');
	shows('#name', qr/\Ainverse\z/, '... and so do rejects');
	$browser->click('#health [aria-pressed="true"]');

	$server->sql("SET ROLE cat; CREATE CONTINUOUS VIEW ${long}_$_ AS SELECT x FROM orders")
	  for 1, 2;
	$browser->await('.card .name', qr/${long}_2/);
	$browser->type('#filter', qq{public."${long}_2"});
	shows('#name', qr/\A${long}_2\z/, 'the filter takes a qualified name, and selects');
	ok( $browser->evaluate(
				'[...document.querySelectorAll(".name > :last-child")].every((end) =>'
			  . ' end.getBoundingClientRect().right <= end.closest(".card").getBoundingClientRect().right)'
		),
		'the end of a long name is in sight');
	$browser->await('#chart-title', qr/rows/);
	$browser->resize(360, 500);
	ok($browser->evaluate('document.documentElement.scrollWidth <= innerWidth'),
		'a narrow window does not overflow');
	$browser->resize(1440, 1200);
	$server->sql("DROP TABLE ${long}_2");
	shows('#notice', qr/${long}_2 is gone/, 'no other view takes the place of a dropped one');
};

subtest 'a hundred views' => sub {

	# For each edge, the cards that it runs behind.
	my $crossed = <<'END';
[...document.querySelectorAll('#graph path')].flatMap((path) =>
	[...document.querySelectorAll('.card')].filter((card) =>
		path.isPointInStroke(new DOMPoint(card.offsetLeft + 100, card.offsetTop + card.offsetHeight / 2))
	).map((card) => card.title))
END
	my $in_sight = <<'END';
((card, graph) => card.top >= graph.top && card.bottom <= graph.bottom)(
	...['.card[aria-current="true"]', '#graph'].map((e) => document.querySelector(e).getBoundingClientRect()))
END

	$server->sql(
		q{
		CREATE ROLE dan LOGIN;
		CREATE SCHEMA AUTHORIZATION dan;
		SET ROLE dan;
		CREATE STREAM clicks (tenant int);
		CREATE CONTINUOUS VIEW base AS SELECT tenant, count(*) FROM clicks GROUP BY 1;
		CREATE CONTINUOUS VIEW reader AS SELECT * FROM clicks JOIN base USING (tenant);
		SELECT format('CREATE TABLE %I WITH (continuous, on_error = stop) AS
			SELECT 1 / (tenant - %s) FROM clicks', 'tenant_' || n, n) FROM generate_series(1, 98) n \gexec
		SELECT weir.pause('base');
		INSERT INTO clicks VALUES (77);});
	$server->await(q{SELECT status = 'stopped' FROM weir.views WHERE view::text = 'dan.tenant_77'});
	$browser->visit(start_console('dan'));
	shows('#health button', qr/\A1 stopped\n.*97 running\z/s, 'the worst are counted first');
	shows('#name', qr/\Adan.tenant_77\z/, 'the page opens at the view that has failed');
	ok($browser->evaluate($in_sight), '... with its card in sight');
	is_deeply($browser->evaluate($crossed), [], 'no edge seems to come from a card that it passes');
	$browser->click('#health [value="is:waiting"]');
	shows(
		'#facts div',
		qr/\Astatuswaiting\nwaiting forinput dan.base\n/,
		'a view that waits for a paused one');
	shows(card('dan.reader') . ' .line > :last-child', qr/dan.base\z/, '... names it on its card');
};

subtest 'a first read' => sub {
	$server->sql(
		q{
		CREATE TABLE dan.history AS SELECT generate_series(1, 1000) AS n;
		ALTER TABLE dan.history OWNER TO dan;
		ANALYZE dan.history;
		SELECT weir_internal.arm('first-read', 'wait');
		SET ROLE dan;
		CREATE CONTINUOUS VIEW summary AS SELECT sum(n) FROM history;});
	$browser->await('#health', qr/1 catching up/);
	$browser->click('#health [value="is:catching up"]');
	shows(card('dan.summary'), qr/catching up.*\d% read . backlog 1K\z/, 'how far it has got');
	shows('#remark', qr/appears all at once/, 'why there are no rows yet');
	unlike($browser->text('#facts dt'), qr/^lag$/m, 'it does not claim to have no lag');
	$server->sql(q{SELECT weir_internal.disarm('first-read')});
	shows('#remark, #rows td', qr/\A\n500500\z/, 'and then the rows');
};

subtest 'an error with a byte that is not UTF-8' => sub {
	$server->sql(q{CREATE DATABASE bytes TEMPLATE template0 ENCODING 'SQL_ASCII' LOCALE 'C'});
	my $bytes = $server->with(database => 'bytes');

	$bytes->sql(
		q{
		CREATE EXTENSION weir;
		CREATE STREAM words (word text);
		CREATE CONTINUOUS VIEW parsed WITH (on_error = 'stop') AS SELECT word::int FROM words;
		INSERT INTO words VALUES (E'caf\xe9');});
	$bytes->await(q{SELECT status = 'stopped' FROM weir.views});
	$browser->visit(start_console('postgres', 'bytes'));
	shows('#error', qr/"caf\x{fffd}"/, 'it is marked, and the rest is shown');
};

$browser->visit($url);
shows('#health', qr/running/, 'the console has given up the connection that hangs');
kill 'CONT', $frozen;
undef $frozen;

subtest 'trouble is shown, and passes' => sub {
	my $session = $server->session;

	$browser->click(card('large'));
	$session->sql('BEGIN; LOCK large, numbers');
	shows('#rows', qr/lock timeout/, 'a locked view');
	is($http->get("${url}api/graph")->{status}, 200, '... does not hold up the graph');
	$session->quit;
	$server->stop;
	shows('#outage', qr/Not live since .*connection/, 'a server that is down');
	$server->start;
	shows('#outage', qr/\A\z/, 'a server that is back');
	shows('#rows th', qr/padding/, '... with its rows');
};

$consoles[0]->signal('INT');
ok($consoles[0]->finish, 'Control-C ends the program cleanly');
shows('#outage', qr/weir-console does not answer/, '... and the page says so');

done_testing();
