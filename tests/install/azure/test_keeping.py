"""What a destroy leaves on Azure, where a group would take everything in it along."""

import pytest

from nodesmith.install.directory import Directory
from nodesmith.install.errors import InfrastructureError
from nodesmith.providers.azure.install.sweeper import NOT_OURS, PARTLY_SEEN
from nodesmith.providers.azure.simulator.blobs import STORAGE
from nodesmith.providers.azure.simulator.infra import is_tracked
from nodesmith.providers.azure.simulator.rbac import LOCKS
from nodesmith.providers.azure.simulator.store import BALANCERS, DISKS, NETWORKS, PRIVATE_ZONES, PUBLIC_IPS, VMS
from tests.install.azure.backend import BY_DRIVER, REGION
from tests.install.azure.test_subscription import ONE_MASTER
from tests.install.site import infra_id_of, persistent_volume, snapshot_content
from tests.support.cluster import patched

SNAPSHOTS = "Microsoft.Compute/snapshots"
ENDPOINTS = "Microsoft.Network/privateEndpoints"
COPIED = {"properties": {"creationData": {"createOption": "Copy"}}}


async def installed(site, config):
    directory, before = site.directory(patched(config, ONE_MASTER)), await site.backend.resources()
    await site.create(directory, "kubeadm")
    return directory, site.backend.named(VMS, f"{infra_id_of(directory)}-master-0"), before


def left_in(backend, group):
    return {each.name for each in backend.store.all() if is_tracked(each) and each.group == group}


def lock(backend, resource):
    return backend.azure.infra.put(f"{resource.id}/providers/{LOCKS}/mine", {"properties": {"level": "CanNotDelete"}})


async def test_data_that_is_to_be_kept_stays_with_the_group_and_all_else_goes(site):
    backend, compute = site.backend, site.backend.azure.compute
    directory, vm, empty = await installed(site, await backend.config("demo", "kubeadm"))
    policies = {"retained": "Retain", "doomed-by-its-vm": "Retain", "scratch": "Delete"}
    objects = [
        persistent_volume(name, each, await backend.provision(infra_id_of(directory), name))
        for name, each in policies.items()
    ]
    for name in ("outliving", "disposable", "left-earlier"):
        compute.add_disk(vm.group, name, REGION, vm.body["tags"])
    for name, option in {
        "doomed-by-its-vm": "Delete",
        "outliving": "Detach",
        "disposable": "Delete",
        "scratch": "Detach",
    }.items():
        compute.attach(vm, backend.named(DISKS, name))
        vm.properties["storageProfile"]["dataDisks"][-1]["deleteOption"] = option
    for name, policy in {"nightly": "Retain", "hourly": "Delete"}.items():
        snapshot = backend.put(vm.group, SNAPSHOTS, name, COPIED | {"tags": BY_DRIVER})
        objects.append(snapshot_content(f"of-{name}", policy, snapshot.id))
    backend.put(vm.group, SNAPSHOTS, "by-hand", COPIED)
    # As a policy does that makes resources inherit their group's tags.
    for kind, name in ((SNAPSHOTS, "tagged"), (STORAGE, "backups"), (STORAGE, "imageregistrydemo")):
        backend.put(vm.group, kind, name, (COPIED if kind == SNAPSHOTS else {}) | {"tags": vm.body["tags"]})
    backend.put(vm.group, STORAGE, "shares", {"tags": BY_DRIVER})
    objects.append(persistent_volume("files", "Retain", {"volumeHandle": f"{vm.group}#shares#files###default"}))

    async with site.answering(directory, *objects):
        await site.destroy(directory)
    kept = {"retained", "doomed-by-its-vm", "outliving", "left-earlier", "nightly", "by-hand", "shares"}
    assert left_in(backend, vm.group) == kept | {"tagged", "backups"}
    assert not backend.azure.infra.definitions.custom

    await site.destroy(directory, delete_kept=True)
    assert left_in(backend, vm.group) == {"by-hand"}
    backend.store.remove(backend.named(SNAPSHOTS, "by-hand"))
    await site.destroy(directory)
    assert await backend.resources() == empty


