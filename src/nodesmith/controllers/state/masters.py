"""Says which Machines are masters, and which place each has in the control plane."""

import re

from nodesmith.api.controlplane import CONTROL_PLANE_SETS, INDEX_ANNOTATION
from nodesmith.api.machine import Machine

NUMBER = re.compile(r"[0-9]{1,9}")


def declares_master(machine: Machine) -> bool:
    """Say whether the Machine is a master by its label or its owner, whatever its Node says."""
    return machine.is_master or in_control_plane_set(machine)


def in_control_plane_set(machine: Machine) -> bool:
    return machine.controller is not None and machine.controller.kind == CONTROL_PLANE_SETS.kind


def stated_index(machine: Machine) -> int | None:
    """Return the control-plane index that ends the Machine's name or, failing that, is in its annotation."""
    for text in (machine.name.rpartition("-")[2], machine.metadata.annotations.get(INDEX_ANNOTATION, "")):
        if NUMBER.fullmatch(text):
            return int(text)
    return None
