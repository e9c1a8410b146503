\i test/setup.sql
-- A load whose own order makes most of its events late gets one warning.
CREATE STREAM history (ts timestamptz, device int) WITH (time = 'ts', lateness = '1 minute');
CREATE STREAM devices (ts timestamptz, device int) WITH (time = 'ts', timeline = 'device', disorder = 'drop');
CREATE TABLE old AS
  SELECT timestamptz '2020-01-01' + i * interval '1 second' AS ts, i % 7 AS device, oracle.pick(i, 1, 1000000) AS lot
  FROM generate_series(1, 10000) i;
INSERT INTO history SELECT ts, device FROM old ORDER BY lot, ts;
INSERT INTO devices SELECT ts, device FROM old ORDER BY lot, ts;
SELECT weir.flush();
SELECT stream, late FROM weir.streams ORDER BY 1;
COPY history (ts) FROM PROGRAM 'seq -f "%g-01-01" 2019 -1 2000';

-- Not so one that is late as a whole, in order by timeline, or behind an outlier.
INSERT INTO history SELECT ts, device FROM old ORDER BY ts;
INSERT INTO devices SELECT ts, device FROM old ORDER BY device, ts;
INSERT INTO history SELECT '2999-01-01', 0 UNION ALL (SELECT ts, device FROM old ORDER BY ts);
