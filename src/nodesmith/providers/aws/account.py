"""Calls AWS as one identity, in one region."""

import contextlib
from collections import defaultdict
from typing import Any

from nodesmith.api.core import Json
from nodesmith.cloud.cache import Cache
from nodesmith.cloud.errors import CloudError
from nodesmith.cloud.inputs import SecretRef, read_credentials
from nodesmith.cloud.provider import Environment
from nodesmith.cloud.ratelimit import RateLimiter
from nodesmith.providers.aws.cluster import ClusterSettings, read_ca_bundle
from nodesmith.providers.aws.credentials import as_secret
from nodesmith.providers.aws.launcher import Launcher
from nodesmith.providers.aws.sdk import Connection, Sdk, Settings

ASK_AGAIN = 5.0  # seconds for which all Machines share a failure to learn the account's id
SMALLEST_PAGE = 5


class Account:
    """Calls AWS with one Secret in one region, at a limited rate, and raises only CloudError.

    Every call uses the Secret, endpoints and certificates of that moment.
    """

    def __init__(self, env: Environment, sdk: Sdk, secret: SecretRef, region: str, role: str = "") -> None:
        self._env = env
        self._sdk = sdk
        self._secret = secret
        self._region = region
        self._role = role
        self._connection: Connection | None = None
        self._inquiries: Cache[Connection, CloudError | None] = Cache(env.clock, ASK_AGAIN)
        # EC2 keeps a bucket for each action, so refused launches do not slow reads down.
        self._limiters: dict[tuple[str, str], RateLimiter] = defaultdict(lambda: RateLimiter(env.clock))

    async def call(self, service: str, action: str, /, **parameters: object) -> Json:
        async with self._limiters[service, action].call("aws", f"{service}:{action}"):
            connection = await self._connect()
            return await self._sdk.threads.run(connection.call, service, action, parameters)

    async def run_instances(self, launcher: Launcher, parameters: Json) -> Json:
        """Make the call as `call` would, but with a thread only for what blocks."""
        async with self._limiters["ec2", "RunInstances"].call("aws", "ec2:RunInstances"):
            connection, threads = await self._connect(), self._sdk.threads
            endpoint = connection.ec2 or await threads.run(connection.locate_ec2)
            keys = connection.fixed_keys or await threads.run(connection.keys)
            reply = await launcher.run_instances(endpoint, keys, parameters)
        connection.note_account("RunInstances", reply)
        return reply

    async def collect(self, action: str, key: str, /, **parameters: object) -> list[Any]:
        """Return the list under `key`, from every page of an EC2 listing."""
        page = await self.call("ec2", action, **parameters)
        items = list(page.get(key, ()))
        while token := page.get("NextToken"):
            page = await self.call("ec2", action, **parameters, NextToken=token)
            items += page.get(key, ())
        return items

    @property
    def last_id(self) -> str:
        """The account that answered the latest calls, if it is known."""
        return self._connection.account if self._connection else ""

    async def id(self) -> str:
        """Return the id of the account that the credentials open, or nothing if AWS cannot be made to tell."""
        connection = await self._connect()
        if not connection.account and (error := await self._inquiries.get(connection, self._inquire)):
            raise error.with_traceback(None)
        return connection.account

    async def _inquire(self) -> CloudError | None:
        """Ask AWS which account the credentials open.

        Any instance tells its owner. STS is the last resort, since a private VPC often has no way to it.
        """
        try:
            connection = await self._connect()
            await self.call("ec2", "DescribeInstances", MaxResults=SMALLEST_PAGE)
        except CloudError as error:
            return error
        if not connection.account and connection.settings.reaches("sts"):
            with contextlib.suppress(CloudError):
                await self.call("sts", "GetCallerIdentity")
        return None

    async def reaches(self, service: str) -> bool:
        return (await self._connect()).settings.reaches(service)

    async def is_at_aws(self) -> bool:
        """Say whether EC2's endpoint is AWS's own."""
        return await self._sdk.threads.run((await self._connect()).is_at_aws)

    async def keys(self) -> dict[str, bytes]:
        """Return the credentials of this moment, as a Secret would hold them."""
        return as_secret(await self._sdk.threads.run((await self._connect()).keys))

    async def presigned_url(self, bucket: str, key: str, seconds: int) -> str:
        return await self._sdk.threads.run((await self._connect()).presigned_url, bucket, key, seconds)

    def close(self) -> None:
        if self._connection:
            self._connection.close()

    async def _connect(self) -> Connection:
        settings = Settings(
            region=self._region,
            secret_name="/".join(self._secret),
            secret=await read_credentials(self._env, *self._secret) if self._secret.name else None,
            endpoints=ClusterSettings.read(self._env).endpoints,
            ca_bundle=await read_ca_bundle(self._env),
            role=self._role,
        )
        if self._connection is None or self._connection.settings != settings:
            self.close()
            self._connection = Connection(self._sdk, settings)
        return self._connection
