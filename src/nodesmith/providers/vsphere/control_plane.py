"""A control plane on vSphere. A failure domain is only a name, which the Infrastructure object defines."""

import posixpath
import re

from nodesmith.api.core import Json
from nodesmith.cloud.errors import InvalidConfiguration
from nodesmith.specs.failure_domains import with_field, without_fields
from nodesmith.specs.fields import Field
from nodesmith.specs.model import lookup, text_at
from nodesmith.specs.rules import Context, ControlPlaneRules, FailureDomains

DEVICES = ("network", "devices")
WORKSPACE_IDENTITY = ("server", "datacenter", "datastore", "resourcePool", "vmGroup")
TEMPLATE = re.compile(r"[^/]*|/.*/vm/.*")


def _placed(spec: Json, domain: Json, context: Context) -> Json:
    """Return the spec with the workspace, networks and template of a failure domain."""
    spec = _without_static_addresses(spec)
    if not domain:
        return spec
    definition = _definition(domain["name"], context)
    spec = with_field(spec, ("workspace",), _workspace(definition, context))
    networks = lookup(definition, "topology", "networks")
    if networks and isinstance(networks, list):
        spec = with_field(spec, DEVICES, _connected(_devices(spec), networks))
    imported = f"{context.cluster_id}-rhcos-{text_at(definition, 'region')}-{text_at(definition, 'zone')}"
    template = text_at(definition, "topology", "template") or imported
    return with_field(spec, ("template",), posixpath.basename(template))


def _connected(devices: list[Json], networks: list[str]) -> list[Json]:
    """Return devices on these networks. The spec's own are kept only if the first takes its address from a pool."""
    connected = list(devices) if devices and _has_pools(devices[0]) else []
    connected += [{}] * (len(networks) - len(connected))
    for index, network in enumerate(networks):
        connected[index] = with_field(connected[index], ("networkName",), network)
    return connected


def _domain_of(spec: Json, context: Context) -> Json:
    """Return the failure domain whose workspace the spec has, or an empty one."""
    identity = _identity(lookup(spec, "workspace"))
    for definition in _definitions(context):
        if _identity(_workspace(definition, context)) == identity:
            return {"name": definition["name"]}
    return {}


def unplaced(spec: Json) -> Json:
    """Return the spec without what a failure domain provides."""
    pooled = [with_field(device, ("networkName",), None) for device in _devices(spec) if _has_pools(device)]
    return without_fields(with_field(spec, DEVICES, pooled or None), [("workspace",), ("template",)])


def _comparable(actual: Json, wanted: Json) -> Json:
    """Return the actual spec, made comparable with the wanted one.

    The comparison ignores a Machine's own addresses, and whether its template is given by path or by name. A different
    template still counts, and has the Machine replaced.
    """
    actual = _without_static_addresses(actual)
    template = text_at(wanted, "template") or ""
    if posixpath.basename(template) == posixpath.basename(text_at(actual, "template") or ""):
        return with_field(actual, ("template",), template)
    return actual


def _without_static_addresses(spec: Json) -> Json:
    """Remove a Machine's own addresses. They are no part of a template: no other Machine could share them."""
    devices = []
    for device in _devices(spec):
        shareable = without_fields(device, [("ipAddrs",), ("gateway",)])
        devices.append(shareable if _has_pools(device) else with_field(shareable, ("nameservers",), None))
    return with_field(spec, DEVICES, devices) if devices else spec


def _definitions(context: Context) -> list[Json]:
    definitions = lookup(context.platform_spec, "vsphere", "failureDomains")
    if not isinstance(definitions, list):
        return []
    return [definition for definition in definitions if text_at(definition, "name")]


def _definition(name: str, context: Context) -> Json:
    definitions = _definitions(context)
    for definition in definitions:
        if definition["name"] == name:
            return definition
    known = ", ".join(definition["name"] for definition in definitions) or "none"
    raise InvalidConfiguration(f"Infrastructure defines no failure domain {name!r} (it has {known})")


def _workspace(definition: Json, context: Context) -> Json:
    topology = lookup(definition, "topology")
    datacenter, cluster = text_at(topology, "datacenter"), text_at(topology, "computeCluster")
    root_pool = f"/{cluster.strip('/')}/Resources" if cluster else None
    workspace = {
        "server": text_at(definition, "server"),
        "datacenter": datacenter,
        "datastore": text_at(topology, "datastore"),
        "folder": text_at(topology, "folder") or f"/{datacenter}/vm/{context.cluster_id}",
        "resourcePool": text_at(topology, "resourcePool") or root_pool,
        "vmGroup": text_at(definition, "zoneAffinity", "hostGroup", "vmGroup"),
    }
    return {key: value for key, value in workspace.items() if value}


def _identity(workspace: object) -> list[str]:
    return [posixpath.normpath(text_at(workspace, key) or "") for key in WORKSPACE_IDENTITY]


def _devices(spec: Json) -> list[Json]:
    devices = lookup(spec, *DEVICES)
    return devices if isinstance(devices, list) else []


def _has_pools(device: Json) -> bool:
    return bool(lookup(device, "addressesFromPools"))


def _validate(spec: Field, has_domains: bool) -> None:
    if not TEMPLATE.fullmatch(text_at(spec.value, "template") or ""):
        spec["template"].refuse("must be a name, or a whole path such as /DATACENTER/vm/NAME")
    for device in Field(lookup(spec.value, *DEVICES), DEVICES, []):
        if lookup(device.value, "ipAddrs"):
            spec.at((*device.path, "ipAddrs")).warn("is ignored, as Machines cannot share it", "use addressesFromPools")
        if has_domains and lookup(device.value, "networkName"):
            spec.at((*device.path, "networkName")).refuse("comes from the failure domain", "remove it")
    if not has_domains:
        return
    for key in ("server", "datacenter", "datastore"):
        if lookup(spec.value, "workspace", key):
            spec["workspace"][key].refuse("comes from the failure domain", "remove it")
    for path in (("template",), ("workspace", "folder"), ("workspace", "resourcePool")):
        if lookup(spec.value, *path):
            spec.at(path).warn("is overridden by the failure domain", "remove it")


CONTROL_PLANE = ControlPlaneRules(
    failure_domains=FailureDomains(placed=_placed, domain_of=_domain_of, unplaced=unplaced, named=True),
    comparable=_comparable,
    validate=_validate,
)
