"""Picks out what a plan counts as a failure, as opposed to a wait."""

from collections.abc import Iterator, Sequence

from nodesmith.api.conditions import Condition
from nodesmith.api.controlplane import CONTROL_PLANE_SETS
from nodesmith.api.healthcheck import HEALTH_CHECKS
from nodesmith.api.machineset import MACHINE_SETS
from nodesmith.api.policy import ACCEPTED, POLICIES
from nodesmith.api.reasons import CommonReason, MachineReason, RolloutReason, Veto
from nodesmith.check.policies import is_unmeetable
from nodesmith.insight.blocker import Blocker, from_condition
from nodesmith.insight.diagnosis import BAD_WHEN_TRUE
from nodesmith.insight.plan.journal import Action, Change
from nodesmith.insight.snapshot import ClusterSnapshot
from nodesmith.kube.meta import Resource, T

FINAL = (RolloutReason.HALTED, Veto.FROZEN, CommonReason.INVALID_SPEC)  # only a person ends these


def failed_machines(changes: Sequence[Change]) -> Iterator[Blocker]:
    """Yield the Machines that fail during the plan. One that has failed already is no news."""
    for change in changes:
        if change.action is Action.FAIL:
            message = "; ".join(change.details)
            yield Blocker(kind=change.kind, name=change.subject.name, reason=MachineReason.FAILED, message=message)


def failures_at_end(cluster: ClusterSnapshot) -> Iterator[Blocker]:
    """Yield the policies, sets and checks that the plan leaves halted, frozen or refused, even if they are so now."""
    for policy in cluster.policies:
        yield from _final(POLICIES, policy, policy.status.conditions)
        for gate in filter(is_unmeetable, policy.spec.rollout.readiness_gates if policy.spec.rollout else ()):
            message = f"no healthy Node has {gate.condition_type}={gate.status}, so every rollout would halt"
            yield Blocker(kind=POLICIES.kind, name=policy.name, reason=CommonReason.INVALID_SPEC, message=message)
    for machine_set in cluster.machine_sets:
        yield from _final(MACHINE_SETS, machine_set, machine_set.status.conditions)
    for check in cluster.checks:
        yield from _final(HEALTH_CHECKS, check, check.status.conditions)
    for subject in cluster.control_planes:
        for condition in subject.status.conditions:
            if condition.status == "True" and condition.type in BAD_WHEN_TRUE:
                yield from_condition(CONTROL_PLANE_SETS, subject, condition)


def _final(resource: Resource[T], subject: T, conditions: Sequence[Condition]) -> Iterator[Blocker]:
    for condition in conditions:
        if condition.status != "True" and (condition.type == ACCEPTED or condition.reason in FINAL):
            yield from_condition(resource, subject, condition)
