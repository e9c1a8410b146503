"""The operators that random queries are composed of.  compose.operator() has their rules."""

from dataclasses import replace
from random import Random
from typing import Any

import expressions as x
from compose import STOPPED_CLOCK, operator
from relation import COLUMNS, Relation, derive
from scenario import CLOSING_S, EVENTS, KEYS, STREAMS

EPOCH = "timestamptz 'epoch'"


def over_stream(random: Random, template: str, plain: bool = False, **changes: Any) -> Relation:
    """A query over one of the streams.  A plain one has a row for each event, with its time."""
    name = random.choice(STREAMS)
    query = template.replace("{0}", name)
    if plain:
        changes.update(timed=True, appends=True, watermark=f"weir.watermark('public.{name}')")
    return replace(Relation(query, query, EVENTS, (name,)), **changes)


def note_column(random: Random) -> str:
    return random.choice(["note", "note", "event_id::text AS note"])


@operator(0, 14)
def stream(random: Random) -> Relation:
    return over_stream(random, f"SELECT ts, k, v, s, {note_column(random)} FROM {{0}}", plain=True)


@operator(0, 3)
def followed(random: Random) -> Relation:
    query = f"SELECT ts, k, v, s, {note_column(random)} FROM followed"
    return Relation(query, query, EVENTS / 2, follows=True)


@operator(0, 1)
def last_events(random: Random) -> Relation:
    recent = f"(SELECT * FROM {{0}} ORDER BY n DESC LIMIT {random.randint(1, 30)})"
    return over_stream(random, f"SELECT ts, k, v, s, n::text AS note FROM {recent} x")


@operator(0, 1)
def count_window(random: Random) -> Relation:
    size = random.randint(2, 9)
    source, key = random.choice(
        [
            ("", f"(n - 1) / {size}"),
            (f", weir.tumble(n, {size}, origin => 1) w", "w.window_start"),
            (f", weir.hop(n, {size}, 2) w", "w.window_end"),
        ]
    )
    return over_stream(
        random,
        f"SELECT min(ts) AS ts, max(k) AS k, sum(v)::int AS v, min(s) AS s, ({key})::text AS note "
        f"FROM {{0}}{source} GROUP BY {key}",
        never_final=True,
    )


@operator(0, 1)
def over_position(random: Random) -> Relation:
    frame = x.frame(random, random.choice(["ROWS", "GROUPS"]), may_follow=False)
    window = f"({random.choice(['', 'PARTITION BY k '])}ORDER BY n {frame.sql})"
    calls = [x.with_window(call, "w") for call in x.some(random, x.ORDERED_CALLS + x.PEER_CALLS, 3)]
    if random.random() < 0.4:
        calls.append("lag(v) OVER (PARTITION BY s ORDER BY n)")
    query = f"SELECT ts, k, v, s, {x.note(calls)} AS note FROM {{0}} WINDOW w AS {window}"
    return over_stream(random, query, appends=True, splits=True)


@operator(1, 3)
def project(random: Random, source: Relation) -> Relation:
    k = random.choice(["k", "k % 2", "nullif(k, 2)", "v % 4", "coalesce(k, 1)"])
    v = random.choice(["v", "v + k", "abs(v - 7)", "CASE WHEN s = 'red' THEN v ELSE k END"])
    s = random.choice(["s", "s", "left(s, 1)", "coalesce(s, 'red')"])
    note = random.choice(["note", "note", "text ''", "note || s"])
    ts = random.choice(["ts"] * len(x.TIMES) + x.TIMES)
    return derive(
        f"SELECT {ts} AS ts, {k} AS k, {v} AS v, {s} AS s, {note} AS note FROM {{0}} x", source
    )


@operator(1)
def where(random: Random, source: Relation) -> Relation:
    query = f"SELECT * FROM {{0}} x WHERE {random.choice(x.CONDITIONS)}"
    if random.random() < 0.3:
        query = f"WITH kept AS ({query}) SELECT * FROM kept"
    return derive(query, source, watermark=source.watermark)


