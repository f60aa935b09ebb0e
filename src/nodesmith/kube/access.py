"""Asks the API server what we are allowed to do."""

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
    """Return the permissions that we lack, each with only the verbs that are refused.

    One listing of rules for each namespace settles most. Not every authorizer can list, so the rest is asked.
    """
    wanted = list(wanted)
    namespaces = sorted({permission.namespace for permission in wanted})
    listings = await asyncio.gather(*(_rules(client, namespace) for namespace in namespaces))
    rules = dict(zip(namespaces, listings, strict=True))

    def is_listed(permission: Permission, verb: str) -> bool:
        return any(_grants(rule, permission, verb) for rule in rules[permission.namespace])

    async def refused(permission: Permission) -> Permission:
        unsure = [verb for verb in permission.verbs if not is_listed(permission, verb)]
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
