"""Asking about each Machine's image, where that takes no call of its own."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence

from nodesmith.api.machine import Machine
from nodesmith.cloud.errors import CloudError


async def each_image(machines: Sequence[Machine], image_of: Callable[[Machine], Awaitable[str]]) -> dict[str, str]:
    """Answer `ImageFollower.images_of`, given a function that returns a Machine's image, or nothing if none shows."""
    images = {}

    async def ask(machine: Machine) -> None:
        try:
            if image := await image_of(machine):
                images[machine.uid] = image
        except CloudError:  # the Machine's own conditions say why
            images[machine.uid] = ""

    await asyncio.gather(*map(ask, machines))
    return images
