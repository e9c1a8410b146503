"""Operators whose queries the optimizer changes."""

from dataclasses import replace
from random import Random

import expressions as x
from compose import operator
from operators import JOINED, sort_keys
from relation import COLUMNS, Relation, derive
from scenario import KEYS

# On the relation for which @ stands.
FILTERS = [
    "@.k = 1",
    "@.k IN (0, 2)",
    "@.v < 6",
    "@.v BETWEEN 3 AND 11",
    "@.v % 2 = 0",
    "@.s = 'red'",
    "@.s LIKE '%e%'",
    "@.k IS NULL",
    "@.v IS NOT NULL",
    "coalesce(@.k, 1) = 1",
]


def filter_on(random: Random, *names: str) -> str:
    return random.choice(FILTERS).replace("@", random.choice(names))


def some_filter(random: Random, *names: str) -> str:
    """Perhaps with OR and NOT."""
    shape = random.choice(
        ["{}", "{}", "{} AND {}", "({} AND {} OR {} AND {})", "NOT ({} OR {})", "({} OR {})"]
    )
    return shape.format(*(filter_on(random, *names) for _ in range(4)))


def unbounded(template: str, *inputs: Relation, rows: float) -> Relation:
    """A join that may read an input twice, and whose rows may change."""
    result = derive(template, *inputs, rows=rows, timed=False, appends=False)
    twice = any(template.count(f"{{{number}}}") > 1 for number in range(len(inputs)))
    return replace(result, splits=result.splits or twice or "WITH" in template)


@operator(2)
def join_on_or(random: Random, left: Relation, right: Relation) -> Relation:
    keys = random.choice([["x.k = y.k", "y.k = x.k", "NOT x.k <> y.k"], ["x.k = y.k", "x.v = y.v"]])
    arms = [
        " AND ".join([random.choice(keys), *(filter_on(random, "x", "y") for _ in range(count))])
        for count in random.choice([(1, 1), (2, 2), (2, 2, 1), (2, 0)])
    ]
    on = " OR ".join(arms)
    kind = random.choice(["", "LEFT ", "RIGHT "])
    query = random.choice(
        [
            f"SELECT x.ts, {JOINED} FROM {{0}} x {kind}JOIN {{1}} y ON {on}",
            f"SELECT * FROM {{0}} x WHERE NOT EXISTS (SELECT FROM {{1}} y WHERE {on})",
        ]
    )
    return unbounded(query, left, right, rows=left.rows * (1 + right.rows / KEYS / 3))


@operator(2)
def join_on_hidden_key(random: Random, left: Relation, right: Relation) -> Relation:
    on = random.choice(
        [
            "x.k IS NOT DISTINCT FROM y.k",
            "x.v = ANY (ARRAY[y.k, y.v])",
            "y.v = ANY (ARRAY[x.v, x.k, x.v])",
            "(x.v = y.v OR x.k IS NULL AND y.k = 1)",
            "(x.ts = y.ts OR x.v = y.v AND x.k IS NOT DISTINCT FROM y.k)",
        ]
    ) + random.choice(["", " AND x.v <= y.v", f" AND {some_filter(random, 'x', 'y')}"])
    kind = random.choice(["", "LEFT ", "RIGHT "])
    query = random.choice(
        [
            f"SELECT x.ts, {JOINED} FROM {{0}} x {kind}JOIN {{1}} y ON {on}",
            f"SELECT * FROM {{0}} x WHERE EXISTS (SELECT FROM {{1}} y WHERE {on})",
        ]
    )
    return unbounded(query, left, right, rows=left.rows * (1 + right.rows / KEYS / 3))


@operator(2, needs="0.2")
def guarded_subquery(random: Random, left: Relation, right: Relation) -> Relation:
    """The subquery would divide by zero for the rows that do not ask for it."""
    condition = random.choice(["y.k = 2 / x.k", "y.k = x.k AND y.v / x.k > 2"])
    test = random.choice(
        [
            "x.k = 0 OR EXISTS (SELECT FROM {{1}} y WHERE {})",
            "CASE WHEN x.k <> 0 THEN (SELECT count(*) FROM {{1}} y WHERE {}) END % 2 = 0",
            "CASE x.k WHEN 0 THEN true ELSE x.v NOT IN (SELECT v FROM {{1}} y WHERE {}) END",
        ]
    ).format(condition)
    return unbounded(f"SELECT * FROM {{0}} x WHERE {test}", left, right, rows=left.rows)


