import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nodesmith.api import conditions
from nodesmith.api.core import Address
from nodesmith.api.machine import MACHINES, NodeRef, Phase
from nodesmith.api.record import Existence, Record
from nodesmith.controllers.machine.decisions import on_the_beat
from nodesmith.controllers.machine.transitions import known_record
from nodesmith.controllers.state.blockers import termination_blocker
from nodesmith.controllers.state.report import Report, status_patch
from tests.support.cluster import patched
from tests.support.objects import NOW, ago, controlled_by, machine, node, readiness

IMPLIED = {
    "made by a set": (machine(ownerReferences=controlled_by("MachineSet")), Existence.UNLAUNCHED),
    "made by hand or by an installer": (machine(), None),
    "begun by another controller": (machine(status={"phase": "Provisioning"}), Existence.IN_DOUBT),
    "finished by another controller": (machine(spec={"providerID": "a://1"}), Existence.SEEN),
    "a damaged record": (
        machine(status={"phase": "Provisioning", "providerStatus": {"nodesmith": 1}}),
        Existence.IN_DOUBT,
    ),
}


@pytest.mark.parametrize(("subject", "existence"), IMPLIED.values(), ids=list(IMPLIED))
def test_what_a_machine_without_a_record_implies(subject, existence):
    assert known_record(subject, [subject]) == (existence and Record(existence))


@pytest.mark.parametrize(("wait", "moment", "end"), [(600, 0, 600), (600.5, 0, 615), (601, 7, 615), (610, 7, 630)])
def test_resyncs_that_are_due_close_together_end_together_and_never_early(wait, moment, end):
    assert moment + on_the_beat(wait, moment) == end


def test_the_stored_form_of_a_record_still_opens():
    stored = {
        "existence": "InDoubt",
        "provider": "aws",
        "location": {"region": "r"},
        "plan": {"image": "i"},
        "attempt": 2,
        "progress": {"operation": "o"},
        "addedLater": True,
    }
    assert machine(status={"providerStatus": {"nodesmith": stored}}).record() == Record(
        Existence.IN_DOUBT, "aws", {"region": "r"}, {"image": "i"}, 2, {"operation": "o"}
    )


def drained(since=0, message="Drain finished successfully", **spec):
    condition = {"type": "Drained", "status": "True", "message": message, "lastTransitionTime": ago(since)}
    return machine(spec=spec, status={"conditions": [condition]})


def with_volume(ready):
    return node(spec={"unschedulable": True}, status=readiness(ready) | {"volumesAttached": [{"name": "pv"}]})


BLOCKERS = {
    "not drained": (machine(), None, "Draining"),
    "drained": (drained(), node(spec={"unschedulable": True}), None),
    "hooked": (drained(lifecycleHooks={"preTerminate": [{"name": "a", "owner": "b"}]}), None, "HookPresent"),
    "a volume is attached": (drained(179), with_volume("True"), "AwaitingVolumes"),
    "a volume never detaches": (drained(180), with_volume("True"), None),
    "a dead kubelet cannot unmount": (drained(), with_volume("Unknown"), None),
}


@pytest.mark.parametrize(("subject", "its_node", "reason"), BLOCKERS.values(), ids=list(BLOCKERS))
def test_termination_blocker(subject, its_node, reason):
    blocker = termination_blocker(subject, its_node, NOW)
    assert (blocker and blocker.reason) == reason


REPORTS = st.builds(
    Report,
    phase=st.none() | st.sampled_from(Phase),
    conditions=st.sampled_from([(), (conditions.met("Settled"),), (conditions.unmet("Settled", "AwaitingNode", "m"),)]),
    addresses=st.sampled_from([None, (), (Address("InternalIP", "127.0.0.2"),)]),
    node_ref=st.sampled_from([None, NodeRef("Node", "n", "u")]),
    provider_status=st.sampled_from([{}, {"instanceState": "running", "host": {"id": "h"}}]),
    provider_condition=st.sampled_from(
        [None, conditions.met("MachineCreation"), conditions.unmet("MachineCreation", "R", "m")]
    ),
    record=st.sampled_from(
        [None, Record(Existence.SEEN), Record(Existence.IN_DOUBT, plan={"groups": ["a"]}, attempt=1)]
    ),
)


@given(st.lists(REPORTS, max_size=6))
def test_a_repeated_report_writes_nothing_and_foreign_fields_survive(reports):
    stored = {"metadata": {"name": "m"}, "status": {"providerStatus": {"foreign": 1}}}
    for report in reports:
        patch = status_patch(MACHINES.decode(msgspec.json.encode(stored)), report, NOW)
        stored = patched(stored, msgspec.json.decode(msgspec.json.encode(patch or {})))
        after = MACHINES.decode(msgspec.json.encode(stored))
        assert status_patch(after, report, NOW.replace(year=2031)) is None
        assert after.provider_status()["foreign"] == 1
        assert report.record in (None, after.record())
