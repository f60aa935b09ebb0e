import contextlib

import pytest
from aiohttp import web

from nodesmith.admission.normal_form import differences
from nodesmith.cloud.errors import Forbidden, InvalidConfiguration, MissingInput, NoCapacity, Transient
from nodesmith.providers.gcp.launch import READ_LAG
from nodesmith.providers.gcp.simulator.wire import Refusal, not_found
from nodesmith.specs.rules import Context
from tests.providers.gcp.backend import BOOT_DISK, IMAGE, PROJECT, ZONE_PATH

DISKS = [BOOT_DISK, {"autoDelete": True}, {"autoDelete": False}]
KEPT = f"{ZONE_PATH}/disks/worker-a-2"


async def test_kept_disks_and_persistent_volumes_survive(project, backend):
    machine = project.machine(disks=DISKS)
    await machine.create()
    volume = f"{ZONE_PATH}/disks/pvc-1"
    backend.gce.instances.attach(backend.instance("worker-a"), backend.state.add(volume), auto_delete=False)

    await machine.delete()
    assert await backend.leftovers() == [KEPT, volume]
    assert backend.traffic.changes == {"instances.insert": 1, "instances.delete": 1}


async def test_f02_disks_that_a_failed_launch_stranded_go_with_the_machine(project, backend):
    backend.faults.no_capacity = backend.gce.instances.strands_disks = True
    machine, other = project.machine(disks=DISKS), project.machine("worker-b")
    for each in (machine, machine, other):
        with pytest.raises(NoCapacity):
            await each.create()
    assert len(await backend.leftovers()) == 4

    machine.spec = {}
    await machine.delete()
    assert await backend.leftovers() == [KEPT, f"{ZONE_PATH}/disks/worker-b"]


async def test_a_disk_that_slips_through_the_filter_is_not_deleted(project, backend):
    machine = project.machine()
    await machine.plan()
    volume = backend.state.add(path := f"{ZONE_PATH}/disks/pvc-1", description="Deleted with Machine uid-worker-ab")
    backend.impostors["/disks"] = lambda: web.json_response({"items": [volume]})

    assert await machine.terminate() is None
    assert await backend.leftovers() == [path]


@pytest.mark.parametrize("noted", [True, False], ids=["noted", "its name lost"])
async def test_deletion_outwaits_a_launch_that_is_still_queued(project, backend, noted):
    backend.faults.read_lag = backend.gce.instances.boot_seconds = 900
    machine = project.machine()
    await machine.begin()
    if not noted:
        del machine.record["progress"]
    await project.restart()

    project.clock.advance(600)
    assert (await machine.terminate()).reason == "LaunchInDoubt"
    project.clock.advance(300 + READ_LAG)
    await machine.delete()
    assert await backend.leftovers() == []


async def test_an_instance_that_is_still_being_made_is_waited_for(project, backend):
    backend.gce.instances.boot_seconds = 600
    machine = project.machine()
    await machine.begin()

    assert (await machine.terminate()).reason == "Terminating"
    project.clock.advance(600 + READ_LAG)
    await machine.delete()
    assert await backend.leftovers() == []


async def test_a_failed_deletion_is_reported_and_sent_again(project, backend):
    backend.add_instance("worker-a")
    backend.state.doomed["delete"].append(Refusal(503, "INTERNAL_ERROR", "Internal error."))
    machine = project.machine()

    with pytest.raises(Transient, match=r"instances\.delete: INTERNAL_ERROR"):
        await machine.delete()
    await machine.delete()
    assert await backend.leftovers() == []


async def test_deletion_protection_is_explained_and_never_lifted(project, backend):
    machine = project.machine(deletionProtection=True)
    await machine.create()

    with pytest.raises(InvalidConfiguration, match="update worker-a --no-deletion-protection"):
        await machine.delete()
    backend.instance("worker-a")["deletionProtection"] = False
    await machine.delete()
    assert await backend.leftovers() == []


async def test_a_namesake_that_replaced_the_instance_unseen_is_not_deleted(project, backend):
    machine = project.machine()
    await machine.create()
    await backend.destroy("worker-a")
    backend.add_instance("worker-a", "neighbour")

    await machine.delete()
    assert backend.instance("worker-a")["status"] == "RUNNING"


