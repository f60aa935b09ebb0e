"""A copied Machine reaches nothing of another cluster's, and no project answers for another."""

from datetime import UTC, datetime

import pytest
from msgspec.structs import replace

from nodesmith.cloud.errors import Transient
from nodesmith.cloud.provider import TERMINATING
from nodesmith.providers.openstack.ownership import PROVIDER_TAG
from nodesmith.providers.openstack.provider import OpenStackProvider
from tests.providers.openstack.standin import StandIn
from tests.support.environment import StaticEnvironment, machine_object

ID, TWIN = "0e9c1f52-7d3b-4a86-9c41-5b2f8e6a7d10", "1e9c1f52-7d3b-4a86-9c41-5b2f8e6a7d11"
PROVIDER_ID = f"openstack:///{ID}"
SPEC = {"cloudsSecret": {"name": "clouds"}, "cloudName": "openstack", "ports": [{}], "rootVolume": {"diskSize": 1}}
BORN = datetime(2025, 1, 2, tzinfo=UTC)


@pytest.fixture
async def cloud():
    async with StandIn().serving() as cloud:
        yield cloud


@pytest.fixture
def env(clock, cloud):
    env = StaticEnvironment(clock, "test")
    env.secrets["ns", "clouds"] = cloud.secret()
    return env


@pytest.fixture
async def provider(env):
    yield (provider := OpenStackProvider(env))
    await env.close()
    await provider.close()


def marked(cluster, **fields):
    return {"tags": [PROVIDER_TAG, f"ns-{cluster}"]} | fields


def server(cluster, server_id=ID):
    return marked(cluster, id=server_id, name="m1", status="ACTIVE")


def machine(label, name="m1", stored=None, deleting=False, **spec):
    record = {"existence": "Seen", "location": {"cluster": stored}}
    made = machine_object(
        name, label, SPEC, "ns", {"providerStatus": {"nodesmith": record}} if stored else None, **spec
    )
    times = {"creation_timestamp": BORN, "deletion_timestamp": BORN if deleting else None}
    return replace(made, metadata=replace(made.metadata, **times))


COPIES = {
    "by its label": machine("prod"),
    "with its providerID": machine("prod", providerID=PROVIDER_ID),
    "renamed and relabelled": machine("test", "copy", providerID=PROVIDER_ID),
    "by a location that was stored from the label": machine("test", stored="prod"),
}


@pytest.mark.parametrize("copy", COPIES.values(), ids=list(COPIES))
async def test_another_clusters_server_is_reported_as_such_and_never_changed(cloud, provider, copy):
    cloud.collections["servers"] = [server("prod")]
    found = await provider.find(copy)
    assert (found.marked, found.other_cluster, found.account) == (False, "prod", "p")

    await provider.maintain(copy)
    await provider.terminate(copy, found)
    assert not cloud.changes()


async def test_of_a_mislabelled_machines_servers_only_the_one_that_joined_is_deleted(cloud, env, provider):
    cloud.collections["servers"] = [server("prod"), server("prod", TWIN)]
    env.vouched.add(f"openstack:///{TWIN}")
    leaving = machine("prod", deleting=True)

    found = await provider.find(leaving)
    assert found.provider_id == f"openstack:///{TWIN}"
    assert (await provider.terminate(leaving, found)).message == TERMINATING.message
    assert [call.action for call in cloud.changes()] == [f"DELETE servers/{TWIN}"]


async def test_a_server_that_nova_cannot_read_is_not_called_a_strangers(cloud, provider):
    cloud.collections["servers"] = [{"id": ID, "status": "UNKNOWN"}]
    with pytest.raises(Transient, match="its cell may be down"):
        await provider.find(machine("test", providerID=PROVIDER_ID))


# The Machine's label, whether its server joined, the port's cluster, the day of upstream's volume; and what goes.
SWEEPS = {
    "this cluster's": ("test", False, "test", 3, ["ports/p1", "volumes/v1"]),
    "another cluster's, by its label": ("prod", False, "prod", 3, []),
    "another cluster's, by a relabelled copy": ("test", False, "prod", 1, []),
    "a mislabelled Machine's, whose server joined": ("prod", True, "prod", 1, ["ports/p1", "volumes/v1"]),
}


@pytest.mark.parametrize(("label", "joined", "owner", "day", "deleted"), SWEEPS.values(), ids=list(SWEEPS))
async def test_what_a_lost_server_left_goes_only_on_evidence(cloud, env, provider, label, joined, owner, day, deleted):
    volume = {"id": "v1", "name": "m1-root", "description": "Root volume for m1", "size": 1, "status": "available"}
    cloud.collections["volumes"] = [volume | {"created_at": f"2025-01-0{day}T00:00:00.000000"}]
    cloud.collections["ports"] = [marked(owner, id="p1", name="m1-0", network_id="n1")]
    env.vouched = {PROVIDER_ID} if joined else set()

    await provider.terminate(machine(label, deleting=True, providerID=PROVIDER_ID), None)
    assert [call.action for call in cloud.changes()] == [f"DELETE {path}" for path in deleted]


