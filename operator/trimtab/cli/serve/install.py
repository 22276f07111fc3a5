"""`trimtab install`: a command for each driver, with that driver's options."""

import copy
import getpass
import inspect
import shlex
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from trimtab.api.base import API_VERSION, Json
from trimtab.api.driver import Driver
from trimtab.api.node import ComputeNode
from trimtab.api.parsing import parse
from trimtab.api.workload import ComputeWorkload
from trimtab.cli.common.notify_file import NotifyFileType
from trimtab.cli.common.terminal import Failure, warn
from trimtab.cli.drivers.common import check_options, why_not_under_serve
from trimtab.cli.lazy import LazyGroup
from trimtab.cli.plugins import plugins
from trimtab.cli.serve import serve_errors_as_failures
from trimtab.cluster.client import Cluster, path_of
from trimtab.cluster.configuration import load_configuration
from trimtab.cluster.errors import ApiError, ClusterError
from trimtab.sandbox.binaries import find_binaries
from trimtab.serve import installation, systemd
from trimtab.serve.config import DriverEntry
from trimtab.serve.errors import ServeError
from trimtab.serve.etcd import choose_etcd
from trimtab.serve.folder import DataFolder
from trimtab.serve.installation import Installation
from trimtab.wording import counted, listed, plain

_REPORT_SECONDS = 120
_OWN_OPTIONS = (
    click.Option(
        ["--data-dir"],
        type=click.Path(path_type=Path),
        metavar="DIR",
        help="The folder for all data. Default: /var/lib/trimtab for root, else ~/.local/share/trimtab.",
    ),
    click.Option(
        ["--notify-file"],
        type=NotifyFileType(),
        metavar="FILE",
        help="Apprise URLs for notifications, one on each line. The service gets a private copy.",
    ),
    click.Option(["--dry-run"], is_flag=True, help="Print the files and the commands, and change nothing."),
    click.Option(["--force"], is_flag=True, help="Replace a config file or a unit that differs."),
)


class _InstallCommand(click.Command):
    def __init__(self, platform: str, driver: click.Command) -> None:
        self._platform, self._driver = platform, driver
        self._options = [option for option in driver.params if option.name not in ("kubeconfig", "context")]
        text = inspect.cleandoc(driver.help or "").replace("trimtab driver ", "trimtab install ")
        text = f"Install Trimtab as a systemd service, with the {platform} driver.\n\n{text}"
        if why := why_not_under_serve(driver):
            text = f"Not available: {why}."
        super().__init__(platform, params=[*self._options, *_OWN_OPTIONS], help=text)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.meta[__name__] = list(args)
        return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> None:
        typed, given = _as_typed(self.params, ctx.meta[__name__]), ctx.params
        passed_on = [option for option in self._options if option.name in typed.keys() - {"namespace", "name"}]
        entry = DriverEntry(
            platform=self._platform,
            namespace=given.get("namespace") or "default",
            name=typed.get("name"),
            args=tuple(word for option in passed_on for word in _option_arguments(option, typed[option.name])),
        )
        check_options(self._driver, self._driver.make_context(self._platform, list(entry.args)).params)
        urls = given["notify_file"] and given["notify_file"].text
        with serve_errors_as_failures():
            _install(Installation.of_this_user(given["data_dir"]), entry, urls, given["dry_run"], given["force"])


class _InstallGroup(LazyGroup):
    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        driver = super().get_command(ctx, cmd_name)
        return driver and _InstallCommand(cmd_name, driver)


@click.group(cls=_InstallGroup, commands=plugins("trimtab.drivers"))
def install() -> None:
    """Install `trimtab serve` as a systemd service with one driver, start it, and wait for the driver's report.

    It takes the driver's options. As root it writes a system unit, and otherwise a user unit that starts at boot.

    \b
    Examples:
      trimtab install libvirt --host kvm1=qemu+ssh://root@kvm1/system \\
          --host kvm2=qemu+ssh://root@kvm2/system
      trimtab install proxmox --address pve1 --token-file token --ca-file pve-root-ca.pem
      trimtab install simulator --dry-run
    """


def _as_typed(options: list[click.Parameter], args: list[str]) -> dict[str, Any]:
    """The config file needs the values as typed, and not what the driver's types and callbacks make of them."""
    untyped = [copy.copy(option) for option in options]
    for option in untyped:
        option.callback, option.expose_value = None, True
        if not (isinstance(option, click.Option) and option.is_flag):
            option.type = click.UNPROCESSED
    ctx = click.Command(None, params=untyped).make_context(None, args, resilient_parsing=True)
    return {
        key: value for key, value in ctx.params.items() if ctx.get_parameter_source(key) is ParameterSource.COMMANDLINE
    }


def _option_arguments(option: click.Parameter, typed: Any) -> list[str]:
    """The option as it was given, but with absolute paths."""
    flag = max(option.opts, key=len)
    if isinstance(option, click.Option) and option.count:
        return [flag] * typed
    if isinstance(option, click.Option) and option.is_flag:
        return [option.secondary_opts[0] if option.secondary_opts and not typed else flag]
    words = []
    for value in typed if option.multiple else [typed]:
        parts = list(value) if isinstance(value, tuple) else [value]
        if isinstance(option.type, click.Path | click.File):
            parts = [_absolute(flag, Path(part), getattr(option.type, "file_okay", True)) for part in parts]
        if isinstance(option, click.Option):
            parts = [f"{flag}={parts[0]}"] if len(parts) == 1 else [flag, *parts]
        words += parts
    return words


