"""A change of tags reaches running instances, and rolls only what the cloud's role may not retag."""

import pytest

from nodesmith.api import retag
from nodesmith.api.machine import MACHINES
from nodesmith.api.policy import POLICIES, TEMPLATE_ANNOTATION, Rollout, SetProgress
from nodesmith.controllers.policy.drift import Template
from nodesmith.controllers.policy.template_tags import MOST_FORMER, TemplateTags
from nodesmith.specs.rules import Context
from tests.admission.samples import spec
from tests.providers.aws.ec2 import Volume
from tests.support import objects
from tests.support.cluster import condition, name_of, patched
from tests.support.policies import edit_template, policy, until_up_to_date

FIELDS = {"aws": "tags", "azure": "tags", "gcp": "labels", "openstack": "tags", "vsphere": "tagIDs"}
REFUSED = {"conditions": [{"type": "InstanceConfigured", "status": "False", "reason": "RetagRefused"}]}


def pairs(**tags):
    return [{"name": key, "value": value} for key, value in tags.items()]


def tagged(cloud, **tags):
    return {FIELDS[cloud]: {"aws": pairs(**tags), "azure": tags, "gcp": tags}.get(cloud, list(tags))}


def set_of(cloud, patch):
    template = {"spec": {"providerSpec": {"value": spec(cloud, patch)}}}
    return objects.machine_set(spec={"template": template})


def machine_of(cloud, patch, **details):
    return objects.machine(spec={"providerSpec": {"value": spec(cloud, patch)}}, **details)


def template_of(*arguments):
    return Template.of(set_of(*arguments), Context())


@pytest.mark.parametrize("cloud", FIELDS)
def test_an_edit_of_tags_alone_changes_no_rolling_digest_and_is_no_drift(cloud):
    before, after = tagged(cloud, a="1", b="1"), tagged(cloud, a="2", c="1")
    old, new = template_of(cloud, before), template_of(cloud, after)

    assert old.rolling == new.rolling == template_of(cloud, {}).rolling
    assert old.canonical != new.canonical
    copied = new.keys_to_copy(Rollout(), new.noted_in(old.noted_in(SetProgress())))
    assert new.differences(machine_of(cloud, before), copied) == []
    assert new.awaits_tags(machine_of(cloud, before), copied)
    assert not new.awaits_tags(machine_of(cloud, after), copied)


@pytest.mark.parametrize("cloud", FIELDS)
@pytest.mark.parametrize(("existing_drift", "copies"), [("Keep", False), ("Replace", True)])
def test_tags_that_differed_before_the_policy_are_drift_unless_it_asks(cloud, existing_drift, copies):
    template, machine = template_of(cloud, tagged(cloud, a="1", b="1")), machine_of(cloud, tagged(cloud, a="2"))

    copied = template.keys_to_copy(Rollout(existing_drift=existing_drift), template.noted_in(SetProgress()))

    assert template.awaits_tags(machine, copied) is copies
    assert bool(template.differences(machine, copied)) is not copies


DRIFT = {
    "a tag that no template gave": (tagged("aws", a="1"), tagged("aws", a="1", mine="1"), ["tags.mine"]),
    "a rolling field beside the tags": (tagged("aws", a="2") | {"keyName": "k"}, tagged("aws", a="1"), ["keyName"]),
    "load balancers, which are never left": (
        {},
        {"loadBalancers": [{"name": "lb", "type": "network"}]},
        ["loadBalancers"],
    ),
    "a Machine's malformed tags": ({}, {"tags": "a"}, ["tags"]),
    "a template's malformed tags": ({"tags": "a"}, {}, ["tags"]),
}


@pytest.mark.parametrize(("template", "machine", "fields"), DRIFT.values(), ids=list(DRIFT))
def test_what_is_not_applied_in_place_is_drift(template, machine, fields):
    assert template_of("aws", template).differences(machine_of("aws", machine), frozenset("a")) == fields


