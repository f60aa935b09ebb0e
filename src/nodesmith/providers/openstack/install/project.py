"""The project that a cluster is in, and how the cluster's resources in it are named, marked and found."""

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
    """Any resource of Neutron's."""

    name: str = ""


class FloatingIp(Tagged, frozen=True, kw_only=True):
    floating_ip_address: str
    floating_network_id: str
    port_id: str | None = None


Item = TypeVar("Item", bound=Tagged)


class Project:
    """Gives the installer its account, and the names and marks of one cluster's resources."""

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
        """Say whether a resource bears the installer's mark. The database ignores case, so no filter proves it."""
        return self.tag in resource.tags or resource.description == self.description

    async def visible(self, collection: str, shape: type[Item], query: Json) -> list[Item]:
        """List the matching Neutron resources, shared ones included.

        A collection whose extension the cloud lacks counts as empty.
        """
        brief = {**query, "fields": [field.encode_name for field in msgspec.structs.fields(shape)]}
        try:
            return await self.account.collect(Service.NEUTRON, collection, brief, shape)
        except CloudError as error:
            if error.absent and collection in ("trunks", "routers", "floatingips"):
                return []
            raise

    async def listed(self, collection: str, shape: type[Item], query: Json) -> list[Item]:
        """List the matching Neutron resources of this project alone, even for an administrator."""
        return await self.visible(collection, shape, {**query, "project_id": await self.account.project_id()})

    async def put(self, path: str, body: Json) -> None:
        await self.account.send(Request("PUT", Service.NEUTRON, path, body=body, of_spec=True))

    def close(self) -> None:
        self.account.close()
        self._threads.close()


class NeutronResource:
    """Finds or makes one resource in Neutron, and then tags it."""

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
        """Return the id, for the resources that need this one."""
        assert self._found
        return self._found.id

    def resource(self, fields: Callable[[], Json | Awaitable[Json]], needs: Sequence[str] = ()) -> InfraResource:
        project = self._project

        async def make() -> None:
            if self._found is None:
                given = fields()
                if not isinstance(given, dict):
                    given = await given
                body = given | {"description": project.description} | self._naming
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
        if foreign := [resource.id for resource in found if not project.owns(resource)]:
            raise InvalidConfiguration(f"{foreign[0]} has this name, and is not this cluster's: rename or delete it")
        self._found = min(found, key=lambda resource: (not self._tags <= resource.tags, resource.id), default=None)
        if self._found is None:
            return Presence.ABSENT
        return Presence.READY if self._tags <= self._found.tags else Presence.UNFINISHED
