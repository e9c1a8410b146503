"""State of millions of keys, with memory for all of it and for a tenth."""

import statistics
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import psycopg
from measure import Bench, Stopwatch, print_table, process_seconds
from servers import cpu_seconds, restart, scratch_server

Server: TypeAlias = psycopg.Connection[Any]

SIZES = {"1 million keys": 1_000_000, "10 million keys": 10_000_000}
AMPLE = "8GB"

# Events in each transaction, and transactions.  Both series take the checkpoint several laps round.
BULK = (20_000, 50)
TRICKLE = (1_000, 600)

SET_UP = """
CREATE FOREIGN TABLE events (k bigint, v int) SERVER weir OPTIONS (retention '0');
CREATE TABLE totals WITH (continuous) AS SELECT k, count(*), sum(v) FROM events GROUP BY k;
"""


@dataclass
class Delay:
    """From sending events to having their results, in milliseconds."""

    elapsed: float
    workers_cpu: float

    def __str__(self) -> str:
        return f"{self.elapsed:.0f} ({self.workers_cpu:.0f})"


@dataclass
class Figures:
    state_bytes: int
    bulk_seconds: float
    bulk_cpu_seconds: float
    steps: list[Delay]
    first_result: Delay

    def steps_by(self, statistic: Callable[[list[float]], float]) -> Delay:
        return Delay(
            statistic([step.elapsed for step in self.steps]),
            statistic([step.workers_cpu for step in self.steps]),
        )


class Trial:
    """A view that has a group for every key, and then gets events for random ones."""

    def __init__(self, server: Server, keys: int) -> None:
        self.server = server
        self.keys = keys
        self.sent = 0
        server.execute(SET_UP)
        for first in range(0, keys, 100_000):
            last = min(first + 100_000, keys) - 1
            server.execute(f"INSERT INTO events SELECT generate_series({first}, {last}), 1")
        self.flush()
        server.execute("VACUUM")
        server.execute("CHECKPOINT")

    def send(self, events: int) -> None:
        self.server.execute(f"""INSERT INTO events
            SELECT abs(hashint8extended(i, 1) % {self.keys}), 1
            FROM generate_series({self.sent + 1}, {self.sent + events}) i""")
        self.sent += events

    def flush(self) -> None:
        self.server.execute("SELECT weir.flush(timeout => '30 minutes')")

    def worker_seconds(self) -> dict[int, float]:
        query = "SELECT pid FROM pg_stat_activity WHERE backend_type = 'weir worker'"
        return {
            pid: process_seconds(Path(f"/proc/{pid}"))
            for (pid,) in self.server.execute(query).fetchall()
        }

    def time_to_result(self, events: int, since_start: bool = False) -> Delay:
        before = {} if since_start else self.worker_seconds()
        watch = Stopwatch()
        self.send(events)
        self.flush()
        elapsed = watch.seconds()
        used = sum(max(t - before.get(pid, 0), 0) for pid, t in self.worker_seconds().items())
        return Delay(elapsed * 1000, used * 1000)

    def check(self) -> None:
        got = self.server.execute("SELECT count(*), sum(count), sum(sum) FROM totals").fetchone()
        if got != (self.keys, self.keys + self.sent, self.keys + self.sent):
            sys.exit(f"the view has {got} for {self.keys} keys and {self.sent} more events")


def measure(keys: int, memory: str) -> Figures:
    with scratch_server("large", f"weir.state_memory={memory}") as server:
        host = server.info.host
        trial = Trial(server, keys)
        [(state_bytes,)] = server.execute("SELECT state_bytes FROM weir.views").fetchall()

        watch, cpu_before = Stopwatch(), cpu_seconds(host)
        for _ in range(BULK[1]):
            trial.send(BULK[0])
        trial.flush()
        bulk = watch.seconds(), cpu_seconds(host) - cpu_before
        steps = [trial.time_to_result(TRICKLE[0]) for _ in range(TRICKLE[1])]

        restart(host)
        with psycopg.connect(host=host, autocommit=True) as trial.server:
            first_result = trial.time_to_result(1, since_start=True)
            trial.check()
        return Figures(state_bytes, *bulk, steps, first_result)


def lines(name: str, keys: int) -> list[list[object]]:
    ample = measure(keys, AMPLE)
    short = measure(keys, f"{ample.state_bytes // 10 // 1024}kB")
    return [
        [
            f"{name}, {ample.state_bytes >> 20} MB",
            memory,
            figures.bulk_seconds,
            ample.bulk_seconds / figures.bulk_seconds,
            ample.bulk_cpu_seconds / figures.bulk_cpu_seconds,
            figures.steps_by(statistics.median),
            figures.steps_by(max),
            figures.first_result,
        ]
        for memory, figures in (("All", ample), ("A tenth", short))
    ]


def run(bench: Bench) -> None:
    print_table(
        "Counts and sums for random keys, by the memory for their state",
        [
            "State",
            "Memory",
            "A million events, s",
            "Ratio",
            "By CPU time",
            "A thousand events, median ms (workers' CPU)",
            "Longest",
            "First result after a restart",
        ],
        (
            line
            for name, keys in SIZES.items()
            if bench.wants(name)
            for line in lines(name, int(keys * bench.scale))
        ),
    )
