"""What every provider must do. Each test drives the real controllers, through the provider's real client."""

import asyncio
import json
from collections import Counter

import pytest

from nodesmith.admission.normal_form import rules_for
from nodesmith.api import keys
from nodesmith.api.core import NODES, SECRETS
from nodesmith.api.machine import MACHINES
from nodesmith.api.machineset import MACHINE_SETS
from nodesmith.api.missing import MISSING_KEY
from nodesmith.api.policy import POLICIES
from nodesmith.api.retag import RETAG_ANNOTATION
from nodesmith.cloud.provider import TERMINATING
from nodesmith.controllers.machine.deletion import Deletion
from nodesmith.fence import Term, fenced_by
from nodesmith.specs.rules import Context
from tests.support.backend import CLUSTER_ID, USER_DATA_SECRET
from tests.support.clouds import (
    cloud,  # noqa: F401
    variants,
)
from tests.support.cluster import condition, name_of, phase
from tests.support.joining import bearer, example_permissions, token_secrets
from tests.support.policies import edit_template, policy, until_up_to_date
from tests.support.world import USER_DATA

LAG = 20  # seconds for which a lagging cloud denies a new instance


def edit(provider):
    return {"spec": {"providerSpec": {"value": provider}}}


async def assert_only_instance(world, machine):
    assert [instance.provider_id for instance in await world.backend.instances()] == [machine["spec"]["providerID"]]


async def assert_deletes_cleanly(world, name, step=1):
    await world.admin.delete(MACHINES, name)
    await world.until_gone(name, step)
    assert await world.backend.leftovers() == []


def kill_after_each_change(world, times):
    """The cloud has acted, and its reply finds nobody. Returns the count of kills by action."""
    kills, lock = Counter(), asyncio.Lock()

    async def after_change(action):
        async with lock:
            if kills[action] < times:
                kills[action] += 1
                await world.restart()

    world.backend.traffic.after_change = after_change
    return kills


async def test_a_set_becomes_nodes_and_leaves_nothing(world):
    machines = await world.running_set("workers", 3)

    instances = await world.backend.instances()
    assert sorted((i.machine_name, i.provider_id) for i in instances) == [
        (name_of(machine), machine["spec"]["providerID"]) for machine in machines
    ]
    assert {instance.user_data for instance in instances} == {USER_DATA.encode()}
    for machine in machines:
        assert machine["status"]["addresses"]
        assert machine["metadata"]["annotations"][keys.INSTANCE_STATE_ANNOTATION]
        assert condition(machine, "InstanceExists")["status"] == condition(machine, "Settled")["status"] == "True"

    await world.scale("workers", 0)
    await world.until_fleet([])
    assert await world.backend.leftovers() == []
    assert await world.admin.list(NODES) == []


async def test_f01_kills_during_a_launch_give_one_instance(world):
    world.backend.faults.read_lag = LAG
    kills = kill_after_each_change(world, times=3)
    await world.add_machine("m1")

    machine = await world.until_phase("m1", "Provisioned")
    await world.clock.elapse(2 * LAG)

    assert kills
    await assert_only_instance(world, machine)
    world.backend.traffic.after_change = None
    await assert_deletes_cleanly(world, "m1")


async def test_kills_during_a_deletion_leave_nothing(world):
    await world.running_machine("m1")
    kills = kill_after_each_change(world, times=2)

    await assert_deletes_cleanly(world, "m1")
    assert kills


async def test_no_status_is_written_only_to_reword_the_drains_last_message(world, monkeypatch):
    await world.running_machine("m1")
    waits, terminate = [], Deletion._terminate

    async def noting(deletion, machine, record):
        waits.append(await terminate(deletion, machine, record))
        return waits[-1]

    monkeypatch.setattr(Deletion, "_terminate", noting)
    await assert_deletes_cleanly(world, "m1")
    first = waits[0]
    assert first.message == TERMINATING.message or first.status or first.progress


async def test_an_unrecorded_and_still_invisible_instance_is_deleted_with_its_machine(world):
    world.backend.faults.read_lag = LAG
    killed = asyncio.Event()

    async def kill_once_launched(_action):
        if not killed.is_set() and await world.backend.instances():
            await world.kill()
            killed.set()

    world.backend.traffic.after_change = kill_once_launched
    await world.add_machine("m1")
    await world.until(killed.is_set)
    await world.admin.delete(MACHINES, "m1")
    world.start()

    await world.until_gone("m1", step=0.5)
    assert await world.backend.leftovers() == []


