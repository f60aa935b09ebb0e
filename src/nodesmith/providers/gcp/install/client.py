"""The installer's connection to Google.

It finds credentials where `openshift-install` does, and adds to the provider's `Account` what only the installer needs:
plain JSON, listings across zones and regions, and deletions.
"""

import codecs
import contextlib
import math
import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import msgspec

from nodesmith.api.core import Json
from nodesmith.api.keys import DEFAULT_NAMESPACE
from nodesmith.cloud.errors import CloudError, Transient, unless_absent
from nodesmith.cloud.inputs import SecretRef
from nodesmith.install.errors import ConfigurationError
from nodesmith.providers.gcp.account import Account, Call, Transport
from nodesmith.providers.gcp.cluster import Service
from nodesmith.providers.gcp.credentials import KEY, REQUIRED
from nodesmith.providers.gcp.errors import ALREADY_EXISTS
from nodesmith.providers.gcp.install.names import Names
from nodesmith.providers.gcp.names import last_segment
from nodesmith.providers.gcp.operations import PATIENCE, Operation, poll, run_to_end
from nodesmith.providers.gcp.spec import USUAL_SECRET, region_of
from nodesmith.standalone import StandaloneEnvironment

SECRET = SecretRef(DEFAULT_NAMESPACE, USUAL_SECRET)
VARIABLES = ("GOOGLE_APPLICATION_CREDENTIALS", "GOOGLE_CREDENTIALS", "GOOGLE_CLOUD_KEYFILE_JSON", "GCLOUD_KEYFILE_JSON")
FILES = ("~/.gcp/osServiceAccount.json", "~/.config/gcloud/application_default_credentials.json")


TAKEN = ALREADY_EXISTS | {"ALREADY_EXISTS"}
# Google's reference has other names for a collection in another kind of place.
APIS = {
    ("global", "addresses"): "globalAddresses",
    ("global", "forwardingRules"): "globalForwardingRules",
    ("global", "operations"): "globalOperations",
    ("regions", "backendServices"): "regionBackendServices",
    ("regions", "disks"): "regionDisks",
    ("regions", "healthChecks"): "regionHealthChecks",
}

iam = partial(Call, service=Service.IAM)


class Client:
    """Calls Google as the user. Every failure is raised as a CloudError."""

    def __init__(self, env: StandaloneEnvironment) -> None:
        self.clock = env.clock
        self._transport = Transport()
        self.account = Account(env, self._transport, SECRET)
        # The deletions under way, by their resource's path, with the time at which each was last seen.
        self._deletions: dict[str, tuple[Operation, float]] = {}

    async def call(self, call: Call) -> Json:
        return await self.account.call(call, Json)

    async def read(self, call: Call) -> Json | None:
        return await self.account.read(call, Json)

    async def get(self, path: str) -> Json | None:
        return await self.read(compute("get", path))

    async def collect(self, call: Call, field: str = "items") -> list[Json]:
        return [item for page in await self._pages(call) for item in page.get(field, ())]

    async def collect_everywhere(self, call: Call, field: str, region: str) -> list[Json]:
        return [item for page in await self._whole_pages(call, region) for item in page.get(field, ())]

    async def listed(self, collection: str, expression: str) -> list[Json]:
        return await self.collect(replace(compute("list", collection), query={"filter": expression}))

    async def aggregated(self, names: Names, kind: str, expression: str, fields: str) -> list[Json]:
        """Return the matching resources of one kind, from every zone and region."""
        query = {"filter": expression, "fields": f"items/*/{kind}({fields}),nextPageToken,unreachables"}
        action = f"{APIS.get(('global', kind), kind)}.aggregatedList"
        pages = await self._whole_pages(
            Call(action, f"projects/{names.project}/aggregated/{kind}", query=query), names.region
        )
        items = []
        for page in pages:
            for place in page.get("items", {}).values():
                items += place.get(kind, ())
        return items

    async def change(self, call: Call) -> None:
        """Make a change in Compute Engine, and wait for its end."""
        place, _ = place_of(call.path)
        await run_to_end(self.clock, self.account, call, place)

    async def delete(self, path: str) -> None:
        with unless_absent():
            await self.change(compute("delete", path, "DELETE"))

    async def begin_deleting(self, path: str) -> None:
        """Start or follow a deletion without waiting, for what is slow to go and numerous.

        A later call raises any failure, and the one after that retries.
        """
        call = compute("delete", path, "DELETE")
        begun, seen_at = self._deletions.get(path, (None, -math.inf))
        place, _ = place_of(path)
        operation = await self.account.read(poll(place, begun.name) if begun else call, Operation)
        if operation is None and self.clock.monotonic() - seen_at < PATIENCE:
            return
        self._deletions.pop(path, None)
        if operation and not operation.done:
            self._deletions[path] = (operation, self.clock.monotonic())
        elif operation and (error := operation.failure(call.action)) and not error.absent:
            raise error

    async def close(self) -> None:
        await self._transport.close()

    async def _whole_pages(self, call: Call, region: str) -> list[Json]:
        """Return the pages of a listing across places, or raise if it missed any part of the region.

        Such a listing succeeds without the places that are down, and then proves no absence in them.
        """
        pages = await self._pages(call)
        missed: set[str] = set()
        for page in pages:
            # Compute Engine and Filestore spell the field differently.
            missed.update(map(last_segment, page.get("unreachables") or page.get("unreachable", ())))
        if ours := sorted(place for place in missed if region in (place, region_of(place))):
            raise Transient(f"{call.action}: Google cannot reach {', '.join(ours)}")
        return pages

    async def _pages(self, call: Call) -> list[Json]:
        return await self.account.pages(call, Json, lambda page: page.get("nextPageToken"))


