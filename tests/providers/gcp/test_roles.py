"""The provider under its own role, under OpenShift's, and with one permission taken away."""

import pytest

from nodesmith.api import keys
from nodesmith.cloud.errors import Forbidden, NoCapacity, Unauthorized
from nodesmith.providers.gcp.errors import failure
from nodesmith.providers.gcp.simulator.wire import Refusal, link
from tests.providers.gcp.backend import BOOT_DISK, OTHER_ZONE, ZONE_PATH
from tests.providers.gcp.test_balancers import POOL, PUBLIC_SERVICE, furnish_balancers, joined, members
from tests.support.backend import ROLES


@pytest.fixture(params=ROLES)
def role(request, backend):
    backend.role = set(backend.roles[request.param])
    return request.param


def gone_without(project):
    return {permission for permission, _ in project.env.gone_without}


async def test_a_master_is_replaced_behind_its_load_balancers(project, backend, role):
    pool = furnish_balancers(backend)
    master = project.machine("master-bcdfg-0", targetPools=["api"])
    master.labels[keys.ROLE_LABEL], master.owner = "master", "ControlPlaneMachineSet"

    await master.create()
    await master.settle()
    assert members(pool) == [each["name"] for each in backend.state.every("members")] == [master.name]
    assert not backend.traffic.reads["disks.get"]

    await master.delete()
    assert await backend.leftovers() == []
    lacking = {"compute.regionOperations.get", "compute.backendServices.get"}
    assert gone_without(project) == (set() if role == "least" else lacking)
    assert backend.traffic.changes["targetPools.addInstance"] == 1


async def test_a_master_goes_without_a_public_balancer_that_it_may_read_and_not_change(project, backend):
    backend.role -= {"compute.backendServices.update"}
    furnish_balancers(backend)
    backend.gce.balancers.add_backend_service(PUBLIC_SERVICE)["loadBalancingScheme"] = "EXTERNAL"
    await joined(project, "master-0", "master")
    assert gone_without(project) == {"compute.backendServices.update"}


async def test_a_master_in_a_new_zone_reports_what_openshift_does_not_grant(project, backend):
    backend.role = set(backend.roles["openshift-newest"])
    furnish_balancers(backend)
    with pytest.raises(Forbidden) as refusal:
        await joined(project, "master-0", "master", zone=OTHER_ZONE)
    assert refusal.value.permission == "compute.instanceGroups.use"


async def test_a_machine_whose_launch_failed_is_deleted(project, backend, role):
    backend.faults.no_capacity = True
    machine = project.machine("worker-bcdfg")
    machine.owner = "MachineSet"
    with pytest.raises(NoCapacity):
        await machine.create()

    await machine.delete()
    assert gone_without(project) == (set() if role == "least" else {"compute.disks.list"})


@pytest.mark.parametrize("name", ["worker-a", "w" * 63])
async def test_a_standalone_machine_that_may_not_read_disks_takes_none_that_exists(project, backend, name):
    backend.role = set(backend.roles["openshift-4.17"])
    backend.state.add(namesake := f"{ZONE_PATH}/disks/{name}")
    machine = project.machine(name, disks=[BOOT_DISK, {"autoDelete": True}])

    await machine.create()
    assert link(namesake) not in [disk["source"] for disk in backend.instance(name)["disks"]]
    await machine.delete()
    assert await backend.leftovers() == [namesake]
    assert gone_without(project) == {"compute.disks.get"}


async def test_a_join_whose_operation_may_not_be_read_is_repeated_after_it_failed(project, backend):
    backend.role.remove("compute.regionOperations.get")
    backend.state.doomed["AddInstance"].append(Refusal(503, "INTERNAL_ERROR", "Internal error."))
    pool, machine = backend.state.add(POOL), project.machine(targetPools=["api"])
    await machine.create()
    for seconds in (1, 1, 1, 120, 1):
        assert await machine.maintain()
        project.clock.advance(seconds)

    await machine.settle()
    assert members(pool) == ["worker-a"]
    assert backend.traffic.changes["targetPools.addInstance"] == 2


async def test_a_pool_that_may_not_be_left_does_not_keep_the_instance(project, backend):
    backend.state.add(POOL)
    machine = await joined(project)
    backend.role.remove("compute.targetPools.removeInstance")

    await machine.delete()
    assert backend.instance("worker-a") is None
    assert gone_without(project) == {"compute.targetPools.removeInstance"}


@pytest.mark.parametrize(
    "permission", ["compute.instances.list", "compute.subnetworks.use", "iam.serviceAccounts.actAs"]
)
async def test_a_refusal_names_its_permission(project, backend, permission):
    backend.role.remove(permission)
    with pytest.raises(Forbidden) as refusal:
        await project.machine().create()
    assert refusal.value.permission == backend.refused[0] == permission


@pytest.mark.parametrize(
    ("status", "code", "message", "permission"),
    [
        (403, "PERMISSION_DENIED", "Permission 'iam.roles.get' denied on resource", "iam.roles.get"),
        (
            403,
            "forbidden",
            "a@b.iam.gserviceaccount.com does not have storage.buckets.list access",
            "storage.buckets.list",
        ),
        (403, "forbidden", "Forbidden", ""),
        (401, "authError", "Invalid Credentials", None),
        (403, "insufficientPermissions", "Request had insufficient authentication scopes.", None),
        (403, "PERMISSION_DENIED", "Request had insufficient authentication scopes.", None),
        (403, "PERMISSION_DENIED", "The API has not been used in project 1 before or it is disabled.", None),
    ],
)
def test_only_a_role_that_falls_short_is_forbidden(status, code, message, permission):
    error = failure("some.call", status, code, message)
    assert isinstance(error, Unauthorized)
    assert (error.permission if isinstance(error, Forbidden) else None) == permission
