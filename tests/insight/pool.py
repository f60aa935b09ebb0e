"""A pool that exists only in memory, for tables of what is shown and exported."""

import functools
import json

import msgspec

from nodesmith.api.holds import HOLD_ANNOTATION
from nodesmith.api.policy import POLICIES
from nodesmith.insight import status
from nodesmith.insight.holds import HoldingPods
from nodesmith.insight.reader import Reader
from nodesmith.insight.snapshot import ClusterSnapshot
from nodesmith.kube.client import Page
from nodesmith.terminal import Target
from tests.insight.conftest import User
from tests.insight.samples import decoded
from tests.support import objects
from tests.support.clock import StillClock
from tests.support.objects import NOW, ago

HOUR, DAY = 3600, 86400
STORED = {"resourceVersion": "1", "generation": 1}
HOLD = {HOLD_ANNOTATION: "true"}


class PodServer:
    """Serves pods, one to a page."""

    def __init__(self):
        self.pods, self.selectors, self.error = [], [], None

    def add(self, name, node, annotations, **status):
        metadata = {"name": name, "namespace": "shop", "annotations": annotations, "creationTimestamp": ago(DAY)}
        self.pods.append({"metadata": metadata, "spec": {"nodeName": node}, "status": status})

    async def pages(self, _resource, _namespace, selectors):
        self.selectors.append(selectors["fieldSelector"])
        if self.error:
            raise self.error
        for pod in self.pods:
            yield Page([msgspec.Raw(json.dumps(pod).encode())], "1")


class Pool(ClusterSnapshot):
    """The set `a`, with whatever a test adds."""

    def __init__(self, generation=1):
        clock = StillClock()
        clock.began = NOW
        super().__init__(Reader(PodServer(), clock, Target("ns"), None))
        self.machine_sets.absorb(objects.machine_set("a", {"replicas": 3}, **STORED | {"generation": generation}))
        for informer in self.all_informers:
            informer.synced.set()

    def add(self, name, *, age=DAY, status=None, node=None, **metadata):
        status = {"phase": "Running", "nodeRef": {"name": name}} | (status or {})
        metadata |= {"ownerReferences": objects.controlled_by("MachineSet", "a"), "creationTimestamp": ago(age)}
        machine = objects.machine(name, {"providerID": f"x:///{name}"}, status, **metadata, **STORED)
        self.machines.absorb(machine)
        node = {"status": objects.readiness("True"), "creationTimestamp": ago(age)} | (node or {})
        self.nodes.absorb(objects.node(name, namespace="", **node, **STORED))
        return machine

    def govern(self, *conditions, spec=None, entry=None, **status):
        entry = {"name": "a", "uid": "uid-a", "setGeneration": 1} | (entry or {})
        status = {"observedGeneration": 1, "machineSets": 1, "replicas": 3, "updated": 1, "rollouts": [entry]} | status
        status["conditions"] = [{"type": "Accepted", "status": "True"}, *conditions]
        spec = {"selector": {}, "rollout": {}} | (spec or {})
        policy = decoded(POLICIES, metadata={"name": "pool", "uid": "uid-pool", **STORED}, spec=spec, status=status)
        self.policies.absorb(policy)
        return policy

    async def shown(self):
        """Return the JSON of `status`, and its text without the line breaks."""
        pods = HoldingPods(self)
        await pods.read(self.machines)
        overview = status.overview_of(self, pods)
        screen = User.sees(functools.partial(status.draw, overview))
        assert max(map(len, screen.splitlines())) <= 80, screen
        return json.loads(json.dumps(overview.as_json())), " ".join(screen.split())


def unmet(reason, message="the message", kind="UpToDate", severity="Info"):
    return {"type": kind, "status": "False", "reason": reason, "message": message, "severity": severity}


def held_since(seconds):
    return {"conditions": [{"type": "Held", "status": "True", "lastTransitionTime": ago(seconds)}]}


COMPLETE = {"type": "UpToDate", "status": "True", "reason": "Complete"}
BACKOFF = {"returnBackoff": {"failures": 2, "nextTry": ago(-600)}}
