"""MachinePolicies, and the instance types that their tests fall back on."""

from nodesmith.api.machineset import MACHINE_SETS
from nodesmith.api.policy import POLICIES
from tests.support.cluster import condition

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
