"""Write given statuses to a namespace's workloads, six at a time as the operator does, and then wait to be ended."""

import json
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from trimtab.api.workload import ComputeWorkload
from trimtab.cluster.client import Cluster, path_of
from trimtab.cluster.configuration import load_configuration

KUBECONFIG, NAMESPACE, FILE = sys.argv[1:]
cluster, statuses = Cluster(load_configuration(Path(KUBECONFIG), None)), json.loads(Path(FILE).read_text())


def write(name):
    cluster.merge(f"{path_of(ComputeWorkload, NAMESPACE, name)}/status", {"status": statuses[name]})


with ThreadPoolExecutor(6) as threads:
    list(threads.map(write, statuses))
signal.pause()
