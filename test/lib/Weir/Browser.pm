# Headless Chromium, driven through ChromeDriver.  Both are looked for on PATH.
package Weir::Browser;

use strict;
use warnings;

use Carp qw(croak);
use File::Temp qw(tempdir);
use HTTP::Tiny;
use IPC::Run ();
use JSON::PP;
use Time::HiRes qw(sleep time);

my $PATIENCE_S = 60;
my $http = HTTP::Tiny->new(http_proxy => undef, proxy => undef, timeout => 2 * $PATIENCE_S);
my @browsers;

# One WebDriver command.
sub call
{
	my ($self, $path, $body) = @_;
	my $response = $http->post("$self->{url}$path", { content => encode_json($body) });

	croak "$path: $response->{content}" unless $response->{success};
	return decode_json($response->{content})->{value};
}

sub new
{
	my ($class) = @_;
	my ($idle, $banner) = ('', '');
	my $self = bless {}, $class;
	my @flags = (
		qw(--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking
		  --disable-component-update --disable-sync --no-proxy-server --disable-dev-shm-usage),
		'--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1',
		'--window-size=1440,1200',
		'--user-data-dir=' . tempdir(CLEANUP => 1),
		$> == 0 ? '--no-sandbox' : ());

	push @browsers, $self;
	$self->{driver} = IPC::Run::start([qw(chromedriver --port=0)], \$idle, '>&', \$banner);
	$self->{driver}->pump until $banner =~ /successfully on port \d+\./;
	$self->{url} = 'http://127.0.0.1:' . ($banner =~ /successfully on port (\d+)/)[0] . '/session';

	my %wishes =
	  ('goog:chromeOptions' => { args => \@flags }, 'goog:loggingPrefs' => { browser => 'ALL' });
	$self->{url} .=
	  '/' . $self->call('', { capabilities => { alwaysMatch => \%wishes } })->{sessionId};
	return $self;
}

sub visit
{
	my ($self, $url) = @_;

	return $self->call('/url', { url => $url });
}

sub resize
{
	my ($self, $width, $height) = @_;

	return $self->call('/window/rect', { width => $width, height => $height });
}

# The value of a JavaScript expression in the page.
sub evaluate
{
	my ($self, $expression, @arguments) = @_;

	return $self->call('/execute/sync', { script => "return $expression", args => \@arguments });
}

# The text of each element that a selector finds, as lines.
sub text
{
	my ($self, $selector) = @_;

	return $self->evaluate(
		'[...document.querySelectorAll(arguments[0])].map((e) => e.textContent).join("\n")',
		$selector);
}

# That text, once it matches or patience runs out.
sub await
{
	my ($self, $selector, $pattern) = @_;
	my $deadline = time + $PATIENCE_S;
	my $text;

	sleep 0.1 while ($text = $self->text($selector)) !~ $pattern && time < $deadline;
	return $text;
}

sub _act
{
	my ($self, $selector, $action, $body) = @_;
	my ($id) =
	  values %{ $self->call('/element', { using => 'css selector', value => $selector }) };

	return $self->call("/element/$id/$action", $body);
}

sub click
{
	my ($self, $selector) = @_;

	return $self->_act($selector, 'click', {});
}

sub type
{
	my ($self, $selector, $text) = @_;

	return $self->_act($selector, 'value', { text => $text });
}

# Errors, policy violations and failed requests since the last call.
sub complaints
{
	my ($self) = @_;

	return map { $_->{message} } @{ $self->call('/se/log', { type => 'browser' }) };
}

END
{
	local $? = 0;
	for my $browser (grep { $_->{driver} } @browsers)
	{
		$http->delete($browser->{url}) if $browser->{url};
		$browser->{driver}->kill_kill(grace => 2);
	}
}

1;
