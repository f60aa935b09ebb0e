"""What an image filter stands for, and changing tags in place."""

import pytest

from nodesmith.cloud.errors import CloudError, MissingInput

WORKERS = {"filters": [{"name": "name", "values": ["workers-*"]}]}


def add_image(backend, image_id, **details):
    backend.ec2.images[image_id] = {"name": f"workers-{image_id}", "creationDate": "2025-03-01"} | details


@pytest.mark.parametrize("order", ["ab", "ba"])
async def test_images_of_one_age_mean_the_same_in_whatever_order_they_are_listed(cloud, backend, order):
    for letter in order:
        add_image(backend, f"ami-{letter}")
    assert await cloud.provider.newest_image(cloud.machine(ami=WORKERS).object) == "ami-b"


@pytest.mark.parametrize("state", ["pending", "failed"])
async def test_an_image_that_cannot_be_launched_is_nothing_to_roll_to(cloud, backend, state):
    add_image(backend, "ami-next", imageState=state)
    with pytest.raises(MissingInput, match=state):
        await cloud.provider.newest_image(cloud.machine(ami=WORKERS).object)


async def retagged(cloud, backend):
    """Return a running Machine whose spec has gained the tag `team`, and its instance."""
    machine = cloud.machine()
    await machine.create()
    machine.spec = machine.spec | {"tags": [{"name": "team", "value": "a"}]}
    return machine, backend.instance(machine.provider_id)


async def test_a_retag_is_not_done_while_the_instance_refuses_the_tag(cloud, backend):
    machine, instance = await retagged(cloud, backend)
    instance.tags |= {f"theirs-{number}": "" for number in range(50 - len(instance.tags))}
    with pytest.raises(CloudError, match="TagLimitExceeded"):
        await cloud.provider.retag(machine.object, ["team"])


async def test_a_role_that_may_tag_only_instances_costs_no_machine(cloud, backend):
    machine, instance = await retagged(cloud, backend)
    backend.ec2.may_tag_volumes = False

    assert await cloud.provider.retag(machine.object, ["team"]) is None
    assert instance.tags["team"] == "a"
    assert "volumes" in str(cloud.env.gone_without)
