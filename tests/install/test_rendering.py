"""What the chart and the kustomizations render. tests/install/test_live.py installs it."""

import json
import re
import tomllib

import pytest
import yaml

from manifests import generate
from tests.install.tools import (
    CHART,
    MANIFESTS,
    PLATFORMS,
    documents,
    everything_by_kustomize,
    helm,
    kustomize,
    named,
    of_kind,
    pod_spec,
    template,
)
from tests.support.shared import ROOT
from trimtab.api.crds import render_stream
from trimtab.api.kinds import ALL_KINDS

SECRET = {name: {"secretName": f"trimtab-driver-{name}"} for name in ("prometheus", "proxmox")}
CONFIG = {
    path.parent.name: {"config": yaml.safe_load(path.read_text())} for path in MANIFESTS.glob("drivers/*/config.yaml")
}
DRIVERS = [{"platform": name, "namespace": "lab"} | SECRET.get(name, {}) | CONFIG.get(name, {}) for name in PLATFORMS]
BINDINGS = ("RoleBinding", "ClusterRoleBinding")


def essence(bodies):
    """Without what Helm and kustomize do each in their own way: naming a release, and noticing a changed ConfigMap."""
    found = {}
    for body in json.loads(re.sub(r'(driver-\w+)-[a-z0-9]{10}"', r'\1"', json.dumps(bodies))):
        metadata = body.pop("metadata")
        if body["kind"] == "Deployment":
            body["spec"]["template"]["metadata"].pop("annotations", None)
            pod_spec(body)["containers"][0] |= {"image": None, "imagePullPolicy": None}
            for volume in pod_spec(body).get("volumes", []):
                volume.get("secret", {}).pop("optional", None)
        if body["kind"] == "ConfigMap":
            body["data"] = {key: yaml.safe_load(text) for key, text in body["data"].items()}
        found[body["kind"], metadata.get("namespace"), metadata["name"]] = json.loads(
            json.dumps(body), object_hook=lambda fields: {k: v for k, v in fields.items() if "/instance" not in k}
        )
    return found


def grants(bodies):
    return {
        (body["metadata"].get("namespace"), body["roleRef"]["name"], subject["namespace"], subject["name"])
        for body in of_kind(bodies, *BINDINGS)
        for subject in body["subjects"]
    }


def test_generated_files_are_current():
    stale = [path for path, text in generate.generated().items() if not path.exists() or path.read_text() != text]
    assert (stale, generate.leftovers()) == ([], set()), "run `make generate`"


def test_the_chart_lints_and_has_the_version_of_the_package():
    helm("lint", "--strict", CHART, values={"drivers": DRIVERS})
    chart = yaml.safe_load((CHART / "Chart.yaml").read_text())
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert (chart["version"], chart["appVersion"]) == (version, version)


def test_the_chart_and_kustomize_install_the_same():
    expected = essence(everything_by_kustomize())
    del expected["Namespace", None, "trimtab-system"]
    assert essence(template(drivers=DRIVERS)) == expected


def test_both_hold_the_crds_of_the_models_and_keep_them():
    crds = kustomize("crds")
    assert essence(crds) == essence(documents(render_stream()))
    assert of_kind(template(crds={"enabled": True}), "CustomResourceDefinition") == crds
    assert {crd["metadata"]["annotations"]["kustomize.toolkit.fluxcd.io/prune"] for crd in crds} == {"disabled"}


def test_a_namespaced_install_has_nothing_outside_its_namespaces():
    by_kustomize = kustomize("namespaced", namespace="a")
    assert {body["metadata"].get("namespace") for body in by_kustomize} == {"a"}
    assert grants(by_kustomize) == {("a", "trimtab-operator", "a", "trimtab-operator")}
    # YAML would read these two names as a number and a boolean.
    by_helm = template(namespace="1", namespaces=["1", "no"], volumeKeyNamespaces=["no"], userRoles={"enabled": False})
    assert {body["metadata"].get("namespace") for body in by_helm} == {"1", "no"}
    assert grants(by_helm) == {
        ("1", "trimtab-operator", "1", "trimtab-operator"),
        ("no", "trimtab-operator", "1", "trimtab-operator"),
        ("no", "trimtab-volume-keys", "1", "trimtab-operator"),
    }
    for role in of_kind(by_kustomize + by_helm, "Role"):
        source = "rbac-keys.yaml" if "keys" in role["metadata"]["name"] else "rbac.yaml"
        assert role["rules"] == yaml.safe_load((MANIFESTS / source).read_text())["rules"]


