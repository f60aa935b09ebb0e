"""Adopts, creates and deletes the control plane's Machines, one step in a pass."""

import asyncio
import contextlib
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace

import msgspec
import structlog

from nodesmith.admission.review import Reviewer, context_of
from nodesmith.api.controlplane import (
    CONTROL_PLANE_SETS,
    FINALIZER,
    MACHINE_TYPE,
    MASTER_LABELS,
    NAME,
    ControlPlaneSet,
    ControlPlaneStatus,
)
from nodesmith.api.core import NODES, Infrastructure, Json, Node
from nodesmith.api.disruption import Cause
from nodesmith.api.machine import MACHINES, Machine
from nodesmith.controllers.controlplane import clusteroperator, objects
from nodesmith.controllers.controlplane.decisions import Create, Degraded, Delete, Wait
from nodesmith.controllers.controlplane.state import ControlPlaneState, survey
from nodesmith.controllers.controlplane.status import stamped, status_of
from nodesmith.controllers.disruption.controller import DisruptionController
from nodesmith.controllers.disruption.gate import Asker, Disruption
from nodesmith.controllers.state.cluster import ClusterState
from nodesmith.kube.errors import ApiError, NotFound
from nodesmith.kube.meta import Object, OwnerReference, Resource, merge_patch
from nodesmith.kube.queue import Outcome, Recheck, Retry, WorkQueue
from nodesmith.kube.store import Store
from nodesmith.plugin import installed_plugins
from nodesmith.specs.rules import ON_ARM

log = structlog.get_logger()

NAMESPACES = Resource("v1", "Namespace", "namespaces", Object)
GATHER_SECONDS = 0.5


