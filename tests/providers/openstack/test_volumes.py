"""What becomes of a Machine's volumes in each of Cinder's states."""

import contextlib

import pytest

from nodesmith.cloud.errors import Transient
from nodesmith.cloud.inputs import SecretRef
from nodesmith.cloud.threads import Threads
from nodesmith.providers.openstack.account import Account
from nodesmith.providers.openstack.ownership import VOLUME_KEY, Marks
from nodesmith.providers.openstack.volumes import Volumes
from tests.providers.openstack.standin import StandIn
from tests.support.environment import StaticEnvironment, machine_object

MACHINE = machine_object("m1", "c1", {}, "ns")
ROOT = {"id": "v1", "name": "m1-root", "description": "Root volume for m1", "size": 1}
MARKED = {"metadata": {VOLUME_KEY: "ns-c1"}}


@contextlib.asynccontextmanager
async def cinder(clock, *held):
    env, threads = StaticEnvironment(clock, "c1"), Threads("test", 1)
    account = Account(env, threads, SecretRef("ns", "clouds"), "openstack")
    async with StandIn(volumes=list(held)).serving() as cloud:
        env.secrets["ns", "clouds"] = cloud.secret()
        try:
            yield cloud, Volumes(env, account, Marks("ns", "c1"))
        finally:
            await env.close()
            account.close()
            threads.close()


async def only_live_exists(server_id):
    return server_id == "live"


def attached_to(server_id):
    return MARKED | {"status": "in-use", "attachments": [{"server_id": server_id}]}


STUCK = {
    "Cinder failed to delete it": (MARKED | {"status": "error_deleting"}, "volume delete --force v1"),
    "the same of upstream's": ({"status": "error_deleting"}, "volume delete --force v1"),
    "Nova failed to detach it": (attached_to("gone"), "volume attachment delete"),
}


@pytest.mark.parametrize(("state", "advice"), STUCK.values(), ids=list(STUCK))
async def test_a_volume_that_will_not_go_by_itself_says_what_to_do_and_holds_up_no_other(clock, state, advice):
    other = ROOT | {"id": "v2", "status": "error_extending"}
    async with cinder(clock, ROOT | state, other) as (cloud, volumes):
        with pytest.raises(Transient, match=advice):
            await volumes.release(MACHINE, ["m1-root"], only_live_exists, joined=True)
        assert [call.action for call in cloud.changes()] == ["DELETE volumes/v2"]


async def test_one_that_the_user_moved_to_another_server_stays(clock):
    async with cinder(clock, ROOT | attached_to("live")) as (cloud, volumes):
        assert await volumes.release(MACHINE, ["m1-root"], only_live_exists) is None
        assert not cloud.changes()


RESERVATIONS = {
    "for a server that is gone": ({}, ["DELETE attachments/a1"]),
    "for a server that exists": ({"instance": "live"}, []),
    "for a host": ({"instance": None}, []),
    "of another volume": ({"volume_id": "v2"}, []),
    "that has become an attachment": ({"status": "attached"}, []),
}


@pytest.mark.parametrize(("difference", "changes"), RESERVATIONS.values(), ids=list(RESERVATIONS))
async def test_only_a_reservation_that_nova_abandoned_is_dropped(clock, difference, changes):
    async with cinder(clock, ROOT | MARKED | {"status": "reserved"}) as (cloud, volumes):
        abandoned = {"id": "a1", "volume_id": "v1", "status": "reserved", "instance": "gone"}
        cloud.collections |= {"attachments": [abandoned | difference], "servers": [{"id": "live", "status": "BUILD"}]}
        waiting = await volumes.release(MACHINE, ["m1-root"], only_live_exists)
        assert (waiting.reason, [call.action for call in cloud.changes()]) == ("DeletingVolumes", changes)


async def test_a_launch_does_not_wait_for_one_that_cinder_failed_to_delete(clock):
    async with cinder(clock, ROOT | MARKED | {"status": "error_deleting"}) as (cloud, volumes):
        cloud.created = {"volume": ROOT | {"id": "v2", "status": "available"}}
        assert await volumes.obtain(MACHINE, [{"name": "m1-root", "size": 1}]) == ["v2"]
