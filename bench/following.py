"""What views cost those who write: their rate, their WAL and the server's CPU."""

import os
import statistics
import subprocess
import time
from collections.abc import Callable
from functools import partial

from clients import STREAM, TABLE
from loads import W1
from measure import Bench, Stopwatch, print_table
from servers import cpu_seconds

PGBENCH_VIEWS = {
    "by_branch": "SELECT bid, count(*), sum(abalance) FROM pgbench_accounts GROUP BY bid",
    "by_teller": "SELECT tid, count(*), sum(delta) FROM pgbench_history GROUP BY tid",
    "by_minute": "SELECT date_trunc('minute', mtime), avg(delta) FROM pgbench_history GROUP BY 1",
    "tellers": "SELECT bid, sum(tbalance) FROM pgbench_tellers GROUP BY bid",
    "bank": "SELECT count(*), sum(bbalance) FROM pgbench_branches",
}
WIDE_VIEWS = {
    f"view_{n}": f"SELECT k % {n + 1} AS k, count(*), sum(v) FROM wide GROUP BY 1"
    for n in range(20)
}
EVENT_GAP_SECONDS = 0.003

# Takes whether there are to be views, and returns one or more figures.
Trial = Callable[[bool], list[float]]


def pgbench(bench: Bench, *arguments: str) -> None:
    subprocess.run(
        ["pgbench", "-h", bench.connection.info.host, *arguments],
        env=os.environ | {"PGOPTIONS": "-c search_path=trial"},
        capture_output=True,
        check=True,
    )


def create(bench: Bench, views: dict[str, str]) -> None:
    for name, query in views.items():
        bench.sql(f"CREATE CONTINUOUS VIEW {name} AS {query}")
    bench.flush()


def check(bench: Bench, views: dict[str, str]) -> None:
    for name, query in views.items():
        differing = f"(TABLE {name} EXCEPT ALL {query}) UNION ALL ({query} EXCEPT ALL TABLE {name})"
        assert bench.sql(differing) == [], f"{name} differs from plain SQL"


def wal_bytes(bench: Bench) -> int:
    """So far, once the logs of tables have been trimmed."""
    untrimmed = "SELECT FROM weir_internal.logs WHERE reader <> 0 AND first_entry <= last_entry"
    while bench.value(f"SELECT EXISTS ({untrimmed})"):
        time.sleep(0.1)
    return int(bench.value("SELECT pg_current_wal_insert_lsn() - '0/0'"))


def transactions(bench: Bench, with_views: bool) -> list[float]:
    """Transactions a second, and the WAL of each."""
    views = PGBENCH_VIEWS if with_views else {}
    each = max(int(5000 * bench.scale), 200)
    bench.begin()
    pgbench(bench, "--initialize", "--scale=4")
    create(bench, views)
    before = wal_bytes(bench)
    watch = Stopwatch()
    pgbench(bench, "--no-vacuum", "--protocol=prepared", "-c4", "-j2", f"-t{each}")
    bench.flush()
    seconds = watch.seconds()
    wal = wal_bytes(bench) - before
    check(bench, views)
    return [4 * each / seconds, wal / (4 * each)]


def unread_update(bench: Bench, with_views: bool) -> list[float]:
    """The server's CPU seconds."""
    views = WIDE_VIEWS if with_views else {}
    rows = int(1e6 * bench.scale)
    bench.begin(
        "CREATE TABLE wide (k int, v int, unread int) WITH (autovacuum_enabled = off)",
        f"INSERT INTO wide SELECT i, i % 1000, 0 FROM generate_series(1, {rows}) i",
        "VACUUM wide",
    )
    create(bench, views)
    before = cpu_seconds(bench.connection.info.host)
    bench.sql("UPDATE wide SET unread = unread + 1")
    bench.flush()
    return [cpu_seconds(bench.connection.info.host) - before]


def single_events(bench: Bench, with_views: bool) -> list[float]:
    """The WAL of each."""
    count = max(int(2000 * bench.scale), 500)
    bench.begin(*([STREAM, f"CREATE CONTINUOUS VIEW rollup AS {W1}"] if with_views else [TABLE]))
    before = wal_bytes(bench)
    # Otherwise the disk would decide how far apart they are.
    bench.sql("SET synchronous_commit = off")
    for number in range(count):
        bench.sql(f"INSERT INTO events VALUES (now(), {number}, 'here', 1)")
        time.sleep(EVENT_GAP_SECONDS)
    bench.sql("RESET synchronous_commit")
    bench.flush()
    assert not with_views or bench.value("SELECT sum(count) FROM rollup") == count
    return [(wal_bytes(bench) - before) / count]


def compare(bench: Bench, trial: Trial, names: list[str]) -> list[list[object]]:
    if not any(map(bench.wants, names)):
        return []
    turns = [(trial(False), trial(True)) for _ in range(bench.rounds)]
    rows: list[list[object]] = []
    for index, name in enumerate(names):
        plain = statistics.median(turn[0][index] for turn in turns)
        own = statistics.median(turn[1][index] for turn in turns)
        rows.append([name, plain, own, own / plain])
    return rows


def set_full_page_writes(bench: Bench, value: str) -> None:
    bench.sql(f"ALTER SYSTEM SET full_page_writes = {value}")
    bench.sql("SELECT pg_reload_conf()")


def run(bench: Bench) -> None:
    lines = {
        transactions: ["pgbench, transactions a second", "pgbench, WAL bytes a transaction"],
        unread_update: ["UPDATE of an unread column, CPU seconds"],
        single_events: ["Single events, WAL bytes each"],
    }
    set_full_page_writes(bench, "off")
    print_table(
        "What views cost those who write",
        ["Work", "Without views", "With views", "Times as much"],
        [row for f, names in lines.items() for row in compare(bench, partial(f, bench), names)],
    )
    set_full_page_writes(bench, "DEFAULT")
