"""TPC-H's queries as views over tables that change, against running them.

The data and the queries come from DuckDB, which micromamba installs under build/.
"""

import json
import re
import shutil
import statistics
import subprocess
import sys
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import stored
from measure import Bench, Stopwatch, print_table
from servers import scratch_server

SCALES = (0.1, 1)
CHANGES = 21
DUCKDB = Path("build/duckdb").resolve()

SETTINGS = (
    "shared_buffers=1GB",
    "work_mem=64MB",
    "maintenance_work_mem=512MB",
    "max_wal_size=8GB",
    "jit=off",
    "max_parallel_workers_per_gather=0",
    "weir.state_memory=2GB",
)

GENERATE = """
import duckdb, json, sys
db = duckdb.connect()
db.sql(f"CALL dbgen(sf = {sys.argv[1]})")
tables = {}
for (name,) in db.sql("SHOW TABLES").fetchall():
    db.sql(f"COPY {name} TO '{name}.csv' (HEADER false)")
    tables[name] = {row[0]: row[1] for row in db.sql(f"DESCRIBE {name}").fetchall()}
queries = {f"q{n}": text.strip(" ;\\n") for n, text in db.sql("FROM tpch_queries()").fetchall()}
json.dump({"tables": tables, "queries": queries}, open("suite.json", "w"))
"""

# Of any 32 keys, eight belong to orders.
CHANGE = """UPDATE lineitem SET l_quantity = l_quantity + 1, l_extendedprice = l_extendedprice + 1,
                                l_shipdate = l_shipdate + 1
            WHERE l_orderkey BETWEEN {0} AND {0} + 33"""


@dataclass
class Costs:
    """Seconds, and the bytes of state for each of the tables'."""

    query: float
    build: float
    change: float
    update: float  # the change's own UPDATE, with no view
    state: float


def generate(scale: float) -> Path:
    folder = Path(f"build/tpch-{scale:g}").resolve()
    if not (DUCKDB / "bin/python").exists():
        if shutil.which("micromamba") is None:
            sys.exit("The group tpch needs micromamba on PATH, to install DuckDB.")
        install = ["create", "-qy", "-p", str(DUCKDB), "-c", "conda-forge", "python-duckdb=1.1.3"]
        subprocess.run(["micromamba", *install], check=True)
    if not (folder / "suite.json").exists():
        folder.mkdir(exist_ok=True)
        subprocess.run([DUCKDB / "bin/python", "-c", GENERATE, str(scale)], cwd=folder, check=True)
    return folder


def load(bench: Bench, folder: Path, tables: dict[str, dict[str, str]]) -> None:
    """Every key column gets an index, which only the plain queries and the change use."""
    for name, columns in tables.items():
        with bench.connection.transaction():
            bench.sql(f"CREATE TABLE {name} ({', '.join(map(' '.join, columns.items()))})")
            bench.load(name, stored.contents(folder / f"{name}.csv"), "FORMAT csv, FREEZE")
        for column in columns:
            if column.endswith("key"):
                bench.sql(f"CREATE INDEX ON {name} ({column})")
    bench.sql("VACUUM ANALYZE")


def timed(bench: Bench, *statements: str) -> float:
    watch = Stopwatch()
    for statement in statements:
        bench.sql(statement)
    return watch.seconds()


def measure(bench: Bench, query: str, tables: list[str]) -> Costs:
    width = len(bench.connection.execute(f"SELECT * FROM ({query}) q LIMIT 0").description or [])
    columns = ", ".join(f"c{number}" for number in range(width))
    flush = "SELECT weir.flush('v', '30 minutes')"
    bench.sql("VACUUM weir_internal.batches, weir_internal.journal, weir_internal.runs")
    bench.sql("CHECKPOINT")

    plain = timed(bench, query)
    update = statistics.median(timed(bench, CHANGE.format(n * 320 + 160)) for n in range(CHANGES))
    build = timed(bench, f"CREATE TABLE v ({columns}) WITH (continuous) AS {query}", flush)
    change = statistics.median(timed(bench, CHANGE.format(n * 320), flush) for n in range(CHANGES))
    state = bench.value("SELECT state_bytes FROM weir.views")
    read = [name for name in tables if re.search(rf"\b{name}\b", query)]
    size = sum(bench.value(f"SELECT pg_relation_size('{name}')") for name in read)

    watch = Stopwatch()
    wanted = bench.sql(query)
    plain = min(plain, watch.seconds())
    if Counter(bench.sql("TABLE v")) != Counter(wanted):
        sys.exit(f"The view differs from plain SQL:\n{query}")
    bench.sql("DROP TABLE v")
    return Costs(plain, build, change, update, state / size)


def at_scale(outer: Bench, scale: float) -> dict[str, Costs]:
    folder = generate(scale)
    suite = json.loads((folder / "suite.json").read_text())
    with scratch_server("tpch", *SETTINGS) as connection:
        connection.execute("DROP EXTENSION weir")
        bench = Bench(outer.scale, outer.rounds, outer.only.pattern, connection.info.host)
        load(bench, folder, suite["tables"])
        costs = {
            name: measure(bench, query, list(suite["tables"]))
            for name, query in suite["queries"].items()
            if bench.wants(name)
        }

    rows: list[list[object]] = [
        [name, c.query, c.build, c.build / c.query, c.change * 1000, c.query / c.change, c.state]
        for name, c in costs.items()
    ]
    builds = statistics.geometric_mean(c.build / c.query for c in costs.values())
    changes = statistics.geometric_mean(c.query / c.change for c in costs.values())
    change = statistics.geometric_mean(c.change for c in costs.values())
    largest = max(c.state for c in costs.values())
    print_table(
        f"TPC-H at scale {scale:g}, summed up by geometric means and the largest state",
        [
            "Query",
            "Plain, s",
            "Build, s",
            "Build, times as long",
            "Change, ms",
            "Times sooner",
            "State",
        ],
        [*rows, [f"All, at scale {scale:g}", "", "", builds, change * 1000, changes, largest]],
    )
    update = statistics.geometric_mean(c.update for c in costs.values())
    bound = statistics.geometric_mean(c.query / c.update for c in costs.values())
    print(f"\nWith no view the UPDATE takes {update * 1000:.2f} ms: {bound:.0f} times sooner.")
    return costs


def run(bench: Bench) -> None:
    if not any(bench.wants(f"q{number}") for number in range(1, 23)):
        return
    small, large = (at_scale(bench, scale * bench.scale) for scale in SCALES)
    growth = {name: large[name].change / small[name].change for name in small}
    print_table(
        "A change at the larger scale, against the smaller",
        ["Query", "Times as long"],
        [*growth.items(), ("Geometric mean", statistics.geometric_mean(growth.values()))],
    )
