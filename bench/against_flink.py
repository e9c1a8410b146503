"""Measures Weir against Flink on six Nexmark queries, and prints the ratios as a Markdown table."""

import statistics
import tempfile
from collections.abc import Iterator
from pathlib import Path

import auctions
import flink
import servers
from measure import Bench, Cost, common_options, print_table

HEAP_MEGABYTES = 4096
FEW_EVENTS = 1000
WARMING_EVENTS = 1_000_000

NOTE = """
Weir also logs its input and stores its results, durably; Flink reads files and discards its
results.  Flink's figures leave out planning, and the cost of the same job on a few rows."""


def start_weir(scale: float, rounds: int, only: str, megabytes: int | None) -> Bench:
    """An eighth of the memory is left for what the processes have to themselves."""
    bench = Bench(scale, rounds, only)
    if not megabytes:
        return bench
    bench.sql(f"ALTER SYSTEM SET weir.state_memory = '{megabytes * 3 // 4}MB'")
    bench.sql(f"ALTER SYSTEM SET shared_buffers = '{megabytes // 8}MB'")
    bench.sql("DROP EXTENSION weir; DROP SCHEMA plain; DROP FUNCTION draw")
    servers.restart(bench.connection.info.host)
    return Bench(scale, rounds, only)


def run_flink(bench: Bench, cluster: flink.Cluster, number: int, first: bool) -> Cost:
    def job(count: int) -> Cost:
        files = {
            name: auctions.csv_files(bench, count, name) for name in auctions.inputs_of(number)
        }
        return cluster.run(number, {name: flink.deal(parts) for name, parts in files.items()})

    if first:
        job(min(auctions.event_count(bench), WARMING_EVENTS))
    start_up = job(FEW_EVENTS)
    whole = job(auctions.event_count(bench))
    cost = Cost(whole.seconds - start_up.seconds, whole.cpu_seconds - start_up.cpu_seconds)
    if min(cost) <= 0:
        raise SystemExit("The work is lost in the noise of starting it.  Use a larger --scale.")
    return cost


def measure(bench: Bench, cluster: flink.Cluster, number: int, replay: bool) -> list[float]:
    """Flink's figure, Weir's and their ratio, for the time and then for the rate by CPU time."""
    theirs, from_csv, from_log = [], [], []
    for turn in range(bench.rounds):
        theirs.append(run_flink(bench, cluster, number, turn == 0))
        from_csv.append(auctions.maintain(bench, number, {}, turn == 0))
        if replay:
            from_log.append(auctions.replay(bench, number, turn == 0).cpu_seconds)
        # Flink's next job must not share the machine with what Weir has left to do.
        bench.begin()
    seconds, cpu = map(statistics.median, zip(*theirs, strict=True))
    own = statistics.median(from_csv)
    figures = [seconds, own, seconds / own]
    if replay:
        millions, own = auctions.event_count(bench) / 1e6, statistics.median(from_log)
        figures += [millions / cpu, millions / own, cpu / own]
    return figures


def lines(
    bench: Bench, cluster: flink.Cluster, numbers: list[int], replay: bool
) -> Iterator[list[object]]:
    ratios = []
    for number in numbers:
        figures = measure(bench, cluster, number, replay)
        ratios.append(figures[2::3])
        yield [f"q{number}", *figures]
    means = map(statistics.geometric_mean, zip(*ratios, strict=True))
    yield ["Geometric mean", *(cell for mean in means for cell in ("", "", mean))]


def main() -> None:
    parser = common_options("bench/run-flink", __doc__)
    parser.add_argument("--flink", type=Path, required=True, help="the directory of Flink 2.1")
    parser.add_argument("--memory", type=int, metavar="MB", help="gives both this much")
    parser.add_argument("--no-replay", action="store_true", help="leaves out the rates by CPU time")
    arguments = parser.parse_args()

    bench = start_weir(arguments.scale, arguments.rounds, arguments.only, arguments.memory)
    numbers = [number for number in flink.QUERIES if bench.wants(f"q{number}")]
    if not numbers:
        parser.error(f"no query matches {arguments.only}")
    auctions.generate(bench)
    title = f"Nexmark, {auctions.event_count(bench):,} events, against Flink"
    if arguments.memory:
        title += f", with {arguments.memory} MB for each"
    head = ["Query", "Flink, s", "Weir from CSV, s", "Ratio"]
    if not arguments.no_replay:
        head += ["Flink, million events a CPU second", "Weir from its log", "Ratio"]
    with (
        tempfile.TemporaryDirectory() as scratch,
        flink.start(arguments.flink, Path(scratch), arguments.memory or HEAP_MEGABYTES) as cluster,
    ):
        print_table(title, head, lines(bench, cluster, numbers, not arguments.no_replay))
    print(NOTE)


if __name__ == "__main__":
    main()
