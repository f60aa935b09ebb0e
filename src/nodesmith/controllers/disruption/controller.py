"""Deletes the Machines that the gate admits. Nothing else in nodesmith deletes one."""

import asyncio
import contextlib
import weakref
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace

from nodesmith.api import conditions
from nodesmith.api.conditions import Condition
from nodesmith.api.controlplane import CONTROL_PLANE_SETS
from nodesmith.api.disruption import DISRUPTED, STALE_MEMBERS_ANNOTATION, Cause
from nodesmith.api.healthcheck import BACKOFF_ANNOTATION, REPLACEMENTS_JOIN
from nodesmith.api.machine import MACHINES, Machine
from nodesmith.api.machineset import MachineSet
from nodesmith.api.policy import MachinePolicy
from nodesmith.api.reasons import CommonReason, DisruptionEvent
from nodesmith.controllers.disruption import backoff, gate
from nodesmith.controllers.disruption.fleet import FleetReader, stale_entries
from nodesmith.controllers.disruption.gate import Disruption, Hold, Master
from nodesmith.controllers.state.cluster import ClusterState
from nodesmith.kube.errors import ApiError, NotFound
from nodesmith.kube.informer import Informer
from nodesmith.kube.meta import Json
from nodesmith.kube.queue import Outcome, WorkQueue, changed, updated

REFUSAL_RECHECK = 60
MASTERS = "masters"  # they share one lock, whoever owns them


