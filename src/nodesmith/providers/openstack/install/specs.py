"""The providerSpecs and failure domains, as `openshift-install` writes them."""

from nodesmith.api.core import Json
from nodesmith.install.builder import Placement
from nodesmith.install.cluster import user_data_secret
from nodesmith.install.config.model import WORKER, Pool
from nodesmith.providers.openstack.install.config import OpenStackConfig, OpenStackPool, RootVolume
from nodesmith.providers.openstack.install.credentials import SECRET
from nodesmith.providers.openstack.install.images import BOOT_IMAGE
from nodesmith.providers.openstack.install.project import Project
from nodesmith.providers.openstack.location import USUAL_CLOUD
from nodesmith.providers.openstack.ownership import INSTALLER_KEY


def placements(
    project: Project, config: OpenStackConfig, pool: Pool[OpenStackPool], network_id: str
) -> list[Placement]:
    """Return a placement for each of the pool's failure domains.

    A list of one zone or type holds for every domain. `network_id` is for subnets whose network is not named.
    """
    own, found = pool.settings, []
    volume = own.root_volume or RootVolume()
    columns = own.zones, volume.zones, volume.types
    for index in range(max(1, *map(len, columns))):
        zone, volume_zone, volume_type = (column[index % len(column)] if column else "" for column in columns)
        domain = _given(availabilityZone=zone, rootVolume=_given(availabilityZone=volume_zone, volumeType=volume_type))
        spec = _provider_spec(project, config, pool, network_id) | _given(availabilityZone=zone)
        spec["serverGroupName"] = project.name(f"{WORKER}-{zone}" if zone and pool.role == WORKER else pool.role)
        if own.root_volume:
            spec["rootVolume"] = {"diskSize": volume.size, "sourceUUID": spec["image"], **domain.get("rootVolume", {})}
            spec["image"] = ""
        found.append(Placement(zone=zone, suffix=str(index), provider_spec=spec, failure_domain=domain or None))
    return found


def _provider_spec(project: Project, config: OpenStackConfig, pool: Pool[OpenStackPool], network_id: str) -> Json:
    own, settings = pool.settings, config.settings
    port = settings.control_plane_port
    primary: Json = {"filter": {}, "subnets": [{"filter": {"tags": project.tag}}]}
    if port:
        subnets = [{"filter": fixed.subnet.query} for fixed in port.fixed_ips]
        primary = {"filter": port.network.query or _given(id=network_id), "subnets": subnets}
    more = [{"filter": {}, "uuid": uuid, "noAllowedAddressPairs": True} for uuid in own.additional_network_ids]
    groups = [{"filter": {}, "uuid": uuid} for uuid in own.additional_security_group_ids]
    return {
        "apiVersion": "machine.openshift.io/v1alpha1",
        "kind": "OpenstackProviderSpec",
        "cloudName": USUAL_CLOUD,
        "cloudsSecret": {"name": SECRET.name, "namespace": SECRET.namespace},
        "flavor": own.type,
        "image": project.name(BOOT_IMAGE) if settings.uploads_image else settings.cluster_os_image,
        "networks": [primary, *more],
        "securityGroups": [{"filter": {}, "name": project.name(pool.role)}, *groups],
        "serverMetadata": {"Name": project.name(pool.role), INSTALLER_KEY: project.infra_id},
        "tags": [project.tag],
        "userDataSecret": {"name": user_data_secret(pool.role)},
    } | _given(
        primarySubnet=port and port.fixed_ips[0].subnet.id,
        configDrive=all(network.version == 6 for network in config.machine_networks),
    )


def _given(**fields: object) -> Json:
    return {name: value for name, value in fields.items() if value}
