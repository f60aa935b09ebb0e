"""Networks, firewalls, routers and load balancers, and the membership of target pools and instance groups."""

import base64
import ipaddress
import secrets
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from nodesmith.api.core import Json
from nodesmith.providers.gcp.simulator.instances import NAME
from nodesmith.providers.gcp.simulator.state import State
from nodesmith.providers.gcp.simulator.wire import (
    Refusal,
    Request,
    already_exists,
    invalid,
    link,
    name_of,
    not_ready,
    own_path,
    page,
    path_of,
    project_of,
    scope_of,
)

GLOBAL, REGIONAL, ZONAL = "global", "regions/*", "zones/*"
REFERENCES = ("network", "subnetwork", "backendService", "service", "target", "group", "healthChecks")
HOLDERS = ("backends", "networkInterfaces")  # lists whose entries have references
RESERVED_RANGE = ipaddress.IPv4Network("127.128.0.0/11")


MEMBERSHIP_SECONDS = 0.5


class Kind(NamedTuple):
    api: str  # as Google's reference names it
    scope: str
    collection: str
    required: str = ""


KINDS = (
    Kind("networks", GLOBAL, "networks"),
    Kind("subnetworks", REGIONAL, "subnetworks", "network ipCidrRange"),
    Kind("routers", REGIONAL, "routers", "network"),
    Kind("firewalls", GLOBAL, "firewalls", "network allowed"),
    Kind("addresses", REGIONAL, "addresses"),
    Kind("globalAddresses", GLOBAL, "addresses"),
    Kind("healthChecks", GLOBAL, "healthChecks", "type"),
    Kind("regionHealthChecks", REGIONAL, "healthChecks", "type"),
    Kind("httpHealthChecks", GLOBAL, "httpHealthChecks"),
    Kind("instanceGroups", ZONAL, "instanceGroups"),
    Kind("backendServices", GLOBAL, "backendServices", "healthChecks"),
    Kind("regionBackendServices", REGIONAL, "backendServices", "healthChecks"),
    Kind("targetPools", REGIONAL, "targetPools"),
    Kind("targetTcpProxies", GLOBAL, "targetTcpProxies", "service"),
    Kind("forwardingRules", REGIONAL, "forwardingRules"),
    Kind("globalForwardingRules", GLOBAL, "forwardingRules", "target portRange"),
)
COLLECTIONS = tuple(dict.fromkeys(kind.collection for kind in KINDS))


