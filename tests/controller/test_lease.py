"""Races around one Lease, in this process. test_leadership.py has whole operators."""

import asyncio

import pytest

from tests.support.builders import cloud_host, pool_of, vm, volume
from trimtab.api.node import ComputeNode
from trimtab.api.workload import ComputeWorkload
from trimtab.cluster.client import Cluster
from trimtab.cluster.configuration import load_configuration
from trimtab.controller.events import EventPoster
from trimtab.controller.lease import Lease, Leases
from trimtab.controller.outbox import Outbox
from trimtab.controller.store import Store
from trimtab.reconcile.reconciler import Reconciler


def run(steps):
    return asyncio.run(asyncio.wait_for(steps(), 45))


@pytest.mark.parametrize("visited", [False, True])
def test_a_first_listing_is_not_trusted_if_another_came_and_went_meanwhile(pool, visited):
    async def steps():
        ours, theirs = (Lease(Leases(pool.api, False, 15), pool.name) for _ in range(2))
        ours.see(None)
        if visited:
            await theirs.acquire()
            await theirs.release()
        await ours.acquire()
        return ours.ever_held

    assert run(steps) == visited


def test_a_renewal_on_its_way_does_not_revive_an_ended_term(pool, proxy):
    async def steps():
        lease = Lease(Leases(Cluster(load_configuration(proxy.kubeconfig, None)), False, 3), pool.name)
        await lease.acquire()
        renewals = []

        def end_term(method, _):
            renewals.append(method)
            lease.end_term()
            return 404 if len(renewals) > 1 else None

        proxy.refuse = end_term
        await lease.keep()
        return renewals

    assert run(steps) == ["PUT"]


def test_a_late_release_leaves_the_next_term_of_the_same_operator_alone(pool):
    async def steps():
        leases = Leases(pool.api, False, 15)
        old, new = Lease(leases, pool.name), Lease(leases, pool.name)
        await old.acquire()
        await new.acquire()
        await old.release()

    run(steps)
    assert pool.leader()


def test_nothing_is_booked_if_the_lease_runs_out_while_keys_are_made(pool):
    pool.apply(cloud_host("a"), vm("w", 2, volumes=[volume("root", 40, boot=True, encrypted=True)]))
    model = pool_of()
    store = Store(model, lambda *_: None)
    for kind in (ComputeNode, ComputeWorkload):
        store.observe(kind.kind, pool.api.items(kind, pool.name)[0])

    def has_no_key():
        return not pool.api.request("GET", f"/api/v1/namespaces/{pool.name}/secrets")["items"]

    async def steps():
        tried = asyncio.Event()

        async def call(function, *args):
            tried.set()
            return function(*args)

        async with asyncio.TaskGroup() as group:
            outbox = Outbox(pool.api, call, model, store, has_no_key, EventPoster(pool.api, call), lambda: None, group)
            outbox.send(Reconciler(model).decide(pool.workload("w").metadata.creation_timestamp))
            await tried.wait()
            outbox.close()

    run(steps)
    assert (has_no_key(), pool.workload("w").node_name) == (False, None)
