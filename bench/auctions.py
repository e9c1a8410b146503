"""Runs the Nexmark queries from CSV to results, against storing the same CSV."""

import re
import statistics
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path

import nexmark
import servers
import stored
from measure import Bench, Cost, Events, Stopwatch, print_table, read_if_alive

PARTS = 20
CSV = "FORMAT csv"

# So many queries with the same input share a baseline.  More would be too far from it in time.
SHARING = 6


def event_count(bench: Bench) -> int:
    return int(2_000_000 * bench.scale)


def column_names(name: str) -> list[str]:
    return [column.split()[0] for column in nexmark.STREAMS[name].split(",")]


def generators(count: int, name: str) -> list[str]:
    """A query for each part of a stream.  The parts cover equal times, and are in time order."""
    parts = (range(count * n // PARTS, count * (n + 1) // PARTS) for n in range(PARTS))
    names = ", ".join(column_names(name))
    queries = (nexmark.generators(numbers)[name] for numbers in parts)
    return [f"SELECT * FROM ({query}) rows ({names})" for query in queries]


@cache
def csv_files(bench: Bench, count: int, name: str) -> list[Path]:
    return [bench.generated(query, CSV) for query in generators(count, name)]


def csv_parts(bench: Bench, name: str) -> list[memoryview]:
    return [stored.contents(file) for file in csv_files(bench, event_count(bench), name)]


@cache
def generate(bench: Bench) -> None:
    """Makes all that the trials read."""
    bench.sql(nexmark.SIDE_TABLE)
    bench.sql("VACUUM ANALYZE public.side")
    for name in nexmark.STREAMS:
        csv_parts(bench, name)


@cache
def fill_plain_tables(bench: Bench) -> None:
    for name, columns in nexmark.STREAMS.items():
        bench.sql(f"CREATE UNLOGGED TABLE plain.{name} ({columns})")
        for part in csv_parts(bench, name):
            bench.load(f"plain.{name}", part, CSV)
        bench.sql(f"VACUUM ANALYZE plain.{name}")


def events(bench: Bench) -> Events:
    queries = [generators(event_count(bench), name) for name in nexmark.STREAMS]
    recipe = f"{nexmark.SIDE_TABLE} {nexmark.STREAMS} {queries}"
    return Events(recipe, partial(fill_plain_tables, bench))


def inputs_of(number: int) -> tuple[str, ...]:
    """Only the streams that a query reads are sent, for it and for its baseline."""
    query = nexmark.QUERIES[number]
    return tuple(name for name in nexmark.STREAMS if re.search(rf"(FROM|JOIN) {name}\b", query))


def begin(bench: Bench, names: tuple[str, ...], *statements: str) -> None:
    bench.begin(*statements)
    for name in names:
        stored.read_ahead(csv_files(bench, event_count(bench), name))


def send(bench: Bench, names: tuple[str, ...]) -> None:
    for part in range(PARTS):
        for name in names:
            columns = ", ".join(column_names(name))
            bench.load(f"{name} ({columns})", csv_parts(bench, name)[part], CSV)


def store_plainly(bench: Bench, names: tuple[str, ...], _check: bool) -> float:
    begin(bench, names, *(f"CREATE TABLE {name} ({nexmark.STREAMS[name]})" for name in names))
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
    bench.check(view, nexmark.PLAIN_QUERIES.get(number, nexmark.QUERIES[number]), events(bench))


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
    begin(bench, inputs_of(number), *create_streams(number), create_view(number))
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


def fill_logs(bench: Bench, number: int) -> None:
    bench.begin(*create_streams(number))
    send(bench, inputs_of(number))
    close_windows(bench, number)


def replay(bench: Bench, number: int, check: bool) -> Cost:
    """Follows fill_logs or maintain."""
    cost = servers.replay(bench, "result", create_view(number))
    if check:
        check_result(bench, number)
    return cost


def measure(bench: Bench, numbers: list[int], ratios: dict[str, float]) -> Iterator[list[object]]:
    """Of queries that have the same input."""
    memory: dict[int, list[int]] = {}
    trials = [(f"q{number}", partial(maintain, bench, number, memory)) for number in numbers]
    baseline = partial(store_plainly, bench, inputs_of(numbers[0]))
    trials.insert(len(trials) // 2, ("table", baseline))
    seconds = bench.in_turns(dict(trials))
    for number in numbers:
        name = f"q{number}"
        ratios[name] = seconds["table"] / seconds[name]
        yield [name, seconds["table"], seconds[name], ratios[name], *memory[number]]


def lines(bench: Bench, numbers: list[int]) -> Iterator[list[object]]:
    ratios: dict[str, float] = {}
    for inputs in dict.fromkeys(map(inputs_of, numbers)):
        alike = [number for number in numbers if inputs_of(number) == inputs]
        for first in range(0, len(alike), SHARING):
            yield from measure(bench, alike[first : first + SHARING], ratios)
    slowest = min(ratios, key=ratios.__getitem__)
    yield ["Geometric mean", "", "", statistics.geometric_mean(ratios.values()), "", ""]
    yield [f"The slowest, {slowest}", "", "", ratios[slowest], "", ""]


def run(bench: Bench) -> None:
    numbers = [number for number in range(len(nexmark.QUERIES)) if bench.wants(f"q{number}")]
    if not numbers:
        return
    generate(bench)
    print_table(
        f"Nexmark, {event_count(bench):,} events from CSV to results, against COPY into tables",
        ["Query", "Baseline, s", "Weir, s", "Ratio", "Workers' peak, MB", "State, MB"],
        lines(bench, numbers),
    )
