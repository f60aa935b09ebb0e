"""Making a failure domain's template: reading an OVA, importing it as a VM, and marking that VM as a template.

Only being marked as a template proves that an import was finished.
"""

import asyncio
import contextlib
import dataclasses
import posixpath
import re
import tarfile
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self
from urllib.parse import urlsplit
from xml.etree import ElementTree

from pyVmomi import vim

from nodesmith.cloud.errors import CloudError, InvalidConfiguration, NoCapacity, Transient
from nodesmith.cloud.installed import installer_mark
from nodesmith.install.builder import InfraResource, Presence
from nodesmith.providers.vsphere.clone import OLDEST_HARDWARE
from nodesmith.providers.vsphere.errors import Untrusted, fault_error
from nodesmith.providers.vsphere.install.cluster_tags import ClusterTags
from nodesmith.providers.vsphere.install.config import HTTPS_PORT, DiskType
from nodesmith.providers.vsphere.install.folders import at_path, child
from nodesmith.providers.vsphere.ownership import is_installed_for
from nodesmith.providers.vsphere.scope import Scope
from nodesmith.providers.vsphere.soap import Ref, read, retrieve, traversal
from nodesmith.providers.vsphere.transport import Endpoint, Reply

CHUNK = 1024 * 1024
LARGEST_DESCRIPTOR = 16 * CHUNK

RENEW_EVERY = 60.0  # a lease ends after five minutes without news
LEASE_POLL = 1.0
UPLOAD_TIMEOUT = 1800.0
HOST_STATE = ("runtime.connectionState", "runtime.inMaintenanceMode", "datastore", "network")

Importer = Callable[[Ref], Awaitable[Ref]]  # given the folder


@dataclass(frozen=True)
class Ova:
    """An OVA file: a tar archive of one descriptor and the disks that it names.

    Nothing is unpacked: each disk is sent from where it stands in the archive.
    """

    path: Path
    descriptor: str
    networks: tuple[str, ...]
    members: Mapping[str, tarfile.TarInfo]

    @classmethod
    def read(cls, path: Path) -> Self:
        """Read and check the archive's descriptor. This blocks."""
        try:
            with tarfile.open(path, "r:") as archive:
                members = {posixpath.normpath(member.name): member for member in archive if member.isfile()}
                first = next((member for name, member in members.items() if name.lower().endswith(".ovf")), None)
                file = archive.extractfile(first) if first else None
                if file is None:
                    raise InvalidConfiguration("is not an OVA: it holds no .ovf file")
                descriptor = file.read(LARGEST_DESCRIPTOR).decode("utf-8-sig")
            envelope = ElementTree.fromstring(descriptor)
        except (tarfile.TarError, ElementTree.ParseError, UnicodeDecodeError, OSError) as error:
            raise InvalidConfiguration(f"cannot be read as an OVA: {error}") from None
        if envelope.find("{*}VirtualSystem") is None:
            raise InvalidConfiguration("must describe exactly one virtual machine")
        for reference in envelope.iterfind("{*}References/{*}File"):
            if (name := _attribute(reference, "href")) not in members:
                raise InvalidConfiguration(f"lacks {name!r}, which its descriptor names")
            if _attribute(reference, "compression") not in ("", "identity"):
                raise InvalidConfiguration(f"holds {name!r} compressed: export it without compression")
        networks = tuple(_attribute(network, "name") for network in envelope.iterfind("{*}NetworkSection/{*}Network"))
        return cls(path, descriptor, networks, members)

    async def content(self, name: str) -> AsyncIterator[bytes]:
        member = self.members[name]
        with self.path.open("rb") as file:
            file.seek(member.offset_data)
            for start in range(0, member.size, CHUNK):
                yield await asyncio.to_thread(file.read, min(CHUNK, member.size - start))


class ImportPlace(NamedTuple):
    """Where an OVA is imported to."""

    pool: Ref
    datastore: Ref
    network: Ref


