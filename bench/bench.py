"""Measures Weir against plain PostgreSQL, and prints the ratios as Markdown tables."""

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
from measure import Bench, common_options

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
    parser = common_options("bench/run", __doc__)
    parser.add_argument("groups", nargs="*", metavar="GROUP", help=", ".join(GROUPS))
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
