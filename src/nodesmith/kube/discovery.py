"""Which kinds the API server serves."""

import re

import msgspec

from nodesmith.kube.client import Client
from nodesmith.kube.errors import NotFound

API_VERSION = re.compile(r"([a-z0-9][a-z0-9.-]*/)?[a-z0-9]+")


async def plural_of(client: Client, api_version: str, kind: str) -> str | None:
    """Return the name under which a kind is served, or None if it is not."""
    if not API_VERSION.fullmatch(api_version):
        return None
    try:
        listing = await client.request("GET", f"/apis/{api_version}" if "/" in api_version else f"/api/{api_version}")
    except NotFound:
        return None
    served = msgspec.json.decode(listing).get("resources", ())
    return next((entry["name"] for entry in served if entry["kind"] == kind and "/" not in entry["name"]), None)
