"""What the installer promises on every platform. Each test drives the real stages, through the real clients."""

import base64
import random
import stat
from collections import Counter

import pytest
import yaml

from nodesmith.api.core import CONFIG_MAPS, SECRETS
from nodesmith.api.machine import MACHINES
from nodesmith.api.machineset import MACHINE_SETS
from nodesmith.check import check_files
from nodesmith.install.destroy import Scope
from nodesmith.install.directory import Directory
from nodesmith.install.errors import ConfigurationError, InfrastructureError
from nodesmith.install.keeping import UNASKED
from nodesmith.install.platforms import installer_of
from nodesmith.kube.meta import Object, Resource
from tests.install.booted import booted, files_of
from tests.install.site import infra_id_of, persistent_volume
from tests.support.cluster import Admin, patched, phase
from tests.support.shared import shared

NAME, NEIGHBOUR = "twenty-one-characters-ours", "twenty-one-characters-next"
DEPLOYMENTS = Resource("apps/v1", "Deployment", "deployments", Object)


def kinds(resources, without=()):
    return Counter(kind for kind, _ in resources.keys() - set(without))


def names(instances):
    return sorted(instance.machine_name for instance in instances)


async def instances_of(site, infra_id):
    return [each for each in await site.backend.instances() if each.machine_name.startswith(f"{infra_id}-")]


async def all_text_in(admin):
    """Return the objects of every namespace that could hold a credential, with the Secrets decoded."""
    everywhere = Admin(admin.client, "")
    objects = [await everywhere.list(kind) for kind in (SECRETS, CONFIG_MAPS, DEPLOYMENTS, MACHINES, MACHINE_SETS)]
    values = [value for secret in objects[0] for value in secret.get("data", {}).values()]
    return "\n".join([str(objects), *(base64.b64decode(value).decode(errors="replace") for value in values)])


@pytest.mark.full
@pytest.mark.long_on("openstack")
async def test_killed_after_any_call_it_finishes_with_nothing_doubled_left_or_taken_from_a_neighbour(site):
    backend = site.backend
    ours, theirs = [site.openshift_directory(await backend.config(name, "openshift")) for name in (NAME, NEIGHBOUR)]
    infra_id, their_id, empty = infra_id_of(ours), infra_id_of(theirs), await backend.resources()
    await site.create(theirs)
    one_cluster = kinds(await backend.resources(), without=empty)
    await backend.live_a_little(their_id)
    before = await backend.resources()

    assert await site.with_kills(lambda: site.create(ours)) >= 5
    assert kinds(await backend.resources(), without=before) == one_cluster
    masters = [f"{infra_id}-master-{index}" for index in range(3)]
    assert names(await instances_of(site, infra_id)) == [f"{infra_id}-bootstrap", *masters]

    await site.with_kills(lambda: site.destroy(ours, Scope.BOOTSTRAP))
    assert names(await instances_of(site, infra_id)) == masters
    await backend.live_a_little(infra_id)
    assert await site.with_kills(lambda: site.destroy(ours, delete_kept=True)) >= 3
    assert await backend.resources() == before

    details = yaml.safe_load(theirs.metadata.read_text())[site.platform]
    flags = installer_of(site.platform).destroy_flags
    where = tuple((flag.key, details[flag.key]) for flag in flags if details.get(flag.key))
    nowhere = Directory(site.root / "nowhere")
    await site.destroy(nowhere, infra_id=their_id, platform=site.platform, where=where, delete_kept=True)
    assert await backend.resources() == empty


@pytest.mark.full
async def test_an_install_that_was_killed_can_be_destroyed(site):
    config = await site.backend.config(NAME, "openshift")
    empty = await site.backend.resources()
    for changes in (1, random.Random(site.platform).randrange(2, 12)):
        directory = site.openshift_directory(config)
        assert await site.killed_after(changes, site.create(directory))
        await site.destroy(directory)
        assert await site.backend.resources() == empty


@pytest.mark.full
@pytest.mark.long_on("openstack")
async def test_a_retained_volume_outlasts_destroy_and_the_clusters_api_until_it_is_deleted_by_flag(site):
    backend = site.backend
    config = patched(await backend.config(NAME, "openshift"), {"controlPlane": {"replicas": 1}})
    directory, empty = site.openshift_directory(config), await backend.resources()
    infra_id = infra_id_of(directory)
    await site.create(directory)
    before, volumes, made = await backend.resources(), [], {}
    for name, policy in (("pvc-scratch", "Delete"), ("pvc-precious", "Retain")):
        volumes.append(persistent_volume(name, policy, await backend.provision(infra_id, name)))
        before, made[policy] = await backend.resources(), (await backend.resources()).keys() - before.keys()
    reason = "the PersistentVolume pvc-precious has the policy Retain"

    await site.destroy(directory, dry_run=True)
    assert sum(line.endswith(UNASKED) for line in site.said.planned) == 2
    async with site.answering(directory, *volumes):
        assert not await site.changes_of(site.destroy(directory, dry_run=True))
        assert any(line.startswith("keep ") and line.endswith(reason) for line in site.said.planned)
        assert await site.killed_after(1, site.destroy(directory))
    await site.destroy(directory)

    left = (await backend.resources()).keys()
    assert made["Retain"] <= left
    assert not made["Delete"] & left
    assert not await instances_of(site, infra_id)
    assert any(line.startswith("kept ") and line.endswith(reason) for line in site.said.lines)
    assert any(line.endswith(f"--dir {directory.root} --infra-id {infra_id} --delete-kept") for line in site.said.lines)
    assert not directory.metadata.exists(), "the next cluster would get this one's id"
    assert not await site.changes_of(site.destroy(directory))

    await site.destroy(directory, infra_id=infra_id, delete_kept=True)
    assert await backend.resources() == empty
    assert not (directory.root / "kept").exists()


