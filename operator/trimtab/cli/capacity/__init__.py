"""`trimtab capacity`."""

from pathlib import Path

import click

from trimtab.api.parsing import parse
from trimtab.api.workload import ComputeWorkload, WorkloadSpec
from trimtab.cli.capacity.output import describe_pool, print_capacity
from trimtab.cli.common.connection import Connection
from trimtab.cli.common.live import read_with_files
from trimtab.cli.common.options import everywhere_option, now_option, output_option, pool_options
from trimtab.cli.common.sources import from_files, moment_of, warn_of_unused
from trimtab.cli.common.terminal import Failure, warn
from trimtab.cli.common.what_if import chosen_nodes, what_if_options


@click.command()
@click.argument("sets", nargs=-1, metavar="[SET]...")
@pool_options
@everywhere_option
@click.option("--live", is_flag=True, help="Count on the cluster as if the files were applied.")
@what_if_options
@click.option("--cpu", metavar="CORES", help="Count workloads with this many cores, instead of the sets' replicas.")
@click.option("--memory", metavar="BYTES", help="Count workloads with this much memory, such as 4Gi.")
@click.option(
    "--resource",
    "counted",
    multiple=True,
    metavar="NAME=AMOUNT",
    help="A counted resource that each workload needs, such as example.com/bandwidth=100. Repeatable.",
)
@click.option("--pinned", is_flag=True, help="Each workload needs pinned CPUs.")
@click.option(
    "--topology", is_flag=True, help="Also show the pinned shares of each CPU and the memory of each NUMA node."
)
@output_option
@now_option
def capacity(
    sets: tuple[str, ...],
    paths: tuple[str, ...],
    kubeconfig: Path | None,
    context: str | None,
    namespace: str | None,
    everywhere: bool,
    live: bool,
    drain: tuple[str, ...],
    without: tuple[str, ...],
    cpu: str | None,
    memory: str | None,
    counted: tuple[str, ...],
    pinned: bool,
    topology: bool,
    output: str,
    now: str | None,
) -> None:
    """Count how many more replicas or workloads fit, on each node and in total, and show what runs out first.

    It counts replicas of each SET, by default of every ComputeWorkloadSet, or workloads of the size that you give. With
    no set and no size, it shows the topology. Pending workloads, and replicas that a set has yet to make, count as
    placed.

    The figure "with headroom" is how many fit such that the pool still survives the loss of any node, at the best
    spread that was found. If the operator would spread them less well, a further line gives that lower figure: go by it
    when you scale a set.

    \b
    Examples:
      trimtab capacity web
      trimtab capacity -f pool/ --cpu 1.5 --memory 4Gi --pinned
      trimtab capacity --cpu 4 --memory 16Gi --without pve1
    """
    moment, asked = moment_of(now), cpu is not None or memory is not None or pinned or counted
    spec = _template(cpu or "0", memory or "0", counted, pinned) if asked else None
    if live or not paths:
        manifests, _ = read_with_files(Connection(kubeconfig, context, namespace), paths, everywhere, moment)
    else:
        warn_of_unused(kubeconfig, context)
        manifests = from_files(paths, namespace or "default")
    pools = [pool for _, pool in sorted(manifests.pools.items())]
    if not any(pools):
        warn(f"there are no Trimtab objects to count on: check {'-f' if paths else '-n and --context'}")
    if missing := [name for name in sets if not any(name in pool.sets for pool in pools)]:
        raise Failure(f"there is no ComputeWorkloadSet {missing[0]}")
    problems = manifests.problems(moment)
    drain, without = chosen_nodes(manifests.pools, drain, without)
    described = [describe_pool(pool, sets, spec, drain, without, moment) for pool in pools]
    print_capacity(described, output, topology)
    if problems:
        raise Failure(*problems)


def _template(cpu: str, memory: str, counted: tuple[str, ...], pinned: bool) -> "WorkloadSpec":
    resources = {entry.partition("=")[0]: entry.partition("=")[2] for entry in counted} | {"cpu": cpu, "memory": memory}
    spec = {"resources": resources, "cpuPolicy": "Pinned" if pinned else "Shared"}
    workload = parse(ComputeWorkload, {"metadata": {"name": "asked"}, "spec": spec})
    if problems := workload.problems():
        raise Failure(*(str(problem).removeprefix("spec.resources.") for problem in problems))
    return workload.spec
