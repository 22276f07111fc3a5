"""Argo CD's own controllers as processes, and a Git repository for them. The CLI's binary holds the servers too."""

import os
import socket

from tests.install.cluster import programs
from tests.support.health import ARGO

NAMESPACE = "argocd"
_REDIS, _REPO_SERVER = ("127.0.0.1", 6379), ("127.0.0.1", 8081)


def resource(kind, name, spec):
    return {"apiVersion": "argoproj.io/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec}


def crd(kind):
    """The package has no CRDs. These take any content."""
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    version = {"name": "v1alpha1", "served": True, "storage": True, "schema": schema}
    version |= {"subresources": {"status": {}}} if kind == "ApplicationSet" else {}
    names = {"kind": kind, "plural": f"{kind.lower()}s"}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{names['plural']}.argoproj.io"},
        "spec": {"group": "argoproj.io", "scope": "Namespaced", "names": names, "versions": [version]},
    }


def listens(address):
    with socket.socket() as probe:
        return probe.connect_ex(address) == 0


class ArgoCD:
    def __init__(self, cluster):
        self.cluster, self.repository = cluster, cluster.folder / "repository"
        self.url = self.repository.as_uri()
        cluster.run("git", "init", "--initial-branch=main", self.repository)

    def start(self):
        self._configure()
        cluster, redis, repo_server = self.cluster, "{}:{}".format(*_REDIS), "{}:{}".format(*_REPO_SERVER)
        cluster.spawn("redis", [programs()["redis-server"], "--bind", _REDIS[0], "--save", ""])
        cluster.wait_for(lambda: listens(_REDIS))
        self._spawn("repo-server", f"--redis={redis}")
        cluster.wait_for(lambda: listens(_REPO_SERVER))
        own = f"--namespace={NAMESPACE}"
        self._spawn(
            "application-controller",
            own,
            f"--redis={redis}",
            f"--repo-server={repo_server}",
            "--persist-resource-health",
        )
        self._spawn("applicationset-controller", own, f"--argocd-repo-server={repo_server}", "--probe-addr=:8091")

    def stop(self):
        for part in ("applicationset-controller", "application-controller", "repo-server"):
            self.cluster.stop(f"argocd-{part}")
        self.cluster.stop("redis")

    def commit(self):
        git = ["git", "-C", self.repository, "-c", "user.name=Test", "-c", "user.email=test@localhost"]
        self.cluster.run(*git, "add", "--all")
        self.cluster.run(*git, "commit", "--message=Change")

    def add_application(self, name, source, options):
        """It is synced to the namespace of its name."""
        spec = {
            "project": "default",
            "source": {"repoURL": self.url, "targetRevision": "main"} | source,
            "destination": {"server": "https://kubernetes.default.svc", "namespace": name},
            "syncPolicy": {"automated": {"prune": True, "selfHeal": True}, "syncOptions": options},
        }
        self.cluster.apply(resource("Application", name, spec), namespace=NAMESPACE)

    def application(self, name):
        return self.cluster.items(NAMESPACE, "applications").get(name, {})

    def refresh(self, name):
        """Return once Argo CD has compared Git with the cluster again."""
        mark = "argocd.argoproj.io/refresh"
        self.cluster.kubectl("annotate", "application", "-n", NAMESPACE, name, "--overwrite", f"{mark}=normal")
        self.cluster.wait_for(lambda: mark not in self.application(name)["metadata"].get("annotations", {}))

    def wait_for(self, name, health="Healthy"):
        """Return the application's status once a sync is over, and it is Synced with that health."""
        status = {}

        def reached():
            status.update(self.application(name).get("status", {}))
            parts = (("operationState", "phase"), ("sync", "status"), ("health", "status"))
            return [status.get(part, {}).get(field) for part, field in parts] == ["Succeeded", "Synced", health]

        try:
            self.cluster.wait_for(reached)
        except AssertionError as error:
            for entry in (*status.get("conditions", ()), *status.get("resources", ())):
                error.add_note(str(entry))
            raise
        return status

    def _configure(self):
        cluster = self.cluster
        cluster.apply(*map(crd, ("Application", "ApplicationSet", "AppProject")))
        cluster.kubectl("wait", "--for=condition=Established", "crd", "--all")
        for command in (
            ["create", "namespace", NAMESPACE],
            ["create", "configmap", "argocd-cm"],
            ["create", "secret", "generic", "argocd-secret", "--from-literal=server.secretkey=test"],
            ["label", "configmap/argocd-cm", "secret/argocd-secret", "app.kubernetes.io/part-of=argocd"],
            ["patch", "configmap", "argocd-cm", "--patch-file", ARGO / "health.yaml"],
        ):
            cluster.kubectl("-n", NAMESPACE, *command)
        anything = {
            "sourceRepos": ["*"],
            "destinations": [{"server": "*", "namespace": "*"}],
            "clusterResourceWhitelist": [{"group": "*", "kind": "*"}],
        }
        cluster.apply(resource("AppProject", "default", anything), namespace=NAMESPACE)

    def _spawn(self, part, *args):
        (scratch := self.cluster.folder / part).mkdir()
        tools = [str(programs()[name].parent) for name in ("helm", "kustomize")]
        self.cluster.spawn(
            f"argocd-{part}",
            [programs()["argocd"], *args],
            ARGOCD_BINARY_NAME=f"argocd-{part}",
            ARGOCD_FAKE_IN_CLUSTER="true",  # It takes the kubeconfig for the cluster that it runs in.
            ARGOCD_GPG_ENABLED="false",
            ARGOCD_PLUGINSOCKFILEPATH=str(scratch),
            TMPDIR=str(scratch),
            PATH=os.pathsep.join([*tools, os.environ["PATH"]]),
        )
