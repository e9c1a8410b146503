"""Rounds that begin under an earlier commit of Weir, and end under the working tree."""

from dataclasses import replace
from random import Random

from play import Case, Play
from scenario import Action, Kind, Scenario, Widths
from server import Server

WRITES = (Kind.SEND, Kind.ROLL_BACK, Kind.CHANGE)

# Release 0.1 loses state entries of over 8 kB on disk.  These fill its memory with smaller ones.
SAFE_ON_DISK = Widths(1, 200, 600, 0.9, 50)

# What 0.1 says when it follows the index to such an entry in the step that wrote it.
UNSET_TID = "target block 4294967295"

# The addition keeps the query off the index, which is what is damaged.
LOST_ENTRY = """SELECT EXISTS (SELECT FROM weir_internal.cold c, weir_internal.progress p
    WHERE c.state + 0 = p.id AND p.relation IN ({}) AND length(c.data) > 8000)"""


def interrupt(random: Random, scenario: Scenario, widths: Widths) -> Scenario:
    """Puts an upgrade in the middle, with some events gone, some unread and some not placed."""
    middle = random.randint(len(scenario.actions) // 4, len(scenario.actions) * 3 // 4)
    before, after = list(scenario.actions[:middle]), list(scenario.actions[middle:])
    if random.random() < 0.3:
        after.insert(
            random.randint(0, len(after)), Action(Kind.REDEPLOY, number=random.getrandbits(32))
        )

    def writes() -> list[Action]:
        taken = [action for action in after if action.kind in (*WRITES, Kind.ADVANCE)]
        taken = taken[: random.randint(0, 3)]
        for action in taken:
            after.remove(action)
        return taken

    before += [Action(Kind.FORGET), Action(Kind.PAUSE, number=random.getrandbits(32)), *writes()]
    before += [Action(Kind.INSTALL, number=random.getrandbits(1)), *writes()]
    if scenario.spills and widths.most > SAFE_ON_DISK.most:
        scenario = replace(scenario, spills=False)
        before.append(Action(Kind.SPILL))
    return replace(scenario, actions=(*before, *after))


class UpgradePlay(Play):
    """Whatever but a write follows the installation is preceded by the extension's update."""

    def __init__(self, server: Server, scenario: Scenario, cases: list[Case]) -> None:
        server.reset()
        super().__init__(server, scenario, cases)
        self.outcome.script.insert(0, f"-- Under {server.commit}:")
        self.installed = self.updated = False

    def install(self, crashes: bool) -> None:
        self.outcome.script.append("-- Install the working tree, and:")
        self.installed = True
        self.server.use_working_tree()
        self.restart(crashes)

    def has_lost_entry(self, case: Case) -> bool:
        """Whether 0.1 has put an entry of the case's views on disk where it cannot find it."""
        names = ", ".join(f"to_regclass('{view.name}')" for view in self.running[case].views)
        return bool(self.server.run(case.named(LOST_ENTRY.format(names)))[0][0])

    def fail(self, case: Case, kind: str, detail: str) -> None:
        """A window function or an ordered aggregate can make a large entry of small values.

        Then 0.1 is at fault.  It goes wrong before the upgrade, or its loss is found after it.
        """
        is_own_fault = not self.installed and (UNSET_TID in detail or self.has_lost_entry(case))
        super().fail(case, kind if self.installed else f"before the upgrade, {kind}", detail)
        if is_own_fault or "Weir 0.1 could not find entries of over 8 kB" in detail:
            del self.outcome.failures[case]
            self.outcome.undecided.add(case)

    def act(self, action: Action) -> None:
        if self.installed and not self.updated and action.kind not in WRITES:
            self.run("ALTER EXTENSION weir UPDATE")
            self.updated = True
        if action.kind not in (*WRITES, Kind.ADVANCE, Kind.INSTALL):
            self.resume()
        if action.kind is Kind.INSTALL:
            self.install(crashes=action.number == 1)
        else:
            super().act(action)
