"""Compares a Machine with what its set's template asks for."""

from collections.abc import Mapping, Set
from dataclasses import dataclass, field
from typing import NamedTuple

import msgspec

from nodesmith.admission.normal_form import canonical_form, differences
from nodesmith.api import keys, retag
from nodesmith.api.core import Json
from nodesmith.api.machine import Machine, MachineSpec
from nodesmith.api.machineset import MachineSet
from nodesmith.api.policy import TEMPLATE_ANNOTATION, Rollout, SetProgress
from nodesmith.controllers.policy.template_tags import TemplateTags
from nodesmith.controllers.state.surge import digest, rolled_part
from nodesmith.specs.model import without
from nodesmith.specs.rules import Context


class _Comparison(NamedTuple):
    fields: list[str]  # those that would differ even with the tags copied
    lacks_tags: bool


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
    _compared: dict[tuple[bytes, str | None, frozenset[str]], _Comparison] = field(default_factory=dict)

    @classmethod
    def of(cls, machine_set: MachineSet, context: Context, known: "Template | None" = None) -> "Template":
        """Read the set's template, or return `known` if neither the template nor the context has changed."""
        part = rolled_part(machine_set)
        if known and (known.written, known._context) == (digest(part), context):
            return known
        tags = TemplateTags.of(machine_set, context)
        spec = msgspec.json.decode(msgspec.json.encode(part), type=MachineSpec)
        provider_spec = msgspec.json.decode(spec.provider_spec.value)
        settings = _node_settings(spec)
        canonical = digest([canonical_form(provider_spec, context), settings])
        rolling = digest([canonical_form(_untagged(provider_spec, tags), context), settings])
        return cls(digest(part), canonical, rolling, provider_spec, settings, context, tags)

    def noted_in(self, progress: SetProgress) -> SetProgress:
        """Return the set's progress with the template's tags noted."""
        return self._tags.noted_in(progress) if self._tags else progress

    def keys_to_copy(self, rollout: Rollout, progress: SetProgress) -> frozenset[str]:
        """Return the keys of the tags that are applied in place."""
        return self._tags.keys_to_copy(rollout, progress) if self._tags else frozenset()

    def differences(self, machine: Machine, copied: frozenset[str]) -> list[str]:
        """Return the fields in which the Machine differs from the template, other than by the tags that are copied."""
        if made_from(machine) == self.written:
            return self.refused(machine)
        settings = _node_settings(machine.spec)
        of_node = [name for name, wanted in self._node_settings.items() if settings[name] != wanted]
        return list(dict.fromkeys([*self._comparison(machine, copied).fields, *self.refused(machine), *of_node]))

    def awaits_tags(self, machine: Machine, copied: frozenset[str]) -> bool:
        """Say whether a tag that is copied has yet to reach the Machine's spec, or its instance."""
        if machine.deleting or machine.failed:
            return False
        is_noted = retag.RETAG_ANNOTATION in machine.metadata.annotations
        return is_noted or (bool(copied) and self._comparison(machine, copied).lacks_tags)

    def refused(self, machine: Machine) -> list[str]:
        """Return the fields that the cloud's role may not change in place. Only a new Machine can get them."""
        return [self._tags.field.name] if self._tags and retag.is_refused(machine) else []

    def _comparison(self, machine: Machine, copied: frozenset[str]) -> _Comparison:
        labels = machine.metadata.labels
        key = bytes(machine.spec.provider_spec.value), labels.get(keys.ROLE_LABEL), copied
        if key not in self._compared:
            self._compared[key] = self._compare(machine.provider_spec(), labels, copied)
        return self._compared[key]

    def _compare(self, spec: Json, labels: Mapping[str, str], copied: Set[str]) -> _Comparison:
        retagged = self._tags.copied_into(spec, copied) if self._tags else spec
        return _Comparison(differences(self._provider_spec, retagged, self._context, labels), retagged is not spec)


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
