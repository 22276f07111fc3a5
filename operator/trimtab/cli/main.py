"""The `trimtab` command."""

import click

from trimtab.cli.lazy import LazyCommand
from trimtab.cli.program import Program

COMMANDS = [
    LazyCommand("approve", "trimtab.cli.approve:approve", "Approve proposed moves."),
    LazyCommand("cancel", "trimtab.cli.cancel:cancel", "Cancel running or proposed moves."),
    LazyCommand("capacity", "trimtab.cli.capacity:capacity", "Show how many more replicas fit."),
    LazyCommand("completion", "trimtab.cli.completion:completion", "Print a shell's completion script."),
    LazyCommand("crds", "trimtab.cli.crds:crds", "Print the CustomResourceDefinitions."),
    LazyCommand("demo", "trimtab.cli.demo:demo", "Balance an example pool, with no Docker or cluster."),
    LazyCommand("drain", "trimtab.cli.drain:drain", "Move every workload off some nodes."),
    LazyCommand("driver", "trimtab.cli.drivers:driver", "Run a driver for a platform.", service=True),
    LazyCommand("history", "trimtab.cli.history:history", "List past moves, and whether they helped."),
    LazyCommand("import", "trimtab.cli.importers:import_", "Print manifests for an existing cluster or host."),
    LazyCommand("install", "trimtab.cli.serve.install:install", "Install Trimtab as a systemd service."),
    LazyCommand("maintain", "trimtab.cli.maintain:maintain", "Take nodes through maintenance in turn."),
    LazyCommand("migrate", "trimtab.cli.migrate:migrate", "Move one workload to another node."),
    LazyCommand("notify-test", "trimtab.cli.notify_test:notify_test", "Send a test notification."),
    LazyCommand("operator", "trimtab.cli.operator:operator", "Run the operator.", service=True),
    LazyCommand("plan", "trimtab.cli.plan:plan", "Show what the operator would do."),
    LazyCommand("report", "trimtab.cli.report:report", "Report headroom, spare nodes, sizes and the trend."),
    LazyCommand("restore", "trimtab.cli.restore:restore", "Restore pools from a backup."),
    LazyCommand("sandbox", "trimtab.cli.sandbox:sandbox", "Run a throwaway Kubernetes control plane."),
    LazyCommand(
        "serve", "trimtab.cli.serve:serve", "Run all of Trimtab here, with no Kubernetes cluster.", service=True
    ),
    LazyCommand("simulate", "trimtab.cli.simulate:simulate", "Replay recorded usage under several policies."),
    LazyCommand("status", "trimtab.cli.status:status", "Show a pool's load, balance, moves and blockers."),
    LazyCommand("why", "trimtab.cli.why:why", "Explain a workload, node, rule, move or maintenance."),
]


@click.group(
    cls=Program,
    commands=COMMANDS,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="trimtab", prog_name="trimtab")
def main() -> None:
    """Trimtab decides where VMs and containers run, and keeps their hosts evenly loaded.

    Every command exits with 0 on success, with 1 if a check, drain or move fails, and with 2 for an error.

    \b
    Examples:
      trimtab demo                    # an example, on a throwaway API server
      trimtab plan -f manifests/      # what would happen, with no cluster
      trimtab status --watch          # the pool, live
      trimtab why erp                 # why a workload is where it is
    """
