"""A failure domain's imported template. Only being marked as a template proves that an import was finished."""

from collections.abc import Awaitable, Callable, Sequence

from pyVmomi import vim

from nodesmith.cloud.errors import InvalidConfiguration, Transient
from nodesmith.install.builder import InfraResource, Presence
from nodesmith.providers.vsphere.install.cluster_tags import ClusterTags
from nodesmith.providers.vsphere.install.folders import at_path, child
from nodesmith.providers.vsphere.ownership import is_installed_for
from nodesmith.providers.vsphere.properties import retrieve
from nodesmith.providers.vsphere.soap import Ref

Importer = Callable[[Ref], Awaitable[Ref]]  # given the folder


class Template:
    def __init__(self, cluster_tags: ClusterTags, folder: str, name: str) -> None:
        self._cluster_tags = cluster_tags
        self._site = cluster_tags.site
        self._folder = folder
        self._name = name
        self.title = cluster_tags.title("template", f"{folder}/{name}")

    async def is_whole(self) -> bool:
        return (await self._look())[1]

    def part(self, needs: Sequence[str], importer: Importer) -> InfraResource:
        site, cluster_tags = self._site, self._cluster_tags

        async def find() -> Presence:
            vm, whole = await self._look()
            if vm is None:
                return Presence.ABSENT
            return (
                Presence.READY
                if whole and cluster_tags.owned in await cluster_tags.tags_on(vm)
                else Presence.UNFINISHED
            )

        async def make() -> None:
            vm, whole = await self._look()
            if not whole:
                if vm:  # its disks may be cut short anywhere
                    await site.run("removing a half-finished import", vm.Destroy_Task())
                vm = await importer(await at_path(site, self._folder))
                await site.soap.call(vm.MarkAsTemplate())
            await cluster_tags.attach(cluster_tags.owned, vm)

        return InfraResource(name=self.title, find=find, make=make, needs=needs)

    async def _look(self) -> tuple[Ref, bool]:
        site, cluster_tags = self._site, self._cluster_tags
        folder = await at_path(site, self._folder)
        if (vm := folder and await child(site, folder, self._name)) is None:
            return None, False
        wanted = {vim.VirtualMachine: ("config.template", "config.annotation")}
        config = (await retrieve(site.soap, [vm], wanted)).get(vm) if isinstance(vm, vim.VirtualMachine) else None
        if config == {}:
            raise Transient(f"vCenter cannot read {self._name}: if its import was cut short, that will pass")
        whole = bool(config and config.get("config.template"))
        if config and is_installed_for(config.get("config.annotation"), cluster_tags.infra_id):
            return vm, whole
        await cluster_tags.refresh()
        if whole and cluster_tags.owned in await cluster_tags.tags_on(vm):
            return vm, True
        raise InvalidConfiguration(f"{self._folder} holds a {self._name} that the installer did not make: rename it")
