"""Simulated node agents, such as a network plugin's. They remove startup taints, and report readiness gates."""

import asyncio
import contextlib
from collections.abc import Callable, Collection, Sequence
from datetime import datetime

from nodesmith.api.core import CONFIG_MAPS, NodeSpec
from nodesmith.api.policy import POLICIES, MachinePolicy
from nodesmith.api.startup_taints import is_startup_taint
from nodesmith.clock import Clock
from nodesmith.kube.client import Client
from nodesmith.kube.errors import ApiError, Conflict, NotFound
from nodesmith.kube.informer import Informer
from nodesmith.kube.meta import Json, Object, Resource, Struct, timestamp
from nodesmith.sandbox.switches import BROKEN_AGENTS, words

SYNC_SECONDS = 0.5


class Conditions(Struct, frozen=True):
    conditions: tuple[Json, ...] = ()  # whole, since a patch replaces the list


class AgentNode(Object, frozen=True):
    spec: NodeSpec = NodeSpec()
    status: Conditions = Conditions()


NODES = Resource("v1", "Node", "nodes", AgentNode)


def untainted(node: AgentNode, policies: Sequence[MachinePolicy], broken: Collection[str]) -> Json | None:
    """Return the patch that removes the Node's startup taints, but for the `broken` keys. None if it has no others."""
    named = [key for policy in policies for key in policy.spec.startup_taints or ()]
    kept = [taint for taint in node.spec.taints if taint.key in broken or not is_startup_taint(taint.key, named)]
    return {"spec": {"taints": kept}} if len(kept) < len(node.spec.taints) else None


def gates_passed(
    node: AgentNode, policies: Sequence[MachinePolicy], broken: Collection[str], now: datetime
) -> Json | None:
    """Return the patch that adds the conditions which readiness gates ask for, but for the `broken` types.

    A condition that the Node has is left as it is, since a person may have set it.
    """
    left_alone = {*broken, *(condition["type"] for condition in node.status.conditions)}
    rollouts = [policy.spec.rollout for policy in policies if policy.spec.rollout]
    wanted = {gate.condition_type: gate.status for rollout in rollouts for gate in rollout.readiness_gates}
    added = [
        {"type": kind, "status": status, "reason": "SandboxAgent", "lastTransitionTime": timestamp(now)}
        for kind, status in wanted.items()
        if kind not in left_alone
    ]
    return {"status": {"conditions": [*node.status.conditions, *added]}} if added else None


async def run_agents(client: Client, clock: Clock, namespace: str, note: Callable[[str], None]) -> None:
    """Play every Node's agents, but for those that the ConfigMap of broken agents names."""
    nodes, policies = Informer(client, clock, NODES), Informer(client, clock, POLICIES, namespace)
    switches = Informer(client, clock, CONFIG_MAPS, namespace, BROKEN_AGENTS)

    async def tend(node: AgentNode) -> None:
        broken = words(found.data.get("names", "")) if (found := switches.get(BROKEN_AGENTS)) else []
        with contextlib.suppress(NotFound, Conflict):  # the next round shows what became of it
            await nodes.update(node, lambda latest: untainted(latest, list(policies), broken))
            await nodes.update(node, lambda latest: gates_passed(latest, list(policies), broken, clock.now()), "status")

    async with asyncio.TaskGroup() as tasks:
        for informer in (nodes, policies, switches):
            tasks.create_task(informer.run())
        await switches.synced.wait()
        while True:
            for node in list(nodes):
                try:
                    await tend(node)
                except ApiError as error:
                    note(f"an agent's request failed, and will be tried again: {error}")
            await clock.sleep(SYNC_SECONDS)
