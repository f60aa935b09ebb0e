"""A real snapshot of etcd, its restore under running controllers, and what the operator does about it."""

from nodesmith.api import keys
from nodesmith.api.machine import MACHINES
from tests.chaos.machines import staying
from tests.support.clock import eventually
from tests.support.cluster import name_of
from tests.support.restore import restore_snapshot, save_snapshot


class Backups:
    """The snapshot is taken within the seed, so the restore takes nothing from other tests on this API server."""

    def __init__(self, world, gateway, fleet, ledger, deletions, happened):
        self._world, self._admin, self._gateway, self._happened = world, world.admin, gateway, happened
        self._fleet, self._ledger, self._deletions = fleet, ledger, deletions
        self._file = world.plane.kubeconfig.with_name("chaos-snapshot.db")

    async def back_up(self):
        await save_snapshot(self._world.plane, self._file)
        self._been_ready = set(self._fleet.kubelets.been_ready)

    async def restore_etcd(self):
        """No watch is expired, so the controllers have to notice by themselves."""
        gateway, fleet = self._gateway, self._fleet
        was_down, gateway.down = gateway.down, True
        await eventually(lambda: not gateway.in_flight)
        before = await self._admin.list(MACHINES)
        await restore_snapshot(self._world.plane, self._file)
        await fleet.read()
        restored = set(map(name_of, fleet.machines))
        fleet.forgotten = {name_of(each): each for each in before if name_of(each) not in restored}
        fleet.revived = restored & fleet.condemned
        self._deletions.lost.clear()
        await self._ledger.observe()
        await fleet.kubelets.reread(self._been_ready)
        for name in fleet.revived - self._ledger.running:
            fleet.kubelets.stop(name)
        await fleet.apply_again()
        gateway.down = was_down
        self._happened.add("a restored etcd")
        if self._ledger.running.intersection(map(name_of, staying(fleet.forgotten.values()))):
            self._happened.add("an instance whose Machine a restore lost")

    async def remove_forgotten(self):
        """Apply each Machine that the restore lost, only to delete it, which is the way to be rid of its instance."""
        for name, machine in self._fleet.forgotten.items():
            if name not in self._fleet.neighbour.copies or name in self._ledger.running:
                metadata = {"name": name, "labels": machine["metadata"]["labels"], "finalizers": [keys.FINALIZER]}
                self._fleet.condemned.add(name)
                await self._admin.create(MACHINES, {"metadata": metadata, "spec": machine["spec"]})
                await self._fleet.delete(name)
        self._fleet.forgotten = {}
