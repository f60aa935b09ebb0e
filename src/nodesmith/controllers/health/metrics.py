"""The metrics of MachineHealthChecks."""

from nodesmith.api import conditions
from nodesmith.api.healthcheck import REMEDIATION_ALLOWED, HealthCheck
from nodesmith.controllers.state.object_metrics import NAMED, ObjectCounter, offer_each
from nodesmith.kube.store import Store
from nodesmith.metrics import Sampled

COVERED = Sampled("mapi_machinehealthcheck_nodes_covered", "Machines that the check selects.", NAMED)
SHORT_CIRCUIT = Sampled("mapi_machinehealthcheck_short_circuit", "1 while the check may remediate nothing.", NAMED)
REMEDIATED = Sampled(
    "mapi_machinehealthcheck_remediation_success_total", "Machines that the check deleted.", NAMED, "counter"
)


def export_checks(checks: Store[HealthCheck]) -> ObjectCounter[HealthCheck]:
    """Export the checks' metrics, and return the counter of remediations."""
    offer_each(COVERED, checks, lambda check: check.status.expected_machines or 0)
    offer_each(SHORT_CIRCUIT, checks, _is_short_circuited)
    offer_each(REMEDIATED, checks, lambda _: 0)  # or `increase` would miss the first
    return ObjectCounter(REMEDIATED, checks)


def _is_short_circuited(check: HealthCheck) -> bool:
    allowed = conditions.find(check.status.conditions, REMEDIATION_ALLOWED)
    return allowed is not None and allowed.status == "False"
