import gc
import json
import signal

import pytest
from click.testing import CliRunner
from hypothesis import settings

from tests.support.builders import flatten
from trimtab.cli.main import main
from trimtab.planning.goals.tier import Faults

pytest_plugins = ["tests.support.live", "tests.support.selection"]

# A shell starts a background job with Ctrl-C ignored, and the commands under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

gc.set_threshold(50_000, 20, 20)  # as the program does

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=100)
settings.load_profile("seeded")


class CommandLine:
    def run(self, *args, stdin=None):
        if isinstance(stdin, list):
            stdin = "\n---\n".join(map(json.dumps, flatten(stdin)))
        return CliRunner().invoke(main, [str(arg) for arg in args], input=stdin, catch_exceptions=False)

    def plan(self, stdin, *args):
        result = self.run("plan", "-f", "-", "-o", "json", *args, stdin=stdin)
        assert result.exit_code == 0, result.stderr
        return json.loads(result.stdout)


@pytest.fixture(autouse=True, scope="session")
def _environment(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        # A command without a kubeconfig must never find a `trimtab serve` that this user runs.
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        # numpy's idle threads cost a tenth of each command's start, and the tests start hundreds.
        patch.setenv("OPENBLAS_NUM_THREADS", "1")
        # The Kubernetes programs take two fifths of a live test's CPU. Rarer collections and one thread save some.
        patch.setenv("GOGC", "400")
        patch.setenv("GOMAXPROCS", "1")
        yield


@pytest.fixture(autouse=True)
def _goal_errors_fail_the_test(monkeypatch):
    """A plan goes on when a goal fails. A test must not."""

    def fail(self, goal, error):
        raise error

    monkeypatch.setattr(Faults, "__setitem__", fail)


@pytest.fixture
def trimtab():
    return CommandLine()
