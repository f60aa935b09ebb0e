"""What may be launched in place of a spec for which the cloud has no capacity."""

from collections.abc import Callable, Sequence

import msgspec
from msgspec.structs import replace

from nodesmith.api.machine import Machine, ProviderSpec
from nodesmith.api.policy import Fallback
from nodesmith.api.record import Substitute
from nodesmith.cloud.errors import InvalidConfiguration
from nodesmith.cloud.provider import Capacity, Provider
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


def _gpus(size: Capacity) -> int | None:
    # Any device that is passed through may be a GPU. A catalogue that lists neither means that there are none.
    return None if size.other_devices is None else (size.gpus or 0) + size.other_devices


# Each gives None if the amount is not known.
AMOUNTS: dict[str, Callable[[Capacity], int | None]] = {
    "CPUs": lambda size: size.cpus or None,
    "MiB of memory": lambda size: size.memory_mib or None,
    "GPUs": _gpus,
}


def shortfall(size: Capacity, references: Sequence[Capacity]) -> str:
    """Say how a size is below the floor, which in each amount is the least of the references. Empty if it is not.

    An amount that is not known never lowers the floor, and never reaches one that is above zero.
    """
    lacks = []
    for unit, amount_of in AMOUNTS.items():
        amount = amount_of(size)
        floor = min((each for each in map(amount_of, references) if each is not None), default=None)
        if floor is None or (amount is None and floor > 0):
            lacks.append(f"its {unit} cannot be compared")
        elif (amount or 0) < floor:
            lacks.append(f"it has {amount} of the {floor} {unit} needed")
    return " and ".join(lacks)


def better_than(current: Option, listed: Sequence[Option], spell: Callable[[str], str]) -> list[Option]:
    """Return the options that come before `current`, and at least the spec as it is.

    A type that the policy no longer lists comes after all others that are bought in the same way.
    """
    types = [spell((option or Substitute()).instance_type) for option in listed]

    def rank(option: Option) -> tuple[bool, int]:
        substitute = option or Substitute()
        name = spell(substitute.instance_type)
        return substitute.on_demand, types.index(name) if name in types else len(types)

    return [option for option in listed if option is None or rank(option) < rank(current)]


def describe(option: Option) -> str:
    name = (option and option.instance_type) or "the spec's own type"
    return f"{name} on demand" if option and option.on_demand else name
