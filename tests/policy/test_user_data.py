"""Which user data each Machine got, and what a change to the Secret makes of that."""

import asyncio
import base64

import pytest
from msgspec.structs import replace

from nodesmith.api.core import SECRETS, Secret
from nodesmith.api.machine import MACHINES
from nodesmith.api.policy import POLICIES
from nodesmith.controllers.machine.user_data import UserDataNotes
from nodesmith.controllers.policy.user_data import UserDataSource
from nodesmith.controllers.state.cluster import ClusterState
from nodesmith.controllers.state.environment import ClusterEnvironment
from nodesmith.controllers.state.user_data import KEY_SECRET, DigestKey, secret_of, user_data_of
from nodesmith.kube.client import Client
from nodesmith.kube.errors import Forbidden
from nodesmith.kube.meta import ObjectMeta
from nodesmith.kube.store import Store
from nodesmith.plugin import installed_plugins
from tests.support import objects
from tests.support.backend import USER_DATA_SECRET
from tests.support.clock import eventually
from tests.support.cluster import NAMESPACES, Admin, name_of
from tests.support.policies import SHARED_HOST, policy
from tests.support.world import USER_DATA

KINDS = {plugin.name: plugin.spec_kind for plugin in installed_plugins()}
KEY, OTHER_KEY = (DigestKey.held_in(Secret(data={"key": letter * 32})) for letter in (b"a", b"b"))
NEW = USER_DATA.replace("3.2.0", "3.4.0")


def machine_on(cloud, status=None, **secret):
    value = {"kind": KINDS[cloud], **({"userDataSecret": secret} if secret else {})}
    return objects.machine(spec={"providerSpec": {"value": value}}, status=status)


def digest(cloud="aws", name="data", key=KEY, **data):
    return key.digest(user_data_of(machine_on(cloud, name=name)), Secret(data={"userData": b"one"} | data))


@pytest.mark.parametrize(
    ("cloud", "reference", "expected"),
    [
        ("aws", {"name": "data"}, ("ns", "data")),
        ("aws", {}, None),
        ("gcp", {"name": ["malformed"]}, None),
        ("azure", {"name": "data", "namespace": "ignored"}, ("ns", "data")),
        ("openstack", {"name": "data", "namespace": "other"}, ("other", "data")),
        ("vsphere", {}, ("ns", "worker-user-data")),
    ],
)
def test_the_secret_is_the_one_that_the_provider_reads(cloud, reference, expected):
    assert secret_of(machine_on(cloud, **reference)) == expected


def test_a_digest_follows_what_is_sent_and_nothing_else():
    assert digest() == digest(note=b"x") == digest(disableTemplating=b"true")
    assert digest("openstack", disableTemplating=b"") == digest("openstack", disableTemplating=b"true")
    assert digest("openstack") != digest("openstack", disableTemplating=b"")
    relabelled = Secret(ObjectMeta(uid="new", labels={"a": "b"}), {"userData": b"one"})
    assert KEY.digest(user_data_of(machine_on("aws", name="data")), relabelled) == digest()
    variants = [digest(), digest(userData=b"two"), digest(name="alike"), digest(key=OTHER_KEY)]
    assert len({each.partition("-")[2] for each in variants}) == len(variants)


def test_a_key_that_could_be_guessed_is_not_used_and_none_is_shown():
    assert DigestKey.held_in(Secret(data={"key": b"hunter2"})) is None
    assert "a" * 32 not in repr(KEY)


@pytest.mark.parametrize(
    ("existence", "phase", "stored", "differs"),
    [
        ("Seen", "Running", digest(userData=b"old"), True),
        ("Unlaunched", "Failed", digest(userData=b"old"), True),
        ("InDoubt", "Provisioning", digest(userData=b"old"), False),
        ("Seen", "Running", digest(), False),
        ("Seen", "Running", "", False),
        ("Seen", "Running", digest(key=OTHER_KEY, userData=b"old"), False),
    ],
)
def test_a_machine_differs_only_if_it_surely_got_other_user_data(existence, phase, stored, differs):
    status = {"phase": phase, "providerStatus": {"nodesmith": {"existence": existence, "userData": stored}}}
    assert KEY.got_other(machine_on("aws", status), digest()) is differs


