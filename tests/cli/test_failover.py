"""Replicas of `nodesmith run` as real processes, on the real clock, each ended another way during a scale-up."""

import asyncio
import contextlib
import signal
from datetime import datetime

import pytest
import yaml
from yarl import URL

from nodesmith.kube.lease import DURATION, LEASES
from nodesmith.operator.upstream_leases import LEASE_NAME
from tests.support.backend import CLUSTER_ID
from tests.support.cluster import Admin, controller_kubeconfig
from tests.support.processes import nodesmith
from tests.support.world import open_world

pytestmark = pytest.mark.full

GO_LEASE = "cluster-api-provider-aws-leader"
GROWTH = 4
# Each line of leaders has a namespace and a cloud of its own, so that their Leases run out side by side.
SUCCESSIONS = (("frozen",), ("cut off",), ("stopped", "killed"))


class Relay:
    """A TCP relay that counts what its clients send, and can stall without closing anything."""

    def __init__(self, target):
        self._target, self._handlers = URL(target), set()
        self.sent, self.flowing = 0, asyncio.Event()
        self.flowing.set()

    async def __aenter__(self):
        self._server = await asyncio.start_server(self._handle, "127.0.0.1", 0)
        self.url = str(self._target.with_port(self._server.sockets[0].getsockname()[1]))
        return self

    async def __aexit__(self, *_):
        self._server.close()
        for handler in self._handlers:
            handler.cancel()

    async def _handle(self, from_client, to_client):
        from_server, to_server = await asyncio.open_connection(self._target.host, self._target.port)
        self._handlers.add(asyncio.create_task(self._pump(from_client, to_server, counted=True)))
        self._handlers.add(asyncio.create_task(self._pump(from_server, to_client, counted=False)))

    async def _pump(self, reader, writer, counted):
        with contextlib.closing(writer), contextlib.suppress(ConnectionError):
            while data := await reader.read(2**16):
                self.sent += counted * len(data)
                await self.flowing.wait()
                writer.write(data)


class Replica:
    async def start(self, world, stack, kubeconfig):
        self.api = await stack.enter_async_context(Relay(world.plane.url))
        self.cloud = await stack.enter_async_context(Relay(world.backend.url))
        config = yaml.safe_load(controller_kubeconfig(world.plane).read_text())
        config["clusters"][0]["cluster"]["server"] = self.api.url
        kubeconfig.write_text(yaml.safe_dump(config))
        arguments = ("run", "-n", world.admin.namespace, "--cluster-id", CLUSTER_ID)
        self.process = await stack.enter_async_context(
            nodesmith(kubeconfig, *arguments, AWS_ENDPOINT_URL=self.cloud.url)
        )
        return self

    async def says(self, words):
        while words not in (line := (await self.process.stderr.readline()).decode()):
            assert line, f"it ended without saying {words!r}"


async def test_a_standby_succeeds_a_frozen_a_cut_off_a_killed_and_a_stopped_leader(
    api_server, admin, clock, logs, tmp_path, monkeypatch
):
    started = asyncio.Barrier(len(SUCCESSIONS))
    async with contextlib.AsyncExitStack() as stack, asyncio.TaskGroup() as tasks:
        for fates in SUCCESSIONS:
            own, folder = await Admin.in_new_namespace(admin.client), tmp_path / fates[0]
            folder.mkdir()
            world = await stack.enter_async_context(
                open_world(api_server, own, "aws", clock, logs, folder, monkeypatch)
            )
            await world.kill()
            tasks.create_task(succession(world, folder, fates, started))


async def succession(world, folder, fates, started):
    await world.admin.create(LEASES, {"metadata": {"name": GO_LEASE}})
    await world.add_set("workers", 0)

    async def lease(name=LEASE_NAME):
        return (await world.admin.get(LEASES, name))["spec"]

    async def during_a_scale_up(replicas, mishap):
        """It befalls the leader while the cloud holds back the replies to its launches, and more are wanted."""
        happened, launches = asyncio.Event(), []

        async def after_change(action):
            if action == "RunInstances" and not happened.is_set():
                launches.append(action)
                if len(launches) == GROWTH // 2:
                    mishap()
                    happened.set()
                await happened.wait()

        world.backend.traffic.after_change = after_change
        await world.scale("workers", replicas - GROWTH // 2)
        await happened.wait()
        await world.scale("workers", replicas)

    async with contextlib.AsyncExitStack() as stack:
        leader = await Replica().start(world, stack, folder / "first")
        await leader.says("controllers started")
        standbys = {fate: await Replica().start(world, stack, folder / fate) for fate in fates}
        for standby in standbys.values():
            await standby.says("standing by")
            standby.process.send_signal(signal.SIGSTOP)  # until its turn
        await started.wait()  # processes that are starting would starve the others
        for turn, (fate, standby) in enumerate(standbys.items(), 1):
            standby.process.send_signal(signal.SIGCONT)
            mishap = {
                "frozen": lambda leader=leader: leader.process.send_signal(signal.SIGSTOP),
                "cut off": leader.api.flowing.clear,
                "killed": leader.process.kill,
                "stopped": leader.process.terminate,
            }[fate]
            await during_a_scale_up(turn * GROWTH, mishap)
            renewed = datetime.fromisoformat((await lease())["renewTime"])

            await standby.says("leading")
            sent = leader.cloud.sent
            await standby.says("controllers started")
            own = await lease()
            waited = (datetime.fromisoformat(own["acquireTime"]) - renewed).total_seconds()
            assert (waited < DURATION) == (fate == "stopped")
            assert (await lease(GO_LEASE))["holderIdentity"] == f"nodesmith/{own['holderIdentity']}"

            if fate == "frozen":
                leader.process.send_signal(signal.SIGCONT)
            if fate in ("frozen", "cut off"):
                await leader.says("so that two leaders never act")
            assert await leader.process.wait() == {"killed": -signal.SIGKILL, "stopped": 0}.get(fate, 1)
            machines = await world.until_fleet(["Provisioned"] * turn * GROWTH, step=0)
            assert 0 < sent == leader.cloud.sent
            leader = standby

    instances = sorted(instance.provider_id for instance in await world.backend.instances())
    assert instances == sorted(machine["spec"]["providerID"] for machine in machines)
