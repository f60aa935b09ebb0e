"""A ControlPlaneMachineSet's failure domains: the part of a providerSpec that says where a Machine goes.

A domain is an entry of `failureDomains` as it is written. Platforms are named as their plugins are.
"""

import json
import posixpath
from collections.abc import Sequence

from nodesmith.api.core import Json
from nodesmith.cloud.errors import InvalidConfiguration
from nodesmith.specs.model import lookup, text_at
from nodesmith.specs.rules import Context

# The texts that have the same path in a domain and in a providerSpec.
SHARED_PATHS: dict[str, tuple[tuple[str, ...], ...]] = {
    "aws": (("placement", "availabilityZone"),),
    "azure": (("zone",), ("subnet",)),
    "gcp": (("zone",),),
    "openstack": (("availabilityZone",), ("rootVolume", "availabilityZone"), ("rootVolume", "volumeType")),
}
SUBNET_TYPES = {"id": "ID", "filters": "Filters", "arn": "ARN"}
WORKSPACE_IDENTITY = ("server", "datacenter", "datastore", "resourcePool", "vmGroup")


def text_of(domain: Json) -> str:
    return json.dumps(domain, sort_keys=True)


def distinct(domains: Sequence[Json]) -> list[Json]:
    return [domain for _, domain in sorted({text_of(domain): domain for domain in domains}.items())]


def placed(platform: str, spec: Json, domain: Json, context: Context) -> Json:
    """The spec of a Machine in the domain. Raises InvalidConfiguration if Infrastructure lacks a named one."""
    if platform == "vsphere":
        spec = without_static_addresses(spec)
        return _placed_on_vsphere(spec, _defined(domain["name"], context), context) if domain else spec
    for path in SHARED_PATHS.get(platform, ()):
        if (value := text_at(domain, *path)) and (path[0] != "rootVolume" or lookup(spec, "rootVolume")):
            spec = with_field(spec, path, value)
    if platform == "aws" and (subnet := domain.get("subnet")):
        spec = with_field(spec, ("subnet",), {key: subnet[key] for key in SUBNET_TYPES if key in subnet})
    return spec


def domain_of(platform: str, spec: Json, context: Context) -> Json:
    """Empty if the spec says nothing of one."""
    if platform == "vsphere":
        here = _identity(lookup(spec, "workspace"))
        defined = (each for each in _all_defined(context) if _identity(_workspace(each, context)) == here)
        return next(({"name": each["name"]} for each in defined), {})
    domain: Json = {}
    for path in SHARED_PATHS.get(platform, ()):
        if value := text_at(spec, *path):
            domain = with_field(domain, path, value)
    if platform == "aws" and (key := next((key for key in SUBNET_TYPES if lookup(spec, "subnet", key)), None)):
        domain["subnet"] = {"type": SUBNET_TYPES[key], key: lookup(spec, "subnet", key)}
    return domain


def unplaced(platform: str, spec: Json) -> Json:
    """The spec without all that a domain supplies."""
    if platform == "vsphere":
        pooled = [with_field(each, ("networkName",), None) for each in _devices(spec) if _has_pools(each)]
        spec = with_field(spec, ("network", "devices"), pooled or None)
        return with_field(with_field(spec, ("workspace",), None), ("template",), None)
    for path in (*SHARED_PATHS.get(platform, ()), *([("subnet",)] if platform == "aws" else [])):
        spec = with_field(spec, path, None)
    return spec


def without_static_addresses(spec: Json) -> Json:
    """A vSphere Machine's own addresses are no part of a template: no other Machine could share them."""

    def shareable(device: Json) -> Json:
        for key in ("ipAddrs", "gateway", *(() if _has_pools(device) else ("nameservers",))):
            device = with_field(device, (key,), None)
        return device

    return with_field(spec, ("network", "devices"), [*map(shareable, _devices(spec))]) if _devices(spec) else spec


def with_field(part: object, path: Sequence[str], value: object) -> Json:
    """A copy with the field set, or removed for None. Keys are matched in any letter case."""
    fields = part if isinstance(part, dict) else {}
    if path[1:]:
        inner = lookup(fields, path[0])
        value = None if inner is None and value is None else with_field(inner, path[1:], value)
    others = {key: item for key, item in fields.items() if key.lower() != path[0].lower()}
    return others if value is None else others | {path[0]: value}


def _all_defined(context: Context) -> list[Json]:
    defined = lookup(context.platform_spec, "vsphere", "failureDomains")
    return [each for each in defined if text_at(each, "name")] if isinstance(defined, list) else []


def _defined(name: str, context: Context) -> Json:
    for each in _all_defined(context):
        if each["name"] == name:
            return each
    known = ", ".join(each["name"] for each in _all_defined(context)) or "none"
    raise InvalidConfiguration(f"Infrastructure defines no failure domain {name!r} (it has {known})")


def _placed_on_vsphere(spec: Json, defined: Json, context: Context) -> Json:
    spec = with_field(spec, ("workspace",), _workspace(defined, context))
    if (networks := lookup(defined, "topology", "networks")) and isinstance(networks, list):
        devices = _devices(spec) if _devices(spec) and _has_pools(_devices(spec)[0]) else []
        devices += [{}] * (len(networks) - len(devices))
        devices[: len(networks)] = (with_field(devices[i], ("networkName",), name) for i, name in enumerate(networks))
        spec = with_field(spec, ("network", "devices"), devices)
    imported = f"{context.cluster_id}-rhcos-{text_at(defined, 'region')}-{text_at(defined, 'zone')}"
    return with_field(spec, ("template",), posixpath.basename(text_at(defined, "topology", "template") or imported))


def _workspace(defined: Json, context: Context) -> Json:
    datacenter, cluster = (text_at(defined, "topology", key) for key in ("datacenter", "computeCluster"))
    workspace = {
        "server": text_at(defined, "server"),
        "datacenter": datacenter,
        "datastore": text_at(defined, "topology", "datastore"),
        "folder": text_at(defined, "topology", "folder") or f"/{datacenter}/vm/{context.cluster_id}",
        "resourcePool": text_at(defined, "topology", "resourcePool")
        or (cluster and f"/{cluster.strip('/')}/Resources"),
        "vmGroup": text_at(defined, "zoneAffinity", "hostGroup", "vmGroup"),
    }
    return {key: value for key, value in workspace.items() if value}


def _identity(workspace: object) -> list[str]:
    return [posixpath.normpath(text_at(workspace, key) or "") for key in WORKSPACE_IDENTITY]


def _devices(spec: Json) -> list[Json]:
    devices = lookup(spec, "network", "devices")
    return list(devices) if isinstance(devices, list) else []


def _has_pools(device: Json) -> bool:
    return bool(lookup(device, "addressesFromPools"))
