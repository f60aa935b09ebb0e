"""How a change to a template's tags reaches running instances."""

from collections.abc import Iterable
from enum import StrEnum

import msgspec

from nodesmith.api.conditions import INSTANCE_CONFIGURED
from nodesmith.api.machine import Machine
from nodesmith.kube.meta import Json

# On a Machine: a JSON list of the keys of the tags that have changed in its spec, and not yet on its instance.
RETAG_ANNOTATION = "nodesmith.dev/retag"
RETAGGED: Json = {"metadata": {"annotations": {RETAG_ANNOTATION: None}}}  # the patch that takes it off


class RetagReason(StrEnum):
    """A reason of a Machine's condition `InstanceConfigured`."""

    REFUSED = "RetagRefused"  # the role may not change the tags in place, so a rollout replaces the Machine


def pending_keys(machine: Machine) -> list[str]:
    """Return the keys of the tags that have yet to reach the instance. A damaged annotation lists none."""
    try:
        return msgspec.json.decode(machine.metadata.annotations.get(RETAG_ANNOTATION, "[]"), type=list[str])
    except msgspec.DecodeError:
        return []


def listing(keys: Iterable[str]) -> str:
    return msgspec.json.encode(list(keys)).decode()


def is_refused(machine: Machine) -> bool:
    """Say whether the Machine has a change of tags that the cloud's role may not make."""
    if RETAG_ANNOTATION not in machine.metadata.annotations:
        return False
    condition = machine.condition(INSTANCE_CONFIGURED)
    return condition is not None and condition.reason == RetagReason.REFUSED
