"""Asking the API server what we are allowed to do."""

import asyncio
from collections.abc import Iterable
from dataclasses import replace

import msgspec

from nodesmith.kube.client import Client
from nodesmith.kube.meta import Json
from nodesmith.kube.permission import Permission

AUTHORIZATION = "/apis/authorization.k8s.io/v1"
UNUSED_NAMESPACE = "nodesmith-cluster-scope"  # only what is granted cluster-wide applies there


async def missing_permissions(client: Client, wanted: Iterable[Permission]) -> list[Permission]:
    """One listing of rules for each namespace settles most. Not every authorizer can list, so the rest is asked."""
    wanted = list(wanted)
    namespaces = sorted({permission.namespace for permission in wanted})
    rules = dict(zip(namespaces, await asyncio.gather(*(_rules(client, each) for each in namespaces)), strict=True))

    async def refused(permission: Permission) -> Permission:
        unsure = [
            v for v in permission.verbs if not any(_grants(r, permission, v) for r in rules[permission.namespace])
        ]
        answers = await asyncio.gather(*(_allowed(client, permission, verb) for verb in unsure))
        return replace(permission, verbs=tuple(verb for verb, yes in zip(unsure, answers, strict=True) if not yes))

    return [permission for permission in await asyncio.gather(*map(refused, wanted)) if permission.verbs]


async def _rules(client: Client, namespace: str) -> list[Json]:
    status = await _review(client, "selfsubjectrulesreviews", {"namespace": namespace or UNUSED_NAMESPACE})
    return status.get("resourceRules") or []


def _grants(rule: Json, permission: Permission, verb: str) -> bool:
    asked = {"apiGroups": permission.group, "resources": permission.resource, "verbs": verb}
    names = rule.get("resourceNames")
    named = not names or permission.name in names
    return named and all({value, "*"} & set(rule.get(field) or ()) for field, value in asked.items())


async def _allowed(client: Client, permission: Permission, verb: str) -> bool:
    resource, _, subresource = permission.resource.partition("/")
    what = {"group": permission.group, "resource": resource, "subresource": subresource, "verb": verb}
    where = {"namespace": permission.namespace, "name": permission.name}
    return bool((await _review(client, "selfsubjectaccessreviews", {"resourceAttributes": what | where}))["allowed"])


async def _review(client: Client, plural: str, spec: Json) -> Json:
    reply = await client.request("POST", f"{AUTHORIZATION}/{plural}", {"spec": spec})
    status: Json = msgspec.json.decode(reply)["status"]
    return status
