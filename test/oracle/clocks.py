"""Operators for the live clock, for buckets that are spelt by hand, and for the rows of matches."""

from dataclasses import replace
from random import Random

import expressions as x
from compose import STOPPED_CLOCK, operator
from operators import EPOCH, grouped, having
from relation import COLUMNS, Relation, derive
from scenario import CLOSING_S


def comparison(random: Random, clock: str, ts: str = "ts", v: str = "v") -> str:
    seconds = random.choice([40, 120, CLOSING_S - 150])
    length = f"interval '{seconds} s'"
    return random.choice(
        [
            f"{clock} - {ts} < {length}",
            f"({v} IS NULL OR {ts} > {clock} - {v} * interval '20 s')",
            f"NOT ({ts} BETWEEN {clock} - {length} AND {clock})",
            f"age({clock}, {ts}) >= {length}",
            f"extract(epoch FROM {ts}) + {seconds} >= extract(epoch FROM {clock})",
            f"abs(extract(epoch FROM {clock} - {ts})) < {seconds}",
            f"date_trunc('minute', {ts}) = date_trunc('minute', {clock})",
            f"extract(minute FROM {clock})::int % 3 = {v} % 3",
            f"tstzrange({ts}, {ts} + {length}) @> {clock}",
            f"coalesce({ts} + nullif({v}, 1) * interval '30 s', {clock}) >= {clock}",
        ]
    )


def moving(random: Random, source: Relation, clock: str, twin_clock: str) -> Relation:
    test = comparison(random, clock)
    of_group = comparison(random, clock, "max(ts)", "min(v)")
    groups = (
        "SELECT min(ts) AS ts, k, {} AS v, min(s) AS s, ({})::text AS note FROM {{0}} x GROUP BY k"
    )
    query = random.choice(
        [
            f"SELECT * FROM {{0}} x WHERE {test}",
            f"SELECT ts, k, CASE WHEN {test} THEN v ELSE 0 END AS v, s, note FROM {{0}} x",
            groups.format(f"count(*) FILTER (WHERE {test})::int", of_group),
            groups.format("min(v)", "count(*)") + f" HAVING {of_group}",
            f"SELECT ts, k, v, s, note FROM (SELECT *, {clock} - ts AS age FROM {{0}} x) y "
            "WHERE age < interval '90 s' OR k = 1",
        ]
    )
    twin = query.replace(clock, twin_clock)
    return derive(query, source, twin=twin, timed=False, appends=False, live=True)


@operator(1, 3, needs="0.2")
def live_clock(random: Random, source: Relation) -> Relation:
    result = moving(random, source, "now()", "(TABLE twin.clock)")
    return replace(result, needs=result.needs | {STOPPED_CLOCK})


@operator(1, 1, needs="0.2")
def live_watermark(random: Random, source: Relation) -> Relation | None:
    if not source.streams or source.views:
        return None
    clock = f"weir.watermark('public.{random.choice(source.streams)}')"
    return moving(random, source, clock, clock)


@operator(1, 2, needs="0.2")
def bucket(random: Random, source: Relation) -> Relation:
    epoch = "extract(epoch FROM ts)"
    key, ts = random.choice(
        [
            (f"floor({epoch} / 30) * 30", "to_timestamp({})"),
            ("round(date_part('epoch', ts) / 20)", f"{EPOCH} + {{}} * interval '20 s'"),
            (f"{epoch}::bigint - {epoch}::bigint % 45", "to_timestamp({})"),
            (f"to_timestamp(ceil({epoch} / 7) * 7)", "{}"),
            (
                "date_trunc('minute', ts) + floor(extract(second FROM ts) / 15) * interval '15 s'",
                "{}",
            ),
        ]
    )
    keys = x.some(random, ["k", "s"], 2, least=0)
    query = (
        f"{grouped(random, ts.format(key), keys)} FROM {{0}} x GROUP BY {', '.join([key, *keys])}"
    )
    return derive(query + having(random), source, appends=False)


@operator(1, 1, needs="0.2")
def match_rows(random: Random, source: Relation) -> Relation:
    pattern = random.choice(["", "(?d)"]) + random.choice(x.PATTERNS)
    frame = random.choice(["ROWS UNBOUNDED", "ROWS 5", "ROWS 2"]) + " PRECEDING"
    window = f"({random.choice(['', 'PARTITION BY k '])}ORDER BY {COLUMNS} {frame})"
    values = f"weir.match_values(v, '{pattern}', v > 3, s <> 'red') OVER {window}"
    query = f"SELECT ts, k, v, s, ({values})::text AS note FROM {{0}} x"
    prompt = source.timed and source.appends
    return derive(query, source, timed=prompt, appends=prompt, waits=True, may_reject=True)
