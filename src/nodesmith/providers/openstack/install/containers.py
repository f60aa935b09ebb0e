"""A cluster's Swift containers, such as that of OpenShift's image registry."""

from collections.abc import AsyncIterator
from functools import partial
from urllib.parse import quote

import msgspec
import structlog

from nodesmith.api.core import Json
from nodesmith.cloud.batch import together
from nodesmith.cloud.errors import CloudError, Transient, Unauthorized
from nodesmith.install.sweeper import Leftover
from nodesmith.providers.openstack.install.leftovers import Order
from nodesmith.providers.openstack.install.project import Project
from nodesmith.providers.openstack.ownership import INSTALLER_KEY
from nodesmith.providers.openstack.sdk import SWIFT_ENTRIES, SWIFT_METADATA, Request, Service

log = structlog.get_logger()

PAGE_SIZE = 1000
DOT_STEPS = {".", ".."}  # a URL resolves these, and would then name something else


class _Entry(msgspec.Struct, frozen=True):
    name: str


class Containers:
    """Lists the containers whose metadata names the cluster.

    Swift cannot filter by metadata, so each container takes one call. Those of others are read only once.
    """

    def __init__(self, project: Project) -> None:
        self._project = project
        self._account = project.account
        self._of_others: set[str] = set()
        self._told_of_refusal = False

    async def leftovers(self) -> list[Leftover]:
        if not await self._account.offers(Service.SWIFT):
            return []
        try:
            names = [name async for page in self._pages("") for name in page if name not in self._of_others]
        except Unauthorized as refusal:
            if refusal.code not in ("401", "403"):
                raise
            # Many clouds close Swift to plain members. The registry then keeps its images on a volume.
            if not self._told_of_refusal:
                self._told_of_refusal = True
                log.warning("Swift refuses this login, so no container is deleted", cause=str(refusal))
            return []
        return [found for found in await together(map(self._leftover, names)) if found]

    async def _leftover(self, name: str) -> Leftover | None:
        metadata = (await self._send("HEAD", _escaped(name))).get(SWIFT_METADATA)
        if metadata is None:  # the listing lags behind a deletion
            return None
        if metadata.get(INSTALLER_KEY.lower()) != self._project.infra_id:
            self._of_others.add(name)
            return None
        # The registry's operator also writes the name. A container without it was marked by hand, and may hold data.
        is_registrys = metadata.get("name") == name
        return Leftover(
            name=f"container {name}",
            remove=partial(self._delete, _escaped(name)),
            order=Order.UNUSED,
            ids=(name,),
            provisioned=not is_registrys,
        )

    async def _delete(self, container: str) -> None:
        """Delete a container's objects, and then the container, which Swift deletes only if it is empty."""
        async for names in self._pages(container):
            await together(self._send("DELETE", f"{container}/{_escaped(name)}") for name in names)
        await self._send("DELETE", container)

    async def _pages(self, path: str) -> AsyncIterator[list[str]]:
        """Yield the names of the account's containers, or of the objects in the container at `path`."""
        query = {"format": "json", "limit": str(PAGE_SIZE)}
        while listed := (await self._send("GET", path, query)).get(SWIFT_ENTRIES):
            try:
                names = [entry.name for entry in msgspec.convert(listed, list[_Entry])]
            except msgspec.ValidationError:
                raise Transient("Swift: the reply is not a list of names") from None
            yield [name for name in names if name not in DOT_STEPS]
            query = query | {"marker": names[-1]}

    async def _send(self, method: str, path: str, query: dict[str, str] | None = None) -> Json:
        """Send a request. The reply is empty if there is no such account, container or object."""
        try:
            return await self._account.send(Request(method, Service.SWIFT, path, query or {}))
        except CloudError as error:
            if error.code != "404":
                raise
            return {}


def _escaped(name: str) -> str:
    """Escape a name for a URL. Its slashes stay where that is safe, since some proxies refuse escaped ones."""
    return quote(name, safe="/" if DOT_STEPS.isdisjoint(name.split("/")) else "")
