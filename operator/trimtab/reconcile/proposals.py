"""From a plan's moves to Migration objects."""

from collections import defaultdict
from itertools import count

from trimtab.api.base import Metadata
from trimtab.api.migration import EXPECTED_ANNOTATION, SEQUENCE_LABEL, Migration, MigrationSpec, RuleRef
from trimtab.api.names import generated_name
from trimtab.model.pool import Pool
from trimtab.planning.results import Move, Plan


def new_migrations(pool: Pool, plan: Plan) -> list[Migration]:
    """A Migration for each move that has none yet.

    Its name hashes the workload's uid and a sequence number, so a late or repeated create makes no second one.
    """
    moves, maintenance = plan.moves, pool.maintenances.started
    ours = {move.workload for move in plan.moves_off(pool.maintenances.closed) if move.goal == "Drain"}
    ours.update(move.workload for move in moves if move.goal in ("Return", "Refill"))
    sequences = {move.workload: _next_sequence(pool, move.workload) for move in moves if move.migration is None}
    names, members = {}, defaultdict(list)
    for move in moves:
        uid = pool.workloads[move.workload].metadata.uid
        names[move.workload] = move.migration or generated_name(move.workload, uid, sequences[move.workload])
        members[move.step].append(names[move.workload])
    return [
        Migration(
            metadata=Metadata(
                name=names[move.workload],
                namespace=pool.namespace,
                labels={SEQUENCE_LABEL: str(sequences[move.workload])},
                annotations={EXPECTED_ANNOTATION: move.expected.model_dump_json()},
            ),
            spec=MigrationSpec(
                workload=move.workload,
                workload_uid=pool.workloads[move.workload].metadata.uid or None,
                source=move.source,
                target=move.target,
                reason=move.reason,
                rule_ref=_rule_ref(move),
                bundle=generated_name("bundle", *members[move.step]) if len(members[move.step]) > 1 else None,
                after=tuple(names[workload] for workload in move.after),
                maintenance_name=maintenance.name if maintenance and move.workload in ours else None,
            ),
        )
        for move in moves
        if move.migration is None
    ]


def _rule_ref(move: Move) -> RuleRef | None:
    if move.rule is None:
        return None
    return RuleRef(name=move.rule, enforcement="Preferred" if move.goal == "Preference" else "Required")


def _next_sequence(pool: Pool, workload: str) -> int:
    record = pool.workloads[workload].status.migrations
    first = 1 + max([record.sequence if record else 0, *(m.sequence for m in pool.migrations_of(workload))])
    uid = pool.workloads[workload].metadata.uid
    # A Migration that has the name but not the label, such as a person's copy, is not ours to take over.
    return next(number for number in count(first) if generated_name(workload, uid, number) not in pool.migrations)
