"""Kubernetes' and KubeVirt's objects with working defaults. A node has 15 of 16 cores and 62 of 64 GiB to give."""

HOSTNAME = "kubernetes.io/hostname"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
KVM = "devices.kubevirt.io/kvm"


def cpu_labels(model="Skylake", takes=("Skylake",), features=("aes",), vendor="Intel"):
    keys = [f"host-model-cpu.node.kubevirt.io/{model}", f"cpu-vendor.node.kubevirt.io/{vendor}"]
    keys += [f"cpu-model{use}.node.kubevirt.io/{name}" for name in takes for use in ("", "-migration")]
    keys += [f"{use}.node.kubevirt.io/{n}" for n in features for use in ("cpu-feature", "host-model-required-features")]
    return dict.fromkeys(keys, "true")


def node(name, labels=None, cpu=None, ready="True", allocatable=None, **spec):
    """Its hostname label differs from its name."""
    own = {HOSTNAME: f"host-{name}", "kubevirt.io/schedulable": "true"} | (cpu_labels() if cpu is None else cpu)
    capacity = {"cpu": "16", "memory": "64Gi", "pods": "110", KVM: "1k"}
    status = {
        "capacity": capacity,
        "allocatable": capacity | {"cpu": "15", "memory": "62Gi"} | (allocatable or {}),
        "conditions": [{"type": "Ready", "status": ready}],
    }
    return {"metadata": {"name": name, "labels": own | (labels or {})}, "spec": spec, "status": status}


def vmi(name, on, memory=4, namespace="vms", labels=None, cpu=None, status=None, efi=False, **spec):
    domain = {"devices": {}, "cpu": cpu or {"cores": 2, "model": "host-model"}, "memory": {"guest": f"{memory}Gi"}}
    domain |= {"firmware": {"bootloader": {"efi": {"persistent": True}}}} if efi else {}
    state = {"phase": "Running", "nodeName": on, "conditions": [{"type": "LiveMigratable", "status": "True"}]}
    return {
        "apiVersion": "kubevirt.io/v1",
        "kind": "VirtualMachineInstance",
        "metadata": {"name": name, "namespace": namespace, "uid": f"{namespace}-{name}", "labels": labels or {}},
        "spec": {"domain": domain} | spec,
        "status": state | (status or {}),
    }


def pod(name, on, requests=None, namespace="vms", labels=None, **spec):
    requests = requests or {}
    resources = {"requests": requests, "limits": {key: value for key, value in requests.items() if "/" in key}}
    return {
        "metadata": {"name": name, "namespace": namespace, "labels": labels or {}},
        "spec": {"nodeName": on, "containers": [{"name": "compute", "image": "none", "resources": resources}]} | spec,
    }


def launcher(guest, suffix="first"):
    """Requests a tenth of a core for each of two vCPUs, and 256 MiB of overhead."""
    metadata, spec = guest["metadata"], guest["spec"]
    memory = int(spec["domain"]["memory"]["guest"].removesuffix("Gi")) * 1024 + 256
    passed = ("affinity", "tolerations", "topologySpreadConstraints", "schedulerName", "resourceClaims")
    state = {"name": "vm-state", "persistentVolumeClaim": {"claimName": f"persistent-state-for-{metadata['name']}"}}
    return pod(
        f"virt-launcher-{metadata['name']}-{suffix}",
        guest["status"].get("nodeName"),
        {"cpu": "200m", "memory": f"{memory}Mi", KVM: "1"},
        metadata["namespace"],
        metadata.get("labels", {}) | {"kubevirt.io": "virt-launcher", "kubevirt.io/created-by": metadata["uid"]},
        nodeSelector={"kubevirt.io/schedulable": "true"} | spec.get("nodeSelector", {}),
        volumes=[state] if "firmware" in spec["domain"] else [],
        **{key: spec[key] for key in passed if key in spec},
    )


def among(kind, labels, key=HOSTNAME, **term):
    return {kind: {REQUIRED: [{"labelSelector": {"matchLabels": labels}, "topologyKey": key} | term]}}


def on_nodes(*terms):
    """Each term is one requirement: a key, an operator and values."""
    listed = [{"matchExpressions": [{"key": k, "operator": o, "values": list(v)}]} for k, o, *v in terms]
    return {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": listed}}}
