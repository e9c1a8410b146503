"""The register of operators, and how random queries are composed of them."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from random import Random

from relation import Relation, Tree

MOST_ROWS = 700
ATTEMPTS = 20  # to make a tree of some shape, before settling for a simpler one
RELEASES = ("0.1", "0.2")

# What a query may need of its round, beside a release.
STOPPED_CLOCK = "clock"
RELAY = "relay"  # rows that pass through a sink, and so start a transaction of their own
WAITING = "waiting"  # views that lack rows of their twin until the watermark passes
BALLAST = "ballast"  # many rows with a negative event_id, which make some transactions large
TOGETHER = "together"
TIMED_TABLES = "timed"
FEATURES = (*RELEASES[1:], STOPPED_CLOCK, RELAY, WAITING, BALLAST, TOGETHER, TIMED_TABLES)

# The twins lack the ballast, so an operator may not name an input without leaving that out.
UNFILTERED = re.compile(r"((FROM|JOIN) (a|b|followed)|, followed)\b(?! WHERE event_id [<>] 0)")

Builder = Callable[..., Relation | None]


@dataclass(frozen=True)
class Operator:
    build: Builder
    arity: int
    weight: int
    needs: frozenset[str]


@dataclass(frozen=True)
class World:
    """What the queries of a round must fit."""

    density: int
    timelines: bool
    offers: frozenset[str]

    def admits(self, relation: Relation) -> bool:
        needs = set(relation.needs)
        if relation.waits:
            needs.add(WAITING)
        # Such an aggregate crashes release 0.1.
        if "_in_place(" in relation.twin:
            needs.add("0.2")
        if BALLAST in self.offers and UNFILTERED.search(relation.query):
            return False
        return needs <= self.offers and relation.rows <= MOST_ROWS * self.density


OPERATORS: dict[str, Operator] = {}


def operator(arity: int, weight: int = 2, needs: str | None = None) -> Callable[[Builder], Builder]:
    """Registers an operator.  One that release 0.1 refuses or gets wrong has needs="0.2".

    It makes its choices from a seed and returns None if it does not fit its inputs.  Whatever it
    does return, Weir must accept.  Orders end with all columns, so only identical rows tie.
    """

    def register(build: Builder) -> Builder:
        OPERATORS[build.__name__] = Operator(
            build, arity, weight, frozenset([needs] if needs else [])
        )
        return build

    return register


def without_ballast(query: str) -> str:
    return re.sub(r"FROM (a|b|followed)\b", r"FROM (SELECT * FROM \1 WHERE event_id > 0) \1", query)


def build(tree: Tree, world: World) -> Relation | None:
    inputs = [build(source, world) for source in tree.inputs]
    if None in inputs:
        return None
    operator = OPERATORS[tree.operator]
    result = operator.build(Random(tree.seed), *inputs)
    if result is None:
        return None
    if not inputs and result.streams:
        result = replace(result, rows=result.rows * world.density, timelines=world.timelines)
    if not inputs and BALLAST in world.offers - operator.needs:
        result = replace(result, query=without_ballast(result.query))
    return result if world.admits(result) else None


def grow(random: Random, depth: int, names: list[str], world: World) -> Tree:
    """A tree that builds, with that many of the named operators on its longest path if it can."""
    leaves = [name for name in OPERATORS if OPERATORS[name].arity == 0]
    choices = [
        name for name in (names if depth else leaves) if OPERATORS[name].needs <= world.offers
    ]
    for _ in range(ATTEMPTS if choices else 0):
        (name,) = random.choices(choices, [OPERATORS[choice].weight for choice in choices])
        depths = [depth - 1, random.randrange(max(depth, 1))][: OPERATORS[name].arity]
        random.shuffle(depths)
        inputs = tuple(grow(random, below, names, world) for below in depths)
        tree = Tree(name, random.getrandbits(32), inputs)
        if build(tree, world) is not None:
            return tree
    return grow(random, max(depth - 1, 0), names, world)
