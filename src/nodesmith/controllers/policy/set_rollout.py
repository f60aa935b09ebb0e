"""Works out, for one set in a rollout, which Machines are outdated, which are available, and what to remember."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from msgspec.structs import replace

from nodesmith.api import conditions
from nodesmith.api.autoscaling import MAX_SIZE
from nodesmith.api.machine import Machine
from nodesmith.api.machineset import MachineSet
from nodesmith.api.policy import Halt, MachinePolicy, SetProgress, span
from nodesmith.controllers.policy.drift import Template, made_from
from nodesmith.controllers.state.sets import Claims, NodeOf, is_being_emptied, is_marked, trouble_of, until_available
from nodesmith.controllers.state.surge import Slot, predecessor_of, retiring, slots_of
from nodesmith.text import shortened
from nodesmith.wording import first_few

MOST_TRIED = 32
LONGEST_CAUSE = 1000


@dataclass(frozen=True)
class SetState:
    """What the caches hold about one set."""

    machine_set: MachineSet
    claims: Claims
    template: Template
    steady: bool = True  # the set has acted on its latest spec, and knows of all its Machines
    lost: Sequence[Machine] = ()  # successors that were deleted since the last look, and never had a Node


class SetRollout:
    """One set's part in a rollout, at one moment.

    It judges the set's Machines when it is made, and has no say in the steps. Whenever it compares a time with a limit
    that is still ahead, it notes that in `changes_in`.
    """

    def __init__(self, policy: MachinePolicy, state: SetState, node_of: NodeOf, now: datetime) -> None:
        assert policy.spec.rollout is not None
        self._rollout = policy.spec.rollout
        self._generation = policy.metadata.generation
        self._template = state.template
        self._now = now
        self.node_of = node_of
        self.machine_set = state.machine_set
        self.name = state.machine_set.name
        self.replicas = max(state.machine_set.spec.replicas, 0)
        self.autoscaled = MAX_SIZE in state.machine_set.metadata.annotations
        self.ready_timeout = span(self._rollout.ready_timeout) or timedelta()
        self.changes_in: list[float] = []  # seconds until time alone changes something here

        self.claims = state.claims
        self.slots = slots_of(state.claims.members)
        self.retiring = retiring(state.claims.leaving)
        self.steady = state.steady and len(self.slots) <= self.replicas

        progress = _updated_progress(policy, state)
        self.outdated, self.kept = self._find_outdated(progress)
        self.available = {machine.name for machine in state.claims.members if self._is_available(machine)}
        self._up_to_date = [machine for machine in state.claims.members if machine.name not in self.outdated]

        successors = {slot.successor.name for slot in self.slots if slot.successor}
        starting = [
            machine for machine in self._up_to_date if self._is_starting(machine, successor=machine.name in successors)
        ]
        # Once the template has changed, the rollout lasts until the set is whole and every new Machine has started.
        unfinished = bool(starting) or len(self.slots) < self.replicas or not state.steady
        self.active = bool(self.outdated or successors or self.retiring or (progress.tried and unfinished))

        self.overdue: dict[str, Machine] = {}  # by name: new Machines that failed, or were not Ready in time
        self.progress = _at_rest(state)
        if self.active:
            self.overdue = {machine.name: machine for machine in starting if self.has_given_up(machine)}
            self.progress = replace(progress, halt=self._halt(progress.halt, state.lost))

    @property
    def left_to_replace(self) -> int:
        """The number of outdated Machines that are not being deleted yet."""
        return len(self.claims.members) - len(self._up_to_date)

    @property
    def unavailable(self) -> int:
        """The number of replicas with no available Machine."""
        return max(self.replicas - self._serving_slots, 0)

    @property
    def surge(self) -> int:
        """The number of Machines above the replicas, once the set has made those that it lacks. Deleting ones count."""
        successors = len(self.claims.members) - len(self.slots)
        # A retired Machine keeps its replica until it is gone. Any other that is being deleted has given it up.
        surplus = max(len(self.slots) + len(self.retiring) - self.replicas, 0)
        leaving = len(self.claims.leaving) - len(self.retiring)
        return successors + surplus + leaving

    @property
    def ready_pairs(self) -> int:
        """The number of pairs in which both Machines are available."""
        return len(self.available) - self._serving_slots

    @property
    def _serving_slots(self) -> int:
        return len([slot for slot in self.slots if self.serves(slot)])

    def serves(self, slot: Slot) -> bool:
        """Tell whether the replica has an available Machine."""
        return any(machine.name in self.available for machine in slot.machines)

    def has_given_up(self, machine: Machine) -> bool:
        """Tell whether a Machine that is not Ready yet is past hope: it has failed, or its `readyTimeout` is over."""
        return machine.failed or self._is_older(machine, self.ready_timeout)

    def age(self, machine: Machine) -> timedelta:
        return self._now - self._created(machine)

    def _created(self, machine: Machine) -> datetime:
        return machine.metadata.creation_timestamp or self._now

    def _find_outdated(self, progress: SetProgress) -> tuple[dict[str, str], list[Machine]]:
        """Return why each outdated Machine is so, by name, and the Machines that are kept although they differ.

        A Machine is kept if it differs for another reason than that the template changed under this policy.
        """
        template_changed = progress.written != self._template.written
        replace_any_drift = template_changed or self._rollout.existing_drift == "Replace"
        max_age = span(self._rollout.max_age)
        outdated: dict[str, str] = {}
        kept: list[Machine] = []
        for machine in (*self.claims.members, *self.claims.leaving):
            fields = self._template.differences(machine)
            if fields and (replace_any_drift or made_from(machine) in progress.tried):
                outdated[machine.name] = f"it differs from the template in {first_few(fields)}"
            elif max_age and self._is_older(machine, max_age):
                outdated[machine.name] = f"it is older than {self._rollout.max_age}"
            elif fields and not machine.deleting:
                kept.append(machine)
        return outdated, kept

    def _is_older(self, machine: Machine, limit: timedelta) -> bool:
        left = (limit - self.age(machine)).total_seconds()
        if left > 0:
            self.changes_in.append(left)
        return left <= 0

    def _is_available(self, machine: Machine) -> bool:
        node = self.node_of(machine) if machine.status.node_ref else None
        if machine.failed or node is None or not node.ready or node.spec.unschedulable or is_being_emptied(node):
            return False
        if wait := until_available(node, self.machine_set.spec.min_ready_seconds, self._now):
            self.changes_in.append(wait)
        return not wait

    def _is_starting(self, machine: Machine, *, successor: bool) -> bool:
        """Tell whether the Machine has yet to prove the template.

        One that fell sick long after it joined says nothing about the template, unless it is still a successor.
        """
        if machine.status.node_ref is None:
            return True
        node = self.node_of(machine)
        if node is None or machine.failed:
            return successor
        if node.ready:
            return False
        unready_since = node.readiness.last_transition_time if node.readiness else None
        return successor or unready_since is None or unready_since - self._created(machine) < self.ready_timeout

    def _halt(self, stored: Halt | None, lost: Sequence[Machine]) -> Halt | None:
        """Return why the rollout must stop, if a new Machine has gone wrong and no later one has become available."""
        # An edit of the template or of the policy lifts a stored halt.
        template, generation = self._template.canonical, self._generation
        if stored and (stored.template, stored.generation) != (template, generation):
            stored = None

        if culprits := list(self.overdue.values()) or self._given_up(lost):
            culprit = max(culprits, key=lambda machine: (self._created(machine), machine.name))
            created = self._created(culprit)
            already_blamed = stored is not None and stored.created == created
            if already_blamed and not self.overdue and not self._is_written_off(culprit):
                return stored  # it has the cause, which the deletion has since wiped
            return Halt(message=self._blame(culprit), created=created, template=template, generation=generation)

        if stored is None or stored.created is None:
            return None
        for machine in self._up_to_date:
            if machine.name in self.available and self._created(machine) >= stored.created:
                return None
        return stored

    def _given_up(self, lost: Sequence[Machine]) -> list[Machine]:
        """Return those of the lost successors that count against the present template.

        A scale-down takes both Machines of a pair, and is nobody's fault. The autoscaler also takes both when it gives
        a successor up, but it marks that one.
        """
        to_replace = {machine.name for machine in self.claims.members} & self.outdated.keys()
        given_up = [machine for machine in lost if predecessor_of(machine) in to_replace or is_marked(machine)]
        return [machine for machine in given_up if not self._template.differences(machine)]

    def _is_written_off(self, machine: Machine) -> bool:
        """Tell whether the cluster autoscaler has given the Machine up."""
        return self.autoscaled and machine.deleting and is_marked(machine)

    def _blame(self, machine: Machine) -> str:
        """Say what went wrong with the Machine that halts the rollout."""
        if self._is_written_off(machine):
            what = (
                f"had no Node when the autoscaler gave it up, which took a replica from MachineSet {self.name} "
                "(scale it up again, and keep readyTimeout below the autoscaler's maxNodeProvisionTime)"
            )
            cause = machine.condition(conditions.VIABLE)
        elif machine.deleting:
            what, cause = "was deleted before it had a Node", machine.condition(conditions.VIABLE)
        elif machine.failed:
            what, cause = "failed", machine.condition(conditions.VIABLE) or trouble_of(machine)
        else:
            what = f"did not become Ready in {self._rollout.ready_timeout}"
            cause = machine.condition(conditions.SETTLED)
        if cause and cause.message:
            what += f": {shortened(cause.message, LONGEST_CAUSE)}"
        return f"Machine {machine.name} {what}"


def _at_rest(state: SetState) -> SetProgress:
    return SetProgress(state.machine_set.name, state.machine_set.uid, state.template.written, state.template.canonical)


def _updated_progress(policy: MachinePolicy, state: SetState) -> SetProgress:
    """Return what is stored of the set, with its present template noted. A set that is new to the policy is at rest."""
    template = state.template
    stored = next((entry for entry in policy.status.rollouts if entry.uid == state.machine_set.uid), None)
    if stored is None:
        return _at_rest(state)
    if template.written == stored.written or template.canonical == stored.canonical:
        return replace(stored, written=template.written, canonical=template.canonical)
    tried = [digest for digest in stored.tried if digest != template.written]
    return replace(stored, tried=(*tried, template.written)[-MOST_TRIED:])
