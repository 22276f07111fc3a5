"""ComputeWorkloadSet: copies of one workload, divided among nodes."""

from typing import Annotated, ClassVar, Literal

from pydantic import Field

from trimtab.api.base import (
    GROUP,
    WHOLE,
    Column,
    Count,
    Json,
    Model,
    Problem,
    Resource,
    Status,
    condition_column,
    label_problems,
)
from trimtab.api.workload import WorkloadSpec

Strategy = Literal["Auto", "Fill", "Each", "Global", "Drained"]

MAX_REPLICAS = 10_000
SET_LABEL = f"{GROUP}/set"
TEMPLATE_LABEL = f"{GROUP}/template"


class TemplateMetadata(Model):
    labels: dict[str, str] = Field({}, max_length=64)
    """Labels for each replica. Rules choose replicas by these."""
    annotations: dict[str, str] = Field({}, max_length=64)
    """Annotations for each replica."""


class Template(Model):
    metadata: TemplateMetadata = TemplateMetadata()
    """Metadata for each replica."""
    spec: WorkloadSpec
    """The spec of each replica, without nodeName or usage."""


class SetSpec(Model):
    replicas: Annotated[int, Field(strict=True, ge=0, le=MAX_REPLICAS), WHOLE] = 1
    """How many copies. For Each and Fill, how many on each node."""
    strategy: Strategy = "Auto"
    """How replicas are divided among nodes. Auto evens out their count, and Global evens out utilisation. Drained fills
    nearly full nodes first. Each and Fill keep spec.replicas on every chosen node: Each chooses the nodes with the most
    free capacity, and Fill those that have the most replicas already."""
    node_limit: Count = 0
    """For Auto, the most replicas on one node. For Each and Fill, the number of nodes. 0 means no limit, or all."""
    template: Template
    """What new replicas are made from. A change leaves the existing ones as they are."""


class SetNode(Model):
    name: str
    """The node."""
    replicas: int
    """How many replicas are on it."""
    capacity: int | None = None
    """How many more would fit. Absent if there is no limit."""
    limited_by: str | None = None
    """The resource or constraint that limits the capacity."""


class SetStatus(Status):
    replicas: int | None = None
    """How many replicas exist."""
    placed_replicas: int | None = None
    """How many of them have a node."""
    updated_replicas: int | None = None
    """How many of them were made from the present template."""
    selector: str | None = None
    """The label selector of the replicas."""
    capacity: int | None = None
    """How many more would fit in the pool. Absent if there is no limit."""
    limited_by: str | None = None
    """The resource or constraint that limits the capacity on most nodes."""
    nodes: tuple[SetNode, ...] = ()
    """The nodes, sorted by name. At most 500 are listed: those with the most replicas, then the most free capacity."""


class ComputeWorkloadSet(Resource):
    """Keeps a number of copies of one workload, and divides them among nodes. It owns the workloads that it makes."""

    kind = "ComputeWorkloadSet"
    plural = "computeworkloadsets"
    short_name = "cwls"
    columns = (
        condition_column("Ready", "Ready"),
        condition_column("Status", "Ready", "reason"),
        Column("Strategy", ".spec.strategy"),
        Column("Wanted", ".spec.replicas", "integer"),
        Column("Placed", ".status.placedReplicas", "integer"),
        Column("Capacity", ".status.capacity", "integer"),
        Column("Limited-By", ".status.limitedBy"),
        Column("Updated", ".status.updatedReplicas", "integer", wide=True),
        condition_column("Message", "Ready", "message", wide=True),
    )
    scalable = True
    fallback_spec: ClassVar[Json] = {"template": {"spec": {"resources": {"cpu": 0, "memory": 0}}}}

    spec: SetSpec
    """The copies that are wanted."""
    status: SetStatus = SetStatus()
    """Where the copies are, and how many more would fit."""

    def contradictions(self) -> list[Problem]:
        template = self.spec.template
        problems = [*template.spec.problems("spec.template.spec")]
        problems += label_problems("spec.template.metadata.labels", template.metadata.labels)
        problems += label_problems(
            "spec.template.metadata.annotations", dict.fromkeys(template.metadata.annotations, "")
        )
        for field, value in (("nodeName", template.spec.node_name), ("usage", template.spec.usage)):
            if value is not None:
                problems.append(Problem(f"spec.template.spec.{field}", "must be left out of a template"))
        return problems
