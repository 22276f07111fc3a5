"""Proxmox's results, reproduced through the public library API."""

import pytest

from tests.support.shared import vectors
from trimtab import Candidate, Stats, UsageModel


def stats(entry):
    return Stats(cpu=entry.get("cpu"), max_cpu=entry["maxcpu"], memory=entry.get("mem"), max_memory=entry["maxmem"])


def build(given):
    model = UsageModel(basis=given["mode"].capitalize())
    for node in given["nodes"]:
        model.add_node(node["name"], stats(node))
    for entry in given["resources"]:
        model.add_workload(
            entry["id"], stats(entry), entry["node"], entry.get("moving_to"), entry.get("starting", False)
        )
    return model


def close(value):
    return pytest.approx(value, abs=1e-9, rel=0)


@pytest.mark.parametrize("case", vectors("placement"))
def test_placement(case):
    model = build(case["input"])
    for name, usage in case["expected"]["usage"].items():
        counted = model.node_stats(name)
        assert (counted.cpu, counted.memory) == (close(usage["cpu"]), usage["mem"])
    for entry, step in zip(case["input"]["start"], case["expected"]["steps"], strict=True):
        scores = model.score_nodes(stats(entry))
        assert dict(scores) == close(step["scores"])
        assert [name for name, _ in scores[: len(step["best"])]] == step["best"]
        model.add_workload(entry["id"], stats(entry), scores[0][0], starting=True)


@pytest.mark.parametrize("method", ["Exhaustive", "Topsis"])
@pytest.mark.parametrize("case", vectors("balancing"))
def test_balancing(case, method):
    given, expected = case["input"], case["expected"]
    model, candidates = build(given), None
    if given["candidates"] != "all":
        candidates = [Candidate(c["leader"], c["resources"], c["nodes"]) for c in given["candidates"]]
    if "error" in expected:
        with pytest.raises(ValueError, match="candidate") as refusal:
            model.score_migrations(candidates, given["limit"], method)
        assert refusal.value.reason == expected["error"]
        return
    assert model.imbalance() == close(expected["imbalance"])
    moves = model.score_migrations(candidates, given["limit"], method)
    assert [(m.workload, m.source, m.target, m.imbalance) for m in moves] == [
        (m["id"], m["from"], m["to"], close(m["imbalance"])) for m in expected[method.lower()]
    ]
