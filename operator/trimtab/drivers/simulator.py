"""An executor that only pretends: it claims admitted moves, and reports each as done after a while."""

from trimtab.api.migration import Migration
from trimtab.api.parsing import parse
from trimtab.cluster.client import ApiError, Cluster


class SimulatedExecutor:
    def __init__(self, cluster: Cluster, namespace: str, seconds_per_move: float) -> None:
        self._cluster, self._namespace, self._seconds_per_move = cluster, namespace, seconds_per_move

    def step(self, now: float) -> None:
        for body in self._cluster.items(Migration, self._namespace):
            migration = parse(Migration, body)
            status = migration.status
            if migration.phase == "Admitted":
                status = status.replace(phase="Running", start_time=now)
            elif migration.phase == "Running" and status.condition("CancelRequested"):
                status = status.replace(phase="Cancelled", message="The simulated move was stopped.")
            elif migration.phase == "Running" and now >= (status.start_time or now) + self._seconds_per_move:
                status = status.replace(phase="Succeeded")
            else:
                continue
            try:
                # The precondition makes a claim safe: it fails if the move was withdrawn or claimed meanwhile.
                self._cluster.replace_status(migration.replace(status=status))
            except ApiError as error:
                if error.status not in (404, 409):
                    raise
