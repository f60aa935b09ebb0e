"""A pool with a real Deployment rolls to new user data under constant requests, and bad changes stop in time."""

import base64
import json
from pathlib import Path

import pytest

from nodesmith.api.core import NODES, PODS, SECRETS
from nodesmith.api.keys import DEFAULT_NAMESPACE
from nodesmith.api.machine import MACHINES
from nodesmith.api.machineset import MACHINE_SETS
from nodesmith.api.policy import POLICIES
from testbeds.lab.clouds.aws import aws_cluster
from testbeds.lab.commands import LabError
from testbeds.lab.waiting import until
from tests.lab.administration import administering, chapter, is_ready, running, say
from tests.support.cluster import Admin, condition, name_of

pytestmark = pytest.mark.lab

POLICY = "workers"
MARK = "/etc/release-of-user-data"
JOIN = "join_worker "  # the last step of the installer's boot script


async def test_a_pool_rolls_under_load_and_stops_for_bad_changes(lab, tmp_path):
    async with aws_cluster(lab, tmp_path, masters=1, workers=2) as cluster:
        with chapter("install"):
            await cluster.install()
        async with administering(cluster) as admin:
            pool = Pool(cluster, admin)
            await pool.open_shop()
            for part in (
                new_user_data_rolls,
                broken_user_data_halts_until_it_is_reverted,
            ):
                with chapter(part.__name__):
                    await part(pool)
                    await pool.no_request_has_failed()
            with chapter("a taint"):
                await a_taint_that_the_pods_do_not_tolerate_stops_the_rollout(pool)


async def new_user_data_rolls(pool):
    old = await pool.workers()
    await pool.write_user_data(before_joining(await pool.user_data(), f"echo second > {MARK}"))

    await pool.rollout_status()

    new = await pool.workers()
    assert (len(new), new & old) == (2, set())
    assert [await pool.cluster.lab.guests[name].run("cat", MARK) for name in new] == ["second\n"] * 2
    await until(lambda: not old & pool.cluster.lab.guests.keys(), "the old workers to be terminated")


async def broken_user_data_halts_until_it_is_reverted(pool):
    old, pods, good = await pool.workers(), await pool.shop(), await pool.user_data()
    await pool.admin.patch(POLICIES, POLICY, {"spec": {"rollout": {"readyTimeout": "90s"}}})
    await pool.write_user_data(before_joining(good, f"echo broken > {MARK}; exit 1"))

    with pytest.raises(LabError, match="exited with 1") as halted:
        await pool.rollout_status()

    say(str(halted.value))
    assert (await pool.up_to_date())["reason"] == "Halted"
    (broken,) = await pool.machines() - old
    assert broken in str(halted.value)
    await until(lambda: pool.cluster.lab.guests[broken].run("grep", "broken", MARK), "the broken step to have run")
    assert (await pool.workers(), await pool.shop()) == (old, pods)
    assert not any(node["spec"].get("unschedulable") for node in await pool.admin.list(NODES))
    await pool.no_request_has_failed()

    await pool.write_user_data(good)
    await pool.rollout_status()

    assert (await pool.machines(), await pool.shop()) == (old, pods)
    await pool.admin.patch(POLICIES, POLICY, {"spec": {"rollout": {"readyTimeout": None}}})


async def a_taint_that_the_pods_do_not_tolerate_stops_the_rollout(pool):
    async def stopped():
        found = await pool.up_to_date()
        return found["message"] if found["reason"] == "PodsUnschedulable" else None

    # With one pod on each Node, the evicted one cannot move in with the other.
    apart = {"labelSelector": {"matchLabels": {"app": "apart"}}, "topologyKey": "kubernetes.io/hostname"}
    old = await pool.workers()
    await pool.deploy("apart", {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [apart]}})
    taints = [{"key": "dedicated", "value": "batch", "effect": "NoSchedule"}]
    await pool.admin.patch(MACHINE_SETS, pool.set_name, {"spec": {"template": {"spec": {"taints": taints}}}})

    message = await until(stopped, "the rollout to stop for the evicted pod", 400)

    say(message)
    assert "default/apart-" in message
    with pytest.raises(LabError):
        await pool.rollout_status("45s")  # in which a rollout that went on would have taken the other
    assert await stopped()
    assert len(old & await pool.workers()) == 1
    await pool.no_request_has_failed()


