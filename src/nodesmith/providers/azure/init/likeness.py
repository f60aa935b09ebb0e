"""Turns Azure's description of a VM into a providerSpec. Nothing here does I/O."""

import base64
import shlex
from collections.abc import Sequence
from dataclasses import dataclass

from nodesmith.api.core import Json
from nodesmith.init.clouds import Likeness, Login, Remarks, given
from nodesmith.install.config.model import WORKER
from nodesmith.providers.azure import PLUGIN, credentials
from nodesmith.providers.azure.install.builder import node_setup
from nodesmith.providers.azure.resources import name_in, same, split_version
from nodesmith.providers.azure.spec import USUAL_SECRET, ImageType, SecurityType, Switch
from nodesmith.wording import counted

SWITCHES = {True: Switch.ENABLED.value, False: Switch.DISABLED.value}
LOGIN_VARIABLES = {credentials.TENANT: "TENANT_ID", credentials.CLIENT: "CLIENT_ID"}
LOGIN_VARIABLES |= {credentials.CLIENT_SECRET: "CLIENT_SECRET"}


@dataclass(frozen=True, kw_only=True)
class Reading:
    """What Azure said of one VM."""

    vm: Json
    scale_set: Json  # empty unless the VM is in a uniform one, which then has part of its settings
    nic: Json  # the primary one, or a scale set's configuration of it
    other_nics: int
    balancers: Sequence[Json]  # those whose pools the NIC is in

    @property
    def group(self) -> str:
        return _group_of(self.vm["id"])


def primary_of(entries: Sequence[Json]) -> Json:
    """Return the primary NIC or IP configuration. A lone one need not say that it is."""
    return next((entry for entry in entries if entry.get("properties", {}).get("primary")), entries[0])


def balancer_ids(nic: Json) -> list[str]:
    ids = (pool.rsplit("/", 2)[0] for pool in sorted(_pools(nic)))
    return list({each.lower(): each for each in ids}.values())


def describe(reading: Reading, namespace: str, found_by: str) -> Likeness:
    remarks, vm = Remarks(), reading.vm
    properties = reading.scale_set.get("properties", {}).get("virtualMachineProfile", {}) | vm["properties"]
    storage, zone = properties["storageProfile"], next(iter(vm.get("zones") or ()), "")
    size = properties.get("hardwareProfile", {}).get("vmSize") or vm["sku"]["name"]
    image, network = _image(storage.get("imageReference", {}), vm.get("plan"), remarks), _network(reading, remarks)
    identity = _identity(vm.get("identity") or reading.scale_set.get("identity") or {}, remarks)
    os_disk, data_disks = _os_disk(storage["osDisk"]), _data_disks(storage.get("dataDisks", ()), remarks)
    if "diskSizeGB" not in os_disk:
        os_disk["diskSizeGB"] = remarks.unknown(
            "osDisk.diskSizeGB", "Azure does not report the size while the VM is deallocated"
        )
    if storage["osDisk"].get("encryptionSettings", {}).get("enabled"):
        remarks.omit("Azure Disk Encryption. For a Machine, set securityProfile.encryptionAtHost")
    spot = properties.get("priority") in ("Spot", "Low")
    price = properties.get("billingProfile", {}).get("maxPrice", -1)
    keys = properties.get("osProfile", {}).get("linuxConfiguration", {}).get("ssh", {}).get("publicKeys", ())
    diagnosed = properties.get("diagnosticsProfile", {}).get("bootDiagnostics", {}).get("enabled")
    spec = {
        "apiVersion": "machine.openshift.io/v1beta1",
        "kind": PLUGIN.spec_kind,
        **given(location=vm["location"], zone=zone, resourceGroup=reading.group, vmSize=size, image=image),
        **network,
        **given(
            managedIdentity=identity,
            osDisk=os_disk,
            dataDisks=data_disks,
            ultraSSDCapability="Enabled" if properties.get("additionalCapabilities", {}).get("ultraSSDEnabled") else "",
            securityProfile=_security(properties.get("securityProfile", {})),
            sshPublicKey=keys and base64.b64encode(keys[0].get("keyData", "").encode()).decode(),
            diagnostics={"boot": {"storageAccountType": "AzureManaged"}} if diagnosed else None,
        ),
        **({"spotVMOptions": given(maxPrice=str(price) if price > 0 else None)} if spot else {}),
        "credentialsSecret": {"name": USUAL_SECRET, "namespace": namespace},
    }
    disks = [os_disk, *data_disks]
    return Likeness(
        provider_id=f"azure://{vm['id']}",
        found_by=found_by,
        zone=zone,
        realm=f"{network['vnet']} in {vm['location']}".lower(),
        spec=spec,
        summary={
            "Type": size,
            "Image": image.get("resourceID")
            or ":".join(image[key] for key in ("publisher", "offer", "sku", "version")),
            "Network": f"{network['subnet']} in {network['vnet']}",
            "Identity": name_in(identity),
            "Disks": ", ".join(
                f"{disk.get('diskSizeGB')} GiB {disk.get('managedDisk', {}).get('storageAccountType', '')}".strip()
                for disk in disks
            ),
        },
        spot=spot,
        public="publicIP" in network,
        tag_keys=list(vm.get("tags") or ()),
        remarks=remarks,
        setup=node_setup("", reading.group, WORKER),
        login=_login(vm["id"].split("/")[2]),
    )