def test_no_role_has_wildcards_secrets_crd_writes_or_other_leases():
    for role in of_kind(everything_by_kustomize(), "Role", "ClusterRole"):
        for rule in role["rules"]:
            assert "*" not in json.dumps(rule)
            assert "secrets" not in rule["resources"]
            if "customresourcedefinitions" in rule["resources"]:
                assert rule["verbs"] == ["get"]
            if "leases" in rule["resources"]:
                assert rule["verbs"] == ["create"] or rule["resourceNames"] == ["trimtab"]


def test_the_operator_writes_only_the_status_of_what_it_does_not_make():
    rules = named(everything_by_kustomize(), "ClusterRole", "trimtab-operator")["rules"]
    written = {name for rule in rules if set(rule["verbs"]) - {"get", "list", "watch"} for name in rule["resources"]}
    assert {name for name in written if "/status" not in name} == {"computeworkloads", "migrations", "leases", "events"}


@pytest.mark.parametrize("role", ["view", "edit", "approver", "admin"])
def test_each_role_for_people_reads_every_kind(role):
    reading = named(everything_by_kustomize(), "ClusterRole", f"trimtab-{role}")["rules"][0]
    assert set(reading["resources"]) == {model.plural for model in ALL_KINDS.values()}


def test_what_the_restricted_standard_does_not_ask_of_a_pod():
    deployments = of_kind(everything_by_kustomize(), "Deployment")
    assert len(deployments) == 1 + len(PLATFORMS)
    for deployment in deployments:
        [container] = pod_spec(deployment)["containers"]
        assert container["securityContext"]["readOnlyRootFilesystem"] is True
        assert container["resources"]["requests"].keys() == {"cpu", "memory"}
        assert container["livenessProbe"]["httpGet"]["path"] == "/healthz"


def test_selectors_pick_the_pods_that_they_are_for():
    bodies = everything_by_kustomize()
    pods = {d["metadata"]["name"]: d["spec"]["template"]["metadata"]["labels"] for d in of_kind(bodies, "Deployment")}
    budget, service = (
        named(bodies, "PodDisruptionBudget", "trimtab-operator"),
        named(bodies, "Service", "trimtab-metrics"),
    )
    for selector in (budget["spec"]["selector"]["matchLabels"], service["spec"]["selector"]):
        assert [name for name, labels in pods.items() if selector.items() <= labels.items()] == ["trimtab-operator"]


def test_monitoring_comes_from_the_monitoring_folder():
    wanted = {"enabled": True, "labels": {"release": "kps"}}
    bodies = template(monitoring={"serviceMonitor": wanted, "prometheusRule": wanted, "dashboard": {"enabled": True}})
    rule, monitor = named(bodies, "PrometheusRule", "trimtab"), named(bodies, "ServiceMonitor", "trimtab")
    dashboard, service = named(bodies, "ConfigMap", "trimtab-dashboard"), named(bodies, "Service", "trimtab-metrics")
    assert rule["spec"] == yaml.safe_load((MANIFESTS / "monitoring/alerts.yaml").read_text())
    assert dashboard["data"]["trimtab.json"] == (MANIFESTS / "monitoring/dashboard.json").read_text()
    assert dashboard["metadata"]["labels"]["grafana_dashboard"] == "1"
    assert [body["metadata"]["labels"]["release"] for body in (rule, monitor)] == ["kps", "kps"]
    assert monitor["spec"]["selector"]["matchLabels"].items() <= service["metadata"]["labels"].items()
    assert monitor["spec"]["endpoints"][0]["port"] == service["spec"]["ports"][0]["name"]
    assert service["metadata"]["labels"][monitor["spec"]["jobLabel"]] == "trimtab"


def test_the_drivers_are_scraped_in_their_pools():
    drivers = [{"platform": "simulator", "namespace": "a"}, {"platform": "simulator"}]
    bodies = template(namespace="home", drivers=drivers, monitoring={"serviceMonitor": {"enabled": True}})
    monitor = named(bodies, "PodMonitor", "trimtab-drivers")["spec"]
    assert monitor["namespaceSelector"] == {"matchNames": ["a", "home"]}
    [but] = monitor["selector"]["matchExpressions"]
    for deployment in of_kind(bodies, "Deployment"):
        labels, [container] = deployment["spec"]["template"]["metadata"]["labels"], pod_spec(deployment)["containers"]
        assert monitor["selector"]["matchLabels"].items() <= labels.items()
        assert (but["operator"], labels[but["key"]] in but["values"]) == ("NotIn", container["name"] == "operator")
        assert monitor["podMetricsEndpoints"][0]["port"] == container["ports"][0]["name"]