def sign_in(env: StandaloneEnvironment) -> Json:
    """Find the user's credentials file, put it in the Secret that the provider reads, and return its contents."""
    source, text = _find_credentials()
    try:
        document = msgspec.json.decode(text, type=Json)
    except (msgspec.DecodeError, UnicodeDecodeError):
        raise ConfigurationError(f"{source} is not a Google credentials file") from None
    if document.get("type") not in tuple(REQUIRED):
        kinds = " or ".join(REQUIRED)
        raise ConfigurationError(
            f"the credentials in {source} must be of the type {kinds}: point {VARIABLES[0]} at such a file"
        )
    env.private_secrets[SECRET] = {KEY: text}
    return document


def path_of(link: str) -> str:
    """Return the part of a link from `projects/` on."""
    return link[link.index("projects/") :]


def place_of(path: str) -> tuple[str, str]:
    """Return the place's path and the collection's name, for a Compute Engine resource or collection."""
    steps = path.split("/")
    depth = 3 if steps[2] == "global" else 4
    return "/".join(steps[:depth]), steps[depth]


def compute(verb: str, path: str, method: str = "GET", body: Json | None = None) -> Call:
    """Build a Compute Engine call, with the action name that Google's reference gives it."""
    _, collection = place_of(path)
    api = APIS.get((path.split("/")[2], collection), collection)
    return Call(f"{api}.{verb}", path, method, body)


@contextlib.contextmanager
def tolerating(codes: Iterable[str]) -> Iterator[None]:
    """Suppress any CloudError that has one of these codes."""
    try:
        yield
    except CloudError as error:
        if error.code not in codes:
            raise


def _find_credentials() -> tuple[str, bytes]:
    """Return where the credentials were found, and their text."""
    for variable in VARIABLES:
        if value := os.environ.get(variable, "").strip():
            source = f"${variable}"  # never its value, which may be a mangled key
            return source, value.encode() if value.startswith("{") else _read_credentials_file(value, source)
    for name in FILES:
        if Path(name).expanduser().exists():
            return name, _read_credentials_file(name, name)
    raise ConfigurationError(f"there are no Google credentials: set {VARIABLES[0]}, or put a key in {FILES[0]}")


def _read_credentials_file(path: str, source: str) -> bytes:
    try:
        return Path(path).expanduser().read_bytes().removeprefix(codecs.BOM_UTF8)
    except OSError as error:
        raise ConfigurationError(f"the credentials file of {source} cannot be read: {error.strerror}") from None
