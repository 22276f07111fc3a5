"""--drain and --without, for the commands that ask what would happen."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import product

import click

from trimtab.api.spelling import suggestion
from trimtab.cli.common.options import F
from trimtab.cli.common.terminal import Failure
from trimtab.model.pool import Pool
from trimtab.views.lookup import NotFoundError, find
from trimtab.views.take_out import state_override


def what_if_options(command: F) -> F:
    drain = click.option("--drain", multiple=True, metavar="NODE", help="As if this node were drained. Repeatable.")
    without = click.option(
        "--without",
        "--node-failure",
        "without",
        multiple=True,
        metavar="NODE",
        help="As if this node had just failed, and its workloads restarted on the others. Repeatable.",
    )
    return drain(without(command))


def chosen_nodes(
    pools: Mapping[str, Pool], drain: Sequence[str], without: Sequence[str]
) -> tuple[tuple[str, ...], tuple[str, ...]]:
    drain, without = _nodes(pools, "--drain", drain), _nodes(pools, "--without", without)
    _check_overrides(pools, drain)
    return drain, without


def _nodes(pools: Mapping[str, Pool], option: str, given: Sequence[str]) -> tuple[str, ...]:
    """The nodes' own names, from any spelling that `drain` takes. Several pools may have a node of one name."""
    found: dict[str, str] = {}
    for text, pool in product(given, pools.values()):
        with suppress(NotFoundError):
            found[text] = find([pool], text, ["ComputeNode"]).name
    known = {name for pool in pools.values() for name in pool.nodes}
    if unknown := [text for text in given if text not in found]:
        raise Failure(*(f"{option}: there is no ComputeNode {text}{suggestion(text, known)}" for text in unknown))
    return tuple(text if text in known else found[text] for text in given)


def _check_overrides(pools: Mapping[str, Pool], drain: Sequence[str]) -> None:
    for node in (pool.nodes[name] for pool in pools.values() for name in drain if name in pool.nodes):
        if node.spec.state != "Draining" and (why := state_override(node)):
            raise Failure(f"--drain: {why}, so a drain has no effect; plan with a changed policy instead")