def test_malformed_tags_roll_and_are_never_copied():
    assert template_of("aws", {"tags": [{"value": "1"}]}).rolling != template_of("aws", {}).rolling
    assert TemplateTags.of(set_of("gcp", {"labels": {"a": ["1"]}}), Context()) is None


def test_a_refused_change_is_drift_even_after_a_revert_but_not_once_it_is_made():
    template = template_of("aws", {})
    made = {TEMPLATE_ANNOTATION: template.written}
    waiting = machine_of("aws", {}, status=REFUSED, annotations=made | {retag.RETAG_ANNOTATION: '["a"]'})

    assert template.refused(waiting) == template.differences(waiting, frozenset()) == ["tags"]
    assert template.differences(machine_of("aws", {}, status=REFUSED, annotations=made), frozenset()) == []


COPIES = {
    "added and changed": ({"a": "2", "b": "1"}, "", {"labels": {"a": "1"}}, {"a": "2", "b": "1"}, ["a", "b"]),
    "dropped": ({}, "a", {"labels": {"a": "1"}}, None, ["a"]),
    "never the template's": ({"a": "1"}, "", {"labels": {"mine": "1"}}, {"a": "1", "mine": "1"}, ["a"]),
    "another spelling of the field": ({"a": "2"}, "", {"Labels": {"a": "1"}}, {"a": "2"}, ["a"]),
    "a null, which is an empty value": ({"a": ""}, "", {"labels": {"a": "1"}}, {"a": ""}, ["a"]),
}


@pytest.mark.parametrize(("wanted", "former", "present", "result", "changed"), COPIES.values(), ids=list(COPIES))
def test_copying(wanted, former, present, result, changed):
    tags = TemplateTags.of(set_of("gcp", {"labels": wanted}), Context())
    machine = machine_of("gcp", present, annotations={retag.RETAG_ANNOTATION: '["unfinished"]'})

    patch = tags.machine_patch(machine, {*wanted, *former})

    value = patched(machine.provider_spec(), patch["spec"]["providerSpec"]["value"])
    assert value == spec("gcp", {"labels": result})
    assert patch["metadata"]["annotations"] == {retag.RETAG_ANNOTATION: retag.listing([*changed, "unfinished"])}
    assert tags.machine_patch(machine_of("gcp", {"labels": result}), {*wanted, *former}) is None


def test_a_policy_remembers_the_keys_that_changed_and_the_latest_of_the_former_ones():
    former = [f"k{number}" for number in range(100)]
    progress = SetProgress(tags={"same": "1", "changed": "1"}, retagged=("changed", *former))
    template = template_of("aws", tagged("aws", same="1", changed="2", new="1"))

    noted = template.noted_in(progress)
    assert noted.retagged == ("changed", *former[-MOST_FORMER:], "new")
    assert template.noted_in(noted) == noted


@pytest.mark.parametrize("damaged", ["", "a", '{"a": 1}', "[1]"])
def test_a_damaged_list_of_keys_is_empty(damaged):
    assert retag.pending_keys(objects.machine(annotations={retag.RETAG_ANNOTATION: damaged})) == []


async def one_machine_under(world, rollout, provider):
    [machine] = await world.running_set("a", 1, provider=provider)
    await world.admin.create(POLICIES, policy(rollout={"readyTimeout": "10h", **rollout}))
    await until_up_to_date(world, "Complete")
    return name_of(machine), machine["spec"]["providerID"]


async def until_retagged(world, name, tags):
    def is_done(machine):
        has_them = machine["spec"]["providerSpec"]["value"].get("tags") == tags
        return has_them and retag.RETAG_ANNOTATION not in machine["metadata"]["annotations"]

    machine = await world.until_machine(name, is_done, step=1)
    await world.until_machine(name, lambda machine: not condition(machine, "InstanceConfigured"), step=1)
    return machine


