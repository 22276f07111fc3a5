"""Trimtab as users get it: in a clean environment outside the checkout, from a wheel and from a git URL."""

import json
import shutil
import signal
import subprocess
import sys

import pytest

from tests.serve.harness import Serve
from tests.support.builders import node, workload
from tests.support.dashboard import check_dashboard, kept_demo
from tests.support.harness import wait_for
from tests.support.shared import ROOT
from trimtab.api.crds import render_stream


def run(*argv, cwd, **options):
    return subprocess.run(argv, cwd=cwd, capture_output=True, text=True, timeout=600, **options)


def succeed(*argv, cwd, **options):
    result = run(*argv, cwd=cwd, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A copy of the working tree, so that changes not yet committed are tested too."""
    ignore = shutil.ignore_patterns(".*", "__pycache__", "dist")
    return shutil.copytree(ROOT, tmp_path_factory.mktemp("checkout") / "source", ignore=ignore)


@pytest.fixture(scope="module")
def wheel(source):
    succeed(sys.executable, "-m", "build", cwd=source)  # by way of the sdist
    [built] = (source / "dist").glob("*.whl")
    return built.as_uri()


@pytest.fixture(scope="module")
def git_url(source):
    author = ["-c", "user.name=test", "-c", "user.email=test@example.org", "-c", "commit.gpgsign=false"]
    for command in (["init"], ["add", ".", ":!dist"], [*author, "commit", "-m", "test"]):
        succeed("git", *command, cwd=source)
    return f"git+file://localhost{source}"


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    """Those of a clean environment. The tests share it, in their order, so that each dependency is installed once."""
    folder = tmp_path_factory.mktemp("clean")
    succeed(sys.executable, "-m", "venv", "--without-pip", ".", cwd=folder)
    return folder / "bin"


def install(programs, requirement):
    pip = [sys.executable, "-m", "pip", "--python", programs / "python"]
    if (programs / "trimtab").exists():
        succeed(*pip, "uninstall", "--yes", "trimtab", cwd=programs)
    succeed(*pip, "install", "--no-compile", requirement, cwd=programs)


def test_without_extras_the_operator_works_and_other_commands_name_their_extra(wheel, programs, pool, tmp_path):
    install(programs, f"trimtab @ {wheel}")
    assert succeed(programs / "kubectl-trimtab", "crds", cwd=tmp_path) == render_stream()
    manifests = json.dumps({"kind": "List", "items": [node("a"), workload("w")]})
    plan = succeed(programs / "trimtab", "plan", "-f", "-", "-o", "json", cwd=tmp_path, input=manifests)
    assert json.loads(plan)["pools"][0]["placements"][0]["node"] == "a"
    pool.operator = pool.box.spawn(pool.name, [str(programs / "trimtab"), "operator", "-n", pool.name])
    pool.apply(node("a"), workload("w"))
    wait_for(lambda: pool.workload("w").status.node_name == "a")

    assert run(programs / "python", "-c", "import rattler", cwd=tmp_path).returncode == 1
    refusal = run(programs / "trimtab", "demo", cwd=tmp_path)
    assert (refusal.returncode, "[sandbox]" in refusal.stderr) == (2, True)

    refusal = run(programs / "trimtab", "serve", "--data-dir=data", cwd=tmp_path)
    assert (refusal.returncode, "[serve]" in refusal.stderr) == (2, True)

    refusal = run(programs / "trimtab", "operator", "--notify-file=urls", cwd=tmp_path)
    assert (refusal.returncode, "[notify]" in refusal.stderr) == (2, True)


@pytest.mark.parametrize("origin", ["wheel", "git_url"])
def test_demo_and_serve_work(origin, programs, request, tmp_path):
    install(programs, f"trimtab[serve] @ {request.getfixturevalue(origin)}")
    trimtab = programs / "trimtab"
    assert "Type=notify" in succeed(trimtab, "install", "simulator", "--dry-run", cwd=tmp_path)

    if origin == "wheel":
        with kept_demo([trimtab], tmp_path) as (shown, addresses):
            check_dashboard(addresses)
    else:
        shown = succeed(trimtab, "demo", cwd=tmp_path)
    assert all(word in shown for word in ("status.placement.scores", "Proposed", "Succeeded", "WithinThreshold"))

    with Serve(tmp_path, program=[trimtab]) as serve:
        serve.write("pool.yaml", node("only-node"), workload("w"))
        serve.start()
        wait_for(lambda: serve.items("ComputeWorkload").get("w", {}).get("status", {}).get("nodeName") == "only-node")
        status = serve.trimtab("status")
        assert (status.returncode, "only-node" in status.stdout) == (0, True), status.stderr


def test_the_sandbox_command_serves_the_crds_until_it_is_stopped(tmp_path):
    with subprocess.Popen([sys.executable, "-m", "trimtab", "sandbox"], stdout=subprocess.PIPE, text=True) as sandbox:
        try:
            hint = sandbox.stdout.readline() + sandbox.stdout.readline()
            assert "cnode" in succeed("sh", "-c", f"{hint}kubectl api-resources --cache-dir=.", cwd=tmp_path)
        finally:
            sandbox.send_signal(signal.SIGTERM)
    assert sandbox.returncode == 0
    assert run("sh", "-c", f'{hint}test -e "$KUBECONFIG"', cwd=tmp_path).returncode == 1