class ControlPlaneController:
    def __init__(
        self,
        cluster: ClusterState,
        disruptions: DisruptionController,
        infrastructure: Store[Infrastructure],
        cluster_id: str,
    ) -> None:
        self._cluster = cluster
        self._disruptions = disruptions
        self._infrastructure = infrastructure
        self._cluster_id = cluster_id
        self._plugins = installed_plugins()
        self._sets = disruptions.control_plane_sets
        self._queue = WorkQueue("controlplane", self._reconcile, cluster.clock, workers=1, longest_retry=30)
        self._been_ready: set[str] = set()
        self._errors = Counter[str]()  # the last one, and how often it came in a row
        self._namespace_uid = ""

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._sets.run())
            await self._sets.synced.wait()
            self._sets.on_change(self._set_changed)
            self._cluster.machines.on_change(self._machine_changed)
            self._cluster.nodes.on_change(self._node_changed)
            self._infrastructure.on_change(lambda _old, _new: self._queue.add(NAME))
            await self._queue.run()

    def _set_changed(self, old: ControlPlaneSet | None, new: ControlPlaneSet | None) -> None:
        if (subject := new or old) and not (old and new and _inputs(old) == _inputs(new)):
            self._queue.add(subject.name)

    def _machine_changed(self, old: Machine | None, new: Machine | None) -> None:
        subject = self._sets.get(NAME)
        for labels in (machine.metadata.labels for machine in (old, new) if machine):
            if MASTER_LABELS.items() <= labels.items() or (subject and subject.spec.selector.matches(labels)):
                self._queue.add_after(NAME, GATHER_SECONDS)

    def _node_changed(self, old: Node | None, new: Node | None) -> None:
        if new and new.ready:
            self._been_ready.add(new.uid)
        elif old and not new:
            self._been_ready.discard(old.uid)
        if (node := new or old) and _standing(old) != _standing(new):
            if any(each and each.control_plane for each in (old, new)):
                self._queue.add_after(NAME, GATHER_SECONDS)
            for machine in self._cluster.machines_by_node[node.name]:
                self._machine_changed(None, machine)

    async def _reconcile(self, name: str) -> Outcome:
        subject = self._sets.get(name)
        on_openshift = name == NAME and self._infrastructure.get("cluster") is not None
        if not (subject or on_openshift):
            return None
        if on_openshift and (subject is None or objects.is_untouched(subject)):
            subject = await self._generate(subject)

        status, outcome = None, None
        if subject and subject.deleting:
            await self._let_go(subject)
        elif subject:
            status, outcome = await self._converge(subject)
        if on_openshift:
            await clusteroperator.mirror(self._cluster, status if subject and subject.active else None)
        return outcome

    async def _generate(self, subject: ControlPlaneSet | None) -> ControlPlaneSet | None:
        if (wanted := objects.generated(self._cluster.machines, self._reviewer())) is None:
            return subject

        def change(latest: ControlPlaneSet) -> Json | None:
            stored = msgspec.to_builtins(latest.spec.template.machine)
            patch = merge_patch(stored, wanted["spec"]["template"][MACHINE_TYPE])
            if not (patch and objects.is_untouched(latest)):
                return None
            return {"metadata": wanted["metadata"], "spec": {"template": {MACHINE_TYPE: patch}}}

        try:
            return await (self._sets.update(subject, change) if subject else self._sets.create(wanted))
        except ApiError as error:
            if error.status not in (403, 422):
                raise
            log.warning("the control plane's Machines make no valid ControlPlaneMachineSet", error=str(error))
            return subject

    async def _converge(self, subject: ControlPlaneSet) -> tuple[Json, Outcome]:
        cluster = self._cluster
        found = self._survey(subject, list(cluster.machines), list(cluster.nodes), cluster.node_of)
        status = await self._publish(subject, found)  # so the differences show before anything is done about them
        outcome = Recheck((found.changes_at - cluster.clock.now()).total_seconds() + 1) if found.changes_at else None
        try:
            subject = await self._sets.update(subject, _with_finalizer)
            if subject.active and not isinstance(found.step, Degraded):
                await self._adopt(subject, found)
                if not isinstance(found.step, Wait):
                    await self._act(subject, found)
                    outcome = Recheck(GATHER_SECONDS)
        except ApiError as error:
            self._errors = Counter({str(error): self._errors[str(error)] + 1})
            cluster.events.warning(CONTROL_PLANE_SETS, subject, "ReconcileError", str(error))
            return await self._publish(subject, found), Retry()
        if self._errors:
            self._errors.clear()
            outcome = Recheck(0)
        return status, outcome

    def _reviewer(self) -> Reviewer:
        context = context_of(self._infrastructure.get("cluster"), self._cluster_id)
        return Reviewer(self._plugins, replace(context, arm=ON_ARM))

    def _survey(
        self,
        subject: ControlPlaneSet,
        machines: Sequence[Machine],
        nodes: Sequence[Node],
        node_of: Callable[[Machine], Node | None],
    ) -> ControlPlaneState:
        def held(machine: Machine) -> str:
            hold = self._disruptions.hold_on(_request(machine, "it would be replaced"))
            return hold.message if hold else ""

        now = self._cluster.clock.now()
        return survey(subject, machines, nodes, node_of, self._reviewer(), now, self._been_ready, held)

    async def _publish(self, subject: ControlPlaneSet, found: ControlPlaneState) -> Json:
        cluster = self._cluster
        status = status_of(subject, found.seen, found.step, *next(iter(self._errors.items()), ("", 0)))
        if subject.active and isinstance(found.step, Degraded):
            cluster.events.warning(CONTROL_PLANE_SETS, subject, found.step.reason, found.step.why)

        def change(latest: ControlPlaneSet) -> Json | None:
            stored = [{"message": ""} | msgspec.to_builtins(each) for each in latest.status.conditions]
            wanted = status | {"conditions": stamped(stored, status["conditions"], cluster.clock.now())}
            return None if msgspec.convert(wanted, ControlPlaneStatus) == latest.status else {"status": wanted}

        await self._sets.update(subject, change, "status")
        return status

    async def _owners(self, subject: ControlPlaneSet) -> list[OwnerReference]:
        if not self._namespace_uid:
            self._namespace_uid = (await self._cluster.client.get(NAMESPACES, "", subject.namespace)).uid
        return objects.owners(subject, self._namespace_uid)

    async def _adopt(self, subject: ControlPlaneSet, found: ControlPlaneState) -> None:
        ours = await self._owners(subject)
        for index, machine in ((index, each) for index, group in found.machines.items() for each in group):

            def change(latest: Machine, index: int = index) -> Json | None:
                taken = latest.controller and latest.controller.kind != CONTROL_PLANE_SETS.kind
                return None if taken else objects.adoption(latest, index, ours)

            with contextlib.suppress(NotFound):
                await self._cluster.machines.update(machine, change)

    async def _act(self, subject: ControlPlaneSet, cached: ControlPlaneState) -> None:
        """The step is taken only if reading past every cache gives the same one."""
        cluster, step = self._cluster, cached.step
        machines = await cluster.client.list(MACHINES, cluster.namespace, labelSelector=str(subject.spec.selector))
        nodes: dict[str, Node] = {}
        for machine in machines:
            if known := cluster.node_of(machine):
                with contextlib.suppress(NotFound):
                    if (node := await cluster.client.get(NODES, "", known.name)).uid == known.uid:
                        nodes[machine.name] = node
        live = await self._sets.refresh(subject.name)
        if live is None or live.deleting or live.uid != subject.uid:
            return
        found = self._survey(live, machines, [], lambda machine: nodes.get(machine.name))
        if found.step != step:
            return
        if isinstance(step, Create):
            body = objects.new_machine(live, found, step.index, await self._owners(live))
            created = await cluster.machines.create(body)
            cluster.events.normal(CONTROL_PLANE_SETS, live, "Created", f"created {created.name}, as {step.why}")
            await cluster.machines.update(created, lambda _: objects.admission(created, found, step.index))
        elif isinstance(step, Delete):
            doomed = next(machine for machine in machines if machine.name == step.name)
            if await self._disruptions.delete(request := _request(doomed, step.why)) is None:
                cluster.events.normal(MACHINES, doomed, "Replaced", request.message)
                cluster.events.normal(CONTROL_PLANE_SETS, live, "Deleted", f"deleted {step.name}, as {step.why}")

    async def _let_go(self, subject: ControlPlaneSet) -> None:
        if FINALIZER not in subject.metadata.finalizers:
            return
        cluster = self._cluster
        for machine in await cluster.client.list(MACHINES, cluster.namespace) if subject.active else ():
            # The garbage collector may have taken the set's own reference off already.
            selected = subject.name == NAME and subject.spec.selector.matches(machine.metadata.labels)
            if selected or objects.is_owned(machine, subject):
                with contextlib.suppress(NotFound):
                    await cluster.machines.update(cluster.machines.absorb(machine), objects.release)
        await self._sets.update(subject, _without_finalizer)


def _request(machine: Machine, why: str) -> Disruption:
    return Disruption(machine, Cause.ROLLOUT, Asker(CONTROL_PLANE_SETS.kind, NAME), why)


def _inputs(subject: ControlPlaneSet) -> tuple[object, ...]:
    return subject.metadata.generation, subject.deleting, subject.metadata.finalizers


def _standing(node: Node | None) -> object:
    return node and (node.readiness, node.control_plane)


def _with_finalizer(subject: ControlPlaneSet) -> Json | None:
    held = subject.metadata.finalizers
    return None if FINALIZER in held or subject.deleting else {"metadata": {"finalizers": [*held, FINALIZER]}}


def _without_finalizer(subject: ControlPlaneSet) -> Json:
    return {"metadata": {"finalizers": [each for each in subject.metadata.finalizers if each != FINALIZER]}}
