"""Microsoft.Authorization: role definitions, assignments and locks, and whether a caller may make a request."""

import fnmatch
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from nodesmith.api.core import Json
from nodesmith.providers.azure.simulator.manager import Answer, Call
from nodesmith.providers.azure.simulator.store import Refusal, Store, is_within, kind_of, links_in

PERMISSIONS = "Microsoft.Authorization/permissions"
POLL = "GET the status of an operation"  # open to whoever could start it
VERBS = {"GET": "read", "PUT": "write", "PATCH": "write", "DELETE": "delete", "POST": "action"}
ROLES_ON_A_PAGE = 2
NAME_CHECK = "Microsoft.Storage/checkNameAvailability"
# Across a subscription, these answer a caller who has the action anywhere in it, and show only what it may read.
FILTERED = re.compile(
    r"/subscriptions/[^/]+/(resources|resourcegroups|providers/Microsoft.Compute/(skus|virtualMachines))", re.IGNORECASE
)
# What linking to a resource takes, by its type. For any other type it is join/action.
LINKING = {
    "microsoft.compute/availabilitysets": "write",
    "microsoft.compute/capacityreservationgroups": "deploy/action",
    "microsoft.compute/diskencryptionsets": "read",
    "microsoft.compute/disks": "write",
    "microsoft.compute/galleries/images": "read",
    "microsoft.compute/galleries/images/versions": "read",
    "microsoft.compute/images": "read",
    "microsoft.managedidentity/userassignedidentities": "assign/action",
    "microsoft.network/applicationsecuritygroups": "joinIpConfiguration/action",
    "microsoft.storage/storageaccounts": "listKeys/action",
}

ASSIGNMENTS, DEFINITIONS = "Microsoft.Authorization/roleAssignments", "Microsoft.Authorization/roleDefinitions"
LOCKS = "Microsoft.Authorization/locks"
CONTRIBUTOR, NETWORK_CONTRIBUTOR = "b24988ac-6180-42a0-ab88-20f7382dd24c", "4d97b98b-1d4f-4787-a291-c67834d212e7"
BUILT_IN = {
    CONTRIBUTOR: {
        "actions": ["*"],
        "notActions": ["Microsoft.Authorization/*/Write", "Microsoft.Authorization/*/Delete"],
    },
    NETWORK_CONTRIBUTOR: {"actions": ["Microsoft.Network/*"]},
}


class Requirement(NamedTuple):
    action: str
    scope: str


@dataclass(frozen=True)
class Grant:
    """A role, assigned at one scope. An empty scope is above every subscription."""

    scope: str
    actions: Collection[str]
    not_actions: Collection[str] = ()

    def has(self, action: str) -> bool:
        return _matches(action, self.actions) and not _matches(action, self.not_actions)


class Rbac:
    """Checks each call against its client's roles.

    A managed identity has the roles that were assigned to it. Every other client has `role`, at `scopes`.
    """

    def __init__(self) -> None:
        self.role = {"*"}
        self.scopes = [""]
        self.refused: list[str] = []  # the action that each refused call lacked
        self.assigned: Callable[[str], Sequence[Grant] | None] = lambda _client: None

    def grants_of(self, client: str) -> Sequence[Grant]:
        assigned = self.assigned(client)
        return [Grant(scope, self.role) for scope in self.scopes] if assigned is None else assigned

    def require(self, client: str, call: Call) -> None:
        """Refuse a call for which the client lacks an action.

        Azure does this before it looks for the resource, so a refusal says nothing of what exists.
        """
        grants, path = self.grants_of(client), call.url.path
        for index, (action, scope) in enumerate(needed := requirements(call)):
            if _allows(grants, action, scope, anywhere_below=bool(FILTERED.fullmatch(scope))):
                continue
            self.refused.append(action)
            who = f"The client '{client}' with object id '{client}'"
            if index == 0:
                problem = f"{who} does not have authorization to perform action '{action}' over scope '{scope}'"
                raise Refusal(403, "AuthorizationFailed", f"{problem} or the scope is invalid.")
            raise Refusal(
                403,
                "LinkedAuthorizationFailed",
                f"{who} has permission to perform action '{needed[0].action}' on scope '{path}'; however, it does not "
                f"have permission to perform action(s) '{action}' on the linked scope(s) '{scope}' (respectively) or "
                "the linked scope(s) are invalid.",
            )

    def permissions(self, client: str, call: Call) -> Answer:
        """Answer a listing of the caller's own permissions at a scope."""
        held = (grant for grant in self.grants_of(client) if is_within(call.url.path, grant.scope))
        listed = [{"actions": sorted(grant.actions), "notActions": sorted(grant.not_actions)} for grant in held]
        start = int(call.url.query.get("$skiptoken", 0))
        end = start + ROLES_ON_A_PAGE
        page: Json = {"value": listed[start:end]}
        if end < len(listed):
            page["nextLink"] = str(call.url.update_query({"$skiptoken": end}))
        return Answer(200, page)

    def shown(self, client: str, call: Call, answer: Answer) -> Answer:
        """Return a listing of mixed types, or across groups, without what the caller may not read."""
        is_filtered = call.url.name == "resources" or (FILTERED.fullmatch(call.url.path) and call.url.name != "skus")
        if not (is_filtered and isinstance(page := answer.body, dict)):
            return answer
        grants = self.grants_of(client)
        readable = [
            resource for resource in page["value"] if _allows(grants, f"{type_of(resource['id'])}/read", resource["id"])
        ]
        return Answer(answer.status, page | {"value": readable}, answer.headers)


