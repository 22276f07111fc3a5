"""Kubernetes with one node: the control plane, containerd and a kubelet. It runs only after isolate.sh."""

import json
import os
import resource
import subprocess

import yaml

from tests.install.cluster import programs
from tests.install.cluster.images import PAUSE, PAUSE_ARCHIVE
from tests.install.tools import stream
from tests.support.harness import wait_for
from trimtab.sandbox.binaries import find_binaries
from trimtab.sandbox.credentials import create_credentials, write_kubeconfig
from trimtab.sandbox.programs import api_server_flags, command_line

ADDRESS = "10.96.0.1"
TIMEOUT_SECONDS = 300

_CONTAINERD = """version = 2
disabled_plugins = ["io.containerd.internal.v1.opt", "io.containerd.snapshotter.v1.aufs"]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{pause}"
restrict_oom_score_adj = true
cni = {{bin_dir = "/usr/lib/cni", conf_dir = "{folder}"}}
"""
_BRIDGE = {"type": "bridge", "isDefaultGateway": True, "ipam": {"type": "host-local", "subnet": "10.244.0.0/24"}}
_KUBELET = {
    "apiVersion": "kubelet.config.k8s.io/v1beta1",
    "kind": "KubeletConfiguration",
    "containerRuntimeEndpoint": "unix:///run/containerd/containerd.sock",
    "cgroupDriver": "cgroupfs",
    "volumePluginDir": "/var/lib/kubelet/volume-plugins",
    "resolvConf": "",
    "makeIPTablesUtilChains": False,
    # It asks for no more than the test has itself, and does not mind a full disk or swap.
    "oomScoreAdj": 0,
    "maxOpenFiles": resource.getrlimit(resource.RLIMIT_NOFILE)[1],
    "failSwapOn": False,
    "imageGCHighThresholdPercent": 100,
    "evictionHard": {"memory.available": "100Mi"},
    # For `kubectl logs` and `kubectl exec`. Nothing outside the network namespace can reach it.
    "authentication": {"anonymous": {"enabled": True}},
    "authorization": {"mode": "AlwaysAllow"},
}


class Node:
    def __init__(self, folder):
        self.folder, self.kubeconfig = folder, folder / "kubeconfig"
        self._binaries, self._daemons = find_binaries(), {}
        self._environment = {"PATH": os.environ["PATH"], "HOME": str(folder), "KUBECONFIG": str(self.kubeconfig)}

    def start(self):
        self._start_containerd()
        self._start_control_plane()
        flags = {"kubeconfig": self.kubeconfig, "node-ip": ADDRESS}
        flags["config"] = self._write("kubelet.yaml", yaml.safe_dump(_KUBELET))
        self.spawn("kubelet", command_line(programs()["kubelet"], flags))
        self.wait_for(lambda: self.kubectl("wait", "node/node", "--for=condition=Ready", check=False).returncode == 0)

    def spawn(self, name, argv, **variables):
        """It ends with the namespaces at the latest."""
        with (self.folder / f"{name}.log").open("w") as log:
            environment = self._environment | variables
            self._daemons[name] = subprocess.Popen(argv, cwd=self.folder, env=environment, stdout=log, stderr=log)

    def stop(self, name):
        daemon = self._daemons.pop(name)
        daemon.kill()
        daemon.wait()

    def run(self, *argv, stdin=None, check=True):
        result = subprocess.run(argv, input=stdin, env=self._environment, capture_output=True, text=True)
        assert not check or result.returncode == 0, result.stdout + result.stderr
        return result

    def kubectl(self, *args, **options):
        return self.run(self._binaries.kubectl, *args, **options)

    def apply(self, *bodies, namespace="default"):
        self.kubectl("apply", "--server-side", "-n", namespace, "-f", "-", stdin=stream(bodies))

    def items(self, namespace, kind):
        listing = json.loads(self.kubectl("get", kind, "-n", namespace, "-o", "json").stdout)
        return {body["metadata"]["name"]: body for body in listing["items"]}

    def restricted_namespace(self, name):
        self.kubectl("create", "namespace", name)
        self.kubectl("label", "namespace", name, "pod-security.kubernetes.io/enforce=restricted")

    def wait_for(self, condition, seconds=TIMEOUT_SECONDS):
        def check():
            for name, daemon in self._daemons.items():
                assert daemon.poll() is None, f"{name} has ended; see {self.folder}/{name}.log"
            return condition()

        return wait_for(check, seconds)

    def _write(self, name, text):
        (self.folder / name).write_text(text)
        return self.folder / name

    def _start_containerd(self):
        (network := self.folder / "cni").mkdir()
        self._write("cni/pods.conflist", json.dumps({"cniVersion": "0.4.0", "name": "pods", "plugins": [_BRIDGE]}))
        config = self._write("containerd.toml", _CONTAINERD.format(pause=PAUSE, folder=network))
        self.spawn("containerd", ["containerd", "--config", config])
        self.wait_for(lambda: self.run("ctr", "version", check=False).returncode == 0)
        for archive in (PAUSE_ARCHIVE, self.folder / "trimtab.tar"):
            self.run("ctr", "--namespace=k8s.io", "images", "import", archive)

    def _start_control_plane(self):
        keys = create_credentials(self.folder / "pki", ADDRESS)
        server = f"https://{ADDRESS}"
        write_kubeconfig(self.kubeconfig, server=server, ca_certificate=keys.ca_certificate, token=keys.admin_token)
        self.spawn("etcd", [self._binaries.etcd, "--data-dir=etcd", "--unsafe-no-fsync"])
        flags = api_server_flags(443, keys.api_server, keys.token_file, keys.service_account_key) | {
            "bind-address": ADDRESS,
            "advertise-address": ADDRESS,
            "etcd-servers": "http://127.0.0.1:2379",
            "kubelet-preferred-address-types": "InternalIP",
        }
        self.spawn("kube-apiserver", command_line(self._binaries.api_server, flags))
        self.wait_for(lambda: self.kubectl("get", "--raw=/readyz", check=False).returncode == 0)
        flags = {"kubeconfig": self.kubeconfig, "leader-elect": "false", "secure-port": 0}
        self.spawn("kube-scheduler", command_line(programs()["kube-scheduler"], flags))
        flags |= {
            "root-ca-file": keys.ca_certificate,
            "service-account-private-key-file": keys.service_account_key,
            "flex-volume-plugin-dir": _KUBELET["volumePluginDir"],
        }
        self.spawn("kube-controller-manager", command_line(self._binaries.controller_manager, flags))
