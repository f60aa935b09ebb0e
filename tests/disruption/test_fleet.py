"""What the gate makes of whole objects in the caches."""

import itertools

import pytest
from msgspec.structs import replace

from nodesmith.api import keys
from nodesmith.api.controlplane import CONTROL_PLANE_SETS, ETCD_HOOK
from nodesmith.api.disruption import STALE_MEMBERS_ANNOTATION, Cause
from nodesmith.api.reasons import Veto
from nodesmith.clock import Clock
from nodesmith.controllers.disruption import backoff
from nodesmith.controllers.disruption.controller import DisruptionController
from nodesmith.controllers.disruption.gate import Asker, Disruption
from nodesmith.controllers.state.cluster import ClusterState
from nodesmith.controllers.state.readiness import NEVER_READY
from tests.support.objects import NOW, controlled_by, machine, machine_set, node, readiness

HOOKED = {"lifecycleHooks": {"preDrain": [{"name": ETCD_HOOK, "owner": "etcd"}]}}
MASTER = {"labels": {keys.ROLE_LABEL: "master"}, "ownerReferences": controlled_by(CONTROL_PLANE_SETS.kind)}
WORKER = {"ownerReferences": controlled_by("MachineSet")}


class Caches:
    """Filled by hand, so the control-plane set is as yet unread."""

    def __init__(self):
        self.cluster = ClusterState(None, Clock(), "ns")
        self.gate = DisruptionController(self.cluster)
        self.versions = map(str, itertools.count(1))

    def put(self, informer, subject):
        informer.absorb(replace(subject, metadata=replace(subject.metadata, resource_version=next(self.versions))))

    def add(self, name, ready, metadata, *, spec=None, started=True, linked=True):
        identity = {"providerID": f"aws:///z/{name}"}
        status = {"nodeRef": {"name": name}, "conditions": [] if started else [NEVER_READY]} if linked else {}
        self.put(self.cluster.nodes, node(name, identity, readiness(ready)))
        self.put(self.cluster.machines, machine(name, identity | (spec or {}), status, **metadata))

    def veto(self, name, cause=Cause.UNHEALTHY):
        subject = self.cluster.machines.get(name)
        hold = self.gate.hold_on(Disruption(subject, cause, Asker("Kind", "x"), "why", self.cluster.node_of(subject)))
        return hold and hold.reason


@pytest.fixture
async def caches():
    return Caches()


@pytest.mark.parametrize(("present", "expected"), [(3, None), (4, Veto.ONE_MASTER_AT_A_TIME), (5, None)])
async def test_a_missing_master_is_noticed_before_the_control_plane_set_has_been_read(caches, present, expected):
    for index in range(present):
        caches.add(f"master-{index}", "True" if index else "Unknown", MASTER)
    assert caches.veto("master-0") == expected


@pytest.mark.parametrize(("uid", "expected"), [("uid-master-0", None), ("another", Veto.QUORUM_AT_RISK)])
async def test_a_new_master_of_the_same_name_does_not_clear_a_stale_member(caches, monkeypatch, uid, expected):
    noted = {}

    async def update(subject, change):
        noted.update((change(subject) or {}).get("metadata", {}).get("annotations", {}))

    async def no_call(_subject):
        return None

    monkeypatch.setattr(caches.cluster.machines, "update", update)
    for informer, call in itertools.product((caches.cluster.machines, caches.cluster.nodes), ("refresh", "delete")):
        monkeypatch.setattr(informer, call, no_call)
    for index in range(3):
        caches.add(f"master-{index}", "True" if index else "Unknown", MASTER)
    first = caches.cluster.machines.get("master-0")
    assert await caches.gate.delete(Disruption(first, Cause.FAILED, Asker("Kind", "x"), "why")) is None
    assert "master-0" in noted[STALE_MEMBERS_ANNOTATION]

    # With the same UID, the deletion never took effect.
    caches.add("master-0", "True", MASTER | {"uid": uid})
    caches.add("master-1", "Unknown", MASTER | {"annotations": noted})
    assert caches.veto("master-1") == expected


@pytest.mark.parametrize(("spec", "expected"), [(HOOKED, None), (None, Veto.QUORUM_AT_RISK)])
async def test_a_replacement_that_etcds_operator_never_took_in_is_no_member(caches, spec, expected):
    caches.add("master-0", "Unknown", MASTER | {"deletionTimestamp": NOW}, spec=spec)
    for name in ("master-1", "master-2"):
        caches.add(name, "True", MASTER, spec=spec)
    caches.add("master-new-0", "False", MASTER, started=False)
    assert caches.veto("master-new-0", Cause.NEVER_JOINED) == expected


async def test_a_rollout_keeps_a_machine_whose_ready_node_is_not_linked_yet(caches):
    caches.add("old", "True", WORKER)
    caches.add("new", "True", WORKER, linked=False)
    assert caches.veto("new", Cause.ROLLOUT) == Veto.NODE_READY


@pytest.mark.parametrize(("ready", "expected"), [(0, Veto.AWAITING_REPLACEMENTS), (5, None)])
async def test_replacements_that_the_autoscaler_gives_up_stay_lost_while_the_outage_lasts(caches, ready, expected):
    annotations = {}
    for replicas in (9, 6):
        before = machine_set("owner", {"replicas": replicas}, annotations=annotations)
        patch = backoff.annotation_patch(before, backoff.after_round(before, "no Node", NOW))
        annotations = patch["metadata"]["annotations"]
    shrunk = machine_set("owner", {"replicas": 6}, {"readyReplicas": ready}, annotations=annotations)
    caches.put(caches.cluster.machine_sets, shrunk)
    for index in range(6):
        caches.add(f"worker-{index}", "True" if index < ready else "Unknown", WORKER)
    assert caches.veto("worker-5") == expected
