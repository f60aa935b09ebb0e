"""What AWS's refusals mean, and how they are worded."""

import pytest
from aiohttp import web

from nodesmith.cloud.errors import (
    CloudError,
    Forbidden,
    InvalidConfiguration,
    NoCapacity,
    Throttled,
    Transient,
    Unauthorized,
)
from nodesmith.providers.aws.errors import cause_of, for_installer
from tests.providers.aws.wire import Refusal

CAUSES = [
    ("RequestLimitExceeded", 503, Throttled),
    ("Throttling", 400, Throttled),
    ("", 429, Throttled),
    ("InsufficientInstanceCapacity", 500, NoCapacity),
    ("InsufficientCapacityOnHost", 400, NoCapacity),
    ("InsufficientFreeAddressesInSubnet", 400, NoCapacity),
    ("VcpuLimitExceeded", 400, NoCapacity),
    ("MaxSpotInstanceCountExceeded", 400, NoCapacity),
    ("ReservationCapacityExceeded", 400, NoCapacity),
    ("SpotMaxPriceTooLow", 400, NoCapacity),
    ("UnavailableHostRequirements", 400, NoCapacity),
    ("IncompatibleHostRequirements", 400, NoCapacity),
    ("InvalidCapacityReservationState.PendingActivation", 400, NoCapacity),
    ("InvalidSecurity.RequestHasExpired", 400, Unauthorized),
    ("AuthFailure", 401, Unauthorized),
    ("RequestExpired", 400, Unauthorized),
    ("InvalidClientTokenId", 403, Unauthorized),
    ("UnauthorizedOperation", 403, Forbidden),
    ("AuthFailure.ServiceLinkedRoleCreationNotPermitted", 403, Forbidden),
    ("PendingVerification", 400, Unauthorized),
    ("InvalidAMIID.NotFound", 400, InvalidConfiguration),
    ("InvalidParameterCombination", 400, InvalidConfiguration),
    ("Unsupported", 400, InvalidConfiguration),
    ("TagLimitExceeded", 400, InvalidConfiguration),
    ("SecurityGroupsPerInterfaceLimitExceeded", 400, InvalidConfiguration),
    ("InternalError", 500, Transient),
    ("Unavailable", 503, Transient),
    ("IncorrectState", 400, Transient),
    ("", 404, Transient),
]


@pytest.mark.parametrize(("code", "status", "cause"), CAUSES)
def test_the_cause_of_a_refused_launch(code, status, cause):
    assert cause_of("RunInstances", code, status) is cause


@pytest.mark.parametrize("action", ["DescribeInstances", "TerminateInstances", "ReleaseHosts", "DescribeVpcs"])
def test_calls_that_are_not_made_from_the_spec_never_blame_it(action):
    assert cause_of(action, "InvalidParameterValue", 400) is Transient


async def launch_error(machine):
    with pytest.raises(CloudError) as raised:
        await machine.create()
    return raised.value


async def test_a_message_holds_nothing_secret_or_changing(cloud, backend):
    key_id = backend.credentials()["aws_access_key_id"]
    message = f"{key_id} may not perform ec2:RunInstances. Encoded authorization failure message: Zm9v"
    backend.refusals["RunInstances"] = Refusal("UnauthorizedOperation", message, 403)

    error = await launch_error(cloud.machine())

    assert str(error) == "RunInstances: UnauthorizedOperation: [redacted] may not perform ec2:RunInstances."


async def test_throttled_launches_obey_the_stated_delay_and_leave_reads_alone(cloud, backend):
    backend.faults.throttle_changes, backend.faults.retry_after = True, 40

    errors = [await launch_error(cloud.machine(name)) for name in ("a", "b")]

    assert [type(error) for error in errors] == [Throttled, Throttled]
    assert errors[0].retry_after >= 40
    assert backend.traffic.changes == {"RunInstances": 1}
    assert await cloud.machine("c").find() is None


PROXY_PAGES = [
    (200, "<html><body>Sign in</body></html>"),
    (200, "<DescribeInstancesResponse><reservationSet>"),
    (200, ""),
    (400, "<html><body>Bad request</body></html>"),
    (404, "not found"),
    (502, "<html><body>Bad gateway</body></html>"),
    (503, ""),
]


@pytest.mark.parametrize("action", ["DescribeInstances", "RunInstances", "DescribeSubnets"])
@pytest.mark.parametrize(("status", "text"), PROXY_PAGES)
async def test_a_reply_that_is_not_ec2s_is_neither_absence_nor_the_specs_fault(cloud, backend, action, status, text):
    backend.refusals[action] = lambda: web.Response(status=status, text=text)

    error = await launch_error(cloud.machine())

    assert isinstance(error, Transient)
    assert str(error).startswith(action)


def test_the_installer_keeps_the_delay_that_aws_states():
    error = for_installer(Transient("PutObject: SlowDown: Reduce your request rate", code="SlowDown", retry_after=7))
    assert (type(error), error.retry_after) == (Throttled, 7)
