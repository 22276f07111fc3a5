"""One `serve` with a simulated pool, as its user meets it. Crashes of `serve` itself are in test_durability.py."""

import json
import socket
import ssl
import subprocess
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from cryptography import x509

from tests.serve.harness import PROCESSES, Serve, reissue
from tests.support.builders import cloud_host, node, policy, several, vm, volume, workload
from tests.support.harness import wait_for
from trimtab.api.crds import render_stream
from trimtab.cluster.client import Cluster
from trimtab.cluster.configuration import load_configuration
from trimtab.cluster.errors import ApiError
from trimtab.sandbox import Sandbox

DRIVERS = [
    {"platform": "simulator", "args": ["--interval", 1, "--poll=0.2", "--seconds-per-gib=0", "--failure-percent=0"]},
]


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    root = tmp_path_factory.mktemp("serve")
    # Longer than a socket's path may be, and with what shells and systemd take for syntax.
    data = root / f"Größe $HOME 100% {'x' * 110}"
    # No test could wait out this Lease.
    config = {"drivers": DRIVERS, "operator": {"args": ["--lease-seconds=3600"]}, "backups": {"intervalSeconds": 1}}
    with Serve(root, data, **config) as serve:
        serve.write("pool.yaml", node("a"), node("b"), several("w", 6, "a", 8))
        yield serve.start()
        serve.stop()
        assert "Traceback" not in serve.log()


def test_it_is_private(running):
    wait_for(lambda: running.leader() and (running.data / "backups" / "latest.json").exists())
    paths = [running.data, *(path for path in running.data.rglob("*") if not path.is_symlink())]
    assert [path for path in paths if path.exists() and path.stat().st_mode & 0o077] == []

    sockets = set()
    for pid in (running.process.pid, *running.children().values()):
        for link in Path(f"/proc/{pid}/fd").iterdir():
            with suppress(FileNotFoundError):
                sockets.add(str(link.readlink()))
    rows = [line.split() for table in Path("/proc/net").glob("tcp*") for line in table.read_text().splitlines()[1:]]
    listening = [row[1] for row in rows if row[3] == "0A" and f"socket:[{row[9]}]" in sockets]
    assert listening == [f"0100007F:{urlsplit(running.api.configuration.host).port:04X}"]


def test_a_second_serve_is_refused(running):
    children = running.children()
    assert "another `trimtab serve` runs on" in running.refusal()
    assert running.children() == children


def test_other_commands_and_kubectl_find_it(running):
    assert "2 nodes, 6 workloads" in running.trimtab("status").stdout
    argv = [running.data / "bin" / "kubectl", f"--kubeconfig={running.data / 'kubeconfig'}", "get", "computenodes"]
    assert subprocess.check_output([*argv, "-o=name"], env=running.env, text=True).count("computenode") == 2


def test_a_file_in_the_folder_makes_it_balance(running):
    running.write("policy.yaml", policy())
    wait_for(lambda: sum(w["status"].get("nodeName") == "b" for w in running.items("ComputeWorkload").values()) >= 2)


@pytest.mark.parametrize("name", PROCESSES)
def test_a_process_that_dies_is_started_again(running, name):
    starts, before = running.starts(), running.kill(name)
    wait_for(lambda: (now := running.children()).keys() == set(PROCESSES) and now[name] != before[name])
    if name == "etcd":
        running.wait_for_start(starts)
    else:
        assert {other for other, pid in running.children().items() if pid != before[other]} == {name}
    wait_for(lambda: name != "kube-apiserver" or "kube-apiserver is ready again" in running.log())
    wait_for(lambda: is_led(running))
    running.create(workload(f"after-{name}", memory=1))
    wait_for(lambda: running.items("ComputeWorkload")[f"after-{name}"]["status"].get("nodeName"))


def is_led(serve):
    with suppress(ApiError):
        return serve.leader() == serve.children()["operator"]


def test_certificates_are_renewed_while_it_runs(running):
    kubeconfig, starts = (running.data / "kubeconfig").read_bytes(), running.starts()
    trusts_the_old_ca = ssl.create_default_context(cafile=running.data / "pki" / "ca.crt")
    reissue(running, timedelta(days=30))
    running.wait_for_start(starts)
    address = ("127.0.0.1", urlsplit(running.api.configuration.host).port)
    with trusts_the_old_ca.wrap_socket(socket.create_connection(address), server_hostname="localhost") as connection:
        served = x509.load_der_x509_certificate(connection.getpeercert(binary_form=True))
    assert served.not_valid_after_utc > datetime.now(UTC) + timedelta(days=360)
    assert (running.data / "kubeconfig").read_bytes() == kubeconfig
    wait_for(lambda: is_led(running))


def test_a_backup_restores_into_a_cluster_and_into_a_new_folder(running, serve):
    guest = vm("db", volumes=[volume("root", 10, encrypted=True)])
    guest["metadata"]["annotations"] = {"note": "Größe 😀 \x7f\x85\u2028\ufffe"}
    pool = [cloud_host("host"), guest]
    running.write("cloud.yaml", [body | {"metadata": body["metadata"] | {"namespace": "cloud"}} for body in pool])
    backup = serve.root / "backup.json"

    def has_the_key():
        backup.write_bytes((running.data / "backups" / "latest.json").read_bytes())
        items = json.loads(backup.read_bytes())["items"]
        return any(body.get("status", {}).get("volumeKeys") for body in items)

    def state(api):
        [db] = api.request("GET", "/apis/trimtab.dev/v1alpha1/namespaces/cloud/computeworkloads")["items"]
        [key] = api.request("GET", "/api/v1/namespaces/cloud/secrets")["items"]
        return db["metadata"]["annotations"]["note"], db["status"]["allocation"], key["data"]

    wait_for(has_the_key)
    serve.configure(manifests=None)
    with Sandbox() as box:
        serve.launch()
        box.install_crds(render_stream())
        serve.wait_for_start(0)
        for kubeconfig in (box.kubeconfig, serve.data / "kubeconfig"):
            result = serve.trimtab("restore", "-f", backup, "--kubeconfig", kubeconfig)
            assert (result.returncode, result.stdout.count("Restored")) == (0, 2), result.stderr
            assert state(Cluster(load_configuration(kubeconfig, None))) == state(running.api)
