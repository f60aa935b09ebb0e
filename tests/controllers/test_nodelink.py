import json

import pytest

from nodesmith.api import keys
from nodesmith.api.core import NODES, PODS
from nodesmith.api.machine import MACHINES
from nodesmith.controllers.nodelink.decisions import Refusal, closest, machine_ips, match, node_ips, node_patch
from tests.joining.steps import address
from tests.support.cluster import condition
from tests.support.draining import add_pod, until_evicted
from tests.support.objects import machine, node, readiness

OURS = {"key": "dedicated", "value": "gpu", "effect": "NoSchedule"}
BY_HAND = {"key": "maintenance", "effect": "NoSchedule"}
LIFECYCLE = {"key": "node.kubernetes.io/unreachable", "effect": "NoExecute", "timeAdded": "2030-01-01T00:00:00Z"}

RESTRICTED = {"node-restriction.kubernetes.io/pool": "pci", "team.node-restriction.kubernetes.io/id": "a"}

ID, ADDRESSES = {"providerID": "aws:///a/i-1"}, {"addresses": [{"type": "InternalIP", "address": "127.1.0.1"}]}
ME = machine("me", ID, ADDRESSES)
ONE, TWO, NAMED = (node(name, ID) for name in ("one", "two", "me"))
BARE, NAMED_BARE = (node(name, status=ADDRESSES) for name in ("bare", "me"))
BOTH, COPYCAT = (node(name, ID, ADDRESSES) for name in ("both", "copycat"))
DEAD_NAMED = node("me", status=ADDRESSES | readiness("Unknown"))

# The Nodes that are found, the one that is linked, and the outcome.
MATCHES = {
    "by providerID": ([ONE, BARE], None, "one"),
    "by address": ([BARE], None, "bare"),
    "by address, with the id respelled": ([node("n", {"providerID": "AWS:////I-1"}, ADDRESSES)], None, "n"),
    "a reused address": ([node(spec={"providerID": "aws:///a/i-2"})], None, "ProviderIDConflict"),
    "two Nodes": ([ONE, TWO], None, "AmbiguousMatch"),
    "two Nodes, of which one is linked": ([ONE, TWO], TWO, "two"),
    "a Node that is being deleted": ([node(spec=ID, deletionTimestamp="2030-01-01T00:00:00Z")], None, None),
    "the name wins at once": ([BOTH, NAMED], None, "me"),
    "the name wins later": ([BOTH, NAMED], BOTH, "me"),
    "the name wins before it has a providerID": ([BOTH, NAMED_BARE], BOTH, "me"),
    "the name keeps its link": ([BOTH, NAMED], NAMED, "me"),
    "the address wins at once": ([ONE, BOTH], None, "both"),
    "the address wins later": ([ONE, BOTH], ONE, "both"),
    "an address alone takes no link": ([ONE, BARE], ONE, "one"),
    "a providerID alone takes no link": ([ONE, BARE], BARE, "bare"),
    "nor from a Machine that is leaving, and finds no Node by address": ([ONE], BARE, None),
    "an equal claim takes no link": ([BOTH, COPYCAT], BOTH, "both"),
    "a dead Node takes no link": ([ONE, node("me", ID, readiness("Unknown"))], ONE, "one"),
    "an earlier instance's Node of the same name gives way": ([DEAD_NAMED, BOTH], DEAD_NAMED, "both"),
}


@pytest.mark.parametrize(("nodes", "linked", "expected"), MATCHES.values(), ids=list(MATCHES))
def test_match(nodes, linked, expected):
    found = match(ME, nodes, linked, lambda _: [ME])
    assert (found.reason if isinstance(found, Refusal) else found and found.node.name) == expected


def test_a_node_that_two_machines_match_is_linked_to_neither():
    assert match(ME, [BARE], None, lambda _: [ME, machine("rival")]).reason == "AmbiguousMatch"


def addressed(text):
    """A + marks an ExternalIP."""
    entries = [("ExternalIP" if each[0] == "+" else "InternalIP", each.lstrip("+")) for each in text.split()]
    return {"addresses": [{"type": kind, "address": ip} for kind, ip in entries]}


