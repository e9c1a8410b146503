"""Compares random continuous views with the same queries in plain SQL.

A round is one random scenario, played to many views at once.  Its seed decides all of it but
when the workers run.
"""

import argparse
import secrets
import sys
import time
from collections import Counter
from dataclasses import replace
from random import Random

import clocks  # noqa: F401
import compose
import optimized  # noqa: F401  (it registers its operators)
import recursion  # noqa: F401  (it registers its operators)
import subqueries  # noqa: F401  (it registers its operators)
import timed  # noqa: F401  (it registers its operators)
from compose import OPERATORS, RELEASES, World, grow
from consistency import ConcurrentPlay, diamond
from play import Case, Failure, Outcome, Play
from scenario import Scenario, random_scenario, random_widths, with_changes
from server import Server
from shrink import Shrinker, attempt, blame
from upgrade import SAFE_ON_DISK, UpgradePlay, interrupt
from writers import concurrent_scenario

COMPOSED = [name for name, operator in OPERATORS.items() if operator.arity > 0]

Round = tuple[Scenario, list[Case]]


def read_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="test/oracle/run", description=__doc__)
    add = parser.add_argument
    add("--cases", type=int, default=1000, help="how many must pass (default: 1000)")
    add("--seed", type=int, default=secrets.randbelow(10**9), help="of the first round")
    add("--only", type=int, metavar="CASE", help="play just this case of the first round")
    add("--depth", type=int, default=3, help="how deep operators nest, at least (default: 3)")
    add("--density", type=int, default=1, help="multiplies the events in a second (default: 1)")
    add("--wide", action="store_true", help="only rounds with long texts, mostly on disk")
    add("--parallel", type=int, default=15, metavar="PERCENT", help="of cases (default: 15)")
    add(
        "--changes", action="store_true", help="only rounds that change views whose events are gone"
    )
    add("--operators", nargs="+", choices=COMPOSED, default=COMPOSED, metavar="NAME")
    add("--without", nargs="+", choices=compose.FEATURES, default=[], help="leave these out")
    add(
        "--shrink", type=float, default=30, metavar="SECONDS", help="for each failure (default: 30)"
    )
    add("--failures", type=int, default=1, help="stop after this many (default: 1)")
    add("--under", metavar="COMMIT", help="test that commit's build instead of the working tree")
    add = parser.add_mutually_exclusive_group().add_argument
    add("--from", dest="start", metavar="COMMIT", help="begin each round under that commit's build")
    add("--consistency", action="store_true", help="check every state, under concurrent writers")
    options = parser.parse_args()
    if options.under and options.start:
        parser.error("--from and --under exclude each other")
    return options


def repeating_command(options: argparse.Namespace, seed: int, case: Case | None) -> str:
    values = {
        "seed": seed,
        "depth": options.depth,
        "density": options.density if options.density != 1 else None,
        "operators": " ".join(options.operators) if options.operators != COMPOSED else None,
        "without": " ".join(options.without) or None,
        "parallel": options.parallel,
        "under": options.under,
        "from": options.start,
        "only": case.number if case else None,
        "cases": None if case else 1,
    }
    words = [f"--{name} {value}" for name, value in values.items() if value is not None]
    flags = [f"--{name}" for name in ("consistency", "wide", "changes") if getattr(options, name)]
    return " ".join(["test/oracle/run", *flags, *words])


def make_world(options: argparse.Namespace, release: str, timelines: bool, *offers: str) -> World:
    releases = RELEASES[: RELEASES.index(release) + 1]
    return World(options.density, timelines, frozenset({*releases, *offers} - {*options.without}))


def serial_round(random: Random, options: argparse.Namespace, release: str) -> Round:
    widths = random_widths(random, options.wide)
    if options.start and random.random() < 0.25:
        widths = SAFE_ON_DISK
    scenario = random_scenario(random, widths, options.density)
    if options.changes:
        scenario = with_changes(random, scenario)
    if options.start:
        scenario = interrupt(random, scenario, widths)
    offers = [compose.RELAY, compose.WAITING, *[compose.STOPPED_CLOCK] * scenario.stops_clock]
    offers += [compose.TIMED_TABLES] * (release != "0.1")
    world = make_world(options, release, scenario.timeline, *offers)
    return scenario, [
        Case(
            number,
            grow(random, options.depth + (random.random() < 0.25), options.operators, world),
            world,
            seed=random.getrandbits(32),
            vectorize=random.random() < 0.6,
            starts_late=random.random() < 0.15,
            tries_final=random.random() < 0.25,
        )
        for number in range(widths.cases)
    ]


