"""The workflows, and what a release builds. test_wheel.py tries the wheel, and test_image.py the image."""

import re
import subprocess
from importlib.metadata import version

import pytest
import yaml

from tests.install.release import check_versions, package_chart
from tests.install.tools import documents, helm, of_kind, pod_spec
from tests.support.programs import program
from tests.support.shared import ROOT

WORKFLOWS = sorted((ROOT / ".github" / "workflows").iterdir())
VERSION = version("trimtab")


def test_the_workflows_pass_actionlint_and_shellcheck():
    actionlint, shellcheck = program("actionlint", series="1.7"), program("shellcheck", series="0.11")
    subprocess.run([actionlint, "-shellcheck", shellcheck, *WORKFLOWS], cwd=ROOT, check=True)
    subprocess.run([shellcheck, ROOT / ".ci" / "run"], check=True)


@pytest.mark.parametrize("path", WORKFLOWS, ids=lambda path: path.name)
def test_scripts_get_values_only_as_variables(path):
    jobs = yaml.safe_load(path.read_text())["jobs"].values()
    assert [step for job in jobs for step in job.get("steps", ()) if "${{" in step.get("run", "")] == []


def test_the_tag_and_all_versions_must_agree():
    check_versions(f"v{VERSION}")
    with pytest.raises(SystemExit, match=re.escape(f"The tag is v999.0.0, but version in pyproject.toml is {VERSION}")):
        check_versions("v999.0.0")


def test_the_packaged_chart_runs_the_released_image(tmp_path):
    package_chart("registry.example/owner/name", tmp_path)
    values = {"crds": {"enabled": False}, "drivers": [{"platform": "simulator", "namespace": "lab"}]}
    bodies = documents(helm("template", tmp_path / f"trimtab-{VERSION}.tgz", values=values).stdout)
    images = [pod_spec(body)["containers"][0]["image"] for body in of_kind(bodies, "Deployment")]
    assert images == [f"registry.example/owner/name:{VERSION}"] * 2
