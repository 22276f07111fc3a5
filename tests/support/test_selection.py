import pytest

from tests.support.programs import program
from trimtab.sandbox.errors import SandboxError


def test_a_test_that_is_not_marked_live_gets_no_server():
    with pytest.raises(SandboxError, match="this-test-needs-the-mark-live"):
        program("etcd")
