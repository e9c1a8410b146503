# The SQL examples and the links of the manual.
#
# A block that opens with "```sql" runs on any server.  One that opens with "```sql NAME" needs
# more, and is run by the test that has it.
package Weir::Manual;

use strict;
use warnings;

use Carp qw(croak);
use Exporter qw(import);

our @EXPORT_OK = qw(anchors examples example links read_file);

sub read_file
{
	my ($path) = @_;

	open my $file, '<', $path or croak "cannot read $path: $!";
	my $text = do { local $/ = undef; <$file> };
	close $file;
	return $text;
}

# Each has its name or '', its sql, and the output that a block of text directly after it shows.
sub examples
{
	my ($page) = @_;
	my $text = read_file($page);
	my @examples;

	while ($text =~ /^```sql[ ]?(\S*)\n (.*?) ^```\n (?: \n?```text\n (.*?) ^```\n )?/msgx)
	{
		push @examples, { name => $1, sql => $2, shown => $3 // '' };
	}
	return @examples;
}

# A named example as a psql script, with the given variables set.
sub example
{
	my ($page, $name, %variables) = @_;
	my ($example) = grep { $_->{name} eq $name } examples($page);

	croak "$page has no example \"$name\"" unless $example;
	return join('', map { "\\set $_ '$variables{$_}'\n" } keys %variables) . $example->{sql};
}

sub without_code_blocks
{
	my ($page) = @_;

	return read_file($page) =~ s/^```.*?^```$//msgr;
}

# Where the page's links and images point, unless that is another site.
sub links
{
	my ($page) = @_;

	return grep { !m{://} } without_code_blocks($page) =~ /\]\(([^)\s]+)\)/g;
}

# The anchors that GitHub makes of the page's headings.
sub anchors
{
	my ($page) = @_;

	return map { lc s/[^\w -]//gr =~ tr/ /-/r } without_code_blocks($page) =~ /^#+ (.*)$/mg;
}

1;
