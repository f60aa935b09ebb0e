"""`nodesmith check`, on files."""

import copy
import json
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from typer.testing import CliRunner

from nodesmith.api import keys
from nodesmith.api.manifests import parse_manifests
from nodesmith.check import check_files
from nodesmith.check.fleet import check_together
from nodesmith.check.objects import check_object
from nodesmith.cli import app
from tests.admission.samples import API_VERSION, SPECS, machine, machine_autoscaler, machine_set, reviewer, spec
from tests.check.driver import AWS, check, problems
from tests.support.shared import shared

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"
SDKS = ("botocore", "azure", "google", "openstack", "pyVmomi", "kubernetes")


def health_check(**fields):
    body = {"apiVersion": API_VERSION, "kind": "MachineHealthCheck", "metadata": {"name": "sick"}}
    return body | {"spec": {"selector": {}, **fields}}


def test_every_real_manifest_passes_and_few_are_warned_of():
    files = [path for path in shared("upstream/manifests").rglob("*") if path.suffix in (".yaml", ".json")]
    reports = {path.name: check_files([path]) for path in files}
    assert all(report.checked and not report.errors for report in reports.values())
    warned = {name: [problem.field for problem in report.problems] for name, report in reports.items()}
    assert {name: fields for name, fields in warned.items() if fields} == {
        "list-machineset-export.yaml": ["spec.template.spec.labels"],
        "machine-running-export.json": ["metadata.ownerReferences"],  # if restored as it is, it loses that owner
        "autoscaler-min-equals-max.yaml": ["spec.scaleTargetRef.name"],  # its set is in another file
    }
    assert check(shared("upstream/manifests")).exit_code == 0


@pytest.mark.parametrize("path", sorted(EXAMPLES.glob("*-machineset.yaml")), ids=lambda path: path.name)
def test_our_examples_pass_strictly(path):
    assert check("--strict", path).stdout.endswith(" 0 errors, 0 warnings\n")


def test_every_problem_is_told_by_file_line_and_field(tmp_path):
    (tmp_path / "a.yaml").write_text(
        "apiVersion: machine.openshift.io/v1beta1\nkind: Machine\n"
        "metadata: {name: one, labels: {machine.openshift.io/cluster-api-cluster: demo}}\n"
        "spec:\n  providerSpec:\n    value:\n"
        "      MARKETTYPE: spot\n"
        "      keyNme: admin\n" + "".join(f"      {key}: {json.dumps(value)}\n" for key, value in AWS.items())
    )
    (tmp_path / "b.yaml").write_text("kind: Machine\n\tspec: {}\n")
    (tmp_path / "c.yaml").write_text("apiVersion: cluster.x-k8s.io/v1beta1\nkind: MachineSet\n")
    result = check(tmp_path, tmp_path / "a.yaml", tmp_path / "absent.yaml")
    assert result.exit_code == 1
    assert result.stdout.replace(f"{tmp_path}/", "").splitlines() == [
        "a.yaml:7: error: Machine one: spec.providerSpec.value.marketType: "
        "'spot' is not one of OnDemand, Spot, CapacityBlock; did you mean `Spot`?",
        "a.yaml:8: warning: Machine one: spec.providerSpec.value.keyNme: "
        "is unknown, and will be ignored; did you mean `keyName`?",
        "absent.yaml: error: cannot be read: No such file or directory",
        "b.yaml:2: error: invalid YAML: a tab is used to indent: use spaces",
        "1 object checked: 3 errors, 1 warning; 1 of other kinds skipped",
    ]


def test_a_folder_may_hold_kustomizations_their_patches_and_other_data(tmp_path):
    partial = {"apiVersion": API_VERSION, "kind": "MachineSet", "metadata": {"name": "workers"}, "spec": {"replica": 1}}
    files = {
        "base/set.yaml": machine_set(AWS),
        "base/kustomization.yaml": {"resources": ["set.yaml"]},
        "base/values.yaml": {"replicas": 1},
        "prod/kustomization.yml": {"patchesStrategicMerge": ["../prod/a.yaml"], "patches": [{"path": "b.json"}]},
        "prod/a.yaml": partial,
        "prod/b.json": [{"op": "replace", "path": "/spec/replicas", "value": 2}],
        "prod/headless.yaml": {"spec": {}},
    }
    for name, body in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(json.dumps(body))
    assert check("--strict", tmp_path / "base").exit_code == 0
    assert check(tmp_path).stdout.replace(f"{tmp_path}/", "").splitlines() == [
        "prod/headless.yaml:1: error: apiVersion: is required",
        "prod/kustomization.yml: warning: its patches are not applied, so the patched objects are not checked; "
        "check the output of `kustomize build` instead",
        "1 object checked: 1 error, 1 warning; 5 of other kinds skipped",
    ]
    assert check(tmp_path / "base/values.yaml").exit_code == 1


