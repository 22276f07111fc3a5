"""Short ways into a test's namespace, without kubectl."""

from tests.support.builders import flatten
from trimtab.api.kinds import KINDS
from trimtab.cluster.client import path_of


def where(pool):
    return f"--kubeconfig={pool.box.kubeconfig}", f"--namespace={pool.name}"


def create(pool, *manifests, manager="test"):
    for body in flatten(manifests):
        pool.api.apply(path_of(KINDS[body["kind"]], pool.name, body["metadata"]["name"]), body, manager, force=True)


def set_phase(pool, name, phase, **status):
    pool.api.merge(path_of(KINDS["Migration"], pool.name, name) + "/status", {"status": {"phase": phase} | status})
