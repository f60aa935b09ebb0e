"""The permissions that a request needs, by Google's rules, and each API's words for refusing one.

This module does not read nodesmith's own table, so that tests can compare the two.
"""

from collections.abc import Iterator
from typing import NamedTuple

from nodesmith.api.core import Json
from nodesmith.providers.gcp.simulator.state import State
from nodesmith.providers.gcp.simulator.wire import Refusal, Request, name_of, parent_of, path_of, project_of

ACT_AS = "iam.serviceAccounts.actAs"
SERVICES = {
    "dns": "managedZones resourceRecordSets changes",
    "file": "filestoreInstances",
    "iam": "serviceAccounts roles",
    "resourcemanager": "projects tagValues",
    "storage": "buckets objects",
}
SERVICE_OF = {api: service for service, apis in SERVICES.items() for api in apis.split()}
# A method needs the permission of its own name, but for these.
KINDS = {"regionDisks": "disks", "filestoreInstances": "instances", "imageFamilyViews": "images"}
VERBS = {
    "insert": "create",
    "patch": "update",
    "aggregatedList": "list",
    "listInstances": "list",
    "addInstances": "update",
    "removeInstances": "update",
    "setNamedPorts": "update",
    "getNamespaced": "get",
}


class Demand(NamedTuple):
    """A permission that a request needs, and the resource on which it is needed."""

    permission: str
    resource: str


def demands(action: str, request: Request, state: State) -> list[Demand]:
    api, _, method = action.partition(".")
    if method == "testIamPermissions":
        return []
    verb = "getFromFamily" if api == "imageFamilyViews" else VERBS.get(method, method)
    own = f"{SERVICE_OF.get(api, 'compute')}.{KINDS.get(api, api)}.{verb}"
    target = _target(action, request)
    found = [Demand(own, target), *_implied(action, request, target, state)]
    return [demand for demand in found if not _is_public(demand)]


def denial(demand: Demand) -> Refusal:
    permission, resource = demand
    match permission.partition(".")[0]:
        case "compute":
            return Refusal(403, "forbidden", f"Required '{permission}' permission for '{resource}'")
        case "dns":
            return Refusal(403, "forbidden", "Forbidden")
        case "storage":
            return Refusal(403, "forbidden", f"The caller does not have {permission} access to the resource.")
    return Refusal(403, "PERMISSION_DENIED", f"Permission '{permission}' denied on resource (or it may not exist).")


def account_denial(email: str) -> Refusal:
    """Return the failure for a service account that the caller may not use.

    Compute Engine accepts the insert, and its operation fails with this.
    """
    advice = "Ask a project owner to grant you the iam.serviceAccountUser role on the service account."
    problem = f"The user does not have access to service account '{email}'."
    return Refusal(400, "SERVICE_ACCOUNT_ACCESS_DENIED", f"{problem} {advice}")


def _is_public(demand: Demand) -> bool:
    """Say whether everybody has the permission: all may read and boot the publishers' images."""
    verbs = ("compute.images.get", "compute.images.getFromFamily", "compute.images.useReadOnly")
    return demand.permission in verbs and project_of(demand.resource).endswith("-cloud")


def _target(action: str, request: Request) -> str:
    api, _, method = action.partition(".")
    if api in SERVICE_OF:
        return request.path.removeprefix("/v1/").removeprefix("/v3/").removesuffix(f":{method}")
    if method == "insert":
        return f"{request.path}/{request.body.get('name', '')}"
    return request.parent if name_of(request.path) in (method, "serialPort") else request.path


