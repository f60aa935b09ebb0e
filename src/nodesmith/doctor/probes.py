"""The questions to the API server that are not GETs. None of them stores anything."""

import asyncio
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import msgspec

from nodesmith.kube.access import AUTHORIZATION, missing_permissions
from nodesmith.kube.client import Client
from nodesmith.kube.meta import Json, Resource, T
from nodesmith.kube.permission import Permission

DRY_RUN = {"dryRun": "All"}


class Probes:
    """Makes the requests that look like writes.

    It keeps its client to itself, so that the checks have none that can write.
    """

    def __init__(self, client: Client) -> None:
        self._client = client

    async def try_create(self, resource: Resource[T], namespace: str, body: Json) -> T:
        """Return the object as it would be stored."""
        body = {"apiVersion": resource.api_version, "kind": resource.kind, **body}
        return resource.decode(await self._client.request("POST", resource.path(namespace), body, DRY_RUN))

    async def try_update(self, resource: Resource[Any], namespace: str, name: str) -> None:
        await self._client.request("PATCH", resource.path(namespace, name), {}, DRY_RUN)

    async def user_lacks(self, wanted: Iterable[Permission]) -> list[Permission]:
        return await missing_permissions(self._client, wanted)

    async def account_lacks(self, namespace: str, account: str, wanted: Iterable[Permission]) -> list[Permission]:
        """Return those of the permissions that a ServiceAccount lacks, each with the verbs that it lacks."""
        who = {
            "user": f"system:serviceaccount:{namespace}:{account}",
            "groups": ["system:serviceaccounts", f"system:serviceaccounts:{namespace}", "system:authenticated"],
        }

        async def allowed(permission: Permission, verb: str) -> bool:
            resource, _, subresource = permission.resource.partition("/")
            what = {"group": permission.group, "resource": resource, "subresource": subresource, "verb": verb}
            where = {"namespace": permission.namespace, "name": permission.name}
            review = {"spec": who | {"resourceAttributes": what | where}}
            reply = await self._client.request("POST", f"{AUTHORIZATION}/subjectaccessreviews", review)
            return bool(msgspec.json.decode(reply)["status"]["allowed"])

        lacking = []
        for permission in dict.fromkeys(wanted):
            answers = await asyncio.gather(*(allowed(permission, verb) for verb in permission.verbs))
            if verbs := tuple(verb for verb, yes in zip(permission.verbs, answers, strict=True) if not yes):
                lacking.append(replace(permission, verbs=verbs))
        return lacking