@operator(1, 1)
def failing(random: Random, source: Relation) -> Relation:
    divisor = random.choice(["v % 3", "k", "v - 2"])
    # An event is rejected with all that its lookup finds, where the twin loses single rows.  The
    # two rows that one key finds are 3 apart, and so fail together.
    if divisor == "v - 2" and "JOIN dimension" in source.query:
        divisor = "v % 3"
    query = "SELECT * FROM {0} x WHERE 100 / (%s) > 9"
    twin = query % f"nullif({divisor}, 0)"
    return derive(query % divisor, source, twin=twin, may_fail=True, watermark=source.watermark)


@operator(1, 1)
def unnest(random: Random, source: Relation) -> Relation:
    query = random.choice(
        [
            "SELECT ts, k, u AS v, s, note FROM {0} x, unnest(ARRAY[v, k]) u",
            "SELECT ts, k, generate_series(1, v % 3) AS v, s, note FROM {0} x",
            "SELECT ts, k, u AS v, s, note FROM {0} x LEFT JOIN generate_series(k, 2) u ON true",
        ]
    )
    return derive(query, source, rows=source.rows * 2, watermark=source.watermark)


@operator(1)
def lookup(random: Random, source: Relation) -> Relation:
    on = random.choice(
        [
            "d.key = x.k",
            "d.key = x.k AND d.bonus < x.v",
            "d.key + 2 < x.k",
            "d.key::bigint = x.v % 4 AND d.bonus > 0",
            "d.key = x.k AND (d.label IS NULL)::text = (x.s IS NULL)::text",
        ]
    )
    joined = "SELECT ts, k, v + bonus AS v, label AS s, note FROM {0} x"
    query = random.choice(
        [
            f"{joined} JOIN dimension d ON {on}",
            f"{joined} LEFT JOIN dimension d ON {on}",
            f"SELECT * FROM {{0}} x WHERE EXISTS (SELECT FROM dimension d WHERE {on})",
            f"SELECT * FROM {{0}} x WHERE NOT EXISTS (SELECT FROM dimension d WHERE {on})",
        ]
    )
    # A query that names no stream follows all its tables, and must then join them on equal keys.
    if not source.streams and "=" not in on:
        return source
    timed = source.timed and not source.times  # a followed dimension can change rows of any time
    return derive(query, source, watermark=source.watermark, timed=timed)


def grouped(random: Random, ts: str, keys: list[str], extra: tuple[str, ...] = ()) -> str:
    """The select list of an aggregate, in which the columns that are not keys are computed."""
    k = "k" if "k" in keys else "min(k)"
    s = "s" if "s" in keys else "max(s)"
    note = x.note([*extra, *map(x.without_window, x.some(random, x.GROUP_AGGREGATES, 3))])
    v = f"({random.choice(x.NUMBERS)} % 1000)::int"
    return f"SELECT {ts} AS ts, {k} AS k, {v} AS v, {s} AS s, {note} AS note"


def having(random: Random) -> str:
    return random.choice(["", "", "", " HAVING count(*) > 1", " HAVING sum(v) % 4 <> 0"])


@operator(1, 3)
def landmark(random: Random, source: Relation) -> Relation:
    keys = random.choice([[], ["k"], ["k"], ["s"], ["k", "s"], ["v % 5", "k"]])
    group = f" GROUP BY {', '.join(keys)}" if keys else ""
    query = f"{grouped(random, 'max(ts)', keys)} FROM {{0}} x{group}{having(random)}"
    rows = min(source.rows, KEYS ** len(keys))
    return derive(query, source, rows=rows, timed=False, appends=False)


@operator(1, 1)
def inexact_keys(random: Random, source: Relation) -> Relation:
    """Keys that are equal although their bytes differ: 1.0 and 1.00, 0 and -0."""
    key = random.choice(
        ["round(k, coalesce(v, 0) % 3)", "k * CASE WHEN k = 0 AND v > 4 THEN -1 ELSE 1 END::float8"]
    )
    keyed = f"(SELECT *, {key} AS key FROM {{0}} x) x"
    query = random.choice(
        [
            f"{grouped(random, 'max(ts)', [])} FROM {keyed} GROUP BY key",
            f"SELECT DISTINCT ON (key) {COLUMNS} FROM {keyed} ORDER BY key, {COLUMNS}",
            f"SELECT ts, k, v, s, (sum(v) OVER (PARTITION BY key))::text AS note FROM {keyed}",
            "SELECT max(ts) AS ts, 0 AS k, count(DISTINCT key)::int AS v, s, s AS note "
            f"FROM {keyed} GROUP BY s",
        ]
    )
    return derive(query, source, timed=False, appends=False)


