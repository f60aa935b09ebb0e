"""Counts the replacements that have yet to show that replacing a sick Machine cures it.

A Ready Node is not enough. It may have the same symptom as the rest, or be the first to recover from an outage that is
about to end for all. Either way, deleting more would cost the set for nothing.
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime

from nodesmith.api.core import Node
from nodesmith.api.disruption import Cause
from nodesmith.api.machine import Machine
from nodesmith.controllers.health.decisions import LONG_AGO, RECOVERY, Verdict
from nodesmith.controllers.state.readiness import has_started


class Probation:
    """The Machines of one check that have started, but are sick or have only just become Ready.

    One that has yet to lose its startup taints is left out, since the gate counts its replica as lost.
    """

    def __init__(self, judged: Iterable[tuple[Machine, Node | None, Verdict]], now: datetime) -> None:
        self._created: dict[str, list[datetime]] = defaultdict(list)  # by the owner's UID, in order
        for machine, node, verdict in judged:
            if machine.controller and has_started(machine) and _is_unproven(node, verdict, now):
                self._created[machine.controller.uid].append(_created(machine))
        for times in self._created.values():
            times.sort()

    def count_for(self, machine: Machine, verdict: Verdict) -> int:
        """Count those of the Machine's set that were made after it fell sick.

        They are all younger than it, so no two Machines wait for each other.
        """
        if verdict.sick_since is None or machine.controller is None:
            return 0
        times = self._created[machine.controller.uid]
        return len(times) - bisect_right(times, max(verdict.sick_since, _created(machine)))


def _is_unproven(node: Node | None, verdict: Verdict, now: datetime) -> bool:
    if not verdict.healthy:
        return verdict.cause is Cause.UNHEALTHY
    changed = node.readiness.last_transition_time if node and node.readiness else None
    return changed is not None and now < changed + RECOVERY


def _created(machine: Machine) -> datetime:
    return machine.metadata.creation_timestamp or LONG_AGO
