"""The marks against pruning. tests/deploy/test_gitops.py has the tools themselves."""

import asyncio
import json

import msgspec
import pytest

from nodesmith.api.gitops import ARGO_CD_KEEP, ARGO_CD_OPTIONS, FLUX_KEEP, HELM_KEEP, PRUNE_GUARD_ANNOTATION
from nodesmith.api.keys import LAST_APPLIED_ANNOTATION, MACHINE_SET_LABEL
from nodesmith.api.machine import MACHINES
from nodesmith.api.machineset import MACHINE_SETS
from nodesmith.controllers.gitops.decisions import exposure, guard_patch
from nodesmith.kube.client import HttpClient
from nodesmith.kube.meta import Object
from tests.support.cluster import name_of, patched

ARGO_CD = {"argocd.argoproj.io/tracking-id": "fleet:machine.openshift.io/MachineSet:a/b"}
FLUX = {"kustomize.toolkit.fluxcd.io/name": "fleet"}


def guarded(*keeps):
    return dict(keeps) | {PRUNE_GUARD_ANNOTATION: " ".join(key for key, _ in keeps)}


def target(labels, annotations):
    return msgspec.convert({"metadata": {"labels": labels, "annotations": annotations}}, Object)


CASES = {
    "untracked": ({}, {}, True, {}),
    "Argo CD's": ({}, ARGO_CD, True, ARGO_CD | guarded(ARGO_CD_KEEP)),
    "Flux's": (FLUX, {}, True, guarded(FLUX_KEEP)),
    "a HelmRelease's": ({"helm.toolkit.fluxcd.io/name": "a"}, {}, True, guarded(HELM_KEEP)),
    "emptied": (FLUX, guarded(FLUX_KEEP), False, {}),
    "moved to another tool": ({}, ARGO_CD | guarded(FLUX_KEEP), True, ARGO_CD | guarded(ARGO_CD_KEEP)),
    "a mark from git stays": (FLUX, dict([FLUX_KEEP]), False, dict([FLUX_KEEP])),
    "git asks for pruning": (FLUX, guarded(FLUX_KEEP) | {FLUX_KEEP[0]: "enabled"}, True, {FLUX_KEEP[0]: "enabled"}),
    "the note names what is not ours": ({}, {PRUNE_GUARD_ANNOTATION: "a b", "a": "1"}, True, {"a": "1"}),
}


@pytest.mark.parametrize(("labels", "before", "precious", "after"), CASES.values(), ids=list(CASES))
def test_the_marks_settle_in_one_write(labels, before, precious, after):
    patch = guard_patch(target(labels, before), precious=precious)
    assert patched(before, patch["metadata"]["annotations"] if patch else {}) == after
    assert guard_patch(target(labels, after), precious=precious) is None


@pytest.mark.parametrize(
    ("options", "advice"),
    [
        ("Validate=false", "add Prune=false,Delete=false"),
        ("Prune=confirm", "add Delete=false"),
        ("Prune=true, Delete=true", None),
        (ARGO_CD_KEEP[1], None),
    ],
)
def test_sync_options_that_displace_the_mark_are_warned_of(options, advice):
    warning = exposure(target({}, ARGO_CD | {ARGO_CD_OPTIONS: options}))
    assert advice in warning if advice else warning is None


async def test_machines_that_inherit_a_tracking_label_are_marked_and_an_emptied_set_is_freed(world):
    def is_marked(body):
        return FLUX_KEEP in body["metadata"].get("annotations", {}).items()

    await world.add_set("workers", 1, template={"metadata": {"labels": FLUX}})
    [machine] = await world.until_fleet(["Provisioned"])
    await world.until_object(MACHINES, name_of(machine), is_marked)
    own_options = ARGO_CD | {ARGO_CD_OPTIONS: "Validate=false"}
    await world.admin.patch(MACHINE_SETS, "workers", {"metadata": {"labels": FLUX, "annotations": own_options}})
    await world.until_object(MACHINE_SETS, "workers", is_marked)
    await world.until_event("Prunable")
    await world.scale("workers", 0)
    await world.until_object(MACHINE_SETS, "workers", lambda body: not is_marked(body))
    await world.until_fleet([])


