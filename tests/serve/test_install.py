"""`trimtab install` and its unit. The service manager is a fake that runs the unit's command for real."""

import os
import shlex
import shutil
import socket
import subprocess
from importlib.resources import files
from pathlib import Path

import pytest
import yaml

from tests.lab import lacking
from tests.support.harness import wait_for
from trimtab.sandbox import cache
from trimtab.serve import installation, systemd
from trimtab.serve.config import DriverEntry
from trimtab.serve.errors import ServeError

ODD = Path("""/srv/Größe "100%" $HOME\\x; it's""")
NEEDS_LIBVIRT = pytest.mark.skipif(bool(lacking(hosts=False)), reason="libvirt-python is not installed")


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="systemd-analyze is not installed")
@pytest.mark.parametrize("kind", ["shipped", "system", "user"])
def test_systemd_accepts_the_unit(tmp_path, kind):
    rendered = systemd.render_unit(kind == "system", ["/bin/true", f"--data-dir={ODD}"], {"PATH": str(ODD)}, [ODD])
    unit = tmp_path / "trimtab.service"
    unit.write_text(files("trimtab.serve").joinpath(unit.name).read_text() if kind == "shipped" else rendered)

    def verify(**env):
        argv = ["systemd-analyze", *["--user"] * (kind == "user"), "verify", unit]
        env |= {"PATH": os.environ["PATH"], "HOME": str(tmp_path), "XDG_RUNTIME_DIR": str(tmp_path)}
        return subprocess.run(argv, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)

    result = verify()
    assert (result.returncode, result.stdout) == (0, "")
    settings = verify(SYSTEMD_LOG_LEVEL="debug").stdout
    assert ("ProtectSystem: strict" in settings) == (kind != "user")
    assert kind == "shipped" or f"Environment: PATH={ODD}\n" in settings
    assert kind != "system" or f"ReadWritePaths: -{ODD}\n" in settings


def test_a_line_break_cannot_add_to_the_unit():
    with pytest.raises(ServeError, match="control characters"):
        systemd.render_unit(True, ["/bin/true", "a\nUser=nobody"], {}, [])


class FakeManager:
    def __init__(self, home):
        self.home, self.calls, self.process = home, [], None

    def run(self, argv):
        self.calls.append(shlex.join(argv))
        if "restart" in argv:
            self.stop()
            lines = (self.home / ".config/systemd/user/trimtab.service").read_text().splitlines()
            unit = dict(line.split("=", 1) for line in lines if "=" in line)
            env = dict(word.split("=", 1) for word in shlex.split(unit["Environment"]))
            with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as notifications:
                notifications.bind(f"\0trimtab-test-{os.getpid()}")
                notifications.settimeout(120)
                env |= {"HOME": str(self.home), "NOTIFY_SOCKET": f"@trimtab-test-{os.getpid()}"}
                self.process = subprocess.Popen(shlex.split(unit["ExecStart"]), env=env, cwd="/")
                assert notifications.recv(100) == b"READY=1"
        return True, "Version=252"

    def stop(self):
        if self.process:
            self.process.terminate()
            assert self.process.wait(60) == 0


