"""What a command that follows moves reads. test_acting has it on a real API server."""

from types import SimpleNamespace

from tests.support.builders import NOW, migration, node
from trimtab.api.instants import format_instant
from trimtab.api.node import ComputeNode
from trimtab.cli.common.connection import Connection


def test_a_drains_move_is_seen_though_it_began_and_ended_between_two_polls(monkeypatch):
    host, ended = node("a"), []
    host["metadata"]["namespace"] = "default"
    cluster = SimpleNamespace(visible_items=lambda *_: [host], pages_at=lambda *_: [], items=lambda *_: ended)
    monkeypatch.setattr("trimtab.cluster.configuration.load_configuration", lambda *_: None)
    monkeypatch.setattr("trimtab.cluster.client.Cluster", lambda _: cluster)
    connection = Connection(None, None, "default")
    assert not connection.poll([ComputeNode]).migrations
    ended.append(migration("m", "x", "a", "b", "Succeeded"))
    assert not connection.poll([ComputeNode]).migrations
    host["status"] = {"lastDrain": {"startTime": format_instant(NOW), "endTime": format_instant(NOW + 1)}}
    assert list(connection.poll([ComputeNode]).migrations) == ["m"]
