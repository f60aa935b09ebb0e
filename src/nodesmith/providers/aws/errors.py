"""Maps AWS's error codes to causes. The HTTP status misleads: a lack of capacity is a 500, and a quota a 400."""

import re
from collections.abc import Iterable
from dataclasses import replace

from botocore.exceptions import BotoCoreError, ClientError, ParamValidationError
from botocore.parsers import ResponseParserError

from nodesmith.clock import stated_delay
from nodesmith.cloud.errors import (
    CloudError,
    Forbidden,
    InvalidConfiguration,
    NoCapacity,
    Throttled,
    Transient,
    Unauthorized,
    redacted,
)

# Only these are made from the spec, so only their refusal can be the spec's fault.
SPEC_ACTIONS = {"RunInstances", "AllocateHosts", "DescribeImages", "DescribeSubnets", "DescribeSecurityGroups"}

ABSENT = re.compile(r"NoSuch.*|.*NotFound(Exception)?")
TOKEN_MISMATCH = "IdempotentParameterMismatch"
NO_SERVICE_ROLE = "AuthFailure.ServiceLinkedRoleCreationNotPermitted"
BAD_CREDENTIALS = (
    "AuthFailure|ExpiredToken(Exception)?|IncompleteSignature|InvalidClientTokenId|MissingAuthenticationToken"
    "|RequestExpired|InvalidSecurity\\.RequestHasExpired|SignatureDoesNotMatch|InvalidAccessKeyId"
    "|UnrecognizedClientException|InvalidSignatureException"
)
# The first pattern that matches the whole code decides.
CAUSES: tuple[tuple[str, type[CloudError]], ...] = (
    ("RequestLimitExceeded|RequestResourceCountExceeded|.*Throttl.*|TooManyRequestsException", Throttled),
    (BAD_CREDENTIALS, Unauthorized),
    (f"UnauthorizedOperation|AccessDenied.*|{re.escape(NO_SERVICE_ROLE)}", Forbidden),
    ("AuthFailure\\..*|Blocked|OptInRequired|PendingVerification", Unauthorized),
    ("(Filter|Tag|SecurityGroupsPer.*)LimitExceeded", InvalidConfiguration),
    ("Insufficient.*|.*LimitExceeded|Max.*Exceeded|ReservationCapacityExceeded", NoCapacity),
    ("SpotMaxPriceTooLow|UnfulfillableCapacity|(Unavailable|Incompatible)HostRequirements", NoCapacity),
    ("InvalidCapacityReservationState\\.PendingActivation", NoCapacity),  # a capacity block that has yet to begin
    ("Concurrent.*|Incorrect.*State|InvalidHostState|RequestTimeout.*|Idempotent.*", Transient),
    ("\\d*", Transient),  # no code, or a bare status: a proxy answered, not AWS
)
# To a controller, any refusal that is not about a spec is transient. An install should not wait for these.
INSTALLER_CAUSES: tuple[tuple[str, type[CloudError]], ...] = (
    ("PriorRequestNotComplete|SlowDown", Throttled),
    ("TooMany.*", NoCapacity),
    (f"{ABSENT.pattern}|(Invalid|Validation|Malformed|Missing|Unsupported|Conflicting).*", InvalidConfiguration),
    ("BucketAlreadyExists", InvalidConfiguration),
)


def cause_of(action: str, code: str, status: int) -> type[CloudError]:
    """Return the class of error that a refusal of this action stands for."""
    if status == 429:
        return Throttled
    by_status: type[CloudError] = Transient
    if status in (401, 403):
        by_status = Unauthorized
    elif 400 <= status < 500:
        by_status = InvalidConfiguration
    cause = next((cause for pattern, cause in CAUSES if re.fullmatch(pattern, code)), by_status)
    return Transient if cause is InvalidConfiguration and action not in SPEC_ACTIONS else cause


def call_error(action: str, error: Exception, secrets: Iterable[str | None]) -> CloudError:
    """Return what a failed call means. The same fault always gives the same words."""
    if isinstance(error, ParamValidationError):
        return cause_of(action, "InvalidParameterValue", 400)(f"{action}: {' '.join(str(error).split())}")
    if isinstance(error, BotoCoreError):
        return Transient(redacted(f"{action}: {error}", secrets))
    if not isinstance(error, ClientError):
        return Transient(f"{action}: the reply could not be read")
    code, status = _code_and_status(error)
    message = redacted(f"{action}: {code or f'HTTP {status}'}: {_explanation(code, error)}", secrets)
    if (cause := cause_of(action, code, status)) is Forbidden:
        return Forbidden(message, code=code, permission=_lacking(action, code, message))
    delay = stated_delay(error.response["ResponseMetadata"]["HTTPHeaders"])
    return cause(message, code=code, absent=bool(ABSENT.fullmatch(code)), retry_after=delay)


def for_installer(error: Transient) -> CloudError:
    """Return the error with the cause that it has for an install, which is stricter than a controller."""
    for pattern, cause in INSTALLER_CAUSES:
        if re.fullmatch(pattern, error.code):
            return error.recast(cause)
    return error


def about(subject: str, error: CloudError) -> CloudError:
    """Return the same error, with the name of what it concerns."""
    return replace(error, problem=f"{subject}: {error.problem}")


def login_error(error: Exception) -> CloudError:
    """Return what a failure to obtain credentials means. STS quotes tokens, so its own words are left out."""
    if isinstance(error, ClientError):
        code, status = _code_and_status(error)
        message = f"{error.operation_name}: {code or f'HTTP {status}'}"
        if cause_of(error.operation_name, code, status) is Throttled:
            return Throttled(message)
        if status >= 500:
            return Transient(message)
        return Unauthorized(f"{message}: check the role, its trust policy and the credentials that assume it")
    if isinstance(error, ResponseParserError):
        return Transient("STS's reply could not be read")
    return Unauthorized(f"no AWS credentials could be obtained: {error}")


def _lacking(action: str, code: str, message: str) -> str:
    """Return the permission that was refused, or an empty string if the refusal does not show which."""
    if named := re.search(r"not authorized to perform: ([\w-]+:\w+)", message):
        return named[1]
    if code == NO_SERVICE_ROLE:
        return "iam:CreateServiceLinkedRole"
    needs_several = action in ("RunInstances", "AllocateHosts")
    return f"ec2:{action}" if code == "UnauthorizedOperation" and not needs_several else ""


def _code_and_status(error: ClientError) -> tuple[str, int]:
    return error.response.get("Error", {}).get("Code") or "", error.response["ResponseMetadata"]["HTTPStatusCode"]


def _explanation(code: str, error: ClientError) -> str:
    if re.fullmatch(BAD_CREDENTIALS, code):
        # AWS's own words can hold the time, the signature and the session token.
        return "AWS does not accept the credentials: check them, this host's clock, and that the region is enabled"
    message: str = error.response.get("Error", {}).get("Message") or "no reason was given"
    message = message.partition("Encoded authorization failure message")[0].strip()
    return redacted(message, [error.response["ResponseMetadata"].get("RequestId")])
