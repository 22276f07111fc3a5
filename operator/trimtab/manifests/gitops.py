"""Which deployment tool manages a stored object, and so may undo a change to it, or prune it."""

from typing import NamedTuple

from trimtab.api.base import GROUP, Json

LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
# The field manager of serve's manifests folder.
FOLDER_MANAGER = "trimtab-manifests"
MANAGERS = {
    "kustomize-controller": "Flux",
    "helm-controller": "Flux",
    "argocd-controller": "Argo CD",
    "argocd-application-controller": "Argo CD",
    "helm": "Helm",
    FOLDER_MANAGER: "The manifests folder",
}
# Labels and annotations. Helm's come last, because Flux's releases carry them too.
_TRACKING_KEYS = {
    "kustomize.toolkit.fluxcd.io/name": "Flux",
    "helm.toolkit.fluxcd.io/name": "Flux",
    "argocd.argoproj.io/tracking-id": "Argo CD",
    "argocd.argoproj.io/instance": "Argo CD",
    "meta.helm.sh/release-name": "Helm",
}
_TRACKING_LABELS = (
    "kustomize.toolkit.fluxcd.io/",
    "helm.toolkit.fluxcd.io/",
    "argocd.argoproj.io/",
    "applyset.kubernetes.io/",
    "app.kubernetes.io/instance",
    "app.kubernetes.io/managed-by",
)
# The labels and annotations that tell a tool not to prune.
_KEPT = {
    "kustomize.toolkit.fluxcd.io/prune": {"disabled"},
    "kustomize.toolkit.fluxcd.io/reconcile": {"disabled"},
    "kustomize.toolkit.fluxcd.io/ssa": {"ignore"},
    "argocd.argoproj.io/sync-options": {"prune=false"},
    "helm.sh/resource-policy": {"keep"},
}


class Source(NamedTuple):
    name: str
    tracked: bool = True  # False if only the program is known, and not which files it applied


def source_of(stored: Json) -> Source | None:
    """What applied an object. None for what the operator, a driver or a command made."""
    metadata, keys = stored["metadata"], _keys(stored)
    if any(owner.get("controller") for owner in metadata.get("ownerReferences", ())):
        return None
    entries = [entry for entry in metadata.get("managedFields", ()) if not entry.get("subresource")]
    managers = [entry.get("manager", "") for entry in entries]
    if FOLDER_MANAGER in managers:
        return Source("serve")
    if name := keys.get("kustomize.toolkit.fluxcd.io/name"):
        return Source(f"Kustomization/{keys.get('kustomize.toolkit.fluxcd.io/namespace', '')}/{name}")
    if tracking := keys.get("argocd.argoproj.io/tracking-id"):
        # Argo CD ignores an id that was copied from another object.
        name, _, subject = tracking.partition(":")
        own = subject == f"{GROUP}/{stored['kind']}:{metadata['namespace']}/{metadata['name']}"
        parts = ["Application", keys.get("argocd.argoproj.io/installation-id"), name]
        return Source("/".join(filter(None, parts))) if own else None
    by_argo = any(MANAGERS.get(manager) == "Argo CD" for manager in managers)  # Others set that label too.
    if name := keys.get("argocd.argoproj.io/instance") or (keys.get("app.kubernetes.io/instance") if by_argo else ""):
        return Source(f"Application/{name}")
    if name := keys.get("meta.helm.sh/release-name"):
        return Source(f"Helm/{keys.get('meta.helm.sh/release-namespace', '')}/{name}")
    if name := keys.get("applyset.kubernetes.io/part-of"):
        return Source(f"ApplySet/{name}")
    appliers = [name for name, entry in zip(managers, entries, strict=True) if entry.get("operation") == "Apply"]
    appliers = ["kubectl"] if LAST_APPLIED in keys and not by_argo else appliers
    return next((Source(name, tracked=False) for name in appliers if not name.startswith("trimtab")), None)


def is_kept(stored: Json) -> bool:
    keys = _keys(stored)
    return any(words & {*keys.get(key, "").lower().replace(" ", "").split(",")} for key, words in _KEPT.items())


def is_tracking_label(key: str) -> bool:
    return key.startswith(_TRACKING_LABELS)


def _keys(stored: Json) -> dict[str, str]:
    return {**stored["metadata"].get("labels", {}), **stored["metadata"].get("annotations", {})}


def ownership_warning(stored: Json, field: str) -> str | None:
    """For someone about to change a field of the spec."""
    metadata = stored["metadata"]
    for entry in metadata.get("managedFields", ()):
        tool = MANAGERS.get(entry.get("manager", ""))
        if tool and f"f:{field}" in entry.get("fieldsV1", {}).get("f:spec", {}):
            return f"{tool} owns spec.{field} of {metadata['name']}, and may set it back. Change it in Git as well."
    keys = _keys(stored)
    tools = [tool for key, tool in _TRACKING_KEYS.items() if key in keys]
    tools += ["Helm"] * (keys.get("app.kubernetes.io/managed-by") == "Helm")
    if tools:
        return f"{tools[0]} manages {metadata['name']}. If its manifest has spec.{field}, change it in Git as well."
    return None
