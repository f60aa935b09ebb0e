"""Every call that nodesmith makes to Azure, and the actions that it needs.

An operation is a method and a resource type. Besides the action on that type, a write needs one on each resource that
its body links to.
"""

import json
import re
from collections.abc import Callable, Iterator, Sequence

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

# Where an action is needed. An empty scope is the Machines' resource group.
SUBSCRIPTION = "the subscription"
NETWORK, SUBNET = "the network", "the subnet"
IMAGE, IDENTITY = "the image", "the identity"
ENCRYPTION_SET, RESERVATION = "the encryption set", "the reservation group"
DIAGNOSTICS_ACCOUNT, PUBLIC_ZONE = "the diagnostics account", "the public zone"

READ_PERMISSIONS = "Microsoft.Authorization/permissions/read"
READ_ALL = "*/read"  # without it, a listing of a group silently leaves out the types that the caller may not read
NAMESPACES = ("Microsoft.Compute", "Microsoft.ManagedIdentity", "Microsoft.Network", "Microsoft.Storage")
MARKETPLACE = "Compute/locations/publishers/artifacttypes/offers/skus/versions"
PUT_VM, PUT_NIC = "PUT Compute/virtualMachines", "PUT Network/networkInterfaces"
VERBS = {"GET": "read", "PUT": "write", "PATCH": "write", "DELETE": "delete", "POST": "action"}


def encryption_sets(spec: Json) -> list[str]:
    """Return the ids of the encryption sets that a providerSpec names."""
    data_disks = lookup(spec, "dataDisks")
    disks = [lookup(spec, "osDisk"), *(data_disks if isinstance(data_disks, list) else ())]
    paths = (("managedDisk",), ("managedDisk", "securityProfile"))
    return [found for disk in disks for path in paths if (found := text_at(disk, *path, "diskEncryptionSet", "id"))]


def _sets(*path: str) -> Callable[[Json], bool]:
    return lambda spec: bool(lookup(spec, *path))


def _image_is_in(collection: str) -> Callable[[Json], bool]:
    return lambda spec: f"/microsoft.compute/{collection}/" in (text_at(spec, "image", "resourceID") or "").lower()


def is_latest_in_gallery(spec: Json) -> bool:
    """Say whether the spec names a gallery's image without a version, or with the version `latest`."""
    image_id = (text_at(spec, "image", "resourceID") or "").strip().lower()
    return re.search("/microsoft.compute/galleries/[^/]+/images/[^/]+(/versions/latest)?$", image_id) is not None


def is_latest_in_marketplace(spec: Json) -> bool:
    return not text_at(spec, "image", "resourceID") and (text_at(spec, "image", "version") or "").lower() == "latest"


def _option(name: str, used_by: Callable[[Json], bool]) -> Feature:
    return Feature(name=name, without=f"a Machine that uses {name} cannot be launched", used_by=used_by)


DISK_CHECKS = Feature(
    name="disk checks",
    without="the controller cannot inspect a disk, so it relies on the VM's delete option or deletes the disk by name",
    extra=True,
)
AVAILABILITY_SETS = _option("availability sets", lambda spec: not text_at(spec, "zone"))
PUBLIC_IPS = _option("public addresses", _sets("publicIP"))
BALANCERS = _option(
    "load balancers", lambda spec: bool(text_at(spec, "publicLoadBalancer") or text_at(spec, "internalLoadBalancer"))
)
NAT_RULES = _option("NAT rules", lambda spec: text_at(spec, "natRule") is not None)
SECURITY_GROUPS = _option("security groups", _sets("securityGroup"))
APPLICATION_GROUPS = _option("application security groups", _sets("applicationSecurityGroups"))
MANAGED_IMAGES = _option("managed images", _image_is_in("images"))
GALLERY_IMAGES = _option("gallery images", _image_is_in("galleries"))
IDENTITIES = _option("managed identities", _sets("managedIdentity"))
ENCRYPTION = _option("encryption sets", lambda spec: bool(encryption_sets(spec)))
RESERVATIONS = _option("capacity reservations", _sets("capacityReservationGroupID"))
OWN_DIAGNOSTICS = Feature(
    name="diagnostics accounts",
    without="boot diagnostics may be unable to use your storage account",
    extra=True,
    used_by=_sets("diagnostics", "boot", "customerManaged", "storageAccountURI"),
)
RETAGGING = Feature(
    name="changing tags",
    without="a rollout must replace Machines to change their tags",
    extra=True,
    used_by=_sets("tags"),
)
NEW_IMAGES = Feature(
    name="new marketplace images",
    without="a rollout does not notice when `latest` becomes a new version",
    extra=True,
    used_by=is_latest_in_marketplace,
)
REGISTRATION = Feature(
    name="provider registration", without="you must register resource providers yourself", installer=True, extra=True
)
PREFLIGHT = Feature(
    name="preflight", without="the image and the storage account's name are not checked", installer=True, extra=True
)
GROUP_DELETION = Feature(
    name="deleting the resource group",
    without="destroy cannot see whether the group holds resources of yours, so it leaves the group",
    installer=True,
    extra=True,
)


