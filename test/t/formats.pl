# Stored values outlive the OIDs of their types, and damaged ones give an error.
use strict;
use warnings;

use Test::More;
use Weir::Server;

my $server = Weir::Server->new;
$server->sql(
	q{
	CREATE TYPE mood AS ENUM ('sad', 'ok', 'glad');
	CREATE TYPE part AS (gone int, mood mood, label text);
	ALTER TYPE part DROP ATTRIBUTE gone;
	CREATE TYPE moods AS RANGE (subtype = mood, multirange_type_name = many_moods);
	CREATE TABLE target ();
	CREATE FOREIGN TABLE s (n int, word text, m mood, ms mood[], p part, r many_moods, c regclass)
	  SERVER weir;
	CALL oracle.view('by_all', 'SELECT m, ms, p, r, c, count(*) FROM s GROUP BY 1, 2, 3, 4, 5');
	CALL oracle.view('by_record', 'SELECT x::text, sum(n)
	                               FROM (SELECT n, ROW(m, c) AS x FROM s) s GROUP BY s.x');
});
my $send = q{CALL oracle.send('s', $$
	SELECT i, nullif('w' || i % 3, 'w0'), m, ARRAY[m, NULL], (m, 'x')::part,
	       many_moods(moods(m, NULL)), 'target'
	FROM generate_series(1, 12) i, LATERAL (SELECT (enum_range(NULL::mood))[1 + i % 3]) e (m)$$)};
$server->sql($send);
$server->check('before the dump');

# One object is renamed, and the name of one that is dropped goes to another.
$server->sql(
	q{CREATE TABLE brief (); CREATE STREAM audit (c regclass) WITH (retention = '0');
	  CALL oracle.view('by_table', 'SELECT c, count(*) FROM audit GROUP BY c');
	  CREATE TABLE named (); CALL oracle.send('audit', $$VALUES ('named'), ('brief')$$);
	  SELECT weir.flush();
	  ALTER TABLE named RENAME TO renamed; DROP TABLE brief; CREATE TABLE brief ()});

$server->run('pg_dump', '--format=custom', '--file=all.dump',
	$server->sql('SELECT current_database()'));
$server->sql('CREATE DATABASE restored');
$server->run('pg_restore', '--exit-on-error', '--dbname=restored', 'all.dump');
my $restored = $server->with(database => 'restored');
my $oid = q{SELECT 'mood'::regtype::oid};
isnt($restored->sql($oid), $server->sql($oid), 'the restore gave the types other OIDs');
$restored->sql($send);
$restored->sql(q{CALL oracle.send('audit', $$SELECT c FROM twin.audit UNION SELECT 'brief'$$)});
$restored->check('new events join the groups that were restored');
is($restored->sql(q{SELECT oracle.difference('TABLE s', 'TABLE twin.s')}),
	'', 'and the log reads as before');

# Each byte of the batch is changed in turn, with and without a checksum to match.
$server->sql(
	q{
	DROP TABLE by_all, by_record, by_table;
	DROP FOREIGN TABLE audit CASCADE;
	CREATE FUNCTION sealed(body bytea) RETURNS bytea LANGUAGE plpgsql AS $$
	DECLARE
	  crc bigint := 4294967295;
	BEGIN
	  FOR i IN 0 .. length(body) - 1 LOOP
	    crc := crc # get_byte(body, i);
	    FOR bit IN 1 .. 8 LOOP
	      crc := (crc >> 1) # ((crc & 1) * 2197175160);
	    END LOOP;
	  END LOOP;
	  FOR i IN 0 .. 3 LOOP
	    body := body || set_byte('\x00', 0, (~crc >> 8 * i & 255)::int);
	  END LOOP;
	  RETURN body;
	END $$;
	CREATE FUNCTION read_as(damaged bytea) RETURNS text LANGUAGE plpgsql AS $$
	BEGIN
	  UPDATE weir_internal.batches SET data = damaged WHERE data IS NOT NULL;
	  PERFORM s::text FROM s;
	  RAISE USING ERRCODE = 'WHOLE';
	EXCEPTION WHEN OTHERS THEN
	  RETURN SQLSTATE;
	END $$;
	CREATE TABLE good AS
	SELECT data, substr(data, 1, length(data) - 4) AS body
	FROM weir_internal.batches WHERE data IS NOT NULL;
});

sub outcomes
{
	my ($bytes) = @_;
	return $server->sql(
		qq{
		SELECT string_agg(DISTINCT read_as($bytes), ' ')
		FROM good, generate_series(0, length(body) - 1) i});
}

is($server->sql('SELECT read_as(data) FROM good'), 'WHOLE', 'the batch reads as it is');
is(outcomes('set_byte(data, i, get_byte(data, i) # 4)'), 'XX001', 'any changed byte is noticed');
is(outcomes('substr(data, 1, i)'), 'XX001', 'and so is a batch cut short');

SKIP:
{
	skip 'the checksum is written low byte first here', 2
	  if pack('L', 1) ne pack('V', 1);
	for my $change ('get_byte(body, i) # 1', '255')
	{
		is(outcomes("sealed(set_byte(body, i, $change))"),
			'WHOLE XX001', "behind a good checksum, a byte set to $change is read or refused");
	}
}
like(
	$server->error(
		q{
		BEGIN;
		UPDATE weir_internal.batches SET data = set_byte(data, 0, 9);
		TABLE s}),
	qr/unknown format version 9/,
	'an unknown version is named');

# The values of timelines are stored apart from the batches, in two places.
$server->sql(
	q{
	CREATE STREAM meters (tick int, meter numeric) WITH (time = 'tick', timeline = 'meter');
	INSERT INTO meters VALUES (1, 1.5), (12, 1.5);
	SELECT weir.flush('meters');
	UPDATE weir_internal.batches SET moves = set_byte(moves, 11, 255) WHERE moves IS NOT NULL;
	UPDATE weir_internal.timelines SET value = set_byte(value, 3, 255);
	CREATE CONTINUOUS VIEW tens WITH (emit = 'final') AS
	  SELECT meter, window_start, count(*) FROM meters, weir.tumble(tick, 10) GROUP BY 1, 2});
like($server->error(q{SELECT weir.flush('tens')}),
	qr/XX001.*timelines/, 'a view notices a damaged timeline');
$server->sql('DROP TABLE tens; INSERT INTO meters VALUES (13, 1.5)');
$server->await(
	q{SELECT pg_read_file('../log') ~ 'of "meters" to its log[^\n]*(\n[^\n]*)?timelines do not'});
pass('and so does the log');

done_testing();
