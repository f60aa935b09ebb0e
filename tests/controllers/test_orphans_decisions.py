from dataclasses import replace
from datetime import UTC, datetime, timedelta

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nodesmith.api.core import NODES
from nodesmith.api.machine import MACHINES
from nodesmith.api.machineset import MACHINE_SETS
from nodesmith.api.policy import POLICIES
from nodesmith.api.reasons import OrphanReason
from nodesmith.cloud.installed import installer_uid
from nodesmith.cloud.orphans import CloudResource, Kind
from nodesmith.controllers.orphans.decisions import Assessment, View, believable, judge
from nodesmith.controllers.orphans.rules import GraceTracker, OrphanRules

NOW, DAY = datetime(2026, 6, 1, tzinfo=UTC), timedelta(days=1)
CLUSTER, NAME = "master-x7k2p", "master-x7k2p-worker-bcdfg"  # the id itself must not read as a master's name


def build(resource, name, metadata=None, **body):
    metadata = {"name": name, "uid": f"uid-{name}", "creationTimestamp": NOW - timedelta(days=9)} | (metadata or {})
    return resource.decode(msgspec.json.encode({"metadata": metadata, **body}))


def machine(name, provider_id=""):
    return build(MACHINES, name, spec={"providerID": provider_id})


def node(name="other", provider_id="", address=""):
    status = {"addresses": [{"type": "InternalIP", "address": address}]}
    return build(NODES, name, spec={"providerID": provider_id}, status=status)


def instance(name=NAME, **fields):
    usual = {"id": f"id-{name}", "owner": name, "created": NOW - timedelta(days=1), "provider_id": f"aws:///z/i-{name}"}
    return CloudResource(**{"kind": Kind.INSTANCE, "name": name, "evidence": "tag"} | usual | fields)


def side(kind=Kind.DISK, name=f"{NAME}-1", **fields):
    return instance(name, **{"kind": kind, "provider_id": "", "proven": True} | fields)


def verdict(resource, machines=(), **view):
    """Beside one sound worker."""
    view = View(cluster_id=CLUSTER, machines=[machine("sound"), *machines], **view)
    return next((each.reason for each in judge([instance("sound"), resource], view, NOW)), None)


CASES = {
    "a leak": (instance(), {}, "NoMachine"),
    "a Machine has its providerID, spelt otherwise": (
        instance(),
        {"machines": [machine("m", f"aws:///I-{NAME}")]},
        None,
    ),
    "a launch in doubt": (instance(), {"machines": [machine(NAME)]}, None),
    "renamed, with its Machine's UID": (instance(owner_uid="uid-m"), {"machines": [machine("m")]}, None),
    "its Machine was restored with a new UID": (instance(owner_uid="old"), {"machines": [machine(NAME)]}, None),
    "a stranger has its name": (instance(), {"other_machines": [machine(NAME)]}, None),
    "a stranger has its providerID": (instance(), {"other_machines": [machine("m", f"aws:///z/i-{NAME}")]}, None),
    "other_machines cannot be listed": (instance(), {"blind_spot": "grant list"}, "Unverified"),
    "a duplicate": (instance(), {"machines": [machine(NAME, "aws:///z/i-2")]}, "Duplicate"),
    "a Node by providerID": (instance(), {"nodes": [node(provider_id=f"aws:////i-{NAME}")]}, "BacksNode"),
    "a Node by name": (instance(), {"nodes": [node(f"{NAME}.c.project.internal")]}, "BacksNode"),
    "a Node by host name": (instance(addresses=("ip-1.ec2.internal",)), {"nodes": [node("ip-1")]}, "BacksNode"),
    "a Node by address": (instance(addresses=("fd00::1",)), {"nodes": [node(address="FD00:0::1")]}, "BacksNode"),
    "a Node at a similar address": (
        instance(addresses=("10.0.0.1",)),
        {"nodes": [node(address="10.0.0.2")]},
        "NoMachine",
    ),
    "bootstrap": (instance(f"{CLUSTER}-bootstrap", proven=True), {}, "Installer"),
    "a master": (instance(f"{CLUSTER}-master-0", proven=True), {}, "Installer"),
    "a replaced master": (instance(f"{CLUSTER}-master-bcdfg-1", proven=True), {}, "Installer"),
    "bootstrap's disk": (side(name=f"{CLUSTER}-bootstrap_OSDisk"), {}, "Installer"),
    "a master's port": (side(Kind.INTERFACE, f"{CLUSTER}-master-2-0"), {}, "Installer"),
    "a renamed master": (instance(proven=True, owner_uid=installer_uid(f"{CLUSTER}-master-1")), {}, "Installer"),
    "made by hand": (instance(f"{CLUSTER}-proxy"), {}, "Doubtful"),
    "nameless": (instance(""), {}, "Doubtful"),
    "a lone Machine's, with proof": (instance("lone", proven=True), {}, "NoMachine"),
    "of a set whose name was shortened": (instance("w" * 57 + "abcdfg"), {}, "NoMachine"),
    "the cloud objects": (instance(keep="protected"), {}, "Doubtful"),
    "of unknown age": (instance(created=None), {}, "Doubtful"),
    "new": (instance(created=NOW - timedelta(minutes=9)), {}, "Recent"),
    "older than all that Kubernetes remembers": (instance(created=NOW - timedelta(days=10)), {}, "PredatesCluster"),
    "a leaked disk": (side(), {}, "NoMachine"),
    "an interface, whose age Azure never tells": (side(Kind.INTERFACE, created=None), {}, "NoMachine"),
    "an attached disk": (side(user="vm"), {}, "InUse"),
    "a Machine's port, with a long suffix": (side(name=f"{NAME}-sr-iov-0"), {"machines": [machine(NAME, "x")]}, None),
}


