"""KubeVirt's published CRDs where they are at hand, and otherwise small ones with what the driver relies on."""

import json

from tests.support.shared import BACKEND_DATA

_ANYTHING = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}


def _crd(api_version, plural, kind, scope="Namespaced", schema=_ANYTHING, **more):
    group, version = api_version.split("/")
    served = {"name": version, "served": True, "storage": True, "schema": {"openAPIV3Schema": schema}} | more
    return json.dumps(
        {
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {"name": f"{plural}.{group}", "annotations": {"api-approved.kubernetes.io": "unapproved"}},
            "spec": {"group": group, "scope": scope, "names": {"plural": plural, "kind": kind}, "versions": [served]},
        }
    )


def _published(name):
    path = BACKEND_DATA / f"kubevirt-{name}-crd.yaml"
    return path.read_text() if path.exists() else None


def migration_crd(with_target=True):
    """Before v1.6.0, a migration could not name its target."""
    fields = {"vmiName": {"type": "string"}}
    if with_target:
        fields["addedNodeSelector"] = {"type": "object", "additionalProperties": {"type": "string"}}
    spec = {"type": "object", "properties": fields}
    return _published("v1.9.0-vmim" if with_target else "v1.5.3-vmim") or _crd(
        "kubevirt.io/v1",
        "virtualmachineinstancemigrations",
        "VirtualMachineInstanceMigration",
        schema={
            "type": "object",
            "properties": {"spec": spec, "status": _ANYTHING},
        },
        subresources={"status": {}},
    )


def all_crds():
    """As one stream. Served as custom resources, the metrics have their real paths and real RBAC."""
    crds = [
        _published("v1.9.0-vmi") or _crd("kubevirt.io/v1", "virtualmachineinstances", "VirtualMachineInstance"),
        migration_crd(),
        _crd("kubevirt.io/v1", "virtualmachines", "VirtualMachine"),
        _crd("metrics.k8s.io/v1beta1", "nodes", "NodeMetrics", "Cluster"),
        _crd("metrics.k8s.io/v1beta1", "pods", "PodMetrics"),
    ]
    return "".join(f"\n---\n{crd}" for crd in crds)
