"""Checks every state that a view commits, and not only the last.

One process drives the writers' connections, so their statements interleave as the seed says and the
order of their commits is known.  Every view has a sink, which notes the step that wrote each
change.  Adding those up gives the view's states.  Each must be what the twin gives over the first
so many commits, and that number may not go down.  States are compared by their rows' summed hashes.
"""

import re
from dataclasses import dataclass, field, replace
from decimal import Decimal
from random import Random
from time import sleep
from typing import Any

import psycopg
from compose import ATTEMPTS, BALLAST, OPERATORS, TOGETHER, World, build, grow, operator
from play import Case, Play, describe
from relation import CASE_NAME, COLUMNS, Relation, Sink, Tree, View
from scenario import COLUMNS as EVENT_COLUMNS
from scenario import STREAMS, Action, Event, Kind, Scenario, insert, time
from server import Server
from views import read

INPUTS = (*STREAMS, "followed")
JAMMER = -1  # among the writers
ROW_HASH = f"hashtextextended(ROW({COLUMNS})::text, 0)::numeric"


@operator(0, 2, needs=BALLAST)
def ballast(random: Random) -> Relation:
    """Counts the rows that make a transaction large, and that other queries pass over."""
    name = random.choice(INPUTS)
    select = f"SELECT {time(0)} AS ts, 0 AS k, 1 AS v, text 'red' AS s, <n>::text AS note"
    query = f"SELECT {COLUMNS} FROM {name} WHERE event_id < 0"
    rows = Relation(query, "", 1, () if name == "followed" else (name,), follows=name == "followed")
    if random.random() < 0.3:
        rows = read(rows, View(query, twin=""))
    query = f"{select.replace('<n>', 'count(*)')} FROM ({rows.query}) x"
    return replace(rows, query=query, twin=select.replace("<n>", f"prefix.ballast_{name}"))


def diamond(random: Random, names: list[str], world: World) -> Tree:
    """Two chains of views from one source, which a last query brings together."""

    def apply(arity: int, *inputs: Tree) -> Tree:
        fitting = [name for name in names if OPERATORS[name].arity == arity]
        fitting = [name for name in fitting if OPERATORS[name].needs <= world.offers]
        name = random.choice(fitting or ["project" if arity == 1 else "union"])
        return Tree(name, random.getrandbits(32), inputs)

    def chain(tree: Tree, length: int) -> Tree:
        for _ in range(length):
            tree = Tree("view", random.getrandbits(32), (apply(1, tree),))
        return tree

    for _ in range(ATTEMPTS):
        source = chain(grow(random, random.randint(0, 1), names, world), random.randint(0, 1))
        tree = apply(2, chain(source, random.randint(1, 2)), chain(source, random.randint(0, 1)))
        if build(tree, world) is not None:
            return tree
    return source


@dataclass
class Transaction:
    events: list[tuple[str, Event]] = field(default_factory=list)
    ballast: dict[str, int] = field(default_factory=lambda: dict.fromkeys(STREAMS, 0))
    changes_table: bool = False
    truncates: bool = False
    prepared: bool = False


@dataclass(frozen=True, order=True)
class Moment:
    """A step of some views, or the return of weir.flush() after that many commits."""

    place: int  # in the sequence that all sinks share
    step: str = ""
    commits: int = 0


