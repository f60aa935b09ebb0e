"""Mistakes with Secrets, copies and the cluster's id, each a step away from those of the conformance suite."""

import pytest

from nodesmith.api.core import NODES, SECRETS
from nodesmith.api.machine import MACHINES
from nodesmith.api.reasons import ErrorReason
from tests.support.accounts import (
    PROD,
    apply_copy,
    assert_goes_and_touches_nothing,
    forget_account,
    prods_machine,
    write_other_account,
)
from tests.support.backend import CLUSTER_ID
from tests.support.cluster import condition, phase


async def first_verdict(world, name):
    """Return the reason of the Machine's first Settled condition."""
    machine = await world.until_machine(name, lambda machine: condition(machine, "Settled"))
    return condition(machine, "Settled")["reason"]


@pytest.mark.parametrize("old_secret", ["deleted", "kept"])
async def test_a_renamed_secret_is_compared_with_the_machines_that_have_moved_to_it(world, old_secret):
    await world.running_machine("m1")
    renamed = {"credentialsSecret": {"name": "renamed"}}
    await world.kill()
    await world.write_secret("renamed", await world.backend.other_account_credentials())
    await world.admin.patch(MACHINES, "m1", {"spec": {"providerSpec": {"value": renamed}}})
    if old_secret == "deleted":
        await world.admin.delete(SECRETS, world.backend.credentials_secret)
    await world.add_machine("m2", renamed)
    world.start()

    # A Machine keeps to the Secret that found its instance while that exists, so two accounts can serve side by side.
    assert (await first_verdict(world, "m2") == ErrorReason.WRONG_ACCOUNT) is (old_secret == "deleted")


@pytest.mark.parametrize("cloud", ["azure"])
async def test_an_identity_with_a_role_in_both_subscriptions_buys_nothing_beside_old_records(world):
    await world.running_machine("m1")
    await world.kill()
    await forget_account(world, "m1")
    world.backend.azure.identity.spans_subscriptions = True
    await write_other_account(world)
    await world.add_machine("m2")
    world.start()

    assert await first_verdict(world, "m2") == ErrorReason.ABSENCE_DISPUTED
    assert len(await world.backend.instances()) == 1


@pytest.mark.parametrize(("cloud", "with_status"), [("aws", True), ("gcp", False)])
async def test_a_copy_from_a_cluster_in_another_account_fails_and_can_be_deleted(world, with_status):
    original = await prods_machine(world)
    await write_other_account(world)
    await apply_copy(world, original, status=original["status"] if with_status else None)
    world.start()

    machine = await world.until_machine("m1", lambda machine: condition(machine, "Settled").get("status") == "False")
    assert phase(machine) == "Failed"
    assert PROD in machine["status"]["errorMessage"]
    assert CLUSTER_ID in machine["status"]["errorMessage"]
    await assert_goes_and_touches_nothing(world, "m1")


async def test_a_node_here_that_only_has_the_address_of_another_clusters_instance_is_no_evidence(world):
    original = await prods_machine(world)
    address = next(each["address"] for each in original["status"]["addresses"] if each["type"] == "InternalIP")
    await world.add_node("by-hand", ip=address)
    await apply_copy(world, original, status=original["status"] | {"nodeRef": None})
    world.start()

    settled = await world.until_machine("m1", lambda m: phase(m) == "Failed" or "nodeRef" in m["status"])
    assert "nodeRef" not in settled["status"]
    await assert_goes_and_touches_nothing(world, "m1")
    assert len(await world.backend.instances()) == 1
    assert await world.admin.get(NODES, "by-hand")


async def until_gone_or_refused(world, name):
    async def check():
        machine = await world.admin.get(MACHINES, name)
        assert not machine or condition(machine, "Settled").get("reason") != ErrorReason.WRONG_ACCOUNT
        return machine is None

    await world.until(check, 1)


async def test_a_copy_from_another_account_goes_even_before_its_first_reconcile(world):
    original = await prods_machine(world)
    await write_other_account(world)
    await apply_copy(world, original, status=original["status"])
    await world.admin.delete(MACHINES, "m1")
    world.start()

    await until_gone_or_refused(world, "m1")
    assert not world.backend.traffic.changes


@pytest.mark.parametrize("cloud", ["gcp"])
async def test_a_machine_that_failed_under_a_mistyped_cluster_id_takes_its_instance_once_that_is_corrected(world):
    await world.add_machine("m1")
    await world.until_phase("m1", "Provisioned")
    world.cluster_id = "mistyped"
    await world.restart()
    await world.until_phase("m1", "Failed")

    world.cluster_id = CLUSTER_ID
    await world.restart()
    await world.admin.delete(MACHINES, "m1")
    await world.until_gone("m1", step=2)
    assert await world.backend.leftovers() == []
