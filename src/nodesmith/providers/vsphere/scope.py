"""Which vCenter and Secret a Machine uses, and the sessions and caches that all Machines there share."""

import asyncio
import functools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

from pyVmomi import vim

from nodesmith.api.machine import Machine
from nodesmith.cloud.batch import Batcher
from nodesmith.cloud.errors import CloudError, Unauthorized
from nodesmith.cloud.inputs import SecretRef, read_credentials
from nodesmith.cloud.location import SecretFormat, credentials_in_force, stored_entries
from nodesmith.cloud.provider import Environment
from nodesmith.providers.vsphere import groups, power
from nodesmith.providers.vsphere.background import BackgroundBatch
from nodesmith.providers.vsphere.cloudconf import read_cloud_conf
from nodesmith.providers.vsphere.disks import read_storage
from nodesmith.providers.vsphere.errors import fault_error
from nodesmith.providers.vsphere.feed import Feed
from nodesmith.providers.vsphere.fleet import Evidence, Fleet
from nodesmith.providers.vsphere.lookups import Lookups
from nodesmith.providers.vsphere.soap import Request, Soap, ref
from nodesmith.providers.vsphere.spec import HOST, NO_HOST, USUAL_SECRET
from nodesmith.providers.vsphere.state import LaunchPlan, Vm
from nodesmith.providers.vsphere.tags import Tagging, TagRequest, Tags, ZoneQuery, read_zone_labels, zone_labels
from nodesmith.providers.vsphere.task_memory import TaskMemory
from nodesmith.providers.vsphere.transport import Endpoint, Transport
from nodesmith.specs.model import invalid, lookup, text_at

SECRET_FORMAT = SecretFormat.NAME

VMS_PER_CALL = 100


@dataclass(frozen=True)
class Location:
    """The vCenter that holds a Machine's VM, and the Secret that opens it."""

    server: str
    secret: SecretRef

    @classmethod
    async def of(cls, machine: Machine, env: Environment) -> Self:
        name = text_at(machine.provider_spec(), "credentialsSecret", "name") or USUAL_SECRET
        secret = await credentials_in_force(env, SECRET_FORMAT.read(machine), SecretRef(machine.namespace, name))
        return cls(stored_entries(machine).get("server") or await _server(machine, env), secret)

    def stored(self) -> dict[str, str]:
        return {"server": self.server, **SECRET_FORMAT.write(self.secret)}

    async def endpoint(self, env: Environment) -> Endpoint:
        """Return the address and login of the vCenter, by the Secret and the cloud.conf of this moment."""
        secret = {key.lower(): value for key, value in (await read_credentials(env, *self.secret)).items()}

        def entry(suffix: str) -> str:
            key = f"{self.server}.{suffix}"
            if not (value := secret.get(key, b"").decode("utf-8-sig", "replace").strip("\r\n")):
                raise Unauthorized(f"the Secret {self.secret.namespace}/{self.secret.name} has no key {key}: add it")
            return value

        access = (await read_cloud_conf(env)).access(self.server)
        return Endpoint(self.server, access.port, access.insecure, entry("username"), entry("password"))


class Scope:
    """The sessions, caches and background work that serve all Machines with one Secret on one vCenter.

    It holds the sessions, so it also stands for the account. `tagged`, `grouped` and `labels` never wait for the
    background work that they ask for: each gives the latest answer, an error, or None while there is neither.
    """

    def __init__(self, env: Environment, transport: Transport, location: Location) -> None:
        self.endpoint = endpoint = functools.partial(location.endpoint, env)
        self.transport = transport
        self.env = env
        self.task_memory = TaskMemory(env.clock)
        self.soap = Soap(env.clock, transport, endpoint)
        self.feed = Feed(env, self.soap)
        self.lookups = Lookups(env.clock, self.soap)
        self.starts = Batcher(env, functools.partial(power.start_together, self.soap), VMS_PER_CALL)
        self.storage = Batcher(env, functools.partial(read_storage, self.soap), VMS_PER_CALL)
        self.tagging = Tagging(env.clock, transport, self.soap.checked_endpoint)
        self.tags = Tags(env.clock, self.tagging)
        self.evidence = Evidence(env, self.soap, self.task_memory, self.tags)
        self.fleet = Fleet(env, self.soap, self.feed, self.lookups, self.task_memory, self.evidence)
        self._tags = BackgroundBatch(env, self.tags.converge)
        self._groups = BackgroundBatch(env, functools.partial(groups.converge, self.soap, self.feed))
        self._zones = BackgroundBatch(env, functools.partial(read_zone_labels, self.soap, self.tagging))

    async def own_vm(self, machine: Machine) -> Vm | None:
        """Return the Machine's VM, if there is evidence that it is this cluster's. This waits for vCenter."""
        vm = await self.fleet.vm_of(machine)
        return vm if vm and (await self.evidence.of(machine, vm)).proven else None

    def tagged(self, machine: Machine, vm: Vm) -> bool | CloudError | None:
        """Ask that the VM get the cluster's tag and the spec's own. Return True once it has them."""
        # Another cluster's tag would have that cluster's teardown destroy the VM.
        cluster = self.env.cluster_id if machine.cluster_id in ("", self.env.cluster_id) else ""
        listed = lookup(machine.provider_spec(), "tagIDs")
        entries = listed if isinstance(listed, list) else []
        tag_ids = tuple(tag_id for tag_id in entries if tag_id and isinstance(tag_id, str))
        plan = LaunchPlan.of(machine)
        neighbours = (vm.folder, plan and ref(vim.VirtualMachine, plan.template))
        return self._tags.ask(machine.name, TagRequest(vm.ref, cluster, tag_ids, tuple(filter(None, neighbours))))

    def grouped(self, machine: Machine, vm: Vm) -> bool | CloudError | None:
        """Ask that the VM join its VM group, or leave it if the Machine is being deleted. Return True once it has."""
        plan = LaunchPlan.of(machine)
        group = text_at(machine.provider_spec(), "workspace", "vmGroup") or (plan.vm_group if plan else "")
        if not group:
            return True
        return self._groups.ask(machine.name, groups.Membership(vm.ref, group, not machine.deleting))

    async def labels(self, machine: Machine, vm: Vm) -> Mapping[str, str] | CloudError | None:
        """Return the region and zone labels, which come from tags on the VM's host and above it."""
        categories = (await read_cloud_conf(self.env)).categories
        if categories is None or vm.host is None:
            return {}
        if not any(categories):
            return zone_labels("", "")
        return self._zones.ask(machine.name, ZoneQuery(vm.host, categories))

    async def run(self, doing: str, request: Request) -> None:
        """Send a request, wait for its task to end, and raise the task's fault."""
        task = await self.feed.outcome(await self.soap.call(request))
        if task and task.fault is not None:
            raise fault_error(doing, task.fault)

    def stop_tagging(self, machine: Machine) -> None:
        self._tags.drop(machine.name)
        self._zones.drop(machine.name)

    def stop_grouping(self, machine: Machine) -> None:
        self._groups.drop(machine.name)

    async def close(self) -> None:
        await asyncio.gather(self.soap.close(), self.tagging.close())


async def _server(machine: Machine, env: Environment) -> str:
    if server := text_at(machine.provider_spec(), "workspace", "server"):
        if not HOST.fullmatch(server):
            raise invalid("workspace.server", NO_HOST)
        return server.lower()
    if machine.provisioned and len(vcenters := (await read_cloud_conf(env)).vcenters) == 1:
        return next(iter(vcenters))
    raise invalid("workspace.server", "is required")
