"""What a command makes of what an earlier one left."""

import pytest
import yaml

from nodesmith.install import platforms
from nodesmith.install.errors import ConfigurationError, InstallError
from nodesmith.install.waiting import KUBEADM_BOOTSTRAP
from tests.install.samples import SSH_KEY, calico
from tests.install.site import edit, file_of, files_in, infra_id_of, load, reconfigure, template_of, write_ignition
from tests.support.cluster import patched


@pytest.mark.parametrize("platform", ["aws"])
async def test_a_master_that_ended_under_an_earlier_run_is_launched_anew(site):
    config = await site.backend.config("demo", "kubeadm")
    directory = site.directory(patched(config, {"controlPlane": {"replicas": 1}}))
    await site.create(directory, "kubeadm")
    [ended] = await site.backend.instances()
    await site.backend.call("ec2", "TerminateInstances", InstanceIds=[ended.provider_id.rpartition("/")[2]])
    directory.launched.unlink()
    await site.create(directory, "kubeadm")
    assert [each.provider_id != ended.provider_id for each in await site.backend.instances()] == [True]


@pytest.mark.parametrize("platform", ["gcp"])
async def test_the_masters_follow_the_config_and_a_late_listing_is_not_destroyed_unasked(site, monkeypatch):
    config = await site.backend.config("demo", "kubeadm")
    directory = site.directory(config)
    await site.manifests(directory, "kubeadm")
    directory.config.write_text(yaml.safe_dump(patched(config, {"controlPlane": {"replicas": 1}})))
    await site.create(directory, "kubeadm")
    assert sum("master-machines" in path.name for path in directory.machine_files()) == 1
    assert site.said.lines[-1] == KUBEADM_BOOTSTRAP

    sweeper, lagging = platforms.sweeper_of("gcp"), iter([True])
    listing = sweeper.cluster_leftovers

    async def late(self):
        return [] if next(lagging, False) else await listing(self)

    monkeypatch.setattr(sweeper, "cluster_leftovers", late)
    directory.unfinished.touch()
    with pytest.raises(InstallError, match="nothing was destroyed"):
        await site.destroy(directory, confirm=lambda _question: False)
    assert len(await site.backend.instances()) == 1


async def one_master(site):
    return site.directory(patched(await site.backend.config("demo", "kubeadm"), {"controlPlane": {"replicas": 1}}))


def said(site):
    return "\n".join(site.said.lines)


async def refusal_of(command):
    with pytest.raises(ConfigurationError) as refusal:
        await command
    return "\n".join([str(refusal.value), *refusal.value.details])


@pytest.mark.parametrize("platform", ["aws"])
async def test_an_image_that_is_corrected_after_the_manifests_reaches_the_workers(site):
    directory, [image] = await one_master(site), site.backend.images.values()
    reconfigure(directory, {"platform": {"aws": {"amiID": "ami-0123456789abcdef0"}}})
    await site.manifests(directory, "kubeadm")
    edit(directory, "worker-machineset-0", {"spec": {"replicas": 7}})
    edit(directory, "master-machines-0", {"spec": {"providerSpec": {"value": {"instanceType": "c5.large"}}}})
    reconfigure(directory, {"platform": {"aws": {"amiID": image}}})
    refusal = await refusal_of(site.create(directory, "kubeadm"))
    assert "master-machines-0.yaml: spec.providerSpec.value.instanceType: was edited" in refusal
    file_of(directory, "master-machines-0").unlink()
    backup = directory.machine_manifests / "backup.yaml"
    backup.write_bytes(file_of(directory, "worker-machineset-0").read_bytes())
    assert "backup.yaml: defines MachineSet demo-" in await refusal_of(site.create(directory, "kubeadm"))
    backup.unlink()
    await site.create(directory, "kubeadm")
    workers = load(directory, "worker-machineset-0")
    assert (template_of(workers)["ami"], workers["spec"]["replicas"]) == ({"id": image}, 7)


# A field of the pool that any back end takes, and where it goes in the providerSpec.
DISKS = {
    "aws": ({"rootVolume": {"size": 200}}, "blockDevices[0].ebs.volumeSize"),
    "azure": ({"osDisk": {"diskSizeGB": 200}}, "osDisk.diskSizeGB"),
    "gcp": ({"osDisk": {"diskSizeGB": 200}}, "disks[0].sizeGb"),
    "openstack": ({"serverGroupPolicy": "soft-affinity"}, "serverGroupPolicy"),
    "vsphere": ({"osDisk": {"diskSizeGB": 200}}, "diskGiB"),
}


