"""What a plan foresees of a rollout: its failures, and what holds, gates and inputs do to it."""

import asyncio

import pytest
import yaml
from typer.testing import CliRunner

from nodesmith.api.policy import POLICIES
from nodesmith.cli import app
from tests.insight.samples import files
from tests.insight.test_plan import set_body
from tests.support.cluster import condition, name_of, patched
from tests.support.policies import policy

BIGGER = {"instanceType": "m6i.2xlarge"}


@pytest.fixture
async def pool(world):
    """Two Machines under a policy that has come to rest, with no controller running. Returns their names."""
    names = [name_of(each) for each in await world.running_set("workers", 2)]
    await world.admin.create(POLICIES, policy(rollout={}))
    await world.until_object(POLICIES, "pool", lambda found: condition(found, "UpToDate").get("status") == "True")
    await world.kill()
    return names


def failures(plan):
    return [(each["kind"], each["reason"]) for each in plan.as_json()["failures"]]


async def test_a_failure_that_is_foreseen_exits_3(world, user, pool, monkeypatch):
    async def run(*objects):
        words = ["plan", "-f", "-", "-n", user.target.namespace, "--kubeconfig", user.target.kubeconfig, "--no-cloud"]
        result = await asyncio.to_thread(CliRunner().invoke, app, words, yaml.safe_dump_all(objects))
        return result.exit_code, "Would fail" in result.output

    monkeypatch.setattr("signal.signal", lambda *_: None)  # only the main thread may
    assert await run(set_body(world, "workers", 2, BIGGER)) == (0, False)
    assert await run(policy("rival", rollout={})) == (3, True)

    unknown_type = await user.plan(files(set_body(world, "workers", 2, {"instanceType": "m6i.9xlarge"})))
    assert failures(unknown_type) == [("Machine", "Failed"), ("MachinePolicy", "Halted")]
    no_secret = await user.plan(files(set_body(world, "workers", 2, {"userDataSecret": {"name": "absent"}})))
    assert failures(no_secret) == [("Machine", "MissingInput")]

    bad_taint = {"spec": {"template": {"spec": {"taints": [{"key": "a", "effect": "Never"}]}}}}
    secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "boot"}}
    objects = [
        patched(set_body(world, "idle", 0), bad_taint),
        secret | {"stringData": {"userData": "__NODESMITH_TYPO__"}},
        policy(rollout={"readinessGates": [{"conditionType": "DiskPressure"}]}),
    ]
    hopeless = await user.plan(files(*objects), ask_cloud=False)
    assert failures(hopeless) == [(kind, "InvalidSpec") for kind in ("MachineSet", "Secret", "MachinePolicy")]
