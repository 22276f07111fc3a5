import pytest

from tests.drivers.proxmox.cluster import Cluster, Guest, Host
from tests.drivers.proxmox.server import Server
from trimtab.drivers.proxmox.api import Api

BOTH_VERSIONS = pytest.mark.parametrize("version", ["8.4", "9.1"])


@pytest.fixture
def version():
    return "9.1"


@pytest.fixture
def server(version, tmp_path):
    """Three empty hosts, a, b and c. The first two can be spoken to."""
    server = Server(Cluster(version, {name: Host() for name in "abc"}, {}), tmp_path)
    yield server
    server.close()
    assert server.violations == []


@pytest.fixture
def pve(server):
    return server.cluster


def api_of(server):
    return Api(server.addresses, server.token_file, server.ca_file)


def make_ordinary(pve):
    """Memory promised to 130% on average, a quarter of each host in ZFS's cache, and replicated local disks."""
    pve.storages["zfs"] = ("zfspool", 0, None)
    for name in "abc":
        pve.hosts[name] = Host(32, 256, cache=64, merged=0.1)
    for vmid, node in enumerate("a" * 25 + "b" * 21 + "c" * 16, 100):
        pve.guests[vmid] = Guest(node, 16, 8, 4, {"a": 1, "b": 0.5, "c": 0.2}[node], disks=[f"zfs:vm-{vmid}-disk-0"])
        pve.replicas[vmid] = [[other for other in "abc" if other != node][vmid % 2]]
    for vmid in (100, 101):
        pve.guests[vmid].lock = "backup"