def test_values_reach_the_pods_as_text():
    odd = "--x={{ .Release.Name }}: 'y' #\n- z"
    scheduling = {"nodeSelector": {"a": "1"}, "tolerations": [{"operator": "Exists"}], "priorityClassName": "high"}
    bodies = template(
        image={"repository": "mine", "digest": f"sha256:{'0' * 64}"},
        imagePullSecrets=[{"name": "pull"}],
        operator={"replicas": 0, "args": [odd], "disruptionBudget": {"enabled": False}},
        pods=scheduling | {"labels": {"team": "no", "app.kubernetes.io/name": "x"}, "annotations": {"note": odd}},
        drivers=[{"platform": "exec", "name": "virsh", "image": "other:1", "config": {"move": {"command": [odd]}}}],
    )
    operator, driver = (named(bodies, "Deployment", f"trimtab-{name}") for name in ("operator", "driver-virsh"))
    for deployment, image, word in ((operator, f"mine@sha256:{'0' * 64}", odd), (driver, "other:1", "--name=virsh")):
        spec, metadata = pod_spec(deployment), deployment["spec"]["template"]["metadata"]
        assert (spec["containers"][0]["image"], word in spec["containers"][0]["args"]) == (image, True)
        assert spec == spec | scheduling | {"imagePullSecrets": [{"name": "pull"}]}
        assert (metadata["labels"]["team"], metadata["labels"]["app.kubernetes.io/name"]) == ("no", "trimtab")
        assert metadata["annotations"]["note"] == odd
    assert (operator["spec"]["replicas"], of_kind(bodies, "PodDisruptionBudget")) == (0, [])
    config = named(bodies, "ConfigMap", "trimtab-driver-virsh")["data"]["config.yaml"]
    assert yaml.safe_load(config) == {"move": {"command": [odd]}}


def test_the_operator_gets_the_secret_for_notifications_as_a_file():
    bodies = template(notifications={"secretName": "123"}, monitoring={"nodeMetrics": {"enabled": True}})
    [spec] = map(pod_spec, of_kind(bodies, "Deployment"))
    [container], [volume] = spec["containers"], spec["volumes"]
    [mount] = container["volumeMounts"]
    assert volume == {"name": mount["name"], "secret": {"secretName": "123"}}
    assert container["args"][-2:] == ["--node-metrics", f"--notify-file={mount['mountPath']}/urls"]


def test_a_changed_configuration_replaces_only_that_drivers_pod():
    before, after = (template(drivers=[{"platform": "exec", "config": {"move": {"command": [c]}}}]) for c in "ab")
    changed = [old["metadata"]["name"] for old in of_kind(before, "Deployment") if old not in after]
    assert changed == ["trimtab-driver-exec"]


@pytest.mark.parametrize(
    ("setting", "scopes", "args"),
    [
        ({"vmiNamespaces": ["a", "b"]}, {"a", "b"}, ["--vmi-namespace=a", "--vmi-namespace=b"]),
        ({"allVmiNamespaces": True}, {None}, ["--all-vmi-namespaces"]),
    ],
)
def test_kubevirt_gets_rights_where_its_vmis_are(setting, scopes, args):
    bodies = template(drivers=[{"platform": "kubevirt"} | setting])
    assert {scope for scope, role, *_ in grants(bodies) if role.endswith("-vmis")} == scopes
    assert pod_spec(named(bodies, "Deployment", "trimtab-driver-kubevirt"))["containers"][0]["args"][4:] == args