def noted(machine):
    return machine.get("status", {}).get("providerStatus", {}).get("nodesmith", {}).get("userData", "")


async def digest_of(world, content):
    """Return what a Machine that got this content must have stored."""
    stored = await world.admin.get(SECRETS, KEY_SECRET)
    key = DigestKey.held_in(Secret(data={"key": base64.b64decode(stored["data"]["key"])}))
    machine = machine_on("aws", name=USER_DATA_SECRET)
    machine = replace(machine, metadata=ObjectMeta(namespace=world.admin.namespace))
    return key.digest(user_data_of(machine), Secret(data={"userData": content.encode()}))


async def write(world, content):
    await world.write_secret(USER_DATA_SECRET, {"userData": content})


async def until_judged(world, outdated):
    """Wait for a status that describes the Secret as it is now, and check what it counts."""
    version = (await world.admin.get(SECRETS, USER_DATA_SECRET) or {}).get("metadata", {}).get("resourceVersion", "")

    def is_current(found):
        status = found.get("status", {})
        versions = [each.get("userDataVersion", "") for each in status.get("rollouts", ())]
        return versions == [version] and status.get("outdated") == outdated

    await world.until_object(POLICIES, "pool", is_current)


async def add_paused_policy(world):
    await world.admin.create(POLICIES, policy(rollout={"userDataChanges": "Replace", "paused": True}))


async def test_a_later_policy_sees_a_change_and_only_a_change(world):
    [old] = map(name_of, await world.running_set("a", 1, provider=SHARED_HOST))
    await write(world, NEW)
    await add_paused_policy(world)
    await until_judged(world, 1)
    await world.admin.delete(SECRETS, USER_DATA_SECRET)
    await until_judged(world, 0)
    await world.until_reason("pool", "UpToDate", "InputUnknown", resource=POLICIES)
    await write(world, USER_DATA)
    await until_judged(world, 0)
    await world.admin.patch(SECRETS, USER_DATA_SECRET, {"metadata": {"labels": {"a": "b"}}})
    await until_judged(world, 0)

    await write(world, NEW)
    await world.admin.patch(POLICIES, "pool", {"spec": {"rollout": {"paused": False}}})
    [new] = {*map(name_of, await world.until_fleet(["Running", "Provisioned"]))} - {old}
    await world.join(new)
    await world.until_gone(old, 1)
    await until_judged(world, 0)
    assert [each.user_data.decode() for each in await world.backend.instances()] == [NEW]


@pytest.mark.parametrize("lost", ["digest", "key"])
async def test_without_a_digest_or_its_key_nothing_differs_until_the_secret_changes(world, lost):
    [machine] = await world.running_set("a", 1, provider=SHARED_HOST)
    await world.kill()
    await write(world, NEW)
    if lost == "key":
        await world.admin.delete(SECRETS, KEY_SECRET)
    else:
        patch = {"status": {"providerStatus": {"nodesmith": {"userData": None}}}}
        await world.admin.patch(MACHINES, name_of(machine), patch, "status")
    await add_paused_policy(world)
    world.start()
    await world.until_reason("pool", "UpToDate", "Complete", resource=POLICIES)
    await world.kill()
    await write(world, USER_DATA)
    world.start()
    await until_judged(world, 1)


