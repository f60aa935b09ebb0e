"""Microsoft.Network: NICs and public addresses, and what they refer to. Every IPv4 address is loopback."""

import copy
import ipaddress
import uuid
from collections.abc import Sequence

from nodesmith.api.core import Json
from nodesmith.providers.azure.simulator.store import (
    BALANCERS,
    NETWORKS,
    NICS,
    PUBLIC_IPS,
    SUBNETS,
    Refusal,
    Resource,
    Store,
    resource_id,
)

OPERATION_SECONDS = 0.5
PRIVATE_RANGE, PUBLIC_RANGE = ipaddress.ip_network("127.16.0.0/16"), ipaddress.ip_network("127.32.0.0/16")
IPV6_RANGE = ipaddress.ip_network("2001:db8::/64")
DNS_SUFFIX = "sandbox.internal.cloudapp.invalid"


class Network:
    """Creates and deletes NICs and public addresses, and hands out their addresses."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self.nic_seconds = 0.0  # a NIC is usually ready by the time of the reply
        self._private = {"IPv4": map(str, PRIVATE_RANGE.hosts()), "IPv6": map(str, IPV6_RANGE.hosts())}
        self._public = map(str, PUBLIC_RANGE.hosts())

    def add_subnet(self, group: str, network: str, name: str, *, ipv6: bool = False) -> Resource:
        prefix: Json = {"addressPrefix": str(PRIVATE_RANGE)}
        if ipv6:
            prefix = {"addressPrefixes": [str(PRIVATE_RANGE), str(IPV6_RANGE)]}
        subnet_id = resource_id(group, NETWORKS, f"{network}/subnets/{name}")
        return self._store.add(SUBNETS, subnet_id, {"properties": prefix})

    def add_balancer(
        self, group: str, name: str, *, pools: Sequence[str], nat_rules: int = 0, internal: bool = False
    ) -> Resource:
        balancer_id = resource_id(group, BALANCERS, name)

        def child(collection: str, child_name: str, **properties: object) -> Json:
            return {"id": f"{balancer_id}/{collection}/{child_name}", "name": child_name, "properties": properties}

        address = {"privateIPAddress": self.private_address()} if internal else {}
        frontend = child("frontendIPConfigurations", "frontend", **address)
        properties = {
            "frontendIPConfigurations": [frontend],
            "backendAddressPools": [child("backendAddressPools", pool) for pool in pools],
            "inboundNatRules": [
                child("inboundNatRules", f"rule-{index}", frontendIPConfiguration={"id": frontend["id"]})
                for index in range(nat_rules)
            ],
        }
        return self._store.add(BALANCERS, balancer_id, {"properties": properties})

    def private_address(self) -> str:
        return next(self._private["IPv4"])

    def put_public_ip(self, address_id: str, request: Json) -> Resource:
        body, old = _revision(request), self._store.get(address_id)
        properties = body["properties"]
        if body.get("sku", {}).get("name") == "Standard" and properties.get("publicIPAllocationMethod") != "Static":
            code = "StandardAndStandardV2SkuPublicIPAddressesMustBeStatic"
            raise Refusal(400, code, f"Standard sku publicIp {address_id} must have AllocationMethod set to Static.")
        if dns := properties.get("dnsSettings"):
            dns["fqdn"] = f"{dns['domainNameLabel']}.{body['location']}.cloudapp.invalid"
        if old:
            properties |= {
                key: old.properties[key] for key in ("ipAddress", "ipConfiguration") if key in old.properties
            }
        address = self._store.add(PUBLIC_IPS, address_id, body, lagging=True)
        self._store.begin(
            address,
            "Updating",
            OPERATION_SECONDS,
            lambda: address.properties.setdefault("ipAddress", next(self._public)),
        )
        return address

    def delete_public_ip(self, address: Resource) -> None:
        if user := address.properties.get("ipConfiguration"):
            problem = f"Public IP address {address.id} can not be deleted since it is still allocated to {user['id']}."
            raise Refusal(400, "PublicIPAddressCannotBeDeleted", problem)
        self._store.begin(address, "Deleting", OPERATION_SECONDS, lambda: self._store.remove(address))

    def put_nic(self, nic_id: str, request: Json) -> Resource:
        body, old = _revision(request), self._store.get(nic_id)
        properties = body["properties"]
        configurations = properties["ipConfigurations"]
        self._check_references(nic_id, properties)
        held = {
            configuration["name"]: configuration["properties"]["privateIPAddress"]
            for configuration in _configurations(old)
        }
        if old:
            self._release_addresses(old)
            properties |= {key: old.properties[key] for key in ("virtualMachine",) if key in old.properties}
        for configuration in configurations:
            configuration["id"] = f"{nic_id}/ipConfigurations/{configuration['name']}"
            settings = configuration["properties"]
            version = settings.setdefault("privateIPAddressVersion", "IPv4")
            settings["privateIPAddress"] = held.get(configuration["name"]) or next(self._private[version])
            if address := self._public_ip_of(configuration):
                address.properties["ipConfiguration"] = {"id": configuration["id"]}
        properties["dnsSettings"] = {"dnsServers": [], "internalDomainNameSuffix": DNS_SUFFIX}
        nic = self._store.add(NICS, nic_id, body, lagging=True)
        self._store.begin(nic, "Updating", self.nic_seconds)
        self._store.settle()
        return nic

    def delete_nic(self, nic: Resource) -> None:
        if user := nic.properties.get("virtualMachine"):
            raise Refusal(400, "NicInUse", f"Network Interface {nic.id} is used by existing resource {user['id']}.")
        if nic.reserved_until > self._store.clock.monotonic():
            problem = f"Nic(s) in request is reserved for another Virtual Machine for 180 seconds. Reserved: {nic.id}"
            raise Refusal(400, "NicReservedForAnotherVm", problem)

        def finish() -> None:
            self._release_addresses(nic)
            self._store.remove(nic)

        self._store.begin(nic, "Deleting", OPERATION_SECONDS, finish)

    def _check_references(self, nic_id: str, properties: Json) -> None:
        links = [properties.get("networkSecurityGroup")]
        for settings in (configuration["properties"] for configuration in properties["ipConfigurations"]):
            links += [
                settings["subnet"],
                settings.get("publicIPAddress"),
                *settings.get("applicationSecurityGroups", ()),
            ]
            links += [
                *settings.get("loadBalancerBackendAddressPools", ()),
                *settings.get("loadBalancerInboundNatRules", ()),
            ]
        for wanted in (link["id"] for link in links if link):
            if (found := self._store.get(wanted) or self._balancer_with(wanted)) is None:
                problem = f"Resource {wanted} referenced by resource {nic_id} was not found."
                raise Refusal(400, "InvalidResourceReference", problem)
            if found.state not in ("", "Succeeded"):
                problem = f"Cannot proceed with operation because resource {wanted} is not in Succeeded state."
                raise Refusal(400, "ReferencedResourceNotProvisioned", problem)

    def _balancer_with(self, child_id: str) -> Resource | None:
        owner_id, collection, _ = child_id.rsplit("/", 2)
        owner = self._store.get(owner_id)
        children = owner.properties.get(collection, ()) if owner else ()
        return owner if any(child["id"].lower() == child_id.lower() for child in children) else None

    def _public_ip_of(self, configuration: Json) -> Resource | None:
        link = configuration["properties"].get("publicIPAddress")
        return self._store.get(link["id"]) if link else None

    def _release_addresses(self, nic: Resource) -> None:
        for address in filter(None, map(self._public_ip_of, _configurations(nic))):
            address.properties.pop("ipConfiguration", None)


def _configurations(nic: Resource | None) -> list[Json]:
    return list(nic.properties["ipConfigurations"]) if nic else []


def _revision(request: Json) -> Json:
    return copy.deepcopy(request) | {"etag": f'W/"{uuid.uuid4()}"'}
