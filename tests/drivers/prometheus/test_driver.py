"""The Prometheus driver against a real Prometheus, behind TLS and basic auth. Only its scrape target is made up."""

import json
import socket
import time

import pytest

from tests.support.builders import node, workload
from tests.support.harness import wait_for
from tests.support.prometheus_server import PASSWORD, USER, Prometheus, serving
from trimtab.api.driver import PLATFORM_NAME_ANNOTATION
from trimtab.api.instants import parse_instant
from trimtab.drivers.platform import PlatformError
from trimtab.drivers.prometheus.config import PrometheusConfig
from trimtab.drivers.prometheus.reader import PrometheusReader
from trimtab.drivers.sync import Sync

GIB, START = 1 << 30, time.time() - 1000
ODD_NAME = 'my "db" {1}'


def host(instance, now, available=24 * GIB, more="", arc=None):
    """Four cores, of which one is busy, and 64 GiB."""
    labels = f'instance="{instance}"{more}'
    for cpu in range(4):
        for mode, share in {"idle": 0.7, "iowait": 0.05, "user": 0.2, "system": 0.05}.items():
            yield f'node_cpu_seconds_total{{{labels},cpu="{cpu}",mode="{mode}"}} {share * (now - START)}', now
    yield f"node_memory_MemTotal_bytes{{{labels}}} {64 * GIB}", now
    yield f"node_memory_MemAvailable_bytes{{{labels}}} {available}", now
    if arc:
        yield f"node_zfs_arc_size{{{labels}}} {arc}", now
        yield f"node_zfs_arc_c_min{{{labels}}} {2 * GIB}", now


def container(instance, name, now, memory=GIB, id=None):
    labels = f'instance="{instance}",name={json.dumps(name)},id={json.dumps(id or "/docker/" + name)}'
    for cpu in ("cpu00", "cpu01"):
        yield f'container_cpu_usage_seconds_total{{{labels},cpu="{cpu}"}} {0.25 * (now - START)}', now
    yield f"container_memory_working_set_bytes{{{labels}}} {memory}", now


def exposition(request):
    if request.path != "/metrics":
        return 500, "the remote store is down"
    # Each scrape brings half a minute of history, so that no test waits for a window to fill.
    latest = int(time.time()) // 5 * 5
    return 200, "".join(map(samples_at, range(latest - 30, latest + 1, 5)))


def samples_at(now):
    groups = [
        host("a.example.com:9100", now, arc=10 * GIB),
        host("10.0.0.2:9100", now),
        host("nan:9100", now, "NaN"),
        host("inf:9100", now, "-Inf"),
        host("negative:9100", now, 65 * GIB),
        host("zero:9100", now, 64 * GIB),
        host("twice:9100", now),
        host("twice:9100", now, more=',replica="2"'),
        host("old:9100", now - 200),
        host("cache:9100", now, arc=60 * GIB),
        host("unwatched:9100", now),
        container("a.example.com:8080", "web", now),
        container("a.example.com:8080", ODD_NAME, now, 2 * GIB),
        container("a.example.com:8080", "nan", now, "NaN"),
        container("a.example.com:8080", "gone", now - 200),
        container("a.example.com:8080", "both", now),
        container("cache:8080", "both", now),
        container("nan:8080", "lonely", now),
        container("10.0.0.2:8080", "", now, id="/"),
    ]
    return "".join(f"{line} {round(1000 * at)}\n" for group in groups for line, at in group)


@pytest.fixture(scope="module")
def prometheus():
    with serving(exposition) as target:
        remote = {"url": f"http://{target}/read", "read_recent": True, "required_matchers": {"store": "remote"}}
        with Prometheus([target], secure=True, remote_read=[remote]) as server:
            wait_for(lambda: server.query("container_memory_working_set_bytes{name='web'}"))
            yield server


@pytest.fixture
def settings(prometheus, tmp_path):
    (tmp_path / "password").write_text(PASSWORD + "\n")
    auth = {"username": USER, "passwordFile": str(tmp_path / "password")}
    return {
        "url": prometheus.url,
        "caFile": prometheus.ca_file,
        "basicAuth": auth,
        "windowSeconds": 20,
        "hosts": {"b": "10.0.0.2"},
    }


