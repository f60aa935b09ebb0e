"""The resources that an installer makes around the VMs."""

import copy
import math
import re
import uuid

from yarl import URL

from nodesmith.api.core import Json
from nodesmith.providers.azure.simulator.blobs import PREFIX, STORAGE, Blobs
from nodesmith.providers.azure.simulator.network import Network
from nodesmith.providers.azure.simulator.rbac import ASSIGNMENTS, LOCKS, Definitions, scope_of
from nodesmith.providers.azure.simulator.sizes import REGIONS
from nodesmith.providers.azure.simulator.store import (
    BALANCERS,
    GROUPS,
    NETWORKS,
    PRIVATE_ZONES,
    PUBLIC_ZONES,
    SUBNETS,
    Refusal,
    Resource,
    Store,
    entries_in,
    ids_in,
    is_within,
    kind_of,
    require_links,
    require_unused,
)

ZONE_LINKS = f"{PRIVATE_ZONES}/virtualNetworkLinks"
IDENTITIES = "Microsoft.ManagedIdentity/userAssignedIdentities"
GALLERIES = "Microsoft.Compute/galleries"
VERSIONS = f"{GALLERIES}/images/versions"
RECORDS = tuple(f"{zone}/{kind}" for zone in (PUBLIC_ZONES, PRIVATE_ZONES) for kind in ("A", "AAAA", "CNAME"))
CONTAINERS = f"{STORAGE}/blobServices/containers"
UNLOCATED = (*RECORDS, CONTAINERS, ASSIGNMENTS, LOCKS)
ACCEPTED_UNSEEN = (PRIVATE_ZONES, ZONE_LINKS, STORAGE)
INSTANT = (*UNLOCATED, GROUPS, IDENTITIES, PUBLIC_ZONES)


