"""`trimtab plan`."""

from pathlib import Path
from typing import Any

import click

from trimtab.cli.common.connection import Connection
from trimtab.cli.common.live import read_with_files
from trimtab.cli.common.options import (
    NamespaceType,
    cluster_options,
    everywhere_option,
    more_paths_argument,
    now_option,
)
from trimtab.cli.common.sources import from_files, moment_of
from trimtab.cli.common.suggestions import for_same_pool
from trimtab.cli.common.terminal import Failure, warn
from trimtab.cli.common.what_if import chosen_nodes, what_if_options
from trimtab.cli.plan.output import TABLE_SCORES, check_result, print_plans
from trimtab.model.pool import Pool
from trimtab.model.problems import name_problems
from trimtab.model.warnings import pool_warnings
from trimtab.reconcile.goal_status import unmatched
from trimtab.views.changes import compare
from trimtab.views.what_if import what_if


@click.command()
@click.option(
    "-f",
    "--filename",
    "paths",
    multiple=True,
    metavar="PATH",
    help="Read this file, folder with its subfolders, or - for standard input. Repeatable.",
)
@more_paths_argument
@click.option(
    "--live",
    is_flag=True,
    help="Plan for the cluster as if the files were applied, and show what they change. Implied by --kubeconfig, "
    "--context and -A.",
)
@click.option(
    "--prune",
    is_flag=True,
    help="Like --live, and as if objects that came from the same source, but are no longer in the files, were "
    "deleted. Give all files of that source.",
)
@click.option(
    "--managed-by",
    multiple=True,
    metavar="SOURCE",
    help="The source for --prune: Kustomization/NAMESPACE/NAME, Application/NAME, Helm/NAMESPACE/NAME, "
    "ApplySet/ID, serve, or a field manager such as kubectl. Repeatable. Default: the source of the files' "
    "objects in the cluster.",
)
@what_if_options
@click.option("--check", is_flag=True, help="Exit with 1 if a workload is blocked, or a required rule stays broken.")
@click.option(
    "-o",
    "--output",
    type=click.Choice(["table", "json", "yaml", "markdown"]),
    default="table",
    show_default=True,
    help="The output format.",
)
@click.option(
    "--max-scores",
    type=click.IntRange(min=1),
    metavar="N",
    help=f"Show only the best N nodes for each new workload. Default: {TABLE_SCORES} in tables, all in JSON and YAML.",
)
@cluster_options
@click.option(
    "-n",
    "--namespace",
    type=NamespaceType(),
    help="The pool, and the namespace of objects that have none. Default: the context's, or `default` for files alone.",
)
@everywhere_option
@now_option
def plan(
    paths: tuple[str, ...],
    more_paths: tuple[str, ...],
    live: bool,
    prune: bool,
    managed_by: tuple[str, ...],
    drain: tuple[str, ...],
    without: tuple[str, ...],
    check: bool,
    output: str,
    max_scores: int | None,
    kubeconfig: Path | None,
    context: str | None,
    namespace: str | None,
    everywhere: bool,
    now: str | None,
) -> None:
    """Show what the operator would do, and each node's load before and after.

    It plans for the cluster's pool, for files (-f, which needs no cluster), or for the cluster as if files were applied
    (--live). It changes nothing, and ignores the policy's mode and stabilisation window (holdSeconds).

    With --check it exits with 1 if a workload is blocked, or a required rule stays broken or has an ambiguous name,
    anywhere in the pool. It exits with 2 if there is no node and no workload to check. Wrong objects in files also give
    2, though the plan for the rest is printed if the files can be read.

    \b
    Examples:
      trimtab plan -f manifests/examples/uneven-pool
      trimtab plan --without pve1
      trimtab plan --live -f pool/ --prune --check -o markdown
    """
    moment = moment_of(now)
    files, stored = [*paths, *more_paths], dict[str, Pool]()
    if managed_by and not prune:
        raise Failure("--managed-by is only for --prune")
    if prune and not files:
        raise Failure("--prune needs the files that are left: name them with -f PATH")
    on_cluster = live or prune or kubeconfig or context or everywhere or not files

    def with_flags(data: Any, pool: str) -> Any:
        chosen = pool if everywhere or (on_cluster and len(manifests.pools) > 1) else namespace
        return for_same_pool(data, () if on_cluster else files, kubeconfig, context, chosen)

    if on_cluster:
        try:
            connection = Connection(kubeconfig, context, namespace)
        except Failure as error:
            raise error if files else Failure(f"{error.message}; or plan from files, with -f PATH") from None
        manifests, stored = read_with_files(connection, files, everywhere, moment, managed_by if prune else None)
    else:
        manifests = from_files(files, namespace or "default")
    # The operator would flag these and carry on, so the rest is planned all the same.
    problems, warnings = manifests.problems(moment), manifests.warnings()
    if files and not manifests.origins:
        click.echo("The input has no Trimtab objects.", err=True)
    elif not any(manifests.pools.values()):
        click.echo("There are no Trimtab objects here: check -n and --context.", err=True)
    if check and not any(pool.nodes or pool.workloads for pool in manifests.pools.values()):
        # A failed export must not pass, nor a policy or rules by themselves.
        advice = "check -n and --context" if stored or not files else "add them, or take the cluster's with --live"
        if any(pool.nodes or pool.workloads for pool in stored.values()):
            advice = "--prune would delete them all, so check that -f names every file of their source"
        raise Failure(*problems, f"--check: there is nothing to check without a node or a workload; {advice}")
    for name, pool in sorted(manifests.pools.items()):
        prefix = f"Pool {name}: " * (len(manifests.pools) > 1)
        found = pool_warnings(pool, pool.snapshot(moment), stored=not files)
        warnings += [with_flags(f"{prefix}{each}", name) for each in found]
    for warning in warnings:
        warn(warning)
    drain, without = chosen_nodes(manifests.pools, drain, without)
    max_scores = max_scores or (None if output in ("json", "yaml") else TABLE_SCORES)
    results, changes = {}, {}
    for name, pool in sorted(manifests.pools.items()):
        if name in stored:
            results[name], changes[name] = compare(stored[name], pool, moment, drain, without, max_scores)
        else:
            results[name] = what_if(pool, moment, drain, without, most_scores=max_scores)
    for name, result in results.items():
        pool = manifests.pools[name]
        for rule, field in ((pool.rules[rule], report.unmatched) for rule, report in result.plan.rules.items()):
            if field and not any(each.field.startswith(f"spec.{field}") for each in name_problems(pool, rule)):
                warn(f"PlacementRule {name}/{rule.name} {unmatched(rule, field)}: check spec.{field}")
    problems += [f"{name}: {result.plan.fault_message}" for name, result in results.items() if result.plan.faults]
    print_plans(results, changes, manifests.pools, output, check, problems, with_flags)
    if problems:
        raise Failure(*problems)
    if check:
        click.echo(check_result(results), err=True)
        if not all(result.passes for result in results.values()):
            raise click.exceptions.Exit(1)
