"""A control plane's template, spread over its failure domains, and how a Machine's providerSpec compares with it."""

import copy
import posixpath
from collections.abc import Sequence
from dataclasses import dataclass

from nodesmith.admission.normal_form import differences
from nodesmith.api.controlplane import MASTER_LABELS, MachineTemplate
from nodesmith.api.core import Json
from nodesmith.cloud.errors import InvalidConfiguration
from nodesmith.plugin import Plugin, plugin_of_spec
from nodesmith.specs.failure_domains import distinct, domain_of, placed, with_field, without_static_addresses
from nodesmith.specs.fields import Field
from nodesmith.specs.model import lookup, text_at
from nodesmith.specs.rules import Context

IMAGE_FIELDS = {"aws": "ami", "azure": "image"}


@dataclass(frozen=True)
class DomainPlacement:
    plugin: Plugin
    context: Context
    domains: list[Json]  # in textual order; one empty domain if none is listed
    specs: list[Json]  # the providerSpec for each

    def position_of(self, spec: Json) -> int | None:
        """Which of the domains a Machine is in."""
        platform, context = self.plugin.name, self.context

        def holds(position: int) -> bool:
            if platform == "vsphere" and self.domains[position]:
                return domain_of(platform, spec, context) == domain_of(platform, self.specs[position], context)
            return not self.changes(spec, placed(platform, spec, self.domains[position], context))

        holding = filter(holds, range(len(self.domains)))
        return min(holding, key=lambda position: len(self.changes(spec, self.specs[position])), default=None)

    def changes(self, actual: Json, wanted: Json) -> tuple[str, ...]:
        """The fields for which a Machine must be replaced."""
        fields = differences(wanted, _with_image_of(wanted, actual, self.plugin.name), self.context, MASTER_LABELS)
        unstated = self._left_to_defaults(wanted) if fields else set()
        return tuple(field for field in fields if field.partition(".")[0] not in unstated)

    def _left_to_defaults(self, wanted: Json) -> set[str]:
        """The Machine got the default of its day, and a new release's must not replace it."""
        rules = self.plugin.load_rules()
        stored = rules.encoding.stored(Field(wanted, (), []))
        defaulted = copy.deepcopy(stored)
        if rules.default:
            rules.default(defaulted, self.context)
        return {key for key, value in defaulted.items() if value and not stored.get(key)}


def placement_of(template: MachineTemplate, plugins: Sequence[Plugin], context: Context) -> DomainPlacement:
    """Raises InvalidConfiguration if the template's cloud is none of ours, or its domains do not fit it."""
    spec = lookup(template.spec, "providerSpec", "value")
    if not (spec and isinstance(spec, dict)):
        raise InvalidConfiguration("the providerSpec has no value")
    if (plugin := plugin_of_spec(spec, plugins, context.platform)) is None:
        kinds = ", ".join(each.spec_kind for each in plugins)
        raise InvalidConfiguration(f"the providerSpec's kind {text_at(spec, 'kind') or ''!r} is none of {kinds}")
    platform = text_at(template.failure_domains, "platform") or ""
    if platform.lower() not in ("", plugin.name):
        raise InvalidConfiguration(f"the failure domains are for {platform}, but the providerSpec for {plugin.name}")
    domains = distinct(template.failure_domains.get(plugin.name) or [{}])
    return DomainPlacement(plugin, context, domains, [placed(plugin.name, spec, domain, context) for domain in domains])


def _with_image_of(wanted: Json, actual: Json, platform: str) -> Json:
    """OpenShift updates a running Machine's system in place, so its boot image says nothing of its age."""
    if field := IMAGE_FIELDS.get(platform):
        return with_field(actual, (field,), lookup(wanted, field))
    ours, theirs = lookup(wanted, "disks"), lookup(actual, "disks")
    if platform == "gcp" and isinstance(ours, list) and isinstance(theirs, list) and len(ours) == len(theirs):
        disks = [with_field(disk, ("image",), lookup(own, "image")) for own, disk in zip(ours, theirs, strict=True)]
        return with_field(actual, ("disks",), disks)
    if platform == "vsphere":
        template, actual = text_at(wanted, "template") or "", without_static_addresses(actual)
        if posixpath.basename(template) == posixpath.basename(text_at(actual, "template") or ""):
            return with_field(actual, ("template",), template)
    return actual
