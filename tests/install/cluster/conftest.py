import os
from pathlib import Path

import pytest

from tests.install.cluster import FOLDER_VARIABLE
from tests.install.cluster.node import Node


@pytest.fixture(scope="session")
def cluster():
    if FOLDER_VARIABLE not in os.environ:
        pytest.skip("needs root and a kubelet: run `make test-cluster`")
    node = Node(Path(os.environ[FOLDER_VARIABLE]))
    node.start()
    return node
