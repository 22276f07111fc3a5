"""A pool's capacity and topology as data, and as tables."""

from collections.abc import Iterator, Sequence
from itertools import groupby

import click

from trimtab.allocation.demand import demand_problems
from trimtab.api.base import Json
from trimtab.api.cpu_lists import format_cpu_list
from trimtab.api.quantities import GIB
from trimtab.api.workload import WorkloadSpec
from trimtab.cli.common.plans import blocked_json
from trimtab.cli.common.printing import print_data, print_table
from trimtab.cli.common.terminal import Failure, warn
from trimtab.model.pool import Pool
from trimtab.model.problems import problems_of
from trimtab.planning.state.state import State
from trimtab.reconcile.sets import replica_labels
from trimtab.views.capacity import CapacityCounter
from trimtab.views.lookup import labeller
from trimtab.views.take_out import take_out
from trimtab.wording import either, listed, plain


def describe_pool(
    pool: Pool,
    sets: Sequence[str],
    asked: WorkloadSpec | None,
    drain: Sequence[str],
    without: Sequence[str],
    now: float,
) -> Json:
    if asked is not None and (problems := demand_problems("", asked, pool.policy.placement)):
        raise Failure(f"--cpu: {problems[0].message}")
    chosen = [each for name, each in sorted(pool.sets.items()) if name in sets or not (sets or asked)]
    for each in chosen:
        if each.name in sets and (problems := problems_of(pool, each, now)):
            raise Failure(f"ComputeWorkloadSet {each.name}: {problems[0]}")
    templates = {s.name: (s.spec.template.spec, replica_labels(s)) for s in chosen if not problems_of(pool, s, now)}
    templates |= {"": (asked, {})} if asked is not None else {}
    blocked = take_out(pool, pool.nodes.keys() & drain, pool.nodes.keys() & without, now)
    if blocked:
        names = listed(map(labeller(pool), (entry.workload for entry in blocked)))
        warn(
            f"no other node takes {names}, for which nothing is set aside: "
            "`trimtab plan` says why, given the same pool and nodes"
        )
    counter = CapacityCounter(pool, templates, now)
    state, answers = counter.state, []
    for name in templates:
        found = counter.count(name)
        free, kept = found.capacity, found.with_headroom
        nodes = [
            {"name": n, "capacity": free.of(i), "capacityWithHeadroom": kept.of(i), "limitedBy": free.limited_by[i]}
            for i, n in enumerate(state.nodes.names)
        ]
        answers.append(
            {
                "set": name or None,
                "capacity": free.total,
                "capacityWithHeadroom": kept.total,
                "capacityWithHeadroomAsPlaced": found.as_placed.total,
                "limitedBy": free.mostly_limited_by,
                "nodes": nodes,
            }
            | ({} if found.tried is None else {"tried": found.tried})
        )
    return {
        "namespace": pool.namespace,
        "survivesNodeLoss": not counter.without_headroom,
        "nodesWithoutHeadroom": list(counter.without_headroom),
        "blocked": list(map(blocked_json, blocked)),
        "templates": answers,
        "nodes": [_topology(state, node) for node in range(len(state.nodes)) if state.nodes.valid[node]],
    }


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
            click.echo("\n".join(_headroom(pool, answer)))
            print_table(
                ("NODE", "CAPACITY", "WITH-HEADROOM", "LIMITED-BY"),
                [
                    (n["name"], _number(n["capacity"]), _number(n["capacityWithHeadroom"]), n["limitedBy"] or "")
                    for n in answer["nodes"]
                ],
            )
            gap = "\n"
        if topology or not pool["templates"]:
            click.secho(f"{gap}Pool {pool['namespace']}: pinned CPUs and NUMA memory", bold=True)
            print_table(
                ("NODE", "NUMA", "PINNED MEMORY", "CPUS", "PINNED SHARES"),
                [row for n in pool["nodes"] for row in _rows(n)],
            )
            gap = "\n"


def _headroom(pool: Json, answer: Json) -> Iterator[str]:
    best, placed = answer["capacityWithHeadroom"], answer["capacityWithHeadroomAsPlaced"]
    if lacking := pool["nodesWithoutHeadroom"]:
        yield f"With headroom: 0. Even with none added, the pool does not survive the loss of {either(lacking)}."
        return
    if best == 0:
        why = " With one more, the pool would not survive the loss of a node."
        yield "With headroom: 0." + why * (answer["capacity"] != 0)
        return
    yield f"With headroom: {_number(best)}, such that the pool still survives the loss of any node."
    if "tried" in answer:
        yield f"Only {answer['tried']} were tried, so it may be more."
    if placed != best:
        yield f"That needs them spread as below. As the operator places them, {_number(placed)} keep the headroom."


def _number(count: int | None) -> object:
    return "unbounded" if count is None else count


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
