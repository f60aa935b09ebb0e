"""What a Machine's conditions are waiting for, in `status.providerStatus.nodesmithMissing`.

A condition has room only for a reason and a message, and one reason covers troubles with different remedies. So the
fact that `nodesmith why` needs is written together with the condition, under the condition's type, and goes with it.
No controller acts on it. This is stored data: a later release must read all that this one writes.
"""

from enum import StrEnum

import msgspec

from nodesmith.api.machine import Machine
from nodesmith.kube.meta import Struct

MISSING_KEY = "nodesmithMissing"


class Lack(StrEnum):
    ADDRESS = "Address"  # a subnet is full or an address is taken, so no quota is at fault
    SECRET = "Secret"
    LOST_SECRET = "LostSecret"  # it went with its namespace, so it cannot be created again


class Missing(Struct, frozen=True):
    lack: Lack
    reason: str  # of the condition that it explains
    namespace: str = ""  # this and the name are a Secret's
    name: str = ""


class _Holder(msgspec.Struct):
    by_condition: dict[str, Missing] = msgspec.field(default_factory=dict, name=MISSING_KEY)


def stored_missing(machine: Machine, condition_type: str, reason: str) -> Missing | None:
    """Return what is stored about this condition, unless it is damaged or was written for another reason."""
    try:
        missing = msgspec.json.decode(machine.status.provider_status, type=_Holder).by_condition.get(condition_type)
    except msgspec.ValidationError:
        return None
    return missing if missing and missing.reason == reason else None
