"""Random conditions, aggregates, frames and window functions.

None depends on the order of rows beyond what its ORDER BY fixes, and none can raise an error.
"""

from dataclasses import dataclass
from random import Random

CONDITIONS = [
    "v > 3",
    "v % 3 <> 0",
    "k IS NOT NULL",
    "k < 3 OR v IS NULL",
    "s <> 'red'",
    "s IS DISTINCT FROM 'blue'",
    "coalesce(k, 0) + v BETWEEN 2 AND 14",
    "length(note) % 5 <> 0",
    "custom.is_odd(v)",
]

# These keep the watermark.
TIMES = [
    "date_trunc('minute', ts)",
    "ts + interval '7 seconds'",
    "date_bin('20 s', ts - interval '3 s', 'epoch') + interval '20 s'",
    "(ts AT TIME ZONE 'Asia/Tokyo' + interval '5 s') AT TIME ZONE 'Asia/Tokyo'",
    "ts + interval '1 day' - interval '24 hours'",
]

# These fit in the column v.
NUMBERS = [
    "count(*)",
    "count(v)",
    "sum(v)",
    "min(v)",
    "max(v)",
    "sum(v) FILTER (WHERE s = 'red')",
    "count(*) FILTER (WHERE v > 5)",
    "bit_or(v)",
    "floor(avg(v))",
]

AGGREGATES = [
    *NUMBERS,
    "avg(v)",
    "sum(v::bigint)",
    "sum(v * 0.25)",
    "sum(v::float8)",
    "max(v::float8)",
    "round(var_samp(v), 6)",
    "min(note)",
    "max(s)",
    "max(ts)",
    "min(ts) FILTER (WHERE k > 1)",
    "sum(v * interval '1 second')",
    "bool_and(v > 1)",
    "regr_count(v, k)",
    "custom.sum_pl(v)",
    "custom.tally_in_place(v, note)",
    "custom.histogram_in_place(v)",
    # Not of list_pl(): PostgreSQL hands an expanded argument to each grouping set to free.
    "custom.max_in_place(ARRAY[v::text, s])",
    "md5((custom.tally_sql(v, note) {over})::text)",
    "hash_array(custom.set_sql(s) {over})",
]

GROUP_AGGREGATES = [
    *AGGREGATES,
    "count(DISTINCT v)",
    "sum(DISTINCT k)",
    "array_agg(DISTINCT s)",
    "hashtext(string_agg(note, ',' ORDER BY ts DESC, note))",
    "hash_array(array_agg(v ORDER BY v NULLS FIRST))",
    "percentile_disc(0.5) WITHIN GROUP (ORDER BY v)",
    "percentile_cont(0.25) WITHIN GROUP (ORDER BY v)",
    "rank(5) WITHIN GROUP (ORDER BY v)",
    "weir.first(v, v * 7 % 10007)",
    "weir.last(upper(s), s)",
    "custom.histogram_in_place(DISTINCT v)",
    "hash_array(custom.trail_in_place(custom.item_sql(v, s, note) ORDER BY v, s, note))",
]

PATTERNS = ["a+", "ab", "a{2,}b?", "(a|b)*", "(..)+", "a.*b", "(ab?){2}", "b|a.{1,3}"]

# These tell apart rows that are not peers.
ORDERED_CALLS = [
    "row_number()",
    "lag(v)",
    "lag(s, 2, 'none')",
    "lag(v, 3, k)",
    "first_value(note)",
    "last_value(v)",
    "nth_value(v, 3)",
    "hash_array(array_agg(v) {over})",
    "hashtext(string_agg(s, ',') {over})",
    "hash_array(custom.trail_in_place(v) {over})",
    *(f"weir.match('{pattern}', v > 3, s <> 'red')" for pattern in PATTERNS),
]

PEER_CALLS = [*AGGREGATES, "rank()", "dense_rank()", "weir.last(upper(s), s)"]
PARTITION_CALLS = ["percent_rank()", "cume_dist()"]


def note(values: list[str]) -> str:
    return f"format('{'|'.join(['%s'] * len(values))}', {', '.join(values)})"


def some(random: Random, choices: list[str], most: int, least: int = 1) -> list[str]:
    return random.sample(choices, random.randint(least, most))


def with_window(call: str, window: str) -> str:
    if "{over}" in call:
        return call.replace("{over}", f"OVER {window}")
    for wrapper, tail in (("floor(", ")"), ("round(", ", 6)")):
        if call.startswith(wrapper):
            return f"{call.removesuffix(tail)} OVER {window}{tail}"
    return f"{call} OVER {window}"


def without_window(call: str) -> str:
    return call.replace(" {over}", "")


@dataclass(frozen=True)
class Frame:
    sql: str
    ahead: int | None  # how many of its units past the current row it ends; None if unbounded


def frame(random: Random, mode: str, may_follow: bool) -> Frame:
    """In RANGE mode the unit is ten seconds."""

    def bound(offset: int, side: str) -> str:
        if offset == 0 and random.random() < 0.8:
            return "CURRENT ROW"
        amount = f"'{abs(offset) * 10} seconds'" if mode == "RANGE" else abs(offset)
        return f"{amount} {'PRECEDING' if offset < 0 else 'FOLLOWING' if offset else side}"

    last = random.choice([0, 0, 0, -1, -2, *([1, 2] if may_follow else [])])
    first = last - random.choice([0, 1, 2, 3, 7])
    start = "UNBOUNDED PRECEDING" if random.random() < 0.3 else bound(first, "PRECEDING")
    unbounded = may_follow and random.random() < 0.08
    end = "UNBOUNDED FOLLOWING" if unbounded else bound(last, "FOLLOWING")
    exclusion = random.choice(
        [*[""] * 6, " EXCLUDE CURRENT ROW", " EXCLUDE GROUP", " EXCLUDE TIES"]
    )
    return Frame(f"{mode} BETWEEN {start} AND {end}{exclusion}", None if unbounded else last)
