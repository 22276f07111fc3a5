"""PlacementRule: workloads that belong together, apart, on some nodes or off them."""

from typing import ClassVar, Literal

from pydantic import ConfigDict, Field

from trimtab.api.base import Column, Json, Model, PositiveCount, Problem, Resource, Status, cel, condition_column
from trimtab.api.selectors import LabelKey, Selection

RuleType = Literal["Together", "Apart", "OnNodes", "OffNodes"]
Enforcement = Literal["Required", "Preferred"]

_NODES = Problem("spec.nodes", "must be given for OnNodes and OffNodes, and only for those")
_TOPOLOGY = Problem("spec.topologyKey", "is only for Together and Apart")
_MAX_PER_DOMAIN = Problem("spec.maxPerDomain", "is only for Apart")
_AWAY_FROM = Problem("spec.awayFrom", "is only for Apart")
_AWAY_OR_MAX = Problem("spec.maxPerDomain", "cannot be combined with awayFrom; write a second rule for it")
_GROUP_BY = Problem("spec.groupBy", "is only for Together and Apart")


class RuleSpec(Model):
    model_config = ConfigDict(
        json_schema_extra=cel(
            ("(self.type in ['OnNodes', 'OffNodes']) == has(self.nodes)", str(_NODES)),
            ("self.type in ['Together', 'Apart'] || self.topologyKey == ''", str(_TOPOLOGY)),
            ("self.type == 'Apart' || self.maxPerDomain == 1", str(_MAX_PER_DOMAIN)),
            ("self.type == 'Apart' || !has(self.awayFrom)", str(_AWAY_FROM)),
            ("!has(self.awayFrom) || self.maxPerDomain == 1", str(_AWAY_OR_MAX)),
            ("self.type in ['Together', 'Apart'] || !has(self.groupBy)", str(_GROUP_BY)),
        )
    )

    type: RuleType
    """Together and Apart relate the workloads to each other. OnNodes and OffNodes relate each of them to nodes."""
    workloads: Selection
    """The workloads that the rule applies to: its members."""
    away_from: Selection | None = None
    """For Apart: the workloads that no member shares a domain with. The members may then share one with each other."""
    group_by: LabelKey | None = None
    """For Together and Apart: a workload label. The rule then applies to each of its values on its own, and not to
    workloads without it."""
    nodes: Selection | None = None
    """For OnNodes and OffNodes: the nodes to keep the members on, or off."""
    topology_key: str = Field("", max_length=317)
    """For Together and Apart: a node label, such as a rack, whose values are the domains. Empty means each node is
    one. A required rule keeps its members off nodes that lack the label."""
    max_per_domain: PositiveCount = 1
    """For Apart: how many members may share a domain."""
    enforcement: Enforcement = "Required"
    """No placement or move breaks a Required rule. A Preferred one may be broken for lack of free capacity, for a
    drain, or to relieve an overloaded node."""


class RuleStatus(Status):
    members: int | None = None
    """How many members the rule has."""
    violations: int | None = None
    """The fewest workloads that would have to move to satisfy the rule, with moves under way counted as done."""


class PlacementRule(Resource):
    """Keeps workloads together, apart, on some nodes or off them. A broken rule is repaired by Migrations."""

    kind = "PlacementRule"
    plural = "placementrules"
    short_name = "prule"
    columns = (
        Column("Type", ".spec.type"),
        Column("Enforcement", ".spec.enforcement"),
        Column("Members", ".status.members", "integer"),
        Column("Violations", ".status.violations", "integer"),
        condition_column("Ready", "Ready"),
        condition_column("Status", "Ready", "reason"),
        condition_column("Message", "Ready", "message", wide=True),
    )
    fallback_spec: ClassVar[Json] = {"type": "Apart", "workloads": {}}

    spec: RuleSpec
    """The rule."""
    status: RuleStatus = RuleStatus()
    """Whether the rule is satisfied."""

    def contradictions(self) -> list[Problem]:
        spec, about_nodes = self.spec, self.spec.type in ("OnNodes", "OffNodes")
        faults = {
            _NODES: about_nodes != (spec.nodes is not None),
            _TOPOLOGY: about_nodes and spec.topology_key,
            _MAX_PER_DOMAIN: spec.type != "Apart" and spec.max_per_domain != 1,
            _AWAY_FROM: spec.type != "Apart" and spec.away_from is not None,
            _AWAY_OR_MAX: spec.away_from is not None and spec.max_per_domain != 1,
            _GROUP_BY: about_nodes and spec.group_by is not None,
        }
        return [problem for problem, found in faults.items() if found]
