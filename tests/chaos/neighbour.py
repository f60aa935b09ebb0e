"""Another cluster in the same account: its one instance, and copies of its Machine that are applied here."""

import copy
import uuid

from nodesmith.api import keys
from tests.support.cluster import name_of, phase

CLUSTER = "neighbour"


class Neighbour:
    def __init__(self, world, cloud, happened):
        self._world, self._backend, self._cloud, self._happened = world, world.backend, cloud, happened
        self._name = f"twin-{world.admin.namespace}"
        self._new_name = f"copy-{world.admin.namespace}"
        self.copies = {}  # by name: whether it was applied with the instance's providerID

    async def create(self):
        """Launch its instance, with all the side resources."""
        uid, namespace = str(uuid.uuid4()), self._world.admin.namespace
        self.provider_id = await self._backend.launch_as_upstream(self._name, uid, namespace, CLUSTER)
        self.resources = set(await self._backend.leftovers())
        self._portrait = copy.deepcopy(self._portray())

    async def add_namesake(self):
        """Add a Machine of ours that merely has the instance's name. Where names are unique, it can never launch."""
        if self._name not in self.copies:
            self.copies[self._name] = False
            await self._world.add_machine(self._name)

    async def apply_neighbours_machine(self, edit):
        """Apply its manifest "as it is", "without providerID", "relabelled", or "renamed" and relabelled."""
        name = self._new_name if edit == "renamed" else self._name
        if name in self.copies:
            return
        self.copies[name] = edit != "without providerID"
        labels = {} if edit in ("relabelled", "renamed") else {keys.CLUSTER_LABEL: CLUSTER}
        spec = {"providerID": self.provider_id} if self.copies[name] else {}
        await self._world.add_machine(name, metadata={"labels": labels}, **spec)
        self._happened.add("a neighbour's Machine applied here")

    def is_adopted_by(self, machine):
        if machine["spec"].get("providerID") != self.provider_id:
            return False
        if not self.copies.get(name_of(machine)):
            return True
        return phase(machine) in ("Provisioned", "Running") or bool(machine.get("status", {}).get("addresses"))

    def check_untouched(self, leftovers):
        assert not self.resources - leftovers, f"foreign: the neighbour's {self.resources - leftovers} is gone"
        assert self._portray() == self._portrait, f"foreign: the neighbour's became {self._portray()}"

    def _portray(self):
        """Return enough to show an edit, such as a tag or a power-off."""
        backend = self._backend
        match self._cloud:
            case "aws":
                return backend.ec2.instances[self.provider_id.rpartition("/")[2]].description()
            case "azure":
                return {each.name: each.body for each in backend.store.all() if each.name in self.resources}
            case "gcp":
                return backend.instance(self._name)
            case "vsphere":
                vms = (vm for vm in backend.new_vms() if self.provider_id.endswith(vm.config.uuid))
                return [(vm.name, vm.runtime.powerState, str(vm.config)) for vm in vms]
            case "openstack":
                servers = (each for each in backend.project.servers() if self.provider_id.endswith(each["id"]))
                return [[server.get(key) for key in ("name", "status", "metadata", "tags")] for server in servers]
