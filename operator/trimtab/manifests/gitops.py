"""Whether a deployment tool manages a stored object, and so may undo a change to it."""

from trimtab.api.base import Json

_MANAGERS = {
    "kustomize-controller": "Flux",
    "helm-controller": "Flux",
    "argocd-controller": "Argo CD",
    "argocd-application-controller": "Argo CD",
    "helm": "Helm",
    "trimtab-manifests": "The manifests folder",
}
# Labels and annotations. Helm's come last, because Flux's releases carry them too.
_TRACKING_KEYS = {
    "kustomize.toolkit.fluxcd.io/name": "Flux",
    "helm.toolkit.fluxcd.io/name": "Flux",
    "argocd.argoproj.io/tracking-id": "Argo CD",
    "argocd.argoproj.io/instance": "Argo CD",
    "meta.helm.sh/release-name": "Helm",
}


def ownership_warning(stored: Json, field: str) -> str | None:
    """For someone about to change a field of the spec."""
    metadata = stored["metadata"]
    for entry in metadata.get("managedFields", ()):
        tool = _MANAGERS.get(entry.get("manager", ""))
        if tool and f"f:{field}" in entry.get("fieldsV1", {}).get("f:spec", {}):
            return f"{tool} owns spec.{field} of {metadata['name']}, and may set it back. Change it in Git as well."
    keys = metadata.get("labels", {}) | metadata.get("annotations", {})
    tools = [tool for key, tool in _TRACKING_KEYS.items() if key in keys]
    tools += ["Helm"] * (keys.get("app.kubernetes.io/managed-by") == "Helm")
    if tools:
        return f"{tools[0]} manages {metadata['name']}. If its manifest has spec.{field}, change it in Git as well."
    return None
