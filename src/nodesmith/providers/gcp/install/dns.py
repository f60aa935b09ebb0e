"""The private zone, and the API's records in it and in the user's public zone."""

from collections.abc import Iterator, Sequence
from functools import partial

from nodesmith.api.core import Json
from nodesmith.cloud.batch import chunks, together
from nodesmith.cloud.errors import InvalidConfiguration, unless_absent
from nodesmith.install.builder import InfraResource, Presence
from nodesmith.install.sweeper import Leftover
from nodesmith.providers.gcp.account import Call
from nodesmith.providers.gcp.cluster import Service
from nodesmith.providers.gcp.install.client import TAKEN, Client, tolerating
from nodesmith.providers.gcp.install.context import BuildContext, title
from nodesmith.providers.gcp.install.names import Names
from nodesmith.providers.gcp.names import last_segment

TTL = 60
DELETIONS_AT_ONCE = 100  # a change may have 1,000 record sets, but only 100,000 bytes of data
LINK_ROOT = "https://www.googleapis.com/compute/v1/"  # Cloud DNS takes no partial link

dns = partial(Call, service=Service.DNS)


def zone_title(path: str) -> str:
    return f"DNS zone {last_segment(path)}"


def networks_of(zone: Json) -> list[str]:
    return [network["networkUrl"] for network in zone.get("privateVisibilityConfig", {}).get("networks", ())]


def is_public(zone: Json) -> bool:
    return zone.get("visibility") != "private"


async def read_zone(client: Client, path: str) -> Json | None:
    return await client.read(dns("managedZones.get", path))


async def zones_named(client: Client, project: str, name: str) -> dict[str, Json]:
    """Return the project's zones for a DNS name, by path. The name must end with a dot."""
    call = dns("managedZones.list", f"projects/{project}/managedZones", query={"dnsName": name})
    return {f"{call.path}/{zone['name']}": zone for zone in await client.collect(call, "managedZones")}


async def records_in(client: Client, zone: str, **query: str) -> list[Json]:
    return await client.collect(dns("resourceRecordSets.list", f"{zone}/rrsets", query=query), "rrsets")


def dns_resources(context: BuildContext, public_zone: str) -> Iterator[InfraResource]:
    zone = _private_zone(context)
    yield zone
    for host in ("api", "api-int"):
        yield _record(context, context.names.private_zone, host, context.internal_address, [zone.name])
    if context.config.external:
        # Destroy finds a public record through the private record of the same name.
        yield _record(
            context, public_zone, "api", context.public_address, [_record_title(context, context.names.private_zone)]
        )


def _private_zone(context: BuildContext) -> InfraResource:
    path = context.names.private_zone
    collection, _, name = path.rpartition("/")
    body = {
        "name": name,
        "dnsName": f"{context.config.domain}.",
        "description": context.names.description,
        "labels": context.labels,
        "visibility": "private",
        "privateVisibilityConfig": {"networks": [{"networkUrl": LINK_ROOT + context.network}]},
    }

    async def find() -> Presence:
        return context.presence(await read_zone(context.client, path))

    async def make() -> None:
        with tolerating(TAKEN):
            await context.client.call(dns("managedZones.create", collection, "POST", body))

    return InfraResource(name=zone_title(path), find=find, make=make, needs=context.unless_supplied(context.network))


def _record_title(context: BuildContext, zone: str, host: str = "api") -> str:
    return f"DNS record {host}.{context.config.domain} in {last_segment(zone)}"


def _record(context: BuildContext, zone: str, host: str, address: str, needs: Sequence[str]) -> InfraResource:
    name = f"{host}.{context.config.domain}."

    async def find() -> Presence:
        if not (found := await records_in(context.client, zone, name=name)):
            return Presence.ABSENT
        if not any(record.get("rrdatas") == [context.found[address].get("address")] for record in found):
            raise InvalidConfiguration("it exists, but does not point to this cluster")
        return Presence.READY

    async def make() -> None:
        body = {"name": name, "type": "A", "ttl": TTL, "rrdatas": [context.found[address]["address"]]}
        with tolerating(TAKEN):
            await context.client.call(dns("resourceRecordSets.create", f"{zone}/rrsets", "POST", body))

    return InfraResource(name=_record_title(context, zone, host), find=find, make=make, needs=[*needs, title(address)])


async def public_leftovers(client: Client, names: Names, zone: Json, addresses: set[str], order: int) -> list[Leftover]:
    """Return the public records that have the name of a private record and lead to this cluster.

    Those that lead elsewhere may belong to another cluster of the same name.
    """
    labels = zone["dnsName"].split(".")
    domains = (".".join(labels[start:]) for start in range(len(labels) - 2))
    candidates = await together(zones_named(client, names.project, domain) for domain in domains)
    leftovers = []
    private = await _own_records(client, names.private_zone, zone)
    public: list[str] = []
    for found in candidates:
        public += [path for path, candidate in found.items() if is_public(candidate)]
    for path in public:
        for record in private:
            ours = addresses | set(record.get("rrdatas", ()))
            for twin in await records_in(client, path, name=record["name"]):
                if twin["type"] == record["type"] and twin.get("rrdatas") and ours.issuperset(twin["rrdatas"]):
                    name = f"DNS record {twin['name']} {twin['type']} in {last_segment(path)}"
                    leftovers.append(
                        Leftover(name=name, remove=partial(_delete_records, client, path, [twin]), order=order)
                    )
    return leftovers


async def delete_zone(client: Client, path: str, zone: Json) -> None:
    with unless_absent():
        for records in chunks(await _own_records(client, path, zone), DELETIONS_AT_ONCE):
            await _delete_records(client, path, records)
        await client.call(dns("managedZones.delete", path, "DELETE"))


async def _own_records(client: Client, path: str, zone: Json) -> list[Json]:
    """Return a zone's records, except the NS and SOA records that every zone has."""
    innate = {(zone["dnsName"], "NS"), (zone["dnsName"], "SOA")}
    return [record for record in await records_in(client, path) if (record["name"], record["type"]) not in innate]


async def _delete_records(client: Client, zone: str, records: Sequence[Json]) -> None:
    """Delete records. Google refuses if any of them has changed since it was read."""
    with unless_absent():
        await client.call(dns("changes.create", f"{zone}/changes", "POST", {"deletions": list(records)}))