async def test_a_set_keeps_its_machines_when_an_apply_drops_replicas_and_no_webhook_answers(world):
    model = await world.add_set("model", 0)

    async def apply(name, replicas, labels=FLUX):
        own = {"selector": {"matchLabels": {MACHINE_SET_LABEL: name}}, "replicas": replicas}
        spec = patched(model["spec"], own | {"template": {"metadata": {"labels": {MACHINE_SET_LABEL: name}}}})
        body = {"metadata": {"name": name, "labels": labels}, "spec": spec}
        if not name.startswith("client"):
            return await world.admin.client.apply(MACHINE_SETS, world.admin.namespace, body)
        body["metadata"]["annotations"] = {LAST_APPLIED_ANNOTATION: json.dumps({"spec": spec})}
        if await world.admin.get(MACHINE_SETS, name):
            return await world.admin.patch(MACHINE_SETS, name, body | {"spec": {"replicas": replicas}})
        return await world.admin.create(MACHINE_SETS, body)

    async def until_sizes(wanted):
        for name, size in wanted.items():

            def has_settled(body, size=size):
                status = body.get("status", {})
                seen = status.get("observedGeneration") == body["metadata"]["generation"]
                return seen and status.get("replicas") == body["spec"]["replicas"] == size

            await world.until_object(MACHINE_SETS, name, has_settled)

    sizes = {"client": 2, "server": 2, "client-one": 1, "server-one": 1, "client-scaled": 1, "untracked": 1}
    for name in sizes:
        await apply(name, 2, labels={} if name == "untracked" else FLUX)
    await until_sizes(dict.fromkeys(sizes, 2))
    before = set(map(name_of, await world.admin.list(MACHINES)))

    await world.kill()
    for name in sizes:
        await apply(name, 1 if name.endswith("one") else None, labels={} if name == "untracked" else FLUX)
    for size in (2, 1):
        await world.scale("client-scaled", size)
    world.start()

    await until_sizes(sizes)
    assert set(map(name_of, await world.admin.list(MACHINES))) <= before
    await world.until_event("ReplicasKept")


def has_settled(body):
    status = body.get("status", {})
    seen = status.get("observedGeneration") == body["metadata"]["generation"]
    return seen and status.get("replicas") == body["spec"]["replicas"]


@pytest.mark.parametrize("applied_at_two", [False, True], ids=["never named", "dropped while the webhook answered"])
async def test_a_scale_to_one_stands_although_an_apply_left_replicas_with_no_manager(world, applied_at_two):
    def managers(body):
        return [
            each for each in body["metadata"]["managedFields"] if "f:replicas" in each["fieldsV1"].get("f:spec", ())
        ]

    model, labels = await world.add_set("model", 0), {MACHINE_SET_LABEL: "workers"}
    own = {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}}}
    spec = patched(model["spec"], own | {"replicas": 2 if applied_at_two else None})
    body = {"metadata": {"name": "workers", "labels": FLUX}, "spec": spec}
    await world.admin.client.apply(MACHINE_SETS, world.admin.namespace, body)
    await world.scale("workers", 2)
    stored = await world.until_object(MACHINE_SETS, "workers", has_settled)
    if applied_at_two:  # the webhook leaves the size as it was, and the field with no manager
        others = [each for each in stored["metadata"]["managedFields"] if each not in managers(stored)]
        await world.admin.patch(MACHINE_SETS, "workers", {"metadata": {"managedFields": others}})
    await world.until_object(MACHINE_SETS, "workers", managers)

    await world.scale("workers", 1)
    stored = await world.until_object(MACHINE_SETS, "workers", has_settled)
    assert stored["spec"]["replicas"] == 1


@pytest.mark.parametrize("overtaken", ["GET", "PATCH"])
async def test_a_scale_to_one_stands_although_it_overtakes_the_new_manager(world, monkeypatch, overtaken):
    await world.kill()
    model, labels = await world.add_set("model", 0), {MACHINE_SET_LABEL: "workers"}
    own = {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}}, "replicas": None}
    marked = {"name": "workers", "labels": FLUX, "annotations": dict([FLUX_KEEP])}
    body = {"metadata": marked, "spec": patched(model["spec"], own)}
    await world.admin.client.apply(MACHINE_SETS, world.admin.namespace, body)
    await world.scale("workers", 3)
    request, watch, scaled, may_hear = HttpClient.request, HttpClient.watch, [], asyncio.Event()

    async def overtaking(client, method, path, *arguments, **options):
        if client is not world.admin.client and method == overtaken and path.endswith("/workers") and not scaled:
            scaled.append(await world.scale("workers", 1))
        if path.endswith("/workers/status"):
            may_hear.set()
        return await request(client, method, path, *arguments, **options)

    async def lagging(client, resource, *arguments):
        if resource is MACHINE_SETS:
            await may_hear.wait()
        async for event in watch(client, resource, *arguments):
            yield event

    monkeypatch.setattr(HttpClient, "request", overtaking)
    monkeypatch.setattr(HttpClient, "watch", lagging)
    world.start()
    await world.until(lambda: scaled)
    assert (await world.until_object(MACHINE_SETS, "workers", has_settled))["spec"]["replicas"] == 1