@operator(2)
def filtered_join(random: Random, left: Relation, right: Relation) -> Relation:
    kind = random.choice(["", "LEFT ", "RIGHT ", "FULL "])
    on = "x.k = y.k" + random.choice(
        ["", " AND x.v = y.v", f" AND {some_filter(random, 'x', 'y')}"]
    )
    query = (
        f"SELECT x.ts, {JOINED} FROM {{0}} x {kind}JOIN {{1}} y ON {on} "
        f"WHERE {some_filter(random, 'x', 'y')}"
    )
    return unbounded(query, left, right, rows=left.rows * (1 + right.rows / KEYS / 3))


@operator(1, 3)
def filtered_subquery(random: Random, source: Relation) -> Relation:
    query = f"SELECT * FROM {{0}} x WHERE {some_filter(random, 'x')}"
    return derive(query, source, watermark=source.watermark)


@operator(2)
def many_joins(random: Random, left: Relation, right: Relation) -> Relation:
    """The items come in any order, with equalities that connect them in any way."""
    items = {
        "x": "{0}",
        "y": "{1}",
        "f": "followed",
        "g": "(SELECT k, max(v) AS v, min(s) AS s FROM followed GROUP BY k)",
    }
    names = random.sample(list(items), len(items))
    conditions = [some_filter(random, *names), "x.v = y.v", f"f.v = {random.choice('xy')}.v"]
    for place, name in enumerate(names[1:], 1):
        conditions.append(f"{name}.k = {random.choice(names[:place])}.k")
    if random.random() < 0.5:
        test = f"EXISTS (SELECT FROM followed z WHERE z.v = {random.choice('fg')}.v + 1)"
        conditions.append(random.choice([test, f"NOT {test}"]))
    random.shuffle(names)
    random.shuffle(conditions)
    query = (
        f"SELECT x.ts, {JOINED} FROM {', '.join(f'{items[name]} {name}' for name in names)} "
        f"WHERE {' AND '.join(conditions)}"
    )
    return replace(unbounded(query, left, right, rows=left.rows + right.rows), follows=True)


@operator(1)
def read_twice(random: Random, source: Relation) -> Relation:
    one = f"SELECT * FROM w x WHERE {some_filter(random, 'x')}"
    body = random.choice(
        [
            f"{one} UNION ALL TABLE w",
            f"{one} AND NOT EXISTS (SELECT FROM w y WHERE y.k = x.k AND y.v > x.v)",
            f"SELECT x.ts, {JOINED} FROM w x LEFT JOIN w y ON x.k = y.k AND x.v = y.v + 1",
        ]
    )
    return unbounded(f"WITH w AS {{0}} {body}", source, rows=source.rows * 2)


@operator(1, needs="0.2")
def sorted_subquery(random: Random, source: Relation) -> Relation:
    order = f"{sort_keys(random)}, {COLUMNS}"
    ordered = f"(SELECT * FROM {{0}} x ORDER BY {order}) x"
    if random.random() < 0.5:
        ordered = f"(SELECT * FROM {ordered} WHERE {filter_on(random, 'x')}) x"
    calls = x.some(random, ["row_number() OVER ()", "lag(v) OVER ()", "first_value(s) OVER ()"], 2)
    query = random.choice(
        [
            f"SELECT * FROM {ordered} LIMIT {random.randint(1, 9)} OFFSET {random.randint(0, 2)}",
            f"SELECT ts, k, v, s, {x.note(calls)} AS note FROM {ordered}",
            "SELECT max(ts) AS ts, min(k) AS k, (array_agg(v))[2] AS v, min(s) AS s, "
            f"md5(string_agg(k::text, ',')) AS note FROM {ordered}",
        ]
    )
    # A window that takes its order from the subquery waits for event time, as any other does.
    waits = source.waits or ("OVER ()" in query and order.startswith("ts,"))
    return derive(query, source, timed=False, appends=False, waits=waits, may_reject=True)
