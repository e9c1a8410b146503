"""The reference load: an hour of events, sent in 50 parts and rolled up."""

import statistics
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache, partial

from measure import Bench, Stopwatch, Trial, print_table

PARTS = 50
USERS = 100_000
COLUMNS = "ts timestamptz, user_id int, region text, amount {}"

W1 = """SELECT date_trunc('minute', ts) AS minute, region, count(*), sum(amount), max(amount)
        FROM events GROUP BY 1, 2"""
W2 = "SELECT user_id, count(*), sum(amount) FROM events GROUP BY 1"
W3 = """SELECT date_trunc('minute', ts) AS minute, tier, count(*), sum(amount), max(amount)
        FROM events JOIN users ON users.id = user_id GROUP BY 1, 2"""
W4 = [
    W1,
    "SELECT count(*), sum(amount) FROM events",
    "SELECT region, avg(amount) FROM events GROUP BY 1",
    "SELECT date_trunc('second', ts) AS second, count(*) FROM events GROUP BY 1",
    "SELECT date_trunc('hour', ts) AS hour, region, min(amount) FROM events GROUP BY 1, 2",
    "SELECT amount / 100 AS band, count(*) FROM events GROUP BY 1",
    "SELECT region, count(*) FROM events WHERE amount > 900 GROUP BY 1",
    "SELECT user_id % 1000 AS cohort, sum(amount) FROM events GROUP BY 1",
    """SELECT window_start, count(*) FILTER (WHERE amount < 10) AS small, max(user_id)
       FROM events, weir.tumble(ts, '5 minutes') GROUP BY 1""",
    "SELECT ts, user_id, amount FROM events WHERE amount = 999 AND region = 'region 7'",
]
ROLLUPS = {
    "W1: per minute and region": [W1],
    "W2: per user": [W2],
    "W3: W1 with a lookup": [W3],
    "W4: ten views": W4,
}

HOP = """SELECT window_start, region, count(*), sum(amount)
         FROM events, weir.hop(ts, '{} seconds', '10 seconds') GROUP BY 1, 2"""
HOP_PLAIN = """SELECT window_start, region, sum(n)::bigint, sum(total)::bigint
    FROM (SELECT date_bin('10 seconds', ts, 'epoch') AS pane, region, count(*) AS n,
                 sum(amount) AS total FROM events GROUP BY 1, 2) panes,
         weir.hop(pane, '{} seconds', '10 seconds') GROUP BY 1, 2"""
SESSIONS = """SELECT user_id, window_start, window_end, count(*)
              FROM events, weir.session(ts, '5 minutes') GROUP BY 1, 2, 3"""
SLIDING = "SELECT region, max(amount) FROM events WHERE ts > {} - interval '1 minute' GROUP BY 1"

Sender = Callable[[Bench, int], None]


@dataclass
class Load:
    """Views, each with the plain query that it must equal, and a way to send them a part."""

    views: Mapping[str, str]
    send: Sender
    amount: str = "int"
    closes: bool = False


def sessions_in_plain_sql(table: str, key: str, gap: str) -> str:
    return f"""
        SELECT {key}, min(ts), max(ts) + '{gap}', count(*)
        FROM (SELECT {key}, ts, sum(opens::int) OVER (PARTITION BY {key} ORDER BY ts) AS session
              FROM (SELECT {key}, ts,
                           coalesce(ts >= lag(ts) OVER (PARTITION BY {key} ORDER BY ts) + '{gap}',
                                    true) AS opens
                    FROM {table}) marked) numbered
        GROUP BY {key}, session"""


def event_count(bench: Bench) -> int:
    return int(5_000_000 * bench.scale)


@cache
def generate(bench: Bench) -> None:
    """Makes plain.events, which is the union of a table for each part."""
    count = event_count(bench)
    for part in range(PARTS):
        bench.sql(f"""CREATE TABLE plain.part_{part} AS
            SELECT timestamptz '2025-06-02 09:00Z' + i * (interval '1 hour' / {count}) AS ts,
                   draw(i, 1, {USERS}) AS user_id, 'region ' || draw(i, 2, 20) AS region,
                   draw(i, 3, 1000) AS amount
            FROM generate_series({count * part // PARTS}, {count * (part + 1) // PARTS - 1}) i""")
    parts = " UNION ALL ".join(f"TABLE plain.part_{part}" for part in range(PARTS))
    bench.sql(f"""CREATE TABLE plain.events AS {parts};
        CREATE TABLE public.users (id int PRIMARY KEY, tier text);
        INSERT INTO public.users
        SELECT i, 'tier ' || draw(i, 4, 20) FROM generate_series(0, {USERS - 1}) i""")
    bench.sql("VACUUM ANALYZE")


@cache
def part_data(bench: Bench, part: int, options: str, order: str) -> bytes:
    return bench.export(f"SELECT * FROM plain.part_{part} ORDER BY {order}", options)