async def test_a_volume_that_is_set_to_outlive_its_server_is_noted_first_and_then_only_unmarked(cloud, provider):
    attached = [{"id": "v1", "delete_on_termination": False}, {"id": "v2", "delete_on_termination": True}]
    cloud.collections["servers"] = [server("test") | {"os-extended-volumes:volumes_attached": attached}]
    doomed = machine("test", deleting=True, providerID=PROVIDER_ID)
    waiting = await provider.terminate(doomed, await provider.find(doomed))
    assert not cloud.changes()

    volume = {"name": "m1-root", "description": "Root volume for m1", "size": 1, "status": "available"}
    volume["metadata"] = {"nodesmith-cluster": "ns-test"}
    cloud.collections = {"volumes": [volume | {"id": "v1"}, volume | {"id": "v2"}]}
    status = {"providerStatus": {"nodesmith": {"existence": "Seen", "progress": waiting.progress}}}
    await provider.terminate(machine_object("m1", "test", SPEC, "ns", status, providerID=PROVIDER_ID), None)
    changes = ["DELETE volumes/v1/metadata/nodesmith-cluster", "DELETE volumes/v2"]
    assert [call.action for call in cloud.changes()] == changes


def with_data_volume(progress, provider_id=PROVIDER_ID):
    spec = SPEC | {"additionalBlockDevices": [{"name": "data", "sizeGiB": 1, "storage": {"type": "Volume"}}]}
    record = {"providerStatus": {"nodesmith": {"existence": "Seen", "progress": progress}}}
    return machine_object("m1", "test", spec, "ns", record, providerID=provider_id)


# The server's status, the volumes that it holds, and those that stay. Two have the name, as after a lost reply.
DETACHMENTS = {
    "detached by hand": ("ACTIVE", [], ["v1", "v2"]),
    "a spare namesake of one that is attached": ("ACTIVE", ["v1"], []),
    "of a server that never started": ("ERROR", [], []),
}


@pytest.mark.parametrize(("status", "held", "kept"), DETACHMENTS.values(), ids=list(DETACHMENTS))
async def test_a_volume_that_was_taken_off_its_server_stays(cloud, provider, status, held, kept):
    volume = {"name": "m1-data", "description": "Additional block device for m1", "size": 1, "status": "available"}
    volume["metadata"] = {"nodesmith-cluster": "ns-test"}
    attached = {"os-extended-volumes:volumes_attached": [{"id": each, "delete_on_termination": True} for each in held]}
    cloud.collections["servers"] = [server("test") | attached | {"status": status}]
    cloud.collections["volumes"] = [volume | {"id": "v1"}, volume | {"id": "v2"}]
    waiting = await provider.terminate(with_data_volume({}), await provider.find(with_data_volume({})))

    cloud.collections["servers"] = []
    await provider.terminate(with_data_volume(waiting.progress or {}), None)
    changes = {call.action for call in cloud.changes()}
    assert [each for each in ("v1", "v2") if f"DELETE volumes/{each}" not in changes] == kept


# The Machine's providerID, whether nodesmith itself deleted the server, and whether the volumes then stay.
SURVIVORS = {
    "of a server that was deleted by hand": (PROVIDER_ID, False, True),
    "that Nova failed to delete with the server": (PROVIDER_ID, True, False),
    "of a launch that gave no server": ("", False, False),
}


@pytest.mark.parametrize(("provider_id", "by_nodesmith", "stay"), SURVIVORS.values(), ids=list(SURVIVORS))
async def test_volumes_stay_if_the_user_may_have_saved_them(cloud, provider, provider_id, by_nodesmith, stay):
    idle = {"size": 1, "status": "available", "metadata": {"nodesmith-cluster": "ns-test"}}
    cloud.collections["volumes"] = [
        idle | {"id": "v1", "name": "m1-root", "description": "Root volume for m1"},
        idle | {"id": "v2", "name": "m1-data", "description": "Additional block device for m1"},
    ]
    progress = {}
    if by_nodesmith:
        held = [{"id": each, "delete_on_termination": True} for each in ("v1", "v2")]
        cloud.collections["servers"] = [server("test") | {"os-extended-volumes:volumes_attached": held}]
        leaving = with_data_volume({})
        progress = (await provider.terminate(leaving, await provider.find(leaving))).progress or {}
        cloud.collections["servers"] = []

    waiting = await provider.terminate(with_data_volume(progress, provider_id), None)
    changes = [call.action for call in cloud.changes() if "volumes" in call.action]
    assert (changes, waiting is None) == ([] if stay else ["DELETE volumes/v1", "DELETE volumes/v2"], stay)


async def test_what_was_seen_in_one_project_is_never_credited_to_another(cloud, env, provider):
    cloud.collections["servers"], subject = [server("test")], machine("test", providerID=PROVIDER_ID)
    seen = await provider.find(subject)
    calls = len(cloud.calls)
    assert (seen.marked, (await provider.access(subject)).account, len(cloud.calls)) == (True, "p", calls)

    env.secrets["ns", "clouds"], cloud.collections["servers"] = cloud.secret("other"), []
    assert (await provider.find(subject), (await provider.access(subject)).account) == (None, "other")

    env.secrets["ns", "clouds"], cloud.collections["servers"] = cloud.secret(), [server("test")]
    assert await provider.find(subject) == seen
