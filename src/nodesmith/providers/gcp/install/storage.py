"""The bucket that holds `bootstrap.ign`, and the removal of any bucket of the cluster's."""

import base64
import hashlib
import re
from collections.abc import Iterator
from datetime import datetime
from functools import partial
from urllib.parse import quote, urlencode, urlsplit

from google.auth.crypt import RSASigner

from nodesmith.api.core import Json
from nodesmith.cloud.batch import together
from nodesmith.cloud.errors import unless_absent
from nodesmith.install.builder import InfraResource, Presence
from nodesmith.install.sweeper import Leftover
from nodesmith.providers.gcp.account import Call
from nodesmith.providers.gcp.cluster import Service
from nodesmith.providers.gcp.install.client import Client
from nodesmith.providers.gcp.install.context import BuildContext
from nodesmith.providers.gcp.install.names import Names

BUCKETS = "storage/v1/b"
OBJECT = "bootstrap.ign"
URL_LIFETIME = 3600
ALGORITHM = "GOOG4-RSA-SHA256"
DELETES_AT_ONCE = 32
REGISTRY_STEM = 61  # the image registry cuts its bucket's name here, or pads it with letters

storage = partial(Call, service=Service.STORAGE)


def storage_resources(context: BuildContext, ignition: bytes) -> Iterator[InfraResource]:
    client, names = context.client, context.names
    objects = f"{BUCKETS}/{names.bucket}/o"
    digest = base64.b64encode(hashlib.md5(ignition, usedforsecurity=False).digest()).decode()
    body = {
        "name": names.bucket,
        "location": names.region,
        "labels": context.labels,
        "iamConfiguration": {"uniformBucketLevelAccess": {"enabled": True}, "publicAccessPrevention": "enforced"},
        "softDeletePolicy": {"retentionDurationSeconds": "0"},  # the default keeps the cluster's keys for a week
    }

    async def find_bucket() -> Presence:
        # Names are shared by all of Google's customers, and only a listing tells that it is in our project.
        found = await _buckets(client, names, names.bucket)
        ours = any(bucket["name"] == names.bucket and names.is_labelled(bucket) for bucket in found)
        return Presence.READY if ours else Presence.ABSENT

    async def find_object() -> Presence:
        if (found := await client.read(storage("objects.get", f"{objects}/{OBJECT}"))) is None:
            return Presence.ABSENT
        return Presence.READY if found.get("md5Hash", digest) == digest else Presence.UNFINISHED

    insert = storage("buckets.insert", BUCKETS, "POST", body, {"project": names.project})
    bucket = InfraResource(name=f"bucket {names.bucket}", find=find_bucket, make=partial(client.call, insert))
    yield bucket
    query = {"uploadType": "media", "name": OBJECT}
    upload = storage("objects.insert", f"upload/{objects}", "POST", query=query, content=ignition)
    yield InfraResource(
        name=f"object {OBJECT}", find=find_object, make=partial(client.call, upload), needs=[bucket.name]
    )


def ignition_url(bucket: str, credentials: Json, endpoint: str, now: datetime) -> str:
    """Return the URL of `bootstrap.ign`, signed by the V4 process.

    Without a key to sign with, return a gs:// URL, which Ignition reads as the machine's own account.
    """
    if "private_key" not in credentials:
        return f"gs://{bucket}/{OBJECT}"
    url, scope = urlsplit(f"{endpoint}/{bucket}/{OBJECT}"), f"{now:%Y%m%d}/auto/storage/goog4_request"
    moment = f"{now:%Y%m%dT%H%M%SZ}"
    parameters = {
        "X-Goog-Algorithm": ALGORITHM,
        "X-Goog-Credential": f"{credentials['client_email']}/{scope}",
        "X-Goog-Date": moment,
        "X-Goog-Expires": URL_LIFETIME,
        "X-Goog-SignedHeaders": "host",
    }
    query = urlencode(parameters, quote_via=quote)
    request = f"GET\n{url.path}\n{query}\nhost:{url.hostname}\n\nhost\nUNSIGNED-PAYLOAD"
    signer = RSASigner.from_service_account_info(credentials)  # type: ignore[no-untyped-call]
    signature = signer.sign(f"{ALGORITHM}\n{moment}\n{scope}\n{hashlib.sha256(request.encode()).hexdigest()}")
    return f"{url.geturl()}?{query}&X-Goog-Signature={signature.hex()}"


async def bucket_leftovers(client: Client, names: Names, order: int, *, only: str = "") -> list[Leftover]:
    registry = re.compile(re.escape(names.of(f"image-registry-{names.region}")[:REGISTRY_STEM]) + "-?[a-z0-9]*")
    leftovers = []
    for bucket in await _buckets(client, names, only or names.of("")):
        name = bucket["name"]
        for_bootstrap, for_registry = name == names.bucket, bool(registry.fullmatch(name))
        if only and name != only:
            continue
        if not (names.is_labelled(bucket) or for_registry):
            continue
        leftover = Leftover(
            name=f"bucket {name}",
            remove=partial(_delete_bucket, client, name),
            order=order,
            ids=() if for_bootstrap else (name,),
            provisioned=not (for_bootstrap or for_registry),
            locked="it has a retention policy; remove that first" if bucket.get("retentionPolicy") else "",
        )
        leftovers.append(leftover)
    return leftovers


async def _buckets(client: Client, names: Names, prefix: str) -> list[Json]:
    return await client.collect(storage("buckets.list", BUCKETS, query={"project": names.project, "prefix": prefix}))


async def _delete_bucket(client: Client, name: str) -> None:
    path = f"{BUCKETS}/{name}"

    async def delete_each(objects: Iterator[Json]) -> None:
        for stored in objects:
            target, query = f"{path}/o/{quote(stored['name'], safe='')}", {"generation": stored["generation"]}
            with unless_absent():
                await client.call(storage("objects.delete", target, "DELETE", query=query))

    with unless_absent():
        query = {"versions": "true", "fields": "items(name,generation),nextPageToken"}
        objects = iter(await client.collect(storage("objects.list", f"{path}/o", query=query)))
        await together(delete_each(objects) for _ in range(DELETES_AT_ONCE))
        await client.call(storage("buckets.delete", path, "DELETE"))
