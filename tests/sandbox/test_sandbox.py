"""The sandbox, with real processes. The `trimtab sandbox` command is left to the CLI's tests."""

import json
import os
import signal
import socket
import ssl
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from http.client import HTTPSConnection
from pathlib import Path
from urllib.parse import urlsplit

import pytest
import yaml

from tests.support.programs import scripts
from trimtab.sandbox import Sandbox, SandboxError, cache, control_plane
from trimtab.sandbox.binaries import find_binaries

PROGRAMS = ("etcd", "kube-apiserver", "kube-controller-manager", "kubectl")


@pytest.fixture(scope="module")
def running() -> Iterator[Sandbox]:
    with Sandbox() as sandbox:
        yield sandbox


def eventually(condition: Callable[[], object], seconds: float = 30) -> bool:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.1)
    return True


def processes_mentioning(path: Path) -> dict[int, str]:
    listing = subprocess.check_output(["ps", "-A", "-ww", "-o", "pid=,args="], text=True)
    rows = (line.split(maxsplit=1) for line in listing.splitlines() if str(path) in line)
    return {int(pid): command for pid, command in rows}


def pid_of(sandbox: Sandbox, flag: str) -> int:
    (pid,) = (pid for pid, command in processes_mentioning(sandbox.directory).items() if flag in command)
    return pid


def connect(sandbox: Sandbox, port: int | None = None) -> HTTPSConnection:
    tls = ssl.create_default_context(cafile=sandbox.directory / "pki" / "ca.crt")
    return HTTPSConnection("127.0.0.1", port or urlsplit(sandbox.server).port, context=tls, timeout=10)


# Finding and installing the programs


