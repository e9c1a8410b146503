"""Operators that make a continuous view of their input, and so can give it options."""

import zlib
from dataclasses import replace
from random import Random

import expressions as x
from compose import RELAY, operator
from operators import EPOCH, grouped, having, plain_windows
from relation import CASE_NAME, COLUMNS, Relation, Sink, View, derive
from scenario import CLOSING_S, KEYS, LATENESS_S, time
from typed import PACKINGS

# Readers of a filled view take the windows up to here, of the many that closing fills.
FILLED_S = 500


def read(source: Relation, view: View, final: bool = False) -> Relation:
    """Names a view of the source, and returns a query that reads it."""
    options = {
        "emit = 'final'": final,
        "follow = 'followed'": source.follows,
        "clock = 'live'": source.live,
        f"time = '{', '.join(f'{name}.ts' for name in sorted(source.times))}'": source.times,
        f"lateness = '{LATENESS_S} s', max_ahead = 'off'": source.times,
    }
    view = replace(view, options=(*view.options, *(name for name in options if options[name])))
    view = replace(view, name=f"{CASE_NAME}_{zlib.crc32(repr(view).encode()):08x}")
    return replace(
        source,
        query=view.select(view.name),
        views=(*source.views, view),
        follows=False,
        times=frozenset(),
        live=False,
        timelines=False,
        lags=False,
        timed=source.timed and (final or not source.lags),
        appends=final,
        watermark=None,
        may_reject=source.may_reject or final,
    )


def maybe_sink(random: Random, share: float) -> Sink | None:
    return Sink.TABLE if random.random() < share else None


def materialize(random: Random, source: Relation, final: bool | None = None) -> Relation:
    """Makes a view whose options leave the query's rows in it.  Unless told, it may be final."""
    may_be_final = source.timed and random.random() < 0.4
    final = (may_be_final if final is None else final) and not source.never_final
    forgets = source.timed and not final and random.random() < 0.2
    options = {
        "correct_for = '30 s'": forgets,
        "keep = '1 day'": source.timed and random.random() < 0.1,
    }
    chosen = tuple(option for option, wanted in options.items() if wanted)
    sink = maybe_sink(random, 0.12)
    view = View(source.query, source.twin, chosen, sink=sink, takes_keep=source.timed)
    result = read(source, view, final)
    return replace(result, waits=source.waits or final, may_reject=result.may_reject or forgets)


@operator(1, 4)
def view(random: Random, source: Relation) -> Relation:
    return materialize(random, source)


@operator(1, 1)
def typed_view(random: Random, source: Relation) -> Relation:
    packing = random.choice(PACKINGS)
    packed = View(
        packing.packed(f"({source.query})"),
        source.twin,
        sink=maybe_sink(random, 0.5),
        columns=f"ts timestamptz, k int, p {packing.type}",
        unpack=packing.columns(),
    )
    return read(source, packed)


@operator(1, 1, needs=RELAY)
def relay(random: Random, source: Relation) -> Relation:
    """Reads a view's rows back from the stream that is its sink."""
    result = read(source, View(source.query, source.twin, sink=Sink.STREAM))
    totals = f"SELECT {COLUMNS}, sum(weight) FROM {result.views[-1].sink_name()} GROUP BY {COLUMNS}"
    query = f"SELECT {COLUMNS} FROM ({totals}) x, generate_series(1, sum)"
    return replace(result, query=query, timed=False)


def windows(random: Random) -> tuple[int, int, str]:
    """The size and slide of some windows, and the item of FROM that has their bounds."""
    size, slide = random.choice([(45, 45), (60, 60), (120, 60), (100, 60), (40, 70)])
    if size == slide:
        return size, slide, f"weir.tumble(ts, '{size} s') w"
    return size, slide, f"weir.hop(ts, '{size} s', '{slide} s') w"