def reader(settings):
    return PrometheusReader(PrometheusConfig.model_validate(settings))


def read(settings, *manifests):
    """The reports' specs by node, and the warnings by reason."""
    kinds = ("ComputeNode", "ComputeWorkload")
    stored = {kind: {m["metadata"]["name"]: m for m in manifests if m["kind"] == kind} for kind in kinds}
    inventory = reader(settings).read(stored, time.time())
    return {f.name: f.spec for f in inventory.found}, {w.reason: w.message for w in inventory.warnings}


def failure(settings):
    with pytest.raises(PlatformError) as caught:
        read(settings, node("a"))
    return f"{caught.value.reason}: {caught.value}"


def test_the_process_writes_reports_with_its_own_permissions(pool, settings, tmp_path):
    db = workload("db", "a")
    db["metadata"]["annotations"] = {PLATFORM_NAME_ANNOTATION: ODD_NAME}
    pool.apply(node("a"), node("b"), node("nan"), workload("web", "a"), db)
    (tmp_path / "config.yaml").write_text(json.dumps(settings))
    pool.start_driver("prometheus", f"--config={tmp_path / 'config.yaml'}", "--interval=0.2")
    [warning] = wait_for(lambda: (d := pool.get("Driver", "prometheus")) and d.status.warnings)
    assert warning.message == "nan (nodes.memory is NaN)."
    a, b = pool.list("UsageReport")
    assert (a.spec.usage.cpu, a.spec.usage.memory, a.spec.usage.reclaimable_memory) == (1, 40 * GIB, 8 * GIB)
    assert {w.name: w.memory for w in a.spec.workloads} == {"db": 2 * GIB, "web": GIB}
    assert a.entries["web"].cpu == pytest.approx(0.5, abs=0.2)  # A missed scrape shortens the extrapolation.
    assert (b.name, b.spec.usage.reclaimable_memory, b.spec.workloads) == ("b", 0, ())
    pool.kubectl("delete", "computenode", "b")
    wait_for(lambda: not pool.get("UsageReport", "b"))
    assert PASSWORD not in pool.log("drivers")


def test_a_node_without_a_new_sample_keeps_its_last_report(pool, settings):
    pool.apply(node("a"), node("b"))
    Sync(pool.api, pool.name, "prometheus", reader(settings)).step(time.time())
    before = pool.get("UsageReport", "b")
    sync = Sync(pool.api, pool.name, "prometheus", reader(settings | {"hosts": {}}))
    for _ in range(4):
        sync.step(time.time())
    assert before.spec.usage.memory == 40 * GIB
    assert pool.get("UsageReport", "b") == before


@pytest.mark.parametrize(
    ("name", "why"),
    [
        ("absent", "nodes.sampleTime has no series"),
        ("nan", "nodes.memory is NaN"),
        ("inf", "nodes.memory is too large"),
        ("negative", "nodes.memory is negative"),
        ("zero", "nodes.memory is 0"),
        ("twice", "nodes.sampleTime has several series"),
        ("old", "nodes.sampleTime is not within maxAgeSeconds of now"),
    ],
)
def test_a_doubtful_host_gets_no_report(settings, name, why):
    reports, warnings = read(settings, node("a"), node(name), workload("lonely", name))
    assert (list(reports), warnings["NodeUnmeasured"]) == (["a"], f"{name} ({why}).")


def test_a_report_bears_the_time_of_its_oldest_sample(settings):
    reports, _ = read(settings | {"maxAgeSeconds": 280}, node("a"), workload("web", "a"), workload("gone", "a"))
    assert parse_instant(reports["a"]["sampleTime"]) <= time.time() - 199