# The addresses of the Node "n", those of each Machine, and the Machines that have the best claim.
SHARING = {
    "a secondary address": ("10.0.1.1", {"a": "10.0.0.1 10.0.1.1"}, "a"),
    "a public address": ("192.0.2.1", {"a": "10.0.0.1 +192.0.2.1"}, "a"),
    "the only family that the cloud tells, respelled": ("10.9.9.9 2001:db8::1", {"a": "2001:DB8:0::1"}, "a"),
    "the second family and the name": ("10.9.9.9 2001:db8::1", {"n": "10.0.0.1 2001:db8::1"}, "n"),
    "a bridge in the second family": ("2001:db8::9 172.17.0.1", {"a": "2001:db8::1 172.17.0.1"}, ""),
    "a public address that has moved on": ("2001:db8::9 +192.0.2.1", {"a": "10.0.0.1 +192.0.2.1"}, ""),
    "a bridge that every host has": ("10.9.9.9 172.17.0.1", {"a": "10.0.0.1 172.17.0.1"}, ""),
    "a gateway that every host has": ("+192.0.2.1 10.9.9.9", {"a": "10.0.0.1 +192.0.2.1"}, ""),
    "a link-local address": ("10.9.9.9 fe80::1", {"a": "10.0.0.1 fe80::1"}, ""),
    "one shared and one of its own": ("10.0.0.1 fd00::1", {"a": "10.0.0.1 fd00::1", "b": "10.0.0.2 fd00::1"}, "a"),
    "only a shared one": ("10.0.0.9", {"a": "10.0.0.1 10.0.0.9", "b": "10.0.0.2 10.0.0.9"}, "a b"),
    "a shared one and the name": ("10.0.0.9", {"a": "10.0.0.9", "n": "10.0.0.2 10.0.0.9"}, "n"),
    "one of each Machine": ("10.0.0.1 fd00::2", {"a": "10.0.0.1", "b": "fd00::2"}, "a b"),
    "text that is no address": ("soon", {"a": "soon"}, ""),
}


@pytest.mark.parametrize(("reported", "listed", "expected"), SHARING.values(), ids=list(SHARING))
def test_any_address_identifies_a_node_unless_it_is_shared(reported, listed, expected):
    joined = node("n", status=addressed(reported))
    machines = [machine(name, status=addressed(ips)) for name, ips in listed.items()]
    sharers = [each for ip in node_ips(joined) for each in machines if ip in machine_ips(each)]
    assert [each.name for each in closest(joined, sharers)] == expected.split()


def test_a_node_with_a_custom_name_keeps_the_restricted_labels_that_it_has():
    declaring = machine("me", ID | {"metadata": {"labels": RESTRICTED}})
    annotations = {keys.NODE_APPLIED_ANNOTATION: json.dumps({"labels": list(RESTRICTED)})}
    patch = node_patch(declaring, node("custom", ID, labels=RESTRICTED, annotations=annotations))
    assert patch["metadata"]["labels"] == {}


@pytest.mark.parametrize("name", ["m1", "custom"], ids=["by name", "by address"])
async def test_the_machines_own_node_takes_the_link_from_a_stranger_and_is_the_one_drained(world, name):
    await world.add_machine("m1", taints=[OURS])
    await world.admin.patch(MACHINES, "m1", {"spec": {"metadata": {"labels": RESTRICTED | {"pool": "gpu"}}}})
    booting = await world.until_phase("m1", "Provisioned")
    provider_id = booting["spec"]["providerID"]
    await world.add_node("stranger", provider_id, "127.9.9.9", labels={"mine": "kept"})
    await world.until_phase("m1", "Running")
    assert (await world.admin.get(NODES, "stranger"))["metadata"]["labels"] == {"mine": "kept", "pool": "gpu"}
    assert "node-restriction" in (await world.until_reason("m1", "NodeLinked", "LabelsWithheld"))["message"]

    await world.add_node(name, provider_id, address(booting, "InternalIP"))
    linked = await world.until_machine("m1", lambda machine: machine["status"]["nodeRef"]["name"] == name)
    assert "Node stranger also" in condition(linked, "NodeLinked")["message"]
    own, stranger = [await world.admin.get(NODES, each) for each in (name, "stranger")]
    assert own["spec"]["taints"] == [OURS]
    assert own["metadata"]["labels"] == {"pool": "gpu"} | (RESTRICTED if name == "m1" else {})
    assert stranger["metadata"]["labels"] == {"mine": "kept"}
    assert not stranger["metadata"].get("annotations")
    assert not stranger["spec"].get("taints")

    await add_pod(world, "web", name)
    await world.admin.delete(MACHINES, "m1")
    await until_evicted(world, "web")
    assert "unschedulable" not in (await world.admin.get(NODES, "stranger"))["spec"]
    await world.admin.delete(PODS, gracePeriodSeconds=0)


