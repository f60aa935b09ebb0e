"""What is stored about a deletion that nodesmith made."""

from enum import StrEnum

# The condition on a deleted Machine. Its reason is the cause, and its message says who asked and why.
DISRUPTED = "Disrupted"
# On the remaining masters: the names of those that were deleted with no operator to take their member out of etcd.
STALE_MEMBERS_ANNOTATION = "nodesmith.dev/stale-etcd-members"


class Cause(StrEnum):
    """Why nodesmith deletes a Machine. The gate's guards depend on it."""

    SCALE_DOWN = "ScaleDown"
    SPOT = "SpotNotice"  # the cloud is taking the instance
    FAILED = "Failed"  # it had a Node, and lost its instance
    NEVER_JOINED = "NeverJoined"  # it never had a Ready Node, and its replacement may fare no better
    UNHEALTHY = "Unhealthy"  # its Node looks sick from here, and may be working all the same
    ROLLOUT = "Rollout"
    TRIAL_EXPIRED = "TrialExpired"  # `nodesmith doctor --launch` left it behind
