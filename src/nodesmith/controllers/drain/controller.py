"""Cordons and evicts, one short pass at a time, and reports through the Machine's Drained condition."""

import asyncio
import contextlib
from collections.abc import Sequence

from nodesmith.api import keys
from nodesmith.api.conditions import DRAINED, Condition, met, unmet
from nodesmith.api.core import PODS, Json, Node, Pod
from nodesmith.api.machine import MACHINES, Machine, Phase
from nodesmith.api.machineset import MACHINE_SETS
from nodesmith.api.policy import DRAIN_OVERRIDDEN, MachinePolicy, Section
from nodesmith.controllers.cluster import Cluster
from nodesmith.controllers.drain import deadline, decisions
from nodesmith.controllers.machine.blockers import DRAIN_SKIPPED
from nodesmith.controllers.report import Report, describe_hooks
from nodesmith.kube.errors import ApiError, Conflict, NotFound
from nodesmith.kube.queue import Outcome, Recheck, Retry, WorkQueue

WORKERS = 32
POD_RECHECK = 2
TURN_RECHECK = 20


class DrainController:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._control_plane_turn = asyncio.Lock()
        self._first_pods: dict[str, set[str]] = {}  # by Machine UID: the UIDs of the pods that its drain began with
        self.queue = WorkQueue(
            "drain", self._reconcile, cluster.clock, workers=WORKERS, first_retry=5, longest_retry=20
        )
        cluster.machines.on_change(self._machine_changed)
        cluster.nodes.on_change(self._node_changed)

    def _node_changed(self, old: Node | None, new: Node | None) -> None:
        """A spot notice cannot wait out a backoff."""
        if old and new and old.status.conditions != new.status.conditions:
            for machine in filter(_needs_drain, self._cluster.machines_by_node[new.name]):
                self.queue.add(machine.name)

    def _machine_changed(self, old: Machine | None, new: Machine | None) -> None:
        if new is None and old is not None:
            self._first_pods.pop(old.uid, None)
        elif new is not None and _needs_drain(new) and (old is None or _inputs(old) != _inputs(new)):
            self.queue.add(new.name)

    async def _reconcile(self, name: str) -> Outcome:
        machine = self._cluster.machines.get(name)
        if machine is None or not _needs_drain(machine):
            return None
        node = self._cluster.node_of(machine)
        if node is None and machine.status.node_ref is None:
            return await self._skip(machine)
        # Hooks guard more than pods (etcd's quorum, for one), so the annotation does not bypass them.
        if hooks := machine.spec.lifecycle_hooks.pre_drain:
            message = f"waiting for the owners to remove these preDrain hooks: {describe_hooks(hooks)}"
            self._cluster.events.normal(MACHINES, machine, "DrainBlocked", message)
            await self._report(machine, unmet(DRAINED, "HookPresent", message))
            return None
        if node is not None and node.control_plane and not await self._take_turn(machine):
            return Recheck(TURN_RECHECK)
        if keys.EXCLUDE_DRAIN_ANNOTATION in machine.metadata.annotations:
            return await self._skip(machine)
        if node is not None:
            self._cluster.events.routine(MACHINES, machine, "DrainProceeds", "Node drain proceeds")
            try:
                condition = await self._drain(machine, node)
            except ApiError as error:
                condition = unmet(DRAINED, decisions.DRAIN_ERROR, f"cannot drain Node {node.name}: {error} (retrying)")
            if condition is not None:
                await self._report(machine, condition)
                if not condition.troubled:
                    return Recheck(POD_RECHECK)
                self._cluster.events.normal(MACHINES, machine, "DrainRequeued", condition.message)
                if decisions.seconds_left(node, self._cluster.clock.now()) is not None:
                    return Recheck(POD_RECHECK)
                left = self._until_deadline(self._cluster.machines.get(name) or machine, node)
                return Retry() if left is None else Recheck(min(max(left, POD_RECHECK), TURN_RECHECK))
            self._cluster.events.routine(MACHINES, machine, "Deleted", f'Node "{node.name}" drained')
        self._cluster.events.routine(MACHINES, machine, "DrainSucceeded", "Node drain succeeded")
        await self._report(machine, met(DRAINED, "Drain finished successfully"))
        return None

    async def _skip(self, machine: Machine) -> Outcome:
        self._cluster.events.routine(MACHINES, machine, "DrainSkipped", DRAIN_SKIPPED)
        await self._report(machine, met(DRAINED, DRAIN_SKIPPED))
        return None

    async def _take_turn(self, machine: Machine) -> bool:
        cluster = self._cluster
        async with self._control_plane_turn:
            leaving = (
                m for m in cluster.machines if m.deleting and (node := cluster.node_of(m)) and node.control_plane
            )
            if other := decisions.ahead_of(machine, leaving):
                message = f"control-plane Machines leave one at a time, and {other.name} is not gone yet"
                await self._report(machine, unmet(DRAINED, "AwaitingTurn", message))
            elif not decisions.has_begun(machine):
                await self._report(machine, decisions.DRAINING)
            return other is None

    async def _drain(self, machine: Machine, node: Node) -> Condition | None:
        """One pass. None once the Node is empty."""
        cluster = self._cluster
        policy = cluster.policy_for(machine, Section.DRAIN)
        if deadline.limit_of(policy, node):
            machine = await cluster.machines.update(machine, lambda new: deadline.start_patch(new, cluster.clock.now()))
        await cluster.nodes.update(node, _cordon)
        pods = decisions.pods_to_move(await cluster.client.list(PODS, fieldSelector=f"spec.nodeName={node.name}"), node)
        left = decisions.seconds_left(node, cluster.clock.now())
        running = [pod for pod in pods if not pod.deleting]
        answers = await asyncio.gather(*(self._move(machine, pod, node, left) for pod in running))
        refusals = [answer for answer in answers if answer]
        if left is not None and left <= 0:
            return None
        # A pod that tolerates the cordon can come back for ever, so latecomers are evicted but not awaited.
        first = self._first_pods.setdefault(machine.uid, {pod.uid for pod in pods})
        awaited = [pod for pod in pods if pod.uid in first]
        if not (awaited or refusals):
            return None
        if policy and (until := self._until_deadline(machine, node)) is not None and until <= 0:
            refused = [(pod, answer) for pod, answer in zip(running, answers, strict=True) if answer]
            return await self._override(machine, policy, refused, [pod for pod in awaited if pod.deleting])
        return decisions.progress(machine, awaited, refusals, cluster.clock.now())

    def _until_deadline(self, machine: Machine, node: Node) -> float | None:
        limit = deadline.limit_of(self._cluster.policy_for(machine, Section.DRAIN), node)
        began = deadline.started(machine)
        return (began + limit - self._cluster.clock.now()).total_seconds() if limit and began else None

    async def _override(
        self, machine: Machine, policy: MachinePolicy, refused: Sequence[tuple[Pod, str]], stopping: Sequence[Pod]
    ) -> Condition | None:
        """Record what is overridden, and only then do it. None once the pods have had their last grace."""
        cluster = self._cluster
        if (override := machine.condition(DRAIN_OVERRIDDEN)) is None and (refused or stopping):
            noted = deadline.overridden(policy, [why for _, why in refused], stopping)
            await self._report(machine, noted)
            cluster.events.warning(MACHINES, machine, DRAIN_OVERRIDDEN, noted.message)
            if machine_set := cluster.set_of(machine):  # which outlives the Machine
                message = f"Machine {machine.name}: {noted.message}"
                cluster.events.warning(MACHINE_SETS, machine_set, DRAIN_OVERRIDDEN, message)
        if override and deadline.is_over(override, cluster.clock.now()):
            return None
        for pod, _ in refused:
            grace = max(min(pod.spec.termination_grace_period_seconds, deadline.LAST_GRACE), 1)
            options = {"preconditions": {"uid": pod.uid}, "gracePeriodSeconds": grace}
            with contextlib.suppress(NotFound, Conflict):
                await cluster.client.request("DELETE", PODS.path(pod.namespace, pod.name), options)
        return decisions.DRAINING

    async def _move(self, machine: Machine, pod: Pod, node: Node, left: float | None) -> str | None:
        """Returns why not, if it was refused."""
        options = {"preconditions": {"uid": pod.uid}, "gracePeriodSeconds": decisions.grace_period(pod, node, left)}
        refusal = await self._evict(pod, options)
        if refusal is None or left is None or left > decisions.LAST_CALL:
            return refusal
        with contextlib.suppress(NotFound, Conflict):
            await self._cluster.client.request("DELETE", PODS.path(pod.namespace, pod.name), options)
        message = f"{refusal}, and was deleted all the same: the cloud is ending the instance"
        self._cluster.events.warning(MACHINES, machine, "DrainOverridden", message)
        return None

    async def _evict(self, pod: Pod, options: Json) -> str | None:
        metadata = {"name": pod.name, "namespace": pod.namespace}
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": metadata, "deleteOptions": options}
        try:
            await self._cluster.client.request("POST", PODS.path(pod.namespace, pod.name, "eviction"), eviction)
        except NotFound:
            pass
        except ApiError as error:
            # A conflict over the UID means that a namesake replaced the pod.
            if not (isinstance(error, Conflict) and "UID in precondition" in str(error)):
                return decisions.refusal(pod, error)
        return None

    async def _report(self, machine: Machine, condition: Condition) -> None:
        await self._cluster.report(machine, Report(conditions=(condition,)))


def _needs_drain(machine: Machine) -> bool:
    drained = machine.condition(DRAINED)
    return machine.deleting and machine.status.phase == Phase.DELETING and (drained is None or drained.status != "True")


def _inputs(machine: Machine) -> tuple[object, ...]:
    excluded = keys.EXCLUDE_DRAIN_ANNOTATION in machine.metadata.annotations
    return _needs_drain(machine), machine.spec.lifecycle_hooks.pre_drain, excluded


def _cordon(node: Node) -> Json | None:
    return None if node.spec.unschedulable else {"spec": {"unschedulable": True}}
