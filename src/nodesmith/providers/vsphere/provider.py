"""The Provider protocol, on vCenter."""

import asyncio
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from nodesmith.api.core import Json
from nodesmith.api.machine import Machine
from nodesmith.api.reasons import WaitReason
from nodesmith.cloud.audit import Quota, Verdict
from nodesmith.cloud.errors import CloudError, Forbidden, NoInstance
from nodesmith.cloud.orphans import ResourceLister
from nodesmith.cloud.provider import Access, Capacity, Environment, Instance, Waiting
from nodesmith.providers.vsphere.admission import TAG_IDS
from nodesmith.providers.vsphere.audit import memory_quotas, try_privileges
from nodesmith.providers.vsphere.capacity import ARCHITECTURE, LASTING_FAULTS, capacity_of
from nodesmith.providers.vsphere.errors import AccountChanged
from nodesmith.providers.vsphere.guest import wanted_claims
from nodesmith.providers.vsphere.launch import READ_LAG, Launch
from nodesmith.providers.vsphere.orphans import VmLister
from nodesmith.providers.vsphere.permissions import TAGS, ZONES
from nodesmith.providers.vsphere.scope import Location, Scope
from nodesmith.providers.vsphere.soap import id_of
from nodesmith.providers.vsphere.spec import Sizing, VSphereSpec
from nodesmith.providers.vsphere.state import LaunchPlan, published
from nodesmith.providers.vsphere.termination import Termination
from nodesmith.providers.vsphere.transport import Transport
from nodesmith.specs.model import parse_spec, text_at