def _calls(feature: Feature, methods: str, *types: str, scope: str = "") -> Iterator[Need]:
    """Yield the action that each method needs on each resource type."""
    for kind in types:
        for method in methods.split():
            yield Need(f"{method} Microsoft.{kind}", f"Microsoft.{kind}/{VERBS[method]}", feature, scope)


def _links(feature: Feature, operation: str, *actions: str, scope: str = "") -> Iterator[Need]:
    """Yield the actions that an operation needs on the resources that its body links to."""
    for action in actions:
        yield Need(operation.replace(" ", " Microsoft."), f"Microsoft.{action}", feature, scope)


def _machines() -> Iterator[Need]:
    yield from _calls(MACHINES, "GET PUT DELETE", "Compute/virtualMachines", "Network/networkInterfaces")
    yield from _calls(MACHINES, "GET", "Compute/skus", "Compute/availabilitySets", "Network/publicIPAddresses")
    yield from _calls(MACHINES, "GET", "Resources/subscriptions/resourceGroups")
    yield from _calls(MACHINES, "DELETE", "Compute/disks")
    yield from _calls(MACHINES, "GET", "Network/virtualNetworks/subnets", scope=SUBNET)
    yield from _links(MACHINES, PUT_NIC, "Network/virtualNetworks/subnets/join/action", scope=SUBNET)
    yield from _links(MACHINES, PUT_VM, "Network/networkInterfaces/join/action")
    yield Need("GET the status of an operation", "", MACHINES)
    yield from _calls(DISK_CHECKS, "GET", "Compute/disks")


def _options() -> Iterator[Need]:
    yield from _calls(AVAILABILITY_SETS, "PUT DELETE", "Compute/availabilitySets")
    yield from _links(AVAILABILITY_SETS, PUT_VM, "Compute/availabilitySets/write")
    yield from _calls(PUBLIC_IPS, "PUT DELETE", "Network/publicIPAddresses")
    yield from _links(PUBLIC_IPS, PUT_NIC, "Network/publicIPAddresses/join/action")
    yield from _calls(BALANCERS, "GET", "Network/loadBalancers")
    yield from _links(BALANCERS, PUT_NIC, "Network/loadBalancers/backendAddressPools/join/action")
    yield from _links(NAT_RULES, PUT_NIC, "Network/loadBalancers/inboundNatRules/join/action")
    yield from _calls(SECURITY_GROUPS, "GET", "Network/networkSecurityGroups")
    yield from _links(SECURITY_GROUPS, PUT_NIC, "Network/networkSecurityGroups/join/action")
    yield from _calls(APPLICATION_GROUPS, "GET", "Network/applicationSecurityGroups")
    yield from _links(APPLICATION_GROUPS, PUT_NIC, "Network/applicationSecurityGroups/joinIpConfiguration/action")
    yield from _links(MANAGED_IMAGES, PUT_VM, "Compute/images/read", scope=IMAGE)
    yield from _links(
        GALLERY_IMAGES, PUT_VM, "Compute/galleries/images/read", "Compute/galleries/images/versions/read", scope=IMAGE
    )
    yield from _calls(GALLERY_IMAGES, "GET", "Compute/galleries/images/versions", scope=IMAGE)
    yield from _calls(NEW_IMAGES, "GET", MARKETPLACE, scope=SUBSCRIPTION)
    yield from _calls(RETAGGING, "PATCH", "Resources/tags")
    yield from _links(IDENTITIES, PUT_VM, "ManagedIdentity/userAssignedIdentities/assign/action", scope=IDENTITY)
    yield from _links(ENCRYPTION, PUT_VM, "Compute/diskEncryptionSets/read", scope=ENCRYPTION_SET)
    yield from _links(RESERVATIONS, PUT_VM, "Compute/capacityReservationGroups/deploy/action", scope=RESERVATION)
    yield from _links(OWN_DIAGNOSTICS, PUT_VM, "Storage/storageAccounts/listKeys/action", scope=DIAGNOSTICS_ACCOUNT)