class DisruptionController:
    """Takes the requests of health checks, policies and sets, one at a time for each owner.

    Its queue keeps each set's condition about the backoff.
    """

    def __init__(self, cluster: ClusterState) -> None:
        self._cluster = cluster
        # The control-plane controller runs this, once it may.
        self.control_plane_sets = Informer(cluster.client, cluster.clock, CONTROL_PLANE_SETS, cluster.namespace)
        self.on_deleted: list[Callable[[Disruption], None]] = []
        self._fleet = FleetReader(cluster, self.control_plane_sets)
        self._locks: weakref.WeakValueDictionary[str, asyncio.Lock] = weakref.WeakValueDictionary()
        self._unanswered: dict[str, Machine] = {}  # by UID: deletions that may have taken effect
        self.queue = WorkQueue("replacement", self._review_backoff, cluster.clock, workers=2)
        cluster.machines.on_change(self._forget_machine)
        self.queue.watch(cluster.machine_sets, when=updated(only=_shows_backoff))
        self.queue.watch(cluster.policies, keys=self._sets_in_backoff, when=changed(lambda policy: policy.spec))

    def hold_on(self, request: Disruption) -> Hold | None:
        """Say what the gate would answer now, and change nothing."""
        return gate.admit(request, self._fleet.state_of(request.machine), self._cluster.clock.now())

    async def delete(self, request: Disruption, annotations: Mapping[str, str] | None = None) -> Hold | None:
        """Delete the Machine unless the gate holds it. `annotations` are put on it first. Raises ApiError."""
        return await self._delete_if_admitted(request, annotations or {}, set())

    async def delete_each(self, requests: Iterable[Disruption]) -> list[Hold]:
        """Delete the Machines as one round of each set's backoff. A refusal holds up its own Machine alone."""
        holds: list[Hold] = []
        open_rounds: set[str] = set()
        for request in requests:
            machine = request.machine
            try:
                hold = await self._delete_if_admitted(request, {}, open_rounds)
            except ApiError as error:
                message = f"{request.by} cannot delete it: {error}"
                self._cluster.events.warning(MACHINES, machine, DisruptionEvent.MACHINE_DELETION_FAILED, message)
                if error.may_have_acted or error.status == 429:  # neither is about this Machine
                    raise
                message = f"cannot delete Machine {machine.name}: {error} (retrying)"
                hold = Hold(CommonReason.REQUEST_FAILED, message, REFUSAL_RECHECK)
            if hold:
                holds.append(hold)
        return holds

    async def _delete_if_admitted(
        self, request: Disruption, annotations: Mapping[str, str], open_rounds: set[str]
    ) -> Hold | None:
        """Ask the gate under the owner's lock, and delete the Machine if it agrees.

        `open_rounds` has the UIDs of the sets whose round these requests have begun.
        """
        if request.cause in gate.ALWAYS_PASS:
            await self._send(request)
            return None
        owner = request.machine.controller
        owner_uid = owner.uid if owner else ""
        lock_name = MASTERS if self._fleet.is_master(request.machine) else owner_uid
        async with self._locks.setdefault(lock_name, asyncio.Lock()):
            in_round = owner_uid in open_rounds
            # The caches answer first, so that a request that is held costs no call.
            if hold := self._judge(request, in_round=in_round):
                return hold
            await self._catch_up(request)
            if hold := self._judge(request, in_round=in_round):
                return hold
            machine = self._latest(request.machine)
            if machine is None:
                return None
            # All of this is stored first, so that a crash can lengthen a wait but never skip one.
            if request.cause is Cause.NEVER_JOINED and not in_round:
                await self._begin_round(request)
                open_rounds.add(owner_uid)
            if plane := self._fleet.state_of(machine).control_plane:
                await self._note_stale_member(machine, plane.subject)
            await self._annotate(machine, annotations)
            await self._send(request)
            return None

    def _latest(self, machine: Machine) -> Machine | None:
        """Return the Machine as it is now, or None if it needs no deleting any more."""
        latest = self._cluster.machines.get(machine.name)
        return latest if latest and latest.uid == machine.uid and not latest.deleting else None

    def _judge(self, request: Disruption, *, in_round: bool) -> Hold | None:
        """Ask the gate about the latest Machine. Within a round that has begun, the backoff holds nothing up."""
        machine = self._latest(request.machine)
        if machine is None:
            return None
        fleet = self._fleet.state_of(machine)
        if in_round and fleet.pool:
            fleet = replace(fleet, pool=replace(fleet.pool, backoff=None, frozen=None))
        return gate.admit(replace(request, machine=machine), fleet, self._cluster.clock.now())

    async def _catch_up(self, request: Disruption) -> None:
        """Read past the watches where their lag could cost a Machine."""
        cluster = self._cluster
        for machine in list(self._unanswered.values()):
            latest = await cluster.machines.refresh(machine.name)
            self._unanswered.pop(machine.uid, None)
            if latest and not latest.deleting:
                cluster.deletion_causes.pop(machine.uid, None)
        watched = [request.machine]
        if self._fleet.is_master(request.machine):
            watched = self._fleet.masters()
            for master in watched:
                await cluster.machines.refresh(master.name)
        for machine in watched:
            if machine.status.node_ref:
                await cluster.nodes.refresh(machine.status.node_ref.name)

    async def _begin_round(self, request: Disruption) -> None:
        cluster = self._cluster
        if machine_set := cluster.set_of(request.machine):
            cause = f"of Machine {request.machine.name}, {request.why}"
            begun = backoff.after_round(machine_set, cause, cluster.clock.now())
            await cluster.machine_sets.update(machine_set, lambda latest: backoff.annotation_patch(latest, begun))

    async def _note_stale_member(self, machine: Machine, subject: Master) -> None:
        """Note on the other masters that etcd may go on counting this one, if no operator will take it out."""
        if subject.joined and not subject.hooked:
            masters = self._fleet.masters()
            entries = " ".join(stale_entries(masters, leaving=machine))
            for master in masters:
                if master.name != subject.name:
                    await self._annotate(master, {STALE_MEMBERS_ANNOTATION: entries})

    async def _annotate(self, machine: Machine, annotations: Mapping[str, str]) -> None:
        def change(latest: Machine) -> Json | None:
            missing = dict(annotations.items() - latest.metadata.annotations.items())
            return {"metadata": {"annotations": missing}} if missing else None

        with contextlib.suppress(NotFound):
            await self._cluster.machines.update(machine, change)

    async def _send(self, request: Disruption) -> None:
        """Send the deletion, and record its cause for the Machine's condition `Disrupted`."""
        cluster, machine = self._cluster, request.machine
        if self._latest(machine):
            cluster.deletion_causes[machine.uid] = Condition(DISRUPTED, "True", request.cause, message=request.message)
        try:
            await cluster.machines.delete(machine)
        except ApiError as error:
            if error.may_have_acted:
                self._unanswered[machine.uid] = machine
            else:
                cluster.deletion_causes.pop(machine.uid, None)
            raise
        for notify in self.on_deleted:
            notify(request)
        if request.cause is not Cause.SCALE_DOWN:
            cluster.events.normal(MACHINES, machine, DisruptionEvent.MACHINE_DELETED, request.message)

    def _forget_machine(self, old: Machine | None, new: Machine | None) -> None:
        if old and not new:
            self._cluster.deletion_causes.pop(old.uid, None)
            self._unanswered.pop(old.uid, None)

    def _sets_in_backoff(self, _policy: MachinePolicy) -> list[str]:
        return [machine_set.name for machine_set in self._cluster.machine_sets if _shows_backoff(machine_set)]

    async def _review_backoff(self, name: str) -> Outcome:
        """Show the backoff on the set, and end it once the set is whole or its template has changed."""
        sets = self._cluster.machine_sets
        if (machine_set := sets.get(name)) is None:
            return None

        def lapse(latest: MachineSet) -> Json | None:
            over = backoff.backoff_of(latest) is None or latest.status.ready_replicas >= latest.spec.replicas
            return backoff.annotation_patch(latest, None) if over else None

        await sets.update(machine_set, lapse)
        now, policies = self._cluster.clock.now(), self._cluster.policies
        await sets.update(machine_set, lambda latest: backoff.condition_patch(latest, now, policies), "status")
        return None


def _shows_backoff(machine_set: MachineSet) -> bool:
    """Tell whether the set has a backoff's annotation or its condition."""
    condition = conditions.find(machine_set.status.conditions, REPLACEMENTS_JOIN)
    return BACKOFF_ANNOTATION in machine_set.metadata.annotations or condition is not None
