"""The invariants of the cloud, held against its own truth after each of its changes."""

from collections import defaultdict

from tests.support.cluster import name_of, phase


class Ledger:
    def __init__(self, world, schedule, fleet, breaches):
        self._backend, self._fleet, self._neighbour, self._breaches = world.backend, fleet, fleet.neighbour, breaches
        # Azure and GCP show an instance before they find no room for it. They never have two of one name at once.
        self._may_relaunch = schedule.sells_out and schedule.cloud in ("azure", "gcp")
        self._has_masters = bool(schedule.masters)
        self._launches = defaultdict(list)  # by Machine name: the providerID of each instance that it ever had
        self._alive = {}  # the name of each instance's Machine, by providerID

    @property
    def running(self):
        """The names of the Machines that have an instance, or had one when they went."""
        return set(self._alive.values())

    async def observe(self):
        """It runs within the cloud's handler, so a breach is noted here and raised by `check`."""
        if self._has_masters and self._names_come_back(await self._backend.instances()):
            await self._fleet.read()  # which tells a new Machine of that name from the old
        pods, foreign_id = dict(self._fleet.pods), self._neighbour.provider_id
        instances = await self._backend.instances()
        ours = {each.provider_id: each.machine_name for each in instances if each.provider_id != foreign_id}
        if len(ours) == len(instances):
            self._breaches.append(f"foreign: the neighbour's {foreign_id} is gone")
        if misplaced := [each.machine_name for each in instances if each.in_other_account]:
            self._breaches.append(f"account: instances were bought in the other account for {misplaced}")
        # Where the name makes the providerID, a second instance shows as one that comes back.
        for provider_id in ours.keys() - self._alive.keys():
            self._note_launch(ours[provider_id], provider_id)
        for provider_id in self._alive.keys() - ours.keys():
            self._note_end(self._alive[provider_id])
        self._alive = ours
        self._fleet.changes.instances |= {each.machine_name: each for each in instances if each.provider_id in ours}
        if lost := [pod for pod, provider_id in pods.items() if provider_id not in ours and pod in self._fleet.pods]:
            self._breaches.append(f"eviction: the instances beneath the pods {lost} are gone")
        if not self._fleet.masters.has_quorum(self.running):
            members = self._fleet.masters.members
            self._breaches.append(f"quorum: of etcd's members {sorted(members)}, only {members & self.running} run")

    def _names_come_back(self, instances):
        return bool({each.machine_name for each in instances} & self._launches.keys() - self.running)

    def _note_launch(self, name, provider_id):
        if name in self._fleet.namesakes and name not in self.running:
            self._fleet.namesakes.remove(name)
            self._launches[name].clear()
        if name in self._fleet.revived and name not in self.running:
            self._launches[name].clear()
            self._fleet.kubelets.start_anew(name)
        (launches := self._launches[name]).append(provider_id)
        if len(launches) > 1 and not self._never_started(name):
            self._breaches.append(f"duplicate: {name} has had {launches}")

    def _note_end(self, name):
        fleet = self._fleet
        if name in fleet.revived:
            fleet.kubelets.stop(name)
        if not (name in fleet.condemned or name in fleet.destroyed or self._never_started(name)):
            self._breaches.append(f"destroyed: the instance of {name} is gone, and nobody deleted that Machine")

    def _never_started(self, name):
        return self._may_relaunch and name not in self._fleet.kubelets.joined

    def check(self):
        assert not self._breaches, self._breaches[0]
        fleet = self._fleet
        may_fail = self._neighbour.copies.keys() | fleet.destroyed | fleet.revived
        for machine in fleet.machines:
            name = name_of(machine)
            assert not self._neighbour.is_adopted_by(machine), f"foreign: {name} adopted the neighbour's"
            assert phase(machine) != "Failed" or name in may_fail, f"failed: {name}: {machine['status']}"

    async def check_at_rest(self):
        await self.observe()
        self.check()
        recorded = {machine["spec"]["providerID"] for machine in self._fleet.machines}
        owed = {provider_id for provider_id, name in self._alive.items() if name not in self._fleet.forgotten}
        assert not owed - recorded, f"leak: no Machine has {owed - recorded}"
        assert not recorded - owed, f"lost: the cloud does not have {recorded - owed}"

    async def leftovers(self):
        return set(await self._backend.leftovers()) - self._neighbour.resources

    async def check_emptied(self):
        await self.check_at_rest()
        left = await self.leftovers()
        assert not left, f"leak: {left} outlived every Machine"
        self._neighbour.check_untouched(set(await self._backend.leftovers()))
