# Headless Firefox in place of Chromium.  Debian has no geckodriver, so this speaks Marionette,
# Firefox's own form of WebDriver: JSON arrays over TCP, each after its length and a colon.
package Weir::Browser::Firefox;

use strict;
use warnings;

use parent 'Weir::Browser';

use Carp qw(croak);
use File::Temp qw(tempdir);
use IO::Socket::INET;
use IPC::Run ();
use JSON::PP;

my %COMMANDS = (
	'/url' => 'Navigate',
	'/execute/sync' => 'ExecuteScript',
	'/element' => 'FindElement',
	'/window/rect' => 'SetWindowRect',
	'/click' => 'ElementClick',
	'/value' => 'ElementSendKeys',
	'' => 'NewSession');
my @browsers;

sub _receive
{
	my ($self) = @_;
	local $/ = ':';
	my $length = readline($self->{socket}) // croak 'Firefox has gone';

	chomp $length;
	read $self->{socket}, my $message, $length;
	return decode_json($message);
}

sub call
{
	my ($self, $path, $body) = @_;

	$body = { %$body, id => $1 } if $path =~ s{^/element/([^/]+)}{};
	my $message = encode_json([ 0, ++$self->{sent}, "WebDriver:$COMMANDS{$path}", $body ]);
	print { $self->{socket} } length($message), ":$message";

	my (undef, undef, $error, $result) = @{ $self->_receive };
	croak "$path: $error->{message}" if $error;
	return $result->{value};
}

sub new
{
	my ($class) = @_;
	my ($idle, $banner) = ('', '');
	my $self = bless {}, $class;
	my $profile = tempdir(CLEANUP => 1);
	local $ENV{HOME} = $profile;

	open my $preferences, '>', "$profile/user.js" or croak "cannot write a profile: $!";
	print {$preferences} map { "user_pref($_);\n" } '"marionette.port", 0',
	  '"network.proxy.type", 0', '"network.dns.disabled", true';
	close $preferences;

	push @browsers, $self;
	$self->{driver} =
	  IPC::Run::start([ qw(firefox-esr --headless --marionette --no-remote --profile), $profile ],
		\$idle, '>&', \$banner);
	$self->{driver}->pump until $banner =~ /Listening on port \d+\n/;
	$self->{socket} =
		 IO::Socket::INET->new('127.0.0.1:' . ($banner =~ /Listening on port (\d+)/)[0])
	  or croak "cannot reach Firefox: $!";
	$self->_receive;
	$self->call('', {});
	$self->resize(1440, 1200);
	return $self;
}

END
{
	local $? = 0;
	$_->{driver}->kill_kill(grace => 5) for grep { $_->{driver} } @browsers;
}

1;
