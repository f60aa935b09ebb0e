"""The launch protocol, without a cluster or a cloud."""

import ast
import random
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

import nodesmith
from nodesmith.api.record import Existence, Record, Shortage, Substitute
from nodesmith.cloud.errors import InvalidConfiguration, NoAddress, NoCapacity, NoHost, Throttled, Transient
from nodesmith.cloud.provider import Stage
from nodesmith.controllers.machine import transitions
from nodesmith.controllers.machine.transitions import (
    Action,
    Disowned,
    Fact,
    Located,
    Planned,
    Read,
    Refused,
    Resumed,
    transition,
)
from tests.support.objects import NOW

PLAN, HERE, OTHER_TYPE = {"zone": "a"}, {"region": "r"}, Substitute("large")
NEW = Record(Existence.UNLAUNCHED)
IN_DOUBT = Record(Existence.IN_DOUBT, plan=PLAN)
UNDER_WAY = replace(IN_DOUBT, progress={"operation": "o"})
SEEN = replace(IN_DOUBT, existence=Existence.SEEN)
GONE = replace(IN_DOUBT, existence=Existence.GONE)
ABANDONED = Record(Existence.UNLAUNCHED, plan=PLAN, attempt=1, shortage=Shortage.REFUSED)
CLEARING = replace(IN_DOUBT, shortage=Shortage.CLEARING)
FOREIGN = Record(Existence.FOREIGN, unproven="a://1")

ACTIONS = {
    "a new machine is planned": (NEW, Read(), Action.PLAN),
    "a refused launch is planned afresh": (IN_DOUBT, Read(), Action.PLAN),
    "a launch in doubt keeps its plan": (IN_DOUBT, Read(doubtful=True), Action.LAUNCH),
    "so does one that the provider has notes on": (UNDER_WAY, Read(), Action.LAUNCH),
    "another controller's launch is waited out": (Record(Existence.IN_DOUBT), Read(doubtful=True), Action.AWAIT_READS),
    "a half-made instance is finished": (IN_DOUBT, Read(stage=Stage.LAUNCHING), Action.LAUNCH),
    "another controller's half-made instance needs a plan": (NEW, Read(stage=Stage.LAUNCHING), Action.PLAN),
    "one absence proves nothing": (NEW, Read(provisioned=True), Action.CONFIRM_LOSS),
    "the record alone shows that there was an instance": (SEEN, Read(), Action.CONFIRM_LOSS),
    "a recorded place is checked before a new plan": (replace(IN_DOUBT, location=HERE), Read(), Action.LOCATE),
    "a spec that has stayed is planned": (replace(IN_DOUBT, location=HERE), Located(HERE), Action.PLAN),
    "a spec that has moved leaves nothing behind": (replace(IN_DOUBT, location=HERE), Located({}), Action.VACATE),
    "a copy is left alone": (FOREIGN, Resumed(provisioned=True), Action.LEAVE_ALONE),
    "clearing goes on after a restart": (CLEARING, Resumed(provisioned=False), Action.CLEAR),
    "a published instance is never cleared": (CLEARING, Resumed(provisioned=True), Action.READ),
}


@pytest.mark.parametrize(("record", "observation", "action"), ACTIONS.values(), ids=list(ACTIONS))
def test_what_leaves_the_record_as_it_is(record, observation, action):
    assert transition(record, observation) == (record, action)


def planned(plan=PLAN, option=None):
    return Planned(provider="", location={}, plan=plan, option=option)


def refused(cause, *, ends_attempt=False, **facts):
    return Refused(error=cause("no", ends_attempt=ends_attempt), **{"launching": True} | facts)


