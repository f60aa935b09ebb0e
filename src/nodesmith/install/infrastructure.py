"""All the parts of one cluster: the platform's, and the machines that the installer launches."""

import asyncio
import functools
from collections.abc import Mapping, Sequence
from typing import Any

from nodesmith.api.core import Json
from nodesmith.install import manifests
from nodesmith.install.assembly import in_order, patiently
from nodesmith.install.attempts import AttemptLog
from nodesmith.install.boot import Boot
from nodesmith.install.builder import Builder, InfraResource, Placement, machine_part
from nodesmith.install.directory import Directory
from nodesmith.install.errors import ConfigurationError
from nodesmith.install.machines import InstallEnvironment, Launch


async def all_parts(
    builder: Builder[Any, Any],
    env: InstallEnvironment,
    boot: Boot,
    placements: Sequence[Placement],
    specs: Mapping[str, Json],
    directory: Directory,
    *,
    dry_run: bool,
) -> list[InfraResource]:
    """Return every part. `specs` are the masters' providerSpecs, by name."""
    cluster, platform = builder.cluster, builder.config.platform
    log = AttemptLog(directory.attempts, cluster.infra_id, dry_run=dry_run)
    masters = _launches(builder, env, specs, log)

    async def which_masters_exist() -> list[bool]:
        return await asyncio.gather(*(patiently(env.clock, master.exists) for master in masters))

    await boot.check_keys(which_masters_exist)
    for index, master in enumerate(masters):
        env.user_data[master.name] = functools.partial(_ready, within_limit(builder, boot.master_user_data(index)))
    # The cluster may be alive and out of reach. A new first master, or bootstrap machine, would start a second one.
    for master in masters if directory.launched.exists() else ():
        if not await patiently(env.clock, master.exists):
            raise ConfigurationError(
                f"{master.name} was launched and is gone, and the cluster does not say that it has bootstrapped: "
                f"if it never worked, destroy it, or delete {directory.launched} to launch the machine again"
            )
    parts, first = list(builder.parts()), []
    if (ignition := boot.bootstrap_ignition) is not None:
        spec = await patiently(env.clock, lambda: builder.bootstrap_spec(placements))
        bootstrap = Launch(env, manifests.machine(cluster.bootstrap_name, cluster.infra_id, spec), platform, log)
        env.user_data[bootstrap.name] = functools.partial(_bootstrap_user_data, builder, ignition)
        # It is launched before any master. So masters without it mean that it has been removed, and must stay so.
        exists, masters_exist = await asyncio.gather(patiently(env.clock, bootstrap.exists), which_masters_exist())
        if exists or not any(masters_exist):
            parts += builder.bootstrap_parts(ignition)
            first = [bootstrap]
    machines = [machine_part(launch.name) for launch in (*first, *masters)]
    ground = [part.name for part in needing_no_machine(parts, machines)]
    parts += [launch.part(ground, upkeep=not dry_run) for launch in first]
    ground = [*ground, *(machine_part(launch.name) for launch in first)]
    return parts + [master.part(ground, upkeep=not dry_run) for master in masters]


async def launched_masters(
    builder: Builder[Any, Any], env: InstallEnvironment, specs: Mapping[str, Json], directory: Directory
) -> tuple[list[str], list[str]]:
    """Of masters with these providerSpecs, name those that exist, and those among them that will be replaced."""
    masters = _launches(builder, env, specs, AttemptLog(directory.attempts, builder.cluster.infra_id))
    existing = [master for master in masters if await patiently(env.clock, master.exists)]
    failed = [master.name for master in existing if await patiently(env.clock, master.is_to_be_replaced)]
    return [master.name for master in existing], failed


def _launches(
    builder: Builder[Any, Any], env: InstallEnvironment, specs: Mapping[str, Json], log: AttemptLog
) -> list[Launch]:
    infra_id, platform = builder.cluster.infra_id, builder.config.platform
    return [Launch(env, manifests.machine(name, infra_id, spec), platform, log) for name, spec in specs.items()]


def needing_no_machine(parts: Sequence[InfraResource], machines: Sequence[str]) -> list[InfraResource]:
    later = set(machines)
    for part in in_order(parts):
        if later.intersection(part.needs):
            later.add(part.name)
    return [part for part in parts if part.name not in later]


def within_limit(builder: Builder[Any, Any], user_data: bytes) -> bytes:
    if (limit := builder.user_data_limit) and len(user_data) > limit:
        raise ConfigurationError(f"a machine's user data has {len(user_data)} bytes, and this cloud takes {limit}")
    return user_data


async def _ready(user_data: bytes) -> bytes:
    return user_data


async def _bootstrap_user_data(builder: Builder[Any, Any], ignition: bytes) -> bytes:
    return within_limit(builder, await builder.bootstrap_user_data(ignition))
