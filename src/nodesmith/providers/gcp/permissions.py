"""Every call that nodesmith makes to Google Cloud, and the permissions that each needs."""

import json
from collections.abc import Callable, Sequence

from nodesmith.api.core import Json
from nodesmith.cloud.permissions import (
    CONSOLE,
    DESTROY,
    DOCTOR,
    INIT,
    INSTALL,
    LIVE_CHECKS,
    MACHINES,
    ORPHANS,
    Feature,
    Need,
    PermissionTable,
)
from nodesmith.specs.model import lookup, text_at

# The places, other than the Machine's project, where a permission may have to be granted.
ON_SUBNET = "the subnet, in a shared VPC"
ON_IMAGE = "the image, if it is private and in another project"
ON_ACCOUNT = "the instance's service account, or its project"
ON_TAG = "each tag value"
ON_HOST = "the host project, in a shared VPC"


def _has(key: str) -> Callable[[Json], bool]:
    return lambda spec: bool(lookup(spec, key))


def _entries(spec: Json, key: str) -> list[object]:
    return entries if isinstance(entries := lookup(spec, key), list) else []


def _has_image_family(spec: Json) -> bool:
    return any("family/" in (text_at(disk, "image") or "").lower() for disk in _entries(spec, "disks"))


def _has_public_address(spec: Json) -> bool:
    return any(lookup(interface, "publicIP") for interface in _entries(spec, "networkInterfaces"))


def _looks_like_a_master(spec: Json) -> bool:
    """Guess from a spec alone whether it is a master's.

    A Machine's label decides that, and a spec has no labels. But installers name the user data and the network tag
    after the role.
    """
    names = [text_at(spec, "userDataSecret", "name") or "", *map(str, _entries(spec, "tags"))]
    return any(name.startswith("master-") or name.endswith(("-master", "-control-plane")) for name in names)


def _launch_option(name: str, used_by: Callable[[Json], bool]) -> Feature:
    return Feature(name=name, without=f"a Machine that uses {name} cannot be launched", used_by=used_by)


IMAGE_FAMILIES = _launch_option("image families", _has_image_family)
SERVICE_ACCOUNTS = _launch_option("service accounts", _has("serviceAccounts"))
PUBLIC_ADDRESSES = _launch_option("public addresses", _has_public_address)
PROTECTION = _launch_option("deletion protection", _has("deletionProtection"))
TAGS = _launch_option("resource-manager tags", _has("resourceManagerTags"))
POOLS = Feature(name="target pools", without="instances do not join their target pools", used_by=_has("targetPools"))
MASTERS = Feature(name="masters", without="masters do not join the API's load balancer", used_by=_looks_like_a_master)
NEW_ZONES = Feature(
    name="masters in a new zone",
    without="the first master in a zone does not join the API's load balancer",
    extra=True,
    used_by=_looks_like_a_master,
)
PUBLIC_BALANCER = Feature(
    name="the public load balancer",
    without="the first master in a zone does not join the API's public load balancer",
    extra=True,
    used_by=_looks_like_a_master,
)
BALANCER_ERRORS = Feature(
    name="load balancer errors",
    without="the controller retries a failed change to a load balancer, but cannot show why it failed",
    extra=True,
    used_by=lambda spec: _has("targetPools")(spec) or _looks_like_a_master(spec),
)
DISK_NAMES = Feature(
    name="disk names",
    without="the controller cannot check that a standalone Machine's disk names are free, so it adds a suffix to them",
    extra=True,
)
STRAY_DISKS = Feature(
    name="disks of failed launches",
    without="the controller does not delete the disks that a failed launch leaves behind",
    extra=True,
)
NEW_IMAGES = Feature(
    name="new images",
    without="a rollout does not notice a new image in an image family",
    extra=True,
    used_by=_has_image_family,
)
OPENSHIFT = Feature(name="install OpenShift", without="no OpenShift cluster can be created", installer=True)
KUBEADM = Feature(name="install with kubeadm", without="no kubeadm cluster can be created", installer=True)


def _call(feature: Feature, operation: str, permissions: str = "", scope: str = "") -> list[Need]:
    """Return the needs of one call.

    `permissions` are separated by spaces, and are Compute Engine's unless they name a service.
    """
    names = (permissions or operation).split()
    return [Need(operation, name if name.count(".") == 2 else f"compute.{name}", feature, scope) for name in names]


def _calls(feature: Feature, operations: str, service: str = "compute", scope: str = "") -> list[Need]:
    """Return the needs of several calls, each of which needs the permission of its own name."""
    return [Need(operation, f"{service}.{operation}", feature, scope) for operation in operations.split()]