class ConcurrentPlay(Play):
    def __init__(self, server: Server, scenario: Scenario, cases: list[Case]) -> None:
        super().__init__(server, scenario, cases)
        self.connections: dict[int, psycopg.Connection[Any]] = {}
        self.open: dict[int, Transaction] = {}
        self.committed: list[Transaction] = []
        self.jammed = False
        self.creates_paused = False
        self.flushes: dict[Case, list[Moment]] = {case: [] for case in cases}

    def set_up(self) -> None:
        super().set_up()
        self.run("CREATE TABLE twin.followed AS SELECT *, 0 AS commits FROM followed")
        self.run("CREATE TABLE twin.versions AS SELECT 0 AS commits, 0::bigint AS ballast")

    def relation_of(self, case: Case, final: bool) -> Relation:
        """Gives all views sinks, and commits some of them together."""
        relation = super().relation_of(case, final)
        views = relation.views
        first = [view for view in views if CASE_NAME not in view.query]
        groups = (
            [views, first, views[-2:], (), (), (), ()] if TOGETHER in case.world.offers else [()]
        )
        group = Random(case.seed).choice(groups)

        def watched(view: View) -> View:
            options = (*view.options, *[f"together = '{CASE_NAME}'"] * (view in group))
            return replace(view, options=options, sink=Sink.TABLE if view.twin else None)

        return replace(relation, views=tuple(map(watched, views)))

    def define(self, case: Case, statements: list[str]) -> None:
        if self.creates_paused:
            views = self.running[case].views
            statements = [*statements, *(f"SELECT weir.pause('{view.name}')" for view in views)]
            self.paused = True
        super().define(case, statements)

    def jam(self, on: bool) -> None:
        """The sequencer takes no round without a lock on this table, which nobody else needs."""
        if on != self.jammed:
            self.tell(JAMMER, "BEGIN; LOCK weir_internal.timelines" if on else "COMMIT")
        self.jammed = on

    # The writers

    def tell(self, writer: int, sql: str) -> None:
        if writer not in self.connections:
            self.connections[writer] = self.server.session()
        self.outcome.script.append(f"/* writer {writer} */ {sql};")
        self.connections[writer].execute(sql.encode())

    def end(self, writer: int, commits: bool) -> None:
        transaction = self.open.pop(writer)
        verb = "COMMIT" if commits else "ROLLBACK"
        self.tell(writer, f"{verb} PREPARED 'w{writer}'" if transaction.prepared else verb)
        if not commits:
            return
        self.committed.append(transaction)
        self.outcome.script[-1] += f"  -- commit {len(self.committed)}"
        if transaction.changes_table:
            number = len(self.committed)
            self.server.run(
                f"INSERT INTO twin.followed SELECT *, {number} FROM followed WHERE event_id > 0; "
                f"INSERT INTO twin.versions SELECT {number}, count(*) FROM followed "
                "WHERE event_id < 0"
            )

    def clear_table(self, wholly: bool, but: int | None = None) -> None:
        """Commits the transactions whose locks on the followed table would be waited for."""
        for writer, transaction in list(self.open.items()):
            if writer != but and (transaction.changes_table if wholly else transaction.truncates):
                self.end(writer, commits=True)

    def write(self, action: Action) -> None:
        writer, target = action.writer, action.stream or "followed"
        truncates = action.sql.startswith("TRUNCATE")
        if writer in self.open and self.open[writer].prepared:
            self.end(writer, commits=True)
        if target == "followed":
            self.clear_table(wholly=truncates, but=writer)
        if writer not in self.open:
            self.open[writer] = Transaction()
            self.tell(writer, "BEGIN")
        transaction = self.open[writer]
        transaction.changes_table |= target == "followed"
        transaction.truncates |= truncates

        if action.kind is Kind.ROLL_BACK:
            self.tell(writer, f"SAVEPOINT s; {insert(target, action.events)}; ROLLBACK TO s")
            return
        if action.kind is Kind.BALLAST:
            self.write_ballast(action)
        else:
            self.tell(writer, action.sql or insert(target, action.events))
        if target in STREAMS:
            transaction.events += [(target, event) for event in action.events]
            transaction.ballast[target] += action.number

    def write_ballast(self, action: Action) -> None:
        """Puts many rows between the action's events.  In the table they replace the last lot."""
        writer, target, events = action.writer, action.stream, action.events
        self.tell(writer, insert(target, events[:1]))
        if target == "followed":
            self.tell(writer, f"DELETE FROM followed WHERE event_id = {-1 - writer}")
        self.tell(
            writer,
            f"INSERT INTO {target} SELECT {-1 - writer}, {time(events[0].second)}, 0, 0, 'red', i "
            f"FROM generate_series(1, {action.number}) i",
        )
        if events[1:]:
            self.tell(writer, insert(target, events[1:]))

    def disconnect(self) -> None:
        for connection in self.connections.values():
            connection.close()
        self.connections.clear()
        self.jammed = False
        self.open = {writer: left for writer, left in self.open.items() if left.prepared}

    def act(self, action: Action) -> None:
        transaction = self.open.get(action.writer)
        match action.kind:
            case Kind.SEND | Kind.ROLL_BACK | Kind.CHANGE | Kind.BALLAST:
                self.write(action)
            case Kind.COMMIT | Kind.ABORT:
                if transaction is not None:
                    self.end(action.writer, commits=action.kind is Kind.COMMIT)
            case Kind.PREPARE:
                if transaction is not None and not transaction.prepared:
                    self.tell(action.writer, f"PREPARE TRANSACTION 'w{action.writer}'")
                    transaction.prepared = True
            case Kind.DWELL:
                sleep(action.number / 1000)
            case Kind.JAM:
                self.jam(on=action.number > 0)
            case Kind.FLUSH:
                self.clear_table(wholly=False)
                if not self.paused:
                    self.flush()
            case Kind.RESTART:
                self.restart()
                self.disconnect()
            case Kind.CREATE_REST | Kind.REDEPLOY:
                self.jam(on=False)
                self.clear_table(wholly=True)
                self.creates_paused = action.kind is Kind.CREATE_REST and action.number > 0
                super().act(action)
                self.creates_paused = False
            case _:
                super().act(action)

    def flush(self) -> None:
        self.jam(on=False)
        super().flush()
        moment = Moment(self.server.run("SELECT nextval('sunk')")[0][0], "", len(self.committed))
        for case in self.running:
            self.flushes[case].append(moment)

    # The verdict

    def fill_twins(self) -> None:
        """Gives each event the number of its commit.  Only its position is taken from Weir."""
        for name in STREAMS:
            rows = [
                event.sql(number)
                for number, transaction in enumerate(self.committed, 1)
                for target, event in transaction.events
                if target == name
            ]
            self.server.run(f"ALTER TABLE twin.{name} ADD commits int")
            if rows:
                self.server.run(
                    f"INSERT INTO twin.{name} ({EVENT_COLUMNS}, commits) VALUES {', '.join(rows)}; "
                    f"UPDATE twin.{name} t SET n = s.n FROM {name} s "
                    "WHERE s.event_id = t.event_id AND s.event_id > 0"
                )

        def prefix(count: int) -> str:
            sums = [sum(t.ballast[name] for t in self.committed[:count]) for name in STREAMS]
            return f"({count}, {', '.join(map(str, sums))})"

        self.server.run(
            "CREATE TABLE twin.prefixes AS SELECT p.*, v.commits AS version, "
            "v.ballast AS ballast_followed "
            f"FROM (VALUES {', '.join(map(prefix, range(len(self.committed) + 1)))}) "
            f"p (commits, {', '.join(f'ballast_{name}' for name in STREAMS)}), LATERAL "
            "(SELECT * FROM twin.versions WHERE commits <= p.commits "
            "ORDER BY commits DESC LIMIT 1) v"
        )

    def true_states(self, view: View) -> list[Decimal]:
        """The hash of the view's twin after no commit, after one, and so on."""
        twin = re.sub(
            r"weir\.watermark\('public\.(\w+)'\)",
            rf"(SELECT max(ts) - interval '{self.scenario.lateness_s} s' FROM \1)",
            view.twin,
        )
        inputs = [
            f"{s} AS (SELECT * FROM twin.{s} WHERE commits <= prefix.commits)" for s in STREAMS
        ]
        inputs.append("followed AS (SELECT * FROM twin.followed WHERE commits = prefix.version)")
        hashes = (
            f"SELECT (WITH {', '.join(inputs)} "
            f"SELECT coalesce(sum({ROW_HASH}), 0) FROM ({twin}) x) FROM twin.prefixes prefix"
        )
        if "RECURSIVE" not in twin:
            return [row[0] for row in self.server.run(f"{hashes} ORDER BY prefix.commits")]

        # PostgreSQL can give a recursion stale rows when it runs it again for the next prefix.
        return [
            self.server.run(f"{hashes} WHERE commits = {count}")[0][0]
            for count in range(len(self.committed) + 1)
        ]

    def changes(self, case: Case, view: View) -> str:
        return case.named(f"(SELECT {view.unpack}, weight, n, step FROM {view.sink_name()}) x")

    def judge(self, case: Case, views: list[View]) -> None:
        """Follows one view, or several that commit together, from state to state."""
        truths = list(zip(*map(self.true_states, views), strict=True))
        steps: dict[str, list[Decimal]] = {}
        places: dict[str, int] = {}
        for index, view in enumerate(views):
            for step, place, change in self.server.run(
                f"SELECT step::text, min(n), sum(weight * {ROW_HASH}) "
                f"FROM {self.changes(case, view)} GROUP BY step"
            ):
                steps.setdefault(step, [Decimal(0)] * len(views))[index] = change
                places[step] = place

        state = tuple(Decimal(0) for _ in views)
        commits = 0
        for moment in sorted([*(Moment(places[s], s) for s in steps), *self.flushes[case]]):
            if moment.step:
                state = tuple(a + b for a, b in zip(state, steps[moment.step], strict=True))
                self.outcome.states += 1
            commits = max(commits, moment.commits)
            if state not in truths[commits:]:
                matches = [count for count, truth in enumerate(truths) if truth == state]
                self.fail_state(case, views, moment, commits, matches)
                return
            commits = truths.index(state, commits)

    def fail_state(
        self, case: Case, views: list[View], moment: Moment, commits: int, matches: list[int]
    ) -> None:
        names = case.named(", ".join(view.name for view in views))
        found = f"the result after commit {matches[-1]}" if matches else "the result of no prefix"
        detail = f"{names} must be at commit {commits} of {len(self.committed)} or later, but "
        if not moment.step:
            self.fail(case, "behind after a flush", f"{detail}at a flush had {found}")
            return
        shown = [
            row[0]
            for view in views
            for row in self.server.run(
                f"SELECT weight || ' ' || left(ROW({COLUMNS})::text, 100) "
                f"FROM {self.changes(case, view)} WHERE step = '{moment.step}' ORDER BY n LIMIT 6"
            )
        ]
        kind = "went back" if matches else "a state that never existed"
        self.fail(case, kind, f"{detail}had {found} once a step wrote {'; '.join(shown)}")

    def finish(self) -> None:
        for writer in list(self.open):
            self.end(writer, commits=True)
        self.disconnect()
        self.create(list(self.waiting))
        self.resume()
        self.flush()
        self.fill_twins()
        rejects = self.rejects()
        for case, relation in list(self.running.items()):
            self.rejected(case, rejects)
            watched = [view for view in relation.views if view.sink]
            group = [view for view in watched if any("together" in o for o in view.options)]
            try:
                for views in [[view] for view in watched] + [group] * (len(group) > 1):
                    if case in self.running:
                        self.judge(case, views)
            except psycopg.Error as error:
                self.fail(case, "comparison failed", describe(error))
