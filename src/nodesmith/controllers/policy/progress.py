"""Reads what a policy's status remembers of each set's rollout, and works out what to store next."""

from collections.abc import Mapping

from msgspec.structs import replace

from nodesmith.api.machineset import MachineSet
from nodesmith.api.policy import MachinePolicy, SetProgress
from nodesmith.controllers.policy.drift import Template
from nodesmith.controllers.policy.halts import halt_of
from nodesmith.controllers.policy.set_rollout import SetRollout, SetState

MOST_TRIED = 32

PoolProgress = Mapping[str, SetProgress]  # by the set's name


def stored_progress(policy: MachinePolicy, state: SetState) -> SetProgress:
    """Return what is stored of the set, with its present template noted. A set that is new to the policy is at rest."""
    template = state.target.template
    stored = policy.status.progress_of(state.machine_set.uid)
    progress = _with_template(stored, template) if stored else _at_rest(state.machine_set, template)
    return template.noted_in(progress)


def next_progress(group: SetRollout, generation: int) -> SetProgress:
    """Return what to store of the set, before any step is taken. `generation` is the policy's."""
    stored = group.stored
    progress = _at_rest(group.machine_set, group.target.template)
    if group.active:
        started = stored.started or (group.now.replace(microsecond=0) if group.under_way else None)
        progress = replace(stored, halt=halt_of(group, generation), started=started, last_shortage=group.last_shortage)
    return replace(
        progress,
        tags=stored.tags,
        retagged=stored.retagged,
        departures=tuple(group.departures),
        backlog=stored.backlog if group.departures or len(group.claims.members) > len(group.slots) else {},
        return_backoff=stored.return_backoff if group.return_after and group.on_fallback else None,
        set_generation=group.machine_set.metadata.generation,
        user_data_version=group.target.user_data.observed if group.rollout.user_data_changes == "Replace" else "",
    )


def _at_rest(machine_set: MachineSet, template: Template) -> SetProgress:
    return SetProgress(machine_set.name, machine_set.uid, template.written, template.canonical, template.rolling)


def _with_template(stored: SetProgress, template: Template) -> SetProgress:
    """Note the template as newly tried, unless it means the same as the one at which the set last rested."""
    if (
        template.written == stored.written
        or template.canonical == stored.canonical
        or template.rolling == stored.rolling
    ):
        return replace(stored, written=template.written, canonical=template.canonical, rolling=template.rolling)
    tried = [digest for digest in stored.tried if digest != template.written]
    return replace(stored, tried=(*tried, template.written)[-MOST_TRIED:])
