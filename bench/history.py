"""The cost of a step for each operator, with some history behind it and with ten times that."""

import statistics
from collections.abc import Iterator, Sequence

from measure import Bench, Stopwatch, print_table

STEP_EVENTS = 500
STEPS = 30

NEAR = "b.k = a.k AND b.ts BETWEEN a.ts AND a.ts + interval '1 second'"
BY_TIME = "PARTITION BY k ORDER BY ts"

# Over two streams, a and b, of 1,000 events a second and 200 keys.
QUERIES = {
    "Filter": "SELECT id, v FROM a WHERE v < 100",
    "Lookup": "SELECT a.id, label FROM a JOIN labels USING (k)",
    "Landmark aggregate": "SELECT k, count(*), max(v) FROM a GROUP BY k",
    "Distinct aggregate": "SELECT k, count(DISTINCT v % 50) FROM a GROUP BY k",
    "Tumbling window": "SELECT window_end, k, sum(v) FROM a, weir.tumble(ts, '1 s') GROUP BY 1, 2",
    "Hopping window": """SELECT window_end, k, sum(v)
                         FROM a, weir.hop(ts, '5 s', '1 s') GROUP BY 1, 2""",
    "Session": """SELECT k, window_start, window_end, count(*)
                  FROM a, weir.session(ts, '500 ms') GROUP BY 1, 2, 3""",
    "Sliding window": """SELECT k, max(v) FROM a
                         WHERE ts > weir.watermark('a') - interval '10 s' GROUP BY k""",
    "Interval join": f"SELECT a.id, b.v FROM a LEFT JOIN b ON {NEAR} AND b.v < 200",
    "Anti join": f"SELECT id FROM a WHERE NOT EXISTS (SELECT FROM b WHERE {NEAR})",
    "Keyed join (state grows)": "SELECT id, a.v + b.v AS total FROM a JOIN b USING (id)",
    "As-of join": """SELECT a.id, latest.v FROM a LEFT JOIN LATERAL
        (SELECT v FROM b WHERE b.k = a.k AND b.ts <= a.ts ORDER BY ts DESC LIMIT 1) latest
        ON true""",
    "Top-N": """SELECT * FROM
        (SELECT k, id, row_number() OVER (PARTITION BY k ORDER BY id DESC) AS n FROM a) ranked
        WHERE n <= 3""",
    "Latest per key": "SELECT DISTINCT ON (k) k, v FROM a ORDER BY k, ts DESC",
    "OVER": f"""SELECT id, lag(v) OVER w, sum(v) OVER w, avg(v) OVER (w ROWS 9 PRECEDING)
                FROM a WINDOW w AS ({BY_TIME})""",
    "Pattern": f"""SELECT id FROM
        (SELECT id, weir.match('a{{3,}}b', v < 500, v > 900) OVER ({BY_TIME} RANGE '5 s' PRECEDING)
         FROM a) matched WHERE match IS NOT NULL""",
    "Union": "SELECT k, count(*) FROM (TABLE a UNION ALL TABLE b) merged GROUP BY k",
    "Share of a total": "SELECT k, count(*) / sum(count(*)) OVER () AS share FROM a GROUP BY k",
}


class Copy:
    """The streams and the view, in a schema of their own."""

    def __init__(self, bench: Bench, schema: str, query: str) -> None:
        self.bench = bench
        self.schema = schema
        self.sent = 0
        bench.sql(f"DROP SCHEMA IF EXISTS {schema} CASCADE; CREATE SCHEMA {schema}")
        bench.sql(f"SET search_path = {schema}, public")
        for name in "ab":
            bench.sql(
                f"CREATE STREAM {name} (id int, ts timestamptz, k int, v int) WITH (time = ts)"
            )
        bench.sql(f"CREATE CONTINUOUS VIEW result AS {query}")

    def step(self, events: int) -> float:
        inserts = [
            f"""INSERT INTO {self.schema}.{name}
                SELECT i, to_timestamp(1.7e9) + i * interval '1 ms', draw(i, {salt}, 200),
                       draw(i, {salt + 1}, 1000)
                FROM generate_series({self.sent}, {self.sent + events - 1}) i"""
            for name, salt in (("a", 1), ("b", 3))
        ]
        self.sent += events
        watch = Stopwatch()
        self.bench.sql("; ".join(inserts))
        self.bench.sql(f"SELECT weir.flush('{self.schema}.result', '30 minutes')")
        return watch.seconds()


def measure(bench: Bench, name: str) -> tuple[str, float, float, float]:
    history = int(50_000 * bench.scale)
    copies = [Copy(bench, schema, QUERIES[name]) for schema in ("short", "long")]
    copies[0].step(history)
    copies[1].step(10 * history)
    turns = [[copy.step(STEP_EVENTS) for copy in copies] for _ in range(STEPS)]
    short, long = (statistics.median(times) for times in zip(*turns, strict=True))
    return name, short * 1000, long * 1000, long / short


def lines(bench: Bench) -> Iterator[Sequence[object]]:
    rows = []
    for name in filter(bench.wants, QUERIES):
        rows.append(measure(bench, name))
        yield rows[-1]
    if rows:
        columns = list(zip(*rows, strict=True))[1:]
        yield ["Geometric mean", *map(statistics.geometric_mean, columns)]
        name, *figures = max(rows, key=lambda row: row[3])
        yield [f"The worst, {name}", *figures]


def run(bench: Bench) -> None:
    bench.begin(
        "CREATE TABLE public.labels AS SELECT k, k::text AS label FROM generate_series(0, 199) k",
        "SET synchronous_commit = off",
    )
    print_table(
        f"Writing {STEP_EVENTS} events to each of two streams and flushing, by operator",
        ["Operator", "At 1x the history, ms", "At 10x, ms", "Times as long"],
        lines(bench),
    )
    bench.sql("DROP SCHEMA IF EXISTS short, long CASCADE; RESET synchronous_commit")
