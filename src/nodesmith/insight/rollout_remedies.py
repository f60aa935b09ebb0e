"""What to do about a rollout or a return from a fallback that waits. Nothing here does I/O."""

from collections.abc import Sequence

from nodesmith.api.policy import FALLBACKS_RETURNED, POLICIES, UP_TO_DATE
from nodesmith.api.reasons import ReturnReason, RolloutReason
from nodesmith.insight.blocker import Blocker, advised, ref
from nodesmith.insight.commands import Command, edit, look
from nodesmith.insight.holds import HoldRow
from nodesmith.terminal import Target
from nodesmith.wording import NAMED

PASSING = (RolloutReason.ROLLING, RolloutReason.OUTSIDE_WINDOW)
RETURN_ADVICE: dict[str, str] = {
    ReturnReason.WAITING: "The return starts by itself. To have it sooner, remove any hold, or shorten returnAfter:",
    ReturnReason.BACKING_OFF: (
        "The Machines on the fallback keep working, and nodesmith tries again. To stop the tries, remove returnAfter:"
    ),
}


def for_policy(target: Target, blocker: Blocker) -> Blocker | None:
    """Advise on a policy's `UpToDate` or `FallbacksReturned`. Return None if the reason is not one of their own."""
    if blocker.condition == UP_TO_DATE:
        return _for_rollout(target, blocker)
    if blocker.condition != FALLBACKS_RETURNED:
        return None
    if blocker.reason == ReturnReason.RETURNING:
        watch = Command(target.command("nodesmith", "status", "--watch"))
        return advised(blocker, "The old Machine goes once the new one is available. Follow it:", watch)
    if advice := RETURN_ADVICE.get(blocker.reason):
        return advised(blocker, advice, edit(target, ref(POLICIES, blocker.name)))
    return None


def for_held(blocker: Blocker, holds: Sequence[HoldRow]) -> Blocker:
    """Advise on whatever waits for these holds, with the commands that remove the first few."""
    if not holds:
        return blocker
    advice = "Wait for the holds to end, or ask who set them and remove them. What is then replaced stays replaced:"
    return advised(blocker, advice, *(row.release for row in holds[:NAMED]))


def retry(target: Target, policy: str) -> Command:
    return Command(_rollout(target, "retry", policy), caution="the new Machines that halt the rollout are deleted")


def follow(target: Target, policy: str) -> Command:
    return Command(_rollout(target, "status", policy))


def _for_rollout(target: Target, blocker: Blocker) -> Blocker | None:
    name = blocker.name
    match blocker.reason:
        case RolloutReason.PAUSED:
            resume = Command(_rollout(target, "resume", name), undo=_rollout(target, "pause", name))
            return advised(blocker, "Resume it. What it then replaces stays replaced:", resume)
        case RolloutReason.HALTED:
            advice = "Revert or correct the change, and it goes on. If the cause lay elsewhere, mend that and retry:"
            return advised(blocker, advice, retry(target, name), follow(target, name))
        case RolloutReason.HELD:
            return advised(blocker, "It goes on once the holds end or are removed. Follow it:", follow(target, name))
        case RolloutReason.PODS_UNSCHEDULABLE:
            advice = (
                "It goes on once those pods are scheduled. Make room for them, or revert a template whose Nodes they "
                "cannot use. See what the scheduler says:"
            )
            events = look(target, "get", "events", "-A", "--field-selector=reason=FailedScheduling", namespace="")
            return advised(blocker, advice, events, follow(target, name))
        case RolloutReason.AWAITING_CAPACITY:
            advice = (
                "It goes on once the cloud has capacity. Raise the quota or wait. Or give the policy a fallback type "
                "with no less CPU, memory and GPUs:"
            )
            return advised(blocker, advice, edit(target, ref(POLICIES, name)), follow(target, name))
        case RolloutReason.INPUT_UNKNOWN:
            advice = "Mend what the message names. To do without, set imageChanges or userDataChanges to Keep:"
            return advised(blocker, advice, edit(target, ref(POLICIES, name)), follow(target, name))
        case RolloutReason.DRIFT_KEPT:
            advice = "To replace these Machines, change the setting that the message names. Or replace all, once:"
            restart = Command(_rollout(target, "restart", name), caution="every Machine of the pool is replaced")
            return advised(blocker, advice, edit(target, ref(POLICIES, name)), restart)
    return advised(blocker, "Follow it:", follow(target, name)) if blocker.reason in PASSING else None


def _rollout(target: Target, verb: str, policy: str) -> str:
    return target.command("nodesmith", "rollout", verb, policy)
