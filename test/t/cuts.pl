# Views show whole transactions, up to one moment, whatever delays the sequencer or a view.
use strict;
use warnings;

use Test::More;
use Weir::Server;

my $server = Weir::Server->new;
$server->sql(
	q{
	CREATE STREAM debits (amount int);
	CREATE TABLE credits (amount int);
	CREATE TABLE states (debit bigint, credit bigint, weight int);
	CREATE CONTINUOUS VIEW debited AS SELECT coalesce(sum(amount), 0) AS debit FROM debits;
	CREATE CONTINUOUS VIEW credited AS SELECT coalesce(sum(amount), 0) AS credit FROM credits;
	CREATE CONTINUOUS VIEW books WITH (sink = 'states') AS SELECT * FROM debited, credited;
	CREATE STREAM others (n int);
	CREATE CONTINUOUS VIEW bystander AS SELECT count(*) FROM others;
	CREATE PROCEDURE transfer(amount int) LANGUAGE sql
		AS 'INSERT INTO debits VALUES (amount); INSERT INTO credits VALUES (amount)';
	CREATE PROCEDURE flush(view regclass) LANGUAGE sql AS 'SELECT weir.flush(view)';
	SELECT weir.flush()});

sub books_are
{
	my ($wanted, $name) = @_;

	return is(
		$server->sql(
			q{CALL flush('books'); SELECT debit, (SELECT count(*) FROM states WHERE debit <> credit) FROM books}
		),
		"$wanted|0",
		$name);
}

# A prepared transaction counts from its commit on, and whole.
$server->sql(q{BEGIN; CALL transfer(1); PREPARE TRANSACTION 'slow'; CALL transfer(10)});
books_are(10, 'a prepared transaction holds nothing up');
$server->restart('immediate');
$server->sql(q{COMMIT PREPARED 'slow'});
books_are(11, 'and comes whole');

# The sequencer finds one of a transaction's two logs locked, and the server crashes meanwhile.
$server->sql(
	q{
	SELECT weir_internal.arm('sequence-before-commit', 'wait');
	INSERT INTO others VALUES (1);
	SELECT weir_internal.await('sequence-before-commit');
	CALL transfer(100);
	BEGIN; LOCK credits; PREPARE TRANSACTION 'lock';
	SELECT weir_internal.disarm('sequence-before-commit')});
for my $when ('while a log is locked', 'after a crash')
{
	is( $server->sql(
			q{CALL flush('debited'); CALL flush('bystander'); SELECT * FROM debited, bystander}),
		'111|1',
		"views that do not read it go on $when");
	$server->await(
		q{SELECT waiting_for ~ 'waits for credits|^a lock' FROM weir.views WHERE view = 'books'::regclass}
	);
	is($server->sql('TABLE books'), '11|11', 'and its readers wait');
	$server->restart('immediate') if $when =~ /locked/;
}
$server->sql(q{ROLLBACK PREPARED 'lock'});
books_are(111, 'until the rest of the transaction has come');

# One side fails, and a flush of the reader tells.
$server->sql(
	'ALTER TABLE credited ADD CONSTRAINT small CHECK (credit < 1000); CALL transfer(1000)');
like($server->error(q{CALL flush('books')}), qr/"credited" is failing/, 'a failing input');
is($server->sql(q{CALL flush('debited'); SELECT debited.debit, credit FROM debited, books}),
	'1111|111', 'holds up only its readers');
$server->sql('ALTER TABLE credited DROP CONSTRAINT small');
books_are(1111, 'and only until it is mended');

# A restart gives a paused view nothing to read.
$server->sql(
	q{
	CREATE CONTINUOUS VIEW mixed AS SELECT * FROM debited, bystander;
	CREATE CONTINUOUS VIEW counted AS SELECT count(*) AS n FROM debits;
	CREATE CONTINUOUS VIEW mean AS SELECT debit / n AS mean FROM debited, counted;
	SELECT weir.flush(); SELECT weir.pause('debited')});
$server->restart;
$server->sql(q{SELECT weir.flush(); INSERT INTO others VALUES (0)});
is($server->sql(q{CALL flush('mixed'); TABLE mixed}),
	'1111|2', 'a paused view that is up to date holds nobody up');
$server->sql(q{SELECT weir.resume('debited'); DROP TABLE mixed, mean, counted});

# A worker dies between its commit and telling the readers.
$server->sql(q{SELECT weir_internal.arm('step-after-commit', 'die'); CALL transfer(1)});
$server->await('TABLE books', '1112|1112');

# Both sides are slow, each at its own pace, so that by chance they would seldom stop at one cut.
$server->sql(
	q{
	CREATE FUNCTION dawdle() RETURNS trigger LANGUAGE plpgsql
		AS 'BEGIN PERFORM pg_sleep(TG_ARGV[0]::float); RETURN NULL; END';
	CREATE TRIGGER slow AFTER UPDATE ON debited EXECUTE FUNCTION dawdle('0.013');
	CREATE TRIGGER slow AFTER UPDATE ON credited EXECUTE FUNCTION dawdle('0.017');
	CREATE TABLE enough ();
	CREATE PROCEDURE trade() LANGUAGE plpgsql AS $$ BEGIN
		WHILE NOT EXISTS (SELECT FROM enough) LOOP CALL transfer(1); COMMIT; END LOOP;
	END $$;
	TRUNCATE states});
my $writer = $server->session;
$writer->begin('CALL trade()');
$server->await('SELECT count(*) > 100 FROM states');
$server->restart('immediate');
$writer->quit;
books_are(
	$server->sql('SELECT sum(amount) FROM credits'),
	'a diamond gets on under load, and through a crash');

# More views are in the midst of a large transaction than there are workers, or stuck ones allowed.
$server->sql(
	q{
	CREATE STREAM load (n int);
	CREATE FUNCTION gated(n int) RETURNS int LANGUAGE plpgsql
		AS 'BEGIN PERFORM pg_advisory_xact_lock_shared(1); RETURN n; END'});
$server->sql(
	"CREATE CONTINUOUS VIEW heavy_$_ AS SELECT count(*), sum(gated(n)) FILTER (WHERE n = 100000) FROM load"
) for 1 .. 6;
my $gate = $server->session;
$gate->sql('SELECT weir.flush(), pg_advisory_lock(1)');
$server->sql('INSERT INTO load SELECT generate_series(1, 200000)');
$server->await(q{SELECT count(*) FROM weir.views WHERE waiting_for LIKE 'its turn%'}, 4);
is($server->sql(q{INSERT INTO others VALUES (2); CALL flush('bystander'); TABLE bystander}),
	3, 'a large transaction delays no view that does not read it');
is($server->sql('SELECT count FROM heavy_1 UNION SELECT count FROM heavy_6'),
	0, 'and does not show before its end');
$gate->quit;
$server->await('SELECT count FROM heavy_1 UNION SELECT count FROM heavy_6', 200000);

done_testing();
