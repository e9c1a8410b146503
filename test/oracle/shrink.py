"""Makes a failing case and its scenario as small as it can while it fails the same way."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from play import Case, Failure, Outcome
from scenario import Scenario

Player = Callable[[Scenario, list[Case]], Outcome]


@dataclass(frozen=True)
class Finding:
    scenario: Scenario
    case: Case
    failure: Failure
    script: list[str]


def attempt(play: Player, scenario: Scenario, case: Case) -> Finding | None:
    if case.relation() is None:
        return None
    outcome = play(scenario, [case])
    failure = outcome.broken or outcome.failures.get(case)
    return None if failure is None else Finding(scenario, case, failure, outcome.script)


def blame(play: Player, scenario: Scenario, cases: list[Case]) -> Case | None:
    """Finds a case that is enough to put the server in trouble."""
    while len(cases) > 1:
        half = len(cases) // 2
        cases = cases[:half] if play(scenario, cases[:half]).broken else cases[half:]
    return cases[0] if play(scenario, cases).broken else None


def simpler_cases(case: Case) -> Iterator[Case]:
    for tree in case.tree.smaller():
        yield replace(case, tree=tree)
    if case.starts_late:
        yield replace(case, starts_late=False)


class Shrinker:
    def __init__(self, play: Player, finding: Finding, seconds: float) -> None:
        self.play = play
        self.best = finding
        self.deadline = time.monotonic() + seconds

    def improves(self, scenario: Scenario, case: Case) -> bool:
        if time.monotonic() > self.deadline:
            return False
        finding = attempt(self.play, scenario, case)
        if finding is None or finding.failure.kind != self.best.failure.kind:
            return False
        self.best = finding
        return True

    def shrink_case(self) -> None:
        while any(self.improves(self.best.scenario, c) for c in simpler_cases(self.best.case)):
            pass

    def drop_actions(self, count: int) -> None:
        first = len(self.best.scenario.actions)
        while first > 0:
            first = max(first - count, 0)
            self.improves(self.best.scenario.without(first, count), self.best.case)

    def shrink(self) -> Finding:
        self.shrink_case()
        for count in (len(self.best.scenario.actions), 8, 3, 1):
            self.drop_actions(count)
        while (halved := self.best.scenario.halved()) != self.best.scenario:
            if not self.improves(halved, self.best.case):
                break
            self.drop_actions(1)
        self.shrink_case()
        return self.best
