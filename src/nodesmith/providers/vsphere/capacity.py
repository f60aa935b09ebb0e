"""What a Node of a spec would have: its size, and the labels that vSphere's cloud controller would give it."""

import contextlib
from dataclasses import replace

from pyVmomi import vim

from nodesmith.api import keys
from nodesmith.cloud.errors import CloudError, Forbidden, InvalidConfiguration, MissingInput
from nodesmith.cloud.provider import Capacity
from nodesmith.providers.vsphere.clone import KIB_PER_GIB, snapshot_of
from nodesmith.providers.vsphere.cloudconf import Categories, read_cloud_conf
from nodesmith.providers.vsphere.disks import disks_among
from nodesmith.providers.vsphere.lookups import Datacenter
from nodesmith.providers.vsphere.scope import Scope
from nodesmith.providers.vsphere.soap import retrieve, traversal
from nodesmith.providers.vsphere.spec import VSphereSpec
from nodesmith.providers.vsphere.tags import ZoneQuery, read_zone_labels

ARCHITECTURE = "amd64"  # all that ESXi supports
LASTING_FAULTS = (InvalidConfiguration, MissingInput, Forbidden)
# How every release of the cloud controller names a guest in an instance type. Releases disagree on RHEL 8 and later,
# and so on RHCOS: such a Node's type cannot be foretold.
GUEST_NAMES = {
    "coreos64Guest": "coreos",
    "other3xLinux64Guest": "linux",
    "otherLinux64Guest": "linux",
    "rhel7_64Guest": "rhel7",
    "ubuntu64Guest": "ubuntu",
    "vmwarePhoton64Guest": "photon",
}
OPENSHIFT_CATEGORIES = Categories("openshift-region", "openshift-zone")  # its storage driver labels Nodes by these


async def capacity_of(scope: Scope, spec: VSphereSpec) -> Capacity:
    lookups = scope.lookups
    datacenter = await lookups.datacenter(spec.workspace.datacenter)
    folder = await lookups.folder(datacenter, spec.workspace.folder)
    template = await lookups.template(datacenter, folder, spec.template)
    inherited = await lookups.hardware(template.ref)
    cpus, memory_mib = spec.num_cpus or inherited.cpus, spec.memory_mib or inherited.memory_mib
    capacity = Capacity(cpus=cpus, memory_mib=memory_mib, architecture=ARCHITECTURE)
    if disks := disks_among(template.devices):
        grown = spec.disk_gib if snapshot_of(spec, template) is None else 0
        capacity = replace(capacity, disk_gib=max(grown, disks[0].capacityInKB // KIB_PER_GIB) or None)
    labels = guest_labels(inherited.guest_id, cpus, memory_mib)
    with contextlib.suppress(*LASTING_FAULTS):
        labels |= await _zone_labels(scope, datacenter, spec)
    return replace(capacity, labels=labels)


def guest_labels(guest_id: str, cpus: int, memory_mib: int) -> dict[str, str]:
    labels = {"kubernetes.io/os": "windows" if guest_id.startswith("win") else "linux"} if guest_id else {}
    if name := GUEST_NAMES.get(guest_id):
        labels["node.kubernetes.io/instance-type"] = f"vsphere-vm.cpu-{cpus}.mem-{memory_mib // 1024}gb.os-{name}"
    return labels


async def _zone_labels(scope: Scope, datacenter: Datacenter, spec: VSphereSpec) -> dict[str, str]:
    """Return the region and zone labels on which all hosts that could get the VM agree."""
    categories = (await read_cloud_conf(scope.env)).categories
    if categories is None or not all(categories):  # the cloud controller then labels nothing
        return {}
    cluster = await scope.lookups.owner(await scope.lookups.pool(datacenter, spec.workspace.resource_pool))
    hosts = await retrieve(scope.soap, [cluster], {vim.HostSystem: ("name",)}, traversal(vim.ComputeResource, "host"))
    queries = [ZoneQuery(host, categories) for host in hosts]
    answers = list((await read_zone_labels(scope.soap, scope.tagging, queries)).values()) if queries else []
    places = [answer for answer in answers if not isinstance(answer, CloudError) and all(answer.values())]
    if len(places) < len(answers):
        return {}
    labels = {}
    for level, key, category in zip(Categories._fields, (keys.REGION_LABEL, keys.ZONE_LABEL), categories, strict=True):
        if len(names := {place[key] for place in places}) == 1:
            name = names.pop()
            labels[f"topology.kubernetes.io/{level}"] = name
            if categories == OPENSHIFT_CATEGORIES:
                labels[f"topology.csi.vmware.com/{category}"] = name
    return labels
