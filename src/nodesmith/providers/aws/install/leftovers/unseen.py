"""What a destroy may not look for. It removes the rest, and then fails with the refusal."""

from collections.abc import Awaitable

from nodesmith.cloud.errors import Forbidden
from nodesmith.install.sweeper import Leftover
from nodesmith.providers.aws.install.leftovers.order import Order


def unseen(kinds: str, refusal: Forbidden, order: Order, *, data: bool = False) -> Leftover:
    """`order` is that of the kinds themselves, so that whatever leads a later run to them stays.

    `data`: they may hold some, so the cluster is asked for its reclaim policies while it can still answer.
    """

    async def remove() -> None:
        raise refusal

    name = f"the cluster's {kinds}"
    return Leftover(name=name, remove=remove, order=order, verb="look for", ids=(name,) if data else ())


async def or_unseen(
    kinds: str, order: Order, listing: Awaitable[list[Leftover]], *, data: bool = False
) -> list[Leftover]:
    try:
        return await listing
    except Forbidden as refusal:
        return [unseen(kinds, refusal, order, data=data)]
