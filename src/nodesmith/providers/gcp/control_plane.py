"""A control plane on GCP. A failure domain is a zone."""

from nodesmith.api.core import Json
from nodesmith.specs.failure_domains import with_field, with_texts, without_fields
from nodesmith.specs.fields import Field
from nodesmith.specs.model import lookup
from nodesmith.specs.rules import ControlPlaneRules, FailureDomains

DOMAIN_PATHS = [("zone",)]


def _with_wanted_images(actual: Json, wanted: Json) -> Json:
    actual_disks, wanted_disks = lookup(actual, "disks"), lookup(wanted, "disks")
    if not (isinstance(actual_disks, list) and isinstance(wanted_disks, list)):
        return actual
    if len(actual_disks) != len(wanted_disks):
        return actual
    disks = [
        with_field(disk, ("image",), lookup(wanted_disk, "image"))
        for disk, wanted_disk in zip(actual_disks, wanted_disks, strict=True)
    ]
    return with_field(actual, ("disks",), disks)


def _validate(spec: Field, _has_domains: bool) -> None:
    if not lookup(spec.value, "targetPools"):
        spec["targetPools"].warn("is not given, which suits only a private cluster", "copy it from a Machine")


CONTROL_PLANE = ControlPlaneRules(
    failure_domains=FailureDomains(
        placed=lambda spec, domain, _context: with_texts(spec, domain, DOMAIN_PATHS),
        domain_of=lambda spec, _context: with_texts({}, spec, DOMAIN_PATHS),
        unplaced=lambda spec: without_fields(spec, DOMAIN_PATHS),
    ),
    comparable=_with_wanted_images,
    validate=_validate,
)
