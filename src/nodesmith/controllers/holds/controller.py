"""Keeps each Machine's condition `Held`."""

from nodesmith.api.core import Node
from nodesmith.api.holds import HELD, HoldReason, hold_values, own_holds
from nodesmith.api.machine import MACHINES, Machine
from nodesmith.controllers.holds import decisions
from nodesmith.controllers.state.cluster import ClusterState, is_paused
from nodesmith.controllers.state.environment import ClusterEnvironment
from nodesmith.kube.queue import Outcome, Recheck, WorkQueue, changed


class HoldController:
    """Shows on a Machine the holds that it and its Node bear, so that their age is on record.

    Nothing acts on the condition: whoever would replace a Machine reads the annotations themselves.
    """

    def __init__(self, cluster: ClusterState, _env: ClusterEnvironment) -> None:
        self._cluster = cluster
        self._queue = WorkQueue("holds", self._reconcile, cluster.clock, workers=4)
        self._queue.watch(cluster.machines, keys=self._if_concerned, when=changed(_inputs))
        self._queue.watch(cluster.nodes, keys=self._machines_held_by, when=changed(hold_values))

    async def run(self) -> None:
        await self._queue.run()

    def _if_concerned(self, machine: Machine) -> list[str]:
        node = self._node_of(machine)
        concerned = hold_values(machine) or machine.condition(HELD) or (node and hold_values(node))
        return [machine.name] if concerned else []

    def _machines_held_by(self, node: Node) -> list[str]:
        return [machine.name for machine in self._cluster.machines_by_node[node.name]] if hold_values(node) else []

    def _node_of(self, machine: Machine) -> Node | None:
        return self._cluster.node_of(machine) if machine.status.node_ref else None

    async def _reconcile(self, name: str) -> Outcome:
        cluster = self._cluster
        machine = cluster.machines.get(name)
        if machine is None or is_paused(machine):
            return None
        now = cluster.clock.now()
        # No hold stops a deletion that has begun.
        holds = [] if machine.deleting else own_holds(machine, self._node_of(machine), now)
        await cluster.machines.update(machine, lambda latest: decisions.status_patch(latest, holds, now), "status")
        for hold in holds:
            if not hold.understood:
                cluster.events.warning(MACHINES, machine, HoldReason.VALUE_NOT_UNDERSTOOD, str(hold))
        end = min((hold.until for hold in holds if hold.until), default=None)
        return Recheck((end - now).total_seconds()) if end else None


def _inputs(machine: Machine) -> tuple[object, ...]:
    return hold_values(machine), machine.condition(HELD), machine.status.node_ref, machine.deleting, is_paused(machine)
