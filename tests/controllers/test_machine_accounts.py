"""Accounts and evidence, where one cloud's back end is enough to show the controller's part."""

import pytest

from nodesmith.api.machine import MACHINES
from nodesmith.api.reasons import ErrorReason
from nodesmith.controllers.orphans.scan import scan_clouds
from nodesmith.controllers.state.cluster import instance_key
from tests.providers.aws.driver import Cloud
from tests.providers.aws.wire import Refusal
from tests.support.accounts import abandon, apply_copy, forget_account, prods_machine, record_of, write_other_account
from tests.support.cluster import condition, phase

UUID = "4210c1f5-7d3b-4a86-9c41-5b2f8e6a7d10"
AZURE = "azure:///subscriptions/s/resourceGroups/{}/providers/Microsoft.Compute/virtualMachines/m1"
SPELLINGS = {
    "the zone may be left out": ("aws:///us-east-1a/i-0123456789abcdef0", "aws:////i-0123456789abcdef0", True),
    "so may the region": (f"openstack:///{UUID}", f"openstack://RegionOne/{UUID}", True),
    "a UUID's case varies": (f"vsphere://{UUID}", f"vsphere://{UUID.upper()}", True),
    "a resource group's case varies": (AZURE.format("Prod-RG"), AZURE.format("prod-rg"), True),
    "a name in another resource group": (AZURE.format("prod"), AZURE.format("test"), False),
    "a name in another project": ("gce://prod/us-central1-a/m1", "gce://test/us-central1-a/m1", False),
    "a name that looks like an id": ("gce://prod/a/i-0123456789abcdef0", "gce://test/a/i-0123456789abcdef0", False),
}


@pytest.mark.parametrize(("one", "other", "same"), SPELLINGS.values(), ids=list(SPELLINGS))
def test_spellings_of_a_provider_id(one, other, same):
    assert (instance_key(one) == instance_key(other)) is same


async def test_an_account_that_cannot_be_identified_launches_but_proves_no_absence(world):
    world.backend.refusals["GetCallerIdentity"] = Refusal("ServiceUnavailable", "no route", 503)
    assert record_of(await world.running_machine("m1"))["account"] == world.backend.accounts[0]
    await world.set_readiness("m1", "Unknown")
    await write_other_account(world)
    await world.add_machine("m2")

    for name in ("m2", "m1"):
        held = await world.until_reason(name, "Settled", ErrorReason.WRONG_ACCOUNT, step=5)
        assert "could not be identified" in held["message"]
    assert len(await world.backend.instances()) == 1


async def test_a_misspelt_region_is_not_taken_for_another_account(world):
    await world.running_machine("m1")
    await world.add_machine("m2", {"placement": {"region": "us-esat-1"}})

    assert "placement.region" in (await world.until_phase("m2", "Failed"))["status"]["errorMessage"]


async def test_a_secret_that_changes_between_the_check_and_the_launch_buys_nothing(world):
    await world.running_machine("m1")

    async def change_secret(action):
        """The host is tagged after the account was checked, and before the launch. The other Machine shows when the
        controller has seen the edit.
        """
        if action == "CreateTags":
            world.backend.traffic.after_change = None
            await write_other_account(world)
            await world.until_reason("waiting", "Settled", ErrorReason.WRONG_ACCOUNT, step=0)

    await world.add_machine("waiting", {"userDataSecret": {"name": "absent"}})
    await world.until_reason("waiting", "Settled", "MissingInput")
    host = world.backend.add_host({})
    world.backend.traffic.after_change = change_secret
    dedicated = {"allocationStrategy": "UserProvided", "id": host.id}
    await world.add_machine("m2", {"placement": {"host": {"dedicatedHost": dedicated}}})

    await world.until_reason("m2", "Settled", ErrorReason.WRONG_ACCOUNT)
    assert len(world.backend.sent("RunInstances")) == 1


async def test_a_launch_goes_to_the_new_account_once_the_old_one_is_given_up(world):
    account = record_of(await world.running_machine("m1"))["account"]
    await write_other_account(world)
    await world.add_machine("m2")
    await world.until_reason("m2", "Settled", ErrorReason.WRONG_ACCOUNT)

    await abandon(world, "m1", account)
    assert record_of(await world.until_phase("m2", "Provisioned", step=2))["account"] == world.backend.accounts[1]


async def test_a_status_copied_from_a_cluster_in_another_account_stops_no_launch(world):
    original = await prods_machine(world)
    await apply_copy(world, original, status=original["status"])
    await write_other_account(world)
    await world.add_machine("m2")
    world.start()

    await world.until_phase("m2", "Provisioned")


async def test_no_orphan_is_looked_for_in_another_account(world):
    await world.running_machine("m1")
    machines = await world.admin.client.list(MACHINES, world.admin.namespace)
    cloud = Cloud(world.clock, {}, {})
    secret = world.admin.namespace, world.backend.credentials_secret
    cloud.env.secrets[secret] = await world.backend.other_account_credentials()

    async def provider_for(_machine):
        return cloud.provider

    scan = await scan_clouds(machines, [], provider_for)
    await cloud.close()
    assert scan.scanned == []
    assert all(account in scan.problems[0] for account in world.backend.accounts)


async def test_an_old_record_gains_its_account_in_one_write(world):
    await world.running_machine("m1")
    await world.kill()
    await forget_account(world, "m1")
    world.start()

    gained = await world.until_machine("m1", lambda machine: "account" in record_of(machine))
    await world.restart()
    await world.clock.elapse(700, step=100)
    assert await world.admin.get(MACHINES, "m1") == gained


@pytest.mark.parametrize("cloud", ["gcp"])
async def test_a_spec_without_a_project_does_not_follow_another_projects_key(world):
    await world.running_machine("m1", provider={"projectID": None})
    await write_other_account(world)
    await world.add_machine("m2", {"projectID": None})

    await world.until_reason("m2", "Settled", ErrorReason.WRONG_ACCOUNT)
    assert len(await world.backend.instances()) == 1


@pytest.mark.parametrize("cloud", ["aws", "gcp"])  # one says "terminated", and the other only shows nothing
async def test_the_end_of_an_instance_is_recorded_while_its_drain_is_blocked(world):
    machine = await world.running_machine("m1", lifecycleHooks={"preDrain": [{"name": "hold", "owner": "test"}]})
    await world.admin.delete(MACHINES, "m1")
    await world.until_reason("m1", "Drained", "HookPresent")
    await world.backend.destroy(machine["spec"]["providerID"])
    await world.set_readiness("m1", "Unknown")

    ended = await world.until_machine("m1", lambda machine: record_of(machine)["existence"] == "Gone", step=10)
    assert (phase(ended), condition(ended, "Drained")["status"]) == ("Deleting", "False")