def _implied(action: str, request: Request, target: str, state: State) -> Iterator[Demand]:
    """Yield the permissions that a request needs besides that of its own method."""
    body, project = request.body, project_of(target)
    match action.split("."):
        case ["instances", "insert"]:
            yield from _for_instance(body, target)
        case ["instances", "setDiskAutoDelete"]:
            yield Demand("compute.disks.update", target.replace("/instances/", "/disks/"))
        case [_, "addInstance" | "addInstances"]:
            yield from _for_new_members(body, project)
        case ["subnetworks" | "routers" | "firewalls", "insert"] | ["firewalls", "delete"]:
            yield Demand("compute.networks.updatePolicy", path_of(body.get("network", "global/networks"), project))
        case ["addresses", "insert"] if body.get("addressType") == "INTERNAL":
            yield Demand("compute.addresses.createInternal", target)
            yield Demand("compute.subnetworks.use", path_of(body.get("subnetwork", ""), project))
        case ["addresses", "delete"] if (state.find(target) or {}).get("addressType") == "INTERNAL":
            yield Demand("compute.addresses.deleteInternal", target)
        case ["backendServices" | "regionBackendServices" | "targetTcpProxies", "insert" | "patch"]:
            yield from _for_references((state.find(target) or {}) | body, project)
        case ["forwardingRules" | "globalForwardingRules", "insert"]:
            yield from _for_forwarding_rule(body, project)
        case _:
            yield from _for_dns(action, body, target)


def _for_dns(action: str, body: Json, target: str) -> Iterator[Demand]:
    match action.split("."):
        case ["managedZones", "create"] if body.get("visibility") == "private":
            yield Demand("dns.networks.bindPrivateDNSZone", target)
        case ["resourceRecordSets", "create"]:
            yield Demand("dns.changes.create", target)
        case ["changes", "create"] if body.get("deletions"):
            yield Demand("dns.resourceRecordSets.delete", target)


def _for_instance(body: Json, path: str) -> Iterator[Demand]:
    project, tags = project_of(path), body.get("params", {}).get("resourceManagerTags", {})
    settings = {
        "setLabels": body.get("labels"),
        "setMetadata": body.get("metadata"),
        "setTags": body.get("tags"),
        "setServiceAccount": body.get("serviceAccounts"),
        "setDeletionProtection": body.get("deletionProtection"),
        "createTagBinding": tags,
    }
    yield from (Demand(f"compute.instances.{verb}", path) for verb, given in settings.items() if given)
    yield from (Demand("resourcemanager.tagValueBindings.create", value) for value in tags.values())
    for disk in body.get("disks", ()):
        requested = disk.get("initializeParams", {})
        disk_path = f"{parent_of(parent_of(path))}/disks/{requested.get('diskName', name_of(path))}"
        settings = {
            "create": True,
            "setLabels": requested.get("labels"),
            "createTagBinding": requested.get("resourceManagerTags"),
        }
        yield from (Demand(f"compute.disks.{verb}", disk_path) for verb, given in settings.items() if given)
        if image := requested.get("sourceImage"):
            yield Demand("compute.images.useReadOnly", path_of(image, project))
    for interface in body.get("networkInterfaces", ()):
        subnet = path_of(interface.get("subnetwork", "regions/-/subnetworks/default"), project)
        yield Demand("compute.subnetworks.use", subnet)
        if interface.get("accessConfigs"):
            yield Demand("compute.subnetworks.useExternalIp", subnet)
    for account in body.get("serviceAccounts", ()):
        yield Demand(ACT_AS, f"projects/-/serviceAccounts/{account['email']}")


def _for_new_members(body: Json, project: str) -> Iterator[Demand]:
    for entry in body.get("instances", ()):
        yield Demand("compute.instances.use", path_of(entry["instance"], project))


def _for_forwarding_rule(body: Json, project: str) -> Iterator[Demand]:
    yield from _for_references(body, project)
    internal = body.get("loadBalancingScheme") == "INTERNAL"
    if "/" in (address := body.get("IPAddress", "")):
        kind = "globalAddresses" if "/global/" in address else "addresses"
        yield Demand(f"compute.{kind}.{'useInternal' if internal else 'use'}", path_of(address, project))
    for field in ("network", "subnetwork"):
        if field in body:
            yield Demand(f"compute.{field}s.use", path_of(body[field], project))


def _for_references(body: Json, project: str) -> Iterator[Demand]:
    links = [body.get(field) for field in ("service", "backendService", "target")]
    links += [*body.get("healthChecks", ()), *(backend["group"] for backend in body.get("backends", ()))]
    for path in (path_of(link, project) for link in links if link):
        kind = name_of(parent_of(path))
        verb = "useReadOnly" if kind == "healthChecks" else "use"
        if "/regions/" in path and kind in ("healthChecks", "backendServices"):
            kind = f"region{kind[0].upper()}{kind[1:]}"
        yield Demand(f"compute.{kind}.{verb}", path)
