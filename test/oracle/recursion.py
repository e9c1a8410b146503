"""Operators with WITH RECURSIVE.

The rows of x are the start.  Those of "other" are edges, from k to v modulo a small number, so
that there are cycles.  Every recursion ends: by UNION, by counting its rounds, or by CYCLE.
"""

from random import Random

from compose import operator
from relation import Relation
from subqueries import with_other

NEXT = "abs(y.v) % 6"


def term(random: Random) -> str:
    """A recursive term, from the columns start and node to the same."""
    joined = "FROM t JOIN other y ON y.k = t.node"
    return random.choice(
        [
            f"SELECT t.start, {NEXT} {joined} AND y.v % 3 = 0",
            f"SELECT t.start, {NEXT} FROM other y, t WHERE y.k = t.node AND y.s = 'red'",
            f"SELECT t.start, coalesce({NEXT}, t.node / 2) FROM t "
            "LEFT JOIN other y ON y.k = t.node AND y.v > 15",
            f"SELECT t.start, {NEXT} {joined} "
            "WHERE NOT EXISTS (SELECT FROM other z WHERE z.v = y.v AND z.k > t.start)",
            f"SELECT t.start, (SELECT max({NEXT}) FROM other y WHERE y.k = t.node) FROM t",
            f"SELECT t.start, {NEXT} FROM t, "
            "LATERAL (SELECT v FROM other WHERE k = t.node ORDER BY v DESC LIMIT 2) y",
            f"SELECT t.start, d.key % 6 {joined} JOIN dimension d ON d.key = y.v AND y.v < 5",
            f"(SELECT DISTINCT t.start, {NEXT} {joined} ORDER BY 2, 1 LIMIT 4)",
            f"SELECT start, count(*)::int % 6 FROM (SELECT t.start {joined}) j GROUP BY start",
            f"(WITH w AS (TABLE t) SELECT a.start, {NEXT} "
            "FROM w a JOIN w b ON a.node = b.start JOIN other y ON y.k = b.node AND y.v > 17)",
        ]
    )


def result(source: str, note: str) -> str:
    return (
        "SELECT timestamptz 'epoch' AS ts, start AS k, node AS v, text 'red' AS s, "
        f"{note}::text AS note FROM {source}"
    )


@operator(2, 3, needs="0.2")
def closure(random: Random, start: Relation, edges: Relation) -> Relation:
    first = random.choice(
        ["SELECT k, v % 6 FROM {0} x WHERE v > 10", "SELECT 1, 1 UNION SELECT k, k FROM {0} x"]
    )
    recursion = f"WITH RECURSIVE t (start, node) AS ({first} UNION {term(random)}) TABLE t"
    query = result(f"({recursion}) t", "''")
    return with_other(query, start, edges, rows=30, timed=False, splits=True)


@operator(2, 2, needs="0.2")
def walks(random: Random, start: Relation, edges: Relation) -> Relation:
    limit, clause, note = random.choice(
        [("AND depth < 2", "", "depth"), ("", "CYCLE node SET looped USING trail", "trail")]
    )
    distinct = "DISTINCT" if clause else random.choice(["", "DISTINCT"])
    recursion = (
        "WITH RECURSIVE t (start, node, depth) AS (SELECT k, k, 0 FROM {0} x WHERE v = 3 UNION ALL "
        f"SELECT start, y.v, depth + 1 FROM t JOIN (SELECT {distinct} k, {NEXT} AS v FROM other y "
        f"WHERE v % 9 = 1) y ON y.k = node {limit}) {clause} TABLE t"
    )
    rows = start.rows * (2 if distinct else 0.1 + (edges.rows / 100) ** 2)
    return with_other(
        result(f"({recursion}) t", note), start, edges, rows=rows, timed=False, splits=True
    )


@operator(2, 1, needs="0.2")
def closure_for_each(random: Random, outer: Relation, edges: Relation) -> Relation:
    step = term(random).replace("y.v % 3 = 0", "y.v % 3 = x.k")
    query = (
        "SELECT ts, k, v, s, (WITH RECURSIVE t (start, node) AS (SELECT x.k, x.v % 2 "
        f"UNION {step}) SELECT sum(node) FROM t)::text AS note FROM {{0}} x"
    )
    return with_other(query, outer, edges, timed=False, splits=True)
