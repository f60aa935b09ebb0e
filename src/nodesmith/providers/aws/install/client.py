"""Adapts the provider's AWS client for the installer, which uses the user's own credentials and more services."""

from typing import Any

from nodesmith.api.core import Json
from nodesmith.cloud.errors import CloudError, Transient, Unauthorized
from nodesmith.cloud.inputs import SecretRef
from nodesmith.providers.aws.account import Account
from nodesmith.providers.aws.errors import for_installer
from nodesmith.providers.aws.sdk import NO_CREDENTIALS, Sdk
from nodesmith.standalone import StandaloneEnvironment

OWN_CREDENTIALS = SecretRef("", "")


class Aws:
    """Calls AWS as the user, in one region. It raises only CloudError, and making one costs nothing."""

    def __init__(self, env: StandaloneEnvironment, region: str, endpoints: list[Json], zone_role: str = "") -> None:
        env.platform_statuses["aws"] = {"region": region, "serviceEndpoints": endpoints}
        self.region = region
        self._sdk = Sdk()
        self.account = Account(env, self._sdk, OWN_CREDENTIALS, region)
        # A private zone of the user's may be in another account.
        self.zone_account = Account(env, self._sdk, OWN_CREDENTIALS, region, zone_role) if zone_role else self.account

    async def sign_in(self) -> dict[str, bytes]:
        """Return the user's keys, as a Secret would hold them."""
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
        """Call AWS, as the user or `via` another account. A refusal that no wait would cure is not Transient."""
        try:
            return await (via or self.account).call(service, action, **parameters)
        except Transient as error:
            raise for_installer(error) from None

    async def if_present(self, service: str, action: str, via: Account | None = None, /, **parameters: object) -> Json:
        """Call AWS, and return an empty reply if what the call is about does not exist."""
        try:
            return await self.call(service, action, via, **parameters)
        except CloudError as error:
            if error.absent:
                return {}
            raise

    async def ec2(self, action: str, /, **parameters: object) -> Json:
        return await self.call("ec2", action, **parameters)

    async def describe(self, kind: str, *filters: Json, **parameters: object) -> list[Any]:
        """Return every page of EC2's `Describe<kind>`."""
        key = "Filter" if kind in ("NatGateways", "Hosts") else "Filters"
        return await self.account.collect(f"Describe{kind}", kind, **{key: list(filters)}, **parameters)

    async def iam_get(self, kind: str, name: str) -> Json:
        """Return a Role, InstanceProfile or User. It is empty if there is none."""
        return dict((await self.if_present("iam", f"Get{kind}", **{f"{kind}Name": name})).get(kind, {}))

    async def iam_list(self, action: str, key: str, /, **parameters: object) -> list[Any]:
        """Return every page of an IAM listing. It is empty if its subject has gone."""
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
