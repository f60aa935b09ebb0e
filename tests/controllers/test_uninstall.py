"""The copy of the credentials that outlives a deleted namespace."""

import asyncio
import base64

from nodesmith.api.core import SECRETS
from nodesmith.api.machine import MACHINES
from nodesmith.kube.lease import Elector
from nodesmith.kube.meta import Resource
from nodesmith.operator.upstream_leases import LEASE_NAME
from tests.support.cluster import NAMESPACES, ROLES
from tests.support.namespaces import COPY, delete_namespace, until_empty


async def until_copied(world, data):
    name = world.backend.credentials_secret
    wanted = {f"{name}_{key}": base64.b64encode(value.encode()).decode() for key, value in data.items()}
    return await world.until_object(
        SECRETS, COPY, lambda copy: copy["data"] == wanted and "deletionTimestamp" not in copy["metadata"]
    )


async def until_no_copy(world, step=0.25):
    async def is_gone():
        return await world.admin.get(SECRETS, COPY) is None

    await world.until(is_gone, step)


async def test_the_copy_follows_the_secret_and_goes_with_the_last_machine(world):
    backend = world.backend
    await world.running_machine("m1")
    first = await until_copied(world, backend.credentials())
    assert "finalizers" not in (await world.admin.get(SECRETS, backend.credentials_secret))["metadata"]

    await world.admin.delete(SECRETS, COPY)
    assert (await until_copied(world, backend.credentials()))["metadata"]["uid"] != first["metadata"]["uid"]
    await backend.rotate_credentials()
    await world.write_credentials()
    await until_copied(world, backend.credentials())

    await world.admin.delete(SECRETS, backend.credentials_secret)
    await until_no_copy(world, step=60)
    await world.write_credentials()
    await until_copied(world, backend.credentials())
    await world.admin.delete(MACHINES, "m1")
    await until_no_copy(world)


async def test_a_machine_that_followed_its_credentials_to_another_secret_finishes_too(world):
    await world.running_machine("m1")
    await world.write_secret("renamed", world.backend.credentials())
    await world.admin.patch(MACHINES, "m1", {"spec": world.machine_spec({"credentialsSecret": {"name": "renamed"}})})
    await world.admin.delete(SECRETS, world.backend.credentials_secret)
    await world.until_object(SECRETS, COPY, lambda copy: all(key.startswith("renamed_") for key in copy["data"]))

    await delete_namespace(world)
    await until_empty(world)
    assert not await world.backend.leftovers()


async def test_a_prune_that_deletes_the_secret_just_before_the_namespace_leaks_nothing(world):
    await world.running_machine("m1")
    await until_copied(world, world.backend.credentials())
    await world.admin.delete(SECRETS, world.backend.credentials_secret)
    await world.admin.delete(MACHINES, "m1")
    assert "does not exist" in (await world.until_event("FailedDelete"))["message"]
    await world.clock.elapse(5)
    await world.kill()
    assert await world.admin.get(SECRETS, COPY)

    await delete_namespace(world)
    world.start()
    await until_empty(world)
    assert not await world.backend.leftovers()


async def run_with_an_older_role(world):
    roles = Resource(ROLES.api_version, "Role", "roles", ROLES.type)
    rules = (await world.admin.get(roles, "nodesmith"))["rules"]
    await world.admin.patch(roles, "nodesmith", {"rules": [r for r in rules if r.get("resourceNames") != [COPY]]})
    await world.restart()
    await world.running_machine("m1")
    await world.until(lambda: any("would not outlive" in entry["event"] for entry in world.logs))


async def test_with_an_older_role_a_process_that_keeps_running_finishes_from_memory(world):
    await run_with_an_older_role(world)
    await delete_namespace(world)
    await until_empty(world)
    assert not await world.backend.leftovers()
    assert sum("would not outlive" in entry["event"] for entry in world.logs) == 1


async def test_lost_credentials_bring_no_advice_that_a_terminating_namespace_forbids(world):
    await run_with_an_older_role(world)
    await world.kill()
    await delete_namespace(world)
    world.start()
    message = (await world.until_reason("m1", "Settled", "Unauthorized"))["message"]
    assert "remove the Machine's finalizer" in message
    assert "create" not in message


async def test_a_process_leads_in_a_terminating_namespace_where_no_lease_can_be_created(admin, clock):
    await admin.delete(NAMESPACES, admin.namespace)
    elector, led = Elector(admin.client, clock, admin.namespace, LEASE_NAME, "outside"), asyncio.Event()

    async def work():
        led.set()

    await asyncio.wait_for(elector.lead(work), 60)
    assert led.is_set()
