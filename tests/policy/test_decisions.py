from datetime import datetime, timedelta

import pytest

from nodesmith.api.autoscaling import MAX_SIZE
from nodesmith.api.policy import Window
from nodesmith.controllers.disruption.gate import Asker, FleetState, admit
from nodesmith.controllers.policy import failures
from nodesmith.controllers.policy.windows import next_opening
from tests.policy.pool import BROKEN, Pool, with_metadata


def adopted(sizes=(3,), **settings):
    pool = Pool(sizes, **settings)
    pool.decide()
    return pool


def test_adopted_drift_stays_even_through_a_revert_until_it_is_asked_for():
    pool = Pool([3])
    pool.edit("set0", "b")
    assert (pool.settle(), pool.types()) == ("DriftKept", ["a"] * 3)
    pool.edit("set0", "B")
    assert pool.settle() == "DriftKept"
    pool.edit("set0", "c")
    pool.turn(), pool.turn()
    assert pool.types() == ["a", "a", "c"]
    pool.edit("set0", "b")
    assert (pool.settle(), pool.types()) == ("DriftKept", ["a", "a", "b"])
    pool.configure(existing_drift="Replace")
    assert (pool.settle(), pool.types()) == ("Complete", ["b"] * 3)


def test_a_taint_rolls_and_a_hook_does_not():
    pool = adopted()
    pool.edit("set0", "a", lifecycleHooks={"preDrain": [{"name": "n", "owner": "o"}]})
    assert pool.decide().steps == []
    pool.edit("set0", "a", taints=[{"key": "k", "effect": "NoSchedule"}])
    assert [step.why for step in pool.decide().steps] == ["it differs from the template in taints"]


def test_a_halt_outlasts_its_machine_and_a_restart_and_ends_with_a_revert():
    pool = adopted((2, 2), maxSurge=1)
    pool.edit("set0", BROKEN), pool.edit("set1", "b")
    pool.turn()
    assert pool.settle(seconds=800) == "Halted"
    pool.delete(pool.members()[-1].name)
    pool.decide(), pool.restart()
    assert (pool.settle(), pool.types()) == ("Halted", ["a"] * 4)
    pool.edit("set0", "a")
    assert (pool.settle(), pool.types()) == ("Complete", ["a", "a", "b", "b"])


def test_a_successor_that_a_restart_withdraws_before_it_has_a_node_halts_nothing():
    pool = adopted()
    pool.edit("set0", "b")
    pool.turn()
    pool.now += timedelta(seconds=5)
    pool.configure(restarted_at=pool.now)
    (withdrawal,) = pool.decide().steps
    pool.take(withdrawal)
    assert (pool.settle(), pool.types()) == ("Complete", ["b"] * 3)


def test_a_successor_that_a_health_check_deletes_halts_the_rollout():
    pool = adopted()
    pool.edit("set0", BROKEN)
    pool.turn()
    pool.delete(pool.members()[-1].name)
    assert (pool.settle(), pool.types()) == ("Halted", ["a"] * 3)
    pool.configure(paused=False)
    assert len(pool.decide().steps) == 1


@pytest.mark.parametrize(("paused", "reason"), [(False, "Halted"), (True, "Paused")])
def test_a_stuck_successor_goes_before_the_autoscaler_would_lower_the_replicas_for_it(paused, reason):
    pool = adopted()
    pool.sets["set0"] = with_metadata(pool.sets["set0"], annotations={MAX_SIZE: "9"})
    pool.edit("set0", BROKEN)
    pool.turn()
    pool.configure(paused=paused)
    assert (pool.settle(seconds=730), pool.types()) == (reason, ["a"] * 3)


