"""What befalls Nodes and instances. One that lasts is a generator, which ends it after its `yield`."""

from tests.chaos.machines import is_deleting, is_master, pick, staying
from tests.support.cluster import name_of, phase


class Casualties:
    def __init__(self, world, fleet, ledger, happened):
        self._backend, self._fleet, self._ledger, self._happened = world.backend, fleet, ledger, happened
        self._kubelets = fleet.kubelets

    async def node_outage(self, status):
        """Make every Node unready, new ones too. What runs on them goes on running."""
        self._kubelets.outage = status
        self._happened.add("an outage of every Node")
        yield
        self._kubelets.outage = None

    async def sicken(self, role, which, status):
        if machine := await self._victim(role, which):
            self._kubelets.sick[name_of(machine)] = status
        yield
        if machine:
            del self._kubelets.sick[name_of(machine)]

    async def break_node(self, role, which, status):
        if machine := await self._victim(role, which):
            await self._fleet.forget_pod(name_of(machine))
            self._kubelets.sick[name_of(machine)] = status

    async def give_spot_notice(self, which):
        if machine := await self._victim("worker", which):
            await self._kubelets.give_notice(name_of(machine))

    async def destroy_instance(self, role, which, node_lingers):
        """Remove an instance behind the controllers' back. Its Node looks as it did for `node_lingers` seconds."""
        machine = await self._victim(role, which)
        if machine is None or (role == "master" and not self._etcd_can_spare(name_of(machine))):
            return
        name = name_of(machine)
        await self._fleet.forget_pod(name)
        self._fleet.destroyed.add(name)
        self._kubelets.stop(name, node_lingers)
        await self._backend.destroy(machine["spec"]["providerID"])
        await self._ledger.observe()
        self._happened.add("an instance destroyed from outside")

    def _etcd_can_spare(self, name):
        leaving = {name_of(each) for each in self._fleet.machines if is_deleting(each)}
        return self._fleet.masters.has_quorum(self._ledger.running - leaving - {name})

    async def _victim(self, role, which):
        await self._fleet.read()
        candidates = [
            each
            for each in staying(self._fleet.machines)
            if phase(each) == "Running" and is_master(each) == (role == "master")
            if name_of(each) in self._ledger.running and not self._kubelets.is_doomed(name_of(each))
        ]
        return pick(candidates, which)