def _login(subscription: str) -> Login:
    flags = [f"--from-literal={credentials.SUBSCRIPTION}={shlex.quote(subscription)}"]
    flags += (f'--from-literal={key}="${variable}"' for key, variable in LOGIN_VARIABLES.items())
    return Login(secret=USUAL_SECRET, flags=flags, holder="a service principal")


def _group_of(resource_id: str) -> str:
    return resource_id.split("/")[4]


def _pools(nic: Json) -> set[str]:
    configuration = primary_of(nic["properties"]["ipConfigurations"])["properties"]
    return {pool["id"] for pool in configuration.get("loadBalancerBackendAddressPools") or ()}


def _image(reference: Json, plan: Json | None, remarks: Remarks) -> Json:
    """Return the very version that the VM was made from, even if it asked for the latest."""
    exact = reference.get("exactVersion")
    if image_id := reference.get("id"):
        if exact and "/galleries/" in image_id.lower():
            image_id = f"{split_version(image_id)[0]}/versions/{exact}"
        if plan:
            remarks.omit("The purchase plan of its image, without which Azure refuses that image")
        return {"resourceID": image_id}
    if not reference.get("publisher"):
        why = "it was made from a disk, or from a shared or community gallery, which a Machine cannot name"
        return {"resourceID": remarks.unknown("image", why)}
    image = {key: reference[key] for key in ("publisher", "offer", "sku")} | {"version": exact or reference["version"]}
    return image | given(type=plan and ImageType.WITH_PLAN.value)


def _network(reading: Reading, remarks: Remarks) -> Json:
    nic = reading.nic["properties"]
    configuration = primary_of(nic["ipConfigurations"])["properties"]
    subnet = configuration["subnet"]["id"]

    def named(link: Json) -> str:
        """Return the name by which a spec refers to a security group, which must be in the Machine's group."""
        if link and not same(_group_of(link["id"]), reading.group):
            remarks.omit(f"Its security group {name_in(link['id'])}, which is in another resource group")
            return ""
        return name_in(link.get("id", ""))

    firewall = nic.get("networkSecurityGroup") or {}
    security_group = name_in(firewall.get("id", ""))
    if firewall and not same(_group_of(firewall["id"]), reading.group):  # left out, it would open new workers up
        why = f"its security group {security_group} is in another resource group. Name a copy in {reading.group}"
        security_group = remarks.unknown("securityGroup", why)
    if reading.other_nics:
        remarks.omit(counted(reading.other_nics, "further network interface"))
    if nic.get("enableIPForwarding"):
        remarks.omit("IP forwarding, which a Machine's interface lacks. Pods that are routed need it")
    public = configuration.get("publicIPAddress") or configuration.get("publicIPAddressConfiguration")
    return given(
        networkResourceGroup=_group_of(subnet),
        vnet=subnet.split("/")[-3],
        subnet=name_in(subnet),
        securityGroup=security_group,
        applicationSecurityGroups=list(filter(None, map(named, configuration.get("applicationSecurityGroups") or ()))),
        acceleratedNetworking=nic.get("enableAcceleratedNetworking") or None,
        publicIP=bool(public) or None,
    ) | _balancers(reading, remarks)


