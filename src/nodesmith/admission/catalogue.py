"""Holding a spec's instance type against its cloud's catalogue."""

from nodesmith.admission.template_view import MachineTemplateView
from nodesmith.api.findings import Severity
from nodesmith.api.machine import Machine
from nodesmith.cloud.errors import UnknownType
from nodesmith.cloud.provider import Provider
from nodesmith.specs.model import text_at
from nodesmith.specs.rules import warn_of_respelling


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
