"""The drivers' shared loops, on the real API server, with a scripted platform and only a driver's permissions."""

import json
import threading
from contextlib import closing
from dataclasses import replace

import pytest

from tests.support.builders import manifest, migration, node, report, workload
from tests.support.fake_platform import Platform
from tests.support.harness import wait_for
from tests.support.proxy import Proxy
from tests.support.world import message, reason
from trimtab.api.kinds import KINDS
from trimtab.api.migration import ENDED, Migration
from trimtab.cluster.client import Cluster, path_of
from trimtab.cluster.configuration import load_configuration
from trimtab.cluster.errors import ApiError
from trimtab.drivers import runner
from trimtab.drivers.executor import Executor
from trimtab.drivers.platform import MoveState, NotNowError, PlatformError, RefusedError
from trimtab.drivers.runner import Runner, Settings
from trimtab.drivers.sync import MISSES_TO_DELETE, Sync


class Recording(Cluster):
    def __init__(self, kubeconfig):
        super().__init__(load_configuration(kubeconfig, None))
        self.writes = []

    def request(self, method, path, *args, **options):
        self.writes += [path.split("/", 6)[-1]] if method != "GET" else []
        return super().request(method, path, *args, **options)


class Crash(BaseException):
    pass


def vm(name, on="a", **spec):
    return workload(name, on, used=None, **spec)


@pytest.fixture
def kubeconfig(pool):
    path = pool.driver_kubeconfig("kubevirt")
    wait_for(lambda: Recording(path).may("create", "trimtab.dev", "computenodes", pool.name))
    return path


@pytest.fixture
def api(kubeconfig):
    return Recording(kubeconfig)


@pytest.fixture
def platform():
    return Platform(node("a"), node("b"), vm("v1"), vm("v2"), report("a", (1, 9), v1=(1, 4)), report("b", (1, 1)))


@pytest.fixture
def sync(pool, api, platform):
    """Reads as often as asked, and gives the reasons of the last warnings."""
    loop = Sync(api, pool.name, "test", platform)
    return lambda times=1: [[warning.reason for warning in loop.step(platform.now)] for _ in range(times)][-1]


def names(pool):
    return sorted(f"{model.short_name}/{r.name}" for model in Platform.keeps for r in pool.list(model.kind))


def test_unchanged_inventory_writes_nothing_and_usage_once_for_each_node(pool, api, platform, sync):
    platform.objects.append(vm("v3", cpu=0.5, rebalance=False, nodes={"only": ("a",)}, labels={"tag": ""}))
    assert sync() == []
    api.writes.clear()
    platform.objects[4] = report("a", (2, 9), v2=(1, 4))
    sync()
    assert api.writes == ["usagereports/a", "usagereports/b"]
    assert list(pool.get("UsageReport", "a").entries) == ["v2"]


def test_peoples_settings_survive_changes_and_a_reboot(pool, platform, sync):
    sync()
    platform.objects[0] = node("a", memory=128)
    sync()
    drain = manifest("ComputeNode", "a", {"state": "Draining"}, {"rack": "1"})
    pool.kubectl("apply", "--server-side", "-f", "-", stdin=json.dumps(drain))
    pool.patch("ComputeWorkload", "v1", spec={"rebalance": False, "mobility": "Never"}, metadata={"labels": {"x": "y"}})
    for host in (node("a", 0, 0, availability="Offline"), node("a")):
        platform.objects[:4] = host, node("b"), vm("v1", "b", mobility="DiskCopy"), vm("v2", rebalance=False)
        assert sync() == []
        a, v1 = pool.node("a"), pool.workload("v1")
        assert a.spec.availability == host["spec"].get("availability", "Online")
        assert (a.spec.state, a.metadata.labels["rack"], v1.metadata.labels["x"]) == ("Draining", "1", "y")
        assert (v1.spec.node_name, v1.spec.rebalance, v1.mobility) == ("b", False, "Never")
        assert pool.workload("v2").spec.rebalance is False


