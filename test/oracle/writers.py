"""Scenarios in which the transactions of several writers overlap."""

from dataclasses import replace
from random import Random

from scenario import STREAMS, Action, Author, Event, Kind, Scenario, Widths, change, insert

WRITERS = 4
TRANSACTIONS = 22  # about


def own_events(author: Author, writer: int, second: int, count: int) -> tuple[Event, ...]:
    """Their numbers tell the writer, so that none need wait for another's rows."""
    events = (author.event(second - author.random.randrange(4)) for _ in range(count))
    return tuple(replace(event, id=event.id * WRITERS + writer) for event in events)


def statement(author: Author, writer: int, second: int, ballast: bool, density: int) -> Action:
    random = author.random
    target = random.choice([*STREAMS, *STREAMS, "followed", "followed"])
    events = own_events(author, writer, second, random.choice([1, 1, 2, 3, 8]) * density)
    if ballast and random.random() < 0.08:
        rows = random.choice([5000, 12_000] if target == "followed" else [5000, 20_000, 60_000])
        events = own_events(author, writer, second, 4)
        return Action(Kind.BALLAST, target, events, number=rows, writer=writer)
    if random.random() < 0.08:
        return Action(Kind.ROLL_BACK, target, events, writer=writer)
    if target in STREAMS:
        return Action(Kind.SEND, target, events, writer=writer)
    if random.random() < 0.05:
        sql = f"TRUNCATE followed; {insert(target, events)}"
    elif random.random() < 0.5:
        sql = insert(target, events)
    else:
        sql = change(random, f"event_id > 0 AND event_id % {WRITERS} = {writer} AND v % 3 <> 1")
    return Action(Kind.CHANGE, sql=sql, writer=writer)


def transaction(random: Random) -> list[Kind]:
    """What a writer does next, where SEND stands for any statement."""
    end = random.choices([Kind.COMMIT, Kind.ABORT], [7, 1])
    return (
        [Kind.SEND] * random.choice([1, 2, 2, 3, 5])
        + [Kind.PREPARE] * (random.random() < 0.2)
        + end
    )


def delayed_creation(random: Random, actions: list[Action]) -> list[Action]:
    """New views that first read their table when it has changes that its log has yet to place."""
    jam = random.randint(0, min(len(actions), 10))
    resume = jam + random.randint(10, 40)
    return [
        Action(Kind.CREATE_REST, number=1),
        Action(Kind.DWELL, number=40),
        *actions[:jam],
        Action(Kind.JAM, number=1),
        *(action for action in actions[jam:resume] if action.kind not in (Kind.FLUSH, Kind.RESUME)),
        Action(Kind.RESUME),
        Action(Kind.DWELL, number=300),
        Action(Kind.JAM),
        *actions[resume:],
    ]


def concurrent_scenario(random: Random, widths: Widths, density: int, ballast: bool) -> Scenario:
    author = Author(random, widths)
    plans: list[list[Kind]] = [[] for _ in range(WRITERS)]
    began = [0] * WRITERS
    actions = []
    second = longest_s = started = 0
    pace = random.choice([0.1, 0.4, 1])
    while started < TRANSACTIONS or any(plans):
        writer = random.randrange(WRITERS)
        if not plans[writer]:
            if started == TRANSACTIONS:
                continue
            plans[writer], began[writer] = transaction(random), second
            started += 1
        kind = plans[writer].pop(0)
        second += random.choice([0, 1, 3, 10])
        longest_s = max(longest_s, second - began[writer])
        if kind is Kind.SEND:
            actions.append(statement(author, writer, second, ballast, density))
            continue
        actions.append(Action(kind, writer=writer))
        if random.random() < pace:
            actions.append(Action(Kind.DWELL, number=random.choice([1, 5, 15, 40])))

    pauses = [Action(Kind.FLUSH)] * random.choice([0, 2, 5])
    pauses += [Action(Kind.RESTART)] * random.choice([0, 1])
    pauses += [Action(Kind.REDEPLOY, number=random.getrandbits(32))] * (random.random() < 0.25)
    for _ in range(random.choice([0, 1, 2])):
        pauses += [Action(Kind.PAUSE, number=random.getrandbits(32)), Action(Kind.RESUME)]
    for action in pauses:
        actions.insert(random.randint(0, len(actions)), action)
    at = random.randint(0, len(actions))
    if random.random() < 0.5:
        actions[at:] = delayed_creation(random, actions[at:])
    else:
        actions.insert(at, Action(Kind.CREATE_REST))

    # No event is late, in whatever order the log has those of overlapping transactions.
    spills = random.random() < widths.spills
    return Scenario("keep", False, spills, tuple(actions), lateness_s=longest_s + 4)
