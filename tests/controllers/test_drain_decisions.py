import pytest

from nodesmith.api import keys
from nodesmith.api.drain import DRAIN_KEY, DrainRecord, DrainStage
from nodesmith.controllers.drain.decisions import (
    ambiguity,
    has_turn,
    pods_to_move,
    progress,
    record_when_empty,
    seconds_left,
)
from nodesmith.controllers.state.blockers import termination_blocker
from tests.support.objects import NOW, ago, controlled_by, machine, node, pod, readiness

DAEMON = {"ownerReferences": controlled_by("DaemonSet")}
MOVES = {
    "a bare pod": (pod(), "True", True),
    "a DaemonSet's pod": (pod(**DAEMON), "True", False),
    "a DaemonSet's finished pod": (pod(status={"phase": "Failed"}, **DAEMON), "True", True),
    "finished, and held by a finalizer": (pod(status={"phase": "Succeeded"}, deletionTimestamp=ago(5)), "True", False),
    "a static pod": (pod(annotations={keys.MIRROR_POD_ANNOTATION: "x"}), "True", False),
    "stopping, on a Node that is not ready": (pod(deletionTimestamp=ago(5)), "False", True),
    "stopping, on an unreachable Node": (pod(deletionTimestamp=ago(5)), "Unknown", False),
}


@pytest.mark.parametrize(("subject", "ready", "moves"), MOVES.values(), ids=list(MOVES))
def test_which_pods_move(subject, ready, moves):
    assert pods_to_move([subject], node(status=readiness(ready))) == [subject] * moves


@pytest.mark.parametrize(("waited", "severity"), [(1199, "Info"), (1201, "Warning")])
def test_a_long_grace_period_is_named_once_the_wait_is_unusual(waited, severity):
    shown = progress(machine(deletionTimestamp=ago(waited)), [pod("batch", deletionTimestamp=ago(-86400))], [], NOW)
    assert (shown.severity, "ns/batch has until" in shown.message) == (severity, severity == "Warning")


@pytest.mark.parametrize(
    ("past", "ready", "left"), [(5, "True", -5), (86400, "Unknown", -86400), (86400, "True", None)]
)
def test_a_notice_that_the_node_has_outlived_overrides_no_budget(past, ready, left):
    conditions = [{"type": "Ready", "status": ready}, {"type": keys.TERMINATING_CONDITION, "status": "True"}]
    marked = node(status={"conditions": conditions}, annotations={keys.TERMINATION_DEADLINE_ANNOTATION: ago(past)})
    assert seconds_left(marked, NOW) == left


SKIPPED, FINISHED = "Node drain skipped", "Drain finished successfully"
CORDON = {"unschedulable": True}
EXCLUDED = {keys.EXCLUDE_DRAIN_ANNOTATION: ""}


def drained(message, of=None, stage="Done", existence="Seen", **metadata):
    """`of` is the UID of the Node that the drain was for, or None if another controller drained it."""
    stored = {"nodesmith": {"existence": existence}} | ({} if of is None else {DRAIN_KEY: {"node": of, "stage": stage}})
    condition = {"type": "Drained", "status": "True", "message": message, "lastTransitionTime": ago(0)}
    return machine(status={"conditions": [condition], "providerStatus": stored}, **metadata)


def with_volume(ready):
    return node(spec=CORDON, status=readiness(ready) | {"volumesAttached": [{"name": "pv"}]})


VERDICTS = {
    "of this Node": (drained(FINISHED, "uid-x"), node(spec=CORDON), None),
    "of a Node that was uncordoned since": (drained(FINISHED, "uid-x"), node(), "Draining"),
    "uncordoned after another controller's drain": (drained(FINISHED), node(), "Draining"),
    "skipped on request, with no cordon": (drained(SKIPPED, "uid-x", annotations=EXCLUDED), node(), None),
    "of an earlier Node": (drained(FINISHED, "uid-earlier"), node(spec=CORDON), "Draining"),
    "from before the Node joined": (drained(SKIPPED, ""), node(spec=CORDON), "Draining"),
    "the same, by another controller": (drained(SKIPPED), node(spec=CORDON), "Draining"),
    "skipped on request, so that volumes stay": (drained(SKIPPED, annotations=EXCLUDED), with_volume("True"), None),
    "from before a wait": (drained(FINISHED, "uid-x", "Held"), node(spec=CORDON), "Draining"),
    "of a Node that has gone since": (drained(FINISHED, "uid-x", "Held"), None, None),
    "a lost instance unmounts nothing": (drained(FINISHED, "uid-x", existence="Gone"), with_volume("False"), None),
    "a Ready Node is not lost": (drained(FINISHED, "uid-x", existence="Gone"), with_volume("True"), "AwaitingVolumes"),
}


@pytest.mark.parametrize(("subject", "its_node", "reason"), VERDICTS.values(), ids=list(VERDICTS))
def test_which_verdicts_let_the_instance_go(subject, its_node, reason):
    blocker = termination_blocker(subject, its_node, NOW)
    assert (blocker and blocker.reason) == reason


def test_a_drain_that_was_skipped_before_the_node_joined_gives_no_turn():
    assert has_turn(drained(FINISHED, "uid-x", "Held"), node())
    assert not has_turn(drained(SKIPPED, ""), node())


@pytest.mark.parametrize(("stage", "then"), [("Evicting", "Held"), ("Rechecking", "Done")])
def test_the_wait_for_volumes_is_followed_by_one_more_check_only(stage, then):
    assert record_when_empty(DrainRecord("uid-x", DrainStage(stage)), machine(), with_volume("True")).stage == then


RIVALS = {
    "the linked Node is dead, and another is Ready": (machine(), "Unknown", "True", True),
    "the linked Node is Ready": (machine(), "True", "True", False),
    "neither is Ready": (machine(), "Unknown", "Unknown", False),
    "the instance is gone": (drained(FINISHED, existence="Gone"), "Unknown", "True", False),
    "the drain is excluded": (machine(annotations=EXCLUDED), "Unknown", "True", False),
}


@pytest.mark.parametrize(("subject", "linked", "other", "held"), RIVALS.values(), ids=list(RIVALS))
def test_when_another_node_with_the_provider_id_holds_the_drain(subject, linked, other, held):
    nodes = [node("linked", status=readiness(linked)), node("other", status=readiness(other))]
    assert (ambiguity(subject, nodes[0], nodes) is not None) == held
