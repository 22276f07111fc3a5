"""The task pages' commands and manifests, as they are written, on the example pool with the operator running."""

import re
import threading
from contextlib import contextmanager, suppress
from functools import partial

import yaml

from tests.support.harness import wait_for
from tests.support.manual import DOCS, examples
from tests.support.pool_access import create, set_phase, where
from tests.support.shared import ROOT
from trimtab.cluster.errors import ApiError

EXAMPLE = sorted((ROOT / "manifests" / "examples" / "uneven-pool").glob("*.yaml"))
NAMES = "approve-moves drain-a-host go-automatic keep-replicas-apart patch-night put-production-first troubleshooting"
PAGES = [DOCS / "tasks" / f"{name}.md" for name in NAMES.split()]
# By heading. Each starts from the example pool.
SECTIONS = {
    text.partition("\n")[0]: steps
    for page in PAGES
    for text in re.split(r"^#+ ", page.read_text(), flags=re.MULTILINE)
    if (steps := list(examples(text)))
}
NO_BALANCING = {"resources": []}


def node_of(pool, name):
    return pool.workload(name).status.node_name


def approved_and_cancelled(pool):
    phases = {m.spec.workload: m.status.phase for m in pool.migrations()}
    return [phases[name] for name in ("erp", "web-1", "mail")] == ["Succeeded", "Succeeded", "Cancelled"]


def pve2_is_empty(pool, state):
    in_use = {workload.status.node_name for workload in pool.list("ComputeWorkload")}
    return (pool.node("pve2").spec.state, in_use) == (state, {"pve1", "pve3", "pve4"})


def paused_with_tight_limits(pool):
    spec = pool.get("SchedulingPolicy", "default").spec
    return (spec.rebalancing.mode, spec.migrations.max_concurrent) == ("Paused", 1)


def one_replica_changes_racks(pool):
    moves = [m for m in pool.migrations("Proposed") if m.spec.reason == "Rule"]
    return len(moves) == 1 and moves[0].spec.workload in ("web-1", "web-2") and moves[0].target in ("pve3", "pve4")


# What each section's policy has under `rebalancing`, and what the section promises.
OUTCOMES = {
    "Approve, cancel and ask for moves": ({"holdSeconds": 0}, approved_and_cancelled),
    "Ask for a move": (NO_BALANCING, lambda p: node_of(p, "web-1") == "pve3" and node_of(p, "web-2") != "pve1"),
    "Drain a host": (NO_BALANCING, lambda pool: pve2_is_empty(pool, "Draining")),
    "With kubectl or Git": (NO_BALANCING | {"mode": "Auto"}, lambda pool: pve2_is_empty(pool, "Active")),
    "Bring the workloads back": (NO_BALANCING, lambda pool: node_of(pool, "files") == "pve2"),
    "Leave a workload": (NO_BALANCING, lambda pool: pool.node("pve2").spec.leave.names == ("nas",)),
    "Go automatic": (NO_BALANCING, paused_with_tight_limits),
    "Choose when": (NO_BALANCING, lambda pool: pool.get("SchedulingPolicy", "default").spec.rebalancing.blackouts),
    "Keep replicas apart": (NO_BALANCING, one_replica_changes_racks),
    "Patch night": (NO_BALANCING, lambda pool: pool.list("RollingMaintenance")[0].status.ready_nodes),
    "Look first": (NO_BALANCING, lambda pool: not pool.list("RollingMaintenance")),
    "From kubectl or Git alone": (
        NO_BALANCING,
        lambda p: pve2_is_empty(p, "Active") and p.get("RollingMaintenance", "march").status.nodes_in("ComingBack"),
    ),
    "Put production first": (NO_BALANCING, lambda p: p.get("SchedulingPolicy", "default").spec.overrides.workloads),
    "Troubleshooting": (NO_BALANCING, lambda pool: not pool.migrations()),
}


@contextmanager
def executor(pool):
    stop = threading.Event()

    def work():
        while not stop.wait(0.1):
            for move in pool.migrations("Admitted"):
                with suppress(ApiError):
                    set_phase(pool, move.name, "Succeeded")

    thread = threading.Thread(target=work)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


def run(example, pool, trimtab):
    [(program, *words)] = example.pipeline
    if "NAME" in words:
        words[words.index("NAME")] = next(m.name for m in pool.migrations() if m.spec.workload == "ci")
    if program == "kubectl":
        pool.kubectl(*(word.replace("--timeout=1h", "--timeout=45s") for word in words), stdin=example.stdin)
        return
    if "--" in words:  # The reader's hosts are not here. tests/cli runs whole tours with a command.
        words = [*words[: words.index("--")], "--yes", "--no-wait"]
    shown, asks, _ = (example.output or "").partition("[y/N]")
    patience = ["--timeout=45s"] if words[0] in ("drain", "migrate") else []
    result = trimtab.run(*words, *["--yes"] * bool(asks or "--undo" in words), *patience, *where(pool))
    assert result.exit_code == 0, f"{example}: {result.output}"
    if asks:
        assert shown.rpartition("\n")[0].strip() in result.output
        assert example.output.splitlines()[-1] in result.output


def test_the_tasks_do_what_their_pages_say(new_namespace, trimtab):
    assert SECTIONS.keys() == OUTCOMES.keys()
    pools = {heading: new_namespace() for heading in OUTCOMES}
    for heading, pool in pools.items():
        for body in (body for path in EXAMPLE for body in yaml.safe_load_all(path.read_text())):
            if body["kind"] == "SchedulingPolicy":
                body["spec"]["rebalancing"] |= OUTCOMES[heading][0]
            create(pool, body)
    first, *others = pools.values()
    for pool in others:
        pool.grant(first.name)
    first.start_operator(*(pool.name for pool in others))
    wait_for(lambda: len(first.migrations("Proposed")) == 4)

    for heading, pool in pools.items():
        print(heading)
        with executor(pool):
            if heading == "Bring the workloads back":
                assert trimtab.run("drain", "pve2", "--yes", "--timeout=45s", *where(pool)).exit_code == 0
            for example in SECTIONS[heading]:
                run(example, pool, trimtab)
            wait_for(partial(OUTCOMES[heading][1], pool))
