"""A Nova server, and what a Machine shows of it."""

import re
from collections.abc import Sequence
from datetime import timedelta

import msgspec

from nodesmith.api import keys
from nodesmith.api.core import Address
from nodesmith.api.machine import Machine
from nodesmith.cloud.provider import Instance, Stage
from nodesmith.providers.openstack.errors import stable
from nodesmith.providers.openstack.ownership import INSTALLER_KEY, Marks, installer_tag

PROVIDER_ID = re.compile(r"openstack://[^/]*/(?P<id>[0-9a-fA-F-]{36})")
ID_ANNOTATION, LEGACY_ANNOTATION = "openstack-resourceId", "instance-status"
ADDRESS_TYPES = {"fixed": "InternalIP", "floating": "ExternalIP"}
UNKNOWN = "UNKNOWN"  # Nova's word for a server whose cell it cannot reach
ASK_AGAIN = timedelta(minutes=10)


class ServerAddress(msgspec.Struct, frozen=True):
    addr: str
    version: int
    type: str = msgspec.field(default="fixed", name="OS-EXT-IPS:type")


class _Flavor(msgspec.Struct, frozen=True):
    original_name: str = ""


class _ImageLink(msgspec.Struct, frozen=True):
    id: str = ""


class _Fault(msgspec.Struct, frozen=True):
    message: str | None = None


class AttachedVolume(msgspec.Struct, frozen=True):
    id: str
    delete_on_termination: bool = False


class Server(msgspec.Struct, frozen=True, kw_only=True):
    """A server as Nova reports it."""

    id: str
    name: str = ""
    status: str
    task: str | None = msgspec.field(default=None, name="OS-EXT-STS:task_state")
    zone: str | None = msgspec.field(default=None, name="OS-EXT-AZ:availability_zone")
    created: str = ""  # ISO 8601 in UTC, so it sorts
    launched_at: str | None = msgspec.field(default=None, name="OS-SRV-USG:launched_at")
    flavor: _Flavor = _Flavor()
    image: _ImageLink | str | None = None  # an empty string, if it boots from a volume
    tags: frozenset[str] = frozenset()
    metadata: dict[str, str] = {}
    addresses: dict[str, tuple[ServerAddress, ...]] = {}
    fault: _Fault = _Fault()
    locked: bool = False
    volumes: tuple[AttachedVolume, ...] = msgspec.field(default=(), name="os-extended-volumes:volumes_attached")

    @property
    def image_id(self) -> str:
        return self.image.id if isinstance(self.image, _ImageLink) else ""

    @property
    def deleting(self) -> bool:
        """Say whether the server is being deleted. Nova clears the task a moment before it stops listing the server."""
        return self.task in ("deleting", "soft-deleting") or self.status == "DELETED"

    def needs_deleting(self, waited: timedelta) -> bool:
        """Say whether Nova should be asked to delete the server.

        A deletion whose host died never ends. Asked again, Nova ends it without the host, or ignores the call.
        """
        return not self.deleting or waited > ASK_AGAIN

    @property
    def in_transition(self) -> bool:
        return self.deleting or self.status in ("BUILD", UNKNOWN)

    @property
    def never_started(self) -> bool:
        return self.status == "BUILD" or (self.status in ("ERROR", UNKNOWN) and not self.launched_at)

    @property
    def trouble(self) -> str:
        """Describe the fault of a server that is in ERROR."""
        return f"the server {self.id} is in ERROR: {stable(self.fault.message or 'Nova gives no reason')}"

    @property
    def marking(self) -> set[str]:
        """Return the server's tags, counting the mark that early installers put in metadata alone."""
        cluster = self.metadata.get(INSTALLER_KEY)
        return {*self.tags, installer_tag(cluster)} if cluster else set(self.tags)

    def bears(self, marks: Marks) -> bool:
        return marks.are_on(self.marking)


def published(server: Server, machine: Machine, region: str, subport_ips: Sequence[str] = ()) -> Instance:
    """Return what the Machine shows of the server."""
    legacy = {LEGACY_ANNOTATION: None} if LEGACY_ANNOTATION in machine.metadata.annotations else {}
    return Instance(
        provider_id=machine.spec.provider_id or f"openstack:///{server.id}",
        stage=_stage(server, machine),
        state=server.status,
        in_error=server.status == "ERROR",
        addresses=addresses(server, machine.name, subport_ips) if server.addresses else None,
        labels=_labels(server, machine, region),
        annotations={ID_ANNOTATION: server.id, **legacy},
    )


def addresses(server: Server, machine_name: str, subport_ips: Sequence[str] = ()) -> tuple[Address, ...]:
    """Return the server's addresses.

    Nova lists the networks in the order of the server's interfaces, so the primary address comes first.
    """
    ips = [
        Address(type=ADDRESS_TYPES[address.type], address=address.addr)
        for on_network in server.addresses.values()
        for address in sorted(on_network, key=lambda address: address.version)
        if address.type in ADDRESS_TYPES
    ]
    ips += (Address(type="InternalIP", address=ip) for ip in subport_ips)
    return (*ips, Address(type="Hostname", address=machine_name), Address(type="InternalDNS", address=machine_name))


def _stage(server: Server, machine: Machine) -> Stage:
    """Return the server's stage.

    A server counts as launched only once it has started, so that one which never does can fail its Machine.
    """
    if machine.provisioned:
        return Stage.STARTING if server.status == "BUILD" else Stage.STARTED
    return Stage.LAUNCHING if server.never_started else Stage.STARTED


def _labels(server: Server, machine: Machine, region: str) -> dict[str, str]:
    labels = {
        keys.REGION_LABEL: region,
        keys.ZONE_LABEL: server.zone or "",
        keys.INSTANCE_TYPE_LABEL: server.flavor.original_name,
    }
    if all(machine.metadata.labels.get(key) for key in labels):
        return {}
    # OpenStack allows names that a label cannot hold, and the API server would refuse the providerID along with one.
    return {key: value for key, value in labels.items() if value and keys.LABEL_VALUE.fullmatch(value)}