@pytest.mark.parametrize(("resource", "view", "reason"), CASES.values(), ids=list(CASES))
def test_verdict(resource, view, reason):
    assert verdict(resource, **view) == reason


@pytest.mark.parametrize(
    ("known", "cap", "most"), [(0, 99, 0), (1, 5, 1), (3, 5, 2), (20, 1, 5), (20, 8, 8), (20, 99, 19), (1000, 5, 200)]
)
def test_how_many_orphans_are_believable(known, cap, most):
    assert believable(known, cap) == most


@pytest.mark.parametrize("cluster", [CLUSTER, "Prod-x7k2p", "master", "boot", "a"])
@pytest.mark.parametrize("role", ["bootstrap", "master-0"])
def test_nothing_of_the_installers_is_an_orphan_whatever_the_clusters_id(cluster, role):
    owner = f"{cluster}-{role}"
    resources = [
        instance(owner, proven=True),
        side(Kind.ADDRESS, f"{cluster}-{owner}", owner=owner),
        side(Kind.HOST, owner),
        *(side(Kind.INTERFACE, owner + suffix, owner=owner) for suffix in ("-nic", "-0")),
        *(side(Kind.DISK, owner + suffix, owner=owner) for suffix in ("", "_OSDisk", "-root")),
    ]
    findings = judge(resources, View(cluster_id=cluster, machines=[machine("sound")]), NOW)
    assert [each.reason for each in findings] == ["Installer"] * len(resources)


def test_masters_do_not_vouch_for_lost_workers():
    names = [f"{CLUSTER}-master-{index}" for index in range(3)]
    view = View(cluster_id=CLUSTER, machines=list(map(machine, names)))
    assert [each.reason for each in judge(map(instance, [*names, NAME]), view, NOW)] == ["TooMany"]


def policy(name="p", labels=None, metadata=None, **orphans):
    selector = {} if labels is None else {"selector": {"matchLabels": labels}}
    metadata = {"creationTimestamp": NOW} | (metadata or {})
    return build(POLICIES, name, metadata, spec={"orphans": {"action": "Delete"} | orphans, **selector})