def test_warnings_fail_only_when_strict_and_cannot_steer_a_terminal():
    text = yaml.safe_dump(machine(AWS | {"\x1b[2J\n": 1}))
    lenient, strict = check("-", stdin=text), check("-", "--strict", stdin=text)
    assert (lenient.exit_code, strict.exit_code) == (0, 1)
    assert r"\x1b[2J\n" in strict.stdout


def test_a_password_that_reads_as_an_alias_is_not_shown():
    result = check("-", stdin="apiVersion: v1\nkind: Secret\nstringData:\n  password: *hunter2\n")
    assert result.stdout.startswith("<stdin>:4: error: ")
    assert "hunter2" not in result.stdout


def test_an_ascii_terminal_gets_escapes():
    result = CliRunner(charset="ascii").invoke(app, ["check", "-"], input=yaml.safe_dump(machine(AWS | {"zo\xeb": 1})))
    assert r"zo\xeb" in result.stdout


def test_a_value_of_the_wrong_type_hides_no_other_problem_and_invents_none():
    broken = machine(spec("aws", {"deviceIndex": "0", "marketType": "Cheap"}))
    assert [field.rpartition(".")[2] for _, field, _ in problems(broken)] == ["deviceIndex", "marketType"]


def test_it_needs_no_sdk(tmp_path):
    file = tmp_path / "all.yaml"
    file.write_text(yaml.safe_dump_all(machine_set(spec(cloud), cloud) for cloud in SPECS))
    program = f"import sys; sys.modules.update(dict.fromkeys({SDKS})); from nodesmith.cli import main; main()"
    run = subprocess.run([sys.executable, "-c", program, "check", file], capture_output=True, text=True)
    assert (run.stdout, run.stderr) == ("5 objects checked: 0 errors, 0 warnings\n", "")


def in_set(**change):
    return [machine_set(AWS, **change)]


HOOK = {"name": "hook", "owner": "etcd"}
BROAD = {"selector": {"matchLabels": {keys.MACHINE_SET_LABEL: None}}}
IN_WORKERS = {"labels": {keys.MACHINE_SET_LABEL: "workers"}}
CASES = {
    "mistyped field": (in_set(spec={"replica": 1}), "warning", "spec.replica", "did you mean `replicas`?"),
    "quoted count": (in_set(spec={"replicas": "1"}), "error", "spec.replicas", "remove the quotes"),
    "huge count": (in_set(spec={"replicas": 2**31}), "error", "spec.replicas", ""),
    "negative count": (in_set(spec={"replicas": -1}), "error", "spec.replicas", ""),
    "dotted namespace": (in_set(metadata={"namespace": "a.b"}), "error", "metadata.namespace", ""),
    "enum": (in_set(spec={"deletePolicy": "oldest"}), "error", "spec.deletePolicy", "did you mean `Oldest`?"),
    "unquoted label": (in_set(metadata={"labels": {"a": True}}), "error", "metadata.labels.a", "quote it"),
    "unfit name": (in_set(metadata={"name": "Workers"}), "error", "metadata.name", ""),
    "no name": (in_set(metadata={"name": None}), "error", "metadata.name", "add it"),
    "mistyped kind": (in_set(kind="Machineset"), "error", "kind", "did you mean `MachineSet`?"),
    "wide letters": (in_set(kind="\uff2d\uff41\uff43hineSet"), "error", "kind", "did you mean `MachineSet`?"),
    "nothing at all": ([], "warning", "", ""),
    "old version": (in_set(apiVersion=API_VERSION[:-5]), "error", "apiVersion", f"did you mean `{API_VERSION}`?"),
    "repeated hook": (
        [machine(AWS, spec={"lifecycleHooks": {"preDrain": [HOOK, HOOK]}})],
        "error",
        "spec.lifecycleHooks.preDrain[1]",
        "remove one",
    ),
    "cannot launch": ([machine(spec("openstack", {"flavor": None}))], "error", "spec.providerSpec.value.flavor", ""),
    "no spec": ([machine(None)], "error", "spec.providerSpec.value", ""),
    "no cluster label": (
        [machine(AWS, metadata={"labels": None})],
        "warning",
        f"metadata.labels[{keys.CLUSTER_LABEL}]",
        "write the cluster's id",
    ),
    "health check's count": ([health_check(maxUnhealthy="many")], "error", "spec.maxUnhealthy", ""),
    "health check's days": ([health_check(nodeStartupTimeout="1d12h")], "error", "spec.nodeStartupTimeout", ""),
    "health check's negative timeout": (
        [health_check(unhealthyConditions=[{"type": "Ready", "status": "False", "timeout": "-5m"}])],
        "error",
        "spec.unhealthyConditions[0].timeout",
        "",
    ),
    "health check of nothing": (
        [*in_set(), health_check(selector={"matchLabels": {"a": "b"}})],
        "warning",
        "spec.selector",
        "compare it with their labels",
    ),
    "overlapping sets": (
        [machine_set(AWS, "all", spec=BROAD), *in_set()],
        "warning",
        "spec.selector",
        "give each set a label of its own",
    ),
    "adoption": ([machine(AWS, metadata=IN_WORKERS), *in_set()], "warning", "spec.selector", "narrow it"),
    "namesakes": (in_set() * 2, "warning", "metadata.name", "rename one"),
    "mixed clusters": (
        [*in_set(), machine(AWS, metadata={"labels": {keys.CLUSTER_LABEL: "other"}})],
        "warning",
        f"metadata.labels[{keys.CLUSTER_LABEL}]",
        "a cluster has one id: correct the wrong one",
    ),
    "mistyped target": (
        [*in_set(), machine_autoscaler("worker")],
        "warning",
        "spec.scaleTargetRef.name",
        "did you mean `workers`?",
    ),
    "shared target": (
        [*in_set(), machine_autoscaler("workers"), machine_autoscaler("workers", "second")],
        "warning",
        "spec.scaleTargetRef.name",
        "remove one",
    ),
    "replicas out of bounds": (
        [*in_set(), machine_autoscaler("workers", minReplicas=1)],
        "warning",
        "spec.replicas",
        "leave replicas out, for the autoscaler to set",
    ),
    "crossed bounds": ([*in_set(), machine_autoscaler("workers", minReplicas=4)], "error", "spec.maxReplicas", ""),
}


