"""vSphere tags: the client of the tagging API, the tags that VMs must bear, and the tags that name regions and zones.

The API is called under /rest, which every vCenter 7 and 8 serves; /api has it only from 7.0 U2.
"""

import asyncio
import base64
import contextlib
import re
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable, Sequence, Set
from http import HTTPStatus
from typing import Any, NamedTuple, TypeVar
from urllib.parse import quote

import msgspec
from pyVmomi import vim

from nodesmith.api import keys
from nodesmith.api.core import Json
from nodesmith.clock import Clock
from nodesmith.cloud.batch import chunks
from nodesmith.cloud.cache import Cache
from nodesmith.cloud.errors import CloudError, Forbidden, InvalidConfiguration, MissingInput, Transient, Unauthorized
from nodesmith.cloud.ratelimit import RateLimiter
from nodesmith.providers.vsphere.cloudconf import Categories
from nodesmith.providers.vsphere.errors import LoggedOut
from nodesmith.providers.vsphere.ownership import category_name
from nodesmith.providers.vsphere.soap import Ref, Soap, id_of, lineage, ref
from nodesmith.providers.vsphere.transport import Endpoint, Login, Session, Transport

Value = TypeVar("Value")

ROOT = "/rest/com/vmware/cis"
TIMEOUT = 600.0  # the service can be very slow, and nothing waits on it
NAME_LIFETIME = 12 * 3600.0
KINDS = {"VirtualMachine": vim.VirtualMachine, "Folder": vim.Folder}

CLUSTER_TAG_LIFETIME = 3600.0
READS_AT_ONCE = 8


class Named(msgspec.Struct, frozen=True):
    """A tag or a category."""

    name: str
    category_id: str = ""
    description: str | None = None


class _ObjectId(msgspec.Struct, frozen=True):
    type: str
    id: str


class _Attached(msgspec.Struct):
    object_id: _ObjectId
    tag_ids: list[str] | None = None


class _Tagged(msgspec.Struct):
    object_ids: list[_ObjectId] | None = None


class _Message(msgspec.Struct):
    default_message: str = ""


class _BatchResult(msgspec.Struct):
    success: bool = True
    error_messages: list[_Message] = []