def _tools() -> Iterator[Need]:
    yield from _calls(ORPHANS, "GET DELETE", "Compute/virtualMachines", "Compute/disks")
    yield from _calls(ORPHANS, "GET DELETE", "Network/networkInterfaces", "Network/publicIPAddresses")
    yield from _calls(CONSOLE, "POST", "Compute/virtualMachines/retrieveBootDiagnosticsData")
    yield from _calls(LIVE_CHECKS, "GET", "Network/virtualNetworks", scope=NETWORK)
    yield from _calls(
        LIVE_CHECKS,
        "GET",
        "Compute/images",
        "Compute/galleries/images",
        "Compute/galleries/images/versions",
        scope=IMAGE,
    )
    yield from _calls(LIVE_CHECKS, "GET", MARKETPLACE, scope=SUBSCRIPTION)
    yield from _calls(DOCTOR, "GET", "Authorization/permissions")
    yield from _calls(DOCTOR, "GET", "Compute/locations/usages", scope=SUBSCRIPTION)


# The installer makes these, and destroy deletes them.
BUILT = (
    "Resources/subscriptions/resourceGroups",
    "Authorization/roleAssignments",
    "Authorization/roleDefinitions",
    "Compute/galleries",
    "Compute/galleries/images",
    "Compute/galleries/images/versions",
    "ManagedIdentity/userAssignedIdentities",
    "Network/loadBalancers",
    "Network/loadBalancers/inboundNatRules",
    "Network/natGateways",
    "Network/networkSecurityGroups",
    "Network/networkSecurityGroups/securityRules",
    "Network/privateDnsZones",
    "Network/privateDnsZones/virtualNetworkLinks",
    "Network/publicIPAddresses",
    "Network/virtualNetworks",
    "Storage/storageAccounts",
    "Storage/storageAccounts/blobServices/containers",
)
RECORDS = ("Network/dnsZones/A", "Network/dnsZones/AAAA", "Network/dnsZones/CNAME")
# Destroy must see these to keep them.
MAY_HOLD_DATA = ("Compute/disks", "Compute/snapshots", "Compute/diskEncryptionSets", "KeyVault/vaults")


