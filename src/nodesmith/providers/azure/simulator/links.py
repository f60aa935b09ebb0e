"""Resource ids, and the references that resources make to each other."""

from collections.abc import Iterator

from nodesmith.api.core import Json
from nodesmith.providers.azure.simulator.store import Refusal, Resource, Store

GROUPS = "Microsoft.Resources/resourceGroups"
# Azure fills these in, or copies what they name, so they keep nothing from being deleted.
LOOSE = ("ipConfiguration", "virtualMachine", "virtualMachines", "imageReference")


def kind_of(path: str) -> str:
    """Such as Microsoft.Network/virtualNetworks/subnets, for a resource or a collection."""
    _, found, rest = path.rpartition("/providers/")
    provider, *steps = rest.split("/")
    return "/".join([provider, *steps[::2]]) if found else GROUPS


def is_within(inner: str, outer: str) -> bool:
    return f"{inner}/".lower().startswith(f"{outer}/".lower())


def links_in(value: object) -> Iterator[str]:
    if isinstance(value, list):
        for item in value:
            yield from links_in(item)
    elif isinstance(value, dict):
        if "id" in value and "name" not in value:
            yield value["id"]
        yield from links_in([item for key, item in value.items() if key not in LOOSE])


def entries_in(body: Json) -> Iterator[tuple[str, Json]]:
    """The sub-resources that are written inside it, each with its collection."""
    for collection, entries in body.get("properties", {}).items():
        for entry in entries if isinstance(entries, list) else ():
            if isinstance(entry, dict) and "name" in entry and collection not in ("features", "targetRegions"):
                yield collection, entry


def ids_in(body: Json) -> set[str]:
    return {entry["id"].lower() for _, entry in entries_in(body) if "id" in entry}


def require_links(store: Store, body: Json) -> None:
    for wanted in (link for link in links_in(body) if link.lower() not in ids_in(body)):
        found = store.get(wanted)
        if found is None and not (
            (owner := store.get(wanted.rsplit("/", 2)[0])) and wanted.lower() in ids_in(owner.body)
        ):
            raise Refusal(
                400, "InvalidResourceReference", f"Resource {wanted} referenced by {body['id']} was not found."
            )
        if found and found.state not in ("", "Succeeded"):
            raise Refusal(400, "ReferencedResourceNotProvisioned", f"Resource {wanted} is not in Succeeded state.")


def user_of(store: Store, used: str, owner: str) -> Resource | None:
    """One from outside `owner` that refers to `used`, or to something below that."""
    outside = (each for each in store.all() if not is_within(each.id, owner))
    return next((each for each in outside if any(is_within(link, used) for link in links_in(each.body))), None)


def require_unused(store: Store, used: str, owner: str) -> None:
    if user := user_of(store, used, owner):
        raise Refusal(400, "InUseResourceCannotBeDeleted", f"{used} is in use by {user.id} and cannot be deleted.")
