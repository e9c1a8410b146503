"""Random events and what happens between them: the part that a round's views share."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from enum import Enum
from random import Random

STREAMS = ("a", "b")
EVENTS = 60  # about, in each stream
KEYS = 5
LATENESS_S = 20
CLOSING_S = 3000  # when every window is over
IDLE_S = 15

# 2064-03-03 00:00 UTC.  A restart lets a stopped clock run for a moment, which must end nothing.
START = 2971728000

COLUMNS = "event_id, ts, k, v, s, note"


TIMED_TABLES = ("readings", "raw")

# Notes each change to the table raw in its twin, with the watermark at its place.
RECORDER = f"""
CREATE FUNCTION twin.record() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    reached timestamptz = coalesce(
        (SELECT max(ts) - interval '{LATENESS_S} s' FROM twin.raw WHERE weight > 0), '-infinity');
BEGIN
    INSERT INTO twin.raw SELECT OLD.*, -1, reached WHERE TG_OP <> 'INSERT';
    INSERT INTO twin.raw SELECT NEW.*, 1, reached WHERE TG_OP <> 'DELETE';
    RETURN NULL;
END $$;
CREATE TRIGGER record AFTER INSERT OR UPDATE OR DELETE ON raw
    FOR EACH ROW EXECUTE FUNCTION twin.record()"""


class Kind(Enum):
    SEND = "send"
    ROLL_BACK = "roll back"  # events that must not count
    CHANGE = "change"  # a followed table
    ADVANCE = "advance"
    FLUSH = "flush"
    CHECK = "check"  # the views that do not wait
    RESTART = "restart"
    CREATE_REST = "create"  # the views that start from retained events; paused if the number is 1
    CLOCK = "clock"  # moves on, if the round has stopped it
    FORGET = "forget"  # the events so far leave the logs
    REDEPLOY = "redeploy"  # the views' definitions are run again or changed, as the number chooses
    PAUSE = "pause"  # some views, chosen by the action's number
    RESUME = "resume"
    SPILL = "spill"  # weir.state_memory becomes tiny
    INSTALL = "install"  # the working tree, over an earlier commit

    # With concurrent writers
    BALLAST = "ballast"  # the action's number of rows, among its events
    PREPARE = "prepare"
    COMMIT = "commit"
    ABORT = "abort"
    DWELL = "dwell"  # the workers get the action's number of milliseconds
    JAM = "jam"  # the sequencer stands still if the action's number is 1, and otherwise goes on


@dataclass(frozen=True)
class Widths:
    """How long a round's texts are."""

    share: float  # of the events, that have a long one
    least: int
    most: int
    spills: float  # the chance that weir.state_memory is tiny
    cases: int  # that the round can afford

    def pick(self, random: Random) -> int:
        return round(math.exp(random.uniform(math.log(self.least), math.log(self.most))))


# With their weights.  Every view keeps 64 kB in memory, so it takes long texts to reach the disk.
WIDTHS = {
    Widths(0.3, 10, 200, 0.15, 50): 68,
    Widths(0.7, 200, 4000, 0.7, 50): 14,
    Widths(0.15, 2000, 60_000, 0.7, 40): 11,
    Widths(0.03, 60_000, 2**20, 0.5, 15): 7,
}


@dataclass(frozen=True)
class Event:
    id: int
    second: int
    k: int | None
    v: int | None
    s: str | None  # in SQL, as the note is
    note: str

    def sql(self, *more: int) -> str:
        values = [self.id, time(self.second), self.k, self.v, self.s, self.note, *more]
        return f"({', '.join('NULL' if value is None else str(value) for value in values)})"


@dataclass(frozen=True)
class Action:
    kind: Kind
    stream: str = ""
    events: tuple[Event, ...] = ()
    second: int = 0
    sql: str = ""
    writer: int = 0
    number: int = 0