def by_copy(options: str, order: str = "ts") -> Sender:
    return lambda bench, part: bench.load("events", part_data(bench, part, options, order), options)


def by_select(bench: Bench, part: int) -> None:
    bench.sql(f"INSERT INTO events SELECT * FROM plain.part_{part}")


def by_json(bench: Bench, part: int) -> None:
    """In arrays of about a thousand objects."""
    if bench.value(f"SELECT to_regclass('plain.json_{part}') IS NULL"):
        bench.sql(f"""CREATE TABLE plain.json_{part} AS SELECT jsonb_agg(p ORDER BY ts) AS objects
                      FROM plain.part_{part} p
                      GROUP BY date_trunc('second', ts) ORDER BY min(ts)""")
    elif bench.value("SELECT relkind = 'f' FROM pg_class WHERE oid = 'events'::regclass"):
        bench.sql(f"SELECT sum(weir.send('events', objects)) FROM plain.json_{part}")
    else:
        bench.sql(f"""INSERT INTO events SELECT e.*
                      FROM plain.json_{part}, jsonb_populate_recordset(NULL::events, objects) e""")


def by_object(bench: Bench, part: int) -> None:
    """One object a call."""
    if bench.value(f"SELECT to_regclass('plain.objects_{part}') IS NULL"):
        bench.sql(f"""CREATE TABLE plain.objects_{part} AS
                      SELECT to_jsonb(p) AS object FROM plain.part_{part} p ORDER BY ts""")
    elif bench.value("SELECT relkind = 'f' FROM pg_class WHERE oid = 'events'::regclass"):
        bench.sql(f"SELECT sum(weir.send('events', object)) FROM plain.objects_{part}")
    else:
        bench.sql(f"""INSERT INTO events SELECT e.*
                      FROM plain.objects_{part}, jsonb_populate_record(NULL::events, object) e""")


TEXT = by_copy("FORMAT text")
SHUFFLED = by_copy(
    "FORMAT text", "ts + (user_id % 10 = 0)::int * (1 + amount % 30) * interval '1 second'"
)


def alike(*queries: str) -> dict[str, str]:
    return {query: query for query in queries}


def create_stream(load: Load) -> str:
    return f"CREATE STREAM events ({COLUMNS.format(load.amount)}) WITH (time = 'ts')"


def create_views(load: Load) -> list[str]:
    options = " WITH (emit = 'final')" if load.closes else ""
    return [
        f"CREATE CONTINUOUS VIEW view_{number}{options} AS {query}"
        for number, query in enumerate(load.views)
    ]