def concurrent_round(random: Random, options: argparse.Namespace, release: str) -> Round:
    widths = random_widths(random, options.wide, affordable=4000)
    ballast = random.random() < 0.25 and compose.BALLAST not in options.without
    scenario = concurrent_scenario(random, widths, options.density, ballast)
    offers = [*[compose.BALLAST] * ballast, *[compose.TOGETHER] * (release != "0.1")]
    world = make_world(options, release, False, *offers)

    # Fewer views than in other rounds take more steps each, and so show more states.
    return scenario, [
        Case(
            number,
            diamond(random, options.operators, world)
            if random.random() < 0.4
            else grow(random, random.randint(1, options.depth), options.operators, world),
            world,
            seed=random.getrandbits(32),
            vectorize=random.random() < 0.6,
            starts_late=random.random() < 0.25,
            tries_final=False,
        )
        for number in range(random.choice([8, 25, 25]))
    ]


class Campaign:
    def __init__(self, options: argparse.Namespace) -> None:
        self.options = options
        self.server = Server(options.start or options.under)
        self.counts: Counter[str] = Counter()

    def play(self, scenario: Scenario, cases: list[Case]) -> Outcome:
        kind: type[Play] = UpgradePlay if self.options.start else Play
        if self.options.consistency:
            kind = ConcurrentPlay
        return kind(self.server, scenario, cases).whole()

    def report(self, seed: int, scenario: Scenario, case: Case | None, failure: Failure) -> None:
        self.counts["failed"] += 1
        if self.counts["failed"] > self.options.failures:
            return
        command = repeating_command(self.options, seed, case)
        print(f"\n-- FAILED: {command}\n-- {failure.kind}: {failure.detail}", flush=True)
        if case is None or self.options.shrink == 0:
            return

        finding = attempt(self.play, scenario, case)
        if finding is None:
            print("-- It passed when played alone, so it depends on timing or on other views.")
            print(*(f"{sql};" for sql in failure.definitions), sep="\n", flush=True)
            return
        finding = Shrinker(self.play, finding, self.options.shrink).shrink()
        print(f"-- Made smaller: {finding.failure.detail}", *finding.script, sep="\n", flush=True)

    def play_round(self, seed: int) -> None:
        make_round = concurrent_round if self.options.consistency else serial_round
        scenario, cases = make_round(Random(seed), self.options, self.server.release)
        cases = [
            replace(case, parallel=case.seed % 100 < self.options.parallel)
            for case in cases
            if self.options.only in (None, case.number)
        ]
        outcome = self.play(scenario, cases)
        for case, failure in outcome.failures.items():
            self.report(seed, scenario, case, failure)
        if outcome.broken:
            culprit = blame(self.play, scenario, cases) if self.options.shrink else None
            self.report(seed, scenario, culprit, outcome.broken)
        else:
            undecided = len(outcome.undecided - outcome.failures.keys())
            self.counts["undecided"] += undecided
            self.counts["passed"] += len(cases) - undecided - len(outcome.failures)
            self.counts["states"] += outcome.states

    def run(self) -> bool:
        options, counts = self.options, self.counts
        began = time.monotonic()
        seed = options.seed
        while counts["passed"] < options.cases and counts["failed"] < options.failures:
            self.play_round(seed)
            seed += 1
            if options.only is not None:
                break
        self.server.stop()
        states = f"{counts['states']} states, " if options.consistency else ""
        print(
            f"-- Seeds {options.seed} to {seed - 1}: {counts['passed']} passed, {counts['failed']} "
            f"failed, {counts['undecided']} undecided, {states}in {time.monotonic() - began:.0f} s"
        )
        return counts["failed"] == 0 and counts["passed"] > 0


if __name__ == "__main__":
    sys.exit(0 if Campaign(read_options()).run() else 1)