@operator(1, 1)
def grouping_sets(random: Random, source: Relation) -> Relation:
    sets = random.choice(
        ["ROLLUP (k, s)", "CUBE (k, s)", "GROUPING SETS (k, s, k)", "k, ROLLUP (s)"]
    )
    select = grouped(random, "min(ts)", ["k", "s"], ("grouping(k, s)",))
    query = f"{select} FROM {{0}} x GROUP BY {sets}{having(random)}"
    return derive(query, source, rows=KEYS * KEYS, timed=False, appends=False)


def windowed(random: Random, source: Relation, window: str, twin: str) -> Relation:
    keys = x.some(random, ["k", "s"], 2, least=0)
    ts = random.choice(["w.window_start", "w.window_end"])
    select = grouped(random, ts, keys)
    group = f"GROUP BY {', '.join([ts, *keys])}{having(random)}"
    return derive(
        f"{select} FROM {{0}} x, {window} w {group}",
        source,
        twin=f"{select} FROM {{0}} x, LATERAL ({twin}) w {group}",
        appends=False,
    )


def plain_windows(size: int, slide: int) -> str:
    return (
        f"SELECT b AS window_start, b + '{size} s' AS window_end FROM generate_series("
        f"date_bin('{slide} s', ts, {EPOCH}), ts - interval '{size} s' + '1 us', '-{slide} s') b"
    )


@operator(1, 3)
def tumble(random: Random, source: Relation) -> Relation:
    size = random.choice([7, 30, 60])
    return windowed(random, source, f"weir.tumble(ts, '{size} s')", plain_windows(size, size))


@operator(1)
def hop(random: Random, source: Relation) -> Relation:
    size, slide = random.choice([(60, 20), (50, 20), (30, 30), (20, 45), (90, 10)])
    window = f"weir.hop(ts, '{size} s', '{slide} s')"
    result = windowed(random, source, window, plain_windows(size, slide))
    return replace(result, rows=source.rows * 2, splits=True)


@operator(1, 1)
def hop_rows(random: Random, source: Relation) -> Relation:
    select = "SELECT w.window_start AS ts, k, v, s, note FROM {0} x"
    return derive(
        f"{select} CROSS JOIN weir.hop(ts, '40 s', '20 s') w",
        source,
        twin=f"{select}, LATERAL ({plain_windows(40, 20)}) w",
        rows=source.rows * 2,
        splits=True,
    )


@operator(1)
def calendar(random: Random, source: Relation) -> Relation:
    keys = x.some(random, ["k", "s"], 2, least=0)
    ts = random.choice(
        [
            "date_trunc('minute', ts)",
            "date_trunc('minute', ts, 'Asia/Kolkata')",
            f"date_bin('45 s', ts, {EPOCH})",
            "ts",
        ]
    )
    query = f"{grouped(random, ts, keys)} FROM {{0}} x GROUP BY {', '.join([ts, *keys])}"
    return derive(query + having(random), source, appends=False)


@operator(1)
def session(random: Random, source: Relation) -> Relation | None:
    if not source.timed:
        return None
    gap = f"interval '{random.choice([3, 10, 25])} s'"
    keys = x.some(random, ["k", "s"], 2, least=0)
    by = f"PARTITION BY {', '.join(keys)} " if keys else ""
    select = grouped(random, "window_end", keys, ("window_start",))
    group = f"GROUP BY {', '.join(['window_start', 'window_end', *keys])}"
    gaps = f"SELECT *, ts - lag(ts) OVER ({by}ORDER BY ts) AS gap FROM {{0}} x"
    visits = f"SELECT *, count(*) FILTER (WHERE gap >= {gap}) OVER ({by}ORDER BY ts) AS visit"
    bounds = (
        f"SELECT *, min(ts) OVER w AS window_start, max(ts) OVER w + {gap} AS window_end "
        f"FROM ({visits} FROM ({gaps}) x) x "
        f"WINDOW w AS (PARTITION BY {', '.join([*keys, 'visit'])})"
    )
    return derive(
        f"{select} FROM {{0}} x, weir.session(ts, {gap}) w {group}",
        source,
        twin=f"{select} FROM ({bounds}) x {group}",
        appends=False,
    )


