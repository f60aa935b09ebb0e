"""Reads an instance again when its kubelet asks for an address that its Machine lacks, and may just have gained."""

import math

import structlog

from nodesmith.api.machine import MACHINES, Machine
from nodesmith.cloud.errors import CloudError
from nodesmith.controllers.state.cluster import ClusterState, is_paused
from nodesmith.controllers.state.environment import ClusterEnvironment
from nodesmith.kube.queue import Outcome, Recheck, WorkQueue

log = structlog.get_logger()

WORKERS = 4
SHORTEST_GAP = 10  # between two reads of one instance, however many requests its kubelet sends
LONGEST_WAIT = 120  # by then the inventory's own listing has run


def next_read(asked_at: float, read_at: float) -> float | None:
    """Return when to read for a request first seen at `asked_at`. Reads lag, so they repeat at growing gaps."""
    due = max(asked_at, read_at + max(SHORTEST_GAP, read_at - asked_at))
    return due if due < asked_at + LONGEST_WAIT else None


class Rereads:
    """Asks providers to read the instances again whose kubelets' requests are held for a foreign address."""

    def __init__(self, cluster: ClusterState, env: ClusterEnvironment) -> None:
        self._cluster = cluster
        self._env = env
        # By the request's name: its Machine's, and when it was first seen.
        self._held: dict[str, tuple[str, float]] = {}
        self._read_at: dict[str, float] = {}  # by the Machine's name
        self.queue = WorkQueue("csr-reread", self._reconcile, cluster.clock, workers=WORKERS)
        env.on_machine_gone(self._forget)

    def want(self, csr_name: str, machine: Machine, asked_at: float) -> None:
        if csr_name not in self._held:
            self._held[csr_name] = (machine.name, asked_at)
            self.queue.add(machine.name)

    def drop(self, csr_name: str) -> None:
        self._held.pop(csr_name, None)

    def _forget(self, machine_name: str) -> None:
        self._read_at.pop(machine_name, None)

    async def _reconcile(self, name: str) -> Outcome:
        machine, now = self._cluster.machines.get(name), self._cluster.clock.monotonic()
        asked_at = max((moment for machine_name, moment in self._held.values() if machine_name == name), default=None)
        if machine is None or asked_at is None or is_paused(machine):
            return None
        if (due := next_read(asked_at, self._read_at.get(name, -math.inf))) is None:
            return None
        if due > now:
            return Recheck(due - now)
        self._read_at[name] = now
        try:
            _, provider = await self._env.provider_for(machine)
            await provider.reread(machine)
        except CloudError as error:  # the Machine reports a cloud that cannot be read
            log.info("cannot read the instance again", kind=MACHINES.kind, name=name, error=str(error))
        return Recheck(SHORTEST_GAP)
