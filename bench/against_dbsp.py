"""Measures Weir from its log against the crate dbsp from memory, and prints a Markdown table."""

import statistics
import subprocess
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import auctions
import loads
from measure import Bench, Cost, common_options, print_table

CSV = "FORMAT csv"

NOTE = """
Weir reads its log from tables and stores its state and results, durably.  dbsp has the columns
that it needs in memory, with text as numbers, and stores nothing."""


def micros(column: str) -> str:
    return f"(extract(epoch FROM {column}) * 1e6)::bigint"


def number_in(column: str) -> str:
    return f"split_part({column}, ' ', 2)::bigint"


@dataclass
class Work:
    events: int
    inputs: list[str]  # a query for each of dbsp's files
    result: list[str]  # the view's columns, as dbsp has them
    fill_logs: Callable[[], None]
    replay: Callable[[bool], Cost]


def all_of(columns: list[str], parts: list[str]) -> str:
    """In time order, which is that of the parts and within each."""
    return " UNION ALL ".join(f"SELECT {', '.join(columns)} FROM ({part}) part" for part in parts)


def rollup(bench: Bench, query: str, columns: list[str], result: list[str]) -> Work:
    return Work(
        loads.event_count(bench),
        [all_of(columns, [loads.generator(bench, part) for part in range(loads.PARTS)])],
        result,
        partial(loads.fill_log, bench),
        partial(loads.replay, bench, query),
    )


def nexmark(bench: Bench, number: int, streams: dict[str, list[str]], result: list[str]) -> Work:
    count = auctions.event_count(bench)
    return Work(
        count,
        [all_of(columns, auctions.generators(count, name)) for name, columns in streams.items()],
        result,
        partial(auctions.fill_logs, bench, number),
        partial(auctions.replay, bench, number),
    )


def works(bench: Bench) -> dict[str, Work]:
    time, region, item = micros("ts"), number_in("region"), number_in("item")
    return {
        "W1": rollup(
            bench,
            loads.W1,
            [time, region, "amount"],
            [micros("minute"), region, "count", "sum", "max"],
        ),
        "W2": rollup(bench, loads.W2, ["user_id", "amount"], ["user_id", "count", "sum"]),
        "q5": nexmark(
            bench, 5, {"bid": [time, "auction"]}, [micros("window_end"), "auction", "bids"]
        ),
        "q9": nexmark(
            bench,
            9,
            {
                "auction": ["id", time, micros("expires"), item, "seller"],
                "bid": ["auction", time, "n", "bidder", "price"],
            },
            ["id", item, "seller", "bidder", "price", time, "n"],
        ),
    }


def run_dbsp(bench: Bench, program: Path, name: str, work: Work) -> tuple[float, int]:
    """CPU seconds and the batch size.  The result must equal the view's."""
    files = [bench.generated(query, CSV) for query in work.inputs]
    with tempfile.NamedTemporaryFile() as result:
        size, seconds = subprocess.check_output([program, name, result.name, *files]).split()
        columns = ", ".join(f"c{number} bigint" for number in range(len(work.result)))
        bench.sql(f"DROP TABLE IF EXISTS theirs; CREATE UNLOGGED TABLE theirs ({columns})")
        bench.load("theirs", result.read(), CSV)
    columns = ", ".join(f"{column}::bigint" for column in work.result)
    bench.check("theirs", f"SELECT {columns} FROM trial.result")
    return float(seconds), int(size)


def measure(bench: Bench, program: Path, name: str, work: Work) -> list[object]:
    work.fill_logs()
    ours, theirs = [], []
    for turn in range(bench.rounds):
        ours.append(work.replay(turn == 0).cpu_seconds)
        theirs.append(run_dbsp(bench, program, name, work))
    own, (seconds, size) = statistics.median(ours), sorted(theirs)[(len(theirs) - 1) // 2]
    return [name, f"{size:,}", work.events / seconds / 1e6, work.events / own / 1e6, seconds / own]


def main() -> None:
    parser = common_options("bench/run-dbsp", __doc__)
    parser.add_argument("--program", type=Path, required=True, help="the build of bench/dbsp")
    arguments = parser.parse_args()

    bench = Bench(arguments.scale, arguments.rounds, arguments.only)
    auctions.generate(bench)
    print_table(
        "Millions of events a CPU second, against dbsp",
        ["Work", "dbsp's best batch", "dbsp from memory", "Weir from its log", "Ratio"],
        (
            measure(bench, arguments.program, name, work)
            for name, work in works(bench).items()
            if bench.wants(name)
        ),
    )
    print(NOTE)


if __name__ == "__main__":
    main()