class Networking:
    """Creates and deletes networks, firewalls, routers and the pieces of load balancers.

    A resource can be created only once all that it refers to is ready, and keeps those from being deleted.
    """

    def __init__(self, state: State) -> None:
        self.seconds = 0.5  # how long an operation takes
        self.unreachable: set[str] = set()  # such as zones/us-central1-a; aggregated listings leave them out
        self._state = state
        self._busy: set[str] = set()
        self._addresses = map(str, RESERVED_RANGE.hosts())

    def create(self, collection: str, body: Json) -> Json:
        """Add a resource that is ready at once, with no operation."""
        if not NAME.fullmatch(name := body.get("name", "")):
            raise invalid("resource.name", name, f"Must be a match of regex '{NAME.pattern}'")
        if self._state.find(path := f"{collection}/{name}"):
            raise already_exists(path)
        fields = self._linked(body, project_of(path))
        match name_of(collection):
            case "subnetworks":
                self._check_range(fields)
            case "addresses":
                if (fields.get("addressType") == "INTERNAL") != ("subnetwork" in fields):
                    raise invalid("resource.subnetwork", "", "It is for internal addresses, which need one.")
                fields |= {"address": next(self._addresses), "status": "RESERVED"}
            case "backendServices":
                _check_backends(self._state, fields)
                fields["fingerprint"] = "AAAAAAAAAAA="
            case "instanceGroups":
                fields["fingerprint"] = _fingerprint()
            case "forwardingRules" if "/" in fields.get("IPAddress", ""):
                fields["IPAddress"] = self._ready(path_of(fields["IPAddress"], project_of(path)))["address"]
        return self._state.add(path, **fields)

    def insert(self, kind: Kind, request: Request) -> Json:
        """Begin creating a resource. It shows at once, but cannot be used until its operation ends."""
        for field in kind.required.split():
            if not request.body.get(field):
                raise Refusal(400, "required", f"Required field 'resource.{field}' not specified")
        path = own_path(self.create(request.path, request.body))
        self._occupy(path)
        return self._state.operate(request, "insert", path, self.seconds, lambda: None, lambda: self._remove(path))

    def delete(self, request: Request) -> Json:
        resource = self._ready(path := request.path)
        for kind in (*COLLECTIONS, "instances"):
            for user in self._state.every(kind):
                by_address = user.get("IPAddress", "") == resource.get("address")
                if by_address or resource["selfLink"] in _references(user):
                    message = f"The resource '{path}' is already being used by '{own_path(user)}'"
                    raise Refusal(400, "resourceInUseByAnotherResource", message)
        self._occupy(path)
        return self._state.operate(request, "delete", path, self.seconds, lambda: self._remove(path))

    def aggregated(self, request: Request) -> Json:
        kind, project = name_of(request.path), project_of(request.path)
        mine = (resource for resource in self._state.every(kind) if project_of(own_path(resource)) == project)
        listed, scopes = page(mine, request.query, "selfLink"), dict[str, Json]()
        for resource in listed.get("items", ()):
            scope = scope_of(own_path(resource)).removeprefix(f"{project}/")
            if scope not in self.unreachable:
                scopes.setdefault(scope, {kind: []})[kind].append(resource)
        if self.unreachable:
            listed["unreachables"] = sorted(self.unreachable)
        return listed | {"items": scopes or {"global": {"warning": {"code": "NO_RESULTS_ON_PAGE"}}}}

    def _remove(self, path: str) -> None:
        for member in self._state.within(f"{path}/members"):
            self._state.remove(own_path(member))
        self._state.remove(path)

    def _occupy(self, path: str) -> None:
        self._busy.add(path)
        self._state.later(self.seconds, lambda: self._busy.discard(path))

    def _ready(self, path: str) -> Json:
        if path in self._busy:
            raise not_ready(path)
        return self._state.require(path)

    def _linked(self, body: Json, project: str) -> Json:
        def resolved(field: str, value: Any) -> object:
            if isinstance(value, list) and field in (*REFERENCES, *HOLDERS):
                return [resolved(field, item) for item in value]
            if field in HOLDERS:
                return self._linked(value, project)
            return self._ready(path_of(value, project))["selfLink"] if field in REFERENCES else value

        return {field: resolved(field, value) for field, value in body.items()}

    def _check_range(self, subnet: Json) -> None:
        wanted = ipaddress.IPv4Network(subnet["ipCidrRange"])
        for other in self._state.every("subnetworks"):
            if other["network"] == subnet["network"] and wanted.overlaps(ipaddress.IPv4Network(other["ipCidrRange"])):
                raise invalid("resource.ipCidrRange", wanted, f"It conflicts with the subnetwork '{other['name']}'.")


