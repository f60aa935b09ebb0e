import re

import pytest
from msgspec.structs import replace

from nodesmith.api import keys
from nodesmith.api.controlplane import CONTROL_PLANE_SETS, ETCD_HOOK
from nodesmith.api.core import PODS
from nodesmith.clock import Clock
from nodesmith.insight.blocker import Blocker
from nodesmith.insight.console_log import LINES, tail
from nodesmith.insight.diagnosis import of_control_plane
from nodesmith.insight.evictions import Eviction, consulted
from nodesmith.insight.reader import Reader
from nodesmith.insight.remedies import for_machine
from nodesmith.insight.snapshot import ClusterSnapshot
from nodesmith.terminal import Target
from tests.insight.samples import budget, decoded
from tests.support import objects
from tests.support.objects import controlled_by, machine

BASE64 = "MIIEvQIBADANBgkqhkiG9w0BAQEFAASCBKcwggSjAgEAAoIBAQC7VJTUt9Us8cKj"
LOGS = {
    "bootstrap token": ("+ join abcdef.0123456789abcdef now", "+ join [redacted] now"),
    "token split by colour": ("abcdef.\x1b[1m0123456789abcdef", "[redacted]"),
    "private key": (f"-----BEGIN EC PRIVATE KEY-----\n{BASE64}\nAb==\n-----END EC PRIVATE KEY-----", "[redacted]"),
    "key that is cut off": ("-----BEGIN PRIVATE KEY-----\nAb==", "[redacted]"),
    "key whose start has scrolled away": (f"cloud-init: {BASE64}", "cloud-init: [redacted]"),
    "JWT": ("got eyJhbGciOiJSUzI1NiJ9.eyJzdWIiOiJ4In0.c2ln", "got [redacted]"),
    "variable": ("+ export AWS_SECRET_ACCESS_KEY=wJalr/K7", "+ export AWS_SECRET_ACCESS_KEY=[redacted]"),
    "quoted field": ('{"password": "two words", "user": "a"}', '{"password": [redacted], "user": "a"}'),
    "flag": ("kubeadm join --certificate-key 0f3a9c", "kubeadm join --certificate-key [redacted]"),
    "header": ("Authorization: Bearer 0f3a9c", "Authorization: Bearer [redacted]"),
    "proxy": ("via http://me:hunter2@proxy:3128", "via http://[redacted]@proxy:3128"),
    "window title": ("\x1b]0;title\x07login:", "login:"),
    "a long path stays": ("/var/lib/containers/storage/overlay/" + "0f3a9c" * 10,) * 2,
    "an error stays": ("GET https://api-int.example:22623/config/worker: i/o timeout",) * 2,
}


@pytest.mark.parametrize(("log", "shown"), LOGS.values(), ids=list(LOGS))
def test_console_logs_are_cleaned(log, shown):
    assert tail(log) == [shown]


def test_only_the_end_of_a_log_is_shown():
    assert tail("".join(f"{number}\r\n\n" for number in range(100))) == [*map(str, range(100 - LINES, 100))]


EVICTIONS = {  # the pod's phase and readiness, the budgets, and whether it is held
    "none allowed": ("Running", "True", [budget()], True),
    "one allowed": ("Running", "True", [budget(1)], False),
    "two budgets": ("Running", "True", [budget(1), budget(1)], True),
    "no selector selects nothing": ("Running", "True", [budget(selector=None)], False),
    "pending": ("Pending", "False", [budget()], False),
    "unready, of a disrupted application": ("Running", "False", [budget()], True),
    "unready, of a healthy application": ("Running", "False", [budget(healthy=2)], False),
    "unready, and always allowed": ("Running", "False", [budget(unhealthyPodEvictionPolicy="AlwaysAllow")], False),
}


@pytest.mark.parametrize(("phase", "ready", "budgets", "held"), EVICTIONS.values(), ids=list(EVICTIONS))
def test_which_budgets_hold_a_pod(phase, ready, budgets, held):
    pod = decoded(PODS, status={"phase": phase, "conditions": [{"type": "Ready", "status": ready}]})
    assert bool(Eviction(pod, consulted(pod, budgets)).holders) is held


