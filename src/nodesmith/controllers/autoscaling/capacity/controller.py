"""Asks the cloud what a set's Machines would have, and writes the answer on the set."""

from nodesmith.api import capacity as keys
from nodesmith.api.core import Json
from nodesmith.api.machine import Machine
from nodesmith.api.machineset import MACHINE_SETS, MachineSet
from nodesmith.api.policy import MachinePolicy, named_startup_taints
from nodesmith.api.reasons import CommonReason, MachineSetEvent
from nodesmith.cloud.errors import CloudError, InvalidConfiguration
from nodesmith.cloud.provider import Capacity
from nodesmith.controllers.autoscaling.capacity import decisions
from nodesmith.controllers.state.cluster import ClusterState, authority_patch, is_paused
from nodesmith.controllers.state.environment import ClusterEnvironment
from nodesmith.controllers.state.sets import stand_in
from nodesmith.kube.meta import merge_patch
from nodesmith.kube.queue import Outcome, Recheck, Retry, WorkQueue, changed
from nodesmith.wording import first_few

WORKERS = 8  # a cloud that does not answer holds one for each of its sets
REFRESH = Recheck(6 * 3600)  # a flavor or a template can be remade under its old name
LONGEST_RETRY = 600
SET_BY_HAND = (
    f"To scale from zero, correct it, or set the annotations {keys.VCPU}, {keys.MEMORY_MIB} and {keys.GPU} by hand, "
    f"with {keys.ARCHITECTURE_LABEL} in {keys.LABELS}. Values that are already set are kept"
)


class CapacityController:
    """Annotates each MachineSet with its Machines' capacity, so that the autoscaler can scale it from zero."""

    def __init__(self, cluster: ClusterState, env: ClusterEnvironment) -> None:
        self._cluster = cluster
        self._env = env
        self._unknown: dict[str, Json] = {}  # by the set's UID, the providerSpec that the cloud made nothing of
        self.queue = WorkQueue("capacity", self._reconcile, cluster.clock, workers=WORKERS, longest_retry=LONGEST_RETRY)
        self.queue.watch(cluster.machine_sets, when=changed(_inputs))  # also for one that goes, to drop its timer
        self.queue.watch(cluster.policies, keys=self._sets_with_named_taints, when=changed(lambda policy: policy.spec))
        cluster.machine_sets.on_change(self._forget_deleted_set)
        cluster.machines.on_change(self._machine_changed)
        env.on_input_change.append(self.queue.retry_now)

    def _sets_with_named_taints(self, policy: MachinePolicy) -> list[str]:
        if not policy.spec.startup_taints:
            return []
        return [machine_set.name for machine_set in self._cluster.machine_sets if policy.selects(machine_set)]

    def _forget_deleted_set(self, old: MachineSet | None, new: MachineSet | None) -> None:
        if old is not None and new is None:
            self._unknown.pop(old.uid, None)

    def _machine_changed(self, old: Machine | None, new: Machine | None) -> None:
        """Ask again about a type that was unknown once it launches, which shows that the catalogue has changed."""
        if old is None or new is None or old.provisioned or not new.provisioned:
            return
        if (owner := new.controller) and owner.uid in self._unknown:
            del self._unknown[owner.uid]
            self.queue.add(owner.name)

    async def _reconcile(self, name: str) -> Outcome:
        machine_set = self._cluster.machine_sets.get(name)
        if machine_set is None or machine_set.deleting or is_paused(machine_set) or authority_patch(machine_set):
            return None
        try:
            capacity = await self._capacity(machine_set)
        except CloudError as error:
            message = f"cannot read the set's capacity (retrying): {error}"
            self._warn(machine_set, CommonReason.CATALOGUE_UNAVAILABLE, message)
            return Retry(error.retry_after or 0)

        revision = decisions.decide(machine_set, capacity, named_startup_taints(self._cluster.policies, machine_set))

        def change(latest: MachineSet) -> Json | None:
            if _inputs(latest) != _inputs(machine_set):
                return None  # the answer may be about another type, and the set is already queued again
            patch = merge_patch(latest.metadata.annotations, revision.annotations)
            return {"metadata": {"annotations": patch}} if patch else None

        written = await self._cluster.machine_sets.update(machine_set, change)
        if revision.overridden and written.metadata.annotations == revision.annotations:
            advice = f"to keep values of your own, annotate the set with {keys.PINNED}=true"
            message = f"replaced {first_few(revision.overridden)}; {advice}"
            self._warn(machine_set, MachineSetEvent.CAPACITY_OVERRIDDEN, message)
        for problem in revision.problems:
            self._warn(machine_set, MachineSetEvent.INVALID_CAPACITY, problem)
        return REFRESH if capacity else None

    async def _capacity(self, machine_set: MachineSet) -> Capacity | None:
        """Ask the cloud what the set's Machines would have. Return None if the user's values are to stand."""
        spec = machine_set.spec.template.spec.get("providerSpec", {})
        if decisions.is_pinned(machine_set) or self._unknown.get(machine_set.uid) == spec:
            return None
        self._unknown.pop(machine_set.uid, None)
        machine = stand_in(machine_set)
        try:
            _, provider = await self._env.provider_for(machine)
            return await provider.capacity(machine)
        except InvalidConfiguration as error:
            self._unknown[machine_set.uid] = spec
            message = f"the set's capacity is unknown: {error}. {SET_BY_HAND}"
            self._warn(machine_set, MachineSetEvent.FAILED_UPDATE, message)
            return None

    def _warn(self, machine_set: MachineSet, reason: MachineSetEvent | CommonReason, message: str) -> None:
        self._cluster.events.warning(MACHINE_SETS, machine_set, reason, message)


def _inputs(machine_set: MachineSet) -> object:
    metadata = machine_set.metadata  # its labels decide which policy names its startup taints
    return metadata.annotations, metadata.labels, machine_set.spec.template, machine_set.status.authoritative_api