def type_of(path: str) -> str:
    """Return the resource type, as actions spell it. Resource Manager's own have no provider in their paths."""
    if re.search("/providers/[^/]+/", path):
        return kind_of(path)
    steps = ("resourceGroups" if step == "resourcegroups" else step for step in path.split("/")[1::2])
    return "/".join(("Microsoft.Resources", *steps))


def operation_of(call: Call) -> str:
    return POLL if _is_open(call) else f"{call.method} {type_of(call.url.path)}"


def requirements(call: Call) -> list[Requirement]:
    """Return the action on the request's own resource, and then those on what its body links to."""
    if _is_open(call):
        return []
    path, kind = call.url.path, type_of(call.url.path)
    action = "Microsoft.Storage/checknameavailability/read" if kind == NAME_CHECK else f"{kind}/{VERBS[call.method]}"
    found = [Requirement(action, path)]
    for link in _linked_ids(call.body or {}):
        if not is_within(link, path):
            found.append(Requirement(f"{type_of(link)}/{LINKING.get(type_of(link).lower(), 'join/action')}", link))
    return found + [Requirement(action, scope) for scope in _at(call.body, "properties", "assignableScopes") or ()]


def scope_of(path: str) -> str:
    """Return the id of what an assignment or a lock is on."""
    return path.rsplit("/", 4)[0]


def require_unlocked(store: Store, path: str) -> None:
    """Refuse to delete a locked resource.

    A lock forbids the deletion of all below its scope, and of all that holds it.
    """
    for scope in (scope_of(lock.id) for lock in store.all(LOCKS)):
        if is_within(path, scope) or is_within(scope, path):
            raise Refusal(409, "ScopeLocked", f"The scope '{path}' cannot be deleted because '{scope}' is locked.")


class Definitions:
    """Holds the role definitions.

    A definition belongs to the tenant, and outlives the scopes in which it can be assigned.
    """

    def __init__(self, store: Store) -> None:
        self._store = store
        self.custom: dict[str, Json] = {}  # the properties of each, by its GUID

    def get(self, path: str) -> Json:
        guid = _name(path)
        built_in = {"permissions": [BUILT_IN[guid]], "assignableScopes": [""]} if guid in BUILT_IN else None
        if (properties := self.custom.get(guid, built_in)) is None:
            raise Refusal(404, "RoleDefinitionDoesNotExist", f"The role definition with ID '{guid}' does not exist.")
        return {
            "id": "/".join([*path.split("/")[:3], "providers", DEFINITIONS, guid]),
            "name": guid,
            "properties": properties,
        }

    def put(self, path: str, properties: Json) -> Json:
        if any(role["roleName"] == properties["roleName"] for guid, role in self.custom.items() if guid != _name(path)):
            raise Refusal(409, "RoleDefinitionWithSameNameExists", "A custom role with the same name already exists.")
        self.custom[_name(path)] = properties
        return self.get(path)

    def delete(self, path: str) -> Json | None:
        if any(
            _name(assignment.properties["roleDefinitionId"]) == _name(path)
            for assignment in self._store.all(ASSIGNMENTS)
        ):
            raise Refusal(409, "RoleDefinitionHasAssignments", "There are existing role assignments referencing role.")
        found = self.get(path) if _name(path) in self.custom else None
        self.custom.pop(_name(path), None)
        return found

    def grants_of(self, principal: str) -> list[Grant]:
        return [
            Grant(scope_of(assignment.id), permission["actions"], permission.get("notActions", ()))
            for assignment in self._store.all(ASSIGNMENTS)
            if assignment.properties["principalId"] == principal
            for permission in self.get(assignment.properties["roleDefinitionId"])["properties"]["permissions"]
        ]

    def check_assignment(self, path: str, properties: Json) -> None:
        scope, role = scope_of(path), self.get(properties["roleDefinitionId"])["properties"]
        if not any(is_within(scope, assignable) for assignable in role["assignableScopes"]):
            raise Refusal(400, "RoleNotAssignableAtScope", f"The role is not available for assignment at {scope}.")
        for other in self._store.all(ASSIGNMENTS):
            twin = all(other.properties[key] == properties[key] for key in ("principalId", "roleDefinitionId"))
            if twin and other.id != path and scope_of(other.id) == scope:
                raise Refusal(409, "RoleAssignmentExists", "The role assignment already exists.")


def _is_open(call: Call) -> bool:
    """Say whether the call needs no action, which is so for most reads of an operation.

    Private DNS keeps its operations in the resource group, where reading one is an action like any other.
    """
    return call.polling and not call.url.parent.name.startswith("privateDns")


def _linked_ids(body: Json) -> Iterator[str]:
    storage = _at(body, "properties", "storageProfile")
    yield from links_in(body)
    yield from _at(body, "identity", "userAssignedIdentities") or ()
    yield from filter(
        None, (_at(storage, "imageReference", "id"), _at(storage, "osDiskImage", "source", "storageAccountId"))
    )


def _at(value: Any, *path: str) -> Any:
    for key in path:
        value = (value or {}).get(key)
    return value


def _allows(grants: Sequence[Grant], action: str, scope: str, *, anywhere_below: bool = False) -> bool:
    subscription = "/".join(scope.split("/")[:3])
    return any(
        (is_within(scope, grant.scope) or (anywhere_below and is_within(grant.scope, subscription)))
        and grant.has(action)
        for grant in grants
    )


def _matches(action: str, patterns: Collection[str]) -> bool:
    return action in patterns or any(fnmatch.fnmatchcase(action.lower(), pattern.lower()) for pattern in patterns)


def _name(path: str) -> str:
    return path.rpartition("/")[2]
