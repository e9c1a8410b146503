"""Operators with correlated subqueries, set operations and rows that need no event.

The outer rows are x.  A subquery is put together from parts, and reads the other input as "other".
"""

from dataclasses import replace
from random import Random
from typing import Any

from compose import operator
from operators import JOINED, sort_keys
from relation import COLUMNS, Relation, derive

EQUALITIES = [
    "y.k = x.k",
    "y.k = x.k AND y.s = x.s",
    "y.k::bigint = x.v % 5",
    "y.k = x.k AND x.v > 4 AND y.v < 15",
]
OTHER_CONDITIONS = [
    "y.k = x.k AND y.v < x.v",
    "y.v BETWEEN x.v AND x.v + 1",
    "(y.k = x.k OR y.v = x.v) AND y.s = 'red'",
    "y.k IS NOT DISTINCT FROM x.k",
    "y.k = x.k AND y.v > x.v / 2.0",
    "y.k = x.k AND y.v > (SELECT avg(z.v) FROM other z WHERE z.k = y.k AND z.s <> x.s)",
    "y.k = x.k AND NOT EXISTS (SELECT FROM other z WHERE z.v = y.v AND z.k > x.k)",
]
BOUNDS = [
    "y.k = x.k AND y.ts BETWEEN x.ts - interval '30 s' AND x.ts",
    "y.k = x.k AND y.ts > x.ts AND y.ts < x.ts + interval '40 s'",
    "y.ts > x.ts - interval '4 s' AND y.ts < x.ts + interval '3 s' AND y.v <> x.v",
    "y.k = x.k AND date_trunc('minute', y.ts) = date_trunc('minute', x.ts)",
]


def rows(random: Random, condition: str) -> str:
    """A correlated subquery with the usual columns."""
    plain = f"SELECT * FROM other y WHERE {condition}"
    order = f"ORDER BY {sort_keys(random)}, {COLUMNS}"
    totals = "SELECT min(ts) AS ts, max(k) AS k, count(*)::int AS v, {} AS s, min(note) AS note"
    where = f"FROM other y WHERE {condition}"
    return random.choice(
        [
            plain,
            plain,
            plain,
            f"SELECT ts, k, v - x.v AS v, s, note {where}",
            f"{plain} {order} {random.choice(['LIMIT 1', 'LIMIT 3 OFFSET 1', 'OFFSET 2'])}",
            f"SELECT DISTINCT ON (s) * {where} ORDER BY s, {COLUMNS}",
            f"SELECT ts, k, rank() OVER (ORDER BY v)::int AS v, s, note {where}",
            f"{totals.format('max(s)')} {where}{random.choice(['', ' HAVING count(*) <> 1'])}",
            f"{totals.format('s')} {where} GROUP BY {random.choice(['s', 'ROLLUP (s)'])}",
            f"{plain} {random.choice(['UNION', 'EXCEPT ALL', 'INTERSECT'])} {plain} AND y.v > 6",
            f"SELECT y.ts, y.k, z.v, y.s, y.note FROM ({plain}) y "
            f"{random.choice(['LEFT', 'FULL'])} JOIN (VALUES (1), (x.k)) z (v) ON z.v = y.v % 3",
        ]
    )


def value(random: Random, subquery: str) -> str:
    """An expression for x, which never depends on the order of the subquery's rows."""
    source = f"FROM ({subquery}) y"
    quantifier = f"{random.choice(['=', '<>', '<', '>='])} {random.choice(['ANY', 'ALL'])}"
    return random.choice(
        [
            f"EXISTS ({subquery})",
            f"x.v {quantifier} (SELECT y.v {source})",
            f"x.v % 5 NOT IN (SELECT y.k {source})",
            f"(x.v, x.s) IN (SELECT y.v, y.s {source})",
            f"(SELECT count(*) {source}) % 3 = 0",
            f"(SELECT sum(y.v) - x.v {source}) > 20",
            f"(SELECT y.v {source} ORDER BY y.s, y.v LIMIT 1) > 5",
            f"(SELECT DISTINCT y.s {source} WHERE y.s = 'red') = x.s",
            f"(x.k, x.v) < (SELECT min(y.k), max(y.v) {source})",
            f"hashtext(ARRAY(SELECT y.v {source} ORDER BY y.s, y.v)::text) % 2 = 0",
        ]
    )


def with_other(query: str, outer: Relation, inner: Relation, **changes: Any) -> Relation:
    """PostgreSQL runs a subquery for each outer row, so its twin computes the input just once."""
    result = derive(
        f"WITH other AS {{1}} {query}",
        outer,
        inner,
        twin=f"WITH other AS MATERIALIZED {{1}} {query}",
        appends=False,
        **changes,
    )
    return replace(result, splits=result.splits or query.count("FROM other") > 1)


def use(random: Random, subquery: str) -> tuple[str, int]:
    """A query in which x has a subquery, and about how many rows it gives for each."""
    condition = value(random, subquery)
    join = random.choice(
        ["JOIN {} ON true", "LEFT JOIN {} ON true", "LEFT JOIN {} ON y.v % 3 <> x.k"]
    ).format(f"LATERAL ({subquery}) y")
    return random.choice(
        [
            (f"SELECT ts, k, v, s, concat(note, '|', {condition}) AS note FROM {{0}} x", 1),
            (f"SELECT * FROM {{0}} x WHERE {random.choice(['', 'NOT '])}({condition})", 1),
            (f"SELECT * FROM {{0}} x WHERE v < 4 OR {condition}", 1),
            (f"SELECT x.ts, {JOINED} FROM {{0}} x {join}", 6),
        ]
    )


