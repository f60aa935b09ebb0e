"""The floating IP that a spec names. It is the user's: it is never made, released or taken from another port."""

import msgspec

from nodesmith.cloud.errors import InvalidConfiguration, Transient
from nodesmith.providers.openstack.account import Account, path_of
from nodesmith.providers.openstack.ports import NeutronPort
from nodesmith.providers.openstack.sdk import Request, Service
from nodesmith.specs.model import invalid

FIELD = "floatingIP"


class FloatingIp(msgspec.Struct, frozen=True):
    id: str
    port_id: str | None = None


async def find_floating_ip(account: Account, address: str) -> FloatingIp:
    query = {"floating_ip_address": address}
    if not (found := await account.collect(Service.NEUTRON, "floatingips", query, FloatingIp)):
        raise invalid(FIELD, f"the project has no floating IP {address}: allocate it first")
    return found[0]


async def associate(account: Account, address: str, ports: list[NeutronPort]) -> None:
    """Give the server its floating IP. `ports` are the server's, with the one that is to get the address first."""
    floating_ip = await find_floating_ip(account, address)
    if any(port.id == floating_ip.port_id for port in ports):
        return
    if floating_ip.port_id:
        raise invalid(FIELD, f"{address} is in use on the port {floating_ip.port_id}: disassociate it")
    if not ports:
        raise Transient(f"the server has no port for the floating IP {address}")
    body = {"floatingip": {"port_id": ports[0].id}}
    try:
        await account.send(
            Request("PUT", Service.NEUTRON, path_of("floatingips", floating_ip.id), body=body, of_spec=True)
        )
    except InvalidConfiguration as error:
        raise invalid(FIELD, str(error)) from None
