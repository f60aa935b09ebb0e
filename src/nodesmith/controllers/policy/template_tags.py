"""Decides how a Machine's tags follow its set's template."""

from collections.abc import Mapping, Set
from dataclasses import dataclass
from typing import Self

from msgspec.structs import replace

from nodesmith.admission.normal_form import rules_for
from nodesmith.api import retag
from nodesmith.api.core import Json
from nodesmith.api.machine import Machine
from nodesmith.api.machineset import MachineSet
from nodesmith.api.policy import Rollout, SetProgress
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

    @classmethod
    def of(cls, machine_set: MachineSet, context: Context) -> Self | None:
        """Return None if the cloud changes no tag in place, or the template's are malformed. An edit then rolls."""
        spec = lookup(machine_set.spec.template.spec, "providerSpec", "value")
        if not isinstance(spec, dict) or not (rules := rules_for(spec, context)) or not rules.in_place:
            return None
        wanted = rules.in_place.read(spec)
        return None if wanted is None else cls(rules.in_place, wanted)

    def noted_in(self, progress: SetProgress) -> SetProgress:
        """Return the progress with these tags, and with the keys in which they differ from those it had.

        A key stays after its change is made, since a Machine may be launching meanwhile.
        """
        before = self.wanted if progress.tags is None else progress.tags
        keys = list(dict.fromkeys([*progress.retagged, *sorted(_differing(before, self.wanted))]))
        forgotten = [key for key in keys if key not in self.wanted][:-MOST_FORMER]
        return replace(progress, tags=dict(self.wanted), retagged=tuple(key for key in keys if key not in forgotten))

    def keys_to_copy(self, rollout: Rollout, progress: SetProgress) -> frozenset[str]:
        """Return the keys that Machines take from the template. A difference in any other is drift."""
        return frozenset([*progress.retagged, *(self.wanted if rollout.existing_drift == "Replace" else ())])

    def copied_into(self, spec: Json, keys: Set[str]) -> Json:
        """Return a Machine's spec with the template's tags of these keys, or the same object if nothing changes."""
        if not keys or not spec or (present := self.field.read(spec)) is None:
            return spec
        tags = {key: value for key, value in present.items() if key in self.wanted or key not in keys}
        tags |= {key: value for key, value in self.wanted.items() if key in keys}
        if tags == present:
            return spec
        edited = dict(spec)
        put(edited, self.field.name, self.field.written(tags))
        return edited

    def machine_patch(self, machine: Machine, keys: Set[str]) -> Json | None:
        """Return the patch that gives the Machine the template's tags of these keys, and notes which have changed."""
        spec = machine.provider_spec()
        if (edited := self.copied_into(spec, keys)) is spec:
            return None
        changed = _differing(self.field.require(spec), self.field.require(edited))
        pending = retag.listing(sorted(changed.union(retag.pending_keys(machine))))
        return {
            "metadata": {"annotations": {retag.RETAG_ANNOTATION: pending}},
            "spec": {"providerSpec": {"value": merge_patch(spec, edited)}},
        }


def _differing(one: Mapping[str, str], other: Mapping[str, str]) -> set[str]:
    return {key for key, _ in one.items() ^ other.items()}
