"""The fake Proxmox refuses wrong requests, and serves only what the real one does."""

import pytest

from tests.drivers.proxmox.cluster import Guest
from tests.drivers.proxmox.fixtures import BOTH_VERSIONS, api_of
from tests.drivers.proxmox.routes import ROUTES, published_schema
from tests.support.shared import NEEDS_BACKEND_DATA
from trimtab.drivers.proxmox.api import ProxmoxError


def refused_parameters(server, verb, *path, **parameters):
    server.cluster.guests[100] = Guest("a")
    with pytest.raises(ProxmoxError, match="Parameter verification failed"):
        verb(*path, **parameters)
    return list(server.violations.pop())


@pytest.mark.parametrize(
    ("parameters", "wrong"),
    [({"online": 1}, "target"), ({"target": "b", "online": True}, "online"), ({"target": "b", "force": 1}, "force")],
    ids=["missing", "of the wrong type", "unknown"],
)
def test_a_wrong_parameter_is_refused(server, parameters, wrong):
    path = "nodes", "a", "qemu", 100, "migrate"
    assert refused_parameters(server, api_of(server).change, "post", *path, **parameters) == [wrong]


@NEEDS_BACKEND_DATA
def test_what_only_the_published_schema_forbids_is_refused_too(server):
    assert refused_parameters(server, api_of(server).get, "nodes", "a", "tasks", source="recent") == ["source"]


@NEEDS_BACKEND_DATA
@BOTH_VERSIONS
def test_paths_privileges_and_parameters_are_the_published_ones(version):
    for route in ROUTES:
        published = published_schema(version).get(route.template, {}).get(route.method)
        assert bool(published) == (route.published and version in route.versions), route
        if published:
            *_, privileges = published["permissions"].get("check", [[None]])
            assert privileges == [route.privilege], route
            assert {*route.required, *route.optional} <= published["parameters"].get("properties", {}).keys(), route
