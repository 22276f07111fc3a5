"""Finding the cluster and the credentials for it: in a kubeconfig, in the pod, or with `trimtab serve`."""

import base64
import functools
import os
from pathlib import Path
from typing import Any

import yaml
from kubernetes import client, config
from kubernetes.config import incluster_config, kube_config

from trimtab.api.base import Json
from trimtab.cluster import credentials, local
from trimtab.cluster.credentials import Credentials, Identity, from_token_file
from trimtab.cluster.errors import ClusterError
from trimtab.cluster.exec_plugin import ExecPlugin


class Configuration(client.Configuration):
    credentials: Credentials | None = None  # left out, those that the official client found


def load_configuration(kubeconfig: Path | None, context: str | None) -> client.Configuration:
    """From the given file, KUBECONFIG or ~/.kube/config, else from the pod's account, else from `trimtab serve`."""
    configuration = Configuration()
    files = _kubeconfig_files(kubeconfig)
    try:
        if any(Path(file).is_file() for file in files.split(os.pathsep)):
            _Loader(kube_config.KubeConfigMerger(files).config, context, config_base_path=None).fill(configuration)
        elif "KUBERNETES_SERVICE_HOST" in os.environ and not (kubeconfig or context or os.environ.get("KUBECONFIG")):
            config.load_incluster_config(configuration)
            configuration.credentials = _rereading(Path(incluster_config.SERVICE_TOKEN_FILENAME))
        else:
            raise ClusterError(
                f"no cluster is configured ({files} does not exist): "
                "pass --kubeconfig, set KUBECONFIG, or start one with `trimtab serve` or `trimtab sandbox`"
            )
    except (config.ConfigException, yaml.YAMLError, OSError, TypeError, ValueError, AttributeError, KeyError) as error:
        # YAML's own message quotes the line, which may hold a token.
        mark = getattr(error, "problem_mark", None)
        detail = f"line {mark.line + 1} is not YAML" if mark else " ".join(str(error).split())
        raise ClusterError(f"cannot use the kubeconfig {files} ({detail}): check it, and --context") from error
    configuration.retries = False
    configuration.connection_pool_maxsize = 32
    return configuration


def credentials_of(configuration: client.Configuration) -> Credentials:
    def fetch() -> Identity:
        try:
            header = configuration.get_api_key_with_prefix("BearerToken", alias="authorization")
        except Exception as error:  # An auth-provider's library may raise anything, and quote anything.
            raise ClusterError(f"the kubeconfig's auth-provider failed ({type(error).__name__})") from None
        if header and not header.strip().isprintable():
            raise ClusterError("the kubeconfig's token is not on one line")
        return Identity(header.strip() if header else None)

    own = configuration.credentials if isinstance(configuration, Configuration) else None
    return own or Credentials(fetch, credentials.REREAD_SECONDS)


def _rereading(token_file: Path) -> Credentials:
    return Credentials(functools.partial(from_token_file, token_file), credentials.REREAD_SECONDS)


_OfficialLoader: Any = kube_config.KubeConfigLoader  # It has no annotations.


class _Loader(_OfficialLoader):  # type: ignore[misc]
    """The official loader, but for token files and plugins."""

    def fill(self, configuration: Configuration) -> None:
        user = self._user.value if self._user else {}
        directory = Path(self._get_base_path(self._user.path if self._user else None))
        # As with kubectl, a file that exists goes before a token.
        if user.get("tokenFile") and (not user.get("token") or (directory / user["tokenFile"]).is_file()):
            configuration.credentials = _rereading(directory / user["tokenFile"])
        self.load_and_set(configuration)
        if user.get("exec") and not configuration.api_key:
            plugin = ExecPlugin(user["exec"], directory, self._cluster_info(configuration))
            configuration.credentials = Credentials(plugin.fetch)

    def _load_from_exec_plugin(self) -> None:
        pass

    def _cluster_info(self, configuration: Configuration) -> Json:
        cluster = self._cluster.value
        known = ("server", "tls-server-name", "insecure-skip-tls-verify", "proxy-url", "disable-compression")
        info = {key: cluster[key] for key in known if key in cluster}
        if authority := configuration.ssl_ca_cert:
            info["certificate-authority-data"] = base64.b64encode(Path(authority).read_bytes()).decode()
        for extension in cluster.get("extensions") or ():
            if extension["name"] == "client.authentication.k8s.io/exec":
                info["config"] = extension["extension"]
        return info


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
