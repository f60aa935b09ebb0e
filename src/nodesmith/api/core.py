"""The built-in and OpenShift kinds that the controllers read."""

from datetime import datetime

import msgspec

from nodesmith.api import keys
from nodesmith.kube.meta import Json as Json
from nodesmith.kube.meta import Object, Resource, Struct


class Address(Struct, frozen=True):
    type: str
    address: str


class Taint(Struct, frozen=True):
    key: str
    effect: str
    value: str = ""
    time_added: str | None = None


class NodeCondition(Struct, frozen=True):
    type: str
    status: str
    last_transition_time: datetime | None = None


class AttachedVolume(Struct, frozen=True):
    name: str


class NodeSpec(Struct, frozen=True):
    provider_id: str = msgspec.field(default="", name="providerID")
    unschedulable: bool = False
    taints: tuple[Taint, ...] = ()


class NodeStatus(Struct, frozen=True):
    addresses: tuple[Address, ...] = ()
    conditions: tuple[NodeCondition, ...] = ()
    volumes_attached: tuple[AttachedVolume, ...] = ()


class Node(Object, frozen=True):
    """The fields of a Node that the controllers read."""

    spec: NodeSpec = NodeSpec()
    status: NodeStatus = NodeStatus()

    @property
    def readiness(self) -> NodeCondition | None:
        return next((condition for condition in self.status.conditions if condition.type == "Ready"), None)

    @property
    def ready(self) -> bool:
        readiness = self.readiness
        return readiness is not None and readiness.status == "True"

    @property
    def unreachable(self) -> bool:
        readiness = self.readiness
        return readiness is not None and readiness.status == "Unknown"

    @property
    def control_plane(self) -> bool:
        return any(label in self.metadata.labels for label in keys.CONTROL_PLANE_LABELS)

    @property
    def internal_ip(self) -> str | None:
        return next((entry.address for entry in self.status.addresses if entry.type == "InternalIP"), None)


class PodCondition(Struct, frozen=True):
    type: str
    status: str
    reason: str = ""
    message: str = ""


class RunningContainer(Struct, frozen=True):
    started_at: datetime | None = None


class ContainerState(Struct, frozen=True):
    running: RunningContainer | None = None


class ContainerStatus(Struct, frozen=True):
    restart_count: int = 0
    state: ContainerState = ContainerState()


class PodStatus(Struct, frozen=True):
    phase: str = ""
    conditions: tuple[PodCondition, ...] = ()
    container_statuses: tuple[ContainerStatus, ...] = ()
    start_time: datetime | None = None


class Toleration(Struct, frozen=True):
    key: str = ""
    operator: str = "Equal"
    value: str = ""
    effect: str = ""

    def tolerates(self, taint: Taint) -> bool:
        if self.key not in ("", taint.key) or self.effect not in ("", taint.effect):
            return False
        return self.operator == "Exists" or self.value == taint.value


class PodSpec(Struct, frozen=True):
    node_name: str = ""
    node_selector: dict[str, str] = {}
    affinity: Json = {}
    tolerations: tuple[Toleration, ...] = ()
    termination_grace_period_seconds: int = 30


class Pod(Object, frozen=True):
    """The fields of a Pod that the controllers read."""

    spec: PodSpec = PodSpec()
    status: PodStatus = PodStatus()

    @property
    def finished(self) -> bool:
        return self.status.phase in ("Succeeded", "Failed")

    @property
    def ready(self) -> bool:
        readiness = self.condition("Ready")
        return readiness is not None and readiness.status == "True"

    @property
    def is_daemon(self) -> bool:
        return self.controller is not None and self.controller.kind == "DaemonSet"

    @property
    def stays_in_drain(self) -> bool:
        """Whether `kubectl drain --ignore-daemonsets` would leave it."""
        return keys.MIRROR_POD_ANNOTATION in self.metadata.annotations or (self.is_daemon and not self.finished)

    def condition(self, kind: str) -> PodCondition | None:
        return next((condition for condition in self.status.conditions if condition.type == kind), None)


class Secret(Object, frozen=True):
    data: dict[str, bytes | None] = {}

    def __repr__(self) -> str:
        return f"Secret({self.namespace}/{self.name})"


class ConfigMap(Object, frozen=True):
    data: dict[str, str] = {}


class InfrastructureStatus(Struct, frozen=True):
    infrastructure_name: str = ""
    platform: str = ""
    platform_status: Json = {}


class InfrastructureSpec(Struct, frozen=True):
    platform_spec: Json = {}


class Infrastructure(Object, frozen=True):
    """OpenShift's description of the cluster's platform."""

    spec: InfrastructureSpec = InfrastructureSpec()
    status: InfrastructureStatus = InfrastructureStatus()


class DnsSpec(Struct, frozen=True):
    public_zone: Json | None = None


class Dns(Object, frozen=True):
    """OpenShift's description of the cluster's DNS zones."""

    spec: DnsSpec = DnsSpec()


NODES = Resource("v1", "Node", "nodes", Node)
PODS = Resource("v1", "Pod", "pods", Pod)
SECRETS = Resource("v1", "Secret", "secrets", Secret)
CONFIG_MAPS = Resource("v1", "ConfigMap", "configmaps", ConfigMap)
DNSES = Resource("config.openshift.io/v1", "DNS", "dnses", Dns)
INFRASTRUCTURES = Resource("config.openshift.io/v1", "Infrastructure", "infrastructures", Infrastructure)
