"""What rolls besides a template: new inputs, a restart, a retry, and capacity that is back."""

from datetime import timedelta

import pytest

from tests.policy.pool import BROKEN, Pool

HOUR = timedelta(hours=1)


def adopted(size=3, **settings):
    pool = Pool([size], **settings)
    pool.decide()
    return pool


@pytest.mark.parametrize(("key", "setting"), [("user data", "user_data_changes"), ("image", "image_changes")])
def test_a_new_input_is_kept_drift_until_the_policy_asks(key, setting):
    pool = adopted()
    first = set(pool.machines)
    pool.inputs[key] = "second"
    assert (pool.settle(), set(pool.machines)) == ("DriftKept", first)
    decision = pool.decide()
    assert (decision.counts.outdated, decision.counts.kept, key in decision.condition.message) == (3, 3, True)
    pool.configure(**{setting: "Replace"})
    assert (pool.settle(), first & set(pool.machines), pool.decide().counts.outdated) == ("Complete", set(), 0)


def test_broken_user_data_halts_until_it_changes_though_the_failed_machine_is_gone():
    pool = adopted(userDataChanges="Replace")
    first = set(pool.machines)
    pool.inputs["user data"] = BROKEN
    pool.turn()
    pool.delete("set0-3")
    assert (pool.settle(), set(pool.machines)) == ("Halted", first)
    pool.inputs["user data"] = "mended"
    assert (pool.settle(), first & set(pool.machines)) == ("Complete", set())


def test_a_restart_replaces_each_machine_once_and_is_not_complete_before_its_time():
    pool = adopted()
    pool.configure(restarted_at=pool.now + HOUR)
    assert pool.settle() == "OutsideWindow"
    pool.now += HOUR
    assert (pool.settle(), sorted(pool.machines)) == ("Complete", ["set0-3", "set0-4", "set0-5"])


@pytest.mark.parametrize("has_successor", [True, False])
def test_a_rollout_lasts_until_the_replacement_starts_though_somebody_else_deletes_the_last_old_machine(has_successor):
    pool = adopted(1, imageChanges="Replace")
    pool.inputs["image"] = "second"
    [surge] = pool.decide().steps
    if has_successor:
        pool.take(surge)
    del pool.machines["set0-0"]
    assert pool.decide().condition.reason == "Rolling"
    pool.scale("set0")
    assert pool.decide().condition.reason == "Rolling"
    assert pool.settle() == "Complete"


def test_a_slow_read_halts_nothing_for_a_machine_that_was_late_before_it():
    pool = adopted(1, imageChanges="Replace")
    pool.edit("set0", replicas=2)
    pool.scale("set0")
    pool.now += HOUR
    assert pool.decide().condition.reason == "Complete"
    pool.unread.add("set0")
    assert pool.decide().condition.reason == "Rolling"


def test_a_slow_read_begins_no_rollout_that_a_scale_up_would_prolong():
    pool = adopted(1, imageChanges="Replace")
    pool.edit("set0", replicas=2)
    pool.scale("set0")
    pool.unread.add("set0")
    assert pool.decide().condition.reason == "Rolling"
    pool.unread.clear()
    assert pool.decide().condition.reason == "Complete"


@pytest.mark.parametrize("budget", [{}, {"maxSurge": 0, "maxUnavailable": 1}], ids=["surging", "retiring"])
def test_a_retry_replaces_the_failed_machine_once(budget):
    pool = adopted(**budget)
    pool.edit("set0", BROKEN)
    assert pool.settle(seconds=800) == "Halted"
    pool.configure(retried_at=pool.now)
    assert [pool.turn().condition.reason for _ in range(3)] == ["Rolling"] * 3
    assert pool.settle(seconds=800) == "Halted"
    assert [name for name in pool.machines if name not in pool.nodes] == ["set0-4"]


def test_a_wait_for_capacity_halts_nothing_however_long():
    pool = adopted()
    pool.stock_out, pool.has_fallback = True, False
    pool.edit("set0", "b")
    assert (pool.settle(seconds=8000), pool.types()) == ("AwaitingCapacity", ["a", "a", "a", "b"])
    pool.set_status("set0-3", conditions=())  # it is being launched at last
    pool.now += timedelta(minutes=11)
    assert pool.decide().condition.reason == "Rolling"
    pool.now += timedelta(minutes=1)
    assert pool.decide().condition.reason == "Halted"


