"""Plans with many scores are streamed. benchmarks/plan_command.py measures a full-sized one."""

import json
import tracemalloc

import pytest
import yaml

from tests.support.builders import node, plan_of, several, workload, workload_set
from trimtab.cli.common.printing import print_data

POOL = [[node(f"n{n}", memory=32 + 8 * n) for n in range(8)], several("w", 3), workload_set("set", 2)]


def scores(trimtab, *flags):
    [pool] = json.loads(trimtab.run("plan", "-f", "-", "-o", "json", *flags, stdin=POOL).stdout)["pools"]
    return {placement["workload"]: placement["scores"] for placement in pool["placements"]}


@pytest.mark.parametrize("most", [1, 3, 6])
def test_max_scores_keeps_the_best(trimtab, most):
    every = scores(trimtab)
    assert (len(every["w1"]), len(every["set-0"])) == (8, 5)
    assert scores(trimtab, "--max-scores", str(most)) == {name: ranked[:most] for name, ranked in every.items()}


@pytest.mark.parametrize(("flags", "shown"), [((), 5), (("--max-scores", "7"), 7)])
def test_a_table_has_five_scores_unless_told_otherwise(trimtab, flags, shown):
    lines = trimtab.run("plan", "-f", "-", *flags, stdin=POOL).stdout.splitlines()
    assert [line.count(",") + 1 for line in lines if line.startswith("w1 ")] == [shown]


def test_max_scores_must_be_positive(trimtab):
    result = trimtab.run("plan", "-f", "-", "--max-scores", "0", stdin=POOL)
    assert (result.exit_code, "--max-scores" in result.stderr) == (2, True)


def test_the_output_is_what_the_libraries_would_dump(capsys):
    words = ["", "no", "1e3", "007", "1.5", "null", "a: b", "two\nlines", "é→", "2026-03-01"]
    data = {"words": words, "numbers": [0, 1, 1.0, True, False, None, 1e-20, 2**70], "empty": [[], {}], "1": {"a": 2}}
    for output, expected in (("json", json.dumps(data, indent=2) + "\n"), ("yaml", yaml.dump(data, sort_keys=False))):
        print_data(data | {"words": iter(words)}, output)
        assert capsys.readouterr().out == expected


def test_yaml_survives_a_lone_surrogate(capsys):
    print_data({"note": "a\ud800"}, "yaml")
    assert yaml.safe_load(capsys.readouterr().out) == {"note": "a\\ud800"}


@pytest.mark.parametrize("output", ["json", "yaml"])
def test_printing_begins_before_the_data_has_ended(capsys, output):
    printed = []

    def last():
        printed.append(capsys.readouterr().out)
        yield 0

    print_data({"first": iter(range(20_000)), "last": last()}, output)
    assert " 5000" in printed[0]


def test_a_plan_keeps_a_score_in_a_few_bytes():
    pool = [[node(f"n{n}") for n in range(300)], [workload(f"w{n}") for n in range(200)]]
    plan_of(node("a"), workload("w"))  # so that no import is counted
    tracemalloc.start()
    try:
        placements = plan_of(pool).placements
        with_scores = tracemalloc.get_traced_memory()[0]
        count = sum(len(placement.scores) for placement in placements)
        del placements
        freed = with_scores - tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
    assert count == 60_000
    assert 8 < freed / count < 30
