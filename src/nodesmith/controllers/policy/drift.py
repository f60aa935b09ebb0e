"""Compares a Machine with what its set's template asks for."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import msgspec

from nodesmith.admission.normal_form import canonical_form, differences
from nodesmith.api import keys, retag
from nodesmith.api.core import Json
from nodesmith.api.machine import Machine, MachineSpec
from nodesmith.api.machineset import MachineSet
from nodesmith.api.policy import TEMPLATE_ANNOTATION
from nodesmith.controllers.policy.template_tags import TemplateTags
from nodesmith.controllers.state.surge import digest, rolled_part
from nodesmith.specs.model import without
from nodesmith.specs.rules import Context


@dataclass
class Template:
    """A set's template, ready to be compared with Machines.

    A fleet has few distinct specs, so each is compared once and the result is kept.
    """

    written: str  # the digest of the template as it is written
    canonical: str  # the digest of its normal form
    rolling: str  # the same, without the tags that the cloud changes in place
    _provider_spec: Json
    _node_settings: Json
    _context: Context
    _tags: TemplateTags | None
    _compared: dict[tuple[bytes, str | None], list[str]] = field(default_factory=dict)

    @classmethod
    def of(cls, machine_set: MachineSet, context: Context, known: "Template | None" = None) -> "Template":
        """Read the set's template, or return `known` if neither the template nor the context has changed."""
        part, tags = rolled_part(machine_set), TemplateTags.of(machine_set, context)
        if known and (known.written, known._context, known._tags) == (digest(part), context, tags):
            return known
        spec = msgspec.json.decode(msgspec.json.encode(part), type=MachineSpec)
        provider_spec = msgspec.json.decode(spec.provider_spec.value)
        settings = _node_settings(spec)
        canonical = digest([canonical_form(provider_spec, context), settings])
        rolling = digest([canonical_form(_untagged(provider_spec, tags), context), settings])
        return cls(digest(part), canonical, rolling, provider_spec, settings, context, tags)

    def differences(self, machine: Machine) -> list[str]:
        """Return the fields in which the Machine differs from the template, other than by what is applied in place."""
        if made_from(machine) == self.written:
            return self.refused(machine)
        labels = machine.metadata.labels
        key = bytes(machine.spec.provider_spec.value), labels.get(keys.ROLE_LABEL)
        if key not in self._compared:
            self._compared[key] = self._compare(machine.provider_spec(), labels)
        settings = _node_settings(machine.spec)
        of_node = [name for name, wanted in self._node_settings.items() if settings[name] != wanted]
        return list(dict.fromkeys([*self._compared[key], *self.refused(machine), *of_node]))

    def refused(self, machine: Machine) -> list[str]:
        """Return the fields that the cloud's role may not change in place. Only a new Machine can get them."""
        return [self._tags.field.name] if self._tags and retag.is_refused(machine) else []

    def _compare(self, spec: Json, labels: Mapping[str, str]) -> list[str]:
        # A tag that no template gave is never removed, so it is drift like any other.
        tags = self._tags if self._tags and self._tags.can_match(spec) else None
        return differences(_untagged(self._provider_spec, tags), _untagged(spec, tags), self._context, labels)


def _untagged(spec: Json, tags: TemplateTags | None) -> Json:
    return without(spec, tags.field.name) if tags else spec


def made_from(machine: Machine) -> str:
    """Return the digest of the Machine's template, or an empty string unless it was made under a rollout's policy."""
    return machine.metadata.annotations.get(TEMPLATE_ANNOTATION, "")


def _node_settings(spec: MachineSpec) -> Json:
    return {
        # The controller adds this label to a spot Machine.
        "Node labels": {key: value for key, value in spec.metadata.labels.items() if key != keys.INTERRUPTIBLE_LABEL},
        "Node annotations": spec.metadata.annotations,
        "taints": sorted({(taint.key, taint.effect, taint.value) for taint in spec.taints}),
    }