async def test_a_lost_reply_gives_one_instance_though_the_user_data_changes(world):
    world.backend.faults.read_lag, world.backend.faults.lose_launch_replies = LAG, 1

    async def change_user_data(_action):
        await world.write_secret(USER_DATA_SECRET, {"userData": USER_DATA.replace("3.2.0", "3.3.0")})

    world.backend.traffic.after_change = change_user_data
    await world.add_machine("m1")

    machine = await world.until_phase("m1", "Provisioned")
    assert world.backend.faults.lose_launch_replies == 0
    await assert_only_instance(world, machine)


async def test_a_spec_that_breaks_after_a_lost_reply_does_not_fail_the_machine(world):
    world.backend.faults.read_lag, world.backend.faults.lose_launch_replies = LAG, 1

    async def break_spec(_action):
        if await world.backend.instances():
            await world.admin.patch(MACHINES, "m1", edit(world.backend.malformed[0]))

    world.backend.traffic.after_change = break_spec
    await world.add_machine("m1")

    machine = await world.until_machine("m1", lambda machine: phase(machine) in ("Provisioned", "Failed"))
    assert phase(machine) == "Provisioned"
    await assert_only_instance(world, machine)


@pytest.mark.parametrize("fault", variants("outage", "throttle_reads", "throttle_changes"))
async def test_a_refusing_cloud_delays_machines_and_says_so(world, fault):
    setattr(world.backend.faults, fault, True)
    await world.add_set("workers", 2)

    reason = "Transient" if fault == "outage" else "Throttled"
    await world.until_reason("workers", "MachinesUnblocked", reason, resource=MACHINE_SETS)
    await world.clock.elapse(120)
    setattr(world.backend.faults, fault, False)

    await world.until_fleet(["Provisioned"] * 2, step=2)
    assert len(await world.backend.instances()) == 2


@pytest.mark.long_on("openstack")
async def test_a_stated_retry_delay_is_obeyed(world):
    world.backend.faults.throttle_changes, world.backend.faults.retry_after = True, 600
    await world.add_machine("m1")
    await world.until_reason("m1", "Settled", "Throttled")
    sent = world.backend.traffic.changes.total()
    world.backend.faults.throttle_changes = False

    await world.clock.elapse(240)
    assert world.backend.traffic.changes.total() == sent
    await world.until_phase("m1", "Provisioned", step=5)


async def test_f02_no_capacity_is_reported_and_leaks_nothing(world):
    world.backend.faults.no_capacity = True
    await world.add_set("workers", 2)
    for machine in await world.until_fleet(["Provisioning"] * 2):
        await world.until_reason(name_of(machine), "Settled", "NoCapacity")
    await world.clock.elapse(300)
    await world.until_fleet(["Provisioning"] * 2)

    await world.scale("workers", 0)
    await world.until_fleet([], step=2)
    assert await world.backend.leftovers() == []


async def test_a_machine_launches_once_capacity_returns(world):
    world.backend.faults.no_capacity = True
    await world.add_machine("m1")
    await world.until_reason("m1", "Settled", "NoCapacity")
    world.backend.faults.no_capacity = False

    await assert_only_instance(world, await world.until_phase("m1", "Provisioned", step=1))
    await assert_deletes_cleanly(world, "m1")


async def test_a_refused_call_is_never_absence(world):
    await world.running_machine("m1")
    await world.backend.rotate_credentials()
    await world.admin.delete(MACHINES, "m1")

    await world.until_reason("m1", "Settled", "Unauthorized")
    await world.clock.elapse(900, step=30)
    assert keys.FINALIZER in (await world.admin.get(MACHINES, "m1"))["metadata"]["finalizers"]

    await world.write_credentials()
    await world.until_gone("m1", step=1)
    assert await world.backend.leftovers() == []


@pytest.mark.parametrize("recreate", variants(False, True), ids=["edited", "recreated"])
async def test_f10_rotated_credentials_are_picked_up(world, recreate):
    await world.add_machine("m1")
    await world.until_phase("m1", "Provisioned")
    await world.backend.rotate_credentials()
    if recreate:
        await world.admin.delete(SECRETS, world.backend.credentials_secret)
    await world.add_machine("m2")
    await world.until_reason("m2", "Settled", "Unauthorized")

    await world.write_credentials()
    await world.until_fleet(["Provisioned"] * 2)


