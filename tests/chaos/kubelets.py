"""The Nodes: what their kubelets report, and what Kubernetes makes of a kubelet's silence."""

import contextlib

from nodesmith.api import keys
from nodesmith.api.core import NODES
from nodesmith.kube.errors import NotFound
from nodesmith.kube.meta import timestamp
from tests.chaos.machines import is_deleting, is_master
from tests.support.cluster import condition, name_of, phase

NODE_MONITOR_GRACE = 40  # seconds for which a silent kubelet's Node keeps its last status
GATE = "example.com/NetworkReady"


class Kubelets:
    """Nothing else writes a Node's conditions, so `statuses` is the truth. A Node has its Machine's name."""

    def __init__(self, world, happened):
        self._admin, self._clock, self._happened = world.admin, world.clock, happened
        self.statuses = {}  # of each Node's Ready condition
        self.joined, self.been_ready, self.given_notice = set(), set(), set()
        self.through_gate = set()
        self.outage = None  # the status that every Node has meanwhile
        self.sick = {}  # the status of each Node that has trouble of its own
        self._dead = {}  # when each Node whose kubelet has stopped turns Unknown
        self._newly_ready = set()

    def is_ready(self, name):
        return self.statuses.get(name) == "True"

    def was_ready_before_this_tick(self, name):
        """No controller can know of a change that came while its request was on the way."""
        return self.is_ready(name) and name not in self._newly_ready

    def is_doomed(self, name):
        return name in self.sick or name in self._dead or name in self.given_notice

    def end_tick(self):
        self._newly_ready.clear()

    def stop(self, name, grace=NODE_MONITOR_GRACE):
        self._dead.setdefault(name, self._clock.monotonic() + grace)

    def start_anew(self, name):
        self._dead.pop(name, None)
        self.joined.discard(name)

    def forget(self, name):
        self.start_anew(name)
        self.statuses.pop(name, None)
        self.sick.pop(name, None)
        self.been_ready.discard(name)
        self.given_notice.discard(name)

    async def register(self, machines):
        for machine in machines:
            name = name_of(machine)
            if phase(machine) != "Provisioned" or is_deleting(machine) or name in self.joined or name in self._dead:
                continue
            self.joined.add(name)
            status = "False" if self.outage else "True"
            labels = {keys.CONTROL_PLANE_LABELS[0]: ""} if is_master(machine) else {}
            body = {"metadata": {"name": name, "labels": labels}, "spec": {"providerID": machine["spec"]["providerID"]}}
            await self._admin.create(NODES, body | {"status": self._status(name, status)})
            self._note(name, status)
            if self.outage:
                self._happened.add("a Node that registers and stays unready")

    async def report(self):
        """Post each status that has changed, and return whether any has."""
        changed = [name for name, status in self.statuses.items() if self._true_status(name) != status]
        for name in changed:
            await self._post(name, self._true_status(name))
        return bool(changed)

    async def give_notice(self, name):
        """As the termination handler does where the cloud names no deadline."""
        self.given_notice.add(name)
        await self._post(name, self.statuses[name])

    async def pass_gate(self, name):
        self.through_gate.add(name)
        await self._post(name, self.statuses[name])
        self._happened.add("a readiness gate that was met")

    async def reread(self, been_ready):
        """Take in a restore, which keeps no trace of what happened since the backup."""
        nodes = await self._admin.list(NODES)
        self.statuses = {name_of(node): condition(node, "Ready")["status"] for node in nodes}
        self.given_notice = {name_of(node) for node in nodes if condition(node, keys.TERMINATING_CONDITION)}
        self.joined, self.been_ready = set(self.statuses), been_ready

    def _true_status(self, name):
        if name in self._dead:
            return "Unknown" if self._clock.monotonic() >= self._dead[name] else self.statuses[name]
        return self.sick.get(name) or self.outage or "True"

    async def _post(self, name, status):
        self._note(name, status)
        with contextlib.suppress(NotFound):
            await self._admin.patch(NODES, name, {"status": self._status(name, status)}, "status")

    def _note(self, name, status):
        if status == "True" and not self.is_ready(name):
            self._newly_ready.add(name)
            self.been_ready.add(name)
        self.statuses[name] = status

    def _status(self, name, ready):
        statuses = {"Ready": ready} | ({keys.TERMINATING_CONDITION: "True"} if name in self.given_notice else {})
        statuses |= {GATE: "True"} if name in self.through_gate else {}
        now = timestamp(self._clock.now())
        return {
            "conditions": [{"type": kind, "status": each, "lastTransitionTime": now} for kind, each in statuses.items()]
        }