@operator(2, 4, needs="0.2")
def correlated(random: Random, outer: Relation, inner: Relation) -> Relation:
    condition = random.choice([*EQUALITIES, *EQUALITIES, *OTHER_CONDITIONS])
    query, times = use(random, rows(random, condition))
    return with_other(query, outer, inner, rows=outer.rows * times, timed=False)


@operator(2, 1, needs="0.2")
def uncorrelated(random: Random, outer: Relation, inner: Relation) -> Relation:
    subquery = f"SELECT * FROM other y WHERE {random.choice(['v = 3', 'v > 15', 's IS NULL'])}"
    query, times = use(random, subquery)
    return with_other(query, outer, inner, rows=outer.rows * times * 3, timed=False)


def held_by_time(result: Relation, outer: Relation, inner: Relation) -> Relation:
    lags = result.lags or (outer.timelines and inner.timelines)
    return replace(result, lags=lags, waits=True, may_reject=True)


@operator(2, 3, needs="0.2")
def correlated_in_time(random: Random, outer: Relation, inner: Relation) -> Relation:
    """The outer rows keep their watermark, as long as the subquery is one that only filters."""
    condition = random.choice(BOUNDS)
    subquery = rows(random, condition)
    query, times = use(random, subquery)
    result = with_other(query, outer, inner, rows=outer.rows * times)
    timed = result.timed and subquery == f"SELECT * FROM other y WHERE {condition}"
    return held_by_time(replace(result, timed=timed), outer, inner)


@operator(2, 2, needs="0.2")
def closest(random: Random, outer: Relation, inner: Relation) -> Relation:
    column = random.choice(["ts", "ts", "v"])
    sign = random.choice(["<", "<=", ">", ">="])
    where = (
        f"FROM other y WHERE {random.choice(['y.k = x.k AND ', ''])}y.{column} {sign} x.{column}"
    )
    direction, extreme = ("DESC", "max") if "<" in sign else ("", "min")
    aggregate = f"(SELECT {extreme}(y.{column}) {where})"
    first = f"SELECT * {where} ORDER BY y.{column} {direction}, {COLUMNS} LIMIT 1"
    if random.random() < 0.3:
        distance = random.choice(
            ["abs(extract(epoch FROM y.ts - x.ts))", "greatest(x.ts - y.ts, y.ts - x.ts)"]
        )
        first = f"SELECT * FROM other y WHERE y.k = x.k ORDER BY {distance}, v, {COLUMNS} LIMIT 1"
    query = random.choice(
        [
            f"SELECT x.ts, {JOINED} FROM {{0}} x, LATERAL ({first}) y",
            f"SELECT x.ts, {JOINED} FROM {{0}} x LEFT JOIN LATERAL ({first}) y ON y.v > 2",
            f"SELECT ts, k, v, s, {aggregate}::text AS note FROM {{0}} x",
        ]
    )
    # A final view would hold back the rows that have no next.
    result = with_other(query, outer, inner, timed=False, never_final=True)
    return held_by_time(result, outer, inner)


@operator(2, 1, needs="0.2")
def join_on_subquery(random: Random, left: Relation, right: Relation) -> Relation:
    on = random.choice(
        [
            "x.v + y.v IN (SELECT z.v FROM other z)",
            "x.v > (SELECT min(z.v) FROM other z WHERE z.s = y.s)",
            "EXISTS (SELECT FROM dimension d WHERE d.key = abs(x.v - y.v))",
        ]
    )
    query = (
        f"SELECT x.ts, {JOINED} FROM {{0}} x {random.choice(['LEFT', 'RIGHT', 'FULL'])} "
        f"JOIN (SELECT * FROM other) y ON x.k = y.k AND x.v % 7 = y.v % 7 AND {on}"
    )
    return with_other(query, left, right, rows=left.rows * (1 + right.rows * 0.03), timed=False)


@operator(2, 2, needs="0.2")
def set_operation(random: Random, left: Relation, right: Relation) -> Relation:
    select = "SELECT date_trunc('minute', ts) AS ts, k, v % 2 AS v, text '' AS s, text '' AS note"
    operation = random.choice(["INTERSECT", "INTERSECT ALL", "EXCEPT", "EXCEPT ALL"])
    query = f"{select} FROM {{0}} x {operation} {select} FROM {{1}} y"
    return derive(query, left, right, appends=False)


@operator(1, 1, needs="0.2")
def offset(random: Random, source: Relation) -> Relation:
    cut = random.choice(["OFFSET 1", "OFFSET 20", "OFFSET 3 FETCH FIRST 9 ROWS WITH TIES"])
    query = f"SELECT * FROM {{0}} x ORDER BY {sort_keys(random)}, {COLUMNS} {cut}"
    return derive(query, source, timed=False, appends=False)


@operator(1, 1, needs="0.2")
def without_events(random: Random, source: Relation) -> Relation:
    query = random.choice(
        [
            "SELECT ts, g AS k, v, s, note FROM generate_series(2, 8) g LEFT JOIN {0} x ON k = g",
            f"SELECT {COLUMNS} FROM {{0}} x FULL JOIN (VALUES (1), (NULL), (99)) y (k) USING (k)",
            "SELECT * FROM {0} x UNION ALL SELECT 'epoch', 1, 2, 'red', ''",
            "SELECT timestamptz 'epoch' AS ts, g AS k, "
            "(SELECT count(*)::int FROM {0} x WHERE v < g) AS v, "
            "text 'red' AS s, text '' AS note FROM generate_series(0, 9) g",
        ]
    )
    return derive(query, source, timed=False, appends=False)