@dataclass(frozen=True)
class Scenario:
    disorder: str
    timeline: bool
    spills: bool  # nearly all state is on disk
    actions: tuple[Action, ...]
    stops_clock: bool = False
    idle: bool = False  # the clock moves the watermarks
    lateness_s: int = LATENESS_S
    history: tuple[Event, ...] = ()  # in the tables with event time, before any view

    def setup(self) -> list[str]:
        columns = "event_id int, ts timestamptz, k int, v int, s text, note text"
        typed = (
            "item custom.item GENERATED ALWAYS AS (ROW(v, s, note)::custom.item) STORED, "
            "list custom.list GENERATED ALWAYS AS (ARRAY[v::text, s, note]) STORED"
        )
        options = (
            f"time 'ts', position 'n', lateness '{self.lateness_s} s', "
            f"disorder '{self.disorder}', max_ahead 'off', retention 'forever'"
        )
        options += ", timeline 'k'" * self.timeline + f", idle '{IDLE_S} s'" * self.idle
        statements = [
            "CREATE SEQUENCE sunk",
            f"CREATE TABLE followed ({columns}, {typed})",
            "CREATE TABLE dimension (key int, label text, bonus int)",
            "INSERT INTO dimension VALUES (0, 'red', 1), (1, 'blue', 5), (1, NULL, 2), (3, 'x', 0)",
            "ANALYZE dimension",  # known to be small, it is hashed even for a few events
        ]
        for name in TIMED_TABLES if self.history else ():
            statements += [f"CREATE TABLE {name} ({columns})", insert(name, self.history)]
        if self.history:
            twin = "SELECT *, 1 AS weight, timestamptz '-infinity' AS watermark FROM raw"
            statements += [f"CREATE TABLE twin.raw AS {twin}", RECORDER.strip()]
        columns += f", n bigint, {typed}"
        for name in STREAMS:
            statements += [
                f"CREATE FOREIGN TABLE {name} ({columns}) SERVER weir OPTIONS ({options})",
                f"CREATE TABLE twin.{name} ({columns})",
            ]
        return statements

    def opening(self) -> list[Action]:
        """Idle streams get a watermark for the clock to move."""
        return [Action(Kind.ADVANCE, name, second=-100) for name in STREAMS if self.idle]

    def closing(self) -> list[Action]:
        """Closes all windows: by the clock alone, if that moves the watermarks."""
        advances = [Action(Kind.ADVANCE, s, second=CLOSING_S) for s in STREAMS if not self.idle]
        clock = [Action(Kind.CLOCK, second=CLOSING_S - 200)] * self.stops_clock
        last = [Event(0, CLOSING_S + LATENESS_S, None, None, None, "''")]
        rows = [Action(Kind.CHANGE, sql=insert(t, last)) for t in TIMED_TABLES if self.history]
        return [Action(Kind.CREATE_REST), *advances, *rows, *clock]

    def without(self, first: int, count: int) -> Scenario:
        return replace(self, actions=self.actions[:first] + self.actions[first + count :])

    def halved(self) -> Scenario:
        """The same, with each statement's events split over two."""
        actions = []
        for action in self.actions:
            middle = len(action.events) // 2
            if middle > 0:
                actions.append(replace(action, events=action.events[:middle]))
            actions.append(replace(action, events=action.events[middle:]))
        return replace(self, actions=tuple(actions))


@dataclass
class StreamModel:
    """What a stream does with its events, worked out apart from Weir."""

    disorder: str
    watermark: float = float("-inf")
    position: int = 0
    late: set[int] = field(default_factory=set)
    silent_s: int = 0

    def advance(self, second: int) -> None:
        self.watermark = max(self.watermark, second)
        self.silent_s = 0

    def idle(self, seconds: int) -> None:
        """The clock moves on by that much, under the option idle."""
        self.silent_s += seconds
        self.watermark += min(seconds, max(self.silent_s - IDLE_S, 0))

    def take(self, events: tuple[Event, ...]) -> list[str]:
        """Returns the rows for the twin table."""
        rows = []
        self.silent_s = 0
        for event in events:
            second = event.second
            if second < self.watermark:
                self.late.add(event.id)
                if self.disorder == "drop":
                    continue
                if self.disorder == "adjust":
                    second = int(self.watermark)
            self.watermark = max(self.watermark, second - LATENESS_S)
            self.position += 1
            rows.append(replace(event, second=second).sql(self.position))
        return rows


