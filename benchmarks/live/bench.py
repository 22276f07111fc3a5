"""A sandbox, and what the live benchmarks do with it."""

import json
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import psutil
import urllib3

from trimtab.api.crds import render_stream
from trimtab.api.kinds import KINDS
from trimtab.cluster.client import Cluster, path_of
from trimtab.cluster.configuration import load_configuration
from trimtab.sandbox import Sandbox

_METADATA_ONLY = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1"


class Bench:
    def __init__(self, box):
        self.box, self.api = box, Cluster(load_configuration(box.kubeconfig, None))

    def namespace(self, name):
        self.api.request("POST", "/api/v1/namespaces", {"metadata": {"name": name}})
        return name

    def create(self, namespace, manifests):
        self.each(lambda body: self.api.request("POST", path_of(KINDS[body["kind"]], namespace), body), manifests)

    def each(self, request, items):
        with ThreadPoolExecutor(4) as threads:
            list(threads.map(request, items))

    @contextmanager
    def placements(self, path, field):
        """Yield the names of the objects that get `field` from now on, as a watch shows them. Listing would cost the
        server more than the writes do."""
        version = self.api.request("GET", path, None, [("limit", 1)])["metadata"]["resourceVersion"]
        configuration = self.api.configuration
        stream = urllib3.PoolManager(ca_certs=configuration.ssl_ca_cert).request(
            "GET",
            f"{configuration.host}{path}?watch=true&resourceVersion={version}&fieldSelector={field}!%3D",
            headers={"Authorization": configuration.auth_settings()["BearerToken"]["value"], "Accept": _METADATA_ONLY},
            preload_content=False,
        )
        try:
            yield (event["object"]["metadata"]["name"] for event in map(json.loads, stream) if event["type"] == "ADDED")
        finally:
            stream.close()

    def holder(self, namespace):
        """The id of the process that leads a pool."""
        leases = self.api.request("GET", f"/apis/coordination.k8s.io/v1/namespaces/{namespace}/leases")["items"]
        holder = leases[0]["spec"].get("holderIdentity") if leases else None
        return int(holder.split("_")[-2]) if holder else None

    @contextmanager
    def running(self, name, *argv):
        process = self.box.spawn(name, [str(word) for word in argv])
        try:
            yield psutil.Process(process.pid)
        finally:
            process.terminate()
            process.wait()

    def operator(self, *options, name="operator"):
        return self.running(name, sys.executable, "-m", "trimtab", "operator", *options)


@contextmanager
def bench():
    with Sandbox() as box:
        box.install_crds(render_stream())
        yield Bench(box)


def until(condition, pause=0.05, patience=900):
    """Return the seconds that it took."""
    started = time.perf_counter()
    while not condition():
        assert time.perf_counter() < started + patience, "waited in vain"
        time.sleep(pause)
    return time.perf_counter() - started


def cpu_seconds(process):
    return sum(process.cpu_times()[:2])


def mebibytes(process):
    return process.memory_info().rss / 2**20
