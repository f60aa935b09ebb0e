"""MachineAutoscalers, against a real API server."""

from nodesmith.api.autoscaling import MACHINE_AUTOSCALERS, MAX_SIZE, MIN_SIZE, OWNER, TARGET_FINALIZER
from nodesmith.api.keys import DELETE_ANNOTATIONS
from nodesmith.api.machine import MACHINES
from nodesmith.api.machineset import MACHINE_SETS
from nodesmith.controllers.autoscaling.machineautoscaler.hazards import MARK_LIFETIME
from nodesmith.kube.events import EVENTS
from tests.support.autoscaling import annotate, edit_template, sized, until_annotated, warnings
from tests.support.cluster import name_of

UNBOUNDED = dict.fromkeys((MIN_SIZE, MAX_SIZE, OWNER))


def target(name):
    return {"apiVersion": "machine.openshift.io/v1beta1", "kind": "MachineSet", "name": name}


async def add(world, name, set_name, least=0, most=5):
    spec = {"minReplicas": least, "maxReplicas": most, "scaleTargetRef": target(set_name)}
    await world.admin.create(MACHINE_AUTOSCALERS, {"metadata": {"name": name}, "spec": spec})


async def edit(world, name, **spec):
    await world.admin.patch(MACHINE_AUTOSCALERS, name, {"spec": spec})


async def until_gone(world, name):
    async def gone():
        return await world.admin.get(MACHINE_AUTOSCALERS, name) is None

    await world.until(gone)


async def remove(world, name):
    await world.admin.delete(MACHINE_AUTOSCALERS, name)
    await until_gone(world, name)


def bounds(world, owner, least=0, most=5):
    return {MIN_SIZE: str(least), MAX_SIZE: str(most), OWNER: f"{world.admin.namespace}/{owner}"}


async def test_bounds_are_written_repaired_moved_and_removed(world):
    for name in "ab":
        await world.add_set(name, 0)
    await add(world, "scaler", "a", 2, 7)
    await until_annotated(world, "a", bounds(world, "scaler", 2, 7))
    autoscaler = await world.admin.get(MACHINE_AUTOSCALERS, "scaler")
    assert autoscaler["metadata"]["finalizers"] == [TARGET_FINALIZER]
    assert autoscaler["status"] == {"lastTargetRef": target("a")}

    await annotate(world, "a", {MAX_SIZE: "99", MIN_SIZE: None})
    await until_annotated(world, "a", bounds(world, "scaler", 2, 7))

    await edit(world, "scaler", minReplicas=0, scaleTargetRef=target("b"))
    await until_annotated(world, "b", bounds(world, "scaler", 0, 7))
    await until_annotated(world, "a", UNBOUNDED)

    await remove(world, "scaler")
    await until_annotated(world, "b", UNBOUNDED | sized(4, 16384, 0))
    assert [each["spec"]["replicas"] for each in await world.admin.list(MACHINE_SETS)] == [0, 0]
    assert await warnings(world) == []


async def test_a_restart_says_and_writes_nothing(world):
    for name in "ab":
        await world.add_set(name, 0)
    await add(world, "first", "a")
    await world.until_event("SuccessfulUpdate")
    before = await world.admin.get(MACHINE_AUTOSCALERS, "first")

    await world.restart()
    await add(world, "second", "b")

    async def said():
        subjects = [event["involvedObject"]["name"] for event in await world.admin.list(EVENTS)]
        return "second" in subjects and sorted(subjects)

    assert await world.until(said) == ["first", "second"]
    assert await world.admin.get(MACHINE_AUTOSCALERS, "first") == before


