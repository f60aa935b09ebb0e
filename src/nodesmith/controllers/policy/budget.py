"""Keeps a rollout within `maxSurge` and `maxUnavailable`."""

from collections.abc import Sequence
from dataclasses import dataclass

from nodesmith.api.policy import Rollout
from nodesmith.controllers.policy.set_rollout import SetRollout


@dataclass
class Budget:
    """What is left of `maxSurge` and `maxUnavailable`. The steps of one decision draw on it in turn.

    The first two counts are negative while the pool is past that bound, as after an outage or a change of the policy.
    """

    surge_left: int  # Machines that may still be created above the replicas
    unavailable_left: int  # replicas that may still lose their available Machine
    ready_pairs: int  # pairs in which both Machines are available
    set_aside: int = 0  # unavailable replicas that a person wants left as they are
    sick_left: int = 0  # Machines that serve nothing, and may still be retired

    @classmethod
    def of(cls, rollout: Rollout, pool: Sequence[SetRollout]) -> "Budget":
        max_surge, max_unavailable = bounds(rollout, sum(group.replicas for group in pool))
        return cls(
            surge_left=max_surge - sum(group.surge for group in pool),
            unavailable_left=max_unavailable - sum(group.unavailable for group in pool),
            ready_pairs=sum(group.ready_pairs for group in pool if group.steady),
            set_aside=sum(group.set_aside for group in pool),
        )

    @property
    def is_overdrawn(self) -> bool:
        """Whether more replicas are unavailable than may be, besides those that are set aside."""
        return self.unavailable_left + self.set_aside < 0

    def may_retire(self, *, serving: bool) -> bool:
        """Tell whether one more Machine may go ahead of its replacement."""
        return (self.unavailable_left if serving else self.sick_left) > 0

    def retire(self, *, serving: bool) -> None:
        if serving:
            self.unavailable_left -= 1
        else:
            self.sick_left -= 1

    def take_ready_pair(self) -> bool:
        """Count the deletion of one Machine of a ready pair, if the pool can spare it.

        While too many other replicas are unavailable, the pair's second Machine stands in for one of them. Those that
        are set aside do not count, or one Machine that is kept for examination would stop the whole pool.
        """
        if self.unavailable_left + self.set_aside + self.ready_pairs <= 0:
            return False
        self.ready_pairs -= 1
        return True


def bounds(rollout: Rollout, replicas: int) -> tuple[int, int]:
    """Return `maxSurge` and `maxUnavailable` in Machines.

    As in a Deployment, the first is rounded up and the second down, and one may be unavailable if both come to 0.
    """
    surge = _in_machines(rollout.max_surge, replicas, round_up=True)
    unavailable = _in_machines(rollout.max_unavailable, replicas, round_up=False)
    if surge == unavailable == 0:
        return 0, 1
    return surge, unavailable


def _in_machines(amount: int | str, replicas: int, *, round_up: bool) -> int:
    text = str(amount)
    if not text.endswith("%"):
        return int(text)
    whole, remainder = divmod(replicas * int(text[:-1]), 100)
    return whole + 1 if round_up and remainder else whole
