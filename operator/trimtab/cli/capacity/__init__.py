"""`trimtab capacity`."""

from pathlib import Path

import click

from trimtab.api.parsing import parse
from trimtab.api.workload import ComputeWorkload, WorkloadSpec
from trimtab.cli.capacity.output import describe_pool, print_capacity
from trimtab.cli.common import sources
from trimtab.cli.common.options import everywhere_option, output_option, pool_options
from trimtab.cli.common.terminal import Failure
from trimtab.cluster.clock import current_time


@click.command()
@click.argument("sets", nargs=-1, metavar="[SET]...")
@pool_options
@everywhere_option
@click.option("--cpu", metavar="CORES", help="Count workloads with this many cores, instead of the sets' replicas.")
@click.option("--memory", metavar="BYTES", help="Count workloads with this much memory, such as 4Gi.")
@click.option(
    "--resource", "counted", multiple=True, metavar="NAME=AMOUNT", help="A counted resource that each workload needs."
)
@click.option("--pinned", is_flag=True, help="Each workload needs pinned CPUs.")
@click.option("--topology", is_flag=True, help="Show the shares of each CPU and the memory of each NUMA node.")
@output_option
def capacity(
    sets: tuple[str, ...],
    paths: tuple[str, ...],
    kubeconfig: Path | None,
    context: str | None,
    namespace: str | None,
    everywhere: bool,
    cpu: str | None,
    memory: str | None,
    counted: tuple[str, ...],
    pinned: bool,
    topology: bool,
    output: str,
) -> None:
    """Show how many more replicas of each set fit, on each node and in total, and what runs out first.

    If the pool has no sets and no size is given, it shows the topology.

    \b
    Examples:
      trimtab capacity web
      trimtab capacity -f pool/ --cpu 1.5 --memory 4Gi --pinned
      trimtab capacity --topology
    """
    now, asked = current_time(), cpu is not None or memory is not None or pinned or counted
    spec = _template(cpu or "0", memory or "0", counted, pinned) if asked else None
    manifests = sources.from_files(paths, namespace or "default") if paths else None
    if manifests is None:
        pools = sources.from_cluster(kubeconfig, context, namespace, everywhere)
    else:
        pools = [pool for _, pool in sorted(manifests.pools.items())]
    if missing := [name for name in sets if not any(name in pool.sets for pool in pools)]:
        raise Failure(f"there is no ComputeWorkloadSet {missing[0]}")
    problems = manifests.problems(now) if manifests else []
    print_capacity([describe_pool(pool, sets, spec, now) for pool in pools], output, topology)
    if problems:
        raise Failure(*problems)


def _template(cpu: str, memory: str, counted: tuple[str, ...], pinned: bool) -> "WorkloadSpec":
    resources = {entry.partition("=")[0]: entry.partition("=")[2] for entry in counted} | {"cpu": cpu, "memory": memory}
    spec = {"resources": resources, "cpuPolicy": "Pinned" if pinned else "Shared"}
    workload = parse(ComputeWorkload, {"metadata": {"name": "asked"}, "spec": spec})
    if problems := workload.problems():
        raise Failure(*(str(problem).removeprefix("spec.resources.") for problem in problems))
    return workload.spec
