"""What a replay leaves out of a live pool. The command is tested in `tests/cli/test_simulate.py`."""

import numpy as np
import pytest

from tests.support.builders import NOW, node, policy, resource, workload
from trimtab.api.instants import format_instant
from trimtab.reconcile.reconciler import PlanRequest
from trimtab.simulation.replay import replay
from trimtab.simulation.trace import Trace


def test_the_live_pools_recent_moves_do_not_use_up_the_budget():
    pool = [resource(body) for body in (node("a"), node("b"), workload("v", "a", cpu=8), workload("w", "a", cpu=8))]
    recent = {"balancingMoves": [{"workload": "other", "time": format_instant(NOW)}]}
    live = resource(policy({"smoothingSeconds": 0}, maxMovesPerHour=1, holdSeconds=0) | {"status": recent})
    assert live.status.balancing_moves
    trace = Trace(("v", "w"), NOW + 300 * np.arange(3.0), np.full((3, 2), 6.0), np.full((3, 2), np.nan))
    assert [move.target for move in replay(pool, live, trace).moves] == ["b"]


@pytest.mark.parametrize(
    ("settings", "starts"),
    [
        ({"windows": [{"days": ["Wed"], "start": "12:07", "end": "12:09"}]}, [2 * 86400 + 420]),
        ({"windows": [{"days": ["Wed"]}], "overloadIgnoresWindows": True}, [0]),
        ({"blackouts": [{"endTime": "2026-03-04T01:00:05Z"}]}, [37 * 3600 + 5]),
        ({"blackouts": [{}]}, []),
    ],
)
def test_a_move_starts_when_it_may_and_waiting_costs_few_searches(settings, starts, monkeypatch):
    searches, run = [], PlanRequest.run
    monkeypatch.setattr(PlanRequest, "run", lambda request: searches.append(request.now) or run(request))
    pool = [resource(body) for body in (node("a"), node("b"), workload("v", "a", cpu=8), workload("w", "a", cpu=8))]
    trace = Trace(("v", "w"), NOW + 86400 * np.arange(3.0), np.full((3, 2), 7.5), np.full((3, 2), np.nan))
    moves = replay(pool, resource(policy(**settings)), trace).moves
    assert [move.start - NOW for move in moves] == starts
    assert len(searches) < 3 * 24 * 2  # One for each sample would be twelve an hour.
