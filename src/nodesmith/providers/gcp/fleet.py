"""Reading one cluster's instances in one project and zone, and what a Machine shows of each."""

import contextlib
from collections.abc import AsyncIterator, Iterator, Sequence
from datetime import datetime

from msgspec import field

from nodesmith.api import keys
from nodesmith.api.core import Address, Json
from nodesmith.api.machine import Machine
from nodesmith.cloud.errors import CloudError, WrongAccount
from nodesmith.cloud.inventory import Inventory
from nodesmith.cloud.provider import Environment, Instance, Stage
from nodesmith.providers.gcp.account import PAGE_SIZE, Account, Call, Resource
from nodesmith.providers.gcp.credentials import Identity
from nodesmith.providers.gcp.errors import FORBIDDEN
from nodesmith.providers.gcp.location import Location
from nodesmith.providers.gcp.machine_types import canonical
from nodesmith.providers.gcp.names import NAME, last_segment
from nodesmith.providers.gcp.ownership import OWNED, is_owned, owner_key, owners
from nodesmith.providers.gcp.plan import LaunchPlan
from nodesmith.providers.gcp.spec import Switch, boot_disks_without_auto_delete
from nodesmith.specs.model import lookup, text_at, without

# Without a mask, every listing would carry every instance's user data.
FIELDS = (
    "name,selfLink,status,creationTimestamp,machineType,labels,deletionProtection,"
    "scheduling(preemptible,provisioningModel),networkInterfaces(network,subnetwork,networkIP,accessConfigs/natIP,"
    "ipv6Address,ipv6AccessConfigs/externalIpv6,aliasIpRanges/ipCidrRange)"
)
COMING_UP = ("PENDING", "PROVISIONING", "STAGING")
GOING_DOWN = ("PENDING_STOP", "STOPPING", "SUSPENDING", "DEPROVISIONING")
SHIELDS = ("secureBoot", "virtualizedTrustedPlatformModule", "integrityMonitoring")


PARALLEL_READS = 16


class AccessConfig(Resource, frozen=True, rename={"nat_ip": "natIP", "external_ipv6": "externalIpv6"}):
    nat_ip: str = ""
    external_ipv6: str = ""


class AliasRange(Resource, frozen=True):
    ip_cidr_range: str = ""


class Interface(Resource, frozen=True):
    network: str = ""
    subnetwork: str = ""
    network_ip: str = field(default="", name="networkIP")
    access_configs: tuple[AccessConfig, ...] = ()
    ipv6_address: str = ""
    ipv6_access_configs: tuple[AccessConfig, ...] = ()
    alias_ip_ranges: tuple[AliasRange, ...] = ()

    def ip_addresses(self) -> Iterator[tuple[str, str]]:
        yield "InternalIP", self.network_ip
        yield from (("ExternalIP", config.nat_ip) for config in self.access_configs)
        yield "InternalIP", self.ipv6_address
        yield from (("ExternalIP", config.external_ipv6) for config in self.ipv6_access_configs)
        for alias in self.alias_ip_ranges:
            address, _, prefix = alias.ip_cidr_range.partition("/")
            if prefix in ("", "32"):  # a wider range is for pods
                yield "InternalIP", address


class Scheduling(Resource, frozen=True):
    preemptible: bool = False
    provisioning_model: str = ""


class GceInstance(Resource, frozen=True):
    """A Compute Engine instance, with the fields that `FIELDS` asks for."""

    name: str
    self_link: str
    status: str
    creation_timestamp: datetime | None = None
    machine_type: str = ""
    labels: dict[str, str] = {}
    deletion_protection: bool = False
    scheduling: Scheduling = Scheduling()
    network_interfaces: tuple[Interface, ...] = ()

    @property
    def running(self) -> bool:
        return self.status == "RUNNING"

    @property
    def coming_up(self) -> bool:
        return self.status in COMING_UP

    @property
    def in_transition(self) -> bool:
        return self.coming_up or self.status in GOING_DOWN

    @property
    def first_interface(self) -> Interface:
        return self.network_interfaces[0] if self.network_interfaces else Interface()

    def ip_addresses(self) -> list[tuple[str, str]]:
        """Return each address with its type, the primary address first."""
        return [
            (kind, address)
            for interface in self.network_interfaces
            for kind, address in interface.ip_addresses()
            if address
        ]


class Fleet:
    """Finds instances by name, and says which of them belong to a Machine.

    An instance has its Machine's name. That name is unique in the zone, but anybody may have taken it.
    """

    def __init__(self, env: Environment, account: Account, location: Location) -> None:
        self._env = env
        self._location = location
        self._inventory = Inventory(env, _Source(env, account, location), parallel_reads=PARALLEL_READS)

    async def named(self, name: str, *, fresh: bool = False) -> GceInstance | None:
        """Return the instance of this name, whoever owns it. None is returned only after a direct read."""
        # GCE would refuse any other name, or take it for a numeric id.
        return await self._inventory.get(name, name, fresh=fresh) if NAME.fullmatch(name) else None

    def last_seen(self, name: str) -> GceInstance | None:
        return self._inventory.last_seen(name)

    def is_claimed(self, instance: GceInstance, machine: Machine) -> bool:
        """Say whether the Machine points at the instance by more than its name.

        That does not yet prove that the instance is the Machine's: see `belongs`.
        """
        claimants, record = owners(instance.labels), machine.record()
        if claimants & {self._env.cluster_id, self._location.cluster}:
            return True
        # Once the instance has been seen, a label that it did not have then shows that the name was taken again.
        if claimants and record and record.location:
            return record.proof is not None and record.proof.other_cluster in claimants
        return machine.spec.provider_id == self._location.provider_id(instance.name)

    def is_marked(self, instance: GceInstance) -> bool:
        return is_owned(instance.labels, self._env.cluster_id)

    def belongs(self, instance: GceInstance, machine: Machine) -> bool:
        """Say whether the instance may be changed for this Machine."""
        vouched = self._env.vouches_for(machine, self._location.provider_id(instance.name))
        return self.is_marked(instance) or (vouched and self.is_claimed(instance, machine))

    def expect_arrival(self, name: str) -> None:
        self._inventory.expect(name, name, lambda instance: instance is not None)

    def expect_departure(self, name: str) -> None:
        self._inventory.expect(name, name, lambda instance: instance is None)

    def expect_nothing(self, name: str) -> None:
        self._inventory.expect(name, name, lambda _: True)