@pytest.mark.parametrize("platform", ["xen", "kubevirt-cluster"])  # The second is also the name of a built-in role.
def test_any_other_platform_gets_the_general_role_and_its_settings(platform):
    entry = {"platform": platform, "image": "mine:1", "args": ["--x"], "config": {"a": 1}, "secretName": "access"}
    bodies, name = template(drivers=[entry]), f"trimtab-driver-{platform}"
    general = named(everything_by_kustomize(), "Role", "trimtab-driver-plugin")
    assert named(bodies, "Role", name)["rules"] == general["rules"]
    spec = pod_spec(named(bodies, "Deployment", name))
    [container] = spec["containers"]
    assert (container["image"], container["args"][:2]) == ("mine:1", ["driver", platform])
    assert container["args"][4:] == ["--config=/etc/trimtab/config.yaml", "--x"]
    volumes = {volume.pop("name"): volume for volume in spec["volumes"]}
    assert {mount["mountPath"]: volumes[mount["name"]] for mount in container["volumeMounts"]} == {
        "/etc/trimtab": {"configMap": {"name": name}},
        "/etc/credentials": {"secret": {"secretName": "access"}},
    }
    assert yaml.safe_load(named(bodies, "ConfigMap", name)["data"]["config.yaml"]) == {"a": 1}


def test_the_general_role_allows_all_that_a_built_in_driver_may_do_in_its_pool():
    def allowed(platform):
        rules = named(everything_by_kustomize(), "Role", f"trimtab-driver-{platform}")["rules"]
        return {(resource, verb) for rule in rules for resource in rule["resources"] for verb in rule["verbs"]}

    assert set().union(*map(allowed, PLATFORMS)) - allowed("plugin") == set()


def test_long_release_names_stay_valid_and_apart():
    names = {of_kind(template("x" * 52 + end), "Service")[0]["metadata"]["name"] for end in "ab"}
    assert [len(name) <= 63 for name in names] == [True, True]


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ({"namespace": "a"}, "'namespace' not allowed"),
        ({"namespaces": ["a,b"]}, "/namespaces/0"),
        ({"namespaces": [""]}, "/namespaces/0"),
        ({"image": {"tag": 1.1}}, "/image/tag"),
        ({"operator": {"replicas": -1}}, "/operator/replicas"),
        ({"namespaces": ["a"], "volumeKeyNamespaces": ["b"]}, "does not serve b"),
        ({"drivers": [{"platform": "Xen Server"}]}, "/drivers/0/platform"),
        ({"drivers": [{"platform": "simulator", "config": {"a": 1}}]}, "/drivers/0/config"),
        ({"drivers": [{"platform": "kubevirt", "secretName": "a"}]}, "/drivers/0/secretName"),
        ({"drivers": [{"platform": "proxmox"}]}, "secretName"),
        ({"drivers": [{"platform": "exec"}]}, "config"),
        ({"drivers": [{"platform": "simulator", "vmiNamespaces": ["a"]}]}, "kubevirt"),
        ({"drivers": [{"platform": "simulator"}] * 2}, "drivers[1].name"),
        ({"drivers": [{"platform": "simulator", "name": "x" * 57}]}, "drivers[0].name"),
        ({"drivers": [{"platform": "kubevirt", "namespace": name} for name in "ab"]}, "drivers[1].name"),
        ({"drivers": [{"platform": "kubevirt", "vmiNamespaces": ["a"], "allVmiNamespaces": True}]}, "not both"),
        ({"monitoring": {"service": {"enabled": False}, "serviceMonitor": {"enabled": True}}}, "needs monitoring"),
    ],
)
def test_wrong_values_are_refused_by_name(values, words):
    result = helm("template", CHART, values=values | {"crds": {"enabled": False}}, check=False)
    assert (result.returncode, words in result.stderr) == (1, True), result.stderr


def test_the_manuals_examples_render():
    examples = [
        yaml.safe_load(t) for t in re.findall(r"```yml\n(.*?)```", (ROOT / "docs/tasks/install.md").read_text(), re.S)
    ]
    assert len(examples) >= 4
    for example in examples:
        if folders := example.pop("resources", None):
            bodies = kustomize(*(folder.removeprefix("trimtab/manifests/") for folder in folders), **example)
        else:
            bodies = template(**example)
        images = {pod_spec(body)["containers"][0]["image"] for body in of_kind(bodies, "Deployment")}
        assert images <= {"REGISTRY/trimtab:0.1.0"}
        if "nameSuffix" in example:
            spec = pod_spec(named(bodies, "Deployment", "trimtab-driver-plugin-xen"))
            assert spec["containers"][0]["args"][:2] == ["driver", "xen"]
            assert grants(bodies) == {("lab", "trimtab-driver-plugin-xen", "lab", spec["serviceAccountName"])}
        elif "patches" in example:
            assert grants(bodies) == {("rack2", "trimtab-operator", "rack1", "trimtab-operator")}
