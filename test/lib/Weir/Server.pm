# A throwaway server for TAP tests.  See test/README.md.
#
# PostgreSQL::Test::Cluster is not used because some builds of PostgreSQL do not
# ship it, it cannot run as root, and its interface differs between majors.
package Weir::Server;

use strict;
use warnings;

use Carp qw(croak);
use File::Temp qw(tempdir);
use IPC::Run ();
use Test::More;
use Time::HiRes qw(sleep time);

use Weir::Session;

my $PATIENCE_S = 60;
my @servers;

# Server programs refuse to be root.
my ($uid, $gid) = $> == 0 ? (getpwnam($ENV{WEIR_SERVER_USER} // 'postgres'))[ 2, 3 ] : ();
my @as_server = $uid ? ('setpriv', "--reuid=$uid", "--regid=$gid", '--clear-groups') : ();

sub _execute
{
	my ($command, $input, @options) = @_;
	my ($out, $err) = ('', '');
	my $ok = IPC::Run::run($command, \($input // ''), \$out, \$err, @options);

	chomp($out, $err);
	return ($ok, $out, $err);
}

sub _give_to_server
{
	my ($path) = @_;

	system('chown', '-R', "$uid:$gid", $path) == 0 or croak "cannot give away $path" if $uid;
	return;
}

sub _allocate
{
	my ($class) = @_;
	my $self = bless { dir => tempdir(CLEANUP => 1), database => 'postgres' }, $class;

	_give_to_server($self->{dir});
	push @servers, $self;
	return $self;
}

# Starts a server with the given settings, and creates the extension and the oracle in it,
# unless the settings preload nothing.
sub new
{
	my ($class, %settings) = @_;
	my $self = $class->_allocate;

	if ($ENV{WEIR_TEMPLATE})
	{
		system('cp', '-R', $ENV{WEIR_TEMPLATE}, $self->data) == 0 or croak 'cannot copy template';
		chmod 0700, $self->data;
		_give_to_server($self->data);
	}
	else
	{
		$self->run(qw(initdb -N -A trust -U postgres -E UTF8 --locale=C.UTF-8), $self->data);
	}
	$self->configure(
		listen_addresses => '',
		unix_socket_directories => $self->{dir},
		shared_preload_libraries => 'weir',
		fsync => 'off',
		timezone => 'UTC',
		max_worker_processes => 16,
		max_prepared_transactions => 4,
		%settings);
	$self->start;
	$self->sql("CREATE EXTENSION weir;\n\\i test/oracle.sql")
	  if $settings{shared_preload_libraries} // 'weir';
	return $self;
}

# Starts a streaming standby of this server.
sub standby
{
	my ($self, %settings) = @_;
	my $standby = ref($self)->_allocate;

	$self->run(qw(pg_basebackup -N -R -c fast -D), $standby->data);
	$standby->configure(unix_socket_directories => $standby->{dir}, %settings);
	$standby->start;
	return $standby;
}

# The same server, reached in another database or as another user.
sub with
{
	my ($self, %changes) = @_;

	return bless { %$self, %changes }, ref $self;
}

sub dir { my ($self) = @_; return $self->{dir} }
sub data { my ($self) = @_; return "$self->{dir}/data" }

sub connstr
{
	my ($self) = @_;

	return "host=$self->{dir} port=5432 dbname=$self->{database} user="
	  . ($self->{user} // 'postgres');
}

# Runs a program as the server's user, in its directory and aimed at it.  Dies if it fails.
sub run
{
	my ($self, @command) = @_;

	local @ENV{qw(PGHOST PGPORT PGUSER PGDATABASE PGDATA)} =
	  ($self->{dir}, 5432, 'postgres', $self->{database}, $self->data);
	my ($ok, $out, $err) =
	  _execute([ @as_server, @command ], '', init => sub { chdir $self->{dir} });
	croak "@command failed: $out\n$err" unless $ok;
	return $out;
}

# Adds to a file in the server's directory, and returns its path.
sub append
{
	my ($self, $name, $text) = @_;
	my $path = "$self->{dir}/$name";

	open my $file, '>>', $path or croak "cannot open $path: $!";
	print {$file} $text;
	close $file or croak "cannot write $path: $!";
	_give_to_server($path);
	return $path;
}

sub configure
{
	my ($self, %settings) = @_;

	$self->append('data/postgresql.conf', join '', map { "$_ = '$settings{$_}'\n" } keys %settings);
	return;
}

sub start
{
	my ($self) = @_;

	$self->run(qw(pg_ctl start -w -l log));
	return;
}

sub stop
{
	my ($self, $mode) = @_;

	$self->run(qw(pg_ctl stop -w -m), $mode // 'fast');
	return;
}

sub restart
{
	my ($self, $mode) = @_;

	$self->stop($mode);
	$self->start;
	return;
}

# Kills one of the server's processes outright, and waits until the server has recovered.
sub kill9
{
	my ($self, $pid) = @_;
	my $seen = length $self->server_log;

	croak "\"$pid\" is no process id" unless $pid =~ /^[1-9]\d*$/;
	kill 'KILL', $pid or croak "cannot kill $pid: $!";
	_until('recovery', sub { substr($self->server_log, $seen) =~ /ready to accept connections/ });
	return;
}

sub server_log
{
	my ($self) = @_;

	open my $file, '<', "$self->{dir}/log" or return '';
	my $text = do { local $/ = undef; <$file> };
	close $file;
	return $text;
}

sub _psql
{
	my ($self) = @_;

	return [ qw(psql -XqAt -v VERBOSITY=verbose -d), $self->connstr ];
}

# Runs statements one by one as psql does, and returns their rows as "a|b" lines.  Dies on error.
sub sql
{
	my ($self, $sql) = @_;
	my ($ok, $out, $err) = _execute([ @{ $self->_psql }, '-vON_ERROR_STOP=1' ], $sql);

	croak "$err\nin: $sql" unless $ok;
	return $out;
}

# Returns the first error, with its SQLSTATE, or '' if there was none.
sub error
{
	my ($self, $sql) = @_;
	my ($ok, undef, $err) = _execute([ @{ $self->_psql }, '-vON_ERROR_STOP=1' ], $sql);

	return $ok ? '' : $err;
}

sub session
{
	my ($self) = @_;
	my $session = Weir::Session->new($self->_psql, $PATIENCE_S);

	return $session;
}

sub _until
{
	my ($what, $holds) = @_;
	my $deadline = time + $PATIENCE_S;

	until ($holds->())
	{
		croak "timed out waiting for: $what" if time > $deadline;
		sleep 0.05;
	}
	return;
}

# Waits until a query returns the given text, by default "t".  Errors count as "not yet".
sub await
{
	my ($self, $sql, $wanted) = @_;

	_until($sql, sub { (_execute($self->_psql, $sql))[1] eq ($wanted // 't') });
	return;
}

# One test: there are views made by oracle.view(), and each has rows and equals its twin.
sub check
{
	my ($self, $name) = @_;

	return like($self->sql('SELECT * FROM oracle.check()'),
		qr/\A(?:[^|]+\|[1-9]\d*\|same(?:\n|\z))+\z/, $name);
}

END
{
	my $status = $?;

	for my $server (@servers)
	{
		my $log = $server->server_log;

		if ($log =~ /(TRAP:.*|terminated by signal (?!9).*)/)
		{
			diag "the server crashed: $1";
			$status ||= 1;
		}
		diag "the server's log ends:\n", $log =~ /((?:.*\n){0,20})\z/
		  if $status || !Test::More->builder->is_passing;
		eval { $server->stop('immediate'); 1 } or diag $@ if -e $server->data . '/postmaster.pid';
	}
	$? = $status;    ## no critic (RequireLocalizedPunctuationVars)
}

1;