@pytest.fixture
def installs(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> list[str]:
    """Give the test empty assets, PATH and cache, and record what would be downloaded."""
    import rattler

    specs: list[str] = []

    async def solve(channels: list[str], wanted: list[str], **_: object) -> list[str]:
        return wanted

    async def install(records: list[str], prefix: Path, **_: object) -> None:
        specs.extend(records)
        prefix.mkdir()

    monkeypatch.setattr(rattler, "solve", solve)
    monkeypatch.setattr(rattler, "install", install)
    monkeypatch.setenv("KUBEBUILDER_ASSETS", str(tmp_path / "assets"))
    monkeypatch.setenv("PATH", str(tmp_path / "path"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return specs


@pytest.mark.parametrize(
    ("in_assets", "on_path", "sources", "downloads"),
    [
        pytest.param(PROGRAMS, PROGRAMS, "assets assets assets assets", [], id="assets come before PATH"),
        pytest.param([], PROGRAMS, "path path path path", [], id="PATH comes before the cache"),
        pytest.param(
            ["etcd", "kube-apiserver", "kubectl"],
            [],
            "assets assets cache assets",
            ["kubernetes-server 1.34.*"],
            id="envtest lacks only the controller manager",
        ),
        pytest.param(
            [],
            ["etcd", "kubectl"],
            "path cache cache cache",
            ["kubernetes-client 1.34.*", "kubernetes-server 1.34.*"],
            id="kubectl matches a cached server",
        ),
    ],
)
def test_lookup_order(
    tmp_path: Path, installs: list[str], in_assets: list[str], on_path: list[str], sources: str, downloads: list[str]
) -> None:
    scripts(tmp_path / "assets", *in_assets)
    scripts(tmp_path / "path", *on_path)
    found = find_binaries()
    paths = (found.etcd, found.api_server, found.controller_manager, found.kubectl)
    assert [path.relative_to(tmp_path).parts[0] for path in paths] == sources.split()
    assert installs == downloads


def test_concurrent_and_later_starts_share_one_install(installs: list[str], capsys: pytest.CaptureFixture[str]) -> None:
    with ThreadPoolExecutor() as pool:
        found = set(pool.map(lambda _: find_binaries(), range(4)))
    assert found == {find_binaries()}
    assert len(installs) == 3
    assert capsys.readouterr().err.count("Installing") == 1


def test_interrupted_install_is_redone(installs: list[str]) -> None:
    debris = scripts(cache.Package("etcd").prefix / "bin", "etcd")
    find_binaries()
    assert "etcd" in installs
    assert not debris.exists()


@pytest.mark.parametrize("module", ["rattler", "cryptography"])
def test_missing_extra_says_how_to_install_it(tmp_path: Path, module: str) -> None:
    program = f"import sys; sys.modules[{module!r}] = None; from trimtab.sandbox import Sandbox; Sandbox().start()"
    env = os.environ | {"PATH": "", "KUBEBUILDER_ASSETS": "", "XDG_CACHE_HOME": str(tmp_path)}
    result = subprocess.run([sys.executable, "-c", program], env=env, capture_output=True, text=True, timeout=30)
    last_line = result.stderr.splitlines()[-1]
    assert "SandboxError" in last_line
    assert "pip install '.[sandbox]'" in last_line


# Who can get in


@pytest.mark.parametrize("headers", [{}, {"Authorization": "Bearer wrong"}], ids=["anonymous", "wrong token"])
def test_api_server_refuses_strangers(running: Sandbox, headers: dict[str, str]) -> None:
    with closing(connect(running)) as connection:
        connection.request("GET", "/version", headers=headers)
        assert connection.getresponse().status == 401


@pytest.mark.parametrize("flag", ["--listen-client-urls", "--listen-peer-urls"])
def test_etcd_demands_a_client_certificate(running: Sandbox, flag: str) -> None:
    command = processes_mentioning(running.directory)[pid_of(running, flag)]
    port = urlsplit(command.split(f"{flag}=")[1].split()[0]).port

    def ask() -> None:
        with closing(connect(running, port)) as connection:
            connection.request("GET", "/version")
            connection.getresponse()

    with pytest.raises((ssl.SSLError, ConnectionResetError, BrokenPipeError)) as refusal:
        ask()
    assert not isinstance(refusal.value, ssl.SSLCertVerificationError)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_listens_on_three_loopback_ports_only(running: Sandbox) -> None:
    descriptors = (fd for pid in processes_mentioning(running.directory) for fd in Path(f"/proc/{pid}/fd").iterdir())
    ours = {fd.resolve().name for fd in descriptors}
    rows = [line.split() for table in Path("/proc/net").glob("tcp*") for line in table.read_text().splitlines()[1:]]
    listening, loopback = "0A", "0100007F"
    addresses = [row[1].split(":")[0] for row in rows if row[3] == listening and f"socket:[{row[9]}]" in ours]
    assert addresses == [loopback] * 3


def test_directory_is_private(running: Sandbox) -> None:
    assert running.directory.stat().st_mode & 0o777 == 0o700


def test_service_account_has_only_its_own_rights(running: Sandbox) -> None:
    as_account = f"--kubeconfig={running.service_account_kubeconfig('default', 'default')}"
    with pytest.raises(SandboxError, match='"system:serviceaccount:default:default" cannot list'):
        running.kubectl(as_account, "get", "secrets")


# Working with it


def test_garbage_is_collected_and_namespaces_finish_deleting(running: Sandbox) -> None:
    running.kubectl("create", "namespace", "doomed")
    running.kubectl("create", "configmap", "content", "--namespace=doomed")
    running.kubectl("delete", "namespace", "doomed", "--wait=false")

    uid = running.kubectl("create", "configmap", "owner", "--output=jsonpath={.metadata.uid}").stdout
    owners = [{"apiVersion": "v1", "kind": "ConfigMap", "name": "owner", "uid": uid}]
    owned = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "owned", "ownerReferences": owners}}
    running.kubectl("create", "--filename=-", stdin=json.dumps(owned))
    running.kubectl("delete", "configmap", "owner")

    assert eventually(lambda: "NotFound" in running.kubectl("get", "configmap/owned", check=False).stderr)
    assert eventually(lambda: "NotFound" in running.kubectl("get", "namespace/doomed", check=False).stderr)


def test_spawn_sets_kubeconfig_and_appends_to_the_log(running: Sandbox) -> None:
    for _ in range(2):
        assert running.spawn("echo", ["sh", "-c", 'echo "$KUBECONFIG" >&2']).wait(10) == 0
    assert running.log_path("echo").read_text() == f"{running.kubeconfig}\n" * 2


def test_shell_hint_can_be_pasted(running: Sandbox) -> None:
    script = f"{running.shell_hint()}\ncommand -v kubectl\nkubectl config view --minify -o 'jsonpath={{..namespace}}'"
    program, namespace = subprocess.check_output(["sh", "-c", script], text=True).splitlines()
    assert [path.resolve() for path in Path(program).parent.iterdir()] == [running.kubectl_path.resolve()]
    assert namespace == "default"


def test_api_server_comes_back_with_its_data(running: Sandbox) -> None:
    running.kubectl("create", "configmap", "survivor")
    running.stop_api_server()
    running.check()
    assert running.kubectl("get", "--raw=/readyz", check=False).returncode != 0
    running.start_api_server()
    running.check()
    assert running.kubectl("get", "configmap/survivor", "--output=name").stdout == "configmap/survivor\n"


# Failing and ending


@pytest.fixture
def temp_root(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Path:
    """Put sandboxes in a directory of the test's own, which all their command lines then mention."""
    root = tmp_path / "with a space"
    root.mkdir()
    monkeypatch.setenv("TMPDIR", str(root))
    monkeypatch.setattr("tempfile.tempdir", str(root))
    return root


def leftovers(root: Path) -> list[object]:
    return [*processes_mentioning(root).values(), *root.iterdir()]


def test_failed_start_quotes_the_log(tmp_path: Path, temp_root: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    assets = scripts(tmp_path / "assets", "kube-apiserver", body="echo 'no such flag' >&2; exit 3")
    for program in (find_binaries().etcd, find_binaries().controller_manager, find_binaries().kubectl):
        (assets / program.name).symlink_to(program)
    monkeypatch.setenv("KUBEBUILDER_ASSETS", str(assets))
    with pytest.raises(SandboxError, match=r"(?s)^kube-apiserver .* exited with status 3.*no such flag$"):
        Sandbox().start()
    assert leftovers(temp_root) == []


def test_survives_port_races_notices_a_death_and_stops_at_once(
    temp_root: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    # One story, because every start costs four seconds.
    free_ports = control_plane._free_ports
    unraced = {1, 2}  # The API server asks for one port, etcd for two.
    with socket.socket() as squatter:
        squatter.bind(("127.0.0.1", 0))

        def first_choice_is_taken(count: int) -> list[int]:
            ports = free_ports(count)
            if count in unraced:
                unraced.remove(count)
                ports[0] = squatter.getsockname()[1]
            return ports

        monkeypatch.setattr(control_plane, "_free_ports", first_choice_is_taken)
        with Sandbox() as sandbox:
            assert not unraced
            os.kill(pid_of(sandbox, "--leader-elect"), signal.SIGKILL)
            assert eventually(lambda: "kube-controller-manager was killed by signal 9" in complaint(sandbox))

            token = yaml.safe_load(sandbox.kubeconfig.read_text())["users"][0]["user"]["token"]
            connection = connect(sandbox)
            connection.request("GET", "/api/v1/namespaces?watch=1", headers={"Authorization": f"Bearer {token}"})
            watch = connection.getresponse()
            assert watch.status == 200
            stopping = time.monotonic()

    assert time.monotonic() - stopping < 3
    assert leftovers(temp_root) == []
    connection.close()
    sandbox.stop()
    assert complaint(sandbox) == "The sandbox is not running."


def complaint(sandbox: Sandbox) -> str:
    try:
        sandbox.check()
    except SandboxError as error:
        return str(error)
    return ""


# The spawned shell ignores polite signals and has a child of its own.
OWNER = """
import signal, sys
from trimtab.sandbox import Sandbox, control_plane
for signum in (signal.SIGTERM, signal.SIGHUP):  # nohup, for one, hands down other dispositions.
    signal.signal(signum, signal.SIG_DFL)
signal.signal(signal.SIGINT, signal.default_int_handler)
if sys.argv[1] == "etcd only":
    control_plane.ControlPlane.start = control_plane.ControlPlane._start_etcd_on_free_ports
sandbox = Sandbox().start()
stubborn = 'trap "" INT TERM HUP; tail -f "$0" & wait'
sandbox.spawn("stubborn", ["sh", "-c", stubborn, str(sandbox.kubeconfig)])
sys.stdin.read()
"""


@contextmanager
def owner_process(root: Path, extent: str) -> Iterator[subprocess.Popen[bytes]]:
    with subprocess.Popen([sys.executable, "-c", OWNER, extent], stdin=subprocess.PIPE, process_group=0) as owner:
        try:
            assert eventually(lambda: any(c.startswith("tail") for c in processes_mentioning(root).values()), 300)
            yield owner
        finally:
            owner.kill()


@pytest.mark.parametrize(
    ("signum", "extent"),
    [
        pytest.param(signal.SIGKILL, "everything", id="SIGKILL"),
        pytest.param(signal.SIGINT, "etcd only", id="SIGINT"),
        pytest.param(signal.SIGTERM, "etcd only", id="SIGTERM"),
        pytest.param(signal.SIGHUP, "etcd only", id="SIGHUP"),
    ],
)
def test_nothing_outlives_a_signalled_owner(temp_root: Path, signum: int, extent: str) -> None:
    with owner_process(temp_root, extent) as owner:
        os.killpg(owner.pid, signum)  # To the whole group, as a terminal does.
        assert owner.wait(10) == -signum
        assert eventually(lambda: not leftovers(temp_root), 10), leftovers(temp_root)


def test_nothing_outlives_an_owner_that_forgets_to_stop(temp_root: Path) -> None:
    with owner_process(temp_root, "etcd only") as owner:
        owner.communicate(timeout=10)
        assert owner.returncode == 0
        assert eventually(lambda: not leftovers(temp_root), 10), leftovers(temp_root)
