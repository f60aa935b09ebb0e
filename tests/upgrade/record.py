"""Stores what a release's controllers write. Run it in a checkout of that release, as README.md says."""

import asyncio
import json
import os
import uuid
from pathlib import Path

import pytest
import yaml

from nodesmith.api.core import NODES
from nodesmith.api.healthcheck import HEALTH_CHECKS
from nodesmith.api.machine import MACHINES
from nodesmith.api.machineset import MACHINE_SETS
from nodesmith.api.policy import POLICIES, REPLACES_ANNOTATION
from nodesmith.kube.meta import timestamp
from tests.providers.openstack.standin import StandIn
from tests.support.backend import USER_DATA_SECRET
from tests.support.cluster import name_of, phase
from tests.upgrade.clouds import DUMP

NEW_TYPES = {"aws": "m6i.2xlarge", "azure": "Standard_D8s_v3", "gcp": "n2-standard-8"}
LAUNCHES = {"aws": "RunInstances", "azure": "PUT virtualMachines", "gcp": "instances.insert"}
# A namespace in the template would enter its digest, and each test has another.
PORTABLE = {"azure": {"credentialsSecret": {"namespace": None}}}
OPENSTACK_NAMES = {"flavors": "m1.small", "images": "rhcos", "networks": "machines", "security_groups": "worker"}
OPENSTACK_SPEC = {
    "apiVersion": "machine.openshift.io/v1alpha1",
    "kind": "OpenstackProviderSpec",
    "cloudName": "openstack",
    "cloudsSecret": {"name": "clouds"},
    "flavor": "m1.small",
    "networks": [{"filter": {"name": "machines"}}],
    "securityGroups": [{"name": "worker"}],
    "trunk": True,
    "rootVolume": {"sourceUUID": "rhcos", "diskSize": 1},
    "serverMetadata": {"team": "a"},
    "serverGroupName": "workers",
    "userDataSecret": {"name": USER_DATA_SECRET},
}
UNREADY = [{"type": "Ready", "status": status, "timeout": "5m"} for status in ("False", "Unknown")]


@pytest.mark.parametrize("cloud", list(DUMP))
async def test_record_a_cluster(world, cloud):
    provider = PORTABLE.get(cloud)
    await world.add_set("steady", 1, provider)
    await world.add_set("rolling", 3, provider)
    for machine in await world.until_fleet(["Provisioned"] * 4):
        await world.join(name_of(machine))
    check = {"selector": {}, "unhealthyConditions": UNREADY, "nodeStartupTimeout": "2h"}
    await world.admin.create(HEALTH_CHECKS, {"metadata": {"name": "all"}, "spec": check})
    policy = {"selector": {}, "rollout": {"readyTimeout": "2h"}}
    await world.admin.create(POLICIES, {"metadata": {"name": "all"}, "spec": policy})

    # One Machine is replaced, the second's successor is booting, and the third has yet to start.
    value = {world.backend.type_field: NEW_TYPES[cloud]}
    await world.admin.patch(
        MACHINE_SETS, "rolling", {"spec": {"template": {"spec": {"providerSpec": {"value": value}}}}}
    )
    booting = await world.until_fleet(["Running"] * 4 + ["Provisioned"])
    [first] = [machine for machine in booting if phase(machine) == "Provisioned"]
    await world.join(name_of(first))
    await world.until_gone(first["metadata"]["annotations"][REPLACES_ANNOTATION])
    await world.until_fleet(["Running"] * 4 + ["Provisioned"])

    # The cloud acts on one launch and never answers. It does not act on another.
    acted, ended = asyncio.Event(), asyncio.Event()

    async def never_answer(action):
        if action == LAUNCHES[cloud]:
            acted.set()
            await ended.wait()

    world.backend.traffic.after_change = never_answer
    await world.add_machine("unanswered", provider)
    await world.until(acted.is_set)
    world.backend.faults.throttle_changes = True
    await world.add_machine("unsent", provider)
    await world.until_phase("unsent", "Provisioning", step=0)
    await world.kill()
    ended.set()
    world.clock.advance(10)
    await store(world, cloud, DUMP[cloud](world.backend))


@pytest.mark.parametrize("cloud", ["vsphere"])
async def test_record_vsphere_machines(world, cloud):
    await world.running_machine("running")
    world.backend.faults.throttle_changes = True
    await world.add_machine("unsent")
    await world.until_phase("unsent", "Provisioning")
    await world.kill()
    await store(world, cloud, None)


async def test_record_openstack_machines(world):
    extensions = [{"alias": alias} for alias in ("standard-attr-tag", "trunk")]
    catalogue = {
        kind: [{"id": f"id-{name}", "name": name, "vcpus": 1, "ram": 512}] for kind, name in OPENSTACK_NAMES.items()
    }
    async with StandIn(extensions=extensions, **catalogue).serving() as nova:
        nova.faults.throttle_changes = True
        await world.write_secret("clouds", {key: value.decode() for key, value in nova.secret().items()})
        for name in ("running", "unsent"):
            await world.add_machine(name, providerSpec={"value": OPENSTACK_SPEC})
            planned = await world.until_phase(name, "Provisioning")
        server = {"id": str(uuid.uuid4()), "name": "running", "status": "ACTIVE"}
        server["tags"] = planned["status"]["providerStatus"]["nodesmith"]["plan"]["server"]["tags"]
        nova.collections["servers"] = [server]
        await world.join("running")
        await world.kill()
    await store(world, "openstack", None)


async def store(world, cloud, cloud_state):
    objects = []
    for resource in (NODES, MACHINES, MACHINE_SETS, POLICIES, HEALTH_CHECKS):
        for each in await world.admin.list(resource):
            del each["metadata"]["managedFields"], each["metadata"]["resourceVersion"]
            objects.append({"apiVersion": resource.api_version, "kind": resource.kind} | each)
    header = {"format": 1, "namespace": world.admin.namespace, "time": timestamp(world.clock.now())}
    text = yaml.safe_dump(
        shared(header | {"objects": objects}, {}), sort_keys=False, default_flow_style=None, width=120
    )
    folder = Path(os.environ["RECORD_TO"])
    (folder / f"{cloud}.yaml").write_text(text)
    if cloud_state:
        kinds = (f'"{kind}": [\n' + ",\n".join(map(json.dumps, found)) + "\n]" for kind, found in cloud_state.items())
        (folder / f"{cloud}-cloud.json").write_text("{" + ",\n".join(kinds) + "}\n")


def shared(value, seen):
    """Make equal large parts one object, which YAML then writes once."""
    if isinstance(value, list):
        return [shared(item, seen) for item in value]
    if not isinstance(value, dict):
        return value
    if (text := json.dumps(value)) not in seen or len(text) < 200:
        seen[text] = {key: shared(item, seen) for key, item in value.items()}
    return seen[text]