@pytest.mark.parametrize("cloud", ["aws", "azure"])
@pytest.mark.parametrize("moment", ["before", "after"])
async def test_the_digest_is_of_what_was_sent_though_the_secret_changes_during_the_launch(world, cloud, moment):
    """The dedicated host and the NIC come before the instance. The reply to the request for that is lost."""
    backend, changed = world.backend, asyncio.Event()
    backend.faults.lose_launch_replies, backend.faults.read_lag = moment == "after", 10

    async def change_secret(_action):
        if not changed.is_set() and (moment == "before" or await backend.instances()):
            changed.set()
            await write(world, NEW)

    backend.traffic.after_change = change_secret
    await world.add_machine("m")
    machine = await world.until_phase("m", "Provisioned", 1)
    [instance] = await backend.instances()
    assert changed.is_set()
    assert moment == "before" or instance.user_data.decode() == USER_DATA
    assert noted(machine) == await digest_of(world, instance.user_data.decode())


@pytest.fixture
def older_role(monkeypatch):
    """It does not name the key's Secret, so applying that is refused."""
    apply = Client.apply

    async def refuse_the_key(self, resource, namespace, body):
        if body["metadata"]["name"] == KEY_SECRET:
            raise Forbidden(403, "forbidden")
        return await apply(self, resource, namespace, body)

    monkeypatch.setattr(Client, "apply", refuse_the_key)


@pytest.mark.usefixtures("older_role")
async def test_a_role_that_may_create_any_secret_makes_the_key(admin, clock):
    await admin.create(SECRETS, {"metadata": {"name": "data"}, "stringData": {"userData": "one"}})
    cluster = ClusterState(admin.client, clock, admin.namespace)
    env = ClusterEnvironment(cluster, asyncio.TaskGroup(), Store(), "")
    await env.secrets.relist()
    machine = replace(machine_on("aws", name="data"), metadata=ObjectMeta("m", admin.namespace))
    assert await UserDataNotes(cluster, env).for_plan(machine)
    assert (await admin.get(SECRETS, KEY_SECRET))["immutable"]


@pytest.mark.usefixtures("older_role")
async def test_a_role_that_may_not_make_the_key_launches_and_says_so_and_uses_one_that_is_given(world):
    assert not noted(await world.running_machine("m", provider=SHARED_HOST))
    assert KEY_SECRET in (await world.until_event("PermissionMissing"))["message"]
    await world.write_secret(KEY_SECRET, {"key": "k" * 64})
    assert noted(await world.until_machine("m", noted)) == await digest_of(world, USER_DATA)


async def test_a_secret_in_another_namespace_is_followed(admin, clock):
    elsewhere = Admin(admin.client, f"{admin.namespace}-data")
    await admin.create(NAMESPACES, {"metadata": {"name": elsewhere.namespace}})
    await elsewhere.create(SECRETS, {"metadata": {"name": "data"}, "stringData": {"userData": "one"}})
    await admin.create(SECRETS, {"metadata": {"name": KEY_SECRET}, "stringData": {"key": "k" * 32}})
    value = {"kind": KINDS["openstack"], "userDataSecret": {"name": "data", "namespace": elsewhere.namespace}}
    machine_set = objects.machine_set(spec={"template": {"spec": {"providerSpec": {"value": value}}}})
    cluster, tasks, told = ClusterState(admin.client, clock, admin.namespace), asyncio.TaskGroup(), []
    env = ClusterEnvironment(cluster, tasks, Store(), "")
    await env.secrets.relist()
    source = UserDataSource(cluster, env)
    source.on_change.append(lambda _uid: told.append(source.current(machine_set)))

    async def follow():
        async with tasks:
            await source.run()

    following = asyncio.create_task(follow())
    try:
        assert source.current(machine_set).pending
        await eventually(lambda: told)
        first = told[-1]
        edited = await elsewhere.patch(SECRETS, "data", {"stringData": {"userData": "two"}})
        await eventually(lambda: told[-1].observed == edited["metadata"]["resourceVersion"])
    finally:
        following.cancel()
        await asyncio.wait([following])
    assert not first.pending
    assert "" != first.version != told[-1].version
