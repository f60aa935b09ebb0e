"""Takes each policy's steps, and keeps its status."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Protocol

from msgspec.structs import replace

from nodesmith.api import conditions
from nodesmith.api.conditions import Condition
from nodesmith.api.core import Json, Node
from nodesmith.api.disruption import Cause
from nodesmith.api.machine import MACHINES, Machine
from nodesmith.api.machineset import MachineSet
from nodesmith.api.policy import (
    FAILURES_REPLACED,
    POLICIES,
    RETIRED_ANNOTATION,
    UP_TO_DATE,
    MachinePolicy,
    PolicyStatus,
    Section,
)
from nodesmith.api.policy_rules import rollout_problems
from nodesmith.api.reasons import CommonReason, PolicyEvent
from nodesmith.controllers.disruption.controller import DisruptionController
from nodesmith.controllers.disruption.gate import Asker, Disruption, Hold
from nodesmith.controllers.policy import failures, rollout
from nodesmith.controllers.policy.acceptance import acceptance, governed, selected_by
from nodesmith.controllers.policy.drift import Template
from nodesmith.controllers.policy.rollout import Action, Decision, Step
from nodesmith.controllers.policy.set_rollout import SetState
from nodesmith.controllers.state.cluster import ClusterState
from nodesmith.controllers.state.sets import Claims
from nodesmith.controllers.state.surge import predecessor_of
from nodesmith.kube.errors import ApiError, gather_all
from nodesmith.kube.patches import status_change
from nodesmith.kube.queue import Outcome, Recheck, Retry, WorkQueue, changed
from nodesmith.specs.rules import Context
from nodesmith.text import shortened

MOST_AT_ONCE = 64


class SetKeeper(Protocol):
    """The controller that keeps each MachineSet at its size, as far as a rollout needs it."""

    def claims(self, machine_set: MachineSet) -> Claims:
        """Return the Machines that the set has, and those that it is about to adopt or release."""

    def is_steady(self, machine_set: MachineSet) -> bool:
        """Say whether the set has acted on its latest spec, knows of all its Machines, and can make more."""

    async def create_successor(self, machine_set: MachineSet, old: Machine) -> Machine:
        """Create the Machine that is to take over from `old`."""


@dataclass
class _Work:
    """What one pass over a policy has decided, before anything is written."""

    selected_sets: int
    states: list[SetState]  # of the sets whose rollout the policy governs
    conditions: list[Condition]
    decision: Decision | None = None  # None without a valid rollout
    steps: list[Step] = field(default_factory=list)  # those of the decision that the gate would let through
    failed: list[Disruption] = field(default_factory=list)  # the Failed Machines that the gate would let go
    holds: list[Hold] = field(default_factory=list)  # on the other steps and Failed Machines

    def has_requests_for(self, condition_type: str) -> bool:
        if condition_type == UP_TO_DATE:
            return bool(self.steps)
        return condition_type == FAILURES_REPLACED and bool(self.failed)

    def conditions_with(self, refusals: Mapping[str, Condition]) -> list[Condition]:
        """Return the conditions, with these refusals in place of those of the same type."""
        return [refusals.get(condition.type, condition) for condition in self.conditions]


class PolicyController:
    """Carries out each MachinePolicy's `rollout` and `failedMachines`.

    A pass decides from the caches, stores the status, and only then acts. Successors are created through the
    MachineSet controller, and every deletion goes through the gate.
    """

    def __init__(
        self,
        cluster: ClusterState,
        sets: SetKeeper,
        disruptions: DisruptionController,
        context: Callable[[], Context],
    ) -> None:
        self._cluster = cluster
        self._disruptions = disruptions
        self._sets = sets
        self._context = context
        self._selected: dict[str, set[str]] = {}  # by policy: the UIDs of its sets
        self._templates: dict[str, Template] = {}  # by the set's UID
        # Successors that something else deleted. They may be gone by the next pass, and must still halt the rollout.
        self._lost: dict[str, list[Machine]] = defaultdict(list)
        self._refusals: dict[str, dict[str, Condition]] = {}  # by policy and type: the request that last failed
        self.queue = WorkQueue("policy", self._reconcile, cluster.clock, workers=4)
        cluster.policies.on_change(self._forget_policy)
        cluster.machine_sets.on_change(self._set_changed)
        cluster.machines.on_change(self._machine_changed)
        # One policy's spec bears on all the others, since the oldest governs a set that several select.
        self.queue.watch(
            cluster.policies, keys=self._all_policies, when=changed(lambda policy: (policy.spec, policy.deleting))
        )
        self.queue.watch(
            cluster.machine_sets, keys=self._all_policies, when=changed(lambda machine_set: machine_set.metadata.labels)
        )
        self.queue.watch(
            cluster.nodes,
            keys=self._policies_of_node,
            when=changed(lambda node: (node.readiness, node.spec)),
            after=lambda: cluster.gather_seconds,
        )

    def _forget_policy(self, old: MachinePolicy | None, new: MachinePolicy | None) -> None:
        if old is not None and new is None:
            self._selected.pop(old.name, None)
            self._refusals.pop(old.name, None)

    def _set_changed(self, old: MachineSet | None, new: MachineSet | None) -> None:
        if old is not None and new is None:
            self._templates.pop(old.uid, None)
            self._lost.pop(old.uid, None)
        elif old is not None and new is not None:
            self._wake(new.uid, at_once=old.spec.template != new.spec.template)

    def _machine_changed(self, old: Machine | None, new: Machine | None) -> None:
        machine = new or old
        owner = machine.controller if machine else None
        if not self._selected or machine is None or owner is None:
            return
        newly_deleted = old is not None and not old.deleting and new is not None and new.deleting
        if newly_deleted and predecessor_of(machine) and not machine.status.node_ref:
            self._lost[owner.uid].append(machine)
        # The autoscaler lowers the replicas for a successor that has failed, unless we delete it first.
        newly_failed = old is not None and not old.failed and machine.failed
        self._wake(owner.uid, at_once=newly_failed and bool(predecessor_of(machine)))

    def _wake(self, set_uid: str, *, at_once: bool) -> None:
        for name in self._policies_of_set(set_uid):
            self.queue.add_after(name, 0 if at_once else self._cluster.gather_seconds)

    def _all_policies(self, _changed: object) -> list[str]:
        return [policy.name for policy in self._cluster.policies]

    def _policies_of_set(self, set_uid: str) -> list[str]:
        return [name for name, uids in self._selected.items() if set_uid in uids]

    def _policies_of_node(self, node: Node) -> Iterator[str]:
        for machine in self._cluster.machines_by_node[node.name]:
            if machine.controller:
                yield from self._policies_of_set(machine.controller.uid)

    async def _reconcile(self, name: str) -> Outcome:
        policy = self._cluster.policies.get(name)
        if policy is None or policy.deleting:
            return None
        work = self._decide(policy)
        # A refusal stays on show while it is retried, or the two messages would alternate.
        earlier = self._refusals.pop(name, {})
        retried = {kind: refusal for kind, refusal in earlier.items() if work.has_requests_for(kind)}
        await self._publish(policy, work, retried)
        for state in work.states:  # any halt that they caused is stored now
            del self._lost[state.machine_set.uid][: len(state.lost)]

        refusals = self._refusals[name] = {}
        if message := await self._take_steps(policy, work):
            refusals[UP_TO_DATE] = conditions.unmet(UP_TO_DATE, CommonReason.REQUEST_FAILED, message)
        if message := await self._replace_failed(work.failed):
            refusals[FAILURES_REPLACED] = conditions.unmet(FAILURES_REPLACED, CommonReason.REQUEST_FAILED, message)
        if refusals:
            await self._publish(policy, work, retried | refusals)
            return Retry()
        return self._next_pass(work)

    def _decide(self, policy: MachinePolicy) -> _Work:
        cluster = self._cluster
        policies = list(cluster.policies)
        selected = selected_by(policy, cluster.machine_sets)
        self._selected[policy.name] = {machine_set.uid for machine_set in selected} if policy.spec.sections else set()
        states = [self._state(machine_set) for machine_set in governed(policy, Section.ROLLOUT, selected, policies)]
        work = _Work(len(selected), states, [acceptance(policy, selected, policies)])
        if policy.spec.rollout and not any(rollout_problems(policy.spec.rollout)):
            work.decision = rollout.decide(policy, states, cluster.node_of, cluster.clock.now())
            work.steps, holds = self._admitted_steps(policy, work.decision.steps)
            work.conditions.append(rollout.with_holds(work.decision.condition, holds))
            work.holds += holds
        if policy.spec.failed_machines:
            sets = governed(policy, Section.FAILED_MACHINES, selected, policies)
            work.failed, holds = self._admitted_failures(policy, sets)
            work.conditions.append(failures.condition(holds))
            work.holds += holds
        return work

    def _next_pass(self, work: _Work) -> Recheck | None:
        soonest = self._cluster.gather_seconds
        if work.steps or work.failed:
            return Recheck(soonest)
        waits = [hold.seconds for hold in work.holds if hold.seconds]
        if work.decision and work.decision.recheck:
            waits.append(work.decision.recheck)
        # Each Machine has moments of its own, and a pass for each would cost the square of the pool.
        return Recheck(max(min(waits), soonest)) if waits else None

    def _admitted_steps(self, policy: MachinePolicy, wanted: Sequence[Step]) -> tuple[list[Step], list[Hold]]:
        """Return the first steps that the gate would let through, and why it holds others."""
        steps, holds = [], []
        for step in wanted:
            hold = None if step.action is Action.SURGE else self._disruptions.hold_on(_request(policy, step))
            if hold:
                holds.append(hold)
            else:
                steps.append(step)
        return steps[:MOST_AT_ONCE], holds

    def _admitted_failures(
        self, policy: MachinePolicy, sets: Iterable[MachineSet]
    ) -> tuple[list[Disruption], list[Hold]]:
        """Return the Failed Machines that the gate would let go, and why it holds others."""
        admitted, holds = [], []
        for machine_set in sets:
            members = self._sets.claims(machine_set).members
            for request in failures.requests(Asker(POLICIES.kind, policy.name), members, self._cluster.node_of):
                if hold := self._disruptions.hold_on(request):
                    holds.append(hold)
                else:
                    admitted.append(request)
        return admitted, holds

    def _state(self, machine_set: MachineSet) -> SetState:
        uid = machine_set.uid
        self._templates[uid] = Template.of(machine_set, self._context(), self._templates.get(uid))
        return SetState(
            machine_set,
            self._sets.claims(machine_set),
            self._templates[uid],
            steady=self._sets.is_steady(machine_set),
            lost=list(self._lost[uid]),
        )

    async def _take_steps(self, policy: MachinePolicy, work: _Work) -> str | None:
        """Take the rollout's steps, and return what the API server refused, if anything."""
        try:
            # One first, so that a request that cannot succeed is made once.
            for batch in (work.steps[:1], work.steps[1:]):
                if batch and self._would_decide_again(policy, work.states, batch):
                    await gather_all(self._take(policy, step) for step in batch)
        except ApiError as error:
            return f"{error} (retrying)"
        return None

    def _would_decide_again(self, policy: MachinePolicy, states: Sequence[SetState], steps: Sequence[Step]) -> bool:
        """Tell whether the steps still stand, after whatever happened during our last request."""
        cluster = self._cluster
        latest = cluster.policies.get(policy.name)
        if latest is None or (latest.uid, latest.spec) != (policy.uid, policy.spec):
            return False
        fresh = []
        for state in states:
            machine_set = cluster.machine_sets.get(state.machine_set.name)
            if machine_set is None or machine_set.spec != state.machine_set.spec:
                return False
            fresh.append(self._state(machine_set))
        again = rollout.decide(latest, fresh, cluster.node_of, cluster.clock.now())
        still_wanted = {(step.action, step.machine.uid) for step in again.steps}
        return all((step.action, step.machine.uid) in still_wanted for step in steps)

    async def _take(self, policy: MachinePolicy, step: Step) -> None:
        machine = step.machine
        if step.action is Action.SURGE:
            successor = await self._sets.create_successor(step.machine_set, machine)
            message = f"MachinePolicy {policy.name} made Machine {successor.name} to replace it, because {step.why}"
            self._cluster.events.normal(MACHINES, machine, PolicyEvent.REPLACEMENT_CREATED, message)
            return
        why = shortened(step.why, conditions.MAX_MESSAGE_LENGTH)
        annotations = {RETIRED_ANNOTATION: why} if step.action is Action.RETIRE else {}
        await self._disruptions.delete(_request(policy, step), annotations)

    async def _replace_failed(self, requests: Sequence[Disruption]) -> str | None:
        """Delete the Failed Machines, and return what the API server refused, if anything.

        The next pass reports any other hold.
        """
        try:
            holds = await self._disruptions.delete_each(requests)
        except ApiError as error:
            return f"{error} (retrying)"
        return next((hold.message for hold in holds if hold.reason == CommonReason.REQUEST_FAILED), None)

    async def _publish(self, policy: MachinePolicy, work: _Work, refusals: Mapping[str, Condition]) -> None:
        """Store the status, and warn of each trouble that is new."""
        wanted = work.conditions_with(refusals)
        for condition in wanted:
            before = conditions.find(policy.status.conditions, condition.type)
            if condition.troubled and (before is None or before.reason != condition.reason):
                assert isinstance(condition.reason, StrEnum)  # this process made the condition
                self._cluster.events.warning(POLICIES, policy, condition.reason, condition.message)
        lapsed = {UP_TO_DATE, FAILURES_REPLACED} - {condition.type for condition in wanted}

        def change(latest: MachinePolicy) -> Json | None:
            old = latest.status
            new = replace(
                _with_rollout(old, policy, work.decision),
                observed_generation=policy.metadata.generation,
                machine_sets=work.selected_sets,
                conditions=conditions.merged(old.conditions, wanted, self._cluster.clock.now(), lapsed),
            )
            return status_change(old, new)

        await self._cluster.policies.update(policy, change, "status")


def _with_rollout(status: PolicyStatus, policy: MachinePolicy, decision: Decision | None) -> PolicyStatus:
    if decision is None:
        # A mistake in the spec must not make the rollout forget where it was.
        rollouts = status.rollouts if policy.spec.rollout else ()
        return replace(status, replicas=None, available=None, outdated=None, rollouts=rollouts)
    return replace(
        status,
        replicas=decision.replicas,
        available=decision.available,
        outdated=decision.outdated,
        rollouts=decision.progress,
    )


def _request(policy: MachinePolicy, step: Step) -> Disruption:
    return Disruption(step.machine, Cause.ROLLOUT, Asker(POLICIES.kind, policy.name), step.why)
