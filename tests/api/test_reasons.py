import re
from enum import StrEnum

import msgspec
import pytest

from nodesmith.api import reasons
from nodesmith.api.conditions import Condition, unmet
from nodesmith.api.reasons import InstanceEvent

ENUMS = [kind for kind in vars(reasons).values() if isinstance(kind, type) and issubclass(kind, StrEnum) and len(kind)]


@pytest.mark.parametrize("kind", ENUMS)
def test_each_reason_has_one_name_and_is_a_word_that_kubernetes_accepts(kind):
    assert len(kind.__members__) == len(kind)
    assert all(re.fullmatch(r"[A-Z][A-Za-z]+", reason) for reason in kind)


def test_a_condition_equals_its_stored_form():
    written = unmet("UpToDate", reasons.RolloutReason.HALTED, "it failed")
    assert msgspec.json.decode(msgspec.json.encode(written), type=Condition) == written


@pytest.mark.parametrize(("suffix", "words"), [("", "Create Update Delete"), ("d", "Created Updated Deleted")])
def test_an_instances_events_follow_the_providers_tense(suffix, words):
    events = (InstanceEvent.CREATE, InstanceEvent.UPDATE, InstanceEvent.DELETE)
    assert [event.with_suffix(suffix) for event in events] == words.split()
