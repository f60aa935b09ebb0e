"""Holds requests and replies against the models of Microsoft's SDKs, which are generated from Azure's own specs."""

import datetime
import enum
import functools
import sys
import typing

import msgspec
from azure.mgmt.compute import models as compute
from azure.mgmt.network import models as network

MODELS = {
    "virtualMachines": compute.VirtualMachine,
    "retrieveBootDiagnosticsData": compute.RetrieveBootDiagnosticsDataResult,
    "disks": compute.Disk,
    "availabilitySets": compute.AvailabilitySet,
    "skus": compute.ResourceSku,
    "usages": compute.Usage,
    "images": compute.GalleryImage,
    "versions": compute.GalleryImageVersion,
    "publishers": compute.VirtualMachineImage,
    "virtualNetworks": network.VirtualNetwork,
    "networkInterfaces": network.NetworkInterface,
    "publicIPAddresses": network.PublicIPAddress,
    "subnets": network.Subnet,
    "loadBalancers": network.LoadBalancer,
    "networkSecurityGroups": network.NetworkSecurityGroup,
    "applicationSecurityGroups": network.ApplicationSecurityGroup,
}
UNMODELLED = {"resourceGroups", "operations"}  # Resource Manager's own, which neither SDK describes
OPEN_ENUMS = {compute.VirtualMachineSizeTypes}  # no longer kept up to date, by its own account


def faults_in_exchange(call, answer):
    method, _, collection = call.action.partition(" ")
    faults = []
    if answer.status < 300 and (call.url.name == "permissions" or collection == "tags"):
        return []  # neither SDK describes them
    if "/galleries/" in call.url.path and call.url.name == "versions":
        method, collection = "LIST", "versions"
    # What was read may be written back whole, and Azure then ignores the read-only fields.
    if call.body is not None and collection != "tags":
        faults += faults_in(call.body, MODELS[collection], "request", writing="If-Match" not in call.headers)
    if answer.status >= 300:
        faults += faults_in(answer.body["error"], compute.ApiError, "error")
    elif isinstance(answer.body, list):
        faults += faults_in(answer.body, list[compute.VirtualMachineImageResource], "reply")
    elif method in ("LIST", "SURVEY") or collection == "usages":
        faults += [f"page.{key}: unknown" for key in answer.body.keys() - {"value", "nextLink"}]
        faults += [fault for item in answer.body["value"] for fault in _listed(msgspec.json.encode(item), collection)]
    elif answer.body is not None and collection not in UNMODELLED:
        faults += faults_in(answer.body, MODELS[collection], "reply")
    return [f"{call.action}: {fault}" for fault in faults]


@functools.lru_cache(maxsize=4096)
def _listed(text, collection):
    return faults_in(msgspec.json.decode(text), MODELS[collection], "item")


def faults_in(value, expected, path, writing=False):
    origin, arguments = typing.get_origin(expected), typing.get_args(expected)
    if origin is typing.Union:
        options = [option for option in arguments if option is not type(None)]
        enums = [option for option in options if isinstance(option, enum.EnumMeta) and option not in OPEN_ENUMS]
        return faults_in(value, (enums or options)[0], path, writing)
    if origin is list and isinstance(value, list):
        return [
            f for index, item in enumerate(value) for f in faults_in(item, arguments[0], f"{path}[{index}]", writing)
        ]
    if origin is dict and isinstance(value, dict):
        return [f for key, item in value.items() for f in faults_in(item, arguments[1], f"{path}.{key}", writing)]
    if origin is typing.Literal:
        fits = value in arguments
    elif isinstance(expected, enum.EnumMeta):
        fits = value in [member.value for member in expected]
    elif expected is datetime.datetime:
        fits = datetime.datetime.fromisoformat(value).tzinfo is not None
    elif hasattr(expected, "as_dict") and isinstance(value, dict):
        return _faults_in_model(value, expected, path, writing)
    else:
        fits = type(value) is expected or (expected is float and type(value) is int)
    return [] if fits else [f"{path}: {value!r} is not {expected}"]


def _faults_in_model(value, model, path, writing):
    fields, faults = _fields(model), []
    for key, item in value.items():
        if key not in fields:
            faults.append(f"{path}.{key}: unknown to {model.__name__}")
        elif writing and not fields[key].writable:
            faults.append(f"{path}.{key}: read-only")
        else:
            faults += faults_in(item, fields[key].type, f"{path}.{key}", writing)
    required = (key for key, field in fields.items() if field.required and (field.writable or not writing))
    return faults + [f"{path}.{key}: required" for key in required if key not in value]


class Field(typing.NamedTuple):
    type: object
    writable: bool
    required: bool


@functools.cache
def _fields(model):
    model()  # the SDK works its fields out on first use
    models = sys.modules[model.__module__.rpartition(".")[0]]
    hints = typing.get_type_hints(model, localns={"_models": models})
    return {
        field._rest_name: Field(
            hints[name], "create" in (field._visibility or ["create"]), type(None) not in typing.get_args(hints[name])
        )
        for name, field in model._attr_to_rest_field.items()
    }