async def test_a_machine_follows_its_credentials_to_a_secret_of_another_name(world):
    await world.running_machine("m1")
    old_name = world.backend.credentials_secret
    await world.write_secret("renamed", world.backend.credentials())
    spec = json.dumps(world.backend.provider_spec(world.admin.namespace))
    await world.admin.patch(MACHINES, "m1", edit(json.loads(spec.replace(f'"{old_name}"', '"renamed"'))))
    await world.admin.delete(SECRETS, old_name)

    await assert_deletes_cleanly(world, "m1")


async def test_missing_user_data_is_waited_for(world):
    await world.admin.delete(SECRETS, USER_DATA_SECRET)
    await world.add_machine("m1")
    assert USER_DATA_SECRET in (await world.until_reason("m1", "Settled", "MissingInput"))["message"]

    await world.write_secret(USER_DATA_SECRET, {"userData": USER_DATA})
    await world.until_phase("m1", "Provisioned")


@pytest.mark.parametrize("reason", ["Unauthorized", "MissingInput"])
async def test_a_missing_secret_is_named_in_the_status_until_it_is_back(world, reason):
    backend = world.backend
    name, data = backend.credentials_secret, backend.credentials()
    if reason == "MissingInput":
        name, data = USER_DATA_SECRET, {"userData": USER_DATA}
    await world.admin.delete(SECRETS, name)
    await world.restart()
    await world.add_machine("m1")
    await world.until_reason("m1", "Settled", reason)
    missing = (await world.admin.get(MACHINES, "m1"))["status"]["providerStatus"][MISSING_KEY]["Settled"]
    assert (missing["lack"], missing["name"]) == ("Secret", name)

    await world.write_secret(name, data)
    assert MISSING_KEY not in (await world.until_phase("m1", "Provisioned"))["status"]["providerStatus"]


async def test_s2_a_wrong_cluster_label_fails_before_anything_is_made(world):
    await world.add_machine("m1", metadata={"labels": {keys.CLUSTER_LABEL: "other-cluster"}})

    status = (await world.until_phase("m1", "Failed"))["status"]
    assert status["errorReason"] == "InvalidConfiguration"
    assert "other-cluster" in status["errorMessage"]
    assert CLUSTER_ID in status["errorMessage"]
    await assert_deletes_cleanly(world, "m1")
    assert not world.backend.traffic.changes


async def test_s5_a_type_resolves_in_any_letter_case_and_a_misspelt_one_gets_a_suggestion(world):
    if (field := world.backend.type_field) is None:
        pytest.skip("this cloud has no instance types")
    spelling = world.backend.provider_spec("any")[field]
    await world.add_machine("m1", {field: spelling.swapcase()})
    await world.add_machine("m2", {field: f"{spelling}x"})

    await world.until_phase("m1", "Provisioned")
    assert [instance.instance_type for instance in await world.backend.instances()] == [spelling]
    message = (await world.until_phase("m2", "Failed"))["status"]["errorMessage"]
    assert field in message
    assert spelling in message.partition("nearest")[2]


async def test_an_unknown_image_fails_the_machine_and_leaks_nothing(world):
    await world.add_machine("m1", world.backend.unknown_image)

    assert (await world.until_phase("m1", "Failed"))["status"]["errorReason"] == "InvalidConfiguration"
    await assert_deletes_cleanly(world, "m1")


async def test_a_malformed_spec_fails_only_its_own_machine(world):
    breakage, field = world.backend.malformed
    await world.add_machine("bad", breakage)
    failed = await world.until_phase("bad", "Failed")
    assert failed["status"]["errorReason"] == "InvalidConfiguration"
    assert field in failed["status"]["errorMessage"]

    await world.add_machine("good")
    await assert_only_instance(world, await world.until_phase("good", "Provisioned"))
    await world.admin.delete(MACHINES, "bad")
    await world.until_gone("bad")


@pytest.mark.parametrize("damage", variants("malformed", "emptied", "unlabelled"))
async def test_no_edit_fails_a_running_machine_or_blocks_its_deletion(world, damage):
    await world.running_machine("m1")
    patch = {
        "malformed": edit(world.backend.malformed[0]),
        "emptied": edit(None),
        "unlabelled": {"metadata": {"labels": {keys.CLUSTER_LABEL: None}}},
    }[damage]
    await world.admin.patch(MACHINES, "m1", patch)
    reads = world.backend.traffic.reads.total()
    await world.restart()
    await world.until(lambda: world.backend.traffic.reads.total() > reads)
    await world.clock.elapse(900, step=30)

    machine = await world.admin.get(MACHINES, "m1")
    assert (phase(machine), condition(machine, "InstanceExists")["status"]) == ("Running", "True")
    await assert_deletes_cleanly(world, "m1")


