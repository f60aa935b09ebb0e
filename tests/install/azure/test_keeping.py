"""What a destroy leaves on Azure, where a group would take everything in it along."""

import pytest

from nodesmith.install.errors import InfrastructureError
from nodesmith.providers.azure.simulator.blobs import STORAGE
from nodesmith.providers.azure.simulator.infra import is_tracked
from nodesmith.providers.azure.simulator.rbac import LOCKS
from nodesmith.providers.azure.simulator.store import DISKS, NETWORKS, VMS
from tests.install.azure.backend import BY_DRIVER, REGION
from tests.install.azure.test_subscription import ONE_MASTER
from tests.install.site import infra_id_of, persistent_volume, snapshot_content
from tests.support.cluster import patched

SNAPSHOTS = "Microsoft.Compute/snapshots"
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
    assert await backend.resources() == empty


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
