"""A failure domain's imported template. Only being marked as a template proves that an import was finished."""

from collections.abc import Awaitable, Callable, Sequence

from pyVmomi import vim

from nodesmith.cloud.errors import InvalidConfiguration, Transient
from nodesmith.cloud.installed import installer_mark
from nodesmith.install.builder import InfraResource, Presence
from nodesmith.providers.vsphere.install.folders import at_path, child
from nodesmith.providers.vsphere.install.ownership import Ownership
from nodesmith.providers.vsphere.properties import retrieve
from nodesmith.providers.vsphere.soap import Ref

Importer = Callable[[Ref], Awaitable[Ref]]  # given the folder


class Template:
    def __init__(self, ownership: Ownership, folder: str, name: str) -> None:
        self._ownership = ownership
        self._site = ownership.site
        self._folder = folder
        self._name = name
        self.title = ownership.title("template", f"{folder}/{name}")

    async def is_whole(self) -> bool:
        return (await self._look())[1]

    def part(self, needs: Sequence[str], importer: Importer) -> InfraResource:
        site, ownership = self._site, self._ownership

        async def find() -> Presence:
            vm, whole = await self._look()
            if vm is None:
                return Presence.ABSENT
            return Presence.READY if whole and ownership.owned in await ownership.tags_on(vm) else Presence.UNFINISHED

        async def make() -> None:
            vm, whole = await self._look()
            if not whole:
                if vm:  # its disks may be cut short anywhere
                    await site.run("removing a half-finished import", vm.Destroy_Task())
                vm = await importer(await at_path(site, self._folder))
                await site.soap.call(vm.MarkAsTemplate())
            await ownership.attach(ownership.owned, vm)

        return InfraResource(name=self.title, find=find, make=make, needs=needs)

    async def _look(self) -> tuple[Ref, bool]:
        site, ownership = self._site, self._ownership
        folder = await at_path(site, self._folder)
        if (vm := folder and await child(site, folder, self._name)) is None:
            return None, False
        wanted = {vim.VirtualMachine: ("config.template", "config.annotation")}
        config = (await retrieve(site.soap, [vm], wanted)).get(vm) if isinstance(vm, vim.VirtualMachine) else None
        if config == {}:
            raise Transient(f"vCenter cannot read {self._name}: if its import was cut short, that will pass")
        whole = bool(config and config.get("config.template"))
        if config and config.get("config.annotation") == installer_mark(ownership.infra_id):
            return vm, whole
        await ownership.refresh()
        if whole and ownership.owned in await ownership.tags_on(vm):
            return vm, True
        raise InvalidConfiguration(f"{self._folder} holds a {self._name} that the installer did not make: rename it")
