import pytest
from hypothesis import given
from hypothesis import strategies as st

from nodesmith.api import conditions, keys
from nodesmith.controllers.machineset import decisions
from nodesmith.controllers.state.readiness import NEVER_READY
from nodesmith.controllers.state.sets import Claims
from tests.support.objects import NOW, ago, machine, machine_set, node, readiness

MARK = {keys.DELETE_ANNOTATIONS[0]: "yes"}
TAINTED = {"taints": [{"key": keys.AUTOSCALER_REMOVAL_TAINT, "effect": "NoSchedule"}]}
READY = node(status=readiness("True"))

# In the order in which they must go, which is against both name and age.
RANKED = [
    (machine("z", annotations=MARK), node(spec=TAINTED, status=readiness("True"))),
    (machine("y", annotations={keys.DELETE_ANNOTATIONS[1]: "yes"}), READY),
    (machine("x", status={"errorMessage": "failed"}), READY),
    (machine("w"), None),
    (machine("v", status={"conditions": [NEVER_READY]}), node(status=readiness("False"))),
    (machine("u", status={"nodeRef": {"name": "x"}}), node(status=readiness("False"))),
    (machine("t", annotations={keys.DELETE_ANNOTATIONS[0]: ""}, creationTimestamp=ago(10**8)), READY),
]


@given(st.permutations(RANKED), st.sampled_from(["", "Random", "Oldest", "Newest"]))
def test_marks_and_health_outrank_every_policy(shuffled, policy):
    nodes = {subject.name: its_node for subject, its_node in shuffled}
    order = decisions.removal_order([subject for subject, _ in shuffled], policy, lambda m: nodes[m.name])
    assert [subject.name for subject in order] == list("zyxwvut")


@pytest.mark.parametrize(("policy", "expected"), [("", "abc"), ("Random", "abc"), ("Oldest", "bac"), ("Newest", "cab")])
def test_the_policy_orders_equals(policy, expected):
    members = [machine(name, creationTimestamp=ago(age)) for name, age in (("c", 1), ("b", 3), ("a", 2))]
    assert "".join(m.name for m in decisions.removal_order(members, policy, lambda _: READY)) == expected


@given(st.integers(0, 3000))
def test_batches_start_at_one_and_add_up(total):
    sizes = list(decisions.batch_sizes(total))
    assert sum(sizes) == total
    assert all(0 < size <= min(2**index, 64) for index, size in enumerate(sizes))


def with_selector(selector, **spec):
    return machine_set(spec={"selector": selector, "template": {"metadata": {"labels": {"a": "1"}}}, **spec})


def expression(operator, *values, key="a"):
    return {"matchExpressions": [{"key": key, "operator": operator, "values": values}]}


PROBLEMS = {
    "labels": (with_selector({"matchLabels": {"a": "1"}}), None),
    "In": (with_selector(expression("In", "1", "2")), None),
    "NotIn of an absent key": (with_selector(expression("NotIn", "1", key="b")), None),
    "Exists": (with_selector(expression("Exists")), None),
    "DoesNotExist": (with_selector(expression("DoesNotExist")), "spec.template.metadata.labels"),
    "empty": (with_selector({}), "spec.selector"),
    "unknown operator": (with_selector(expression("Is", "1")), "spec.selector.matchExpressions[0].operator"),
    "In nothing": (with_selector(expression("In")), "spec.selector.matchExpressions[0].values"),
    "negative": (with_selector({"matchLabels": {"a": "1"}}, replicas=-1), "spec.replicas"),
}


@pytest.mark.parametrize(("subject", "field"), PROBLEMS.values(), ids=list(PROBLEMS))
def test_a_problem_names_its_field(subject, field):
    problem = decisions.problem(subject)
    assert (problem and problem.partition(":")[0]) == field


def test_status_counts_and_says_when_to_look_again():
    subject = with_selector({"matchLabels": {"c": "3"}, **expression("NotIn", "y", "x", key="b")}, minReadySeconds=60)
    nodes = {"old": node(status=readiness("True", 61)), "new": node(status=readiness("True", 45)), "sick": node()}
    members = [machine("old", labels={"a": "1"}), machine("new"), machine("sick"), machine("nodeless")]

    status, wait = decisions.status(
        subject, Claims(members), lambda m: nodes.get(m.name), conditions.met("Scalable"), NOW
    )
    assert (status.replicas, status.fully_labeled_replicas, status.ready_replicas, status.available_replicas) == (
        4,
        1,
        2,
        1,
    )
    assert (status.label_selector, wait) == ("b notin (x,y),c=3", 15)
