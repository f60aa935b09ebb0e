"""Tags cost the same whatever else vCenter holds, and no Machine waits for them."""

from collections import Counter

import pytest

from nodesmith.api import keys
from nodesmith.api.machine import MACHINES
from nodesmith.api.machineset import MACHINE_SETS
from nodesmith.api.policy import POLICIES
from tests.providers.vsphere.backend import MARKS
from tests.providers.vsphere.steps import delete_cleanly, until_configured
from tests.support.cluster import condition, name_of
from tests.support.policies import edit_template, policy, until_up_to_date

pytestmark = MARKS

PACED_BY_TIME = ("WaitForUpdatesEx", "ModifyListView")  # how many there are depends on what happens to coincide
UNKNOWN_TAG = "urn:vmomi:InventoryServiceTag:00000000-0000-0000-0000-000000000000:GLOBAL"


def add_foreign_tags(vcenter, total):
    """In 25 further categories, until there are so many beside the cluster's, its region's and its zone's."""
    missing = total + 3 - len(vcenter.rest("GET", "tagging/tag"))
    for number in range(25):
        vcenter.add_tags(vcenter.add_category(f"foreign-{total}-{number}"), missing // 25)
    assert len(vcenter.rest("GET", "tagging/tag")) == total + 3


async def test_s1_a_machine_costs_the_same_calls_with_0_and_2400_and_24000_foreign_tags(world, vcenter, proxy):
    async def calls_from_a_cold_start():
        world.start()
        await world.add_machine("m1")
        await until_configured(world, await world.until_phase("m1", "Provisioned", step=0), step=0)
        calls = Counter(call.action for call in proxy.calls if call.action not in PACED_BY_TIME)
        await delete_cleanly(world, "m1")
        await world.kill()
        proxy.calls.clear()
        return calls

    await world.kill()
    with_none = await calls_from_a_cold_start()
    assert with_none["attach-tag-to-multiple-objects"] == 1
    for total in (2400, 24000):
        add_foreign_tags(vcenter, total)
        assert await calls_from_a_cold_start() == with_none


async def test_s1_with_nothing_tagged_nearby_the_category_is_searched_for_once(world, backend, vcenter, proxy):
    for entity in (backend.folder, backend.template):
        vcenter.set_tag(backend.tag, entity, "detach")
    add_foreign_tags(vcenter, 2400)

    def tagging_calls():
        return Counter(call.action for call in proxy.calls if call.url.path != "/sdk")

    await until_configured(world, await world.running_machine("m1"))
    first = tagging_calls()
    assert (first["GET category"], first["GET tag"], first["GET tag/ID"]) == (1, 0, 3)
    assert first["GET category/ID"] <= 28
    await until_configured(world, await world.running_machine("m2"))
    assert tagging_calls() - first == {"list-attached-tags-on-objects": 1, "attach-tag-to-multiple-objects": 1}


@pytest.mark.long
async def test_with_tagging_delayed_by_a_minute_machines_run_first_and_are_tagged_later(world, backend, proxy):
    proxy.tagging_delay = 60
    await world.add_set("workers", 3)
    for machine in await world.until_fleet(["Provisioned"] * 3, step=0):
        await world.add_node(name_of(machine), machine["spec"]["providerID"])
    await world.until_fleet(["Running"] * 3, step=0)
    await world.scale("workers", 2)
    machines = await world.until_fleet(["Running"] * 2, step=0)
    assert not backend.traffic.changes["attach-tag-to-multiple-objects"]

    for machine in machines:
        await until_configured(world, machine, step=10)
    proxy.tagging_delay = 0


async def test_the_specs_tags_are_attached_and_restored_and_an_unknown_one_only_warns(world, backend, vcenter):
    extra = vcenter.add_tag(vcenter.add_category("backup"), "nightly")
    machine = await world.running_machine("m1", provider={"tagIDs": [UNKNOWN_TAG, "../../session?", extra]})
    vm = vcenter.vm_of(machine)

    assert "it does not exist" in (await world.until_reason("m1", "InstanceConfigured", "MissingInput"))["message"]
    assert vcenter.tags_on(vm) == {backend.tag, extra}
    await world.admin.patch(MACHINES, "m1", {"spec": {"providerSpec": {"value": {"tagIDs": [extra]}}}})
    await world.until_machine("m1", lambda machine: not condition(machine, "InstanceConfigured"), step=2)

    vcenter.set_tag(backend.tag, vm, "detach")
    await world.until(lambda: vcenter.tags_on(vm) == {backend.tag, extra}, step=15)


async def test_a_rollout_exchanges_a_categorys_only_tag_and_is_not_complete_with_an_unknown_one(world, vcenter):
    stages = vcenter.add_category("stage", "SINGLE")
    test, live = (vcenter.add_tag(stages, name) for name in ("test", "live"))
    [machine] = await world.running_set("workers", 1, provider={"tagIDs": [test]})
    vm = vcenter.vm_of(machine)
    await world.admin.create(POLICIES, policy(rollout={}))
    await until_up_to_date(world, "Complete")
    await world.until(lambda: test in vcenter.tags_on(vm), step=1)

    await edit_template(world, "workers", {"tagIDs": [UNKNOWN_TAG]})
    assert "it does not exist" in (await until_up_to_date(world, "Blocked"))["message"]
    for tag, other in ((test, live), (live, test)):
        await edit_template(world, "workers", {"tagIDs": [tag]})
        await world.until(lambda: has_seen_templates(world), step=1)
        await until_up_to_date(world, "Complete")
        assert vcenter.tags_on(vm) & {tag, other} == {tag}


async def has_seen_templates(world):
    [progress] = (await world.admin.get(POLICIES, "pool"))["status"]["rollouts"]
    return progress["setGeneration"] == (await world.admin.get(MACHINE_SETS, "workers"))["metadata"]["generation"]


async def test_a_cluster_that_no_installer_made_has_no_tag_and_no_complaint(world, backend, vcenter, proxy):
    vcenter.rest("DELETE", f"tagging/category/id:{backend.category}")
    await world.running_machine("m1")
    await world.until(lambda: proxy.sent("GET category"))
    await world.running_machine("m2")

    assert (len(proxy.sent("GET category")), proxy.sent("attach-tag-to-multiple-objects")) == (1, [])
    assert not any(condition(machine, "InstanceConfigured") for machine in await world.admin.list(MACHINES))


async def test_the_nearest_zone_tag_wins_and_one_that_cannot_be_a_label_only_warns(world, backend, vcenter):
    host = backend.template.runtime.host
    tag = vcenter.add_tag(backend.zones, "Rack 7", host)
    await world.running_machine("m1")
    assert "'Rack 7'" in (await world.until_reason("m1", "InstanceConfigured", "InvalidConfiguration"))["message"]

    vcenter.set_tag(tag, host, "detach")
    vcenter.add_tag(backend.zones, "rack-7", host)
    await world.until_machine("m1", lambda m: m["metadata"]["labels"].get(keys.ZONE_LABEL) == "rack-7", step=2)