@operator(1)
def sliding(random: Random, source: Relation) -> Relation | None:
    if not source.streams or source.views:
        return None
    clock = f"weir.watermark('public.{random.choice(source.streams)}')"
    length = f"interval '{random.choice([40, 120, CLOSING_S - 150])} s'"
    condition = random.choice(
        [
            f"ts > {clock} - {length}",
            f"ts >= {clock} - {length}",
            f"ts <= {clock} AND ts + {length} > {clock}",
        ]
    )
    query = f"SELECT * FROM {{0}} x WHERE {condition}"
    return derive(query, source, timed=False, appends=False, never_final=True)


@operator(1, 5, needs=STOPPED_CLOCK)
def by_clock(random: Random, source: Relation) -> Relation:
    length = f"interval '{random.choice([40, 120, CLOSING_S - 150])} s'"
    condition = random.choice(
        [
            f"ts > now() - {length}",
            f"ts + {length} >= now()",
            f"ts >= date_trunc('minute', now()) - {length}",
            "ts < now()",
            f"ts BETWEEN now() - {length} AND now()",
            f"ts <= now() AND ts + v * interval '5 s' + {length} > now()",
        ]
    )
    query = f"SELECT * FROM {{0}} x WHERE {condition}"
    twin = query.replace("now()", "(TABLE twin.clock)")
    return derive(query, source, twin=twin, timed=False, appends=False, never_final=True)


JOINED = (
    "coalesce(x.k, y.k) AS k, (coalesce(x.v, 0) + y.v) % 20 AS v, y.s, "
    "hashtext(format('%s|%s', x.note, y.note))::text AS note"
)


def join(
    random: Random, left: Relation, right: Relation, on: str, share: float, bounded: bool = False
) -> Relation:
    """The result is timed if both inputs are and the kind of join keeps the chosen time whole."""
    kind = random.choice(["", "", "LEFT ", "LEFT ", "RIGHT ", "FULL ", "EXISTS", "NOT EXISTS"])
    on += random.choice(["", "", " AND x.v <> y.v", " AND y.v > 2", " AND x.s = y.s"])
    holds_rows = kind not in ("", "EXISTS")
    lags = left.lags or right.lags or (left.timelines and right.timelines and holds_rows)
    waits = left.waits or right.waits or (bounded and holds_rows)
    if "EXISTS" in kind:
        query = f"SELECT * FROM {{0}} x WHERE {kind} (SELECT FROM {{1}} y WHERE {on})"
        return derive(query, left, right, appends=False, lags=lags, waits=waits)
    side = random.choice("xxy")
    query = f"SELECT {side}.ts, {JOINED} FROM {{0}} x {kind}JOIN {{1}} y ON {on}"
    result = derive(query, left, right, rows=left.rows * (1 + right.rows * share), appends=False)
    timed = result.timed and kind in ("", "LEFT " if side == "x" else "RIGHT ")
    return replace(result, timed=timed, lags=lags, waits=waits)


@operator(2, 3)
def key_join(random: Random, left: Relation, right: Relation) -> Relation | None:
    on, share = random.choice([("x.k = y.k", 1 / KEYS), ("x.k = y.k AND x.v % 7 = y.v % 7", 0.03)])
    return replace(join(random, left, right, on, share), timed=False)


@operator(2, 3)
def interval_join(random: Random, left: Relation, right: Relation) -> Relation | None:
    bound = random.choice(
        [
            "y.ts BETWEEN x.ts AND x.ts + interval '30 s'",
            "y.ts > x.ts - interval '20 s' AND y.ts < x.ts + interval '10 s'",
            "x.ts >= y.ts + interval '5 s' AND x.ts < y.ts + interval '1 minute'",
            "date_trunc('minute', x.ts) = date_trunc('minute', y.ts)",
            "date_trunc('minute', x.ts + '20 s') = date_trunc('minute', y.ts - interval '10 s')",
            "x.ts = y.ts",
        ]
    )
    result = join(random, left, right, f"x.k = y.k AND {bound}", 0.04, bounded=True)
    return replace(result, may_reject=True)


