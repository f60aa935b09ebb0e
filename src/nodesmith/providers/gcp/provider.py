"""The Provider protocol, on Compute Engine."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from nodesmith.api.core import Json
from nodesmith.api.machine import Machine, Phase
from nodesmith.api.reasons import WaitReason
from nodesmith.cloud.audit import Quota, Verdict
from nodesmith.cloud.batch import together
from nodesmith.cloud.errors import CloudError, NoInstance
from nodesmith.cloud.orphans import ResourceLister
from nodesmith.cloud.provider import CONSOLE_BYTES, Access, Capacity, Environment, Instance, Stage, Waiting
from nodesmith.providers.gcp.account import Call, Resource
from nodesmith.providers.gcp.audit import Region, inspect, quotas_for, try_permissions
from nodesmith.providers.gcp.balancers import pools_in
from nodesmith.providers.gcp.fleet import GceInstance, published
from nodesmith.providers.gcp.images import boot_images, newest_in_family
from nodesmith.providers.gcp.launch import INSERT, READ_LAG, attempts_operation, launch, plan_launch
from nodesmith.providers.gcp.location import Location
from nodesmith.providers.gcp.orphans import DiskLister, InstanceLister
from nodesmith.providers.gcp.ownership import owners
from nodesmith.providers.gcp.plan import LaunchPlan
from nodesmith.providers.gcp.request import is_windows
from nodesmith.providers.gcp.retag import relabel
from nodesmith.providers.gcp.scope import Scope, Scopes
from nodesmith.providers.gcp.spec import Disk, GcpSpec, Gpu
from nodesmith.providers.gcp.termination import clear_up, delete_instance
from nodesmith.specs.catalogue import wanted_type
from nodesmith.specs.model import parse_spec, text_at, valid_entries_at

JOINING = Waiting(
    WaitReason.JOINING_BALANCERS, "waiting for the instance to join its target pools and instance group", 2
)
LABELLING = Waiting(WaitReason.CONFIGURING, "Compute Engine is changing the instance's labels", 2)


class GcpProvider:
    """Manages Machines on Compute Engine. Each method finds the Machine's `Scope`, and works through it."""

    read_lag = READ_LAG

    def __init__(self, env: Environment) -> None:
        self._env = env
        self._scopes = Scopes(env)

    async def locate(self, machine: Machine) -> dict[str, str]:
        return (await Location.of(machine, self._env)).stored()

    async def access(self, machine: Machine) -> Access:
        """Return the project that the Machine's credentials open.

        A spec that names no project takes the key's, so only such Machines move with an edit of the Secret.
        """
        location = await Location.of(machine, self._env)
        await self._env.secret(*location.secret)  # it fails if the Secret has changed under the controller
        named = location.project if text_at(machine.provider_spec(), "projectID") else ""
        return Access(location.project, f"gcp:{location.secret.name}:{named}")

    async def find(self, machine: Machine) -> Instance | None:
        scope = await self._scope(machine)
        if (instance := await _claimed_instance(scope, machine)) is None:
            return None
        return replace(
            published(instance, await _stage(scope, machine, instance), machine, scope.location),
            marked=scope.fleet.is_marked(instance),
            other_cluster=min(owners(instance.labels) - {self._env.cluster_id}, default=""),
            account=scope.location.project,
        )

    async def reread(self, machine: Machine) -> None:
        await (await self._scope(machine)).fleet.named(machine.name, fresh=True)

    async def plan(self, machine: Machine) -> Json:
        return (await plan_launch(await self._scope(machine), machine)).stored()

    async def launch(self, machine: Machine) -> Waiting:
        return await launch(await self._scope(machine), machine)

    async def maintain(self, machine: Machine) -> Waiting | None:
        scope = await self._scope(machine)
        instance, balancers = await _own_instance(scope, machine), scope.balancers
        if machine.deleting or instance is None or not instance.running:
            return None
        steps = [balancers.join(balancers.pool(name), machine, instance) for name in pools_in(machine.provider_spec())]
        if machine.is_master:
            steps.append(balancers.join_control_plane(machine, instance))
        # One missing pool must not keep the instance out of the others.
        return None if all(await together(steps)) else JOINING

    async def retag(self, machine: Machine, keys: Collection[str]) -> Waiting | None:
        scope = await self._scope(machine)
        if await _own_instance(scope, machine) is None:
            raise NoInstance
        return None if await relabel(scope, machine, keys) else LABELLING

    async def newest_image(self, machine: Machine) -> str:
        return await newest_in_family(await self._scope(machine), machine.provider_spec())

    async def images_of(self, machines: Sequence[Machine]) -> Mapping[str, str]:
        places = defaultdict(list)
        images = {}
        for machine in machines:
            try:
                places[await Location.of(machine, self._env)].append(machine)
            except CloudError:  # its own conditions say why
                images[machine.uid] = ""
        for location, there in places.items():
            images |= await boot_images(self._scopes.at(location), there)
        return images

    async def terminate(self, machine: Machine, instance: Instance | None) -> Waiting | None:
        scope = await self._scope(machine)
        if instance:
            return await delete_instance(scope, machine)
        return await clear_up(scope, machine)

    async def capacity(self, machine: Machine) -> Capacity:
        wanted, scope = wanted_type(machine, "machineType"), await self._scope(machine)
        kind = await scope.lookups.machine_type(wanted)
        gpus = sum(gpu.count or 1 for gpu in valid_entries_at(Gpu, machine.provider_spec(), "gpus")) or kind.gpus
        boot_sizes = (disk.size_gb for disk in valid_entries_at(Disk, machine.provider_spec(), "disks") if disk.boot)
        return Capacity(
            type=kind.name,
            cpus=kind.cpus,
            memory_mib=kind.memory_mib,
            gpus=gpus,
            architecture=kind.architecture,
            disk_gib=next(boot_sizes, 0) or None,
            labels={
                "topology.kubernetes.io/region": scope.location.region,
                "topology.kubernetes.io/zone": scope.location.zone,
                "topology.gke.io/zone": scope.location.zone,  # the disk CSI driver's, on GKE or not
                "node.kubernetes.io/instance-type": kind.name,
                "kubernetes.io/os": "windows" if is_windows(machine) else "linux",
            },
        )

    async def try_permissions(self, machine: Machine, permissions: Collection[str]) -> Mapping[str, Verdict]:
        return await try_permissions(await self._scope(machine), machine, permissions)

    async def quotas(self, machine: Machine) -> list[Quota]:
        scope, spec = await self._scope(machine), parse_spec(GcpSpec, machine.provider_spec())
        region = await scope.account.call(Call("regions.get", scope.location.region_path), Region)
        return quotas_for(spec, await scope.lookups.machine_type(spec.machine_type), region)

    async def inspect(self, machine: Machine) -> list[CloudError]:
        return await inspect(await self._scope(machine), parse_spec(GcpSpec, machine.provider_spec()))

    async def resource_listers(self, machine: Machine) -> list[ResourceLister]:
        scope = await self._scope(machine)
        place = scope.account, replace(scope.location, cluster=self._env.cluster_id)
        return [InstanceLister(*place), DiskLister(*place)]

    async def console(self, machine: Machine) -> str:
        scope = await self._scope(machine)
        if await _own_instance(scope, machine) is None:
            raise NoInstance
        return await _serial_output(scope, machine.name)

    async def close(self) -> None:
        await self._scopes.close()

    async def _scope(self, machine: Machine) -> Scope:
        return self._scopes.at(await Location.of(machine, self._env))


