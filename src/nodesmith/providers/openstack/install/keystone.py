"""The application credential that the installer issues for a cluster."""

import msgspec

from nodesmith.cloud.errors import Unauthorized
from nodesmith.providers.openstack.account import path_of
from nodesmith.providers.openstack.install.project import Project
from nodesmith.providers.openstack.permissions import MEMBER, TABLE
from nodesmith.providers.openstack.sdk import Request, Service

MEMBER_ROLES = (MEMBER, "_member_")  # the second is what older clouds call it


class Credential(msgspec.Struct, frozen=True):
    id: str
    name: str
    project_id: str | None = None
    description: str | None = None


class _Issued(msgspec.Struct, frozen=True):
    id: str
    secret: str


def credential_name(project: Project) -> str:
    """Return its one name. Keystone refuses a user two of a name, so no rerun can double it."""
    return project.name("nodesmith")


async def namesakes(project: Project) -> list[Credential]:
    """Return the signed-in user's credentials of that name, in whichever project and by whomever made."""
    name = credential_name(project)
    request = Request("GET", Service.KEYSTONE, await _collection(project), {"name": name})
    listed = await project.account.fetch(request, "application_credentials", list[Credential])
    return [each for each in listed if each.name.lower() == name.lower()]


async def is_ours(project: Project, credential: Credential) -> bool:
    return (credential.description, credential.project_id) == (project.description, await project.account.project_id())


async def needed_roles(project: Project) -> dict[str, str]:
    """Return, by id, those of the installer's roles that the cluster needs."""
    held = (await project.account.identity()).roles
    if not any(name.lower() in MEMBER_ROLES for name in held.values()):
        raise Unauthorized(f"it lacks the role member, and has only {', '.join(sorted(held.values()))}")
    # Each by name, since some releases of Keystone give an application credential none of the roles that its own imply.
    wanted = {*TABLE.permissions(), *MEMBER_ROLES}
    return {role_id: name for role_id, name in held.items() if name.lower() in wanted}


async def issue(project: Project) -> dict[str, str]:
    """Make it, and return its keys as clouds.yaml spells them. Keystone never shows the secret again."""
    fields = {
        "name": credential_name(project),
        "description": project.description,
        "roles": [{"id": role_id} for role_id in await needed_roles(project)],
        "unrestricted": False,
    }
    path = await _collection(project)
    issued = await project.account.create(Service.KEYSTONE, path, "application_credential", fields, _Issued)
    return {"application_credential_id": issued.id, "application_credential_secret": issued.secret}


async def revoke(project: Project, credential: Credential) -> None:
    await project.account.delete(Service.KEYSTONE, path_of(await _collection(project), credential.id))


async def _collection(project: Project) -> str:
    return f"{path_of('users', (await project.account.identity()).user_id)}/application_credentials"
