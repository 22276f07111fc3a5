"""OnNodes: each member is on one of the chosen nodes."""

from trimtab.model.arrays import Mask
from trimtab.model.rules import RuleScope
from trimtab.planning.constraints.rules.base import Rule


class OnNodes(Rule):
    @staticmethod
    def allowed_nodes(scope: RuleScope) -> Mask:
        return scope.chosen