@operator(2)
def as_of(random: Random, left: Relation, right: Relation) -> Relation | None:
    if not all(side.timed and (side.appends or side.times) for side in (left, right)):
        return None
    bounds = f"y.ts {random.choice(['<=', '<'])} x.ts"
    bounds += random.choice(["", " AND y.ts > x.ts - interval '40 s'"])
    latest = f"SELECT * FROM {{1}} y WHERE y.k = x.k AND {bounds} ORDER BY y.ts DESC, v, s, note"
    query = (
        f"SELECT x.ts, {JOINED} FROM {{0}} x {random.choice(['', 'LEFT '])}JOIN LATERAL "
        f"({latest} LIMIT 1) y ON true"
    )
    result = derive(query, left, right, waits=True, may_reject=True)
    return replace(result, lags=result.lags or (left.timelines and right.timelines))


@operator(2)
def union(random: Random, left: Relation, right: Relation) -> Relation:
    query = "SELECT * FROM {0} x UNION ALL SELECT * FROM {1} y"
    return derive(query, left, right, rows=left.rows + right.rows)


@operator(2, 1)
def union_distinct(random: Random, left: Relation, right: Relation) -> Relation:
    select = "SELECT date_trunc('minute', ts) AS ts, k, v % 2 AS v, s, text '' AS note FROM"
    return derive(f"{select} {{0}} x UNION {select} {{1}} y", left, right, appends=False)


@operator(2, 1)
def other_joins(random: Random, left: Relation, right: Relation) -> Relation:
    totals = "(SELECT k, max(v) AS most FROM {1} y GROUP BY k) y"
    query = random.choice(
        [
            "SELECT * FROM {0} x WHERE v IN (SELECT v + k FROM {1} y)",
            f"SELECT ts, k, most AS v, s, note FROM {{0}} x FULL JOIN {totals} USING (k)",
            f"SELECT ts, k, most AS v, s, note FROM {totals} NATURAL RIGHT JOIN {{0}} x",
            f"SELECT ts, y.k, v, s, note FROM {{0}} x, {totals} WHERE x.v = y.most",
            "SELECT ts, k, n::int AS v, s, note FROM {0} x, (SELECT count(*) AS n FROM {1} y) y",
            "WITH twice AS (SELECT k, count(*) AS n FROM {1} y GROUP BY k) "
            "SELECT ts, x.k, (p.n + q.n)::int AS v, s, note FROM {0} x "
            "JOIN twice p ON p.k = x.k LEFT JOIN twice q ON q.k = x.v",
        ]
    )
    result = derive(query, left, right, timed=False, appends=False)
    return replace(result, splits=result.splits or "twice" in query)


@operator(2, 1)
def scalar(random: Random, outer: Relation, inner: Relation) -> Relation:
    value = f"(SELECT {random.choice(x.NUMBERS)} FROM {{1}} y)"
    query = random.choice(
        [
            f"SELECT * FROM {{0}} x WHERE v >= {value} % 8",
            f"SELECT ts, k, v, s, note || '|' || {value} AS note FROM {{0}} x",
        ]
    )
    return derive(query, outer, inner, timed=False, appends=False)


def sort_keys(random: Random) -> str:
    return random.choice(["v", "v DESC", "ts DESC", "ts", "s NULLS FIRST, v DESC NULLS LAST"])


@operator(1)
def limit(random: Random, source: Relation) -> Relation:
    count = random.choice([1, 3, 10, 25])
    cut = random.choice([f"LIMIT {count}", f"LIMIT {count} OFFSET 2"])
    order = f"{sort_keys(random)}, {COLUMNS}"
    if random.random() < 0.2:
        order, cut = sort_keys(random), f"FETCH FIRST {count} ROWS WITH TIES"
    query = f"SELECT * FROM {{0}} x ORDER BY {order} {cut}"
    return derive(query, source, rows=count, timed=False, appends=False)


