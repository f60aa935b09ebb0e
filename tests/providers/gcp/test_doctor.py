"""What the provider tells `nodesmith doctor`."""

import json

import pytest

from nodesmith.cloud.audit import Answer
from nodesmith.cloud.errors import Forbidden, NoCapacity, Unauthorized
from nodesmith.providers.gcp.permissions import TABLE
from nodesmith.providers.gcp.simulator.wire import Refusal
from tests.providers.gcp.backend import BOOT_DISK, INTERFACE, OTHER_PROJECT, PROJECT
from tests.support.backend import CLUSTER_ID

ALL = sorted(TABLE.permissions())
IMAGES = {"compute.images.get", "compute.images.getFromFamily", "compute.images.useReadOnly"}


async def answers(project, machine, permissions=ALL):
    verdicts = await project.provider.try_permissions(machine.object, permissions)
    return {permission: verdict.answer for permission, verdict in verdicts.items()}


async def test_each_missing_permission_is_named_and_nothing_is_changed(project, backend):
    backend.gce.add_tag("1234/team/blue")
    tags = [{"parentID": "1234", "key": "team", "value": "blue"}]
    machine = project.machine(disks=[BOOT_DISK | {"image": "private"}], resourceManagerTags=tags)
    granted = dict.fromkeys(ALL, Answer.GRANTED)
    assert await answers(project, machine) == granted
    for permission in ALL:
        backend.role = set(ALL) - {permission}
        assert await answers(project, machine) == granted | {permission: Answer.REFUSED}
    assert not backend.traffic.changes


async def test_what_another_project_may_grant_on_one_resource_is_not_checked(project, backend):
    backend.gce.identities.confine(backend.keys[-1])
    found = await answers(project, project.machine(networkInterfaces=[INTERFACE | {"projectID": OTHER_PROJECT}]))
    subnets = {permission for permission in ALL if ".subnetworks." in permission}
    assert found == dict.fromkeys(ALL, Answer.GRANTED) | dict.fromkeys(IMAGES | subnets, Answer.UNCHECKED)


async def test_a_name_that_the_installers_role_does_not_cover_is_not_passed(project, backend, monkeypatch):
    email = f"{CLUSTER_ID}-m@{PROJECT}.iam.gserviceaccount.com"
    account = {"email": email, "scopes": ["https://www.googleapis.com/auth/cloud-platform"]}
    backend.gce.local_instance = backend.add_instance("master", serviceAccounts=[account])["name"]
    monkeypatch.setenv("GCE_METADATA_HOST", backend.url.removeprefix("http://"))
    info = {"type": "attached_service_account", "client_email": email}
    project.set_credentials({"service_account.json": json.dumps(info)})

    asked = ["compute.instances.get", "compute.subnetworks.use", "compute.instances.create", "compute.disks.create"]
    assert await answers(project, project.machine(f"{CLUSTER_ID}-gpu"), asked) == dict.fromkeys(asked, Answer.GRANTED)
    found = await answers(project, project.machine("gpu"), asked)
    assert [found[permission] for permission in asked] == [Answer.GRANTED] * 2 + [Answer.UNCHECKED] * 2


async def test_a_disabled_api_checks_nothing_and_a_revoked_key_is_an_error(project, backend):
    disabled = "Cloud Resource Manager API has not been used in project 1 before or it is disabled."
    backend.gce.refusals["projects.testIamPermissions"] = Refusal(403, "PERMISSION_DENIED", disabled)
    machine = project.machine(serviceAccounts=[])
    assert set((await answers(project, machine)).values()) == {Answer.UNCHECKED}

    await backend.rotate_credentials()
    with pytest.raises(Unauthorized):
        await answers(project, machine)


LIMITS = {"CPUS": 24, "N2_CPUS": 8, "PREEMPTIBLE_CPUS": 0, "SSD_TOTAL_GB": 500, "INSTANCES": -1, "NVIDIA_L4_GPUS": 1}


@pytest.mark.parametrize(
    ("spec", "limits", "expected"),
    [
        ({}, {}, {"N2_CPUS": 4}),
        ({"machineType": "e2-standard-8", "preemptible": True}, {}, {"CPUS": 8}),
        ({"provisioningModel": "Spot"}, {"PREEMPTIBLE_CPUS": 100}, {"PREEMPTIBLE_CPUS": 4}),
        ({"machineType": "g2-standard-24"}, {}, {"NVIDIA_L4_GPUS": 2}),
        (
            {"machineType": "custom-2-4096", "gpus": [{"type": "nvidia-tesla-t4"}]},
            {"NVIDIA_T4_GPUS": 0},
            {"CPUS": 2, "NVIDIA_T4_GPUS": 1},
        ),
    ],
)
async def test_the_quotas_that_a_spec_counts_against(project, backend, spec, limits, expected):
    backend.gce.quotas.limits = LIMITS | limits
    quotas = await project.provider.quotas(project.machine(**spec).object)
    assert {quota.name: quota.each for quota in quotas} == expected | {"SSD_TOTAL_GB": 128}


async def test_a_quota_that_is_shown_as_used_up_fails_the_next_launch(project, backend):
    backend.gce.quotas.limits = {"N2_CPUS": 6}
    await project.machine().create()
    machine = project.machine("worker-b")
    [quota] = await project.provider.quotas(machine.object)
    assert (quota.place, quota.limit, quota.used) == ("us-central1", 6, 4)
    with pytest.raises(NoCapacity, match="Quota 'N2_CPUS' exceeded"):
        await machine.create()

    backend.role.remove("compute.regions.get")
    with pytest.raises(Forbidden):
        await project.provider.quotas(machine.object)
