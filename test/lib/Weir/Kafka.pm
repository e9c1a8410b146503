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
