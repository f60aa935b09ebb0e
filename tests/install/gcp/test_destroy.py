"""What is, and what is not, a cluster's on Google Cloud."""

import pytest

from nodesmith.install.assembly import AT_ONCE
from nodesmith.install.directory import Directory
from nodesmith.install.errors import ConfigurationError, InfrastructureError
from nodesmith.providers.gcp.install.names import Names
from nodesmith.providers.gcp.simulator.networking import COLLECTIONS
from nodesmith.providers.gcp.simulator.wire import Refusal, own_path
from tests.install.gcp.backend import GLOBAL, PROJECT, REGION, REGIONAL, ZONES
from tests.install.site import infra_id_of

DISKS = f"projects/{PROJECT}/zones/{ZONES[0]}/disks"


def by_id_alone(site, infra_id, project=PROJECT, **options):
    where = (("projectID", project), ("region", REGION))
    return site.destroy(Directory(site.root / "nowhere"), infra_id=infra_id, platform="gcp", where=where, **options)


def add_workers(backend, infra_id, count):
    """With names that say nothing of the cluster."""
    for index in range(count):
        body = {
            "name": f"gpu-{index}",
            "labels": {f"kubernetes-io-cluster-{infra_id}": "owned"},
            "machineType": "n2-standard-4",
            "disks": [{"boot": True, "autoDelete": True}],
            "networkInterfaces": [{}],
        }
        backend.gce.instances.create(f"projects/{PROJECT}/zones/{ZONES[0]}/instances", body)


async def test_instances_go_all_at_once_and_a_deletion_that_fails_is_told_and_repeated(site):
    backend, count, left = site.backend, 2 * AT_ONCE, []
    add_workers(backend, "demo-bcdfg", count)
    backend.gce.instances.delete_seconds = 10_000
    backend.state.doomed["delete"].append(Refusal(503, "INTERNAL_ERROR", "Internal error."))

    async def end_them_once_all_are_sent(_action):
        left.append(len(backend.state.every("instances")))
        if len(left) >= count:
            site.clock.advance(10_000)

    backend.traffic.after_change = end_them_once_all_are_sent
    await by_id_alone(site, "demo-bcdfg")
    assert left == [count] * count + [1]
    assert [line for line in site.said.lines if "instances.delete: INTERNAL_ERROR" in line]
    assert not await backend.instances()


async def test_a_listing_that_leaves_out_a_zone_of_the_region_proves_no_absence(site):
    add_workers(site.backend, "demo-bcdfg", 1)
    site.backend.gce.networking.unreachable = {f"zones/{ZONES[0]}", "zones/us-east1-b"}
    with pytest.raises(InfrastructureError, match=f"cannot reach {ZONES[0]}$"):
        await by_id_alone(site, "demo-bcdfg")

    site.backend.gce.networking.unreachable = {"zones/us-east1-b"}
    await by_id_alone(site, "demo-bcdfg")
    assert not await site.backend.instances()


async def test_a_zone_with_more_records_than_one_change_takes_is_deleted(site):
    dns, description = site.backend.gce.dns, Names("demo-bcdfg", PROJECT, REGION).description
    body = {"name": "demo-bcdfg-private-zone", "dnsName": "demo.inner.test.", "visibility": "private"}
    zone = dns.add_zone(PROJECT, body | {"description": description})
    for index in range(1001):
        dns.add_record(zone, {"name": f"app{index}.demo.inner.test.", "type": "A", "rrdatas": ["127.0.0.9"]})

    await by_id_alone(site, "demo-bcdfg")
    assert zone not in dns.zones


async def test_a_cluster_named_after_our_infra_id_and_namesakes_of_ours_are_left_alone(site):
    backend, gce, infra_id = site.backend, site.backend.gce, "demo-bcdfg"
    theirs = site.openshift_directory(await backend.config(infra_id, "openshift"))
    await site.create(theirs)
    await backend.live_a_little(infra_id_of(theirs))
    gce.networking.create(f"{GLOBAL}/networks", {"name": f"{infra_id}-network"})
    gce.networking.create(f"{GLOBAL}/addresses", {"name": f"{infra_id}-apiserver", "description": "mine"})
    gce.iam.grant(PROJECT, "roles/viewer", "serviceAccount:" + gce.iam.add_account(PROJECT, f"{infra_id}-m")["email"])
    gce.storage.add_bucket(PROJECT, {"name": f"{infra_id}-backups"})
    # Upstream takes any disk that begins with the first 22 characters of INFRA_ID-dynamic.
    backend.state.add(f"{DISKS}/{infra_id}-dynamic-pvc-1")
    backend.state.add(f"{DISKS}/{infra_id}-data", labels={f"kubernetes-io-cluster-{infra_id}": "shared"})
    assert not await site.changes_of(by_id_alone(site, infra_id))

    with pytest.raises(InfrastructureError) as failure:
        await site.create(site.openshift_directory(await backend.config("demo", "openshift"), infra_id))
    assert "nodesmith did not make it" in failure.value.details[0]
    with pytest.raises(ConfigurationError, match="cannot be the name"):
        await by_id_alone(site, infra_id, project="other/../x")


