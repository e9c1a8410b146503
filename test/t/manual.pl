# Runs the SQL examples of the manual, each page in a database of its own.  Where a block of text
# follows an example directly, the example's output must end with it.
use strict;
use warnings;

use Test::More;
use Weir::Manual qw(examples read_file);
use Weir::Server;

my $server = Weir::Server->new;
my $tests = join '', map { read_file($_) } glob 'test/t/*.pl test/extra/*.pl test/stack/*.pl';

sub tidy
{
	my ($output) = @_;

	return $output =~ s/ +$//mgr =~ s/\s+\z//r;
}

sub run_page
{
	my ($page, @examples) = @_;
	my $name = lc $page =~ s/\W/_/gr;
	my $database = $server->with(database => $name);
	my $number = 0;

	$server->sql("CREATE DATABASE $name");
	$database->sql('CREATE EXTENSION weir') if $examples[0]{sql} !~ /CREATE EXTENSION weir/;
	for my $example (@examples)
	{
		my $shown = tidy($example->{shown});
		my $script = $server->append("$name." . ++$number, $example->{sql});
		my $output =
		  eval { tidy($database->run(qw(psql -Xq -v ON_ERROR_STOP=1 -P footer=off -f), $script)) };

		# A page may show the count of rows, or leave it out.
		$shown =~ s/\n\(\d+ rows?\)$//mg;
		is(defined $output ? substr($output, length($output) - length($shown)) : $@,
			$shown, "$page, example $number");
	}
	$server->sql("DROP DATABASE $name");
	return;
}

for my $page (glob 'README*.md docs/*.md docs/*/*.md')
{
	my @examples = examples($page);
	my @plain = grep { $_->{name} eq '' } @examples;

	run_page($page, @plain) if @plain;
	for my $name (grep { $_ ne '' } map { $_->{name} } @examples)
	{
		ok($tests =~ /example\(\s*'\Q$page\E',\s*'\Q$name\E'/, "$page, example $name has a test");
	}
}

# The reference leaves nothing out.
my $reference = read_file('docs/reference/functions.md');
my $names = $server->sql(
	q{
	SELECT 'weir.' || proname FROM pg_proc WHERE pronamespace = 'weir'::regnamespace
	UNION SELECT 'weir.' || relname FROM pg_class WHERE relnamespace = 'weir'::regnamespace
	UNION SELECT name FROM pg_settings WHERE name LIKE 'weir.%'});
is_deeply([ grep { $reference !~ /`\Q$_\E\b/ } split /\n/, $names ],
	[], 'the reference names every function, view and setting');

done_testing();
