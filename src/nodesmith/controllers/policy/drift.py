"""Compares a Machine with what its set's template asks for."""

from dataclasses import dataclass, field

import msgspec

from nodesmith.admission.normal_form import canonical_form, differences, rules_for
from nodesmith.api import keys
from nodesmith.api.core import Json
from nodesmith.api.machine import Machine, MachineSpec
from nodesmith.api.machineset import MachineSet
from nodesmith.api.policy import TEMPLATE_ANNOTATION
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
    rolling: str  # the same, without the fields that the cloud changes in place
    _provider_spec: Json
    _node_settings: Json
    _context: Context
    _compared: dict[tuple[bytes, str | None], list[str]] = field(default_factory=dict)

    @classmethod
    def of(cls, machine_set: MachineSet, context: Context, known: "Template | None" = None) -> "Template":
        """Read the set's template, or return `known` if neither the template nor the context has changed."""
        part = rolled_part(machine_set)
        if known and (known.written, known._context) == (digest(part), context):
            return known
        spec = msgspec.json.decode(msgspec.json.encode(part), type=MachineSpec)
        provider_spec = msgspec.json.decode(spec.provider_spec.value)
        settings = _node_settings(spec)
        form, rules = canonical_form(provider_spec, context), rules_for(provider_spec, context)
        fixed = without(form, *rules.in_place) if rules else form
        return cls(digest(part), digest([form, settings]), digest([fixed, settings]), provider_spec, settings, context)

    def differences(self, machine: Machine) -> list[str]:
        """Return the fields in which the Machine differs from the template."""
        if made_from(machine) == self.written:
            return []
        labels = machine.metadata.labels
        key = bytes(machine.spec.provider_spec.value), labels.get(keys.ROLE_LABEL)
        if key not in self._compared:
            self._compared[key] = differences(self._provider_spec, machine.provider_spec(), self._context, labels)
        settings = _node_settings(machine.spec)
        return self._compared[key] + [name for name, wanted in self._node_settings.items() if settings[name] != wanted]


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
