"""What becomes of the manifests, and of edits to them, when the config changes. No cloud is there."""

import base64
import shutil
from dataclasses import replace

import pytest
import yaml

from nodesmith.clock import Clock
from nodesmith.install.create import create_manifests
from nodesmith.install.directory import Directory
from nodesmith.install.errors import ConfigurationError
from nodesmith.install.generated import copy_edits
from nodesmith.install.options import CreateOptions, DistributionName
from tests.install.samples import FORMAT_1, SSH_KEY, directory_with
from tests.install.site import Said, edit, file_of, files_in, load, template_of

KUBEADM = CreateOptions(distribution=DistributionName.KUBEADM)
OTHER_IMAGE = "ami-0fedcba9876543210"


async def manifests(directory, options=KUBEADM):
    await create_manifests(directory, options, Clock(), said := Said())
    return "\n".join(said.lines)


def with_pool(directory, **pool):
    directory_with(directory.root, {"platform": {"aws": {"defaultMachinePlatform": pool}}})


def in_template(**fields):
    return {"spec": {"template": {"spec": {"providerSpec": {"value": fields}}}}}


@pytest.fixture
async def directory(tmp_path):
    await manifests(directory := directory_with(tmp_path))
    return directory


async def test_a_second_run_leaves_an_edited_file_as_it_is(directory):
    path = edit(directory, "worker-machineset-0", {"spec": {"replicas": 7}})
    path.write_bytes(b"\xef\xbb\xbf# for the batch jobs\r\n" + path.read_bytes().replace(b"\n", b"\r\n"))
    before = files_in(directory)
    assert "keeps its own spec.replicas" in await manifests(directory)
    assert files_in(directory) == before


async def test_a_changed_config_is_merged_into_an_edited_file_of_which_a_copy_stays(directory):
    path = edit(directory, "worker-machineset-0", in_template(spotMarketOptions={"maxPrice": "1"}))
    extra = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "mine"}}
    path.write_text(edited := f"# spot is enough\n{path.read_text()}---\n{yaml.safe_dump(extra)}")
    with_pool(directory, amiID=OTHER_IMAGE)
    await manifests(directory)
    merged, other = yaml.safe_load_all(path.read_text())
    assert (template_of(merged)["ami"], other) == ({"id": OTHER_IMAGE}, extra)
    assert template_of(merged)["spotMarketOptions"] == {"maxPrice": "1"}
    assert [copy.read_text() for copy in (directory.root / "openshift.old").iterdir()] == [edited]


async def test_an_edit_follows_its_set_to_another_file(directory):
    edit(directory, "worker-machineset-1", in_template(instanceType="c5.large"))
    with_pool(directory, zones=["us-east-1b", "us-east-1c"])
    await manifests(directory)
    specs = [template_of(load(directory, f"worker-machineset-{index}")) for index in range(2)]
    placed = [(spec["placement"]["availabilityZone"], spec["instanceType"]) for spec in specs]
    assert placed == [("us-east-1b", "c5.large"), ("us-east-1c", "m6i.xlarge")]
    assert not file_of(directory, "worker-machineset-2").exists()


COLLISIONS = {
    "machineset-2.yaml: spec.template.spec.providerSpec.value.ami.id: was edited": {"amiID": OTHER_IMAGE},
    "machineset-2.yaml: was edited, and the config no longer gives": {"zones": ["us-east-1a", "us-east-1b"]},
    "machineset-3.yaml: is yours": {"zones": [f"us-east-1{letter}" for letter in "abcd"]},
}


@pytest.mark.parametrize("message", COLLISIONS)
async def test_an_edit_that_the_config_would_undo_is_refused_and_nothing_changes(directory, message):
    path = edit(directory, "worker-machineset-2", in_template(ami={"id": "ami-00000000000000001"}))
    file_of(directory, "worker-machineset-3").write_text(path.read_text().replace("worker-us-east-1c", "gpu"))
    with_pool(directory, **COLLISIONS[message])
    before = files_in(directory)
    with pytest.raises(ConfigurationError) as refusal:
        await manifests(directory)
    assert [message in detail for detail in refusal.value.details] == [True]
    assert files_in(directory) == before


async def test_the_workers_user_data_follows_the_flags_and_the_config(directory):
    directory_with(directory.root, {"sshKey": SSH_KEY})
    await manifests(directory, replace(KUBEADM, kubernetes_mirror="https://mirror.example.com"))
    user_data = base64.b64decode(load(directory, "worker-user-data-secret")["data"]["userData"]).decode()
    assert "https://mirror.example.com/" in user_data
    assert SSH_KEY in user_data


async def test_files_without_a_record_are_replaced_but_not_lost(tmp_path):
    directory = Directory(shutil.copytree(FORMAT_1 / "aws", tmp_path / "old"))
    edited = edit(directory, "worker-machineset-0", {"spec": {"replicas": 7}}).read_text()
    assert "machineset-0.yaml: differs from the config in spec.replicas" in await manifests(directory)
    assert load(directory, "worker-machineset-0")["spec"]["replicas"] == 3
    assert edited in [copy.read_text() for copy in (directory.root / "openshift.old").iterdir()]


async def test_before_a_destroy_files_without_a_record_are_copied(directory):
    edited = edit(directory, "worker-machineset-0", {"spec": {"replicas": 7}})
    directory.generated.unlink()
    copy_edits(directory, "demo-bcdfg", Said())
    assert (directory.earlier_manifests / edited.name).read_text() == edited.read_text()


async def test_a_damaged_record_is_named(directory):
    (directory.root / ".nodesmith-generated.json").write_text('{"files": 3}')
    with pytest.raises(ConfigurationError, match=r"generated\.json cannot be read"):
        await manifests(directory)
