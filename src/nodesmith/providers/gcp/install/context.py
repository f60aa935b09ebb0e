"""What the modules that build a cluster share: its config, its names, and the way to make a Compute Engine resource."""

from collections.abc import Sequence

from nodesmith.api.core import Json
from nodesmith.cloud.errors import InvalidConfiguration
from nodesmith.install.builder import InfraResource, Presence
from nodesmith.install.cluster import Cluster
from nodesmith.install.config.model import MASTER, Pool
from nodesmith.providers.gcp.install.client import TAKEN, Client, compute, place_of, tolerating
from nodesmith.providers.gcp.install.config import GcpPool, GcpSettings
from nodesmith.providers.gcp.install.names import Names
from nodesmith.providers.gcp.names import last_segment

KIND_TITLES = {
    "addresses": "address",
    "backendServices": "backend service",
    "forwardingRules": "forwarding rule",
    "healthChecks": "health check",
    "httpHealthChecks": "HTTP health check",
    "instanceGroups": "instance group",
    "targetPools": "target pool",
    "targetTcpProxies": "TCP proxy",
}


def title(path: str) -> str:
    """Return the name under which the user is shown a Compute Engine resource."""
    scope, collection = place_of(path)
    where = "" if scope.endswith("/global") else f" in {last_segment(scope)}"
    return f"{KIND_TITLES.get(collection, collection.removesuffix('s'))} {last_segment(path)}{where}"


class BuildContext:
    """Holds the client, config and resource paths of the cluster that is being built."""

    def __init__(self, cluster: Cluster[GcpSettings, GcpPool], client: Client) -> None:
        self.client = client
        self.found: dict[str, Json] = {}  # by path
        self.cluster = cluster
        self.config = cluster.config
        self.settings = settings = cluster.config.settings
        self.names = names = Names(cluster.infra_id, settings.project_id, settings.region)
        self.labels = settings.labels | names.label
        self.host = f"projects/{settings.network_project_id or settings.project_id}"
        self.network = f"{self.host}/global/networks/{settings.network or names.of('network')}"
        self.internal_address = f"{names.in_region}/addresses/{names.of('api-internal')}"
        self.public_address = f"{names.in_project}/addresses/{names.of('apiserver')}"

    def subnet(self, role: str) -> str:
        given = self.settings.control_plane_subnet if role == MASTER else self.settings.compute_subnet
        return f"{self.host}/regions/{self.settings.region}/subnetworks/{given or self.names.of(f'{role}-subnet')}"

    def account_of(self, pool: Pool[GcpPool]) -> str:
        return pool.settings.service_account or self.names.email(pool.role)

    def group(self, zone: str) -> str:
        return f"projects/{self.names.project}/zones/{zone}/instanceGroups/{self.names.of(f'master-{zone}')}"

    def unless_supplied(self, path: str) -> list[str]:
        """Return a dependency on the network or a subnet, or none if the user supplies the network."""
        return [] if self.settings.network else [title(path)]

    def presence(self, found: Json | None) -> Presence:
        """Classify what a read found. Raise if it exists but was not made for this cluster."""
        if found is None:
            return Presence.ABSENT
        if found.get("description") != self.names.description:
            raise InvalidConfiguration("it exists, but nodesmith did not make it for this cluster")
        return Presence.BUSY if found.get("status") == "RESERVING" else Presence.READY

    def compute_resource(self, path: str, body: Json, needs: Sequence[str] = ()) -> InfraResource:
        """Describe how to find and make one Compute Engine resource.

        One call makes the whole resource, so one that exists is never compared with what was asked for.
        """

        async def find() -> Presence:
            found = await self.client.get(path)
            self.found[path] = found or {}
            return self.presence(found)

        async def make() -> None:
            collection, _, name = path.rpartition("/")
            whole = body | {"name": name, "description": self.names.description}
            with tolerating(TAKEN):
                await self.client.change(compute("insert", collection, "POST", whole))

        return InfraResource(name=title(path), find=find, make=make, needs=needs)
