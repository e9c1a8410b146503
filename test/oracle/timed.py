"""Queries over the tables that have event time."""

from dataclasses import replace
from random import Random

import expressions as x
from compose import TIMED_TABLES, operator
from operators import grouped, note_column, plain_windows
from relation import Relation, View
from scenario import EVENTS
from views import maybe_sink, read, windows

ROWS = "SELECT ts, k, v, s, {} FROM {} WHERE event_id > 0"


@operator(0, 6, needs=TIMED_TABLES)
def readings(random: Random) -> Relation:
    """Its rows change only ahead of the watermark, so any query over it equals plain SQL."""
    query = ROWS.format(note_column(random), "readings")
    return Relation(query, query, EVENTS, times=frozenset({"readings"}), timed=True)


@operator(0, 2, needs=TIMED_TABLES)
def rollup(random: Random) -> Relation:
    """Windows over a table that changes anywhere.  Each has the changes from while it was open."""
    size, slide, item = windows(random)
    grace_s = random.choice([None, 0, 30])
    keys = x.some(random, ["k", "s"], 2, least=0)
    select = grouped(random, "window_start", keys)
    looked_up = random.choice(["", " LEFT JOIN (SELECT key FROM dimension) d ON key = k"])
    group = f"GROUP BY {', '.join(['window_start', *keys])}"
    query = f"{select} FROM ({ROWS.format('note', 'raw')}) x{looked_up}, {item} {group}"
    counted = (
        "SELECT window_start, ts, k, v, s, note, sum(weight) AS copies "
        f"FROM twin.raw, LATERAL ({plain_windows(size, slide)}) w "
        f"WHERE event_id > 0 AND window_end + '{grace_s or 0} s' > watermark "
        "GROUP BY window_start, ts, k, v, s, note"
    )
    twin = f"{select} FROM ({counted}) x{looked_up}, generate_series(1, copies) {group}"

    final = grace_s is None
    groups = Relation(query, twin, EVENTS, times=frozenset({"raw"}), timed=True, waits=final)
    options = () if final else (f"correct_for = '{grace_s} s'",)
    view = View(query, twin, options, sink=maybe_sink(random, 0.2), outlives=True)
    result = read(groups, view, final)

    # Corrections come behind the watermark, where a reader that goes by time would reject them.
    if grace_s:
        opaque = "SELECT coalesce(ts, ts) AS ts, k, v, s, note FROM ({}) x"
        return replace(result, query=opaque.format(result.query), timed=False)
    return result
