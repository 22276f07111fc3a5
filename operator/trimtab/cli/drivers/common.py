"""The options that all drivers share, and running one until it is told to stop."""

import functools
import math
import threading
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click

from trimtab.api.workload import ComputeWorkload
from trimtab.cli.common.options import NamespaceType, cluster_options, namespace_option
from trimtab.cli.common.service import service, service_options
from trimtab.cli.common.signals import leave, leave_in, on_signal
from trimtab.cli.common.terminal import Failure
from trimtab.cli.drivers.errors import reporting_platform_errors
from trimtab.cluster.client import Cluster
from trimtab.cluster.configuration import context_namespace, load_configuration
from trimtab.cluster.errors import ClusterError
from trimtab.drivers.platform import Mover, Reader
from trimtab.drivers.runner import Runner, Settings
from trimtab.monitoring.monitor import Monitor


class NumberRange(click.FloatRange):
    """click's own lets `nan` through."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if math.isnan(number := super().convert(value, param, ctx)):
            self.fail(f"{value} is not a number.", param, ctx)
        return number


SECONDS = NumberRange(0.05, 86400)
# To finish the round under way, within the 30 seconds that Kubernetes gives a pod.
_GRACE_SECONDS = 20


@dataclass(frozen=True)
class DriverParts:
    """What a driver's command returns."""

    reader: Reader | None = None
    mover: Mover | None = None
    handles: Callable[[ComputeWorkload], bool] | None = None  # left out, the workloads that the reader manages


@dataclass(frozen=True)
class DriverContext:
    """What a driver's command is given."""

    cluster: Cluster
    namespace: str
    name: str
    usage: bool  # whether UsageReports are wanted


class _DriverCommand(click.Command):
    def __init__(self, check: Callable[..., object] | None, not_under_serve: str, **settings: Any) -> None:
        super().__init__(**settings)
        self.check, self.not_under_serve = check, not_under_serve


def why_not_under_serve(command: click.Command) -> str:
    return command.not_under_serve if isinstance(command, _DriverCommand) else ""


def check_options(command: click.Command, options: dict[str, Any]) -> None:
    """Refuse the parsed options with which that driver could not start."""
    if why := why_not_under_serve(command):
        raise Failure(why)
    if isinstance(command, _DriverCommand) and command.check:
        with reporting_platform_errors():
            command.check(**options)


def driver_command(
    platform: str, reads: bool, moves: bool, check: Callable[..., object] | None = None, not_under_serve: str = ""
) -> Callable[[Callable[..., DriverParts]], click.Command]:
    """Make a command of a function that takes the DriverContext and its own options. It may raise PlatformError.

    So may `check`, which `install` and `serve` call first with all options by name. It must change and contact nothing.
    `not_under_serve` says why those two cannot run the driver at all.
    """

    def decorate(build: Callable[..., DriverParts]) -> click.Command:
        @functools.wraps(build)
        def command(**options: Any) -> None:
            with service(f"driver-{platform}", options.pop("listen"), options.pop("log_format")) as monitor:
                _run(platform, build, options, monitor)

        def seconds(names: list[str], default: float, text: str) -> Any:
            return click.option(*names, type=SECONDS, default=default, show_default=True, metavar="SECONDS", help=text)

        shared = [
            cluster_options,
            namespace_option,
            click.option(
                "--name",
                type=NamespaceType(),
                default=platform,
                metavar="NAME",
                help="Tells drivers in a pool apart; copies of one driver share it. Default: the platform.",
            ),
        ]
        if reads:
            text = "How often to read the platform. Keep it well below the policy's usage.maxAgeSeconds."
            shared.append(seconds(["--interval"], Settings.interval, text))
        if moves:
            shared.append(seconds(["--poll"], Settings.poll, "How often to check on moves under way."))
            text = "Fail a claimed move if the platform shows no activity for this long."
            shared.append(seconds(["--idle-timeout", "--patience"], Settings.idle_timeout, text))
        if reads and moves:
            text = "With --no-usage, write no UsageReports and delete earlier ones, so that another driver can measure."
            shared.append(click.option("--usage/--no-usage", default=True, help=text))
            shared.append(click.option("--moves/--no-moves", default=True, help="With --no-moves, only read."))
        shared.append(service_options)
        for option in reversed(shared):
            command = option(command)
        return click.command(platform, _DriverCommand, check=check, not_under_serve=not_under_serve)(command)

    return decorate


def _run(platform: str, build: Callable[..., DriverParts], options: dict[str, Any], monitor: Monitor) -> None:
    stop = threading.Event()

    def shut_down() -> None:
        leave_in(_GRACE_SECONDS)
        stop.set()

    # On another thread, since the signal may come while this one holds the event's lock.
    on_signal(lambda: threading.Thread(target=shut_down).start() if monitor.ready else leave())
    kubeconfig: Path | None = options.pop("kubeconfig")
    context, name = options.pop("context"), options.pop("name")
    tuning = {key: options.pop(key) for key in ("interval", "poll", "idle_timeout", "usage", "moves") if key in options}
    try:
        cluster = Cluster(load_configuration(kubeconfig, context))
        namespace = options.pop("namespace") or context_namespace(kubeconfig, context)
        settings = Settings(platform, name, namespace, **tuning)
        with reporting_platform_errors():
            parts = build(DriverContext(cluster, namespace, name, settings.usage), **options)
        Runner(cluster, settings, parts.reader, parts.mover, parts.handles, monitor).run(stop)
    except ClusterError as error:
        raise Failure(error) from error
