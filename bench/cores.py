"""One view on two workers against one, and what of its work no number of workers would share."""

import re
import statistics
from dataclasses import dataclass

from measure import Bench, Stopwatch, print_table, process_seconds

EVENTS = """SELECT g AS id, timestamptz '2025-01-01' + g * interval '10 ms' AS ts,
                   draw(g, 1, 1000) AS k, draw(g, 2, 100000) / 100.0 AS v,
                   format('GET /%s/%s?id=%s', left(md5(g::text), 2), md5((g % 999)::text), g) AS url
            FROM generate_series(1, {}) g"""
STREAM = """CREATE STREAM s (id int, ts timestamptz, k int, v numeric, url text)
            WITH (time = 'ts', retention = 'forever')"""

FUNCTIONS = """
CREATE OR REPLACE FUNCTION public.collatz(n bigint) RETURNS int
  LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE AS $$
  DECLARE steps int = 0;
  BEGIN
    WHILE n > 1 LOOP
      n = CASE WHEN n % 2 = 0 THEN n / 2 ELSE 3 * n + 1 END;
      steps = steps + 1;
    END LOOP;
    RETURN steps;
  END $$;
CREATE OR REPLACE FUNCTION public.add_log(total numeric, v numeric) RETURNS numeric
  LANGUAGE sql IMMUTABLE PARALLEL SAFE RETURN total + ln(v + 1);
CREATE OR REPLACE AGGREGATE public.sum_logs(numeric)
  (sfunc = public.add_log, stype = numeric, initcond = '0', parallel = safe)"""


@dataclass(frozen=True)
class Case:
    events: int
    query: str
    options: str = ""


CASES = {
    "A PL/pgSQL function, summed by key": Case(
        100_000, "SELECT k, sum(collatz(id)) FROM s GROUP BY k"
    ),
    "Counts by a regular expression": Case(
        300_000, r"SELECT regexp_replace(url, '/\w+\?.*', ''), count(*) FROM s GROUP BY 1"
    ),
    "A user's aggregate, by key": Case(300_000, "SELECT k, sum_logs(v) FROM s GROUP BY k"),
    "Quartiles by key and hour, final": Case(
        1_000_000,
        """SELECT date_trunc('hour', ts), k,
                  percentile_disc('{0.25,0.5,0.75}'::float8[]) WITHIN GROUP (ORDER BY v)
           FROM s GROUP BY 1, 2""",
        ", emit = 'final'",
    ),
    "A self-join within a minute, counted": Case(
        300_000,
        """SELECT a.k, count(*) FROM s a JOIN s b ON a.k = b.k AND a.v > b.v * 9
           AND b.ts BETWEEN a.ts AND a.ts + '1 minute' GROUP BY 1""",
    ),
    "Peaks of a moving deviation": Case(
        300_000,
        """SELECT k, max(d) FROM (SELECT k, stddev(v) OVER (PARTITION BY k ORDER BY ts
                                              ROWS 9 PRECEDING) AS d FROM s) x GROUP BY k""",
    ),
    "A plain sum by key": Case(3_000_000, "SELECT k, sum(id) FROM s GROUP BY k"),
}


@dataclass(frozen=True)
class Turn:
    seconds: float
    cpu_seconds: float  # of all workers
    shared_seconds: float  # the part of that which went to shares


def worker_seconds(bench: Bench) -> dict[str, float]:
    return {process.name: process_seconds(process) for process in bench.workers()}


def replay(bench: Bench, case: Case, workers: int, check: bool) -> Turn:
    """Times a new view as it reads the retained events."""
    bench.sql("DROP TABLE IF EXISTS result; CHECKPOINT")
    before = worker_seconds(bench)
    watch = Stopwatch()
    options = f"parallel = {workers}{case.options}"
    bench.sql(f"CREATE CONTINUOUS VIEW result WITH ({options}) AS {case.query}")
    bench.flush()
    seconds = watch.seconds()
    cpu = sum(spent - before.get(pid, 0) for pid, spent in worker_seconds(bench).items())
    plan = bench.value("SELECT string_agg(line, '') FROM weir.explain('result') line")
    if check:
        bench.check("result", case.query)
    return Turn(seconds, cpu, sum(map(float, re.findall(r"([\d.]+) ms of CPU", plan))) / 1000)


def measure(bench: Bench, name: str) -> list[object]:
    case = CASES[name]
    events = int(case.events * bench.scale)
    bench.sql(f"DROP TABLE IF EXISTS plain.s; CREATE TABLE plain.s AS {EVENTS.format(events)}")
    bench.begin(
        STREAM,
        "INSERT INTO s TABLE plain.s",
        "SELECT weir.advance('s', timestamptz '2026-01-01')",
    )
    turns = [[replay(bench, case, n, turn == 0) for n in (1, 2)] for turn in range(bench.rounds)]
    alone = statistics.median(one.cpu_seconds for one, _ in turns)
    shared = statistics.median(two.shared_seconds for _, two in turns)
    serial = statistics.median(two.cpu_seconds - two.shared_seconds for _, two in turns)
    return [
        name,
        round(events / statistics.median(one.seconds for one, _ in turns)),
        statistics.median(one.seconds / two.seconds for one, two in turns),
        (serial + shared) / alone,
        f"{serial / (serial + shared):.0%}",
        *(min(alone, serial + shared) / (serial + shared / cores) for cores in (2, 16)),
    ]


def run(bench: Bench) -> None:
    bench.sql(FUNCTIONS)
    print_table(
        "One view with parallel = 2, against parallel = 1",
        [
            "Work",
            "Events a second, with 1",
            "Times as fast",
            "Times the CPU",
            "Serial",
            "From CPU time: 2 cores",
            "16 cores",
        ],
        (measure(bench, name) for name in CASES if bench.wants(name)),
    )
    bench.sql("DROP TABLE IF EXISTS plain.s")