def check_views(bench: Bench, load: Load) -> None:
    """Of many views, ten are checked."""
    for number, plain in list(enumerate(load.views.values()))[:: max(len(load.views) // 10, 1)]:
        bench.check(f"view_{number}", plain)


def send_all(bench: Bench, load: Load) -> None:
    for part in range(PARTS):
        load.send(bench, part)


@cache
def warm_up(bench: Bench, send: Sender) -> None:
    """A sender prepares its data on first use."""
    generate(bench)
    bench.begin(f"CREATE UNLOGGED TABLE events ({COLUMNS.format('int')})")
    send_all(bench, Load({}, send))


def store_plainly(bench: Bench, load: Load, _check: bool) -> float:
    warm_up(bench, load.send)
    bench.begin(f"CREATE TABLE events ({COLUMNS.format(load.amount)})")
    watch = Stopwatch()
    send_all(bench, load)
    return watch.seconds()


def maintain(bench: Bench, load: Load, check: bool) -> float:
    warm_up(bench, load.send)
    bench.begin(create_stream(load), *create_views(load))
    watch = Stopwatch()
    send_all(bench, load)
    if load.closes:
        bench.sql("SELECT weir.advance('events')")
    bench.flush()
    seconds = watch.seconds()
    if check:
        check_views(bench, load)
    return seconds


def group_plainly(bench: Bench, _check: bool) -> float:
    generate(bench)
    bench.begin("SET max_parallel_workers_per_gather = 0")
    watch = Stopwatch()
    bench.sql(f"CREATE TABLE rollup AS {W1.replace('events', 'plain.events')}")
    seconds = watch.seconds()
    bench.sql("RESET max_parallel_workers_per_gather")
    return seconds


def backfill(bench: Bench, check: bool) -> float:
    load = Load(alike(W1), TEXT)
    warm_up(bench, TEXT)
    bench.begin(create_stream(load))
    send_all(bench, load)
    bench.flush()
    watch = Stopwatch()
    bench.sql(create_views(load)[0])
    bench.flush()
    seconds = watch.seconds()
    if check:
        check_views(bench, load)
    return seconds


def compare(bench: Bench, title: str, lines: Mapping[str, tuple[Trial, Trial]]) -> dict[str, float]:
    """Prints how much faster each trial is than its baseline, which lines may share."""
    lines = {name: pair for name, pair in lines.items() if bench.wants(name)}
    trials = {str(id(trial)): trial for pair in lines.values() for trial in pair}
    seconds = bench.in_turns(trials)
    times = {name: [seconds[str(id(trial))] for trial in pair] for name, pair in lines.items()}
    print_table(
        title,
        ["Work", "Baseline, s", "Weir, s", "Million events a second", "Ratio"],
        (
            [name, base, own, event_count(bench) / own / 1e6, base / own]
            for name, (base, own) in times.items()
        ),
    )
    return {name: base / own for name, (base, own) in times.items()}


def against_table(bench: Bench, load: Load) -> tuple[Trial, Trial]:
    return partial(store_plainly, bench, load), partial(maintain, bench, load)


def rollups(bench: Bench) -> None:
    baseline = partial(store_plainly, bench, Load({}, TEXT))
    many = [W1.replace("GROUP BY", f"WHERE amount >= {10 * i} GROUP BY") for i in range(100)]
    views = ROLLUPS | {"A hundred views": many}
    bench.charted |= compare(
        bench,
        "Text COPY to results, against the same COPY into a table",
        {
            name: (baseline, partial(maintain, bench, Load(alike(*queries), TEXT)))
            for name, queries in views.items()
        },
    )


def routes(bench: Bench) -> None:
    as_numeric = {W1: W1.replace("(amount)", "(amount::numeric)")}
    bench.charted |= compare(
        bench,
        "W1 by other routes, against the same into a table",
        {
            "W1 by INSERT ... SELECT": against_table(bench, Load(alike(W1), by_select)),
            "W1 by binary COPY": against_table(bench, Load(alike(W1), by_copy("FORMAT binary"))),
            "W1 by CSV COPY": against_table(bench, Load(alike(W1), by_copy("FORMAT csv"))),
            "W1 with numeric amounts": against_table(bench, Load(as_numeric, TEXT, "numeric")),
            "W1 by weir.send": against_table(bench, Load(alike(W1), by_json)),
            "W1 by weir.send, one object a call": against_table(bench, Load(alike(W1), by_object)),
        },
    )
    compare(
        bench,
        "A new view over the retained log, against a serial GROUP BY on a table",
        {"W1 from the log": (partial(group_plainly, bench), partial(backfill, bench))},
    )


def windows(bench: Bench) -> None:
    w1 = partial(maintain, bench, Load(alike(W1), TEXT))
    sliding = {
        SLIDING.format("weir.watermark('events')"): SLIDING.format("(SELECT max(ts) FROM events)")
    }
    sessions = {SESSIONS: sessions_in_plain_sql("events", "user_id", "5 minutes")}
    loads = {
        "Hopping, 5 windows an event": Load(
            {HOP.format(50): HOP_PLAIN.format(50)}, TEXT, closes=True
        ),
        "Hopping, 500 windows an event": Load(
            {HOP.format(5000): HOP_PLAIN.format(5000)}, TEXT, closes=True
        ),
        "Sessions of 100,000 users": Load(sessions, TEXT, closes=True),
        "Sliding maximum": Load(sliding, TEXT),
        "W1 with 10% out of order": Load(alike(W1), SHUFFLED),
    }
    compare(
        bench,
        "Other windows, against W1",
        {name: (w1, partial(maintain, bench, load)) for name, load in loads.items()},
    )


def ten_hours(bench: Bench) -> list[list[float]]:
    """Sends the hour ten times over, each time an hour later, and gives the figures of each."""
    load = Load(alike(W1), by_select)
    bench.begin(
        create_stream(load),
        *create_views(load),
        f"CREATE CONTINUOUS VIEW closed WITH (emit = 'final') AS {W1}",
    )
    hours = []
    for hour in range(10):
        watch = Stopwatch()
        for part in range(PARTS):
            bench.sql(f"""INSERT INTO events SELECT ts + interval '{hour} hours', user_id, region,
                          amount FROM plain.part_{part}""")
        bench.flush()
        nanoseconds = watch.seconds() / event_count(bench) * 1e9
        state = bench.value("SELECT state_bytes FROM weir.views WHERE view = 'closed'::regclass")
        hours.append([round(nanoseconds), bench.worker_megabytes(), state])
    return hours


def growth(bench: Bench) -> None:
    generate(bench)
    turns = [ten_hours(bench) for _ in range(bench.rounds)]
    print_table(
        "W1, and W1 as a final view, at ten times the events and windows",
        ["Events", "ns an event", "Worker's private memory, MB", "Final view's state_bytes"],
        (
            [
                f"{event_count(bench) * (hour + 1):,}",
                *map(statistics.median_low, zip(*(turn[hour] for turn in turns), strict=True)),
            ]
            for hour in (0, 4, 9)
        ),
    )