def on_fallback(**settings):
    pool = adopted(0, **settings)
    pool.stock_out, pool.return_after = True, HOUR
    pool.edit("set0", replicas=3)
    pool.settle()
    return pool


def test_machines_return_from_a_fallback_when_they_are_old_enough_and_new_one_first():
    pool = on_fallback(maxSurge=2, maxUnavailable=1)
    pool.stock_out = False
    assert (pool.settle(), pool.decide().returns.reason, pool.decide().counts.on_fallback) == ("Complete", "Waiting", 3)
    pool.now += HOUR
    for _ in range(8):
        assert pool.turn().condition.reason == "Complete"
        assert 3 <= pool.available() <= len(pool.machines) <= 5
    assert (pool.on_fallback(), pool.decide().returns.status) == ([], "True")


def test_failed_returns_cost_no_machine_and_grow_rarer():
    pool = on_fallback(maxSurge=2)
    first, tries = set(pool.machines), []
    pool.now += HOUR
    for minute in range(80):
        decision = pool.turn(60)
        tries += [minute for step in decision.steps if step.action.name == "SURGE"]
        assert (decision.condition.reason, first <= set(pool.machines)) == ("Complete", True)
        pool.restart()
    assert tries == [0, 0, 6, 17, 38, 79]
    pool.settle()
    assert (pool.decide().returns.reason, "sold out" in pool.decide().returns.message) == ("BackingOff", True)


def test_a_return_that_something_else_ends_backs_off_too():
    pool = on_fallback()
    pool.now += HOUR
    pool.turn()
    pool.delete("set0-3")
    assert [pool.turn(100).steps for _ in range(2)] == [[], []]
    assert len(pool.turn(100).steps) == 1


def test_a_hold_keeps_a_return_away():
    pool = on_fallback()
    pool.stock_out = False
    pool.annotate("set0-1", "nodesmith.dev/do-not-disrupt")
    pool.now += HOUR
    pool.settle()
    assert pool.on_fallback() == ["set0-1"]


def test_a_cordon_calls_a_return_off():
    pool = on_fallback()
    pool.stock_out = False
    pool.now += HOUR
    pool.turn()
    pool.cordon("set0-0")
    pool.settle(seconds=600)
    assert "set0-0" in pool.on_fallback()


def test_no_return_begins_that_could_not_end_and_a_cordoned_machine_stops_no_other():
    pool = on_fallback()
    pool.stock_out = False
    pool.now += HOUR
    pool.set_ready("set0-0", False)
    pool.settle()
    assert (len(pool.machines), pool.decide().returns.reason) == (3, "Waiting")
    pool.set_ready("set0-0", unschedulable=True)
    pool.settle()
    assert (len(pool.machines), pool.on_fallback()) == (3, ["set0-0"])


def test_a_retry_that_is_dated_ahead_buys_nothing_until_then():
    pool = adopted()
    pool.configure(retried_at=pool.now + HOUR)
    pool.edit("set0", BROKEN)
    pool.turn()
    pool.fail("set0-3")
    assert (pool.turn().steps, pool.decide().condition.reason) == ([], "Halted")
    assert [step.machine.name for step in pool.turn(3600).steps] == ["set0-3"]


@pytest.mark.parametrize(("setting", "reason", "rolled"), [("Replace", "Rolling", 3), ("Keep", "Complete", 6)])
def test_an_input_that_is_never_read_holds_up_only_a_set_that_rolls_for_it(setting, reason, rolled):
    pool = Pool([3, 3], imageChanges=setting)
    pool.decide()
    pool.unread = {"set0"}
    pool.edit("set0", "b"), pool.edit("set1", "b")
    assert (pool.settle(), pool.types().count("b")) == (reason, rolled)
    assert ("has yet to be read: set0" in pool.decide().condition.message) == (setting == "Replace")


def test_an_unread_input_neither_lifts_a_halt_nor_calls_a_replacement_off():
    pool = adopted(userDataChanges="Replace")
    pool.inputs["user data"] = BROKEN
    assert pool.settle(seconds=800) == "Halted"
    pool.unread = {"set0"}
    assert (pool.settle(), len(pool.machines)) == ("Halted", 4)
