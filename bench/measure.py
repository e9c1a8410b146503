"""The connection, the stopwatch and the report that all benchmarks share."""

import argparse
import re
import statistics
import sys
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import psycopg
import stored

# Runs one turn, checks its result if told to, and returns the seconds that count.
Trial = Callable[[bool], float]

SET_UP = """
CREATE EXTENSION weir;
CREATE SCHEMA plain;
CREATE FUNCTION draw(i bigint, salt int, n int) RETURNS int LANGUAGE sql IMMUTABLE
  RETURN (hashint8extended(i, salt) & 2147483647) % n;
SET client_min_messages = warning;
"""


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float


class Events(NamedTuple):
    """Generated events: the SQL that gives them, and a way to put them in schema "plain"."""

    recipe: str
    fill: Callable[[], object]


class Bench:
    """Trials work in schema "trial".  Their input is in tables of the same names in "plain"."""

    def __init__(self, scale: float, rounds: int, only: str, host: str | None = None) -> None:
        self.scale = scale
        self.rounds = rounds
        self.only = re.compile(only)
        self.charted: dict[str, float] = {}
        self.connection = psycopg.connect(host=host, autocommit=True, prepare_threshold=None)
        self.sql(SET_UP)

    def sql(self, text: str) -> list[tuple[Any, ...]]:
        cursor = self.connection.execute(text.encode())
        return cursor.fetchall() if cursor.description else []

    def value(self, query: str) -> Any:
        return self.sql(query)[0][0]

    def wants(self, name: str) -> bool:
        return self.only.search(name) is not None

    def begin(self, *statements: str) -> None:
        """Starts a trial from nothing, with no writes of the last one left to pay for."""
        self.sql("DROP SCHEMA IF EXISTS trial CASCADE; CREATE SCHEMA trial")
        self.sql("SET search_path = trial, public")
        for statement in statements:
            self.sql(statement)
        self.sql("SELECT weir.flush()")
        self.sql("VACUUM weir_internal.batches, weir_internal.journal")
        self.sql("CHECKPOINT")

    def export(self, query: str, options: str) -> bytes:
        with self.connection.cursor().copy(f"COPY ({query}) TO STDOUT ({options})") as copy:
            return b"".join(copy)

    def generated(self, query: str, options: str) -> Path:
        """The export of a query that reads no table, which is run only if no earlier run did."""
        recipe = f"{SET_UP} {query} {options} {self.connection.info.parameter_status('TimeZone')}"
        return stored.file(
            "events", recipe, lambda path: path.write_bytes(self.export(query, options))
        )

    def load(self, target: str, data: bytes | memoryview, options: str) -> None:
        with self.connection.cursor().copy(f"COPY {target} FROM STDIN ({options})") as copy:
            # Or libpq would buffer it all and move the rest up after each send, at as much cost
            # in CPU time as the server has.
            self.connection.pgconn.nonblocking = 0
            try:
                copy.write(data)
            finally:
                self.connection.pgconn.nonblocking = 1

    def flush(self) -> None:
        self.sql("SELECT weir.flush(timeout => '30 minutes')")

    def digest(self, query: str) -> str:
        """The number of rows, and the sum of their hashes."""
        totals = "count(*), sum(hash_record_extended(r, 0))"
        return str(self.value(f"SELECT concat_ws(' ', {totals}) FROM ({query}) r"))

    def plain_digest(self, query: str, events: Events | None) -> str:
        """If the events are given, the query is run only if no earlier run did."""
        if events:

            def make(path: Path) -> None:
                events.fill()
                path.write_text(self.plain_digest(query, None))

            recipe = f"{self.connection.info.server_version} {SET_UP} {events.recipe} {query}"
            return stored.file("answer", recipe, make).read_text()
        self.sql("SET search_path = plain, public; SET work_mem = '512MB'")
        digest = self.digest(query)
        self.sql("SET search_path = trial, public; RESET work_mem")
        return digest

    def check(self, view: str, query: str, events: Events | None = None) -> None:
        """Stops everything unless the view holds what the query gives on the plain tables."""
        got, wanted = self.digest(f"TABLE trial.{view}"), self.plain_digest(query, events)
        if got != wanted or got == "0":
            sys.exit(f"{view} differs from plain SQL: {got}, and not {wanted}")

    def in_turns(self, trials: Mapping[str, Trial], rounds: int = 0) -> dict[str, float]:
        """The median time of each trial."""
        turns = [
            {name: trial(turn == 0) for name, trial in trials.items()}
            for turn in range(rounds or self.rounds)
        ]
        return {name: statistics.median(turn[name] for turn in turns) for name in trials}

    def workers(self) -> list[Path]:
        query = "SELECT pid FROM pg_stat_activity WHERE backend_type = 'weir worker'"
        return [Path(f"/proc/{pid}") for (pid,) in self.sql(query)]

    def worker_megabytes(self) -> float:
        """The private memory of the largest worker."""
        sizes = [0]
        for process in self.workers():
            sizes += map(int, re.findall(r"RssAnon:\s*(\d+)", read_if_alive(process / "status")))
        return max(sizes) / 1024


def common_options(program: str, description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog=program, description=description)
    parser.add_argument("--scale", type=float, default=1, help="multiplies the number of events")
    parser.add_argument("--rounds", type=int, default=5, help="turns to take the median of")
    parser.add_argument("--only", default="", help="a regular expression for the names of lines")
    return parser


def read_if_alive(file: Path) -> str:
    try:
        return file.read_text()
    except (FileNotFoundError, ProcessLookupError):
        return ""


def process_seconds(process: Path) -> float:
    """The CPU time of a process under /proc, or 0 if it is gone."""
    return int(read_if_alive(process / "schedstat").partition(" ")[0] or 0) / 1e9


class Stopwatch:
    def __init__(self) -> None:
        self.start = time.perf_counter()

    def seconds(self) -> float:
        return time.perf_counter() - self.start


def print_table(title: str, head: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print(f"\n### {title}\n\n| {' | '.join(head)} |\n|---|{'--:|' * (len(head) - 1)}", flush=True)
    for row in rows:
        cells = (f"{cell:.2f}" if isinstance(cell, float) else str(cell) for cell in row)
        print(f"| {' | '.join(cells)} |", flush=True)
