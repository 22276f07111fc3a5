"""The example repository under server-side apply, Helm's wait, and Argo CD's ConfigMap, on the real API server."""

import json
import os
import subprocess

import pytest
import yaml

from tests.support.builders import node, workload, workload_set
from tests.support.harness import wait_for
from tests.support.health import ARGO, BROKEN, CHECKS, HEALTHY, WAITING, verdicts
from tests.support.programs import program
from tests.support.shared import ROOT
from trimtab.api.kinds import KINDS

EXAMPLE = ROOT / "manifests" / "gitops" / "example"


@pytest.fixture
def box(shared_sandbox):
    """These install nothing, and need the operator's ClusterRole, which this folder's sandbox lacks."""
    return shared_sandbox


def health(pool):
    return {
        body["metadata"]["name"]: verdicts(body)
        for model in KINDS.values()
        for body in pool.api.items(model, pool.name)
    }


def test_the_example_repository_becomes_healthy_and_applies_without_conflict(new_namespace, trimtab):
    pools = {"staging": new_namespace(), "production": new_namespace()}
    staging, production = pools.values()
    sync, streams = ["apply", "--server-side", "--field-manager=git", "-f", "-"], {}
    for name, pool in pools.items():
        path = yaml.safe_load((EXAMPLE / "flux" / name / "pool.yaml").read_text())["spec"]["path"]
        built = pool.box.kubectl("kustomize", str(EXAMPLE / path)).stdout
        assert trimtab.run("plan", "-f", "-", "--check", stdin=built).exit_code == 0
        streams[name] = built.replace(f": {name}\n", f": {pool.name}\n")
        pool.kubectl(*sync, stdin=streams[name])
        assert set(health(pool).values()) == {WAITING}
    production.grant(staging.name)
    staging.start_operator(production.name)

    for pool, mode, replicas in ((staging, "Auto", 2), (production, "Recommend", 3)):
        wait_for(lambda pool=pool: set(health(pool).values()) == {HEALTHY})
        assert len({w.node_name for w in pool.list("ComputeWorkload")}) == replicas
        spec = pool.get("SchedulingPolicy", "default").spec
        assert (spec.rebalancing.mode, len(spec.overrides.nodes)) == (mode, 1)
    assert production.kubectl("diff", *sync[1:], stdin=streams["production"]).stdout == ""
    changed = streams["production"].replace("replicas: 3", "replicas: 4").replace("256Gi", "512Gi")
    production.kubectl(*sync, stdin=changed.replace("mode: Recommend", "mode: Paused"))
    wait_for(lambda: health(production).get("web-3") == HEALTHY)

    # Beside what it creates itself, the operator owns no field but statuses.
    items = json.loads(production.kubectl("get", "trimtab", "-o", "json", "--show-managed-fields").stdout)["items"]
    for body in (body for body in items if "ownerReferences" not in body["metadata"]):
        managers = {(e["manager"], e.get("subresource")) for e in body["metadata"]["managedFields"]}
        assert managers == {("git", None), ("trimtab", "status")}


@pytest.fixture
def helm(pool, tmp_path):
    """Starts `helm upgrade --install --wait` on a chart of these manifests."""
    (tmp_path / "templates").mkdir()
    (tmp_path / "Chart.yaml").write_text("{apiVersion: v2, name: pool, version: 1.0.0}")
    homes = {f"HELM_{part}_HOME": str(tmp_path / ".helm") for part in ("CACHE", "CONFIG", "DATA")}
    argv = [
        program("kubernetes-helm", "helm", "4.2"),
        "upgrade",
        "--install",
        "pool",
        tmp_path,
        "--wait",
        "-n",
        pool.name,
    ]
    started = []

    def start(*manifests, timeout):
        (tmp_path / "templates" / "pool.yaml").write_text(yaml.safe_dump_all(manifests))
        options = [f"--kubeconfig={pool.box.kubeconfig}", f"--timeout={timeout}s"]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        started.append(subprocess.Popen([*argv, *options], env=os.environ | homes, text=True, **pipes))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.communicate()


def test_helm_waits_for_the_operator_and_for_capacity_and_fails_on_a_wrong_spec(pool, helm):
    chart = [workload("w"), workload_set("s", 2)]
    release = helm(*chart, timeout=2)
    assert (release.wait() != 0, "/w not ready" in release.stdout.read()) == (True, True)

    release = helm(*chart, timeout=300)
    pool.start_operator()
    wait_for(lambda: pool.workload("w").status.conditions)
    assert (health(pool)["w"], release.poll()) == (WAITING, None)
    pool.apply(node("a"))
    assert release.wait() == 0, release.stdout.read()
    assert (health(pool)["w"], health(pool)["s"]) == (HEALTHY, HEALTHY)

    release = helm(*chart, workload("wrong", limits={"cpu": 1}), timeout=300)
    assert release.wait(60) != 0
    assert "wrong not ready. status: Failed" in release.stdout.read()
    assert health(pool)["wrong"] == BROKEN


def test_both_ways_put_the_checks_into_argo_cds_settings(pool, tmp_path):
    pool.kubectl("create", "configmap", "argocd-cm", "--from-literal=url=kept")
    (tmp_path / "argo.yaml").write_text(pool.kubectl("get", "configmap", "argocd-cm", "-o", "yaml").stdout)
    settings = {"resources": ["argo.yaml"], "components": [os.path.relpath(ARGO, tmp_path.resolve())]}
    (tmp_path / "kustomization.yaml").write_text(json.dumps(settings))
    built = pool.kubectl("kustomize", str(tmp_path))
    patched = pool.kubectl("patch", "configmap", "argocd-cm", f"--patch-file={ARGO / 'health.yaml'}", "-o", "yaml")
    assert [yaml.safe_load(each.stdout)["data"] for each in (built, patched)] == [CHECKS | {"url": "kept"}] * 2