class Balancers:
    """Changes the members of target pools, unmanaged instance groups and backend services."""

    def __init__(self, state: State) -> None:
        self._state = state
        self._busy: set[str] = set()

    def add_backend_service(self, path: str) -> Json:
        return self._state.add(path, loadBalancingScheme="INTERNAL", protocol="TCP", fingerprint=_fingerprint())

    def add_to_pool(self, request: Request) -> Json:
        pool = self._state.require(request.parent)
        links = [self._state.require(path)["selfLink"] for path in _named_instances(request)]

        def finish() -> None:
            pool["instances"] = list(dict.fromkeys([*pool.get("instances", ()), *links]))

        return self._change(request, "AddInstance", request.parent, finish)

    def remove_from_pool(self, request: Request) -> Json:
        pool, links = self._state.require(request.parent), [link(path) for path in _named_instances(request)]
        for stranger in set(links).difference(pool.get("instances", ())):
            raise invalid("resource.instance", stranger, "Instance is not currently attached to this target pool.")

        def finish() -> None:
            pool["instances"] = [member for member in pool["instances"] if member not in links]

        return self._change(request, "RemoveInstance", request.parent, finish)

    def insert_group(self, request: Request) -> Json:
        if self._state.find(path := f"{request.path}/{request.body['name']}"):
            raise already_exists(path)
        fields = request.body | {"fingerprint": _fingerprint()}
        return self._change(request, "insert", path, lambda: self._state.add(path, **fields))

    def set_named_ports(self, request: Request) -> Json:
        group = self._state.require(request.parent)
        if request.body.get("fingerprint") not in (None, group.get("fingerprint", "")):
            raise Refusal(412, "conditionNotMet", "Invalid fingerprint.")
        changed = {"namedPorts": request.body.get("namedPorts", []), "fingerprint": _fingerprint()}
        return self._change(request, "setNamedPorts", request.parent, lambda: group.update(changed))

    def list_members(self, request: Request) -> Json:
        self._state.require(request.parent)
        instances = [self._state.require(member["path"]) for member in self._state.within(f"{request.parent}/members")]
        shown = [
            instance
            for instance in instances
            if request.body.get("instanceState", "ALL") in ("ALL", instance["status"])
        ]
        members = [{"instance": instance["selfLink"], "status": instance["status"]} for instance in shown]
        return page(members, request.query, "instance")

    def add_to_group(self, request: Request) -> Json:
        self._state.require(group := request.parent)
        paths = _named_instances(request)
        for path in paths:
            self._state.require(path)
            if self._state.find(f"{group}/members/{name_of(path)}"):
                raise Refusal(400, "memberAlreadyExists", f"Resource '{path}' is already a member of '{group}'.")

        def finish() -> None:
            for path in filter(self._state.find, paths):
                self._state.add(f"{group}/members/{name_of(path)}", path=path)

        return self._change(request, "addInstances", group, finish)

    def remove_from_group(self, request: Request) -> Json:
        self._state.require(group := request.parent)
        members = {f"{group}/members/{name_of(path)}": path for path in _named_instances(request)}
        for member, path in members.items():
            if self._state.find(member) is None:
                raise Refusal(400, "memberNotFound", f"Resource '{path}' is not a member of '{group}'.")

        def finish() -> None:
            for member in members:
                self._state.remove(member)

        return self._change(request, "removeInstances", group, finish)

    def patch_service(self, request: Request) -> Json:
        service = self._state.require(request.path)
        if request.body.get("fingerprint") != service["fingerprint"]:
            raise Refusal(412, "conditionNotMet", "Invalid fingerprint.")
        for backend in request.body.get("backends", ()):
            self._state.require(path_of(backend["group"], project_of(request.path)))
        changed = request.body | {"fingerprint": _fingerprint()}
        if service.get("loadBalancingScheme") == "EXTERNAL":
            _check_backends(self._state, service | changed)
        return self._change(request, "patch", request.path, lambda: service.update(changed))

    def _change(self, request: Request, kind: str, target: str, finish: Callable[[], object]) -> Json:
        """Begin an operation on a resource, which takes only one change at a time."""
        if target in self._busy:
            raise not_ready(target)
        self._busy.add(target)
        self._state.later(MEMBERSHIP_SECONDS, lambda: self._busy.discard(target))
        return self._state.operate(request, kind, target, MEMBERSHIP_SECONDS, finish)


def _check_backends(state: State, service: Json) -> None:
    passthrough = service.get("loadBalancingScheme") == "INTERNAL"
    for backend in service.get("backends", ()):
        if backend.get("balancingMode") != "CONNECTION" or passthrough == ("maxConnections" in backend):
            why = "CONNECTION takes a capacity behind a proxy, and none behind a passthrough balancer."
            raise invalid("resource.backends", name_of(backend["group"]), why)
        group = state.require(path_of(backend["group"], ""))
        if not passthrough and service.get("portName") not in (p["name"] for p in group.get("namedPorts", ())):
            raise invalid("resource.portName", service.get("portName"), f"{group['name']} has no such port.")


def _references(resource: Json) -> Iterator[str]:
    for field in resource.keys() & REFERENCES:
        yield from resource[field] if isinstance(resource[field], list) else [resource[field]]
    for field in resource.keys() & HOLDERS:
        for entry in resource[field]:
            yield from _references(entry)


def _named_instances(request: Request) -> list[str]:
    return [path_of(entry["instance"], project_of(request.path)) for entry in request.body["instances"]]


def _fingerprint() -> str:
    return base64.urlsafe_b64encode(secrets.token_bytes(8)).decode()
