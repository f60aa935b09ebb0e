"""Making a plan."""

import asyncio
import contextlib
from collections.abc import Sequence

from nodesmith.api.keys import EXCLUDE_DRAIN_ANNOTATION
from nodesmith.api.machine import MACHINES
from nodesmith.api.machineset import MACHINE_SETS
from nodesmith.api.manifests import Manifest
from nodesmith.check.inputs import Inputs
from nodesmith.clock import Clock
from nodesmith.controllers.orphans.rules import OrphanRules
from nodesmith.errors import UserError
from nodesmith.insight.clouds import open_clouds
from nodesmith.insight.evictions import evictions_on
from nodesmith.insight.leadership import read_leadership
from nodesmith.insight.orphans import list_orphans
from nodesmith.insight.plan.instances import Instances
from nodesmith.insight.plan.journal import Action, Change
from nodesmith.insight.plan.origin import Origin
from nodesmith.insight.plan.rehearsal import rehearse
from nodesmith.insight.plan.report import Plan
from nodesmith.insight.reader import Reader, reading
from nodesmith.kube.meta import Object, ObjectMeta
from nodesmith.terminal import Target


async def make_plan(target: Target, manifests: Sequence[Manifest], clock: Clock, *, ask_cloud: bool = True) -> Plan:
    async with reading(target, clock) as reader, contextlib.AsyncExitStack() as stack:
        with reader.required(MACHINE_SETS):
            await reader.client.request("GET", MACHINE_SETS.path(target.namespace), query={"limit": "1"})
        with reader.required(MACHINES):
            machines = await reader.readable(MACHINES, target.namespace)
        if not (machines or manifests):
            await reader.note_other_namespace()
        if halt := (await read_leadership(reader)).halt:
            reader.note(f"none of this happens yet, as {halt.message}")
        instances = None
        if ask_cloud:
            inputs = Inputs(manifests, target.namespace)
            instances = Instances(reader, await stack.enter_async_context(open_clouds(reader, machines, inputs)))
        outcome = await asyncio.to_thread(rehearse, Origin(reader), instances, manifests, clock.now())

        drains = [
            (change, outcome.nodes[machine.uid])
            for change in outcome.changes
            if (machine := change.drained) and machine.uid in outcome.nodes
            if EXCLUDE_DRAIN_ANNOTATION not in machine.metadata.annotations
        ]
        for (change, _), found in zip(drains, await evictions_on(reader, [node for _, node in drains]), strict=True):
            change.evictions, change.deadline = found, outcome.deadlines[change.subject.uid]
        if ask_cloud and outcome.permits.cap:
            outcome.changes.extend(await _orphans(reader, outcome.permits))
        outcome.changes.sort(key=lambda change: (change.step, list(Action).index(change.action), change.owner))
        return Plan(outcome.changes, outcome.held, reader.notes)


async def _orphans(reader: Reader, permits: OrphanRules) -> list[Change]:
    try:
        listing = await list_orphans(reader, "", permits)
    except UserError as error:
        reader.note(f"the deletion of orphans is left out, so see `nodesmith orphans`: {error}")
        return []
    for problem in listing.scan.problems:
        reader.note(f"the scan for orphans is incomplete: {problem}")
    return [
        Change(
            1, Action.DELETE, Object(ObjectMeta(name=each.resource.id)), each.resource.kind, [listing.explanation(each)]
        )
        for each in listing.findings
        if listing.action(each) == "Delete"
    ]
