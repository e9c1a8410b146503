\i test/setup.sql
\pset tuples_only on

-- Views of a group are written by one transaction, also where one reads the others.
CREATE STREAM sales (amount int);
CREATE STREAM refunds (amount int);
CREATE CONTINUOUS VIEW sold WITH (together = 'till') AS SELECT sum(amount) FROM sales;
CREATE CONTINUOUS VIEW refunded WITH (together = 'till') AS SELECT sum(amount) FROM refunds;
CREATE CONTINUOUS VIEW doubled AS SELECT 2 * sum AS twice FROM sold;
CREATE CONTINUOUS VIEW net WITH (together = 'till') AS SELECT twice / 2 - sum AS net FROM doubled, refunded;
CREATE CONTINUOUS VIEW apart AS SELECT count(*) FROM sales;
CREATE VIEW writers AS SELECT count(DISTINCT xmin::text) FROM (SELECT xmin FROM sold
	UNION ALL SELECT xmin FROM refunded UNION ALL SELECT xmin FROM net) rows;
INSERT INTO sales VALUES (10) \; INSERT INTO refunds VALUES (1);
SELECT weir.flush();
SELECT * FROM sold, refunded, net, writers;
SELECT weir.definition('sold') LIKE '%together = ''till''%';

-- They wait for each other.  So does "doubled", which lies between two of them.
SELECT weir.pause('refunded');
INSERT INTO sales VALUES (20);
SELECT weir.flush();
SELECT * FROM sold, net, apart;
SELECT view, status, waiting_for FROM weir.views;
SELECT weir.flush('sold');
SELECT weir.resume('refunded');
SELECT weir.flush('net');
SELECT * FROM sold, net;

-- One that fails takes the whole step with it, and a flush of any reports that one.
ALTER TABLE net ADD CONSTRAINT positive CHECK (net > 0);
INSERT INTO sales VALUES (1) \; INSERT INTO refunds VALUES (100);
SELECT weir.flush('sold');
SELECT * FROM sold, refunded, net;
SELECT view, status, waiting_for FROM weir.views WHERE view IN ('sold'::regclass, 'net'::regclass);
ALTER TABLE net DROP CONSTRAINT positive;
SELECT weir.flush();
SELECT * FROM sold, refunded, net, writers;

-- One that stops at a bad row does so between two transactions.
CREATE CONTINUOUS VIEW shares WITH (together = 'till', on_error = 'stop') AS SELECT sum(100 / amount) FROM sales;
SELECT weir.flush();
INSERT INTO sales VALUES (50), (0);
SELECT weir.flush('sold');
SELECT * FROM sold, shares;
DROP CONTINUOUS VIEW shares;
SELECT weir.flush();
TABLE sold;

-- No code that the step runs may pause another view of it.
CREATE FUNCTION meddle() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN PERFORM weir.pause('net'); RETURN NULL; END$$;
CREATE TRIGGER meddle AFTER UPDATE ON sold EXECUTE FUNCTION meddle();
INSERT INTO sales VALUES (9);
SELECT weir.flush('sold');
DROP TRIGGER meddle ON sold;

-- A name counts for one owner, and follows a change of owner.
CREATE ROLE regress_clerk;
GRANT SELECT ON refunds TO regress_clerk;
CREATE CONTINUOUS VIEW guest WITH (together = 'till') AS SELECT count(*) FROM refunds;
SELECT weir.pause('guest');
INSERT INTO sales VALUES (10);
SELECT weir.flush();
ALTER TABLE guest OWNER TO regress_clerk;
SELECT weir.flush('sold');
TABLE sold;

-- A view can leave and join, and keeps its state.
SELECT weir.pause('refunded');
ALTER TABLE apart SET (together = 'till');
SELECT weir.flush();
INSERT INTO sales VALUES (100);
SELECT weir.flush('apart');
ALTER TABLE apart RESET (together);
SELECT weir.flush('apart');
SELECT * FROM apart, sold;
SELECT weir.resume('refunded');

-- Two groups that read each other step as one.
CREATE CONTINUOUS VIEW a1 WITH (together = 'a') AS SELECT sum(amount) FROM sales;
CREATE CONTINUOUS VIEW b1 WITH (together = 'b') AS SELECT sum + 1 AS sum FROM a1;
CREATE CONTINUOUS VIEW b2 WITH (together = 'b') AS SELECT sum(amount) FROM refunds;
CREATE CONTINUOUS VIEW a2 WITH (together = 'a') AS SELECT sum + 1 AS sum FROM b2;
SELECT weir.flush();
SELECT * FROM a1, b1, b2, a2;

CREATE CONTINUOUS VIEW nameless WITH (together = '') AS SELECT count(*) FROM sales;
CREATE CONTINUOUS VIEW nameless WITH (together) AS SELECT count(*) FROM sales;