def _absolute(flag: str, path: Path, is_file: bool) -> str:
    path = path.expanduser().absolute()
    if is_file and not path.exists():
        raise Failure(f"{flag}: {path} does not exist")
    if _is_temporary(path):
        warn(f"{flag}: {path} may not survive a reboot, and a system unit cannot see it. Move it, and install again.")
    return str(path)


def _is_temporary(path: Path) -> bool:
    return any(path.is_relative_to(folder) for folder in ("/tmp", "/var/tmp"))


def _install(place: Installation, entry: DriverEntry, notify_urls: str | None, dry_run: bool, force: bool) -> None:
    manager, folder = systemd.Manager(place.system), DataFolder(place.data)
    linger = ["loginctl", "enable-linger"]
    if place.system and _is_temporary(place.data):
        raise ServeError(
            f"--data-dir: {place.data} would be lost at each stop, since the service has a private /tmp and /var/tmp: "
            "choose another folder"
        )
    folder.check_outside(place.manifests)
    folder.inspect()
    if dry_run:
        for path, text in place.files(entry, (), notify_urls).items():
            shown = "# A copy of --notify-file, which is secret.\n" if path == place.notify_file else text
            click.echo(f"# {plain(path)}\n{shown}")
        commands = [["mkdir", "-p", str(place.manifests)], *[linger] * (not place.system), *manager.activation]
        click.echo("\n".join(["# Then:", *(plain(shlex.join(argv)) for argv in commands)]))
        return

    manager.check()
    # Downloaded here, where progress and errors are seen.
    etcd = choose_etcd(None if folder.is_new else folder.state.etcd_series)
    files = place.files(entry, vars(find_binaries(etcd.path)).values(), notify_urls)
    if not force:
        installation.refuse_to_overwrite(files)
    installation.write(files)
    place.manifests.mkdir(exist_ok=True)
    _say(f"Wrote {listed(map(str, files))}. Starting the service...")
    if not place.system and not systemd.run(linger)[0]:
        warn(f"it will stop when you log out, until you run: sudo {shlex.join([*linger, getpass.getuser()])}")
    manager.activate()
    if etcd.warning:
        warn(etcd.warning)
    log = shlex.join(manager.command("journalctl", "-u", systemd.UNIT))
    try:
        cluster = Cluster(load_configuration(folder.kubeconfig, None))
        for notice in _await_driver(cluster, entry).status.warnings:
            warn(notice.message)
        nodes, workloads = (cluster.count(model, entry.namespace) or 0 for model in (ComputeNode, ComputeWorkload))
    except (ServeError, ApiError, ClusterError) as error:
        raise ServeError(
            f"the service is installed, but the {entry.platform} driver does not work yet: {error}\n"
            f"It keeps trying, and `{log}` shows its log. To change its options, install again with --force."
        ) from error
    _say(
        f"Trimtab is installed and runs. The pool {entry.namespace} has {counted(nodes, 'node', 'nodes')} and "
        f"{counted(workloads, 'workload', 'workloads')}."
    )
    _say_what_next(place, entry, folder, cluster, log)


def _await_driver(cluster: Cluster, entry: DriverEntry) -> Driver:
    path, deadline = path_of(Driver, entry.namespace, entry.driver_name), time.monotonic() + _REPORT_SECONDS
    if cluster.find(path):  # It is an earlier install's report. The driver writes it again.
        cluster.request("DELETE", path)
    while time.monotonic() < deadline:
        body: Json | None = cluster.find(path)
        if body and (ready := (driver := parse(Driver, body)).status.condition("Ready")):
            if ready.status != "True":
                raise ServeError(ready.message)
            return driver
        time.sleep(0.2)
    raise ServeError(f"it has not reported in {_REPORT_SECONDS} s")


def _say_what_next(place: Installation, entry: DriverEntry, folder: DataFolder, cluster: Cluster, log: str) -> None:
    flags = ["--kubeconfig", str(folder.kubeconfig)]
    with suppress(ClusterError):
        if load_configuration(None, None).host == cluster.configuration.host:
            flags = []
    flags += ["-n", entry.namespace] * (entry.namespace != "default")
    _say(
        "",
        f"See the pool:  {shlex.join(['trimtab', 'status', *flags])}",
        f"Read the log:  {log}",
        "",
        "Until a policy says otherwise, moves are only proposed, and wait for `trimtab approve`.",
        f"To let them run by themselves, save this as {place.manifests / 'policy.yaml'}:",
        "",
        f"apiVersion: {API_VERSION}",
        "kind: SchedulingPolicy",
        f'metadata: {{name: default, namespace: "{entry.namespace}"}}',
        "spec: {rebalancing: {mode: Auto}}",
    )


def _say(*lines: str) -> None:
    click.echo("\n".join(map(plain, lines)))
