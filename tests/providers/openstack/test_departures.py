"""Servers and server groups that have gone, or are on their way out."""

import asyncio
import math
from datetime import timedelta
from unittest.mock import AsyncMock, Mock

import msgspec
import pytest
from msgspec.structs import replace

from nodesmith.cloud.errors import InvalidConfiguration, MissingInput, NoCapacity, NoHost
from nodesmith.providers.openstack.claim import Claim
from nodesmith.providers.openstack.fleet import Fleet
from nodesmith.providers.openstack.launch import Launch, LaunchTracker
from nodesmith.providers.openstack.lookups import Lookups, Named
from nodesmith.providers.openstack.ownership import Marks
from nodesmith.providers.openstack.ports import NeutronPort
from nodesmith.providers.openstack.server import Server
from nodesmith.providers.openstack.termination import delete_servers
from tests.providers.openstack.proxy import QUOTA
from tests.support.clock import eventually
from tests.support.environment import StaticEnvironment, machine_object

MARKS = Marks("ns", "c1")
SPEC = {"cloudsSecret": {"name": "clouds"}, "cloudName": "prod", "flavor": "small"}


async def test_a_deleted_server_is_gone_without_waiting_for_the_next_listing(clock):
    server = Server(id="s1", name="m1", status="ACTIVE", tags=frozenset([MARKS.tag]))
    claim = Claim(name="m1", published="s1", noted=None, deleting=True)
    env = StaticEnvironment(clock, "c1")
    nova = Mock(collect=AsyncMock(return_value=[server]), read=AsyncMock(return_value=None))
    fleet = Fleet(env, nova, MARKS)
    try:
        assert await fleet.servers(claim) == [server]
        nova.collect.return_value = []
        env.woken.clear()
        fleet.expect_change(claim, server, lambda _: False)
        await eventually(lambda: env.woken, clock, step=1)
        assert await fleet.servers(claim) == []
    finally:
        await env.close()


@pytest.mark.parametrize(
    ("state", "progress"),
    [
        ({"status": "BUILD"}, {"server": "s1"}),
        ({"status": "ACTIVE", "task": "deleting"}, None),
        ({"status": "SOFT_DELETED"}, None),
        ({"status": "DELETED"}, None),
    ],
    ids=["building", "deleting", "soft-deleted", "deleted, and still listed"],
)
async def test_the_server_on_a_machines_port_is_taken_for_its_own_unless_deleted(clock, state, progress):
    port = NeutronPort(id="p1", name="m1-0", network_id="n1", device_id="s1", device_owner="compute:az-a")
    scope = Mock()
    scope.volumes.obtain = AsyncMock(return_value=[])
    scope.ports.having = AsyncMock(return_value=[port])
    scope.fleet.read = AsyncMock(return_value=Server(id="s1", name="m1", **state))
    record = {"existence": "InDoubt", "plan": {"server": {}, "ports": []}}
    machine = machine_object("m1", "c1", SPEC, status={"providerStatus": {"nodesmith": record}})

    wait = await Launch(StaticEnvironment(clock, "c1"), scope, Mock(), machine, LaunchTracker(sent_at=0)).advance()
    assert (wait.progress, "s1" in wait.message) == (progress, True)


FAULTS = {
    QUOTA: (NoCapacity, ["servers/s1"]),
    "Project p is over a limit for [Resource servers]": (NoCapacity, ["servers/s1"]),
    "No valid host was found.": (NoHost, []),
    "Exceeded maximum number of retries. Exceeded max scheduling attempts 3": (InvalidConfiguration, []),
}


@pytest.mark.parametrize("fault", FAULTS)
async def test_a_new_server_in_error_is_kept_unless_a_quota_stopped_it(clock, fault):
    server = msgspec.convert({"id": "s1", "name": "m1", "status": "ERROR", "fault": {"message": fault}}, Server)
    scope = Mock(account=AsyncMock(), fleet=Mock(with_fault=AsyncMock(return_value=server)))
    machine, tracker = machine_object("m1", "c1", SPEC), LaunchTracker(sent_at=0, found=[server])

    with pytest.raises((NoCapacity, InvalidConfiguration)) as raised:
        await Launch(StaticEnvironment(clock, "c1"), scope, Mock(), machine, tracker).advance()
    assert (type(raised.value), [call.args[1] for call in scope.account.delete.call_args_list]) == FAULTS[fault]
    assert raised.value.ends_attempt


@pytest.mark.parametrize(("minutes", "calls"), [(1, 0), (11, 1)])
async def test_a_deletion_that_does_not_end_is_asked_for_again(clock, minutes, calls):
    scope = Mock(account=AsyncMock(), ports=Mock(having=AsyncMock(return_value=[])))
    machine = machine_object("m1", "c1", SPEC)
    machine = replace(machine, metadata=replace(machine.metadata, deletion_timestamp=clock.now()))
    servers = [Server(id="s1", name="m1", status="ACTIVE", task="deleting")]

    await delete_servers(scope, Mock(volumes=()), machine, servers, clock.now() + timedelta(minutes=minutes))
    assert scope.account.delete.call_count == calls


async def test_a_remembered_server_group_that_was_replaced_fails_no_machine(clock):
    nova = Mock(
        collect=AsyncMock(side_effect=[[Named("old", "workers")], [Named("new", "workers")]]),
        fetch=AsyncMock(side_effect=[InvalidConfiguration("Instance group old could not be found"), Named("s1")]),
    )
    scope = Mock(account=nova, lookups=Lookups(clock, nova), building=asyncio.Semaphore())
    scope.volumes.obtain = scope.ports.having = scope.ports.obtain = AsyncMock(return_value=[])
    record = {"existence": "InDoubt", "plan": {"server": {}, "ports": [], "groupName": "workers"}}
    machine = machine_object("m1", "c1", SPEC, status={"providerStatus": {"nodesmith": record}})
    launch = Launch(
        StaticEnvironment(clock, "c1"), scope, Mock(), machine, LaunchTracker(sent_at=-math.inf, looked_at=0)
    )

    with pytest.raises(MissingInput, match="'workers' has just been replaced"):
        await launch.advance()
    assert (await launch.advance()).progress == {"server": "s1"}
    assert nova.fetch.call_args.args[0].body["os:scheduler_hints"] == {"group": "new"}
