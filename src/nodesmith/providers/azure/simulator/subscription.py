"""A whole subscription, as an installer sees it: groups, searches, tags, and every service that it builds on."""

import re

from aiohttp import web

from nodesmith.api.core import Json
from nodesmith.clock import Clock
from nodesmith.providers.azure.simulator import AzureSimulator
from nodesmith.providers.azure.simulator.blobs import PREFIX, STORAGE, Blobs, key_of
from nodesmith.providers.azure.simulator.compute import Compute
from nodesmith.providers.azure.simulator.infra import (
    CONTAINERS,
    IDENTITIES,
    RECORDS,
    VERSIONS,
    ZONE_LINKS,
    InfraServices,
    is_tracked,
)
from nodesmith.providers.azure.simulator.manager import Answer, Call, ResourceManager
from nodesmith.providers.azure.simulator.network import Network
from nodesmith.providers.azure.simulator.rbac import (
    ASSIGNMENTS,
    DEFINITIONS,
    LOCKS,
    Grant,
    require_unlocked,
    scope_of,
)
from nodesmith.providers.azure.simulator.store import (
    BALANCERS,
    GROUPS,
    PRIVATE_ZONES,
    PUBLIC_IPS,
    SECURITY_GROUPS,
    SUBSCRIPTION,
    VMS,
    Refusal,
    Resource,
    Store,
    entries_in,
    group_id,
    is_within,
    kind_of,
    require_unused,
)

ROOT = f"/subscriptions/{SUBSCRIPTION}"
RESULTS = f"{ROOT}/operationresults/"
ENTRIES = (f"{SECURITY_GROUPS}/securityRules", f"{BALANCERS}/inboundNatRules")  # addressable, and kept in the parent
CONDITION = re.compile(r"(tagName|tagValue|resourceType|name|principalId) eq '((?:[^']|'')*)'(?: and |$)")
ABSENCE = {ASSIGNMENTS: "RoleAssignmentNotFound", CONTAINERS: "ContainerNotFound"}
REGISTRATION_SECONDS = 2
API_VERSIONS = ["2025-01-01-preview", "2024-03-02", "2021-08-01"]


