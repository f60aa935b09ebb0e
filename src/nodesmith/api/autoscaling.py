"""MachineAutoscaler and ClusterAutoscaler, and the bounds that they give to MachineSets."""

import re

from nodesmith.kube.meta import Object, Resource, Struct

GROUP = "autoscaling.openshift.io"
CLUSTER_AUTOSCALER_NAME = "default"
TARGET_FINALIZER = "machinetarget.autoscaling.openshift.io"

MIN_SIZE = "machine.openshift.io/cluster-api-autoscaler-node-group-min-size"
MAX_SIZE = "machine.openshift.io/cluster-api-autoscaler-node-group-max-size"
OWNER = "autoscaling.openshift.io/machineautoscaler"


def is_label_value(text: str) -> bool:
    """Tell whether the text is a label value that Kubernetes accepts, and is not empty."""
    return re.fullmatch(r"[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?", text) is not None


class TargetRef(Struct, frozen=True):
    api_version: str = ""
    kind: str = ""
    name: str = ""


class MachineAutoscalerSpec(Struct, frozen=True):
    min_replicas: int = 0
    max_replicas: int = 0
    scale_target_ref: TargetRef = TargetRef()


class MachineAutoscalerStatus(Struct, frozen=True):
    last_target_ref: TargetRef | None = None


class MachineAutoscaler(Object, frozen=True):
    """Gives the cluster autoscaler the bounds of one MachineSet."""

    spec: MachineAutoscalerSpec = MachineAutoscalerSpec()
    status: MachineAutoscalerStatus = MachineAutoscalerStatus()


class Range(Struct, frozen=True):
    min: int = 0
    max: int = 0


class GpuRange(Range, frozen=True):
    type: str = ""


class ResourceLimits(Struct, frozen=True):
    max_nodes_total: int | None = None
    cores: Range | None = None
    memory: Range | None = None  # GiB
    gpus: tuple[GpuRange, ...] = ()


class ScaleDown(Struct, frozen=True):
    enabled: bool = False
    delay_after_add: str | None = None
    delay_after_delete: str | None = None
    delay_after_failure: str | None = None
    unneeded_time: str | None = None
    utilization_threshold: str | None = None
    cordon_node_before_terminating: str | None = None


class ScaleUp(Struct, frozen=True):
    new_pod_scale_up_delay: str | None = None


class ClusterAutoscalerSpec(Struct, frozen=True):
    """The cluster autoscaler's settings. None leaves a setting to the autoscaler's own default."""

    resource_limits: ResourceLimits = ResourceLimits()
    scale_down: ScaleDown | None = None
    scale_up: ScaleUp = ScaleUp()
    max_pod_grace_period: int | None = None
    max_node_provision_time: str | None = None
    pod_priority_threshold: int | None = None
    balance_similar_node_groups: bool | None = None
    balancing_ignored_labels: tuple[str, ...] = ()
    ignore_daemonsets_utilization: bool | None = None
    skip_nodes_with_local_storage: bool | None = None
    log_verbosity: int = 1
    expanders: tuple[str, ...] = ()
    enforce_node_group_min_size: str | None = None
    startup_taints: tuple[str, ...] = ()


class ClusterAutoscaler(Object, frozen=True):
    """Asks for the cluster autoscaler to be run, with these settings."""

    spec: ClusterAutoscalerSpec = ClusterAutoscalerSpec()


MACHINE_AUTOSCALERS = Resource(f"{GROUP}/v1beta1", "MachineAutoscaler", "machineautoscalers", MachineAutoscaler)
CLUSTER_AUTOSCALERS = Resource(f"{GROUP}/v1", "ClusterAutoscaler", "clusterautoscalers", ClusterAutoscaler)
