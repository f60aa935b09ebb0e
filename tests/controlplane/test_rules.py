"""What the webhook and `nodesmith check` say of a set."""

import pytest
import yaml

from nodesmith.api.controlplane import MACHINE_TYPE
from nodesmith.check import check_files
from tests.admission.samples import machine, reviewer, spec
from tests.controlplane.samples import (
    AWS,
    BARE_VSPHERE,
    INFRASTRUCTURE,
    LABELS,
    aws_zones,
    control_plane_set,
    named,
)
from tests.support.cluster import patched

SMALL_ETCD = {"additionalBlockDevices": [{"name": "etcd", "sizeGiB": 9, "storage": {"type": "Local"}}]}
VALUE = "spec.providerSpec.value"


def masters(*zones):
    return [
        machine(spec("aws", {"placement": {"availabilityZone": zone}}), f"m-{index}", metadata={"labels": LABELS})
        for index, zone in enumerate(zones)
    ]


def relabelled(key, value):
    return control_plane_set(AWS, template={MACHINE_TYPE: {"metadata": {"labels": {key: value}}}})


ROLE = "machine.openshift.io/cluster-api-machine-role"
CASES = {
    "a sound set": ([control_plane_set(AWS, aws_zones(*"abc"), state="Active", replicas=3), *masters(*"abc")], []),
    "one zone, in the template": ([control_plane_set(masters("a")[0]["spec"]["providerSpec"]["value"])], []),
    "another name": ([control_plane_set(AWS, name="masters")], ["error metadata.name"]),
    "four replicas": ([control_plane_set(AWS, replicas=4)], ["error spec.replicas"]),
    "a bad prefix": ([control_plane_set(AWS, machineNamePrefix="Big")], ["error spec.machineNamePrefix"]),
    "a worker's role": ([relabelled(ROLE, "worker")], ["error metadata.labels", f"error metadata.labels[{ROLE}]"]),
    "no template": ([control_plane_set(AWS, template={MACHINE_TYPE: None})], [f"error spec.template.{MACHINE_TYPE}"]),
    "no providerSpec": ([control_plane_set(None)], [f"error {VALUE}"]),
    "a Machine's rule, told once": (
        [control_plane_set(spec("aws", {"ami": None}), aws_zones(*"abc"))],
        [f"error {VALUE}.ami.id"],
    ),
    "domains of another platform": ([control_plane_set(spec("gcp"), aws_zones("a"))], ["error failureDomains"]),
    "a subnet of the wrong type": (
        [control_plane_set(AWS, {"platform": "AWS", "aws": [{"subnet": {"type": "ARN", "id": "subnet-1"}}]})],
        ["error failureDomains.aws[0].subnet.id", "error failureDomains.aws[0].subnet.arn"],
    ),
    "Azure's balancer": ([control_plane_set(spec("azure"))], [f"error {VALUE}.internalLoadBalancer"]),
    "GCP's pools": ([control_plane_set(spec("gcp"))], [f"warning {VALUE}.targetPools"]),
    "etcd's disk": (
        [control_plane_set(spec("openstack", SMALL_ETCD))],
        [f"error {VALUE}.additionalBlockDevices[0].sizeGiB"],
    ),
    "vSphere's domains": ([control_plane_set(BARE_VSPHERE, named(*"abc")), INFRASTRUCTURE], []),
    "an unknown one": ([control_plane_set(BARE_VSPHERE, named("z")), INFRASTRUCTURE], ["error failureDomains"]),
    "without Infrastructure": ([control_plane_set(BARE_VSPHERE, named("z"))], ["warning failureDomains"]),
    "a workspace beside a domain": (
        [control_plane_set(BARE_VSPHERE | {"workspace": {"server": "other"}}, named("a")), INFRASTRUCTURE],
        [f"error {VALUE}.workspace.server"],
    ),
    "too few Machines": (
        [control_plane_set(AWS, aws_zones(*"ab"), state="Active"), *masters(*"ab")],
        ["warning spec.replicas"],
    ),
    "an unlisted domain": ([control_plane_set(AWS, aws_zones(*"ab")), *masters(*"abc")], ["warning failureDomains"]),
    "an unused domain": ([control_plane_set(AWS, aws_zones(*"abc")), *masters(*"aab")], ["warning failureDomains"]),
}


@pytest.mark.parametrize(("documents", "expected"), CASES.values(), ids=list(CASES))
def test_check(tmp_path, documents, expected):
    (file := tmp_path / "set.yaml").write_text(yaml.safe_dump_all(documents))
    problems = check_files([file]).problems
    told = [f"{each.severity} {each.field.removeprefix(f'spec.template.{MACHINE_TYPE}.')}" for each in problems]
    assert sorted(told) == sorted(expected), problems


def test_no_malformed_part_crashes_check(tmp_path):
    def paths(value, above=()):
        for key, part in value.items() if isinstance(value, dict) else ():
            yield (*above, key)
            yield from paths(part, (*above, key))

    def nested(path, value):
        return {path[0]: nested(path[1:], value)} if path else value

    sound = control_plane_set(BARE_VSPHERE, named("a"))
    broken = [patched(sound, nested(path, bad)) for path in paths(sound["spec"], ("spec",)) for bad in (None, [3], 3)]
    (file := tmp_path / "sets.yaml").write_text(yaml.safe_dump_all([*broken, INFRASTRUCTURE]))
    assert check_files([file]).checked == len(broken)


def test_a_deleted_set_cannot_be_activated():
    old = patched(control_plane_set(AWS), {"metadata": {"deletionTimestamp": "2030-01-01T00:00:00Z"}})
    [finding] = reviewer().validate(patched(old, {"spec": {"state": "Active"}}), old)
    assert "cannot be activated" in finding.message