class VSphereProvider:
    """Implements `Provider` for vSphere. It keeps one `Scope` for each vCenter and Secret."""

    read_lag = READ_LAG

    def __init__(self, env: Environment) -> None:
        self._env = env
        self._transport = Transport()
        self._scopes: dict[Location, Scope] = {}

    async def locate(self, machine: Machine) -> dict[str, str]:
        return (await Location.of(machine, self._env)).stored()

    async def access(self, machine: Machine) -> Access:
        location = await Location.of(machine, self._env)
        scope = await self._logged_in(location)
        return Access(await scope.soap.account(), "/".join((*location.secret, location.server)))

    async def find(self, machine: Machine) -> Instance | None:
        scope = await self._scope(machine)
        if (vm := await scope.fleet.vm_of(machine)) is None:
            return None
        ownership = await scope.evidence.of(machine, vm)
        # Labels come from tags, which may be slow. They are published when they come, and `maintain` tells of errors.
        labels = await scope.labels(machine, vm) if ownership.proven and not machine.deleting else None
        if labels is None or isinstance(labels, CloudError):
            labels = {}
        return replace(
            published(vm, machine, labels),
            marked=ownership.marked,
            other_cluster=ownership.other_cluster,
            account=await scope.soap.account(),
        )

    async def reread(self, machine: Machine) -> None:
        scope = await self._scope(machine)
        if vm := await scope.fleet.vm_of(machine):
            await scope.feed.refresh(vm.ref)

    async def plan(self, machine: Machine) -> Json:
        return await Launch(await self._scope(machine), machine).plan()

    async def launch(self, machine: Machine) -> Waiting:
        return await Launch(await self._scope(machine), machine).advance()

    async def maintain(self, machine: Machine) -> Waiting | None:
        scope = await self._scope(machine)
        if machine.deleting or (vm := await scope.own_vm(machine)) is None:
            return None
        outcomes: list[object] = [scope.grouped(machine, vm)]
        for extra, outcome in ((TAGS, scope.tagged(machine, vm)), (ZONES, await scope.labels(machine, vm))):
            if isinstance(outcome, Forbidden):  # it is still tried now and then, in case the role has grown
                self._env.go_without(machine, outcome, extra.without)
            else:
                outcomes.append(outcome)
        if claims := wanted_claims(machine):
            await self._env.claim_addresses(machine, claims)  # a restore from backup leaves them without an owner
        if error := next((outcome for outcome in outcomes if isinstance(outcome, CloudError)), None):
            raise error.with_traceback(None)
        if None in outcomes:
            return Waiting(WaitReason.CONFIGURING, "updating the VM's tags or its VM group")
        return None

    async def retag(self, machine: Machine, keys: Collection[str]) -> Waiting | None:
        scope = await self._scope(machine)
        if (vm := await scope.own_vm(machine)) is None:
            raise NoInstance
        # `maintain` attaches tags. Once it has answered for the new list, no earlier round can put one back.
        if (attached := scope.tagged(machine, vm)) is None:
            return Waiting(WaitReason.CONFIGURING, "updating the VM's tags")
        if dropped := set(keys) - TAG_IDS.require(machine.provider_spec()).keys():
            await scope.tags.drop(vm.ref, dropped)
        # This comes last, since a category may allow only one tag. A new VM could no more get a forbidden one.
        if isinstance(attached, CloudError) and not isinstance(attached, Forbidden):
            raise attached.with_traceback(None)
        return None

    async def newest_image(self, machine: Machine) -> str:
        spec, lookups = machine.provider_spec(), (await self._scope(machine)).lookups
        datacenter = await lookups.datacenter(text_at(spec, "workspace", "datacenter") or "")
        folder = await lookups.folder(datacenter, text_at(spec, "workspace", "folder") or "")
        return id_of((await lookups.newest_template(datacenter, folder, text_at(spec, "template") or "")).ref)

    async def images_of(self, machines: Sequence[Machine]) -> Mapping[str, str]:
        """Answer from the launch plans, since a VM does not show what it was cloned from."""
        return {machine.uid: plan.template for machine in machines if (plan := LaunchPlan.of(machine))}

    async def terminate(self, machine: Machine, instance: Instance | None) -> Waiting | None:
        # No login here: a Machine that can have left nothing is deleted even with broken credentials.
        termination = Termination(self.scope_at(await Location.of(machine, self._env)), machine)
        return await (termination.end_vm() if instance else termination.end_rest())

    async def capacity(self, machine: Machine) -> Capacity:
        sizing = parse_spec(Sizing, machine.provider_spec())
        try:
            spec = parse_spec(VSphereSpec, machine.provider_spec())
            return await capacity_of(await self._scope(machine), spec)
        except LASTING_FAULTS:
            if not (sizing.num_cpus and sizing.memory_mib):  # a clone would keep its template's
                raise
        return Capacity(cpus=sizing.num_cpus, memory_mib=sizing.memory_mib, architecture=ARCHITECTURE)

    async def try_permissions(self, machine: Machine, permissions: Collection[str]) -> Mapping[str, Verdict]:
        return await try_privileges(await self._scope(machine), machine, permissions)

    async def quotas(self, machine: Machine) -> list[Quota]:
        return await memory_quotas(await self._scope(machine), machine, (await self.capacity(machine)).memory_mib)

    async def resource_listers(self, machine: Machine) -> list[ResourceLister]:
        spec = machine.provider_spec()
        server = (await Location.of(machine, self._env)).server
        datacenter, folder = (text_at(spec, "workspace", field) or "" for field in ("datacenter", "folder"))
        return [VmLister(await self._scope(machine), server, datacenter, folder, text_at(spec, "template") or "")]

    async def close(self) -> None:
        try:
            await asyncio.gather(*(scope.close() for scope in self._scopes.values()))
        finally:
            await self._transport.close()

    async def _scope(self, machine: Machine) -> Scope:
        return await self._logged_in(await Location.of(machine, self._env))

    async def _logged_in(self, location: Location) -> Scope:
        """Return the scope of the account that the Secret opens now. All that was known of another is dropped."""
        scope = self.scope_at(location)
        try:
            await scope.soap.account()
        except AccountChanged:
            if self._scopes.get(location) is scope:
                await self._scopes.pop(location).close()
            scope = self.scope_at(location)
            await scope.soap.account()
        return scope

    def scope_at(self, location: Location) -> Scope:
        if location not in self._scopes:
            self._scopes[location] = Scope(self._env, self._transport, location)
        return self._scopes[location]
