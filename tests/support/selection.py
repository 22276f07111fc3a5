"""Which tests are live, and in what order the files run."""

from collections import defaultdict

import pytest

from tests.support.shared import ROOT

LIVE_FIXTURES = {"box", "prometheus"}
LIVE_FOLDERS = {"install", "lab", "sandbox", "serve"}

# Longest first, so that no worker begins a long file when the others are nearly done. The rest go by their
# number of live tests.
LONGEST = [
    "faults/test_run.py",
    "docs/test_tutorial.py",
    "install/test_wheel.py",
    "lab/test_serve.py",
    "lab/",
    "serve/",
    "install/",
    "sandbox/",
    "drivers/proxmox/test_tour.py",
    "controller/test_teardown.py",
    "drivers/proxmox/test_driver.py",
    "cli/test_acting.py",
    "drivers/kubevirt/test_driver.py",
    "cli/test_maintain_live.py",
    "controller/",
    "planning/",
    "allocation/",
]


@pytest.hookimpl(tryfirst=True)  # Before `-m` selects.
def pytest_collection_modifyitems(items):
    files = defaultdict(list)
    for item in items:
        if LIVE_FIXTURES.intersection(item.fixturenames) or item.path.parent.name in LIVE_FOLDERS:
            item.add_marker(pytest.mark.live)
        files[item.path].append(item)
    items[:] = [item for tests in sorted(files.values(), key=_position) for item in tests]


def _position(tests):
    """The shared sandbox uses CPU from its first test to the end of the run, so the files that need it come last."""
    needs_sandbox = any("shared_sandbox" in test.fixturenames for test in tests)
    path = tests[0].path.relative_to(ROOT / "tests").as_posix()
    rank = next((rank for rank, prefix in enumerate(LONGEST) if path.startswith(prefix)), len(LONGEST))
    return needs_sandbox, rank, -sum(bool(test.get_closest_marker("live")) for test in tests)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    """A test that is not marked live can neither use the cache of programs nor fill it, so a missing mark fails.

    An environment variable also reaches its subprocesses, and a hook also covers fixtures of a wider scope.
    """
    with pytest.MonkeyPatch.context() as patch:
        if not item.get_closest_marker("live"):
            cache = item.config.cache.mkdir("this-test-needs-the-mark-live")
            (cache / "trimtab").touch()  # A file, where the cache needs a folder.
            patch.setenv("XDG_CACHE_HOME", str(cache))
        return (yield)
