"""The harness must be able to fail. Each schedule here is survived by the real code, and not with the bug."""

import dataclasses
import uuid

import msgspec
import pytest

from nodesmith.controllers.drain.controller import DrainController
from nodesmith.controllers.policy.outdated import Target
from nodesmith.controllers.policy.steps import StepChooser
from nodesmith.controllers.policy.template_tags import TemplateTags
from nodesmith.controllers.state.environment import ClusterEnvironment
from tests.chaos.schedule import NAMED_TAINT, WELL_KNOWN_TAINT, Pool, Schedule, Step

pytestmark = pytest.mark.full


def schedule(*steps, replicas=1, **ingredients):
    return Schedule(0, "aws", False, {"a": replicas}, {"maxSurge": 1}, steps, **ingredients)


def under_a_health_check(*steps, **details):
    return schedule(*steps, established=True, health=True, **details)


def in_a_pool(*steps, replicas=1, **traits):
    return schedule(*steps, replicas=replicas, established=True, pool=Pool(**traits))


def answering(value, *functions):
    """Return a bug by which these functions, named from `nodesmith.controllers` on, always give the value."""

    def plant(monkeypatch):
        for function in functions:
            monkeypatch.setattr(f"nodesmith.controllers.{function}", lambda *_, **__: value)

    return plant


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


def tags_that_roll(monkeypatch):
    monkeypatch.setattr(TemplateTags, "of", lambda *_: None)


def differences_that_roll(rolls):
    def plant(monkeypatch):
        real = Target.differences
        monkeypatch.setattr(
            Target, "differences", lambda *given: [dataclasses.replace(each, rolls=rolls) for each in real(*given)]
        )

    return plant


def return_to_any_option(monkeypatch):
    monkeypatch.setattr("nodesmith.controllers.machine.fallbacks.better_than", lambda _has, listed, _spell: listed)


def pause_that_is_ignored(monkeypatch):
    real = StepChooser.__init__

    def unpaused(self, rollout, *pool, **facts):
        real(self, msgspec.structs.replace(rollout, paused=False), *pool, **facts)

    monkeypatch.setattr(StepChooser, "__init__", unpaused)


LOST_LAUNCH = schedule(Step(0, "lag_reads", (0.3,), 20), Step(0, "lose_launch_reply"))
PROTECTED_DELETION = schedule(Step(45, "delete_machine", ("oldest",)))
COPIED_MANIFEST = schedule(
    Step(0, "apply_neighbours_machine", ("relabelled",)), Step(20, "delete_machine", ("newest",))
)
WRONG_SECRET = under_a_health_check(Step(0, "use_other_account", (), 400))
OUTAGE = under_a_health_check(Step(0, "node_outage", ("False",), 90), replicas=3)
OUTAGE_OF_MASTERS = under_a_health_check(Step(0, "node_outage", ("Unknown",), 60), masters="bare")
LOSS_BEHIND_A_READY_NODE = under_a_health_check(Step(0, "destroy_instance", ("worker", "oldest", 600)))
ROLL = Step(9, "edit_template", ("a",))
SLOW_AGENT = in_a_pool(ROLL, startup_taint=WELL_KNOWN_TAINT, delays=(6, 0, 0))
BROKEN_AGENT = in_a_pool(Step(18, "edit_template", ("a", "agent")), startup_taint=NAMED_TAINT)
BROKEN_GATE = in_a_pool(Step(18, "edit_template", ("a", "gate")), gate=True)
BROKEN_DAEMON = in_a_pool(Step(18, "edit_template", ("a", "daemon")), daemon_sets=2)
RETRY = in_a_pool(Step(0, "edit_template", ("a", "gate")), Step(3, "retry"), gate=True)
UNFIT_TEMPLATE = in_a_pool(
    Step(18, "edit_template", ("a", "unfit")), replicas=2, deployment=True, gate=True, delays=(0, 0, 25)
)
SHORTAGE = in_a_pool(Step(0, "run_short"), ROLL, smaller_fallback=True)
ON_A_FALLBACK = in_a_pool(Step(0, "scale", ("a", 1)), returns=True)
NEW_TAGS = in_a_pool(Step(0, "edit_tags", ("a",)))
KEPT_USER_DATA = in_a_pool(Step(0, "edit_user_data"))
KEPT_IMAGE = in_a_pool(Step(0, "publish_image"), moving_image=True)
NEW_USER_DATA = in_a_pool(Step(0, "edit_user_data"), Step(3, "replace_on", ("userDataChanges",)))
NEW_IMAGE = in_a_pool(Step(0, "publish_image"), Step(3, "replace_on", ("imageChanges",)), moving_image=True)
HELD_NODE = in_a_pool(Step(0, "hold", ("Node", "oldest", "ours", 60)), ROLL)
HELD_POD = in_a_pool(Step(0, "hold", ("pod", "oldest", "Karpenter's", 0)), ROLL)
HELD_AND_SICK = under_a_health_check(
    Step(0, "hold", ("Machine", "oldest", "ours", 0)), Step(6, "sicken", ("worker", "oldest", "False"), 60)
)
CORDON = in_a_pool(Step(0, "cordon", ("oldest",)), ROLL, replicas=2)
PAUSE = in_a_pool(Step(0, "pause"), ROLL, Step(30, "resume"))
RESTART = in_a_pool(Step(0, "restart"))

