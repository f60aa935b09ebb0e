"""Microsoft.Authorization: role definitions, their assignments, and locks."""

from nodesmith.api.core import Json
from nodesmith.providers.azure.simulator.links import is_within
from nodesmith.providers.azure.simulator.rbac import Grant
from nodesmith.providers.azure.simulator.store import Refusal, Store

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


def scope_of(path: str) -> str:
    """Return the id of what an assignment or a lock is on."""
    return path.rsplit("/", 4)[0]


def require_unlocked(store: Store, path: str) -> None:
    """A lock forbids the deletion of all below its scope, and of all that holds it."""
    for scope in (scope_of(lock.id) for lock in store.all(LOCKS)):
        if is_within(path, scope) or is_within(scope, path):
            raise Refusal(409, "ScopeLocked", f"The scope '{path}' cannot be deleted because '{scope}' is locked.")


class Definitions:
    """A definition belongs to the tenant, and outlives the scopes in which it can be assigned."""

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
        if any(each["roleName"] == properties["roleName"] for guid, each in self.custom.items() if guid != _name(path)):
            raise Refusal(409, "RoleDefinitionWithSameNameExists", "A custom role with the same name already exists.")
        self.custom[_name(path)] = properties
        return self.get(path)

    def delete(self, path: str) -> Json | None:
        if any(_name(each.properties["roleDefinitionId"]) == _name(path) for each in self._store.all(ASSIGNMENTS)):
            raise Refusal(409, "RoleDefinitionHasAssignments", "There are existing role assignments referencing role.")
        found = self.get(path) if _name(path) in self.custom else None
        self.custom.pop(_name(path), None)
        return found

    def grants_of(self, principal: str) -> list[Grant]:
        return [
            Grant(scope_of(each.id), permission["actions"], permission.get("notActions", ()))
            for each in self._store.all(ASSIGNMENTS)
            if each.properties["principalId"] == principal
            for permission in self.get(each.properties["roleDefinitionId"])["properties"]["permissions"]
        ]

    def check_assignment(self, path: str, properties: Json) -> None:
        scope, role = scope_of(path), self.get(properties["roleDefinitionId"])["properties"]
        if not any(is_within(scope, each) for each in role["assignableScopes"]):
            raise Refusal(400, "RoleNotAssignableAtScope", f"The role is not available for assignment at {scope}.")
        for other in self._store.all(ASSIGNMENTS):
            twin = all(other.properties[key] == properties[key] for key in ("principalId", "roleDefinitionId"))
            if twin and other.id != path and scope_of(other.id) == scope:
                raise Refusal(409, "RoleAssignmentExists", "The role assignment already exists.")


def _name(path: str) -> str:
    return path.rpartition("/")[2]
