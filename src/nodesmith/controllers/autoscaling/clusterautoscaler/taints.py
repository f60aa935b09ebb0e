"""Decides which of the sets' taints the autoscaler is told to take for startup taints.

Otherwise it would find that no pod fits a new Node. It would never scale such a set from zero, and would add another
Node while one still waits for its agent.
"""

from collections.abc import Iterable, Sequence

from nodesmith.api.machineset import MachineSet
from nodesmith.api.policy import MachinePolicy, named_startup_taints
from nodesmith.api.startup_taints import WELL_KNOWN_KEYS, WELL_KNOWN_PREFIXES, is_startup_taint


def startup_taints_of(machine_sets: Iterable[MachineSet], policies: Sequence[MachinePolicy]) -> list[str]:
    """Return the keys to pass, in order. Those that the autoscaler knows by itself are left out."""
    startup: set[str] = set()
    lasting: set[str] = set()
    for machine_set in machine_sets:
        named = named_startup_taints(policies, machine_set)
        for key in (*named, *_declared(machine_set)):
            if is_startup_taint(key, named):
                startup.add(key)
            else:
                lasting.add(key)
    # The flag holds for all sets, and the autoscaler removes a Node that keeps such a taint as one that never started.
    return sorted(
        key for key in startup - lasting if not (key in WELL_KNOWN_KEYS or key.startswith(WELL_KNOWN_PREFIXES))
    )


def _declared(machine_set: MachineSet) -> list[str]:
    return [taint["key"] for taint in machine_set.spec.template.spec.get("taints") or () if taint.get("key")]