class SubscriptionManager(ResourceManager):
    """Resource Manager, with the further calls that installing and destroying make."""

    def __init__(self, store: Store, compute: Compute, network: Network, infra: InfraServices) -> None:
        super().__init__(store, compute, network)
        self._infra = infra
        self.unindexed: set[str] = set()  # ids that their own service shows, and Resource Manager's listings not yet

    def answer(self, call: Call) -> Answer:
        path, kind = call.url.path, kind_of(call.url.path)
        if not is_within(path, ROOT) or "api-version" not in call.url.query or call.polling:
            return super().answer(call)
        if (group := re.match(rf"{ROOT}/resourceGroups/([^/]+)", path)) and (call.method, path) != ("PUT", group[0]):
            if (found := self._store.get(group[0])) is None:
                raise Refusal(404, "ResourceGroupNotFound", f"Resource group '{group[1]}' could not be found.")
            if found.state == "Deleting" and call.method == "PUT":
                raise Refusal(409, "ResourceGroupBeingDeleted", f"The resource group '{group[1]}' is deprovisioning.")
        if kind == DEFINITIONS:
            return self._definition(call)
        return self._read(call, kind) if call.method == "GET" else self._change(call, kind)

    def _definition(self, call: Call) -> Answer:
        definitions, path = self._infra.definitions, call.url.path
        if call.method == "PUT":
            return Answer(201, definitions.put(path, (call.body or {})["properties"]))
        found = definitions.delete(path) if call.method == "DELETE" else definitions.get(path)
        return Answer(200 if found else 204, found)

    def _change(self, call: Call, kind: str) -> Answer:
        path = call.url.path
        if call.method == "DELETE":
            require_unlocked(self._store, path)
        if call.method == "POST" and call.url.name == "register":
            return self._register(call.url.parent.name)
        if call.method == "POST" and kind.startswith("Microsoft.Storage"):
            return self._ask_storage(call)
        if call.method == "PATCH" and kind == VMS:
            return self._update_vm(self._existing(path), call.body or {})
        if kind in ENTRIES:
            return self._change_entry(call)
        if call.method == "PUT" and kind == VMS:
            self._check_vm(call.body or {})
        if call.method == "DELETE" and kind == PUBLIC_IPS and not self._has_nic(path):
            require_unused(self._store, path, path)
        if kind in self._deleters or call.method not in ("PUT", "DELETE"):
            return super().answer(call)
        return self._replace(call) if call.method == "PUT" else self._remove(call)

    def _register(self, provider: str) -> Answer:
        store = self._store
        if store.registration(provider) == "NotRegistered":
            store.registered_from[provider] = store.clock.monotonic() + REGISTRATION_SECONDS
        return Answer(200, {"namespace": provider, "registrationState": store.registration(provider)})

    def _read(self, call: Call, kind: str) -> Answer:
        path, last = call.url.path, call.url.name
        if last in ("resources", "resourcegroups", "roleAssignments", "locks", "ALL", "virtualNetworkLinks"):
            return self._page(call, self._listing(call))
        if path == f"{ROOT}/providers/{last}":
            types = sorted(
                {resource.kind.partition("/")[2] for resource in self._store.all() if is_within(resource.kind, last)}
            )
            described = [{"resourceType": name, "apiVersions": API_VERSIONS} for name in types]
            return Answer(
                200,
                {"namespace": last, "registrationState": self._store.registration(last), "resourceTypes": described},
            )
        if kind in ENTRIES:
            entries = entries_in(self._existing(call.url.parent.parent.path).body)
            if entry := next((candidate for _, candidate in entries if candidate["id"].lower() == path.lower()), None):
                return Answer(200, entry)
            raise Refusal(404, "NotFound", f"Resource {path} not found.")
        if kind in (GROUPS, *ABSENCE):
            return Answer(200, self._existing(path).body)
        return super().answer(call)

    def _listing(self, call: Call) -> dict[str, Json]:
        scope, last, text = call.url.parent.path, call.url.name, call.url.query.get("$filter", "")
        text = re.sub(r"assignedTo\((.+)\)", r"principalId eq \1", text)  # there are no groups of principals
        if CONDITION.sub("", text):
            raise Refusal(400, "InvalidFilterInQueryString", f"Invalid $filter '{text}' specified in the query string.")
        wanted = {key: value.replace("''", "'").lower() for key, value in CONDITION.findall(text)}
        kinds = {"resourcegroups": (GROUPS,), "roleAssignments": (ASSIGNMENTS,), "locks": (LOCKS,), "ALL": RECORDS}
        found = [
            resource
            for resource in self._store.all()
            if (resource.kind in kinds[last] if last in kinds else is_tracked(resource))
            and _is_listed_at(resource, scope)
            and self._store.visible(resource)
            and resource.id not in self.unindexed
            and _meets(resource, wanted)
        ]
        return {
            resource.id.lower(): _summary(resource, call) if last == "resources" else resource.body
            for resource in found
        }

    def _existing(self, path: str) -> Resource:
        if (found := self._store.get(path)) is None or not self._store.visible(found):
            code = ABSENCE.get(
                kind_of(path), "ResourceGroupNotFound" if kind_of(path) == GROUPS else "ResourceNotFound"
            )
            raise Refusal(404, code, f"The resource '{path}' was not found.")
        return found

    def _replace(self, call: Call) -> Answer:
        old, etag = self._store.get(call.url.path), call.headers.get("If-Match")
        if (old and call.headers.get("If-None-Match") == "*") or (etag and (not old or etag != old.body.get("etag"))):
            raise Refusal(412, "PreconditionFailed", "Precondition failed.")
        _require_idle(old)
        resource = self._infra.put(call.url.path, call.body or {})
        if resource.kind == STORAGE and not old:
            return Answer(202, None, self._tracking(call, resource))
        if resource.kind in (PRIVATE_ZONES, ZONE_LINKS):
            return Answer(202, {}, self._tracking(call, resource))
        if resource.kind == IDENTITIES and not old:
            return Answer(201, resource.body, {"Location": resource.id})  # itself, and no operation
        return Answer(200 if old else 201, resource.body, self._tracking(call, resource))

    def _remove(self, call: Call) -> Answer:
        if (found := self._store.get(call.url.path)) is None:
            return Answer(204)
        self._infra.delete(found)
        if found.state != "Deleting":
            return Answer(200)
        if found.kind != GROUPS:
            return Answer(202, None, self._tracking(call, found))
        result = call.url.with_path(f"{RESULTS}{found.operation['name']}", keep_query=True)
        return Answer(202, None, {"Location": str(result)})

    def _change_entry(self, call: Call) -> Answer:
        parent, collection, name = self._existing(call.url.parent.parent.path), call.url.parent.name, call.url.name
        _require_idle(parent)
        entries = [entry for entry in parent.properties.get(collection, ()) if entry["name"] != name]
        if call.method == "PUT":
            entries.append({**(call.body or {}), "name": name})
        self._infra.put(parent.id, parent.body | {"properties": parent.properties | {collection: entries}})
        if call.method == "PUT":
            return Answer(201, parent.properties[collection][-1], self._tracking(call, parent))
        return Answer(202, None, self._tracking(call, parent))

    def _update_vm(self, vm: Resource, patch: Json) -> Answer:
        """Apply a PATCH to a VM. Identities are merged, and a list of disks is replaced."""
        _require_idle(vm)
        if identity := patch.get("identity"):
            self._check_identities(patch)
            held = vm.body.get("identity", {}).get("userAssignedIdentities", {})
            vm.body["identity"] = identity | {"userAssignedIdentities": held | identity["userAssignedIdentities"]}
        vm.properties["storageProfile"] |= patch.get("properties", {}).get("storageProfile", {})
        return Answer(200, vm.body)

    def _ask_storage(self, call: Call) -> Answer:
        if call.url.name == "checkNameAvailability":
            return Answer(200, {"nameAvailable": not self._infra.is_taken((call.body or {})["name"])})
        return Answer(200, {"keys": [{"keyName": "key1", "value": key_of(self._existing(call.url.parent.path))}]})

    def _has_nic(self, address: str) -> bool:
        return bool((found := self._store.get(address)) and found.properties.get("ipConfiguration"))

    def _check_identities(self, request: Json) -> None:
        for identity in request.get("identity", {}).get("userAssignedIdentities", ()):
            if self._store.get(identity) is None:
                raise Refusal(400, "FailedIdentityOperation", f"The identity '{identity}' was not found.")

    def _check_vm(self, request: Json) -> None:
        self._check_identities(request)
        image = request["properties"]["storageProfile"]["imageReference"].get("id", "")
        ready = (version.id for version in self._store.all(VERSIONS) if version.state == "Succeeded")
        if "/galleries/" in image and not any(is_within(version, image) for version in ready):
            raise Refusal(404, "GalleryImageNotFound", f"The gallery image {image} is not available.")


