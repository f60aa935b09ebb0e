"""Operations: their failures, their loss, and what is published while they run."""

from datetime import timedelta

import pytest

from nodesmith.api.machine import MACHINES
from nodesmith.cloud.errors import (
    InvalidConfiguration,
    MissingInput,
    NoAddress,
    NoCapacity,
    Throttled,
    Transient,
    Unauthorized,
)
from nodesmith.cloud.provider import Stage
from nodesmith.providers.gcp.simulator.wire import Refusal, already_exists
from tests.providers.gcp.backend import BOOT_DISK, ZONE_PATH
from tests.support.backend import CLUSTER_ID
from tests.support.cluster import phase

QUOTA = Refusal(403, "QUOTA_EXCEEDED", "Quota 'N2_CPUS' exceeded.  Limit: 24.0 in region us-central1.")
FAILURES = [
    (QUOTA, NoCapacity),
    (Refusal(503, "ZONE_RESOURCE_POOL_EXHAUSTED_WITH_DETAILS", "The zone does not have enough resources"), NoCapacity),
    (Refusal(400, "IP_SPACE_EXHAUSTED", "IP space of the subnetwork is exhausted."), NoAddress),
    (Refusal(403, "RESOURCE_OPERATION_RATE_EXCEEDED", "Too frequent operations from the source"), Throttled),
    (Refusal(400, "SERVICE_ACCOUNT_ACCESS_DENIED", "The user does not have access to service account"), Unauthorized),
    (Refusal(404, "RESOURCE_NOT_FOUND", "The resource 'images/rhcos-9' was not found"), InvalidConfiguration),
    (Refusal(412, "CONDITION_NOT_MET", "Constraint compute.vmExternalIpAccess violated"), InvalidConfiguration),
    (Refusal(503, "INTERNAL_ERROR", "Internal error. Please try again. (Code: '5F3A.60B1')"), Transient),
]


async def test_a_failed_operation_gives_its_cause_and_the_next_attempt_a_new_request_id(project, backend):
    machine = project.machine()
    for refusal, cause in FAILURES:
        backend.state.doomed["insert"].append(refusal)
        with pytest.raises(cause, match=f"^instances.insert: {refusal.reason}: {str(refusal)[:14]}") as failure:
            await machine.create()
        assert failure.value.ends_attempt
        assert "5F3A" not in str(failure.value)
        assert machine.provider_id == ""
    assert failure.value.retry_after >= 300

    assert (await machine.create()).state == "RUNNING"
    assert len({each.query["requestId"] for each in backend.inserts()}) == len(FAILURES) + 1


async def test_a_launch_that_succeeds_reads_no_operation(project, backend):
    backend.gce.instances.boot_seconds = 5
    await project.machine().create()
    assert backend.traffic.changes == {"instances.insert": 1}
    assert not backend.traffic.reads["zoneOperations.get"]


@pytest.mark.parametrize("noted", [True, False], ids=["noted", "its name lost"])
async def test_an_operation_survives_a_restart(project, backend, noted):
    backend.state.doomed["insert"].append(QUOTA)
    machine = project.machine()
    await machine.begin()
    if not noted:
        del machine.record["progress"]
    await project.restart()

    with pytest.raises(NoCapacity, match="N2_CPUS"):
        await machine.create()
    assert len(backend.state.every("operations")) == 1


async def test_a_taken_name_is_a_reason_to_look_again(project, backend):
    machine = project.machine()
    await machine.plan()
    backend.add_instance("worker-a")

    assert (await machine.launch()).reason == "Launching"
    assert (await machine.find()).stage is Stage.STARTED


async def test_a_taken_disk_name_is_a_mistake(project, backend):
    backend.gce.refusals["instances.insert"] = already_exists(f"{ZONE_PATH}/disks/worker-a")
    with pytest.raises(InvalidConfiguration, match="disks/worker-a' already exists"):
        await project.machine().begin()


async def test_a_stranger_who_takes_the_name_first_fails_the_machine(project, backend):
    machine = project.machine()
    await machine.plan()
    backend.add_instance("worker-a", "neighbour")
    with pytest.raises(InvalidConfiguration, match="belongs to the cluster neighbour"):
        await machine.create()


async def test_an_instance_that_was_deleted_before_it_was_seen_is_launched_again(project, backend):
    machine = project.machine()
    await machine.begin()
    project.clock.advance(60)
    backend.state.catch_up()
    await backend.destroy("worker-a")

    with pytest.raises(Transient, match="deleted before it had started"):
        await machine.create()
    assert (await machine.create()).state == "RUNNING"


async def test_a_spot_instance_that_is_stopped_at_once_is_published_without_advancing(project, backend):
    backend.faults.read_lag = 20
    machine = project.machine(provisioningModel="Spot")
    await machine.begin()
    project.clock.advance(5)
    backend.instance("worker-a")["status"] = "TERMINATED"

    instance = await machine.create()
    assert (instance.stage, instance.state, instance.interruptible) == (Stage.STARTING, "TERMINATED", True)


