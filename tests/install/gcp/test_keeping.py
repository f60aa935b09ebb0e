"""What a destroy leaves on Google Cloud."""

import pytest

from nodesmith.install.errors import InfrastructureError
from nodesmith.install.removal import next_wave
from nodesmith.install.sweeper import Target
from nodesmith.providers.gcp.install.names import Names
from nodesmith.providers.gcp.install.sweeper import GcpSweeper
from nodesmith.providers.gcp.simulator.wire import own_path
from nodesmith.standalone import StandaloneEnvironment
from tests.install.gcp.backend import GLOBAL, PROJECT, REGION, ZONES
from tests.install.gcp.test_destroy import DISKS, add_workers, by_id_alone
from tests.install.site import infra_id_of, persistent_volume
from tests.support.cluster import patched


async def test_retained_and_outliving_disks_and_a_protected_instance_stay_until_they_are_asked_for(site):
    backend, gce, state = site.backend, site.backend.gce, site.backend.state
    config = patched(await backend.config("demo", "kubeadm"), {"controlPlane": {"replicas": 1}})
    directory, empty = site.directory(config), await backend.resources()
    await site.create(directory, "kubeadm")
    label, [master] = (
        {f"kubernetes-io-cluster-{(infra_id := infra_id_of(directory))}": "owned"},
        state.every("instances"),
    )
    master["deletionProtection"] = True
    add_workers(backend, infra_id, 1)
    worker = state.require(f"projects/{PROJECT}/zones/{ZONES[0]}/instances/gpu-0")
    policies = {"retained": "Retain", "doomed-by-its-vm": "Retain", "scratch": "Delete"}
    volumes = [
        persistent_volume(name, each, await backend.provision(infra_id, name)) for name, each in policies.items()
    ]
    gce.instances.attach(worker, state.require(f"{DISKS}/doomed-by-its-vm"), auto_delete=True)
    gce.instances.attach(worker, state.add(f"{DISKS}/outliving", labels=label), auto_delete=False)
    gce.instances.attach(worker, state.add(f"{DISKS}/disposable", labels=label), auto_delete=True)
    state.add(f"{DISKS}/left-earlier", labels=label)
    state.add(f"{DISKS}/of-a-failed-launch", labels=label, description="Deleted with Machine 1")

    async with site.answering(directory, *volumes):
        await site.destroy(directory)
    disks = {"retained", "doomed-by-its-vm", "outliving", "left-earlier", master["name"]}
    assert {each["name"] for each in state.every("disks")} == disks
    assert state.every("instances") == [master]
    assert [each["name"] for each in state.every("subnetworks")] == [f"{infra_id}-master-subnet"]
    assert f"{infra_id}-m@" not in str(gce.iam.bindings[PROJECT]), "the master could still launch workers"

    await site.destroy(directory, delete_kept=True)
    assert await backend.resources() == empty
    assert not state.find(own_path(master))


async def test_a_protected_share_and_a_bucket_with_a_retention_policy_are_never_deleted(site):
    gce, label = site.backend.gce, {"kubernetes-io-cluster-demo-bcdfg": "owned"}
    for name, protected in (("protected", True), ("plain", False)):
        path = f"projects/{PROJECT}/locations/{ZONES[0]}/instances/{name}"
        gce.shares[path] = {"name": path, "labels": label, "deletionProtectionEnabled": protected}
    gce.storage.add_bucket(
        PROJECT, {"name": "demo-bcdfg-audit", "labels": label, "retentionPolicy": {"retentionPeriod": "9"}}
    )
    gce.storage.add_bucket(PROJECT, {"name": "demo-bcdfg-backups", "labels": label})
    await by_id_alone(site, "demo-bcdfg")
    assert not site.backend.traffic.changes, "no cluster said that the plain share or the backups may go"

    with pytest.raises(InfrastructureError):
        await by_id_alone(site, "demo-bcdfg", delete_kept=True)
    assert site.backend.traffic.changes == {"filestoreInstances.delete": 1, "buckets.delete": 1}
    assert [name.rpartition("/")[2] for name in gce.shares] == ["protected"]


async def test_the_network_stays_while_shares_that_may_need_it_cannot_be_listed(site):
    backend, names = site.backend, Names("demo-bcdfg", PROJECT, REGION)
    body = {"name": names.of("network"), "description": names.description}
    backend.gce.networking.create(f"{GLOBAL}/networks", body)
    backend.role.remove("file.instances.list")
    target = Target(infra_id=names.infra_id, platform="gcp", details={"projectID": PROJECT, "region": REGION})
    sweeper = GcpSweeper(target, StandaloneEnvironment(site.clock, names.infra_id))
    network, shares = await sweeper.cluster_leftovers()
    await sweeper.close()
    assert next_wave([network, shares], stuck=[shares.name]) == [shares]


async def test_the_cluster_is_asked_what_to_retain_although_buckets_cannot_be_listed(site):
    backend, bucket = site.backend, f"demo-bcdfg-image-registry-{REGION}-abc"
    directory = site.openshift_directory(await backend.config("demo", "openshift"), "demo-bcdfg")
    backend.gce.storage.add_bucket(PROJECT, {"name": bucket})
    backend.role.remove("storage.buckets.list")
    retained = persistent_volume("images", "Retain", {"driver": "gcsfuse.csi.storage.gke.io", "volumeHandle": bucket})
    async with site.answering(directory, retained):
        with pytest.raises(InfrastructureError):
            await site.destroy(directory, timeout=0)

    backend.role.add("storage.buckets.list")
    await site.destroy(directory)
    assert bucket in backend.gce.storage.buckets
