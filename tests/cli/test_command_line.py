"""What holds for every command: help, examples, completion, colour, and how the process ends."""

import json
import os
import re
import shlex
import signal
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import click
import pytest

from tests.support.commands import subcommand, walk
from tests.support.shared import ROOT
from tests.support.terminals import on_terminal
from trimtab.cli.completion import for_kubectl
from trimtab.cli.main import main

TRIMTAB = [sys.executable, "-m", "trimtab"]
PROGRAMS = Path(sys.executable).parent
POOL = str(ROOT / "manifests" / "examples" / "uneven-pool")
PATHS = [path for path, _ in walk(main)]


def run(*argv, **options):
    return subprocess.run(argv, **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True} | options)


def libraries_loaded(*argv):
    result = run(*argv, env=os.environ | {"PYTHONVERBOSE": "1"}, check=True)
    assert result.stdout
    return set(re.findall(r"^import '(kopf|kubernetes|matplotlib|numpy)'", result.stderr, re.MULTILINE))


@pytest.mark.parametrize(
    ("argv", "libraries"),
    [
        pytest.param([*TRIMTAB, "--help"], set(), id="help"),
        pytest.param([*TRIMTAB, "--version"], set(), id="version"),
        pytest.param([PROGRAMS / "kubectl_complete-trimtab", ""], set(), id="completing a command"),
        pytest.param([PROGRAMS / "kubectl_complete-trimtab", "driver", ""], set(), id="completing a driver"),
        pytest.param([PROGRAMS / "kubectl_complete-trimtab", "import", ""], set(), id="completing an importer"),
        pytest.param([*TRIMTAB, "plan", "-f", POOL], {"numpy"}, id="plan from files"),
        pytest.param([*TRIMTAB, "status", "-f", POOL], {"numpy"}, id="status from files"),
        pytest.param([*TRIMTAB, "why", "erp", "-f", POOL], {"numpy"}, id="why from files"),
        pytest.param([*TRIMTAB, "capacity", "-f", POOL], {"numpy"}, id="capacity from files"),
    ],
)
def test_it_loads_only_the_libraries_that_it_needs(argv, libraries):
    assert libraries_loaded(*argv) == libraries


def test_only_the_operator_loads_kopf_and_no_command_loads_matplotlib():
    others = """
from tests.support.commands import subcommand, walk
from trimtab.cli.main import main
print([list(walk(subcommand(main, name))) for name in main.commands if name != "operator"])
"""
    assert libraries_loaded(sys.executable, "-c", f"import sys; sys.path.append({str(ROOT)!r}){others}") == {
        "kubernetes",
        "numpy",
    }


# `install kubevirt` only refuses, which its help says: see tests/serve/test_install.py.
@pytest.mark.parametrize("path", [path for path in PATHS if path != ("install", "kubevirt")], ids=" ".join)
def test_every_help_has_examples_that_parse(trimtab, path):
    _, examples = re.split(r"Examples?:\n", trimtab.run(*path, "--help").stdout)
    lines = re.findall(r"(?:^ +|\| |<\()trimtab ([^|>#)\n]*)", examples.replace("\\\n", ""), re.MULTILINE)
    assert any(tuple(shlex.split(line)[: len(path)]) == path for line in lines)
    for words in map(shlex.split, lines):
        if words[1:2] == ["libvirt"] and tuple(words[:2]) not in PATHS:  # Its extra is not installed.
            continue
        command = main
        while isinstance(command, click.Group):
            command = subcommand(command, words.pop(0))
        # The parser alone, since the files that an example names need not exist.
        _, left_over, _ = command.make_parser(click.Context(command)).parse_args(words)
        assert left_over == []


def test_version(trimtab):
    assert trimtab.run("--version").stdout == f"trimtab, version {version('trimtab')}\n"


