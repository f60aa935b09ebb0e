"""Decides how a Machine's tags follow its set's template."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

from nodesmith.admission.normal_form import rules_for
from nodesmith.api import retag
from nodesmith.api.core import Json
from nodesmith.api.machine import Machine
from nodesmith.api.machineset import MachineSet
from nodesmith.kube.meta import merge_patch
from nodesmith.specs.model import lookup
from nodesmith.specs.rules import Context, put
from nodesmith.specs.tags import TagField

MOST_FORMER = 64  # keys that are remembered after the template has dropped them


@dataclass(frozen=True)
class TemplateTags:
    """The tags of a set's template, on a cloud that changes them in place."""

    field: TagField
    wanted: Mapping[str, str]
    # The keys that the template has or had. They are kept, since a Machine may be launching as one is dropped.
    own: tuple[str, ...]

    @classmethod
    def of(cls, machine_set: MachineSet, context: Context) -> Self | None:
        """Return None if the cloud changes no tag in place, or the template's are malformed. An edit then rolls."""
        spec = lookup(machine_set.spec.template.spec, "providerSpec", "value")
        if not isinstance(spec, dict) or not (rules := rules_for(spec, context)) or not rules.in_place:
            return None
        if (wanted := rules.in_place.read(spec)) is None:
            return None
        former = [key for key in retag.keys_in(machine_set, retag.TEMPLATE_TAGS_ANNOTATION) if key not in wanted]
        return cls(rules.in_place, wanted, (*former[-MOST_FORMER:], *sorted(wanted)))

    def set_patch(self, machine_set: MachineSet) -> Json | None:
        """Return the patch by which the set remembers the keys, unless it does already."""
        if self.wanted.keys() <= set(retag.keys_in(machine_set, retag.TEMPLATE_TAGS_ANNOTATION)):
            return None
        return {"metadata": {"annotations": {retag.TEMPLATE_TAGS_ANNOTATION: retag.listing(self.own)}}}

    def machine_patch(self, machine: Machine) -> Json | None:
        """Return the patch that gives the Machine the template's tags, and notes which have changed."""
        spec = machine.provider_spec()
        if not spec or (present := self.field.read(spec)) is None:
            return None
        tags = {key: value for key, value in present.items() if key not in self.own} | dict(self.wanted)
        if not (changed := {key for key, _ in tags.items() ^ present.items()}):
            return None
        edited = dict(spec)
        put(edited, self.field.name, self.field.written(tags))
        pending = retag.listing(sorted(changed.union(retag.keys_in(machine, retag.RETAG_ANNOTATION))))
        return {
            "metadata": {"annotations": {retag.RETAG_ANNOTATION: pending}},
            "spec": {"providerSpec": {"value": merge_patch(spec, edited)}},
        }

    def can_match(self, spec: Json) -> bool:
        """Say whether `machine_patch` leaves a Machine's spec with just the template's tags."""
        present = self.field.read(spec)
        return present is not None and present.keys() <= set(self.own)
