"""Metrics, probes, logs and alert rules, without a cluster. tests/monitoring/test_processes.py has the processes."""

import json
import logging
import re
import sys

import pytest
import requests
import yaml
from click.testing import CliRunner
from prometheus_client import generate_latest

from tests.support.builders import (
    NOW,
    draining,
    fixed,
    maintenance,
    migration,
    node,
    policy,
    pool_of,
    resource,
    workload,
)
from tests.support.promtool import promtool
from tests.support.shared import ROOT
from trimtab.cli.common.service import AddressType
from trimtab.cli.main import main
from trimtab.controller.metrics import FAMILIES, NODE_FAMILIES, PoolMetrics
from trimtab.controller.notifications.notifier import Notifier
from trimtab.controller.notifications.receivers import parse_receivers
from trimtab.controller.pool_meter import PoolMeter
from trimtab.drivers.metrics import DriverMeter
from trimtab.monitoring.logs import JsonFormatter
from trimtab.monitoring.monitor import Monitor, Pulse
from trimtab.monitoring.server import Server
from trimtab.reconcile.reconciler import Reconciler

ALERTS = ROOT / "manifests" / "monitoring" / "alerts.yaml"
RULES = {rule["alert"]: rule for rule in yaml.safe_load(ALERTS.read_text())["groups"][0]["rules"]}
MANUAL = (ROOT / "docs/reference/metrics.md").read_text()


class Metered:
    def __init__(self, *manifests, per_node=False):
        self.leads, self.pool, self.monitor = True, pool_of(*manifests), Monitor("operator")
        self.meter, metrics = PoolMeter("p", lambda: self.leads), PoolMetrics(per_node)
        metrics.meters["p"] = self.meter
        self.monitor.registry.register(metrics)
        for each in map(resource, manifests):
            self.meter.note(each.key, each)
        self._reconciler = Reconciler(self.pool)
        for write in self._reconciler.decide(NOW):
            self.meter.note(write.resource.key, write.resource)

    def __call__(self, name, **labels):
        request = self._reconciler.plan_request(NOW)
        self.meter.note_search(self.pool, request, request.run(), 0.2)
        return self.monitor.registry.get_sample_value(f"trimtab_{name}", {"pool": "p"} | labels)

    def series(self):
        return re.findall(r'^(\w+)\{.*pool="p"', generate_latest(self.monitor.registry).decode(), re.MULTILINE)


def test_the_figures_of_a_pool():
    value = Metered(
        policy(mode="Paused"),
        node("a", used=(8, 48)),
        draining("b", 16, 32, used=(2, 8)),
        node("old", used=(1, 1, NOW - 9999)),
        node("off", availability="Offline", state="Cordoned"),
        fixed("a", 48),
        workload("stranded", "off"),
        workload("huge", memory=500),
    )
    states = {
        state: value("nodes", state=state) for state in ("Active", "Draining", "StaleUsage", "Offline", "Cordoned")
    }
    assert states == {"Active": 1, "Draining": 1, "StaleUsage": 1, "Offline": 1, "Cordoned": 0}
    assert (value("pool_capacity_cpu_cores"), value("pool_capacity_memory_bytes")) == (32, 96 << 30)
    assert value("pool_utilisation_ratio", resource="memory") == pytest.approx(56 / 96)
    assert value("node_utilisation_min_ratio", resource="cpu") == 2 / 16
    assert value("node_utilisation_max_ratio", resource="memory") == 48 / 64
    assert (value("workloads"), value("nodes_without_headroom") > 0) == (3, True)
    assert value("workloads_pending", reason="InsufficientMemory") == 1
    assert value("workloads_unready", reason="NodeOffline") == 1
    assert value("workloads_blocked", reason=value.pool.workloads["fixed-a"].status.condition("Movable").reason) == 1
    value.meter.note(("ComputeWorkload", "huge"), None)
    assert value("workloads_pending", reason="InsufficientMemory") == 0


