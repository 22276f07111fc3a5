"""A VM with an encrypted volume, and the Secrets that store its keys."""

from tests.support.builders import vm, volume
from tests.support.shared import ROOT

ROLE = ROOT / "manifests" / "rbac-keys.yaml"


def whole_vm(**spec):
    volumes = [volume("root", 400, boot=True, encrypted=True)]
    return vm(
        "w",
        32,
        gpus={"count": 2},
        image="ubuntu",
        volumes=volumes,
        network={"ipv4": True},
        slice={"memory": "200Gi"},
        **spec,
    )


def allow_keys(pool):
    pool.kubectl("apply", "-f", str(ROLE))
    pool.kubectl(
        "create", "rolebinding", "keys", "--role=trimtab-volume-keys", f"--serviceaccount={pool.name}:operator"
    )


def secrets(pool):
    return {
        item["metadata"]["name"]: item
        for item in pool.api.request("GET", f"/api/v1/namespaces/{pool.name}/secrets")["items"]
    }