class SubscriptionSimulator(AzureSimulator):
    """The simulator with all that an installer needs, including blob storage and role assignments."""

    def __init__(self, clock: Clock) -> None:
        super().__init__(clock)
        self.blobs = Blobs(self.store)
        self.infra = InfraServices(self.store, self.network, self.blobs)
        self.manager = SubscriptionManager(self.store, self.compute, self.network, self.infra)
        self.local_vm = ""  # a pattern: the metadata service is that of the first VM whose name it matches
        self.identity.local_clients = self._local_clients
        self.rbac.assigned = self._assigned

    def _assigned(self, client: str) -> list[Grant] | None:
        found = next(
            (identity for identity in self.store.all(IDENTITIES) if identity.properties["clientId"] == client), None
        )
        return self.infra.definitions.grants_of(found.properties["principalId"]) if found else None

    def _local_clients(self) -> list[str]:
        local = next((vm.body for vm in self.store.all(VMS) if re.fullmatch(self.local_vm, vm.name)), {})
        identities = map(self.store.get, local.get("identity", {}).get("userAssignedIdentities", ()))
        return [identity.properties["clientId"] for identity in identities if identity]

    def add_group(self, name: str, region: str, tags: Json | None = None) -> Resource:
        return self.store.get(group_id(name)) or self.infra.put(
            group_id(name), {"location": region, "tags": tags or {}}
        )

    async def handle(self, request: web.BaseRequest) -> web.StreamResponse:
        self.infra.url = self.url
        if not request.path.startswith(PREFIX):
            return await super().handle(request)
        content, action, changing = await request.content.read(), f"{request.method} blobs", request.method == "PUT"
        self.traffic.note(action, changing=changing)
        self.store.settle()
        try:
            if self.faults.outage or self.faults.throttles(changing=changing):
                raise Refusal(503, "ServerBusy", "The server is busy.")
            response = self.blobs.answer(request, content)
        except Refusal as refusal:
            return web.Response(status=refusal.status, headers={"x-ms-error-code": refusal.code})
        if changing:
            await self.traffic.changed(action)
        return response


def _require_idle(resource: Resource | None) -> None:
    if resource and resource.operation.get("status") == "InProgress":
        raise Refusal(409, "AnotherOperationInProgress", f"Another operation on {resource.id} is in progress.")


def _is_listed_at(resource: Resource, scope: str) -> bool:
    """Say whether a listing at a scope shows the resource. Assignments and locks above the scope are shown too."""
    if resource.kind in (ASSIGNMENTS, LOCKS):
        own, asked = scope_of(resource.id), scope.removesuffix("/providers/Microsoft.Authorization")
        return is_within(own, asked) or is_within(asked, own)
    return is_within(resource.id, scope) and resource.id.lower() != scope.lower()


def _meets(resource: Resource, wanted: dict[str, str]) -> bool:
    tags = {key.lower(): value.lower() for key, value in resource.body.get("tags", {}).items()}
    name = wanted.get("tagName", "")
    facts = {
        "tagName": name if name in tags else None,
        "tagValue": tags.get(name),
        "resourceType": resource.kind.lower(),
        "name": resource.name.lower(),
        "principalId": resource.body.get("properties", {}).get("principalId"),
    }
    return all(facts[key] == value for key, value in wanted.items())


def _summary(resource: Resource, call: Call) -> Json:
    """Return a resource as a search shows it. A search by tag leaves the tags out."""
    keys = ["id", "name", "type", "location", "managedBy"]
    if "tagName" not in call.url.query.get("$filter", ""):
        keys.append("tags")
    state = {"provisioningState": resource.state or "Succeeded"} if "$expand" in call.url.query else {}
    return {key: resource.body[key] for key in keys if key in resource.body} | state
