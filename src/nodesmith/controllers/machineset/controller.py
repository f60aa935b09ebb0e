"""Creates, adopts, releases and deletes a set's Machines."""

import contextlib
from collections.abc import Iterator

import msgspec

from nodesmith.api import conditions
from nodesmith.api.conditions import SCALABLE, Condition
from nodesmith.api.core import Json, Node
from nodesmith.api.disruption import Cause
from nodesmith.api.machine import MACHINES, Machine
from nodesmith.api.machineset import MACHINE_SETS, MachineSet
from nodesmith.api.policy import RETURN_ANNOTATION, MachinePolicy, Section, governing, named_startup_taints
from nodesmith.api.reasons import CommonReason, MachineSetEvent
from nodesmith.controllers.disruption.controller import DisruptionController
from nodesmith.controllers.disruption.gate import Asker, Disruption
from nodesmith.controllers.machineset import decisions, dropped_replicas, first_size
from nodesmith.controllers.state import sets, surge
from nodesmith.controllers.state.cluster import ClusterState, authority_patch, is_paused
from nodesmith.controllers.state.departures import departures_of, vacancies
from nodesmith.kube.errors import ApiError, Conflict, NotFound, gather_all
from nodesmith.kube.patches import status_change
from nodesmith.kube.queue import Outcome, Recheck, Retry, WorkQueue, updated
from nodesmith.wording import counted

WORKERS = 8
MOST_IN_A_PASS = 511
OWNERLESS = "none"