GPU = build(MACHINE_SETS, "gpu", {"labels": {"pool": "gpu"}})
MIGRATED = build(MACHINE_SETS, "migrated", status={"authoritativeAPI": "ClusterAPI"})
PERMITS = {
    "no policy": ([], "gpu-bcdfg", "no MachinePolicy"),
    "no selector covers a deleted set's": ([policy()], "gone-bcdfg", ""),
    "so does an empty one": ([policy(labels={})], "gone-bcdfg", ""),
    "a selector covers its sets'": ([policy(labels={"pool": "gpu"})], "gpu-bcdfg", ""),
    "and no similarly named set's": ([policy(labels={"pool": "gpu"})], "gpu-big-bcdfg", "no MachinePolicy"),
    "Report wins": ([policy(), policy("q", action="Report")], "gpu-bcdfg", "q only reports"),
    "where it applies": ([policy(), policy("q", {"pool": "gpu"}, action="Report")], "cpu-bcdfg", ""),
    "a policy on its way out": ([policy(metadata={"deletionTimestamp": NOW})], "gpu-bcdfg", "no MachinePolicy"),
    "Cluster API's set": ([policy()], "migrated-bcdfg", "Cluster API"),
}


@pytest.mark.parametrize(("policies", "name", "words"), PERMITS.values(), ids=list(PERMITS))
def test_objection(policies, name, words):
    objection = OrphanRules(policies, [GPU, MIGRATED], {name}).objection(instance(name))
    assert words in objection if words else not objection


@pytest.mark.parametrize("made", [NOW - 2 * DAY, NOW], ids=["the policy is older", "the policy is newer"])
def test_an_instance_goes_only_if_its_machine_was_seen_deleted(made):
    policies = [policy(metadata={"creationTimestamp": made})]
    assert "restore" in OrphanRules(policies, []).objection(instance())
    assert not OrphanRules(policies, [], {NAME}).objection(instance())
    assert not OrphanRules(policies, []).objection(side())


def test_the_longest_grace_and_the_smallest_cap_hold():
    both = OrphanRules([policy(gracePeriod="2h", maxDeletions=9), policy("q", gracePeriod="1h", maxDeletions=2)], [])
    assert (both.grace, both.cap) == (7200, 2)
    assert OrphanRules([policy(gracePeriod="1s")], []).grace == 600


def orphans(*resources):
    return [Assessment(resource, OrphanReason.NO_MACHINE, "") for resource in resources]


def test_the_grace_period_starts_anew_after_a_claim_or_for_a_namesake():
    tracker, rules, leak = GraceTracker(), OrphanRules([policy()], [], {NAME}), instance()
    for now, seen in ((0, [leak]), (3000, []), (3300, [leak])):
        tracker.observe(orphans(*seen), now, complete=True)
    assert [tracker.is_due(leak, rules, now) for now in (6899, 6900)] == [False, True]
    tracker.observe(orphans(namesake := replace(leak, created=NOW)), 7000, complete=True)
    assert not tracker.is_due(namesake, rules, 7000)


def test_a_refused_deletion_starves_no_other():
    tracker, findings = GraceTracker(), orphans(instance("a"), instance("b"))
    tracker.observe(findings, 0, complete=True)
    tracker.charge(instance("a"), 1)
    assert [each.name for each in tracker.in_deletion_order(findings)] == ["b", "a"]


@given(st.integers(1, 4), st.lists(st.tuples(st.integers(1, 3000), st.sampled_from([False] * 5 + [True])), max_size=60))
def test_the_cap_holds_over_time_and_across_restarts(cap, steps):
    left = [instance(f"w-{number}") for number in range(30)]
    rules = OrphanRules([policy(maxDeletions=cap)], [], {each.owner for each in left})
    tracker, now, times = GraceTracker(), 0, []
    for pause, restarts in steps:
        now, tracker = now + pause, GraceTracker() if restarts else tracker
        for resource in tracker.in_deletion_order(tracker.observe(orphans(*left), now, complete=True)):
            if tracker.is_due(resource, rules, now):
                tracker.charge(resource, now)
                tracker.note_deleted(resource)
                left.remove(resource)
                times.append(now)
    assert all(later - earlier >= rules.grace for earlier, later in zip(times, times[cap:], strict=False))
