"""What Google's APIs have in common: links, errors, filters, pages and field masks."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta, timezone
from typing import Any

from nodesmith.api.core import Json

LINK_ROOT = "https://www.googleapis.com/compute/v1/"  # links keep this host, whichever one was called
MAX_RESULTS = 500
PACIFIC = timezone(timedelta(hours=-7))  # in which Compute Engine tells the time
COMPARISON = re.compile(r'(?P<field>[-\w.]+) *= *(?:"(?P<quoted>[^"]*)"|(?P<bare>[-\w.]+))')
MATCH = re.compile(r'(?P<field>\w+) eq "(?P<pattern>[^"]*)"')


@dataclass(frozen=True)
class Request:
    path: str  # below the API's root
    query: Mapping[str, str]
    body: Json
    content: bytes = b""  # the body as it was sent
    caller: str = ""  # a service account's email, if it is one
    doom: "Refusal | None" = None  # how its operation is to fail

    @property
    def parent(self) -> str:
        return parent_of(self.path)


class Refusal(Exception):
    """An error as Google reports it. `reason` is in camel case for a call, and in capitals for an operation."""

    def __init__(self, status: int, reason: str, message: str) -> None:
        super().__init__(message)
        self.status = status
        self.reason = reason

    def body(self) -> Json:
        error: Json = {"code": self.status, "message": str(self)}
        if self.reason.isupper():  # as the newer APIs answer
            return {"error": error | {"status": self.reason}}
        domain = "usageLimits" if self.reason == "rateLimitExceeded" else "global"
        return {"error": error | {"errors": [{"message": str(self), "domain": domain, "reason": self.reason}]}}


def not_found(path: str) -> Refusal:
    return Refusal(404, "notFound", f"The resource '{path}' was not found")


def already_exists(path: str) -> Refusal:
    return Refusal(409, "alreadyExists", f"The resource '{path}' already exists")


def not_ready(path: str) -> Refusal:
    return Refusal(400, "resourceNotReady", f"The resource '{path}' is not ready")


def invalid(field: str, value: object, why: str) -> Refusal:
    return Refusal(400, "invalid", f"Invalid value for field '{field}': '{value}'. {why}")


def timestamp(moment: datetime) -> str:
    return moment.astimezone(PACIFIC).isoformat(timespec="milliseconds")


def link(path: str) -> str:
    return LINK_ROOT + path


def path_of(reference: str, project_path: str) -> str:
    """Turn a full or partial URL into a path from `projects/` on."""
    path = reference.removeprefix(LINK_ROOT)
    return path if path.startswith("projects/") else f"{project_path}/{path}"


def own_path(resource: Json) -> str:
    return str(resource["selfLink"]).removeprefix(LINK_ROOT)


def parent_of(path: str) -> str:
    return path.rpartition("/")[0]


def name_of(path: str) -> str:
    return path.rpartition("/")[2]


def project_of(path: str) -> str:
    return "/".join(path.split("/")[:2])


def scope_of(path: str) -> str:
    """Return the path of a resource's zone or region, or that of the project's global resources."""
    steps = path.split("/")
    return "/".join(steps[: 3 if steps[2:3] == ["global"] else 4])


def page(items: Iterable[Json], query: Mapping[str, str], key: str = "name") -> Json:
    if not 0 <= (size := int(query.get("maxResults", 0))) <= MAX_RESULTS:
        raise invalid("maxResults", size, f"Must be less than or equal to {MAX_RESULTS}")
    size, matches = size or MAX_RESULTS, _filter(query.get("filter", ""))
    left = [item for item in items if item[key] > query.get("pageToken", "") and matches(item)]
    left.sort(key=lambda item: item[key])
    more = {"nextPageToken": left[size - 1][key]} if len(left) > size else {}
    return ({"items": left[:size]} if left else {}) | more


def parse_mask(mask: str) -> Json:
    """Parse a field mask such as `a,b(c,d/e)` into nested dicts. An empty dict stands for the whole value."""

    def selections(tokens: Iterator[str]) -> Json:
        tree: Json = {}
        latest = tree
        for token in tokens:
            if token == ")":
                break
            if token == "(":
                latest.update(selections(tokens))
                continue
            latest = tree
            for name in token.split("/"):
                latest = latest.setdefault(name, {})
        return tree

    return selections(iter(re.findall(r"[\w/*]+|[()]", mask)))


def masked(value: Any, tree: Json) -> Any:
    if not tree:
        return value
    if isinstance(value, list):
        return [masked(item, tree) for item in value]
    if "*" in tree:
        return {name: masked(item, tree["*"]) for name, item in value.items()}
    return {name: masked(value[name], below) for name, below in tree.items() if name in value}


def listed(request: Request, field: str, items: Iterable[Json], most: int, key: str = "name") -> Json:
    """Return one page of a listing outside Compute Engine.

    Each of those APIs names its items and the page's size in its own way.
    """
    size = min(int(request.query.get("maxResults") or request.query.get("pageSize") or most), most)
    found = page(items, {"maxResults": str(size), "pageToken": request.query.get("pageToken", "")}, key)
    return {field if name == "items" else name: value for name, value in found.items()}


def _filter(expression: str) -> Callable[[Json], bool]:
    """Turn a list filter into a predicate. Only one equality, or one regular expression, is understood."""
    if not expression:
        return lambda _: True
    if match := MATCH.fullmatch(expression):
        return lambda item: bool(re.fullmatch(match["pattern"], item.get(match["field"], "")))
    if not (parts := COMPARISON.fullmatch(expression)):
        raise invalid("filter", expression, "Invalid list filter expression.")

    def matches(item: Json) -> bool:
        value: Any = item
        for step in parts["field"].split("."):
            value = value.get(step) if isinstance(value, dict) else None
        return bool(value == (parts["bare"] or parts["quoted"]))

    return matches
