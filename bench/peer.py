"""Measures Weir against Flink on six Nexmark queries, and prints the ratios as Markdown tables."""

import argparse
import statistics
import tempfile
from functools import partial
from pathlib import Path

import auctions
import flink
from measure import Bench, print_table

NOTE = """
Weir also logs its input and stores its results, durably; Flink reads files and discards its
results.  Flink's figures leave out planning, and the cost of the same job on a few rows."""


def run_flink(
    cluster: flink.Cluster, scratch: Path, number: int, cpu: list[float], first: bool
) -> float:
    job = partial(cluster.run, number, auctions.inputs_of(number))
    if first:
        job(scratch / "all")
    start_up = job(scratch / "few")
    whole = job(scratch / "all")
    cpu.append(whole.cpu_seconds - start_up.cpu_seconds)
    return whole.seconds - start_up.seconds


def measure(bench: Bench, cluster: flink.Cluster, scratch: Path, number: int) -> dict[str, float]:
    cpu: list[float] = []
    seconds = bench.in_turns(
        {
            "flink": partial(run_flink, cluster, scratch, number, cpu),
            "weir": partial(auctions.maintain, bench, number, {}),
            "weir cpu": partial(auctions.backfill, bench, number),
        }
    )
    return seconds | {"flink cpu": statistics.median(cpu)}


def print_ratios(title: str, unit: str, figures: dict[int, tuple[float, float, float]]) -> None:
    print_table(
        title,
        ["Query", f"Flink, {unit}", f"Weir, {unit}", "Ratio"],
        ([f"q{number}", *row] for number, row in figures.items()),
    )
    mean = statistics.geometric_mean(ratio for _, _, ratio in figures.values())
    print(f"\nGeometric mean of the ratios: {mean:.2f}")


def report(events: int, results: dict[int, dict[str, float]]) -> None:
    if min(min(result.values()) for result in results.values()) <= 0:
        raise SystemExit("The work is lost in the noise of starting it.  Use a larger --scale.")
    print_ratios(
        f"Nexmark, {events:,} events from CSV to results, against Flink",
        "s",
        {n: (r["flink"], r["weir"], r["flink"] / r["weir"]) for n, r in results.items()},
    )
    print_ratios(
        "The same from Weir's retained log, in millions of events a CPU second",
        "M/s",
        {
            n: (
                events / 1e6 / r["flink cpu"],
                events / 1e6 / r["weir cpu"],
                r["flink cpu"] / r["weir cpu"],
            )
            for n, r in results.items()
        },
    )
    print(NOTE)


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench/run-flink", description=__doc__)
    parser.add_argument("--flink", type=Path, required=True, help="the directory of Flink 2.1")
    parser.add_argument("--scale", type=float, default=1, help="multiplies the number of events")
    parser.add_argument("--rounds", type=int, default=5, help="turns to take the median of")
    parser.add_argument("--only", default="", help="a regular expression for the names of lines")
    arguments = parser.parse_args()

    bench = Bench(arguments.scale, arguments.rounds, arguments.only)
    numbers = [number for number in flink.QUERIES if bench.wants(f"q{number}")]
    if not numbers:
        parser.error(f"no query matches {arguments.only}")
    with tempfile.TemporaryDirectory() as directory:
        scratch = Path(directory)
        with flink.start(arguments.flink, scratch) as cluster:
            for name, parts in auctions.generate(bench).items():
                flink.write_files(scratch / "all" / name, parts)
                flink.write_files(scratch / "few" / name, parts[0].splitlines(True)[: flink.SLOTS])
            results = {number: measure(bench, cluster, scratch, number) for number in numbers}
    report(auctions.event_count(bench), results)


if __name__ == "__main__":
    main()