class _Source:
    """Lists and reads instances for the fleet's `Inventory`."""

    page_size = PAGE_SIZE
    read_size = 1

    def __init__(self, env: Environment, account: Account, location: Location) -> None:
        self._env = env
        self._account = account
        self._location = location
        self._path = f"{location.zone_path}/instances"

    async def list_all(self) -> dict[str, GceInstance]:
        if (key := owner_key(self._location.cluster)) is None:
            return {}
        query = {"filter": f"labels.{key} = {OWNED}", "fields": f"items({FIELDS}),nextPageToken"}
        async with self._naming_projects():
            listed = await self._account.collect(Call("instances.list", self._path, query=query), GceInstance)
        return {instance.name: instance for instance in listed}

    async def read(self, keys: Sequence[str]) -> dict[str, GceInstance]:
        [name] = keys
        call = Call("instances.get", f"{self._path}/{name}", query={"fields": FIELDS})
        try:
            async with self._naming_projects():
                return {name: await self._account.call(call, GceInstance)}
        except CloudError as error:
            # A project that cannot be found may yet be restored, with its instances.
            if not error.absent or self._location.fault(error):
                raise
            return {}

    def in_flight(self, item: GceInstance) -> bool:
        return item.in_transition

    @contextlib.asynccontextmanager
    async def _naming_projects(self) -> AsyncIterator[None]:
        """Turn the refusal of another project's key into WrongAccount.

        Every call names the project, so another project's key is refused, and never shown an empty list.
        """
        try:
            yield
        except CloudError as error:
            if error.code not in FORBIDDEN:
                raise
            project, key = self._location.project, await Identity.read(self._env, self._location.secret)
            if key.project in ("", project):
                raise
            message = f"the credentials are from the project {key.project}, and may not read the project {project}"
            raise WrongAccount(f"{message}: {error}", code=error.code) from None


def published(instance: GceInstance, stage: Stage, machine: Machine, location: Location) -> Instance:
    """Describe an instance as the Machine's status, labels and spec will show it."""
    return Instance(
        provider_id=location.provider_id(instance.name),
        stage=stage,
        state=instance.status,
        addresses=tuple(Address(type=kind, address=value) for kind, value in _addresses(instance, location)),
        labels={
            keys.REGION_LABEL: location.region,
            keys.ZONE_LABEL: location.zone,
            keys.INSTANCE_TYPE_LABEL: _type_label(instance, machine),
        },
        interruptible=instance.scheduling.preemptible or instance.scheduling.provisioning_model == "SPOT",
        status={"instanceId": instance.name, "instanceState": instance.status},
        spec_defaults=_spec_defaults(machine),
    )


def _addresses(instance: GceInstance, location: Location) -> Iterator[tuple[str, str]]:
    """Yield the addresses in upstream's order, since the first InternalIP links the Node."""
    yield from instance.ip_addresses()
    yield "InternalDNS", f"{instance.name}.{location.zone}.c.{location.project}.internal"
    yield "InternalDNS", f"{instance.name}.c.{location.project}.internal"
    yield "InternalDNS", instance.name


def _type_label(instance: GceInstance, machine: Machine) -> str:
    """Return the spelling that the Machine already uses, for as long as it means the instance's type."""
    actual = last_segment(instance.machine_type)
    in_spec = text_at(machine.provider_spec(), "machineType") or ""
    spellings = (machine.metadata.labels.get(keys.INSTANCE_TYPE_LABEL, ""), in_spec.strip().lower())
    return next((spelling for spelling in spellings if canonical(spelling) == canonical(actual)), actual)


def _spec_defaults(machine: Machine) -> Json:
    """Return what the launch chose where the spec is silent.

    These values are written to the spec only once, when the instance is first published.
    """
    plan, spec = LaunchPlan.of(machine), machine.provider_spec()
    if plan is None or machine.provisioned or not spec:
        return {}
    written: Json = {}
    if plan.unshielded and not lookup(spec, "shieldedInstanceConfig"):
        written["shieldedInstanceConfig"] = dict.fromkeys(SHIELDS, Switch.DISABLED.value)
    # Without `autoDelete: true`, the Machine would look like one whose disk stays. Any other spelling of the key is
    # removed, since two would be ambiguous.
    if (
        plan.disposable_boot_disk
        and isinstance(spec.get("disks"), list)
        and (unsaid := boot_disks_without_auto_delete(spec))
    ):
        written["disks"] = [
            without(disk, "autoDelete") | {"autoDelete": True} if index in unsaid else disk
            for index, disk in enumerate(spec["disks"])
        ]
    return written
