"""Asking the API server what we are allowed to do."""

import asyncio
from collections.abc import Iterable
from dataclasses import dataclass, replace

import msgspec

from nodesmith.kube.client import Client
from nodesmith.kube.meta import Json

READ = ("get", "list", "watch")
AUTHORIZATION = "/apis/authorization.k8s.io/v1"
UNUSED_NAMESPACE = "nodesmith-cluster-scope"  # only what is granted cluster-wide applies there


@dataclass(frozen=True)
class Permission:
    group: str
    resource: str  # with "/subresource", as in a Role
    verbs: tuple[str, ...]
    namespace: str = ""  # empty: in the whole cluster
    name: str = ""  # empty: on every object

    @property
    def rule(self) -> Json:
        """As a role grants it."""
        rule = {"apiGroups": [self.group], "resources": [self.resource], "verbs": list(self.verbs)}
        return rule | ({"resourceNames": [self.name]} if self.name else {})

    def __str__(self) -> str:
        group = f" (API group {self.group})" if self.group else ""
        name = f" named {self.name}" if self.name else ""
        where = f"in namespace {self.namespace}" if self.namespace else "cluster-wide"
        return f"{', '.join(self.verbs)} on {self.resource}{name}{group} {where}"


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
