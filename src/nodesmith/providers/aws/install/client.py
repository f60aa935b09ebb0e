"""The provider's AWS client, as the installer uses it: with the user's own credentials, and more services."""

import re
from dataclasses import replace
from typing import Any

from nodesmith.api.core import Json
from nodesmith.cloud.errors import CloudError, InvalidConfiguration, NoCapacity, Throttled, Transient, Unauthorized
from nodesmith.cloud.inputs import SecretRef
from nodesmith.providers.aws.account import Account
from nodesmith.providers.aws.errors import ABSENT
from nodesmith.providers.aws.sdk import NO_CREDENTIALS, Sdk
from nodesmith.standalone import StandaloneEnvironment

OWN_CREDENTIALS = SecretRef("", "")
# To a controller, any refusal that is not about a spec is transient. An install should not wait for these.
CAUSES: tuple[tuple[str, type[CloudError]], ...] = (
    ("PriorRequestNotComplete|SlowDown", Throttled),
    ("TooMany.*", NoCapacity),
    (f"{ABSENT.pattern}|(Invalid|Validation|Malformed|Missing|Unsupported|Conflicting).*", InvalidConfiguration),
    ("BucketAlreadyExists", InvalidConfiguration),
)


class Aws:
    """Raises only CloudError. Making one costs nothing."""

    def __init__(self, env: StandaloneEnvironment, region: str, endpoints: list[Json], zone_role: str = "") -> None:
        env.platform_statuses["aws"] = {"region": region, "serviceEndpoints": endpoints}
        self.region = region
        self._sdk = Sdk()
        self.account = Account(env, self._sdk, OWN_CREDENTIALS, region)
        # A private zone of the user's may be in another account.
        self.zone_account = Account(env, self._sdk, OWN_CREDENTIALS, region, zone_role) if zone_role else self.account

    async def sign_in(self) -> dict[str, bytes]:
        """The user's keys, as a Secret would hold them."""
        try:
            return await self.account.keys()
        except Unauthorized as error:
            if error.code != NO_CREDENTIALS:
                raise
            raise Unauthorized(
                "no AWS credentials were found: set AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY,"
                " or write ~/.aws/credentials"
            ) from None

    async def call(self, service: str, action: str, via: Account | None = None, /, **parameters: object) -> Json:
        try:
            return await (via or self.account).call(service, action, **parameters)
        except Transient as error:
            cause = next((cause for pattern, cause in CAUSES if re.fullmatch(pattern, error.code)), None)
            raise (replace(error.recast(cause), retry_after=None) if cause else error) from None

    async def if_present(self, service: str, action: str, via: Account | None = None, /, **parameters: object) -> Json:
        """An empty reply, if what the call is about does not exist."""
        try:
            return await self.call(service, action, via, **parameters)
        except CloudError as error:
            if error.absent:
                return {}
            raise

    async def ec2(self, action: str, /, **parameters: object) -> Json:
        return await self.call("ec2", action, **parameters)

    async def describe(self, kind: str, *filters: Json, **parameters: object) -> list[Any]:
        """Every page of EC2's `Describe<kind>`."""
        key = "Filter" if kind in ("NatGateways", "Hosts") else "Filters"
        return await self.account.collect(f"Describe{kind}", kind, **{key: list(filters)}, **parameters)

    async def iam_get(self, kind: str, name: str) -> Json:
        """A Role, InstanceProfile or User. It is empty if there is none."""
        return dict((await self.if_present("iam", f"Get{kind}", **{f"{kind}Name": name})).get(kind, {}))

    async def iam_list(self, action: str, key: str, /, **parameters: object) -> list[Any]:
        """Every page. It is empty if its subject has gone."""
        items: list[Any] = []
        while True:
            page = await self.if_present("iam", action, **parameters, MaxItems=1000)
            items += page.get(key, ())
            if not page.get("IsTruncated"):
                return items
            parameters["Marker"] = page["Marker"]

    def close(self) -> None:
        self.account.close()
        self.zone_account.close()
        self._sdk.close()
