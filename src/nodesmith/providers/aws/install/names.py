"""The names and tags by which a cluster's resources are found. OpenShift's own manifests refer to most of them."""

from nodesmith.install.firewall import API_PORT, IGNITION_PORT

CLUSTER_ID_KEY = "openshiftClusterID"
# Route 53 cannot tag as it creates, so this tag is on the node group, which precedes the private zone and outlives it.
DOMAIN_KEY = "nodesmith.dev/domain"
SSH_RULE = "Bootstrap SSH Access"

NODE, SERVICES, CONTROL_PLANE, API = "node", "lb", "controlplane", "apiserver-lb"  # the security groups
INTERNAL, EXTERNAL = "int", "ext"  # the load balancers
TARGET_GROUPS = {(INTERNAL, API_PORT): "aint", (INTERNAL, IGNITION_PORT): "sint", (EXTERNAL, API_PORT): "aext"}


def node_subnet_key(infra_id: str) -> str:
    """Return the key of the tag that marks the private ones among a user's subnets.

    Manifests that were written without asking AWS find them by it.
    """
    return f"nodes.nodesmith.dev/{infra_id}"


def subnet(infra_id: str, zone: str, *, public: bool) -> str:
    return f"{infra_id}-subnet-{'public' if public else 'private'}-{zone}"


def role(infra_id: str, pool: str) -> str:
    return f"{infra_id}-{pool}-role"


def profile(infra_id: str, pool: str) -> str:
    return f"{infra_id}-{pool}-profile"


def bucket(infra_id: str) -> str:
    return f"openshift-bootstrap-data-{infra_id}"


def zone_reference(infra_id: str) -> str:
    """Return the start of the CallerReference of the cluster's private zone."""
    return f"nodesmith/{infra_id}/"