class Tagging:
    """The tagging API's client, for one account on one vCenter.

    No method lists all tags. Asking for something that does not exist raises MissingInput.
    """

    def __init__(self, clock: Clock, transport: Transport, endpoint: Callable[[], Awaitable[Endpoint]]) -> None:
        self._transport = transport
        self._login = Login(clock, endpoint, self._log_in, self._log_out)
        self._limiter = RateLimiter(clock)
        self._names = Cache[str, Named](clock, NAME_LIFETIME)

    async def tag(self, tag_id: str) -> Named:
        return await self._named("tag", tag_id)

    async def category(self, category_id: str) -> Named:
        return await self._named("category", category_id)

    async def categories(self) -> list[str]:
        return await self._call("listing tag categories", "GET", "category", list[str]) or []

    async def tags_in(self, category_id: str) -> list[str]:
        path = f"tag/{_segment(category_id)}?~action=list-tags-for-category"
        return await self._call("listing a category's tags", "POST", path, list[str]) or []

    async def attached(self, objects: Iterable[Ref]) -> dict[Ref, list[str]]:
        """Return the ids of the tags on each object."""
        by_id = {_object_id(entity): entity for entity in objects}
        path = "tag-association?~action=list-attached-tags-on-objects"
        found = await self._call("reading tags", "POST", path, list[_Attached], {"object_ids": list(by_id)})
        tags = {entry.object_id: entry.tag_ids for entry in found or ()}
        return {entity: tags.get(object_id) or [] for object_id, entity in by_id.items()}

    async def vms_with(self, tag_id: str) -> list[Ref]:
        return [entity for entity in await self.objects_with(tag_id) if isinstance(entity, vim.VirtualMachine)]

    async def objects_with(self, tag_id: str) -> list[Ref]:
        """Return the VMs and folders that bear a tag."""
        path = "tag-association?~action=list-attached-objects-on-tags"
        found = await self._call("listing a tag's objects", "POST", path, list[_Tagged], {"tag_ids": [tag_id]})
        objects = (object_id for entry in found or () for object_id in entry.object_ids or ())
        return [ref(KINDS[object_id.type], object_id.id) for object_id in objects if object_id.type in KINDS]

    async def attach(self, tag_id: str, objects: Iterable[Ref]) -> None:
        """Attach a tag. Doing so twice does no harm."""
        doing = f"attaching the tag {tag_id}"
        path = f"tag-association/{_segment(tag_id)}?~action=attach-tag-to-multiple-objects"
        result = await self._call(doing, "POST", path, _BatchResult, {"object_ids": list(map(_object_id, objects))})
        if result and not result.success:
            problem = result.error_messages[0].default_message if result.error_messages else "refused"
            raise Transient(f"{doing} failed: {problem}")

    async def detach(self, tag_id: str, entity: Ref) -> None:
        path = f"tag-association/{_segment(tag_id)}?~action=detach"
        await self._call(f"detaching the tag {tag_id}", "POST", path, object, {"object_id": _object_id(entity)})

    async def create_category(self, name: str, description: str, taggable: list[str]) -> str | None:
        spec = {"name": name, "description": description, "cardinality": "SINGLE", "associable_types": taggable}
        return await self._call(f"creating the tag category {name}", "POST", "category", str, {"create_spec": spec})

    async def create_tag(self, category_id: str, name: str, description: str) -> None:
        spec = {"name": name, "description": description, "category_id": category_id}
        await self._call(f"creating the tag {name}", "POST", "tag", str, {"create_spec": spec})

    async def delete_category(self, category_id: str) -> None:
        await self._call("deleting a tag category", "DELETE", f"category/{_segment(category_id)}", object)

    async def close(self) -> None:
        await self._login.close()

    async def _named(self, kind: str, identifier: str) -> Named:
        async def load() -> Named:
            doing = f"reading the {kind} {identifier}"
            if (named := await self._call(doing, "GET", f"{kind}/{_segment(identifier)}", Named)) is None:
                raise Transient(f"{doing} gave no answer")
            return named

        return await self._names.get(identifier, load)

    async def _call(
        self, doing: str, method: str, path: str, kind: type[Value], body: Json | None = None
    ) -> Value | None:
        async def call(session: Session) -> Value | None:
            return await self._send(
                doing, session.endpoint, method, f"tagging/{path}", _session_header(session), kind, body
            )

        without_id = re.sub("/id:[^?]*", "", path)
        async with self._limiter.call("vsphere", f"{method} {without_id}"):
            return await self._login.use(call)

    async def _log_in(self, endpoint: Endpoint) -> str:
        basic = base64.b64encode(f"{endpoint.username}:{endpoint.password}".encode()).decode()
        token = await self._send("logging in", endpoint, "POST", "session", {"Authorization": f"Basic {basic}"}, str)
        return token or ""

    async def _log_out(self, session: Session) -> None:
        await self._send("logging out", session.endpoint, "DELETE", "session", _session_header(session), object)

    async def _send(
        self,
        doing: str,
        endpoint: Endpoint,
        method: str,
        path: str,
        headers: dict[str, str],
        kind: type[Value],
        body: Json | None = None,
    ) -> Value | None:
        content = msgspec.json.encode(body) if body else b""
        headers = headers | {"Content-Type": "application/json", "Accept": "application/json"}
        reply = await self._transport.send(endpoint, method, f"{ROOT}/{path}", headers, content, TIMEOUT)
        failed = f"{doing} failed at the tagging service of vCenter {endpoint.server}"
        match reply.status:
            case HTTPStatus.OK:
                try:
                    wrapper: dict[str, Any] = msgspec.json.decode(reply.body or b"{}", type=dict)
                    return None if wrapper.get("value") is None else msgspec.convert(wrapper["value"], kind)
                except msgspec.DecodeError:
                    raise Transient(f"{failed}: its answer cannot be read") from None
            case HTTPStatus.UNAUTHORIZED:
                raise LoggedOut(f"{failed}: it refuses the credentials")
            case HTTPStatus.FORBIDDEN:
                raise Forbidden(f"{failed}: the account lacks a privilege of vSphere Tagging")
            case HTTPStatus.NOT_FOUND:
                raise MissingInput(f"{failed}: it does not exist")
        raise Transient(f"{failed}: HTTP {reply.status}")


class TagRequest(NamedTuple):
    """The tags that one VM should bear."""

    vm: Ref
    cluster: str  # whose tag it is to carry, if that exists
    tag_ids: tuple[str, ...]
    neighbours: tuple[Ref, ...]  # objects that an installer would have given the cluster's tag


