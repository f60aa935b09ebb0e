import pytest

from nodesmith.api.policy import Rollout
from nodesmith.controllers.policy.budget import Budget, bounds

BOUNDS = {
    "counts stay as they are": ((2, 1), 10, (2, 1)),
    "surge rounds up, and unavailability down": (("25%", "25%"), 10, (3, 2)),
    "an exact share is not rounded": (("50%", "50%"), 4, (2, 2)),
    "one may be unavailable if both come to nothing": ((0, "10%"), 5, (0, 1)),
}


@pytest.mark.parametrize(("written", "replicas", "expected"), BOUNDS.values(), ids=list(BOUNDS))
def test_bounds(written, replicas, expected):
    assert bounds(Rollout(max_surge=written[0], max_unavailable=written[1]), replicas) == expected


def test_working_and_sick_machines_are_retired_from_separate_counts():
    budget = Budget(surge_left=0, unavailable_left=1, ready_pairs=0, sick_left=1)
    budget.retire(serving=True)
    assert (budget.may_retire(serving=True), budget.may_retire(serving=False)) == (False, True)
    budget.retire(serving=False)
    assert not budget.may_retire(serving=False)


@pytest.mark.parametrize(("unavailable_left", "ended"), [(0, 3), (-1, 2), (-3, 0)])
def test_a_ready_pair_is_kept_for_each_replica_that_is_missing_beyond_the_bound(unavailable_left, ended):
    budget = Budget(surge_left=0, unavailable_left=unavailable_left, ready_pairs=3)
    assert [budget.take_ready_pair() for _ in range(3)].count(True) == ended
    assert not budget.may_retire(serving=True)
