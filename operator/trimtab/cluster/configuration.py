"""Finding the cluster and the credentials for it: in a kubeconfig, in the pod, or with `trimtab serve`."""

import os
from pathlib import Path

import yaml
from kubernetes import config
from kubernetes.config import kube_config

from trimtab.cluster import key_files, local
from trimtab.cluster.errors import ClusterError
from trimtab.cluster.login import Login


def load_configuration(kubeconfig: Path | None, context: str | None) -> Login:
    """From the given file, KUBECONFIG or ~/.kube/config, else from the pod's account, else from `trimtab serve`."""
    files = _kubeconfig_files(kubeconfig)
    try:
        if any(Path(file).is_file() for file in files.split(os.pathsep)):
            return _from_kubeconfig(files, context)
        if "KUBERNETES_SERVICE_HOST" in os.environ and not (kubeconfig or context or os.environ.get("KUBECONFIG")):
            return Login(config.load_incluster_config, {})
    except (config.ConfigException, yaml.YAMLError, OSError, TypeError, ValueError, AttributeError, KeyError) as error:
        # YAML's own message quotes the line, which may hold a token.
        mark = getattr(error, "problem_mark", None)
        detail = f"line {mark.line + 1} is not YAML" if mark else " ".join(str(error).split())
        raise ClusterError(f"cannot use the kubeconfig {files} ({detail}): check it, and --context") from error
    raise ClusterError(
        f"no cluster is configured ({files} does not exist): "
        "pass --kubeconfig, set KUBECONFIG, or start one with `trimtab serve` or `trimtab sandbox`"
    )


def _from_kubeconfig(files: str, context: str | None) -> Login:
    """The files are read once, so that `kubectl config use-context` cannot send a running process elsewhere."""
    merged = kube_config.KubeConfigMerger(files).config
    loader = kube_config.KubeConfigLoader(merged, context, config_base_path=None, temp_file_path=str(key_files.FOLDER))
    entry = merged["users"].get_with_name(loader.current_context["context"].get("user"), safe=True)
    user = (entry.safe_get("user") if entry else None) or {}
    if user.get("tokenFile") and (Path(entry.path).parent / user["tokenFile"]).is_file():
        user.pop("token", None)  # kubectl prefers the file, and the client the token.
    return Login(loader.load_and_set, user)


def context_namespace(kubeconfig: Path | None, context: str | None) -> str:
    """The namespace that kubectl would use, for a configuration that has loaded."""
    try:
        contexts, current = config.list_kube_config_contexts(_kubeconfig_files(kubeconfig))
    except config.ConfigException:
        own = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")
        return own.read_text().strip() if own.is_file() else "default"
    chosen = next((entry for entry in contexts if entry["name"] == context), current)
    return str(chosen["context"].get("namespace") or "default")


def context_names(kubeconfig: Path | None) -> list[str]:
    return [str(entry["name"]) for entry in config.list_kube_config_contexts(_kubeconfig_files(kubeconfig))[0]]


def _kubeconfig_files(kubeconfig: Path | None) -> str:
    if given := kubeconfig or os.environ.get("KUBECONFIG"):
        return str(given)
    default = Path("~/.kube/config").expanduser()
    if default.is_file() or "KUBERNETES_SERVICE_HOST" in os.environ:
        return str(default)
    return str(local.kubeconfig() or default)
