"""Decides what a Machine's condition `Held` says."""

from collections.abc import Sequence
from datetime import datetime

from msgspec.structs import replace

from nodesmith.api import conditions
from nodesmith.api.conditions import Condition
from nodesmith.api.core import Json
from nodesmith.api.holds import HELD, Hold, HoldReason
from nodesmith.api.machine import Machine


def status_patch(machine: Machine, holds: Sequence[Hold], now: datetime) -> Json | None:
    """Return the patch that shows these holds, or None if the Machine does so already.

    The condition's time is when the Machine came to be held. It stays when a hold is extended or joined by another.
    """
    current = machine.status.conditions
    if not holds:
        return conditions.patch(current, (), now, without=(HELD,)) if machine.condition(HELD) else None
    understood = all(hold.understood for hold in holds)
    reason = HoldReason.DO_NOT_DISRUPT if understood else HoldReason.VALUE_NOT_UNDERSTOOD
    wanted = Condition(HELD, "True", reason, message="; ".join(map(str, holds)))
    merged = conditions.merged(current, [wanted], now)
    if before := machine.condition(HELD):
        since = before.last_transition_time
        merged = tuple(replace(each, last_transition_time=since) if each.type == HELD else each for each in merged)
    return {"status": {"conditions": merged}} if merged != current else None
