"""What an event costs on a router, a shard and a gatherer, in CPU time."""

import time
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any, TypeAlias

import loads
import psycopg
from measure import Bench, print_table
from servers import cpu_seconds, scratch_server

SHARDS = 2
PARTS = loads.PARTS // 5
COLUMNS = loads.COLUMNS.format("int")

Server: TypeAlias = psycopg.Connection[Any]


@dataclass
class Rollup:
    """A count and a sum for each key."""

    keys: str
    names: str
    columns: str

    def query(self) -> str:
        return f"SELECT {self.keys}, count(*), sum(amount) FROM events GROUP BY {self.names}"


ROLLUPS = {
    "Per minute and region": Rollup(
        "date_trunc('minute', ts) AS minute, region",
        "minute, region",
        "minute timestamptz, region text",
    ),
    "Per user": Rollup("user_id", "user_id", "user_id int"),
}


def set_up_gatherer(gatherer: Server, rollup: Rollup) -> None:
    gatherer.execute(f"""CREATE TABLE done (shard int);
        CREATE TABLE parts ({rollup.columns}, count bigint, sum bigint, shard int,
                            PRIMARY KEY (shard, {rollup.names}));
        CREATE TABLE merged WITH (continuous) AS
          SELECT {rollup.names}, sum(count)::bigint AS count, sum(sum)::bigint AS sum
          FROM parts GROUP BY {rollup.names}""")


def attach(bench: Bench, gatherer: Server, shard: Server, number: int, rollup: Rollup) -> None:
    """The slot "tally" is for counting the changes afterwards."""
    query = rollup.query().replace(" FROM events", f", {number} AS shard FROM events")
    shard.execute(f"""CREATE TABLE done (shard int);
        CREATE FOREIGN TABLE events ({COLUMNS}) SERVER weir OPTIONS (time 'ts');
        CREATE TABLE parts WITH (continuous) AS {query};
        CREATE UNIQUE INDEX ON parts ({rollup.names});
        CREATE PUBLICATION results FOR TABLE parts, done""")
    shard.execute("SELECT pg_create_logical_replication_slot('tally', 'pgoutput')")
    gatherer.execute(f"""CREATE SUBSCRIPTION shard_{number} CONNECTION 'host={shard.info.host}'
                         PUBLICATION results WITH (copy_data = false)""")
    bench.sql(f"""CREATE SERVER shard_{number} FOREIGN DATA WRAPPER postgres_fdw
          OPTIONS (host '{shard.info.host}', batch_size '1000');
        CREATE USER MAPPING FOR CURRENT_USER SERVER shard_{number};
        CREATE FOREIGN TABLE shard_{number} PARTITION OF routed
          FOR VALUES WITH (MODULUS {SHARDS}, REMAINDER {number})
          SERVER shard_{number} OPTIONS (schema_name 'public', table_name 'events')""")


def settle(gatherer: Server, shards: Sequence[Server]) -> None:
    for number, shard in enumerate(shards):
        shard.execute("SELECT weir.flush(timeout => '30 minutes')")
        shard.execute(f"INSERT INTO done VALUES ({number})")
    while len(gatherer.execute("TABLE done").fetchall()) < len(shards):
        time.sleep(0.1)
    gatherer.execute("SELECT weir.flush(timeout => '30 minutes')")


def count_changes(shard: Server) -> int:
    rows = shard.execute("""SELECT count(*) FROM pg_logical_slot_get_binary_changes('tally', NULL,
                              NULL, 'proto_version', '1', 'publication_names', 'results')
                            WHERE chr(get_byte(data, 0)) IN ('I', 'U', 'D')""").fetchall()
    return int(rows[0][0])


def split(bench: Bench, part: int, number: int) -> bytes:
    """A shard's share of a part, as a writer that hashes the key itself would send it."""
    query = f"SELECT * FROM plain.part_{part} WHERE user_id % {SHARDS} = {number} ORDER BY ts"
    return bench.export(query, "FORMAT text")


def measure(bench: Bench, rollup: Rollup, routed: bool) -> list[object]:
    sent = " UNION ALL ".join(f"TABLE plain.part_{part}" for part in range(PARTS))
    events = bench.value(f"SELECT count(*) FROM ({sent}) sent")
    copies = (
        [] if routed else [(n, split(bench, p, n)) for p in range(PARTS) for n in range(SHARDS)]
    )
    bench.begin(
        "CREATE EXTENSION postgres_fdw",
        f"CREATE TABLE routed ({COLUMNS}) PARTITION BY HASH (user_id)",
    )
    with ExitStack() as stack:
        gatherer, *shards = (
            stack.enter_context(scratch_server(name, "wal_level=logical", "timezone=UTC"))
            for name in ["gatherer", *(f"shard_{number}" for number in range(SHARDS))]
        )
        set_up_gatherer(gatherer, rollup)
        for number, shard in enumerate(shards):
            attach(bench, gatherer, shard, number, rollup)

        servers = [bench.connection, gatherer, *shards]
        before = [cpu_seconds(server.info.host) for server in servers]
        for part in range(PARTS if routed else 0):
            bench.sql(f"INSERT INTO routed TABLE plain.part_{part}")
        for number, data in copies:
            with shards[number].cursor().copy("COPY events FROM STDIN") as copy:
                copy.write(data)
        settle(gatherer, shards)
        routing, gathering, *sharding = (
            (cpu_seconds(server.info.host) - start) * 1e6
            for server, start in zip(servers, before, strict=True)
        )

        plain = bench.sql(f"WITH events AS ({sent}) {rollup.query()}")
        if sorted(gatherer.execute("TABLE merged").fetchall()) != sorted(plain):
            raise SystemExit("the merged view differs from plain SQL")
        changes = sum(map(count_changes, shards))
    costs = [routing / events if routed else "", sum(sharding) / events, gathering / events]
    return [*costs, f"{changes:,}", round(gathering / changes)]


def run(bench: Bench) -> None:
    """On a fifth of the reference load."""
    loads.generate(bench)
    lines = {
        f"{name}, {way}": (rollup, routed)
        for name, rollup in ROLLUPS.items()
        for way, routed in (("through a router", True), ("by COPY to the shards", False))
    }
    print_table(
        f"{SHARDS} shards: CPU microseconds an event",
        ["Work", "Router", "Shard", "Gatherer", "Changes replicated", "Gatherer, a change"],
        ([name, *measure(bench, *line)] for name, line in lines.items() if bench.wants(name)),
    )
