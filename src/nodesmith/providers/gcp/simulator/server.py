"""The simulator's one HTTP handler: routes, logins and faults."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from urllib.parse import parse_qsl

import msgspec
from aiohttp import web

from nodesmith.api.core import Json
from nodesmith.clock import Clock
from nodesmith.providers.gcp.simulator.access import ACT_AS, Demand, account_denial, demands, denial
from nodesmith.providers.gcp.simulator.catalogue import Catalogue
from nodesmith.providers.gcp.simulator.identity import Identities
from nodesmith.providers.gcp.simulator.instances import Instances, Quotas
from nodesmith.providers.gcp.simulator.networking import Balancers
from nodesmith.providers.gcp.simulator.state import State
from nodesmith.providers.gcp.simulator.wire import (
    Refusal,
    Request,
    invalid,
    link,
    masked,
    name_of,
    not_found,
    parse_mask,
    project_of,
    scope_of,
)
from nodesmith.sandbox.faults import Faults, Traffic
from nodesmith.sandbox.serving import drop_reply

TOKEN_PATH, EXCHANGE_PATH = "/token", "/v1/token"
IMPERSONATION_PATH = re.compile(r"/v1/projects/-/serviceAccounts/[^/]+:generateAccessToken")
METADATA_TOKEN_PATH = re.compile(r"/computeMetadata/v1/instance/service-accounts/([^/]+)/token")
COMPUTE_ROOT = "/compute/v1/"
ZONE, REGION = f"{COMPUTE_ROOT}projects/*/zones/*", f"{COMPUTE_ROOT}projects/*/regions/*"
READS = ("get", "list", "aggregatedList", "test")  # how the names of reading methods begin
MOST_TESTED = 100
POLICY_HOLDERS = {
    "projects": "/v3/projects/*",
    "tagValues": "/v3/tagValues/*",
    "serviceAccounts": "/v1/projects/*/serviceAccounts/*",
}


@dataclass(frozen=True)
class Route:
    action: str  # as Google's reference names it
    method: str
    path: str  # with * for each name
    answer: Callable[[Request], Json]

    @property
    def changing(self) -> bool:
        return not self.action.partition(".")[2].startswith(READS)

    def serves(self, request: web.BaseRequest) -> bool:
        return request.method == self.method and bool(re.fullmatch(self.path.replace("*", "[^/]+"), request.path))


class Simulator:
    """Answers the calls that Machines make to Google, over HTTP.

    It starts empty: give it zones, networks and images through `state` and `catalogue`.
    """

    def __init__(self, clock: Clock) -> None:
        self.faults, self.traffic = Faults(), Traffic()
        self.state = State(clock)
        self.identities = Identities(clock)
        self.catalogue = Catalogue(self.state)
        self.quotas = Quotas(self.state)
        self.instances = Instances(self.state, self.catalogue, self.quotas, self.faults)
        self.balancers = Balancers(self.state)
        self.refusals: dict[str, Refusal] = {}  # by action, for as long as they stand here
        self.role: set[str] | None = None  # the caller's permissions; None allows everything
        self.refused: list[str] = []  # the permission that each refused call lacked
        self.demanded: set[tuple[str, str]] = set()  # each action so far, with each permission that it needed
        self.local_instance = ""  # a pattern: the metadata server is that of the first instance whose name it matches
        self._tags: dict[str, Json] = {}
        self._routes = self._make_routes()

    def add_tag(self, name: str) -> Json:
        """Add a resource-manager tag value. `name` is PARENT/KEY/VALUE."""
        key, number = name.rpartition("/")[0], 281470000000000 + len(self._tags)
        siblings = (tag["parent"] for other, tag in self._tags.items() if other.rpartition("/")[0] == key)
        tag = {"name": f"tagValues/{number}", "parent": next(siblings, f"tagKeys/{number}"), "namespacedName": name}
        return self._tags.setdefault(name, tag)

    async def handle(self, request: web.BaseRequest) -> web.Response:
        try:
            return _json(200, self._log_in(request, await request.text()) or await self._call(request))
        except Refusal as refusal:
            response = _json(refusal.status, refusal.body())
            if refusal.reason == "rateLimitExceeded" and self.faults.retry_after:
                response.headers["Retry-After"] = str(self.faults.retry_after)
            return response

    def _log_in(self, request: web.BaseRequest, text: str) -> Json | None:
        if request.path == TOKEN_PATH:
            return self.identities.grant(dict(parse_qsl(text)))
        if request.path == EXCHANGE_PATH:
            return self.identities.exchange(dict(parse_qsl(text)))
        if IMPERSONATION_PATH.fullmatch(request.path):
            self.identities.authenticate(request.headers.get("Authorization", ""))
            return self.identities.impersonate()
        if asked := METADATA_TOKEN_PATH.fullmatch(request.path):
            return self._attached_token(request, asked[1])
        return None

    def _attached_token(self, request: web.BaseRequest, account: str) -> Json:
        if request.headers.get("Metadata-Flavor") != "Google" or "X-Forwarded-For" in request.headers:
            raise Refusal(403, "forbidden", "Missing Metadata-Flavor:Google header, or sent through a proxy.")
        local = (
            instance
            for instance in self.state.every("instances")
            if re.fullmatch(self.local_instance, instance["name"])
        )
        for attached in next(local, {}).get("serviceAccounts", ()):
            if account in ("default", attached["email"]):
                return self.identities.token_for(attached["email"])
        raise not_found(request.path)

    async def _call(self, http: web.BaseRequest) -> Json:
        if (route := next((route for route in self._routes if route.serves(http)), None)) is None:
            raise Refusal(501, "UNIMPLEMENTED", f"The simulator does not serve {http.method} {http.path}")
        try:
            body = {} if "uploadType" in http.query else msgspec.json.decode(await http.read() or b"{}", type=Json)
        except msgspec.DecodeError:
            raise Refusal(400, "parseError", "Invalid JSON payload received.") from None
        request = Request(http.path.removeprefix(COMPUTE_ROOT), dict(http.query), body, await http.read())
        self.traffic.note(route.action, changing=route.changing)
        self._admit(route, authorization := http.headers.get("Authorization", ""))
        request = self._authorised(route, replace(request, caller=self.identities.holder(authorization)))
        self._check_place(request.path)
        self.state.catch_up()
        reply: Json = masked(
            self.state.repeated(request) or route.answer(request), parse_mask(request.query.get("fields", ""))
        )
        if route.changing:
            await self.traffic.changed(route.action)
        if route.action == "instances.insert" and self.faults.take_lost_reply():
            drop_reply(http)
        return reply

    def _admit(self, route: Route, authorization: str) -> None:
        if self.faults.outage:
            raise Refusal(503, "backendError", "Internal error. Please try again or contact Google Support.")
        self.identities.authenticate(authorization)
        if self.faults.throttles(changing=route.changing):
            raise Refusal(403, "rateLimitExceeded", "Rate Limit Exceeded")
        if refusal := self.refusals.get(route.action):
            raise refusal.with_traceback(None)

    def _authorised(self, route: Route, request: Request) -> Request:
        """Check a request's permissions, which Google does before it checks existence.

        Only the use of a service account is left to the operation: the returned request then carries its failure.
        """
        needed = demands(route.action, request, self.state)
        self.demanded |= {(route.action, demand.permission) for demand in needed}
        if route.action.endswith(".testIamPermissions"):
            self.demanded.add((route.action, ""))
        if (lacking := next((demand for demand in needed if not self._permits(request.caller, demand)), None)) is None:
            return request
        self.refused.append(lacking.permission)
        if lacking.permission == ACT_AS:
            return replace(request, doom=account_denial(name_of(lacking.resource)))
        raise denial(lacking)

    def _permits(self, caller: str, demand: Demand) -> bool:
        project = name_of(project_of(demand.resource))
        if demand.resource.startswith("projects/") and project != "-" and not self.identities.may_use(caller, project):
            return False
        return self.role is None or demand.permission in self.role

    def _test_permissions(self, request: Request) -> Json:
        """Answer testIamPermissions. Nobody has a role in a project that only publishes images."""
        resource = request.path[len("/v1/") :].removesuffix(":testIamPermissions")
        asked = request.body.get("permissions", ())
        if len(asked) > MOST_TESTED:
            raise Refusal(400, "INVALID_ARGUMENT", f"At most {MOST_TESTED} permissions can be tested at once.")
        held = [permission for permission in asked if self._permits(request.caller, Demand(permission, resource))]
        return {"permissions": held} if held and not resource.endswith("-cloud") else {}

    def _region(self, request: Request) -> Json:
        stem = f"{project_of(request.path)}/zones/{name_of(request.path)}"
        if not self.state.has_project(project_of(request.path)):
            raise not_found(project_of(request.path))
        if not (zones := sorted(link(zone) for zone in self.state.zones if zone.rpartition("-")[0] == stem)):
            raise invalid("region", name_of(request.path), "Unknown region.")
        quotas = self.quotas.described(request.path)
        return {"name": name_of(request.path), "status": "UP", "zones": zones} | ({"quotas": quotas} if quotas else {})

    def _check_place(self, path: str) -> None:
        """Refuse a path in an unknown project or zone.

        Image family views are exempt, since a project that only publishes images has no zones.
        """
        if "/zones/" not in path or "/imageFamilyViews/" in path or scope_of(path) in self.state.zones:
            return
        if not self.state.has_project(project_of(path)):
            raise not_found(project_of(path))
        raise invalid("zone", name_of(scope_of(path)), "Unknown zone.")

    def _tag(self, request: Request) -> Json:
        if (name := request.query.get("name", "")) not in self._tags:
            denied = "Permission 'resourcemanager.tagValues.get' denied on resource"
            raise Refusal(403, "PERMISSION_DENIED", f"{denied} '{name}' (or it may not exist).")
        return self._tags[name]

    def _make_routes(self) -> list[Route]:
        state, instances, balancers = self.state, self.instances, self.balancers
        group, pool = f"{ZONE}/instanceGroups/*", f"{REGION}/targetPools/*"
        everywhere = f"{COMPUTE_ROOT}projects/*/global"
        family = f"{everywhere}/images/family/*"
        return [
            Route("instances.get", "GET", f"{ZONE}/instances/*", instances.get),
            Route("instances.getSerialPortOutput", "GET", f"{ZONE}/instances/*/serialPort", instances.serial_port),
            Route("instances.list", "GET", f"{ZONE}/instances", instances.listing),
            Route("instances.insert", "POST", f"{ZONE}/instances", instances.insert),
            Route("instances.delete", "DELETE", f"{ZONE}/instances/*", instances.delete),
            Route("instances.setLabels", "POST", f"{ZONE}/instances/*/setLabels", instances.set_labels),
            Route("disks.get", "GET", f"{ZONE}/disks/*", state.get),
            Route("disks.list", "GET", f"{ZONE}/disks", state.listing),
            Route("disks.delete", "DELETE", f"{ZONE}/disks/*", instances.delete_disk),
            Route("zoneOperations.get", "GET", f"{ZONE}/operations/*", state.get),
            Route("zoneOperations.list", "GET", f"{ZONE}/operations", state.listing),
            Route("regionOperations.get", "GET", f"{REGION}/operations/*", state.get),
            Route("machineTypes.list", "GET", f"{ZONE}/machineTypes", self.catalogue.list_types),
            Route("images.get", "GET", f"{everywhere}/images/*", state.get),
            Route("images.getFromFamily", "GET", family, lambda request: self.catalogue.image(request.path)),
            Route("imageFamilyViews.get", "GET", f"{ZONE}/imageFamilyViews/*", self.catalogue.family_view),
            Route("subnetworks.get", "GET", f"{REGION}/subnetworks/*", state.get),
            Route("targetPools.get", "GET", pool, state.get),
            Route("targetPools.addInstance", "POST", f"{pool}/addInstance", balancers.add_to_pool),
            Route("targetPools.removeInstance", "POST", f"{pool}/removeInstance", balancers.remove_from_pool),
            Route("instanceGroups.get", "GET", group, state.get),
            Route("instanceGroups.insert", "POST", f"{ZONE}/instanceGroups", balancers.insert_group),
            Route("instanceGroups.listInstances", "POST", f"{group}/listInstances", balancers.list_members),
            Route("instanceGroups.addInstances", "POST", f"{group}/addInstances", balancers.add_to_group),
            Route("instanceGroups.removeInstances", "POST", f"{group}/removeInstances", balancers.remove_from_group),
            Route("regionBackendServices.get", "GET", f"{REGION}/backendServices/*", state.get),
            Route("regionBackendServices.patch", "PATCH", f"{REGION}/backendServices/*", balancers.patch_service),
            Route("instanceGroups.setNamedPorts", "POST", f"{group}/setNamedPorts", balancers.set_named_ports),
            Route("backendServices.get", "GET", f"{everywhere}/backendServices/*", state.get),
            Route("backendServices.patch", "PATCH", f"{everywhere}/backendServices/*", balancers.patch_service),
            Route("globalOperations.get", "GET", f"{everywhere}/operations/*", state.get),
            Route("tagValues.getNamespaced", "GET", "/v3/tagValues/namespaced", self._tag),
            Route("regions.get", "GET", REGION, self._region),
            *(
                Route(f"{api}.testIamPermissions", "POST", f"{path}:testIamPermissions", self._test_permissions)
                for api, path in POLICY_HOLDERS.items()
            ),
        ]


def _json(status: int, body: Json) -> web.Response:
    return web.Response(status=status, body=msgspec.json.encode(body), content_type="application/json", charset="UTF-8")
