"""Defaults and validates a providerSpec by its cloud's rules, and checks its instance type against the catalogue."""

from dataclasses import dataclass, replace

from nodesmith.admission.template_view import MachineTemplateView
from nodesmith.api.core import Json
from nodesmith.api.findings import Finding, Severity, nearest
from nodesmith.api.machine import MACHINES, Machine
from nodesmith.cloud.errors import UnknownType
from nodesmith.cloud.provider import Provider
from nodesmith.plugin import Plugin
from nodesmith.specs.fields import Field
from nodesmith.specs.model import text_at
from nodesmith.specs.rules import Context, Rules, Subject, warn_of_respelling

NO_VALUE = "a value must be provided"


@dataclass(frozen=True)
class NoSpec(Finding):
    """The providerSpec is missing. Upstream's webhook words this finding in a way of its own."""


def report_no_spec(spec: Field, severity: Severity) -> None:
    spec.findings.append(NoSpec(severity, spec.path, NO_VALUE))


def with_defaults(spec: Field, rules: Rules, context: Context, *, controlled: bool = False) -> Json | None:
    """Return the spec that upstream would store for a new object, or None if it has none or leaves it untouched.

    A `controlled` spec belongs to a set's Machine, and was judged with the set.
    """
    if rules.default is None:
        return None
    if not spec.given:
        report_no_spec(spec, Severity.ERROR)
        return None
    stored = rules.encoding.stored(spec)
    if not controlled:
        rules.check_unset(replace(spec, value=stored), context)
    written_type = rules.type_field and stored.get(rules.type_field)
    rules.default(stored, context)
    if rules.type_field and not written_type:
        spec[rules.type_field].warn(f"is not given, and defaults to {stored[rules.type_field]}")
    return rules.encoding.stored(Field(stored, spec.path, []))


def validate_spec(template: MachineTemplateView, plugin: Plugin, context: Context) -> None:
    """Report the providerSpec's faults: first by upstream's rules, then by the model that a launch parses it with."""
    rules, spec = plugin.load_rules(), template.provider_spec
    policed = rules.default is not None
    if not spec.given:
        report_no_spec(spec, Severity.ERROR if policed else Severity.UNWORKABLE)
        return
    decoding = spec.apart()
    stored = replace(spec, value=rules.encoding.stored(decoding))
    spec.findings.extend(finding for finding in decoding.findings if policed or finding.severity is Severity.WARNING)
    _check_header(stored, plugin)

    found = _verdicts(stored, rules, Subject(template.machine_name, template.labels), context)
    if template.is_set:
        # Upstream judges a template without its name and labels, and so admits sets whose Machines it refuses.
        as_upstream = _verdicts(stored, rules, Subject(), context)
        missed = [finding for finding in found if finding not in as_upstream]
        found = as_upstream + [replace(finding, severity=Severity.UNWORKABLE) for finding in missed]
    spec.findings.extend(found)

    launched = (stored if policed else spec).apart()
    launched.fits(rules.encoding.model, Severity.UNWORKABLE)
    refused = [finding.path for finding in spec.findings if finding.severity is Severity.ERROR]
    # A model's rule on a whole part would repeat what was said of a field in it.
    for fault in launched.findings:
        if not any(path[: len(fault.path)] == fault.path for path in refused):
            spec.findings.append(fault)


async def check_type(template: MachineTemplateView, field: str, provider: Provider, machine: Machine) -> None:
    """Report an instance type that the cloud lacks, or spells otherwise.

    Raises CloudError if the catalogue cannot be read, which says nothing about the type.
    """
    written = text_at(machine.provider_spec(), field) or ""
    try:
        spelling = (await provider.capacity(machine)).type
    except UnknownType as error:
        template.report(Severity.UNWORKABLE, error)
    else:
        # A cloud may shorten a name, as GCE does for n1-custom-4-16384, and still take the long one.
        if spelling != written and spelling.casefold() == written.strip().casefold():
            warn_of_respelling(template.provider_spec[field], written, spelling)


def _verdicts(stored: Field, rules: Rules, subject: Subject, context: Context) -> list[Finding]:
    spec = stored.apart()
    rules.validate(spec, subject, context)
    return spec.findings


def _check_header(spec: Field, plugin: Plugin) -> None:
    if (kind := spec["kind"]).text != plugin.spec_kind:
        kind.warn(f"should be {plugin.spec_kind}", nearest(kind.text, [plugin.spec_kind]))
    versions = plugin.load_rules().versions
    accepted = [f"{group}/{version}" for group in (MACHINES.group, plugin.legacy_group) for version in versions]
    if spec["apiVersion"].text not in accepted:
        spec["apiVersion"].warn(f"should be {accepted[0]}")