async def test_a_second_claimant_is_refused_harms_nothing_and_takes_over_in_turn(world):
    await world.add_set("workers", 0)
    await add(world, "first", "workers")
    await until_annotated(world, "workers", bounds(world, "first"))
    await add(world, "second", "workers", 1, 2)
    assert "first" in (await world.until_event("FailedSetOwner"))["message"]
    assert "finalizers" not in (await world.admin.get(MACHINE_AUTOSCALERS, "second"))["metadata"]

    await remove(world, "first")
    await until_annotated(world, "workers", bounds(world, "second", 1, 2))

    # Its claim is lost while nothing runs, so it must not take the new owner's bounds with it.
    await world.kill()
    await annotate(world, "workers", bounds(world, "someone-else"))
    await world.admin.delete(MACHINE_AUTOSCALERS, "second")
    world.start()
    await until_gone(world, "second")
    await until_annotated(world, "workers", bounds(world, "someone-else"))


async def test_a_claim_that_was_copied_or_whose_owner_is_gone_is_void(world):
    await add(world, "original", "elsewhere")
    for name, owner in (("copy", "original"), ("orphan", "deleted")):
        await world.add_set(name, 0)
        await annotate(world, name, bounds(world, owner, 8, 9))
        await add(world, name, name)
        await until_annotated(world, name, bounds(world, name))


async def test_a_wrong_target_is_told_and_wedges_nothing(world):
    await add(world, "scaler", "workers")
    assert "no MachineSet workers" in (await world.until_event("FailedGetTarget"))["message"]
    await world.add_set("workers", 0)
    await until_annotated(world, "workers", bounds(world, "scaler"))

    await edit(world, "scaler", scaleTargetRef={"kind": "Deployment", "apiVersion": None})
    assert "spec.scaleTargetRef.kind" in (await world.until_event("FailedValidation"))["message"]
    await edit(world, "scaler", maxReplicas=6, scaleTargetRef=target("workers"))
    await until_annotated(world, "workers", bounds(world, "scaler", 0, 6))

    await edit(world, "scaler", scaleTargetRef={"kind": "Deployment", "name": "../other"})
    await remove(world, "scaler")
    await until_annotated(world, "workers", UNBOUNDED)


async def test_what_would_keep_the_autoscaler_from_a_set_is_reported(world):
    await world.add_set("unsized", 0, {"instanceType": "m5.invalid"})
    await world.add_set("gpus", 0, {"instanceType": "g5g.16xlarge"})
    await world.add_set("labelled", 0)
    labelled = {"metadata": {"labels": {"cluster-api/accelerator": "t4g"}}}
    await edit_template(world, "labelled", labelled | {"providerSpec": {"value": {"instanceType": "g5g.16xlarge"}}})
    await world.add_set("by-hand", 0)
    await annotate(world, "by-hand", {MIN_SIZE: "1"})
    await until_annotated(world, "labelled", sized(64, 131072, 2))
    await until_annotated(world, "gpus", sized(64, 131072, 2))
    for name in ("labelled", "unsized", "gpus"):
        await add(world, f"of-{name}", name)

    expected = {
        ("FailedUpdate", "unsized"),
        ("CannotScaleFromZero", "of-unsized"),
        ("InvalidOrMissingGPUAcceleratorLabel", "gpus"),
        ("InvalidAutoscalerBounds", "by-hand"),
    }
    for reason, _ in expected:
        await world.until_event(reason)
    assert set(await warnings(world)) == expected


async def test_a_mark_that_no_lowering_follows_is_flagged(world):
    await world.add_set("workers", 2)
    await add(world, "scaler", "workers")
    marked, other = map(name_of, await world.until_fleet(["Provisioned"] * 2))
    began = world.clock.monotonic()
    await world.admin.patch(MACHINES, marked, {"metadata": {"annotations": {DELETE_ANNOTATIONS[0]: "some time"}}})

    async def flagged():
        return [event["message"] for event in await world.admin.list(EVENTS) if event["reason"] == "StaleDeleteMark"]

    [message] = await world.until(flagged, step=20)
    assert world.clock.monotonic() - began >= MARK_LIFETIME
    assert marked in message
    assert other not in message