def before_joining(user_data, command):
    assert user_data.count(JOIN) == 1
    return user_data.replace(JOIN, f"{command}; {JOIN}")


class Pool:
    """The cluster's workers, with a policy, the shop and its customer."""

    def __init__(self, cluster, admin):
        self.cluster, self.admin = cluster, admin
        self.set_name = self.secret_name = ""

    async def open_shop(self):
        (machine_set,) = await self.admin.list(MACHINE_SETS)
        self.set_name = name_of(machine_set)
        self.secret_name = machine_set["spec"]["template"]["spec"]["providerSpec"]["value"]["userDataSecret"]["name"]
        await self.admin.patch(MACHINE_SETS, self.set_name, {"metadata": {"labels": {"pool": POLICY}}})
        spec = {"selector": {"matchLabels": {"pool": POLICY}}, "rollout": {"userDataChanges": "Replace"}}
        await self.admin.create(POLICIES, {"metadata": {"name": POLICY}, "spec": spec})
        await self.cluster.kubectl("apply", "--filename", Path(__file__).with_name("shop.yaml"))
        await self.rollout_status()
        await self.no_request_has_failed()

    async def deploy(self, name, affinity):
        container = {"name": name, "image": "localhost/tools:lab", "command": ["sleep", "3600"]}
        pod = {"containers": [container], "affinity": affinity, "terminationGracePeriodSeconds": 1}
        template = {"metadata": {"labels": {"app": name}}, "spec": pod}
        spec = {"replicas": 2, "selector": {"matchLabels": {"app": name}}, "template": template}
        body = {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name}, "spec": spec}
        await self.cluster.kubectl("create", "--filename=-", stdin=json.dumps(body))
        await self.cluster.kubectl("rollout", "status", f"deployment/{name}", "--timeout=3m")

    async def rollout_status(self, timeout="10m"):
        say(await self.cluster.nodesmith("rollout", "status", POLICY, "-n", DEFAULT_NAMESPACE, f"--timeout={timeout}"))

    async def up_to_date(self):
        return condition(await self.admin.get(POLICIES, POLICY), "UpToDate")

    async def user_data(self):
        return base64.b64decode((await self.admin.get(SECRETS, self.secret_name))["data"]["userData"]).decode()

    async def write_user_data(self, text):
        await self.admin.patch(SECRETS, self.secret_name, {"stringData": {"userData": text}})

    async def machines(self):
        return {name_of(each) for each in await self.admin.list(MACHINES) if name_of(each).startswith(self.set_name)}

    async def workers(self):
        return set(await running(self.admin, "worker"))

    async def shop(self):
        """The names of the shop's pods, once both are ready."""

        async def ready():
            pods = await Admin(self.admin.client, "default").list(PODS)
            names = {name_of(pod) for pod in pods if name_of(pod).startswith("shop-") and is_ready(pod)}
            return names if len(names) == 2 else None

        return await until(ready, "the shop to be ready")

    async def no_request_has_failed(self):
        """Wait for each of the shop's pods to answer once more, and check all the replies so far."""

        async def replies():
            return (await self.cluster.kubectl("logs", "customer")).splitlines()

        async def answered_again():
            found = await replies()
            return found if pods <= set(found[len(before) :]) else None

        pods, before = await self.shop(), await until(replies, "the customer to begin")
        found = await until(answered_again, "both pods to answer")
        # A reply is the name of the pod that gave it, and a failure is curl's message.
        assert [reply for reply in found if not reply.startswith("shop-")] == []
        say(f"{len(found)} requests so far, of which none failed")
