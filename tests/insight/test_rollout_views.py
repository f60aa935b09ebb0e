"""What `status` and `why` make of rollouts, holds and fallbacks, from objects that are written here."""

import asyncio

import pytest

from nodesmith.api import keys
from nodesmith.api.holds import HOLD_ANNOTATION, KARPENTER_ANNOTATION
from nodesmith.api.policy import REPLACES_ANNOTATION
from nodesmith.api.reasons import ReturnReason, RolloutReason
from nodesmith.insight import remedies, startup
from nodesmith.insight.blocker import Blocker
from nodesmith.insight.holds import PODS_REFRESH, HoldingPods
from nodesmith.insight.pool_view import view_of
from nodesmith.kube.errors import ApiError
from tests.insight.conftest import User
from tests.insight.pool import BACKOFF, COMPLETE, DAY, HOLD, HOUR, STORED, Pool, held_since, unmet
from tests.support import objects
from tests.support.objects import NOW, ago

KEPT = "kept although unlike the template: " + "workers-us-east-1a-x7k2p, " * 10 + "unlike the user data: b; image: c"
HALT = {"halt": {"message": "Machine n failed"}}
ROLLOUTS = {
    "at rest": ([COMPLETE], {"updated": 3}, ["Rollout pool: Complete, 3 of 3 updated SET"]),
    "under way": (
        [unmet("Rolling")],
        {"entry": {"started": ago(720)}, "outdated": 2, "held": 1},
        ["Rollout pool: Rolling, 1 of 3 updated, began 12m ago 2 outdated, of which 1 held the message"],
    ),
    "halted": (
        [unmet("Halted", "Machine n failed", severity="Warning")],
        {"entry": HALT},
        ["nodesmith why machinepolicy/pool", "Machine n failed", "Rollout pool: Halted"],
    ),
    "a pause hides no halt": ([unmet("Paused")], {"entry": HALT}, ["Halted: Machine n failed"]),
    "a pause at rest": (
        [COMPLETE],
        {"spec": {"rollout": {"paused": True}}, "updated": 3},
        ["Complete, 3 of 3 updated, paused"],
    ),
    "a lost Machine's replacement launches": ([COMPLETE], {"updated": 2}, ["pool: nothing outdated, 2 of 3 available"]),
    "a long stall is told in full": ([unmet("PodsUnschedulable", KEPT, severity="Warning")], {}, [KEPT, KEPT[:20]]),
    "kept drift": ([unmet("DriftKept", KEPT)], {"outdated": 2, "kept": 2}, ["2 outdated, of which 2 kept", KEPT]),
    "a return beside a rollout": (
        [unmet("BackingOff", "no spot", "FallbacksReturned"), unmet("Rolling")],
        {"entry": BACKOFF},
        [
            "the message",
            "Return from a fallback: BackingOff: no spot",
            "a will try to return from its fallback again in 10m",
        ],
    ),
    "never seen": ([], {"observedGeneration": 0, "updated": None}, ["Rollout pool: not reported Waiting for"]),
}


@pytest.mark.parametrize(("conditions", "details", "phrases"), ROLLOUTS.values(), ids=list(ROLLOUTS))
async def test_a_rollout_is_shown_and_nothing_twice(conditions, details, phrases):
    pool = Pool()
    pool.govern(*conditions, **details)
    _, text = await pool.shown()
    assert [text.count(phrase) for phrase in phrases] == [1] * len(phrases), text


async def test_a_rollouts_json():
    pool = Pool()
    conditions = unmet("Halted", severity="Warning"), unmet("BackingOff", "no spot", "FallbacksReturned")
    pool.govern(*conditions, entry=HALT | BACKOFF | {"started": ago(60)}, available=3, outdated=2, kept=0, held=1)
    document, _ = await pool.shown()
    backoffs = [{"set": "a", "tries": 2, "nextTry": ago(-600)}]
    assert document["rollouts"] == [
        {"policy": "pool", "stale": False, "reason": "Halted", "message": "the message", "paused": False}
        | {"started": ago(60), "replicas": 3, "updated": 1, "available": 3, "outdated": 2, "kept": 0, "held": 1}
        | {"halts": [{"set": "a", "message": "Machine n failed"}]}
        | {"returns": {"complete": False, "reason": "BackingOff", "message": "no spot", "backoffs": backoffs}}
    ]
    assert [blocker["reason"] for blocker in document["stuck"]] == ["Halted"]


@pytest.mark.parametrize(("sets_listed", "stale"), [(True, True), (False, False)])
async def test_a_status_that_predates_a_set_is_stale(sets_listed, stale):
    pool = Pool(generation=2)
    pool.govern(COMPLETE)
    if not sets_listed:
        pool.machine_sets.synced.clear()
    document, text = await pool.shown()
    assert document["rollouts"][0]["stale"] is stale
    assert ("pool: status out of date, last Complete" in text and "MachineSet a" in text) is stale


