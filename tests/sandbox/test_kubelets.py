"""The simulated kubelets, as a newcomer meets them."""

import re

import pytest

from nodesmith.api.certificates import BOOTSTRAPPER, CLIENT_SIGNER, SERVING_SIGNER
from tests.sandbox.driver import REPOSITORY, rehearse, sandbox


def signed(run):
    """The signer and requester of each CSR that nodesmith approved and Kubernetes then signed."""
    return sorted(
        (csr["spec"]["signerName"], csr["spec"]["username"])
        for csr in run.get("csr").values()
        if csr["status"].get("certificate") and csr["status"]["conditions"][0]["reason"] == "NodeCSRApprove"
    )


@pytest.mark.full
async def test_nodes_join_by_csrs_and_an_annotated_one_is_replaced(tmp_path):
    async with sandbox(tmp_path) as run:
        await run.until_said("3 of 3 Machines Running")
        sick, *well = nodes = run.get("nodes")
        expected = [(CLIENT_SIGNER, BOOTSTRAPPER)] * 3 + [(SERVING_SIGNER, f"system:node:{node}") for node in nodes]
        await run.until(lambda: signed(run) == sorted(expected))

        suggested = re.search(r"kubectl (annotate node NAME \S+)", run.output)[1]
        run.kubectl(*suggested.replace("NAME", sick).split())

        await run.until(lambda: sick not in (now := run.get("nodes")) and len(now) == 3)
        await run.until(lambda: [*run.phases().values()] == ["Running"] * 3)
        assert set(well) < run.get("nodes").keys()
        assert "MachineDeleted" in run.kubectl("get", "events")
        assert "request failed" not in run.output


@pytest.mark.full
async def test_the_kubeadm_example_applies_and_launches(tmp_path):
    run = await rehearse(tmp_path, REPOSITORY / "examples" / "kubeadm")
    assert (run.process.returncode, run.errors) == (0, "")
    assert "2 of 2 Machines Running" in run.output
    assert "dropped" not in run.output
