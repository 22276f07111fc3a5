"""What the operator says when it cannot work: one line, with the remedy."""

import os
import signal
import subprocess
from itertools import product

import pytest
import yaml

from tests.support.builders import node
from tests.support.harness import TRIMTAB, wait_for
from tests.support.shared import ROOT
from trimtab.api.crds import render_stream
from trimtab.controller.permissions import PERMISSIONS
from trimtab.sandbox import Sandbox


def complaint(kubeconfig, *args):
    environment = os.environ | {"KUBECONFIG": str(kubeconfig)}
    result = subprocess.run([*TRIMTAB, "operator", *args], capture_output=True, text=True, env=environment, timeout=60)
    assert (result.returncode, result.stdout) == (2, "")
    [line] = result.stderr.splitlines()
    return line


def test_no_kubeconfig(tmp_path):
    assert "trimtab sandbox" in complaint(tmp_path / "absent")
    (tmp_path / "junk").write_text("{[")
    assert "cannot use the kubeconfig" in complaint(tmp_path / "junk")


def test_unknown_context(box):
    assert "--context" in complaint(box.kubeconfig, "--context", "other")


def test_missing_permissions(pool):
    assert "--namespace" in complaint(pool.kubeconfig())
    line = complaint(pool.kubeconfig(), "-n", "default")
    assert "missing RBAC permissions in the namespace default: get schedulingpolicies" in line
    assert "manifests/rbac.yaml" in line


@pytest.mark.live
def test_missing_or_older_crds_and_then_no_server():
    with Sandbox() as bare:
        assert "trimtab crds | kubectl apply" in complaint(bare.kubeconfig)

        bare.install_crds(render_stream().replace("balancingMoves:", "older:"))
        wait_for(lambda: "older" in bare.kubectl("explain", "schedulingpolicy.status", check=False).stdout)
        assert "they lack SchedulingPolicy status.balancingMoves" in complaint(bare.kubeconfig)

        bare.install_crds(render_stream())
        wait_for(lambda: "balancingMoves" in bare.kubectl("explain", "schedulingpolicy.status").stdout)
        operator = bare.spawn("operator", [*TRIMTAB, "operator"])
        bare.kubectl("apply", "-f", "-", stdin=yaml.safe_dump(node("a")))
        bare.kubectl("wait", "--for=condition=Ready", "cnode/a")
        bare.kubectl("delete", "crd", "--all")
        assert operator.wait(60) == 2
        assert "trimtab crds | kubectl apply" in bare.log_path("operator").read_text().splitlines()[-1]

        bare.stop_api_server()
        assert f"cannot reach the API server at {bare.server}" in complaint(bare.kubeconfig)


def test_sigterm_is_a_clean_exit(pool):
    pool.apply(node("a"))
    pool.start_operator()
    wait_for(lambda: pool.node("a").status.conditions)
    pool.operator.send_signal(signal.SIGTERM)
    assert pool.operator.wait(20) == 0


def test_the_role_grants_exactly_what_the_operator_checks_for():
    rules = yaml.safe_load((ROOT / "manifests" / "rbac.yaml").read_text())["rules"]
    granted = {
        (group, f"{resource}:{name}".rstrip(":"), verb)
        for rule in rules
        for group, resource, verb in product(rule["apiGroups"], rule["resources"], rule["verbs"])
        for name in rule.get("resourceNames", [""])
    }
    assert granted == {(group, resource, verb) for group, resource, verbs in PERMISSIONS for verb in verbs}