class _SerialOutput(Resource, frozen=True):
    contents: str = ""


async def _own_instance(scope: Scope, machine: Machine) -> GceInstance | None:
    """Return the instance that may be changed for this Machine."""
    instance = await _claimed_instance(scope, machine)
    return instance if instance and scope.fleet.belongs(instance, machine) else None


async def _claimed_instance(scope: Scope, machine: Machine) -> GceInstance | None:
    """Return the instance that the Machine points at, even without proof that it is the Machine's own."""
    try:
        instance = await scope.fleet.named(machine.name)
    except CloudError as error:
        # Nothing can have been made in a place that does not exist. The plan will name the mistake.
        if scope.location.fault(error) and not machine.provisioned and LaunchPlan.of(machine) is None:
            return None
        raise
    return instance if instance and scope.fleet.is_claimed(instance, machine) else None


async def _stage(scope: Scope, machine: Machine, instance: GceInstance) -> Stage:
    if instance.running:
        return Stage.STARTED
    if machine.provisioned or LaunchPlan.of(machine) is None:
        # Only RUNNING advances the phase.
        has_run = machine.status.phase in (Phase.PROVISIONED, Phase.RUNNING)
        return Stage.STARTED if has_run and not instance.coming_up else Stage.STARTING
    # Our insert may yet fail and take the instance away, and a Machine that has published one is never relaunched.
    if instance.in_transition:
        return Stage.LAUNCHING
    operation = await attempts_operation(scope, machine)
    succeeded = operation is None or (operation.done and operation.failure(INSERT) is None)
    return Stage.STARTING if succeeded else Stage.LAUNCHING


async def _serial_output(scope: Scope, name: str) -> str:
    """Return the end of the output of an instance's first serial port."""
    path = f"{scope.location.zone_path}/instances/{name}/serialPort"
    call = Call("instances.getSerialPortOutput", path, query={"start": str(-CONSOLE_BYTES)})
    return (await scope.account.call(call, _SerialOutput)).contents
