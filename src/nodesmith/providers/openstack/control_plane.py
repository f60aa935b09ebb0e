"""A control plane on OpenStack. A failure domain is a zone of Nova's, and the zone and type of the root volume."""

from nodesmith.api.core import Json
from nodesmith.specs.failure_domains import refuse_empty, with_texts, without_fields
from nodesmith.specs.fields import Field
from nodesmith.specs.model import lookup, text_at
from nodesmith.specs.rules import Context, ControlPlaneRules, FailureDomains

ZONE = ("availabilityZone",)
DOMAIN_PATHS = [ZONE, ("rootVolume", "availabilityZone"), ("rootVolume", "volumeType")]
SMALLEST_ETCD_GIB = 10


def _placed(spec: Json, domain: Json, _context: Context) -> Json:
    """Return the spec, placed in a failure domain. A spec without a root volume does not gain one."""
    return with_texts(spec, domain, DOMAIN_PATHS if lookup(spec, "rootVolume") else [ZONE])


def unplaced(spec: Json) -> Json:
    return without_fields(spec, DOMAIN_PATHS)


def _validate_domains(domains: Field) -> None:
    refuse_empty(domains)
    for domain in domains:
        if domain["availabilityZone"] and domain["rootVolume"].given:
            domain["rootVolume"]["availabilityZone"].require()


def _validate(spec: Field, _has_domains: bool) -> None:
    for device in Field(lookup(spec.value, "additionalBlockDevices"), ("additionalBlockDevices",), []):
        size = text_at(device.value, "sizeGiB") or "0"
        if text_at(device.value, "name") == "etcd" and size.isdecimal() and int(size) < SMALLEST_ETCD_GIB:
            spec.at((*device.path, "sizeGiB")).refuse(f"must be at least {SMALLEST_ETCD_GIB} for etcd")


CONTROL_PLANE = ControlPlaneRules(
    failure_domains=FailureDomains(
        placed=_placed,
        domain_of=lambda spec, _context: with_texts({}, spec, DOMAIN_PATHS),
        unplaced=unplaced,
        validate=_validate_domains,
    ),
    comparable=lambda actual, _wanted: actual,  # on OpenStack, a change of image replaces a Machine
    validate=_validate,
    uniform_fields=("serverGroupName",),
)