@pytest.mark.parametrize(("objects", "severity", "field", "suggestion"), CASES.values(), ids=list(CASES))
def test_one_mistake_gives_one_problem(objects, severity, field, suggestion):
    assert problems(*objects) == [(severity, field, suggestion)]


def test_objects_in_other_namespaces_do_not_clash():
    assert problems(machine_set(AWS, spec=BROAD), machine_set(AWS, metadata={"namespace": "other"})) == []


def test_the_cluster_is_known_from_an_option_or_from_its_infrastructure():
    wrong = [("error", f"metadata.labels[{keys.CLUSTER_LABEL}]", "write prod")]
    assert problems(machine(AWS), options=["--cluster-id", "prod"]) == wrong
    status = {"infrastructureName": "prod", "platformStatus": {"type": "AWS", "aws": {"region": "eu-west-1"}}}
    infrastructure = {"apiVersion": "config.openshift.io/v1", "kind": "Infrastructure", "metadata": {"name": "cluster"}}
    assert problems(machine(spec("aws", {"placement": None})), infrastructure | {"status": status}) == wrong


def _paths(value, path=()):
    parts = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    return [each for key, part in parts for each in ((*path, key), *_paths(part, (*path, key)))]


RICH = {
    "metadata": {"annotations": {"a": "b"}, "ownerReferences": [{"controller": True}]},
    "spec": {
        "selector": {"matchExpressions": [{"key": "a", "operator": "NotIn", "values": ["b"]}]},
        "template": {"spec": {"taints": [{"key": "a", "effect": "NoSchedule"}], "metadata": {"labels": {"a": "b"}}}},
    },
}
CLUSTER_AUTOSCALER = {
    "apiVersion": "autoscaling.openshift.io/v1",
    "kind": "ClusterAutoscaler",
    "metadata": {"name": "default"},
    "spec": {"resourceLimits": {"gpus": [{"type": "a", "min": 0, "max": 1}]}, "expanders": ["Random"]},
}
WHOLE = [machine_set(AWS, **RICH), machine(AWS), machine_autoscaler("workers"), health_check(), CLUSTER_AUTOSCALER]


@pytest.mark.parametrize("whole", WHOLE, ids=lambda body: body["kind"])
def test_damage_to_any_one_field_is_an_error_and_its_loss_is_no_crash(whole):
    for *parents, last in _paths(whole):
        if last in ("apiVersion", "kind", "metadata", "name", "controller"):
            continue  # the reader's to judge, or free in form
        for junk in (None, [[1.5]]):
            holder = damaged = copy.deepcopy(whole)
            for step in parents:
                holder = holder[step]
            holder[last] = junk
            [manifest] = parse_manifests(json.dumps(damaged).encode(), "damaged.json")
            check_together([checked := check_object(manifest, reviewer())], cluster_id="")
        assert not checked.sound, (*parents, last)
