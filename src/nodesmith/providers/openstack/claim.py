"""Which servers are a Machine's, and which of them its status follows."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

from nodesmith.api.machine import Machine
from nodesmith.cloud.errors import InvalidConfiguration
from nodesmith.providers.openstack.server import PROVIDER_ID, Server

SERVER_NOTE = "server"  # in the record's progress: the id that Nova gave, until the providerID holds it


@dataclass(frozen=True, kw_only=True)
class Claim:
    """What a Machine knows of its server, whichever controller launched it."""

    name: str
    published: str | None  # the id in its providerID
    noted: str | None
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
        """Of servers with the Machine's name or ids, return those that count as its own.

        The one to follow comes first.
        """
        found = sorted(candidates, key=self._rank)
        if self.deleting:
            return found
        # No namesake takes the place of a lost server, and one on its way out was an earlier Machine's.
        if self.published and all(server.id != self.published for server in found):
            return []
        return [server for server in found if server.id in self.ids or not server.deleting]

    def _rank(self, server: Server) -> tuple[object, ...]:
        return server.id != self.published, server.status == "ERROR", server.never_started, server.created, server.id
