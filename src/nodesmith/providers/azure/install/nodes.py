"""What a kubeadm Node needs on Azure."""

from nodesmith.install.boot import hairpin
from nodesmith.install.builder import NodeSetup
from nodesmith.install.config.model import MASTER
from nodesmith.providers.azure.names import provider_id
from nodesmith.providers.azure.resources import Group
from nodesmith.userdata.placeholders import Placeholder

SUBSCRIPTION = "{{ ds.meta_data.imds.compute.subscriptionId | lower }}"  # manifests are written without credentials

# The internal balancer drops a backend's call to itself, so a master that is ready takes the address for its own.
# A line in /etc/hosts would not do: cloud-init may rewrite that file at each boot, and pods keep their own copy.
ROUTING = """\
to_self() { ip route replace local "$api" dev lo; }
to_balancer() { ip route flush table local exact "$api"; }
"""


def node_setup(domain: str, group: str, role: str) -> NodeSetup:
    own_id = provider_id(Group("?", group), Placeholder.MACHINE_NAME).replace("?", SUBSCRIPTION, 1)
    before = hairpin.service_lines(f"api-int.{domain}", ROUTING) if role == MASTER else []
    return NodeSetup(provider_id=own_id, before=before)
