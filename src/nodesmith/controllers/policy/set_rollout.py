"""One set as a rollout sees it: which Machines are outdated, which are available, and what to remember."""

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
from nodesmith.controllers.state import surge
from nodesmith.controllers.state.sets import Claims, NodeOf, is_being_emptied, is_marked, trouble_of, until_available
from nodesmith.text import shortened
from nodesmith.wording import first_few

MOST_TRIED = 32
LONGEST_CAUSE = 1000


@dataclass(frozen=True)
class SetState:
    """What the cluster holds of one set."""

    machine_set: MachineSet
    claims: Claims
    template: Template
    steady: bool = True  # the set has acted on its latest spec, and knows of all its Machines
    lost: Sequence[Machine] = ()  # successors that were deleted since the last look, and never had a Node


class SetRollout:
    def __init__(self, policy: MachinePolicy, state: SetState, node_of: NodeOf, now: datetime) -> None:
        rollout = policy.spec.rollout
        assert rollout is not None
        self.machine_set, self.claims = state.machine_set, state.claims
        self.name, self.replicas = state.machine_set.name, max(state.machine_set.spec.replicas, 0)
        self.slots = surge.slots_of(state.claims.members)
        self.retiring = surge.retiring(state.claims.leaving)
        self.steady = state.steady and len(self.slots) <= self.replicas
        self.autoscaled = MAX_SIZE in state.machine_set.metadata.annotations
        self.ready_timeout = span(rollout.ready_timeout) or timedelta()
        self.changes_in: list[float] = []  # seconds until time alone changes something here
        self.node_of, self._now, self._template = node_of, now, state.template
        self._max_age = span(rollout.max_age)

        progress = _noticed(policy, state)
        moved = progress.written != state.template.written
        self.outdated: dict[str, str] = {}  # by name: why
        self.kept: list[Machine] = []  # they differ, but not because the template changed
        for machine in (*state.claims.members, *state.claims.leaving):
            fields = state.template.differences(machine)
            if fields and (moved or rollout.existing_drift == "Replace" or made_from(machine) in progress.tried):
                self.outdated[machine.name] = f"it differs from the template in {first_few(fields)}"
            elif self._max_age and self._is_older(machine, self._max_age):
                self.outdated[machine.name] = f"it is older than {rollout.max_age}"
            elif fields and not machine.deleting:
                self.kept.append(machine)
        self.available = {machine.name for machine in state.claims.members if self._is_available(machine)}

        current = [machine for machine in state.claims.members if machine.name not in self.outdated]
        successors = {slot.successor.name for slot in self.slots if slot.successor}
        self.starting = [each for each in current if self._is_starting(each, successor=each.name in successors)]
        unfinished = self.starting or len(self.slots) < self.replicas or not state.steady
        self.active = bool(self.outdated or successors or self.retiring or (progress.tried and unfinished))
        self.overdue = {each.name: each for each in self.starting if self.active and self.has_given_up(each)}
        if self.active:
            self.progress = replace(progress, halt=self._halt(policy, progress.halt, state.lost, current))
        else:
            self.progress = _at_rest(state)

    @property
    def unavailable(self) -> int:
        """Replicas with no available Machine."""
        return max(self.replicas - sum(map(self.serves, self.slots)), 0)

    @property
    def extra(self) -> int:
        """Machines above the replicas, once the set has made those that it lacks. Deleting ones count."""
        filled = max(len(self.slots) + len(self.retiring), self.replicas)
        pairs, others = len(self.claims.members) - len(self.slots), len(self.claims.leaving) - len(self.retiring)
        return filled + pairs + others - self.replicas

    @property
    def doubles(self) -> int:
        """Pairs with both Machines available."""
        return len(self.available) - sum(map(self.serves, self.slots))

    def serves(self, slot: surge.Slot) -> bool:
        return any(machine.name in self.available for machine in slot.machines)

    def has_given_up(self, machine: Machine) -> bool:
        return machine.failed or self._is_older(machine, self.ready_timeout)

    def age(self, machine: Machine) -> timedelta:
        return self._now - (machine.metadata.creation_timestamp or self._now)

    def _is_older(self, machine: Machine, limit: timedelta) -> bool:
        if (left := (limit - self.age(machine)).total_seconds()) > 0:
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
        """Whether it has yet to prove the template. One that fell sick long after it joined says nothing of that."""
        if machine.status.node_ref is None:
            return True
        node = self.node_of(machine)
        if node is None or machine.failed:
            return successor
        since = node.readiness.last_transition_time if node.readiness else None
        early = since is None or self.age(machine) - (self._now - since) < self.ready_timeout
        return not node.ready and (successor or early)

    def _halt(
        self, policy: MachinePolicy, before: Halt | None, lost: Sequence[Machine], current: Sequence[Machine]
    ) -> Halt | None:
        def created(machine: Machine) -> datetime:
            return machine.metadata.creation_timestamp or self._now

        # A scale-down takes both of a pair. The autoscaler does so too when it gives a successor up, but marks it.
        awaiting = {machine.name for machine in self.claims.members} & self.outdated.keys()
        given_up = [
            machine
            for machine in lost
            if (surge.predecessor_of(machine) in awaiting or is_marked(machine))
            and not self._template.differences(machine)
        ]
        standing = Halt(template=self._template.canonical, generation=policy.metadata.generation)
        if before and replace(before, message="", created=None) != standing:
            before = None
        if culprit := max(self.overdue.values() or given_up, key=lambda each: (created(each), each.name), default=None):
            if before and before.created == created(culprit) and not (self.overdue or self._is_written_off(culprit)):
                return before  # it has the cause, which the deletion has since wiped
            return replace(standing, message=self._blame(policy, culprit), created=created(culprit))
        if before and before.created:
            proven = any(each.name in self.available and created(each) >= before.created for each in current)
            return None if proven else before
        return None

    def _is_written_off(self, machine: Machine) -> bool:
        return self.autoscaled and machine.deleting and is_marked(machine)

    def _blame(self, policy: MachinePolicy, machine: Machine) -> str:
        assert policy.spec.rollout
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
            what = f"did not become Ready in {policy.spec.rollout.ready_timeout}"
            cause = machine.condition(conditions.SETTLED)
        return f"Machine {machine.name} {what}" + (
            f": {shortened(cause.message, LONGEST_CAUSE)}" if cause and cause.message else ""
        )


def _at_rest(state: SetState) -> SetProgress:
    return SetProgress(state.machine_set.name, state.machine_set.uid, state.template.written, state.template.canonical)


def _noticed(policy: MachinePolicy, state: SetState) -> SetProgress:
    """What is stored of the set, with its present template noted. A set that is new to the policy is at rest."""
    template = state.template
    stored = next((each for each in policy.status.rollouts if each.uid == state.machine_set.uid), None)
    if stored is None:
        return _at_rest(state)
    if template.written == stored.written or template.canonical == stored.canonical:
        return replace(stored, written=template.written, canonical=template.canonical)
    tried = [each for each in stored.tried if each != template.written]
    return replace(stored, tried=(*tried, template.written)[-MOST_TRIED:])
