"""Which login a kubeadm cluster gets, and the application credential that the installer issues for it."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

import msgspec

from nodesmith.cloud.errors import CloudError, InvalidConfiguration, NoCapacity, Unauthorized
from nodesmith.install.errors import ConfigurationError
from nodesmith.install.login import COPIED, EITHER_FLAG, HELD, Handover, LoginChoice, SecretData
from nodesmith.providers.openstack.account import path_of
from nodesmith.providers.openstack.credentials import CLOUDS_KEY, Auth, read_cloud
from nodesmith.providers.openstack.install import credentials
from nodesmith.providers.openstack.install.project import Project
from nodesmith.providers.openstack.location import USUAL_CLOUD
from nodesmith.providers.openstack.permissions import MEMBER, TABLE
from nodesmith.providers.openstack.sdk import Request, Service
from nodesmith.standalone import StandaloneEnvironment

MEMBER_ROLES = (MEMBER, "_member_")  # the second is what older clouds call it


class Credential(msgspec.Struct, frozen=True):
    id: str
    name: str
    project_id: str | None = None
    description: str | None = None


class _Issued(msgspec.Struct, frozen=True):
    id: str
    secret: str


class OpenStackLogin:
    """Implements `ClusterLogin`. Unless the user chose another, it issues an application credential."""

    secret = credentials.SECRET

    def __init__(self, env: StandaloneEnvironment, project: Project, cloud: str, choice: LoginChoice) -> None:
        self._env = env
        self._project = project
        self._cloud = cloud
        self._choice = choice
        self._title = f"the application credential {credential_name(project)}"

    async def check(self) -> str:
        if chosen := await self._chosen():
            return chosen.description
        with _explaining_refusal():
            await self._earlier_credentials()
            return await self._description()

    async def obtain(self, held: SecretData, *, dry_run: bool) -> Handover:
        if chosen := await self._chosen():
            return chosen
        is_installers = self._is_installers(held)
        if held and not is_installers and not await self._is_revoked(held):
            return Handover(None, HELD)
        try:
            with _explaining_refusal():
                return await self._issue(dry_run=dry_run)
        except ConfigurationError as error:
            if not is_installers:
                raise
            return Handover(None, COPIED, warning=str(error))  # an earlier install put it there, and it works

    @property
    def _installers(self) -> SecretData:
        return self._env.private_secrets[self.secret]

    async def _chosen(self) -> Handover | None:
        if self._choice.copy:
            return Handover(self._installers, COPIED)
        if path := self._choice.file:
            return Handover(await self._supplied(path), f"the login in {path}")
        return None

    async def _supplied(self, path: Path) -> SecretData:
        """Read the user's file, and see that it opens the installer's project and region."""
        data = {**self._installers, **credentials.supplied_secret(path, self._cloud)}
        if self._is_installers(data):
            raise ConfigurationError(f"{path} holds the installer's own login: {EITHER_FLAG}")
        if (auth := _auth_in(data)) and auth.token:
            raise ConfigurationError(f"{path} holds a token, which would expire: use an application credential")
        try:
            scope = await self._scope_of(data)
        except Unauthorized as error:
            raise ConfigurationError(f"{path}: {error}") from None
        if scope != (wanted := await self._project.account.scope()):
            raise ConfigurationError(f"{path} opens the project {scope}, and the cluster is in {wanted}")
        return data

    async def _issue(self, *, dry_run: bool) -> Handover:
        """Replace any earlier credential. The cluster does not hold its secret, so nobody does."""
        earlier = await self._earlier_credentials()
        description = await self._description()
        if dry_run:
            return Handover({CLOUDS_KEY: b""}, description)
        for credential in earlier:
            await revoke_credential(self._project, credential)
        return Handover(credentials.with_keys(self._installers, await issue_credential(self._project)), description)

    async def _description(self) -> str:
        roles = await needed_roles(self._project)
        return f"{self._title} (restricted; roles: {', '.join(sorted(roles.values()))})"

    async def _earlier_credentials(self) -> list[Credential]:
        if (await self._project.account.identity()).restricted:
            raise Unauthorized(
                "it is a restricted application credential or a trust, which may not create another credential"
            )
        found = await named_credentials(self._project)
        for credential in found:
            if not await is_our_credential(self._project, credential):
                raise ConfigurationError(f"{self._title} exists, and is not this cluster's: delete {credential.id}")
        return found

    def _is_installers(self, data: SecretData) -> bool:
        theirs, own = _auth_in(data), _auth_in(self._installers)
        return bool(theirs and own and is_same_login(theirs, own))

    async def _is_revoked(self, held: SecretData) -> bool:
        """Say whether the cluster holds an application credential that Keystone refuses.

        Any doubt leaves the Secret alone.
        """
        theirs, own = _auth_in(held), _auth_in(self._installers)
        if not (theirs and own and theirs.application_credential_id and theirs.auth_url == own.auth_url):
            return False
        # The list comes first, since one refused sign-in must never cost the cluster a credential that exists.
        with contextlib.suppress(Unauthorized):
            if theirs.application_credential_id in {known.id for known in await named_credentials(self._project)}:
                return False
        try:
            await self._scope_of({**self._installers, CLOUDS_KEY: held[CLOUDS_KEY]})
        except Unauthorized:
            return True
        return False

    async def _scope_of(self, data: SecretData) -> str:
        env = StandaloneEnvironment(self._env.clock, self._project.infra_id)
        env.private_secrets[self.secret] = data
        with contextlib.closing(Project(env, self._project.infra_id)) as project:
            try:
                return await project.account.scope()
            finally:
                await env.close()


def is_same_login(one: Auth, other: Auth) -> bool:
    """Say whether both hold one secret, or a password of one user, which may since have been changed."""
    if one.application_credential_secret or other.application_credential_secret:
        return one.application_credential_secret == other.application_credential_secret
    if one.token or other.token:
        return bool(one.token and other.token)
    if one.user_id and other.user_id:
        return one.user_id == other.user_id
    if one.username and other.username:
        return one.username == other.username
    return one.password == other.password


def credential_name(project: Project) -> str:
    """Return the application credential's name. Keystone refuses a user two of a name, so no rerun can double it."""
    return project.name("nodesmith")


