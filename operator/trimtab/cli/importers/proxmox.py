"""`trimtab import proxmox`."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import click

from trimtab.api.quantities import parse_bytes
from trimtab.cli.common.options import F
from trimtab.cli.common.output_files import check_writable
from trimtab.cli.common.progress_bar import progress_bar
from trimtab.cli.common.terminal import Failure, warn
from trimtab.cli.importers.common import policy_option, print_inventory
from trimtab.drivers.platform import Inventory, PlatformError
from trimtab.drivers.proxmox.api import Api
from trimtab.drivers.proxmox.history import DAYS, guests_of, read_history
from trimtab.drivers.proxmox.importing import from_saved_listing
from trimtab.drivers.proxmox.inspector import Inspector
from trimtab.drivers.proxmox.reader import ProxmoxReader, listing_with_quorum
from trimtab.manifests.documents import InputError, read_documents
from trimtab.traces.reading import MAX_ROWS, TraceError
from trimtab.traces.saving import save_trace
from trimtab.wording import counted, duration


def access_options(required: bool) -> Callable[[F], F]:
    address = click.option(
        "--address",
        "addresses",
        multiple=True,
        required=required,
        metavar="HOST[:PORT]",
        help="A host of the cluster. Repeat it, or use commas: the first that answers and has quorum is used.",
    )
    token = click.option(
        "--token-file",
        type=click.Path(path_type=Path),
        help="A file with USER@REALM!TOKENID=SECRET, read again if Proxmox refuses the token. Default: $PROXMOX_TOKEN.",
    )
    authority = click.option(
        "--ca-file",
        type=click.Path(exists=True, dir_okay=False, path_type=Path),
        help="The cluster's /etc/pve/pve-root-ca.pem. Default: the public authorities.",
    )
    return lambda command: address(token(authority(command)))


proxlb_option = click.option(
    "--proxlb-tags/--no-proxlb-tags",
    default=True,
    help="Whether to obey ProxLB's tags: plb_affinity*, plb_anti_affinity*, plb_pin_* and plb_ignore*. Default: yes.",
)


@click.command()
@click.option(
    "-f",
    "--filename",
    "path",
    metavar="FILE",
    help="Saved output of /cluster/resources, or - for stdin. It shows no local disks, devices or HA rules.",
)
@access_options(required=False)
@click.option("--reclaimable-memory", metavar="BYTES", help="The size of ZFS's cache on each host, such as 64Gi.")
@policy_option
@proxlb_option
@click.option("--history", type=click.Choice(list(DAYS)), help="How much recorded usage --trace saves. Default: week.")
@click.option(
    "--trace",
    type=click.Path(readable=False, path_type=Path),
    metavar="FILE",
    help="Also save the guests' recorded usage, for `trimtab simulate` and `report`. A .gz file is compressed.",
)
def proxmox(
    path: str | None,
    addresses: tuple[str, ...],
    token_file: Path | None,
    ca_file: Path | None,
    reclaimable_memory: str | None,
    policy: bool,
    proxlb_tags: bool,
    history: str | None,
    trace: Path | None,
) -> None:
    """Print the nodes, guests, usage and HA rules of a Proxmox VE cluster.

    \b
    Examples:
      pvesh get /cluster/resources --output-format json > resources.json
      trimtab import proxmox -f resources.json | trimtab plan -f -
      trimtab import proxmox --address pve1 --token-file token --ca-file pve-root-ca.pem
      trimtab import proxmox --address pve1 --token-file token --history week --trace week.csv > pool.yaml
    """
    if bool(path) == bool(addresses):
        raise click.UsageError("Give either -f or --address.")
    if history and not trace:
        raise click.UsageError("--history needs --trace FILE, since the manifests go to standard output.")
    if trace and path:
        raise click.UsageError("--trace needs --address, since a saved listing has no history.")
    if trace:
        check_writable("--trace", trace, [token_file, ca_file], replaced=True)
    if reclaimable_memory is not None and not policy:
        raise click.UsageError("--reclaimable-memory goes into the policy, so it cannot go with --no-policy.")
    try:
        cache = None if reclaimable_memory is None else parse_bytes(reclaimable_memory)
    except ValueError as error:
        raise Failure(f"--reclaimable-memory: {error}") from error
    try:
        inventory = _saved(path, proxlb_tags) if path else _live(addresses, token_file, ca_file, proxlb_tags)
        if trace:
            _save_history(partial(Api, addresses, token_file, ca_file), inventory, history or "week", trace)
    except TraceError as error:
        raise Failure(f"--trace: {error}") from error
    except PlatformError as error:
        raise Failure(f"{path}: {error}" if path else error) from error
    if cache is not None:
        inventory.warnings = [warning for warning in inventory.warnings if not warning.reason.startswith("ZfsCache")]
    print_inventory(inventory, policy=policy, reclaimable_memory=cache)


def _live(addresses: tuple[str, ...], token_file: Path | None, ca_file: Path | None, proxlb_tags: bool) -> Inventory:
    api = Api(addresses, token_file, ca_file)
    return ProxmoxReader(api, Inspector(api), inspection_seconds=float("inf"), proxlb_tags=proxlb_tags).read({}, None)


def _save_history(connect: Callable[[], Api], inventory: Inventory, timeframe: str, path: Path) -> None:
    guests = guests_of(inventory, listing_with_quorum(connect())[0])
    with progress_bar() as progress:
        task = progress.add_task(f"Reading the history of {counted(len(guests), 'guest')}", total=len(guests))
        trace, warnings = read_history(connect, guests, inventory, timeframe, partial(progress.advance, task))
        progress.update(task, description="Saving the trace")
        save_trace(path, trace, warnings)
    for warning in warnings:
        warn(warning)
    if trace.cpu.size > MAX_ROWS:
        warn(f"{path} has {trace.cpu.size:,} rows, and simulate reads {MAX_ROWS:,} from one file. Use --history week.")
    step = float(trace.times[1] - trace.times[0])
    extent = f"{counted(len(guests), 'guest')} over {duration(step * len(trace.times))}, in steps of {duration(step)}"
    warn(f"{path} has {extent}. Guests that were deleted have no history. Replay it with `trimtab simulate`.", "Trace")


def _saved(path: str, proxlb_tags: bool) -> Inventory:
    advice = "save the output of `pvesh get /cluster/resources --output-format json`"
    try:
        documents = [document for _, document in read_documents([path])]
    except InputError as error:
        raise Failure(*(f"{line}; {advice}" for line in error.lines)) from error
    if len(documents) != 1 or not isinstance(documents[0], list | dict):
        raise Failure(f"{path}: is not one listing in JSON; {advice}")
    return from_saved_listing(documents[0], proxlb_tags)
