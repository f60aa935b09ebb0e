"""What all API objects have in common. Types hold only the fields that we read."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Generic, TypeVar
from urllib.parse import quote

import msgspec

Json = dict[str, Any]


class Struct(msgspec.Struct, frozen=True, kw_only=True, rename="camel", omit_defaults=True, gc=False):
    """The base of all decoded types. Cached objects are shared between controllers: never change their dicts."""


class OwnerReference(Struct, frozen=True):
    api_version: str
    kind: str
    name: str
    uid: str
    controller: bool | None = None
    block_owner_deletion: bool | None = None


class ObjectMeta(Struct, frozen=True):
    name: str = ""
    namespace: str = ""
    uid: str = ""
    resource_version: str = ""
    generation: int = 0
    creation_timestamp: datetime | None = None
    deletion_timestamp: datetime | None = None
    deletion_grace_period_seconds: int | None = None
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    finalizers: tuple[str, ...] = ()
    owner_references: tuple[OwnerReference, ...] = ()


class Object(Struct, frozen=True):
    metadata: ObjectMeta = ObjectMeta()

    @property
    def name(self) -> str:
        return self.metadata.name

    @property
    def namespace(self) -> str:
        return self.metadata.namespace

    @property
    def uid(self) -> str:
        return self.metadata.uid

    @property
    def version(self) -> int:
        """The resource version, which etcd and its stand-ins count upwards. It is 0 until the object is stored."""
        return int(self.metadata.resource_version or 0)

    @property
    def deleting(self) -> bool:
        return self.metadata.deletion_timestamp is not None

    @property
    def controller(self) -> OwnerReference | None:
        for owner in self.metadata.owner_references:
            if owner.controller:
                return owner
        return None

    def detach(self) -> None:
        """Prepare for a long stay in a cache. A `Raw` field must be copied, or it keeps the whole response alive."""


T = TypeVar("T", bound=Object)


@dataclass(frozen=True)
class Resource(Generic[T]):
    """A kind, where the API server serves it, and the type that it is decoded to."""

    api_version: str
    kind: str
    plural: str
    type: type[T]

    @property
    def group(self) -> str:
        return self.api_version.rpartition("/")[0]

    @property
    def qualified_name(self) -> str:
        return f"{self.plural}.{self.group}" if self.group else self.plural

    def path(self, namespace: str = "", name: str = "", subresource: str = "") -> str:
        root = f"/apis/{self.api_version}" if self.group else f"/api/{self.api_version}"
        scope = f"namespaces/{namespace}" if namespace else ""
        return "/".join(filter(None, (root, scope, self.plural, name, subresource)))

    def decode(self, data: bytes | msgspec.Raw) -> T:
        decoded = msgspec.json.decode(data, type=self.type)
        decoded.detach()
        return decoded


def path_segment(name: str) -> str:
    """Make a name safe as one segment of a URL's path. One that comes from a spec may hold any text."""
    return quote(name, safe="") if name.strip(".") else "-"


def timestamp(moment: datetime) -> str:
    return moment.astimezone(UTC).isoformat(timespec="seconds").replace("+00:00", "Z")


def merge_patch(old: Json, new: Json) -> Json:
    """Return the JSON merge patch that turns `old` into `new`. It is empty if they are equal."""
    patch: Json = dict.fromkeys(old.keys() - new.keys())
    for key, value in new.items():
        if value == (before := old.get(key)):
            continue
        if not (isinstance(value, dict) and isinstance(before, dict)):
            patch[key] = value
        elif nested := merge_patch(before, value):
            patch[key] = nested
    return patch


def merged(target: Json, patch: Json) -> Json:
    """Return the result of a JSON merge patch."""
    result = dict(target)
    for key, value in patch.items():
        if value is None:
            result.pop(key, None)
        elif isinstance(value, dict):
            inner = target.get(key)
            result[key] = merged(inner if isinstance(inner, dict) else {}, value)
        else:
            result[key] = value
    return result


def shortfall(live: Json, wanted: Json) -> Json:
    """Return the merge patch that gives `live` all of `wanted`. What anyone else added is no difference."""
    patch: Json = {}
    for key, value in wanted.items():
        present = live.get(key)
        if _holds(present, value):
            continue
        patch[key] = shortfall(present, value) if isinstance(value, dict) and isinstance(present, dict) else value
    return patch


def _holds(live: object, wanted: object) -> bool:
    if isinstance(live, dict) and isinstance(wanted, dict):
        return not shortfall(live, wanted)
    if isinstance(live, list) and isinstance(wanted, list):
        return len(live) == len(wanted) and all(map(_holds, live, wanted))
    return live == wanted
