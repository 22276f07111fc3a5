"""The five hosts through a whole maintenance, with a reboot of each. `PatchNight` judges it."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from tests.drivers.proxmox.cluster import GIB
from tests.drivers.proxmox.five_hosts import five_hosts
from tests.drivers.proxmox.patch_night import MIGRATIONS, OVERCOMMIT, PatchNight
from tests.drivers.proxmox.server import Server
from tests.support.builders import maintenance, policy, resource
from tests.support.harness import TRIMTAB, wait_for
from tests.support.world import World, message
from trimtab.drivers.proxmox.ha import HighAvailability
from trimtab.drivers.proxmox.inventory import ClusterState, describe
from trimtab.drivers.proxmox.listing import read_listing
from trimtab.model.pool import Pool
from trimtab.views.requests import preview_tour

KIND = "RollingMaintenance"
AT_ONCE = {"maxConcurrent": 20, "maxConcurrentPerSource": 20, "maxConcurrentPerTarget": 20}


@pytest.fixture
def server(version, tmp_path):
    with closing(Server(five_hosts(version), tmp_path)) as server:
        yield server
    assert server.violations == []


@pytest.fixture
def night(server):
    return PatchNight(server)


def previewed(objects, body, now):
    return [move.workload for move in preview_tour(Pool("default", objects), resource(body), now).moves]


def store_reading(world, pve):
    """As the driver would."""
    listing = read_listing(pve.get_cluster_resources("pve1"))
    ha = HighAvailability(pve.get_cluster_ha_resources("pve1"), pve.rules, [], {}, has_rules=True)
    state = ClusterState(listing, ha, caches={name: int(host.cache * GIB) for name, host in pve.hosts.items()})
    for found in describe(state, {}, world.now).found:
        old, body = world.objects.get(found.key), found.manifest()
        body["spec"] |= {key: value for key, value in old.spec.to_json().items() if key in found.unsure} if old else {}
        world.apply(body)


@pytest.mark.parametrize("returning", [False, True], ids=["few moves", "returning"])
def test_with_samples_that_take_minutes_to_settle(night, pve, returning):
    world = World(policy(overcommit=OVERCOMMIT, migrations=MIGRATIONS | AT_ONCE, mode="Recommend"))

    def two_minutes():
        for move in (moves := world.migrations("Admitted")):
            vmid = int(move.spec.workload[3:])
            pve.post_nodes_qemu_migrate("pve1", move.source, vmid, move.target, online=1, restart=1)
            world.set_phase(move, "Running")
        world.tick(110 if moves else 0)
        night.finish_moves()
        for move in moves:
            world.set_phase(move, "Succeeded")
        world.now += 0 if moves else 110
        store_reading(world, pve)
        return world.tick(10).objects.get((KIND, "tour"))

    two_minutes()
    body = maintenance(returnWorkloads=returning, approved=True, minReadySeconds=30)
    preview, deadline = previewed(world.objects.values(), body, world.now), world.now + 4 * 3600
    world.apply(body)
    while not (tour := two_minutes()).ended:
        assert (tour.status.phase, world.now < deadline) == ("Running", True), message(tour)
        for name in tour.status.ready_nodes:
            night.switch_off(name)
            world.edit(KIND, "tour", done=night.rebooted.copy())
            assert two_minutes().status.nodes_in("ComingBack") == [name]
            night.switch_on(name)
    night.judge(preview, returning)


@pytest.fixture
def live(pool, server, night):
    """The driver talks to pve1 or pve2, so it loses the host that it asks, too."""
    pool.apply(policy({"settleSeconds": 1}, OVERCOMMIT, migrations=MIGRATIONS | AT_ONCE, mode="Recommend"))
    pool.start_driver("proxmox", *server.options, "--interval=0.5", "--poll=0.1")
    wait_for(lambda: len(pool.list("UsageReport")) == 5)
    pool.start_operator()
    return pool


def come_back(pool, night):
    """A host stays off until the operator has been told that its work is done, and knows that it is Offline."""
    for name in (name for name, host in night.pve.hosts.items() if host.status == "offline"):
        [tour] = pool.list(KIND)
        if tour.status.nodes_in("ComingBack") == [name] and pool.node(name).spec.availability == "Offline":
            night.switch_on(name)


@pytest.mark.slow
def test_with_kubectl_alone(live, night, trimtab):
    def wait(condition):
        with ThreadPoolExecutor() as background:
            kubectl = background.submit(live.kubectl, "wait", "rmaint/tour", f"--for={condition}", "--timeout=2m")
            wait_for(lambda: night.finish_moves() or come_back(live, night) or kubectl.done(), 150)
        kubectl.result()

    where = f"--kubeconfig={live.box.kubeconfig}", f"--namespace={live.name}"
    steps = json.loads(trimtab.run("maintain", "--all", "--dry-run", "-ojson", *where).stdout)["steps"]
    live.apply(maintenance(approved=True, minReadySeconds=1))
    for _ in night.pve.hosts:
        wait("condition=ReadyForWork")
        name = live.kubectl("get", "rmaint/tour", "-ojsonpath={.status.readyNodes[*]}").stdout
        night.switch_off(name)
        live.patch(KIND, "tour", spec={"done": night.rebooted})
    wait("condition=Ready")
    night.judge([move["workload"] for step in steps for move in step["migrations"]], returning=False)


@pytest.mark.slow  # tests/lab and tests/cli run this command too, and the first test here brings all back home.
def test_with_one_command_and_all_back_home(live, night, trimtab, tmp_path):
    words = ["maintain", "--all", "--return", f"--kubeconfig={live.box.kubeconfig}", f"--namespace={live.name}"]
    steps = json.loads(trimtab.run(*words, "--dry-run", "-ojson").stdout)["steps"]
    # As `ssh HOST reboot`, it ends when the host goes down.
    reboot = ["sh", "-c", 'touch "$0"; while [ -e "$0" ]; do sleep 0.05; done', f"{tmp_path}/{{node}}.reboot"]
    command = live.box.spawn(f"{live.name}maintain", [*TRIMTAB, *words, "--yes", "--min-ready=1s", "--", *reboot])

    def has_ended():
        night.finish_moves()
        for request in tmp_path.glob("*.reboot"):
            night.switch_off(request.stem)
            request.unlink()
        come_back(live, night)
        return command.poll() is not None

    try:
        wait_for(has_ended, 300)
    finally:
        command.kill()
        print(live.log("maintain"))
    assert command.returncode == 0
    night.judge([move["workload"] for step in steps for move in step["migrations"]], returning=True)
