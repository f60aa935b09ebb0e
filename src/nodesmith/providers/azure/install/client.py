"""Signing in as `openshift-install` does, and the calls that the builder and the sweeper share."""

import contextlib
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from nodesmith.api import keys
from nodesmith.api.core import Json
from nodesmith.cloud.errors import CloudError, Forbidden
from nodesmith.cloud.inputs import SecretRef
from nodesmith.install.directory import read_mapping
from nodesmith.install.errors import ConfigurationError
from nodesmith.providers.azure import credentials
from nodesmith.providers.azure.account import Account, Transports
from nodesmith.providers.azure.audit import PERMISSIONS, Permission
from nodesmith.providers.azure.install.kinds import ASSIGNMENTS, RESOURCES
from nodesmith.providers.azure.permissions import READ_ALL
from nodesmith.providers.azure.resources import GROUPS, NETWORKS, Group, Kind, Target, tags_of
from nodesmith.providers.azure.spec import USUAL_SECRET
from nodesmith.specs.model import text_at
from nodesmith.standalone import StandaloneEnvironment

VARIABLE, USUAL_FILE = "AZURE_AUTH_LOCATION", "~/.azure/osServicePrincipal.json"
SECRET = SecretRef(keys.DEFAULT_NAMESPACE, USUAL_SECRET)
ALSO_ABSENT = ("ContainerNotFound", "StorageAccountNotFound", "RoleAssignmentNotFound", "RoleDefinitionDoesNotExist")


class Client:
    """The installer's access to one subscription, shared by the builder and the sweeper."""

    def __init__(self, env: StandaloneEnvironment) -> None:
        self.env = env
        self.transports = Transports()
        self.account = Account(env, self.transports, SECRET, strict=True)
        self.subscription = ""  # until it has signed in

    def sign_in(self, cloud: str) -> None:
        """Read the service principal's file. A file without a secret means the managed identity of this machine."""
        path = Path(os.environ.get(VARIABLE) or USUAL_FILE).expanduser()
        if not path.is_file():
            raise ConfigurationError(f"{path} is missing: put a service principal there, or set {VARIABLE}")
        file = read_mapping(path)
        subscription, tenant, client, secret, certificate = (
            (text_at(file, key) or "").strip()
            for key in ("subscriptionId", "tenantId", "clientId", "clientSecret", "clientCertificate")
        )
        if certificate and not secret:
            raise ConfigurationError(f"{path}: clientCertificate is not supported by nodesmith: use clientSecret")
        needed = {"subscriptionId": subscription}
        if secret:
            needed |= {"tenantId": tenant, "clientId": client}
        if unfit := [key for key, value in needed.items() if not re.fullmatch(r"[0-9A-Za-z][0-9A-Za-z.-]*", value)]:
            raise ConfigurationError(f"{path}: must have an id in {', '.join(unfit)}")
        values = {credentials.SUBSCRIPTION: subscription, credentials.TENANT: tenant, credentials.CLIENT: client}
        values |= {credentials.CLIENT_SECRET: secret} if secret else {credentials.MANAGED_IDENTITY: "true"}
        self.env.private_secrets[SECRET] = {key: value.encode() for key, value in values.items()}
        self.env.platform_statuses["azure"] = {"cloudName": cloud}
        self.subscription = subscription

    def group(self, name: str) -> Group:
        return Group(self.subscription, name)

    def at_root(self, kind: Kind, *steps: str) -> Target:
        return Target(kind, f"/subscriptions/{self.subscription}").below(*steps)

    async def get(self, target: Target, query: Mapping[str, str] = {}) -> Json | None:
        try:
            return await self.account.get(target, Json, query)
        except CloudError as error:
            if error.code in ALSO_ABSENT:
                return None
            raise

    async def get_group(self, name: str) -> Json | None:
        return await self.get(Target(GROUPS, self.group(name).id))

    async def listed(self, target: Target, condition: str = "") -> list[Json]:
        return await self.account.collect(target, Json, {"$filter": condition} if condition else {})

    async def search(self, condition: str) -> list[Json]:
        """Return the subscription's resources that meet a filter. Those found by a tag come without their tags."""
        return await self.listed(self.at_root(RESOURCES, "resources"), condition)

    async def named(self, kind: Kind, name: str) -> list[Target]:
        found = await self.search(f"resourceType eq '{kind.provider}/{kind.collection}' and name eq {literal(name)}")
        return [Target(kind, resource["id"]) for resource in found]

    async def roles_of(self, principal: str, groups: Sequence[str]) -> list[Json]:
        """Return a principal's role assignments in the subscription.

        If those may not be listed, look wherever we could have made any.
        """

        async def listed_at(scope: str) -> list[Json]:
            assignments = Target(ASSIGNMENTS, scope).below("providers", ASSIGNMENTS.provider, ASSIGNMENTS.collection)
            return await self.listed(assignments, f"principalId eq {literal(principal)}")

        with contextlib.suppress(Forbidden):
            return await listed_at(f"/subscriptions/{self.subscription}")
        found = [assignment for group in groups for assignment in await listed_at(group)]
        # The search shows only the networks on which the caller has a role.
        for network in await self.search(f"resourceType eq '{NETWORKS.provider}/{NETWORKS.collection}'"):
            with contextlib.suppress(Forbidden):
                found += await listed_at(network["id"])
        return found

    async def sees_all_in(self, group: str) -> bool:
        """Say whether the caller may read every type of resource in a group, so that its listing is complete."""
        try:
            held = await self.account.collect(self.group(group).all(PERMISSIONS), Permission)
        except Forbidden:
            return False
        return any(
            entry.allows(READ_ALL)
            and not any(action.lower().endswith(("read", "*")) for action in entry.not_actions or ())
            for entry in held
        )

    async def retag(self, resource_id: str, operation: str, tags: Mapping[str, str]) -> None:
        """Merge or Delete tags, as `operation` says. Either leaves the other tags, and the resource itself, alone."""
        target = tags_of(resource_id)
        await self.account.write("PATCH", target, {"operation": operation, "properties": {"tags": dict(tags)}})

    async def close(self) -> None:
        await self.transports.close()


def literal(text: str) -> str:
    """Quote text for use in a filter."""
    return "'{}'".format(text.replace("'", "''"))