@pytest.mark.parametrize("refusal", [not_found("the operation"), Refusal(503, "backendError", "Try again.")])
async def test_a_deletion_is_not_forgotten_after_one_failed_poll(project, backend, refusal):
    backend.add_instance("worker-a")
    backend.gce.instances.delete_seconds = 60
    backend.state.doomed["delete"].append(Refusal(503, "INTERNAL_ERROR", "Internal error."))
    machine = project.machine()
    await machine.terminate()

    backend.gce.refusals["zoneOperations.get"] = refusal
    with contextlib.suppress(Transient):
        await machine.terminate()
    backend.gce.refusals.clear()
    await machine.terminate()
    assert backend.traffic.changes["instances.delete"] == 1

    project.clock.advance(60)
    with pytest.raises(Transient, match=r"instances\.delete: INTERNAL_ERROR"):
        await machine.terminate()


@pytest.mark.parametrize(
    ("given", "openshift", "kept"),
    [({}, False, False), ({"autoDelete": False}, False, True), ({}, True, True)],
    ids=["unsaid", "false", "unsaid on OpenShift"],
)
async def test_off_openshift_a_boot_disk_goes_unless_the_spec_keeps_it(project, backend, given, openshift, kept):
    project.env.platforms = {"gcp": {"projectID": PROJECT}} if openshift else {}
    machine = project.machine(disks=[{"boot": True, "image": IMAGE} | given, {"sizeGb": 64}])
    await machine.create()
    await machine.delete()

    _, disks = await project.provider.resource_listers(machine.object)
    left = {asset.name: asset.keep for asset in await disks.listing()}
    assert left.keys() == {"worker-a-1", *(["worker-a"] if kept else [])}
    assert all("is still billed" in reason for reason in left.values())


async def test_a_launch_that_was_planned_to_keep_its_boot_disk_keeps_it(project, backend):
    machine = project.machine(disks=[{"boot": True, "image": IMAGE}])
    await machine.plan()
    machine.record["plan"] = {"machineType": "n2-standard-4"}  # as earlier releases stored it
    await machine.create()
    await machine.delete()
    assert await backend.leftovers() == [f"{ZONE_PATH}/disks/worker-a"]


@pytest.mark.parametrize(
    ("plan", "outdated_by"), [({}, False), ({"disposableBootDisk": False}, True)], ids=["disposable", "kept"]
)
async def test_a_template_matches_a_machine_by_what_will_become_of_its_boot_disk(project, plan, outdated_by):
    boot = {"boot": True, "image": IMAGE}
    machine = project.machine(disks=[boot])
    await machine.plan()
    machine.record["plan"] |= plan
    published = machine.spec | (await machine.create()).spec_defaults

    for written in (None, True, False):
        template = machine.spec | {"disks": [boot | {"autoDelete": written}]}
        assert differences(template, published, Context()) == (["disks"] if written is outdated_by else [])


@pytest.mark.parametrize(("owner", "name"), [("ControlPlaneMachineSet", "demo-master-0"), ("MachineSet", "worker-a")])
async def test_a_kept_disk_is_not_taken_by_a_namesake_that_a_set_has_adopted(project, backend, owner, name):
    backend.state.add(kept := f"{ZONE_PATH}/disks/{name}")
    machine = project.machine(name, disks=[{"boot": True, "image": IMAGE}])
    machine.owner = owner
    with pytest.raises(MissingInput, match="write `autoDelete: false`"):
        await machine.create()

    machine.spec["disks"][0]["autoDelete"] = False
    await machine.create()
    await machine.delete()
    assert await backend.leftovers() == [kept]


async def test_a_launch_is_not_forgotten_while_its_operation_cannot_be_read(project, backend):
    backend.faults.read_lag = backend.gce.instances.boot_seconds = 900
    machine = project.machine()
    await machine.begin()
    project.clock.advance(600)

    backend.gce.refusals["zoneOperations.get"] = not_found("the operation")
    assert (await machine.terminate()).reason == "LaunchInDoubt"
    backend.role.remove("compute.zoneOperations.list")
    with pytest.raises(Forbidden, match=r"zoneOperations\.list"):
        await machine.terminate()
