"""The reference load: an hour of events, sent in 50 parts and rolled up."""

import statistics
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import servers
import stored
from measure import Bench, Cost, Events, Stopwatch, Trial, print_table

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
LATEST = "SELECT DISTINCT ON (user_id) * FROM events ORDER BY user_id, ts DESC"

CREATE_USERS = f"""CREATE TABLE public.users (id int PRIMARY KEY, tier text);
    INSERT INTO public.users
    SELECT i, 'tier ' || draw(i, 4, 20) FROM generate_series(0, {USERS - 1}) i"""


@dataclass(frozen=True)
class Sender:
    """A route for the parts.  Only the sending is timed."""

    prepare: Callable[[Bench, int], object]
    send: Callable[[Bench, int], object]


@dataclass
class Load:
    """Views, each with the plain query that it must equal, and a way to send them a part."""

    views: Mapping[str, str]
    sender: Sender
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


def generator(bench: Bench, part: int) -> str:
    count = event_count(bench)
    return f"""SELECT timestamptz '2025-06-02 09:00Z' + i * (interval '1 hour' / {count}) AS ts,
                      draw(i, 1, {USERS}) AS user_id, 'region ' || draw(i, 2, 20) AS region,
                      draw(i, 3, 1000) AS amount
        FROM generate_series({count * part // PARTS}, {count * (part + 1) // PARTS - 1}) i"""


@cache
def create_users(bench: Bench) -> None:
    bench.sql(CREATE_USERS)
    bench.sql("VACUUM ANALYZE public.users")


@cache
def generate(bench: Bench) -> None:
    """Makes plain.events, which is the union of a table for each part."""
    create_users(bench)
    names = [f"plain.part_{part}" for part in range(PARTS)]
    for part, name in enumerate(names):
        bench.sql(f"CREATE UNLOGGED TABLE {name} AS {generator(bench, part)}")
    union = " UNION ALL ".join(f"TABLE {name}" for name in names)
    bench.sql(f"CREATE UNLOGGED TABLE plain.events AS {union}")
    bench.sql(f"VACUUM plain.events, {', '.join(names)}")
    bench.sql("ANALYZE plain.events")


def events(bench: Bench) -> Events:
    recipe = " ".join([CREATE_USERS, *(generator(bench, part) for part in range(PARTS))])
    return Events(recipe, partial(generate, bench))


def by_copy(options: str, order: str = "ts") -> Sender:
    @cache
    def file(bench: Bench, part: int) -> Path:
        query = f"SELECT * FROM ({generator(bench, part)}) part ORDER BY {order}"
        return bench.generated(query, options)

    return Sender(
        lambda bench, part: stored.read_ahead([file(bench, part)]),
        lambda bench, part: bench.load("events", stored.contents(file(bench, part)), options),
    )


def by_send(name: str, values: str, populate: str) -> Sender:
    """JSON from a table, by weir.send to a stream, and by the function named to a plain table."""

    @cache
    def prepare(bench: Bench, part: int) -> None:
        generate(bench)
        query = values.format(f"plain.part_{part}")
        bench.sql(f"CREATE UNLOGGED TABLE plain.{name}_{part} (value) AS {query}")
        bench.sql(f"VACUUM plain.{name}_{part}")

    def send(bench: Bench, part: int) -> None:
        if bench.value("SELECT relkind = 'f' FROM pg_class WHERE oid = 'events'::regclass"):
            bench.sql(f"SELECT sum(weir.send('events', value)) FROM plain.{name}_{part}")
        else:
            bench.sql(f"""INSERT INTO events
                          SELECT e.* FROM plain.{name}_{part}, {populate}(NULL::events, value) e""")

    return Sender(prepare, send)


SELECTED = Sender(
    lambda bench, _part: generate(bench),
    lambda bench, part: bench.sql(f"INSERT INTO events SELECT * FROM plain.part_{part}"),
)
ARRAYS = by_send(
    "arrays",
    "SELECT jsonb_agg(p ORDER BY ts) FROM {} p GROUP BY date_trunc('second', ts) ORDER BY min(ts)",
    "jsonb_populate_recordset",
)
OBJECTS = by_send("objects", "SELECT to_jsonb(p) FROM {} p ORDER BY ts", "jsonb_populate_record")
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
        bench.check(f"view_{number}", plain, events(bench))


def send_all(bench: Bench, load: Load) -> None:
    for part in range(PARTS):
        load.sender.send(bench, part)


def prepare(bench: Bench, sender: Sender) -> None:
    create_users(bench)
    for part in range(PARTS):
        sender.prepare(bench, part)


def store_plainly(bench: Bench, load: Load, _check: bool) -> float:
    prepare(bench, load.sender)
    bench.begin(f"CREATE TABLE events ({COLUMNS.format(load.amount)})")
    watch = Stopwatch()
    send_all(bench, load)
    return watch.seconds()


def maintain(bench: Bench, load: Load, check: bool) -> float:
    prepare(bench, load.sender)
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


def fill_log(bench: Bench) -> None:
    load = Load({}, TEXT)
    prepare(bench, TEXT)
    bench.begin(create_stream(load))
    send_all(bench, load)


def replay(bench: Bench, query: str, check: bool) -> Cost:
    """Follows fill_log."""
    cost = servers.replay(bench, "result", f"CREATE CONTINUOUS VIEW result AS {query}")
    if check:
        bench.check("result", query, events(bench))
    return cost


def backfill(bench: Bench, check: bool) -> float:
    fill_log(bench)
    return replay(bench, W1, check).seconds


def compare(bench: Bench, title: str, lines: Mapping[str, tuple[Trial, Trial]]) -> dict[str, float]:
    """Prints how much faster each trial is than its baseline, which lines may share."""
    lines = {name: pair for name, pair in lines.items() if bench.wants(name)}
    if not lines:
        return {}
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
            "W1 by INSERT ... SELECT": against_table(bench, Load(alike(W1), SELECTED)),
            "W1 by binary COPY": against_table(bench, Load(alike(W1), by_copy("FORMAT binary"))),
            "W1 by CSV COPY": against_table(bench, Load(alike(W1), by_copy("FORMAT csv"))),
            "W1 with numeric amounts": against_table(bench, Load(as_numeric, TEXT, "numeric")),
            "W1 by weir.send": against_table(bench, Load(alike(W1), ARRAYS)),
            "W1 by weir.send, one object a call": against_table(bench, Load(alike(W1), OBJECTS)),
        },
    )
    compare(
        bench,
        "A new view over the retained log, against a serial GROUP BY on a table",
        {"W1 from the log": (partial(group_plainly, bench), partial(backfill, bench))},
    )


def windows(bench: Bench) -> None:
    baseline = partial(store_plainly, bench, Load({}, TEXT))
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
        "The latest row of each user": Load(alike(LATEST), TEXT),
        "W1 with 10% out of order": Load(alike(W1), SHUFFLED),
    }
    bench.charted |= compare(
        bench,
        "Windows and latest rows from text COPY, against the same COPY into a table",
        {name: (baseline, partial(maintain, bench, load)) for name, load in loads.items()},
    )


def ten_hours(bench: Bench) -> list[list[float]]:
    """Sends the hour ten times over, each time an hour later, and gives the figures of each."""
    load = Load(alike(W1), SELECTED)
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
