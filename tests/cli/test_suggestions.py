"""The commands that `status`, `why`, `plan` and `report` suggest reach the pool that was asked about."""

import re
import shlex
from pathlib import Path

import pytest
import yaml

from tests.support.builders import node, policy, workload
from trimtab.cli.common.suggestions import for_same_pool


@pytest.mark.parametrize("asked", [["status"], ["why", "node/a"], ["report"]], ids=" ".join)
def test_a_command_that_is_suggested_for_files_runs_as_it_is_copied(trimtab, tmp_path, asked):
    path = tmp_path / "my pool.yaml"
    path.write_text(yaml.safe_dump_all([node("a"), node("b"), workload("v", "a", 40), workload("w", "b", 40)]))
    commands = re.findall(r"`trimtab (plan [^`]+)`", trimtab.run(*asked, "-f", path).stdout)
    assert commands
    for words in map(shlex.split, commands):
        assert words[-2:] == ["-f", str(path)]
        assert "cannot restart" in trimtab.run(*words).stdout


@pytest.mark.parametrize(
    ("paths", "expected"),
    [
        ((), "`trimtab why w --kubeconfig k -n lab`, `trimtab approve --kubeconfig k -n lab`, `trimtab restore`"),
        (("a", "b"), "`trimtab why w -f a -f b -n lab`, `trimtab approve --kubeconfig k -n lab`, `trimtab restore`"),
    ],
)
def test_each_command_gets_the_flags_that_it_takes(paths, expected):
    data = {"remedies": ["`trimtab why w`, `trimtab approve`, `trimtab restore`"], "count": 1}
    assert for_same_pool(data, paths, Path("k"), None, "lab") == {"remedies": [expected], "count": 1}


def test_plan_adds_its_files_for_the_terminal_and_not_to_data(trimtab, tmp_path):
    path = tmp_path / "pool.yaml"
    allowed = policy(overcommit={"drainMemoryPercent": 200})
    path.write_text(yaml.safe_dump_all([node("a"), node("b"), workload("v", "a", 40), workload("w", "a", 40), allowed]))
    assert f"`trimtab why node/a -f {path}`" in trimtab.run("plan", "-f", path).stderr
    assert str(path) not in trimtab.run("plan", "-f", path, "-o", "json").stdout