class Tags:
    """Keeps the cluster's tag, by which an installer's teardown finds VMs, and the spec's own tags on each VM.

    It never creates a tag, and detaches only what `drop` is given.
    """

    def __init__(self, clock: Clock, tagging: Tagging) -> None:
        self._tagging = tagging
        self._cluster_tags = Cache[str, str | None](clock, CLUSTER_TAG_LIFETIME)

    async def converge(self, requests: Sequence[TagRequest]) -> dict[TagRequest, bool | CloudError]:
        """Attach the tags that each VM lacks. Return True or the error for each request."""
        neighbours = list(dict.fromkeys(neighbour for request in requests for neighbour in request.neighbours))
        outcomes: dict[TagRequest, bool | CloudError] = dict.fromkeys(requests, True)
        wanted = {
            request: {*request.tag_ids, await self.cluster_tag(request.cluster, neighbours)} for request in requests
        }
        if not (to_tag := [request for request in requests if any(wanted[request])]):
            return outcomes
        attached = await self._tagging.attached(request.vm for request in to_tag)
        lacking = defaultdict(list)
        for request in to_tag:
            for tag_id in filter(None, wanted[request].difference(attached[request.vm])):
                lacking[tag_id].append(request)
        for tag_id, group in sorted(lacking.items()):
            try:
                await self._tagging.attach(tag_id, (request.vm for request in group))
            except CloudError as error:
                outcomes |= dict.fromkeys(group, error)
                if isinstance(error, MissingInput) and any(tag_id not in request.tag_ids for request in group):
                    self._cluster_tags.clear()  # it was deleted, and may have been made anew
        return outcomes

    async def drop(self, vm: Ref, tag_ids: Set[str]) -> None:
        """Detach those of these tags that the VM bears. A cluster's tag stays, even if a spec had listed it."""
        for tag_id in (await self._tagging.attached([vm]))[vm]:
            if tag_id in tag_ids and not await self._cluster_named_by(tag_id):
                await self._tagging.detach(tag_id, vm)

    async def cluster_tag(self, cluster: str, neighbours: Sequence[Ref]) -> str | None:
        """Return the cluster's tag, or None on a cluster that no installer made."""

        async def find() -> str | None:
            # vCenter cannot find a category by name. A tagged neighbour spares asking every category for its name.
            found = None
            with contextlib.suppress(MissingInput, Unauthorized):  # a template may be long gone
                nearby = (await self._tagging.attached(neighbours)).values() if neighbours else ()
                found = await self._among(dict.fromkeys(tag_id for tags in nearby for tag_id in tags), cluster)
            if found is None and (category := await self.category_of(cluster)):
                found = await self._among(await self._tagging.tags_in(category), cluster)
            return found

        return await self._cluster_tags.get(cluster, find) if cluster else None

    async def clusters_of(self, vms: Sequence[Ref]) -> dict[Ref, list[str]]:
        """Return the clusters whose tags each VM bears. Only the tags on these VMs are read."""
        attached = await self._tagging.attached(vms)
        return {vm: [name for tag_id in attached[vm] if (name := await self._cluster_named_by(tag_id))] for vm in vms}

    async def _cluster_named_by(self, tag_id: str) -> str | None:
        with contextlib.suppress(MissingInput):
            tag = await self._tagging.tag(tag_id)
            return tag.name if await self._is_category_of(tag.category_id, tag.name) else None
        return None

    async def _among(self, tag_ids: Iterable[str], cluster: str) -> str | None:
        """Return the cluster's tag, if it is one of these."""
        for tag_id in tag_ids:
            with contextlib.suppress(MissingInput):
                tag = await self._tagging.tag(tag_id)
                if tag.name == cluster and await self._is_category_of(tag.category_id, cluster):
                    return tag_id
        return None

    async def category_of(self, cluster: str) -> str | None:
        """Find a cluster's tag category. Each category is asked for its name once."""
        for batch in chunks(await self._tagging.categories(), READS_AT_ONCE):
            verdicts = await asyncio.gather(*(self._is_category_of(category_id, cluster) for category_id in batch))
            if any(verdicts):
                return batch[verdicts.index(True)]
        return None

    async def _is_category_of(self, category_id: str, cluster: str) -> bool:
        with contextlib.suppress(MissingInput):  # somebody has just deleted it
            return (await self._tagging.category(category_id)).name == category_name(cluster)
        return False


class ZoneQuery(NamedTuple):
    host: Ref
    categories: Categories


async def read_zone_labels(
    soap: Soap, tagging: Tagging, queries: Sequence[ZoneQuery]
) -> dict[ZoneQuery, dict[str, str] | CloudError]:
    """Return the region and zone labels of each host, from the nearest tags on it or on what contains it."""
    ancestors = await lineage(soap, [query.host for query in queries])
    chains = {query: [query.host, *ancestors[query.host]] for query in queries}
    attached = await tagging.attached({entity for chain in chains.values() for entity in chain})
    answers: dict[ZoneQuery, dict[str, str] | CloudError] = {}
    for query, chain in chains.items():
        nearest: dict[str, str] = {}
        for tag_id in (tag_id for entity in chain for tag_id in attached[entity]):
            tag = await tagging.tag(tag_id)
            nearest.setdefault((await tagging.category(tag.category_id)).name, tag.name)
        answers[query] = zone_labels(*(nearest.get(category, "") for category in query.categories))
    return answers


def zone_labels(region: str, zone: str) -> dict[str, str] | CloudError:
    """Return the labels for a region and a zone, or an error if either name cannot be a label's value."""
    for name in (region, zone):
        # The API server would refuse the whole write, providerID and all.
        if not keys.LABEL_VALUE.fullmatch(name):
            return InvalidConfiguration(f"the tag {name!r} names a region or zone, but cannot be a label: rename it")
    return {keys.REGION_LABEL: region, keys.ZONE_LABEL: zone}


def _session_header(session: Session) -> dict[str, str]:
    return {"vmware-api-session-id": session.token}


def _segment(identifier: str) -> str:
    return f"id:{quote(identifier, safe=':')}"


def _object_id(reference: Ref) -> _ObjectId:
    return _ObjectId(reference._wsdlName, id_of(reference))
