"""Says which Machines are masters, and which place each has in the control plane."""

import re

from nodesmith.api.controlplane import CONTROL_PLANE_SETS, INDEX_ANNOTATION
from nodesmith.api.machine import Machine

NUMBER = re.compile(r"[0-9]{1,9}")


def declares_master(machine: Machine) -> bool:
    return machine.is_master or in_control_plane_set(machine)


def in_control_plane_set(machine: Machine) -> bool:
    return machine.controller is not None and machine.controller.kind == CONTROL_PLANE_SETS.kind


def stated_index(machine: Machine) -> int | None:
    for text in (machine.name.rpartition("-")[2], machine.metadata.annotations.get(INDEX_ANNOTATION, "")):
        if NUMBER.fullmatch(text):
            return int(text)
    return None