class MachineSetController:
    """Keeps each MachineSet at its size, and its status current.

    A rollout asks it for successors, so that every Machine of a set is made in one place.
    """

    def __init__(self, cluster: ClusterState, disruptions: DisruptionController) -> None:
        self._cluster = cluster
        self._disruptions = disruptions
        self._by_owner = cluster.machines.index(_owner_key)
        self._unsure: set[str] = set()  # sets with a request that was never answered
        self._relabelling: dict[tuple[object, ...], str] = {}  # sets whose new Machines something altered, and how
        self._unexamined: set[str] = set()  # sets whose `replicas` may have no field manager
        self.queue = WorkQueue("machineset", self._reconcile, cluster.clock, workers=WORKERS)
        self.queue.watch(cluster.machine_sets, when=updated(_inputs_and_labels))
        self.queue.watch(cluster.machines, keys=self._sets_of_machine, after=lambda: cluster.gather_seconds)
        self.queue.watch(
            cluster.nodes, keys=self._sets_of_node, when=_readiness_changed, after=lambda: cluster.gather_seconds
        )
        cluster.machine_sets.on_change(self._forget_relabelling)
        cluster.machine_sets.on_change(self._note_edit)
        cluster.policies.on_change(self._policy_changed)

    def claims(self, machine_set: MachineSet) -> sets.Claims:
        """Return the Machines that the set has, and those that it is about to adopt or release."""
        return sets.claims(machine_set, [*self._by_owner[machine_set.uid], *self._by_owner[OWNERLESS]])

    def is_steady(self, machine_set: MachineSet) -> bool:
        """Say whether the set has acted on its latest spec, knows of all its Machines, and can make more."""
        seen = machine_set.status.observed_generation == machine_set.metadata.generation
        doubtful = machine_set.uid in self._unsure or _inputs(machine_set) in self._relabelling
        return seen and not (doubtful or decisions.problem(machine_set))

    async def create_successor(self, machine_set: MachineSet, old: Machine, *, returning: bool = False) -> Machine:
        """Create the Machine that is to take over from `old`. `returning` says that `old` is to leave a fallback."""
        try:
            return await self._create(machine_set, replaces=old.name, returning=returning)
        except ApiError as error:
            if error.may_have_acted:
                self._unsure.add(machine_set.uid)
                self.queue.add(machine_set.name)
            raise

    def _is_rolled(self, machine_set: MachineSet) -> bool:
        return governing(self._cluster.policies, machine_set, Section.ROLLOUT) is not None

    def _policy_changed(self, old: MachinePolicy | None, new: MachinePolicy | None) -> None:
        if old and new and old.metadata.generation == new.metadata.generation:
            return
        # Of what a policy begins to ask, only its startup taints bear on a set at once.
        for policy in filter(None, (old, new if new and new.spec.startup_taints else None)):
            for machine_set in filter(policy.selects, self._cluster.machine_sets):
                self.queue.add(machine_set.name)

    def _forget_relabelling(self, old: MachineSet | None, new: MachineSet | None) -> None:
        if old is not None and (new is None or _inputs(old) != _inputs(new)):
            self._relabelling.pop(_inputs(old), None)

    def _note_edit(self, old: MachineSet | None, new: MachineSet | None) -> None:
        """Have the field managers read after any write but a status's. An apply may change nothing else."""
        if new is None or new.spec.replicas <= 1 or not dropped_replicas.is_guarded(new):
            self._unexamined.difference_update(each.uid for each in (old, new) if each)
        elif old is None or old.status == new.status or _inputs(old) != _inputs(new):
            self._unexamined.add(new.uid)
            self.queue.add(new.name)

    def _sets_of_machine(self, machine: Machine) -> list[str]:
        """Return the name of the set that owns the Machine or, if nothing owns it, of each that might adopt it."""
        if owner := machine.controller:
            return [owner.name] if owner.kind == MACHINE_SETS.kind else []
        labels = machine.metadata.labels
        return [
            machine_set.name for machine_set in self._cluster.machine_sets if machine_set.spec.selector.matches(labels)
        ]

    def _sets_of_node(self, node: Node) -> Iterator[str]:
        for machine in self._cluster.machines_by_node[node.name]:
            yield from self._sets_of_machine(machine)

    async def _reconcile(self, name: str) -> Outcome:
        machine_set = self._cluster.machine_sets.get(name)
        if machine_set is None or machine_set.deleting:
            return None
        machine_set = await self._cluster.machine_sets.update(machine_set, authority_patch, "status")
        if is_paused(machine_set):
            await self._cluster.machine_sets.update(machine_set, self._paused_patch, "status")
            return None
        # This comes before any status is published, since that marks the edit as acted on.
        if await self._restore_replicas(machine_set) or await self._have_scales_recorded(machine_set):
            return Recheck(0)
        if problem := decisions.problem(machine_set) or self._relabelling.get(_inputs(machine_set)):
            return await self._publish(machine_set, conditions.unmet(SCALABLE, CommonReason.INVALID_SPEC, problem))
        try:
            await self._catch_up(machine_set)
            await self._settle_ownership(machine_set)
            machine_set = await self._start(machine_set)
            finished = await self._scale(machine_set)
        except ApiError as error:
            if error.may_have_acted:
                self._unsure.add(machine_set.uid)
            message = f"{error} (retrying)"
            await self._publish(machine_set, conditions.unmet(SCALABLE, CommonReason.REQUEST_FAILED, message))
            return Retry()
        outcome = await self._publish(machine_set, conditions.met(SCALABLE))
        return outcome if finished else Recheck(0)

    def _scaling(self, machine_set: MachineSet) -> tuple[int, list[Machine]]:
        claims, rolled = self.claims(machine_set), self._is_rolled(machine_set)
        return decisions.scaling(
            machine_set, claims, self._cluster.node_of, rolled=rolled, now=self._cluster.clock.now()
        )

    def _must_choose_machines_to_delete(self, machine_set: MachineSet) -> bool:
        if not machine_set.spec.replicas:
            return False  # all of them go
        _, surplus = self._scaling(machine_set)
        return bool(surplus)

    async def _catch_up(self, machine_set: MachineSet) -> None:
        """Read past the watch where its lag would cost a Machine.

        An unanswered request may have made one. And the autoscaler marks its choice just before it scales down.
        """
        cluster = self._cluster
        if machine_set.uid in self._unsure or self._must_choose_machines_to_delete(machine_set):
            selector = str(machine_set.spec.selector)
            for machine in await cluster.client.list(MACHINES, cluster.namespace, labelSelector=selector):
                cluster.machines.absorb(machine)
            self._unsure.discard(machine_set.uid)

    async def _settle_ownership(self, machine_set: MachineSet) -> None:
        cluster = self._cluster
        claims = self.claims(machine_set)
        for machine in claims.to_release:
            await self._reown(machine_set, machine)
            message = f"Machine {machine.name} no longer matches the selector; it keeps running, in no set"
            cluster.events.warning(MACHINE_SETS, machine_set, MachineSetEvent.MACHINE_RELEASED, message)
        # Adopting for a set that was just deleted would hand its orphans to the garbage collector.
        if claims.to_adopt:
            live = await cluster.machine_sets.refresh(machine_set.name)
            if live is None or live.uid != machine_set.uid or live.deleting:
                raise NotFound(404, f"MachineSet {machine_set.name} is being deleted")
        for machine in claims.to_adopt:
            await self._reown(machine_set, machine)

    async def _reown(self, machine_set: MachineSet, machine: Machine) -> None:
        """Adopt or release the Machine, whichever its latest state calls for."""

        def change(latest: Machine) -> Json | None:
            claims = sets.claims(machine_set, [latest])
            owners = [owner for owner in latest.metadata.owner_references if owner.uid != machine_set.uid]
            if claims.to_adopt:
                owners.append(decisions.owner_reference(machine_set))
            elif not claims.to_release:
                return None
            return {"metadata": {"ownerReferences": owners}}

        with contextlib.suppress(NotFound):
            await self._cluster.machines.update(machine, change)

    async def _stored(self, machine_set: MachineSet) -> Json:
        """Read the set with its record of field managers, which the cache leaves out."""
        cluster = self._cluster
        reply = await cluster.client.request("GET", MACHINE_SETS.path(cluster.namespace, machine_set.name))
        return msgspec.json.decode(reply, type=Json)

    async def _restore_replicas(self, machine_set: MachineSet) -> bool:
        """Undo a reset of `replicas` that nobody asked for. Return whether the set has changed since it was read."""
        if not dropped_replicas.is_possible(machine_set):
            return False
        if (size := len(surge.slots_of(self.claims(machine_set).members))) <= 1:
            return False
        cluster, generation = self._cluster, machine_set.metadata.generation
        stored = await self._stored(machine_set)
        if stored["metadata"]["generation"] != generation:
            await cluster.machine_sets.refresh(machine_set.name)
            return True
        if not dropped_replicas.is_confirmed(stored):
            return False
        patch = {"spec": {"replicas": size}}
        machine_set = await cluster.machine_sets.update(
            machine_set, lambda latest: patch if latest.metadata.generation == generation else None
        )
        if machine_set.spec.replicas == size:
            message = f"an apply left out spec.replicas, so the set keeps its {size} replicas instead of going to 1"
            cluster.events.normal(MACHINE_SETS, machine_set, MachineSetEvent.REPLICAS_KEPT, message)
        return True

    async def _have_scales_recorded(self, machine_set: MachineSet) -> bool:
        """Give `replicas` a field manager if it has none. Return whether the set has changed since it was read.

        The set must not grow before that, or a scale to one would be undone. Any other failure stops nothing.
        """
        if machine_set.uid not in self._unexamined:
            return False
        self._unexamined.remove(machine_set.uid)
        cluster = self._cluster
        try:
            stored = await self._stored(machine_set)
            if stored["metadata"]["generation"] != machine_set.metadata.generation:
                self._unexamined.add(machine_set.uid)
                await cluster.machine_sets.refresh(machine_set.name)
                return True
            if patch := dropped_replicas.manager_patch(stored):
                await cluster.client.request("PATCH", MACHINE_SETS.path(cluster.namespace, machine_set.name), patch)
        except ApiError as error:
            self._unexamined.add(machine_set.uid)
            return isinstance(error, Conflict)
        return False

    async def _start(self, machine_set: MachineSet) -> MachineSet:
        if not first_size.is_due(machine_set):
            return machine_set
        cluster, stored = self._cluster, await self._stored(machine_set)
        machines = len(self.claims(machine_set).members)
        return await cluster.machine_sets.update(machine_set, lambda latest: first_size.patch(latest, stored, machines))

    async def _scale(self, machine_set: MachineSet) -> bool:
        """Create or delete Machines in growing batches, and return whether the set now has its size."""
        cluster = self._cluster
        shortfall, surplus = self._scaling(machine_set)
        total = shortfall or len(surplus)
        why = f"the set has more Machines than {counted(machine_set.spec.replicas, 'replica')}"
        if surplus:
            for machine in filter(decisions.has_empty_mark, self.claims(machine_set).members):
                message = f"the delete-machine annotation of Machine {machine.name} is empty, so it marks nothing"
                cluster.events.warning(MACHINE_SETS, machine_set, MachineSetEvent.EMPTY_DELETE_MARK, message)
        for size in decisions.batch_sizes(min(total, MOST_IN_A_PASS)):
            latest = cluster.machine_sets.get(machine_set.name)
            if latest is None or _inputs(latest) != _inputs(machine_set) or _inputs(latest) in self._relabelling:
                return False
            if shortfall > 0:
                await gather_all(self._create(machine_set, name) for name in self._to_replace(machine_set, size))
            else:
                await gather_all(self._delete(machine_set, machine, why) for machine in surplus[:size])
                del surplus[:size]
        return total <= MOST_IN_A_PASS and _inputs(machine_set) not in self._relabelling

    def _to_replace(self, machine_set: MachineSet, count: int) -> list[str]:
        """Return, for each of so many new Machines, the retired one whose place it takes, or an empty name."""
        departures = departures_of(self._cluster.policies, machine_set)
        names = vacancies(departures, self.claims(machine_set))[:count] if departures else []
        return names + [""] * (count - len(names))

    async def _create(self, machine_set: MachineSet, replaces: str = "", *, returning: bool = False) -> Machine:
        body = decisions.new_machine(machine_set, rolled=self._is_rolled(machine_set), replaces=replaces)
        if returning:
            body["metadata"]["annotations"][RETURN_ANNOTATION] = "true"
        machine = await self._cluster.machines.create(body)
        if not sets.still_matches(machine_set, machine):
            self._relabelling[_inputs(machine_set)] = (
                "spec.selector: a new Machine came back with labels that do not match it, so no more are made "
                "until the set is edited; look for a webhook or policy that changes labels"
            )
            await self._delete(machine_set, machine, "it came back with labels that the selector does not match")
        return machine

    async def _delete(self, machine_set: MachineSet, machine: Machine, why: str) -> None:
        by = Asker(MACHINE_SETS.kind, machine_set.name)
        await self._disruptions.delete(Disruption(machine, Cause.SCALE_DOWN, by, why))

    async def _publish(self, machine_set: MachineSet, scalable: Condition) -> Outcome:
        """Write the set's status, and ask for another look when the next Machine becomes available."""
        cluster = self._cluster
        if scalable.troubled:
            cluster.events.warning(MACHINE_SETS, machine_set, CommonReason.RECONCILE_ERROR, scalable.message)
        claims, now = self.claims(machine_set), cluster.clock.now()
        startup_taints = named_startup_taints(cluster.policies, machine_set)
        wait: float | None = None

        def change(latest: MachineSet) -> Json | None:
            nonlocal wait
            judged = msgspec.structs.replace(machine_set, status=latest.status)
            status, wait = decisions.status(judged, claims, cluster.node_of, scalable, now, startup_taints)
            return status_change(latest.status, status)

        await cluster.machine_sets.update(machine_set, change, "status")
        return None if wait is None else Recheck(max(wait, cluster.gather_seconds))

    def _paused_patch(self, machine_set: MachineSet) -> Json | None:
        status = machine_set.status
        paused = conditions.paused(status.authoritative_api)
        return conditions.patch(status.conditions, [paused], self._cluster.clock.now())


def _inputs(machine_set: MachineSet) -> tuple[object, ...]:
    return machine_set.uid, machine_set.metadata.generation, machine_set.deleting, machine_set.status.authoritative_api


def _owner_key(machine: Machine) -> list[str]:
    owner = machine.controller
    return [owner.uid if owner else OWNERLESS]


def _inputs_and_labels(machine_set: MachineSet) -> tuple[object, ...]:
    """Return what wakes a set. Its labels count, since they decide which policy governs it."""
    return _inputs(machine_set), machine_set.metadata.labels, first_size.is_due(machine_set)


def _readiness_changed(old: Node | None, new: Node | None) -> bool:
    before = (old.readiness, old.spec.taints) if old else None
    after = (new.readiness, new.spec.taints) if new else None
    return before != after
