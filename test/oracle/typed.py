"""Operators that carry composite, array and domain values, and call users' functions.

They pack v, s and note into one column p, do something with that, and unpack it again.
"""

from dataclasses import dataclass, replace
from random import Random

from compose import operator
from operators import hop, landmark, over_stream, session, tumble
from relation import Relation, derive


@dataclass(frozen=True)
class Packing:
    type: str
    pack: str
    v: str = "(p).v::int"
    s: str = "(p).s"
    note: str = "(p).note"

    def packed(self, source: str) -> str:
        return f"SELECT ts, k, {self.pack} AS p FROM {source} x"

    def columns(self) -> str:
        return f"ts, k, {self.v} AS v, {self.s} AS s, {self.note} AS note"

    def unpacked(self, query: str) -> str:
        return f"SELECT {self.columns()} FROM ({query}) x"


PACKINGS = [
    Packing("custom.item", "ROW(v, s, note)::custom.item"),
    Packing("custom.item", "custom.item_sql(v, s, note)"),
    Packing("custom.checked_item", "custom.item_pl(v, s, note)"),
    Packing("custom.list", "ARRAY[v::text, s, note]::custom.list", "p[1]::int", "p[2]", "p[3]"),
    Packing("text[]", "custom.list_pl(v, s, note)", "p[0]::int", "p[1]", "p[2]"),
    Packing(
        "custom.parcel",
        "custom.parcel_pl(v, s, note)",
        "(p).items[2].v::int",
        "(p).list[3]",
        "(p).items[2].note",
    ),
]


@operator(0, 2)
def typed_stream(random: Random) -> Relation:
    query = "SELECT ts, k, (item).v::int, list[2] AS s, (item).note FROM {0}"
    return over_stream(random, query, plain=True)


@operator(0, 1)
def typed_table(random: Random) -> Relation:
    query = "SELECT ts, k, list[1]::int AS v, (item).s, list[3] AS note FROM followed"
    return Relation(query, query, 30, follows=True)


@operator(1, 1)
def repack(random: Random, source: Relation) -> Relation:
    packing = random.choice(PACKINGS)
    return derive(packing.unpacked(packing.packed("{0}")), source, watermark=source.watermark)


@operator(1, 1)
def pieces(random: Random, source: Relation) -> Relation:
    call = f"custom.pieces_{random.choice(['pl', 'sql'])}(v, note)"
    query = random.choice(
        [
            f"SELECT ts, k, p.v::int, x.s, p.note FROM {{0}} x, {call} p",
            f"SELECT ts, k, p.v::int, p.s, x.note FROM {{0}} x LEFT JOIN {call} p ON true",
            PACKINGS[0].unpacked(f"SELECT ts, k, {call} AS p FROM {{0}} x"),
        ]
    )
    return derive(query, source, rows=source.rows * 1.5, watermark=source.watermark)


@operator(1, 2)
def typed_state(random: Random, source: Relation) -> Relation:
    packing = random.choice(PACKINGS)
    rows = f"({packing.packed('{0}')}) x"
    extreme = random.choice(["custom.max_in_place(p)", "custom.min_sql(p)"])
    query = random.choice(
        [
            f"SELECT max(ts) AS ts, count(*)::int AS k, p FROM {rows} GROUP BY p",
            f"SELECT max(ts) AS ts, count(DISTINCT p)::int AS k, {extreme} AS p FROM {rows}",
            f"SELECT min(ts) AS ts, k, {extreme} AS p FROM {rows} GROUP BY k",
            f"SELECT min(ts) AS ts, k, weir.last(p, p::text) AS p FROM {rows} GROUP BY k",
            f"SELECT min(ts) AS ts, 0 AS k, mode() WITHIN GROUP (ORDER BY p) AS p FROM {rows}",
            f"SELECT DISTINCT ON (k) * FROM {rows} ORDER BY k, p DESC, ts",
            f"SELECT * FROM {rows} ORDER BY p, ts, k LIMIT 12",
        ]
    )
    return derive(packing.unpacked(query), source, timed=False, appends=False)


@operator(1, 1)
def typed_over(random: Random, source: Relation) -> Relation:
    packing = random.choice(PACKINGS)
    call = random.choice(
        ["lag(p)", "lag(p, 2, p)", "first_value(p)", "custom.max_in_place(p)", "custom.min_sql(p)"]
    )
    start = random.choice(["2", "UNBOUNDED"])
    window = f"PARTITION BY k ORDER BY ts, p ROWS {start} PRECEDING"
    query = f"SELECT ts, k, {call} OVER ({window}) AS p FROM ({packing.packed('{0}')}) x"
    prompt = source.timed and source.appends
    result = derive(packing.unpacked(query), source, waits=True, may_reject=True)
    return replace(result, timed=prompt, appends=prompt)


@operator(2, 1)
def typed_join(random: Random, left: Relation, right: Relation) -> Relation:
    packing = random.choice(PACKINGS)
    key = f"{packing.pack.replace('note', 'NULL')} AS key"
    sides = [f"(SELECT ts, k, {packing.pack} AS p, {key} FROM {{{n}}} x)" for n in range(2)]
    kind = random.choice(["", "LEFT ", "FULL "])
    query = f"SELECT x.ts, x.k, y.p FROM {sides[0]} x {kind}JOIN {sides[1]} y USING (key)"
    rows = left.rows * (1 + right.rows * 0.04)
    return derive(packing.unpacked(query), left, right, rows=rows, timed=False, appends=False)


@operator(1, 2)
def failing_aggregate(random: Random, source: Relation) -> Relation | None:
    """An event that makes one aggregate fail counts in none of its group."""
    if not source.appends:
        return None
    group = random.choice([landmark, tumble, hop, session])
    source = replace(source, twin=f"SELECT * FROM ({source.twin}) x WHERE v % 5 <> 0 OR v IS NULL")
    result = group(random, source)
    if result is None:
        return None

    def with_picky(query: str) -> str:
        call = "custom.picky_in_place(v, note)::text"

        # An outer query may not read the column, and then only a condition keeps the call.
        word = "AND" if " HAVING " in query[query.rindex(") x") :] else "HAVING"
        return f"{query.replace(' AS note', f' || {call} AS note', 1)} {word} concat({call}) <> '?'"

    query, twin = with_picky(result.query), with_picky(result.twin)
    return replace(result, query=query, twin=twin, may_fail=True)
