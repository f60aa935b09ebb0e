import json

import pytest

from nodesmith.cloud.errors import (
    Forbidden,
    InvalidConfiguration,
    MissingInput,
    NoCapacity,
    Throttled,
    Transient,
    Unauthorized,
)
from nodesmith.providers.azure.errors import ABSENT, refusal
from nodesmith.providers.azure.simulator.store import Refusal


def refused(status, code, message="", *, from_spec=True, headers=None):
    body = json.dumps({"error": {"code": code, "message": message}}).encode()
    return refusal("writing", status, headers or {}, body, from_spec=from_spec, secrets=["hunter2"])


# The cause when a VM is being created, and during any other call.
CAUSES = [
    (429, "OperationNotAllowed", "too many requests", Throttled, Throttled),
    (429, "RetryableError", "", Throttled, Throttled),
    (409, "OperationNotAllowed", "exceeding approved standardDSv3Family Cores quota", NoCapacity, NoCapacity),
    (409, "OperationNotAllowed", "max price is lower than the current spot price", NoCapacity, NoCapacity),
    (409, "OperationNotAllowed", "The maximum number of data disks is 4.", InvalidConfiguration, Transient),
    (400, "SpotPriceGreaterThanProvidedMaxPrice", "", NoCapacity, NoCapacity),
    (409, "SkuNotAvailable", "", NoCapacity, NoCapacity),
    (409, "OverconstrainedZonalAllocationRequest", "", NoCapacity, NoCapacity),
    (400, "PublicIPCountLimitReached", "", NoCapacity, NoCapacity),
    (409, "AnotherOperationInProgress", "", Transient, Transient),
    (400, "NicReservedForAnotherVm", "", Transient, Transient),
    (409, "MissingSubscriptionRegistration", "", Unauthorized, Unauthorized),
    (404, "SubscriptionNotFound", "", Unauthorized, Unauthorized),
    (403, "LinkedAuthorizationFailed", "", Forbidden, Forbidden),
    (401, "ExpiredAuthenticationToken", "", Unauthorized, Unauthorized),
    (403, "RequestDisallowedByPolicy", "", InvalidConfiguration, Transient),
    (400, "InvalidParameter", "", InvalidConfiguration, Transient),
    (400, "InvalidResourceReference", "", InvalidConfiguration, MissingInput),
    (404, "PlatformImageNotFound", "", InvalidConfiguration, Transient),
    (500, "InternalExecutionError", "", Transient, Transient),
    (502, "InvalidGatewayReply", "", Transient, Transient),
    (408, "RequestTimeout", "", Transient, Transient),
]


@pytest.mark.parametrize(("status", "code", "message", "creating", "otherwise"), CAUSES)
def test_causes(status, code, message, creating, otherwise):
    assert type(refused(status, code, message)) is creating
    assert type(refused(status, code, message, from_spec=False)) is otherwise


@pytest.mark.parametrize("status", [400, 404, 502])
def test_a_proxys_page_is_neither_absence_nor_the_specs_fault(status):
    error = refusal("reading", status, {}, b"<html>No</html>", from_spec=True, secrets=[])
    assert (type(error), str(error)) == (Transient, f"reading: HTTP {status}: no reason was given")
    assert error.code not in ABSENT


def test_messages_hold_no_time_request_id_or_secret():
    message = "At 2025-03-04T05:06:07.123Z 'hunter2'\r\nwas refused. Tracking Id: 0e9c1f52-7d3b"
    assert str(refused(400, "BadRequest", message)) == "writing: BadRequest: At [time] '[redacted]' was refused."


@pytest.mark.parametrize(("stated", "delay"), [("17", 17), ("soon", None)])
def test_a_stated_delay(stated, delay):
    assert refused(429, "TooManyRequests", headers={"Retry-After": stated}).retry_after == delay


async def test_user_data_that_azure_quotes_is_not_repeated(rig, backend):
    backend.azure.refusals["PUT virtualMachines"] = Refusal(400, "InvalidParameter", "'c2VjcmV0IQ==' is invalid.")
    rig.env.secrets[rig.machine().object.namespace, "worker-user-data"] = {"userData": "secret!"}

    with pytest.raises(InvalidConfiguration, match=r"'\[redacted]' is invalid"):
        await rig.machine().create()
