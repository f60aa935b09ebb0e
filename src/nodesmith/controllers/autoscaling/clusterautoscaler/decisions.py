"""Decides how the autoscaler is started, on OpenShift and elsewhere."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from nodesmith.api.autoscaling import ClusterAutoscalerSpec
from nodesmith.api.openshift import Release, release_of
from nodesmith.plugin import Plugin

# Each of OpenShift's images has one provider, and exits if it is asked for another: `clusterapi` before this release.
OPENSHIFT_PROVIDER_SINCE: Release = (5, 0)
PROVISIONING_REQUESTS_SINCE: Release = (4, 21)  # earlier releases ship neither their CRD nor the roles for them
EVERYWHERE = (
    "--record-duplicated-events",
    "--leader-elect-lease-duration=137s",
    "--leader-elect-renew-deadline=107s",
    "--leader-elect-retry-period=26s",
    "--max-bulk-soft-taint-count=0",
    "--kube-api-content-type=application/json",
)
# Labels in which Nodes of like sets differ, on platforms of OpenShift's for which we have no plugin to say so.
INCIDENTAL_LABELS = {
    "IBMCloud": (
        "ibm-cloud.kubernetes.io/worker-id",
        "vpc-block-csi-driver-labels",
        "ibm-cloud.kubernetes.io/vpc-instance-id",
    ),
    "Nutanix": tuple(f"nutanix.com/prism-{part}-{what}" for part in ("element", "host") for what in ("name", "uuid")),
}
SWITCH = {"Enabled": True, "Disabled": False, None: None}

Setting = tuple[str, str | int | None]  # a flag's name, and its value if it has one


@dataclass(frozen=True, kw_only=True)
class OpenShift:
    """What the autoscaler's flags depend on in an OpenShift cluster."""

    platform: str  # as Infrastructure spells it
    version: str  # of the release that the image is from; empty if that is not known
    gates: frozenset[str] = frozenset()

    @property
    def has_own_provider(self) -> bool:
        return self._is_at_least(OPENSHIFT_PROVIDER_SINCE)

    @property
    def has_cluster_api(self) -> bool:
        return self.has_own_provider and f"ClusterAPIMachineManagement{self.platform}" in self.gates

    @property
    def has_provisioning_requests(self) -> bool:
        return self._is_at_least(PROVISIONING_REQUESTS_SINCE) and "ProvisioningRequestAvailable" in self.gates

    def _is_at_least(self, release: Release) -> bool:
        return (release_of(self.version) or (0, 0)) >= release


@dataclass(frozen=True, kw_only=True)
class Host:
    """The cluster that the autoscaler is to run in."""

    namespace: str
    image: str
    architecture: str  # assumed of a set that does not give its own
    openshift: OpenShift | None
    plugins: Sequence[Plugin]


def version_to_serve(candidates: Iterable[str]) -> str:
    """Return the oldest of the versions that an image may be from, or nothing if no one provider suits them all."""
    # A development build calls itself 0.0.1-snapshot.
    known = sorted((release, version) for version in candidates if (release := release_of(version)) and release[0])
    providers = {release >= OPENSHIFT_PROVIDER_SINCE for release, _ in known}
    return known[0][1] if len(providers) == 1 else ""


def arguments(spec: ClusterAutoscalerSpec, host: Host) -> list[str]:
    settings = (*_provider(host), *_limits(spec), *_scale_down(spec), *_choices(spec, host))
    flags = [f"--{name}={_text(value)}" for name, value in settings if value is not None]
    return [*(["--logtostderr"] if host.openshift else []), *EVERYWHERE, *flags]


def variables(host: Host) -> dict[str, str]:
    default = {"CAPI_SCALE_ZERO_DEFAULT_ARCH": host.architecture}
    if not (host.openshift and host.openshift.has_own_provider):
        # The group's preferred version may be v1, which has no Machines.
        return default | {"CAPI_GROUP": "machine.openshift.io", "CAPI_VERSION": "v1beta1"}
    return default if host.openshift.has_cluster_api else default | {"OPENSHIFT_CLUSTERAPI_DISABLE": "true"}


def _provider(host: Host) -> Iterator[Setting]:
    yield "cloud-provider", "openshift" if host.openshift and host.openshift.has_own_provider else "clusterapi"
    yield "namespace", host.namespace
    if host.openshift is None:
        yield "node-group-auto-discovery", f"clusterapi:namespace={host.namespace}"
        return
    if host.openshift.has_cluster_api:
        yield "node-group-auto-discovery", "clusterapi:namespace=openshift-cluster-api"
    if host.openshift.has_provisioning_requests:
        yield "enable-provisioning-requests", True


def _limits(spec: ClusterAutoscalerSpec) -> Iterator[Setting]:
    limits = spec.resource_limits
    yield "max-nodes-total", limits.max_nodes_total
    for name, bounds in (("cores-total", limits.cores), ("memory-total", limits.memory)):
        yield name, f"{bounds.min}:{bounds.max}" if bounds else None
    for gpus in limits.gpus:
        yield "gpu-total", f"{gpus.type}:{gpus.min}:{gpus.max}"


def _scale_down(spec: ClusterAutoscalerSpec) -> Iterator[Setting]:
    if (down := spec.scale_down) is None:
        return
    yield "scale-down-enabled", down.enabled
    if down.enabled:
        yield "scale-down-delay-after-add", down.delay_after_add
        yield "scale-down-delay-after-delete", down.delay_after_delete
        yield "scale-down-delay-after-failure", down.delay_after_failure
        yield "scale-down-unneeded-time", down.unneeded_time
        yield "scale-down-utilization-threshold", down.utilization_threshold
        yield "cordon-node-before-terminating", SWITCH[down.cordon_node_before_terminating]


def _choices(spec: ClusterAutoscalerSpec, host: Host) -> Iterator[Setting]:
    yield "v", spec.log_verbosity
    yield "new-pod-scale-up-delay", spec.scale_up.new_pod_scale_up_delay
    yield "max-graceful-termination-sec", spec.max_pod_grace_period
    yield "max-node-provision-time", spec.max_node_provision_time
    yield "expendable-pods-priority-cutoff", spec.pod_priority_threshold
    yield "ignore-daemonsets-utilization", spec.ignore_daemonsets_utilization
    yield "skip-nodes-with-local-storage", spec.skip_nodes_with_local_storage
    yield "enforce-node-group-min-size", SWITCH[spec.enforce_node_group_min_size]
    yield "expander", ",".join(map(_kebab_case, spec.expanders)) or None
    yield "balance-similar-node-groups", spec.balance_similar_node_groups
    for label in dict.fromkeys((*_incidental_labels(spec, host), *spec.balancing_ignored_labels)):
        yield "balancing-ignore-label", label
    for taint in spec.startup_taints:
        yield "startup-taint", taint


def _incidental_labels(spec: ClusterAutoscalerSpec, host: Host) -> Iterator[str]:
    if spec.balance_similar_node_groups is None:
        return
    for plugin in host.plugins:
        # Only OpenShift says which cloud it is on. A label that no Node has costs nothing to ignore.
        if host.openshift is None or host.openshift.platform.lower() == plugin.name:
            yield from plugin.incidental_labels
    if host.openshift:
        yield from INCIDENTAL_LABELS.get(host.openshift.platform, ())


def _kebab_case(name: str) -> str:
    return re.sub(r"\B([A-Z])", r"-\1", name).lower()


def _text(value: str | int) -> str:
    # The kubelet would expand $(NAME) in an argument.
    return str(value).lower() if isinstance(value, bool) else str(value).replace("$", "$$")
