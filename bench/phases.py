"""The phases of a run, and what each costs."""

import argparse
import asyncio
import contextlib
import random
import sys
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable

from bench import fixtures
from bench.cluster import BenchError, Cluster, Object, Processes
from bench.ec2 import Ec2
from bench.workloads import PODS_PER_NODE, Workloads

WRITE_VERBS = {"create", "update", "patch", "delete", "deletecollection"}
# Settled means at most IDLE_CALLS EC2 calls and Kubernetes writes in IDLE_SECONDS: long enough
# to outlast a 30-second retry timer, loose enough to allow slow polling.
IDLE_CALLS, IDLE_SECONDS = 10, 35


def writes(requests: Counter[str], *, leases: bool = False) -> int:
    """Those of Leases, or all others."""
    changing = {request: count for request, count in requests.items() if request.split()[0] in WRITE_VERBS}
    return sum(count for request, count in changing.items() if request.endswith(" leases") == leases)


class Bench:
    def __init__(self, args: argparse.Namespace, cluster: Cluster, ec2: Ec2, controller: Processes) -> None:
        self.args, self.cluster, self.ec2, self.controller = args, cluster, ec2, controller
        self.machines: dict[str, str] = {}  # name to phase
        self.created: set[str] = set()
        self.failed: set[str] = set()
        self.kills = 0
        self.phases: dict[str, Object] = {}

    async def follow_machines(self) -> None:
        async for change, machine in self.cluster.watch(f"{fixtures.MACHINE_API}/machines"):
            name = machine["metadata"]["name"]
            self.machines[name] = machine.get("status", {}).get("phase", "")
            self.created.add(name)
            if self.machines[name] == "Failed":
                self.failed.add(name)
            if change == "DELETED":
                del self.machines[name]

    async def monitor(self) -> None:
        while True:
            self.cluster.servers.check()
            self.controller.check()
            self.controller.sample()
            self.cluster.servers.sample(with_pss=False)
            await asyncio.sleep(0.5)

    async def until(self, condition: Callable[[], bool], interval: float = 0.05) -> None:
        while not condition():
            await asyncio.sleep(interval)

    async def scale(self, replicas: int) -> None:
        await self.cluster.send("PATCH", fixtures.MACHINE_SET, {"spec": {"replicas": replicas}})
        await self.until(lambda: list(self.machines.values()) == ["Running"] * replicas)

    async def settle(self) -> float:
        """Wait until the controller is idle, and return the moment at which it became so."""
        history: list[tuple[float, int]] = []
        while True:
            now, calls = time.monotonic(), self.ec2.calls.total() + writes(self.cluster.requests())
            history = [(then, before) for then, before in [*history, (now, calls)] if calls - before <= IDLE_CALLS]
            if now - history[0][0] >= IDLE_SECONDS:
                return history[0][0]
            await asyncio.sleep(0.1)

    def restart(self) -> None:
        self.controller.sample()
        self.controller.kill()
        self.controller.start()

    async def start(self) -> None:
        """(Re)start the controller and wait for it to watch Machines."""
        watches = self.cluster.requests()["watch machines"]
        self.restart()
        await self.until(lambda: self.cluster.requests()["watch machines"] > watches)

    async def kill_repeatedly(self) -> None:
        """Kill just after randomly chosen launches, so that the moments don't depend on the controller's speed."""
        rng, total, launched = random.Random(self.args.seed), self.args.machines, 0
        for mark in sorted(rng.choices(range(1, total + 1), k=self.args.kills)):
            target = min(max(mark, launched + 1), total)
            while len(self.ec2.instances) < target:
                await asyncio.sleep(0.002)
            await asyncio.sleep(rng.uniform(0, 0.05 + self.args.latency))
            self.restart()
            self.kills, launched = self.kills + 1, len(self.ec2.instances)

    @contextlib.asynccontextmanager
    async def phase(self, name: str) -> AsyncIterator[Callable[[float], None]]:
        """Record what the body costs. Its duration runs to the moment given to the function yielded."""
        print(f"{name}...", file=sys.stderr)
        self.controller.sample()
        start, cpu = time.monotonic(), self.controller.cpu_seconds()
        calls, requests = self.ec2.calls.copy(), self.cluster.requests()
        servers = self.cluster.servers
        servers_cpu, own_cpu = servers.cpu_seconds(), time.process_time()
        ends: list[float] = []
        self.controller.recent_peak_rss = servers.recent_peak_rss = 0
        try:
            async with asyncio.timeout(self.args.timeout):
                yield ends.append
        except TimeoutError:
            raise BenchError(f"{name} timed out; Machines: {dict(Counter(self.machines.values()))}") from None
        self.controller.sample()
        calls, requests = self.ec2.calls - calls, self.cluster.requests() - requests
        self.phases[name] = {
            "seconds": round(ends[-1] - start, 1),
            "cpu_seconds": round(self.controller.cpu_seconds() - cpu, 2),
            "peak_rss_mib": round(self.controller.recent_peak_rss / 2**20),
            "kube_writes": writes(requests),
            "lease_writes": writes(requests, leases=True),
            "kube_reads": requests.total() - writes(requests) - writes(requests, leases=True),
            "ec2_calls": calls.total(),
            "servers_cpu_seconds": round(servers.cpu_seconds() - servers_cpu, 1),
            "servers_peak_rss_mib": round(servers.recent_peak_rss / 2**20),
            "bench_cpu_seconds": round(time.process_time() - own_cpu, 1),
            "kube": dict(requests.most_common()),
            "ec2": dict(calls.most_common()),
        }

    async def measure(self) -> Object:
        async with self.phase("start") as end:
            await self.start()
            end(time.monotonic())
            await asyncio.sleep(5)
        async with self.phase("scale_up") as end:
            killer = asyncio.create_task(self.kill_repeatedly())
            try:
                await self.scale(self.args.machines)
            finally:
                killer.cancel()
            end(time.monotonic())
            await self.settle()
        async with self.phase("quiet") as end:
            await asyncio.sleep(self.args.quiet)
            end(time.monotonic())
        async with self.phase("restart") as end:
            await self.start()
            end(await self.settle())
        async with self.phase("scale_down") as end:
            await self.scale(0)
            end(time.monotonic())
            await self.settle()
        return await self._totals(self.args.machines)

    async def measure_rounds(self) -> Object:
        memory = []
        async with self.phase("rounds") as end:
            await self.start()
            for _ in range(self.args.rounds):
                await self.scale(self.args.machines)
                await self.scale(0)
                self.controller.sample()
                memory.append(round(self.controller.rss / 2**20))
            end(time.monotonic())
        return {"rss_mib_by_round": memory} | await self._totals(self.args.machines * self.args.rounds)

    async def measure_rollout(self, workloads: Workloads) -> Object:
        machines, pods = self.args.machines, self.args.machines * PODS_PER_NODE
        async with self.phase("fill") as end:
            await fixtures.add_rollout_policy(self.cluster)
            await self.start()
            await workloads.deploy(pods)
            await self.scale(machines)
            await self.until(lambda: workloads.ready == pods)
            end(time.monotonic())
            await self.settle()
        async with self.phase("rollout") as end:
            old = set(self.machines)
            change = {"spec": {"providerSpec": {"value": {"iamInstanceProfile": {"id": "another-profile"}}}}}
            await self.cluster.send("PATCH", fixtures.MACHINE_SET, {"spec": {"template": change}})
            await self.until(lambda: old.isdisjoint(self.machines) and workloads.ready == pods)
            end(time.monotonic())
            await self.settle()
        totals = await self._totals(2 * machines, remaining=machines)
        return {"pods": pods, "evicted_pods": workloads.evicted} | totals

    async def _totals(self, wanted: int, remaining: int = 0) -> Object:
        instances = self.ec2.instances.values()
        return {
            **{f"cpu_seconds {p}": round(self.controller.cpu_seconds(p), 2) for p in self.controller.programs()},
            "peak_rss_mib": round(self.controller.peak_rss / 2**20),
            "peak_pss_mib": round(self.controller.peak_pss / 2**20),
            "throttled_calls": self.ec2.throttled,
            "kills": self.kills,
            "surplus_machines": len(self.created) - wanted,
            "failed_machines": len(self.failed),
            "duplicate_instances": len(instances) - len({instance.tags.get("Name") for instance in instances}),
            "leaked_instances": sum(instance.state in ("pending", "running") for instance in instances) - remaining,
            "leaked_nodes": len((await self.cluster.send("GET", "/api/v1/nodes"))["items"]) - remaining,
        }
