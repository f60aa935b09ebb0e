"""When the leader evicts its standby. `tests/deploy/test_placement.py` has the real scheduler."""

import pytest

from nodesmith.operator.standby import pod_to_move
from tests.support import objects

SPEC = {"nodeSelector": {"os": "linux"}, "tolerations": [{"key": "master", "operator": "Exists"}]}


def pod(name, node="a", ready="True", revision="new", **metadata):
    owner = objects.controlled_by("ReplicaSet", revision)
    return objects.pod(name, SPEC | {"nodeName": node}, objects.readiness(ready), ownerReferences=owner, **metadata)


def node(name="b", ready="True", os="linux", **spec):
    return objects.node(name, spec, objects.readiness(ready), labels={"os": os})


def taints(key, effect="NoSchedule"):
    return [{"key": key, "effect": effect}]


MOVES = {
    "another Node is Ready": ([pod("standby")], [node()], True),
    "its taint is tolerated": ([pod("standby")], [node(taints=taints("master"))], True),
    "its taint only discourages": ([pod("standby")], [node(taints=taints("gpu", "PreferNoSchedule"))], True),
    "there is no other Node": ([pod("standby")], [], False),
    "it is not Ready": ([pod("standby")], [node(ready="False")], False),
    "it is cordoned": ([pod("standby")], [node(unschedulable=True)], False),
    "it is kept for other pods": ([pod("standby")], [node(taints=taints("gpu"))], False),
    "it is not selected": ([pod("standby")], [node(os="windows")], False),
    "the pods are apart": ([pod("standby", "b")], [node(), node("c")], False),
    "there is no standby": ([], [node()], False),
    "the standby is starting": ([pod("standby", ready="False")], [node()], False),
    "a pod is leaving": ([pod("standby"), pod("third", deletionTimestamp=objects.ago(0))], [node()], False),
    "an update is rolling": ([pod("standby", revision="old")], [node()], False),
}


@pytest.mark.parametrize(("others", "nodes", "moves"), MOVES.values(), ids=list(MOVES))
def test_whether_the_standby_is_evicted(others, nodes, moves):
    leader = pod("leader")
    assert pod_to_move(leader, [leader, *others], [node("a"), *nodes]) == (others[0] if moves else None)
