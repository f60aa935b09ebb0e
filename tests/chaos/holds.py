"""The people and the pods that want Machines left alone: their holds, cordons and pauses."""

import contextlib
import itertools
from dataclasses import dataclass
from datetime import datetime, timedelta

from nodesmith.api.core import NODES, PODS
from nodesmith.api.machine import MACHINES
from nodesmith.api.policy import POLICIES
from nodesmith.kube.errors import NotFound
from nodesmith.kube.meta import timestamp
from tests.chaos.agents import CONTAINERS
from tests.chaos.machines import pick, set_of, staying
from tests.support.cluster import name_of, phase

KEYS = {"ours": "nodesmith.dev/do-not-disrupt", "Karpenter's": "karpenter.sh/do-not-disrupt"}
TICKET = "example.com/ticket"  # by which the gateway tells that it has passed a change on
BEARERS = {"Machine": MACHINES, "Node": NODES}


@dataclass
class Hold:
    machine: str
    bearer: str  # "Machine", "Node" or "pod"
    key: str
    ticket: str
    until: datetime | None


class Holds:
    def __init__(self, world, gateway, happened):
        self._admin, self._clock, self._gateway, self._happened = world.admin, world.clock, gateway, happened
        self._holds = []
        self._numbers = itertools.count(100)
        self._on_the_way = {}  # the plural that each ticket travels by
        self._binding = set()  # tickets that the controllers can have seen
        self._pause = None  # its ticket
        self.cordoned = {}  # the ticket of each Node's cordon
        self.ever_cordoned, self.ever_held = set(), set()

    @property
    def need_lifting(self):
        return bool(self.cordoned or self._pause) or any(hold.until is None for hold in self._holds)

    @property
    def is_paused(self):
        return self._pause in self._binding

    def is_cordoned(self, name):
        return self.cordoned.get(name) in self._binding

    def bearers_for(self, name):
        """Return what bears a hold that the controllers must heed now."""
        now = self._clock.now()
        holds = [hold for hold in self._holds if hold.machine == name and hold.ticket in self._binding]
        return {hold.bearer for hold in holds if hold.until is None or now < hold.until}

    def end_tick(self):
        """Let each wish bind once no request that was decided without it can still be on its way."""
        if self._gateway.is_clear:
            arrived = {each for each, plural in self._on_the_way.items() if (plural, each) not in self._gateway.awaited}
            self._binding |= arrived

    def _ticket(self, watched=None):
        """Return a new ticket. Without a `watched` kind, the controllers must read its bearer before they act."""
        ticket = f"ticket-{next(self._numbers)}"
        self._on_the_way[ticket] = watched and watched.plural
        if watched:
            self._gateway.awaited.add((watched.plural, ticket))
        return ticket

    async def hold(self, bearer, which, whose, seconds):
        """Hold a Machine for so many seconds, or with 0 until the operator lifts it."""
        if not (name := await self._running(which)):
            return
        until = (self._clock.now() + timedelta(seconds=seconds)).replace(microsecond=0) if seconds else None
        hold = Hold(name, bearer, KEYS[whose], self._ticket(MACHINES if bearer == "Machine" else None), until)
        metadata = {"annotations": {hold.key: timestamp(until) if until else "true", TICKET: hold.ticket}}
        self.ever_held.add(name)
        if bearer == "pod":
            spec = {"nodeName": name, "containers": CONTAINERS, "terminationGracePeriodSeconds": 0}
            await self._admin.create(PODS, {"metadata": metadata | {"name": hold.ticket}, "spec": spec})
        else:
            await self._admin.patch(BEARERS[bearer], name, {"metadata": metadata})
        self._holds.append(hold)
        self._happened.update({f"a hold on a {bearer}", "a timed hold" if until else "a hold for good"})

    async def cordon(self, which):
        if name := await self._running(which):
            self.cordoned[name] = self._ticket(NODES)
            self.ever_cordoned.add(name)
            metadata = {"annotations": {TICKET: self.cordoned[name]}}
            await self._admin.patch(NODES, name, {"metadata": metadata, "spec": {"unschedulable": True}})
            self._happened.add("a Node that a person cordoned")

    async def pause(self):
        self._pause = self._ticket(POLICIES)
        patch = {"metadata": {"annotations": {TICKET: self._pause}}, "spec": {"rollout": {"paused": True}}}
        await self._admin.patch(POLICIES, "pool", patch)
        self._happened.add("a pause")

    async def resume(self):
        if self._pause:
            self._pause = None
            await self._admin.patch(POLICIES, "pool", {"spec": {"rollout": {"paused": None}}})

    async def lift(self):
        """End the pause, the cordons, and the holds that would not end by themselves."""
        await self.resume()
        for hold in [each for each in self._holds if each.until is None]:
            self._holds.remove(hold)
            with contextlib.suppress(NotFound):
                if hold.bearer == "pod":
                    await self._admin.delete(PODS, hold.ticket)
                else:
                    patch = {"metadata": {"annotations": {hold.key: None}}}
                    await self._admin.patch(BEARERS[hold.bearer], hold.machine, patch)
        for name in self.cordoned.keys() & map(name_of, staying(await self._admin.list(MACHINES))):
            await self._admin.patch(NODES, name, {"spec": {"unschedulable": None}})
        self.cordoned.clear()

    async def _running(self, which):
        machines = staying(await self._admin.list(MACHINES))
        machine = pick([each for each in machines if set_of(each) and phase(each) == "Running"], which)
        return name_of(machine) if machine else ""