CHANGES = {
    "an unrecorded instance is adopted": (NEW, Read(stage=Stage.STARTED), Record(Existence.SEEN), Action.PUBLISH),
    "an instance that appears after all ends the shortage": (
        replace(UNDER_WAY, shortage=Shortage.REFUSED),
        Read(stage=Stage.STARTING),
        SEEN,
        Action.PUBLISH,
    ),
    "a lasting absence fails": (SEEN, Read(provisioned=True, long_missing=True), GONE, Action.FAIL),
    "the cloud's word that it ended fails at once": (SEEN, Read(stage=Stage.GONE, provisioned=True), GONE, Action.FAIL),
    "a late refusal falls back": (
        replace(SEEN, seen_at=NOW),
        Read(stage=Stage.GONE, provisioned=True, can_fall_back=True),
        ABANDONED,
        Action.RETRACT,
    ),
    "another controller's instance never falls back": (
        Record(Existence.SEEN),
        Read(stage=Stage.GONE, can_fall_back=True),
        Record(Existence.GONE),
        Action.FAIL,
    ),
    "what an abandoned attempt left is cleared": (
        ABANDONED,
        Read(stage=Stage.LAUNCHING),
        replace(ABANDONED, shortage=Shortage.CLEARING),
        Action.CLEAR,
    ),
    "the first plan keeps the token": (NEW, planned(), IN_DOUBT, Action.LAUNCH),
    "the same plan keeps the token": (ABANDONED, planned(), replace(IN_DOUBT, attempt=1), Action.LAUNCH),
    "another plan takes a new token": (IN_DOUBT, planned({}), replace(IN_DOUBT, plan={}, attempt=1), Action.LAUNCH),
    "another option takes a new token": (
        IN_DOUBT,
        planned(option=OTHER_TYPE),
        replace(IN_DOUBT, fallback=OTHER_TYPE, attempt=1),
        Action.LAUNCH,
    ),
    "a lost reply keeps the token": (IN_DOUBT, refused(Transient), IN_DOUBT, Action.RETRY),
    "the provider may end the attempt": (
        UNDER_WAY,
        refused(Transient, ends_attempt=True),
        replace(IN_DOUBT, attempt=1),
        Action.RETRY,
    ),
    "a bad spec fails": (IN_DOUBT, refused(InvalidConfiguration), replace(NEW, plan=PLAN), Action.FAIL),
    "no spec fails a launch in doubt": (IN_DOUBT, refused(InvalidConfiguration, doubtful=True), IN_DOUBT, Action.RETRY),
    "no spec fails an instance": (IN_DOUBT, refused(InvalidConfiguration, shown=True), IN_DOUBT, Action.RETRY),
    "an instance that never started is remembered": (
        IN_DOUBT,
        refused(NoHost, ends_attempt=True, shown=True),
        replace(SEEN, attempt=1),
        Action.FAIL,
    ),
    "a shortage without a policy is retried": (IN_DOUBT, refused(NoCapacity), IN_DOUBT, Action.RETRY),
    "a shortage falls back": (IN_DOUBT, refused(NoCapacity, has_options=True), ABANDONED, Action.FALL_BACK),
    "a shortage in doubt keeps the token": (
        IN_DOUBT,
        refused(NoCapacity, has_options=True, doubtful=True),
        replace(IN_DOUBT, shortage=Shortage.REFUSED),
        Action.RETRY_OPTION,
    ),
    "a shortage that left an instance keeps the token": (
        IN_DOUBT,
        refused(NoHost, has_options=True, ends_attempt=True, shown=True),
        CLEARING,
        Action.CLEAR,
    ),
    "a full subnet never falls back": (IN_DOUBT, refused(NoAddress, has_options=True), IN_DOUBT, Action.RETRY),
    "only a launch falls back": (NEW, refused(NoCapacity, has_options=True, launching=False), NEW, Action.RETRY),
    "a substitute's fault never fails the Machine": (
        replace(IN_DOUBT, fallback=OTHER_TYPE),
        refused(InvalidConfiguration),
        replace(ABANDONED, fallback=OTHER_TYPE),
        Action.FALL_BACK,
    ),
    "acceptance ends the shortage": (
        replace(IN_DOUBT, shortage=Shortage.REFUSED),
        Fact.ACCEPTED,
        IN_DOUBT,
        Action.READ,
    ),
    "a spent token keeps the plan": (UNDER_WAY, Fact.TOKEN_SPENT, replace(IN_DOUBT, attempt=1), Action.READ),
    "a cleared attempt falls back": (CLEARING, Fact.CLEARED, ABANDONED, Action.FALL_BACK),
    "a vacated place is forgotten": (
        replace(IN_DOUBT, location=HERE),
        Fact.VACATED,
        replace(NEW, attempt=1),
        Action.READ,
    ),
    "an unproven instance is left alone": (SEEN, Disowned("a://1"), FOREIGN, Action.LEAVE_ALONE),
    "evidence that comes late counts": (FOREIGN, Fact.RECLAIMED, Record(Existence.SEEN), Action.READ),
    "a deletion notes the instance": (IN_DOUBT, Fact.SEEN_IN_DELETION, SEEN, Action.TERMINATE),
    "a deletion notes its end": (SEEN, Fact.ENDED_IN_DELETION, GONE, Action.TERMINATE),
}


@pytest.mark.parametrize(("before", "observation", "after", "action"), CHANGES.values(), ids=list(CHANGES))
def test_what_changes_the_record(before, observation, after, action):
    assert transition(before, observation) == (after, action)


RECORDS = st.sampled_from([NEW, IN_DOUBT, UNDER_WAY, SEEN, GONE, ABANDONED, CLEARING])


