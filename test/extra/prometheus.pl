# The files in monitoring/: the real exporter reads views in every state, and promtool evaluates the
# alert rules on what it served.
#
# Packages: prometheus-sql-exporter
use strict;
use warnings;

use Cwd qw(abs_path);
use HTTP::Tiny;
use IO::Socket::INET;
use IPC::Run ();
use JSON::PP;
use Test::More;
use Time::HiRes qw(sleep time);
use Weir::Server;

# Installing the package of promtool would start a Prometheus server, so it is only unpacked.
$ENV{PATH} .= ':' . abs_path('.') . '/build/prometheus/usr/bin';
system('bash', '-ec', <<'END') == 0 or BAIL_OUT('cannot get promtool');
command -v promtool >/dev/null && exit
. test/lib/packages.sh
mkdir -p build/prometheus && cd build/prometheus
apt-get download -qq prometheus 2>/dev/null || { refresh_packages && apt-get download -qq prometheus; }
dpkg-deb --fsys-tarfile prometheus_*.deb | tar -x ./usr/bin/promtool
rm prometheus_*.deb
END

my $server = Weir::Server->new;
my $port = IO::Socket::INET->new(LocalAddr => '127.0.0.1', Listen => 1)->sockport;
my $config = do { local (@ARGV, $/) = 'monitoring/prometheus-sql-exporter.yml'; <> };

$config =~ s/interval: 15s/interval: 200ms/ or die "the configuration has no interval\n";
my $exporter = do
{
	# As in the package's /etc/default file.
	local @ENV{qw(PGHOST LOGLEVEL CONFIG)} =
	  ($server->dir, 'WARN', $server->append('exporter.yml', $config));
	IPC::Run::start([ 'prometheus-sql-exporter', "-web.listen-address=127.0.0.1:$port" ],
		\undef, '>&', $server->dir . '/exporter.log');
};
END { local $? = 0; $exporter->kill_kill(grace => 1) if $exporter }

# Weir's series and their values, once all that show are from after this call.
sub scrape
{
	my $http = HTTP::Tiny->new(http_proxy => undef, proxy => undef);
	my $began = time;
	my %rounds;

	while (time < $began + 60)
	{
		my %series =
		  $http->get("http://127.0.0.1:$port/metrics")->{content} =~ /^(sql_weir.*) (\S+)$/mg;

		$rounds{$_} = 1 for grep { $_ > $began } @series{ grep { /^sql_weir_clock/ } keys %series };
		return \%series if keys %rounds > 1;
		sleep 0.1;
	}
	die "the exporter serves nothing new\n";
}

sub value
{
	my ($series, $pattern) = @_;

	return join ' ', @$series{ grep { /^sql_weir_$pattern/ } keys %$series };
}

# One test: if the series stay as they are for that long, these alerts fire and no others.
sub alerts
{
	my ($series, $minutes, $wanted, $name) = @_;
	my $who = 'sum by (alertname, view, relation, stream) (ALERTS{alertstate="firing"})';
	my %values =
	  map { $_ => sprintf(/^sql_weir_clock/ ? '0+%fx%d' : '%f+0x%d', $series->{$_}, $minutes) }
	  keys %$series;
	my %test = (
		interval => '1m',
		input_series => [ map { { series => $_, values => $values{$_} } } keys %values ],
		promql_expr_test => [
			{
				expr => $who,
				eval_time => "${minutes}m",
				exp_samples => [ map { { labels => "{$_}", value => 1 } } @$wanted ]
			}
		]);
	my $file = $server->append("$name.yml",
		encode_json({ rule_files => [ abs_path('monitoring/alerts.yml') ], tests => [ \%test ] }));
	my $passed = IPC::Run::run([ qw(promtool test rules), $file ], '>&', \my $output);

	return ok($passed, $name) || diag $output;
}

# The series with a clock that starts at 0, as promtool's does, and gains so many seconds a minute.
sub with_clock
{
	my ($series, $pace) = @_;

	return { map { $_ => /^sql_weir_clock/ ? $pace : $series->{$_} } keys %$series };
}

$server->sql(
	q{
	CREATE STREAM sales (amount int);
	CREATE TABLE tills (id int, amount int);
	SELECT weir.poll('sales', 'tills', 'id', every => '100 ms');
	CREATE CONTINUOUS VIEW total AS SELECT sum(amount) FROM sales;
	CREATE CONTINUOUS VIEW "un""even" AS SELECT 100 / amount AS share FROM sales;
	CREATE CONTINUOUS VIEW strict WITH (on_error = 'stop') AS SELECT 100 / amount AS share FROM sales;
	CREATE CONTINUOUS VIEW checked AS SELECT amount FROM sales;
	CREATE CONTINUOUS VIEW resting AS SELECT amount FROM sales;
	ALTER TABLE checked ADD CHECK (amount > 0);
	INSERT INTO tills VALUES (1, 5), (2, 10);
	SELECT weir.flush();});

my $healthy = scrape();
is(value($healthy, 'stream\{col="events"'), 2, "a stream's events");
is(value($healthy, 'source\{col="events"'), 2, "a source's events");
is(value($healthy, 'view_status\{col="running"'), '1 1 1 1 1', 'all views run');
alerts(with_clock($healthy, 60), 70, [], 'no alert while all is well');
alerts(with_clock($healthy, 0), 10, ['alertname="WeirMetricsStale"'], 'a clock that stands still');
alerts({}, 10, ['alertname="WeirMetricsStale"'], 'no metrics');

my $session = $server->session;
$server->sql(q{SELECT weir.pause('resting'); ALTER TABLE tills DROP COLUMN id});
$session->sql('BEGIN; LOCK total IN SHARE MODE');
$server->sql('INSERT INTO sales VALUES (0)');
$server->await(
	q{SELECT string_agg(status || rejected, ' ' ORDER BY view), (SELECT status FROM weir.sources) FROM weir.views},
	'running0 running1 stopped0 retrying0 paused0|retrying');

my $troubled = with_clock(scrape(), 60);
is(value($troubled, 'view\{col="backlog".*view="public.total"'), 1, "a held view's backlog");
cmp_ok(value($troubled, 'view\{col="lag_seconds".*view="public.total"'), '>', 0, '... and its lag');

# Rather than wait, let each second of lag count as an hour.
$troubled->{$_} *= 3600 for grep { /lag_seconds/ } keys %$troubled;

# And let the source stand for a Kafka sink that is far behind.
$troubled->{$_} = 1e6 for grep { /col="unsent"/ } keys %$troubled;
my @at_once = (
	'alertname="WeirViewStopped", view="public.strict"',
	'alertname="WeirRejects", relation="public.\"un\"\"even\""');
my @later = (
	'alertname="WeirViewLagging", view="public.total"',
	'alertname="WeirViewRetrying", view="public.checked"',
	'alertname="WeirViewPaused", view="public.resting"',
	'alertname="WeirSinkBehind", stream="public.sales"',
	'alertname="WeirSourceFailing", stream="public.sales"');
alerts($troubled, 1, \@at_once, 'a stop and rejects alert at once');
alerts($troubled, 70, [ @at_once, @later ], 'lag and failures alert when they last');

$session->quit;
$server->sql('DROP FOREIGN TABLE sales CASCADE');
is(value(scrape(), '(?!clock)'), '', 'what is dropped leaves no series behind');

done_testing();
