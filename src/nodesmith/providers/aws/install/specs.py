"""Builds the providerSpecs of a cluster's Machines from its config alone."""

from nodesmith.api.core import Json
from nodesmith.install.builder import Placement
from nodesmith.install.cluster import Cluster, user_data_secret
from nodesmith.install.config.model import MASTER, Pool
from nodesmith.providers.aws import PLUGIN, ownership
from nodesmith.providers.aws.install import names
from nodesmith.providers.aws.install.config import AwsConfig, AwsPool, AwsSettings, Role
from nodesmith.providers.aws.spec import USUAL_SECRET, Authentication

AwsCluster = Cluster[AwsSettings, AwsPool]

VOLUME_SIZE = 120
FAMILIES = {"amd64": ("m6i", "m5", "r5"), "arm64": ("m6g", "m7g")}


def wanted_types(config: AwsConfig, pool: Pool[AwsPool]) -> list[str]:
    """Return the instance types that the pool may use, the best first. All of EC2's names are in lower case."""
    size = "2xlarge" if pool.role == MASTER and pool.replicas == 1 and not config.workers.replicas else "xlarge"
    defaults = [f"{family}.{size}" for family in FAMILIES.get(pool.architecture, FAMILIES["amd64"])]
    return [pool.settings.type.lower()] if pool.settings.type else defaults


def image(cluster: AwsCluster, pool: Pool[AwsPool]) -> str:
    settings = cluster.config.settings
    in_stream = cluster.from_stream(pool.architecture, "images", "aws", "regions", settings.region, "image")
    return pool.settings.ami_id or settings.ami_id or (in_stream if cluster.distribution.boots_coreos else "")


def needs_subnet_tag(config: AwsConfig) -> bool:
    """Say whether some of the user's subnets may be public, with nothing in the config to say which."""
    zones = {zone for pool in config.pools for zone in pool.settings.zones}
    return bool(zones) and not config.settings.vpc.has_roles and len(config.settings.vpc.subnets) > len(zones)


def subnet_reference(cluster: AwsCluster, zone: str) -> Json:
    """Return the `subnet` of a Machine in the zone.

    Only AWS knows which of the user's subnets is in the zone, so filters name them all. The controllers narrow filters
    to the Machine's zone.
    """
    vpc = cluster.config.settings.vpc
    if not vpc.subnets:
        return by_name(names.subnet(cluster.infra_id, zone, public=False))
    filters = [{"name": "subnet-id", "values": vpc.with_role(Role.NODE) or [subnet.id for subnet in vpc.subnets]}]
    if needs_subnet_tag(cluster.config):
        filters.append({"name": "tag-key", "values": [names.node_subnet_key(cluster.infra_id)]})
    return {"filters": filters}


def by_name(name: str) -> Json:
    return {"filters": [{"name": "tag:Name", "values": [name]}]}


def balancers(config: AwsConfig) -> list[str]:
    return [names.INTERNAL, *([names.EXTERNAL] if config.external else [])]


def placement(cluster: AwsCluster, pool: Pool[AwsPool], zone: str, instance_type: str, subnet: Json) -> Placement:
    spec = _spec(cluster, pool, instance_type)
    spec["placement"]["availabilityZone"] = zone
    domain = {
        "placement": {"availabilityZone": zone},
        "subnet": {"type": "ID" if "id" in subnet else "Filters"} | subnet,
    }
    return Placement(zone=zone, suffix=zone, provider_spec=spec | {"subnet": subnet}, failure_domain=domain)


def _spec(cluster: AwsCluster, pool: Pool[AwsPool], instance_type: str) -> Json:
    infra_id, platform, settings = cluster.infra_id, cluster.config.settings, pool.settings
    groups = [names.NODE, names.SERVICES, *([names.CONTROL_PLANE] if pool.role == MASTER else [])]
    tags = {ownership.cluster_key(infra_id): ownership.OWNED, **dict(sorted(platform.user_tags.items()))}
    spec: Json = {
        "apiVersion": "machine.openshift.io/v1beta1",
        "kind": PLUGIN.spec_kind,
        "ami": {"id": ami} if (ami := image(cluster, pool)) else by_name(f"{infra_id}-ami-{platform.region}"),
        "blockDevices": [{"ebs": _volume(settings)}],
        # An empty reference asks for the controller's own credentials, which on a master are its instance profile.
        "credentialsSecret": {} if cluster.distribution.needs_cloud_access else {"name": USUAL_SECRET},
        "deviceIndex": 0,
        "iamInstanceProfile": {"id": settings.iam_profile or names.profile(infra_id, pool.role)},
        "instanceType": instance_type,
        "placement": {"region": platform.region},
        "securityGroups": [
            *(by_name(f"{infra_id}-{group}") for group in groups),
            *({"id": group} for group in sorted(settings.additional_security_group_ids)),
        ],
        "tags": [{"name": key, "value": value} for key, value in tags.items()],
        "userDataSecret": {"name": user_data_secret(pool.role)},
    }
    if metadata := _metadata_service(cluster, pool):
        spec["metadataServiceOptions"] = metadata
    if confidential := settings.cpu_options.confidential_compute:
        spec["cpuOptions"] = {"confidentialCompute": confidential.value}
    if pool.role == MASTER:
        spec["loadBalancers"] = [
            {"name": f"{infra_id}-{kind}", "type": "network"} for kind in balancers(cluster.config)
        ]
    return spec


def _metadata_service(cluster: AwsCluster, pool: Pool[AwsPool]) -> Json:
    """Return the pool's `metadataServiceOptions`.

    A kubeadm master's role can launch and terminate instances, so only its host network may have it.
    """
    authentication = pool.settings.metadata_service.authentication
    has_nodesmiths_role = cluster.distribution.needs_cloud_access and pool.role == MASTER
    if not has_nodesmiths_role or authentication is Authentication.OPTIONAL:
        return {"authentication": authentication.value} if authentication else {}
    # Left unsaid, the limit would be the account's or the image's, and 2 reaches every pod.
    return {"authentication": Authentication.REQUIRED.value, "httpPutResponseHopLimit": 1}


def _volume(settings: AwsPool) -> Json:
    volume = settings.root_volume
    return {
        "encrypted": True,
        "iops": volume.iops,
        "kmsKey": {"arn": volume.kms_key_arn},
        "volumeSize": volume.size or VOLUME_SIZE,
        "volumeType": volume.type.value,
        **({"throughputMib": volume.throughput} if volume.throughput else {}),
    }