@pytest.fixture
def home(tmp_path, monkeypatch):
    """Of a user who is not root."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(cache.cache_directory().parents[1]))
    for name in ("XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME", "KUBECONFIG"):
        monkeypatch.delenv(name, raising=False)
    (home := tmp_path / "a home").mkdir()
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setattr(os, "geteuid", lambda: 1000)
    monkeypatch.chdir(home)
    return home


@pytest.fixture
def manager(home, monkeypatch):
    fake = FakeManager(home)
    monkeypatch.setattr(systemd, "run", fake.run)
    yield fake
    fake.stop()


def test_a_dry_run_passes_the_options_on_and_changes_nothing(trimtab, home, manager):
    (home / "token").write_text("trimtab@pve!driver=secret")
    options = ["--address", "pve1", "--address=pve2", "--token-file=~/token", "--no-moves", "-n", "lab", "--name=pve"]
    output = trimtab.run("install", "proxmox", *options, "--dry-run").stdout
    [driver] = yaml.safe_load(output.partition("\n\n")[0])["drivers"]
    assert (driver["namespace"], driver["name"]) == ("lab", "pve")
    assert sorted(driver["args"]) == ["--address=pve1", "--address=pve2", "--no-moves", f"--token-file={home}/token"]
    assert (list(home.iterdir()), manager.calls) == ([home / "token"], [])


def test_options_reach_the_config_file_as_they_were_typed(trimtab, home, manager):
    options = ["--seed=007", "--period=1e3", "--usage", "--no-moves"]
    output = trimtab.run("install", "simulator", *options, "--dry-run").stdout
    [driver] = yaml.safe_load(output.partition("\n\n")[0])["drivers"]
    assert sorted(driver["args"]) == sorted(options)


def test_the_service_gets_a_private_copy_of_the_notify_file_which_is_never_printed(trimtab, home, manager):
    (home / "urls").write_text(url := "json://127.0.0.1/s3cret\n")
    place = installation.Installation.of_this_user(None)
    output = trimtab.run("install", "simulator", "--notify-file=urls", "--dry-run").stdout
    assert yaml.safe_load(output.partition("\n\n")[0])["operator"] == {"args": [f"--notify-file={place.notify_file}"]}
    assert "s3cret" not in output
    place.notify_file.parent.mkdir(parents=True)
    shutil.copy(home / "urls", place.notify_file)
    installation.write(place.files(DriverEntry(platform="simulator"), (), url))
    assert (place.notify_file.read_text(), place.notify_file.stat().st_mode & 0o777) == (url, 0o600)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["proxmox"], "Missing option '--address'"),
        (["proxmox", "--address=pve1", "--token-file=lost"], "lost does not exist"),
        (["proxmox", "--address=pve1"], "an API token is needed"),
        (["prometheus", "--dry-run"], "url: is required"),
        (["exec", f"--config={os.devnull}"], "move: is required"),
        pytest.param(["libvirt"], "no host is given: pass --host", marks=NEEDS_LIBVIRT),
        pytest.param(["libvirt", "--host=kvm1=kvm1"], "hosts.kvm1.uri: must be a URI", marks=NEEDS_LIBVIRT),
        (["simulator", f"--notify-file={os.devnull}"], "it has no URL"),
        (["kubevirt"], "must run in KubeVirt's cluster"),
        (["simulator", "--data-dir=.config/trimtab/manifests/data"], "would be applied as manifests"),
        (["simulator", "--data-dir=.."], "is not a Trimtab data folder"),
        (["simulator"], "systemd cannot be reached (systemctl: No such file or directory), so nothing was installed"),
    ],
)
def test_nothing_is_installed_that_cannot_work(trimtab, home, monkeypatch, words, message):
    monkeypatch.setenv("PATH", str(home))
    monkeypatch.delenv("PROXMOX_TOKEN", raising=False)
    result = trimtab.run("install", *words)
    assert (result.exit_code, list(home.iterdir())) == (2, [])
    assert message in result.stderr


def test_a_system_service_cannot_keep_its_data_in_its_private_tmp(trimtab, monkeypatch):
    monkeypatch.setattr(os, "geteuid", lambda: 0)
    result = trimtab.run("install", "simulator", "--data-dir=/var/tmp/trimtab", "--dry-run")
    assert (result.exit_code, "would be lost at each stop" in result.stderr) == (2, True)


def test_a_second_forced_install_keeps_the_first_config_file(tmp_path):
    for text in ("by hand", "a mistake", "corrected"):
        installation.write({tmp_path / "serve.yaml": text})
    assert [path.read_text() for path in sorted(tmp_path.iterdir())] == ["corrected", "by hand", "a mistake"]


def test_from_a_mistake_to_a_working_install(trimtab, home, manager):
    (home / "commands.yaml").write_text("move: {command: [echo]}")
    result = trimtab.run("install", "exec", "--config=commands.yaml", "--state-directory=commands.yaml/state")
    assert result.exit_code == 2
    assert "the exec driver does not work yet" in result.stderr
    assert "Not a directory" in result.stderr

    config = home / ".config/trimtab/serve.yaml"
    first = config.read_text()
    result = trimtab.run("install", "simulator", "-n", "lab")
    assert (result.exit_code, config.read_text()) == (2, first)
    assert "pass --force" in result.stderr

    manager.calls.clear()
    result = trimtab.run("install", "simulator", "-n", "lab", "--force")
    assert result.exit_code == 0, result.stderr
    assert config.with_suffix(".yaml.bak").read_text() == first
    assert manager.calls[1:] == [
        "loginctl enable-linger",
        *(f"systemctl --user {words}" for words in ("daemon-reload", "enable trimtab", "restart trimtab")),
    ]
    assert "See the pool:  trimtab status -n lab\n" in result.stdout

    (config.parent / "manifests/policy.yaml").write_text(result.stdout.rpartition("\n\n")[2])
    wait_for(lambda: "mode Auto" in trimtab.run("status", "-n", "lab").stdout)


def test_the_help_of_a_driver_that_cannot_be_installed_says_so_and_has_no_examples(trimtab):
    text = trimtab.run("install", "kubevirt", "--help").stdout
    assert ("Not available: the kubevirt driver" in text, "Examples" in text) == (True, False)
