"""The manual's example package, installed by pip and deployed by the chart."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys

import pytest

from tests.install.end_to_end import may
from tests.install.tools import CHART, helm
from tests.support.builders import policy
from tests.support.harness import TRIMTAB, wait_for
from tests.support.manual import DOCS

EXAMPLE = DOCS / "drivers" / "example"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    target = tmp_path_factory.mktemp("site")
    subprocess.run([sys.executable, "-m", "pip", "install", "--no-deps", f"--target={target}", EXAMPLE], check=True)
    return target


@pytest.fixture
def platform_file(site, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(site), prepend=os.pathsep)
    monkeypatch.chdir(tmp_path)
    shutil.copy(EXAMPLE / "platform.json", tmp_path)
    return tmp_path / "platform.json"


def test_the_manuals_import_can_be_planned(platform_file):
    [line] = re.findall(r"trimtab import jsonfile .*", (DOCS / "drivers" / "writing.md").read_text())
    command = line.replace("trimtab", shlex.join(TRIMTAB)) + " -o json"
    result = subprocess.run(command, shell=True, capture_output=True, text=True, check=True)
    assert "a SchedulingPolicy with overcommit.memoryPercent: 100 is added" in result.stderr
    [move] = json.loads(result.stdout)["pools"][0]["migrations"]
    assert (move["source"], move["target"]) == ("rack-a", "rack-b")


def test_it_drains_a_host_with_the_role_from_the_chart(platform_file, box, new_pool, pod):
    pool = new_pool()
    values = {
        "namespaces": [pool.name],
        "crds": {"enabled": False},
        "userRoles": {"enabled": False},
        "drivers": [{"platform": "jsonfile", "args": [f"--file={platform_file}", "--interval=0.3", "--poll=0.1"]}],
    }
    helm("install", "trimtab", CHART, "-n", pool.name, values=values, kubeconfig=box.kubeconfig)
    operator, driver = (pod(pool.name, f"trimtab-{name}").start() for name in ("operator", "driver-jsonfile"))
    pool.apply(policy(mode="Auto", resources=[]))
    operator.wait_for_probes()
    driver.wait_for_probes()
    wait_for(lambda: pool.get("ComputeNode", "rack-a"))

    pool.kubectl("patch", "computenode", "rack-a", "--type=merge", '--patch={"spec": {"state": "Draining"}}')
    wait_for(lambda: len(pool.migrations("Succeeded")) == 2)
    vms = json.loads(platform_file.read_text())["vms"]
    assert {name: vm["host"] for name, vm in vms.items()} == {"Web Shop": "Rack B", "db": "Rack B"}
    wait_for(lambda: pool.workload("db").spec.node_name == "rack-b")
    assert pool.get("Driver", "jsonfile").spec.platform == "jsonfile"
    assert not may(driver, "create", "trimtab.dev", "migrations", pool.name)
    driver.process.terminate()
    assert (driver.process.wait(30), "forbidden" in driver.log().lower()) == (0, False)
