"""Whether a Machine is sick, and whether a check may act."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from nodesmith.api import conditions, keys
from nodesmith.api.conditions import Condition
from nodesmith.api.core import Node
from nodesmith.api.disruption import Cause
from nodesmith.api.duration import parse_duration
from nodesmith.api.healthcheck import BARE_METAL_ANNOTATION, REMEDIATION_ALLOWED, HealthCheckSpec
from nodesmith.api.machine import Machine
from nodesmith.controllers.disruption.gate import failure_of, why_failed
from nodesmith.controllers.state.readiness import has_been_ready

REREGISTRATION_GRACE = timedelta(minutes=1)
LINKING_GRACE = timedelta(minutes=1)
RECOVERY = timedelta(minutes=2)  # for Nodes to come back, once an outage seems to be over
LONG_AGO = datetime.fromtimestamp(0, UTC)


@dataclass(frozen=True)
class Verdict:
    healthy: bool = False
    cause: Cause | None = None
    why: str = ""
    due: datetime | None = None  # when to remediate
    sick_since: datetime | None = None  # for the cause Unhealthy


@dataclass(frozen=True)
class HealthRules:
    """A check's spec, with its durations read."""

    timeouts: tuple[tuple[str, str, timedelta], ...]
    startup: timedelta

    @classmethod
    def of(cls, spec: HealthCheckSpec) -> "HealthRules":
        """Raises ValueError, naming the field."""
        if problem := spec.selector.problem():
            raise ValueError(f"spec.selector.{problem}")
        timeouts = tuple(
            (each.type, each.status, _duration(each.timeout, f"spec.unhealthyConditions[{index}].timeout"))
            for index, each in enumerate(spec.unhealthy_conditions)
        )
        return cls(timeouts, _duration(spec.node_startup_timeout, "spec.nodeStartupTimeout"))


def _duration(text: str, field: str) -> timedelta:
    if (seconds := parse_duration(text)) is None or seconds < 0:
        raise ValueError(f"{field}: {text!r} is not a duration, such as 300s or 10m")
    return timedelta(seconds=seconds)


def assess(rules: HealthRules, machine: Machine, node: Node | None, missing_since: datetime) -> Verdict:
    """`missing_since` is when the Machine's Node was first missed or, if it never had one, when this process began."""
    if machine.deleting:
        return Verdict()
    if machine.failed:
        return Verdict(False, failure_of(machine, node), why_failed(machine), LONG_AGO)
    if machine.status.node_ref is None:
        return _starting(rules, machine, missing_since)
    if node is None:
        return _without_node(machine, missing_since)
    symptoms = [
        ((condition.last_transition_time or LONG_AGO) + timeout, kind, status, timeout)
        for kind, status, timeout in rules.timeouts
        for condition in node.status.conditions
        if (condition.type, condition.status) == (kind, status)
    ]
    if not symptoms:
        return Verdict(healthy=BARE_METAL_ANNOTATION not in machine.metadata.annotations)
    due, kind, status, timeout = min(symptoms)
    if any(symptom[1:3] == (keys.TERMINATING_CONDITION, "True") for symptom in symptoms):
        return Verdict(False, Cause.SPOT, f"Node {node.name} has {kind}={status}", due)
    if not (node.ready or has_been_ready(machine)):
        return Verdict(False, Cause.NEVER_JOINED, f"Node {node.name} registered, but never became Ready", due)
    return Verdict(False, Cause.UNHEALTHY, f"Node {node.name} has {kind}={status}", due, due - timeout)


def _without_node(machine: Machine, missing_since: datetime) -> Verdict:
    due = missing_since + REREGISTRATION_GRACE
    if has_been_ready(machine):
        return Verdict(False, Cause.UNHEALTHY, "its Node was deleted", due, missing_since)
    return Verdict(False, Cause.NEVER_JOINED, "its Node was deleted, and had never become Ready", due)


def _starting(rules: HealthRules, machine: Machine, watched_since: datetime) -> Verdict:
    if not rules.startup:
        return Verdict()
    # Time spent queueing for an instance does not count against its boot.
    record = machine.record()
    since = (record.seen_at if record else None) or machine.metadata.creation_timestamp or LONG_AGO
    settled = machine.condition(conditions.SETTLED)
    why = f"it got no Node in {rules.startup}" + (f": {settled.message}" if settled and settled.message else "")
    # A Node that joined while we were down may be at work, and only not linked yet.
    due = max(since + rules.startup, watched_since + min(rules.startup, LINKING_GRACE))
    return Verdict(False, Cause.NEVER_JOINED, why, due)


def limit(max_unhealthy: int | str, total: int) -> int:
    text = str(max_unhealthy)
    return max(total * int(text[:-1]) // 100 if text.endswith("%") else int(text), 0)


def permission(max_unhealthy: int | str, total: int, healthy: int) -> Condition:
    """Machines that are starting, leaving, or sick but not yet due all count, which is what stops a storm."""
    most, unhealthy = limit(max_unhealthy, total), total - healthy
    if unhealthy <= most:
        return conditions.met(REMEDIATION_ALLOWED)
    message = (
        "Remediation is not allowed, the number of not started or unhealthy machines exceeds maxUnhealthy "
        f"(total: {total}, unhealthy: {unhealthy}, maxUnhealthy: {max_unhealthy})"
    )
    if most == 0:
        message += f". {max_unhealthy} of {total} is 0, so this check can never remediate: raise maxUnhealthy"
    else:
        message += ". Look for a common cause, or delete the sick Machines by hand"
    return conditions.unmet(REMEDIATION_ALLOWED, "TooManyUnhealthy", message)
