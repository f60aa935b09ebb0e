"""Reading one cluster's servers in one project, and their console logs."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Literal, NamedTuple

from nodesmith.cloud.errors import Transient
from nodesmith.cloud.inventory import Inventory
from nodesmith.cloud.provider import Environment
from nodesmith.providers.openstack.account import Account, path_of
from nodesmith.providers.openstack.claim import Claim
from nodesmith.providers.openstack.ownership import Marks
from nodesmith.providers.openstack.sdk import Query, Request, Service
from nodesmith.providers.openstack.server import UNKNOWN, Server

Servers = tuple[Server, ...]

POLL_PAUSE = 10.0  # a build takes longer, and Nova asks Neutron about every server that it lists


CONSOLE_LINES = 500


class Key(NamedTuple):
    """What servers are looked up by.

    A Machine's name finds its duplicates too. An id finds a server that was renamed, or that listings skip.
    """

    by: Literal["name", "id"]
    value: str


class Fleet:
    """Finds Machines' servers in a shared, polled listing, and wakes a Machine when its server changes."""

    def __init__(self, env: Environment, account: Account, marks: Marks) -> None:
        self._marks = marks
        self._inventory = Inventory(env, _Source(account, marks), page_pause=POLL_PAUSE)

    async def servers(self, claim: Claim) -> list[Server]:
        """Return the Machine's servers, with the one to follow first. An empty answer always rests on a direct read."""
        name = Key("name", claim.name)
        found = list(await self._inventory.get(name, claim.name) or ())
        if found and not claim.ids and not claim.among(found):
            found = list(await self._inventory.get(name, claim.name, fresh=True) or ())
        for server_id in claim.ids:
            if all(server.id != server_id for server in found):
                # A deletion is followed by name, so the last listing's entry for the id outlasts the server.
                found += await self._inventory.get(Key("id", server_id), claim.name, fresh=claim.deleting) or ()
        return claim.among(found)

    async def reread(self, claim: Claim) -> None:
        """Read the Machine's servers past the cache, under the keys by which `servers` finds them."""
        found = await self._inventory.get(Key("name", claim.name), claim.name, fresh=True) or ()
        for server_id in claim.ids:
            if all(server.id != server_id for server in found):
                await self.read(claim, server_id)

    async def read(self, claim: Claim, server_id: str) -> Server | None:
        """Read any server of the project, as it is now."""
        found = await self._inventory.get(Key("id", server_id), claim.name, fresh=True)
        return found[0] if found else None

    async def with_fault(self, claim: Claim, server: Server) -> Server:
        """Return the server with its fault.

        A listing takes its faults from one cell's database, and so lacks those of the other cells.
        """
        if server.fault.message:
            return server
        return await self.read(claim, server.id) or server

    def is_namesake(self, claim: Claim, server: Server) -> bool:
        """Say whether a server has the Machine's name and this cluster's marks. An unreadable one may, so it counts."""
        return server.status == UNKNOWN or (server.name == claim.name and server.bears(self._marks))

    def note_launch(self, claim: Claim, server_id: str) -> None:
        """Remember a launch. Until the next poll, Nova's acceptance stands for the server."""
        server = Server(id=server_id, name=claim.name, status="BUILD", tags=frozenset(self._marks.tags()))
        self._inventory.put(Key("name", claim.name), claim.name, (server,))

    def expect_launch(self, claim: Claim) -> None:
        self._inventory.expect(Key("name", claim.name), claim.name, lambda found: bool(claim.among(found or ())))

    def expect_change(self, claim: Claim, server: Server, changed: Callable[[Server], bool]) -> None:
        """Poll until `changed` holds for the server, or the server has vanished."""

        def arrived(found: Servers | None) -> bool:
            return all(changed(seen) for seen in found or () if seen.id == server.id)

        by_name = server.name == claim.name and server.bears(self._marks)
        self._inventory.expect(Key("name", claim.name) if by_name else Key("id", server.id), claim.name, arrived)


def name_patterns(names: Iterable[str]) -> list[str]:
    """Return regular expressions that match these names and few others, one for each length.

    Nova escapes every `|` for MySQL, so alternatives are given a character at a time. Names are DNS names.
    """
    by_length = defaultdict(list)
    for name in names:
        by_length[len(name)].append(name)
    return ["^" + "".join(map(_any_of, zip(*group, strict=True))) + "$" for group in by_length.values()]


async def console_output(account: Account, server_id: str) -> str:
    body = {"os-getConsoleOutput": {"length": CONSOLE_LINES}}
    request = Request("POST", Service.NOVA, f"{path_of('servers', server_id)}/action", body=body)
    return await account.fetch(request, "output", str)


class _Source:
    """Reads servers from Nova for the inventory."""

    page_size = 1000  # Nova's max_limit, unless its operator has changed it
    read_size = 10  # more names than this make a pattern that matches most of their MachineSet

    def __init__(self, account: Account, marks: Marks) -> None:
        self._account = account
        self._marks = marks

    async def list_all(self) -> dict[Key, Servers]:
        listed = await self._list({"tags-any": f"{self._marks.tag},{self._marks.installer_tag}"})
        return self._by_name(listed) | {Key("id", server.id): (server,) for server in listed}

    async def read(self, keys: Sequence[Key]) -> dict[Key, Servers]:
        found: dict[Key, Servers] = {}
        for pattern in name_patterns(key.value for key in keys if key.by == "name"):
            found |= self._by_name(await self._list({"name": pattern}))
        for key in keys:
            if key.by == "id" and (server := await self._get(key.value)):
                found[key] = (server,)
        return found

    def in_flight(self, item: Servers) -> bool:
        return any(server.in_transition for server in item)

    async def _list(self, query: Query) -> list[Server]:
        return await self._account.collect(Service.NOVA, "servers/detail", query, Server)

    async def _get(self, server_id: str) -> Server | None:
        try:
            return await self._account.read(Service.NOVA, path_of("servers", server_id), "server", Server)
        except Transient as error:
            # Before microversion 2.69, this is how Nova reports a cell that is down. Other cells must still be read.
            if error.code == "500":
                return Server(id=server_id, status=UNKNOWN)
            raise

    def _by_name(self, servers: Iterable[Server]) -> dict[Key, Servers]:
        groups: dict[Key, Servers] = defaultdict(tuple)
        for server in sorted(servers, key=lambda server: server.id):
            if server.bears(self._marks):
                groups[Key("name", server.name)] += (server,)
        return dict(groups)


def _any_of(characters: Iterable[str]) -> str:
    choices = "".join(sorted(set(characters)))  # which puts a hyphen first, where it means itself
    return choices if len(choices) == 1 and choices != "." else f"[{choices}]"
