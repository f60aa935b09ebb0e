"""Granting and revoking roles in the IAM policy of a project, an account, a subnet, an image or a tag."""

import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import partial

from nodesmith.api.core import Json
from nodesmith.cloud.errors import Transient
from nodesmith.install.builder import InfraResource, Presence
from nodesmith.install.sweeper import Leftover
from nodesmith.providers.gcp.account import Call
from nodesmith.providers.gcp.cluster import Service
from nodesmith.providers.gcp.errors import CONDITION_NOT_MET
from nodesmith.providers.gcp.install.client import Client, tolerating

WITH_CONDITIONS = 3  # a policy that is read in a lower version loses them
MEMBER = re.compile(r"(?:deleted:)?serviceAccount:([^?]+)(?:\?.*)?")
CONFLICTS = {"ABORTED", "aborted"} | CONDITION_NOT_MET
WRITE_TRIES = 3

Edit = Callable[[list[Json]], list[Json]]


@dataclass(frozen=True)
class Grant:
    email: str
    role: str  # its whole name
    condition: Json | None = None


@dataclass(frozen=True)
class Policy:
    """The IAM policy of one resource."""

    service: Service
    api: str  # as Google's reference names the collection
    path: str
    place: str  # as the user is shown it

    @property
    def title(self) -> str:
        return f"roles of the cluster's service accounts {self.place}"

    async def read(self, client: Client) -> Json:
        """Read the policy with its conditions. Each API takes the policy's version in a different place."""
        call, version = partial(Call, f"{self.api}.getIamPolicy", service=self.service), str(WITH_CONDITIONS)
        path = self._method("getIamPolicy")
        if self.service is Service.COMPUTE:
            return await client.call(call(path, query={"optionsRequestedPolicyVersion": version}))
        if self.service is Service.IAM:
            return await client.call(call(path, "POST", query={"options.requestedPolicyVersion": version}))
        return await client.call(call(path, "POST", {"options": {"requestedPolicyVersion": WITH_CONDITIONS}}))

    async def bindings(self, client: Client) -> list[Json]:
        return list((await self.read(client)).get("bindings", ()))

    async def edit(self, client: Client, edit: Edit) -> None:
        """Write the edited policy with its etag, which keeps us from undoing another's change."""
        for _ in range(WRITE_TRIES):
            policy = await self.read(client)
            if (edited := edit(policy.get("bindings", []))) == policy.get("bindings", []):
                return
            if any("condition" in binding for binding in edited):
                policy["version"] = WITH_CONDITIONS
            body = {"policy": policy | {"bindings": edited}}
            call = Call(f"{self.api}.setIamPolicy", self._method("setIamPolicy"), "POST", body, service=self.service)
            with tolerating(CONFLICTS):
                await client.call(call)
                return
        raise Transient(f"{self.api}.setIamPolicy: others keep changing the policy")

    def granting(self, client: Client, grants: Sequence[Grant], needs: Sequence[str]) -> InfraResource:
        grant = partial(_granted, grants)

        async def find() -> Presence:
            bindings = await self.bindings(client)
            return Presence.READY if grant(bindings) == bindings else Presence.UNFINISHED

        return InfraResource(name=self.title, find=find, make=partial(self.edit, client, grant), needs=needs)

    async def revoking(self, client: Client, emails: Collection[str], order: int) -> list[Leftover]:
        """Return one leftover if any of these accounts has a role here, and otherwise none."""
        revoke, bindings = partial(_revoked, emails), await self.bindings(client)
        if revoke(bindings) == bindings:
            return []
        return [Leftover(name=self.title, remove=partial(self.edit, client, revoke), order=order)]

    def _method(self, name: str) -> str:
        return f"{self.path}/{name}" if self.service is Service.COMPUTE else f"{self.path}:{name}"


def project_policy(project: str) -> Policy:
    return Policy(Service.RESOURCE_MANAGER, "projects", f"projects/{project}", f"in {project}")


def _granted(grants: Sequence[Grant], bindings: list[Json]) -> list[Json]:
    bindings = [dict(binding) for binding in bindings]
    for grant in grants:
        member = f"serviceAccount:{grant.email}"
        alike = [
            binding
            for binding in bindings
            if (binding["role"], binding.get("condition")) == (grant.role, grant.condition)
        ]
        if not alike:
            condition = {"condition": grant.condition} if grant.condition else {}
            bindings.append({"role": grant.role, "members": [member], **condition})
        elif not any(member in binding["members"] for binding in alike):
            alike[0]["members"] = [*alike[0]["members"], member]
    return bindings


def _revoked(emails: Collection[str], bindings: list[Json]) -> list[Json]:
    def stays(member: str) -> bool:
        account = MEMBER.fullmatch(member)
        return account is None or account[1] not in emails

    kept = []
    for binding in bindings:
        if members := list(filter(stays, binding["members"])):
            kept.append(binding | {"members": members})
    return kept
