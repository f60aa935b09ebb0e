"""Tells the webhook how a set fits the Machines that exist, and which of them it would replace."""

from datetime import datetime

import msgspec

from nodesmith.admission.controlplane import validate_against
from nodesmith.admission.review import Reviewer
from nodesmith.api.controlplane import CONTROL_PLANE_SETS, MASTER_LABELS, ON_DELETE
from nodesmith.api.core import Json
from nodesmith.api.findings import Finding, Severity
from nodesmith.api.machine import MACHINES
from nodesmith.api.selector import Selector
from nodesmith.controllers.controlplane.state import read_state
from nodesmith.controllers.controlplane.status import differences
from nodesmith.kube.client import Client
from nodesmith.kube.errors import ApiError
from nodesmith.specs.fields import Field


async def weigh(client: Client, reviewer: Reviewer, now: datetime, body: Json, old: Json | None) -> list[Finding]:
    """Return the findings about a set that need the cluster's Machines. `old` is None for a new set."""
    root, subject = Field(body, (), []), CONTROL_PLANE_SETS.decode(msgspec.json.encode(body))
    try:
        masters = await client.list(
            MACHINES, subject.namespace, labelSelector=str(Selector(match_labels=MASTER_LABELS))
        )
    except ApiError as error:
        root.report(Severity.WARNING if old else Severity.ERROR, f"cannot read the Machines: {error}", "try again")
        return root.findings
    if old is None:
        plain = msgspec.json.decode(msgspec.json.encode(masters))
        validate_against(root, plain, reviewer.plugins, reviewer.context, Severity.ERROR)
    rolls = subject.active and subject.spec.strategy.type != ON_DELETE
    state = read_state(subject, masters, (), lambda _machine: None, reviewer, now)
    for difference in differences(state.roster):
        root.warn(f"{difference}, and so {'is due to be replaced' if rolls else 'needs an update'}")
    return root.findings