@pytest.mark.parametrize(
    ("conditions", "expected"),
    [
        ({"Available": "True", "Degraded": "False", "QuorumGuarded": "False"}, None),
        ({"Progressing": "True", "QuorumGuarded": "True"}, ("Progressing", False)),
        ({"Progressing": "True", "QuorumGuarded": "False"}, ("QuorumGuarded", True)),
        ({"Progressing": "True", "Degraded": "True"}, ("Degraded", True)),
    ],
)
def test_what_holds_a_control_plane(conditions, expected):
    status = {"conditions": [{"type": kind, "status": status} for kind, status in conditions.items()]}
    blocker = of_control_plane(decoded(CONTROL_PLANE_SETS, status=status))
    assert (blocker and (blocker.reason, blocker.stuck)) == expected


def test_a_suggested_command_is_quoted():
    command = Target("ns", "my ctx").command("kubectl", "edit", "pdb/$(x)")
    assert command == "kubectl edit 'pdb/$(x)' -n ns --context 'my ctx'"


MASTER = {"labels": {keys.ROLE_LABEL: "master"}, "ownerReferences": controlled_by("ControlPlaneMachineSet", "cluster")}
JOINED = {"phase": "Running", "nodeRef": {"kind": "Node", "name": "x"}}
GUARDED = {"lifecycleHooks": {"preDrain": [{"name": ETCD_HOOK, "owner": "etcd"}]}}
REMEDIES = {
    "a member that no hook guards is never deleted": (machine(status=JOINED, **MASTER), "NodeNotReady", ["get nodes"]),
    "nor if its Node is gone": (machine(status=JOINED, **MASTER), "NodeMissing", ["get nodes"]),
    "a guarded one may be": (machine("x", GUARDED, JOINED, **MASTER), "NodeMissing", ["delete machine"]),
    "a replacement is corrected in its set": (
        machine(status={"phase": "Failed"}, **MASTER),
        "InvalidConfiguration",
        ["edit controlplanemachineset", "delete machine"],
    ),
}


@pytest.mark.parametrize(("master", "reason", "commands"), REMEDIES.values(), ids=list(REMEDIES))
def test_what_is_suggested_for_a_master(master, reason, commands):
    snapshot = ClusterSnapshot(Reader(None, Clock(), Target("ns"), None))
    metadata = {"name": "cluster", "uid": "uid-cluster", "resourceVersion": "1"}
    snapshot.control_planes.absorb(decoded(CONTROL_PLANE_SETS, metadata=metadata, spec={"state": "Active"}))
    snapshot.machines.absorb(master := replace(master, metadata=replace(master.metadata, resource_version="1")))
    blocker = for_machine(snapshot, master, Blocker(kind="Machine", name="x", reason=reason, message=""))
    assert [re.match(r"kubectl (\w+ \w+)", command)[1] for command in blocker.commands] == commands


def test_a_held_member_is_removed_through_a_master_that_stays():
    snapshot = ClusterSnapshot(Reader(None, Clock(), Target("ns"), None))
    for name, ready in {"a": "True", "b": "True", "c": "Unknown", "d": "True"}.items():
        labels = {"node-role.kubernetes.io/control-plane": ""}
        snapshot.nodes.absorb(objects.node(name, status=objects.readiness(ready), labels=labels, resourceVersion="1"))
    for name in "ab":
        linked = {"nodeRef": {"name": name}}
        snapshot.machines.absorb(
            objects.machine(name, None, linked, deletionTimestamp=objects.ago(0), resourceVersion="1")
        )
    held = Blocker(kind="Machine", name="a", reason="EtcdMember", message="")
    health, members, drain, remove, release = for_machine(snapshot, snapshot.machines.get("a"), held).commands
    for command, end in ((health, "endpoint health --cluster"), (members, "list"), (remove, "remove MEMBER_ID")):
        assert re.fullmatch(f"kubectl exec etcd-d -n kube-system -- etcdctl .* {end}", command)
    assert drain.startswith("kubectl drain a ")
    assert "/a nodesmith.dev/etcd-member-removed=true" in release