async def test_a_refusal_never_quotes_the_user_data(project, backend):
    project.set_user_data("token:\n  hunter2-hunter2")
    backend.gce.refusals["instances.insert"] = Refusal(400, "invalid", "Invalid value: 'token:\n  hunter2-hunter2'.")
    with pytest.raises(InvalidConfiguration, match=r"Invalid value: '\[redacted\]'"):
        await project.machine().begin()


async def test_an_operations_failure_reaches_the_machine_though_its_instance_was_seen(world):
    world.backend.gce.instances.boot_seconds = 600
    world.backend.state.doomed["insert"] += [QUOTA, FAILURES[5][0]]
    await world.add_machine("m1", {"disks": [BOOT_DISK]})
    await world.until_machine("m1", lambda machine: "the instance is PROVISIONING" in str(machine.get("status")))
    world.backend.gce.instances.boot_seconds = 2
    await world.restart()

    world.clock.advance(600)
    assert "N2_CPUS" in (await world.until_reason("m1", "Settled", "NoCapacity"))["message"]
    failed = await world.until_machine("m1", lambda machine: phase(machine) == "Failed", step=1)
    assert "images/rhcos-9" in failed["status"]["errorMessage"]
    assert "providerID" not in failed["spec"]
    await world.admin.delete(MACHINES, "m1")
    await world.until_gone("m1")
    assert await world.backend.leftovers() == []


@pytest.mark.parametrize(
    ("status", "code", "message", "cause", "noted"),
    [
        (400, "UNSUPPORTED_OPERATION", "Instance failed to start due to preemption.", NoCapacity, True),
        (400, "UNSUPPORTED_OPERATION", "Instance failed to start due to preemption.", NoCapacity, False),
        (503, "INTERNAL_ERROR", "Internal error.", Transient, True),
    ],
    ids=["preempted", "preempted, with its name lost", "any other failure"],
)
async def test_an_instance_that_a_failed_insert_leaves_stopped_is_replaced(
    project, backend, status, code, message, cause, noted
):
    machine = project.machine(provisioningModel="Spot")
    await machine.begin()
    if not noted:
        del machine.record["progress"]
    await project.restart()
    project.clock.advance(60)
    backend.instance("worker-a")["status"] = "TERMINATED"
    problem = {"code": code, "message": message}
    backend.state.every("operations")[0].update(error={"errors": [problem]}, httpErrorStatusCode=status)

    with pytest.raises(cause, match=message):
        await machine.create()
    assert await backend.leftovers() == []
    assert (await machine.create()).state == "RUNNING"


async def test_an_instance_last_seen_stopped_in_a_stock_out_is_not_taken_for_the_next_attempts(project, backend):
    backend.faults.no_capacity, backend.gce.instances.boot_seconds = True, 600
    machine = project.machine()
    await machine.begin()
    await project.restart()
    project.clock.advance(590)
    backend.instance("worker-a")["status"] = "TERMINATED"
    assert (await machine.find()).stage is Stage.LAUNCHING

    project.clock.advance(10)
    with pytest.raises(NoCapacity):
        await machine.launch()
    assert await machine.find() is None


async def test_a_launch_whose_operation_and_request_id_are_forgotten_makes_no_second_instance(project, backend):
    machine = project.machine()
    await machine.begin()
    await project.restart()
    project.clock.advance(3700)
    backend.state.forget_operations()

    assert (await machine.launch()).reason == "Launching"
    assert len(backend.inserts()) == 2
    assert (await machine.create()).state == "RUNNING"
    assert len(await backend.instances()) == 1


@pytest.mark.parametrize("name", ["worker-a", "worker-a-1"])
async def test_a_disk_that_has_a_disposable_ones_name_stops_the_launch_and_survives(project, backend, name):
    backend.state.add(path := f"{ZONE_PATH}/disks/{name}")
    machine = project.machine(disks=[{"autoDelete": True}, BOOT_DISK])
    with pytest.raises(MissingInput, match=f"the disk {name} exists already"):
        await machine.create()

    await machine.delete()
    assert await backend.leftovers() == [path]


@pytest.mark.parametrize(("name", "hinted"), [("gpu-a", True), (f"{CLUSTER_ID}-gpu-a", False)])
async def test_a_forbidden_launch_says_when_the_name_may_be_the_cause(project, backend, name, hinted):
    backend.gce.refusals["instances.insert"] = Refusal(
        403, "forbidden", "Required 'compute.instances.create' permission"
    )
    with pytest.raises(Unauthorized, match=r"compute\.instances\.create") as refusal:
        await project.machine(name).create()
    assert (f"begin with {CLUSTER_ID}-" in str(refusal.value)) is hinted


@pytest.mark.parametrize(("minutes", "cause"), [(1, MissingInput), (8, InvalidConfiguration)])
async def test_a_service_account_that_is_not_known_yet_fails_no_new_machine(project, backend, minutes, cause):
    problem = "The resource 'new@test-project.iam.gserviceaccount.com' of type 'serviceAccount' was not found."
    backend.state.doomed["insert"].append(Refusal(400, "EXTERNAL_RESOURCE_NOT_FOUND", problem))
    machine = project.machine()
    machine.created = project.clock.now() - timedelta(minutes=minutes)
    with pytest.raises(cause, match="serviceAccount"):
        await machine.create()
    await machine.create()
