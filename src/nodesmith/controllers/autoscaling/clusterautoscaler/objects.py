"""The objects that are made for the autoscaler, what they let it do, and what making them takes."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from nodesmith.api.autoscaling import ClusterAutoscalerSpec
from nodesmith.api.core import Json
from nodesmith.api.machine import MACHINES
from nodesmith.api.openshift import CLUSTER_VERSION_NAME, CLUSTER_VERSIONS
from nodesmith.controllers.autoscaling.clusterautoscaler import workload
from nodesmith.controllers.autoscaling.clusterautoscaler.decisions import Host
from nodesmith.controllers.autoscaling.clusterautoscaler.workload import NAME, PROGRAM
from nodesmith.kube.meta import Object, Resource, Struct
from nodesmith.kube.permission import READ, Permission


class DeploymentCondition(Struct, frozen=True):
    type: str
    status: str
    message: str = ""


class DeploymentStatus(Struct, frozen=True):
    conditions: tuple[DeploymentCondition, ...] = ()


class Deployment(Object, frozen=True):
    status: DeploymentStatus = DeploymentStatus()


RBAC = "rbac.authorization.k8s.io"
DEPLOYMENTS = Resource("apps/v1", "Deployment", "deployments", Deployment)
SERVICES = Resource("v1", "Service", "services", Object)
SERVICE_ACCOUNTS = Resource("v1", "ServiceAccount", "serviceaccounts", Object)
NETWORK_POLICIES = Resource("networking.k8s.io/v1", "NetworkPolicy", "networkpolicies", Object)
SERVICE_MONITORS = Resource("monitoring.coreos.com/v1", "ServiceMonitor", "servicemonitors", Object)
PROMETHEUS_RULES = Resource("monitoring.coreos.com/v1", "PrometheusRule", "prometheusrules", Object)
ROLES = Resource(f"{RBAC}/v1", "Role", "roles", Object)
ROLE_BINDINGS = Resource(f"{RBAC}/v1", "RoleBinding", "rolebindings", Object)
CLUSTER_ROLES = Resource(f"{RBAC}/v1", "ClusterRole", "clusterroles", Object)
CLUSTER_ROLE_BINDINGS = Resource(f"{RBAC}/v1", "ClusterRoleBinding", "clusterrolebindings", Object)
FEATURE_GATES = Resource("config.openshift.io/v1", "FeatureGate", "featuregates", Object)

# What its copy of the scheduler, and its test of whether a pod may be moved, look at.
WATCHED = {
    "": (
        "namespaces",
        "nodes",
        "persistentvolumeclaims",
        "persistentvolumes",
        "pods",
        "replicationcontrollers",
        "services",
    ),
    "apps": ("daemonsets", "replicasets", "statefulsets"),
    "batch": ("jobs",),
    "policy": ("poddisruptionbudgets",),
    "resource.k8s.io": ("deviceclasses", "resourceclaims", "resourceslices"),
    "storage.k8s.io": ("csidrivers", "csinodes", "csistoragecapacities", "storageclasses", "volumeattachments"),
}


@dataclass(frozen=True)
class ManagedObject:
    resource: Resource[Any]
    namespace: str  # empty for a kind that has none
    body: Json


def essentials(spec: ClusterAutoscalerSpec, host: Host) -> list[ManagedObject]:
    """Return what the autoscaler needs to run, in order: the pod never starts before it has its permissions."""
    groundwork = _groundwork(host.namespace, openshift=host.openshift is not None)
    return [*groundwork, ManagedObject(DEPLOYMENTS, host.namespace, workload.deployment(spec, host))]


def monitoring(namespace: str) -> list[ManagedObject]:
    return [
        ManagedObject(SERVICES, namespace, workload.service()),
        ManagedObject(SERVICE_MONITORS, namespace, workload.service_monitor(namespace)),
        ManagedObject(PROMETHEUS_RULES, namespace, workload.prometheus_rule()),
    ]


def autoscaler_permissions(namespace: str) -> list[Permission]:
    return [
        *(Permission(group, resource, READ) for group, resources in WATCHED.items() for resource in resources),
        Permission("", "events", ("create", "patch")),
        Permission("", "nodes", ("update",)),
        Permission("", "pods/eviction", ("create",)),
        Permission("", "pods/status", ("update",)),
        Permission(MACHINES.group, "machines", (*READ, "update"), namespace),
        Permission(MACHINES.group, "machinesets", READ, namespace),
        Permission(MACHINES.group, "machinesets/scale", ("get", "patch", "update"), namespace),
        Permission("", "configmaps", (*READ, "create"), namespace),
        Permission("", "configmaps", ("update", "delete"), namespace, f"{PROGRAM}-status"),
        Permission("coordination.k8s.io", "leases", ("create",), namespace),
        Permission("coordination.k8s.io", "leases", ("get", "update"), namespace, PROGRAM),
    ]


def deployer_permissions(namespace: str, monitors: Iterable[ManagedObject], *, openshift: bool) -> Iterator[Permission]:
    """Yield what nodesmith needs to deploy the autoscaler.

    We ask for neither `escalate` nor `bind`, which amount to every permission. So we must hold what we grant.
    """
    yield Permission(DEPLOYMENTS.group, DEPLOYMENTS.plural, (*READ, "create", "patch"), namespace)
    for part in (*_groundwork(namespace, openshift=openshift), *monitors):
        yield Permission(part.resource.group, part.resource.plural, ("create",), part.namespace)
        yield Permission(part.resource.group, part.resource.plural, ("get", "patch"), part.namespace, NAME)
    if openshift:
        yield Permission(FEATURE_GATES.group, FEATURE_GATES.plural, ("get",), name="cluster")
        yield Permission(CLUSTER_VERSIONS.group, CLUSTER_VERSIONS.plural, ("get",), name=CLUSTER_VERSION_NAME)
    else:
        yield from autoscaler_permissions(namespace)


def _groundwork(namespace: str, *, openshift: bool) -> Iterator[ManagedObject]:
    if openshift:  # which ships the account and its roles
        yield ManagedObject(NETWORK_POLICIES, namespace, workload.openshift_network_policy())
        return
    yield ManagedObject(SERVICE_ACCOUNTS, namespace, {})
    subjects = [{"kind": SERVICE_ACCOUNTS.kind, "name": NAME, "namespace": namespace}]
    for scope, role, binding in (("", CLUSTER_ROLES, CLUSTER_ROLE_BINDINGS), (namespace, ROLES, ROLE_BINDINGS)):
        rules = [permission.rule for permission in autoscaler_permissions(namespace) if permission.namespace == scope]
        reference = {"apiGroup": RBAC, "kind": role.kind, "name": NAME}
        yield ManagedObject(role, scope, {"rules": rules})
        yield ManagedObject(binding, scope, {"roleRef": reference, "subjects": subjects})
