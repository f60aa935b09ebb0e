"""Steps that put a Machine in doubt of its cloud account, or of the cluster that it belongs to."""

from nodesmith.api import keys
from nodesmith.api.core import NODES
from nodesmith.api.machine import MACHINES
from tests.support.backend import CLUSTER_ID
from tests.support.cluster import patched

PROD = "prod-4hq8z"


def record_of(machine):
    return machine["status"]["providerStatus"]["nodesmith"]


async def write_other_account(world):
    await world.write_secret(world.backend.credentials_secret, await world.backend.other_account_credentials())


async def forget_account(world, name):
    """Make the record what the last release would have written."""
    newer = dict.fromkeys(("proof", "account", "credentials"))
    await world.admin.patch(MACHINES, name, {"status": {"providerStatus": {"nodesmith": newer}}}, "status")


async def abandon(world, name, account):
    await world.admin.patch(MACHINES, name, {"metadata": {"annotations": {keys.ABANDON_ACCOUNT_ANNOTATION: account}}})


async def remove_behind_its_back(world, name):
    """With the controllers stopped, take a Machine out of the API and leave its instance."""
    await world.admin.patch(MACHINES, name, {"metadata": {"finalizers": None}})
    await world.admin.delete(MACHINES, name)


async def prods_machine(world):
    """Run a Machine in the cluster `prod`, and leave the API server empty for another cluster."""
    await world.kill()
    world.cluster_id = PROD
    world.start()
    machine = await world.running_machine("m1", metadata={"labels": {keys.CLUSTER_LABEL: PROD}})
    await world.kill()
    await remove_behind_its_back(world, "m1")
    await world.admin.delete(NODES)
    world.cluster_id = CLUSTER_ID
    world.backend.traffic.changes.clear()
    return machine


async def apply_copy(world, original, name="m1", label=PROD, provider_id=True, status=None):
    metadata = {"name": name, "labels": {keys.CLUSTER_LABEL: label}, "finalizers": [keys.FINALIZER]}
    spec = patched(original["spec"], {} if provider_id else {"providerID": None})
    await world.admin.create(MACHINES, {"metadata": metadata, "spec": spec})
    if status:
        await world.admin.patch(MACHINES, name, {"status": status}, "status")


async def assert_goes_and_touches_nothing(world, name):
    theirs = sorted(await world.backend.leftovers())
    await world.admin.delete(MACHINES, name)
    await world.until_gone(name, step=5)
    assert sorted(await world.backend.leftovers()) == theirs
    assert not world.backend.traffic.changes
