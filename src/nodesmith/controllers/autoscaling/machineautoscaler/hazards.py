"""Warns of what misleads the autoscaler on any MachineSet, whether or not a MachineAutoscaler names it."""

from nodesmith.admission.autoscaling import check_bounds
from nodesmith.api import keys
from nodesmith.api.autoscaling import MAX_SIZE
from nodesmith.api.machine import Machine
from nodesmith.api.machineset import MACHINE_SETS
from nodesmith.api.reasons import MachineSetEvent
from nodesmith.controllers.state.cluster import ClusterState
from nodesmith.controllers.state.sets import is_marked
from nodesmith.kube.events import REMIND_AFTER
from nodesmith.kube.queue import Outcome, Recheck, WorkQueue, updated
from nodesmith.wording import first_few

MARK_LIFETIME = 300  # seconds; the autoscaler lowers replicas at once after it marks a Machine


class Hazards:
    """Warns of invalid bounds on a set, and of delete marks that no scale-down has followed."""

    def __init__(self, cluster: ClusterState) -> None:
        self._cluster = cluster
        self._marked_at: dict[str, float] = {}  # by the Machine's UID; a mark's own text is free-form
        self._marked = cluster.machines.index(lambda machine: [_marked_in(machine)])
        self.queue = WorkQueue("autoscaling-hazards", self._reconcile, cluster.clock, workers=1)
        self.queue.watch(cluster.machine_sets, when=updated(lambda machine_set: machine_set.metadata.annotations))
        cluster.machines.on_change(self._machine_changed)

    def _machine_changed(self, old: Machine | None, new: Machine | None) -> None:
        if new is not None and (set_name := _marked_in(new)):
            self._marked_at.setdefault(new.uid, self._cluster.clock.monotonic())
            self.queue.add_after(set_name, MARK_LIFETIME)
        elif old is not None:
            self._marked_at.pop(old.uid, None)

    async def _reconcile(self, name: str) -> Outcome:
        if (machine_set := self._cluster.machine_sets.get(name)) is None:
            return None
        events, annotations = self._cluster.events, machine_set.metadata.annotations
        if findings := list(check_bounds(annotations)):
            events.warning(
                MACHINE_SETS, machine_set, MachineSetEvent.INVALID_AUTOSCALER_BOUNDS, "; ".join(map(str, findings))
            )
        marked = self._marked[name] if MAX_SIZE in annotations else []
        overdue = self._cluster.clock.monotonic() - MARK_LIFETIME
        if stale := sorted(machine.name for machine in marked if self._marked_at[machine.uid] <= overdue):
            message = (
                f"marked for deletion, but replicas were not lowered: {first_few(stale)}. If that is not meant, remove "
                f"the annotations {' and '.join(keys.DELETE_ANNOTATIONS)}, or a later scale-down takes these first"
            )
            events.warning(MACHINE_SETS, machine_set, MachineSetEvent.STALE_DELETE_MARK, message)
        if len(stale) < len(marked):
            return Recheck(MARK_LIFETIME)
        return Recheck(REMIND_AFTER) if findings or stale else None


def _marked_in(machine: Machine) -> str | None:
    """Return the name of the set in which a marked Machine waits to be chosen."""
    owner = machine.controller
    waiting = is_marked(machine) and not machine.deleting
    return owner.name if waiting and owner and owner.kind == MACHINE_SETS.kind else None
