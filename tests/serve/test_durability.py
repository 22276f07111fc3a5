"""What survives the end of `serve` itself: SIGKILL, SIGTERM, a reboot and an upgrade."""

import itertools
import os
import shutil
import signal
import socket
import subprocess
import threading
from contextlib import contextmanager, suppress
from datetime import timedelta
from pathlib import Path
from subprocess import PIPE
from urllib.parse import urlsplit

import pytest

from tests.serve.harness import PROCESSES, Serve, is_alive, reissue
from tests.support.builders import node
from tests.support.harness import wait_for
from trimtab.api.crds import definition
from trimtab.api.node import ComputeNode
from trimtab.cluster.errors import ApiError
from trimtab.serve.bootstrap import MANAGER


def write_until_it_fails(serve, prefix, acknowledged):
    for number in itertools.count():
        try:
            acknowledged.append(serve.create(node(f"{prefix}-{number}"))["metadata"]["name"])
        except ApiError:
            return


def test_acknowledged_writes_survive_sigkill(tmp_path, fixed_etcd):
    acknowledged = []
    config = {"drivers": [{"platform": "simulator"}], "operator": {"args": ["--lease-seconds=3600"]}}
    with Serve(tmp_path, etcd=fixed_etcd, **config) as serve:
        kubeconfig = (serve.start().data / "kubeconfig").read_bytes()
        for round_, victims in enumerate([(*PROCESSES, "serve"), ("serve",), ("etcd", "serve")]):
            enough = len(acknowledged) + 40
            arguments = [(serve, f"n{round_}-{number}", acknowledged) for number in range(4)]
            writers = [threading.Thread(target=write_until_it_fails, args=each) for each in arguments]
            for writer in writers:
                writer.start()
            wait_for(lambda enough=enough: len(acknowledged) > enough)
            pids = serve.kill(*victims)
            for writer in writers:
                writer.join()
            serve.start()
            assert not any(map(is_alive, pids.values()))
            assert set(acknowledged) <= serve.items("ComputeNode").keys()
            wait_for(lambda: serve.leader() == serve.children()["operator"])
        assert (serve.data / "kubeconfig").read_bytes() == kubeconfig
        assert "can lose" not in serve.log()
        assert "etcd: WARNING" not in serve.log()


def test_a_first_start_can_be_ended_at_any_step(serve):
    steps = [
        lambda: (serve.data / "state.json").exists(),
        lambda: "etcd" in serve.children(),
        lambda: "kube-apiserver" in serve.children(),
    ]
    for step, number in zip(steps * 2, [signal.SIGTERM, signal.SIGKILL] * 3, strict=True):
        serve.launch()
        wait_for(lambda step=step: step() and is_handling(serve.process.pid, signal.SIGTERM))
        children = serve.children()
        serve.process.send_signal(number)
        assert serve.process.wait(60) == (0 if number == signal.SIGTERM else -number)
        wait_for(lambda children=children: not any(map(is_alive, children.values())))

    serve.launch()
    wait_for(lambda: "kube-apiserver" in serve.children())
    serve.kill("etcd")
    serve.wait_for_start(0)
    serve.create(node("a"))
    assert "ERROR" not in serve.log()


def is_handling(pid, number):
    with Path(f"/proc/{pid}/status").open() as status:
        return int(dict(line.split(":\t", 1) for line in status)["SigCgt"], 16) >> (number - 1) & 1


def listen_on(port):
    with suppress(OSError):
        return socket.create_server(("127.0.0.1", port))


def test_after_a_long_time_off_and_an_upgrade(serve):
    """One story, since each start takes seconds."""
    serve.start().create(node("a"))
    older, current = definition(ComputeNode), definition(ComputeNode)
    fields = older["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"]
    fields["dropped"] = fields.pop("availability")
    crd = f"/apis/apiextensions.k8s.io/v1/customresourcedefinitions/{older['metadata']['name']}"
    serve.api.apply(crd, older, MANAGER)
    port = urlsplit(serve.api.configuration.host).port

    # An etcd that hangs does not follow `serve` into death, and the next one must wait for it.
    etcd = serve.children()["etcd"]
    os.kill(etcd, signal.SIGSTOP)
    try:
        serve.kill("serve")
        reissue(serve, timedelta(minutes=-1))
        squatter = wait_for(lambda: listen_on(port))
        serve.launch()
        wait_for(lambda: "Waiting for the processes of an earlier" in serve.log())
        assert serve.children() == {}
    finally:
        os.kill(etcd, signal.SIGCONT)
    with squatter:
        serve.wait_for_start(1)

    assert f"Port {port} is taken" in serve.log()
    assert list(serve.items("ComputeNode")) == ["a"]
    assert serve.api.request("GET", crd)["spec"]["versions"][0]["schema"] == current["spec"]["versions"][0]["schema"]
    serve.stop()


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can mount a small disk")
def test_a_full_disk(tmp_path, fixed_etcd):
    """The disk is mounted in a namespace of its own, which the test sees through /proc."""
    with small_disk(tmp_path / "disk") as (enter, disk), Serve(tmp_path, tmp_path / "disk/data", fixed_etcd) as serve:
        fill(disk / "filler")
        serve.launch(enter)
        assert serve.process.wait(60) == 2
        assert "is full: 0 MiB are free, and etcd needs 192" in serve.log()

        (disk / "filler").unlink()
        serve.launch(enter)
        wait_for(serve.starts)
        shutil.copytree(disk / "data/pki", serve.data / "pki")
        shutil.copy(disk / "data/kubeconfig", serve.data)
        serve.wait_for_start(0)
        fill(disk / "filler")
        acknowledged = []
        write_until_it_fails(serve, "n", acknowledged)
        wait_for(lambda: "delete nothing in" in serve.log().partition("Serving")[2] and "Retrying in" in serve.log())

        (disk / "filler").unlink()
        serve.wait_for_start(1)
        assert acknowledged
        assert set(acknowledged) <= serve.items("ComputeNode").keys()
        serve.stop()


@contextmanager
def small_disk(path):
    path.mkdir()
    script = 'mount -t tmpfs -o size=256m tmpfs "$0" && echo && read _'
    with subprocess.Popen(["unshare", "--mount", "sh", "-c", script, path], stdin=PIPE, stdout=PIPE) as holder:
        if not holder.stdout.readline():
            pytest.skip("this machine allows no mount namespace")
        yield ["nsenter", f"--mount=/proc/{holder.pid}/ns/mnt"], Path(f"/proc/{holder.pid}/root{path}")


def fill(path):
    with path.open("wb", buffering=0) as stream, suppress(OSError):
        while True:
            stream.write(bytes(1 << 20))