@given(RECORDS, st.none() | st.sampled_from(Stage), st.booleans(), st.booleans())
def test_a_provisioned_machine_is_never_launched(record, stage, doubtful, long_missing):
    _, action = transition(record, Read(stage=stage, provisioned=True, doubtful=doubtful, long_missing=long_missing))
    assert action not in (Action.LOCATE, Action.PLAN, Action.LAUNCH)


READ_LAG = 30


@dataclass
class Made:
    visible_at: float
    stage: Stage = Stage.LAUNCHING


class History:
    """One Machine in a cloud that keeps a provider's promises, and otherwise does as it pleases."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.now, self.sent_at = 0, -READ_LAG
        self.record = NEW
        self.made = {}  # by attempt, which stands for the token

    def live(self):
        return [made for made in self.made.values() if made.stage is not Stage.GONE]

    def observe(self, observation):
        token = self.record.attempt
        self.record, action = transition(self.record, observation)
        if self.record.attempt != token:
            assert not self.live(), f"the token changed after {observation}"
            self.sent_at = -READ_LAG
        return action

    def reconcile(self):
        self.now += self.random.choice([1, 5, 20, 40])
        for made in self.live():
            if made.stage is not Stage.STARTED:
                made.stage = self.random.choice([made.stage, made.stage, Stage.STARTING, Stage.GONE, Stage.GONE])
        made = self.made.get(self.record.attempt)
        stage = made.stage if made and made.visible_at <= self.now else None
        doubtful = self.now < self.sent_at + READ_LAG
        if self.observe(Resumed(provisioned=False)) is Action.CLEAR:
            del self.made[self.record.attempt]
            return self.observe(Fact.CLEARED)
        action = self.observe(Read(stage=stage, doubtful=doubtful, can_fall_back=True))
        if action is Action.LOCATE:
            action = self.observe(Located(self.random.choice([HERE, HERE, {"region": "s"}])))
        if action is Action.VACATE:
            action = self.observe(Fact.VACATED)
        if action is Action.PLAN:
            plan, option = {"zone": self.random.choice("ab")}, self.random.choice([None, OTHER_TYPE])
            action = self.observe(Planned(provider="p", location=HERE, plan=plan, option=option))
        return self.launch(stage, doubtful) if action is Action.LAUNCH else action

    def launch(self, stage, doubtful):
        cause = self.random.choice(
            [None, Transient, Transient, NoCapacity, NoCapacity, Throttled, InvalidConfiguration]
        )
        if cause in (None, Transient):
            self.sent_at = self.now
            if cause is None or self.random.random() < 0.5:
                self.made.setdefault(self.record.attempt, Made(self.now + self.random.uniform(0, READ_LAG)))
        if cause is None:
            return self.observe(Fact.ACCEPTED)
        ends_attempt = not self.live() and self.random.random() < 0.3
        shown = stage is not None
        return self.observe(refused(cause, ends_attempt=ends_attempt, shown=shown, doubtful=doubtful, has_options=True))


def test_the_token_changes_only_when_no_instance_can_exist():
    tokens = 0
    for seed in range(300):
        history = History(seed)
        for _ in range(30):
            action = history.reconcile()
            assert len(history.live()) <= 1, f"seed {seed}"
            if action is Action.FAIL:
                assert not history.live(), f"seed {seed}"
                break
        tokens += history.record.attempt
    assert tokens > 1000, "the histories hardly ever change the token"


GUARDED_FIELDS = {"existence", "attempt", "shortage"}


def changes_to_a_record(source):
    """Return the lines that make a Record, or that copy or force anything with one of the guarded fields."""
    lines = []
    for call in ast.walk(ast.parse(source)):
        if not isinstance(call, ast.Call):
            continue
        name = ast.unparse(call.func).rpartition(".")[2]
        keywords = {keyword.arg for keyword in call.keywords}
        literals = {argument.value for argument in call.args if isinstance(argument, ast.Constant)}
        copies = name == "replace" and keywords & GUARDED_FIELDS
        forces = name.endswith(("setattr", "__setattr__")) and literals & GUARDED_FIELDS
        if name == "Record" or copies or forces:
            lines.append(call.lineno)
    return lines


def test_no_other_module_sets_the_fields_that_guard_a_launch():
    modules = Path(nodesmith.__file__).parent.rglob("*.py")
    found = {path: changes_to_a_record(path.read_text()) for path in modules if may_hold_a_record(path)}
    assert {path for path, lines in found.items() if lines} == {Path(transitions.__file__)}


def may_hold_a_record(path):
    source = path.read_text()
    return "nodesmith.api.record" in source or any(f"{field}=" in source for field in GUARDED_FIELDS)
