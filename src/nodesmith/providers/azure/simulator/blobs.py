"""Blob storage's data plane, with the account in the path as Azurite has it. Only a service SAS is accepted."""

import base64
import hashlib
import hmac
from dataclasses import dataclass, field
from datetime import datetime

from aiohttp import web

from nodesmith.providers.azure.simulator.store import Refusal, Resource, Store

PREFIX = "/blobs/"
STORAGE = "Microsoft.Storage/storageAccounts"
COPY_SECONDS = 1.0
SIGNED = "sp st se resource si sip spr sv sr snapshot ses rscc rscd rsce rscl rsct"


@dataclass
class Blob:
    content: bytes
    headers: dict[str, str] = field(default_factory=dict)
    copied_at: float = 0


def key_of(account: Resource) -> str:
    return base64.b64encode(hashlib.sha512(account.id.encode()).digest()).decode()


class Blobs:
    """Serves the reading, writing and copying of blobs."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self.sources: dict[str, bytes] = {}  # what can be copied, by URL; nothing is ever fetched

    def container(self, url_path: str) -> tuple[Resource, Resource, str]:
        """Return the account, the container and the blob's name. The container's `view` holds its blobs."""
        name, container, blob = url_path.removeprefix(PREFIX).split("/", 2)
        account = next((stored for stored in self._store.all(STORAGE) if stored.name == name), None)
        if not account or not (found := self._store.get(f"{account.id}/blobServices/default/containers/{container}")):
            raise Refusal(404, "ContainerNotFound", "The specified container does not exist.")
        return account, found, blob

    def is_whole(self, url_path: str) -> bool:
        _, container, name = self.container(url_path)
        return name in container.view and container.view[name].copied_at <= self._store.clock.monotonic()

    def answer(self, request: web.BaseRequest, content: bytes) -> web.Response:
        account, container, name = self.container(request.path)
        self._admit(request, account)
        if request.method == "PUT":
            container.view[name] = blob = self._written(request, content)
            return web.Response(status=202 if blob.copied_at else 201)
        if name not in container.view:
            raise Refusal(404, "BlobNotFound", "The specified blob does not exist.")
        blob = container.view[name]
        copy = {"x-ms-copy-status": "success" if self.is_whole(request.path) else "pending"} if blob.copied_at else {}
        return web.Response(body=blob.content, headers=blob.headers | copy)

    def _admit(self, request: web.BaseRequest, account: Resource) -> None:
        values = dict(request.query) | {"resource": f"/blob/{request.path.removeprefix(PREFIX)}"}
        text = "\n".join(values.get(key, "") for key in SIGNED.split())
        expected = base64.b64encode(hmac.digest(base64.b64decode(key_of(account)), text.encode(), "sha256")).decode()
        if values.get("sig") != expected or datetime.fromisoformat(values["se"]) < self._store.clock.now():
            raise Refusal(403, "AuthenticationFailed", "The signature is wrong, or has expired.")
        if ("w" if request.method == "PUT" else "r") not in values["sp"]:
            raise Refusal(403, "AuthorizationPermissionMismatch", "This permission does not cover the operation.")

    def _written(self, request: web.BaseRequest, content: bytes) -> Blob:
        if source := request.headers.get("x-ms-copy-source"):
            if source not in self.sources:
                raise Refusal(404, "CannotVerifyCopySource", "The specified resource does not exist.")
            return Blob(self.sources[source], copied_at=self._store.clock.monotonic() + COPY_SECONDS)
        if request.headers.get("x-ms-blob-type") != "BlockBlob":
            raise Refusal(400, "MissingRequiredHeader", "x-ms-blob-type is mandatory.")
        checksum = base64.b64encode(hashlib.md5(content, usedforsecurity=False).digest()).decode()
        if request.headers.get("Content-MD5", checksum) != checksum:
            raise Refusal(400, "Md5Mismatch", "The MD5 value in the request did not match.")
        return Blob(content, {"Content-MD5": checksum})