async def test_the_users_resources_stay_with_what_they_use_even_with_the_flag(site):
    backend, compute = site.backend, site.backend.azure.compute
    directory, vm, empty = await installed(site, await backend.config("demo", "kubeadm"))
    infra_id = infra_id_of(directory)
    [subnet, _] = backend.named(NETWORKS, f"{infra_id}-vnet").properties["subnets"]
    theirs = [
        backend.put(vm.group, "Microsoft.Sql/servers", "orders", {}),
        backend.put(vm.group, PUBLIC_IPS, f"{infra_id}-bastion", {}),
        backend.put(vm.group, STORAGE, "notes", {"tags": {"created-by": "alice"}}),
        backend.put(vm.group, ENDPOINTS, "to-orders", {"properties": {"subnet": {"id": subnet["id"]}}}),
        compute.add_disk(vm.group, "next-door", REGION, BY_DRIVER | {"kubernetes.io_cluster.other": "owned"}),
        compute.add_disk(vm.group, "borrowed", REGION),
    ]
    compute.attach(vm, theirs[-1])
    vm.properties["storageProfile"]["dataDisks"][-1]["deleteOption"] = "Delete"

    await site.destroy(directory, delete_kept=True)
    assert left_in(backend, vm.group) == {each.name for each in theirs} | {f"{infra_id}-vnet", f"{infra_id}-nsg"}
    said = "\n".join(site.said.lines)
    assert f"kept server orders in {vm.group}: {NOT_OURS}" in said
    assert "--delete-kept" not in said
    assert not directory.metadata.exists()

    for each in theirs:
        backend.store.remove(each)
    await site.destroy(directory)
    assert await backend.resources() == empty


async def test_what_the_cloud_controller_and_the_drivers_leave_untagged_is_the_clusters(site):
    backend, group = site.backend, "demo-abcde-rg"
    backend.azure.add_group(group, REGION, {"kubernetes.io_cluster.demo-abcde": "owned"})
    backend.put(group, BALANCERS, "demo-abcde-internal", {"properties": {"frontendIPConfigurations": []}})
    backend.put(group, PUBLIC_IPS, "demo-abcde-a1", {"tags": {"k8s-azure-cluster-name": "demo-abcde"}})
    backend.put(group, STORAGE, "f1234", {"tags": {"k8s-azure-created-by": "azure"}})
    backend.put(group, ENDPOINTS, "f1234-pvtendpoint", {})
    network = backend.put(group, NETWORKS, "demo-abcde-vnet", {"properties": {"subnets": []}})
    zone = backend.put(group, PRIVATE_ZONES, "privatelink.file.core.windows.net", {"location": "global"})
    link = {"location": "global", "properties": {"virtualNetwork": {"id": network.id}}}
    backend.azure.infra.put(f"{zone.id}/virtualNetworkLinks/demo-abcde-vnet-vnetlink", link)
    backend.azure.compute.add_disk(group, "demo-abcde-worker-eastus1-x7k2p_OSDisk", REGION)
    backend.put(group, PUBLIC_IPS, "mine", {})

    await site.destroy(Directory(site.root / "nowhere"), infra_id="demo-abcde", platform="azure", delete_kept=True)
    assert left_in(backend, group) == {"mine"}


async def test_a_group_stays_if_its_listing_may_hide_the_users_resources(site):
    backend, group, owned = site.backend, "demo-abcde-rg", {"kubernetes.io_cluster.demo-abcde": "owned"}
    backend.azure.add_group(group, REGION, owned)
    backend.put(group, PUBLIC_IPS, "billed", {"tags": owned})
    backend.put(group, "Microsoft.Sql/servers", "orders", {})
    backend.role -= {"*/read"}
    await site.destroy(Directory(site.root / "nowhere"), infra_id="demo-abcde", platform="azure")
    assert left_in(backend, group) == {"orders"}
    assert [line for line in site.said.lines if PARTLY_SEEN in line]


async def test_a_locked_vm_keeps_what_it_uses_until_its_lock_is_deleted(site):
    backend = site.backend
    directory, vm, empty = await installed(site, await backend.config("demo", "kubeadm"))
    held, infra_id = lock(backend, vm), infra_id_of(directory)
    await site.destroy(directory)
    used = ("master-0", "master-0-nic", "master-0_OSDisk", "control-plane", "vnet", "nsg", "internal", "pip-v4")
    assert left_in(backend, vm.group) == {infra_id, *(f"{infra_id}-{each}" for each in used)}
    assert [line for line in site.said.lines if f"{vm.name} has the lock mine" in line]
    with pytest.raises(InfrastructureError):
        await site.destroy(directory, delete_kept=True)

    backend.store.remove(held)
    await site.destroy(directory)
    assert await backend.resources() == empty


@pytest.mark.full
async def test_a_lock_on_the_users_network_keeps_only_the_roles_there_and_what_leads_to_them(site):
    backend = site.backend
    directory, vm, supplied = await installed(site, await backend.config_on_existing_network("demo", "kubeadm"))
    held = lock(backend, backend.named(NETWORKS, "own"))
    await site.destroy(directory)
    assert left_in(backend, vm.group) == {"own", f"{infra_id_of(directory)}-control-plane"}

    backend.store.remove(held)
    await site.destroy(directory)
    assert await backend.resources() == supplied
