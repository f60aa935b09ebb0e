"""Every call to OpenStack, with the policy rule that guards it and the Keystone role that the rule asks for by default.

A cloud's operator may change any rule, so a role is what is usually needed, and proves nothing.
"""

import re
from collections.abc import Sequence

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

MEMBER, READER, BALANCER_MEMBER = "member", "reader", "load-balancer_member"
SWIFT_OPERATOR = "swiftoperator"
ANYONE = ""


def _entries(spec: Json, key: str) -> list[object]:
    found = lookup(spec, key)
    return found if isinstance(found, list) else []


def _has_volumes(spec: Json) -> bool:
    kinds = (text_at(device, "storage", "type") or "" for device in _entries(spec, "additionalBlockDevices"))
    return text_at(spec, "rootVolume", "diskSize") not in (None, "0") or "volume" in map(str.lower, kinds)


VOLUMES = Feature(name="volumes", without="a Machine with volumes cannot be launched or deleted", used_by=_has_volumes)
TRUNKS = Feature(
    name="trunks",
    without="a Machine with a trunk cannot be launched or deleted",
    used_by=lambda spec: any(lookup(section, "trunk") for section in (spec, *_entries(spec, "ports"))),
)
SERVER_GROUPS = Feature(
    name="server groups",
    without="a Machine in a server group cannot be launched",
    used_by=lambda spec: bool(text_at(spec, "serverGroupID") or text_at(spec, "serverGroupName")),
)
FLOATING_IPS = Feature(
    name="floating IPs",
    without="a Machine does not get its floatingIP",
    used_by=lambda spec: bool(text_at(spec, "floatingIP")),
)
GPU_COUNTS = Feature(
    name="GPU counts",
    without="the autoscaler is not told about the GPUs of a MachineSet that has no Machines",
    extra=True,
)
RETAGGING = Feature(
    name="changing tags",
    without="a rollout must replace Machines to change their tags",
    extra=True,
    used_by=lambda spec: bool(lookup(spec, "tags")),
)
SERVICE_BALANCERS = Feature(
    name="load balancers of Services, where Octavia is older than 2025.1",
    without="`destroy cluster` cannot see or remove them",
    extra=True,
    installer=True,
)
CONTAINERS = Feature(
    name="Swift containers, where Swift refuses a plain member",
    without="`destroy cluster` cannot see or remove the image registry's container",
    extra=True,
    installer=True,
)

