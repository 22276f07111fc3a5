"""Configuration, placeholders and name matching of the exec and Prometheus drivers. Their folders have the rest."""

import json
import re
import subprocess
import sys

import pytest

from tests.support.builders import resource, workload
from tests.support.shared import ROOT
from trimtab.api.driver import DRIVER_LABEL, PLATFORM_NAME_ANNOTATION
from trimtab.drivers.config_file import load_config
from trimtab.drivers.exec.config import ExecConfig
from trimtab.drivers.exec.templates import filled
from trimtab.drivers.libvirt.config import LibvirtConfig
from trimtab.drivers.platform import PlatformError, RefusedError
from trimtab.drivers.prometheus.config import PrometheusConfig
from trimtab.drivers.prometheus.matching import Matcher
from trimtab.sandbox.credentials import write_kubeconfig

URL = {"url": "http://localhost"}


def move(*command):
    return {"move": {"command": command}}


@pytest.mark.parametrize(
    ("name", "model"), [("exec", ExecConfig), ("prometheus", PrometheusConfig), ("libvirt", LibvirtConfig)]
)
def test_the_shipped_configurations_load(name, model, tmp_path):
    blocks = re.findall(r"```yml\n(.*?)```", (ROOT / f"docs/drivers/{name}.md").read_text(), re.DOTALL)
    assert blocks
    for text in [*blocks, *(path.read_text() for path in ROOT.glob(f"manifests/drivers/{name}/config.yaml"))]:
        (tmp_path / "config.yaml").write_text(text)
        assert isinstance(load_config(model, tmp_path / "config.yaml"), model)


@pytest.mark.parametrize(
    ("model", "config", "expected"),
    [
        (ExecConfig, [], "must contain one mapping"),
        (ExecConfig, {}, "move: is required"),
        (ExecConfig, {"move": {"command": "virsh migrate"}}, "move.command: must be a list"),
        (ExecConfig, move(), "move.command: must begin with a program"),
        (ExecConfig, move("x", 5), "move.command[1]: must be a string"),
        (ExecConfig, move("x", "{vm}"), "{vm} in argument 1 is none of the placeholders"),
        (ExecConfig, move("x", "{workload.spec}"), "none of the placeholders"),
        (ExecConfig, move("/bin/{workload}"), "would choose the program"),
        (ExecConfig, move("x", "--{workload}"), "would choose an option"),
        (ExecConfig, move("/bin/sh", "-ec", "x {workload}"), "would be part of a script"),
        (ExecConfig, move("ssh", "{source}", "x", "{workload}"), "write {workload:sh}"),
        (ExecConfig, move("x") | {"hosts": {"a": "h", "b": "h"}}, "hosts: 'h' is given for more than one node"),
        (ExecConfig, move("x") | {"locat": {}}, "locat: is not a known field"),
        (PrometheusConfig, {}, "url: is required"),
        (PrometheusConfig, {"url": "localhost:9090"}, "url: must be like"),
        (PrometheusConfig, {"url": "http://me:s3cret@localhost"}, "url: must not contain credentials"),
        (PrometheusConfig, URL | {"bearerToken": "s3cret"}, "bearerToken: is not a known field"),
        (PrometheusConfig, URL | {"nodes": {"enabled": False}, "workloads": {"enabled": False}}, "both false"),
    ],
)
def test_errors_name_the_file_and_the_field(model, config, expected, tmp_path):
    (path := tmp_path / "config.yaml").write_text(json.dumps(config))
    with pytest.raises(PlatformError, match=f"^{re.escape(str(path))}: .*{re.escape(expected)}") as caught:
        load_config(model, path)
    assert "s3cret" not in str(caught.value)


def test_a_driver_reports_each_wrong_field_on_a_line_of_its_own(tmp_path):
    (path := tmp_path / "config.yaml").write_text(json.dumps(URL | {"windowSeconds": 0, "hots": {}}))
    kubeconfig = write_kubeconfig(tmp_path / "kubeconfig", server="http://localhost", ca_certificate=path, token="t")
    argv = [sys.executable, "-m", "trimtab", "driver", "prometheus", f"--config={path}", f"--kubeconfig={kubeconfig}"]
    result = subprocess.run(argv, capture_output=True, text=True)
    fields = re.findall(rf"^Error: {re.escape(str(path))}: (\w+): ", result.stderr, re.MULTILINE)
    assert (result.returncode, fields) == (2, ["windowSeconds", "hots"])


def test_values_are_filled_in_once_and_stay_one_argument():
    command = ["x", "--domain={workload}", "{{{target}}}", "--", "{workload:sh}"]
    values = {"workload": "-a {target}", "target": "b"}
    assert filled(command, values) == ["x", "--domain=-a {target}", "{b}", "--", "'-a {target}'"]


@pytest.mark.parametrize(
    ("command", "name"),
    [
        (["x", "{workload}"], "--all"),
        (["x", "{workload:sh}"], "-a b"),
        (["sudo", "--", "x", "{workload}"], "-a"),
        (["x", "--", "{workload}"], "a\nb"),
        (["x", "--", "{workload}"], "a\0"),
    ],
)
def test_a_value_that_cannot_stay_data_is_refused(command, name):
    with pytest.raises(RefusedError):
        filled(command, {"workload": name})


def test_which_workloads_exec_handles():
    guests = [resource(workload("w", labels=labels)) for labels in ({}, {DRIVER_LABEL: "proxmox", "by": "exec"})]
    assert list(map(ExecConfig.model_validate(move("x")).handles, guests)) == [True, False]
    chosen = ExecConfig.model_validate(move("x") | {"selector": {"matchLabels": {"by": "exec"}}})
    assert list(map(chosen.handles, guests)) == [False, True]


@pytest.mark.parametrize(
    ("instance", "expected"),
    [
        ("a", "a"),
        ("A.example.com.:9100", "a"),
        ("b:9100", "b.one.example"),
        ("b.two.example:9100", None),
        ("c:9100", None),
        ("c.two.example", "c.two.example"),
        ("10.0.0.1:9100", None),
        ("[2001:db8::1]:9100", "six"),
        ("2001:db8::1", "six"),
        ("gateway:9101", "port"),
        ("gateway:9102", None),
        ("", None),
    ],
)
def test_instances(instance, expected):
    nodes = ["a", "b.one.example", "c.one.example", "c.two.example", "10", "six", "port"]
    assert Matcher(nodes, {"six": "2001:db8::1", "port": "gateway:9101"}, []).node(instance) == expected


def test_containers_that_share_a_name_are_known_by_their_host():
    twins = [workload(f"nginx-{on}", on) for on in "ab"]
    for twin in twins:
        twin["metadata"]["annotations"] = {PLATFORM_NAME_ANNOTATION: "nginx"}
    matcher = Matcher("abc", {}, map(resource, twins))
    assert (matcher.workload("nginx", "b").name, matcher.workload("nginx", "c")) == ("nginx-b", None)
