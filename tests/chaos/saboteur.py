"""The faults. One that lasts is a generator, which repairs it after its `yield`."""

import asyncio
import contextlib
import importlib
from collections import Counter

from nodesmith.api.machine import MACHINES
from nodesmith.kube.errors import ApiError
from tests.chaos.machines import staying
from tests.support.clock import eventually
from tests.support.cluster import phase
from tests.support.policies import CLOUDS as FALLBACKS


class Saboteur:
    def __init__(self, world, cloud, gateway, processes, happened):
        self._world, self._cloud, self._gateway, self._processes = world, cloud, gateway, processes
        self._happened = happened
        self._faults = world.backend.faults
        self._writes = Counter()
        self._traps = {}  # by side and the number of the write that springs it
        self._lose_creation = False
        gateway.after_write = self._after_kubernetes_write

    def disarm(self):
        self._traps.clear()
        self._lose_creation, self._faults.lose_launch_replies = False, 0

    def loses_reply(self, side, process):
        """To be called when a write has taken effect, before its reply."""
        self._writes[side] += 1
        trap = self._traps.pop((side, self._writes[side]), None)
        if trap == "kill":
            self._processes.kill(process)
        return trap is not None

    def _after_kubernetes_write(self, process, method, path):
        if self._lose_creation and method == "POST" and path.endswith("/machines"):
            self._lose_creation = False
            return True
        return self.loses_reply("kubernetes", process)

    async def kill_after(self, side, writes):
        self._traps[side, self._writes[side] + writes] = "kill"

    async def lose_reply(self, side, writes):
        self._traps.setdefault((side, self._writes[side] + writes), "lose")

    async def lose_launch_reply(self):
        self._faults.lose_launch_replies += 1

    async def lose_creation_reply(self):
        self._lose_creation = True

    async def hand_over(self):
        if leader := self._processes.leader:
            self._processes.stop(leader)

    async def isolate_leader(self):
        """It can still reach the cloud."""
        self._gateway.isolated.add(leader := self._processes.leader)
        self._gateway.cut_watches(leader)
        yield
        self._gateway.isolated.discard(leader)

    async def expire_watches(self):
        self._gateway.expire_watches()

    async def drop_api_server(self):
        self._gateway.down = True
        self._gateway.expire_watches()
        yield
        self._gateway.down = False

    async def restart_api_server(self):
        """The real process, by SIGKILL. The controllers meet it while it is still starting."""
        group = self._world.plane.processes
        old = next(child for child in group.children if child.name == "kube-apiserver")
        old.process.kill()
        await asyncio.to_thread(old.process.wait)
        group.children.remove(old)
        group.start(old.name, old.process.args)

        async def serves():
            group.check()
            with contextlib.suppress(ApiError):
                await self._world.admin.client.request("GET", "/readyz")
                await self._world.admin.list(MACHINES)
                return True
            await asyncio.sleep(0.2)
            return False

        await eventually(serves)

    async def delay_watch(self, plural):
        self._gateway.flow_of(plural).clear()
        yield
        self._gateway.flow_of(plural).set()

    async def refuse_requests(self, status):
        self._gateway.refusing = status
        yield
        self._gateway.refusing = None

    async def lag_reads(self, share):
        """By a share of the longest lag that the provider claims to bear."""
        self._faults.read_lag = share * _stated_read_lag(self._cloud)
        yield
        self._faults.read_lag = 0

    async def empty_listings(self):
        self._faults.hide_from_listings = True
        yield
        self._faults.hide_from_listings = False

    async def throttle(self, calls, retry_after):
        self._faults.retry_after = retry_after
        setattr(self._faults, f"throttle_{calls}", True)
        yield
        setattr(self._faults, f"throttle_{calls}", False)

    async def sell_out(self, count):
        """The spec's own type, and then the policy's other one."""
        own, _, other, _ = FALLBACKS[self._cloud]
        types = frozenset([own.lower(), other.lower()][:count]) - self._faults.sold_out
        self._faults.sold_out |= types
        yield
        self._faults.sold_out -= types

    async def outage(self):
        self._faults.outage = True
        yield
        self._faults.outage = False

    async def rotate_credentials(self):
        """The old key is revoked first, and the Secret follows late."""
        await self._world.backend.rotate_credentials()
        yield
        await self._world.write_credentials()

    async def use_other_account(self):
        """Overwrite the Secret with a valid key of another account, if any Machine shows which is the right one."""
        world = self._world
        if any(phase(each) == "Running" for each in staying(await world.admin.list(MACHINES))):
            await world.write_secret(world.backend.credentials_secret, await world.backend.other_account_credentials())
            self._happened.add("credentials for another account")
        yield
        await world.write_credentials()


def _stated_read_lag(cloud):
    module = importlib.import_module(f"nodesmith.providers.{cloud}.provider")
    (lag,) = {lag for each in vars(module).values() if (lag := getattr(each, "read_lag", None))}
    return lag
