"""Finds what destroy must remove, with one module for each way of finding it.

This module has what they share: the order of removal, and a placeholder for what destroy is forbidden to list.
"""

from collections.abc import Awaitable
from enum import IntEnum, auto

from nodesmith.cloud.errors import Forbidden
from nodesmith.install.sweeper import Leftover


class Order(IntEnum):
    """The order in which AWS allows resources to be removed. Each step costs a listing, so there are few."""

    INSTANCES = auto()  # while they run, the cluster makes things anew
    ATTACHED = auto()  # volumes, interfaces, NAT gateways; and records, which are known by the balancers they reach
    BALANCERS = auto()  # and the private zone
    RULES = auto()  # and all else that holds a network: addresses, target groups, route tables
    NETWORK = auto()  # and instance profiles, which hold roles
    LAST = auto()  # the VPC, and all that nothing waits for


def unseen(kinds: str, refusal: Forbidden, order: Order, *, data: bool = False) -> Leftover:
    """Return a placeholder for resources that destroy is forbidden to list.

    Destroy removes the rest, and then fails with the refusal. `order` is that of the resources themselves, so that
    whatever leads a later run to them stays. `data` says that they may hold data, so the cluster is asked for its
    reclaim policies while it can still answer.
    """

    async def remove() -> None:
        raise refusal

    name = f"the cluster's {kinds}"
    return Leftover(name=name, remove=remove, order=order, verb="look for", ids=(name,) if data else ())


async def or_unseen(
    kinds: str, order: Order, listing: Awaitable[list[Leftover]], *, data: bool = False
) -> list[Leftover]:
    """Return the listing, or a placeholder if it is forbidden."""
    try:
        return await listing
    except Forbidden as refusal:
        return [unseen(kinds, refusal, order, data=data)]
