"""Takes each policy's steps, and keeps its status."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields
from enum import StrEnum
from typing import Protocol

from msgspec.structs import replace

from nodesmith.api import conditions
from nodesmith.api.conditions import Condition
from nodesmith.api.core import Json, Node
from nodesmith.api.disruption import Cause
from nodesmith.api.holds import hold_values
from nodesmith.api.machine import MACHINES, Machine
from nodesmith.api.machineset import MachineSet
from nodesmith.api.policy import (
    FAILURES_REPLACED,
    FALLBACKS_RETURNED,
    POLICIES,
    RETIRED_ANNOTATION,
    UP_TO_DATE,
    MachinePolicy,
    PolicyStatus,
    Section,
    governing,
    named_startup_taints,
    span,
)
from nodesmith.api.policy_rules import rollout_problems
from nodesmith.api.reasons import CommonReason, PolicyEvent
from nodesmith.controllers.disruption.controller import DisruptionController
from nodesmith.controllers.disruption.gate import Asker, Disruption, Hold
from nodesmith.controllers.policy import failures, rollout
from nodesmith.controllers.policy.acceptance import acceptance, governed, selected_by
from nodesmith.controllers.policy.drift import Template
from nodesmith.controllers.policy.inputs import InputSource
from nodesmith.controllers.policy.outdated import Target
from nodesmith.controllers.policy.pod_reader import PodReader
from nodesmith.controllers.policy.pods import PodFacts
from nodesmith.controllers.policy.rollout import Counts, Decision
from nodesmith.controllers.policy.set_rollout import SetState
from nodesmith.controllers.policy.steps import Action, Return, Step
from nodesmith.controllers.policy.up_to_date import with_holds
from nodesmith.controllers.state.cluster import ClusterState
from nodesmith.controllers.state.sets import Claims
from nodesmith.controllers.state.surge import predecessor_of
from nodesmith.kube.errors import ApiError, gather_all
from nodesmith.kube.patches import status_change
from nodesmith.kube.queue import Outcome, Recheck, Retry, WorkQueue, changed
from nodesmith.specs.rules import Context
from nodesmith.text import shortened

MOST_AT_ONCE = 64
FIRST_READS = 30  # seconds for which a policy waits until all its sets' inputs are read


class SetKeeper(Protocol):
    """The controller that keeps each MachineSet at its size, as far as a rollout needs it."""

    def claims(self, machine_set: MachineSet) -> Claims:
        """Return the Machines that the set has, and those that it is about to adopt or release."""

    def is_steady(self, machine_set: MachineSet) -> bool:
        """Say whether the set has acted on its latest spec, knows of all its Machines, and can make more."""

    async def create_successor(self, machine_set: MachineSet, old: Machine, *, returning: bool = False) -> Machine:
        """Create the Machine that is to take over from `old`."""


@dataclass
class _Work:
    """What one pass over a policy has decided, before anything is written."""

    selected_sets: int
    states: list[SetState]  # of the sets whose rollout the policy governs
    conditions: list[Condition]
    pods: PodFacts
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
        *,
        user_data: InputSource,
        images: InputSource,
    ) -> None:
        self._cluster = cluster
        self._disruptions = disruptions
        self._sets = sets
        self._context = context
        self._user_data = user_data
        self._images = images
        self._pod_readers: dict[str, PodReader] = defaultdict(lambda: PodReader(cluster.client, cluster.clock))
        self._selected: dict[str, set[str]] = {}  # by policy: the UIDs of its sets
        self._templates: dict[str, Template] = {}  # by the set's UID
        # Successors that something else deleted. They may be gone by the next pass, and must still halt the rollout.
        self._lost: dict[str, list[Machine]] = defaultdict(list)
        self._refusals: dict[str, dict[str, Condition]] = {}  # by policy and type: the request that last failed
        self._reading_since: dict[str, float] = {}  # by policy: since when an input of one of its sets is pending
        self.queue = WorkQueue("policy", self._reconcile, cluster.clock, workers=4)
        cluster.policies.on_change(self._forget_policy)
        cluster.machine_sets.on_change(self._set_changed)
        cluster.machines.on_change(self._machine_changed)
        for source in (user_data, images):
            source.on_change.append(lambda set_uid: self._wake(set_uid, at_once=True))
        # One policy's spec bears on all the others, since the oldest governs a set that several select.
        self.queue.watch(
            cluster.policies, keys=self._all_policies, when=changed(lambda policy: (policy.spec, policy.deleting))
        )
        self.queue.watch(cluster.policies, when=changed(lambda policy: policy.image_check))
        self.queue.watch(
            cluster.machine_sets, keys=self._all_policies, when=changed(lambda machine_set: machine_set.metadata.labels)
        )
        self.queue.watch(
            cluster.nodes,
            keys=self._policies_of_node,
            when=changed(lambda node: (node.status.conditions, node.spec, hold_values(node))),
            after=lambda: cluster.gather_seconds,
        )

    def _forget_policy(self, old: MachinePolicy | None, new: MachinePolicy | None) -> None:
        if old is not None and new is None:
            self._selected.pop(old.name, None)
            self._refusals.pop(old.name, None)
            self._pod_readers.pop(old.name, None)
            self._reading_since.pop(old.name, None)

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
        reader = self._pod_readers[name]
        try:
            work = await self._decide_with_pods(policy, reader)
        except ApiError as error:
            await self._report_unreadable_pods(policy, error)
            return Retry()
        if work is None:
            return Recheck(self._cluster.gather_seconds)
        hold_recheck = reader.end_pass(work.pods)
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
        return self._next_pass(work, hold_recheck)

    async def _decide_with_pods(self, policy: MachinePolicy, reader: PodReader) -> _Work | None:
        """Decide, and read the pods that the decision asks about until it has all. None if it is too early to."""
        pods = await reader.begin_pass()
        while self._cluster.policies.get(policy.name) is policy:
            work = self._decide(policy, pods)
            if self._awaits_inputs(policy, work):
                break
            if not pods.missing:
                return work
            await reader.complete(pods)
        return None

    def _awaits_inputs(self, policy: MachinePolicy, work: _Work) -> bool:
        """Wait briefly for first reads, so that the status does not flicker after a restart. Then go on without."""
        if not any(state.target.pending for state in work.states):
            self._reading_since.pop(policy.name, None)
            return False
        now = self._cluster.clock.monotonic()
        return now - self._reading_since.setdefault(policy.name, now) < FIRST_READS

    async def _report_unreadable_pods(self, policy: MachinePolicy, error: ApiError) -> None:
        message = f"cannot read pods, so nothing is replaced: {error} (retrying)"
        refusal = conditions.unmet(UP_TO_DATE, CommonReason.REQUEST_FAILED, message)
        now = self._cluster.clock.now()
        await self._cluster.policies.update(
            policy, lambda latest: conditions.patch(latest.status.conditions, [refusal], now), "status"
        )

    def _decide(self, policy: MachinePolicy, pods: PodFacts) -> _Work:
        cluster = self._cluster
        policies = list(cluster.policies)
        selected = selected_by(policy, cluster.machine_sets)
        self._selected[policy.name] = {machine_set.uid for machine_set in selected} if policy.spec.sections else set()
        states = [self._state(machine_set) for machine_set in governed(policy, Section.ROLLOUT, selected, policies)]
        work = _Work(len(selected), states, [acceptance(policy, selected, policies)], pods)
        if policy.spec.rollout and not any(rollout_problems(policy.spec.rollout)):
            work.decision = rollout.decide(policy, states, cluster.node_of, pods, cluster.clock.now())
            work.steps, holds = self._admitted_steps(policy, work.decision.steps)
            work.conditions.append(with_holds(work.decision.condition, holds))
            work.conditions += filter(None, [work.decision.returns])
            work.holds += holds
        if policy.spec.failed_machines:
            sets = governed(policy, Section.FAILED_MACHINES, selected, policies)
            work.failed, holds = self._admitted_failures(policy, sets)
            work.conditions.append(failures.condition(holds))
            work.holds += holds
        return work

    def _next_pass(self, work: _Work, hold_recheck: float | None) -> Recheck | None:
        soonest = self._cluster.gather_seconds
        if work.steps or work.failed:
            return Recheck(soonest)
        waits = [hold.seconds for hold in work.holds if hold.seconds]
        if hold_recheck is not None:
            waits.append(hold_recheck)
        if work.decision and work.decision.recheck is not None:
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
        policies = self._cluster.policies
        falls_back = governing(policies, machine_set, Section.FALLBACK)
        fallback = falls_back.spec.fallback if falls_back else None
        return SetState(
            machine_set,
            self._sets.claims(machine_set),
            Target(self._templates[uid], self._user_data.current(machine_set), self._images.current(machine_set)),
            steady=self._sets.is_steady(machine_set),
            lost=list(self._lost[uid]),
            startup_taints=named_startup_taints(policies, machine_set),
            return_after=span(fallback.return_after) if fallback else None,
        )

    async def _take_steps(self, policy: MachinePolicy, work: _Work) -> str | None:
        """Take the rollout's steps, and return what the API server refused, if anything."""
        try:
            # One first, so that a request that cannot succeed is made once.
            for batch in (work.steps[:1], work.steps[1:]):
                if batch and self._would_decide_again(policy, work, batch):
                    await gather_all(self._take(policy, step) for step in batch)
        except ApiError as error:
            return f"{error} (retrying)"
        return None

    def _would_decide_again(self, policy: MachinePolicy, work: _Work, steps: Sequence[Step]) -> bool:
        """Tell whether the steps still stand, after whatever happened during our last request."""
        cluster = self._cluster
        latest = cluster.policies.get(policy.name)
        if latest is None or (latest.uid, latest.spec) != (policy.uid, policy.spec):
            return False
        fresh = []
        for state in work.states:
            machine_set = cluster.machine_sets.get(state.machine_set.name)
            if machine_set is None or machine_set.spec != state.machine_set.spec:
                return False
            fresh.append(self._state(machine_set))
        assert work.decision is not None
        # What was stored for these very steps, such as the wait that a return begins, must not count against them.
        before = replace(latest, status=replace(latest.status, rollouts=work.decision.progress))
        again = rollout.decide(before, fresh, cluster.node_of, work.pods, cluster.clock.now())
        still_wanted = {(step.action, step.machine.uid) for step in again.steps}
        return all((step.action, step.machine.uid) in still_wanted for step in steps)

    async def _take(self, policy: MachinePolicy, step: Step) -> None:
        machine = step.machine
        if step.action is Action.SURGE:
            successor = await self._sets.create_successor(
                step.machine_set, machine, returning=step.returns is Return.STARTS
            )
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
        lapsed = {UP_TO_DATE, FAILURES_REPLACED, FALLBACKS_RETURNED} - {condition.type for condition in wanted}

        def change(latest: MachinePolicy) -> Json | None:
            old = latest.status
            new = replace(
                _with_rollout(old, policy, work),
                observed_generation=policy.metadata.generation,
                observed_image_check=policy.image_check,
                machine_sets=work.selected_sets,
                conditions=conditions.merged(old.conditions, wanted, self._cluster.clock.now(), lapsed),
            )
            return status_change(old, new)

        await self._cluster.policies.update(policy, change, "status")


def _with_rollout(status: PolicyStatus, policy: MachinePolicy, work: _Work) -> PolicyStatus:
    if work.decision is None:
        # A mistake in the spec must not make the rollout forget where it was.
        rollouts = status.rollouts if policy.spec.rollout else ()
        return replace(status, rollouts=rollouts, **{count.name: None for count in fields(Counts)})
    return replace(status, rollouts=work.decision.progress_with(work.steps), **asdict(work.decision.counts))


def _request(policy: MachinePolicy, step: Step) -> Disruption:
    return Disruption(step.machine, Cause.ROLLOUT, Asker(POLICIES.kind, policy.name), step.why)
