"""Plays a scenario to some views, and compares each with plain SQL over twin tables."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from random import Random
from time import monotonic, sleep
from typing import Any

import psycopg
from compose import WAITING, World, build
from relation import CASE_NAME, COLUMNS, Relation, Tree, View
from scenario import STREAMS, Action, Kind, Scenario, StreamModel, insert, time
from server import CUSTOM, Server
from views import materialize

# What a view's further column holds.
EXTRA = "format('%s|%s', k + 1, ts)"

# By view: the reason, the event's number and a description of each.
Rejects = dict[str, list[tuple[Any, ...]]]


@dataclass(frozen=True)
class Case:
    number: int
    tree: Tree
    world: World
    seed: int  # of how its view is created
    vectorize: bool
    starts_late: bool
    tries_final: bool  # Weir may refuse that, but must be right if it does not
    parallel: bool = False  # its views have several workers, and their number changes

    def relation(self, final: bool = False) -> Relation | None:
        query = build(self.tree, self.world)
        if query is None:
            return None
        if WAITING not in self.world.offers:
            return materialize(Random(self.seed), query, final=False)
        return materialize(Random(self.seed), query, final or None)

    def named(self, sql: str) -> str:
        return sql.replace(CASE_NAME, f"v{self.number}")


@dataclass(frozen=True)
class Failure:
    kind: str  # what must stay the same while the case is made smaller
    detail: str
    definitions: tuple[str, ...] = ()  # of the case's views


@dataclass
class Outcome:
    failures: dict[Case, Failure] = field(default_factory=dict)
    broken: Failure | None = None  # for which no one case is known to be to blame
    undecided: set[Case] = field(default_factory=set)
    states: int = 0  # that sinks recorded, and that were compared
    script: list[str] = field(default_factory=lambda: [f"\\i {CUSTOM}"])


def describe(error: psycopg.Error) -> str:
    return " ".join(str(error).split())


def sunk(view: View) -> str:
    """The rows that a view's sink adds up to.  One that went before it came says so."""
    changes = f"SELECT {view.unpack}, weight, n FROM {view.sink_name()}"
    copies = f"SELECT *, sum(weight) OVER (PARTITION BY {COLUMNS} ORDER BY n) FROM ({changes}) x"
    totals = f"SELECT {COLUMNS}, sum(weight), min(sum) FROM ({copies}) x GROUP BY {COLUMNS}"
    return (
        f"SELECT ts, k, v, s, CASE WHEN min < 0 THEN 'went before it came' ELSE note END AS note "
        f"FROM ({totals}) x, generate_series(least(min, 0) + 1, sum)"
    )


def claims(relation: Relation, closed: bool) -> Iterator[tuple[str, str, str]]:
    """The pairs of queries that must give the same rows, each with a name for its failure."""
    yield "wrong rows", relation.query, relation.twin
    for view in relation.views:
        table = view.select(view.name)
        if view.holds is not None:
            yield "wrong rows in a table", table, view.holds
        elif view.removes and closed:
            yield "rows that keep left", table, f"{table} LIMIT 0"
        if view.wrong_extra:
            yield "a wrong further column", f"{table} WHERE {view.wrong_extra}", f"{table} LIMIT 0"
        if view.sink is not None:
            yield "wrong rows in a sink", sunk(view), view.twin if view.removes else table


def with_workers(view: View, workers: int) -> View:
    others = [option for option in view.options if not option.startswith("parallel")]
    return replace(view, options=(*others, f"parallel = {workers}"))


