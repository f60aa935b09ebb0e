"""The harness must be able to fail. Each schedule here is survived by the real code, and not with the bug."""

import uuid

import pytest

from nodesmith.controllers.drain.controller import DrainController
from nodesmith.controllers.state.environment import ClusterEnvironment
from tests.chaos.schedule import Schedule, Step

pytestmark = pytest.mark.full


def schedule(*steps, replicas=1, **ingredients):
    return Schedule(0, "aws", False, {"a": replicas}, {"maxSurge": 1}, steps, **ingredients)


def under_a_health_check(*steps, **details):
    return schedule(*steps, established=True, health=True, **details)


def random_client_token(monkeypatch):
    monkeypatch.setattr("nodesmith.providers.aws.fleet.launch_token", lambda _machine: str(uuid.uuid4()))


def drain_that_waits_for_nothing(monkeypatch):
    async def drain(self, _machine, node, record):
        await self._cluster.nodes.update(node, lambda _: {"spec": {"unschedulable": True}})
        return None, record

    monkeypatch.setattr(DrainController, "_drain", drain)


def provider_id_taken_for_evidence(monkeypatch):
    def vouches_for(_self, machine, provider_id):
        return machine.spec.provider_id == provider_id

    monkeypatch.setattr(ClusterEnvironment, "vouches_for", vouches_for)


def absence_believed_in_any_account(monkeypatch):
    monkeypatch.setattr("nodesmith.controllers.machine.accounts.require_account", lambda _record, _account: None)


def gate_that_admits_everything(monkeypatch):
    monkeypatch.setattr("nodesmith.controllers.disruption.gate.admit", lambda *_: None)


LOST_LAUNCH = schedule(Step(0, "lag_reads", (0.3,), 20), Step(0, "lose_launch_reply"))
PROTECTED_DELETION = schedule(Step(45, "delete_machine", ("oldest",)))
COPIED_MANIFEST = schedule(
    Step(0, "apply_neighbours_machine", ("relabelled",)), Step(20, "delete_machine", ("newest",))
)
WRONG_SECRET = under_a_health_check(Step(0, "use_other_account", (), 400))
OUTAGE = under_a_health_check(Step(0, "node_outage", ("False",), 90), replicas=3)
OUTAGE_OF_MASTERS = under_a_health_check(Step(0, "node_outage", ("Unknown",), 60), masters="bare")
LOSS_BEHIND_A_READY_NODE = under_a_health_check(Step(0, "destroy_instance", ("worker", "oldest", 600)))
BUGS = {
    "duplicate": (random_client_token, LOST_LAUNCH),
    "eviction": (drain_that_waits_for_nothing, PROTECTED_DELETION),
    "foreign": (provider_id_taken_for_evidence, COPIED_MANIFEST),
    "failed": (absence_believed_in_any_account, WRONG_SECRET),
    "third": (gate_that_admits_everything, OUTAGE),
    "quorum": (gate_that_admits_everything, OUTAGE_OF_MASTERS),
    "drained": (gate_that_admits_everything, LOSS_BEHIND_A_READY_NODE),
}


@pytest.mark.parametrize("breach", BUGS)
async def test_a_planted_bug_is_caught_and_its_seed_printed(play, monkeypatch, breach):
    plant, schedule = BUGS[breach]
    plant(monkeypatch)
    with pytest.raises(AssertionError, match=f"^{breach}: ") as caught:
        await play(schedule)
    assert "seed 0 on aws" in caught.value.__notes__[0]


@pytest.mark.parametrize("breach", BUGS)
async def test_without_the_bug_the_same_schedule_passes(play, breach):
    await play(BUGS[breach][1])