@pytest.mark.full
async def test_a_launched_master_and_its_machine_stay_as_they_are_and_each_run_says_so(site):
    directory, (pool, field) = await one_master(site), DISKS[site.platform]
    await site.create(directory, "kubeadm")
    master = load(directory, "master-machines-0")
    reconfigure(directory, {"platform": {site.platform: {"defaultMachinePlatform": pool}}, "sshKey": SSH_KEY})
    for run in (site.create, site.manifests, site.create):
        site.said.lines.clear()
        assert not await site.changes_of(run(directory, "kubeadm"))
        assert load(directory, "master-machines-0") == master
        assert f"{field} was " in said(site)
        assert "sshKey was " in said(site)
    reconfigure(directory, {"networking": {"serviceNetwork": ["172.31.0.0/16"]}})
    assert "networking.serviceNetwork was" in await refusal_of(site.create(directory, "kubeadm"))


BINDING = {
    "networking.machineNetwork was": {"networking": {"machineNetwork": [{"cidr": "10.1.0.0/16"}]}},
    "publish was External, and is now Internal": {"publish": "Internal"},
    "controlPlane.platform.gcp.zones was": {"controlPlane": {"platform": {"gcp": {"zones": ["us-central1-c"]}}}},
}


@pytest.mark.parametrize("platform", ["gcp"])
@pytest.mark.full
@pytest.mark.long
async def test_what_may_change_depends_on_how_far_the_install_came(site):
    directory = await one_master(site)
    site.backend.faults.throttle_changes = True
    with pytest.raises(InstallError):
        await site.create(directory, "kubeadm", timeout=1)
    site.backend.faults.throttle_changes = False
    reconfigure(directory, {"networking": {"machineNetwork": [{"cidr": "10.2.0.0/16"}]}})
    assert await site.killed_after(4, site.create(directory, "kubeadm"))

    config = directory.config.read_text()
    for message, patch in BINDING.items():
        reconfigure(directory, patch)
        before = files_in(directory)
        assert message in await refusal_of(site.create(directory, "kubeadm"))
        assert files_in(directory) == before
        directory.config.write_text(config)
    reconfigure(directory, {"controlPlane": {"platform": {"gcp": {"type": "n2-standard-8"}}}})
    reconfigure(directory, {"networking": {"serviceNetwork": ["172.31.0.0/16"]}})
    await site.create(directory, "kubeadm")
    [master] = await site.backend.instances()
    assert (master.instance_type, b"172.31.0.0/16" in master.user_data) == ("n2-standard-8", True)

    assert "destroy the cluster" in await refusal_of(site.manifests(directory, "kubeadm", kubernetes_version="1.33.1"))
    reconfigure(directory, {"controlPlane": {"replicas": 3}})
    assert "controlPlane.replicas was 1, and is now 3" in await refusal_of(site.create(directory, "kubeadm"))

    # As an install that kept no records left it.
    for record in directory.root.glob(".nodesmith-*.json"):
        record.unlink()
    reconfigure(directory, {"controlPlane": {"replicas": 1, "platform": {"gcp": {"type": "n2-standard-4"}}}})
    edit(directory, "worker-machineset-0", {"spec": {"replicas": 7}})
    assert not await site.changes_of(site.create(directory, "kubeadm"))
    assert load(directory, "master-machines-0")["spec"]["providerSpec"]["value"]["machineType"] == "n2-standard-8"
    assert load(directory, "worker-machineset-0")["spec"]["replicas"] == 7
    assert "machineType was n2-standard-8, and is now n2-standard-4" in said(site)
    assert "machineset-0.yaml: differs from the config in spec.replicas" in said(site)


@pytest.mark.parametrize("platform", ["gcp"])
async def test_a_change_that_the_ignition_files_lack_is_named(site):
    config = await site.backend.config("demo", "openshift")
    directory = site.openshift_directory(config)
    made_from = patched(config, {"compute": [{"name": "worker", "replicas": 9}], "publish": "External"})
    write_ignition(directory, infra_id_of(directory), f"demo.{config['baseDomain']}", made_from)
    await site.create(directory, dry_run=True, image="example/nodesmith")
    assert "\ncompute[0].replicas: changed since the Ignition files were made" in said(site)
    assert "--image has no effect with OpenShift" in said(site)


@pytest.mark.parametrize("platform", ["azure"])
async def test_a_network_plugin_that_the_cloud_would_cut_off_is_refused_before_anything_is_made(site):
    directory = await one_master(site)
    plugin = calico("Always") | {"apiVersion": "apps/v1", "metadata": {"name": "calico-node"}}
    (directory.root / "plugin.yaml").write_text(yaml.safe_dump(plugin))
    refusal = await refusal_of(site.create(directory, "kubeadm"))
    assert "plugin.yaml:" in refusal
    assert "calico-vxlan.yaml" in refusal
    (download := site.root / "failed.yaml").touch()
    paths = (download, directory.root / "plugin.yaml")
    assert "failed.yaml holds no object" in await refusal_of(site.create(directory, "kubeadm", network_plugin=paths))
    assert not site.backend.traffic.changes
