"""What `check` says of holds, startup taints and the rollout's fields."""

import pytest

from nodesmith.api.findings import Severity
from nodesmith.api.holds import HOLD_ANNOTATION as HOLD
from nodesmith.api.holds import KARPENTER_ANNOTATION
from tests.admission.samples import machine, machine_set, said, spec
from tests.check.driver import AWS, check, problems
from tests.support.policies import policy

PAST, FUTURE = "2020-01-01T00:00:00Z", "2999-01-01T00:00:00Z"


def annotated(value, key=HOLD):
    return {"metadata": {"annotations": {key: value}}}


def templated(template):
    return machine_set(AWS, spec={"template": template})


def tainted(key):
    return templated({"spec": {"taints": [{"key": key, "effect": "NoSchedule"}]}})


def other(kind, api_version="v1", **body):
    return {"apiVersion": api_version, "kind": kind, **body, "metadata": {"name": "x", **body.get("metadata", {})}}


def gated(kind, **status):
    return policy(rollout={"readinessGates": [{"conditionType": kind, **status}]})


USER_DATA = other("Secret", metadata={"name": "worker-user-data"}, stringData={"userData": "taints: example.com/cold"})
NEW_IMAGES = policy(rollout={"imageChanges": "Replace"})
BOOT_DISK = {"boot": True, "autoDelete": True, "sizeGb": 128, "type": "pd-ssd"}
FAMILY = {"disks": [BOOT_DISK | {"image": "projects/a/global/images/family/b"}]}
# The files, and how the one problem's severity, field and suggestion begin.
MISTAKES = {
    "a value that is not understood": ([machine(AWS, **annotated("yes"))], "warning", "metadata.ann", 'write "true"'),
    "a duration on a Machine": ([machine(AWS, **annotated("2h"))], "warning", "metadata.ann", 'write "true"'),
    "a hold that has ended": ([machine(AWS, **annotated(PAST))], "warning", "metadata.ann", "remove it"),
    "an ended hold for the Node": ([machine(AWS, spec=annotated(PAST))], "warning", "spec.metadata", "remove it"),
    "a label": ([machine(AWS, metadata={"labels": {HOLD: "true"}})], "warning", "metadata.labels", "move it"),
    "a slip": ([machine(AWS, **annotated("true", f"{HOLD}s"))], "warning", "metadata.ann", "did you mean"),
    "no domain": ([machine(AWS, **annotated("true", "do-not-disrupt"))], "warning", "metadata.ann", "did you mean"),
    "on a set": ([machine_set(AWS, **annotated("true"))], "warning", "metadata.ann", "annotate its Machines"),
    "in a template": ([templated(annotated("true"))], "warning", "spec.template.metadata", "annotate single"),
    "Karpenter's, for every Node": (
        [templated({"spec": annotated(FUTURE, KARPENTER_ANNOTATION)})],
        "warning",
        "spec.template.spec.metadata",
        "annotate single",
    ),
    "on a Node": ([other("Node", **annotated("soon"))], "warning", "metadata.ann", 'write "true"'),
    "on a Deployment": ([other("Deployment", "apps/v1", **annotated("true"))], "warning", "metadata", "move it"),
    "ended in a Job": ([other("Job", "batch/v1", spec={"template": annotated(PAST)})], "warning", "spec", "remove"),
    "nearly Cilium's": ([tainted("node.cilium.io/agent-notready")], "warning", "spec.template", "did you mean"),
    "nearly the autoscaler's": (
        [tainted("startup-taints.cluster-autoscaler.kubernetes.io/x")],
        "warning",
        "spec.template",
        "did you mean `startup-taint.",
    ),
    "a well-known taint is named": ([policy(startupTaints=["a.io/agent-not-ready"])], "warning", "spec.st", "remove"),
    "a named taint is in no set": (
        [policy(startupTaints=["example.com/cold"]), tainted("example.com/colder")],
        "warning",
        "spec.startupTaints[0]",
        "did you mean `example.com/colder`",
    ),
    "a fixed image": ([NEW_IMAGES, machine_set(AWS)], "warning", "spec.rollout.imageChanges", "name the image"),
    "a gate no Node meets": ([gated("NetworkUnavailable")], "error", "spec.rollout.readinessGates[0]", "write status"),
    "a misspelt gate": ([gated("diskPressure", status="False")], "warning", "spec.rollout", "did you mean"),
    "a misspelt field": ([policy(rollout={"userdataChanges": "Replace"})], "warning", "spec.rollout", "did you mean"),
    "a misspelt word": ([policy(rollout={"imageChanges": "replace"})], "error", "spec.rollout", "did you mean"),
    "a time with no zone": ([policy(rollout={"restartedAt": "2030-01-01T00:00:00"})], "error", "spec.rollout", ""),
    "a return with no rollout": (
        [policy(fallback={"onDemand": True, "returnAfter": "1h"})],
        "error",
        "spec.fallback.returnAfter",
        "`rollout: {}`",
    ),
    "a return with no surge": (
        [policy(fallback={"onDemand": True, "returnAfter": "1h"}, rollout={"maxSurge": 0, "maxUnavailable": 1})],
        "error",
        "spec.fallback.returnAfter",
        "",
    ),
}
SOUND = {
    "a hold": [machine(AWS, **annotated("true"))],
    "a hold with an end": [machine(AWS, **annotated(FUTURE))],
    "no hold in a template": [templated(annotated("false"))],
    "another program's key": [machine(AWS, **annotated("x", "example.com/do-not-disrupt"))],
    "a hold on pods": [other("Deployment", "apps/v1", **annotated("true"), spec={"template": annotated("true")})],
    "a malformed workload": [other("Deployment", "apps/v1", spec={"template": {"metadata": {"annotations": [1]}}})],
    "Cilium's taint": [tainted("node.cilium.io/agent-not-ready")],
    "a named taint": [policy(startupTaints=["example.com/cold"]), tainted("example.com/cold")],
    "a kubelet's taint": [policy(startupTaints=["example.com/cold"]), machine_set(AWS), USER_DATA],
    "one image that moves": [NEW_IMAGES, machine_set(AWS), machine_set(spec("gcp", FAMILY), "others")],
    "an agent's gate": [gated("NetworkAvailable")],
    "a gate": [gated("NetworkUnavailable", status="False")],
    "a return": [policy(fallback={"onDemand": True, "returnAfter": "1h"}, rollout={"restartedAt": PAST})],
}


@pytest.mark.parametrize(("objects", "severity", "field", "suggestion"), MISTAKES.values(), ids=list(MISTAKES))
def test_a_mistake_is_told_once(objects, severity, field, suggestion):
    [found] = problems(*objects)
    assert (found[0], found[1][: len(field)], found[2][: len(suggestion)]) == (severity, field, suggestion)


@pytest.mark.parametrize("objects", SOUND.values(), ids=list(SOUND))
def test_what_is_sound_passes(objects):
    assert problems(*objects) == []


def test_a_time_needs_no_quotes():
    head = "{apiVersion: nodesmith.dev/v1alpha1, kind: MachinePolicy, metadata: {name: a}"
    result = check("-", "--strict", stdin=f"{head}, spec: {{selector: {{}}, rollout: {{restartedAt: {PAST} }}}}}}")
    assert result.exit_code == 0, result.output


def test_the_webhook_warns_of_a_hold_when_it_is_added_and_not_again():
    plain, held = machine(AWS), machine(AWS, **annotated("tomorrow"))
    assert said(held, plain) == [(Severity.WARNING, f"metadata.annotations[{HOLD}]")]
    assert said(held, held) == []
