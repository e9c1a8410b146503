"""What the generator knows about a query, and the trees that queries are made from."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import Enum
from typing import Any

# Every query returns these, so any operator fits over any other.  ts is a timestamptz, k and v are
# integers, s is one of a few texts, and note is a text that collects what operators computed.
COLUMNS = "ts, k, v, s, note"

# Stands in names for the case that they belong to.
CASE_NAME = "<case>"


class Sink(Enum):
    TABLE = "table"
    STREAM = "stream"


@dataclass(frozen=True)
class View:
    """A continuous view."""

    query: str
    twin: str  # what its readers and its sink get
    options: tuple[str, ...] = ()
    name: str = ""
    sink: Sink | None = None
    removes: bool = False  # keep takes rows from its table: all in the end, unless holds is given
    holds: str | None = None  # what its table has, where its readers do not show that
    takes_keep: bool = False  # a long one, which removes nothing
    outlives: bool = False  # it rejects late changes to a table, and counts deleted rows
    wrong_extra: str = ""  # once it has a further column, what no row may satisfy
    columns: str = "ts timestamptz, k int, v int, s text, note text"
    unpack: str = COLUMNS  # makes the usual columns from those

    def select(self, table: str) -> str:
        return f"SELECT {self.unpack} FROM {table}"

    def sink_name(self) -> str:
        return f"{self.name}_sink"

    def define(self, *more: str) -> str:
        sink = [f"sink = '{self.sink_name()}'"] if self.sink else []
        options = ", ".join(("continuous", *more, *self.options, *sink))
        return f"CREATE TABLE {self.name} WITH ({options}) AS\n  {self.query}"

    def create(self) -> list[str]:
        columns = f"{self.columns}, weight int, n bigint"
        sinks = {
            None: [],
            Sink.TABLE: [
                f"CREATE TABLE {self.sink_name()} ({columns} DEFAULT nextval('sunk'), "
                "step xid8 DEFAULT pg_current_xact_id())"
            ],
            Sink.STREAM: [
                f"CREATE FOREIGN TABLE {self.sink_name()} ({columns}) SERVER weir "
                "OPTIONS (position 'n', retention 'forever')"
            ],
        }
        return [*sinks[self.sink], self.define()]


@dataclass(frozen=True)
class Relation:
    query: str
    twin: str  # the same in plain SQL
    rows: float  # a rough estimate, to keep joins small
    streams: tuple[str, ...] = ()  # once for each time that it is read
    views: tuple[View, ...] = ()  # that must be created first
    follows: bool = False  # the query itself names the followed table
    times: frozenset[str] = frozenset()  # the tables with event time that it names itself
    live: bool = False  # the query itself needs the live clock
    timed: bool = False  # ts carries the watermark, so the rows become final
    appends: bool = False  # its rows never change
    waits: bool = False  # it may lack rows until the watermark passes them
    may_reject: bool = False  # it need not take late events
    may_fail: bool = False  # on some rows, which its twin leaves out
    never_final: bool = False  # a count window would stay open, or a bound would not slide
    splits: bool = False  # it may take a late event for some rows and reject it for others
    timelines: bool = False  # the query itself reads streams that have them
    lags: bool = False  # a join may hold its rows by timelines, behind the watermark
    watermark: str | None = None  # in SQL, if its rows are a stream's events at their own time
    needs: frozenset[str] = frozenset()  # of its round, if only some forms of an operator do


def derive(template: str, *inputs: Relation, twin: str | None = None, **changes: Any) -> Relation:
    """A query over the inputs, for which {0} and {1} stand.  It is like the first unless told."""
    twin = twin or template
    query = template
    for number, source in enumerate(inputs):
        query = query.replace(f"{{{number}}}", f"({source.query})")
        twin = twin.replace(f"{{{number}}}", f"({source.twin})")
    merged = Relation(
        query=query,
        twin=twin,
        rows=inputs[0].rows,
        streams=tuple(stream for source in inputs for stream in source.streams),
        views=tuple(dict.fromkeys(view for source in inputs for view in source.views)),
        follows=any(source.follows for source in inputs),
        times=frozenset().union(*(source.times for source in inputs)),
        live=any(source.live for source in inputs),
        timed=all(source.timed for source in inputs),
        appends=all(source.appends for source in inputs),
        waits=any(source.waits for source in inputs),
        may_reject=any(source.may_reject for source in inputs),
        may_fail=any(source.may_fail for source in inputs),
        never_final=any(source.never_final for source in inputs),
        splits=any(source.splits for source in inputs),
        timelines=any(source.timelines for source in inputs),
        lags=any(source.lags for source in inputs),
    )
    return replace(merged, **changes)


@dataclass(frozen=True)
class Tree:
    """An operator's name, the seed of its choices, and its inputs."""

    operator: str
    seed: int
    inputs: tuple[Tree, ...] = ()

    def smaller(self) -> Iterator[Tree]:
        """The trees with one operator less, the boldest cuts first."""
        yield from self.inputs
        for index, source in enumerate(self.inputs):
            for smaller in source.smaller():
                inputs = (*self.inputs[:index], smaller, *self.inputs[index + 1 :])
                yield replace(self, inputs=inputs)
