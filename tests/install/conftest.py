"""A control plane of its own: these tests install and remove cluster-wide things, and run an operator for all pools."""

from itertools import count

import pytest

from tests.install.pods import Pod
from tests.install.tools import MANIFESTS
from tests.support.harness import Namespace
from trimtab.sandbox import Sandbox

_numbers = count(1)


@pytest.fixture(scope="package")
def box():
    with Sandbox() as sandbox:
        sandbox.install_crds(sandbox.kubectl("kustomize", str(MANIFESTS / "crds")).stdout)
        sandbox.kubectl("apply", "--server-side", "-k", str(MANIFESTS / "roles"))
        yield sandbox


@pytest.fixture
def new_pool(box):
    def make():
        pool = Namespace(box, f"restricted-{next(_numbers)}")  # The fixture `pool` numbers its own.
        labels = {"pod-security.kubernetes.io/enforce": "restricted"}
        pool.api.merge(f"/api/v1/namespaces/{pool.name}", {"metadata": {"labels": labels}})
        return pool

    return make


@pytest.fixture
def pod(box, tmp_path):
    made = []

    def make(namespace, deployment):
        made.append(Pod(box, namespace, deployment, tmp_path))
        return made[-1]

    yield make
    for started in [one for one in made if one.process]:
        started.process.kill()
        started.process.wait()
        print(started.log())
