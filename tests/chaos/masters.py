"""The control plane: three masters under their set, etcd's membership, and in some seeds etcd's operator.

A master joins etcd when its Node is first Ready. The operator gives each member a preDrain hook, and takes a deleted
one out of etcd once three others serve. Under kubeadm each member has a mirror pod, and a person takes a member out
when its Machine's condition asks for that. Otherwise nobody takes a member out.
"""

import contextlib

from nodesmith.api.controlplane import CONTROL_PLANE_SETS, MEMBER_REMOVED_ANNOTATION
from nodesmith.api.machine import MACHINES
from nodesmith.kube.errors import Conflict, NotFound
from tests.chaos.machines import is_deleting, is_master, staying
from tests.controlplane.samples import HOOKS, LABELS, control_plane_set, template_edit
from tests.support.cluster import condition, name_of
from tests.support.etcd_pods import EtcdPods
from tests.support.policies import CLOUDS as FALLBACKS
from tests.support.policies import SHARED_HOST

REPLICAS = 3
REMOVED = {"metadata": {"annotations": {MEMBER_REMOVED_ANNOTATION: "true"}}}


class Masters:
    def __init__(self, world, schedule, kubelets, happened):
        self._world, self._admin, self._schedule = world, world.admin, schedule
        self._kubelets, self._happened = kubelets, happened
        self._has_operator = schedule.masters == "hooked"
        self._pods = EtcdPods(world.admin.client) if schedule.masters == "kubeadm" else None
        self._wanted = 0
        self._new_type = None
        self.members = set()

    async def create(self):
        await EtcdPods(self._admin.client).clear()  # a seed that failed may have left some
        provider = SHARED_HOST if self._schedule.cloud == "aws" else {}
        if self._schedule.cloud == "gcp":  # a roll keeps each master until its successor is behind this balancer
            self._world.backend.add_api_balancer()
        for index in range(REPLICAS):
            await self._world.add_machine(f"master-{index}", provider, {"labels": LABELS})
        value = self._world.machine_spec(provider)["providerSpec"]["value"]
        await self._admin.create(CONTROL_PLANE_SETS, control_plane_set(value, state="Active"))
        self._wanted = REPLICAS
        self._happened.add(f"a control-plane set, {'with' if self._has_operator else 'without'} etcd's operator")

    async def edit_masters(self):
        _, _, self._new_type, _ = FALLBACKS[self._schedule.cloud]
        edit = template_edit(**{self._world.backend.type_field: self._new_type})
        await self._admin.patch(CONTROL_PLANE_SETS, "cluster", edit)

    async def dismantle(self):
        """Delete the set and return its Machines, unhooked. Quorum no longer matters."""
        self._wanted, self.members = 0, set()
        await self._admin.delete(CONTROL_PLANE_SETS, "cluster")
        names = [name_of(each) for each in await self._admin.list(MACHINES) if is_master(each)]
        if self._pods:
            await self._pods.clear()
        for name in names:
            await self._admin.patch(MACHINES, name, REMOVED | {"spec": {"lifecycleHooks": None}})
        return names

    def is_outdated(self, machine):
        own_type = machine["spec"]["providerSpec"]["value"][self._world.backend.type_field]
        return self._new_type not in (None, own_type)

    def has_quorum(self, running):
        """A member serves while its instance runs, whatever its Node says."""
        return not self.members or len(self.members & running) > len(self.members - running)

    async def look(self, machines, running):
        masters = [each for each in machines if is_master(each)]
        if not (self._wanted and self.has_quorum(running)):
            return
        for machine in staying(masters):
            name = name_of(machine)
            if name not in self.members and self._kubelets.is_ready(name) and await self._hook(machine):
                self.members.add(name)
                if self._pods:
                    await self._pods.start(name)
        serving = self.members & running & set(map(name_of, staying(masters)))
        for machine in filter(is_deleting, masters):
            if self._has_operator and name_of(machine) in self.members and len(serving) >= REPLICAS:
                self.members.remove(name_of(machine))
                await self._admin.patch(MACHINES, name_of(machine), {"spec": {"lifecycleHooks": None}})
            if self._pods and condition(machine, "Drained").get("reason") == "EtcdMember":
                await self._remove_by_hand(name_of(machine), running)

    async def _remove_by_hand(self, name, running):
        others = self.members - {name}
        if len(others) < REPLICAS - 1 or not others <= running:
            return
        if name in self.members:
            self.members.remove(name)
            await self._pods.stop(name)
            self._happened.add("a member of etcd removed by hand")
        with contextlib.suppress(NotFound):
            await self._admin.patch(MACHINES, name, REMOVED)

    async def _hook(self, machine):
        """Return False if the Machine has changed since it was read, as it may have been deleted."""
        if not self._has_operator:
            return True
        unchanged = {"resourceVersion": machine["metadata"]["resourceVersion"]}
        with contextlib.suppress(Conflict, NotFound):
            await self._admin.patch(
                MACHINES, name_of(machine), {"metadata": unchanged, "spec": {"lifecycleHooks": HOOKS}}
            )
            return True
        return False

    async def account(self):
        """What the set says that it is doing, for a failure's message."""
        sets = await self._admin.list(CONTROL_PLANE_SETS)
        conditions = [condition for each in sets for condition in each.get("status", {}).get("conditions", [])]
        return f"the set says {[condition['message'] for condition in conditions if condition.get('message')]}"

    def unconverged(self, machines):
        masters = [each for each in machines if is_master(each)]
        names = sorted(map(name_of, masters))
        if len(masters) != self._wanted or not self.members.issuperset(names):
            return f"the masters are {names}, and etcd's members {sorted(self.members)}"
        if self._has_operator and any(map(self.is_outdated, masters)):
            return f"the masters {names} have not all been rolled"
        return ""
