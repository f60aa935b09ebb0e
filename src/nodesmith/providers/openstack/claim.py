"""Which servers are a Machine's, and what proves that they are this cluster's.

A Machine's label, name and providerID only say where to look.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

from nodesmith.api.machine import Machine
from nodesmith.cloud.errors import InvalidConfiguration, Transient
from nodesmith.cloud.provider import Environment
from nodesmith.providers.openstack.ownership import Marks
from nodesmith.providers.openstack.server import PROVIDER_ID, UNKNOWN, Server

SERVER_NOTE = "server"  # in the record's progress: the id that Nova gave, until the providerID holds it


@dataclass(frozen=True, kw_only=True)
class Claim:
    """What a Machine knows of its server, whichever controller launched it."""

    name: str
    published: str | None  # the id in its providerID
    noted: str | None  # the id that Nova gave to its launch
    deleting: bool

    @classmethod
    def of(cls, machine: Machine) -> Self:
        given, record = machine.spec.provider_id, machine.record()
        match = PROVIDER_ID.fullmatch(given)
        if given and not (match or machine.deleting):
            problem = f"{given!r} is not of the form openstack:///<server id>"
            raise InvalidConfiguration(problem, field=("spec", "providerID"))
        return cls(
            name=machine.name,
            published=match["id"].lower() if match else None,
            noted=record.progress.get(SERVER_NOTE) if record else None,
            deleting=machine.deleting,
        )

    @property
    def ids(self) -> list[str]:
        return list(dict.fromkeys(filter(None, (self.published, self.noted))))

    def among(self, candidates: Iterable[Server]) -> list[Server]:
        """Return the servers that count as the Machine's own, with the one to follow first.

        The candidates are the servers that have the Machine's name or one of its ids.
        """
        found = sorted(candidates, key=self._rank)
        if self.deleting:
            return found
        # A lost server is never replaced by another of its name. A server of that name that is being deleted
        # was an earlier Machine's.
        if self.published and all(server.id != self.published for server in found):
            return []
        return [server for server in found if server.id in self.ids or not server.deleting]

    def _rank(self, server: Server) -> tuple[object, ...]:
        """Sort the published server first, then those not in ERROR, then those that started, then the oldest."""
        return server.id != self.published, server.status == "ERROR", server.never_started, server.created, server.id


class Evidence:
    """Decides which of the servers that a Machine leads to are this cluster's.

    `searched` are the marks of the Machine's location.
    """

    def __init__(self, env: Environment, machine: Machine, searched: Marks) -> None:
        self.marks = Marks(machine.namespace, env.cluster_id)
        self._env = env
        self._machine = machine
        self._claim = Claim.of(machine)
        self._searched = searched

    def is_marked(self, server: Server) -> bool:
        """Say whether the server bears this cluster's marks, or Nova gave its id to a launch in this cluster."""
        return server.bears(self.marks) or (server.id == self._claim.noted and self._searched == self.marks)

    def other_cluster(self, server: Server) -> str:
        return "" if self.is_marked(server) else self.marks.cluster_in(server.marking)

    def has_joined(self) -> bool:
        """Say whether the server in the Machine's providerID is, or was, a Node of this cluster."""
        return bool(self._claim.published) and self._env.vouches_for(self._machine, self._machine.spec.provider_id)

    def own(self, servers: Sequence[Server]) -> list[Server]:
        return [server for server in servers if self.is_marked(server) or self._is_node(server)]

    def may_own(self, server: Server) -> bool:
        """Say whether a server may be the Machine's, given that it holds a port with the marks that were searched for.

        Nova may be unable to read the server itself.
        """
        return self._searched == self.marks or bool(self.own([server]))

    def to_report(self, servers: Sequence[Server]) -> Server | None:
        """Return the server that the Machine follows, or else the foreign one that its providerID or label leads to."""
        own = self.own(servers)
        named = [server for server in servers if server.id == self._claim.published]
        foreign = [] if self._claim.published else servers
        server = next(iter(named or own or foreign), None)
        if server and server not in own and server.status == UNKNOWN and not server.tags:
            raise Transient(f"Nova cannot read the server {server.id}; its cell may be down")
        return server

    def _is_node(self, server: Server) -> bool:
        if server.id == self._claim.published:
            return self.has_joined()
        return self._env.vouches_for(self._machine, f"openstack:///{server.id}")
