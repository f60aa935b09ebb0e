"""Takes each policy's steps, and keeps its status."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Protocol

import msgspec
from msgspec.structs import replace

from nodesmith.api import conditions
from nodesmith.api.conditions import Condition
from nodesmith.api.core import Json, Node
from nodesmith.api.disruption import Cause
from nodesmith.api.machine import MACHINES, Machine
from nodesmith.api.machineset import MachineSet
from nodesmith.api.policy import FAILURES_REPLACED, POLICIES, RETIRED_ANNOTATION, UP_TO_DATE, MachinePolicy, Section
from nodesmith.api.policy_rules import rollout_problems
from nodesmith.controllers.disruption.controller import REQUEST_FAILED, DisruptionController
from nodesmith.controllers.disruption.gate import Asker, Disruption, Hold
from nodesmith.controllers.policy import failures, rollout
from nodesmith.controllers.policy.acceptance import acceptance, governed
from nodesmith.controllers.policy.drift import Template
from nodesmith.controllers.policy.rollout import Action, Decision, Step
from nodesmith.controllers.policy.set_rollout import SetState
from nodesmith.controllers.state.cluster import ClusterState
from nodesmith.controllers.state.sets import Claims
from nodesmith.controllers.state.surge import predecessor_of
from nodesmith.kube.errors import ApiError, gather_all
from nodesmith.kube.meta import merge_patch
from nodesmith.kube.queue import Outcome, Recheck, Retry, WorkQueue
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


class PolicyController:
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
        cluster.policies.on_change(self._policy_changed)
        cluster.machine_sets.on_change(self._set_changed)
        cluster.machines.on_change(self._machine_changed)
        cluster.nodes.on_change(self._node_changed)

    def _policy_changed(self, old: MachinePolicy | None, new: MachinePolicy | None) -> None:
        if old is not None and new is None:
            self._selected.pop(old.name, None)
            self._refusals.pop(old.name, None)
        if (old and (old.spec, old.deleting)) != (new and (new.spec, new.deleting)):
            self._wake_all()

    def _set_changed(self, old: MachineSet | None, new: MachineSet | None) -> None:
        if old is not None and new is None:
            self._templates.pop(old.uid, None)
            self._lost.pop(old.uid, None)
        if old is None or new is None or old.metadata.labels != new.metadata.labels:
            self._wake_all()
        else:
            self._wake(new.uid, at_once=old.spec.template != new.spec.template)

    def _machine_changed(self, old: Machine | None, new: Machine | None) -> None:
        if not self._selected or not (machine := new or old) or not (owner := machine.controller):
            return
        newly_deleted = old is not None and not old.deleting and new is not None and new.deleting
        if newly_deleted and predecessor_of(machine) and not machine.status.node_ref:
            self._lost[owner.uid].append(machine)
        # The autoscaler lowers the replicas for a successor that has failed, unless we delete it first.
        newly_failed = old is not None and not old.failed and machine.failed
        self._wake(owner.uid, at_once=newly_failed and bool(predecessor_of(machine)))

    def _node_changed(self, old: Node | None, new: Node | None) -> None:
        if (old and (old.readiness, old.spec)) != (new and (new.readiness, new.spec)) and (node := new or old):
            for machine in self._cluster.machines_by_node[node.name]:
                self._machine_changed(None, machine)

    def _wake(self, set_uid: str, *, at_once: bool = False) -> None:
        for name, uids in self._selected.items():
            if set_uid in uids:
                self.queue.add_after(name, 0 if at_once else self._cluster.gather_seconds)

    def _wake_all(self) -> None:
        for policy in self._cluster.policies:
            self.queue.add(policy.name)

    async def _reconcile(self, name: str) -> Outcome:
        cluster = self._cluster
        if (policy := cluster.policies.get(name)) is None or policy.deleting:
            return None
        policies = list(cluster.policies)
        selected = sorted(filter(policy.selects, cluster.machine_sets), key=lambda each: each.name)
        self._selected[name] = {machine_set.uid for machine_set in selected} if policy.spec.sections else set()
        states = [self._state(each) for each in governed(policy, Section.ROLLOUT, selected, policies)]
        found, decision = [acceptance(policy, selected, policies)], None
        steps: list[Step] = []
        holds: list[Hold] = []
        if policy.spec.rollout and not any(rollout_problems(policy.spec.rollout)):
            decision = rollout.decide(policy, states, cluster.node_of, cluster.clock.now())
            steps, holds = self._admitted_steps(policy, decision.steps)
            found.append(rollout.with_holds(decision.condition, holds))
        failed, failed_holds = self._admitted_failures(
            policy, governed(policy, Section.FAILED_MACHINES, selected, policies)
        )
        if policy.spec.failed_machines:
            found.append(failures.condition(failed_holds))
        to_do = {UP_TO_DATE: bool(steps), FAILURES_REPLACED: bool(failed)}
        before = self._refusals.pop(name, {})
        # A refusal stays on show while it is retried, or the two messages would alternate.
        found = [before.get(each.type, each) if to_do.get(each.type) else each for each in found]
        await self._publish(policy, len(selected), found, decision)
        for state in states:
            del self._lost[state.machine_set.uid][: len(state.lost)]

        refusals = self._refusals[name] = {}
        try:
            # One first, so that a request that cannot succeed is made once.
            for batch in (steps[:1], steps[1:]):
                if batch and self._still_holds(policy, states, batch):
                    await gather_all(self._take(policy, step) for step in batch)
        except ApiError as error:
            refusals[UP_TO_DATE] = conditions.unmet(UP_TO_DATE, REQUEST_FAILED, f"{error} (retrying)")
        if refusal := await self._replace_failed(failed):
            refusals[FAILURES_REPLACED] = conditions.unmet(FAILURES_REPLACED, REQUEST_FAILED, refusal)
        if refusals:
            await self._publish(policy, len(selected), [refusals.get(each.type, each) for each in found], decision)
            return Retry()
        if any(to_do.values()):
            return Recheck(cluster.gather_seconds)
        waits = [decision.recheck if decision else None, *(hold.seconds for hold in (*holds, *failed_holds))]
        wait = min(filter(None, waits), default=None)
        # Each Machine has moments of its own, and a pass for each would cost the square of the pool.
        return Recheck(max(wait, cluster.gather_seconds)) if wait else None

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
        uid, sets = machine_set.uid, self._sets
        template = self._templates[uid] = Template.of(machine_set, self._context(), self._templates.get(uid))
        return SetState(
            machine_set, sets.claims(machine_set), template, sets.is_steady(machine_set), [*self._lost[uid]]
        )

    def _still_holds(self, policy: MachinePolicy, states: Sequence[SetState], steps: Sequence[Step]) -> bool:
        """Whether the steps would be decided again, after whatever happened during our last request."""
        cluster = self._cluster
        latest, sets = cluster.policies.get(policy.name), [cluster.machine_sets.get(s.machine_set.name) for s in states]
        if latest is None or (latest.uid, latest.spec) != (policy.uid, policy.spec):
            return False
        fresh = [
            self._state(each)
            for each, was in zip(sets, states, strict=True)
            if each and each.spec == was.machine_set.spec
        ]
        if len(fresh) < len(states):
            return False
        again = rollout.decide(latest, fresh, cluster.node_of, cluster.clock.now()).steps
        return {(step.action, step.machine.uid) for step in steps} <= {
            (step.action, step.machine.uid) for step in again
        }

    async def _take(self, policy: MachinePolicy, step: Step) -> None:
        machine = step.machine
        if step.action is Action.SURGE:
            successor = await self._sets.create_successor(step.machine_set, machine)
            message = f"MachinePolicy {policy.name} made Machine {successor.name} to replace it, because {step.why}"
            self._cluster.events.normal(MACHINES, machine, "ReplacementCreated", message)
            return
        why = shortened(step.why, conditions.MAX_MESSAGE_LENGTH)
        annotations = {RETIRED_ANNOTATION: why} if step.action is Action.RETIRE else {}
        await self._disruptions.delete(_request(policy, step), annotations)

    async def _replace_failed(self, requests: Sequence[Disruption]) -> str | None:
        """Return what the API server refused, if anything. The next pass reports any other hold."""
        try:
            holds = await self._disruptions.delete_each(requests)
        except ApiError as error:
            return f"{error} (retrying)"
        return next((hold.message for hold in holds if hold.reason == REQUEST_FAILED), None)

    async def _publish(
        self, policy: MachinePolicy, sets: int, found: Sequence[Condition], decision: Decision | None
    ) -> None:
        for condition in found:
            before = conditions.find(policy.status.conditions, condition.type)
            if condition.troubled and (before is None or before.reason != condition.reason):
                self._cluster.events.warning(POLICIES, policy, condition.reason, condition.message)
        lapsed = {UP_TO_DATE, FAILURES_REPLACED} - {condition.type for condition in found}

        def change(latest: MachinePolicy) -> Json | None:
            old = latest.status
            new = replace(
                old,
                observed_generation=policy.metadata.generation,
                machine_sets=sets,
                replicas=decision and decision.replicas,
                available=decision and decision.available,
                outdated=decision and decision.outdated,
                # A mistake in the spec must not make the rollout forget where it was.
                rollouts=decision.progress if decision else old.rollouts if policy.spec.rollout else (),
                conditions=conditions.merged(old.conditions, found, self._cluster.clock.now(), lapsed),
            )
            patch = merge_patch(msgspec.to_builtins(old), msgspec.to_builtins(new))
            return {"status": patch} if patch else None

        await self._cluster.policies.update(policy, change, "status")


def _request(policy: MachinePolicy, step: Step) -> Disruption:
    return Disruption(step.machine, Cause.ROLLOUT, Asker(POLICIES.kind, policy.name), step.why)
