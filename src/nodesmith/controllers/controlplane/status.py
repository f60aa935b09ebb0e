"""What a set says of itself. Its conditions are Kubernetes' standard ones: always a reason, and no severity."""

from collections.abc import Iterable, Sequence
from datetime import datetime

from nodesmith.api.conditions import MAX_MESSAGE_LENGTH
from nodesmith.api.controlplane import AVAILABLE, DEGRADED, ERROR, PROGRESSING, QUORUM_GUARDED, ControlPlaneSet
from nodesmith.api.core import Json
from nodesmith.controllers.controlplane.decisions import Create, Degraded, Delete, Seen, Step, refusal, unguarded
from nodesmith.kube.meta import timestamp
from nodesmith.text import shortened
from nodesmith.wording import first_few

AS_EXPECTED = "AsExpected"
CONTINUOUS_ERRORS = 15


def condition(kind: str, holds: bool, reason: str, message: str = "") -> Json:
    return {"type": kind, "status": str(holds), "reason": reason, "message": shortened(message, MAX_MESSAGE_LENGTH)}


def describe(step: Step) -> str:
    if isinstance(step, Create):
        return f"creating a Machine for index {step.index}, as {step.why}"
    return f"deleting {step.name}, as {step.why}" if isinstance(step, Delete) else step.why


def differences(seen: Seen) -> list[str]:
    return [f"{member.name} differs in {first_few(member.changes)}" for member in seen.members if member.changes]


def status_of(subject: ControlPlaneSet, seen: Seen, step: Step, error: str = "", repeats: int = 0) -> Json:
    """Its conditions have no times yet. `error` is what the last pass failed with, `repeats` times in a row."""
    ready = [member for member in seen.members if member.ready]
    updated = sum(not member.changes for member in ready)
    missing = [str(slot.index) for slot in seen.slots if not any(member.ready for member in slot.members)]

    available = condition(AVAILABLE, True, "AllReplicasAvailable")
    if missing:
        available = condition(
            AVAILABLE, False, "UnavailableReplicas", f"no ready Machine at index {first_few(missing)}"
        )

    now = describe(step) if subject.active else "nothing is done while spec.state is Inactive"
    news = "; ".join(filter(None, (now, *(each for each in differences(seen) if each not in now))))
    degraded = condition(DEGRADED, False, AS_EXPECTED)
    if isinstance(step, Degraded):
        degraded = condition(DEGRADED, True, step.reason, step.why)
        progressing = condition(PROGRESSING, False, "OperatorDegraded", "; ".join(differences(seen)))
    elif updated < seen.replicas:
        progressing = condition(PROGRESSING, True, "NeedsUpdateReplicas", news)
    elif len(seen.members) > seen.replicas:
        progressing = condition(PROGRESSING, True, "ExcessReplicas", news)
    else:
        progressing = condition(PROGRESSING, False, "AllReplicasUpdated")

    guarded = condition(QUORUM_GUARDED, True, AS_EXPECTED)
    if names := unguarded(seen):
        guarded = condition(QUORUM_GUARDED, False, "NoEtcdHook", f"no Machine is rolled: {refusal(names)}")

    lasting = repeats >= CONTINUOUS_ERRORS
    failing = condition(ERROR, lasting, "ContinuousErrors" if lasting else AS_EXPECTED, error and f"{error} (retrying)")
    generation = {"observedGeneration": subject.metadata.generation}
    return generation | {
        "replicas": len(seen.members),
        "readyReplicas": len(ready),
        "updatedReplicas": updated,
        "unavailableReplicas": len(missing),
        "conditions": [each | generation for each in (available, degraded, failing, progressing, guarded)],
    }


def operator_conditions(status: Json | None) -> list[Json]:
    """For the ClusterOperator, from the status of the Active set if there is one."""
    mirrored = [condition(kind, kind == AVAILABLE, AS_EXPECTED) for kind in (AVAILABLE, DEGRADED, PROGRESSING)]
    if status is not None:
        by_type = {each["type"]: each for each in status["conditions"]}
        mirrored = [{key: by_type[each["type"]][key] for key in each} for each in mirrored]
    return [*mirrored, condition("Upgradeable", mirrored[0]["status"] == "True", AS_EXPECTED, mirrored[0]["message"])]


def stamped(stored: Sequence[Json], wanted: Iterable[Json], now: datetime) -> list[Json]:
    """`stored` with `wanted` set. A condition's time moves with its status alone."""
    by_type = {each["type"]: each for each in stored}
    for each in wanted:
        old = by_type.get(each["type"], {})
        since = old["lastTransitionTime"] if old.get("status") == each["status"] else timestamp(now)
        by_type[each["type"]] = each | {"lastTransitionTime": since}
    return list(by_type.values())
