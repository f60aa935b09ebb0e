"""Holds the installer's exchanges against the models of Microsoft's SDKs for the services that only it uses."""

import sys

from azure.mgmt.authorization.v2022_04_01 import models as authorization
from azure.mgmt.compute import models as compute
from azure.mgmt.dns import models as dns
from azure.mgmt.msi.v2024_11_30 import models as msi
from azure.mgmt.network import models as network
from azure.mgmt.privatedns import models as private
from azure.mgmt.resource.resources import models as resources
from azure.mgmt.storage import models as storage

from nodesmith.providers.azure.simulator.store import kind_of
from tests.providers.azure import schema

# By the end of a resource's type: one model, or those of the request and of the reply.
MODELS = {
    "/resourceGroups": resources.ResourceGroup,
    "/tags": (resources.TagsPatchResource, resources.TagsResource),
    "/securityRules": network.SecurityRule,
    "/inboundNatRules": network.InboundNatRule,
    "/natGateways": network.NatGateway,
    "/privateEndpoints": network.PrivateEndpoint,
    "/privateDnsZones": private.PrivateZone,
    "/virtualNetworkLinks": private.VirtualNetworkLink,
    **{f"/privateDnsZones/{kind}": private.RecordSet for kind in ("A", "ALL")},
    "/dnsZones": dns.Zone,
    **{f"/dnsZones/{kind}": dns.RecordSet for kind in ("A", "AAAA", "CNAME")},
    "/userAssignedIdentities": msi.Identity,
    "/roleAssignments": (authorization.RoleAssignmentCreateParameters, authorization.RoleAssignment),
    "/roleDefinitions": authorization.RoleDefinition,
    "/storageAccounts": (storage.StorageAccountCreateParameters, storage.StorageAccount),
    "/containers": storage.BlobContainer,
    "/listKeys": storage.StorageAccountListKeysResult,
    "/checkNameAvailability": (
        storage.StorageAccountCheckNameAvailabilityParameters,
        storage.CheckNameAvailabilityResult,
    ),
    "/galleries": compute.Gallery,
    "/galleries/images/versions": compute.GalleryImageVersion,
    "/diskEncryptionSets": compute.DiskEncryptionSet,
    "/snapshots": compute.Snapshot,
}


def faults_in_exchange(call, answer):
    kind, body = kind_of(call.url.path), answer.body
    if call.url.name == "locks":
        return []  # their SDK is not among ours
    if call.polling:
        return schema.faults_in_exchange(call, answer)
    if call.method == "PATCH" and kind.endswith("/virtualMachines"):
        models = compute.VirtualMachineUpdate, compute.VirtualMachine
    elif call.url.name == "resources":
        models = resources.GenericResourceExpanded
    elif call.url.parent.name == "providers" or call.url.name == "register":
        models = resources.Provider
    elif isinstance(body, list):
        models = compute.VirtualMachineImageResource
    elif (models := next((each for end, each in MODELS.items() if kind.endswith(end)), None)) is None:
        return schema.faults_in_exchange(call, answer)
    asked, answered = models if isinstance(models, tuple) else (models, models)
    faults = _faults(call.body, asked, "request", "If-Match" not in call.headers) if call.body else []
    if answer.status < 300 and body is not None:
        for item in body if isinstance(body, list) else body.get("value", [body]):
            faults += _faults(item, answered, "reply", writing=False)
    return [f"{call.method} {kind}: {fault}" for fault in faults]


def _faults(value, model, path, writing):
    """Some SDKs still have the older kind of model, whose fields are flattened."""
    if not hasattr(model, "_attribute_map"):
        return schema.faults_in(value, model, path, writing)
    flat = {key: item for key, item in value.items() if key != "properties"}
    flat |= {f"properties.{key}": item for key, item in value.get("properties", {}).items()}
    fields = {
        each["key"]: (each["type"], model._validation.get(name, {})) for name, each in model._attribute_map.items()
    }
    faults = [
        f"{path}.{key}: required" for key, (_, rules) in fields.items() if rules.get("required") and key not in flat
    ]
    for key, item in flat.items():
        if key not in fields or (writing and fields[key][1].get("readonly")):
            faults.append(f"{path}.{key}: unknown to {model.__name__}, or read-only")
        elif inner := getattr(sys.modules[model.__module__], fields[key][0].strip("[]"), None):
            for each in item if fields[key][0].startswith("[") else [item]:
                faults += _faults(each, inner, f"{path}.{key}", writing)
        elif type(item) is not {"str": str, "int": int, "{str}": dict, "[str]": list}[fields[key][0]]:
            faults.append(f"{path}.{key}: {item!r} is not {fields[key][0]}")
    return faults
