"""Talking to the new cluster, which may not be there yet."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable
from urllib.parse import quote

import msgspec

from nodesmith.api.core import Json
from nodesmith.clock import Clock
from nodesmith.install.directory import Directory
from nodesmith.install.errors import ConfigurationError, InstallError
from nodesmith.install.progress import Progress, busy
from nodesmith.kube.client import Client, connect
from nodesmith.kube.credentials import load_credentials
from nodesmith.kube.discovery import API_VERSION
from nodesmith.kube.errors import ApiError, Conflict, NotFound

POLL = 5
GLANCE = 10  # real seconds for one question to a cluster that may not exist


class NewCluster:
    """A client for the cluster that is being installed. It handles objects of any kind, as plain JSON."""

    def __init__(self, client: Client, clock: Clock, progress: Progress) -> None:
        self.clock = clock
        self._client = client
        self._progress = progress
        self._served: dict[tuple[str, str], Json] = {}

    async def read(self, path: str) -> Json:
        """Return the object at this path; empty if it is not there."""
        try:
            return msgspec.json.decode(await self._client.request("GET", path), type=Json)
        except NotFound:
            return {}

    async def glance(self, path: str) -> Json:
        """Read with a short time limit. The result is also empty if the cluster does not answer."""
        with contextlib.suppress(ApiError, TimeoutError):
            async with asyncio.timeout(GLANCE):
                return await self.read(path)
        return {}

    async def until(
        self, goal: str, minutes: float, obstacle: Callable[[], Awaitable[str | None]], failure: type[InstallError]
    ) -> None:
        """Call `obstacle` until it returns None, and show meanwhile what it returns.

        An ApiError counts as an obstacle, since the cluster may not answer yet. Raises `failure` when the time is up.
        """
        deadline = self.clock.monotonic() + minutes * 60
        self._progress.say(f"waiting up to {minutes:g} minutes for {goal}")
        with busy(self._progress, goal, "waiting"):
            while True:
                try:
                    state = await obstacle()
                except ApiError as error:
                    state = str(error)
                if state is None:
                    return
                if self.clock.monotonic() > deadline:
                    raise failure(f"gave up waiting for {goal}: {state}")
                self._progress.doing(goal, state)
                await self.clock.sleep(POLL)

    async def delete(self, path: str) -> None:
        with contextlib.suppress(NotFound):
            await self._client.request("DELETE", path)

    async def items(self, path: str) -> list[Json]:
        listing = await self.read(path)
        return list(listing.get("items") or ())

    async def apply(self, body: Json) -> None:
        """Create the object, or patch the one of its name. Raises ApiError, with 404 while its kind is not served."""
        try:
            await self.create(body)
        except Conflict:
            await self._client.request("PATCH", await self._path(body), body)

    async def find(self, body: Json) -> Json:
        """Return the object of this manifest's kind and name; empty if there is none."""
        try:
            return await self.read(await self._path(body))
        except NotFound:
            return {}

    async def create(self, body: Json) -> None:
        await self._client.request("POST", await self._collection(body), body)

    async def check_successor(self, body: Json) -> None:
        """Raise ApiError if the object could not be created once the one of its name is deleted.

        The server checks the name last, so a conflict means that all else is in order.
        """
        with contextlib.suppress(Conflict):
            await self._client.request("POST", await self._collection(body), body, {"dryRun": "All"})

    async def patch(self, live: Json, patch: Json, *, dry_run: bool = False) -> Json:
        """Send a merge patch. Raises Conflict if the object has changed since it was read."""
        metadata = patch.get("metadata", {}) | {"resourceVersion": live["metadata"]["resourceVersion"]}
        return await self._send("PATCH", live, patch | {"metadata": metadata}, dry_run=dry_run)

    async def preview(self, live: Json, body: Json) -> Json:
        """Return what would be stored if the manifest replaced the object."""
        metadata = body["metadata"] | {"resourceVersion": live["metadata"]["resourceVersion"]}
        return await self._send(
            "PUT", live, body | {"apiVersion": live["apiVersion"], "metadata": metadata}, dry_run=True
        )

    async def remove(self, live: Json) -> None:
        """Delete the object and what it owns. Raises Conflict if it has changed since it was read."""
        unchanged = {key: live["metadata"][key] for key in ("uid", "resourceVersion")}
        with contextlib.suppress(NotFound):
            options = {"preconditions": unchanged, "propagationPolicy": "Background"}
            await self._client.request("DELETE", await self._path(live), options)

    async def _send(self, method: str, live: Json, body: Json, *, dry_run: bool) -> Json:
        reply = await self._client.request(method, await self._path(live), body, {"dryRun": "All"} if dry_run else None)
        return msgspec.json.decode(reply, type=Json)

    async def _path(self, body: Json) -> str:
        return f"{await self._collection(body)}/{quote(body['metadata']['name'], safe='')}"

    async def _collection(self, body: Json) -> str:
        """Return the path at which objects of this kind and namespace are created."""
        version, kind, metadata = body["apiVersion"], body["kind"], body.get("metadata") or {}
        root = f"/apis/{version}" if "/" in version else f"/api/{version}"
        if (version, kind) not in self._served and API_VERSION.fullmatch(version):
            discovery = await self.read(root)
            for resource in discovery.get("resources", ()):
                if "/" not in resource["name"]:  # it is no subresource
                    self._served[version, resource["kind"]] = resource
        entry = self._served.get((version, kind))
        if not entry:
            raise NotFound(404, f"the cluster does not serve {kind} in {version}")
        scope = f"/namespaces/{quote(metadata.get('namespace') or 'default', safe='')}" if entry["namespaced"] else ""
        return f"{root}{scope}/{entry['name']}"


@contextlib.asynccontextmanager
async def new_cluster(directory: Directory, clock: Clock, progress: Progress) -> AsyncIterator[NewCluster]:
    if not directory.kubeconfig.is_file():
        advice = "`create cluster` writes it, without --no-wait" if directory.join_secret.exists() else "check --dir"
        raise ConfigurationError(f"{directory.kubeconfig} is missing: {advice}")
    async with connect(load_credentials(directory.kubeconfig), clock) as client:
        yield NewCluster(client, clock, progress)