def time(second: int) -> str:
    return f"to_timestamp({START} + {second})"


class Author:
    """Makes up the events of a round."""

    def __init__(self, random: Random, widths: Widths) -> None:
        self.random = random
        self.widths = widths
        self.ids = itertools.count(1)
        self.long_key = f"custom.widen('green', {widths.pick(random)})"

    def event(self, second: int) -> Event:
        random, widths, number = self.random, self.widths, next(self.ids)

        def nullable(value: int) -> int | None:
            return None if random.random() < 0.1 else value

        s = random.choice(["'red'", "'red'", "'green'", "'blue'", None])
        if random.random() < widths.share / 3:
            s = self.long_key
        note = f"'{number}'"
        if random.random() < widths.share:
            note = f"custom.widen({note}, {widths.pick(random)})"
        k, v = nullable(random.randrange(KEYS - 1)), nullable(number * 7 % 11)
        return Event(number, second, k, v, s, note)


def sends(author: Author, stream: str, late: bool, density: int) -> list[Action]:
    random = author.random
    actions = []
    clock = sent = 0
    while sent < EVENTS * density:
        events = []
        for _ in range(random.choice([1, 2, 5, 12, 25]) * density):
            clock += random.choice([0, 0, 1, 3, 5, 10, 20]) * (random.randrange(density) == 0)
            delay = random.choice([0, 0, 0, random.randint(0, LATENESS_S), LATENESS_S])
            if late and random.random() < 0.08:
                delay = random.randint(LATENESS_S, 120)
            events.append(author.event(clock - delay))
        sent += len(events)
        actions.append(Action(Kind.SEND, stream, tuple(events)))
        if random.random() < 0.1:
            actions.append(Action(Kind.ROLL_BACK, stream, (author.event(clock + 99),)))
        if random.random() < 0.1:
            clock += 30
            actions.append(Action(Kind.ADVANCE, stream, second=clock - LATENESS_S))
    return actions


def insert(table: str, events: Iterable[Event]) -> str:
    return f"INSERT INTO {table} VALUES {', '.join(event.sql() for event in events)}"


def change(random: Random, some: str) -> str:
    """A statement on some rows of the followed table."""
    return random.choice(
        [
            f"INSERT INTO followed SELECT {COLUMNS} FROM followed WHERE {some}",
            f"UPDATE followed SET v = (v + 3) % 11 WHERE {some}",
            f"UPDATE followed SET k = (k + 1) % 4, ts = ts + '25 s' WHERE {some}",
            f"DELETE FROM followed WHERE {some}",
        ]
    )


def changes(author: Author) -> list[Action]:
    random = author.random

    def new_rows() -> str:
        return insert("followed", [author.event(random.randrange(300)) for _ in range(10)])

    statements = [new_rows(), new_rows()]
    for _ in range(5):
        some = f"event_id % 4 = {random.randrange(4)}"
        statements.append(new_rows() if random.random() < 0.2 else change(random, some))
    if random.random() < 0.2:
        statements.insert(random.randint(1, 4), f"TRUNCATE followed; {new_rows()}")
    return [Action(Kind.CHANGE, sql=statement) for statement in statements]


