"""Installing and destroying when AWS says no."""

import pytest

from nodesmith.install.errors import InfrastructureError
from nodesmith.providers.aws.install import storage
from tests.install.aws.backend import tags
from tests.install.site import infra_id_of, persistent_volume
from tests.support.cluster import patched

pytestmark = pytest.mark.full


async def small(site, distribution):
    config = await site.backend.config_on_existing_network("demo", distribution)
    return patched(config, {"controlPlane": {"replicas": 1}})


async def test_a_rerun_after_a_shortage_launches_one_bootstrap_machine(site, monkeypatch):
    backend, directory = site.backend, site.openshift_directory(await small(site, "openshift"))
    backend.faults.no_capacity = True
    with pytest.raises(InfrastructureError) as failure:
        await site.create(directory)
    assert "InsufficientInstanceCapacity" in str(failure.value.details)
    backend.faults.no_capacity = False
    monkeypatch.setattr(storage, "LINK_LIFETIME", 3599)  # a link differs in every run, but only by the real second

    await site.create(directory)

    names = [each.machine_name.rpartition("-")[2] for each in await backend.instances()]
    assert sorted(names) == ["0", "bootstrap"]


@pytest.mark.long
@pytest.mark.parametrize(
    "permission",
    [
        "iam:ListUsers",
        "iam:GetRole",
        "tag:GetResources",
        "s3:GetBucketTagging",
        "route53:ListHostedZonesByName",
        "elasticloadbalancing:DescribeLoadBalancers",
    ],
)
async def test_a_kind_that_may_not_be_listed_stops_no_instance_from_going_and_a_rerun_finishes(site, permission):
    backend, directory = site.backend, site.directory(await small(site, "kubeadm"))
    before = await backend.resources()
    await site.create(directory, "kubeadm")
    backend.server.role.remove(permission)

    with pytest.raises(InfrastructureError) as failure:
        await site.destroy(directory)

    assert permission in str(failure.value.details)
    assert not await backend.instances()
    backend.server.role.add(permission)
    await site.destroy(directory)
    assert await backend.resources() == before


@pytest.mark.long
@pytest.mark.parametrize("permission", ["tag:GetResources", "elasticfilesystem:DescribeFileSystems"])
async def test_the_cluster_is_asked_about_storage_that_may_not_be_listed_yet(site, permission):
    backend, directory = site.backend, site.directory(await small(site, "kubeadm"))
    before = await backend.resources()
    await site.create(directory, "kubeadm")
    owned = tags({f"kubernetes.io/cluster/{infra_id_of(directory)}": "owned"})
    files = (await backend.call("efs", "CreateFileSystem", CreationToken="files", Tags=owned))["FileSystemId"]
    backend.server.role.remove(permission)

    async with site.answering(directory, persistent_volume("scratch", "Delete", {"volumeHandle": files})):
        with pytest.raises(InfrastructureError):
            await site.destroy(directory)
    backend.server.role.add(permission)
    await site.destroy(directory)

    assert await backend.resources() == before
