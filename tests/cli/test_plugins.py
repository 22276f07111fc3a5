"""Finding drivers and importers by entry point. tests/install/test_plugin.py runs an outside package."""

import re

import click
import pytest
from click.shell_completion import ShellComplete
from click.testing import CliRunner

from tests.support.manual import DOCS
from trimtab import plugin
from trimtab.cli.importers import import_
from trimtab.cli.lazy import LazyGroup
from trimtab.cli.plugins import plugins


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Write a package as pip would, and return `trimtab driver` as a new process would find it."""

    def install(package, entry, source=""):
        folder, module = tmp_path / package, f"{tmp_path.name}_{package}"
        (info := folder / f"{package}-1.dist-info").mkdir(parents=True)
        (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {package}\nVersion: 1\n")
        (info / "entry_points.txt").write_text(f"[trimtab.drivers]\n{entry.format(module=module)}\n")
        (folder / f"{module}.py").write_text(source)
        monkeypatch.syspath_prepend(folder)
        return LazyGroup("driver", commands=plugins("trimtab.drivers"))

    return install


def assert_fails_alone(group, name, message):
    result = CliRunner().invoke(group, [name])
    assert (result.exit_code, result.stdout, len(result.stderr.splitlines())) == (2, "", 1)
    assert message in result.stderr
    listing = CliRunner().invoke(group, ["--help"]).stdout
    assert re.search(rf"^  {name} +Not available\.", listing, re.MULTILINE)
    assert re.search(r"^  exec +Carry out each move", listing, re.MULTILINE)
    assert CliRunner().invoke(group, ["exec", "--help"]).exit_code == 0
    complete = ShellComplete(group, {}, "driver", "").get_completions
    assert [item.value for item in complete([], name)] == [name]
    assert [item.value for item in complete([name], "--")] == ["--help"]


@pytest.mark.parametrize(
    ("extra", "source", "cause"),
    [
        ("", "import absent", "(ModuleNotFoundError: No module named 'absent'): upgrade or reinstall"),
        ("[api]", "import absent", "(ModuleNotFoundError: No module named 'absent'): run `pip install 'acme[api]'`"),
        ("[api]", "raise OSError('one\\ntwo')", "(OSError: one\\ntwo): upgrade or reinstall"),
        ("", "def", "(SyntaxError: "),
        ("", "raise SystemExit(0)", "(SystemExit: 0)"),
        ("", "", "(AttributeError: "),
    ],
)
def test_a_plug_in_that_cannot_be_imported(install, extra, source, cause):
    group = install("acme", f"xen = {{module}}:driver {extra}", source)
    assert_fails_alone(group, "xen", f"Error: cannot load the plug-in xen of the package acme {cause}")


def test_an_entry_point_that_is_no_command(install):
    assert_fails_alone(install("acme", "xen = json:loads"), "xen", "acme (json:loads is not a click command)")


def test_two_packages_with_one_name(install):
    group = install("acme", "proxmox = {module}:driver")
    assert_fails_alone(group, "proxmox", "proxmox is declared by the packages acme and trimtab: uninstall all but one")


def test_an_extra_of_trimtab_is_installed_from_a_clone(install):
    group = install("trimtab", "xen = {module}:driver [xen]", "import absent")
    assert (
        CliRunner()
        .invoke(group, ["xen"])
        .stderr.endswith(
            "in a clone of Trimtab, run `pip install '.[xen]'`, or add that extra to your `pipx install --force`\n"
        )
    )


def test_a_platform_error_of_an_importer_is_an_error_line(trimtab, monkeypatch):
    def fail():
        raise plugin.PlatformError("Unreachable", "xen1 does not answer")

    monkeypatch.setitem(import_.commands, "xen", click.Command("xen", callback=fail))
    result = trimtab.run("import", "xen")
    assert (result.exit_code, result.stderr) == (2, "Error: xen1 does not answer\n")


def test_the_manual_describes_every_public_name():
    page = (DOCS / "drivers" / "writing.md").read_text()
    assert [name for name in plugin.__all__ if not re.search(rf"`{name}[`(]", page)] == []