_NOVA = "os_compute_api"
# Each call, by its service, method and path: its policy rule, if it has one, its role, and the features that make it.
_CALLS: dict[str, tuple[str, str, Sequence[Feature]]] = {
    "Keystone POST auth/tokens": ("", ANYONE, [MACHINES]),
    "Keystone GET users/{id}/application_credentials": (
        "identity:list_application_credentials",
        ANYONE,
        [INSTALL, DESTROY],
    ),
    "Keystone POST users/{id}/application_credentials": ("identity:create_application_credential", ANYONE, [INSTALL]),
    "Keystone DELETE users/{id}/application_credentials/{id}": (
        "identity:delete_application_credential",
        ANYONE,
        [INSTALL, DESTROY],
    ),
    "Nova GET servers/detail": (f"{_NOVA}:servers:detail", READER, [MACHINES, ORPHANS, DOCTOR, DESTROY]),
    "Nova GET servers/{id}": (f"{_NOVA}:servers:show", READER, [MACHINES, ORPHANS, DESTROY]),
    "Nova POST servers": (f"{_NOVA}:servers:create", MEMBER, [MACHINES]),
    "Nova PUT servers/{id}/tags": (f"{_NOVA}:os-server-tags:update_all", MEMBER, [RETAGGING]),
    "Nova DELETE servers/{id}": (f"{_NOVA}:servers:delete", MEMBER, [MACHINES, ORPHANS, DESTROY]),
    "Nova POST servers/{id}/action os-getConsoleOutput": (f"{_NOVA}:os-console-output", MEMBER, [CONSOLE]),
    "Nova POST servers/{id}/action unlock": (f"{_NOVA}:os-lock-server:unlock", MEMBER, [DESTROY]),
    "Nova POST servers/{id}/action forceDelete": (f"{_NOVA}:os-deferred-delete:force", MEMBER, [DESTROY]),
    "Nova DELETE servers/{id}/os-volume_attachments/{id}": (
        f"{_NOVA}:os-volumes-attachments:delete",
        MEMBER,
        [DESTROY],
    ),
    "Nova GET flavors/detail": ("", ANYONE, [MACHINES]),
    "Nova GET flavors/{id}/os-extra_specs": (f"{_NOVA}:os-flavor-extra-specs:index", READER, [GPU_COUNTS]),
    "Nova GET os-availability-zone": (f"{_NOVA}:os-availability-zone:list", ANYONE, [MACHINES, DESTROY]),
    "Nova GET os-server-groups": (f"{_NOVA}:os-server-groups:index", READER, [SERVER_GROUPS, DOCTOR, INSTALL, DESTROY]),
    "Nova GET os-server-groups/{id}": (f"{_NOVA}:os-server-groups:show", READER, [SERVER_GROUPS]),
    "Nova POST os-server-groups": (f"{_NOVA}:os-server-groups:create", MEMBER, [SERVER_GROUPS, INSTALL]),
    "Nova DELETE os-server-groups/{id}": (f"{_NOVA}:os-server-groups:delete", MEMBER, [DESTROY]),
    "Nova GET limits": (f"{_NOVA}:limits", ANYONE, [DOCTOR]),
    "Neutron GET extensions": ("", ANYONE, [MACHINES]),
    "Neutron GET quotas/{id}/details": ("", ANYONE, [DOCTOR]),
    "Neutron GET networks": ("get_network", READER, [MACHINES, INSTALL, DESTROY]),
    "Neutron POST networks": ("create_network", MEMBER, [INSTALL]),
    "Neutron PUT networks/{id}/tags": ("", MEMBER, [INSTALL]),
    "Neutron DELETE networks/{id}/tags/{id}": ("", MEMBER, [DESTROY]),
    "Neutron DELETE networks/{id}": ("delete_network", MEMBER, [DESTROY]),
    "Neutron GET subnets": ("get_subnet", READER, [MACHINES, INSTALL]),
    "Neutron POST subnets": ("create_subnet", MEMBER, [INSTALL]),
    "Neutron PUT subnets/{id}/tags": ("", MEMBER, [INSTALL]),
    "Neutron GET routers": ("get_router", READER, [INSTALL, DESTROY]),
    "Neutron POST routers": ("create_router", MEMBER, [INSTALL]),
    "Neutron PUT routers/{id}/tags": ("", MEMBER, [INSTALL]),
    "Neutron PUT routers/{id}/add_router_interface": ("add_router_interface", MEMBER, [INSTALL]),
    "Neutron PUT routers/{id}/remove_router_interface": ("remove_router_interface", MEMBER, [DESTROY]),
    "Neutron DELETE routers/{id}": ("delete_router", MEMBER, [DESTROY]),
    "Neutron GET security-groups": ("get_security_group", READER, [MACHINES, INSTALL, DESTROY]),
    "Neutron GET security-groups/{id}": ("get_security_group", READER, [LIVE_CHECKS]),
    "Neutron POST security-groups": ("create_security_group", MEMBER, [INSTALL]),
    "Neutron PUT security-groups/{id}/tags": ("", MEMBER, [INSTALL]),
    "Neutron DELETE security-groups/{id}": ("delete_security_group", MEMBER, [DESTROY]),
    "Neutron GET security-group-rules": ("get_security_group_rule", READER, [INSTALL]),
    "Neutron POST security-group-rules": ("create_security_group_rule", MEMBER, [INSTALL]),
    "Neutron GET ports": ("get_port", READER, [MACHINES, ORPHANS, INSTALL, DESTROY]),
    "Neutron GET ports/{id}": ("get_port", READER, [ORPHANS]),
    "Neutron POST ports": ("create_port", MEMBER, [MACHINES, INSTALL]),
    "Neutron PUT ports/{id}": ("update_port", MEMBER, [DESTROY]),
    "Neutron PUT ports/{id}/tags": ("", MEMBER, [MACHINES, INSTALL]),
    "Neutron DELETE ports/{id}/tags/{id}": ("", MEMBER, [DESTROY]),
    "Neutron DELETE ports/{id}": ("delete_port", MEMBER, [MACHINES, ORPHANS, DESTROY]),
    "Neutron GET trunks": ("get_trunk", READER, [DESTROY]),
    "Neutron GET trunks/{id}": ("get_trunk", READER, [TRUNKS]),
    "Neutron POST trunks": ("create_trunk", MEMBER, [TRUNKS]),
    "Neutron PUT trunks/{id}/tags": ("", MEMBER, [TRUNKS]),
    "Neutron DELETE trunks/{id}": ("delete_trunk", MEMBER, [TRUNKS, ORPHANS, DESTROY]),
    "Neutron GET floatingips": ("get_floatingip", READER, [FLOATING_IPS, INSTALL, DESTROY]),
    "Neutron POST floatingips": ("create_floatingip", MEMBER, [INSTALL]),
    "Neutron PUT floatingips/{id}": ("update_floatingip", MEMBER, [FLOATING_IPS, INSTALL]),
    "Neutron PUT floatingips/{id}/tags": ("", MEMBER, [INSTALL]),
    "Neutron DELETE floatingips/{id}": ("delete_floatingip", MEMBER, [DESTROY]),
    "Glance GET images": ("get_images", READER, [MACHINES, LIVE_CHECKS, DOCTOR, INSTALL, DESTROY]),
    "Glance POST images": ("add_image", MEMBER, [INSTALL]),
    "Glance PUT images/{id}/file": ("upload_image", MEMBER, [INSTALL]),
    "Glance GET images/{id}/file": ("download_image", MEMBER, [INSTALL]),  # by the bootstrap machine, with our token
    "Glance DELETE images/{id}": ("delete_image", MEMBER, [INSTALL, DESTROY]),
    "Cinder GET volumes/detail": ("volume:get_all", READER, [VOLUMES, ORPHANS, DOCTOR, DESTROY]),
    "Cinder GET volumes/{id}": ("volume:get", READER, [ORPHANS]),
    "Cinder POST volumes": ("volume:create", MEMBER, [VOLUMES]),
    "Cinder DELETE volumes/{id}": ("volume:delete", MEMBER, [VOLUMES, ORPHANS, DESTROY]),
    "Cinder DELETE volumes/{id}/metadata/{id}": ("volume:delete_volume_metadata", MEMBER, [VOLUMES]),
    "Cinder GET attachments": ("", ANYONE, [VOLUMES, DESTROY]),
    "Cinder DELETE attachments/{id}": ("volume:attachment_delete", MEMBER, [VOLUMES, DESTROY]),
    "Cinder GET snapshots/detail": ("volume:get_all_snapshots", READER, [DESTROY]),
    "Cinder DELETE snapshots/{id}": ("volume:delete_snapshot", MEMBER, [DESTROY]),
    "Cinder GET types": ("volume_extension:type_get_all", READER, [INSTALL]),
    "Cinder GET os-availability-zone": ("", ANYONE, [INSTALL]),
    "Cinder GET limits": ("limits_extension:used_limits", READER, [DOCTOR]),
    "Manila GET shares/detail": ("share:get_all", READER, [DESTROY]),
    "Manila DELETE shares/{id}": ("share:delete", MEMBER, [DESTROY]),
    "Manila GET snapshots/detail": ("share_snapshot:get_all_snapshots", READER, [DESTROY]),
    "Manila DELETE snapshots/{id}": ("share:delete_snapshot", MEMBER, [DESTROY]),
    "Swift GET {account}": ("", SWIFT_OPERATOR, [CONTAINERS]),
    "Swift HEAD {id}": ("", SWIFT_OPERATOR, [CONTAINERS]),
    "Swift GET {id}": ("", SWIFT_OPERATOR, [CONTAINERS]),
    "Swift DELETE {id}": ("", SWIFT_OPERATOR, [CONTAINERS]),
    "Swift DELETE {id}/{id}": ("", SWIFT_OPERATOR, [CONTAINERS]),
    "Octavia GET lbaas/loadbalancers": (
        "os_load-balancer_api:loadbalancer:get_all",
        BALANCER_MEMBER,
        [SERVICE_BALANCERS],
    ),
    "Octavia DELETE lbaas/loadbalancers/{id}": (
        "os_load-balancer_api:loadbalancer:delete",
        BALANCER_MEMBER,
        [SERVICE_BALANCERS],
    ),
}