def timed_changes(author: Author, table: str, anywhere: bool) -> list[Action]:
    """Rows that come about in order, and changes to those that are not behind the watermark."""
    random = author.random
    statements = []
    newest = 0
    for _ in range(8):
        events = []
        for _ in range(random.choice([1, 3, 10])):
            late = anywhere and random.random() < 0.15
            second = newest + random.choice([-LATENESS_S, -5, 0, 1, 5, 10, 20]) - 90 * late
            events.append(author.event(second))
            newest = max(newest, second)
        statements.append(insert(table, events))

        oldest = newest - (random.choice([50, 500]) if anywhere else LATENESS_S)
        some = f"ts >= {time(oldest)} AND event_id % 3 = {random.randrange(3)}"
        moved = time(random.randint(max(oldest, newest - 100), newest))
        statements += random.sample(
            [
                f"UPDATE {table} SET v = (v + 3) % 11, k = (k + 1) % 4 WHERE {some}",
                f"UPDATE {table} SET ts = {moved} WHERE {some}",
                f"INSERT INTO {table} SELECT * FROM {table} WHERE {some}",
                f"DELETE FROM {table} WHERE {some}",
            ],
            random.randint(0, 2),
        )
    return [Action(Kind.CHANGE, sql=statement) for statement in statements]


def random_widths(random: Random, wide: bool, affordable: float = math.inf) -> Widths:
    choices = [widths for widths in list(WIDTHS)[wide:] if widths.most <= affordable]
    return random.choices(choices, [WIDTHS[widths] for widths in choices])[0]


def random_scenario(random: Random, widths: Widths, density: int) -> Scenario:
    disorder = random.choice(["none", "none", "none", "keep", "keep", "drop", "adjust"])
    author = Author(random, widths)
    queues = [sends(author, name, disorder != "none", density) for name in STREAMS]
    queues.append(changes(author))
    history = tuple(author.event(second) for second in random.sample([0, *range(-120, 0, 9)], 15))
    queues += [timed_changes(author, name, name == "raw") for name in TIMED_TABLES]

    stops_clock = random.random() < 0.3
    timeline = disorder == "none" and random.random() < 0.3
    idle = stops_clock and not timeline and random.random() < 0.5
    if stops_clock:
        moves = [1, 5, 10, 20, 40] if idle else [1, 20, 60, 90]
        queues.append([Action(Kind.CLOCK, second=random.choice(moves)) for _ in range(6)])

    # One input may run far ahead of the others.
    paces = [random.choice([1, 1, 8]) for _ in queues]
    actions = []
    while any(queues):
        (queue,) = random.choices(
            queues, [pace * len(q) for pace, q in zip(paces, queues, strict=True)]
        )
        actions.append(queue.pop(0))

    pauses = [Kind.CHECK, Kind.CHECK, Kind.CREATE_REST] + [Kind.FLUSH] * random.choice([0, 3, 10])
    pauses += [Kind.RESTART] * random.choice([0, 1]) + [Kind.FORGET] * (random.random() < 0.1)
    for kind in pauses:
        actions.insert(random.randint(len(actions) // 5, len(actions)), Action(kind))
    if random.random() < 0.25:
        place = random.randint(len(actions) // 5, len(actions))
        actions[place:place] = [Action(Kind.FORGET)] * random.randint(0, 1)
        actions.insert(
            random.randint(place + 1, len(actions) + 1),
            Action(Kind.REDEPLOY, number=random.getrandbits(32)),
        )
    spills = random.random() < widths.spills
    disorder = disorder.replace("none", "keep")
    return Scenario(disorder, timeline, spills, tuple(actions), stops_clock, idle, history=history)


def with_changes(random: Random, scenario: Scenario) -> Scenario:
    """Has the events so far leave the logs, and the views redeployed several times after that."""
    actions = list(scenario.actions)
    place = random.randint(len(actions) // 8, len(actions) // 2)
    actions.insert(place, Action(Kind.FORGET))
    for _ in range(3):
        redeploy = Action(Kind.REDEPLOY, number=random.getrandbits(32))
        actions.insert(random.randint(place + 1, len(actions)), redeploy)
    return replace(scenario, actions=tuple(actions))
