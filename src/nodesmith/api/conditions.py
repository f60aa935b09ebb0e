"""Conditions as the Machine API writes them: sorted by type, and with a severity when they are not True."""

from collections.abc import Iterable
from datetime import datetime
from enum import StrEnum

from msgspec.structs import replace

from nodesmith.api.reasons import AuthorityReason, Reason
from nodesmith.kube.meta import Json, Struct, timestamp
from nodesmith.text import shortened

# Upstream's, on Machines.
INSTANCE_EXISTS = "InstanceExists"
DRAINABLE = "Drainable"
TERMINABLE = "Terminable"
DRAINED = "Drained"
PAUSED = "Paused"

# Ours, on Machines.
SETTLED = "Settled"
VIABLE = "Viable"
INSTANCE_CONFIGURED = "InstanceConfigured"
NODE_LINKED = "NodeLinked"


# Ours, on MachineSets.
SCALABLE = "Scalable"
MACHINES_UNBLOCKED = "MachinesUnblocked"
REMOVALS_UNBLOCKED = "RemovalsUnblocked"

MAX_MESSAGE_LENGTH = 2000


class Severity(StrEnum):
    """How much attention a condition that is not True needs."""

    INFO = "Info"  # an ordinary wait
    WARNING = "Warning"  # retried, but may need a person
    ERROR = "Error"  # not retried


class Condition(Struct, frozen=True):
    """One entry of `status.conditions`."""

    type: str
    status: str
    reason: str = ""
    severity: str = ""
    message: str = ""
    last_transition_time: str = ""

    @property
    def troubled(self) -> bool:
        """Whether it shows more than an ordinary wait."""
        return self.status != "True" and self.severity != Severity.INFO


def met(kind: str, message: str = "") -> Condition:
    """Return a condition that is True."""
    return Condition(type=kind, status="True", message=message)


def unmet(kind: str, reason: Reason, message: str, severity: Severity = Severity.WARNING) -> Condition:
    """Return a condition that is False."""
    return bounded(Condition(type=kind, status="False", reason=reason, severity=severity, message=message))


def bounded(condition: Condition) -> Condition:
    """Return the condition with its message cut to the length that is stored."""
    if not condition.message:
        return condition
    return replace(condition, message=shortened(condition.message, MAX_MESSAGE_LENGTH))


def find(conditions: Iterable[Condition], kind: str) -> Condition | None:
    for condition in conditions:
        if condition.type == kind:
            return condition
    return None


def merged(
    current: Iterable[Condition], wanted: Iterable[Condition], now: datetime, without: Iterable[str] = ()
) -> tuple[Condition, ...]:
    """Return `current` with `wanted` set, and the types in `without` removed.

    A condition's time moves only if something else in it changed.
    """
    by_type = {condition.type: condition for condition in current}
    for kind in without:
        by_type.pop(kind, None)
    for condition in map(bounded, wanted):
        old = by_type.get(condition.type)
        if old is None or replace(old, last_transition_time="") != condition:
            by_type[condition.type] = replace(condition, last_transition_time=timestamp(now))
    return tuple(by_type[kind] for kind in sorted(by_type))


def patch(
    current: tuple[Condition, ...], wanted: Iterable[Condition], now: datetime, without: Iterable[str] = ()
) -> Json | None:
    """Return the patch of a status that merges `wanted` into its conditions, or None if they would stay the same."""
    new = merged(current, wanted, now, without)
    return {"status": {"conditions": new}} if new != current else None


def paused(authority: str) -> Condition:
    """Return the condition that goes with a `status.authoritativeAPI`."""
    message = f"The AuthoritativeAPI is set to {authority}"
    if authority == "MachineAPI":
        return unmet(PAUSED, AuthorityReason.MACHINE_API, message, Severity.INFO)
    return Condition(type=PAUSED, status="True", reason=AuthorityReason.NOT_MACHINE_API, message=message)
