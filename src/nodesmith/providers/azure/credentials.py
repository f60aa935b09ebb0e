"""Turning a Secret into an Azure identity.

The Secret's values choose the kind of credential. Kinds are never tried one after another.
"""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from azure.core.credentials_async import AsyncTokenCredential
from azure.core.pipeline import PipelineRequest
from azure.core.pipeline.transport import AioHttpTransport
from azure.identity.aio import ClientAssertionCredential, ClientSecretCredential, ManagedIdentityCredential

from nodesmith.cloud.errors import Unauthorized
from nodesmith.cloud.inputs import SecretRef, read_credentials
from nodesmith.cloud.provider import Environment

SUBSCRIPTION, REGION, GROUP = "azure_subscription_id", "azure_region", "azure_resourcegroup"
TENANT, CLIENT, CLIENT_SECRET = "azure_tenant_id", "azure_client_id", "azure_client_secret"
TOKEN_FILE, MANAGED_IDENTITY = "azure_federated_token_file", "azure_use_managed_identity"
USUAL_TOKEN_FILE = "/var/run/secrets/openshift/serviceaccount/token"
ADFS = "adfs"


@dataclass(frozen=True)
class SecretValues:
    """The values of a credentials Secret, with the process's environment as a fallback for the login's keys."""

    ref: SecretRef
    values: Mapping[str, str] = field(repr=False)

    @classmethod
    async def read(cls, env: Environment, ref: SecretRef) -> Self:
        inherited = {key: os.environ.get(key.upper(), "") for key in (TENANT, CLIENT, CLIENT_SECRET, TOKEN_FILE)}
        data = await read_credentials(env, *ref)
        values = inherited | {key: value.decode("utf-8-sig", "replace") for key, value in data.items()}
        return cls(ref, {key: value.strip() for key, value in values.items()})

    def get(self, key: str) -> str:
        return self.values.get(key, "")

    def identifier(self, key: str) -> str:
        """Return a required value that becomes part of a URL."""
        if not re.fullmatch(r"[0-9A-Za-z][0-9A-Za-z.-]*", value := self.get(key)):
            raise self.unusable(f"{key} is not an id" if value else f"it needs {key}")
        return value

    def unusable(self, problem: str) -> Unauthorized:
        return Unauthorized(f"the credentials Secret {self.ref.namespace}/{self.ref.name} cannot be used: {problem}")


@dataclass(frozen=True, kw_only=True)
class Identity:
    """Who signs in, and how: with a client secret, a federated token or a managed identity."""

    client: str
    managed: bool = False
    tenant: str = ""
    secret: str = field(default="", repr=False)
    token_file: str = ""

    @classmethod
    def of(cls, values: SecretValues) -> Self:
        if (managed := values.get(MANAGED_IDENTITY).lower()) not in ("", "true", "false"):
            raise values.unusable(f"{MANAGED_IDENTITY} must be true or false")
        if managed == "true":
            return cls(client=values.get(CLIENT), managed=True)
        return cls(
            client=values.identifier(CLIENT),
            tenant=values.identifier(TENANT),
            secret=values.get(CLIENT_SECRET),
            token_file=values.get(TOKEN_FILE) or USUAL_TOKEN_FILE,
        )

    def credential(self, authority: str, transport: AioHttpTransport) -> AsyncTokenCredential:
        # The controller does the retrying, without holding a worker.
        options: dict[str, Any] = {"transport": transport, "retry_total": 0}
        if self.managed:
            # Or the SDK would turn to workload identity wherever that one's variables happen to be set.
            options["_exclude_workload_identity_credential"] = True
            return ManagedIdentityCredential(client_id=self.client or None, **options)
        tenant, options["authority"] = self.tenant, authority.removesuffix(f"/{ADFS}")
        if options["authority"] != authority:
            tenant, options["raw_request_hook"] = ADFS, _address_adfs
        if self.secret:
            return ClientSecretCredential(tenant, self.client, self.secret, **options)
        return ClientAssertionCredential(tenant, self.client, self._read_token, **options)

    def _read_token(self) -> str:
        """Read the token afresh for each sign-in, since the kubelet rotates it."""
        try:
            return Path(self.token_file).read_text().strip()
        except (OSError, ValueError) as error:
            cause = error.strerror if isinstance(error, OSError) else "it is not text"
            problem = f"there is no {CLIENT_SECRET}, and the federated token {self.token_file} cannot be read: {cause}"
            raise Unauthorized(problem) from None


def _address_adfs(request: PipelineRequest[Any]) -> None:
    """Point a sign-in request at AD FS.

    A disconnected Stack Hub signs in with AD FS, which has no v2.0 path. The SDK's async client knows no other.
    """
    request.http_request.url = request.http_request.url.replace("/oauth2/v2.0/", "/oauth2/")