async def test_every_hold_is_shown_with_its_age_and_end():
    pool = Pool()
    pool.add("m1", annotations=HOLD, status=held_since(3 * DAY))
    pool.add("m2", node={"annotations": {HOLD_ANNOTATION: ago(-5 * HOUR)}})  # and the controller is down
    pool.add("m3", annotations={HOLD_ANNOTATION: "yes\x1b[2J"}, status=held_since(2 * HOUR))
    pool.add("ended", annotations={HOLD_ANNOTATION: ago(1)}, status=held_since(DAY))
    pool.add("deleted", annotations=HOLD, deletionTimestamp=ago(1))
    pool.client.add("db-" + "x" * 50, "m1", {KARPENTER_ANNOTATION: "true"}, startTime=ago(4 * HOUR))
    pool.client.add("finished", "m1", HOLD, phase="Succeeded")
    pool.client.add("elsewhere", "no-machine", HOLD)
    document, text = await pool.shown()
    assert [(hold["machine"], hold["kind"], hold["since"], hold["until"]) for hold in document["holds"]] == [
        ("m1", "Machine", ago(3 * DAY), None),
        ("m1", "Pod", ago(4 * HOUR), None),
        ("m3", "Machine", ago(2 * HOUR), None),
        ("m2", "Node", None, ago(-5 * HOUR)),
    ]
    assert (
        "Holds m1: on the Machine, for 3d, no end "
        f"m1: on Pod shop/db-{'x' * 50}, by {KARPENTER_ANNOTATION}, for 4h, no end "
        'm3: on the Machine, for 2h, no end, as its value is neither "true" nor a time '
        "m2: on Node m2, age unknown, ends in 5h (2030-01-01T05:00:00Z) MACHINE"
    ) in text


async def test_only_holding_pods_are_kept_and_a_watch_reads_them_once_a_minute():
    pool = Pool()
    pool.add("m1"), pool.add("m2")
    pool.client.add("plain", "m1", {})
    pool.client.add("db", "m1", HOLD | {"last-applied": "large"})
    pods = HoldingPods(pool)
    following = asyncio.create_task(pods.follow())
    await pool.clock.elapse(2.5 * PODS_REFRESH)
    assert len(pool.client.selectors) == 2
    assert [(pod.name, pod.metadata.annotations) for pod in pods.by_node["m1"]] == [("db", HOLD)]

    pool.client.error = ApiError(500, "etcd is slow")
    await pool.clock.elapse(PODS_REFRESH)
    assert "etcd is slow" in pods.notes[0]
    assert pods.by_node["m1"]
    pool.client.error, pool.client.pods = None, []
    await pool.clock.elapse(PODS_REFRESH)
    assert (pods.notes, pods.by_node) == ([], {})
    following.cancel()


async def test_why_asks_only_for_the_pods_of_a_machines_node():
    pool = Pool()
    pool.add("m2")
    await view_of(pool, pool.add("m1"))
    assert [selector.partition(",")[0] for selector in pool.client.selectors] == ["spec.nodeName=m1"]


async def test_machines_on_a_fallback_show_what_they_got():
    def got(**fallback):
        return {"providerStatus": {"nodesmith": {"existence": "Seen", "fallback": fallback, "seenAt": ago(2 * HOUR)}}}

    pool = Pool()
    pool.add("other", status=got(instanceType="m5.large"))
    pool.add("dearer", status=got(onDemand=True), labels={keys.INSTANCE_TYPE_LABEL: "m6i.large"})
    pool.add("going", status=got(onDemand=True), deletionTimestamp=ago(1))
    pool.machines.absorb(objects.machine("still-trying", None, got(instanceType="m5.large"), **STORED))
    document, text = await pool.shown()
    assert document["fallbacks"] == [
        {"machine": "dearer", "set": "a", "type": "m6i.large", "onDemand": True, "since": ago(2 * HOUR)},
        {"machine": "other", "set": "a", "type": "m5.large", "onDemand": False, "since": ago(2 * HOUR)},
    ]
    assert "On a fallback m6i.large on demand: dearer (2h) m5.large: other (2h)" in text


def tainted(key):
    return {"spec": {"taints": [{"key": key, "effect": "NoSchedule"}]}}


def reporting(status):
    return {"status": {"conditions": [{"type": "Ready", "status": "True"}, {"type": "Gpu", "status": status}]}}