def test_as_a_kubectl_plugin_the_usage_and_examples_say_so():
    output = run(PROGRAMS / "kubectl-trimtab", "why", "--help").stdout
    assert output.startswith("Usage: kubectl trimtab why ")
    assert "  kubectl trimtab why erp\n" in output


@pytest.mark.parametrize(("no_color", "coloured"), [("", True), ("1", False)])
def test_colour(no_color, coloured):
    with on_terminal(*TRIMTAB, "status", "-f", POOL, NO_COLOR=no_color) as (_, read_until):
        assert ("\x1b[" in read_until("web-1")) == coloured


def test_a_locale_without_blocks_gets_plain_bars():
    result = run(*TRIMTAB, "status", "-f", POOL, env=os.environ | {"PYTHONIOENCODING": "latin-1"})
    assert re.search(r"pve1 +#+\.+ +86%", result.stdout)


@pytest.mark.parametrize("args", [["--help"], ["why", "erp", "-f", POOL]], ids=["help", "why"])
def test_a_closed_pipe_ends_it_quietly(args):
    reader, writer = os.pipe()
    os.close(reader)
    result = run(*TRIMTAB, *args, stdout=writer)
    os.close(writer)
    assert (result.returncode, result.stderr) == (141, "")


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_a_full_disk_is_an_error():
    with Path("/dev/full").open("w") as full:
        result = run(*TRIMTAB, "completion", "zsh", stdout=full)
    assert (result.returncode, result.stderr) == (2, "Error: No space left on device\n")


def test_ctrl_c_is_no_verdict():
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([*TRIMTAB, "status", "-f", "-"], **pipes) as process:
        process.stdin.write(b" " * 2**20)  # More than a pipe holds, so the command is reading by the end of it.
        process.stdin.flush()
        process.send_signal(signal.SIGINT)
        assert (*process.communicate(timeout=45), process.returncode) == (b"", b"\nInterrupted.\n", 130)


def test_completion_in_bash():
    script = """
        source <(trimtab completion bash)
        COMP_WORDS=(trimtab why -f "$1" node/p) COMP_CWORD=4
        $(complete -p trimtab | cut -d' ' -f5) trimtab
        echo "${COMPREPLY[@]}"
    """
    environment = os.environ | {"PATH": f"{PROGRAMS}{os.pathsep}{os.environ['PATH']}"}
    result = run("bash", "-c", script, "bash", POOL, env=environment)
    assert (result.stdout, result.stderr) == ("node/pve1 node/pve2 node/pve3 node/pve4\n", "")


@pytest.mark.parametrize(
    ("words", "offered"),
    [
        (["wh"], ["why", ":4"]),
        (["why", "-f", POOL, "web"], ["web-1", "web-2", ":4"]),
        (["plan", "-f", POOL, "--drain", "pve4"], ["pve4", ":4"]),
        (["status", "-f", POOL, "-n", ""], ["default", ":4"]),
        (["status", "-o", "j"], ["json", ":4"]),
        (["status", "-f", ""], [":0"]),
        (["why", "-f", "-", ""], [":4"]),
        (["why", "--kubeconfig", "absent", ""], [":4"]),
    ],
)
def test_completion_for_kubectl(words, offered, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["kubectl_complete-trimtab", *words])
    for_kubectl()
    output, errors = capsys.readouterr()
    assert ([line.partition("\t")[0] for line in output.splitlines()], errors) == (offered, "")


@pytest.mark.parametrize("asked", ["status", "why erp", "plan", "capacity", "history", "report"])
def test_the_manual_names_each_field_of_the_json_output(trimtab, asked):
    page = (ROOT / "docs/reference/command-line.md").read_text()
    section = page.partition(f"### {asked.split()[0]}\n")[2].partition("###")[0]
    data = json.loads(trimtab.run(*asked.split(), "-f", POOL, "-o", "json").stdout)
    [fields] = data.get("pools", [data])
    assert fields.keys() - {"namespace", *re.findall(r"`(\w+)\??`", section)} == set()
