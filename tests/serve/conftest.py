import sys

import pytest

from tests.serve.harness import Serve
from tests.support.debian import unpacked


@pytest.fixture(autouse=True, scope="session")
def _linux():
    if sys.platform != "linux":
        pytest.skip("`trimtab serve` runs on Linux only")


@pytest.fixture
def serve(tmp_path):
    """Not started yet."""
    with Serve(tmp_path) as result:
        yield result


@pytest.fixture(scope="session")
def fixed_etcd():
    """One that does not lose acknowledged writes."""
    if (root := unpacked("etcd", lambda _: ["etcd-server"])) is None:
        pytest.skip("without apt, there is no etcd that keeps every acknowledged write")
    return root / "usr" / "bin" / "etcd"
