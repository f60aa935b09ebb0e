"""What nodesmith remembers about a Machine's drain, in `status.providerStatus.nodesmithDrain`.

It is written together with the Drained condition. This is stored data: a later release must read all that this one
writes.
"""

from enum import StrEnum

import msgspec

from nodesmith.api.machine import Machine
from nodesmith.kube.meta import Struct

DRAIN_KEY = "nodesmithDrain"


class DrainStage(StrEnum):
    """How far a drain has come."""

    EVICTING = "Evicting"
    HELD = "Held"  # the Node was emptied, but termination waits for a hook or for volumes, and pods may land meanwhile
    RECHECKING = "Rechecking"  # that wait is over, and the pods that landed are being evicted
    DONE = "Done"


class DrainRecord(Struct, frozen=True):
    """Says which Node is being drained, how far that has come, and which pods it waits for."""

    node: str  # the UID of the Node that the Drained condition is about; empty if the Machine had none
    stage: DrainStage
    # The drain waits for the pods that it found, then for those that landed meanwhile, and so on for a few rounds.
    round: int = 0
    awaited: tuple[str, ...] = ()  # the UIDs of this round's pods


class _Holder(msgspec.Struct):
    record: DrainRecord | None = msgspec.field(default=None, name=DRAIN_KEY)


def stored_drain(machine: Machine) -> DrainRecord | None:
    """Return what nodesmith has stored about the drain, or None if there is nothing yet or it is damaged."""
    try:
        return msgspec.json.decode(machine.status.provider_status, type=_Holder).record
    except msgspec.ValidationError:
        return None
