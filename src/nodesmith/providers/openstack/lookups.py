"""Resolving the names and filters of a spec to ids."""

from collections.abc import Awaitable, Callable, Hashable, Mapping
from typing import Any, TypeVar

import msgspec

from nodesmith.clock import Clock
from nodesmith.cloud.cache import Cache
from nodesmith.cloud.errors import InvalidConfiguration, MissingInput, NoCapacity, UnknownType
from nodesmith.providers.openstack.account import Account, path_of
from nodesmith.providers.openstack.sdk import Request, Service
from nodesmith.providers.openstack.spec import is_uuid
from nodesmith.specs.catalogue import resolve_type
from nodesmith.specs.model import invalid

Value = TypeVar("Value")
Found = TypeVar("Found", bound="Named")

LIFETIME = 300.0
NEW_GROUP_POLICY = "soft-anti-affinity"
MOST_CANDIDATES = 5
BEING_UPLOADED = ("queued", "saving", "uploading", "importing")  # statuses of an image


class Flavor(msgspec.Struct, frozen=True):
    id: str
    name: str
    vcpus: int
    ram: int  # MiB
    disk: int = 0  # GiB


class Named(msgspec.Struct, frozen=True):
    id: str
    name: str | None = None
    network_id: str = ""  # of a subnet


class Image(Named, frozen=True):
    architecture: str | None = None
    hw_architecture: str | None = None
    os_type: str | None = None
    status: str = ""


class _Extension(msgspec.Struct):
    alias: str


class _Zone(msgspec.Struct, rename="camel"):
    zone_name: str
    zone_state: dict[str, bool]


