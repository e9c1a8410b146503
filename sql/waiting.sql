\i test/setup.sql

-- A window that is simply still open is not waiting.
CREATE STREAM readings (ts timestamptz, device text) WITH (time = 'ts', timeline = 'device');
CREATE CONTINUOUS VIEW hourly WITH (emit = 'final') AS
	SELECT date_trunc('hour', ts) AS hour, count(*) FROM readings GROUP BY 1;
CREATE CONTINUOUS VIEW live AS SELECT date_trunc('hour', ts) AS hour, count(*) FROM readings GROUP BY 1;
CREATE CONTINUOUS VIEW daily WITH (emit = 'final') AS
	SELECT date_trunc('day', hour) AS day, sum(count) FROM live GROUP BY 1;
CREATE CONTINUOUS VIEW by_device WITH (emit = 'final') AS
	SELECT date_trunc('hour', ts) AS hour, device, count(*) FROM readings GROUP BY 1, 2;
CREATE VIEW waiting AS SELECT view, waiting_for FROM weir.views WHERE waiting_for IS NOT NULL;
INSERT INTO readings VALUES ('2025-01-01 09:20', 'cellar'), ('2025-01-01 09:50', 'roof');
SELECT weir.flush();
TABLE waiting;

-- It is once another timeline has passed its end.  That also shows through a view, but not where
-- results are out already, or each timeline has its own.
INSERT INTO readings VALUES ('2025-01-01 11:00', 'roof');
SELECT weir.flush();
TABLE waiting;
INSERT INTO readings VALUES ('2025-01-02 11:00', 'roof');
SELECT weir.flush();
TABLE waiting;

-- The value of a timeline is data.
CREATE ROLE regress_watcher;
GRANT SELECT ON hourly TO regress_watcher;
SET ROLE regress_watcher;
SELECT view, waiting_for FROM weir.views;
RESET ROLE;

INSERT INTO readings VALUES ('2025-01-02 11:10', 'cellar');
SELECT weir.flush();
TABLE waiting;

-- Of two inputs, the one whose watermark is the least is named.
CREATE STREAM north (t bigint) WITH (time = 't');
CREATE STREAM south (t bigint) WITH (time = 't');
CREATE CONTINUOUS VIEW hundreds WITH (emit = 'final') AS
	SELECT t / 100 AS hundred, count(*) FROM (TABLE north UNION ALL TABLE south) events GROUP BY 1;
INSERT INTO north VALUES (10), (90);
SELECT weir.flush();
TABLE waiting;
INSERT INTO north VALUES (250);
SELECT weir.flush();
TABLE waiting;
INSERT INTO south VALUES (900);
SELECT weir.flush();
TABLE waiting;
INSERT INTO north VALUES (910);
SELECT weir.flush();
TABLE waiting;
