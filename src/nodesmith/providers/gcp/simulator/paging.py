"""Listings outside Compute Engine, where each API names its items and the page's size in its own way."""

from collections.abc import Iterable

from nodesmith.api.core import Json
from nodesmith.providers.gcp.simulator.wire import Request, page


def listed(request: Request, field: str, items: Iterable[Json], most: int, key: str = "name") -> Json:
    size = min(int(request.query.get("maxResults") or request.query.get("pageSize") or most), most)
    found = page(items, {"maxResults": str(size), "pageToken": request.query.get("pageToken", "")}, key)
    return {field if name == "items" else name: value for name, value in found.items()}
