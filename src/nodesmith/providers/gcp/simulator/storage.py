"""Cloud Storage: buckets, objects, and downloads by a V4 signed URL."""

import base64
import hashlib
import itertools
import re
from collections.abc import Callable
from datetime import datetime, timedelta
from urllib.parse import quote

from aiohttp import web

from nodesmith.api.core import Json
from nodesmith.clock import Clock
from nodesmith.providers.gcp.simulator.wire import Refusal, Request, invalid, listed, not_found

BUCKET = re.compile(r"(?!goog|.*google)[a-z0-9][-_a-z0-9]{1,61}[a-z0-9]")
SIGNATURE = "X-Goog-Signature"
PAGE_SIZE = 500


class Storage:
    """Holds buckets and their objects, and answers Cloud Storage's calls."""

    def __init__(self, clock: Clock, verify: Callable[[bytes, bytes], bool]) -> None:
        self.buckets: dict[str, Json] = {}
        self.owners: dict[str, str] = {}  # each bucket's project
        self.objects: dict[str, dict[str, tuple[Json, bytes]]] = {}  # by bucket and name
        self._clock = clock
        self._verify = verify
        self._generations = itertools.count(10**15)

    def add_bucket(self, project: str, bucket: Json) -> Json:
        if not BUCKET.fullmatch(name := bucket["name"]):
            raise invalid("name", name, "Invalid bucket name.")
        if name in self.buckets:
            raise Refusal(409, "conflict", "The requested bucket name is not available.")
        self.buckets[name], self.owners[name], self.objects[name] = bucket, project, {}
        return bucket

    def add_object(self, bucket: str, name: str, content: bytes) -> Json:
        digest = base64.b64encode(hashlib.md5(content, usedforsecurity=False).digest()).decode()
        described = {"name": name, "bucket": bucket, "md5Hash": digest, "generation": str(next(self._generations))}
        self.objects[bucket][name] = (described, content)
        return described

    def insert_bucket(self, request: Request) -> Json:
        return self.add_bucket(request.query["project"], request.body)

    def list_buckets(self, request: Request) -> Json:
        names = (name for name, project in self.owners.items() if project == request.query["project"])
        wanted = (self.buckets[name] for name in names if name.startswith(request.query.get("prefix", "")))
        return listed(request, "items", wanted, PAGE_SIZE)

    def delete_bucket(self, request: Request) -> Json:
        if self.objects[bucket := self._bucket(request)]:
            raise Refusal(409, "conflict", "The bucket you tried to delete is not empty.")
        del self.buckets[bucket], self.owners[bucket], self.objects[bucket]
        return {}

    def upload(self, request: Request) -> Json:
        return self.add_object(self._bucket(request), request.query["name"], request.content)

    def get_object(self, request: Request) -> Json:
        if (found := self.objects[self._bucket(request)].get(request.path.partition("/o/")[2])) is None:
            raise not_found(request.path)
        return found[0]

    def list_objects(self, request: Request) -> Json:
        return listed(
            request, "items", (described for described, _ in self.objects[self._bucket(request)].values()), PAGE_SIZE
        )

    def delete_object(self, request: Request) -> Json:
        del self.objects[self._bucket(request)][self.get_object(request)["name"]]
        return {}

    def download(self, http: web.BaseRequest) -> web.Response:
        signed = {name: value for name, value in sorted(http.query.items()) if name != SIGNATURE}
        query = "&".join(f"{name}={quote(value, safe='')}" for name, value in signed.items())
        canonical = f"GET\n{http.rel_url.raw_path}\n{query}\nhost:{http.url.host}\n\nhost\nUNSIGNED-PAYLOAD"
        date, scope = signed["X-Goog-Date"], signed["X-Goog-Credential"].partition("/")[2]
        text = f"GOOG4-RSA-SHA256\n{date}\n{scope}\n{hashlib.sha256(canonical.encode()).hexdigest()}"
        if not self._verify(text.encode(), bytes.fromhex(http.query[SIGNATURE])):
            return web.Response(status=403, text="SignatureDoesNotMatch")
        if self._clock.now() > datetime.fromisoformat(date) + timedelta(seconds=int(signed["X-Goog-Expires"])):
            return web.Response(status=400, text="ExpiredToken")
        bucket, _, name = http.path[1:].partition("/")
        found = self.objects.get(bucket, {}).get(name)
        return web.Response(body=found[1]) if found else web.Response(status=404, text="NoSuchKey")

    def _bucket(self, request: Request) -> str:
        if (name := request.path.partition("/b/")[2].partition("/")[0]) not in self.buckets:
            raise not_found(name)
        return name
