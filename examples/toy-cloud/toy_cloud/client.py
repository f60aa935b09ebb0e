"""The toy cloud's API, and its client. A call is a POST of JSON to the call's name. Every failure is a CloudError."""

import math
import os
from collections import defaultdict
from typing import TypeVar

import aiohttp
import msgspec

from nodesmith.api.core import Address
from nodesmith.cloud.cache import Cache
from nodesmith.cloud.egress import EgressRequest
from nodesmith.cloud.errors import (
    CloudError,
    InvalidConfiguration,
    MissingInput,
    NoCapacity,
    Throttled,
    Transient,
    Unauthorized,
)
from nodesmith.cloud.inputs import SecretRef, read_credentials
from nodesmith.cloud.provider import Environment
from nodesmith.cloud.ratelimit import RateLimiter
from nodesmith.fence import fence_tracing

Reply = TypeVar("Reply")

ENDPOINT_VARIABLE = "TOY_ENDPOINT"
KEY = "key"  # of the credentials Secret
CHANGES = ("CreateServer", "DeleteServer", "CreateNetwork", "DeleteNetwork")
# Any other failure may have taken effect, and so is Transient.
CAUSES: dict[int, type[CloudError]] = {400: InvalidConfiguration, 401: Unauthorized, 429: Throttled, 507: NoCapacity}


class Size(msgspec.Struct, frozen=True):
    cpus: int
    memory_mib: int


class Catalogue(msgspec.Struct, frozen=True):
    sizes: dict[str, Size]
    images: list[str]


class Server(msgspec.Struct, frozen=True, kw_only=True):
    """It runs from the moment that it is made. Its name is unique in its account."""

    id: str
    account: str
    name: str
    cluster: str
    size: str
    zone: str
    address: str

    @property
    def provider_id(self) -> str:
        return f"toy://{self.zone}/{self.id}"

    @property
    def addresses(self) -> tuple[Address, ...]:
        """A kubelet's certificate is approved only if its Machine has the Node's name as an InternalDNS address."""
        return Address(type="InternalIP", address=self.address), Address(type="InternalDNS", address=self.name)


class Client:
    """Calls the cloud with the key in one Secret, which it reads for each call, so that a rotation takes effect."""

    def __init__(self, env: Environment, secret: SecretRef) -> None:
        self._env = env
        self._secret = secret
        self._limiters = defaultdict[bool, RateLimiter](lambda: RateLimiter(env.clock))  # for reads, and for changes
        self._accounts = Cache[bytes, str](env.clock, math.inf)
        self._catalogue = Cache[None, Catalogue](env.clock, 600)
        # The fence stops a leader whose term is over, and the request class obeys the cluster's proxy.
        self._http = aiohttp.ClientSession(
            timeout=aiohttp.ClientTimeout(30), trace_configs=fence_tracing(), request_class=EgressRequest
        )

    async def account(self) -> str:
        return await self._accounts.get(await self._key(), lambda: self.call("GetAccount", str))

    async def catalogue(self) -> Catalogue:
        return await self._catalogue.get(None, lambda: self.call("GetCatalogue", Catalogue))

    async def call(self, action: str, reply_type: type[Reply], **arguments: object) -> Reply:
        if not (endpoint := os.environ.get(ENDPOINT_VARIABLE)):
            raise MissingInput("the toy cloud's address is unknown", hint=f"set {ENDPOINT_VARIABLE}")
        headers = {"Authorization": (await self._key()).hex()}
        async with self._limiters[action in CHANGES].call("toy", action):
            try:
                async with self._http.post(f"{endpoint}/{action}", json=arguments, headers=headers) as reply:
                    if not reply.ok:
                        cause, delay = CAUSES.get(reply.status, Transient), reply.headers.get("Retry-After", "")
                        raise cause(await reply.text(), retry_after=int(delay) if delay.isdecimal() else None)
                    return msgspec.json.decode(await reply.read(), type=reply_type)
            except (aiohttp.ClientError, OSError, msgspec.DecodeError) as error:
                raise Transient(f"{action} got no answer: {type(error).__name__}") from None

    async def close(self) -> None:
        await self._http.close()

    async def _key(self) -> bytes:
        return (await read_credentials(self._env, *self._secret)).get(KEY, b"")
