"""Real manifests, as they are, in `nodesmith sandbox`."""

import base64
import json
import re

import pytest
import requests
import yaml
from google.auth.transport.requests import Request
from google.oauth2.service_account import Credentials

from nodesmith.providers.gcp.simulator.identity import SCOPE
from tests.sandbox.driver import REPOSITORY, rehearse, sandbox, write
from tests.support.shared import SHARED, shared

pytestmark = pytest.mark.full

EXAMPLE = REPOSITORY / "examples" / "gcp-machineset.yaml"
MANIFESTS = "upstream/manifests/gcp"
REAL_MANIFESTS = [file for file in sorted((SHARED / MANIFESTS).glob("*")) if "providerSpec" in file.read_text()]


def in_the_cloud(run, machine_sets):
    """The names of all instances and disks in the sets' zones, as the simulator lists them."""
    url = re.search(r"simulated at (http://127\.0\.0\.1:\d+)", run.output)[1]
    key = json.loads(base64.b64decode(run.get("secrets")["gcp-cloud-credentials"]["data"]["service_account.json"]))
    specs = [each["spec"]["template"]["spec"]["providerSpec"]["value"] for each in machine_sets.values()]
    zones = {f"{url}/compute/v1/projects/{spec['projectID']}/zones/{spec['zone']}" for spec in specs}
    with requests.Session() as session:
        session.trust_env = False
        (credentials := Credentials.from_service_account_info(key, scopes=[SCOPE])).refresh(Request(session))
        session.headers["Authorization"] = f"Bearer {credentials.token}"
        replies = [session.get(f"{zone}/{kind}") for zone in zones for kind in ("instances", "disks")]
    assert all(reply.ok for reply in replies)
    return sorted(item["name"] for reply in replies for item in reply.json().get("items", ()))


@pytest.mark.long
@pytest.mark.parametrize("file", REAL_MANIFESTS or [SHARED / MANIFESTS], ids=lambda file: file.stem)
async def test_a_real_manifest_runs_as_it_is_and_scales_to_nothing(tmp_path, file):
    shared(MANIFESTS)  # without them, the one case is their folder, which skips here, or fails in CI
    async with sandbox(tmp_path, file) as run:
        await run.until_said("export KUBECONFIG")
        machine_sets = run.get("machinesets")
        await run.until(lambda: list(run.phases().values()) == ["Running"] * len(machine_sets))
        assert in_the_cloud(run, machine_sets) == sorted([*run.phases()] * 2)

        run.kubectl("scale", "machinesets", "--all", "--replicas=0")
        await run.until(lambda: not run.phases())
        assert (in_the_cloud(run, machine_sets), run.get("nodes")) == ([], {})
        run.process.terminate()
        assert (await run.exit_status(), run.errors) == (0, "")


async def test_whatever_the_example_names_is_made_for_it(tmp_path):
    machine_set = yaml.safe_load(EXAMPLE.read_text())
    template = machine_set["spec"]["template"]
    template["metadata"]["labels"]["machine.openshift.io/cluster-api-machine-role"] = "master"
    template["spec"]["providerSpec"]["value"] |= {
        "projectID": None,
        "machineType": "T2A-Standard-4",
        "targetPools": ["demo-api"],
        "resourceManagerTags": [{"parentID": "42", "key": "env", "value": "dev"}],
    }
    run = await rehearse(tmp_path, write(tmp_path / "set.yaml", machine_set))
    assert (run.process.returncode, run.errors) == (0, "")
    assert "3 of 3 Machines Running" in run.output
