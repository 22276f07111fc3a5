"""`trimtab serve` as a process, with a home, a config file and a folder of manifests of its own."""

import hashlib
import os
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

import yaml
from cryptography.hazmat.primitives.serialization import load_pem_private_key

from tests.support.builders import flatten
from tests.support.harness import TRIMTAB, wait_for
from trimtab.api.kinds import ALL_KINDS
from trimtab.cluster.client import Cluster, path_of
from trimtab.cluster.configuration import load_configuration
from trimtab.sandbox import cache
from trimtab.sandbox.binaries import find_binaries
from trimtab.sandbox.certificates import Authority
from trimtab.sandbox.files import write_private
from trimtab.serve.pki import CA_NAME, Pki

PROCESSES = ("etcd", "kube-apiserver", "kube-controller-manager", "operator", "driver")
_UP = "INFO Serving https://"


def is_alive(pid):
    """A zombie has no command line."""
    return bool(command_line(pid))


def command_line(pid):
    try:
        return Path(f"/proc/{pid}/cmdline").read_text().split("\0")[:-1]
    except OSError:
        return []


class Serve:
    def __init__(self, root, data=None, etcd=None, program=TRIMTAB, **config):
        """`etcd` is a program to put first on PATH. `program` is the command line that runs Trimtab."""
        self._program = program
        self.root, self.data, self.process = root, data or root / "data", None
        self.manifests, self.config_file, self._log = root / "manifests", root / "serve.yaml", root / "serve.log"
        self.manifests.mkdir(parents=True, exist_ok=True)
        self._log.touch()
        find_binaries()  # A download would not end within the time that a start is given.
        self.configure(**config)
        inherited = {name: value for name, value in os.environ.items() if not name.startswith(("XDG_", "KUBECONFIG"))}
        self.env = inherited | {"HOME": str(root / "home"), "XDG_CACHE_HOME": str(cache.cache_directory().parents[1])}
        self.env["XDG_STATE_HOME"] = str(root / "state")  # Only its own commands find it.
        if etcd:
            self.env["PATH"] = f"{etcd.parent}{os.pathsep}{self.env['PATH']}"

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self.process:
            self.process.kill()
            self.process.wait()

    def configure(self, **config):
        self.config_file.write_text(yaml.safe_dump({"manifests": "manifests"} | config))

    def write(self, name, *manifests):
        (self.manifests / name).write_text(yaml.safe_dump_all(flatten(manifests)))

    def launch(self, prefix=()):
        argv = [*prefix, *self._program, "serve", f"--data-dir={self.data}", f"--config={self.config_file}"]
        with self._log.open("ab") as log:
            self.process = subprocess.Popen(argv, env=self.env, stdin=subprocess.DEVNULL, stdout=log, stderr=log)

    def start(self, prefix=()):
        starts = self.starts()
        self.launch(prefix)
        self.wait_for_start(starts)
        return self

    def starts(self):
        return self.log().count(_UP)

    def wait_for_start(self, earlier):
        wait_for(lambda: self.starts() > earlier or self.process.poll() is not None, 90)
        assert self.process.poll() is None, self.log()
        self.api = Cluster(load_configuration(self.data / "kubeconfig", None))

    def refusal(self):
        """What a start that must fail prints."""
        result = self.trimtab("serve", f"--data-dir={self.data}", f"--config={self.config_file}")
        assert (result.returncode, "Traceback" in result.stderr) == (2, False), result.stderr
        return result.stderr

    def stop(self):
        children = self.children()
        self.process.terminate()
        assert self.process.wait(60) == 0, self.log()
        wait_for(lambda: not any(map(is_alive, children.values())))

    def children(self):
        """Their ids, by the names in PROCESSES."""
        found = {}
        for stat in Path("/proc").glob("[0-9]*/stat"):
            with suppress(OSError):
                if int(stat.read_text().rpartition(")")[2].split()[1]) == self.process.pid:
                    words = {Path(word).name for word in command_line(stat.parent.name)}
                    found |= dict.fromkeys(words.intersection(PROCESSES), int(stat.parent.name))
        return found

    def kill(self, *names):
        """SIGKILL for some of PROCESSES, and for "serve"."""
        pids = self.children() | {"serve": self.process.pid}
        for name in names:
            with suppress(ProcessLookupError):
                os.kill(pids[name], signal.SIGKILL)
        if "serve" in names:
            self.process.wait()
        return pids

    def log(self):
        return self._log.read_text()

    def trimtab(self, *args):
        argv = [*self._program, *map(str, args)]
        return subprocess.run(argv, env=self.env, capture_output=True, text=True, timeout=120)

    def items(self, kind, namespace="default"):
        return {body["metadata"]["name"]: body for body in self.api.items(ALL_KINDS[kind], namespace)}

    def create(self, body, namespace="default"):
        return self.api.request("POST", path_of(ALL_KINDS[body["kind"]], namespace), body)

    def leader(self, namespace="default"):
        """The id of the process that the pool's Lease names."""
        lease = self.api.find(f"/apis/coordination.k8s.io/v1/namespaces/{namespace}/leases/trimtab")
        holder = lease and lease["spec"].get("holderIdentity")
        return int(holder.split("_")[-2]) if holder else None


def reissue(serve, lifetime):
    """Give the folder a CA and a serving certificate that end after `lifetime`, with the keys that it has."""
    pki = Pki(serve.data / "pki")
    ca_key, key = (load_pem_private_key(pair.key.read_bytes(), None) for pair in (pki.ca, pki.serving))
    authority = Authority(ca_key, CA_NAME, lifetime)
    write_private(pki.ca.certificate, authority.certificate_pem)
    write_private(pki.serving.certificate, authority.issue("kube-apiserver", key, "127.0.0.1", lifetime))


def contents(folder):
    return {path: hashlib.sha256(path.read_bytes()).digest() for path in folder.rglob("*") if path.is_file()}