def test_a_halt_tells_of_the_replica_that_the_autoscaler_took_with_a_successor():
    pool = adopted(readyTimeout="1h")
    pool.sets["set0"] = with_metadata(pool.sets["set0"], annotations={MAX_SIZE: "9"})
    pool.edit("set0", BROKEN)
    pool.turn()
    pool.scale_in_as_the_autoscaler(pool.members()[-1])
    assert (pool.settle(), pool.types()) == ("Halted", ["a"] * 2)
    assert "took a replica from MachineSet set0" in pool.decide().condition.message


@pytest.mark.parametrize(("surge", "missing"), [(1, 0), (0, 2), (2, 1)])
def test_the_bounds_hold_however_late_a_set_makes_up_its_number(surge, missing):
    pool = adopted((6,), maxSurge=surge, maxUnavailable=missing)
    del pool.machines["set0-0"]
    pool.edit("set0", "b")
    for _ in range(12):
        for step in pool.decide().steps:
            pool.take(step)
        assert len(pool.machines) <= 5 + surge  # which leaves room for the one that the set owes
        assert pool.available() >= min(5, 6 - missing)
        pool.machines = {machine.name: machine for machine in pool.members()}
        pool.boot_all()
    assert (pool.settle(), pool.types()) == ("Complete", ["b"] * 6)


def test_a_failed_machine_is_kept_while_its_node_works():
    pool = adopted()
    pool.set_ready("set0-0", False)
    for name in list(pool.machines):
        pool.fail(name)
    asked = failures.requests(Asker("MachinePolicy", "pool"), pool.members(), pool.node_of)
    holds = [admit(request, FleetState(node=pool.node_of(request.machine)), pool.now) for request in asked]
    assert [request.machine.name for request, hold in zip(asked, holds, strict=True) if not hold] == ["set0-0"]
    shown = failures.condition([hold for hold in holds if hold])
    assert (shown.reason, "set0-1" in shown.message) == ("NodeReady", True)


def test_a_pause_leaves_the_surge_and_a_deleted_policy_takes_it_back():
    pool = adopted()
    pool.edit("set0", BROKEN)
    pool.turn()
    pool.configure(paused=True)
    assert (pool.settle(), len(pool.machines)) == ("Paused", 4)
    pool.scale("set0", rolled=False)
    assert pool.types() == ["a"] * 3


def test_age_replaces_within_a_window():
    pool = adopted(maxAge="24h", windows=[{"start": "02:00", "end": "04:00"}])
    first = set(pool.machines)
    assert pool.decide().recheck == 24 * 3600
    pool.now += timedelta(hours=25)
    assert pool.settle() == "OutsideWindow"
    pool.now += timedelta(hours=1)
    assert pool.settle() == "Complete"
    assert not first & set(pool.machines)


NIGHT = Window("22:00", "04:00", ("Sat",))
# In Berlin the clocks go forward on 31 March 2030 and back on 27 October, both at 01:00 UTC on a Sunday.
WINDOWS = {
    "before it opens": (NIGHT, "2030-01-05T20:59Z", "2030-01-05T22:00"),
    "past midnight": (NIGHT, "2030-01-06T02:59Z", None),
    "as it closes": (NIGHT, "2030-01-06T03:00Z", "2030-01-12T22:00"),
    "a short night": (NIGHT, "2030-03-31T02:00Z", "2030-04-06T22:00"),
    "a long night": (NIGHT, "2030-10-27T02:59Z", None),
    "a start that is skipped": (Window("02:30", "05:00"), "2030-03-31T01:00Z", None),
    "an hour that comes twice": (Window("02:00", "03:00"), "2030-10-27T01:30Z", None),
    "a whole day": (Window("00:00", "00:00", ("Sun",)), "2030-01-06T22:59Z", None),
}


@pytest.mark.parametrize(("window", "now", "opening"), WINDOWS.values(), ids=list(WINDOWS))
def test_windows_follow_the_wall_clock(window, now, opening):
    found = next_opening([window], "Europe/Berlin", datetime.fromisoformat(now))
    assert found == (opening and datetime.fromisoformat(opening))
