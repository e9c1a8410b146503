# Apache Kafka in KRaft mode, as one process on loopback.  Needs maven, a JDK, openssl and kcat.
package Weir::Broker;

use strict;
use warnings;

use Carp qw(croak);
use File::Path qw(make_path);
use File::Temp qw(tempdir);
use IO::Socket::INET ();
use IPC::Run ();

use parent 'Weir::Kafka';

my $SOURCES = 'test/stack/kafka';
my @LISTENERS = qw(PLAINTEXT CONTROLLER SSL SASL_PLAINTEXT);
my @LIGHTLY = qw(-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -Xmx400m);
my @brokers;

sub _run
{
	my @command = @_;
	my $output = '';

	IPC::Run::run(\@command, \undef, '>&', \$output) or croak "$command[0] failed: $output";
	return;
}

sub file
{
	my ($self, $name) = @_;

	open my $file, '<', $name =~ m{/} ? $name : "$self->{dir}/$name" or croak "no $name: $!";
	my $text = do { local $/ = undef; <$file> };
	close $file;
	return $text;
}

sub _write
{
	my ($self, $name, $text) = @_;

	open my $file, '>', "$self->{dir}/$name" or croak "cannot open $name: $!";
	print {$file} $text;
	close $file or croak "cannot write $name: $!";
	return "$self->{dir}/$name";
}

sub free_port
{
	return IO::Socket::INET->new(LocalAddr => '127.0.0.1', Listen => 1)->sockport;
}

sub _java
{
	my ($self, @arguments) = @_;
	my $jars = 'build/kafka/classpath';

	if (!-e $jars || -M $jars > -M "$SOURCES/pom.xml")
	{
		local $ENV{MAVEN_OPTS} = "@LIGHTLY";
		make_path('build/kafka');
		_run(
			qw(mvn -B -q -f), "$SOURCES/pom.xml",
			'dependency:build-classpath', "-Dmdep.outputFile=$self->{dir}/classpath");
		_run('mv', "$self->{dir}/classpath", $jars);
	}
	return ('java', @LIGHTLY, '-cp', $self->file($jars), @arguments);
}

# NAME.pem and NAME.key.  The name is also the only host that the certificate is good for.
sub _certify
{
	my ($self, $name, $issuer, $is_authority) = @_;
	my $dir = $self->{dir};

	_run(
		qw(openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2),
		-subj => "/CN=$name",
		-addext => "subjectAltName=DNS:$name",
		-addext => 'basicConstraints=critical,CA:' . ($is_authority ? 'TRUE' : 'FALSE'),
		-keyout => "$dir/$name.key",
		-out => "$dir/$name.pem",
		$issuer ? (-CA => "$dir/$issuer.pem", -CAkey => "$dir/$issuer.key") : ());
	return;
}

sub new
{
	my ($class) = @_;
	my $self = bless { dir => tempdir(CLEANUP => 1), ports => {} }, $class;
	my %taken;

	for my $listener (@LISTENERS)
	{
		my $port = free_port();

		redo if $taken{$port}++;
		$self->{ports}{$listener} = $port;
	}
	$self->{brokers} = $self->address('PLAINTEXT');
	$self->_certify('root', undef, 1);
	$self->_certify('localhost', 'root');
	$self->_certify('middle', 'root', 1);
	$self->_certify('client', 'middle');
	$self->_write('keystore.pem', $self->file('localhost.key') . $self->file('localhost.pem'));

	my $listeners = join ',', map { "$_://" . $self->address($_) } @LISTENERS;
	my $advertised = $listeners =~ s{,SSL://127.0.0.1}{,SSL://localhost}r;

	$self->_write('server.properties', $self->file("$SOURCES/server.properties") . <<~"END");
		listeners=$listeners
		advertised.listeners=$advertised
		controller.quorum.voters=1\@127.0.0.1:$self->{ports}{CONTROLLER}
		log.dirs=$self->{dir}/logs
		ssl.keystore.location=$self->{dir}/keystore.pem
		ssl.truststore.location=$self->{dir}/root.pem
		END
	push @brokers, $self;
	$self->start;
	return $self;
}

sub address { my ($self, $listener) = @_; return "127.0.0.1:$self->{ports}{$listener}" }

sub start
{
	my ($self) = @_;

	@$self{qw(asked answered)} = ('', '');
	$self->{process} = IPC::Run::start(
		[ $self->_java("$SOURCES/Broker.java", "$self->{dir}/server.properties", $self->brokers) ],
		\$self->{asked}, \$self->{answered}, '2>>', "$self->{dir}/errors");
	$self->ask('ready');
	return;
}

# Runs one of the commands in Broker.java, and returns what it has printed.
sub ask
{
	my ($self, @words) = @_;

	$self->{answered} = '';
	$self->{asked} .= join("\t", @words) . "\n";
	while ($self->{answered} !~ /^done\n/m)
	{
		croak "the broker has ended: $self->{answered}" . $self->file('errors')
		  unless $self->{process}->pumpable;
		$self->{process}->pump;
	}
	return $self->{answered} =~ s/\n?done\n\z//r;
}

# Kills it outright.
sub stop
{
	my ($self) = @_;
	my $process = delete $self->{process} or return;

	$process->signal('KILL');
	$process->finish;
	return;
}

END
{
	local $? = 0;
	$_->stop for @brokers;
}

1;