async def test_tags_wait_out_a_pause_spare_kept_drift_and_volumes_and_go_back_with_a_revert(world):
    kept_disk = {"deviceName": "/dev/sdb", "ebs": {"volumeSize": 1, "deleteOnTermination": False}}
    name, provider_id = await one_machine_under(world, {"paused": True}, {"blockDevices": [kept_disk]})
    instance = world.backend.instance(provider_id)
    instance.volumes["/dev/xvdaa"] = Volume("vol-of-a-pod", {}, disposable=False)
    await world.admin.patch(MACHINES, name, {"spec": {"providerSpec": {"value": {"keyName": "mine"}}}})
    await edit_template(world, "a", {"tags": pairs(team="a")})
    await world.clock.elapse(200, step=20)
    assert not world.backend.sent("CreateTags")
    assert "tags are still to change" in (await until_up_to_date(world, "Paused"))["message"]

    await world.admin.patch(POLICIES, "pool", {"spec": {"rollout": {"paused": False}}})
    await until_retagged(world, name, pairs(team="a"))
    await world.until(lambda: "team" in instance.tags)
    assert [device for device, volume in instance.volumes.items() if "team" in volume.tags] == ["/dev/xvda", "/dev/sdb"]
    await until_up_to_date(world, "DriftKept")
    assert len(world.backend.sent("RunInstances")) == 1

    await world.admin.patch(MACHINES, name, {"spec": {"providerSpec": {"value": {"keyName": None}}}})
    await edit_template(world, "a", {"tags": pairs(team="a", size="s"), "instanceType": "x9.unknown"})
    await until_up_to_date(world, "Halted")
    await world.until(lambda: "size" in instance.tags)
    await edit_template(world, "a", {"tags": pairs(team="a"), "instanceType": "m6i.xlarge"})
    await until_retagged(world, name, pairs(team="a"))
    await until_up_to_date(world, "Complete")
    assert "size" not in instance.tags
    assert [name_of(machine) for machine in await world.admin.list(MACHINES)] == [name]


async def test_without_the_permission_a_removal_rolls_but_taking_back_a_bad_tag_does_not(world):
    world.backend.role.remove("ec2:DeleteTags")
    name, _ = await one_machine_under(world, {}, {"tags": pairs(team="a")})

    await edit_template(world, "a", {"tags": pairs(team="a", **{"aws:reserved": "1", "fine": "1"})})
    assert "reserved" in (await world.until_reason(name, "InstanceConfigured", "Transient"))["message"]
    assert "reserved" in (await until_up_to_date(world, "Blocked"))["message"]
    await edit_template(world, "a", {"tags": pairs(team="a")})
    await until_retagged(world, name, pairs(team="a"))
    assert len(world.backend.sent("RunInstances")) == 1

    await edit_template(world, "a", {"tags": None})
    assert "DeleteTags" in (await world.until_reason(name, "InstanceConfigured", "RetagRefused"))["message"]
    await until_up_to_date(world, "Rolling")
    await until_up_to_date(world, "Complete", step=2)
    [instance] = await world.backend.instances()
    assert "team" not in world.backend.instance(instance.provider_id).tags


async def test_a_first_policy_leaves_tags_alone_and_an_edit_changes_only_its_own(world):
    [machine] = await world.running_set("a", 1, provider={"tags": pairs(owner="ann")})
    instance = world.backend.instance(machine["spec"]["providerID"])
    await edit_template(world, "a", {"tags": pairs(owner="bob")})
    await world.admin.create(POLICIES, policy(rollout={}))
    await until_up_to_date(world, "DriftKept")

    await edit_template(world, "a", {"tags": pairs(owner="bob", team="a")})
    await until_retagged(world, name_of(machine), pairs(owner="ann", team="a"))
    assert (instance.tags["owner"], instance.tags["team"]) == ("ann", "a")

    await world.admin.patch(POLICIES, "pool", {"spec": {"rollout": {"existingDrift": "Replace"}}})
    await until_up_to_date(world, "Complete")
    assert instance.tags["owner"] == "bob"
    assert len(world.backend.sent("RunInstances")) == 1
