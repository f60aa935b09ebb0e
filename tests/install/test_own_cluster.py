"""A tool that signs in to another cluster switches the context in auth/kubeconfig. No command may believe that one."""

from types import SimpleNamespace
from unittest.mock import AsyncMock

import pytest

from nodesmith.admission.webhook.pki import Pair
from nodesmith.install import waiting
from nodesmith.install.boot.keys import AUTHORITIES, Keys
from nodesmith.install.directory import Directory
from nodesmith.install.errors import ConfigurationError
from nodesmith.install.identity import Metadata
from nodesmith.install.keeping import UNASKED
from nodesmith.install.own_cluster import is_own
from nodesmith.install.sweeper import Leftover
from nodesmith.kube.credentials import load_credentials
from tests.install.site import persistent_volume

VERSION = {"kind": "Version", "metadata": {"name": "version"}}
COMPLETE = {"kind": "ConfigMap", "metadata": {"name": waiting.MARKER_NAME}, "data": {"status": "complete"}}


@pytest.fixture
def platform():
    return "gcp"


@pytest.fixture
async def directory(site):
    return site.openshift_directory(await site.backend.config("demo", "openshift"))


@pytest.fixture
def plan(site, directory, monkeypatch):
    """Return what destroy would do with a disk that has been moved to a cluster whose policy is Delete."""

    async def listing(*_):
        return [Leftover(name="disk", remove=None, order=1, ids=("vol-1",), provisioned=True)]

    async def planned(infra_id):
        async with site.answering(
            directory, persistent_volume("a", "Delete", {"volumeHandle": "vol-1"}), infra_id=infra_id
        ):
            await site.destroy(directory, dry_run=True)
        return site.said.planned[-1]

    monkeypatch.setattr("nodesmith.install.destroy._first_listing", listing)
    return planned


async def test_destroy_takes_reclaim_policies_only_from_its_own_cluster(site, directory, plan):
    assert await plan(Metadata.read(directory.metadata).infra_id) == "delete disk"
    for another in ("other-x7k2p", ""):
        assert await plan(another) == f"keep disk: {UNASKED}"
        assert "its reclaim policies do not count" in site.said.lines[-1]


async def test_a_kubeadm_cluster_is_known_by_its_authority(clock, tmp_path):
    directory, plain = Directory(tmp_path), SimpleNamespace(read=AsyncMock(return_value={}))
    pairs = [Pair.authority("kubernetes", clock.now()) for _ in range(2)]
    own, another = (Keys(dict.fromkeys(AUTHORITIES, pair), pair.key) for pair in pairs)
    own.write(directory.keys)
    for keys in (own, another):
        directory.kubeconfig.write_bytes(keys.admin_kubeconfig("demo", "https://127.0.0.1:1", clock.now()))
        assert await is_own(plain, load_credentials(directory.kubeconfig)(), directory, "demo") is (keys is own)


async def test_another_clusters_bootstrap_is_not_taken_for_ones_own(site, directory):
    async with site.answering(directory, VERSION, COMPLETE, infra_id="other-x7k2p"):
        for command in (
            lambda: site.create(directory),
            lambda: waiting.wait_for_bootstrap(directory, site.clock, site.said),
            lambda: waiting.wait_for_install(directory, site.clock, site.said),
        ):
            with pytest.raises(ConfigurationError, match="other-x7k2p, which is not this directory's cluster"):
                await command()
