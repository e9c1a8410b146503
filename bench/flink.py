"""Runs Nexmark queries as Flink jobs that read CSV files and discard their results."""

import re
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import nexmark
import stored
from measure import Cost

SLOTS = 2

SETTINGS = {
    "jobmanager.bind-host": "127.0.0.1",
    "jobmanager.rpc.address": "127.0.0.1",
    "taskmanager.bind-host": "127.0.0.1",
    "taskmanager.host": "127.0.0.1",
    "rest.address": "127.0.0.1",
    "rest.bind-address": "127.0.0.1",
    "rest.bind-port": 0,
    "taskmanager.numberOfTaskSlots": SLOTS,
    "parallelism.default": SLOTS,
    "state.backend.type": "hashmap",
    "pipeline.object-reuse": "true",
    "execution.checkpointing.interval": "10s",
    "execution.checkpointing.checkpoints-after-tasks-finish": "false",
    "restart-strategy.type": "none",
}

BANDS = ["TRUE", "price < 10000", "price >= 10000 AND price < 1000000", "price >= 1000000"]

# Flink ranks windows by ROW_NUMBER alone, so q5 and q7 keep one of the rows that tie.
# Its times are in milliseconds, so q9 admits a few more bids.
QUERIES = {
    5: """SELECT window_end, auction, bids FROM (
            SELECT *, ROW_NUMBER() OVER (PARTITION BY window_start, window_end
                                         ORDER BY bids DESC) AS place
            FROM (SELECT window_start, window_end, auction, COUNT(*) AS bids
                  FROM HOP(TABLE bid, DESCRIPTOR(ts), INTERVAL '2' SECOND, INTERVAL '10' SECOND)
                  GROUP BY window_start, window_end, auction))
          WHERE place <= 1""",
    7: """SELECT auction, bidder, price, ts FROM (
            SELECT *, ROW_NUMBER() OVER (PARTITION BY window_start, window_end
                                         ORDER BY price DESC) AS place
            FROM TUMBLE(TABLE bid, DESCRIPTOR(ts), INTERVAL '10' SECOND))
          WHERE place <= 1""",
    9: """SELECT id, item, seller, bidder, price, ts, n FROM (
            SELECT id, item, seller, bidder, price, bid.ts, n,
                   ROW_NUMBER() OVER (PARTITION BY id ORDER BY price DESC, n) AS place
            FROM auction JOIN bid ON bid.auction = id AND bid.ts BETWEEN auction.ts AND expires)
          WHERE place <= 1""",
    11: """SELECT bidder, window_start, window_end, COUNT(*) AS bids
           FROM SESSION(TABLE bid PARTITION BY bidder, DESCRIPTOR(ts), INTERVAL '10' SECOND)
           GROUP BY bidder, window_start, window_end""",
    17: f"""SELECT auction, CAST(ts AS DATE),
                   {", ".join(f"COUNT(*) FILTER (WHERE {band})" for band in BANDS)},
                   MIN(price), MAX(price), AVG(price), SUM(price)
            FROM bid GROUP BY auction, CAST(ts AS DATE)""",
    19: """SELECT * FROM (
             SELECT *, ROW_NUMBER() OVER (PARTITION BY auction ORDER BY price DESC, n) AS place
             FROM bid)
           WHERE place <= 10""",
}


def deal(parts: list[Path]) -> Path:
    """A directory with a stream's lines in a file for each slot, which move on in time alike."""

    def make(directory: Path) -> None:
        directory.mkdir()
        for part in parts:
            lines = part.read_bytes().replace(b"+00,", b",").splitlines(True)
            for slot in range(SLOTS):
                with (directory / f"{slot}.csv").open("ab") as file:
                    file.writelines(lines[slot::SLOTS])

    directory = stored.file("flink", f"{SLOTS} {[part.name for part in parts]}", make)
    stored.read_ahead(directory.iterdir())
    return directory


def create_table(name: str, directory: Path, windowed: bool) -> str:
    columns = nexmark.STREAMS[name].replace(" text", " STRING")
    columns = columns.replace(" timestamptz", " TIMESTAMP(3)")
    if windowed:
        columns += ", WATERMARK FOR ts AS ts - INTERVAL '4' SECOND"
    return f"""CREATE TABLE {name} ({columns})
               WITH ('connector' = 'filesystem', 'format' = 'csv', 'path' = '{directory}')"""


class Cluster:
    def __init__(self, process: subprocess.Popen[str]) -> None:
        self.process = process

    def run(self, number: int, streams: dict[str, Path]) -> Cost:
        """Runs a query to the end of the streams, each in its directory."""
        windowed = number in nexmark.FINAL
        statements = [create_table(name, path, windowed) for name, path in streams.items()]
        statements.append(
            f"CREATE TABLE sink WITH ('connector' = 'blackhole') AS {QUERIES[number]}"
        )
        assert self.process.stdin and self.process.stdout
        print(*";".join(statements).split(), file=self.process.stdin, flush=True)
        answer = self.process.stdout.readline()
        if not answer:
            sys.exit(f"Flink failed at q{number}")
        return Cost(*map(float, answer.split()))


@contextmanager
def start(home: Path, scratch: Path, heap_megabytes: int) -> Iterator[Cluster]:
    settings = SETTINGS | {"execution.checkpointing.dir": (scratch / "checkpoints").as_uri()}
    command = [
        "java",
        *re.findall(r"--add-(?:opens|exports)=\S+", (home / "conf/config.yaml").read_text()),
        *(f"-Xms{heap_megabytes}m", f"-Xmx{heap_megabytes}m", "-XX:+UseParallelGC"),
        # A larger young generation would only take room from the state.
        f"-Xmn{min(heap_megabytes // 3, 2048)}m",
        f"-Djava.io.tmpdir={scratch}",
        *("-cp", f"{home}/lib/*", str(Path(__file__).with_name("FlinkJobs.java"))),
        *(f"{name}={value}" for name, value in settings.items()),
    ]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as java:
        try:
            yield Cluster(java)
        finally:
            java.kill()
