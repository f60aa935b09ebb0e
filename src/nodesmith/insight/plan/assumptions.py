"""Says what a rehearsed rollout took for granted, and what it kept."""

from collections.abc import Iterator, Sequence

from nodesmith.api.conditions import find
from nodesmith.api.policy import REPLACES_ANNOTATION, RETURN_ANNOTATION, UP_TO_DATE
from nodesmith.api.reasons import RolloutReason
from nodesmith.api.retag import RETAG_ANNOTATION
from nodesmith.controllers.state.cluster import ClusterState
from nodesmith.insight.plan.journal import Action, Change
from nodesmith.wording import counted


def assumptions(cluster: ClusterState, changes: Sequence[Change]) -> Iterator[str]:
    """Yield a note for each assumption that bears on this plan."""
    made = [change.subject.metadata.annotations for change in changes if change.action is Action.CREATE]
    if any(REPLACES_ANNOTATION in annotations for annotations in made):
        yield (
            "a plan cannot foresee a stock-out, a Node or a DaemonSet that does not become Ready, or evicted pods "
            "that fit nowhere. A rollout stops for each of these"
        )
    if any(RETURN_ANNOTATION in annotations for annotations in made):
        yield "each return from a fallback is taken to find capacity. One that does not keeps the old Machine"
    updated = (change.subject for change in changes if change.action is Action.UPDATE)
    if any(RETAG_ANNOTATION in subject.metadata.annotations for subject in updated):
        yield "tags are taken to change in place. If the cloud's role may not do that, those Machines are replaced"
    for policy in cluster.policies:
        condition = find(policy.status.conditions, UP_TO_DATE)
        if policy.status.kept and not (condition and condition.reason == RolloutReason.DRIFT_KEPT):
            kept = counted(policy.status.kept, "Machine")
            yield f"MachinePolicy {policy.name} also keeps {kept} whose template, user data or image has drifted"
