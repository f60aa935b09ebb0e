"""The two custom roles with which nodesmith manages a kubeadm cluster's machines."""

from collections.abc import Iterator
from functools import partial

from nodesmith.api.core import Json
from nodesmith.cloud.errors import unless_absent
from nodesmith.install.builder import InfraResource, Presence
from nodesmith.install.sweeper import Leftover
from nodesmith.providers.gcp.install.client import TAKEN, Client, iam, tolerating
from nodesmith.providers.gcp.install.context import BuildContext
from nodesmith.providers.gcp.install.names import Names
from nodesmith.providers.gcp.install.policies import Grant
from nodesmith.providers.gcp.names import last_segment
from nodesmith.providers.gcp.permissions import TABLE

# Reads are granted apart, without the condition: a Machine of any name must be able to learn that it has no instance.
READ, MANAGE = "read", "manage"
# What is not Compute Engine's is granted on each account or tag, and never on the whole project.
_GRANTED = sorted(permission for permission in TABLE.permissions() if permission.startswith("compute."))
_READS = [permission for permission in _GRANTED if permission.rpartition(".")[2].startswith(("get", "list"))]
# A console log can hold another cluster's secrets, so it is granted under the condition.
_READS.remove("compute.instances.getSerialPortOutput")
PERMISSIONS = {READ: _READS, MANAGE: [permission for permission in _GRANTED if permission not in _READS]}
NAMED_KINDS = {"Instance": "instances", "Disk": "disks"}


def role_grants(names: Names, email: str) -> list[Grant]:
    """Return both roles. Nothing of the named kinds can be changed unless its name begins with the infraID."""
    others = " && ".join(f"resource.type != 'compute.googleapis.com/{kind}'" for kind in NAMED_KINDS)
    ours = [f"resource.name.extract('/{each}/{{name}}').startsWith('{names.of('')}')" for each in NAMED_KINDS.values()]
    condition = {"title": f"Only the cluster {names.infra_id}", "expression": " || ".join([f"({others})", *ours])}
    return [Grant(email, names.role(READ)), Grant(email, names.role(MANAGE), condition)]


def role_parts(site: BuildContext) -> Iterator[InfraResource]:
    return (_role_part(site, purpose) for purpose in PERMISSIONS)


def _role_part(site: BuildContext, purpose: str) -> InfraResource:
    client, names, path = site.client, site.names, site.names.role(purpose)
    permissions = PERMISSIONS[purpose]
    role = {
        "title": f"nodesmith: {purpose} the machines of {names.infra_id}",
        "description": names.description,
        "includedPermissions": permissions,
        "stage": "GA",
    }

    async def find() -> Presence:
        found = await read_role(client, path)
        site.found[path] = found or {}
        presence = site.presence(found)
        is_whole = set(permissions) <= set(site.found[path].get("includedPermissions", ()))
        return Presence.UNFINISHED if found and (found.get("deleted") or not is_whole) else presence

    async def make() -> None:
        found = site.found[path]
        if found.get("deleted"):  # a deleted role holds on to its id for weeks
            await client.call(iam("roles.undelete", f"{path}:undelete", "POST", {}))
        elif found:  # what the user has added stays
            whole = {"includedPermissions": sorted({*found.get("includedPermissions", ()), *permissions})}
            await client.call(iam("roles.patch", path, "PATCH", whole, {"updateMask": "includedPermissions"}))
        else:
            with tolerating(TAKEN):
                body = {"roleId": last_segment(path), "role": role}
                await client.call(iam("roles.create", f"projects/{names.project}/roles", "POST", body))

    return InfraResource(name=_title(path), find=find, make=make)


async def read_role(client: Client, path: str) -> Json | None:
    return await client.read(iam("roles.get", path))


async def role_remnants(client: Client, names: Names, order: int) -> list[Leftover]:
    leftovers = []
    for path in map(names.role, PERMISSIONS):
        role = await read_role(client, path) or {}
        if role.get("description") == names.description and not role.get("deleted"):
            leftovers.append(Leftover(name=_title(path), remove=partial(_delete, client, path), order=order))
    return leftovers


async def _delete(client: Client, path: str) -> None:
    with unless_absent():
        await client.call(iam("roles.delete", path, "DELETE"))


def _title(path: str) -> str:
    return f"role {last_segment(path)}"
