"""Compares random continuous views with the same queries in plain SQL.

A round is one random scenario, played to many views at once.  Its seed decides all of it but
when the workers run.
"""

import argparse
import secrets
import sys
import time
from collections import Counter
from random import Random

from compose import OPERATORS, RELAY, RELEASES, STOPPED_CLOCK, WAITING, World, grow
from play import Case, Failure, play
from scenario import Scenario, random_scenario, random_widths
from server import Server
from shrink import Shrinker, attempt, blame

COMPOSED = [name for name, operator in OPERATORS.items() if operator.arity > 0]


def read_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="test/oracle/run", description=__doc__)
    add = parser.add_argument
    add("--cases", type=int, default=1000, help="how many views to compare (default: 1000)")
    add("--seed", type=int, default=secrets.randbelow(10**9), help="of the first round")
    add("--only", type=int, metavar="CASE", help="play just this case of the first round")
    add("--depth", type=int, default=3, help="how deep operators nest, at least (default: 3)")
    add("--density", type=int, default=1, help="multiplies the events in a second (default: 1)")
    add("--operators", nargs="+", choices=COMPOSED, default=COMPOSED, metavar="NAME")
    add(
        "--shrink", type=float, default=30, metavar="SECONDS", help="for each failure (default: 30)"
    )
    add("--failures", type=int, default=1, help="stop after this many (default: 1)")
    return parser.parse_args()


def make_round(seed: int, options: argparse.Namespace) -> tuple[Scenario, list[Case]]:
    random = Random(seed)
    widths = random_widths(random)
    scenario = random_scenario(random, widths, options.density)
    offers = {*RELEASES, RELAY, WAITING, *[STOPPED_CLOCK] * scenario.stops_clock}
    world = World(options.density, scenario.timeline, frozenset(offers))
    cases = [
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
    return scenario, [case for case in cases if options.only in (None, case.number)]


class Campaign:
    def __init__(self, options: argparse.Namespace) -> None:
        self.options = options
        self.server = Server()
        self.counts: Counter[str] = Counter()

    def report(self, seed: int, scenario: Scenario, case: Case | None, failure: Failure) -> None:
        self.counts["failed"] += 1
        if self.counts["failed"] > self.options.failures:
            return
        command = f"test/oracle/run --seed {seed} --depth {self.options.depth}"
        if self.options.density != 1:
            command += f" --density {self.options.density}"
        if self.options.operators != COMPOSED:
            command += f" --operators {' '.join(self.options.operators)}"
        command += f" --only {case.number}" if case else " --cases 1"
        print(f"\n-- FAILED: {command}\n-- {failure.kind}: {failure.detail}", flush=True)
        if case is None or self.options.shrink == 0:
            return

        finding = attempt(self.server, scenario, case)
        if finding is None:
            print("-- It passed when played alone, so it depends on timing or on other views.")
            return
        finding = Shrinker(self.server, finding, self.options.shrink).shrink()
        print(f"-- Made smaller: {finding.failure.detail}", *finding.script, sep="\n", flush=True)

    def play_round(self, seed: int) -> None:
        scenario, cases = make_round(seed, self.options)
        outcome = play(self.server, scenario, cases)
        for case, failure in outcome.failures.items():
            self.report(seed, scenario, case, failure)
        if outcome.broken:
            self.report(seed, scenario, blame(self.server, scenario, cases), outcome.broken)
        else:
            undecided = len(outcome.undecided - outcome.failures.keys())
            self.counts["undecided"] += undecided
            self.counts["passed"] += len(cases) - undecided - len(outcome.failures)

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
        print(
            f"-- Seeds {options.seed} to {seed - 1}: {counts['passed']} passed, {counts['failed']} "
            f"failed, {counts['undecided']} undecided, in {time.monotonic() - began:.0f} s"
        )
        return counts["failed"] == 0


if __name__ == "__main__":
    sys.exit(0 if Campaign(read_options()).run() else 1)
