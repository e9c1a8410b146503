"""The main figures of the working tree, against those of a commit's build."""

import os
import subprocess
from collections.abc import Callable
from functools import partial

import clients
import loads
from measure import Bench, print_table
from servers import scratch_server


def in_turns(benches: list[Bench], trial: Callable[[Bench, bool], float]) -> list[float]:
    """Seconds, by server."""
    trials = {str(number): partial(trial, bench) for number, bench in enumerate(benches)}
    return list(benches[0].in_turns(trials).values())


def maintain(queries: list[str], bench: Bench, check: bool) -> float:
    return loads.maintain(bench, loads.Load(loads.alike(*queries), loads.TEXT), check)


def measure(benches: list[Bench]) -> dict[str, list[float]]:
    """Milliseconds, by server."""
    wants = benches[0].wants
    seconds = {
        name: in_turns(benches, partial(maintain, queries))
        for name, queries in loads.ROLLUPS.items()
        if wants(name)
    }
    if wants(name := "W1 from the log"):
        seconds[name] = in_turns(benches, loads.backfill)
    if wants(name := "Single-row INSERTs, a thousand"):
        seconds[name] = [1000 * time for time in in_turns(benches, clients.insert_into_stream)]
    for name, views in clients.SHAPES.items():
        if not wants(f"Latency: {name}"):
            continue
        times: list[list[float]] = [[] for _ in benches]
        for _ in range(benches[0].rounds):
            for own, bench in zip(times, benches, strict=True):
                own.extend(clients.trips_through(bench, views))
        for quantile, cut in clients.QUANTILES.items():
            seconds[f"Latency: {name}, {quantile}"] = [clients.percentile(t, cut) for t in times]
    return {name: [1000 * time for time in pair] for name, pair in seconds.items()}


def run(bench: Bench, commit: str) -> None:
    place = f"{os.environ['TMPDIR']}/build"
    os.mkdir(place)
    install = ["test/install", "--optimized", place, commit]
    programs = subprocess.run(install, check=True, text=True, stdout=subprocess.PIPE).stdout.strip()
    with scratch_server("against", "timezone=UTC", programs=programs) as connection:
        connection.execute("DROP EXTENSION weir")
        other = Bench(bench.scale, bench.rounds, bench.only.pattern, connection.info.host)
        print_table(
            f"Against {commit}",
            ["Work", f"{commit}, ms", "Working tree, ms", "Times as long"],
            ([name, old, new, new / old] for name, (old, new) in measure([other, bench]).items()),
        )
