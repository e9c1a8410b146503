"""Runs the Nexmark queries from CSV to results, against storing the same CSV."""

import math
import os
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path

import nexmark
from measure import Bench, Stopwatch, print_table, read_if_alive

PARTS = 20
CSV = "FORMAT csv"


def event_count(bench: Bench) -> int:
    return int(2_000_000 * bench.scale)


@cache
def generate(bench: Bench) -> dict[str, list[bytes]]:
    """Fills the plain tables, and returns each as CSV, in parts that cover equal times."""
    parts = {}
    bench.sql(nexmark.SIDE_TABLE)
    for name, query in nexmark.generators(event_count(bench)).items():
        bench.sql(f"CREATE TABLE plain.{name} ({nexmark.STREAMS[name]})")
        bench.sql(f"INSERT INTO plain.{name} {query}")
        lines = bench.export(f"SELECT * FROM plain.{name} ORDER BY ts", CSV).splitlines(True)
        cuts = [len(lines) * part // PARTS for part in range(PARTS + 1)]
        parts[name] = [b"".join(lines[cuts[part] : cuts[part + 1]]) for part in range(PARTS)]
    bench.sql("VACUUM ANALYZE")
    return parts


def inputs_of(number: int) -> tuple[str, ...]:
    """Only the streams that a query reads are sent, for it and for its baseline."""
    query = nexmark.QUERIES[number]
    return tuple(name for name in nexmark.STREAMS if re.search(rf"(FROM|JOIN) {name}\b", query))


def send(bench: Bench, names: tuple[str, ...]) -> None:
    for part in range(PARTS):
        for name in names:
            columns = ", ".join(column.split()[0] for column in nexmark.STREAMS[name].split(","))
            bench.load(f"{name} ({columns})", generate(bench)[name][part], CSV)


def store_plainly(bench: Bench, names: tuple[str, ...], _check: bool) -> float:
    bench.begin(*(f"CREATE TABLE {name} ({nexmark.STREAMS[name]})" for name in names))
    watch = Stopwatch()
    send(bench, names)
    return watch.seconds()


def create_streams(number: int) -> list[str]:
    extra, options = "", "time = 'ts', lateness = '4 s'"
    if number == nexmark.BY_ARRIVAL:
        extra, options = ", arrived timestamptz", "arrival = 'arrived'"
    return [
        f"CREATE STREAM {name} ({nexmark.STREAMS[name]}{extra}) WITH ({options})"
        for name in inputs_of(number)
    ]


def create_view(number: int) -> str:
    emit = "final" if number in nexmark.FINAL else "updates"
    return f"CREATE CONTINUOUS VIEW result WITH (emit = '{emit}') AS {nexmark.QUERIES[number]}"


def close_windows(bench: Bench, number: int) -> None:
    for name in inputs_of(number):
        bench.sql(f"SELECT weir.advance('{name}', now() + interval '1 minute')")


def check_result(bench: Bench, number: int) -> None:
    view = "result"
    if number == nexmark.BY_ARRIVAL:
        view = "totals"
        bench.sql("CREATE VIEW totals AS SELECT bidder, sum(count)::bigint FROM result GROUP BY 1")
    bench.check(view, nexmark.PLAIN_QUERIES.get(number, nexmark.QUERIES[number]))


@contextmanager
def peak_memory(bench: Bench, peak: list[float]) -> Iterator[None]:
    """Samples the workers' private memory, in megabytes."""
    done = threading.Event()
    workers = bench.workers()

    def sample() -> None:
        while not done.wait(0.1):
            status = "".join(read_if_alive(worker / "status") for worker in workers)
            peak.append(sum(map(int, re.findall(r"RssAnon:\s*(\d+)", status))) / 1024)

    thread = threading.Thread(target=sample)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def maintain(bench: Bench, number: int, memory: dict[int, list[int]], check: bool) -> float:
    samples = [0.0]
    bench.begin(*create_streams(number), create_view(number))
    with peak_memory(bench, samples):
        watch = Stopwatch()
        send(bench, inputs_of(number))
        state = bench.value("SELECT state_bytes FROM weir.views")
        close_windows(bench, number)
        bench.flush()
        seconds = watch.seconds()
    state = max(state, bench.value("SELECT state_bytes FROM weir.views"))
    memory[number] = [round(max(samples)), round(state / 2**20)]
    if check:
        check_result(bench, number)
    return seconds


def server_cpu_seconds(bench: Bench) -> float:
    """Of all the server's processes, those that have ended too."""

    def status(pid: object) -> list[str]:
        return read_if_alive(Path(f"/proc/{pid}/stat")).rpartition(")")[2].split()

    postmaster = status(bench.connection.info.backend_pid)[1]
    pids = [postmaster, *(pid for (pid,) in bench.sql("SELECT pid FROM pg_stat_activity"))]
    ticks = sum(int(field) for pid in pids for field in status(pid)[11:15])
    return ticks / os.sysconf("SC_CLK_TCK")


def backfill(bench: Bench, number: int, check: bool) -> float:
    """Returns the CPU seconds that a new view takes over the retained events."""
    bench.begin(*create_streams(number))
    send(bench, inputs_of(number))
    close_windows(bench, number)
    bench.flush()
    bench.sql("CHECKPOINT")
    before = server_cpu_seconds(bench)
    bench.sql(create_view(number))
    bench.flush()
    seconds = server_cpu_seconds(bench) - before
    if check:
        check_result(bench, number)
    return seconds


def measure(bench: Bench, number: int, ratios: list[float]) -> list[object]:
    memory: dict[int, list[int]] = {}
    seconds = bench.in_turns(
        {
            "table": partial(store_plainly, bench, inputs_of(number)),
            "view": partial(maintain, bench, number, memory),
        }
    )
    ratios.append(seconds["table"] / seconds["view"])
    return [f"q{number}", seconds["table"], seconds["view"], ratios[-1], *memory[number]]


def run(bench: Bench) -> None:
    ratios: list[float] = []
    generate(bench)
    print_table(
        f"Nexmark, {event_count(bench):,} events from CSV to results, against COPY into tables",
        ["Query", "Baseline, s", "Weir, s", "Ratio", "Workers' peak, MB", "State, MB"],
        (
            measure(bench, number, ratios)
            for number in range(len(nexmark.QUERIES))
            if bench.wants(f"q{number}")
        ),
    )
    if ratios:
        print(f"\nGeometric mean of the ratios: {math.prod(ratios) ** (1 / len(ratios)):.2f}")