async def usable_host(scope: Scope, place: ImportPlace) -> Ref:
    """Return a host that can take the import, or raise NoCapacity."""
    cluster = await scope.lookups.owner(place.pool)
    hosts = await retrieve(scope.soap, [cluster], {vim.HostSystem: HOST_STATE}, traversal(vim.ComputeResource, "host"))
    for host, state in hosts.items():
        running = state.get("runtime.connectionState") == "connected" and not state.get("runtime.inMaintenanceMode")
        distributed = isinstance(place.network, vim.dvs.DistributedVirtualPortgroup | vim.OpaqueNetwork)
        connected = distributed or place.network in state.get("network", ())
        if running and connected and place.datastore in state.get("datastore", ()):
            return host
    raise NoCapacity("no host of the cluster is connected, out of maintenance, and has the datastore and the network")


class Import:
    """One attempt to send an OVA to vCenter, where it becomes a VM.

    vCenter shows the VM from the start, and deletes it if the lease is given up or runs out.
    """

    def __init__(self, scope: Scope, ova: Ova, place: ImportPlace) -> None:
        self._scope = scope
        self._ova = ova
        self._place = place
        self._sent = 0

    async def into(self, folder: Ref, name: str, disk_type: DiskType | None, *, secure_boot: bool) -> Ref:
        soap = self._scope.soap
        host = await usable_host(self._scope, self._place)
        result = await self._import_spec(name, disk_type)
        _adjust(result.importSpec.configSpec, installer_mark(self._scope.env.cluster_id), secure_boot=secure_boot)
        lease = await soap.call(self._place.pool.ImportVApp(result.importSpec, folder, host))
        renewal = None
        try:
            info = await self._until_ready(lease)
            renewal = asyncio.create_task(self._renew(lease, result.fileItem))
            targets = {url.importKey: url for url in info.deviceUrl}
            for item in result.fileItem:
                await self._upload(item, targets[item.deviceId])
            await soap.call(lease.HttpNfcLeaseComplete())
        except CloudError:
            with contextlib.suppress(CloudError):
                await soap.call(lease.HttpNfcLeaseAbort())
            raise
        finally:
            if renewal:
                renewal.cancel()
        return info.entity

    async def _import_spec(self, name: str, disk_type: DiskType | None) -> Any:
        soap, place = self._scope.soap, self._place
        parameters = vim.OvfManager.CreateImportSpecParams(
            entityName=name,
            diskProvisioning=disk_type and disk_type.value,
            networkMapping=[vim.OvfManager.NetworkMapping(name=n, network=place.network) for n in self._ova.networks],
        )
        manager = (await soap.content()).ovfManager
        result = await soap.call(
            manager.CreateImportSpec(self._ova.descriptor, place.pool, place.datastore, parameters)
        )
        if result.error:
            raise InvalidConfiguration(str(fault_error("reading the OVA", result.error[0])))
        return result

    async def _until_ready(self, lease: Ref) -> Any:
        while (properties := await read(self._scope.soap, lease, "state", "info", "error"))["state"] == "initializing":
            await self._scope.env.clock.sleep(LEASE_POLL)
        if properties["state"] == "error":
            raise fault_error("importing the OVA", properties["error"], blames_spec=True)
        return properties["info"]

    async def _renew(self, lease: Ref, items: Sequence[Any]) -> None:
        total = sum(self._ova.members[item.path].size for item in items) or 1
        while True:
            await self._scope.env.clock.sleep(RENEW_EVERY)
            with contextlib.suppress(CloudError):  # if the lease has ended, the upload tells
                await self._scope.soap.call(lease.HttpNfcLeaseProgress(min(100 * self._sent // total, 99)))

    async def _upload(self, item: Any, target: Any) -> None:
        """Send one file to the URL that the lease gives for it.

        The URL itself grants access, so no session goes to the ESXi host. A star for the host stands for vCenter
        itself.
        """
        endpoint, parts = await self._scope.endpoint(), urlsplit(target.url)
        if parts.hostname not in ("*", None):
            host = parts.netloc.removesuffix(f":{parts.port}")
            endpoint = dataclasses.replace(endpoint, server=host, port=parts.port or HTTPS_PORT, kind="ESXi host")
        method, headers = "POST", {"Content-Type": "application/x-vnd.vmware-streamVmdk"}
        if item.create:
            method, headers = "PUT", {"Overwrite": "t"}
        headers["Content-Length"] = str(self._ova.members[item.path].size)
        doing = f"sending {item.path} to {endpoint.server}"
        path = f"{parts.path}?{parts.query}".removesuffix("?")

        async def send(to: Endpoint) -> Reply:
            return await self._scope.transport.send(to, method, path, headers, self._body(item), UPLOAD_TIMEOUT)

        try:
            reply = await _trusting(send, endpoint, target.sslThumbprint)
        except Transient as error:
            raise Transient(f"{doing} failed: {error}") from None
        if reply.status not in range(200, 300):
            raise Transient(f"{doing} failed: HTTP {reply.status}")

    async def _body(self, item: Any) -> AsyncIterator[bytes]:
        async for chunk in self._ova.content(item.path):
            self._sent += len(chunk)
            yield chunk


class Template:
    """A failure domain's imported template, as a resource that the installer finds or makes."""

    def __init__(self, cluster_tags: ClusterTags, folder: str, name: str) -> None:
        self._cluster_tags = cluster_tags
        self._scope = cluster_tags.scope
        self._folder = folder
        self._name = name
        self.title = cluster_tags.title("template", f"{folder}/{name}")

    async def is_complete(self) -> bool:
        return (await self._look())[1]

    def resource(self, needs: Sequence[str], importer: Importer) -> InfraResource:
        scope, cluster_tags = self._scope, self._cluster_tags

        async def find() -> Presence:
            vm, complete = await self._look()
            if vm is None:
                return Presence.ABSENT
            if complete and cluster_tags.owned in await cluster_tags.tags_on(vm):
                return Presence.READY
            return Presence.UNFINISHED

        async def make() -> None:
            vm, complete = await self._look()
            if not complete:
                if vm:  # its disks may be cut short anywhere
                    await scope.run("removing a half-finished import", vm.Destroy_Task())
                vm = await importer(await at_path(scope, self._folder))
                await scope.soap.call(vm.MarkAsTemplate())
            await cluster_tags.attach(cluster_tags.owned, vm)

        return InfraResource(name=self.title, find=find, make=make, needs=needs)

    async def _look(self) -> tuple[Ref, bool]:
        """Return the VM, if any, and whether its import was finished. Raise if it is not the installer's."""
        scope, cluster_tags = self._scope, self._cluster_tags
        folder = await at_path(scope, self._folder)
        vm = folder and await child(scope, folder, self._name)
        if vm is None:
            return None, False
        wanted = {vim.VirtualMachine: ("config.template", "config.annotation")}
        config = (await retrieve(scope.soap, [vm], wanted)).get(vm) if isinstance(vm, vim.VirtualMachine) else None
        if config == {}:
            raise Transient(f"vCenter cannot read {self._name}: if its import was interrupted, this is temporary")
        complete = bool(config and config.get("config.template"))
        if config and is_installed_for(config.get("config.annotation"), cluster_tags.infra_id):
            return vm, complete
        await cluster_tags.refresh()
        if complete and cluster_tags.owned in await cluster_tags.tags_on(vm):
            return vm, True
        raise InvalidConfiguration(f"{self._folder} holds a {self._name} that the installer did not make: rename it")


def _attribute(element: ElementTree.Element, name: str) -> str:
    return next((value for key, value in element.attrib.items() if key.rpartition("}")[2] == name), "")


async def _trusting(send: Callable[[Endpoint], Awaitable[Reply]], endpoint: Endpoint, thumbprint: str) -> Reply:
    """Send by the trust store, or else by the lease's thumbprint: hosts often have self-signed certificates."""
    try:
        return await send(endpoint)
    except Untrusted:
        if not thumbprint:
            raise
    return await send(dataclasses.replace(endpoint, thumbprint=thumbprint))


def _adjust(config: Any, mark: str, *, secure_boot: bool) -> None:
    config.annotation = mark
    # Images declare the oldest hardware that they run on.
    if (version := re.fullmatch(r"vmx-(\d+)", config.version or "")) and int(version[1]) < OLDEST_HARDWARE:
        config.version = f"vmx-{OLDEST_HARDWARE}"
    if config.bootOptions and not secure_boot:
        config.bootOptions.efiSecureBootEnabled = False
