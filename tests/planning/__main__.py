"""The long run: `python -m tests.planning --pools 20000`."""

import multiprocessing
import sys
import traceback
from collections import Counter

import click
import yaml

from tests.planning.pools import generate
from tests.planning.seeds import check
from tests.support.builders import NOW
from trimtab.api.instants import format_instant


def attempt(seed):
    try:
        return seed, *check(seed)
    except Exception as error:
        frame = traceback.extract_tb(error.__traceback__)[-1]
        return seed, [f"crash: {error!r} at {frame.filename}:{frame.lineno}"], set()


@click.command()
@click.option("--pools", default=20_000, show_default=True, help="How many seeds to try.")
@click.option("--first", default=0, show_default=True, help="The first seed.")
@click.option("--processes", type=int, help="Left out, one for each core.")
@click.option("--dump", type=int, metavar="SEED", help="Print this seed's pool as YAML, and check nothing.")
def main(pools, first, processes, dump):
    """Plan generated pools, and judge each plan. Exits with 1 if any is wrong."""
    if dump is not None:
        print(f"# trimtab plan --now {format_instant(NOW)} -f FILE")
        yaml.safe_dump_all(generate(dump), sys.stdout, default_flow_style=None, sort_keys=False, width=120)
        return
    occurred, kinds, failed = Counter(), Counter(), 0
    with multiprocessing.Pool(processes) as workers:
        for seed, found, features in workers.imap(attempt, range(first, first + pools), chunksize=20):
            for violation in found:
                print(f"seed {seed}: {violation}", flush=True)
            occurred.update(features)
            kinds.update({violation.partition(":")[0] for violation in found})
            failed += bool(found)
    print("\n POOLS  WITH")
    for feature, count in sorted(occurred.items()):
        print(f"{count:6}  {feature}")
    print(f"\n{failed:,} of {pools:,} pools failed.")
    for kind, count in kinds.most_common():
        print(f"{count:6}  {kind}")
    if failed:
        sys.exit("To see a pool: python -m tests.planning --dump SEED")


if __name__ == "__main__":
    main()
