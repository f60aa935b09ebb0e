"""Following the image behind a filter, a family or a name, without ever looping."""

import asyncio

import pytest

from nodesmith.admission.normal_form import rules_for
from nodesmith.api.policy import POLICIES
from nodesmith.cloud.errors import Throttled
from nodesmith.controllers.policy.image_drift import Answers, Sighting
from nodesmith.insight.rollout.follow import follow
from nodesmith.kube.events import EVENTS
from nodesmith.providers.aws.provider import AwsProvider
from nodesmith.specs.rules import Context
from nodesmith.terminal import Target
from tests.admission.samples import spec
from tests.support import objects
from tests.support.cluster import condition
from tests.support.policies import policy, until_up_to_date

GALLERY = "/resourceGroups/g/providers/Microsoft.Compute/galleries/golden/images/workers"
MARKETPLACE = {"resourceID": None, "publisher": "p", "offer": "o", "sku": "s"}
FILTERS = [{"name": "name", "values": ["workers-*"]}]
SPECS = [
    ("aws", {}, False),
    ("aws", {"ami": {"filters": FILTERS}}, False),  # the id outranks them
    ("aws", {"ami": {"id": None, "filters": FILTERS}}, True),
    ("aws", {"ami": "malformed"}, False),
    ("azure", {}, False),
    ("azure", {"image": {"resourceID": f"{GALLERY}/versions/1.0.0"}}, False),
    ("azure", {"image": {"resourceID": f"{GALLERY}/Versions/Latest"}}, True),
    ("azure", {"image": {"resourceID": GALLERY}}, True),
    ("azure", {"image": MARKETPLACE | {"version": "1.0.0"}}, False),
    ("azure", {"image": MARKETPLACE | {"version": "latest"}}, True),
    ("azure", {"image": {"version": "latest"}}, False),  # the resourceID outranks it
    ("gcp", {}, False),
    ("gcp", {"disks": [{"boot": True, "image": "projects/p/global/images/family/f"}]}, True),
    ("gcp", {"disks": [{"boot": True, "image": "i"}, {"image": "family/f"}]}, False),
    ("openstack", {}, True),
    ("openstack", {"rootVolume": {"sourceUUID": "0e9c1f52-7d3b-4a86-9c41-5b2f8e6a7d10"}}, False),
    ("vsphere", {}, True),
]


@pytest.mark.parametrize(("cloud", "patch", "moves"), SPECS)
def test_which_images_move(cloud, patch, moves):
    value = spec(cloud, patch)
    assert (rules_for(value, Context()).moving_image(value) is not None) is moves


# The name means B. Each letter is a Machine's image, oldest first: those before it was seen, and those since.
FLEETS = {
    "another image": ("AB", "", "0"),
    "an unknown image": ("?", "", ""),
    "a launch got a newer image than the last read": ("A", "C", "0"),
    "launches still get the old image": ("AA", "A", ""),
    "one launch got the old image, and a later one the new": ("A", "AB", "0"),
    "the youngest launch is not known yet": ("A", "A?", ""),
}


@pytest.mark.parametrize(("before", "since", "expected"), FLEETS.values(), ids=list(FLEETS))
def test_which_machines_are_outdated(before, since, expected):
    images = before + since
    machines = [objects.machine(str(n), creationTimestamp=objects.ago(100 - n)) for n in range(len(images))]
    running = {machine.uid: image for machine, image in zip(machines, images, strict=True) if image != "?"}
    sighting = Sighting("B", {machine.uid for machine in machines[: len(before)]})

    sighting.note_launches(machines, running)
    sighting.note_launches(machines[: len(before)], running)  # the later ones are withdrawn
    assert sighting.outdated(running) == {f"uid-{name}" for name in expected}


@pytest.mark.parametrize(
    ("reads", "believed"),
    [
        ("ABC", "ABC"),
        ("ABA", "ABA"),
        ("ABABABABABAB", "ABA---------"),
        ("ABABBB", "ABA--B"),
        ("ABABAAAAA", "ABA-----A"),
        ("ABABCB", "ABA-CB"),
    ],
)
def test_a_name_that_goes_to_and_fro_is_believed_ever_later(reads, believed):
    answers = Answers()
    assert "".join(image if answers.note(image, 600 * n) else "-" for n, image in enumerate(reads)) == believed


