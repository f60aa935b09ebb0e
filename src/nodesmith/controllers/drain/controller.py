"""Cordons and evicts, one short pass at a time, and reports through the Machine's Drained condition."""

import asyncio
import contextlib
from collections.abc import Sequence

from nodesmith.api import etcd, keys
from nodesmith.api.conditions import DRAINED, SETTLED, Condition, Severity, met, unmet
from nodesmith.api.controlplane import MEMBER_REMOVED_ANNOTATION
from nodesmith.api.core import PODS, Json, Node, Pod
from nodesmith.api.drain import DRAIN_KEY, DrainRecord, DrainStage, stored_drain
from nodesmith.api.machine import MACHINES, Machine, Phase
from nodesmith.api.machineset import MACHINE_SETS
from nodesmith.api.policy import DRAIN_OVERRIDDEN, MachinePolicy, Section
from nodesmith.api.reasons import DrainEvent, DrainReason, MachineEvent, MachineReason
from nodesmith.cloud.provider import TERMINATING
from nodesmith.controllers.drain import deadline, decisions
from nodesmith.controllers.drain.members import MemberGuard
from nodesmith.controllers.state import blockers
from nodesmith.controllers.state.cluster import ClusterState, own_provider_id
from nodesmith.controllers.state.report import Report, describe_hooks
from nodesmith.kube.errors import ApiError, Conflict, NotFound
from nodesmith.kube.queue import Outcome, Recheck, Retry, WorkQueue, updated

WORKERS = 32
CURRENT_LISTS_AT_ONCE = 8  # where they are slow, more would take all of the client's connections
POD_RECHECK = 2
TURN_RECHECK = 20
MEMBER_RECHECK = 10
FINISHED = met(DRAINED, "Drain finished successfully")
TERMINATION_BEGINS = unmet(SETTLED, TERMINATING.reason, TERMINATING.message, Severity.INFO)
NO_NODE = DrainRecord("", DrainStage.DONE)


