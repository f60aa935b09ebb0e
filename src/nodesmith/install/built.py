"""Comparing the config with the one from which the infrastructure was built, and the masters were launched.

A resource is found by its name and never rebuilt, so a later value does not reach it. Such a change is refused if
going on would give a cluster whose pieces disagree, and is otherwise reported at every run.
"""

import hashlib
import json
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from pydantic import BaseModel

from nodesmith.api.core import Json
from nodesmith.differences import Difference, differences
from nodesmith.install import manifests, platforms
from nodesmith.install.cluster import Cluster
from nodesmith.install.config.model import MASTER, WORKER, Config
from nodesmith.install.directory import Directory, read_objects
from nodesmith.install.distributions import BootMethod
from nodesmith.install.errors import ConfigurationError
from nodesmith.install.options import CreateOptions
from nodesmith.install.progress import Progress
from nodesmith.install.records import Built, read_record

POOL_KEYS = {MASTER: "controlPlane", WORKER: "compute[0]"}
MASTER_COUNT = "controlPlane.replicas"


class Setting(NamedTuple):
    """A value of the config or of a flag, and what a later change of it means."""

    value: object
    in_masters: bool  # it lasts once a master is launched; otherwise, once anything is built
    binding: bool  # a change is then refused


@dataclass(frozen=True)
class Progressed:
    """How far earlier runs came."""

    has_resources: bool
    masters: Collection[str]  # the names of those that were launched
    failed: Collection[str] = ()  # those among them that never started, and are launched anew from today's config


def settings_of(cluster: Cluster[Any, Any], options: CreateOptions, zones: manifests.Placements) -> dict[str, Setting]:
    """Return each value that outlasts a change, by its field or flag."""
    config = cluster.config
    layout, built_in = _infrastructure_values(config, zones)
    shared_by_masters: Json = {
        MASTER_COUNT: config.masters.replicas,
        "networking.clusterNetwork": [*map(str, config.pod_networks), f"hostPrefix {config.host_prefix}"],
        "networking.serviceNetwork": list(map(str, config.service_networks)),
    }
    booted_with: Json = {}
    if cluster.distribution.boot_method is BootMethod.CLOUD_INIT:
        shared_by_masters["--kubernetes-version"] = options.kubernetes_version.removeprefix("v")
        booted_with = {"sshKey": _digest(config.ssh_keys), "--kubernetes-mirror": _digest(options.kubernetes_mirror)}
    return {
        **{key: Setting(value, in_masters=False, binding=True) for key, value in layout.items()},
        **{key: Setting(value, in_masters=False, binding=False) for key, value in built_in.items()},
        **{key: Setting(value, in_masters=True, binding=True) for key, value in shared_by_masters.items()},
        **{key: Setting(value, in_masters=True, binding=False) for key, value in booted_with.items()},
    }


def _infrastructure_values(config: Config[Any, Any], zones: manifests.Placements) -> tuple[Json, Json]:
    """Return the values that shape the network, and the others that resources are built from."""
    lasting = platforms.installer_of(config.platform).lasting
    layout: Json = {
        "baseDomain": config.base_domain,
        "publish": config.publish.value,
        "networking.machineNetwork": list(map(str, config.machine_networks)),
    }
    built_in: Json = {}
    for key, value in _fields(config.settings):
        if key in lasting.passing or key == "defaultMachinePlatform":
            continue
        group = layout if key in lasting.layout else built_in
        group[f"platform.{config.platform}.{key}"] = value
    for pool in config.pools:
        prefix = f"{POOL_KEYS[pool.role]}.platform.{config.platform}"
        for key, value in _fields(pool.settings):
            if key in lasting.of_pools:
                built_in[f"{prefix}.{key}"] = value
        if pool.role == MASTER or lasting.zonal_network:
            layout[f"{prefix}.zones"] = sorted(placement.zone for placement in zones[pool.role])
    return layout, built_in


def earlier_build(directory: Directory, cluster: Cluster[Any, Any]) -> Built:
    """Return the record of earlier runs. Where a kubeadm install kept none, its masters' files stand in for it."""
    if record := read_record(Built, directory.built, cluster.infra_id):
        return record
    record = Built(infra_id=cluster.infra_id)
    if directory.metadata.exists() and cluster.distribution.boot_method is BootMethod.CLOUD_INIT:
        files = [path for path in directory.machine_files() if manifests.is_masters(path.name)]
        machines = [manifest for manifest in read_objects(files) if manifest.kind == "Machine"]
        record.masters = {machine.name: manifests.provider_spec_of(machine.body) for machine in machines}
        record.settings = {MASTER_COUNT: len(machines)} if machines else {}
    return record


def has_changed(earlier: Built, settings: Mapping[str, Setting], masters: Mapping[str, Json]) -> bool:
    """Return whether a setting or a master's providerSpec differs from the record."""
    return any(_changes(earlier, settings)) or any(masters.get(name) != was for name, was in earlier.masters.items())


def next_build(
    earlier: Built,
    settings: Mapping[str, Setting],
    masters: Mapping[str, Json],
    done: Progressed,
    progress: Progress,
    *,
    replaces: bool = False,
) -> Built:
    """Return what will be true after this run. Raises ConfigurationError for a change that cannot be carried out.

    `replaces` says that a ControlPlaneMachineSet will bring the masters into line with the config.
    """
    record = Built(infra_id=earlier.infra_id, masters=dict(masters))
    record.settings = {key: setting.value for key, setting in settings.items()}
    refusals, warnings = [], []
    for change in _changes(earlier, settings):
        setting = settings[change.field]
        is_in_effect = bool(done.masters) if setting.in_masters else done.has_resources
        if not is_in_effect:
            continue
        record.settings[change.field] = change.old
        if setting.binding:
            refusals.append(change)
        else:
            holder = "masters that were already launched keep" if setting.in_masters else "what was already built keeps"
            warnings.append(f"{change}: {holder} the earlier value, until you destroy the cluster and begin again")
    if refusals:
        raise ConfigurationError(
            "the install was started with other values: set them back, or destroy the cluster and begin again", refusals
        )
    staying = set(done.masters).difference(done.failed)
    remedy = (
        "the ControlPlaneMachineSet replaces it" if replaces else "to change it, destroy the cluster and begin again"
    )
    for name in sorted(earlier.masters.keys() & masters.keys() & staying):
        record.masters[name] = earlier.masters[name]
        if changes := "; ".join(map(str, differences(earlier.masters[name], masters[name]))):
            warnings.append(
                f"{name} was already launched, so it and its Machine stay as they are ({changes}): {remedy}"
            )
    for warning in warnings:
        progress.warn(warning)
    return record


def _changes(earlier: Built, settings: Mapping[str, Setting]) -> Iterator[Difference]:
    for key, setting in settings.items():
        if earlier.settings.get(key, setting.value) != setting.value:
            yield Difference(key, earlier.settings[key], setting.value)


def _fields(section: BaseModel) -> Iterator[tuple[str, object]]:
    """Yield each key with its value as JSON. One that may hold a password is given as a digest."""
    values = json.loads(json.dumps(section.model_dump(warnings=False, by_alias=True), default=str))
    for name, field in type(section).model_fields.items():
        key = field.alias or name
        yield key, values[key] if field.repr else _digest(values[key])


def _digest(value: object) -> str:
    return f"sha256:{hashlib.sha256(json.dumps(value).encode()).hexdigest()[:12]}" if value else ""