@operator(1, 2)
def filled(random: Random, source: Relation) -> Relation | None:
    if not (source.timed and source.appends):
        return None
    final = random.random() < 0.5
    size, slide, item = windows(random)
    start = "w.window_start"
    if size == slide and random.random() < 0.4:
        start, item = f"date_bin('{size} s', ts, {EPOCH})", "(SELECT) w"
    keys = x.some(random, ["k", "s"], 1, least=0)
    select, condition = grouped(random, "<start>", keys), having(random)
    query = f"{select} FROM {{0}} x, {item} GROUP BY {', '.join([start, *keys])}{condition}"

    # Each key has the windows from its first on that have closed, and open ones that have events.
    exact = source.watermark is not None and not source.timelines
    watermark = source.watermark if exact else time(FILLED_S + size)
    starts = (
        f"SELECT {keys[0] if keys else 0} AS key, array_agg(window_start) AS seen, "
        "min(window_start) AS first, max(window_start) AS last "
        f"FROM events, LATERAL ({plain_windows(size, slide)}) w GROUP BY 1"
    )
    in_window = f"ts >= start AND ts < start + '{size} s'"
    for key in keys:
        in_window += f" AND {key} IS NOT DISTINCT FROM g.key"
    twin_select = select.replace("<start>", "start")
    for key in keys:
        twin_select = twin_select.replace(f", {key} AS {key},", f", g.key AS {key},")
    twin = (
        f"WITH events AS MATERIALIZED {{0}} SELECT y.* FROM ({starts}) g, "
        f"generate_series(first, greatest(last, {watermark}), '{slide} s') start, "
        f"LATERAL ({twin_select} FROM events x WHERE {in_window}{condition}) y "
        f"WHERE start + '{size} s' <= {watermark}{'' if final else ' OR start = ANY (seen)'}"
    )
    groups = derive(query.replace("<start>", start), source, twin=twin, splits=True)
    groups = replace(groups, rows=FILLED_S / slide * KEYS ** len(keys), waits=not exact)
    groups = replace(groups, splits=source.splits or size > slide)
    view = View(groups.query, groups.twin, ("fill = on",), sink=maybe_sink(random, 0.2))
    result = read(groups, replace(view, holds=groups.twin if exact else None), final)

    # Release 0.1 skips windows where the input's time moves in longer steps, as a rollup's does.
    needs = frozenset(["0.2"] if source.watermark is None else [])
    return derive(f"SELECT * FROM {{0}} x WHERE ts < {time(FILLED_S)}", result, needs=needs)


@operator(1, 1)
def closed(random: Random, source: Relation) -> Relation | None:
    """Final windows, of which the twin knows just which have closed."""
    if source.watermark is None or source.timelines:
        return None
    size, slide, item = windows(random)
    keys = x.some(random, ["k", "s"], 2, least=0)
    select = f"{grouped(random, 'window_start', keys)} FROM {{0}} x"
    group = f"GROUP BY {', '.join(['window_start', *keys])}"
    twin = (
        f"{select}, LATERAL ({plain_windows(size, slide)}) w "
        f"WHERE window_end <= {source.watermark} {group}"
    )
    groups = derive(f"{select}, {item} {group}", source, twin=twin, splits=True)
    return read(groups, View(groups.query, groups.twin), final=True)


@operator(1, 2)
def kept(random: Random, source: Relation) -> Relation | None:
    """A view from whose table keep removes rows, while its readers and its sink keep them."""
    if not source.timed:
        return None
    seconds = random.choice([40, 100])
    view = View(source.query, source.twin, sink=maybe_sink(random, 0.4), removes=True)
    if source.watermark is not None:
        seconds = random.choice([seconds, CLOSING_S - 150])
        limit = f"{source.watermark} - interval '{seconds} s'"
        stays = f"ts >= {limit}"
        if random.random() < 0.7:
            size, slide, item = windows(random)
            select = f"{grouped(random, 'window_start', ['k'])} FROM {{0}} x"
            source = derive(
                f"{select}, {item} GROUP BY window_start, k",
                source,
                twin=f"{select}, LATERAL ({plain_windows(size, slide)}) w GROUP BY window_start, k",
                splits=True,
            )
            stays = f"ts + '{size} s' > {limit}"
        holds = f"SELECT * FROM ({source.twin}) x WHERE {stays}"
        view = replace(view, query=source.query, twin=source.twin, holds=holds)
    result = read(source, replace(view, options=(f"keep = '{seconds} s'",)))
    return replace(result, may_reject=True)


@operator(1, 1)
def kept_history(random: Random, source: Relation) -> Relation | None:
    """Without a window, keep makes a view that of the recent events."""
    if source.watermark is None:
        return None
    seconds = random.choice([40, 120, CLOSING_S - 150])
    recent = (
        f"SELECT * FROM ({source.twin}) x WHERE ts >= {source.watermark} - interval '{seconds} s'"
    )
    source = replace(source, twin=recent)
    query = random.choice(
        [
            f"SELECT DISTINCT ON (k, s) * FROM {{0}} x ORDER BY k, s, v DESC, {COLUMNS}",
            f"SELECT * FROM {{0}} x ORDER BY v, {COLUMNS} LIMIT 7",
            f"SELECT DISTINCT {time(0)} AS ts, k, v, s, text '' AS note FROM {{0}} x",
            "SELECT x.ts, k, v, y.s, y.note FROM {0} x JOIN {0} y USING (k, v)",
        ]
    )
    inputs = [source] * (2 if "JOIN" in query else 1)
    rows = derive(query, *inputs, rows=source.rows * 2, timed=False, may_reject=True)
    options = (f"keep = '{seconds} s'",)
    return read(rows, View(rows.query, rows.twin, options, sink=maybe_sink(random, 0.2)))
