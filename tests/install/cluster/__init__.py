"""`make test-cluster`: the image, the chart under a real kubelet, and the GitOps example under real Argo CD."""

from tests.support.programs import program

# Set only inside the node's namespaces, to its folder. The tests are skipped without it.
FOLDER_VARIABLE = "TRIMTAB_TEST_NODE"

_PACKAGES = {
    "argocd": ("argocd-cli", "3.4"),
    "helm": ("kubernetes-helm", "4.2"),
    "kubelet": ("kubernetes-node", "1.34"),
    "kube-scheduler": ("kubernetes-server", "1.34"),
    "kustomize": ("kustomize", "5.8"),
    "redis-server": ("redis-server", None),
}


def programs():
    """Those that the sandbox does not find, by name. The first call downloads them."""
    return {name: program(package, name, series) for name, (package, series) in _PACKAGES.items()}
