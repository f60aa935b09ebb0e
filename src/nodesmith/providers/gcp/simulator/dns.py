"""Cloud DNS: managed zones and their record sets."""

from nodesmith.api.core import Json
from nodesmith.providers.gcp.simulator.instances import NAME
from nodesmith.providers.gcp.simulator.state import State
from nodesmith.providers.gcp.simulator.wire import (
    LINK_ROOT,
    Refusal,
    Request,
    already_exists,
    invalid,
    listed,
    not_found,
    parent_of,
)

ROOT = "/dns/v1/"
BORN_WITH = {"NS": "ns-cloud-a1.googledomains.com.", "SOA": "ns-cloud-a1.googledomains.com. hostmaster. 1 1 1 1 1"}
PAGE_SIZE = 500
MOST_DELETIONS = 1000


class Dns:
    """Holds managed zones and their records, and answers Cloud DNS's calls."""

    def __init__(self, state: State) -> None:
        self.zones: dict[str, Json] = {}  # by path, from `projects/` on
        self.records: dict[str, dict[tuple[str, str], Json]] = {}  # by zone, then by name and type
        self._state = state

    def add_zone(self, project: str, zone: Json) -> str:
        if not NAME.fullmatch(zone["name"]) or not zone["dnsName"].endswith(".") or "description" not in zone:
            raise invalid("entity.managedZone", zone["name"], "It needs a name, a full dnsName and a description.")
        if (path := f"projects/{project}/managedZones/{zone['name']}") in self.zones:
            raise already_exists(path)
        for network in _networks(zone):
            self._state.require(network.removeprefix(LINK_ROOT))
            if any(
                other["dnsName"] == zone["dnsName"] and network in _networks(other) for other in self.zones.values()
            ):
                raise Refusal(400, "conflictingZone", f"The network already has a zone for '{zone['dnsName']}'")
        self.zones[path], self.records[path] = {"visibility": "public"} | zone, {}
        for kind, data in BORN_WITH.items():
            self.add_record(path, {"name": zone["dnsName"], "type": kind, "ttl": 21600, "rrdatas": [data]})
        return path

    def add_record(self, zone: str, record: Json) -> Json:
        if not f".{record['name']}".endswith(f".{self._zone(zone)['dnsName']}") or not record.get("rrdatas"):
            raise invalid("entity.rrset", record["name"], "It must be within the zone, and have data.")
        if (key := (record["name"], record["type"])) in self.records[zone]:
            raise already_exists(record["name"])
        self.records[zone][key] = record
        return record

    def create_zone(self, request: Request) -> Json:
        return self.zones[self.add_zone(_path(request).split("/")[1], request.body)]

    def get_zone(self, request: Request) -> Json:
        return self._zone(_path(request))

    def list_zones(self, request: Request) -> Json:
        zones = (zone for path, zone in self.zones.items() if parent_of(path) == _path(request))
        named = (zone for zone in zones if request.query.get("dnsName") in (None, zone["dnsName"]))
        return listed(request, "managedZones", named, PAGE_SIZE)

    def delete_zone(self, request: Request) -> Json:
        self._zone(path := _path(request))
        if len(self.records[path]) > len(BORN_WITH):
            raise Refusal(400, "containerNotEmpty", f"The resource '{path}' cannot be deleted because it is not empty")
        del self.zones[path], self.records[path]
        return {}

    def create_record(self, request: Request) -> Json:
        return self.add_record(parent_of(_path(request)), request.body)

    def list_records(self, request: Request) -> Json:
        self._zone(zone := parent_of(_path(request)))
        keyed = (
            {"key": f"{name} {kind}", "record": record}
            for (name, kind), record in self.records[zone].items()
            if request.query.get("name") in (None, name)
        )
        found = listed(request, "rrsets", keyed, PAGE_SIZE, "key")
        return found | {"rrsets": [entry["record"] for entry in found.get("rrsets", ())]}

    def change(self, request: Request) -> Json:
        """Apply a change, of which only the deletions are understood. Each must match its record exactly."""
        apex = self._zone(zone := parent_of(_path(request)))["dnsName"]
        doomed = {(record["name"], record["type"]): record for record in request.body["deletions"]}
        if len(doomed) > MOST_DELETIONS:
            raise Refusal(403, "quotaExceeded", "The change would exceed quota for deletions per change.")
        for (name, kind), record in doomed.items():
            if (name, kind) not in self.records[zone]:
                raise not_found(name)
            if self.records[zone][name, kind] != record:
                raise Refusal(412, "conditionNotMet", "Precondition not met for 'entity.change.deletions'")
            if name == apex and kind in BORN_WITH:
                raise Refusal(400, "invalidZoneApex", f"A zone must have one record set of type '{kind}' at the apex.")
        for key in doomed:
            del self.records[zone][key]
        return request.body | {"status": "pending"}

    def _zone(self, path: str) -> Json:
        if path not in self.zones:
            raise not_found(path)
        return self.zones[path]


def _path(request: Request) -> str:
    return request.path.removeprefix(ROOT)


def _networks(zone: Json) -> list[str]:
    return [network["networkUrl"] for network in zone.get("privateVisibilityConfig", {}).get("networks", ())]
