"""MachinePolicies, and the instance types that their tests fall back on."""

import contextlib

from nodesmith.api.machine import MACHINES
from nodesmith.api.machineset import MACHINE_SETS
from nodesmith.api.policy import POLICIES
from nodesmith.kube.errors import Conflict
from tests.support.cluster import condition, name_of, phase

# The spec's own type, one of another architecture, one that will do, and what makes a spec spot.
CLOUDS = {
    "aws": ("m6i.xlarge", "c7g.large", "m5.large", {"spotMarketOptions": {}}),
    "azure": ("Standard_D4s_v3", "Standard_D4ps_v5", "Standard_D8s_v3", {"spotVMOptions": {}}),
    "gcp": ("n2-standard-4", "t2a-standard-4", "n1-standard-4", {"provisioningModel": "Spot"}),
}
SHARED_HOST = {"placement": {"tenancy": None, "host": None}}


def policy(name="pool", **spec):
    body = {"apiVersion": POLICIES.api_version, "kind": POLICIES.kind, "metadata": {"name": name}}
    return body | {"spec": {key: value for key, value in {"selector": {}, **spec}.items() if value is not None}}


async def add_fallback(world, fallback):
    await world.admin.create(POLICIES, policy(fallback=fallback))
    await world.until_object(POLICIES, "pool", lambda found: condition(found, "Accepted"))


async def retype(world, name, instance_type):
    template = {"spec": {"providerSpec": {"value": {"instanceType": instance_type}}}}
    await world.admin.patch(MACHINE_SETS, name, {"spec": {"template": template}})


async def edit_template(world, name, provider):
    """`provider` is a merge patch of the template's providerSpec."""
    await world.admin.patch(MACHINE_SETS, name, {"spec": {"template": {"spec": {"providerSpec": {"value": provider}}}}})


async def until_up_to_date(world, reason, step=1):
    """Join each Machine that waits for its Node, until the policy `pool` gives the reason."""

    async def check():
        for machine in await world.admin.list(MACHINES):
            if phase(machine) == "Provisioned" and "deletionTimestamp" not in machine["metadata"]:
                with contextlib.suppress(Conflict):
                    await world.add_node(name_of(machine), machine["spec"]["providerID"])
        found = condition(await world.admin.get(POLICIES, "pool"), "UpToDate")
        return found.get("reason") == reason and found

    return await world.until(check, step)