async def test_like_sets_share_a_read_every_ten_minutes_and_a_refusal_is_told_once(world):
    backend = world.backend
    await backend.publish_image()
    await world.running_set("a", 1, provider=backend.moving_image)
    await world.add_set("b", 0, backend.moving_image | {"deviceIndex": "malformed"})
    await world.add_set("pinned", 0)
    await world.admin.create(POLICIES, policy(rollout={}))
    await until_up_to_date(world, "Complete")

    def reads():
        return sum("Filter" in query for query in backend.sent("DescribeImages"))

    async def seconds_until_more_reads(count):
        began, wanted = world.clock.monotonic(), reads() + count
        await world.until(lambda: reads() >= wanted, step=30)
        return world.clock.monotonic() - began

    assert await seconds_until_more_reads(3) > 1000

    await backend.publish_image()
    await until_up_to_date(world, "DriftKept", step=60)
    backend.role.remove("ec2:DescribeImages")
    await until_up_to_date(world, "Complete", step=60)
    await world.admin.patch(POLICIES, "pool", {"spec": {"rollout": {"imageChanges": "Replace"}}})
    assert "DescribeImages" in (await until_up_to_date(world, "InputUnknown"))["message"]
    await seconds_until_more_reads(1)
    told = [event for event in await world.admin.list(EVENTS) if event["reason"] == "ImageUnknown"]
    assert sorted((event["involvedObject"]["name"], event["count"]) for event in told) == [("a", 1), ("b", 1)]
    assert len(backend.sent("RunInstances")) == 1


async def test_a_rollout_ends_when_its_launches_get_another_image_than_was_read(world, monkeypatch):
    backend = world.backend
    await backend.publish_image()
    await world.running_set("a", 3, provider=backend.moving_image)

    async def never_launched(_provider, _machine):
        return "ami-that-no-launch-gets"

    monkeypatch.setattr("nodesmith.providers.aws.provider.AwsProvider.newest_image", never_launched)
    await world.admin.create(POLICIES, policy(rollout={"imageChanges": "Replace", "readyTimeout": "10h"}))
    await world.until(lambda: len(backend.sent("RunInstances")) > 3)
    await until_up_to_date(world, "InputUnknown", step=2)
    await world.until_fleet(["Running"] * 3, step=1)
    await world.clock.elapse(1600, step=80)

    assert len(backend.sent("RunInstances")) == 4
    assert "ami-that-no-launch-gets" in str(await world.until_event("ImageUnknown"))
    assert condition(await world.admin.get(POLICIES, "pool"), "UpToDate")["reason"] == "InputUnknown"


@pytest.mark.parametrize("failing", ["provider.AwsProvider.newest_image", "provider._own_instances"])
async def test_a_pool_is_not_complete_until_its_images_have_been_read(world, monkeypatch, failing):
    await world.backend.publish_image()
    await world.running_set("a", 1, provider=world.backend.moving_image)
    await world.backend.publish_image()

    async def throttled(*_arguments):
        raise Throttled("too many requests")

    with monkeypatch.context() as patch:
        patch.setattr(f"nodesmith.providers.aws.{failing}", throttled)
        await world.admin.create(POLICIES, policy(rollout={"imageChanges": "Replace", "paused": True}))
        assert (await first_verdict(world, 1))["reason"] == "InputUnknown"
    await until_up_to_date(world, "Paused", step=5)


async def test_a_policy_that_starts_to_roll_images_asks_the_cloud_before_it_answers(world, monkeypatch):
    await world.backend.publish_image()
    await world.running_set("a", 1, provider=world.backend.moving_image)
    await world.admin.create(POLICIES, policy(rollout={"paused": True}))
    await until_up_to_date(world, "Complete")
    await world.backend.publish_image()
    newest_image = AwsProvider.newest_image

    async def slowly(provider, machine):
        await world.clock.sleep(5)
        return await newest_image(provider, machine)

    monkeypatch.setattr(AwsProvider, "newest_image", slowly)
    await world.admin.patch(POLICIES, "pool", {"spec": {"rollout": {"imageChanges": "Replace"}}})
    assert (await first_verdict(world, 2))["reason"] == "Paused"


@pytest.mark.parametrize("watch", [True, False])
async def test_rollout_status_has_the_cloud_asked_before_it_calls_a_pool_complete(world, watch):
    async def status():
        target, lines = Target(world.admin.namespace, "", str(world.plane.kubeconfig)), []
        task = asyncio.create_task(follow(target, "pool", world.clock, lines.append, watch=watch))
        await world.until(lambda: task.done() or any("Rolling" in line for line in lines))
        task.cancel()
        await asyncio.gather(task, return_exceptions=True)
        return lines[-1]

    await world.backend.publish_image()
    await world.running_set("a", 1, provider=world.backend.moving_image)
    await world.admin.create(POLICIES, policy(rollout={"imageChanges": "Replace"}))
    await until_up_to_date(world, "Complete")
    assert "is complete" in await status()
    await world.backend.publish_image()
    assert "1 Machine left to replace" in await status()


async def first_verdict(world, generation):
    def is_current(found):
        return found.get("status", {}).get("observedGeneration") == generation

    return condition(await world.until_object(POLICIES, "pool", is_current, step=1), "UpToDate")
