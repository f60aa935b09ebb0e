"""The request bodies that create a public address, a NIC and a VM."""

import base64
import functools
import secrets
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from nodesmith.api.core import Json
from nodesmith.providers.azure import names
from nodesmith.providers.azure.lookups import Memberships, Wiring
from nodesmith.providers.azure.plan import LaunchPlan
from nodesmith.providers.azure.resources import AVAILABILITY_SETS, NICS, PUBLIC_IPS, VMS, Group, Target
from nodesmith.providers.azure.spec import (
    AzureSpec,
    DataDisk,
    ImageType,
    ManagedDisk,
    OsType,
    Switch,
    UefiSettings,
)

# The paths of the fields that Stack Hub's version of the API does not know.
VM_FIELDS_BEYOND_STACK_HUB = (
    "identity",
    "plan",
    "properties.additionalCapabilities",
    "properties.billingProfile",
    "properties.capacityReservation",
    "properties.evictionPolicy",
    "properties.priority",
    "properties.securityProfile",
    "properties.storageProfile.dataDisks.deleteOption",
    "properties.storageProfile.osDisk.caching",
    "properties.storageProfile.osDisk.deleteOption",
    "properties.storageProfile.osDisk.diffDiskSettings",
    "properties.storageProfile.osDisk.managedDisk.diskEncryptionSet",
    "properties.storageProfile.osDisk.managedDisk.securityProfile",
)
NIC_FIELDS_BEYOND_STACK_HUB = ("properties.enableAcceleratedNetworking",)

ADMINISTRATOR = "capi"

# Windows does not run its custom data, so it logs on once to do that.
AUTO_LOGON = (
    "<AutoLogon><Username>{user}</Username><Password><Value>{password}</Value></Password>"
    "<Enabled>true</Enabled><LogonCount>1</LogonCount></AutoLogon>"
)
COMMAND = (
    "<SynchronousCommand><Description>{}</Description><CommandLine>{}</CommandLine><Order>{}</Order>"
    "</SynchronousCommand>"
)
FIRST_LOGON = "<FirstLogonCommands>{}{}</FirstLogonCommands>".format(
    COMMAND.format("Copy the user data", r'cmd /c "copy C:\AzureData\CustomData.bin C:\init.ps1"', 11),
    COMMAND.format(
        "Run the user data", r"powershell.exe -NonInteractive -ExecutionPolicy Bypass -File C:\init.ps1", 12
    ),
)


@dataclass(frozen=True, kw_only=True)
class RequestInputs:
    """Everything that one Machine's requests are made from."""

    name: str
    cluster: str
    group: Group
    spec: AzureSpec
    plan: LaunchPlan
    wiring: Wiring
    tags: Mapping[str, str]
    stack_hub: bool

    @property
    def vm(self) -> Target:
        return self.group.one(VMS, self.name)

    @property
    def nic(self) -> Target:
        return self.group.one(NICS, names.nic(self.name))

    @property
    def public_ip(self) -> Target:
        return self.group.one(PUBLIC_IPS, names.public_ip(self.cluster, self.name))


def public_ip_request(inputs: RequestInputs) -> Json:
    properties = {
        "publicIPAddressVersion": "IPv4",
        "publicIPAllocationMethod": "Static",
        "dnsSettings": {"domainNameLabel": inputs.public_ip.name.lower()},
    }
    return _resource(inputs, {"sku": {"name": "Standard"}, "properties": properties})


