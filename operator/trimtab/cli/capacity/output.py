"""A pool's capacity and topology as data, and as tables."""

from collections.abc import Sequence
from itertools import groupby

import click

from trimtab.allocation.demand import demand_problems
from trimtab.api.base import Json
from trimtab.api.cpu_lists import format_cpu_list
from trimtab.api.quantities import GIB
from trimtab.api.workload import WorkloadSpec
from trimtab.cli.common.printing import print_data, print_table
from trimtab.cli.common.terminal import Failure
from trimtab.model.pool import Pool
from trimtab.model.problems import problems_of
from trimtab.model.templates import with_templates
from trimtab.planning.constraints.fit import fit_for
from trimtab.planning.placement.capacity import capacity_for
from trimtab.planning.placement.placer import Placer
from trimtab.planning.state.purpose import PLACEMENT
from trimtab.planning.state.state import State
from trimtab.reconcile.sets import replica_labels
from trimtab.views.offline import reconcile_offline
from trimtab.wording import plain


def describe_pool(pool: Pool, sets: Sequence[str], asked: WorkloadSpec | None, now: float) -> Json:
    """Workloads that are pending are placed first, as the operator is about to."""
    reconcile_offline(pool, now)
    if asked is not None and (problems := demand_problems("", asked, pool.policy.placement)):
        raise Failure(f"--cpu: {problems[0].message}")
    chosen = [each for name, each in sorted(pool.sets.items()) if name in sets or not (sets or asked)]
    for each in chosen:
        if each.name in sets and (problems := problems_of(pool, each, now)):
            raise Failure(f"ComputeWorkloadSet {each.name}: {problems[0]}")
    templates = {s.name: (s.spec.template.spec, replica_labels(s)) for s in chosen if not problems_of(pool, s, now)}
    templates |= {"": (asked, {})} if asked is not None else {}
    snapshot, models = with_templates(pool.snapshot(now), list(templates.values()), pool.policy)
    state = State(snapshot, pool.policy, now)
    for _ in Placer(state, 1).place_pending():
        pass
    fit, answers = fit_for(state, PLACEMENT), []
    for name, model in zip(templates, models, strict=True):
        free = capacity_for(fit, model)
        nodes = [
            {"name": n, "capacity": free.of(i), "limitedBy": free.limited_by[i]}
            for i, n in enumerate(state.nodes.names)
        ]
        answers.append(
            {"set": name or None, "capacity": free.total, "limitedBy": free.mostly_limited_by, "nodes": nodes}
        )
    valid = [node for node in range(len(state.nodes)) if state.nodes.valid[node]]
    return {"namespace": pool.namespace, "templates": answers, "nodes": [_topology(state, node) for node in valid]}


def _topology(state: State, node: int) -> Json:
    cpus = state.allocations.inventory(node).cpus
    numa_of = {cpu: numa for numa, members in enumerate(cpus.numa_cpus) for cpu in members}
    return {
        "name": state.nodes.names[node],
        "sharedCpus": format_cpu_list(cpus.shared_cpus()),
        "cpus": [
            {
                "cpu": cpu,
                "siblings": format_cpu_list(cpus.core(cpu)),
                "numaNode": numa_of.get(cpu),
                "usedShares": cpus.used[cpu],
                "shares": cpus.total.get(cpu, 0),
                "inSlice": cpu in cpus.in_slices,
            }
            for cpu in cpus.existing
        ],
        "numa": [
            {"numaNode": numa, "usedMemory": cpus.numa_used[numa], "memory": memory}
            for numa, memory in enumerate(cpus.numa_total)
        ],
    }


def print_capacity(pools: list[Json], output: str, topology: bool) -> None:
    if output != "table":
        print_data({"pools": pools}, output)
        return
    gap = ""
    for pool in pools:
        for answer in pool["templates"]:
            one = answer["capacity"] == 1
            subject = (
                f"replica{'s' * (not one)} of {answer['set']}"
                if answer["set"]
                else f"workload{'s' * (not one)} of this size"
            )
            limit = f", limited by {answer['limitedBy']}" if answer["limitedBy"] else ""
            number = "any number of" if answer["capacity"] is None else f"{answer['capacity']} more"
            click.secho(gap + plain(f"Pool {pool['namespace']}: {number} {subject} fit{'s' * one}{limit}"), bold=True)
            print_table(
                ("NODE", "CAPACITY", "LIMITED-BY"),
                [(n["name"], _number(n), n["limitedBy"] or "") for n in answer["nodes"]],
            )
            gap = "\n"
        if topology or not pool["templates"]:
            click.secho(f"{gap}Pool {pool['namespace']}: pinned CPUs and NUMA memory", bold=True)
            print_table(
                ("NODE", "NUMA", "PINNED MEMORY", "CPUS", "PINNED SHARES"),
                [row for n in pool["nodes"] for row in _rows(n)],
            )
            gap = "\n"


def _number(entry: Json) -> object:
    return "unbounded" if entry["capacity"] is None else entry["capacity"]


def _rows(node: Json) -> list[tuple[object, ...]]:
    """One row for the CPUs of a NUMA node that are alike."""

    def likeness(cpu: Json) -> tuple[int, int, int, bool]:
        return -1 if cpu["numaNode"] is None else cpu["numaNode"], -cpu["usedShares"], cpu["shares"], cpu["inSlice"]

    rows, shown = list[tuple[object, ...]](), None
    for (numa, used, shares, sliced), cpus in groupby(sorted(node["cpus"], key=likeness), likeness):
        memory = (
            ""
            if numa in (-1, shown)
            else "{usedMemory:.4g}/{memory:.4g} GiB".format_map({k: v / GIB for k, v in node["numa"][numa].items()})
        )
        state = "slice" if sliced and shares else f"{-used}/{shares}" if shares or used else "reserved"
        rows.append(
            (node["name"], "" if numa < 0 else numa, memory, format_cpu_list(cpu["cpu"] for cpu in cpus), state)
        )
        shown = numa
    return rows