GATED = {"rollout": {"readinessGates": [{"conditionType": "Gpu"}], "readyTimeout": "5m"}}
CILIUM = tainted("node.cilium.io/agent-not-ready")
STARTS = {  # the policy's spec, the Node, the Machine's age, and the reason, whether it is stuck, and the message's end
    "a new Node waits for its agent": (None, CILIUM, 60, ("StartupTaint", False, "agent-not-ready")),
    "but not for ever": (None, CILIUM, 720, ("StartupTaint", True, "agent-not-ready")),
    "an ordinary taint": ({}, tainted("gpu"), DAY, None),
    "one that the policy names": ({"startupTaints": ["gpu"]}, tainted("gpu"), 60, ("StartupTaint", False, "gpu")),
    "a gate that is absent": (GATED, {}, 60, ("ReadinessGate", False, "Gpu=True (it is absent)")),
    "a gate that is late": (GATED, reporting("False"), 300, ("ReadinessGate", True, "Gpu=True (it is False)")),
    "a gate that is met": (GATED, reporting("True"), DAY, None),
    "both are named": (GATED, CILIUM, 60, ("StartupTaint", False, "Gpu=True (it is absent)")),
}


@pytest.mark.parametrize(("spec", "node", "age", "expected"), STARTS.values(), ids=list(STARTS))
async def test_what_a_ready_node_still_lacks(spec, node, age, expected):
    pool = Pool()
    if spec is not None:
        pool.govern(spec=spec)
    machine = pool.add("m1", age=age, node=node)
    blocker = startup.of_machine(pool, machine)
    if expected is None:
        assert blocker is None
        return
    assert (blocker.reason, blocker.stuck, blocker.message[-len(expected[2]) :]) == expected
    assert "spec.nodeName=m1" in remedies.for_machine(pool, machine, blocker).commands[0]
    assert f"m1 Running {blocker.reason}" in (await pool.shown())[1]


EDIT, FOLLOW = "kubectl edit machinepolicy.nodesmith.dev/pool", "nodesmith rollout status pool"
REMEDIES = {
    RolloutReason.DRIFT_KEPT: [EDIT, "nodesmith rollout restart pool"],
    RolloutReason.ROLLING: [FOLLOW],
    RolloutReason.PAUSED: ["nodesmith rollout resume pool"],
    RolloutReason.OUTSIDE_WINDOW: [FOLLOW],
    RolloutReason.BLOCKED: [EDIT],
    RolloutReason.HALTED: ["nodesmith rollout retry pool", FOLLOW],
    RolloutReason.HELD: [FOLLOW],
    RolloutReason.PODS_UNSCHEDULABLE: ["kubectl get events -A --field-selector=reason=FailedScheduling", FOLLOW],
    RolloutReason.AWAITING_CAPACITY: [EDIT, FOLLOW],
    RolloutReason.INPUT_UNKNOWN: [EDIT, FOLLOW],
    ReturnReason.WAITING: [EDIT],
    ReturnReason.RETURNING: ["nodesmith status --watch"],
    ReturnReason.BACKING_OFF: [EDIT],
}


@pytest.mark.parametrize("reason", [*(r for r in RolloutReason if r is not RolloutReason.COMPLETE), *ReturnReason])
async def test_every_reason_of_a_rollout_or_a_return_has_a_remedy(reason):
    pool = Pool()
    kind = "UpToDate" if isinstance(reason, RolloutReason) else "FallbacksReturned"
    policy = pool.govern(unmet(reason, kind=kind, severity="Warning"))
    for subject in (policy, pool.machine_sets.get("a"), pool.add("m1")):
        view = await view_of(pool, subject)
        [wait] = view.as_json()["rollouts"][0]["waits"]
        assert [command.removesuffix(" -n ns") for command in wait["commands"]] == REMEDIES[reason]
        assert wait["commands"][0] in User.sees(lambda page, view=view: view.draw(page, NOW, None))


async def test_a_sick_machines_hold_is_the_only_one_that_a_replacement_of_failures_waits_for():
    pool = Pool()
    pool.add("well", annotations=HOLD)
    pool.add("failed", annotations=HOLD, status={"phase": "Failed"}, node={"annotations": HOLD})
    view = await view_of(pool, pool.govern(COMPLETE))
    held = Blocker(kind="MachinePolicy", name="pool", reason="Held", message="", condition="FailuresReplaced")
    assert view.with_holds(remedies.for_spec(pool, held)).commands == (
        f"kubectl annotate machine.machine.openshift.io/failed {HOLD_ANNOTATION}- -n ns",
    )


@pytest.mark.parametrize(
    ("reason", "halted", "commands"),
    [
        ("InvalidConfiguration", True, ["kubectl edit", "nodesmith rollout"]),
        ("InvalidConfiguration", False, ["kubectl edit", "kubectl delete"]),
        ("NoCapacity", False, ["kubectl edit"]),
    ],
)
def test_no_deletion_is_suggested_that_would_halt_a_rollout_or_leave_it_halted(reason, halted, commands):
    pool = Pool()
    pool.add("old")
    pool.govern(entry={"halt": {"created": ago(60)}} if halted else {})
    new = pool.add("new", age=60, status={"nodeRef": None}, annotations={REPLACES_ANNOTATION: "old"})
    blocker = remedies.for_machine(pool, new, Blocker(kind="Machine", name="new", reason=reason, message=""))
    assert [" ".join(command.split()[:2]) for command in blocker.commands] == commands
