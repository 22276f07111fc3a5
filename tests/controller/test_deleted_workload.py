"""A workload that is deleted while its move runs, with the operator and an executor on the real API server."""

from tests.support.builders import draining, node, policy, workload
from tests.support.fake_platform import Platform
from tests.support.harness import wait_for
from trimtab.drivers.executor import Executor
from trimtab.drivers.platform import MoveState


def test_a_move_is_followed_to_its_end_and_no_second_one_starts(pool):
    platform = Platform()

    def step():
        return Executor(pool.api, pool.name, "test", platform, lambda _: True).step()  # as after a restart

    pool.apply(policy(), node("b"), draining("a"), workload("w", "a", 20), workload("v", "a", 20))
    pool.start_operator()
    wait_for(lambda: len(pool.migrations("Admitted")) == 2)
    step()
    pool.kubectl("delete", "cwl", "w")
    pool.full_pass()
    pool.apply(workload("w", "a", 20))
    wait_for(lambda: pool.workload("w").last_move.hold)
    pool.kubectl("delete", "cwl", "v")
    pool.full_pass()
    step()
    assert ([m.phase for m in pool.migrations()], len(platform.started)) == (["Running"] * 2, 2)

    platform.move_state = MoveState(None, failure="It runs on both a and b.")
    assert ["It runs on both" in notice.message for notice in step()] == [True, True]
    assert [m.phase for m in pool.migrations()] == ["Running"] * 2
    platform.move_state = MoveState(None, gone=True)
    step()
    assert {m.spec.workload: m.phase for m in pool.migrations()} == {"v": "Expired", "w": "Running"}
    platform.move_state = MoveState("b")
    step()
    wait_for(lambda: pool.workload("w").node_name == "b")
    assert (len(pool.migrations()), len(platform.started)) == (2, 2)