def _policies(feature: Feature) -> list[Need]:
    """Return the needs for editing the policies in which a kubeadm cluster's masters get a role, bar the project's."""
    holders = [
        ("serviceAccounts", "iam", ""),
        ("subnetworks", "compute", ON_SUBNET),
        ("images", "compute", ON_IMAGE),
        ("tagValues", "resourcemanager", ON_TAG),
    ]
    return [
        need
        for api, service, scope in holders
        for need in _calls(feature, f"{api}.getIamPolicy {api}.setIamPolicy", service, scope)
    ]


def _made(api: str, uses: str = "", *, scope: str = "") -> list[Need]:
    """Return the needs for a kind of resource that the installer makes, and that destroy finds and deletes."""
    return [
        *_calls(INSTALL, f"{api}.get", scope=scope),
        *_call(INSTALL, f"{api}.insert", f"{api}.create {uses}", scope),
        *_calls(DESTROY, f"{api}.list {api}.delete", scope=scope),
    ]


INSERT = "instances.insert"
CONTROLLERS = [
    *_calls(MACHINES, "instances.get instances.list instances.delete instances.setLabels machineTypes.list"),
    *_calls(MACHINES, "zoneOperations.get zoneOperations.list"),
    *_call(MACHINES, INSERT, "instances.create instances.setLabels instances.setMetadata instances.setTags"),
    *_call(MACHINES, INSERT, "disks.create disks.setLabels"),
    *_call(MACHINES, INSERT, "subnetworks.use", ON_SUBNET),
    *_call(MACHINES, INSERT, "images.useReadOnly", ON_IMAGE),
    *_calls(MACHINES, "images.get", scope=ON_IMAGE),
    *_call(IMAGE_FAMILIES, "imageFamilyViews.get", "images.getFromFamily", ON_IMAGE),
    *_call(SERVICE_ACCOUNTS, INSERT, "instances.setServiceAccount"),
    *_call(SERVICE_ACCOUNTS, INSERT, "iam.serviceAccounts.actAs", ON_ACCOUNT),
    *_call(PUBLIC_ADDRESSES, INSERT, "subnetworks.useExternalIp", ON_SUBNET),
    *_call(PROTECTION, INSERT, "instances.setDeletionProtection"),
    *_call(TAGS, INSERT, "instances.createTagBinding disks.createTagBinding"),
    *_call(TAGS, "tagValues.getNamespaced", "resourcemanager.tagValues.get", ON_TAG),
    *_call(TAGS, INSERT, "resourcemanager.tagValueBindings.create", ON_TAG),
    *_calls(POOLS, "targetPools.get targetPools.addInstance targetPools.removeInstance"),
    *_call(POOLS, "targetPools.addInstance", "instances.use"),
    *_calls(MASTERS, "instanceGroups.get regionBackendServices.get"),
    *_call(MASTERS, "instanceGroups.listInstances", "instanceGroups.list"),
    *_call(MASTERS, "instanceGroups.addInstances", "instanceGroups.update instances.use"),
    *_call(MASTERS, "instanceGroups.removeInstances", "instanceGroups.update"),
    *_call(NEW_ZONES, "instanceGroups.insert", "instanceGroups.create"),
    *_call(NEW_ZONES, "regionBackendServices.patch", "regionBackendServices.update instanceGroups.use"),
    *_call(NEW_ZONES, "regionBackendServices.patch", "healthChecks.useReadOnly regionHealthChecks.useReadOnly"),
    *_calls(PUBLIC_BALANCER, "backendServices.get"),
    *_call(PUBLIC_BALANCER, "instanceGroups.setNamedPorts", "instanceGroups.update"),
    *_call(
        PUBLIC_BALANCER, "backendServices.patch", "backendServices.update instanceGroups.use healthChecks.useReadOnly"
    ),
    *_calls(BALANCER_ERRORS, "regionOperations.get globalOperations.get"),
    *_calls(DISK_NAMES, "disks.get"),
    *_calls(STRAY_DISKS, "disks.list disks.delete"),
    *_calls(NEW_IMAGES, "disks.list"),
    *_calls(NEW_IMAGES, "images.getFromFamily", scope=ON_IMAGE),
    *_calls(ORPHANS, "disks.list disks.get disks.delete"),
    *_calls(CONSOLE, "instances.getSerialPortOutput"),
    *_calls(LIVE_CHECKS, "subnetworks.get", scope=ON_SUBNET),
    *_calls(DOCTOR, "regions.get"),
    *(Need(f"{api}.testIamPermissions", "", DOCTOR) for api in ("projects", "serviceAccounts", "tagValues")),
]

