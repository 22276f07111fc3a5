"""One real control plane for the whole run. Each test has a namespace, and so a pool, of its own."""

from itertools import count

import pytest

from tests.support.gate import Gate
from tests.support.harness import Namespace
from tests.support.proxy import Proxy
from tests.support.shared import ROOT
from trimtab.api.crds import render_stream
from trimtab.sandbox import Sandbox

_numbers = count(1)


@pytest.fixture(scope="session")
def shared_sandbox():
    with Sandbox() as sandbox:
        sandbox.install_crds(render_stream())
        sandbox.kubectl("apply", "-f", str(ROOT / "manifests" / "rbac.yaml"))
        yield sandbox


@pytest.fixture(scope="session")
def box(shared_sandbox):
    """Tests that change the whole cluster override this with a sandbox of their own."""
    return shared_sandbox


@pytest.fixture
def new_namespace(box):
    made = []

    def make():
        made.append(Namespace(box, f"pool-{next(_numbers)}"))
        return made[-1]

    yield make
    for namespace in made:
        namespace.close()


@pytest.fixture
def pool(new_namespace):
    return new_namespace()


@pytest.fixture
def gate(box):
    gate = Gate(box)
    yield gate
    gate.close()


@pytest.fixture
def proxy(pool, tmp_path):
    proxy = Proxy(pool.kubeconfig(), tmp_path)
    yield proxy
    proxy.close()
