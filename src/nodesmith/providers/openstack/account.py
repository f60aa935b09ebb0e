"""Calling OpenStack as one entry of a clouds.yaml."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, TypeVar
from urllib.parse import quote

import msgspec

from nodesmith.api.core import Json
from nodesmith.cloud.batch import Batcher
from nodesmith.cloud.errors import CloudError, Transient, Unauthorized
from nodesmith.cloud.inputs import SecretRef, read_credentials
from nodesmith.cloud.provider import Environment
from nodesmith.cloud.ratelimit import RateLimiter
from nodesmith.cloud.threads import Threads
from nodesmith.providers.openstack.cluster import read_ca_bundle
from nodesmith.providers.openstack.credentials import CLOUDS_KEY, read_cloud
from nodesmith.providers.openstack.sdk import NO_ENDPOINT, Connection, Identity, Query, Request, Service

Item = TypeVar("Item")


class ScopeChanged(Transient):
    """The Secret now opens another project or region than the one that the Account serves."""

    def __init__(
        self, problem: str = "the credentials have changed to another project or region", **facts: Any
    ) -> None:
        super().__init__(problem, **facts)


class Account:
    """Makes asynchronous, rate-limited calls to OpenStack with one login.

    Every call uses the Secret and certificates of that moment, and raises only CloudError. An account serves only the
    first project that it logs in to, so no cached answer is ever another project's.
    """

    def __init__(self, env: Environment, threads: Threads, secret: SecretRef, cloud: str) -> None:
        self._env = env
        self._threads = threads
        self._secret = secret
        self._cloud = cloud
        self._inputs: tuple[bytes | None, bytes] | None = None
        self._connection: Connection | None = None
        self._scope = ""
        self._checked: Connection | None = None  # the last connection that was seen to open that scope
        self._superseded = False
        self._logins = Batcher(env, self._log_in, 1)  # a refused login is not repeated for each Machine
        # Refused changes must not slow reads down, nor one service another.
        self._limiters: dict[tuple[Service, bool], RateLimiter] = defaultdict(lambda: RateLimiter(env.clock))

    async def send(self, request: Request) -> Json:
        async with self._limiters[request.service, request.method == "GET"].call("openstack", request.action):
            return await self._threads.run(self._send, await self._connect(), request)

    async def scope(self) -> str:
        """Return the project's id and region. Only new credentials take a call. Raises ScopeChanged."""
        if (connection := await self._connect()) is not self._checked:
            await self._logins.submit(connection)
        return self._scope

    async def fetch(self, request: Request, key: str, shape: type[Item]) -> Item:
        """Return what the reply holds under `key`."""
        return _value_in(request, await self.send(request), key, shape)

    async def create(self, service: Service, collection: str, key: str, fields: object, shape: type[Item]) -> Item:
        return await self.fetch(Request("POST", service, collection, body={key: fields}, of_spec=True), key, shape)

    async def read(self, service: Service, path: str, key: str, shape: type[Item]) -> Item | None:
        """Read a resource. Return None if the service says that there is no such thing."""
        try:
            return await self.fetch(Request("GET", service, path), key, shape)
        except CloudError as error:
            if error.absent:
                return None
            raise

    async def collect(
        self, service: Service, path: str, query: Query, shape: type[Item], *, of_spec: bool = False
    ) -> list[Item]:
        """Read every page of a listing.

        The listing's links are not followed: behind a proxy, they often name an inner address.
        """
        key = path.removeprefix("lbaas/").partition("/")[0].removeprefix("os-").replace("-", "_")
        items: list[Item] = []
        while True:
            request = Request("GET", service, path, query, of_spec=of_spec)
            reply = await self.send(request)
            page = _value_in(request, reply, key, list[shape])  # type: ignore[valid-type]
            items += page
            more = reply.get("next") or any(link.get("rel") == "next" for link in reply.get(f"{key}_links", ()))
            if not (page and more):
                return items
            query = {**query, "marker": reply[key][-1]["id"]}

    async def delete(self, service: Service, path: str) -> None:
        try:
            await self.send(Request("DELETE", service, path))
        except CloudError as error:
            if not error.absent:
                raise

    async def offers(self, service: Service) -> bool:
        """Say whether Keystone's catalogue has an endpoint for the service."""
        try:
            await self.endpoint(service)
        except Unauthorized as error:
            if error.code == NO_ENDPOINT:
                return False
            raise
        return True

    async def endpoint(self, service: Service) -> str:
        return await self._threads.run((await self._connect()).endpoint, service)

    async def new_token(self) -> str:
        return await self._threads.run((await self._connect()).new_token)

    async def identity(self) -> Identity:
        return await self._threads.run((await self._connect()).identity)

    async def project_id(self) -> str:
        return await self._threads.run((await self._connect()).project_id)

    async def region(self) -> str:
        return (await self._connect()).cloud.region_name or ""

    def close(self) -> None:
        if self._connection:
            self._connection.close()

    def _send(self, connection: Connection, request: Request) -> Json:
        self._check_scope(connection)
        return connection.send(request)

    async def _log_in(self, connections: Sequence[Connection]) -> dict[Connection, str]:
        return {connection: await self._threads.run(self._check_scope, connection) for connection in connections}

    def _check_scope(self, connection: Connection) -> str:
        scope = connection.scope()
        self._scope = self._scope or scope
        if scope != self._scope:
            self._superseded = True
            raise ScopeChanged
        self._checked = connection
        return scope

    async def _connect(self) -> Connection:
        if self._superseded:
            raise ScopeChanged
        secret = await read_credentials(self._env, *self._secret)
        document = secret.get(CLOUDS_KEY)
        ca_bundle = await read_ca_bundle(self._env, secret)
        inputs = document, ca_bundle
        if self._connection is None or inputs != self._inputs:
            connection = Connection(read_cloud("/".join(self._secret), document, self._cloud), ca_bundle)
            self.close()
            self._connection, self._inputs = connection, inputs
        return self._connection


def path_of(collection: str, resource_id: str) -> str:
    # Dots are escaped too, or an id of ".." would name the collection's parent.
    return f"{collection}/{quote(resource_id, safe='').replace('.', '%252E')}"


def _value_in(request: Request, reply: Json, key: str, shape: type[Item]) -> Item:
    try:
        return msgspec.convert(reply.get(key), shape)
    except msgspec.ValidationError:
        # A malformed reply must not pass for an empty list, which would count as proof of absence.
        raise Transient(f"{request.action}: the reply does not hold the expected {key}") from None
