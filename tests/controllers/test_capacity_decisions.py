from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nodesmith.api.capacity import APPLIED, PINNED, RESERVED, parse_quantity
from nodesmith.cloud.provider import Capacity
from nodesmith.controllers.autoscaling.capacity.decisions import decide, is_pinned
from tests.support.autoscaling import NEW, OLD, sized
from tests.support.objects import machine_set

LABELS, TAINTS = f"{NEW}labels", f"{NEW}taints"
SMALL = Capacity(cpus=2, memory_mib=4096, gpus=0, architecture="arm64")
LARGE = Capacity(cpus=8, memory_mib=32768, gpus=1, architecture="amd64")
BARE = Capacity(cpus=2, memory_mib=4096)
ARM, AMD = "kubernetes.io/arch=arm64", "kubernetes.io/arch=amd64"
DISK, ZONE = f"{NEW}ephemeral-disk", "topology.kubernetes.io/zone"
IN_A = Capacity(cpus=2, memory_mib=4096, disk_gib=120, labels={ZONE: "a", "node.kubernetes.io/instance-type": "t"})
IN_B = Capacity(cpus=2, memory_mib=4096, disk_gib=50, labels={ZONE: "b"})
PLACED = sized(2, 4096) | {DISK: "120Gi", LABELS: f"node.kubernetes.io/instance-type=t,{ZONE}=a"}
TAINT = {"key": "gpu", "value": "yes", "effect": "NoSchedule"}


def revise(annotations, capacity, labels=None, taints=()):
    template = {"spec": {"metadata": {"labels": labels or {}}, "taints": list(taints)}}
    return decide(machine_set(spec={"template": template}, annotations=annotations), capacity)


def after(capacity, labels=None, taints=()):
    return revise({}, capacity, labels, taints).annotations


# What the set had, the catalogue's answer, the template, and what the set has then.
CASES = {
    "a new set": ({}, SMALL, {}, sized(2, 4096, 0) | {LABELS: ARM}),
    "copied values give way": (sized(16, 65536, 1) | {LABELS: AMD}, SMALL, {}, sized(2, 4096, 0) | {LABELS: ARM}),
    "a change of type": (after(SMALL), LARGE, {}, sized(8, 32768, 1) | {LABELS: AMD}),
    "the user's entries are kept, tidied and sorted": (
        {LABELS: "z=1, a=,,odd\n", TAINTS: "gpu=yes:NoExecute"},
        SMALL,
        {"labels": {"m": "2"}, "taints": [TAINT]},
        sized(2, 4096, 0) | {LABELS: f"a=,{ARM},m=2,odd,z=1", TAINTS: "gpu=yes:NoExecute,gpu=yes:NoSchedule"},
    ),
    "what leaves the template leaves the annotations": (
        after(SMALL, {"m": "2"}, [TAINT]) | {LABELS: f"{ARM},m=2,z=1"},
        SMALL,
        {},
        sized(2, 4096, 0) | {LABELS: f"{ARM},z=1"},
    ),
    "the template outranks the user, and the catalogue both": (
        {LABELS: "m=1"},
        SMALL,
        {"labels": {"m": "2", "kubernetes.io/arch": "amd64"}},
        sized(2, 4096, 0) | {LABELS: f"{ARM},m=2"},
    ),
    "a label cannot smuggle in another": ({}, BARE, {"labels": {"a": "1,b=2"}}, sized(2, 4096)),
    "what the cloud does not say is the user's": (
        {f"{OLD}GPU": "2", LABELS: ARM},
        BARE,
        {},
        sized(2, 4096, 2) | {LABELS: ARM},
    ),
    "a former type's GPUs and architecture do not outlive it": (after(LARGE), BARE, {}, sized(2, 4096)),
    "a size of zero is never published": ({}, Capacity(cpus=0, memory_mib=0), {}, {}),
    "another GPU resource and other keys stay": (
        {f"{NEW}gpu-type": "amd.com/gpu", f"{NEW}maxPods": "250"},
        LARGE,
        {},
        sized(8, 32768, 1) | {LABELS: AMD, f"{NEW}gpu-type": "amd.com/gpu", f"{NEW}maxPods": "250"},
    ),
    "reservations come off the new keys": (
        {RESERVED: "CPU=500m, memory=1Gi"},
        BARE,
        {},
        sized(2, 4096) | {RESERVED: "CPU=500m, memory=1Gi", f"{NEW}cpu": "1500m", f"{NEW}memory": str(3 * 2**30)},
    ),
    "the zone, the type and the disk": ({}, IN_A, {}, PLACED),
    "they follow the spec": (after(IN_A), IN_B, {}, sized(2, 4096) | {DISK: "50Gi", LABELS: f"{ZONE}=b"}),
    "they go once the spec no longer implies them": (after(IN_A), BARE, {}, sized(2, 4096)),
    "the user's disk stays": (after(IN_B) | {DISK: "9Gi"}, IN_A, {}, PLACED | {DISK: "9Gi"}),
    "the template outranks the cloud's label": (
        {},
        IN_B,
        {"labels": {ZONE: "rack"}},
        sized(2, 4096) | {DISK: "50Gi", LABELS: f"{ZONE}=rack"},
    ),
    "a reservation comes off the disk": (
        {RESERVED: "ephemeral-storage=20Gi"},
        IN_A,
        {},
        PLACED | {RESERVED: "ephemeral-storage=20Gi", DISK: "100Gi"},
    ),
    "pinned: the last known labels stay": (after(IN_A) | {PINNED: "true"}, None, {}, PLACED | {PINNED: "true"}),
    "unknown: a former type's labels go": (after(IN_A), None, {}, sized(2, 4096) | {DISK: "120Gi"}),
    "a damaged record is rewritten": ({APPLIED: "[oops"}, BARE, {}, sized(2, 4096)),
    "unknown: nothing is made up": ({}, None, {}, {}),
    "unknown: the last known values stay": (after(SMALL), None, {}, sized(2, 4096, 0) | {LABELS: ARM}),
    "unknown: new keys are filled from old": ({f"{OLD}vCPU": "3", f"{OLD}memoryMb": "5"}, None, {}, sized(3, 5)),
    "unknown: new keys that were ours follow the old": (after(BARE) | {f"{OLD}vCPU": "6"}, None, {}, sized(6, 4096)),
    "unknown: new keys that are the user's stay": (
        after(BARE) | {f"{NEW}memory": "3Gi"},
        None,
        {},
        sized(2, 4096) | {f"{NEW}memory": "3Gi"},
    ),
    "unknown: the user outranks the template": (
        {LABELS: "z=1,m=1"},
        None,
        {"labels": {"m": "2"}, "taints": [TAINT]},
        {LABELS: "z=1,m=1", TAINTS: "gpu=yes:NoSchedule"},
    ),
}