def test_applied_objects_are_adopted_and_another_drivers_are_not(pool, platform, sync):
    theirs = vm("v2", "b", labels={"trimtab.dev/driver": "other"})
    pool.apply(node("a", 4, state="Cordoned"), vm("v1", "b"), vm("mine"), theirs, report("a", (1, 1), left=(1, 1)))
    assert sync() == ["KeptByAnother"]
    assert (pool.node("a").spec.capacity.cpu, pool.node("a").spec.state) == (16, "Cordoned")
    assert [pool.workload(name).node_name for name in ("v1", "v2")] == ["a", "b"]
    assert list(pool.get("UsageReport", "a").entries) == ["v1"]
    platform.objects[2:4] = [vm("v3")]
    sync(MISSES_TO_DELETE)
    assert [w.name for w in pool.list("ComputeWorkload")] == ["mine", "v2", "v3"]


def test_only_complete_readings_in_a_row_delete(pool, platform, sync):
    sync()
    everything, objects = names(pool), platform.objects
    for platform.objects in ([], objects[:2], objects[2:]):
        assert sync(MISSES_TO_DELETE) == ["EmptyReply"]
    platform.objects = objects[:3] + objects[4:]
    for platform.settings in ({"complete": False}, {"kept": {("ComputeWorkload", "v2")}}):
        sync(MISSES_TO_DELETE)
    platform.settings = {}
    sync(MISSES_TO_DELETE - 1)
    platform.before["read"] = PlatformError("Unreachable", "down")
    with pytest.raises(PlatformError):
        sync()
    sync(MISSES_TO_DELETE - 1)
    assert names(pool) == everything
    sync()
    assert set(everything) - set(names(pool)) == {"cwl/v2"}


def test_without_usage_its_reports_make_way(pool, api, platform, sync):
    sync()
    loop = Sync(api, pool.name, "test", platform, with_usage=False)
    for _ in range(MISSES_TO_DELETE):
        loop.step(0)
    assert names(pool) == ["cnode/a", "cnode/b", "cwl/v1", "cwl/v2"]


def test_a_refused_object_stops_no_other(pool, platform, sync):
    platform.objects[:0] = vm("odd", mobility="Fast"), vm("typed", lockedBy=[1]), vm("a/b"), vm("")
    assert sync() == ["ObjectRefused"]
    assert names(pool) == ["cnode/a", "cnode/b", "cwl/v1", "cwl/v2", "urep/a", "urep/b"]


def test_a_slow_copy_writes_no_older_sample(pool, api, platform, sync):
    sync()
    faster = Platform(vm("v1", "c"), report("a", (7, 7)))
    platform.objects[2] = vm("v1", "b")
    platform.before["read"] = lambda: Sync(api, pool.name, "test", faster).step(0)
    sync()
    assert (pool.workload("v1").node_name, pool.get("UsageReport", "a").spec.usage.cpu) == ("c", 7)


def admit(pool, name="m", guest="v1"):
    for body in (vm(guest), migration(name, guest, "a", "b")):
        pool.api.request("POST", path_of(KINDS[body["kind"]], pool.name), body)
    set_status(pool, name, phase="Admitted")


def set_status(pool, name, **status):
    pool.api.merge(f"{path_of(Migration, pool.name, name)}/status", {"status": status})


@pytest.fixture
def new_executor(pool, api, platform):
    admit(pool)
    return lambda api=api: Executor(api, pool.name, "test", platform, lambda _: True, clock=lambda: platform.now)


def status(pool):
    return pool.get("Migration", "m").status


def test_success_is_the_workload_seen_on_the_target(pool, platform, new_executor):
    platform.before["reply"] = PlatformError("Unreachable", "no reply")
    new_executor().step()
    for platform.move_state in (
        MoveState("a", True, task="task-1"),
        MoveState("b", busy=True),
        MoveState(None, failure="lost"),
    ):
        executor = new_executor()
        executor.step()
        platform.now += 1000
        warnings = executor.step()
        assert (status(pool).phase, status(pool).execution.task) == ("Running", "task-1")
    assert "until it is clear where v1 is" in warnings[0].message
    platform.move_state = MoveState("b", failure="cleanup failed")
    executor.step()
    assert (status(pool).phase, platform.started) == ("Succeeded", ["m"])


def test_a_crash_after_the_claim_fails_the_move_and_never_starts_it(pool, platform, new_executor):
    platform.before["start"] = Crash()
    with pytest.raises(Crash):
        new_executor().step()
    successor = new_executor()
    for seconds, phase in ((0, "Running"), (119, "Running"), (1, "Failed")):
        platform.now += seconds
        successor.step()
        assert (status(pool).phase, platform.started) == (phase, [])


