"""A sandbox left running, and what a user does to it."""

import json
import os
import re
import signal
import socket

import boto3
import psutil
import pytest
from botocore.config import Config

from tests.sandbox.driver import REPOSITORY, processes_in, sandbox, until

EXAMPLES = REPOSITORY / "examples"


def running_pods(run):
    """Each one's Node, by the pod's name."""
    pods = run.get("pods").items()
    return {name: pod["spec"]["nodeName"] for name, pod in pods if pod["status"]["phase"] == "Running"}


def set_budget(run, unavailable):
    run.kubectl("patch", "pdb", "shop", "--type=merge", "-p", json.dumps({"spec": {"maxUnavailable": unavailable}}))


def message(run, machine, condition):
    conditions = run.get("machines")[machine]["status"]["conditions"]
    return next((each.get("message", "") for each in conditions if each["type"] == condition), "")


async def test_scale_then_drain_under_a_budget_then_ctrl_c(tmp_path):
    async with sandbox(tmp_path, EXAMPLES / "aws-machineset.yaml", EXAMPLES / "budgeted-workload.yaml") as run:
        await run.until_said("3 of 3 Machines Running")
        run.kubectl("scale", "machineset", "demo-worker", "--replicas=4")
        await run.until_said("4 of 4 Machines Running")
        assert re.search(r"demo-worker-\w+ +Running +m6i.xlarge +us-east-1 +us-east-1a", run.kubectl("get", "machines"))

        await run.until(lambda: len(running_pods(run)) == 6)
        set_budget(run, 0)
        await run.until(lambda: run.get("pdb")["shop"]["status"]["desiredHealthy"] == 6)
        before = running_pods(run)
        node = min(before.values(), key=list(before.values()).count)
        machine = run.get("nodes")[node]["metadata"]["annotations"]["machine.openshift.io/machine"].partition("/")[2]
        run.kubectl("delete", "machine", machine, "--wait=false")
        await run.until(lambda: "shop" in message(run, machine, "Drained"))
        assert run.get("nodes")[node]["spec"]["unschedulable"]
        assert running_pods(run) == before

        set_budget(run, 6)
        await run.until(lambda: machine not in (phases := run.phases()) and [*phases.values()] == ["Running"] * 4)
        await run.until(lambda: len(pods := running_pods(run)) == 6 and node not in pods.values())
        nodes = run.get("nodes")
        assert node not in nodes
        addresses = [entry["address"] for each in nodes.values() for entry in each["status"]["addresses"]]
        addresses += [pod["status"]["podIP"] for pod in run.get("pods").values()]
        assert all(address.startswith(("127.", "ip-127-")) for address in addresses)

        os.killpg(run.process.pid, signal.SIGINT)  # as a terminal sends it
        assert (await run.exit_status(), run.errors) == (0, "")
        assert processes_in(tmp_path) == []
        assert list(tmp_path.glob("nodesmith-*")) == []


@pytest.mark.parametrize(
    "number",
    [signal.SIGTERM, *(pytest.param(each, marks=pytest.mark.full) for each in (signal.SIGINT, signal.SIGHUP))],
    ids=lambda number: number.name,
)
async def test_a_signal_during_start_up_leaves_nothing(tmp_path, number):
    async with sandbox(tmp_path, "--exit-when-ready") as run:
        await run.until(lambda: list(tmp_path.glob("nodesmith-*/kube-apiserver.log")))
        run.process.send_signal(number)
        assert (await run.exit_status(), run.errors) == (128 + number, "")
        assert processes_in(tmp_path) == []
        assert list(tmp_path.glob("nodesmith-*")) == []


def controller(run):
    return next(child for child in psutil.Process(run.process.pid).children() if "run" in child.cmdline())


@pytest.mark.full
async def test_the_users_environment_reaches_no_child_and_kill_9_leaves_none(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as trap:
        trap.setblocking(False)
        url = f"http://127.0.0.1:{trap.getsockname()[1]}"
        ambient = dict.fromkeys(("AWS_ENDPOINT_URL_EC2", "HTTP_PROXY", "HTTPS_PROXY", "https_proxy"), url)
        ambient |= {"AWS_PROFILE": "production", "NODESMITH_LOG_FORMAT": "nonsense"}
        async with sandbox(tmp_path, env=ambient) as run:
            await run.until_said("3 of 3 Machines Running")
            environ = controller(run).environ()
            assert not ambient.keys() & environ.keys()
            assert environ["AWS_EC2_METADATA_DISABLED"] == "true"
            with pytest.raises(BlockingIOError):
                trap.accept()

            children = psutil.Process(run.process.pid).children()
            listening = [each for child in children for each in child.net_connections() if each.status == "LISTEN"]
            assert {each.laddr.ip for each in listening} == {"127.0.0.1"}

            run.process.kill()
            await until(lambda: processes_in(tmp_path) == [])


@pytest.mark.full
@pytest.mark.long
async def test_a_kubelet_falls_silent_with_its_instance_and_a_dead_part_ends_the_run(tmp_path):
    async with sandbox(tmp_path) as run:
        await run.until_said("3 of 3 Machines Running")
        ec2 = boto3.client(
            "ec2",
            region_name="us-east-1",
            endpoint_url=re.search(r"moto at (\S+)", run.output)[1],
            aws_access_key_id="dummy",
            aws_secret_access_key="dummy",
            config=Config(proxies={}),
        )
        (victim, node), *others = run.get("nodes").items()
        instance_ids = [node["spec"]["providerID"].rpartition("/")[2]]

        def readiness():
            conditions = {name: each["status"]["conditions"] for name, each in run.get("nodes").items()}
            return {name: next(c["status"] for c in each if c["type"] == "Ready") for name, each in conditions.items()}

        ec2.stop_instances(InstanceIds=instance_ids)
        await run.until(lambda: readiness()[victim] == "Unknown")
        assert [readiness()[name] for name, _ in others] == ["True", "True"]
        ec2.start_instances(InstanceIds=instance_ids)
        await run.until(lambda: readiness()[victim] == "True")

        controller(run).kill()
        assert await run.exit_status() == 1
        assert re.match(r"nodesmith: controller ended with status -9: .*controller.log", run.errors)
        assert processes_in(tmp_path) == []
