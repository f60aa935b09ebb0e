"""Rules that upstream's webhook lacks: the boot disk off OpenShift, and what a launch refuses without a call."""

import pytest

from nodesmith.admission.normal_form import differences
from nodesmith.admission.specs import with_defaults
from nodesmith.api import keys
from nodesmith.api.findings import Severity
from nodesmith.providers.gcp.admission import RULES
from nodesmith.specs.fields import Field
from nodesmith.specs.rules import Context, Subject

KUBEADM, OPENSHIFT, FILES = Context(), Context(openshift=True), Context(offline=True)
ON_GCP = Context(openshift=True, platform="gcp", platform_status={"projectID": "demo"})


def spec_with(boot_disk, **fields):
    return {
        "kind": "GCPMachineProviderSpec",
        "region": "us-central1",
        "zone": "us-central1-a",
        "machineType": "n2-standard-4",
        "disks": [{"boot": True, "image": "node"} | boot_disk, {"sizeGb": 64}],
        "networkInterfaces": [{"network": "network", "subnetwork": "subnet"}],
        "serviceAccounts": [{"email": "worker@example.test", "scopes": ["cloud-platform"]}],
    } | fields


def stored(spec, context):
    return with_defaults(Field(spec, (), []), RULES, context)


def verdicts(spec, context, subject=None):
    findings = []
    field = Field(with_defaults(Field(spec, (), findings), RULES, context), (), findings)
    RULES.validate(field, subject or Subject(), context)
    return {finding.field: finding.severity for finding in field.findings}


@pytest.mark.parametrize(("context", "written"), [(KUBEADM, None), (OPENSHIFT, False)])
def test_only_openshift_writes_down_that_a_boot_disk_stays(context, written):
    assert [disk.get("autoDelete") for disk in stored(spec_with({}), context)["disks"]] == [written, False]


@pytest.mark.parametrize("context", [KUBEADM, OPENSHIFT])
def test_no_machine_is_replaced_for_what_a_webhook_wrote_of_its_boot_disk(context):
    unsaid, kept = spec_with({}), spec_with({"autoDelete": False})
    for template, machine in ((unsaid, kept), (unsaid, stored(unsaid, context)), (kept, unsaid)):
        assert differences(template, machine, context) == []
    assert differences(spec_with({"autoDelete": True}), kept, context) == ["disks"]


@pytest.mark.parametrize(("context", "fields"), [(KUBEADM, []), (ON_GCP, ["disks"])])
def test_a_template_that_stops_saying_true_asks_for_a_change_only_on_openshift(context, fields):
    assert differences(spec_with({}), spec_with({"autoDelete": True}), context) == fields


@pytest.mark.parametrize(
    ("boot_disk", "context", "expected"),
    [
        ({}, FILES, {"disks[0].autoDelete": Severity.WARNING}),
        ({"autoDelete": False}, KUBEADM, {"disks[0].autoDelete": Severity.WARNING}),
        ({"autoDelete": True, "image": None}, KUBEADM, {"disks[0].image": Severity.ERROR}),
        ({"autoDelete": True, "image": None}, FILES, {"disks[0].image": Severity.WARNING}),
        ({"image": None}, OPENSHIFT, {}),
    ],
)
def test_openshifts_defaults_for_a_boot_disk_are_never_silent_elsewhere(boot_disk, context, expected):
    assert verdicts(spec_with(boot_disk), context) == expected


@pytest.mark.parametrize(
    ("fields", "subject", "doomed"),
    [
        ({}, Subject("1st.worker"), ["metadata.name"]),
        ({}, Subject(labels={keys.CLUSTER_LABEL: "Demo"}), [""]),
        ({"tags": ["Web"]}, None, ["tags[0]"]),
        ({"labels": {"team": "Blue", "équipe": "bleue"}}, None, ["labels.team"]),
        ({"labels": {f"key-{index}": "" for index in range(33)}}, None, ["labels"]),
    ],
)
def test_what_a_launch_refuses_is_reported(fields, subject, doomed):
    assert verdicts(spec_with({}, **fields), OPENSHIFT, subject) == dict.fromkeys(doomed, Severity.UNWORKABLE)