def test_a_lost_claim_and_a_lost_reply_to_one_start_the_move_once(pool, platform, new_executor, kubeconfig, tmp_path):
    proxy = Proxy(kubeconfig, tmp_path)
    try:
        executor = new_executor(Recording(proxy.kubeconfig))
        proxy.refuse = lambda method, _: method == "PATCH" and 503
        with pytest.raises(ApiError):
            executor.step()
        assert (status(pool).phase, platform.started) == ("Admitted", [])
        proxy.refuse, proxy.lose_reply = lambda *_: False, lambda method, _: method == "PATCH"
        executor.step()
        new_executor().step()
        assert (status(pool).phase, platform.started) == ("Running", ["m"])
    finally:
        proxy.close()


@pytest.mark.parametrize("moment", ["prepare", "start"])
def test_two_copies_start_a_move_once(pool, platform, new_executor, moment):
    platform.before[moment] = new_executor().step
    new_executor().step()
    assert (status(pool).phase, platform.started) == ("Running", ["m"])


def test_not_now_spends_no_attempt_and_a_new_claim_gets_its_full_timeout(pool, platform, new_executor):
    executor, other = new_executor(), new_executor()

    def busy():
        other.step()
        raise NotNowError("a backup runs")

    for platform.before in ({"prepare": NotNowError("a backup runs")}, {"start": busy}):
        assert [warning.message for warning in executor.step()] == ["Migration m waits: a backup runs."]
        assert (status(pool).phase, status(pool).execution, status(pool).start_time) == ("Admitted", None, None)
    platform.now += 1000
    platform.before["start"] = other.step
    assert executor.step() == []
    assert (status(pool).phase, platform.started) == ("Running", ["m"])


def test_moves_that_must_not_start(pool, platform, new_executor):
    executor = new_executor()
    pool.api.merge(path_of(KINDS["ComputeWorkload"], pool.name, "v1"), {"spec": {"lockedBy": "backup"}})
    assert "locked by backup" in executor.step()[0].message
    platform.place = "c"
    executor.step()
    platform.place, platform.before["prepare"] = "a", RefusedError("it has a local disk")
    admit(pool, "refused", "v2")
    executor.step()
    platform.place = "b"
    admit(pool, "there", "v3")
    executor.step()
    assert ([m.phase for m in pool.migrations()], platform.started) == (["Expired", "Failed", "Succeeded"], [])


def test_a_cancelled_move_ends_once_the_platform_has_stopped(pool, platform, new_executor):
    (executor := new_executor()).step()
    pool.api.merge(path_of(Migration, pool.name, "m"), {"spec": {"cancel": True}})
    request = {"type": "CancelRequested", "status": "True", "reason": "Asked", "message": ""}
    set_status(pool, "m", conditions=[request | {"lastTransitionTime": "2026-01-01T00:00:00Z"}])
    executor.step()
    assert (status(pool).phase, platform.cancelled) == ("Running", ["m"])
    platform.move_state = MoveState("a", failure="interrupted")
    executor.step()
    assert (status(pool).phase, status(pool).message) == ("Cancelled", "interrupted")


def test_an_odd_reply_about_one_move_backs_off_and_stops_no_other(pool, platform, new_executor):
    admit(pool, "second", "v2")
    platform.before["locate"], executor = KeyError("s3cret"), new_executor()
    for _ in range(2):
        with pytest.raises(PlatformError, match="Migration m: KeyError") as caught:
            executor.step()
        assert (platform.started, "s3cret" in str(caught.value)) == (["second"], False)
    platform.now += 1
    executor.step()
    assert platform.started == ["second", "m"]


