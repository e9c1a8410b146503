# Runs the SQL examples of the manual, each page in a database of its own.  Where a block of text
# follows an example directly, the example's output must end with it.  Also checks that links
# resolve, and that the reference is complete.
use strict;
use warnings;

use File::Basename qw(dirname);
use File::Find qw(find);
use Test::More;
use Weir::Manual qw(anchors examples links read_file);
use Weir::Server;

my @pages = glob 'README*.md CHANGELOG.md docs/*.md docs/*/*.md';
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

# Whether a path, perhaps with an anchor, names something.
sub resolves
{
	my ($target) = @_;
	my ($path, $anchor) = split /#/, $target;

	return -e $path && (!defined $anchor || grep { $_ eq $anchor } anchors($path));
}

# The pages that comments, messages and scripts name by their path from the root.
sub pages_named_in_code
{
	my @named;
	my $visit = sub {
		return $File::Find::prune = 1 if m{/(?:build|node_modules)$};
		push @named, read_file($_) =~ m{(?<![\w./]) (docs/[\w/-]+\.md (?:\#[\w-]+)?)}gx
		  if -f && -T;
	};

	find({ wanted => $visit, no_chdir => 1 },
		qw(META.json Makefile console dbt debian examples monitoring sidecar sql src test));
	return @named;
}

for my $page (@pages)
{
	my @examples = examples($page);
	my @plain = grep { $_->{name} eq '' } @examples;

	ok(read_file($page) !~ /^```\n\n?```\n/m, "$page shows no output that is not compared");
	run_page($page, @plain) if @plain;
	for my $name (grep { $_ ne '' } map { $_->{name} } @examples)
	{
		ok($tests =~ /example\(\s*'\Q$page\E',\s*'\Q$name\E'/, "$page, example $name has a test");
	}
}

for my $page (@pages, glob 'test/README*.md test/*/README*.md')
{
	is_deeply([ grep { !resolves(/^#/ ? "$page$_" : dirname($page) . "/$_") } links($page) ],
		[], "the links of $page resolve");
}
is_deeply([ grep { !resolves($_) } pages_named_in_code() ], [], 'the pages that code names exist');

my %listed = map { ("docs/$_" => 1) } 'README.md', links('docs/README.md');
is_deeply([ grep { /^docs/ && !$listed{$_} } @pages ], [], 'the contents list every page');

# The reference leaves nothing out.
my %names = (
	functions =>
	  q{SELECT 'weir.' || proname FROM pg_proc WHERE pronamespace = 'weir'::regnamespace},
	settings => q{SELECT name FROM pg_settings WHERE name LIKE 'weir.%'},
	status => q{
		SELECT unnest(ARRAY['weir.' || table_name, column_name::text])
		FROM information_schema.columns WHERE table_schema = 'weir'});
for my $topic (sort keys %names)
{
	my $page = "docs/reference/$topic.md";
	my $text = read_file($page);

	is_deeply([ grep { $text !~ /`\Q$_\E\b/ } split /\n/, $server->sql($names{$topic}) ],
		[], "$page is complete");
}

done_testing();
