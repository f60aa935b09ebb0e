"""Asking about each Machine's image, where that takes no call of its own."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence

from nodesmith.api.machine import Machine
from nodesmith.cloud.errors import CloudError


async def each_image(machines: Sequence[Machine], image_of: Callable[[Machine], Awaitable[str]]) -> dict[str, str]:
    """Return the images that are known, by the Machine's UID.

    A Machine whose instance cannot be read is left out. Its own conditions say why.
    """

    async def ask(machine: Machine) -> str:
        try:
            return await image_of(machine)
        except CloudError:
            return ""

    images = await asyncio.gather(*map(ask, machines))
    return {machine.uid: image for machine, image in zip(machines, images, strict=True) if image}