def _install() -> Iterator[Need]:
    yield from _calls(INSTALL, "GET PUT", *BUILT, "Network/privateDnsZones/A")
    yield from _calls(INSTALL, "PATCH", "Compute/virtualMachines", "Resources/tags")
    yield from _links(
        INSTALL, "PATCH Compute/virtualMachines", "ManagedIdentity/userAssignedIdentities/assign/action", scope=IDENTITY
    )
    yield from _calls(INSTALL, "POST", "Storage/storageAccounts/listKeys")
    yield from _calls(INSTALL, "GET", "Resources/subscriptions/resources", "Network/privateDnsOperationStatuses")
    yield from _calls(INSTALL, "GET", "Compute/diskEncryptionSets", scope=ENCRYPTION_SET)
    yield from _calls(INSTALL, "GET", "Network/dnsZones", *RECORDS, scope=PUBLIC_ZONE)
    yield from _calls(INSTALL, "PUT", "Network/dnsZones/CNAME", scope=PUBLIC_ZONE)
    yield from _links(
        INSTALL,
        "PUT Network/virtualNetworks",
        "Network/virtualNetworks/subnets/write",
        "Network/networkSecurityGroups/join/action",
        "Network/natGateways/join/action",
    )
    yield from _links(INSTALL, "PUT Network/natGateways", "Network/publicIPAddresses/join/action")
    yield from _links(INSTALL, "PUT Network/loadBalancers", "Network/publicIPAddresses/join/action")
    yield from _links(INSTALL, "PUT Network/loadBalancers", "Network/virtualNetworks/subnets/join/action", scope=SUBNET)
    yield from _links(
        INSTALL,
        "PUT Network/loadBalancers/inboundNatRules",
        "Network/loadBalancers/frontendIPConfigurations/join/action",
    )
    yield from _links(
        INSTALL, "PUT Network/privateDnsZones/virtualNetworkLinks", "Network/virtualNetworks/join/action", scope=NETWORK
    )
    yield from _links(INSTALL, "PUT Compute/galleries/images/versions", "Storage/storageAccounts/listKeys/action")
    yield from _calls(REGISTRATION, "GET", "Resources/subscriptions/providers", scope=SUBSCRIPTION)
    for namespace in NAMESPACES:
        yield Need(f"POST {namespace}/register", f"{namespace}/register/action", REGISTRATION, SUBSCRIPTION)
    yield from _calls(PREFLIGHT, "GET", MARKETPLACE, scope=SUBSCRIPTION)
    yield from _links(
        PREFLIGHT, "POST Storage/checkNameAvailability", "Storage/checknameavailability/read", scope=SUBSCRIPTION
    )


def _destroy() -> Iterator[Need]:
    yield from _calls(DESTROY, "GET DELETE", *BUILT, *MAY_HOLD_DATA)
    yield from _calls(DESTROY, "GET DELETE", "Compute/images", "Network/privateEndpoints", "Network/routeTables")
    yield from _calls(DESTROY, "GET", "Resources/subscriptions/resources", "Resources/subscriptions/providers")
    yield from _calls(DESTROY, "GET", "Resources/subscriptions/resourceGroups/resources", "Authorization/locks")
    yield from _calls(DESTROY, "GET", "Network/privateDnsZones/ALL", "Network/privateDnsOperationStatuses")
    yield from _calls(DESTROY, "PATCH", "Compute/virtualMachines", "Resources/tags")
    yield from _links(DESTROY, "PATCH Compute/virtualMachines", "Compute/disks/write")
    yield from _calls(DESTROY, "GET", "Network/dnsZones", scope=PUBLIC_ZONE)
    yield from _calls(DESTROY, "GET DELETE", *RECORDS, scope=PUBLIC_ZONE)
    yield from _calls(GROUP_DELETION, "GET", "Authorization/permissions")
    yield Need("GET Microsoft.Resources/subscriptions/resourceGroups/resources", READ_ALL, GROUP_DELETION)


def _render(needs: Sequence[Need], installer: bool) -> str:
    role = {
        "Name": "nodesmith installer" if installer else "nodesmith",
        "IsCustom": True,
        "Description": "Creates and destroys clusters" if installer else "Manages a cluster's machines",
        "Actions": sorted({need.permission for need in needs if need.permission}),
        "AssignableScopes": ["/subscriptions/SUBSCRIPTION_ID"],
    }
    return json.dumps(role, indent=2) + "\n"


TABLE = PermissionTable(
    needs=(*_machines(), *_options(), *_tools(), *_install(), *_destroy()),
    render=_render,
    init_needs=(
        *_calls(INIT, "GET", "Compute/virtualMachines", "Network/networkInterfaces", "Network/loadBalancers"),
        *_calls(INIT, "GET", "Compute/virtualMachineScaleSets", "Compute/virtualMachineScaleSets/virtualMachines"),
    ),
    how_to_apply="Put your subscription's id in FILE, then run: az role definition create --role-definition @FILE",
)