def nic_request(inputs: RequestInputs) -> Json:
    wiring = inputs.wiring

    def configuration(name: str, version: str, memberships: Memberships, public_ip: str | None = None) -> Json:
        properties = {
            "primary": version == "IPv4",
            "subnet": _link(wiring.subnet),
            "privateIPAllocationMethod": "Dynamic",
            "privateIPAddressVersion": version,
            "publicIPAddress": _link(public_ip),
            "loadBalancerBackendAddressPools": [_link(pool) for pool in memberships.pools],
            "loadBalancerInboundNatRules": [_link(rule) for rule in memberships.nat_rules],
            # Azure wants the same groups on every configuration of a NIC.
            "applicationSecurityGroups": [_link(group) for group in wiring.application_groups] or None,
        }
        return {"name": name, "properties": properties}

    configurations = [
        configuration("pipConfig", "IPv4", wiring.ipv4, inputs.public_ip.id if inputs.spec.public_ip else None)
    ]
    if wiring.ipv6:
        configurations.append(configuration("pipConfig-v6", "IPv6", wiring.ipv6))
    properties = {
        "ipConfigurations": configurations,
        "networkSecurityGroup": _link(wiring.security_group),
        "enableAcceleratedNetworking": inputs.spec.accelerated_networking,
    }
    return _resource(inputs, {"properties": properties}, NIC_FIELDS_BEYOND_STACK_HUB)


def vm_request(inputs: RequestInputs, os_profile: Json) -> Json:
    spec, image, boot = inputs.spec, inputs.spec.image, inputs.spec.diagnostics.boot
    in_set, reservation = spec.availability_set or inputs.plan.automatic_set, spec.capacity_reservation_group_id
    properties = {
        "hardwareProfile": {"vmSize": inputs.plan.size},
        "osProfile": os_profile,
        "storageProfile": {
            "imageReference": _image(inputs),
            "osDisk": _os_disk(inputs),
            "dataDisks": [_data_disk(inputs.name, disk) for disk in spec.data_disks],
        },
        "networkProfile": {"networkInterfaces": [{"id": inputs.nic.id, "properties": {"primary": True}}]},
        "availabilitySet": in_set and _link(inputs.group.one(AVAILABILITY_SETS, in_set).id),
        "capacityReservation": reservation and {"capacityReservationGroup": _link(reservation)},
        "additionalCapabilities": _capabilities(spec),
        "securityProfile": _security_profile(spec),
        "diagnosticsProfile": boot and {"bootDiagnostics": {"enabled": True, "storageUri": boot.storage_uri}},
        **_spot(spec),
    }
    purchased = image.type is not ImageType.NO_PLAN and image.publisher and image.offer and image.sku
    body = {
        "zones": [spec.zone] if spec.zone else None,
        "plan": {"publisher": image.publisher, "product": image.offer, "name": image.sku} if purchased else None,
        "identity": _identity(inputs),
        "properties": properties,
    }
    return _resource(inputs, body, VM_FIELDS_BEYOND_STACK_HUB)


def os_profile(name: str, spec: AzureSpec, user_data: bytes) -> Json:
    """Return a VM's osProfile: its name, its administrator and its user data."""
    password = f"{secrets.token_urlsafe(32)}aA1-"  # Azure insists on several kinds of character
    profile: Json = {
        "computerName": name,
        "adminUsername": ADMINISTRATOR,
        "adminPassword": password,
        "customData": base64.b64encode(user_data).decode() or None,
    }
    if spec.os_disk.os_type is OsType.LINUX:
        key = {"path": f"/home/{ADMINISTRATOR}/.ssh/authorized_keys", "keyData": spec.ssh_public_key or _useless_key()}
        return profile | {"linuxConfiguration": {"ssh": {"publicKeys": [key]}}}
    settings = {
        "AutoLogon": AUTO_LOGON.format(user=ADMINISTRATOR, password=password),
        "FirstLogonCommands": FIRST_LOGON,
    }
    unattended = [
        {
            "passName": "OobeSystem",
            "componentName": "Microsoft-Windows-Shell-Setup",
            "settingName": name,
            "content": xml,
        }
        for name, xml in settings.items()
    ]
    return profile | {
        "windowsConfiguration": {"enableAutomaticUpdates": False, "additionalUnattendContent": unattended}
    }


def secrets_in(profile: Json) -> list[str]:
    """Return the values of an osProfile that must be redacted from errors."""
    return [profile["adminPassword"], profile["customData"] or ""]