async def test_a_private_cluster_in_a_shared_vpc_goes_by_its_id_alone_at_a_cost_of_its_own(site):
    backend, gce, infra_id = site.backend, site.backend.gce, "twenty-one-characters-bcdfg"
    config = await backend.config_on_existing_network("twenty-one-characters", "openshift")
    # A public cluster of the same name, whose disks begin with the same 22 characters.
    for host in ("api", "*.apps"):
        record = {"name": f"{host}.twenty-one-characters.example.test.", "type": "A", "rrdatas": ["127.9.9.9"]}
        gce.dns.add_record(backend.public_zone, record)
    backend.state.add(f"{DISKS}/twenty-one-characters--pvc-1")
    supplied = await backend.resources()
    await site.create(site.openshift_directory(config, infra_id))
    assert not [each for each in backend.exchanges if "EXTERNAL" in str(each.body) or "NAT" in str(each.body)]
    await backend.live_a_little(infra_id)

    async def reads_of_a_plan():
        before = backend.traffic.reads.total()
        await by_id_alone(site, infra_id, dry_run=True)
        return backend.traffic.reads.total() - before

    alone, crowd = await reads_of_a_plan(), [f"crowd-{index}" for index in range(600)]
    places = [DISKS, f"{GLOBAL}/firewalls", f"{REGIONAL}/addresses", f"{REGIONAL}/forwardingRules"]
    for name in crowd:
        gce.storage.add_bucket(PROJECT, {"name": name})
        gce.dns.add_record(backend.public_zone, {"name": f"{name}.example.test.", "type": "TXT", "rrdatas": ["x"]})
        for place in places:
            backend.state.add(f"{place}/{name}")
    assert await reads_of_a_plan() == alone

    for name in crowd:
        for place in places:
            backend.state.remove(f"{place}/{name}")
    await by_id_alone(site, infra_id, delete_kept=True)
    assert {key: value for key, value in (await backend.resources()).items() if "crowd-" not in key[1]} == supplied


@pytest.mark.full
async def test_a_cluster_that_openshift_install_built_goes_too_even_without_firewall_rules(site):
    backend, gce = site.backend, site.backend.gce
    empty = await backend.resources()
    await site.create(directory := site.openshift_directory(await backend.config("demo", "openshift")))
    await backend.live_a_little(infra_id := infra_id_of(directory))
    for kind in COLLECTIONS:
        for each in backend.state.every(kind):
            each["description"] = f"capg-cluster-{infra_id}" if kind in ("networks", "routers") else ""
    for each in (
        *backend.state.every("subnetworks"),
        gce.dns.zones[f"projects/{PROJECT}/managedZones/{infra_id}-private-zone"],
    ):
        each["description"] = "Created By OpenShift Installer"
    for each in backend.state.every("firewalls"):
        backend.state.remove(own_path(each))
    for index in range(501):
        gce.storage.add_object(f"{infra_id}-bootstrap-ignition", f"more/{index} ?#%", b"")

    gce.shares.clear()
    disabled = "Cloud Filestore API has not been used in project 1 before or it is disabled."
    gce.refusals["filestoreInstances.list"] = Refusal(403, "PERMISSION_DENIED", disabled)
    await site.destroy(directory, delete_kept=True)
    assert await backend.resources() == empty


async def test_unmanaged_firewall_rules_are_not_even_read(site):
    config = await site.backend.config_on_existing_network("demo", "kubeadm")
    config["platform"]["gcp"]["firewallRulesManagement"] = "Unmanaged"
    supplied = await site.backend.resources()
    await site.create(directory := site.directory(config | {"controlPlane": {"replicas": 1}}), "kubeadm")
    await site.destroy(directory)
    assert await site.backend.resources() == supplied
    assert not [each for each in site.backend.exchanges if "firewalls" in each.path]


@pytest.mark.full
async def test_operations_that_outlast_a_killed_run_are_awaited(site):
    backend, gce = site.backend, site.backend.gce
    gce.networking.seconds = gce.instances.boot_seconds = gce.instances.delete_seconds = 4
    empty = await backend.resources()
    directory = site.openshift_directory(await backend.config("demo", "openshift"))
    for changes in (4, 6, 8):
        assert await site.killed_after(changes, site.create(directory))
    await site.create(directory)
    for changes in (2, 5, 5):
        assert await site.killed_after(changes, site.destroy(directory))
    await site.destroy(directory)
    assert await backend.resources() == empty


@pytest.mark.full
async def test_a_kind_that_may_not_be_listed_holds_up_only_what_leads_to_it(site):
    backend = site.backend
    empty, config = await backend.resources(), await backend.config("demo", "kubeadm")
    await site.create(directory := site.directory(config | {"controlPlane": {"replicas": 1}}), "kubeadm")
    await backend.live_a_little(infra_id_of(directory))
    backend.role -= (lacking := {"compute.httpHealthChecks.list", "file.instances.list"})
    with pytest.raises(InfrastructureError) as failure:
        await site.destroy(directory, delete_kept=True)
    assert all(f"'{permission}'" in "".join(failure.value.details) for permission in lacking)
    assert not await backend.instances()
    assert not backend.state.every("forwardingRules")

    backend.role |= lacking
    await site.destroy(directory, delete_kept=True)
    assert await backend.resources() == empty
