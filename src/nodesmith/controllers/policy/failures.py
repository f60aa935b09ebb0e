"""Chooses the Failed Machines that a policy asks to replace, and reports on those that the gate holds."""

from collections.abc import Sequence

from nodesmith.api.conditions import Condition, Severity, met, unmet
from nodesmith.api.machine import Machine
from nodesmith.api.policy import FAILURES_REPLACED
from nodesmith.api.reasons import Veto
from nodesmith.controllers.disruption.gate import Asker, Disruption, Hold, failure_of, why_failed
from nodesmith.controllers.state.sets import NodeOf
from nodesmith.controllers.state.surge import slots_of


def requests(by: Asker, members: Sequence[Machine], node_of: NodeOf) -> list[Disruption]:
    """Return a request for each Failed Machine of a set. A successor that fails is left to the rollout, which halts."""
    failed = [slot.machine for slot in slots_of(members) if slot.machine.failed]
    failed.sort(key=lambda machine: machine.name)
    return [Disruption(machine, failure_of(machine, node_of(machine)), by, why_failed(machine)) for machine in failed]


def condition(holds: Sequence[Hold]) -> Condition:
    """Return the condition `FailuresReplaced`. A frozen set comes first, since only a person can end that."""
    if not holds:
        return met(FAILURES_REPLACED)
    for hold in holds:
        if hold.reason == Veto.FROZEN:
            return unmet(FAILURES_REPLACED, hold.reason, hold.message, Severity.ERROR)
    return unmet(FAILURES_REPLACED, holds[0].reason, holds[0].message)
