"""What a launch would refuse without asking the cloud is told when the object is applied."""

import pytest

from nodesmith.admission.normal_form import differences
from nodesmith.api.findings import Severity
from tests.admission.samples import machine, machine_set, reviewer, said, spec
from tests.support.backend import CLUSTER_ID

ERROR, UNWORKABLE, WARNING = Severity
WINDOWS = {"osDisk": {"osType": "Windows"}}
NO_IMAGE = spec("azure", {"image": None})


@pytest.mark.parametrize("build", [machine, machine_set])
@pytest.mark.parametrize("offline", [False, True])
def test_a_spec_without_a_kind_needs_a_platform(build, offline):
    body = build(spec("aws", {"kind": None}))
    assert said(body, offline=offline) == [(ERROR, "kind")]
    assert said(body, offline=offline, platform="aws", openshift=True) == [(WARNING, "kind")]


def test_an_unknown_kind_may_be_another_programs_only_on_openshift():
    body = machine({"kind": "NutanixMachineProviderConfig"})
    assert said(body) == [(ERROR, "kind")]
    assert said(body, offline=True) == said(body, platform="none", openshift=True) == [(WARNING, "kind")]


@pytest.mark.parametrize(
    ("build", "longest", "change", "field"),
    [
        (machine, 15, WINDOWS, "metadata.name"),
        (machine_set, 9, WINDOWS, "metadata.name"),  # its Machines get a hyphen and five more characters
        (machine, 64, {}, "metadata.name"),
        (machine, 62 - len(CLUSTER_ID), {"publicIP": True}, "publicIP"),
        (machine_set, 56 - len(CLUSTER_ID), {"publicIP": True}, "publicIP"),
    ],
)
def test_a_name_must_fit_all_that_azure_names_after_it(build, longest, change, field):
    def findings(length):
        return said(build(spec("azure", change), "w" * length))

    assert (findings(longest), findings(longest + 1)) == ([], [(UNWORKABLE, field)])


def test_what_stack_hub_lacks_is_told_there_alone():
    body = machine(spec("azure", {"diagnostics": {"boot": {"storageAccountType": "AzureManaged"}}}))
    assert said(body) == []
    assert said(body, platform_status={"cloudName": "AzureStackCloud"}) == [
        (UNWORKABLE, "diagnostics.boot.storageAccountType")
    ]


@pytest.mark.parametrize("build", [machine, machine_set])
def test_only_openshift_gets_an_azure_image_by_default(build):
    assert said(build(NO_IMAGE)) == [(ERROR, "image")]
    assert said(build(NO_IMAGE), offline=True) == [(WARNING, "image")]
    assert said(build(NO_IMAGE), openshift=True) == said(build(NO_IMAGE), openshift=True, offline=True) == []


def test_a_set_that_was_stored_without_an_image_keeps_its_machines_and_makes_more():
    owned = machine(NO_IMAGE, metadata={"ownerReferences": [{"kind": "MachineSet", "controller": True}]})
    assert said(owned) == []
    earlier = reviewer(openshift=True).default(machine(NO_IMAGE))[0]["spec"]["providerSpec"]["value"]
    assert differences(NO_IMAGE, earlier, reviewer().context) == []
    assert said(machine_set(NO_IMAGE, spec={"replicas": 2}), machine_set(NO_IMAGE)) == []
