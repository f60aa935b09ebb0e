"""Reads the pods that a rollout's decision asks about. Nothing is watched, so a pool at rest costs no memory."""

import asyncio
from datetime import datetime, timedelta

from nodesmith.api.core import PODS
from nodesmith.clock import Clock
from nodesmith.controllers.policy.pods import NodePods, PodFacts, Unscheduled
from nodesmith.kube.client import Client
from nodesmith.kube.errors import gather_all

READS_AT_ONCE = 8
HOLD_RECHECK = timedelta(seconds=30)
HOLD_RECHECK_A_NODE = timedelta(seconds=0.5)  # however many are held, they cost two reads a second


class PodReader:
    """Reads pods for one policy.

    Each pass reads anew, so that no Machine goes on an old read. Only the finding that a pod holds its Node is kept for
    a while, since that can last for weeks, and merely makes the rollout wait.
    """

    def __init__(self, client: Client, clock: Clock) -> None:
        self._client = client
        self._clock = clock
        self._turns = asyncio.Semaphore(READS_AT_ONCE)
        self._last = PodFacts()
        self._read_at: dict[str, datetime] = {}

    async def begin_pass(self) -> PodFacts:
        """Return what is known of held Nodes, after reading again those that are due."""
        facts = PodFacts()
        for name, due in self._held_until().items():
            if self._clock.now() < due:
                facts.nodes[name] = self._last.nodes[name]
            else:
                facts.missing.add(name)
        await self.complete(facts)
        return facts

    async def complete(self, facts: PodFacts) -> None:
        """Read what is missing. Raises ApiError."""
        missing, facts.missing = facts.missing, set()
        await gather_all(self._read(facts, name) for name in sorted(missing))

    def end_pass(self, facts: PodFacts) -> float | None:
        """Forget the Nodes that the decision had no use for. Return the seconds until a hold is due to be read."""
        self._last = PodFacts({name: facts.nodes[name] for name in facts.used})
        self._read_at = {name: self._read_at[name] for name in facts.used}
        due = min(self._held_until().values(), default=None)
        return (due - self._clock.now()).total_seconds() if due else None

    def _held_until(self) -> dict[str, datetime]:
        held = {name: pods for name, pods in self._last.nodes.items() if pods.holds}
        interval = max(HOLD_RECHECK, HOLD_RECHECK_A_NODE * len(held))
        due = {}
        for name, pods in held.items():
            ends = [hold.until for hold in pods.holds if hold.until]
            due[name] = min([self._read_at[name] + interval, *ends])
        return due

    async def _read(self, facts: PodFacts, node_name: str) -> None:
        selector = f"spec.nodeName={node_name}"
        async with self._turns:
            if not node_name:
                facts.unscheduled = await self._read_unscheduled(selector)
                return
            pods = await self._client.list(PODS, fieldSelector=selector)
        now = self._read_at[node_name] = self._clock.now()
        before = self._last.nodes.get(node_name)
        facts.nodes[node_name] = NodePods.of(pods, now, before.watched_since if before else now)

    async def _read_unscheduled(self, selector: str) -> Unscheduled:
        unscheduled = Unscheduled()
        async for page in self._client.pages(PODS, "", {"fieldSelector": selector}):
            for item in page.items:
                unscheduled.add(PODS.decode(item))
        return unscheduled
