"""`loadBalancer`, on the platforms where the cluster has virtual addresses."""

from nodesmith.install.config.section import Section
from nodesmith.specs.model import Choice


class BalancerType(Choice):
    OPENSHIFT = "OpenShiftManagedDefault"
    USER = "UserManaged"


class Balancer(Section):
    type: BalancerType = BalancerType.OPENSHIFT

    @property
    def on_nodes(self) -> bool:
        return self.type is BalancerType.OPENSHIFT