class InfraServices:
    """Creates and deletes groups, networks, balancers, zones, identities, galleries and storage accounts.

    A PUT replaces a whole resource, and references are enforced.
    """

    def __init__(self, store: Store, network: Network, blobs: Blobs) -> None:
        self._store = store
        self._network = network
        self._blobs = blobs
        self.seconds = 0.5  # for each operation
        self.url = ""
        self.definitions = Definitions(store)
        self.foreign_accounts: set[str] = set()  # storage accounts of other subscriptions
        self.foreign_links: set[tuple[str, str]] = set()  # their private zones' names, and the networks linked to them

    def is_taken(self, account: str) -> bool:
        return account in self.foreign_accounts or any(stored.name == account for stored in self._store.all(STORAGE))

    def put(self, path: str, request: Json) -> Resource:
        store, kind, old = self._store, kind_of(path), self._store.get(path)
        body = copy.deepcopy(request) | {"id": path, "name": path.rpartition("/")[2]}
        for collection, entry in entries_in(body):
            entry["id"] = f"{path}/{collection}/{entry['name']}"
        self._check(kind, body, old)
        dropped = ids_in(old.body) - ids_in(body) if old else set()
        for entry_id in dropped:
            require_unused(store, entry_id, path)
        self._complete(kind, body, old)
        resource = store.add(kind, path, body, lagging=True)
        if kind == NETWORKS:
            for subnet in filter(None, map(store.get, dropped)):
                store.remove(subnet)
            for entry in resource.properties.get("subnets", ()):
                store.add(SUBNETS, entry["id"], {"properties": entry["properties"]})
        if kind in ACCEPTED_UNSEEN and not old:
            self._begin_unseen(resource)
        elif kind not in INSTANT:
            store.begin(resource, "Updating" if kind.startswith("Microsoft.Network") else "Creating", self.seconds)
        return resource

    def _begin_unseen(self, resource: Resource) -> None:
        """Begin a creation that the service validates only after accepting it.

        There is no resource until the validation passes, and none if it fails.
        """
        visible_from, resource.visible_from = resource.visible_from, math.inf

        def finish() -> None:
            if resource.kind == ZONE_LINKS:
                self._check_link(resource)
            resource.visible_from = visible_from

        self._store.begin(resource, "Creating", self.seconds, finish, lambda _: self._store.remove(resource))

    def _check_link(self, link: Resource) -> None:
        def pair(zone_link: Resource) -> tuple[str, str]:
            return zone_link.id.split("/")[-3].lower(), zone_link.properties["virtualNetwork"]["id"].lower()

        others = {pair(other) for other in self._store.all(ZONE_LINKS) if other is not link}
        if pair(link) in self.foreign_links | others:
            problem = "A virtual network cannot be linked to multiple zones with overlapping namespaces."
            raise Refusal(400, "BadRequest", problem)

    def delete(self, resource: Resource) -> None:
        """Delete a resource and all below it.

        A role assignment goes with its scope, and stays when its principal goes.
        """
        store, is_group = self._store, resource.kind == GROUPS

        def finish() -> None:
            require_unused(store, resource.id, resource.id)
            for stored in store.all():
                if is_within(stored.id, resource.id):
                    store.remove(stored)
            if is_group:
                store.groups.discard(resource.name.lower())

        if not is_group:
            require_unused(store, resource.id, resource.id)
            if any(
                is_within(stored.id, resource.id) and stored is not resource and is_tracked(stored)
                for stored in store.all()
            ):
                raise Refusal(409, "CannotDeleteResource", "Cannot delete resource while nested resources exist.")
        if resource.kind in (*INSTANT, STORAGE) and not is_group:
            finish()
        else:
            store.begin(resource, "Deleting", self.seconds, finish)

    def _check(self, kind: str, body: Json, old: Resource | None) -> None:
        store, path, properties = self._store, body["id"], body.get("properties", {})
        places = {"global"} if kind.startswith((PUBLIC_ZONES, PRIVATE_ZONES)) else REGIONS
        if kind not in UNLOCATED and body.get("location") not in places:
            raise Refusal(400, "LocationNotAvailableForResourceType", f"The location is not available for '{kind}'.")
        if kind.count("/") > 1 or kind == ASSIGNMENTS:
            parent = path.rsplit("/", 4 if kind in (CONTAINERS, ASSIGNMENTS) else 2)[0]
            if (found := store.get(parent)) is None or found.state not in ("", "Succeeded"):
                raise Refusal(404, "ParentResourceNotFound", f"Parent resource '{parent}' not found.")
        require_links(store, body)
        name = body["name"]
        if kind == STORAGE and not re.fullmatch("[a-z0-9]{3,24}", name):
            raise Refusal(400, "AccountNameInvalid", f"{name} is not a valid storage account name.")
        if kind == STORAGE and not old and self.is_taken(name):
            raise Refusal(409, "StorageAccountAlreadyTaken", f"The storage account named {name} is already taken.")
        if kind == GALLERIES and not re.fullmatch(r"[^\W_][\w.]*", name):
            raise Refusal(400, "InvalidParameter", f"The entity name '{name}' is invalid.")
        if kind == VERSIONS:
            source = properties["storageProfile"]["osDiskImage"]["source"]["uri"]
            if not self._blobs.is_whole(URL(source).path):
                raise Refusal(400, "InvalidParameter", f"The source blob {source} is not accessible.")
        if kind == ASSIGNMENTS:
            self.definitions.check_assignment(path, properties)

    def _complete(self, kind: str, body: Json, old: Resource | None) -> None:
        properties = body.setdefault("properties", {})
        if kind.startswith("Microsoft.Network"):
            body["etag"] = f'W/"{uuid.uuid4()}"'
        if kind == IDENTITIES:
            properties |= old.properties if old else {key: str(uuid.uuid4()) for key in ("principalId", "clientId")}
        if kind == ASSIGNMENTS:
            properties["scope"] = scope_of(body["id"])
        if kind == STORAGE:
            properties["primaryEndpoints"] = {"blob": f"{self.url}{PREFIX}{body['name']}/"}
        if kind == BALANCERS:
            for frontend in (entry["properties"] for entry in properties["frontendIPConfigurations"]):
                if "subnet" in frontend:
                    frontend.setdefault("privateIPAddress", self._network.private_address())


def is_tracked(resource: Resource) -> bool:
    """Say whether Resource Manager's own listings show the resource."""
    return "location" in resource.body and resource.kind != GROUPS