class Play:
    def __init__(self, server: Server, scenario: Scenario, cases: list[Case]) -> None:
        self.server = server
        self.scenario = scenario
        self.waiting = list(cases)
        self.running: dict[Case, Relation] = {}
        self.models = {name: StreamModel(scenario.disorder) for name in STREAMS}
        self.clock_s = 0
        self.forgot = False
        self.paused = False
        self.forces_parallel = False
        self.outcome = Outcome()

    def run(self, sql: str) -> list[tuple[Any, ...]]:
        self.outcome.script.append(f"{sql};")
        return self.server.run(sql)

    def fail(self, case: Case, kind: str, detail: str) -> None:
        if self.server.connection.closed:
            raise psycopg.OperationalError(detail)
        views = self.running.pop(case).views
        definitions = tuple(case.named(view.define()) for view in views)
        self.outcome.failures[case] = Failure(kind, detail, definitions)
        for view in reversed(views):
            self.server.run(case.named(f"DROP TABLE IF EXISTS {view.name}"))

    def define(self, case: Case, statements: list[str]) -> None:
        setting = f"SET weir.vectorize = {'on' if case.vectorize else 'off'}"
        self.run(case.named(";\n".join([setting, *statements])))

    def relation_of(self, case: Case, final: bool) -> Relation:
        relation = case.relation(final)
        assert relation is not None
        return relation

    def outlives(self, case: Case) -> bool:
        return any(view.outlives for view in self.relation_of(case, final=False).views)

    def force_parallel(self) -> None:
        """Steps are far too small here to be dealt to several workers otherwise."""
        if not self.forces_parallel:
            self.run("ALTER SYSTEM SET weir.debug_parallel = on")
            self.run("SELECT pg_reload_conf()")
        self.forces_parallel = True

    def change_workers(self, case: Case, random: Random) -> None:
        """Unlike other changes, this may never be refused."""
        self.force_parallel()
        views = list(self.running[case].views)
        for index, view in enumerate(views):
            workers = random.choice([1, 2, 2, 3, 5])
            views[index] = with_workers(view, workers)
            alter = f"ALTER TABLE {view.name} SET (parallel = {workers})"
            self.define(case, [random.choice([alter, views[index].define("replace")])])
        self.running[case] = replace(self.running[case], views=tuple(views))

    def create_views(self, case: Case, final: bool) -> None:
        relation = self.relation_of(case, final)
        if case.parallel and self.server.current_release() != "0.1":
            self.force_parallel()
            views = tuple(with_workers(view, 2 + case.number % 2) for view in relation.views)
            relation = replace(relation, views=views)
        self.running[case] = relation
        try:
            self.define(case, [sql for view in relation.views for sql in view.create()])
        except psycopg.Error as error:
            if final and "never final" in describe(error):
                self.outcome.script.pop()
                self.create_views(case, final=False)
            else:
                self.fail(case, f"refused with {error.sqlstate}", describe(error))

    def create(self, cases: list[Case]) -> None:
        for case in cases:
            self.waiting.remove(case)
            self.create_views(case, case.tries_final)

    def change(self, case: Case, view: View, random: Random) -> View:
        """Gives a view a further column or another long keep, unless Weir says that it cannot."""
        if view.outlives:
            return view  # computed again, it would take the rows that came late
        if view.takes_keep and random.random() < 0.6:
            keep = random.choice([None, "keep = '1 day'", "keep = '30 days'"])
            others = [option for option in view.options if not option.startswith("keep")]
            changed = replace(view, options=(*others, *([keep] if keep else [])))
            alter = f"ALTER TABLE {view.name} {f'SET ({keep})' if keep else 'RESET (keep)'}"
            statement = random.choice([alter, changed.define("replace")])
        elif not view.wrong_extra:
            # Rows whose events are gone may stay as they are, with NULL there.
            gone = self.forgot or any(other.removes for other in self.running[case].views)
            wrong = f"extra {'<>' if gone else 'IS DISTINCT FROM'} {EXTRA}"
            query = f"SELECT *, {EXTRA} AS extra FROM ({view.query}) x"
            changed = replace(view, query=query, wrong_extra=wrong)
            statement = changed.define("replace")
        else:
            return view
        try:
            self.define(case, [statement])
        except psycopg.errors.ObjectNotInPrerequisiteState:
            self.outcome.script.pop()
            return view
        return changed

    def redeploy(self, seed: int) -> None:
        """Runs some cases' definitions again, which must change nothing, and changes others."""
        if self.server.current_release() == "0.1":
            return
        for case, relation in list(self.running.items()):
            random = Random(seed + case.seed)
            try:
                if random.random() < 0.4:
                    self.define(case, [view.define("replace") for view in relation.views])
                elif random.random() < 0.6:
                    views = list(relation.views)
                    index = random.randrange(len(views))
                    views[index] = self.change(case, views[index], random)
                    self.running[case] = replace(relation, views=tuple(views))
                if case.parallel and random.random() < 0.7:
                    self.change_workers(case, random)
            except psycopg.Error as error:
                self.fail(case, f"redeploy refused with {error.sqlstate}", describe(error))

    def pause(self, seed: int) -> None:
        for case, relation in self.running.items():
            random = Random(seed + case.seed)
            for view in relation.views:
                if random.random() < 0.3:
                    self.run(case.named(f"SELECT weir.pause('{view.name}')"))
                    self.paused = True

    def resume(self) -> None:
        if self.paused:
            self.run("SELECT weir.resume(view) FROM weir.views WHERE status = 'paused'")
            self.paused = False

    def flush(self) -> None:
        try:
            self.run("SELECT weir.flush(timeout => '100 s')")
        except psycopg.Error:
            for case, relation in list(self.running.items()):
                try:
                    for view in relation.views:
                        self.server.run(case.named(f"SELECT weir.flush('{view.name}', '5 s')"))
                except psycopg.Error as error:
                    self.fail(case, f"failed with {error.sqlstate}", describe(error))
            self.server.run("SELECT weir.flush(timeout => '5 s')")

    def rejects(self) -> Rejects:
        rejects: Rejects = {}
        for name, *row in self.server.run(
            "SELECT relation::text, reason::text, (event->>'event_id')::int, "
            "left(concat(message, ' ', event), 1000) FROM weir.rejects"
        ):
            rejects.setdefault(name, []).append(tuple(row))
        return rejects

    def rejected(self, case: Case, rejects: Rejects) -> set[int] | None:
        """The late events that the case's views left out, or None if that cannot be told."""
        relation = self.running[case]
        rows = [
            row
            for view in relation.views
            for row in rejects.get(case.named(view.name), [])
            if not (view.outlives and row[0] == "late")
        ]
        rows = [row for row in rows if not (relation.may_fail and "division by zero" in row[2])]
        late = {number for name in relation.streams for number in self.models[name].late}
        allowed = late and relation.may_reject and self.scenario.disorder == "keep"
        for reason, number, text in rows:
            if reason != "late" or not allowed or (number is not None and number not in late):
                self.fail(case, f"rejected as {reason}", text)
                return None

        numbers = {number for _, number, _ in rows}
        rereads = len(set(relation.streams)) < len(relation.streams)
        if rows and (None in numbers or relation.splits or rereads):
            self.outcome.undecided.add(case)
            return None
        return numbers

    def compare(self, case: Case, left_out: set[int], kind: str, got: str, wanted: str) -> None:
        relation = self.running[case]
        unless = f" WHERE event_id <> ALL (ARRAY{sorted(left_out)})" if left_out else ""
        twins = [
            f"{name} AS (SELECT * FROM twin.{name}{unless})"
            for name in sorted(set(relation.streams))
        ]
        results = [f"got AS ({case.named(got)})", f"wanted AS ({case.named(wanted)})"]
        sql = (
            f"WITH {', '.join(twins + results)}\n"
            "SELECT 'extra', left(x::text, 300) FROM (TABLE got EXCEPT ALL TABLE wanted) x\n"
            "UNION ALL "
            "SELECT 'missing', left(x::text, 300) FROM (TABLE wanted EXCEPT ALL TABLE got) x"
        )
        try:
            wrong = self.server.run(sql)
        except psycopg.Error as error:
            self.outcome.script.append(f"{sql};")
            self.fail(case, "comparison failed", describe(error))
            return
        if wrong:
            self.outcome.script.append(f"{sql};")
            shown = "; ".join(" ".join(row) for row in wrong[:3] + wrong[3:][-3:])
            self.fail(case, kind, f"{len(wrong)} differ: {shown}")

    def check(self, closed: bool) -> None:
        self.flush()
        rejects = self.rejects()
        for case, relation in list(self.running.items()):
            if closed or not relation.waits:
                left_out = self.rejected(case, rejects)
                for claim in claims(relation, closed):
                    if left_out is not None and case in self.running:
                        self.compare(case, left_out, *claim)

    def write(self, action: Action) -> None:
        model = self.models[action.stream]
        statement = insert(action.stream, action.events)
        if action.kind is Kind.ADVANCE:
            model.advance(action.second)
            self.run(f"SELECT weir.advance('{action.stream}', {time(action.second)})")
        elif action.kind is Kind.ROLL_BACK:
            self.run(f"BEGIN; {statement}; ROLLBACK")
        else:
            self.run(statement)
            if rows := model.take(action.events):
                self.run(f"INSERT INTO twin.{action.stream} VALUES {', '.join(rows)}")

    def place_events(self) -> None:
        for name in STREAMS:
            self.run(f"SELECT weir.flush('{name}')")

    def move_clock(self, seconds: int) -> None:
        if self.scenario.idle:
            self.place_events()  # at a known time
            for model in self.models.values():
                model.idle(seconds)
        self.clock_s += seconds
        self.set_clock()

    def set_clock(self) -> None:
        now = time(self.clock_s) if self.scenario.stops_clock else "NULL"
        self.run(f"UPDATE twin.clock SET now = {now}; SELECT weir_internal.set_clock({now})")

    def restart(self, crashes: bool = True) -> None:
        mode = "immediate" if crashes and not self.scenario.idle else "fast"
        if self.scenario.idle:
            self.place_events()  # or they would get their places while the clock runs
        self.outcome.script.append(f"-- pg_ctl restart -m {mode}")
        self.server.restart(mode)
        self.set_clock()

    def set_memory(self, tiny: bool) -> None:
        self.run(f"ALTER SYSTEM SET weir.state_memory = '{'64kB' if tiny else '256MB'}'")
        self.run("SELECT pg_reload_conf()")

    def set_retention(self, retention: str) -> None:
        for name in STREAMS:
            self.run(f"ALTER FOREIGN TABLE {name} OPTIONS (SET retention '{retention}')")

    def forget(self) -> None:
        """Leaves the views as the only record of the events so far."""
        self.create(list(self.waiting))
        self.flush()
        self.forgot = True
        self.set_retention("0")
        retained = " UNION ALL ".join(f"SELECT FROM {name}" for name in STREAMS)
        deadline = monotonic() + 60
        while self.server.run(f"SELECT EXISTS ({retained})")[0][0]:
            if monotonic() > deadline:
                raise psycopg.OperationalError("events stay in the logs past their retention")
            if self.scenario.stops_clock:
                self.move_clock(1)
            sleep(0.01)
        self.outcome.script.append(f"-- Wait until this is empty: {retained}")
        self.set_retention("forever")

    def act(self, action: Action) -> None:
        match action.kind:
            case Kind.CHANGE:
                self.run(action.sql)
            case Kind.FLUSH:
                self.flush()
            case Kind.CHECK:
                self.check(closed=False)
            case Kind.RESTART:
                self.restart()
            case Kind.CLOCK:
                self.move_clock(action.second)
            case Kind.FORGET:
                self.forget()
            case Kind.REDEPLOY:
                self.redeploy(action.number)
            case Kind.PAUSE:
                self.pause(action.number)
            case Kind.RESUME:
                self.resume()
            case Kind.SPILL:
                self.set_memory(tiny=True)
            case Kind.CREATE_REST:
                self.create(list(self.waiting))
            case _:
                self.write(action)

    def set_up(self) -> None:
        self.run("CREATE SCHEMA twin; CREATE TABLE twin.clock AS SELECT now()")
        self.set_clock()
        self.set_memory(self.scenario.spills)
        for statement in self.scenario.setup():
            self.run(statement)

    def finish(self) -> None:
        for action in self.scenario.closing():
            self.act(action)
        self.check(closed=True)

    def through(self) -> None:
        self.set_up()
        outliving = [case for case in self.waiting if self.outlives(case)]
        self.create([case for case in self.waiting if case in outliving or not case.starts_late])
        if outliving:
            self.flush()  # what a view finds in its table is never late
        for action in (*self.scenario.opening(), *self.scenario.actions):
            if self.running or self.waiting:
                self.act(action)
        self.finish()
        self.server.run("DROP SCHEMA public, twin CASCADE; CREATE SCHEMA public")

    def whole(self) -> Outcome:
        """Leaves the server empty and running, whatever happens."""
        problems = []
        try:
            self.through()
        except psycopg.Error as error:
            problems.append(f"{describe(error)}, near {self.outcome.script[-1][:100]}")
            self.server.stop()
        if problems := self.server.trouble()[:3] + problems:
            self.outcome.broken = Failure("server trouble", "; ".join(problems))
            self.server.reset()
        return self.outcome