async def named_credentials(project: Project) -> list[Credential]:
    """Return the signed-in user's credentials that have the cluster's name, whatever their project or maker."""
    name = credential_name(project)
    request = Request("GET", Service.KEYSTONE, await _credentials_path(project), {"name": name})
    listed = await project.account.fetch(request, "application_credentials", list[Credential])
    return [credential for credential in listed if credential.name.lower() == name.lower()]


async def is_our_credential(project: Project, credential: Credential) -> bool:
    return (credential.description, credential.project_id) == (project.description, await project.account.project_id())


async def needed_roles(project: Project) -> dict[str, str]:
    """Return, by id, those of the installer's roles that the cluster needs."""
    held = (await project.account.identity()).roles
    if not any(name.lower() in MEMBER_ROLES for name in held.values()):
        raise Unauthorized(f"it lacks the role member, and has only {', '.join(sorted(held.values()))}")
    # Every role is named, since some releases of Keystone give an application credential no implied roles.
    wanted = {*TABLE.permissions(), *MEMBER_ROLES}
    return {role_id: name for role_id, name in held.items() if name.lower() in wanted}


async def issue_credential(project: Project) -> dict[str, str]:
    """Make the application credential, and return its keys as clouds.yaml spells them.

    Keystone never shows the secret again.
    """
    fields = {
        "name": credential_name(project),
        "description": project.description,
        "roles": [{"id": role_id} for role_id in await needed_roles(project)],
        "unrestricted": False,
    }
    path = await _credentials_path(project)
    issued = await project.account.create(Service.KEYSTONE, path, "application_credential", fields, _Issued)
    return {"application_credential_id": issued.id, "application_credential_secret": issued.secret}


async def revoke_credential(project: Project, credential: Credential) -> None:
    await project.account.delete(Service.KEYSTONE, path_of(await _credentials_path(project), credential.id))


def _auth_in(data: SecretData) -> Auth | None:
    try:
        return read_cloud(credentials.SECRET.name, data.get(CLOUDS_KEY), USUAL_CLOUD).auth
    except Unauthorized:
        return None


@contextlib.contextmanager
def _explaining_refusal() -> Iterator[None]:
    try:
        yield
    except CloudError as error:
        if not (isinstance(error, Unauthorized | InvalidConfiguration | NoCapacity) or error.code == "404"):
            raise
        raise ConfigurationError(
            f"the installer's login cannot make an application credential for the cluster ({error}): {EITHER_FLAG}"
        ) from None


async def _credentials_path(project: Project) -> str:
    return f"{path_of('users', (await project.account.identity()).user_id)}/application_credentials"