def test_the_figures_of_each_node():
    manifests = [
        policy(mode="Paused", overloadPercent=70),
        node("a", used=(8, 48)),
        draining("b", 16, 32, used=(2, 8)),
        node("guessed"),
        node("old", used=(1, 1, NOW - 9999)),
        node("off", availability="Offline"),
        fixed("a", 48),
        workload("unmeasured", "guessed", 32, cpu=16, used=None),
    ]
    value, names = Metered(*manifests, per_node=True), ("a", "b", "guessed", "old", "off")

    def of_each(metric, **labels):
        return [value(f"node_{metric}", node=name, **labels) for name in names]

    assert of_each("utilisation_ratio", resource="cpu") == [8 / 16, 2 / 16, 1, None, None]
    assert of_each("utilisation_ratio", resource="memory") == [48 / 64, 8 / 32, 32 / 64, None, None]
    assert of_each("requested_ratio", resource="cpu") == [2 / 16, 0, 1, 0, 0]
    assert of_each("overloaded") == [1, 0, 0, None, None]
    assert (of_each("workloads"), of_each("without_headroom")) == ([1, 0, 1, 0, 0], [1, 0, 1, 0, 0])
    assert of_each("state", state="Active") == [1, None, 1, None, None]
    assert (value("node_state", node="old", state="StaleUsage"), value.series().count("trimtab_node_state")) == (1, 5)

    value.pool.put(resource(policy(mode="Paused", overloadPercent=75)))
    value.pool.remove(("ComputeNode", "b"))
    assert of_each("overloaded") == [0, None, 0, None, None]
    assert 'node="b"' not in generate_latest(value.monitor.registry).decode()
    value.leads = False
    assert value.series() == ["trimtab_pool_leader"]
    assert Metered(*manifests)("node_workloads", node="a") is None
    assert Metered(policy(), per_node=True)("nodes", state="Active") == 0


def test_a_node_that_is_down_for_its_maintenance_is_no_trouble():
    status = {"phase": "Running", "startTime": "2026-01-01T00:00:00Z", "nodes": [{"name": "a", "phase": "ComingBack"}]}
    down = [node(name, availability="Offline") for name in "ab"]
    value = Metered(*down, workload("left", "a"), workload("stranded", "b"), maintenance() | {"status": status})
    assert [value("nodes", state=state) for state in ("RollingMaintenance", "Offline")] == [1, 1]
    assert value("workloads_unready", reason="NodeOffline") == 1
    assert [value("maintenances", phase=phase) for phase in ("Running", "Stopped")] == [1, 0]
    assert (value("pool_in_maintenance"), Metered(node("a"))("pool_in_maintenance")) == (1, 0)


def test_an_end_is_counted_once_and_only_by_the_leader_that_records_it():
    value = Metered(node("a"))

    def see(name, phase, recorded=False):
        body = migration(name, "w", "a", "b", phase)
        mark = {"type": "Recorded", "status": "True", "reason": "Recorded", "message": ""}
        body["status"]["conditions"] = [mark | {"lastTransitionTime": "2026-01-01T00:00:00Z"}] * recorded
        value.meter.note(("Migration", name), resource(body))

    see("from-before-the-start", "Failed", recorded=True)
    value.leads = False
    see("under-another-leader", "Running")
    see("under-another-leader", "Failed", recorded=True)
    see("between-leaders", "Failed")
    value.leads = True
    see("own", "Running")
    assert value("migrations", phase="Running", reason="Manual") == 1
    assert value("migrations_ended_total", phase="Failed", reason="Manual") == 0
    for name in ("own", "own", "between-leaders"):
        see(name, "Failed", recorded=True)
    assert value("migrations", phase="Running", reason="Manual") == 0
    assert value("migrations_ended_total", phase="Failed", reason="Manual") == 2


def test_a_standby_shows_only_that_it_stands_by_and_an_empty_pool_nothing():
    value = Metered(node("a"))
    assert value("search_duration_seconds_sum") == 0.2
    value.leads = False
    assert (value("pool_leader"), value.series()) == (0, ["trimtab_pool_leader"])
    value.leads = True
    value.meter.note(("ComputeNode", "a"), None)
    assert value.series() == []


@pytest.mark.live
def test_the_manual_lists_every_metric_and_promtool_likes_them():
    value = Metered(node("a"), per_node=True)
    value("workloads")
    Notifier(parse_receivers("json://127.0.0.1/unused"), value.monitor.registry)
    DriverMeter(value.monitor, "p", "simulator").note_round("read", False)
    Server(value.monitor, "127.0.0.1", 0).close()  # It turns the client's `_created` series off.
    text = generate_latest(value.monitor.registry).decode()
    names = set(re.findall(r"^# TYPE (trimtab_\w+)", text, re.MULTILINE))
    assert set(re.findall(r"^\| `(trimtab_\w+)`", MANUAL, re.MULTILINE)) == names
    assert set(re.findall(r"trimtab_\w+", ALERTS.read_text())) <= names
    labels = set(re.findall(r'(\w+)="', "".join(re.findall(r"^trimtab_.*", text, re.MULTILINE))))
    assert labels == {
        *("component", "version", "pool", "node", "driver", "task", "resource", "state", "phase", "reason", "le"),
        *("receiver", "result"),
    }
    promtool("check", "metrics", input=text)


