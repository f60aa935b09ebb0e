"""The storage account, and the blobs in it: `bootstrap.ign`, and the copy of the boot disk."""

import base64
import hashlib
import hmac
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from http import HTTPStatus
from urllib.parse import urlencode

import aiohttp
from azure.core.exceptions import AzureError
from azure.core.rest import HttpRequest

from nodesmith.api.core import Json
from nodesmith.cloud.errors import InvalidConfiguration, Throttled, Transient, Unauthorized
from nodesmith.install.builder import InfraResource, Presence
from nodesmith.providers.azure.account import unanswered
from nodesmith.providers.azure.install.context import BuildContext
from nodesmith.providers.azure.install.kinds import STORAGE
from nodesmith.providers.azure.install.names import IGNITION_CONTAINER
from nodesmith.providers.azure.resources import Target
from nodesmith.specs.model import text_at

VERSION = "2021-08-06"
LIFETIME = timedelta(hours=1)
IGNITION = f"{IGNITION_CONTAINER}/bootstrap.ign"
COPY_STATES = {"success": Presence.READY, "pending": Presence.BUSY}
CAUSES = {403: Unauthorized, 429: Throttled, 503: Throttled, 400: InvalidConfiguration, 404: InvalidConfiguration}


def container_in(account: Target, name: str) -> Target:
    return account.below("blobServices", "default", "containers", name)


def signature(account: str, key: str, blob: str, permissions: str, expiry: datetime) -> dict[str, str]:
    """Return the query of a service SAS for one blob."""
    until = f"{expiry.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}"
    signed = [permissions, "", until, f"/blob/{account}/{blob}", "", "", "https", VERSION, "b", *[""] * 7]
    digest = hmac.digest(base64.b64decode(key), "\n".join(signed).encode(), "sha256")
    return {
        "sp": permissions,
        "se": until,
        "spr": "https",
        "sv": VERSION,
        "sr": "b",
        "sig": base64.b64encode(digest).decode(),
    }


class Storage:
    """Creates the cluster's storage account, and writes and signs its blobs."""

    def __init__(self, context: BuildContext) -> None:
        self._context = context
        self._key = ""

    @property
    def account(self) -> Target:
        return self._context.group.one(STORAGE, self._context.names.storage_account)

    def account_resource(self) -> InfraResource:
        properties = {"allowBlobPublicAccess": False, "minimumTlsVersion": "TLS1_2", "supportsHttpsTrafficOnly": True}
        body = self._context.located(properties, kind="StorageV2", sku={"name": "Standard_LRS"})
        return self._context.resource(self.account, lambda: body)

    def ignition_resources(self, ignition: bytes) -> list[InfraResource]:
        checksum = base64.b64encode(hashlib.md5(ignition, usedforsecurity=False).digest()).decode()

        async def find() -> Presence:
            if (found := await self._send("HEAD", IGNITION)) is None:
                return Presence.ABSENT
            return Presence.READY if found.get("Content-MD5") == checksum else Presence.UNFINISHED

        headers = {"x-ms-blob-type": "BlockBlob", "Content-MD5": checksum}
        container = self._container_resource(IGNITION)
        blob = InfraResource(
            name=f"blob {IGNITION}",
            find=find,
            make=lambda: self._send("PUT", IGNITION, headers, ignition),
            needs=[container.name],
        )
        return [container, blob]

    def copy_resources(self, blob: str, source: str) -> list[InfraResource]:
        """Return a container, and a blob in it that is copied from a URL.

        Azure makes the copy by itself, and goes on if we are killed.
        """
        begun, fault = False, ""

        async def find() -> Presence:
            nonlocal fault
            if (found := await self._send("HEAD", blob)) is None:
                return Presence.ABSENT
            fault = found.get("x-ms-copy-status-description", "")
            return COPY_STATES.get(found.get("x-ms-copy-status", ""), Presence.UNFINISHED)

        async def make() -> None:
            nonlocal begun
            if begun and fault:
                raise InvalidConfiguration(f"Azure could not copy the stream's disk: {fault}")
            await self._send("PUT", blob, {"x-ms-copy-source": source})
            begun = True

        container = self._container_resource(blob)
        return [container, InfraResource(name=f"blob {blob}", find=find, make=make, needs=[container.name])]

    def url(self, blob: str) -> str:
        """Return a blob's URL. The endpoint comes from Resource Manager, so it follows an override of that."""
        if not (endpoint := text_at(self._context.found[self.account], "properties", "primaryEndpoints", "blob")):
            raise Transient("the storage account has no endpoint yet")
        return f"{endpoint.rstrip('/')}/{blob}"

    async def signed_url(self, blob: str, permissions: str) -> str:
        client = self._context.client
        if not self._key:
            self._key = (await client.account.post(self.account.below("listKeys"), Json))["keys"][0]["value"]
        query = signature(self.account.name, self._key, blob, permissions, client.env.clock.now() + LIFETIME)
        return f"{self.url(blob)}?{urlencode(query)}"

    def _container_resource(self, blob: str) -> InfraResource:
        container = container_in(self.account, blob.partition("/")[0])
        body = {"properties": {"publicAccess": "None"}}
        return self._context.resource(container, lambda: body, [self.account], tagged=False)

    async def _send(
        self, method: str, blob: str, headers: Mapping[str, str] = {}, content: bytes | None = None
    ) -> Mapping[str, str] | None:
        """Send a request for a blob. Return the reply's headers, or None for a blob that is not there."""
        action = f"{'reading' if method == 'HEAD' else 'writing'} {blob}"
        url = await self.signed_url(blob, "r" if method == "HEAD" else "cw")
        request = HttpRequest(method, url, headers={"x-ms-version": VERSION, **headers}, content=content)
        try:
            response = await self._context.client.transports.get().send(request)
        except (AzureError, aiohttp.ClientError, TimeoutError) as error:
            raise unanswered(action, error) from None
        if (status := response.status_code) < HTTPStatus.MULTIPLE_CHOICES:
            replied: Mapping[str, str] = response.headers
            return replied
        if status == HTTPStatus.NOT_FOUND and method == "HEAD":
            return None
        code = response.headers.get("x-ms-error-code", f"HTTP {status}")
        cause = InvalidConfiguration if code == "CannotVerifyCopySource" else CAUSES.get(status, Transient)
        raise cause(f"{action}: {code}", code=code)