class Lookups:
    """Looks up flavors, images, zones, networks and groups in one project.

    Machines share the cached answers, and only a miss in a fresh answer fails a Machine.
    """

    def __init__(self, clock: Clock, account: Account) -> None:
        self._account = account
        self._cache: Cache[Hashable, Any] = Cache(clock, LIFETIME)

    def forget(self) -> None:
        self._cache.clear()

    async def flavor(self, name: str) -> Flavor:
        """Look up a flavor in the remembered catalogue."""

        async def load() -> dict[str, Flavor]:
            # An administrator's token lists only public flavors unless it asks for all.
            listed = await self._account.collect(Service.NOVA, "flavors/detail", {"is_public": "None"}, Flavor)
            return {flavor.name: flavor for flavor in listed}

        flavors = await self._remembered("flavors", load)
        return flavors[resolve_type(name, flavors, "flavor")]

    async def flavor_id(self, name: str) -> str:
        """Return a flavor's id, reading the catalogue again if it lacks the name.

        A flavor that was added a moment ago must not fail a Machine.
        """
        try:
            return (await self.flavor(name)).id
        except UnknownType:
            self._cache.forget("flavors")
            return (await self.flavor(name)).id

    async def extra_specs(self, flavor_id: str) -> dict[str, str]:
        async def load() -> dict[str, str]:
            path = f"{path_of('flavors', flavor_id)}/os-extra_specs"
            return await self._account.read(Service.NOVA, path, "extra_specs", dict[str, str]) or {}

        return await self._remembered(("extra specs", flavor_id), load)

    async def image_id(self, name: str, field: str) -> str:
        """Return the id of an image that is ready.

        Nova and Cinder would refuse an image that is still being uploaded, and so fail the Machine for good.
        """
        image = await self.image(name, field)
        if image.status in BEING_UPLOADED:
            self._cache.forget(("image", name, field))
            raise MissingInput(f"the image {name!r} is {image.status}: waiting for its upload to finish")
        return image.id

    async def newest_image_id(self, name: str, field: str) -> str:
        self._cache.forget(("image", name, field))
        return await self.image_id(name, field)

    async def image(self, name: str, field: str) -> Image:
        async def load() -> Image:
            # Without an operator, Glance reads whatever precedes a colon in the name as an operator.
            images = await self._account.collect(Service.GLANCE, "images", {"name": f"eq:{name}"}, Image)
            found = [image for image in images if image.name == name]
            if not found and is_uuid(name):
                found = await self._account.collect(Service.GLANCE, "images", {"id": name}, Image)
            return _only(found, field, f"image named {name!r}")

        return await self._remembered(("image", name, field), load)

    async def check_zone(self, name: str) -> None:
        async def load() -> None:
            request = Request("GET", Service.NOVA, "os-availability-zone")
            listed = await self._account.fetch(request, "availabilityZoneInfo", list[_Zone])
            zones = {zone.zone_name: zone.zone_state.get("available") for zone in listed}
            if name not in zones:
                raise invalid(
                    "availabilityZone", f"{name!r} is not one of the cloud's zones: {', '.join(sorted(zones))}"
                )
            if not zones[name]:
                raise NoCapacity(f"the availability zone {name!r} is not available")

        await self._remembered(("zone", name), load)

    async def extensions(self) -> frozenset[str]:
        """Return Neutron's extensions."""

        async def load() -> frozenset[str]:
            listed = await self._account.collect(Service.NEUTRON, "extensions", {}, _Extension)
            return frozenset(extension.alias for extension in listed)

        return await self._remembered("extensions", load)

    async def network_id(self, query: Mapping[str, str], field: str) -> str:
        return (await self._matches("network", query, field, single=True))[0].id

    async def subnet(self, query: Mapping[str, str], field: str) -> Named:
        return (await self._matches("subnet", query, field, single=True))[0]

    async def security_group_ids(self, query: Mapping[str, str], field: str) -> list[str]:
        # An administrator sees every project's groups, and each has one named "default".
        query = {"project_id": await self._account.project_id(), **query}
        return sorted(group.id for group in await self._matches("security-group", query, field, single=False))

    async def check_server_group(self, group_id: str, name: str | None) -> None:
        async def load() -> None:
            path = path_of("os-server-groups", group_id)
            if (group := await self._account.read(Service.NOVA, path, "server_group", Named)) is None:
                raise invalid("serverGroupID", f"there is no server group {group_id!r}")
            if name and group.name != name:
                raise invalid("serverGroupName", f"the server group {group_id} is named {group.name!r}, not {name!r}")

        await self._remembered(("group id", group_id, name), load)

    async def obtain_server_group(self, name: str) -> str:
        """Return the group's id, making the group if it is missing. Machines that ask together make it once."""

        async def load() -> str:
            groups = await self._account.collect(Service.NOVA, "os-server-groups", {}, Named)
            if found := [group for group in groups if group.name == name]:
                return _only(found, "serverGroupName", f"server group named {name!r}").id
            fields = {"name": name, "policies": [NEW_GROUP_POLICY]}
            return (await self._account.create(Service.NOVA, "os-server-groups", "server_group", fields, Named)).id

        return await self._remembered(("group", name), load)

    async def _matches(self, kind: str, query: Mapping[str, str], field: str, *, single: bool) -> list[Named]:
        async def load() -> list[Named]:
            try:
                brief = {**query, "fields": ("id", "network_id")}
                found = await self._account.collect(Service.NEUTRON, f"{kind}s", brief, Named, of_spec=True)
            except InvalidConfiguration as error:
                raise invalid(field, str(error)) from None
            if single or not found:
                terms = ", ".join(f"{key}={value!r}" for key, value in query.items()) or "an empty filter"
                _only(found, field, f"{kind.replace('-', ' ')} that matches {terms}")
            return found

        return await self._remembered((kind, field, *query.items()), load)

    async def _remembered(self, key: Hashable, load: Callable[[], Awaitable[Value]]) -> Value:
        value: Value = await self._cache.get(key, load)
        return value


def _only(found: list[Found], field: str, what: str) -> Found:
    if not found:
        raise invalid(field, f"there is no {what}")
    if len(found) > 1:
        candidates = ", ".join(sorted(match.id for match in found)[:MOST_CANDIDATES])
        raise invalid(field, f"there is more than one {what}: {candidates}")
    return found[0]
