"""The toy cloud itself, in memory, and what the sandbox needs of it. The tests use the same one, with its faults."""

import base64
import contextlib
import itertools
import secrets
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass
from ipaddress import IPv4Address

import msgspec
from aiohttp import web

from nodesmith.api.core import Json
from nodesmith.clock import Clock
from nodesmith.cloud.inputs import USER_DATA_KEY
from nodesmith.sandbox.clouds import Cloud, Guest, Preparation
from nodesmith.sandbox.faults import Faults, Traffic
from nodesmith.sandbox.processes import ProcessGroup
from nodesmith.sandbox.serving import drop_reply, serve
from nodesmith.specs.model import text_at
from nodesmith.specs.rules import USER_DATA_SECRET
from toy_cloud.client import CHANGES, ENDPOINT_VARIABLE, KEY, Catalogue, Server, Size
from toy_cloud.rules import USUAL_SECRET

SIZES = {"small": Size(2, 4096), "large": Size(8, 32768)}
FIRST_ADDRESS = IPv4Address("127.66.0.0")


@dataclass(frozen=True)
class Launched:
    server: Server
    token: str
    user_data: bytes
    visible_from: float


class Simulator:
    def __init__(self, clock: Clock) -> None:
        self.faults = Faults()
        self.traffic = Traffic()
        self.images = {"linux"}
        self.accounts: dict[str, str] = {}  # by key
        self.servers: dict[str, Launched] = {}  # by id
        self.networks: set[tuple[str, str]] = set()  # each is an account and a cluster
        self._clock = clock
        self._numbers = itertools.count(1)

    def new_key(self, account: str) -> str:
        key = secrets.token_hex()
        self.accounts[key] = account
        return key

    async def handle(self, request: web.BaseRequest) -> web.Response:
        action, arguments = request.path.lstrip("/"), await request.json()
        changing = action in CHANGES
        self.traffic.note(action, changing=changing)
        account = self.accounts.get(bytes.fromhex(request.headers["Authorization"]).decode(errors="replace"))
        if self.faults.outage:
            raise web.HTTPServiceUnavailable(text="the cloud is down")
        if account is None:
            raise web.HTTPUnauthorized(text="the key is unknown")
        if self.faults.throttles(changing=changing):
            headers = {"Retry-After": str(self.faults.retry_after or "")}
            raise web.HTTPTooManyRequests(text="too many calls", headers=headers)
        if not changing:
            return web.Response(body=msgspec.json.encode(self._read(account, action, arguments)))
        reply = self._change(account, action, arguments)
        await self.traffic.changed(action)
        if action == "CreateServer" and self.faults.take_lost_reply():
            drop_reply(request)
        return web.Response(body=msgspec.json.encode(reply))

    def _read(self, account: str, action: str, arguments: Json) -> object:
        now = self._clock.monotonic()
        visible = [launched.server for launched in self._servers_of(account) if launched.visible_from <= now]
        match action:
            case "GetAccount":
                return account
            case "GetCatalogue":
                return Catalogue(SIZES, sorted(self.images))
            case "ListServers" if self.faults.hide_from_listings:
                return {}
            case "ListServers":
                return {server.name: server for server in visible if server.cluster == arguments["cluster"]}
            case "GetServers":
                return {server.name: server for server in visible if server.name in arguments["names"]}
            case "ListNetworks":
                return [cluster for owner, cluster in self.networks if owner == account]
        raise web.HTTPNotFound(text=f"there is no call {action}")

    def _change(self, account: str, action: str, arguments: Json) -> object:
        match action:
            case "CreateServer":
                return self.create_server(account, arguments)
            case "DeleteServer" if any(each.server.id == arguments["id"] for each in self._servers_of(account)):
                del self.servers[arguments["id"]]
            case "CreateNetwork":
                self.networks.add((account, arguments["cluster"]))
            case "DeleteNetwork":
                self.networks.discard((account, arguments["cluster"]))
        return True

    def create_server(self, account: str, wanted: Json) -> Server:
        for launched in self._servers_of(account):
            if launched.token == wanted["token"]:
                return launched.server
            if launched.server.name == wanted["name"]:
                raise web.HTTPBadRequest(text=f"another server has the name {wanted['name']}")
        if self.faults.no_capacity or self.faults.is_sold_out(wanted["size"], spot=False):
            raise web.HTTPInsufficientStorage(text=f"{wanted['size']} is sold out")
        number = next(self._numbers)
        server = Server(
            id=f"s-{number}",
            account=account,
            name=wanted["name"],
            cluster=wanted["cluster"],
            size=wanted["size"],
            zone=wanted["zone"],
            address=str(FIRST_ADDRESS + number),
        )
        visible_from = self._clock.monotonic() + self.faults.read_lag
        self.servers[server.id] = Launched(server, wanted["token"], base64.b64decode(wanted["user_data"]), visible_from)
        return server

    def _servers_of(self, account: str) -> list[Launched]:
        return [launched for launched in self.servers.values() if launched.server.account == account]


class SandboxCloud:
    """Implements the sandbox's `Cloud`."""

    def __init__(self, simulator: Simulator, url: str) -> None:
        self.description = f"the toy cloud, at {url}"
        self.environ = {ENDPOINT_VARIABLE: url}
        self._simulator = simulator
        self._key = simulator.new_key("sandbox")

    async def prepare(self, provider_spec: Json) -> Preparation:
        if image := text_at(provider_spec, "image"):
            self._simulator.images.add(image)
        credentials = text_at(provider_spec, "credentialsSecret", "name") or USUAL_SECRET
        user_data = text_at(provider_spec, "userDataSecret", "name") or USER_DATA_SECRET
        return Preparation({credentials: {KEY: self._key}, user_data: {USER_DATA_KEY: "#cloud-config"}})

    async def sell_out(self, types: Sequence[str]) -> None:
        self._simulator.faults.sold_out = frozenset(types)

    async def guests(self) -> Sequence[Guest]:
        return [_guest(launched.server) for launched in self._simulator.servers.values()]


def _guest(server: Server) -> Guest:
    return Guest(
        provider_id=server.provider_id,
        node_name=server.name,
        addresses=server.addresses,
        instance_type=server.size,
        region="toyland",
        zone=server.zone,
        architecture="amd64",
        cpus=SIZES[server.size].cpus,
        memory_mib=SIZES[server.size].memory_mib,
    )


@contextlib.asynccontextmanager
async def start(_processes: ProcessGroup) -> AsyncIterator[Cloud]:
    simulator = Simulator(Clock())
    async with serve(simulator.handle) as url:
        yield SandboxCloud(simulator, url)