class DrainController:
    """Empties the Node of each deleted Machine. The Machine controller terminates the instance afterwards.

    A drain waits for preDrain hooks and for a master's turn to leave etcd, and masters go one at a time.
    """

    def __init__(self, cluster: ClusterState) -> None:
        self._cluster = cluster
        self._control_plane_turn = asyncio.Lock()
        self._current_lists = asyncio.Semaphore(CURRENT_LISTS_AT_ONCE)
        self._members = MemberGuard(cluster)
        self.queue = WorkQueue(
            "drain", self._reconcile, cluster.clock, workers=WORKERS, first_retry=5, longest_retry=20
        )
        self.queue.watch(cluster.machines, when=updated(_inputs, only=_is_leaving))
        # A spot notice cannot wait out a backoff, and a Node that joins late needs a drain of its own.
        self.queue.watch(cluster.nodes, keys=self._leaving_machines_of, when=_node_matters)

    def _leaving_machines_of(self, node: Node) -> list[str]:
        linked = self._cluster.machines_by_node[node.name]
        matching = self._cluster.machines_by_provider_id[node.spec.provider_id]
        return [machine.name for machine in (*linked, *matching) if _is_leaving(machine)]

    async def _reconcile(self, name: str) -> Outcome:
        machine = self._cluster.machines.get(name)
        if machine is None or not _is_leaving(machine):
            return None
        if (node := self._cluster.node_of(machine)) is None:
            return await self._without_node(machine)
        if finished := blockers.finished_drain(machine, node):
            if blockers.is_held_after_drain(machine):
                # Pods are left alone meanwhile: the hook's owner may be running one here.
                await self._report(machine, record=DrainRecord(node.uid, DrainStage.HELD))
                return None
            if finished.stage is DrainStage.DONE:
                return None
            if blockers.termination_blocker(machine, node, self._cluster.clock.now()) != blockers.UNDRAINED:
                return Recheck(POD_RECHECK)
        return await self._advance(machine, node)

    async def _without_node(self, machine: Machine) -> Outcome:
        if await self._awaits_choice_of_node(machine, None) or blockers.finished_drain(machine, None):
            return None
        had_node = machine.status.node_ref is not None
        if had_node and await self._awaits_hooks(machine):
            return None
        if await self._awaits_etcd(machine):
            return Recheck(MEMBER_RECHECK)
        if had_node and keys.EXCLUDE_DRAIN_ANNOTATION not in machine.metadata.annotations:
            await self._finish(machine, NO_NODE)
        else:
            await self._skip(machine, None)
        return None

    async def _advance(self, machine: Machine, node: Node) -> Outcome:
        """Check what the drain must wait for, and then skip it or make one pass."""
        if await self._awaits_hooks(machine) or await self._awaits_choice_of_node(machine, node):
            return None
        if await self._awaits_etcd(machine):
            return Recheck(MEMBER_RECHECK)
        # The keeper of etcd has an order of its own, in which a dead master overtakes one that is half drained.
        is_ordered = machine.condition(etcd.ETCD_MEMBER) is not None
        takes_turns = node.control_plane and not (is_ordered or blockers.instance_is_gone(machine, node))
        if takes_turns and not await self._take_turn(machine, node):
            return Recheck(TURN_RECHECK)
        if keys.EXCLUDE_DRAIN_ANNOTATION in machine.metadata.annotations:
            await self._skip(machine, node)
            return None
        return await self._proceed(machine, node)

    async def _proceed(self, machine: Machine, node: Node) -> Outcome:
        """Make one pass, report how it went, and say when to make the next."""
        cluster = self._cluster
        record = decisions.record_to_resume(machine, node)
        if record != stored_drain(machine):  # the first pass
            cluster.events.routine(MACHINES, machine, DrainEvent.DRAIN_PROCEEDS, "Node drain proceeds")
        try:
            condition, record = await self._drain(machine, node, record)
        except ApiError as error:
            condition = unmet(DRAINED, DrainReason.DRAIN_ERROR, f"cannot drain Node {node.name}: {error} (retrying)")
        if condition is None:
            cluster.events.routine(MACHINES, machine, DrainEvent.DELETED, f'Node "{node.name}" drained')
            record = decisions.record_when_empty(record, machine, node)
            is_last_step = record.stage is DrainStage.DONE and not node.status.volumes_attached
            await self._finish(machine, record, *([TERMINATION_BEGINS] if is_last_step else []))
            return None
        await self._report(machine, condition, record)
        if not condition.troubled:
            return Recheck(POD_RECHECK)
        cluster.events.normal(MACHINES, machine, DrainEvent.DRAIN_REQUEUED, condition.message)
        if decisions.seconds_left(node, cluster.clock.now()) is not None:
            return Recheck(POD_RECHECK)
        left = self._until_deadline(cluster.machines.get(machine.name) or machine, node)
        return Retry() if left is None else Recheck(min(max(left, POD_RECHECK), TURN_RECHECK))

    async def _awaits_choice_of_node(self, machine: Machine, linked: Node | None) -> bool:
        cluster, provider_id = self._cluster, own_provider_id(machine)
        if len(cluster.machines_by_provider_id[provider_id]) != 1:
            return False
        if unclear := decisions.ambiguity(machine, linked, cluster.nodes_by_provider_id[provider_id]):
            await self._report(machine, unclear)
        return unclear is not None

    async def _awaits_hooks(self, machine: Machine) -> bool:
        """Say whether preDrain hooks hold the Machine, and report it if so.

        Hooks guard more than pods (etcd's quorum, for one), so no annotation and no lost instance bypasses them.
        """
        hooks = tuple(hook for hook in machine.spec.lifecycle_hooks.pre_drain if hook != etcd.OUR_HOOK)
        if hooks:
            message = f"waiting for the owners to remove these preDrain hooks: {describe_hooks(hooks)}"
            self._cluster.events.normal(MACHINES, machine, DrainEvent.DRAIN_BLOCKED, message)
            await self._report(machine, unmet(DRAINED, MachineReason.HOOK_PRESENT, message))
        return bool(hooks)

    async def _awaits_etcd(self, machine: Machine) -> bool:
        if hold := await self._members.hold_on(machine):
            self._cluster.events.normal(MACHINES, machine, DrainEvent.DRAIN_BLOCKED, hold.message)
            await self._report(machine, hold)
        return hold is not None

    async def _finish(self, machine: Machine, record: DrainRecord, *also: Condition) -> None:
        self._cluster.events.routine(MACHINES, machine, DrainEvent.DRAIN_SUCCEEDED, "Node drain succeeded")
        await self._cluster.report(machine, Report(conditions=(FINISHED, *also), provider_status={DRAIN_KEY: record}))

    async def _skip(self, machine: Machine, node: Node | None) -> None:
        if node is None:
            record = NO_NODE
        elif blockers.is_held_after_drain(machine):
            record = DrainRecord(node.uid, DrainStage.HELD)  # its pods serve until the hooks go
        else:
            record = DrainRecord(node.uid, DrainStage.DONE)
            try:
                await self._withdraw(node, cordon=False, leave_balancers=True)
            except ApiError as error:
                # The annotation is the way out of any stuck drain, so a refusal must not hold the Machine.
                if error.may_have_acted:
                    raise
                message = f"cannot take Node {node.name} out of load balancers: {error}"
                self._cluster.events.warning(MACHINES, machine, MachineEvent.FAILED_UPDATE, message)
        self._cluster.events.routine(MACHINES, machine, DrainEvent.DRAIN_SKIPPED, blockers.DRAIN_SKIPPED)
        await self._report(machine, met(DRAINED, blockers.DRAIN_SKIPPED), record)

    async def _take_turn(self, machine: Machine, node: Node) -> bool:
        """Say whether this master may be drained now. If so, report that it has begun, which holds the others."""
        cluster = self._cluster
        if decisions.has_turn(machine, node):
            return True
        async with self._control_plane_turn:
            leaving = filter(self._is_deleted_master, cluster.machines)
            if other := decisions.ahead_of(machine, leaving):
                message = f"control-plane Machines leave one at a time, and {other.name} is not gone yet"
                await self._report(machine, unmet(DRAINED, DrainReason.AWAITING_TURN, message))
            else:
                await self._report(machine, decisions.DRAINING)
            return other is None

    def _is_deleted_master(self, machine: Machine) -> bool:
        node = self._cluster.node_of(machine) if machine.deleting else None
        return node is not None and node.control_plane

    async def _drain(self, machine: Machine, node: Node, record: DrainRecord) -> tuple[Condition | None, DrainRecord]:
        """Make one pass. The condition is None once nothing is left to wait for."""
        cluster = self._cluster
        policy = cluster.policy_for(machine, Section.DRAIN)
        if deadline.limit_of(policy, node):
            machine = await cluster.machines.update(machine, lambda new: deadline.start_patch(new, cluster.clock.now()))
        too_late = decisions.is_too_late(machine, node, cluster.clock.now())
        overdue = (until := self._until_deadline(machine, node)) is not None and until <= 0
        pods = await self._pods_on(node, cached=True)
        if not node.spec.unschedulable:
            await self._withdraw(node, cordon=True, leave_balancers=not pods)  # an empty Node takes one write for both
        # That list may lack a pod, so a pass that could end the drain, or a round of it, needs a current one.
        if too_late or overdue or not decisions.keeps_waiting(record, pods):
            pods = await self._pods_on(node, cached=False)
        left = decisions.seconds_left(node, cluster.clock.now())
        running = [pod for pod in pods if not pod.deleting]
        answers = await asyncio.gather(*(self._move(machine, pod, node, left) for pod in running))
        refused = [(pod, answer) for pod, answer in zip(running, answers, strict=True) if answer and not pod.finished]
        record = decisions.with_awaited(record, pods)
        awaited = [pod for pod in pods if pod.uid in record.awaited and not pod.finished]

        if too_late or not (awaited or refused):
            condition = None
        elif policy and overdue:
            condition = await self._override(machine, policy, refused, [pod for pod in awaited if pod.deleting])
        else:
            condition = decisions.progress(machine, awaited, [why for _, why in refused], cluster.clock.now())
        # A pod that a budget keeps here may get its traffic through this Node alone (externalTrafficPolicy: Local).
        if condition is None or not refused:
            await self._withdraw(node, cordon=True, leave_balancers=True)
        return condition, record

    async def _pods_on(self, node: Node, *, cached: bool) -> list[Pod]:
        """List the pods that the drain moves.

        The API server's cache has an index by Node, but may lag. For a current list, a server reads all the cluster's
        pods from etcd, unless it is Kubernetes 1.31 or later on a recent etcd.
        """
        client, on_node = self._cluster.client, f"spec.nodeName={node.name}"
        if cached:
            pods = await client.list(PODS, fieldSelector=on_node, resourceVersion="0")
        else:
            async with self._current_lists:
                pods = await client.list(PODS, fieldSelector=on_node)
        return decisions.pods_to_move(pods, node)

    async def _withdraw(self, node: Node, *, cordon: bool, leave_balancers: bool) -> None:
        await self._cluster.nodes.update(
            node, lambda latest: decisions.node_patch(latest, cordon=cordon, leave_balancers=leave_balancers)
        )

    def _until_deadline(self, machine: Machine, node: Node) -> float | None:
        limit = deadline.limit_of(self._cluster.policy_for(machine, Section.DRAIN), node)
        began = deadline.started(machine)
        return (began + limit - self._cluster.clock.now()).total_seconds() if limit and began else None

    async def _override(
        self, machine: Machine, policy: MachinePolicy, refused: Sequence[tuple[Pod, str]], stopping: Sequence[Pod]
    ) -> Condition | None:
        """Record which pods outstay the policy's deadline, and only then delete them.

        Return None once the pods have had their last grace.
        """
        cluster = self._cluster
        if (override := machine.condition(DRAIN_OVERRIDDEN)) is None and (refused or stopping):
            noted = deadline.overridden(policy, [why for _, why in refused], stopping)
            await self._report(machine, noted)
            cluster.events.warning(MACHINES, machine, DrainEvent.DRAIN_OVERRIDDEN, noted.message)
            if machine_set := cluster.set_of(machine):  # which outlives the Machine
                message = f"Machine {machine.name}: {noted.message}"
                cluster.events.warning(MACHINE_SETS, machine_set, DrainEvent.DRAIN_OVERRIDDEN, message)
        if override and deadline.is_over(override, cluster.clock.now()):
            return None
        for pod, _ in refused:
            grace = max(min(pod.spec.termination_grace_period_seconds, deadline.LAST_GRACE), 1)
            options = {"preconditions": {"uid": pod.uid}, "gracePeriodSeconds": grace}
            with contextlib.suppress(NotFound, Conflict):
                await cluster.client.request("DELETE", PODS.path(pod.namespace, pod.name), options)
        return decisions.DRAINING

    async def _move(self, machine: Machine, pod: Pod, node: Node, left: float | None) -> str | None:
        """Evict the pod, and return why not if that was refused. Just before a spot instance ends, delete it."""
        options = {"preconditions": {"uid": pod.uid}, "gracePeriodSeconds": decisions.grace_period(pod, node, left)}
        refusal = await self._evict(pod, options)
        if refusal is None or left is None or left > decisions.LAST_CALL:
            return refusal
        with contextlib.suppress(NotFound, Conflict):
            await self._cluster.client.request("DELETE", PODS.path(pod.namespace, pod.name), options)
        message = f"{refusal}, and was deleted anyway, because the cloud is reclaiming the instance"
        self._cluster.events.warning(MACHINES, machine, DrainEvent.DRAIN_OVERRIDDEN, message)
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

    async def _report(
        self, machine: Machine, condition: Condition | None = None, record: DrainRecord | None = None
    ) -> None:
        stored = {DRAIN_KEY: record} if record else {}
        await self._cluster.report(
            machine, Report(conditions=(condition,) if condition else (), provider_status=stored)
        )


def _is_leaving(machine: Machine) -> bool:
    return machine.deleting and machine.status.phase == Phase.DELETING


def _inputs(machine: Machine) -> tuple[object, ...]:
    drained, record = machine.condition(DRAINED), machine.record()
    return (
        _is_leaving(machine),
        drained is not None and drained.status == "True",
        machine.spec.lifecycle_hooks,
        machine.spec.provider_id,
        machine.status.node_ref,
        keys.EXCLUDE_DRAIN_ANNOTATION in machine.metadata.annotations,
        MEMBER_REMOVED_ANNOTATION in machine.metadata.annotations,
        record and record.existence,
        machine.condition(etcd.ETCD_MEMBER),
    )


def _node_matters(old: Node | None, new: Node | None) -> bool:
    """Say whether a change of a Node calls for a pass. A cordon does not, since it is the work of the last pass."""
    if old is None or new is None:
        return True
    was_uncordoned = old.spec.unschedulable and not new.spec.unschedulable
    return was_uncordoned or _node_inputs(old) != _node_inputs(new)


def _node_inputs(node: Node) -> tuple[object, ...]:
    return node.uid, node.spec.provider_id, node.status.conditions