@pytest.mark.parametrize(("before", "capacity", "template", "expected"), CASES.values(), ids=list(CASES))
def test_annotations(before, capacity, template, expected):
    revision = revise(before, capacity, **template)
    assert {key: value for key, value in revision.annotations.items() if key != APPLIED} == expected
    assert revision.problems == []


def test_the_users_own_zone_stays_and_is_questioned_once_the_set_moves():
    agreeing = revise({LABELS: f"{ZONE}=a"}, IN_A)
    moved = revise(agreeing.annotations, IN_B)
    assert (agreeing.problems, moved.annotations[LABELS], moved.overridden) == ([], f"{ZONE}=a", [])
    assert moved.problems == [f"the annotation {LABELS} has {ZONE}=a, but Nodes get {ZONE}=b: remove it"]


def test_only_someone_elses_value_counts_as_overridden():
    assert revise(after(SMALL), LARGE).overridden == revise(sized(2, 4096, 0) | {LABELS: ARM}, SMALL).overridden == []
    assert revise({f"{OLD}vCPU": "16", LABELS: AMD}, SMALL).overridden == [
        f"{OLD}vCPU '16' with '2'",
        f"{AMD} in {LABELS} with {ARM}",
    ]


@pytest.mark.parametrize(
    ("key", "value"),
    [
        (f"{OLD}GPU", "one"),
        (f"{OLD}memoryMb", "16Gi"),
        (f"{NEW}memory", "16 GB"),
        (DISK, "120 GB"),
        (RESERVED, "disk=1Gi"),
        (RESERVED, "cpu=2"),
    ],
)
def test_a_malformed_value_is_named_and_left_alone(key, value):
    revision = revise({f"{OLD}vCPU": "2", key: value}, None)
    assert [key in problem for problem in revision.problems] == [True]
    assert (revision.annotations[key], revision.annotations[f"{NEW}cpu"]) == (value, "2")


@pytest.mark.parametrize(("value", "pinned"), [("true", True), ("True", True), ("", True), ("False", False)])
def test_any_value_but_false_pins(value, pinned):
    assert is_pinned(machine_set(annotations={PINNED: value})) is pinned


def test_quantities():
    read = {"4": 4, "500m": Decimal("0.5"), "1.5Gi": 3 * 2**29, "2k": 2000, "1e3": 1000, "1E": 10**18}
    assert {text: parse_quantity(text) for text in read} == read
    assert {parse_quantity(text) for text in ("", "-1", "4 ", "1gi", "1K", "Gi", "\N{FULLWIDTH DIGIT ONE}")} == {None}


WORDS = st.text("ab=:, 12", max_size=8)
KEYS = st.sampled_from([*sized(1, 1, 1), LABELS, TAINTS, DISK, APPLIED, RESERVED, "other"])


@given(
    st.dictionaries(KEYS, WORDS),
    st.sampled_from([SMALL, LARGE, BARE, IN_A, None]),
    st.dictionaries(st.text("ab", min_size=1, max_size=2), WORDS, max_size=3),
)
def test_one_write_settles_whatever_was_there(annotations, capacity, labels):
    first = revise(annotations, capacity, labels, [TAINT]).annotations
    second = revise(first, capacity, labels, [TAINT])
    assert (second.annotations, second.overridden) == (first, [])
    assert first.get("other") == annotations.get("other")
