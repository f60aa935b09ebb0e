"""What has to start on a Ready Node before it takes pods: an agent, DaemonSets, and whatever sets a readiness gate."""

import contextlib
import math

from nodesmith.api.core import NODES, PODS
from nodesmith.kube.errors import Conflict, NotFound
from tests.chaos.machines import flaw_of, set_of
from tests.support.cluster import name_of
from tests.support.objects import controlled_by

CONTAINERS = [{"name": "app", "image": "app"}]
DAEMON_SETS = ("proxy", "crashing")  # the second is Ready on no Node, old or new
RUNNING = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}


class Agents:
    """Each does its part some seconds after its Node is first Ready, unless the Machine's template has its flaw."""

    def __init__(self, world, pool, kubelets, breaches, happened):
        self._admin, self._clock, self._pool = world.admin, world.clock, pool
        self._kubelets, self._breaches, self._happened = kubelets, breaches, happened
        self._ready_since = {}
        self._untainted = set()  # the Nodes whose taint the agent has removed
        self._with_daemons = set()
        self._with_ready_daemon = set()
        self._last_start = {}  # by Node: when the latest of them did its part
        self.tainted = set()  # as last read

    def has_started(self, name):
        return name in self._kubelets.been_ready and name not in self.tainted

    def lack_of(self, name, tainted):
        """Say what has so far kept a Node from taking pods. Empty if nothing has."""
        lacks = {
            "was never Ready": name not in self._kubelets.been_ready,
            "has its startup taint": name in tainted,
            "has not met the readiness gate": self._pool.gate and name not in self._kubelets.through_gate,
            "has no Ready pod of the DaemonSet": self._pool.daemon_sets and name not in self._with_ready_daemon,
        }
        return next((what for what, is_so in lacks.items() if is_so), "")

    def seconds_since_start(self, name):
        return self._clock.monotonic() - self._last_start.get(name, -math.inf)

    async def read_tainted(self):
        nodes = await self._admin.list(NODES) if self._pool.startup_taint else ()
        return {name_of(node) for node in nodes if self._other_taints(node) != node["spec"].get("taints", [])}

    async def look(self):
        self.tainted = await self.read_tainted()
        if restored := self.tainted & self._untainted:
            self._breaches.append(f"retainted: the startup taint is back on {sorted(restored)}")

    async def act(self, machines):
        """Do what is due, and return whether anything was."""
        acted = False
        for machine in machines:
            name = name_of(machine)
            if not set_of(machine) or name not in self._kubelets.joined:
                continue
            if self._pool.daemon_sets and name not in self._with_daemons:
                await self._add_daemons(name)
            if self._kubelets.is_ready(name):
                since = self._ready_since.setdefault(name, self._clock.monotonic())
                for part, start in self._parts_due(name, self._clock.monotonic() - since):
                    if part == flaw_of(machine):
                        self._happened.add(f"a Node whose {part} never starts")
                    else:
                        await start(name)
                        self._last_start[name], acted = self._clock.monotonic(), True
        return acted

    def _parts_due(self, name, waited):
        parts = [
            ("agent", name in self.tainted, self._remove_taint),
            ("daemon", self._pool.daemon_sets and name not in self._with_ready_daemon, self._start_daemon),
            ("gate", self._pool.gate and name not in self._kubelets.through_gate, self._kubelets.pass_gate),
        ]
        timed = zip(parts, self._pool.delays, strict=True)
        return [(part, start) for (part, is_left, start), delay in timed if is_left and waited >= delay]

    def _other_taints(self, node):
        return [each for each in node["spec"].get("taints", []) if each["key"] != self._pool.startup_taint]

    async def _remove_taint(self, name):
        if (node := await self._admin.get(NODES, name)) is None:
            return
        unchanged = {"resourceVersion": node["metadata"]["resourceVersion"]}
        with contextlib.suppress(Conflict, NotFound):
            await self._admin.patch(NODES, name, {"metadata": unchanged, "spec": {"taints": self._other_taints(node)}})
            self._untainted.add(name)
            self.tainted.discard(name)
            self._happened.add("a startup taint that its agent removed")

    async def _add_daemons(self, name):
        self._with_daemons.add(name)
        for daemon_set in DAEMON_SETS[: self._pool.daemon_sets]:
            metadata = {"name": f"{daemon_set}-{name}", "ownerReferences": controlled_by("DaemonSet", daemon_set)}
            await self._admin.create(PODS, {"metadata": metadata, "spec": {"nodeName": name, "containers": CONTAINERS}})

    async def _start_daemon(self, name):
        await self._admin.patch(PODS, f"{DAEMON_SETS[0]}-{name}", {"status": RUNNING}, "status")
        self._with_ready_daemon.add(name)
        self._happened.add("a DaemonSet's pod that became Ready")
