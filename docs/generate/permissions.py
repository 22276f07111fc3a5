"""The RBAC permissions of people, the operator and the drivers, from the manifests that grant them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from trimtab.api.base import Json
from trimtab.api.kinds import ALL_KINDS

from .markdown import codes, fenced, table
from .sources import MANIFESTS, documents

SOURCE = "the RBAC manifests and docs/generate/permissions.py"

_KINDS = sorted(model.plural for model in ALL_KINDS.values())
_STATUSES = [f"{plural}/status" for plural in _KINDS]
_SHORT_FOR = {"all of Trimtab's kinds": _KINDS, "the status of each": _STATUSES}
# What commands need besides listing. tests/install/test_roles.py runs those that need no file under each role.
_COMMANDS: dict[tuple[str, ...], list[tuple[Sequence[str], Sequence[str]]]] = {
    ("status", "why", "history", "plan", "capacity", "report", "simulate"): [],
    ("drain --dry-run", "migrate --dry-run", "maintain --dry-run"): [],
    ("approve", "cancel"): [(["patch"], ["migrations"])],
    ("migrate",): [(["create"], ["migrations"])],
    ("drain",): [(["patch"], ["computenodes", "migrations"])],
    ("maintain",): [(["create", "patch"], ["rollingmaintenances"])],
    ("restore",): [
        (["get", "create", "patch"], _KINDS),
        (["update"], _STATUSES),
        (["get", "create", "patch"], ["leases"]),
        (["get", "create", "patch"], ["secrets"]),
    ],
}
_NOTES = {
    "trimtab-view": "Reads a pool.",
    "trimtab-edit": "Declares workloads, sets and rules.",
    "trimtab-approver": (
        "Approves and cancels moves. The ValidatingAdmissionPolicy of the same name applies to whoever has the verb "
        "`approve` without `update`. It forbids changing a Migration's metadata, or approving in another's name."
    ),
    "trimtab-admin": "Writes every kind, and so can move any workload without approval.",
    "trimtab-operator": (
        "Bind this role with a ClusterRoleBinding to serve all namespaces, or with a RoleBinding in each namespace "
        "that the operator is given."
    ),
    "trimtab-volume-keys": (
        "This role is needed only in pools with encrypted volumes. It lets the operator read every Secret there."
    ),
    "trimtab-driver-kubevirt-cluster": (
        "This role is bound for the whole cluster, since the driver checks what kube-scheduler checks. With "
        "`--no-usage`, the driver needs no metrics."
    ),
    "trimtab-driver-kubevirt-vmis": (
        "Bind this role in each namespace whose VMIs feed the pool. With `--no-moves`, `list` on migrations is enough. "
        "Events are optional, and tell why a migration failed early."
    ),
    "trimtab-driver-plugin": "This role is for libvirt and any other driver, and has all that a driver can need.",
}
_GRANT_OPERATOR = """\
kubectl apply -f manifests/rbac.yaml
kubectl create serviceaccount trimtab -n rack1
kubectl create rolebinding trimtab -n rack1 --clusterrole trimtab-operator --serviceaccount rack1:trimtab"""
_GRANT_KEYS = """\
kubectl apply -n rack1 -f manifests/rbac-keys.yaml
kubectl create rolebinding trimtab-keys -n rack1 --role trimtab-volume-keys --serviceaccount rack1:trimtab"""


def blocks() -> Iterator[str]:
    people = _roles("roles/roles.yaml")
    yield "# Permissions"
    yield (
        "This page lists the RBAC permissions that people, the operator, the drivers and the commands need on "
        "Kubernetes. The chart and the kustomizations install these roles. `trimtab serve` has one user, who may do "
        "everything. [SECURITY.md](../../SECURITY.md) explains what the permissions allow."
    )
    yield "## Roles for people"
    yield (
        "Whoever has Kubernetes' `view`, `edit` or `admin` in a namespace gets the Trimtab role of that name. Each "
        "role can also be bound alone, and a namespace's admin may do that. No role for people can write a status."
    )
    yield fenced("sh", "kubectl create rolebinding approvers -n lab --clusterrole trimtab-approver --group on-call")
    yield from _sections(people)
    yield "## The operator"
    yield from _sections(_roles("rbac.yaml"))
    yield "To grant it by hand:"
    yield fenced("sh", _GRANT_OPERATOR)
    yield from _sections(_roles("rbac-keys.yaml"))
    yield "The chart grants it in `volumeKeyNamespaces`. To grant it by hand:"
    yield fenced("sh", _GRANT_KEYS)
    yield "## Drivers"
    yield "Each driver has a ServiceAccount of its own, and a Role in its pool's namespace."
    yield from _sections(dict(sorted(_roles("drivers/*/*rbac.yaml").items())))
    yield "## Commands"
    yield (
        "Every command that reads a pool needs `list` on Trimtab's kinds. Without `rollingmaintenances`, the commands "
        "work but do not see a maintenance. A command that is refused exits with 2."
    )
    rows = []
    for names, needs in _COMMANDS.items():
        wanted = {(verb, resource) for verbs, resources in needs for verb in verbs for resource in resources}
        words = "; ".join(f"{codes(verbs)} on {_resources(resources)}" for verbs, resources in needs)
        roles = codes(name for name, role in people.items() if wanted <= _grants(role))
        rows.append([codes(f"trimtab {name}" for name in names), words or "Nothing", roles or "None of them"])
    yield table(["Command", "Also needs", "Roles for people that can run it"], rows)
    yield (
        "`trimtab restore` uses only the Lease `trimtab` and the Secrets of the volume keys in the backup. If a pool's "
        "namespace is missing, it also needs `create` on namespaces."
    )


def _roles(pattern: str) -> dict[str, Json]:
    found = (body for path in MANIFESTS.glob(pattern) for body in documents(path))
    return {body["metadata"]["name"]: body for body in found if "rules" in body}


def _grants(role: Json) -> set[tuple[str, str]]:
    return {(verb, resource) for rule in role["rules"] for verb in rule["verbs"] for resource in rule["resources"]}


def _sections(roles: dict[str, Json]) -> Iterator[str]:
    for name, role in roles.items():
        yield f"### {name}"
        if name in _NOTES:
            yield _NOTES[name]
        verbs = defaultdict[tuple[str, str], list[str]](list)
        for rule in role["rules"]:
            named = f" named {codes(rule['resourceNames'])}" if "resourceNames" in rule else ""
            groups = ", ".join(f"`{group}`" if group else "core" for group in rule["apiGroups"])
            verbs[groups, _resources(rule["resources"]) + named] += rule["verbs"]
        yield table(["API group", "Resources", "Verbs"], ([*key, codes(each)] for key, each in verbs.items()))


def _resources(names: Sequence[str]) -> str:
    return next((words for words, each in _SHORT_FOR.items() if each == sorted(names)), codes(names))