async def test_upstreams_instance_is_adopted_unchanged_and_deleted(world):
    await world.kill()
    uid = (await world.add_machine("m1"))["metadata"]["uid"]
    provider_id = await world.backend.launch_as_upstream("m1", uid, world.admin.namespace, CLUSTER_ID)
    world.backend.traffic.changes.clear()
    world.start()

    assert (await world.join("m1"))["spec"]["providerID"] == provider_id
    await world.clock.elapse(60)
    assert not world.backend.traffic.changes
    await assert_deletes_cleanly(world, "m1")


async def test_a_machine_that_upstream_left_running_is_taken_over_with_no_changing_call(world):
    await world.kill()
    uid = (await world.add_machine("m1", metadata={"finalizers": [keys.FINALIZER]}))["metadata"]["uid"]
    provider_id = await world.backend.launch_as_upstream("m1", uid, world.admin.namespace, CLUSTER_ID)
    node = {"kind": "Node", "name": "m1", "uid": (await world.add_node("m1", provider_id))["metadata"]["uid"]}
    await world.admin.patch(MACHINES, "m1", {"spec": {"providerID": provider_id}})
    recorded = getattr(world.backend, "upstream_status", lambda _: {})(provider_id)
    status = {"phase": "Running", "nodeRef": node, "providerStatus": recorded}
    await world.admin.patch(MACHINES, "m1", {"status": status}, "status")
    world.backend.traffic.changes.clear()
    world.start()

    await world.until_machine("m1", lambda machine: condition(machine, "InstanceExists").get("status") == "True")
    await world.clock.elapse(700, step=35)  # past the slowest upkeep
    assert phase(await world.admin.get(MACHINES, "m1")) == "Running"
    assert not world.backend.traffic.changes
    await assert_deletes_cleanly(world, "m1")


async def test_a_leader_whose_term_is_over_sends_nothing(world, monkeypatch):
    """Its controllers are left running, and may still use the API server, so that they keep trying."""
    await world.kill()
    monkeypatch.setattr("nodesmith.kube.client.check_fence", lambda: None)
    term = Term(world.clock, 10**6)
    fenced_by(term).run(world.start)
    await world.running_machine("m1")

    term.end()
    await world.admin.delete(MACHINES, "m1")
    await world.until_reason("m1", "Settled", "Transient")
    before = world.backend.traffic.total()  # by now, whatever was on its way has arrived
    await world.add_machine("m2")
    await world.until_reason("m2", "Settled", "Transient")
    await world.clock.elapse(150, step=15)
    assert world.backend.traffic.total() == before
    assert len(await world.backend.instances()) == 1


async def test_another_clusters_namesake_is_neither_adopted_nor_deleted(world):
    uid = "0e9c1f52-7d3b-4a86-9c41-5b2f8e6a7d10"
    foreign = await world.backend.launch_as_upstream("m1", uid, world.admin.namespace, "neighbour")
    theirs = sorted(await world.backend.leftovers())
    await world.add_machine("m1")

    # Where names are unique, the Machine cannot have an instance, and must say so.
    machine = await world.until_machine(
        "m1", lambda m: phase(m) == "Provisioned" or condition(m, "Settled").get("severity") in ("Warning", "Error")
    )
    assert machine["spec"].get("providerID") != foreign
    await world.admin.delete(MACHINES, "m1")
    await world.until_gone("m1", step=2)
    assert sorted(await world.backend.leftovers()) == theirs


async def test_a_listing_that_omits_an_instance_proves_nothing(world):
    await world.running_machine("m1")
    world.backend.faults.hide_from_listings = True
    await world.clock.elapse(1500, step=20)

    assert phase(await world.admin.get(MACHINES, "m1")) == "Running"
    await assert_deletes_cleanly(world, "m1")


@pytest.mark.long_on("openstack")
async def test_placeholders_are_filled_the_same_way_after_a_kill(world):
    template = json.dumps({"name": "__NODESMITH_MACHINE_NAME__", "token": "__NODESMITH_BOOTSTRAP_TOKEN__"})
    await world.write_secret(USER_DATA_SECRET, {"userData": template})

    async def kill_once(_action):
        world.backend.traffic.after_change = None
        await world.restart()

    async with example_permissions(world):
        world.backend.traffic.after_change = kill_once
        await world.add_machine("m1")
        await world.until_phase("m1", "Provisioned")

        [instance], [token] = await world.backend.instances(), await token_secrets(world)
        assert world.backend.traffic.after_change is None
        assert json.loads(instance.user_data) == {"name": "m1", "token": bearer(token)}
        assert bearer(token) not in await world.everything_said()


