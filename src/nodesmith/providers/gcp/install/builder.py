"""Building a cluster on Google Cloud."""

from collections.abc import Mapping, Sequence

from nodesmith.api.core import Json
from nodesmith.install.boot.ignition import pointer
from nodesmith.install.builder import Builder, InfraResource, NodeSetup, Placement
from nodesmith.install.cluster import Cluster
from nodesmith.install.config.model import MASTER, Pool
from nodesmith.providers.gcp.cluster import Service, base_url
from nodesmith.providers.gcp.credentials import PUBLIC_UNIVERSE
from nodesmith.providers.gcp.install.access import access_resources, cluster_secret
from nodesmith.providers.gcp.install.accounts import account_resources
from nodesmith.providers.gcp.install.client import SECRET, Client, sign_in
from nodesmith.providers.gcp.install.config import GcpPool, GcpSettings
from nodesmith.providers.gcp.install.context import BuildContext
from nodesmith.providers.gcp.install.dns import dns_resources
from nodesmith.providers.gcp.install.network import (
    balancer_resources,
    firewall_resources,
    network_resources,
    ssh_resources,
)
from nodesmith.providers.gcp.install.nodes import node_setup
from nodesmith.providers.gcp.install.preflight import Preflight
from nodesmith.providers.gcp.install.specs import boot_image, provider_spec
from nodesmith.providers.gcp.install.storage import ignition_url, storage_resources
from nodesmith.standalone import StandaloneEnvironment


class GcpBuilder(Builder[GcpSettings, GcpPool]):
    """Tells the installer which resources and providerSpecs make up a cluster on Google Cloud."""

    read_lag = 60.0  # a new service account is the slowest to be known
    user_data_limit = 256 * 1024
    platform_type = "GCP"
    uses_master_identity = True

    def __init__(self, cluster: Cluster[GcpSettings, GcpPool], env: StandaloneEnvironment) -> None:
        super().__init__(cluster, env)
        self._context = BuildContext(cluster, Client(env))
        self._preflight = Preflight(self._context)
        self._credentials: Json = {}
        self._master_zones: list[str] = []

    @property
    def _universe(self) -> str:
        return self._credentials.get("universe_domain") or PUBLIC_UNIVERSE

    async def sign_in(self) -> None:
        self._credentials = sign_in(self.env)

    def require_image(self, pool: Pool[GcpPool]) -> None:
        if not boot_image(self._context, pool):
            self.refuse_no_image(self.config.source.at(["defaultMachinePlatform", "osImage"]))

    async def placements(self, pool: Pool[GcpPool]) -> Sequence[Placement]:
        if not (zones := list(pool.settings.zones)):
            await self.sign_in()
            zones = await self._preflight.default_zones(pool)
        if pool.role == MASTER:
            self._master_zones = zones
        return [
            Placement(
                zone=zone,
                suffix=zone.removeprefix(f"{self.config.settings.region}-"),
                provider_spec=provider_spec(self._context, pool, zone),
                failure_domain={"zone": zone},
            )
            for zone in zones
        ]

    def control_plane_spec(self, placement: Placement) -> Json:
        return placement.provider_spec | {"zone": ""}

    async def preflight(self, placements: Mapping[str, Sequence[Placement]]) -> None:
        await self._preflight.run(
            {role: [placement.zone for placement in placed] for role, placed in placements.items()}
        )

    def resources(self) -> Sequence[InfraResource]:
        context, access = self._context, []
        if self.cluster.distribution.needs_cloud_access:
            access = list(access_resources(context, self._preflight.outside_roles))
            # Only a run that grants the roles may turn the cluster to the account that has them.
            self.env.secrets[SECRET] = cluster_secret(context, self._universe)
        return [
            *account_resources(context),
            *access,
            *network_resources(context),
            *firewall_resources(context),
            *balancer_resources(context, self._master_zones),
            *dns_resources(context, self._preflight.public_zone),
        ]

    def bootstrap_resources(self, ignition: bytes) -> Sequence[InfraResource]:
        return [*storage_resources(self._context, ignition), *ssh_resources(self._context)]

    async def bootstrap_spec(self, masters: Sequence[Placement]) -> Json:
        """Return the bootstrap machine's providerSpec, which is based on the first master's.

        The provider puts the machine into that master's instance group, and deleting the machine takes it out.
        """
        spec = masters[0].provider_spec
        interfaces = [interface | {"publicIP": self.config.external} for interface in spec["networkInterfaces"]]
        return spec | {"networkInterfaces": interfaces, "tags": [*spec["tags"], self.cluster.bootstrap_name]}

    async def bootstrap_user_data(self, ignition: bytes) -> bytes:
        endpoint = base_url(self.env, Service.STORAGE, self._universe)
        url = ignition_url(self._context.names.bucket, self._credentials, endpoint, self.env.clock.now())
        return pointer(self.config, ignition, url)

    def node_setup(self, role: str) -> NodeSetup:
        return node_setup(self.config, role)

    async def close(self) -> None:
        await self._context.client.close()
