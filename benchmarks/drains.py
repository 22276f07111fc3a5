"""Drains and Together repairs on nearly full pools of 4 to 8 nodes, with VMs of 7 to 63 GiB, beside CP-SAT.

CP-SAT moves each workload at most once, in two waves. The moves of a wave run at the same time, so only the first
wave's departures make room for the second. Balancing is off, and the judge of the tests checks each of our plans.
"""

import time
from collections import Counter

import click
from ortools.sat.python import cp_model

from benchmarks.measuring import duration
from tests.planning.judge import violations
from tests.planning.pools import Dice, kept_apart, manifests_of, tight
from tests.support.builders import NOW, pool_of
from trimtab.views.offline import preview

EFFORT = 5  # CP-SAT's deterministic seconds, so that its answers do not depend on the machine


def capacities_of(dice):
    return {f"n{number}": dice.choice([128, 128, 128, 192]) for number in range(dice.randint(4, 8))}


def drain(dice, fill, rules):
    """`fill` is that of the other nodes once n0 is empty."""
    capacities = capacities_of(dice)
    placed = tight(dice, capacities, int(fill * (sum(capacities.values()) - capacities["n0"])))
    apart = kept_apart(dice, placed, len(capacities) * rules)
    return {"capacities": capacities, "placed": placed, "draining": ["n0"], "apart": apart}


def repair(dice, fill):
    """The members start on a node each, so no order of gathering them splits the group further."""
    capacities, groups = capacities_of(dice), []
    placed = tight(dice, capacities, int(fill * sum(capacities.values())))
    while not groups:
        groups = kept_apart(dice, placed, 1)
    return {"capacities": capacities, "placed": placed, "together": groups}


SHAPES = {
    "drain-94": lambda dice: drain(dice, 0.94, rules=False),
    "drain-97": lambda dice: drain(dice, 0.97, rules=False),
    "drain-94-apart": lambda dice: drain(dice, 0.94, rules=True),
    "drain-97-apart": lambda dice: drain(dice, 0.97, rules=True),
    "together-85": lambda dice: repair(dice, 0.85),
}


def reference(capacities, placed, draining=(), apart=(), together=()):
    """CP-SAT's status, and its moves if it has a solution."""
    model = cp_model.CpModel()
    routes = [(w, n) for w, (home, _) in placed.items() for n in capacities if n != home and n not in draining]
    first, second = ({route: model.new_bool_var("") for route in routes} for _ in range(2))
    early, late = (
        {w: sum(wave.get((w, n), 0) for n in capacities) for w in placed} for wave in (first, second)
    )  # whether it moves in that wave
    for w, (home, _) in placed.items():
        model.add_linear_constraint(early[w] + late[w], int(home in draining), 1)

    def during_first(w, n):
        return 1 if placed[w][0] == n else first[w, n]

    def during_second(w, n):
        return 1 - early[w] if placed[w][0] == n else first[w, n] + second[w, n]

    def at_end(w, n):
        return during_second(w, n) - (late[w] if placed[w][0] == n else 0)

    for n in (n for n in capacities if n not in draining):
        for there in (during_first, during_second):
            model.add(sum(size * there(w, n) for w, (_, size) in placed.items()) <= capacities[n])
            for group in apart:
                model.add(sum(there(w, n) for w in group) <= 1)
        for leader, *others in together:
            for other in others:
                model.add(at_end(leader, n) == at_end(other, n))
    model.minimize(sum(early.values()) + sum(late.values()))
    solver = cp_model.CpSolver()
    solver.parameters.num_workers, solver.parameters.max_deterministic_time = 1, EFFORT
    status = solver.solve(model)
    return status, round(solver.objective_value) if status in (cp_model.OPTIMAL, cp_model.FEASIBLE) else None


def ours(case):
    """The plan, whether it completes the work, and its CPU seconds."""
    manifests = manifests_of(**case)
    pool, started = pool_of(manifests), time.process_time()
    plan = preview(pool, NOW)
    seconds = time.process_time() - started
    assert not (wrong := violations(manifests, plan)), wrong
    at = {w: home for w, (home, _) in case["placed"].items()} | {move.workload: move.target for move in plan.moves}
    drained = not set(case.get("draining", ())) & set(at.values())
    return plan, drained and all(len({at[w] for w in group}) == 1 for group in case.get("together", ())), seconds


def measure(shape, pools):
    statuses, pairs, missed, beyond, slowest = Counter(), [], [], 0, (0, 0)
    for seed in range(pools):
        case = SHAPES[shape](Dice(f"{shape} {seed}"))
        (status, fewest), (plan, solved, seconds) = reference(**case), ours(case)
        statuses[status] += 1
        slowest = max(slowest, (seconds, seed))
        if fewest is None:
            beyond += solved
        elif not solved:
            assert not any(entry.impossible for entry in plan.blocked), f"{shape} {seed} is not impossible"
            missed.append(seed)
        elif fewest:
            pairs.append((len(plan.moves), fewest, seed))
    solvable = statuses[cp_model.OPTIMAL] + statuses[cp_model.FEASIBLE]
    print(
        f"{shape}: CP-SAT solves {solvable} of {pools} ({statuses[cp_model.OPTIMAL]} optimally),"
        f" and leaves {statuses[cp_model.UNKNOWN]} undecided"
    )
    if solvable:
        print(f"  Solved: {1 - len(missed) / solvable:.1%} of those, and {beyond} others; target 98%")
    if missed:
        print(f"  Missed: {len(missed)}, the seeds {', '.join(map(str, missed))}")
    if pairs:
        own, fewest, seed = max(pairs, key=lambda pair: pair[0] / pair[1])
        total = sum(pair[0] for pair in pairs) / sum(pair[1] for pair in pairs)
        print(f"  Moves: {total:.2f} times CP-SAT's, at worst {own} for {fewest} (seed {seed}); target 1.2 times")
    print(f"  Slowest plan: {duration(slowest[0])} (seed {slowest[1]}); target 2 s", flush=True)


@click.command(help=__doc__)
@click.argument("shapes", nargs=-1, type=click.Choice(list(SHAPES)))
@click.option("--pools", default=100, show_default=True, help="How many of each shape.")
def main(shapes, pools):
    for shape in shapes or SHAPES:
        measure(shape, pools)


if __name__ == "__main__":
    main()