def test_each_metric_has_the_labels_that_it_declares():
    value = Metered(node("a"), workload("w", "a"), workload("huge", memory=500), per_node=True)
    value("workloads")
    for metric in value.monitor.registry.collect():
        name = metric.name.removeprefix("trimtab_")
        if family := (FAMILIES | NODE_FAMILIES).get(name):
            declared = {"pool", *family.labels, *["node"] * (name in NODE_FAMILIES)}
            assert all(sample.labels.keys() - {"le"} == declared for sample in metric.samples), name


def test_probes():
    monitor, now = Monitor("operator"), [0]
    pulse = monitor.pulses["the loop"] = Pulse(60, lambda: now[0])
    server = Server(monitor, "127.0.0.1", 0)

    def ask(*paths):
        return [requests.get(f"http://{server.address}/{path}", timeout=30).status_code for path in paths]

    try:
        assert ask("healthz", "readyz", "metrics", "other") == [200, 503, 200, 404]
        monitor.ready = True
        pulse.beat()
        now[0] = 60
        assert ask("healthz", "readyz?verbose") == [200, 200]
        now[0] = 61
        assert ask("healthz", "readyz", "metrics") == [503, 200, 200]
        pulse.rest()
        assert ask("healthz") == [200]
    finally:
        server.close()


@pytest.mark.parametrize(("text", "address"), [(":8080", ("", 8080)), ("[::1]:1", ("::1", 1)), ("a.b:0", ("a.b", 0))])
def test_addresses(text, address):
    assert AddressType().convert(text, None, None) == address


@pytest.mark.parametrize("text", ["8080", "", ":65536", "::1:80", "http://a:80", "a..b:80", f"{'a' * 64}:80", ":http"])
def test_what_is_no_address(text):
    result = CliRunner().invoke(main, ["operator", "--kubeconfig", "absent", "--listen", text])
    assert (result.exit_code, "is not an address such as :8080" in result.stderr) == (2, True)


def test_a_json_entry_is_one_line_whatever_it_quotes():
    try:
        raise ValueError("odd")
    except ValueError:
        record = logging.LogRecord("trimtab.x", logging.ERROR, "", 0, "%s", ('a\n"b\x1b',), sys.exc_info())
    record.created = 1.5
    [line] = JsonFormatter().format(record).splitlines()
    entry = json.loads(line)
    assert entry.pop("exception").endswith("ValueError: odd")
    assert entry == {
        "time": "1970-01-01T00:00:01.500Z",
        "level": "error",
        "logger": "trimtab.x",
        "message": 'a\n"b\x1b',
    }