async def test_a_lost_instance_fails_its_machine_and_is_never_relaunched(world):
    machine = await world.running_machine("m1")
    await world.backend.destroy(machine["spec"]["providerID"])

    failed = await world.until_phase("m1", "Failed", step=10)
    assert failed["status"]["errorMessage"] == "can't find created instance"
    assert "errorReason" not in failed["status"]
    assert await world.backend.instances() == []
    await assert_deletes_cleanly(world, "m1")


@pytest.mark.long_on("openstack")
async def test_calls_at_rest_do_not_grow_with_the_fleet(world):
    async def calls_at_rest(replicas):
        await world.scale("workers", replicas)
        await world.until_fleet(["Provisioned"] * replicas)
        await world.clock.elapse(60)
        before = world.backend.traffic.total()
        await world.clock.elapse(1500, step=15)
        return world.backend.traffic.total() - before

    await world.add_set("workers", 0)
    few, many = await calls_at_rest(1), await calls_at_rest(13)
    # Two resyncs fit in the window, so a single call for each Machine would add 24.
    assert many - few < 20


def require_role(backend):
    """OpenShift's roles lack what some clouds take to retag or to follow an image. Other tests cover the refusals."""
    if not backend.role >= backend.roles["least"]:
        pytest.skip("this takes optional permissions")


async def test_a_templates_tags_are_added_changed_and_removed_in_place(world):
    backend = world.backend
    spec = backend.provider_spec(world.admin.namespace)
    if (field := rules_for(spec, Context()).in_place) is None:
        pytest.skip("this cloud changes no tag in place")
    require_role(backend)
    kept, dropped, added, theirs = map(backend.tag_key, ("kept", "dropped", "added", "theirs"))
    first = field.read({field.name: field.written(field.read(spec) | {kept: "one", dropped: "one"})})
    second = field.read({field.name: field.written({kept: "two", added: "one"})})
    [machine] = await world.running_set("workers", 1, provider={field.name: field.written(first)})
    provider_id = machine["spec"]["providerID"]
    await world.admin.create(POLICIES, policy(rollout={"existingDrift": "Replace"}))
    await until_up_to_date(world, "Complete")

    async def has(tags):
        return all(tags.items() <= found.items() for found in await backend.tags_of(provider_id))

    await world.until(lambda: has(first))
    await backend.tag_by_hand(provider_id, theirs)
    # What is not the template's to take away: somebody else's tag, and the marks, even one that the spec had listed.
    others = [
        {key: found[key] for key in found.keys() - {kept, dropped}} for found in await backend.tags_of(provider_id)
    ]
    kills = kill_after_each_change(world, times=1)
    edited = field.written(second)
    await edit_template(
        world, "workers", {field.name: dict.fromkeys(first) | edited if isinstance(edited, dict) else edited}
    )

    await world.until(lambda: has(second), step=1)
    await world.until_machine(name_of(machine), lambda m: RETAG_ANNOTATION not in m["metadata"]["annotations"], step=1)
    assert kills
    assert await backend.tags_of(provider_id) == [tags | second for tags in others]
    assert [name_of(each) for each in await world.admin.list(MACHINES)] == [name_of(machine)]
    await until_up_to_date(world, "Complete")


async def test_a_new_image_is_kept_as_drift_and_rolls_once_when_asked(world):
    backend = world.backend
    if not hasattr(backend, "moving_image"):
        pytest.skip("this cloud's images do not move")
    require_role(backend)
    await backend.publish_image()
    [old] = await world.running_set("workers", 1, provider=backend.moving_image)
    await world.admin.create(POLICIES, policy(rollout={"readyTimeout": "10h"}))
    await until_up_to_date(world, "Complete")

    image = await backend.publish_image()
    assert "new image" in (await until_up_to_date(world, "DriftKept", step=60))["message"]
    await assert_only_instance(world, old)

    await world.admin.patch(POLICIES, "pool", {"spec": {"rollout": {"imageChanges": "Replace"}}})
    await until_up_to_date(world, "Complete", step=2)
    [new] = await world.admin.list(MACHINES)
    assert await backend.image_of(new["spec"]["providerID"]) == image

    # A new process knows nothing of the last, and must come to the same verdict.
    await world.restart()
    await world.clock.elapse(60, step=5)
    await until_up_to_date(world, "Complete")
    await assert_only_instance(world, new)
