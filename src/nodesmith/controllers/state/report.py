"""Turns what a controller found out into the smallest patch of a Machine's status."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta

import msgspec

from nodesmith.api import conditions
from nodesmith.api.conditions import Condition
from nodesmith.api.core import Address, Json
from nodesmith.api.machine import Hook, Machine, NodeRef, Phase
from nodesmith.api.missing import MISSING_KEY, Missing
from nodesmith.api.reasons import MachineReason, WaitReason
from nodesmith.api.record import RECORD_KEY, Record
from nodesmith.kube.meta import merge_patch, timestamp
from nodesmith.plugin import installed_plugins
from nodesmith.text import shortened

USUAL_WAIT_LIMIT = timedelta(minutes=20)
MOVES_LAST_UPDATED = {"phase", "conditions", "errorReason", "errorMessage", "nodeRef"}


@dataclass(frozen=True, kw_only=True)
class Report:
    """What a controller found out about a Machine. Whatever is left at its default stays as it is."""

    phase: Phase | None = None
    conditions: tuple[Condition, ...] = ()
    without: tuple[str, ...] = ()  # types of condition to remove
    error_reason: str = ""  # this and the message are stored with phase Failed alone
    error_message: str = ""
    addresses: tuple[Address, ...] | None = None
    node_ref: NodeRef | None = None
    provider_status: Json = field(default_factory=dict)
    provider_condition: Condition | None = None
    record: Record | None = None
    missing: Missing | None = None  # it explains the condition that has its reason, and is stored as long as that is
    updated_since: datetime | None = None  # `lastUpdated` must be no older


def status_patch(machine: Machine, report: Report, now: datetime) -> Json | None:
    """Return the patch that applies the report, or None if it changes nothing.

    Three controllers write a Machine's status, so what follows from several of them is derived here.
    """
    status = machine.status
    node_ref = report.node_ref or status.node_ref
    phase = report.phase or status.phase
    if phase in (Phase.PROVISIONED, Phase.RUNNING):
        phase = Phase.RUNNING if node_ref else Phase.PROVISIONED

    wanted = [*report.conditions, *_standing_conditions(machine)]
    settled = conditions.find([*wanted, *status.conditions], conditions.SETTLED)
    if node_ref and settled and settled.reason == WaitReason.AWAITING_NODE:
        wanted = [*(other for other in wanted if other is not settled), conditions.met(conditions.SETTLED)]

    error_reason, error_message = status.error_reason, status.error_message
    if report.phase is not None:
        error_reason = report.error_reason
        error_message = shortened(report.error_message, conditions.MAX_MESSAGE_LENGTH)
    fields = {
        "phase": (status.phase, phase),
        "conditions": (status.conditions, conditions.merged(status.conditions, wanted, now, report.without)),
        "errorReason": (status.error_reason, error_reason),
        "errorMessage": (status.error_message, error_message),
        "addresses": (status.addresses, status.addresses if report.addresses is None else report.addresses),
        "nodeRef": (status.node_ref, node_ref),
    }
    patch: Json = {name: new or None for name, (old, new) in fields.items() if new != old}
    if provider_status := _provider_status_patch(machine, report, now):
        patch["providerStatus"] = provider_status
    # A Node's clock may run ahead of ours; taking the later time keeps this to one write.
    overdue = report.updated_since is not None and status.last_updated < timestamp(report.updated_since)
    if overdue or patch.keys() & MOVES_LAST_UPDATED:
        patch["lastUpdated"] = timestamp(max(now, report.updated_since or now))
    return {"status": patch} if patch else None


def describe_hooks(hooks: tuple[Hook, ...]) -> str:
    return ", ".join(f"{hook.name} (owner {hook.owner})" for hook in hooks)


def _standing_conditions(machine: Machine) -> list[Condition]:
    hooks = machine.spec.lifecycle_hooks
    standing = [
        _hook_condition(conditions.DRAINABLE, "Drain", hooks.pre_drain),
        _hook_condition(conditions.TERMINABLE, "Terminate", hooks.pre_terminate),
    ]
    if authority := machine.status.authoritative_api:
        standing.append(conditions.paused(authority))
    return standing


def _hook_condition(kind: str, operation: str, hooks: tuple[Hook, ...]) -> Condition:
    if not hooks:
        return conditions.met(kind)
    message = f"{operation} operation currently blocked by: {describe_hooks(hooks)}"
    return conditions.unmet(kind, MachineReason.HOOK_PRESENT, message)


def _provider_status_patch(machine: Machine, report: Report, now: datetime) -> Json:
    old = machine.provider_status()
    new = old | (msgspec.json.decode(msgspec.json.encode(report.provider_status)) if report.provider_status else {})
    if report.record is not None and report.record != machine.record():
        new[RECORD_KEY] = msgspec.json.decode(msgspec.json.encode(report.record))
    if report.missing or MISSING_KEY in old:
        new[MISSING_KEY] = _with_missing(old.get(MISSING_KEY), report)
        if not new[MISSING_KEY]:
            del new[MISSING_KEY]
    if report.provider_condition is not None:
        new["conditions"] = _with_provider_condition(old.get("conditions"), report.provider_condition, now)
    if report.phase is Phase.FAILED:
        state_fields = {plugin.state_field for plugin in installed_plugins()}
        new |= dict.fromkeys(new.keys() & state_fields, "Unknown")
    return merge_patch(old, new)


def _with_missing(stored: object, report: Report) -> Json:
    """Return what is missing by type of condition. An entry goes when its condition is rewritten or removed."""
    entries = dict(stored) if isinstance(stored, dict) else {}
    for kind in report.without:
        entries.pop(kind, None)
    for condition in report.conditions:
        if report.missing and report.missing.reason == condition.reason:
            entries[condition.type] = msgspec.to_builtins(report.missing)
        else:
            entries.pop(condition.type, None)
    return entries


def _with_provider_condition(stored: object, wanted: Condition, now: datetime) -> list[Json]:
    """Return providerStatus's conditions with `wanted` set. They have no schema, so they are taken as they come."""
    entries = [entry for entry in stored if isinstance(entry, dict)] if isinstance(stored, list) else []
    new: Json = msgspec.to_builtins(conditions.bounded(wanted))
    if any(new.items() <= entry.items() for entry in entries):
        return entries
    others = [entry for entry in entries if entry.get("type") != wanted.type]
    return [*others, new | {"lastTransitionTime": timestamp(now)}]