@pytest.mark.long_on("openstack", "vsphere")
async def test_real_configs_go_through_every_command(site):
    backend, files = site.backend, sorted(shared("upstream/install-configs").glob(f"{site.platform}-*.yaml"))
    assert files
    for file in files:
        directory = site.openshift_directory(await backend.supply(yaml.safe_load(file.read_text())))
        infra_id, before = infra_id_of(directory), await backend.resources()
        await site.manifests(directory)
        report = check_files([directory.config, directory.machine_manifests], cluster_id=infra_id)
        assert not report.errors, report.as_text()

        site.said.planned.clear()
        assert not await site.changes_of(site.create(directory, dry_run=True))
        planned = {line.removeprefix("create ") for line in site.said.planned if line.startswith("create ")}
        await site.create(directory)
        assert f"machine {infra_id}-bootstrap" in planned
        assert {f"created {name}" for name in planned} <= set(site.said.lines)
        assert not await site.changes_of(site.create(directory))

        bootstrap, *masters = sorted(await backend.instances(), key=lambda each: each.machine_name)
        assert await backend.bootstrap_ignition(bootstrap.user_data) == directory.ignition("bootstrap").read_bytes()
        assert [each.user_data for each in masters] == [directory.ignition("master").read_bytes()] * 3
        await site.destroy(directory, Scope.BOOTSTRAP)
        assert sorted(await backend.instances(), key=lambda each: each.machine_name) == masters
        assert not await site.changes_of(site.create(directory)), "the bootstrap came back"

        assert not await site.changes_of(site.destroy(directory, dry_run=True))
        await site.destroy(directory)
        assert await backend.resources() == before
        assert not directory.metadata.exists()


async def test_what_the_cloud_lacks_is_named_before_anything_is_made(site):
    config = await site.backend.config(NAME, "kubeadm")
    assert "image" in site.backend.mistakes
    for patch, field in site.backend.mistakes.values():
        directory = site.directory(patched(config, patch))
        with pytest.raises(ConfigurationError) as refusal:
            await site.create(directory, "kubeadm")
        assert any(f": {field}" in detail for detail in refusal.value.details), refusal.value.details
        assert not directory.metadata.exists()
    assert not site.backend.traffic.changes


@pytest.mark.full
async def test_from_a_config_to_running_workers_to_an_empty_account(site):
    backend = site.backend
    directory = site.directory(await backend.config_on_existing_network(NAME, "kubeadm"))
    supplied, given = await backend.resources(), set(directory.root.iterdir())
    await site.create(directory, "kubeadm")
    infra_id = infra_id_of(directory)
    masters = sorted(await backend.instances(), key=lambda each: each.machine_name)
    assert names(masters) == [f"{infra_id}-master-{index}" for index in range(3)]
    written = {path for path in directory.root.rglob("*") if path.is_file()} - given
    assert {stat.S_IMODE(path.stat().st_mode) for path in written} == {0o600}

    async with booted(site, directory, masters[0]) as admin:
        await site.create(directory, "kubeadm", wait=True)
        machines = await admin.list(MACHINES)
        assert [phase(machine) for machine in machines] == ["Running"] * 5
        instances = await backend.instances()
        assert sorted(each["spec"]["providerID"] for each in machines) == sorted(each.provider_id for each in instances)
        assert all(master in instances for master in masters)
        assert await Admin(admin.client, "kube-system").get(CONFIG_MAPS, "plugin")
        (deployment,) = await admin.list(DEPLOYMENTS)
        assert deployment["spec"]["template"]["spec"].get("hostNetwork", False) == (site.platform == "aws")
        exposed = [await all_text_in(admin), *(each.user_data.decode() for each in instances), *map(str, site.written)]
        assert backend.installer_secrets()
        assert not [secret for secret in backend.installer_secrets() if any(secret in text for text in exposed)]
    for worker in (each for each in instances if each not in masters):
        join = yaml.safe_load(files_of(worker.user_data)["/etc/nodesmith/config.yaml"])
        assert join["nodeRegistration"]["name"] == worker.machine_name
        assert b"__NODESMITH" not in worker.user_data
    assert not any(b"PRIVATE KEY" in each.user_data for each in instances)

    await backend.live_a_little(infra_id)
    backend.faults.throttle_changes = True
    with pytest.raises(InfrastructureError) as failure:
        await site.destroy(directory, timeout=5)
    assert any("Throttled" in detail for detail in failure.value.details)
    assert directory.metadata.exists()
    backend.faults.throttle_changes = False
    await site.destroy(directory, delete_kept=True)
    assert await backend.resources() == supplied
