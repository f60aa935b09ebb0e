"""Learning which account the credentials open."""

import asyncio

import pytest

from nodesmith.cloud.errors import Unauthorized
from tests.providers.aws.ec2 import ACCOUNT, OTHER_ACCOUNT
from tests.providers.aws.wire import Refusal


async def account_of(machine):
    return (await machine.cloud.provider.access(machine.object)).account


async def test_a_sighting_tells_the_account_at_no_cost(cloud, backend):
    backend.add_instance("worker-a")
    machine = cloud.machine()

    assert (await machine.find()).account == await account_of(machine) == ACCOUNT
    assert backend.traffic.reads == {"DescribeInstances": 1, "DescribeVpcs": 1, "DescribeDhcpOptions": 1}


async def test_any_instance_tells_the_account_once_for_all_machines_without_sts(cloud, backend):
    backend.add_instance("bastion", "neighbour")

    accounts = await asyncio.gather(*(account_of(cloud.machine(f"worker-{number}")) for number in range(20)))
    assert set(accounts) == {ACCOUNT}
    assert backend.traffic.reads == {"DescribeInstances": 1}


async def test_sts_names_an_empty_account_and_is_asked_again_when_the_secret_changes(cloud, backend):
    assert await account_of(cloud.machine()) == ACCOUNT
    cloud.set_credentials(await backend.other_account_credentials())

    assert await account_of(cloud.machine()) == await account_of(cloud.machine()) == OTHER_ACCOUNT
    assert len(backend.sent("GetCallerIdentity")) == 2


async def test_without_sts_an_empty_account_is_unknown_until_a_launch(cloud, backend):
    backend.refusals["GetCallerIdentity"] = Refusal("ServiceUnavailable", "no route", 503)
    machine = cloud.machine()
    assert await account_of(machine) == ""

    await machine.plan()
    await machine.launch()
    assert await account_of(machine) == ACCOUNT


async def test_without_sts_an_empty_region_goes_by_another_region(cloud, backend):
    backend.refusals["GetCallerIdentity"] = Refusal("ServiceUnavailable", "no route", 503)
    backend.add_instance("worker-a")
    assert await account_of(cloud.machine()) == ACCOUNT
    backend.faults.hide_from_listings = True

    assert await account_of(cloud.machine(placement={"region": "eu-west-1"})) == ACCOUNT


async def test_sts_is_not_asked_where_the_cluster_names_an_endpoint_for_ec2_alone(cloud, backend):
    cloud.env.platforms["aws"] = {"serviceEndpoints": [{"name": "ec2", "url": backend.url}]}

    assert await account_of(cloud.machine()) == ""
    assert not backend.sent("GetCallerIdentity")


async def test_machines_share_a_refusal(cloud, backend):
    await backend.rotate_credentials()
    for number in range(3):
        with pytest.raises(Unauthorized):
            await account_of(cloud.machine(f"worker-{number}"))
    assert len(backend.requests) == 1


async def test_what_was_listed_in_one_account_is_not_shown_under_another(cloud, backend):
    backend.add_instance("worker-a")
    machine = cloud.machine()
    assert await machine.find()
    cloud.set_credentials(await backend.other_account_credentials())

    assert await account_of(machine) == OTHER_ACCOUNT
    assert await machine.find() is None