def test_doubtful_amounts_of_workloads_and_caches_are_left_out(settings):
    guests = [workload(name, "a") for name in ("nan", "gone", "both")]
    reports, warnings = read(settings, node("a"), node("cache"), *guests)
    assert {w["name"]: sorted(w) for w in reports["a"]["workloads"]} == {"both": ["name"], "nan": ["cpu", "name"]}
    assert reports["cache"]["usage"] == {"cpu": "1", "memory": str(40 * GIB)}
    assert sorted(warnings) == ["CacheIgnored", "WorkloadUnmeasured"]


def test_a_window_that_is_not_filled_yet_does_not_read_low(settings):
    reports, _ = read(settings | {"windowSeconds": 3600}, node("a"), workload("web", "a"))
    assert reports["a"]["usage"]["cpu"] == "1"
    assert reports["a"]["workloads"] == [{"name": "web", "memory": str(GIB)}]


@pytest.mark.parametrize(
    ("home", "listed"),
    [(node("b"), True), (node("unwatched"), False), (node("unwatched", availability="Offline"), True)],
)
def test_a_workload_is_seen_elsewhere_only_if_its_home_can_miss_it(settings, home, listed):
    reports, _ = read(settings, node("a"), home, workload("web", home["metadata"]["name"]))
    assert ("workloads" in reports["a"]) == listed


def test_own_queries_and_labels(settings):
    def at(value):
        return f'label_replace(label_replace(vector({value}), "host", "a", "", ""), "vm", "web", "", "")'

    queries = {"nodeLabel": "host", "workloadLabel": "vm", "cpu": at(1.5), "memory": at(7), "sampleTime": at("time()")}
    settings |= {"nodes": {"enabled": False}, "workloads": queries}
    reports, warnings = read(settings, node("a"), workload("web", "a"))
    assert reports["a"].keys() == {"sampleTime", "workloads"}
    assert (reports["a"]["workloads"], warnings) == ([{"name": "web", "cpu": "1.5", "memory": "7"}], {})


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"nodes": {"cpu": "no_such_metric"}}, "a (nodes.cpu has no series)"),
        ({"nodes": {"cpu": "sum("}}, "QueryFailed: nodes.cpu: "),
        ({"nodes": {"cpu": "1"}}, "QueryFailed: nodes.cpu: must give an instant vector"),
        ({"workloads": {"cpu": 'up or up{store="remote"}'}}, "PartialReply: workloads.cpu: "),
        ({"caFile": None}, "TLSFailed: "),
        ({"caFile": "no-such.pem"}, "BadConfiguration: caFile: "),
        ({"basicAuth": None}, "Unauthorized: "),
        ({"basicAuth": {"username": "x", "passwordFile": "no-such"}}, "BadConfiguration: basicAuth.passwordFile: "),
    ],
)
def test_failures_give_no_reports(settings, change, expected):
    assert expected in failure(settings | change)


def test_a_bearer_token_is_read_afresh_and_never_shown(tmp_path):
    seen, token = [], tmp_path / "token"

    def echo(request):
        seen.append(request.headers["Authorization"])
        return 400, json.dumps({"status": "error", "error": f"bad {seen[-1]}"})

    with serving(echo) as address:
        driver = reader({"url": f"http://{address}", "bearerTokenFile": token})
        for text in ("s3cret\n", "s3cret2", "s3cret\nmore"):
            token.write_text(text)
            with pytest.raises(PlatformError) as caught:
                driver.read({"ComputeNode": {}, "ComputeWorkload": {}}, 0)
            assert "s3cret" not in str(caught.value)
    assert seen == ["Bearer s3cret", "Bearer s3cret2"]


@pytest.mark.parametrize("reply", [(200, "<html>"), (502, ""), (302, ""), (200, "[]"), (200, '{"status":"success"}')])
def test_a_reply_that_is_not_from_prometheus_is_an_error(reply):
    with serving(lambda _: reply) as address:
        assert failure({"url": f"http://{address}"}).startswith("BadReply: ")


def test_an_unreachable_prometheus_is_an_error():
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        settings = {"url": f"http://127.0.0.1:{silent.getsockname()[1]}", "timeoutSeconds": 1}
        assert failure(settings).startswith("Unreachable: ")
        silent.listen()
        assert failure(settings).startswith("Timeout: ")