NODE_LACKS_NOTHING = answering("", "policy.set_rollout.lacking_on_node")
# By name: the breach, the bug and the schedule.
BUGS = {
    "random token": ("duplicate", random_client_token, LOST_LAUNCH),
    "skipped drain": ("eviction", drain_that_waits_for_nothing, PROTECTED_DELETION),
    "providerID as evidence": ("foreign", provider_id_taken_for_evidence, COPIED_MANIFEST),
    "absence in any account": ("failed", absence_believed_in_any_account, WRONG_SECRET),
    "open gate in an outage": ("third", gate_that_admits_everything, OUTAGE),
    "open gate for masters": ("quorum", gate_that_admits_everything, OUTAGE_OF_MASTERS),
    "open gate for a Ready Node": ("drained", gate_that_admits_everything, LOSS_BEHIND_A_READY_NODE),
    "startup taint restored": ("retainted", answering(False, "nodelink.taints.is_startup_taint"), SLOW_AGENT),
    "startup taint ignored": ("premature", NODE_LACKS_NOTHING, BROKEN_AGENT),
    "DaemonSet ignored": ("premature", answering("", "policy.set_rollout.lacking_daemons"), BROKEN_DAEMON),
    "evicted pods ignored": ("stranded", answering(None, "policy.rollout.stall_of"), UNFIT_TEMPLATE),
    "any size will do": ("shrunk", answering("", "machine.fallbacks.shortfall"), SHORTAGE),
    "return to any option": ("return", return_to_any_option, ON_A_FALLBACK),
    "tags roll": ("needless", tags_that_roll, NEW_TAGS),
    "kept user data rolls": ("needless", differences_that_roll(True), KEPT_USER_DATA),
    "Node's hold ignored": (
        "held",
        answering([], "policy.set_rollout.own_holds", "disruption.gate.own_holds"),
        HELD_NODE,
    ),
    "cordon ignored": ("cordoned", answering(False, "policy.set_rollout.SetRollout.is_cordoned"), CORDON),
    "pause ignored": ("paused", pause_that_is_ignored, PAUSE),
    "retry ignored": ("retry", answering(False, "policy.set_rollout.SetRollout.is_retried"), RETRY),
}
LONG_BUGS = {
    "readiness gate ignored": ("premature", NODE_LACKS_NOTHING, BROKEN_GATE),
    "pod's hold ignored": ("held", answering(None, "policy.pods.pod_hold"), HELD_POD),
    "health check ignores a hold": ("held", answering(None, "disruption.gate.machine_hold"), HELD_AND_SICK),
    "kept image rolls": ("needless", differences_that_roll(True), KEPT_IMAGE),
    "new user data never rolls": ("stuck", differences_that_roll(False), NEW_USER_DATA),
    "new image never rolls": ("stuck", differences_that_roll(False), NEW_IMAGE),
    "tags never copied": ("stuck", answering(None, "policy.template_tags.TemplateTags.machine_patch"), NEW_TAGS),
    "no return": ("stuck", answering(None, "policy.steps.StepChooser._start_returns"), ON_A_FALLBACK),
    "restart ignored": ("stuck", answering("", "policy.set_rollout.SetRollout._why_too_old"), RESTART),
}
CASES = [pytest.param(*row, id=name) for name, row in BUGS.items()]
CASES += [pytest.param(*row, id=name, marks=pytest.mark.long) for name, row in LONG_BUGS.items()]


@pytest.mark.parametrize(("breach", "plant", "schedule"), CASES)
async def test_a_planted_bug_is_caught_and_its_seed_printed(play, monkeypatch, breach, plant, schedule):
    plant(monkeypatch)
    with pytest.raises(AssertionError, match=f"^{breach}: ") as caught:
        await play(schedule)
    assert "seed 0 on aws" in caught.value.__notes__[0]


@pytest.mark.parametrize("schedule", [pytest.param(case.values[2], id=case.id, marks=case.marks) for case in CASES])
async def test_without_the_bug_the_same_schedule_passes(play, schedule):
    await play(schedule)
