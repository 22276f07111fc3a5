"""Every `trimtab` command in the manual parses, and those that need no cluster run and print what it shows.

tests/docs/test_tasks.py runs the tasks.
"""

import json
import re
import shutil

import click
import pytest

from tests.support.commands import lacks_extra, subcommand
from tests.support.manual import PAGES, examples, mentions
from tests.support.shared import ROOT
from trimtab.cli.lazy import LazyCommand
from trimtab.cli.main import main

GIB = 1 << 30
PROXMOX_LISTING = [
    *(
        {"id": f"node/{name}", "type": "node", "node": name, "status": "online"}
        | {"cpu": 0.1, "maxcpu": 16, "mem": 12 * GIB, "maxmem": 64 * GIB}
        for name in ("pve1", "pve2")
    ),
    {"id": "qemu/100", "type": "qemu", "vmid": 100, "name": "mail", "node": "pve1", "status": "running"}
    | {"cpu": 0.2, "maxcpu": 4, "mem": 6 * GIB, "maxmem": 8 * GIB},
]


def parse(words, whole):
    """Running text may name a command without its arguments, but an example must be `whole`."""
    command, words = main, list(words)
    while isinstance(command, click.Group) and words and not words[0].startswith("-"):
        if words[0].isupper() and not whole:  # a placeholder
            return
        command = subcommand(command, words.pop(0))
    context = click.Context(command)
    values, left_over, _ = command.make_parser(context).parse_args(words)
    assert left_over == []
    assert not (whole and isinstance(command, click.Group))
    for parameter in command.params:
        value = values.get(parameter.name)
        if not (value and isinstance(value, str | list | tuple | bool)):
            assert not (whole and parameter.required), f"{parameter.name} is missing"
        elif not isinstance(parameter.type, click.Path):  # The reader's files are not here.
            parameter.type_cast_value(context, value)


def needs_nothing(example):
    first, *_ = example.pipeline
    if any(words[0] != "trimtab" for words in example.pipeline) or "--live" in first or first[1] == "restore":
        return False
    return "-f" in first[:-1] or first[1:3] == ["import", "host"] or (first[1] == "completion" and len(first) > 2)


def without_widths(text):
    """Bars grow with the window."""
    return re.sub(r"[ █░]+", " ", text.strip())


def offline():
    pages = [page for page in PAGES if page.name != "commands.md"]  # The help's examples name the reader's own files.
    found = [e for page in pages for read in (examples, mentions) for e in read(page.read_text()) if needs_nothing(e)]
    return [pytest.param(example, id=str(example)) for example in found]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_commands_parse(page, monkeypatch):
    if page.name == "writing.md":  # Its reader has installed the example package.
        monkeypatch.syspath_prepend(page.parent / "example")
        for group, attribute in (("driver", "driver"), ("import", "importer")):
            command = LazyCommand("jsonfile", f"trimtab_jsonfile:{attribute}")
            monkeypatch.setitem(subcommand(main, group).commands, "jsonfile", command)
    unparsed = None
    for read, whole in ((examples, True), (mentions, False)):
        for example in read(page.read_text()):
            for program, *words in example.pipeline:
                if program == "trimtab":
                    try:
                        parse(words, whole)
                    except (click.ClickException, KeyError, AssertionError) as error:
                        if not lacks_extra(error):
                            pytest.fail(f"{example}: {error!r}")
                        unparsed = error.message
    if unparsed:
        pytest.skip(f"the other commands parse, but {unparsed}")


@pytest.mark.parametrize(
    "line", ["drian pve2", "drain", "drain pve2 --timeout soon", "plan --chek", "plan -o xml", "driver", "crds all"]
)
def test_a_wrong_example_is_noticed(line):
    with pytest.raises((click.UsageError, KeyError, AssertionError)):
        parse(line.split(), whole=True)


@pytest.mark.parametrize("example", offline())
def test_commands_that_need_no_cluster_run(example, trimtab, tmp_path, monkeypatch):
    (tmp_path / "manifests").symlink_to(ROOT / "manifests")
    (tmp_path / "resources.json").write_text(json.dumps(PROXMOX_LISTING))
    shutil.copytree(ROOT / "manifests" / "examples" / "uneven-pool", tmp_path / "pool")
    # As `import proxmox --trace` leaves them.
    (tmp_path / "pool.yaml").write_text("\n---\n".join(path.read_text() for path in sorted(tmp_path.glob("pool/*"))))
    shutil.copy(ROOT / "manifests" / "examples" / "simulation" / "day.csv", tmp_path / "week.csv")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "none"))
    output = None
    for _, *words in example.pipeline:
        result = trimtab.run(*words, stdin=output)
        assert result.exit_code == 0, result.output
        output = result.stdout
    assert output
    if example.output is not None and example.output.strip():
        assert without_widths(output) == without_widths(example.output)
