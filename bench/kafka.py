"""JSON events from librdkafka's mock cluster, and a view's rows to it."""

import re
import statistics
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

import loads
from measure import Bench, Stopwatch, print_table
from servers import cpu_seconds

# A topic of the mock cluster has four partitions, and each keeps 5 MB of compressed messages.
PARTITIONS = 4
MOST_EVENTS = 600_000


@contextmanager
def mock_cluster() -> Iterator[str]:
    """It lives in a producer that waits for input."""
    command = ["kcat", "-P", "-b", "127.0.0.1:1", "-t", "idle", "-X", "test.mock.num.brokers=1"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE) as producer:
        try:
            banner = producer.stderr.readline().decode() if producer.stderr else ""
            yield re.findall(r"127\.0\.0\.1:\d+", banner)[-1]
        finally:
            producer.kill()


def produce(bench: Bench, brokers: str, count: int) -> None:
    bench.sql(f"""CREATE TABLE plain.payloads AS
                  SELECT ts, user_id, to_json(e)::text AS payload
                  FROM (SELECT * FROM plain.events ORDER BY ts LIMIT {count}) e""")
    bench.sql("VACUUM ANALYZE plain.payloads")
    for partition in range(PARTITIONS):
        share = f"FROM plain.payloads WHERE user_id % {PARTITIONS} = {partition} ORDER BY ts"
        subprocess.run(
            ["kcat", "-P", "-b", brokers, "-t", "events", "-p", str(partition), "-z", "lz4"],
            input=bench.export(f"SELECT payload {share}", "FORMAT text"),
            check=True,
        )


def parse_plainly(bench: Bench) -> Callable[[], object]:
    bench.begin(f"CREATE TABLE events ({loads.COLUMNS.format('int')})")
    return lambda: bench.sql("""INSERT INTO events SELECT e.*
        FROM plain.payloads, jsonb_populate_record(NULL::events, payload::jsonb) e""")


def consume(bench: Bench, brokers: str) -> Callable[[], object]:
    """Connecting counts, and so does W1."""
    load = loads.Load(loads.alike(loads.W1), loads.TEXT)
    bench.begin(loads.create_stream(load), *loads.create_views(load))

    def work() -> None:
        bench.sql(f"SELECT weir.kafka('events', '{brokers}', 'events')")
        bench.flush()

    return work


def send_plainly(bench: Bench, brokers: str, count: int) -> Callable[[], object]:
    """At least once, and with no transaction."""
    bench.begin(f"CREATE TABLE sent AS SELECT * FROM plain.events LIMIT {count}")
    return lambda: subprocess.run(
        ["kcat", "-P", "-b", brokers, "-t", "sent", "-p", "0"],
        input=bench.export("SELECT to_json(sent) FROM sent", "FORMAT text"),
        check=True,
    )


def sink(bench: Bench, brokers: str, count: int) -> Callable[[], object]:
    """From the call, which stores the view's rows as messages, until the last is committed."""
    bench.begin(
        f"CREATE STREAM events ({loads.COLUMNS.format('int')})",
        "CREATE CONTINUOUS VIEW sent AS SELECT * FROM events",
        f"INSERT INTO events SELECT * FROM plain.events LIMIT {count}",
    )

    def work() -> None:
        bench.sql(f"SELECT weir.kafka_sink('sent', '{brokers}', 'sent')")
        while bench.value("SELECT events FROM weir.sources") < count:
            if error := bench.value("SELECT error FROM weir.sources"):
                raise RuntimeError(error)
            time.sleep(0.02)

    return work


def run(bench: Bench) -> None:
    count = min(MOST_EVENTS, loads.event_count(bench))
    host = bench.connection.info.host
    used: dict[str, list[float]] = {}

    def trial(name: str, prepare: Callable[[], Callable[[], object]], _check: bool) -> float:
        work = prepare()
        before = cpu_seconds(host)
        watch = Stopwatch()
        work()
        seconds = watch.seconds()
        used.setdefault(name, []).append(cpu_seconds(host) - before)
        return seconds

    loads.generate(bench)
    with mock_cluster() as brokers:
        produce(bench, brokers, count)
        ways = {"plain": partial(parse_plainly, bench), "weir": partial(consume, bench, brokers)}
        seconds = bench.in_turns({name: partial(trial, name, way) for name, way in ways.items()})
        sent = f"(SELECT * FROM events ORDER BY ts LIMIT {count}) sent"
        bench.check("view_0", loads.W1.replace("events", sent))
        ways = {
            "export": partial(send_plainly, bench, brokers, count),
            "sink": partial(sink, bench, brokers, count),
        }
        sending = bench.in_turns({name: partial(trial, name, way) for name, way in ways.items()})
        bench.begin()
    cpu = {name: statistics.median(turns) for name, turns in used.items()}
    bench.charted["W1 from Kafka"] = seconds["plain"] / seconds["weir"]
    pairs = {"W1 from Kafka": ("plain", "weir"), "A view's rows to Kafka": ("export", "sink")}
    print_table(
        "Kafka, against jsonb_populate_record of the same text, and COPY of to_json into kcat",
        ["Work", "Baseline, s", "Weir, s", "Million events a second", "Ratio"],
        (
            [
                name + clock,
                times[base],
                times[own],
                count / times[own] / 1e6,
                times[base] / times[own],
            ]
            for name, (base, own) in pairs.items()
            for clock, times in (("", seconds | sending), (", the server's CPU", cpu))
        ),
    )