# A leader with a standby, and a driver, while all is well. Values are in promtool's notation, one for each minute.
WELL = {
    'build_info{component="operator"}': "1x400",
    'pool_leader{pool="p",instance="leader"}': "1x400",
    'pool_leader{pool="p",instance="standby"}': "0x400",
    'pool_last_search_timestamp_seconds{pool="p"}': "0+60x400",
    'pass_failures_total{pool="p"}': "7x400",
    'api_requests_total{instance="i",method="GET",code="200"}': "0+50x400",
    'api_requests_total{instance="i",method="PUT",code="200"}': "0+50x400",
    'api_errors_total{instance="i"}': "0+9x400",
    'workloads_pending{pool="p",reason="NoNodes"}': "1x13 0x400",
    'workloads_unready{pool="p",reason="NodeOffline"}': "0x400",
    'workloads_unready{pool="p",reason="InvalidSpec"}': "1x400",
    'nodes{pool="p",state="StaleUsage"}': "0x400",
    'nodes{pool="p",state="Active"}': "3x400",
    'nodes{pool="single",state="Active"}': "1x400",
    'nodes_without_headroom{pool="p"}': "0x400",
    'nodes_without_headroom{pool="single"}': "1x400",
    'node_overloaded{pool="p",node="a"}': "1x13 0x400",
    'node_state{pool="p",node="a",state="Active"}': "1x400",
    'node_overloaded{pool="patched",node="a"}': "1x400",
    'node_state{pool="patched",node="a",state="RollingMaintenance"}': "1x400",
    'notifications_total{receiver="1",result="failed"}': "0x10 1x400",
    'notifications_total{receiver="1",result="sent"}': "0+1x400",
    'rules_violated{pool="p"}': "0x400",
    'pool_balanced{pool="p"}': "1x400",
    'pool_halted{pool="p"}': "0x400",
    'pool_in_maintenance{pool="p"}': "0x400",
    'pool_in_maintenance{pool="patched"}': "1x400",
    'pool_balanced{pool="patched"}': "0x400",
    'nodes{pool="patched",state="Active"}': "3x400",
    'nodes_without_headroom{pool="patched"}': "1x400",
    'maintenances{pool="patched",phase="Running"}': "1x400",
    'maintenances{pool="p",phase="Stopped"}': "0x400",
    'migrations_ended_total{pool="p",phase="Failed"}': "0x10 1x400",
    'migrations_ended_total{pool="p",phase="Succeeded"}': "0+1x400",
    'driver_failing{pool="p",driver="d",task="read"}': "0x400",
}
# The series that goes wrong, its values, and the minute in which the alert begins to fire.
ILL = {
    "OperatorAbsent": ('build_info{component="operator"}', "1 stale", 6),
    "PoolWithoutLeader": ('pool_leader{pool="p",instance="leader"}', "1 stale", 3),
    "PoolNotSearched": ('pool_last_search_timestamp_seconds{pool="p"}', "0x400", 7),
    "PassesFail": ('pass_failures_total{pool="p"}', "0 0 1x400", 2),
    "ApiErrors": ('api_errors_total{instance="i"}', "0+20x400", 11),
    "WorkloadsPending": ('workloads_pending{pool="p",reason="NoNodes"}', "1x400", 15),
    "WorkloadsStranded": ('workloads_unready{pool="p",reason="NodeOffline"}', "1x400", 10),
    "NodesStale": ('nodes{pool="p",state="StaleUsage"}', "1x400", 10),
    "NodeOverloaded": ('node_overloaded{pool="p",node="a"}', "1x400", 15),
    "NoHeadroom": ('nodes_without_headroom{pool="p"}', "1x400", 30),
    "RulesViolated": ('rules_violated{pool="p"}', "1x400", 60),
    "PoolUnbalanced": ('pool_balanced{pool="p"}', "0x400", 360),
    "MigrationsFail": ('migrations_ended_total{pool="p",phase="Failed"}', "0x9 3x400", 10),
    "PoolHalted": ('pool_halted{pool="p"}', "1x400", 1),
    "MaintenanceStalled": ('maintenances{pool="p",phase="Stopped"}', "1x400", 5),
    "NotificationsFail": ('notifications_total{receiver="1",result="failed"}', "0x9 3x400", 10),
    "DriverFails": ('driver_failing{pool="p",driver="d",task="read"}', "1x400", 10),
}


@pytest.mark.live
def test_each_alert_fires_in_time_for_its_own_cause_alone(tmp_path):
    def case(series, firing):
        query = 'count by (alertname) (ALERTS{alertstate="firing"})'
        checks = [
            {
                "expr": query,
                "eval_time": f"{minute}m",
                "exp_samples": [{"labels": f'{{alertname="{name}"}}', "value": 1} for name in names],
            }
            for minute, names in firing.items()
        ]
        inputs = [{"series": f"trimtab_{name}", "values": values} for name, values in series.items()]
        return {"interval": "1m", "input_series": inputs, "promql_expr_test": checks}

    assert [f"Trimtab{name}" for name in ILL] == list(RULES)
    cases = [case(WELL, {minute: [] for minute in range(0, 400, 10)})]
    for name, (series, values, minute) in ILL.items():
        cases.append(case(WELL | {series: values}, {minute - 1: [], minute: [f"Trimtab{name}"]}))
    (tmp_path / "cases.yaml").write_text(yaml.safe_dump({"rule_files": [str(ALERTS)], "tests": cases}))
    promtool("check", "rules", "--lint-fatal", ALERTS)
    promtool("test", "rules", tmp_path / "cases.yaml")
