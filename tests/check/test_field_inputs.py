"""Files with which people met faults in the field, each through the commands that they would run."""

import shutil

import pytest
from typer.testing import CliRunner

from nodesmith.api.findings import Severity
from nodesmith.api.manifests import read_file
from nodesmith.cli import app
from tests.admission.samples import reviewer
from tests.support.shared import shared

INPUTS = shared("findings/inputs")
CHECK, STRICT, MANIFESTS, SANDBOX = (
    "check FILE",
    "check --strict FILE",
    "install create manifests --dir DIR",
    "sandbox FILE",
)
# By file: a command, its exit status, and words of its output.
RESULTS = {
    "aws-no-image.yaml": [(MANIFESTS, 3, "amiID: is required; name the boot image, or pass --stream")],
    "name-with-leading-zeros.yaml": [
        (CHECK, 1, "metadata.name: is read as a number, which changes it; quote it"),
        (MANIFESTS, 3, "metadata.name: is read as a number"),
    ],
    "ovn-join-overlap.yaml": [(CHECK, 1, "overlaps 100.64.0.0/16"), (MANIFESTS, 3, "overlaps 100.64.0.0/16")],
    "azure-name-exchange.yaml": [(CHECK, 1, "which Azure reserves"), (MANIFESTS, 3, "which Azure reserves")],
    "azure-windows-long-name.yaml": [(CHECK, 1, "a Windows VM's name has at most 15 characters")],
    "azure-no-image.yaml": [(CHECK, 0, "image: is not set"), (STRICT, 1, "0 errors, 1 warning")],
    "gcp-no-autodelete.yaml": [
        (CHECK, 0, "autoDelete: is not set: the disk is deleted with"),
        (STRICT, 1, "1 warning"),
    ],
    "ami-filter.yaml": [(CHECK, 0, " 0 errors")],
    "userdata-typo.yaml": [
        (CHECK, 1, "__NODESMITH_TOKEN__ is not a placeholder"),
        (SANDBOX, 1, "__NODESMITH_TOKEN__ is not a placeholder"),
    ],
    "install-config-stale-ami.yaml": [(f"{MANIFESTS} --distribution kubeadm", 0, "wrote ")],
}
# Whether the webhooks of a cluster that is not OpenShift admit it.
ADMITTED = {"azure-no-image.yaml": False, "ami-filter.yaml": True, "gcp-no-autodelete.yaml": True}


@pytest.mark.parametrize(
    ("name", "command", "status", "words"), [(name, *row) for name, rows in RESULTS.items() for row in rows]
)
def test_a_file_gets_its_result(tmp_path, name, command, status, words):
    if "DIR" in command:
        shutil.copy(INPUTS / name, tmp_path / "install-config.yaml")
    arguments = [{"FILE": str(INPUTS / name), "DIR": str(tmp_path)}.get(word, word) for word in command.split()]
    result = CliRunner().invoke(app, arguments)
    assert (result.exit_code, words in f"{result.output}{result.exception}") == (status, True), result.output
    assert (tmp_path / "openshift").exists() == ("DIR" in command and status == 0)


def test_every_file_has_its_result():
    assert {path.name for path in INPUTS.iterdir()} == set(RESULTS)


@pytest.mark.parametrize("name", ADMITTED)
def test_the_webhooks_verdict_off_openshift(name):
    judge = reviewer(cluster_id="demo")
    stored, findings = judge.default(read_file(INPUTS / name)[0].body)
    findings += judge.validate(stored)
    assert all(finding.severity is not Severity.ERROR for finding in findings) == ADMITTED[name]
