"""Has the event loop take replies and watch events in batches, while requests queue for the API server.

A process that wakes for each reply finds the processor's caches cold. A reply then costs up to eight times the CPU
that it costs as one of a batch. Only a pause of the whole loop avoids those wake-ups, since a task that waits still
has its socket read.

Probes, webhooks and the Lease wait out the pause too, so it is short. With no queue, there is no pause.
"""

import asyncio

from nodesmith.clock import Clock
from nodesmith.kube.client import HttpClient

PERIOD = 0.1  # seconds from one batch to the next
PASSES = 50  # of the loop for each batch: enough for a reply to lead to the next request


async def batch_while_saturated(client: HttpClient, clock: Clock) -> None:
    """Run until cancelled."""
    while True:
        await client.until_saturated()
        began = clock.monotonic()
        for _ in range(PASSES):
            await asyncio.sleep(0)
        if client.saturated and (pause := began + PERIOD - clock.monotonic()) > 0:
            clock.block(pause)
