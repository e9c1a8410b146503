# Each line of a polled file is an event or a reject, or else the source says why it is stuck.
use strict;
use warnings;

use Test::More;
use Weir::Server;

my $server = Weir::Server->new;
my $dir = $server->dir;
$server->sql('CREATE EXTENSION file_fdw; CREATE SERVER files FOREIGN DATA WRAPPER file_fdw');

# The file then looks as if its writer had finished long ago.
sub append
{
	my ($name, $text) = @_;
	utime 1e9, 1e9, $server->append($name, $text);
	return;
}

sub poll
{
	my ($name, $options, $text) = @_;
	append($name, $text);
	$options = "filename '$dir/$name', $options" if $options !~ /^program/;
	$server->sql(
		qq{CREATE FOREIGN TABLE ${name}_file (id int, item text) SERVER files OPTIONS ($options);
		   CREATE STREAM $name (id int, item text);
		   SELECT weir.poll('$name', '${name}_file', every => '1 hour')});
	return;
}

sub events
{
	my ($name) = @_;
	return $server->sql(
		qq{SELECT FROM weir.flush('$name');
		   SELECT string_agg(id || '=' || item, ';') FROM $name});
}

sub rejects
{
	my ($name) = @_;
	return $server->sql(
		qq{SELECT string_agg(substring(message FROM '\\d+') || ':' || (event #>> '{}'), ';' ORDER BY at)
		   FROM weir.rejects WHERE relation = '$name'::regclass});
}

sub failure
{
	my ($name) = @_;
	return $server->error("SELECT weir.flush('$name')");
}

for my $end ("\n", "\r\n", "\r")
{
	my $name = 'quotes_' . unpack 'H*', $end;
	poll($name, q{format 'csv', header 'match'}, qq{id,item${end}1,bolt${end}2,12" pipe$end});
	events($name);
	append($name, join $end, '3,nut', '4,6" nail', '5,"big', '6,"a ""b""', 'c"', '7,last', q{});
	is( events($name),
		qq{1=bolt;3=nut;6=a "b"${end}c;7=last},
		"$name: stray quotes take no other lines");
	is(rejects($name), '3:2,12" pipe;5:4,6" nail;6:5,"big', "$name: and are rejected");
}

for my $format (qw(csv text))
{
	poll(
		"marker_$format",
		"format '$format', delimiter ','",
		"1,a\n\\.\n2,b\r\n3,\xff\n4,c\rd\n5,e\n");
	is(events("marker_$format"), '1=a;2=b;5=e', "$format: reading goes on past what ends COPY");
	is(rejects("marker_$format"), "2:\\.;4:3,?;5:4,c\rd", "$format: which is rejected");
}

poll('escaped', q{format 'csv', escape '\\'}, qq{1,"a\\"\nb"\n2,c\n});
is(events('escaped'), qq{1=a"\nb;2=c}, 'an escaped quote closes nothing');
poll('japanese', q{encoding 'SJIS'}, "1\t\x95\x5c\n2\ta\\\nb\n");
is(events('japanese'), "1=\xe8\xa1\xa8;2=a\nb", 'only a backslash of its own hides a line end');

poll('unclosed', q{format 'csv'}, qq{1,a\n2,"b\n});
like(failure('unclosed'), qr/22P04.*line 2 .* never closed/, 'a quote that stays open is reported');
append('unclosed', qq{c"\n3,d\n});
is(events('unclosed'), "1=a;2=b\nc;3=d", 'until its field ends');

poll('paused', q{format 'csv'}, '1,a');
events('paused');
append('paused', "\n2,bo");
events('paused');
append('paused', "lt\n3,c\n");
is(events('paused'), '1=a;2=bo;3=c', 'a writer may pause within a line');
is(rejects('paused'), '2:lt', 'and the rest of that line is no row of its own');

poll('rotated', q{format 'csv'}, "1,a\n2,b\n");
events('rotated');
rename "$dir/rotated", "$dir/rotated.1" or die "cannot rename: $!\n";
append('rotated', "3,c\n4,d\n");
like(
	failure('rotated'),
	qr/55000.*no longer begins/,
	'a file of the same size and age is told apart');
append('rotated', "5,e\n");
$server->restart('fast');
like(failure('rotated'), qr/55000.*add it again/, 'also once it is longer, and after a restart');
rename "$dir/rotated.1", "$dir/rotated" or die "cannot rename: $!\n";
append('rotated', "6,f\n");
is(events('rotated'), '1=a;2=b;6=f', 'the source goes on when its file is back');

# Version 0.1 kept only the number of rows.
$server->sql(
	q{UPDATE weir_internal.sources SET position = '{3}' WHERE stream = 'rotated'::regclass});
append('rotated', "7,g\n");
is(events('rotated'), '1=a;2=b;6=f;7=g', 'a position without a checksum is taken up');

poll('piped', qq{program 'cat $dir/piped', format 'csv'}, "1,a\n2,b");
is(events('piped'), '1=a;2=b', "a program's output is whole when it ends");
unlink "$dir/piped";
like(failure('piped'), qr/38000.*program/, 'and its failure is the source\'s');

my $dump =
  "COPY (SELECT g, 'x' || g FROM generate_series(%d, %d) g) TO '$dir/packed' (FORMAT binary)";
$server->sql(sprintf $dump, 1, 2);
poll('packed', q{format 'binary'}, q{});
events('packed');
$server->sql(sprintf $dump, 1, 3);
is(events('packed'), '1=x1;2=x2;3=x3', 'a binary file may gain rows');
$server->sql(sprintf $dump, 2, 9);
like(failure('packed'), qr/55000.*no longer begins/, 'but not lose any');

poll('long', q{format 'csv'},
	join q{}, map { $_ % 1000 ? qq{$_,"x\ny"\n} : qq{$_,1"\n} } 1 .. 30_000);
is( $server->sql(
		q{SELECT FROM weir.flush('long');
		  SELECT count(DISTINCT id), (SELECT count(*) FROM weir.rejects WHERE relation = 'long'::regclass)
		  FROM long WHERE item = E'x\ny'}),
	'29970|30',
	'records may lie across buffers and pieces');

done_testing();
