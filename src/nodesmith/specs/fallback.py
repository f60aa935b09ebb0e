"""What may be launched in place of a spec for which the cloud has no capacity."""

import msgspec
from msgspec.structs import replace

from nodesmith.api.machine import Machine, ProviderSpec
from nodesmith.api.policy import Fallback
from nodesmith.api.record import Substitute
from nodesmith.cloud.errors import InvalidConfiguration
from nodesmith.cloud.provider import Provider
from nodesmith.specs.model import text_at, without
from nodesmith.specs.rules import Rules

Option = Substitute | None  # None: the spec as it is


def options(machine: Machine, fallback: Fallback, rules: Rules) -> list[Option]:
    """Return the options in the order of trying: every type as the spec would buy it, and then every type on demand."""
    if rules.type_field is None:
        return [None]
    spec, spell = machine.provider_spec(), rules.normalizer.spell_type
    types = {spell(text_at(spec, rules.type_field) or ""): ""}
    for name in fallback.instance_types:
        types.setdefault(spell(name.strip()), name.strip())
    markets = (False, True) if fallback.on_demand and rules.on_demand(spec) is not None else (False,)
    return [Substitute(name, market) if name or market else None for market in markets for name in types.values()]


def substituted(machine: Machine, option: Option, rules: Rules) -> Machine:
    """Return the Machine as a provider is to launch it.

    The stored one keeps its own spec, so a substitute is never drift.
    """
    if option is None:
        return machine
    spec = machine.provider_spec()
    if option.instance_type and rules.type_field:
        spec = without(spec, rules.type_field) | {rules.type_field: option.instance_type}
    if option.on_demand:
        spec = rules.on_demand(spec) or spec
    provider_spec = ProviderSpec(msgspec.Raw(msgspec.json.encode(spec)))
    return replace(machine, spec=replace(machine.spec, provider_spec=provider_spec))


async def vet(provider: Provider, machine: Machine, option: Option, rules: Rules) -> None:
    """Raise InvalidConfiguration for a type that is unknown, or that could not boot the spec's image."""
    if option is None or not option.instance_type:
        return
    own, other = await provider.capacity(machine), await provider.capacity(substituted(machine, option, rules))
    if own.architecture and other.architecture and own.architecture != other.architecture:
        raise InvalidConfiguration(f"{other.type} is {other.architecture}, but {own.type} is {own.architecture}")


def describe(option: Option) -> str:
    name = (option and option.instance_type) or "the spec's own type"
    return f"{name} on demand" if option and option.on_demand else name
