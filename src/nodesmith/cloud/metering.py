"""The metrics of cloud calls, which are the same on every cloud."""

import contextlib
from collections.abc import Iterator

from nodesmith.clock import Clock
from nodesmith.cloud.errors import CloudError, Transient
from nodesmith.metrics import Counter, Histogram

CALLS = Counter("nodesmith_cloud_calls_total", "Calls to the cloud.", ("provider", "operation", "outcome"))
DURATION = Histogram(
    "nodesmith_cloud_call_duration_seconds",
    "How long calls took, without any wait for the rate limiter.",
    ("provider", "operation"),
    (0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60),
)
WAITED = Counter(
    "nodesmith_cloud_throttle_wait_seconds_total", "Time that calls waited after the cloud pushed back.", ("provider",)
)
DEFERRED = Counter(
    "nodesmith_cloud_calls_deferred_total", "Calls put off unsent, as their turn was too far away.", ("provider",)
)

SUCCESS, NOT_FOUND = "Success", "NotFound"
# How the clouds' codes for it end. This is wider than `CloudError.absent`: Azure's SubscriptionNotFound counts too.
ABSENCE_CODES = ("notfound", "not_found", "absent")


@contextlib.contextmanager
def metered(clock: Clock, provider: str, operation: str) -> Iterator[None]:
    """Count and time the call that the block makes.

    `operation` must hold no name or id. A call that is cancelled has no outcome, and is not counted.
    """
    began, outcome = clock.monotonic(), None
    try:
        yield
        outcome = SUCCESS
    except Exception as error:
        outcome = _outcome(error)
        raise
    finally:
        if outcome:
            CALLS.add(provider, operation, outcome)
            DURATION.observe(clock.monotonic() - began, provider, operation)


def _outcome(error: Exception) -> str:
    if not isinstance(error, CloudError):
        return Transient.reason
    # Every launch and deletion asks for something that is not there, and that is no failure.
    return NOT_FOUND if error.code.lower().endswith(ABSENCE_CODES) else error.reason