@operator(1, 3)
def top(random: Random, source: Relation) -> Relation:
    function = random.choice(["row_number", "rank", "dense_rank"])
    partition = random.choice(["k", "s", "k, s", "ts", ""])
    by = f"PARTITION BY {partition} " if partition else ""
    order = sort_keys(random) + (f", {COLUMNS}" if function == "row_number" else "")
    note = random.choice(["note", "place::text"])
    query = (
        f"SELECT ts, k, v, s, {note} AS note FROM (SELECT *, {function}() OVER "
        f"({by}ORDER BY {order}) AS place FROM {{0}} x) x "
        f"WHERE place {random.choice(['= 1', '<= 2', '< 5'])}"
    )
    return derive(query, source, timed=source.timed and partition == "ts", appends=False)


@operator(1)
def distinct(random: Random, source: Relation) -> Relation:
    keys = random.choice(["k", "k, s", "ts", ""])
    if keys:
        query = (
            f"SELECT DISTINCT ON ({keys}) * FROM {{0}} x "
            f"ORDER BY {keys}, {sort_keys(random)}, {COLUMNS}"
        )
    else:
        query = (
            "SELECT DISTINCT date_trunc('minute', ts) AS ts, k, v % 2 AS v, s, text '' AS note "
            "FROM {0} x"
        )
    return derive(query, source, timed=source.timed and keys in ("ts", ""), appends=False)


@operator(1, 6)
def over(random: Random, source: Relation) -> Relation:
    mode = random.choice(["ROWS", "RANGE", "GROUPS"])
    frame = x.frame(random, mode, may_follow=random.random() < 0.5)
    total = mode == "ROWS" or (mode == "GROUPS" and random.random() < 0.5)
    first = random.choice(["ts"] * 6 + ["ts DESC", "ts NULLS FIRST"])
    order = f"{first}, k, v, s, note" if total else first
    base = f"{random.choice(['PARTITION BY k ', 'PARTITION BY k, s ', ''])}ORDER BY {order}"

    # An exclusion can put identical rows at different places in each other's frames.
    ordered = total and (mode == "ROWS" or "EXCLUDE" not in frame.sql)
    calls = x.some(random, x.PEER_CALLS + x.ORDERED_CALLS * ordered, 4)
    whole = random.random() < 0.1
    calls += [random.choice(x.PARTITION_CALLS)] * whole
    values = [x.with_window(call, "w") for call in calls]
    if random.random() < 0.3:
        other = random.choice(["(base)", "(PARTITION BY s ORDER BY ts RANGE '30 s' PRECEDING)"])
        values.append(x.with_window(random.choice(x.PEER_CALLS), other))

    # A row whose successors never come is never emitted, so leave it out of both results.
    ahead = frame.ahead or 0
    complete = "true"
    if ahead > 0 and mode != "RANGE":
        complete = (
            f"count(*) OVER (base {mode} BETWEEN {ahead} FOLLOWING AND {ahead} FOLLOWING) > 0"
        )
    elif mode == "ROWS" and random.random() < 0.3:
        ahead = random.randint(1, 2)
        values.append(f"lead(v, {ahead}, -1) OVER w")
        complete = f"lead(true, {ahead}) OVER w"

    query = (
        f"SELECT ts, k, v, s, note FROM (SELECT ts, k, v, s, {x.note(values)} AS note, "
        f"{complete} AS complete FROM {{0}} x WINDOW base AS ({base}), w AS (base {frame.sql})) x "
        "WHERE complete"
    )
    in_order = source.timed and source.appends and first == "ts" and not whole
    prompt = in_order and frame.ahead is not None and complete == "true"
    prompt = prompt and not (mode == "ROWS" and "EXCLUDE TIES" in frame.sql)
    return derive(query, source, timed=prompt, appends=prompt, waits=True, may_reject=True)


@operator(1)
def share(random: Random, source: Relation) -> Relation:
    partition = random.choice(["", "PARTITION BY k", "PARTITION BY ts"])
    value = x.with_window(random.choice(x.AGGREGATES), f"({partition})")
    query = f"SELECT ts, k, v, s, {x.note([value])} AS note FROM {{0}} x"
    timed = source.timed and "ts" in partition
    return derive(query, source, timed=timed, appends=False, may_reject=True)