def _image(inputs: RequestInputs) -> Json:
    image = inputs.spec.image
    if image.resource_id is None:
        return {"publisher": image.publisher, "offer": image.offer, "sku": image.sku, "version": image.version}
    return {"id": image.whole_id(inputs.group.subscription)}


def _os_disk(inputs: RequestInputs) -> Json:
    disk = inputs.spec.os_disk
    security, ephemeral = disk.managed_disk.security_profile, disk.disk_settings.ephemeral_storage_location
    confidential = security.security_encryption_type and {
        "securityEncryptionType": security.security_encryption_type,
        "diskEncryptionSet": _link(security.disk_encryption_set.id),
    }
    return {
        "name": names.disk(inputs.name),
        "osType": disk.os_type,
        "createOption": "FromImage",
        "deleteOption": "Delete",
        "diskSizeGB": disk.disk_size_gb or None,
        "caching": disk.caching_type,
        "diffDiskSettings": ephemeral and {"option": ephemeral},
        "managedDisk": _managed_disk(disk.managed_disk) | {"securityProfile": confidential},
    }


def _data_disk(machine_name: str, disk: DataDisk) -> Json:
    return {
        "name": names.disk(machine_name, disk.name_suffix),
        "lun": disk.lun,
        "createOption": "Empty",
        "deleteOption": disk.deletion_policy,
        "diskSizeGB": disk.disk_size_gb,
        "caching": disk.caching_type,
        "managedDisk": _managed_disk(disk.managed_disk),
    }


def _managed_disk(disk: ManagedDisk) -> Json:
    return {"storageAccountType": disk.storage_account_type, "diskEncryptionSet": _link(disk.disk_encryption_set.id)}


def _capabilities(spec: AzureSpec) -> Json | None:
    if spec.ultra_ssd_capability is None and not any(disk.ultra for disk in spec.data_disks):
        return None
    return {"ultraSSDEnabled": spec.ultra_ssd_capability is not Switch.DISABLED}


def _security_profile(spec: AzureSpec) -> Json | None:
    at_host, settings = spec.security_profile.encryption_at_host, spec.security_profile.settings
    if settings.uefi == UefiSettings():
        return None if at_host is None else {"encryptionAtHost": at_host}
    uefi = {"secureBootEnabled": settings.uefi.boots_securely, "vTpmEnabled": settings.uefi.has_tpm}
    return {"encryptionAtHost": at_host, "securityType": settings.security_type, "uefiSettings": uefi}


def _spot(spec: AzureSpec) -> Json:
    if (options := spec.spot_vm_options) is None:
        return {}
    billing = None if options.max_price is None else {"maxPrice": options.max_price}
    return {"priority": "Spot", "evictionPolicy": "Delete", "billingProfile": billing}


def _identity(inputs: RequestInputs) -> Json | None:
    if not (identity := inputs.spec.managed_identity):
        return None
    return {"type": "UserAssigned", "userAssignedIdentities": {inputs.group.identity_id(identity): {}}}


def _link(resource_id: str | None) -> Json | None:
    return {"id": resource_id} if resource_id else None


def _resource(inputs: RequestInputs, fields: Json, beyond_stack_hub: tuple[str, ...] = ()) -> Json:
    """Return a body with its location and tags, and without the fields that are None or that the cloud lacks."""
    omitted = beyond_stack_hub if inputs.stack_hub else ()

    def pruned(value: Any, path: str) -> Any:
        if isinstance(value, list):
            return [pruned(item, path) for item in value]
        if not isinstance(value, dict):
            return value
        kept = (key for key in value if value[key] is not None and path + key not in omitted)
        return {key: pruned(value[key], f"{path}{key}.") for key in kept}

    return {"location": inputs.plan.region, "tags": dict(inputs.tags), **pruned(fields, "")}


@functools.cache
def _useless_key() -> str:
    """Return a public key whose private half nobody has."""
    key = rsa.generate_private_key(public_exponent=65537, key_size=2048).public_key()
    return key.public_bytes(Encoding.OpenSSH, PublicFormat.OpenSSH).decode()
