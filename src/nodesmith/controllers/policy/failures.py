"""Which of a set's Failed Machines a policy asks to replace, and what it says of those that the gate holds."""

from collections.abc import Sequence

from nodesmith.api.conditions import Condition, Severity, met, unmet
from nodesmith.api.machine import Machine
from nodesmith.api.policy import FAILURES_REPLACED
from nodesmith.controllers.disruption.gate import Asker, Disruption, Hold, Veto, failure_of, why_failed
from nodesmith.controllers.state.sets import NodeOf
from nodesmith.controllers.state.surge import slots_of


def requests(by: Asker, members: Sequence[Machine], node_of: NodeOf) -> list[Disruption]:
    # A successor that fails is the rollout's concern: it halts.
    failed = sorted((slot.machine for slot in slots_of(members) if slot.machine.failed), key=lambda each: each.name)
    return [Disruption(machine, failure_of(machine, node_of(machine)), by, why_failed(machine)) for machine in failed]


def condition(holds: Sequence[Hold]) -> Condition:
    if frozen := next((hold for hold in holds if hold.reason == Veto.FROZEN), None):
        return unmet(FAILURES_REPLACED, frozen.reason, frozen.message, Severity.ERROR)
    return unmet(FAILURES_REPLACED, holds[0].reason, holds[0].message) if holds else met(FAILURES_REPLACED)
