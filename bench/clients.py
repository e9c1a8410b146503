"""Many small writes: their rate, and the time until each shows in a result."""

import re
import statistics
import subprocess
from functools import partial

from loads import COLUMNS, W1
from measure import Bench, Stopwatch, print_table

TABLE = f"CREATE TABLE events ({COLUMNS.format('int')})"
STREAM = f"CREATE STREAM events ({COLUMNS.format('int')}) WITH (time = 'ts')"

SCRIPT = """\\set amount random(0, 999)
INSERT INTO trial.events VALUES (now(), :client_id, 'region ' || :client_id, :amount)
"""

# Each ends in a view "seen" whose one row has the count of all events.
SHAPES = {
    "one view": {"seen": "SELECT region, count(*) FROM events GROUP BY 1"},
    "a diamond of four views": {
        "halves": "SELECT user_id % 2 AS odd, region, count(*) FROM events GROUP BY 1, 2",
        "totals": "SELECT region, sum(count)::bigint AS total FROM halves GROUP BY 1",
        "peaks": "SELECT region, max(count) AS peak FROM halves GROUP BY 1",
        "seen": """SELECT total AS count FROM totals JOIN peaks USING (region)
                   WHERE peak = (total + 1) / 2""",
    },
}
TRIPS = 2000
QUANTILES = {"median": 50, "99th percentile": 99}


def insert_concurrently(bench: Bench, statements: list[str], counted: str, _check: bool) -> float:
    """Seconds a row."""
    bench.begin(*statements)
    each = str(max(int(5000 * bench.scale), 100))
    host = bench.connection.info.host
    watch = Stopwatch()
    report = subprocess.run(
        [
            "pgbench",
            "-h",
            host,
            "-n",
            "-M",
            "prepared",
            "-c",
            "8",
            "-j",
            "2",
            "-t",
            each,
            "-f",
            "-",
        ],
        input=SCRIPT,
        text=True,
        capture_output=True,
        check=True,
    ).stdout
    bench.flush()
    seconds = watch.seconds()
    rows = int(re.findall(r"actually processed: (\d+)", report)[0])
    assert bench.value(counted) == rows, "rows were lost or doubled"
    return seconds / rows


def insert_into_stream(bench: Bench, check: bool) -> float:
    view = [STREAM, f"CREATE CONTINUOUS VIEW rollup AS {W1}"]
    return insert_concurrently(bench, view, "SELECT sum(count) FROM rollup", check)


def round_trips(bench: Bench, statements: list[str], read: str) -> list[float]:
    """Each from sending an INSERT until a SELECT, repeated as need be, shows it."""
    bench.begin(*statements)
    times = []
    for number in range(1, TRIPS + 1):
        watch = Stopwatch()
        bench.sql(f"INSERT INTO events VALUES (now(), {number}, 'here', 1)")
        while bench.sql(read.format(number)) != [(number,)]:
            pass
        times.append(watch.seconds())
    return times


def trips_through(bench: Bench, views: dict[str, str]) -> list[float]:
    creations = [f"CREATE CONTINUOUS VIEW {name} AS {query}" for name, query in views.items()]
    return round_trips(bench, [STREAM, *creations], "SELECT count FROM seen")


def percentile(times: list[float], cut: int) -> float:
    return statistics.quantiles(times, n=100)[cut - 1]


def latencies(bench: Bench) -> list[list[object]]:
    plain: list[float] = []
    own: dict[str, list[float]] = {name: [] for name in SHAPES}
    for _ in range(bench.rounds):
        plain += round_trips(
            bench,
            [TABLE, "CREATE INDEX ON events (user_id)"],
            "SELECT user_id FROM events WHERE user_id = {}",
        )
        for name, views in SHAPES.items():
            own[name] += trips_through(bench, views)
    rows: list[list[object]] = []
    for name, times in own.items():
        for quantile, cut in QUANTILES.items():
            base, time = percentile(plain, cut), percentile(times, cut)
            rows.append([f"{name.capitalize()}, {quantile}", base * 1000, time * 1000, time / base])
    return rows


def run(bench: Bench) -> None:
    name = "Single-row INSERTs"
    if bench.wants(name):
        seconds = bench.in_turns(
            {
                "table": partial(
                    insert_concurrently, bench, [TABLE], "SELECT count(*) FROM events"
                ),
                "view": partial(insert_into_stream, bench),
            }
        )
        bench.charted[name] = seconds["table"] / seconds["view"]
        print_table(
            "Prepared single-row INSERTs from 8 clients, with W1 kept up",
            ["Work", "Table, rows a second", "Weir, rows a second", "Ratio"],
            [[name, round(1 / seconds["table"]), round(1 / seconds["view"]), bench.charted[name]]],
        )
    if bench.wants("Latency"):
        print_table(
            "From sending an INSERT to reading its result",
            ["Latency", "Plain row, ms", "Weir, ms", "Times as long"],
            latencies(bench),
        )
