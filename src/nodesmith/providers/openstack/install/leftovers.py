"""How what is left of a cluster is named, and in which order it goes."""

from collections.abc import Awaitable, Callable
from enum import IntEnum, auto
from typing import Any

from nodesmith.install.sweeper import Leftover


class Order(IntEnum):
    SERVER = auto()  # first, with the cluster's credential, since its controllers would replace what else is removed
    FLOATING_IP = auto()
    BALANCER = auto()
    TRUNK = auto()
    PORT = auto()
    UNUSED = auto()  # by then: volumes, snapshots, images, groups and routers
    NETWORK = auto()
    UNSEEN = auto()  # kinds that may not be listed; last, so that nothing waits for them


def title(kind: str, resource: Any) -> str:
    """Return its name for the user, with its id, since names need not be unique."""
    return f"{kind} {resource.name or '-'} ({resource.id})"


def id_in(name: str) -> str:
    """Return the id in a name that `title` gave."""
    return name.rpartition("(")[2].removesuffix(")")


def leftover(
    kind: str, resource: Any, order: Order, remove: Callable[[], Awaitable[object]] | None, *, delete_last: bool = False
) -> Leftover:
    return Leftover(name=title(kind, resource), remove=remove, order=order, delete_last=delete_last)
