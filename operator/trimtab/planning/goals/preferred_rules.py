"""Repair the preferred rules that are broken."""

from trimtab.planning.goals.base import BalancingGoal
from trimtab.planning.search.repair import Repair, repairing
from trimtab.planning.search.targets import Targets
from trimtab.planning.state.purpose import Step


class PreferredRules(BalancingGoal):
    name = "Preference"

    def still_needed(self, proposals: list[Step]) -> list[Step]:
        return repairing(self.state, self.own(proposals), self.fit.rules.preferred)

    def search(self) -> None:
        if self.shortfall([]) and self.budget > 0:
            steady = self.state.nodes.known & ~self.state.nodes.unsettled
            Repair(Targets(self.fit, steady), self.fit.rules.preferred, steady).run(self.budget)

    def shortfall(self, added: list[Step]) -> int:
        return sum(rule.cost(self.state) for rule in self.fit.rules.preferred.all)
