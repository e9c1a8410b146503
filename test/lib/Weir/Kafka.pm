# librdkafka's mock cluster, on loopback.  Its topics have four partitions.  Needs the package kcat.
package Weir::Kafka;

use strict;
use warnings;

use Carp qw(croak);
use IPC::Run ();

my @clusters;

# The cluster lives in a producer that waits for input.
sub new
{
	my ($class) = @_;
	my $self = bless { idle => '', banner => '' }, $class;

	$self->{process} =
	  IPC::Run::start([qw(kcat -P -b 127.0.0.1:1 -t idle -X test.mock.num.brokers=2)],
		\$self->{idle}, '>&', \$self->{banner}, IPC::Run::timeout(300));
	push @clusters, $self;
	$self->{process}->pump
	  until ($self->{brokers}) = $self->{banner} =~ /(127\.0\.0\.1:\d+,127\.0\.0\.1:\d+)\s/;
	return $self;
}

sub brokers { my ($self) = @_; return $self->{brokers} }

# Sends each line as a message.  The options are kcat's.
sub produce
{
	my ($self, $topic, $partition, $lines, @options) = @_;
	my $input = join '', map { "$_\n" } @$lines;

	IPC::Run::run([ qw(kcat -P -b), $self->brokers, '-t', $topic, '-p', $partition, @options ],
		\$input)
	  or croak 'kcat failed';
	return;
}

# Sends pairs of a key and a value, of any bytes.  An empty one is Kafka's null.
sub produce_pairs
{
	my ($self, $topic, $pairs, @options) = @_;
	my $input = join '', map { "$_->[0]<=>$_->[1]<end>" } @$pairs;

	IPC::Run::run(
		[ qw(kcat -P -Z -p 0 -K <=> -D <end> -b), $self->brokers, '-t', $topic, @options ], \$input)
	  or croak 'kcat failed';
	return;
}

# The committed messages of a topic, each as "KEY VALUE".
sub consume
{
	my ($self, $topic) = @_;

	IPC::Run::run(
		[
			qw(kcat -C -e -q -Z -X fetch.wait.max.ms=10 -f),
			'%k %s\n', '-b', $self->brokers, '-t', $topic
		],
		\undef,
		\my $output) or croak 'kcat failed';
	return split /\n/, $output;
}

sub stop
{
	my ($self) = @_;
	my $process = delete $self->{process};

	$process->kill_kill(grace => 1) if $process;
	return;
}

END
{
	local $? = 0;
	$_->stop for @clusters;
}

1;