async def test_a_stranger_that_reports_the_address_is_named_until_it_goes(world):
    ip = address(await world.running_machine("m1"), "InternalIP")
    await world.add_node("stranger", ip=ip)
    assert "linked to Node m1" in (await world.until_reason("m1", "NodeLinked", "RivalNode"))["message"]

    await world.admin.delete(NODES, "stranger")
    await world.until_machine("m1", lambda machine: not condition(machine, "NodeLinked"))


async def test_f14_other_peoples_taints_and_labels_stay(world):
    declared = {"labels": {"pool": "gpu"}, "annotations": {"team": "ml"}}
    await world.add_machine("m1", taints=[OURS])
    await world.admin.patch(MACHINES, "m1", {"spec": {"metadata": declared}})
    await world.join("m1", labels={"pool": "old", "mine": "kept"})
    await world.admin.patch(NODES, "m1", {"spec": {"taints": [OURS, BY_HAND, LIFECYCLE]}})
    await world.admin.patch(MACHINES, "m1", {"spec": {"metadata": {"labels": {"touched": "yes"}}}})

    touched = await world.until_object(NODES, "m1", lambda n: "touched" in n["metadata"]["labels"])
    assert touched["spec"]["taints"] == [OURS, BY_HAND, LIFECYCLE]
    assert touched["metadata"]["labels"] == {"pool": "gpu", "mine": "kept", "touched": "yes"}
    assert touched["metadata"]["annotations"]["team"] == "ml"
    assert touched["metadata"]["annotations"][keys.NODE_MACHINE_ANNOTATION] == f"{world.admin.namespace}/m1"

    await world.admin.patch(NODES, "m1", {"spec": {"taints": [BY_HAND, LIFECYCLE]}})
    await world.until_object(NODES, "m1", lambda n: n["spec"]["taints"] == [BY_HAND, LIFECYCLE, OURS])

    edited = OURS | {"value": "tpu"}
    await world.admin.patch(MACHINES, "m1", {"spec": {"taints": [edited]}})
    await world.until_object(NODES, "m1", lambda n: n["spec"]["taints"] == [BY_HAND, LIFECYCLE, edited])

    await world.admin.patch(MACHINES, "m1", {"spec": {"taints": None, "metadata": None}})
    cleared = await world.until_object(NODES, "m1", lambda n: n["spec"]["taints"] == [BY_HAND, LIFECYCLE])
    assert cleared["metadata"]["labels"] == {"mine": "kept"}
    assert list(cleared["metadata"]["annotations"]) == [keys.NODE_MACHINE_ANNOTATION]


async def test_a_node_links_by_address_unless_it_names_another_instance(world):
    await world.add_machine("m1")
    addresses = (await world.until_phase("m1", "Provisioned"))["status"]["addresses"]
    ip = next(entry["address"] for entry in addresses if entry["type"] == "InternalIP")
    await world.add_node("stale", "aws:///zone/i-0123", ip)
    assert "stale" in (await world.until_reason("m1", "NodeLinked", "ProviderIDConflict"))["message"]

    joined = await world.add_node("fresh", ip=ip)
    running = await world.until_phase("m1", "Running")
    assert running["status"]["nodeRef"] == {"kind": "Node", "name": "fresh", "uid": joined["metadata"]["uid"]}
    assert not condition(running, "NodeLinked")


async def test_a_node_that_registers_again_is_linked_again(world):
    provider_id = (await world.running_machine("m1"))["spec"]["providerID"]
    await world.admin.delete(NODES, "m1")
    uid = (await world.add_node("m1", provider_id))["metadata"]["uid"]

    await world.until_machine("m1", lambda linked: linked["status"]["nodeRef"]["uid"] == uid)


async def test_a_change_of_readiness_moves_last_updated(world):
    before = (await world.running_machine("m1"))["status"]["lastUpdated"]
    world.clock.advance(5)
    await world.set_readiness("m1", "False")

    await world.until_machine("m1", lambda linked: linked["status"]["lastUpdated"] > before)


async def test_a_taint_that_no_node_accepts_is_reported_and_the_link_still_made(world):
    await world.running_machine("m1", taints=[{"key": "k", "effect": "Sometimes"}])
    assert "Sometimes" in (await world.until_reason("m1", "NodeLinked", "NodeUpdateRefused"))["message"]
