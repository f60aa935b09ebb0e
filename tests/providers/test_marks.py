"""Whose mark a resource bears, where the orphan scan and the installer's sweeper agree and where they must not."""

import pytest

from nodesmith.providers.aws import ownership as aws
from nodesmith.providers.azure import ownership as azure
from nodesmith.providers.azure.install.names import Names
from nodesmith.providers.gcp import ownership as gcp
from nodesmith.providers.openstack.ownership import PROVIDER_TAG, Marks
from nodesmith.providers.vsphere import ownership as vsphere

AWS = {  # the tags, and whether the orphan scan and the sweeper take them for the cluster's
    "owned": ({"kubernetes.io/cluster/a": "owned"}, True, True),
    "shared": ({"kubernetes.io/cluster/a": "shared"}, False, False),
    "another cluster's": ({"kubernetes.io/cluster/ab": "owned"}, False, False),
    "Cluster API's alone": ({"sigs.k8s.io/cluster-api-provider-aws/cluster/a": "owned"}, False, True),
}


@pytest.mark.parametrize(("tags", "scanned", "swept"), AWS.values(), ids=list(AWS))
def test_aws(tags, scanned, swept):
    assert (aws.is_owned(tags, "a"), "a" in aws.owners(tags)) == (scanned, scanned)
    assert aws.has_installer_mark(tags, "a") is swept


def test_aws_names_other_clusters_that_own_or_share():
    tags = {f"kubernetes.io/cluster/{name}": "shared" for name in "cab"} | {"Name": "x"}
    assert aws.other_cluster_keys(tags, "a") == ["kubernetes.io/cluster/b", "kubernetes.io/cluster/c"]


CLUSTER_API = {"sigs.k8s.io_cluster-api-provider-azure_cluster_a": "owned"}
AZURE = {  # as above
    "owned": ({"kubernetes.io_cluster.a": "owned"}, True, True),
    "a key in capitals": ({"Kubernetes.io_Cluster.A": "owned"}, True, True),
    "a value in capitals": ({"kubernetes.io_cluster.a": "Owned"}, False, True),
    "Cluster API's alone": (CLUSTER_API, False, True),
    "a Service's address": ({"k8s-azure-cluster-name": "a"}, False, True),
    "shared outranks Cluster API's": (CLUSTER_API | {"kubernetes.io_cluster.a": "shared"}, False, False),
    "so does another cluster's": (CLUSTER_API | {"kubernetes.io_cluster.b": "owned"}, False, False),
    "untagged": (None, False, False),
}


@pytest.mark.parametrize(("tags", "scanned", "swept"), AZURE.values(), ids=list(AZURE))
def test_azure(tags, scanned, swept):
    assert ("a" in azure.owners(tags)) is scanned
    assert Names("a").owns({"tags": tags}) is swept


def test_gcp():
    labels = gcp.owner_label("a") | {"kubernetes-io-cluster-b": "shared"}
    assert gcp.owners(labels) == {"a"}
    assert [gcp.is_owned(labels, cluster) for cluster in "abc"] == [True, False, False]


def test_openstack():
    marks = Marks("ns", "a")
    assert marks.controller_tags_are_on(marks.tags())
    assert marks.are_on([marks.installer_tag])
    assert not marks.controller_tags_are_on([marks.installer_tag, PROVIDER_TAG])
    assert marks.are_on_volume(marks.volume_metadata)
    assert not Marks("ns", "b").are_on_volume(marks.volume_metadata)


def test_vsphere():
    annotation = "Made by nodesmith install for a"
    assert vsphere.installed_for(annotation) == "a"
    assert [vsphere.is_installed_for(annotation, cluster) for cluster in "ab"] == [True, False]
    assert vsphere.is_machine_api_clone("worker", "worker")
    assert not vsphere.is_machine_api_clone("worker-copy", "worker")