def _balancers(reading: Reading, remarks: Remarks) -> Json:
    """Return the balancers to join. A Machine joins all of one's pools, so the VM must be in them all."""
    fields: Json = {}
    joined = {pool.lower() for pool in _pools(reading.nic)}
    for balancer in reading.balancers:
        properties = balancer["properties"]
        frontends = properties.get("frontendIPConfigurations", ())
        internal = any(each.get("properties", {}).get("privateIPAddress") for each in frontends)
        field = "internalLoadBalancer" if internal else "publicLoadBalancer"
        whole = {pool["id"].lower() for pool in properties.get("backendAddressPools", ())} <= joined
        if whole and field not in fields and same(_group_of(balancer["id"]), reading.group):
            fields[field] = balancer["name"]
        else:
            remarks.omit(f"Its place in the load balancer {balancer['name']}, which may be its way to the internet")
    return fields


def _identity(identity: Json, remarks: Remarks) -> str:
    first, *others = sorted(identity.get("userAssignedIdentities") or [""])
    if "SystemAssigned" in identity.get("type", ""):
        remarks.omit("Its system-assigned identity, which no other VM can have")
    if others:
        remarks.omit(f"Its other identities, because a Machine can have only one: {', '.join(map(name_in, others))}")
    return str(first)


def _managed(disk: Json) -> Json:
    managed = disk.get("managedDisk", {})
    security = managed.get("securityProfile", {})
    return given(
        storageAccountType=managed.get("storageAccountType"),
        diskEncryptionSet=given(id=managed.get("diskEncryptionSet", {}).get("id")),
        securityProfile=given(
            securityEncryptionType=security.get("securityEncryptionType"),
            diskEncryptionSet=given(id=security.get("diskEncryptionSet", {}).get("id")),
        ),
    )


def _os_disk(disk: Json) -> Json:
    return given(
        osType="Linux",
        diskSizeGB=disk.get("diskSizeGB"),
        cachingType=disk.get("caching"),
        diskSettings=given(ephemeralStorageLocation=disk.get("diffDiskSettings", {}).get("option")),
        managedDisk=_managed(disk),
    )


def _data_disks(disks: Sequence[Json], remarks: Remarks) -> list[Json]:
    """Return the disks that were made empty with the VM. Volumes are attached, and the image brings its own."""
    remarks.omit_volumes([disk["name"] for disk in disks if disk.get("createOption") not in ("Empty", "FromImage")])
    return [
        {"nameSuffix": f"data{disk['lun']}", "lun": disk["lun"], "deletionPolicy": "Delete"}
        | given(diskSizeGB=disk.get("diskSizeGB"), cachingType=disk.get("caching"), managedDisk=_managed(disk))
        for disk in disks
        if disk.get("createOption") == "Empty"
    ]


def _security(profile: Json) -> Json:
    uefi = profile.get("uefiSettings", {})
    switches = {
        "secureBoot": SWITCHES[bool(uefi.get("secureBootEnabled"))],
        "virtualizedTrustedPlatformModule": SWITCHES[bool(uefi.get("vTpmEnabled"))],
    }
    blocks = {SecurityType.TRUSTED_LAUNCH.value: "trustedLaunch", SecurityType.CONFIDENTIAL.value: "confidentialVM"}
    kind = profile.get("securityType", "")
    settings = {"securityType": kind, blocks[kind]: {"uefiSettings": switches}} if kind in blocks else None
    return given(encryptionAtHost=profile.get("encryptionAtHost") or None, settings=settings)
