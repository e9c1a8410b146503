\i test/setup.sql
\pset tuples_only on

-- Credits and debits as two views, and their difference as a third, which is always zero.
CREATE STREAM transfers (payer int, payee int, amount int);
CREATE TABLE differences (difference numeric, volume numeric, weight int);
CREATE CONTINUOUS VIEW credits AS SELECT payee, sum(amount) FROM transfers GROUP BY 1;
CREATE CONTINUOUS VIEW debits AS SELECT payer, sum(amount) FROM transfers GROUP BY 1;
CREATE CONTINUOUS VIEW paid AS SELECT sum(sum) FROM debits;
CREATE CONTINUOUS VIEW books WITH (sink = 'differences') AS
	SELECT sum(amount) AS difference, sum(abs(amount)) / 2 AS volume
	FROM (SELECT sum FROM credits UNION ALL SELECT -sum FROM paid) sides (amount);
INSERT INTO transfers VALUES (1, 2, 10);
SELECT weir.flush();

-- A paused view that has nothing to read holds nobody up.
CREATE STREAM notes (note text);
CREATE CONTINUOUS VIEW annotated AS SELECT note, sum FROM notes, paid;
SELECT weir.pause('debits');
INSERT INTO notes VALUES ('first');
SELECT weir.flush('annotated');
TABLE annotated;

-- One that has holds up its readers, and only those.  They say so, and so does a flush.
INSERT INTO transfers VALUES (2, 3, 5);
SELECT weir.flush();
INSERT INTO notes VALUES ('second');
SELECT weir.flush();
SELECT (SELECT sum(sum) FROM credits), difference, volume FROM books;
SELECT view, status, waiting_for FROM weir.views;
SELECT weir.flush('debits');
SELECT weir.flush('books');

-- A new view of both shows nothing until there is a moment that both have reached.
CREATE CONTINUOUS VIEW sides AS SELECT (SELECT sum(sum) FROM credits) AS credit, sum AS debit FROM paid;
SELECT weir.flush();
SELECT count(*) FROM sides;
SELECT weir.resume('debits');
SELECT weir.flush();
TABLE sides;
SELECT * FROM annotated ORDER BY note;

-- Likewise across a rebuild of one side.
SELECT weir.pause('debits');
INSERT INTO transfers VALUES (3, 1, 1);
SELECT weir.rebuild('credits');
SELECT weir.flush();
TABLE sides;
SELECT weir.resume('debits');
SELECT weir.flush();
TABLE sides;
SELECT DISTINCT difference, volume FROM differences WHERE volume > 0 ORDER BY 2;
DROP STREAM transfers, notes CASCADE;

-- Changes that cancel out leave no row in a feed, and yet nobody may stop between them.
CREATE TABLE flags (up bool);
CREATE TABLE lamps (lit bool);
CREATE TABLE seen (up bool, lit bool, weight int);
INSERT INTO flags VALUES (false);
INSERT INTO lamps VALUES (false);
CREATE CONTINUOUS VIEW flag AS SELECT bool_or(up) AS up FROM flags;
CREATE CONTINUOUS VIEW pair WITH (sink = 'seen') AS SELECT up, lit FROM flag, lamps;
SELECT weir.flush();
SELECT weir.pause('flag');
UPDATE flags SET up = true \; UPDATE lamps SET lit = true;
SELECT weir.flush();
UPDATE flags SET up = false \; UPDATE lamps SET lit = false;
SELECT weir.flush();
SELECT weir.resume('flag');
SELECT weir.flush();
SELECT count(*) FILTER (WHERE up <> lit) FROM seen;

-- A new view knows a table only as it is now, so it waits for its other input to get as far.
SELECT weir.pause('flag');
UPDATE flags SET up = true \; TRUNCATE lamps;
CREATE CONTINUOUS VIEW late WITH (follow = 'lamps') AS SELECT up, lit FROM flag LEFT JOIN lamps ON true;
SELECT weir.flush();
SELECT count(*) FROM late;
SELECT weir.resume('flag');
SELECT weir.flush();
TABLE late;

-- What the clock changes reaches both sides of a diamond as one moment too.
SELECT weir_internal.set_clock('2025-01-01 10:00');
CREATE STREAM visits (at timestamptz);
CREATE CONTINUOUS VIEW recent AS SELECT at FROM visits WHERE at > now() - interval '1 hour';
CREATE CONTINUOUS VIEW one AS SELECT count(*) FROM recent;
CREATE CONTINUOUS VIEW other AS SELECT count(at) FROM recent;
CREATE CONTINUOUS VIEW counts AS SELECT one.count AS one, other.count AS other FROM one, other;
INSERT INTO visits VALUES ('2025-01-01 09:10'), ('2025-01-01 09:50');
SELECT weir.flush();
SELECT weir.pause('other');
SELECT weir_internal.set_clock('2025-01-01 10:30');
SELECT weir.flush();
SELECT (TABLE one), * FROM counts;
SELECT weir.resume('other');
SELECT weir.flush();
TABLE counts;
SELECT weir_internal.set_clock(NULL);

-- A view whose sink is full still goes on if the sink's reader is waiting for it.
CREATE STREAM numbers (n int);
CREATE STREAM copies (n int) WITH (max_backlog = '1kB');
CREATE CONTINUOUS VIEW copier WITH (sink = 'copies') AS SELECT n FROM numbers;
CREATE CONTINUOUS VIEW matched AS SELECT count(*) FROM copier JOIN copies USING (n);
SELECT weir.flush();
SELECT weir.pause('copier');
INSERT INTO numbers VALUES (1);
SELECT weir.flush();
INSERT INTO copies SELECT hashint4(n) FROM generate_series(1, 2000) n;
SELECT weir.flush();
SELECT weir.resume('copier');
SELECT weir.flush();
TABLE matched;
