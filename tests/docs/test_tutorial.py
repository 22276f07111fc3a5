"""docs/tutorial.md as its reader follows it: each command as written, in a shell with a fresh HOME.

In the output that the page shows, `...` stands for any text.
"""

import json
import os
import re
import signal
import subprocess
import sys
import sysconfig
from contextlib import suppress
from pathlib import Path

import pytest

from tests.support.harness import wait_for
from tests.support.manual import DOCS, FENCE
from tests.support.shared import ROOT
from trimtab.sandbox.binaries import find_binaries
from trimtab.sandbox.cache import cache_directory

PAGE = (DOCS / "tutorial.md").read_text()
REPEATABLE = ("trimtab status", "trimtab why", "trimtab history")
# Bars, times, and the names of Migrations.
VARYING = re.compile(r"[█░]+|(\d{4}-)?\d\d-\d\d \d\d:\d\d(:\d\d,\d+)?|-[0-9a-f]{10}\b|(?<=Finished in )[^,]+")


def shows(shown, output):
    shown, output = (" ".join(VARYING.sub("#", text).split()) for text in (shown, output))
    return re.fullmatch(".*".join(re.escape(part.strip()) for part in shown.split("...")), output)


class Terminal:
    """Keeps the folder and the variables from one command to the next. Its reader answers yes."""

    def __init__(self, variables, screen):
        self.variables, self.screen = variables, screen

    def start(self, script):
        keyboard, stdin = os.openpty()
        os.write(keyboard, b"y\n")
        self.keyboard = os.fdopen(keyboard)
        with os.fdopen(stdin) as stdin, self.screen.open("w") as screen:
            options = {"cwd": self.variables["PWD"], "env": self.variables, "stdin": stdin, "stdout": screen}
            return subprocess.Popen(["bash", "-ec", script], stderr=subprocess.STDOUT, **options)

    def run(self, script):
        saved = self.screen.with_suffix(".env")
        with self.start(f"{script}\nenv -0 > '{saved}'") as shell, self.keyboard:
            try:
                assert shell.wait(300) == 0, f"{script}\n{self.screen.read_text()}"
            finally:
                shell.kill()
        self.variables = dict(entry.split("=", 1) for entry in saved.read_text().split("\0") if entry)
        return self.screen.read_text()

    def expect(self, shown, read):
        with suppress(AssertionError):  # The next line says more than a timeout.
            return wait_for(lambda: shows(shown, read()))
        pytest.fail(f"The page shows:\n{shown}\nThe terminal shows:\n{self.screen.read_text()}")


def fresh_variables(home):
    """To spare downloads, the new user borrows this one's libraries, Kubernetes programs and settings for pip.

    tests/install/test_wheel.py installs the libraries too.
    """
    find_binaries()
    (home / ".cache" / "trimtab").mkdir(parents=True)
    (home / ".cache" / "trimtab" / "sandbox").symlink_to(cache_directory())
    (libraries := home.with_name("libraries")).mkdir()
    for path in Path(sysconfig.get_path("purelib")).iterdir():
        if not re.match(r"(trimtab|pip|setuptools)\b", path.name):
            (libraries / path.name).symlink_to(path)
    settings = subprocess.check_output([sys.executable, "-m", "pip", "config", "list"], text=True)
    return (
        {
            f"PIP_{key.upper().replace('-', '_')}": value
            for key, value in re.findall(r"^global\.(.+?)='(.*)'$", settings, re.M)
        }
        | {name: value for name, value in os.environ.items() if not name.startswith(("XDG_", "KUBECONFIG", "PYTHON"))}
        | {"PYTHONPATH": str(libraries), "PIP_DISABLE_PIP_VERSION_CHECK": "1", "PIP_NO_CACHE_DIR": "1"}
        | {"HOME": str(home), "PWD": str(ROOT), "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    )


def check_the_outcome(terminal):
    def listed(kind):
        return json.loads(terminal.run(f"data/bin/kubectl --cache-dir=kubectl get {kind} -o json"))["items"]

    [maintenance] = listed("rollingmaintenances")
    assert maintenance["status"]["phase"] == "Succeeded"
    nodes = {body["metadata"]["name"]: body["status"]["nodeName"] for body in listed("computeworkloads")}
    assert nodes["web-1"] != nodes["web-2"]
    assert set(nodes.values()) == set(maintenance["spec"]["done"]) == {"pve1", "pve2", "pve3"}


@pytest.mark.live
def test_the_tutorial_works_as_written(tmp_path):
    variables = fresh_variables(home := tmp_path / "home")
    first, second = Terminal(variables, tmp_path / "first"), Terminal(variables, tmp_path / "second")
    (_, install), (_, serving), *steps, (_, clean_up) = FENCE.findall(PAGE)
    first.run(install)

    command, shown = serving.removeprefix("$ ").split("\n", 1)
    with first.start(f"exec {command}") as serve, first.keyboard:
        try:
            first.expect(shown, first.screen.read_text)
            for language, block in steps:
                follow(second, language, block)
            check_the_outcome(second)
        finally:
            serve.send_signal(signal.SIGINT)
    assert serve.returncode == 0
    assert "Traceback" not in first.screen.read_text()

    second.run(clean_up)
    assert [path for path in home.rglob("*") if path.is_file() and "trimtab" in str(path.relative_to(home))] == []


def follow(terminal, language, block):
    if language == "yaml":
        name = re.findall(r"`(.+)`:\s+```yaml", PAGE[: PAGE.index(block)])[-1]
        Path(terminal.variables["PWD"], name).write_text(block)
    elif language == "sh":
        terminal.run(block)
    else:
        command, shown = block.removeprefix("$ ").split("\n", 1)
        if command.startswith(REPEATABLE):
            terminal.expect(shown, lambda: terminal.run(command))
        else:
            assert shows(shown, output := terminal.run(command)), output
