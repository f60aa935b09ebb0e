"""A control plane on AWS. A failure domain is a zone, a subnet, or both."""

from nodesmith.api.core import Json
from nodesmith.api.crds.controlplane import REFERENCE_FIELDS
from nodesmith.specs.failure_domains import check_union, refuse_empty, with_field, with_texts, without_fields
from nodesmith.specs.fields import Field
from nodesmith.specs.model import lookup
from nodesmith.specs.rules import Context, ControlPlaneRules, FailureDomains

ZONE = ("placement", "availabilityZone")
SUBNET = ("subnet",)
SUBNET_TYPES = {"id": "ID", "filters": "Filters", "arn": "ARN"}  # of a spec that has several, the first counts


def _placed(spec: Json, domain: Json, _context: Context) -> Json:
    spec = with_texts(spec, domain, [ZONE])
    if subnet := domain.get("subnet"):
        spec = with_field(spec, SUBNET, {key: subnet[key] for key in SUBNET_TYPES if key in subnet})
    return spec


def _domain_of(spec: Json, _context: Context) -> Json:
    domain = with_texts({}, spec, [ZONE])
    for key, subnet_type in SUBNET_TYPES.items():
        if reference := lookup(spec, "subnet", key):
            return domain | {"subnet": {"type": subnet_type, key: reference}}
    return domain


def _validate_domains(domains: Field) -> None:
    refuse_empty(domains)
    for domain in domains:
        check_union(domain["subnet"], "type", REFERENCE_FIELDS)


CONTROL_PLANE = ControlPlaneRules(
    failure_domains=FailureDomains(
        placed=_placed,
        domain_of=_domain_of,
        unplaced=lambda spec: without_fields(spec, [ZONE, SUBNET]),
        validate=_validate_domains,
    ),
    comparable=lambda actual, wanted: with_field(actual, ("ami",), lookup(wanted, "ami")),
)