def test_errors_back_off_and_show_in_kubectl(pool, api, platform, monkeypatch, caplog):
    class Clock:
        monotonic = time = staticmethod(lambda: platform.now)

    monkeypatch.setattr(runner, "time", Clock)
    driver, readings = Runner(api, Settings("scripted", "test", pool.name), platform), []
    for second in range(0, 430, 10):
        platform.now, platform.before["read"] = 1e9 + second, PlatformError("Unreachable", "pve1 does not answer")
        driver.step()
        readings += [] if platform.before else [second]
    assert readings == [0, 60, 180, 300, 420]
    assert "test scripted False Unreachable pve1 does not answer" in " ".join(
        pool.kubectl("get", "drivers").stdout.split()
    )
    assert [(event["type"], event["reason"]) for event in pool.events()] == [("Warning", "Unreachable")]
    assert api.writes.count("drivers/test/status") == 1

    platform.now, platform.before["read"] = platform.now + 120, ValueError("s3cret")
    driver.step()
    assert reason(shown := pool.get("Driver", "test")) == "InternalError"
    assert "s3cret" not in message(shown) + caplog.text + json.dumps(pool.events())
    platform.now += 120
    driver.step()
    assert reason(pool.get("Driver", "test")) == "Working"


def test_no_move_is_claimed_once_the_driver_is_told_to_stop(pool, api, platform):
    admit(pool)
    stop, settings = threading.Event(), Settings("scripted", "test", pool.name)
    platform.before["read"] = stop.set
    Runner(api, settings, platform, platform).run(stop)
    Runner(api, replace(settings, moves=False), platform, platform).step()
    Runner(api, replace(settings, name="other"), None, platform).step()
    assert platform.started == []
    Runner(api, settings, platform, platform).step()
    assert platform.started == ["m"]


@pytest.fixture
def idle(pool, platform, kubeconfig, tmp_path):
    """A driver with no move to make, behind a proxy that notes its requests for Migrations."""
    with closing(Proxy(kubeconfig, tmp_path)) as proxy:
        proxy.requests = []
        proxy.refuse = lambda _, path: "/migrations" in path and proxy.requests.append(path)
        settings = Settings("scripted", "test", pool.name, poll=0)
        yield Runner(Recording(proxy.kubeconfig), settings, None, platform, lambda _: True), proxy


def starts(driver, platform):
    wait_for(lambda: driver.step() or platform.started == ["m"])


def test_an_idle_driver_lists_migrations_once_and_wakes_for_a_move(pool, platform, idle):
    driver, proxy = idle
    for phase in (None, "Proposed", *ENDED):
        pool.api.request("POST", path_of(Migration, pool.name), migration(str(phase).lower(), "v9", "a", "b"))
        set_status(pool, str(phase).lower(), phase=phase)
        driver.step()
    wait_for(lambda: len(proxy.requests) > 1)
    assert ["watch=true" in path for path in proxy.requests] == [False, True]
    admit(pool)
    starts(driver, platform)


@pytest.mark.parametrize("fault", ["broken", "silent", "expired", "late"])
def test_a_faulty_watch_loses_no_move(pool, platform, idle, fault, monkeypatch):
    driver, proxy = idle
    admitted = threading.Event()

    def cut(_):
        raise ConnectionError

    if fault == "broken":
        proxy.lose_event = cut
    elif fault == "silent":
        monkeypatch.setattr("trimtab.drivers.executor._WATCH_SECONDS", 1)
        proxy.lose_event = lambda _: True
    elif fault == "expired":
        proxy.refuse = lambda _, path: "watch=true" in path and 410
    else:
        proxy.refuse = lambda _, path: "watch=true" in path and not admitted.wait()
    driver.step()
    admit(pool)
    admitted.set()
    starts(driver, platform)


def test_a_driver_whose_role_lacks_watch_polls(pool, api, platform, idle):
    driver, _ = idle
    path = f"/apis/rbac.authorization.k8s.io/v1/namespaces/{pool.name}/roles/trimtab-driver-kubevirt"
    rules = pool.api.request("GET", path)["rules"]
    pool.api.merge(path, {"rules": [rule | {"verbs": list(set(rule["verbs"]) - {"watch"})} for rule in rules]})
    wait_for(lambda: not api.may("watch", "trimtab.dev", "migrations", pool.name))
    driver.step()
    admit(pool)
    starts(driver, platform)
    assert reason(pool.get("Driver", "test")) == "Working"


@pytest.mark.parametrize("name", ["exec", "kubevirt", "plugin", "proxmox", "simulator"])
def test_each_role_that_moves_may_watch_migrations(pool, name):
    api = Recording(pool.driver_kubeconfig(name))
    wait_for(lambda: api.may("watch", "trimtab.dev", "migrations", pool.name))
