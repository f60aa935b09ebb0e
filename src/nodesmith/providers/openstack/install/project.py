"""The project that a cluster is in, and how the cluster's things in it are named, marked and found."""

from collections.abc import Awaitable, Callable, Sequence
from typing import TypeVar

import msgspec

from nodesmith.api.core import Json
from nodesmith.cloud.errors import CloudError, InvalidConfiguration
from nodesmith.cloud.threads import Threads
from nodesmith.install.builder import InfraResource, Presence
from nodesmith.providers.openstack.account import Account, path_of
from nodesmith.providers.openstack.install.credentials import SECRET
from nodesmith.providers.openstack.location import USUAL_CLOUD
from nodesmith.providers.openstack.ownership import installer_tag
from nodesmith.providers.openstack.ports import Tagged
from nodesmith.providers.openstack.sdk import THREADS, Request, Service
from nodesmith.standalone import StandaloneEnvironment

CLUSTER_API_NAMESPACE = "openshift-cluster-api-guests"  # where openshift-install runs Cluster API


class Resource(Tagged, frozen=True, kw_only=True):
    """Anything of Neutron's."""

    name: str = ""


class FloatingIp(Tagged, frozen=True, kw_only=True):
    floating_ip_address: str
    floating_network_id: str
    port_id: str | None = None


Item = TypeVar("Item", bound=Tagged)


class Project:
    def __init__(self, env: StandaloneEnvironment, infra_id: str) -> None:
        self._threads = Threads("openstack", THREADS)
        self.account = Account(env, self._threads, SECRET, USUAL_CLOUD)
        self.infra_id = infra_id
        self.tag = installer_tag(infra_id)
        # Stored for ever. Neutron takes no tag in the call that creates, so until the next call this is the only mark.
        self.description = f"Created by nodesmith for {self.tag}"
        self.primary_tag = f"{infra_id}-primaryClusterNetwork"
        self.vip_tag = f"{infra_id}-dual-stack-vips-port"  # openshift-install's, on the ports that the user made

    def name(self, suffix: str) -> str:
        return f"{self.infra_id}-{suffix}"

    def owns(self, resource: Tagged) -> bool:
        """The database ignores letter case, so no filter is proof."""
        return self.tag in resource.tags or resource.description == self.description

    async def visible(self, collection: str, shape: type[Item], query: Json) -> list[Item]:
        """Of Neutron's, shared ones included. Without the extension there are none."""
        brief = {**query, "fields": [field.encode_name for field in msgspec.structs.fields(shape)]}
        try:
            return await self.account.collect(Service.NEUTRON, collection, brief, shape)
        except CloudError as error:
            if error.absent and collection in ("trunks", "routers", "floatingips"):
                return []
            raise

    async def listed(self, collection: str, shape: type[Item], query: Json) -> list[Item]:
        """The project's own, even for an administrator."""
        return await self.visible(collection, shape, {**query, "project_id": await self.account.project_id()})

    async def put(self, path: str, body: Json) -> None:
        await self.account.send(Request("PUT", Service.NEUTRON, path, body=body, of_spec=True))

    def close(self) -> None:
        self.account.close()
        self._threads.close()


class NeutronResource:
    """One thing that the installer makes in Neutron, and then tags."""

    def __init__(self, project: Project, kind: str, name: str, *more_tags: str) -> None:
        self._project = project
        self._kind = kind
        self._collection = f"{kind.replace('_', '-')}s"
        self._tags = {project.tag, *more_tags}
        self._found: Resource | None = None
        self.name = name
        self.title = f"{kind.replace('_', ' ')} {name}"

    @property
    def id(self) -> str:
        """For the parts that need this one."""
        assert self._found
        return self._found.id

    def part(self, fields: Callable[[], Json | Awaitable[Json]], needs: Sequence[str] = ()) -> InfraResource:
        project = self._project

        async def make() -> None:
            if self._found is None:
                given = fields()
                body = (given if isinstance(given, dict) else await given) | {"description": project.description}
                body |= self._naming
                self._found = await project.account.create(
                    Service.NEUTRON, self._collection, self._kind, body, Resource
                )
            tags = sorted(self._tags | self._found.tags)
            await project.put(f"{path_of(self._collection, self.id)}/tags", {"tags": tags})

        return InfraResource(name=self.title, find=self._find, make=make, needs=needs)

    @property
    def _naming(self) -> Json:
        return {} if self._kind == "floatingip" else {"name": self.name}

    async def _find(self) -> Presence:
        project = self._project
        found = await project.listed(self._collection, Resource, self._naming or {"description": project.description})
        if strangers := [each.id for each in found if not project.owns(each)]:
            raise InvalidConfiguration(f"{strangers[0]} has this name, and is not this cluster's: rename or delete it")
        self._found = min(found, key=lambda each: (not self._tags <= each.tags, each.id), default=None)
        if self._found is None:
            return Presence.ABSENT
        return Presence.READY if self._tags <= self._found.tags else Presence.UNFINISHED
