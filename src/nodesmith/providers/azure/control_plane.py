"""A control plane on Azure. A failure domain is a zone, and may name a subnet."""

from nodesmith.specs.failure_domains import with_field, with_texts, without_fields
from nodesmith.specs.fields import Field
from nodesmith.specs.model import lookup
from nodesmith.specs.rules import ControlPlaneRules, FailureDomains

DOMAIN_PATHS = [("zone",), ("subnet",)]


def _validate(spec: Field, _has_domains: bool) -> None:
    if not lookup(spec.value, "internalLoadBalancer"):
        spec["internalLoadBalancer"].refuse("is required for the control plane", "copy it from a Machine")


CONTROL_PLANE = ControlPlaneRules(
    failure_domains=FailureDomains(
        placed=lambda spec, domain, _context: with_texts(spec, domain, DOMAIN_PATHS),
        domain_of=lambda spec, _context: with_texts({}, spec, DOMAIN_PATHS),
        unplaced=lambda spec: without_fields(spec, DOMAIN_PATHS),
    ),
    comparable=lambda actual, wanted: with_field(actual, ("image",), lookup(wanted, "image")),
    validate=_validate,
)