_REMARKS = {
    READER: "Keystone usually implies it with member, but an application credential should name both.",
    BALANCER_MEMBER: "Only where Octavia is older than 2025.1. Other clouds may have no such role.",
    SWIFT_OPERATOR: "Only where Swift refuses a plain member. Other clouds may have no such role.",
}


def role_for(service: str, method: str, path: str) -> str:
    """Return the role that a call takes by default; empty if any login may make it."""
    for call, (_, role, _) in _CALLS.items():
        pattern = " ".join(call.split()[:3]).replace("{id}", "[^/]+")
        if re.fullmatch(pattern, f"{service} {method} {path}"):
            return role
    return ANYONE


def _render(needs: Sequence[Need], _installer: bool) -> str:
    """Return a shell script for the `openstack` command."""
    roles, lines = {need.permission for need in needs}, []
    for role in (role for role in (MEMBER, READER, BALANCER_MEMBER, SWIFT_OPERATOR) if role in roles):
        if role in _REMARKS:
            lines.append(f"# {_REMARKS[role]}")
        lines.append(f'openstack role add --project "${{PROJECT:?}}" --user "${{LOGIN:?}}" {role}')
    return "\n".join(lines) + "\n"


TABLE = PermissionTable(
    needs=[
        Need(f"{call} ({rule})" if rule else call, role, feature)
        for call, (rule, role, features) in _CALLS.items()
        for feature in features
    ],
    render=_render,
    init_needs=[
        Need(call, READER, INIT)
        for call in ("Nova GET servers/{id}", "Neutron GET ports", "Cinder GET volumes/{id}", "Glance GET images")
    ],
    how_to_apply="as an administrator, run: PROJECT=<project> LOGIN=<user> sh FILE",
)