INSTALLER = [
    *_calls(INSTALL, "regions.get globalOperations.get regionOperations.get"),
    *_call(INSTALL, "instances.aggregatedList", "instances.list"),
    *_made("networks"),
    *_made("subnetworks", "networks.updatePolicy"),
    *_made("routers", "networks.updatePolicy"),
    *_made("firewalls", "networks.updatePolicy", scope=ON_HOST),
    *_made("addresses", "addresses.createInternal subnetworks.use"),
    *_made("globalAddresses"),
    *_made("healthChecks"),
    *_made("regionHealthChecks"),
    *_made("backendServices", "healthChecks.useReadOnly instanceGroups.use"),
    *_made("regionBackendServices", "regionHealthChecks.useReadOnly instanceGroups.use"),
    *_made("targetTcpProxies", "backendServices.use"),
    *_made("forwardingRules", "regionBackendServices.use addresses.useInternal networks.use subnetworks.use"),
    *_made("globalForwardingRules", "targetTcpProxies.use globalAddresses.use"),
    *_calls(INSTALL, "managedZones.get managedZones.list managedZones.create", "dns"),
    *_call(INSTALL, "managedZones.create", "dns.networks.bindPrivateDNSZone", ON_HOST),
    *_calls(INSTALL, "resourceRecordSets.list resourceRecordSets.create", "dns"),
    *_call(INSTALL, "resourceRecordSets.create", "dns.changes.create"),
    *_calls(INSTALL, "serviceAccounts.get serviceAccounts.list serviceAccounts.create", "iam"),
    *_calls(INSTALL, "projects.getIamPolicy projects.setIamPolicy", "resourcemanager"),
    *_call(OPENSHIFT, "buckets.insert", "storage.buckets.create"),
    *_call(OPENSHIFT, "objects.insert", "storage.objects.create storage.objects.delete"),
    *_calls(OPENSHIFT, "buckets.list buckets.delete objects.get objects.list objects.delete", "storage"),
    *_calls(KUBEADM, "roles.get roles.create roles.undelete", "iam"),
    *_call(KUBEADM, "roles.patch", "iam.roles.update"),
    *_policies(KUBEADM),
    *_calls(DESTROY, "globalOperations.get regionOperations.get"),
    *_call(DESTROY, "globalOperations.aggregatedList", "globalOperations.list"),
    *_call(DESTROY, "instances.aggregatedList", "instances.list"),
    *_call(DESTROY, "disks.aggregatedList", "disks.list"),
    *_call(DESTROY, "instanceGroups.aggregatedList", "instanceGroups.list"),
    *_call(DESTROY, "regionDisks.delete", "disks.delete"),
    *_calls(DESTROY, "disks.delete instanceGroups.delete instances.setDeletionProtection instances.setDiskAutoDelete"),
    *_call(DESTROY, "instances.setDiskAutoDelete", "disks.update"),
    *_calls(DESTROY, "targetPools.list targetPools.delete httpHealthChecks.list httpHealthChecks.delete"),
    *_call(DESTROY, "addresses.delete", "addresses.deleteInternal"),
    *_call(DESTROY, "firewalls.delete", "networks.updatePolicy", ON_HOST),
    *_calls(DESTROY, "managedZones.get managedZones.list managedZones.delete resourceRecordSets.list", "dns"),
    *_call(DESTROY, "changes.create", "dns.changes.create dns.resourceRecordSets.delete"),
    *_calls(DESTROY, "serviceAccounts.list serviceAccounts.delete roles.get roles.delete", "iam"),
    *_calls(DESTROY, "projects.getIamPolicy projects.setIamPolicy", "resourcemanager"),
    *_policies(DESTROY),
    *_calls(DESTROY, "buckets.list buckets.delete objects.list objects.delete", "storage"),
    *_call(DESTROY, "filestoreInstances.list", "file.instances.list"),
    *_call(DESTROY, "filestoreInstances.delete", "file.instances.delete"),
]


def is_granted_by_name(permission: str) -> bool:
    """Say whether the installer's role limits a permission to instances and disks named after the cluster.

    Their names must begin with the cluster's id.
    """
    kind, _, verb = permission.rpartition(".")
    return kind in ("compute.instances", "compute.disks") and verb not in ("get", "list")


def _render(needs: Sequence[Need], installer: bool) -> str:
    """Write the needs as a custom role. The text is JSON, which `gcloud` reads as YAML."""
    role = {
        "title": "nodesmith installer" if installer else "nodesmith",
        "description": "Creates and destroys clusters" if installer else "Manages a cluster's machines",
        "stage": "GA",
        "includedPermissions": sorted({need.permission for need in needs if need.permission}),
    }
    return json.dumps(role, indent=2) + "\n"


TABLE = PermissionTable(
    needs=[*CONTROLLERS, *INSTALLER],
    render=_render,
    init_needs=(*_calls(INIT, "instances.get disks.get"), *_call(INIT, "instances.aggregatedList", "instances.list")),
    how_to_apply="gcloud iam roles create ROLE_ID --project=PROJECT --file=FILE",
)
