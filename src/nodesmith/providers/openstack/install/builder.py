"""Building a cluster on OpenStack."""

from collections.abc import Mapping, Sequence

from nodesmith.api.core import Json
from nodesmith.install.boot.ignition import BOOTSTRAP, pointer
from nodesmith.install.builder import Builder, InfraResource, NodeSetup, Placement
from nodesmith.install.cluster import Cluster
from nodesmith.install.config.model import MASTER, WORKER, Pool
from nodesmith.install.firewall import SSH_PORT, tcp
from nodesmith.install.login import ClusterLogin, LoginChoice
from nodesmith.providers.openstack.cluster import CLOUD_CONFIG, PAIRS_KEY
from nodesmith.providers.openstack.control_plane import unplaced
from nodesmith.providers.openstack.install import credentials, groups, specs
from nodesmith.providers.openstack.install.config import OpenStackPool, OpenStackSettings, floating_ips, virtual_ips
from nodesmith.providers.openstack.install.images import BOOT_IMAGE, IGNITION_IMAGE, Upload
from nodesmith.providers.openstack.install.login import OpenStackLogin
from nodesmith.providers.openstack.install.network import Networking
from nodesmith.providers.openstack.install.preflight import Preflight, boot_artifact
from nodesmith.providers.openstack.install.project import NeutronResource, Project
from nodesmith.providers.openstack.userdata import LONGEST
from nodesmith.specs.model import without
from nodesmith.standalone import StandaloneEnvironment

CLOUD_CA_FILE = "/opt/openshift/tls/cloud-ca-cert.pem"  # the bootstrap passes it on to the other machines


class OpenStackBuilder(Builder[OpenStackSettings, OpenStackPool]):
    """Tells the installer what a cluster needs in an OpenStack project."""

    read_lag = 30.0  # reads do not lag, but a service may still be at work on the request of a run that was killed
    user_data_limit = LONGEST // 4 * 3
    platform_type = "OpenStack"

    def __init__(self, cluster: Cluster[OpenStackSettings, OpenStackPool], env: StandaloneEnvironment) -> None:
        super().__init__(cluster, env)
        self._project = Project(env, cluster.infra_id)
        self._preflight = Preflight(self._project, cluster, env.clock)
        self._networking = Networking(self._project, self.config, self._preflight.supplied)
        self._ignition = Upload(self._project, IGNITION_IMAGE)
        has_ingress = cluster.distribution.runs_routers
        self._vips = {use: ips for use, ips in virtual_ips(self.config).items() if has_ingress or use == "api"}
        self._placements: Mapping[str, Sequence[Placement]] = {}
        self._token = ""

    async def sign_in(self) -> None:
        credentials.sign_in(self.env, self.config.settings.cloud)
        # This stands in for OpenShift's Infrastructure: the provider lets each port answer for these addresses.
        self.env.platform_statuses["openstack"] = {
            "apiServerInternalIPs": self._vips.get("api"),
            "ingressIPs": self._vips.get("ingress"),
        }
        if not self.cluster.distribution.has_infrastructure_object and (addresses := self._vips.get("api")):
            # No Infrastructure tells the controllers of these addresses, and pods' packets may bear pods' addresses.
            allowed = [*addresses, *map(str, self.config.pod_networks)]
            self.env.config_maps[CLOUD_CONFIG] = {PAIRS_KEY: " ".join(allowed)}

    def cluster_login(self, choice: LoginChoice) -> ClusterLogin:
        return OpenStackLogin(self.env, self._project, self.config.settings.cloud, choice)

    async def placements(self, pool: Pool[OpenStackPool]) -> Sequence[Placement]:
        port, network_id = self.config.settings.control_plane_port, ""
        if port and len(port.fixed_ips) > 1 and not port.network.query:  # or each subnet would get a port of its own
            await self.sign_in()
            network_id = next((subnet.network_id for subnet in await self._preflight.subnets()), "")
        return specs.placements(self._project, self.config, pool, network_id)

    def control_plane_spec(self, placement: Placement) -> Json:
        return unplaced(placement.provider_spec)

    async def preflight(self, placements: Mapping[str, Sequence[Placement]]) -> None:
        self._placements = placements
        await self._preflight.run(list(self._vips))

    def resources(self) -> Sequence[InfraResource]:
        project, settings = self._project, self.config.settings
        firewalls = {role: NeutronResource(project, "security_group", project.name(role)) for role in (MASTER, WORKER)}
        resources = list(self._networking.resources(list(self._vips), firewalls))
        for pool in self.config.pools:
            resources += groups.security_group_resources(
                project, firewalls[pool.role], groups.rules_of(self.cluster, pool.role)
            )
            names = dict.fromkeys(
                placement.provider_spec["serverGroupName"] for placement in self._placements[pool.role]
            )
            resources += [
                groups.server_group_resource(project, name, pool.settings.server_group_policy) for name in names
            ]
        if artifact := boot_artifact(self.cluster):
            resources.append(Upload(project, BOOT_IMAGE).for_boot(artifact, settings.cluster_os_image_properties))
        return resources

    def bootstrap_resources(self, ignition: bytes) -> Sequence[InfraResource]:
        name = self.cluster.bootstrap_name
        ssh = groups.from_anywhere([tcp(SSH_PORT)], self.config.machine_networks)
        return [
            self._ignition.for_ignition(ignition),
            *groups.security_group_resources(
                self._project, NeutronResource(self._project, "security_group", name), ssh
            ),
            *self._networking.bootstrap_resources(name),
        ]

    async def bootstrap_spec(self, masters: Sequence[Placement]) -> Json:
        """Return the bootstrap machine's spec.

        It stays outside the masters' server group, where anti-affinity would ask for a fourth host.
        """
        spec = without(masters[0].provider_spec, "serverGroupName")
        return spec | {
            "securityGroups": [*spec["securityGroups"], {"filter": {}, "name": self.cluster.bootstrap_name}],
            "serverMetadata": spec["serverMetadata"] | {"Name": self._project.name(BOOTSTRAP)},
        }

    async def bootstrap_user_data(self, ignition: bytes) -> bytes:
        self._token = self._token or await self._project.account.new_token()
        authority = self.env.private_secrets[credentials.SECRET].get(credentials.CA_KEY, b"").decode("ascii", "ignore")
        files = {"/etc/hostname": self.cluster.bootstrap_name} | ({CLOUD_CA_FILE: authority} if authority else {})
        url, headers = await self._ignition.url(), {"X-Auth-Token": self._token}
        return pointer(self.config, ignition, url, headers, authority, files=files)

    def node_setup(self, role: str) -> NodeSetup:
        return NodeSetup(provider_id="openstack:///{{ v1.instance_id }}")

    def api_addresses(self) -> Sequence[str]:
        return [str(vip) for vip in self._vips.get("api", ())]

    def public_api_host(self) -> str:
        return floating_ips(self.config).get("api") or super().public_api_host()

    async def close(self) -> None:
        self._project.close()
