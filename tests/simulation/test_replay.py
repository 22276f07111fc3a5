"""What a replay leaves out of a live pool. The command is tested in `tests/cli/test_simulate.py`."""

import numpy as np

from tests.support.builders import NOW, node, policy, resource, workload
from trimtab.api.instants import format_instant
from trimtab.simulation.replay import replay
from trimtab.simulation.trace import Trace


def test_the_live_pools_recent_moves_do_not_use_up_the_budget():
    pool = [resource(body) for body in (node("a"), node("b"), workload("v", "a", cpu=8), workload("w", "a", cpu=8))]
    recent = {"balancingMoves": [{"workload": "other", "time": format_instant(NOW)}]}
    live = resource(policy({"smoothingSeconds": 0}, maxMovesPerHour=1, holdSeconds=0) | {"status": recent})
    assert live.status.balancing_moves
    trace = Trace(("v", "w"), NOW + 300 * np.arange(3.0), np.full((3, 2), 6.0), np.full((3, 2), np.nan))
    assert [move.target for move in replay(pool, live, trace).moves] == ["b"]
