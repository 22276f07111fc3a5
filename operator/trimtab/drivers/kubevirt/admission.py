"""The last check before a move: would the scheduler put the new launcher pod on the target now?"""

from collections.abc import Sequence
from dataclasses import replace

from trimtab.api.quantities import format_units
from trimtab.drivers.kubevirt.neighbours import Neighbours
from trimtab.drivers.kubevirt.objects import Node
from trimtab.drivers.kubevirt.pods import Pod
from trimtab.drivers.kubevirt.targets import Demands, blocker
from trimtab.drivers.kubevirt.view import View, requested
from trimtab.drivers.platform import Move, NotNowError, RefusedError


def check(view: View, move: Move, running: Sequence[Move]) -> None:
    vmi, target = view.vmis.get(move.workload.name), view.nodes.get(move.target)
    if vmi is None or vmi.node != move.source or (pod := view.launcher(vmi)) is None:
        raise NotNowError(f"{move.workload.name} has no launcher pod on {move.source}")
    if reason := blocker(view, vmi, pod):
        raise RefusedError(reason)
    if target is None or target.availability != "Online":
        raise RefusedError(f"In Kubernetes, {move.target} is gone, cordoned or not ready for VMs.")
    if phrase := Demands(view, vmi, pod).rejection(target):
        raise RefusedError(f"In Kubernetes, {move.target} is {phrase}.")
    pods = [*view.pods, *_unscheduled(view, running)]
    if phrase := _conflict_with_pods(view, pod, target, pods):
        # The source pod of a move outlives it by a moment, and the next move may be waiting for just that capacity.
        ends = {other.uid: other.node for other in view.vmis.values() if not view.unfinished(other)}
        ends |= {view.vmis[m.workload.name].uid: m.target for m in running if m.workload.name in view.vmis}
        staying = [p for p in pods if not p.ending and ends.get(p.vmi_uid or "", p.node) == p.node]
        if lasting := _conflict_with_pods(view, pod, target, staying):
            raise RefusedError(f"In Kubernetes, {move.target} is {lasting}.")
        raise NotNowError(f"until a pod has left, {move.target} is {phrase}")


def _unscheduled(view: View, running: Sequence[Move]) -> list[Pod]:
    """The target pods that moves under way have yet to get. Nothing in Kubernetes reserves capacity for them."""
    there, coming = {(pod.vmi_uid, pod.node) for pod in view.pods}, []
    for move in running:
        vmi = view.vmis.get(move.workload.name)
        if vmi and (vmi.uid, move.target) not in there and (pod := view.launcher(vmi)):
            coming.append(replace(pod, node=move.target))
    return coming


def _conflict_with_pods(view: View, pod: Pod, target: Node, pods: Sequence[Pod]) -> str | None:
    free = target.allocatable - requested(pods)[target.name]
    for name, amount in sorted(pod.requests.items()):
        if amount > free[name]:
            asked, left = format_units(amount), format_units(free[name])
            return f"short of {name}: the launcher pod requests {asked}, and {left} is free"
    return Neighbours(view.nodes, pods).rejections(pod)(target)
