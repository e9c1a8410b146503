"""Measures Weir against plain PostgreSQL, and prints the ratios as Markdown tables."""

import argparse
from collections.abc import Callable
from pathlib import Path

import against
import auctions
import chart
import clients
import closure
import cores
import following
import history
import large
import loads
import shards
import tpch
from measure import Bench

import kafka

GROUPS: dict[str, Callable[[Bench], None]] = {
    "rollups": loads.rollups,
    "routes": loads.routes,
    "windows": loads.windows,
    "clients": clients.run,
    "following": following.run,
    "growth": loads.growth,
    "operators": history.run,
    "state": large.run,
    "recursion": closure.run,
    "nexmark": auctions.run,
    "tpch": tpch.run,
    "kafka": kafka.run,
    "cores": cores.run,
    "shards": shards.run,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench/run", description=__doc__)
    parser.add_argument("groups", nargs="*", metavar="GROUP", help=", ".join(GROUPS))
    parser.add_argument("--scale", type=float, default=1, help="multiplies the number of events")
    parser.add_argument("--rounds", type=int, default=5, help="turns to take the median of")
    parser.add_argument("--only", default="", help="a regular expression for the names of lines")
    parser.add_argument("--chart", type=Path, help="draws the ratios to plain tables in this file")
    parser.add_argument("--against", metavar="COMMIT", help="compares with its build instead")
    arguments = parser.parse_args()
    if arguments.against and (arguments.groups or arguments.chart):
        parser.error("--against has lines of its own, from which --only picks")
    for name in set(arguments.groups) - set(GROUPS):
        parser.error(f"there is no group {name}")

    bench = Bench(arguments.scale, arguments.rounds, arguments.only)
    if arguments.against:
        against.run(bench, arguments.against)
        return
    for name in arguments.groups or GROUPS:
        GROUPS[name](bench)
    if arguments.chart:
        arguments.chart.write_text(chart.draw(bench.charted))


if __name__ == "__main__":
    main()
