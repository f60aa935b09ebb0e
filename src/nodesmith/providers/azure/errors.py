"""Turning Azure's error codes into CloudErrors.

The HTTP status alone misleads: a quota is a 409, and a busy resource may be a 429.
"""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace

import msgspec
from azure.core.exceptions import AzureError, HttpResponseError

from nodesmith.clock import stated_delay
from nodesmith.cloud.errors import (
    NOT_A_QUOTA,
    CloudError,
    Forbidden,
    InvalidConfiguration,
    MissingInput,
    NoAddress,
    NoCapacity,
    Throttled,
    Transient,
    Unauthorized,
    redacted,
)
from nodesmith.providers.azure.permissions import TABLE
from nodesmith.providers.azure.replies import FAILED, Failure, Problem

# A 404 with any other code, or with none, is no proof of absence.
ABSENT = {"NotFound", "ResourceNotFound", "ParentResourceNotFound", "ResourceGroupNotFound"}
DISK_EXISTS = "ConflictingUserInput"  # a new VM's disk would take the name of one that exists


# The first pattern that matches the whole code decides.
CAUSES: tuple[tuple[str, type[CloudError]], ...] = (
    (".*Throttl.*|TooManyRequests", Throttled),
    (".*AuthorizationFailed", Forbidden),
    (".*Authentication.*|(Invalid|Missing|ReadOnlyDisabled)Subscription.*", Unauthorized),
    ("Subscription(NotFound|NotRegistered)|DisallowedProvider", Unauthorized),
    (".*AllocationFailed|Overconstrained.*|SkuNotAvailable|.*Quota.*|.*CountLimitReached", NoCapacity),
    ("SubnetIsFull", NoAddress),
    ("SpotPriceGreaterThanProvidedMaxPrice", NoCapacity),
    ("AnotherOperationInProgress|Canceled.*|Conflict|OperationPreempted|Retryable.*|.*NotProvisioned", Transient),
    ("Internal.*|Nic(InUse|Reserved).*|ResourceGroupBeingDeleted|ScopeLocked|", Transient),
    (DISK_EXISTS, InvalidConfiguration),
    ("BadRequest|Invalid.*|.*NotFound|.*InvalidInput|.*Marketplace.*|RequestDisallowedByPolicy", InvalidConfiguration),
)
# For a code that no pattern matches.
CAUSE_BY_STATUS: dict[int | None, type[CloudError]] = {
    400: InvalidConfiguration,
    401: Unauthorized,
    403: Unauthorized,
    404: InvalidConfiguration,
    409: InvalidConfiguration,
}
SHORTAGE = re.compile("quota|spot price", re.IGNORECASE)  # OperationNotAllowed means many things
# A refusal over a linked resource first names the action that the caller does have.
LACKING = re.compile(r"does not have (?:authorization|permission) to perform action(?:\(s\))? '([^',]+)")
SPELLINGS = {action.lower(): action for action in TABLE.permissions(installer=True)}
UNREGISTERED = re.compile(r"not registered to use namespace '([\w.]+)'")

# What differs from one occurrence of a fault to the next.
CHATTER = re.compile(
    r",? (Current Usage|Submit a request|Trace ID|(Correlation|Tracking|Activity|Request) ?Id)\b.*", re.IGNORECASE
)
MOMENT = re.compile(r"(\d{4}-\d\d-\d\d[T ]|\d+/\d+/\d{4} )\d+:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d| [AP]M)?")
LONGEST_MESSAGE = 600


class _SignInRefusal(msgspec.Struct):
    error: str = ""
    error_description: str = ""


def cause_of(problem: Problem, status: int | None = None) -> type[CloudError]:
    """Choose the cause of a fault. An operation that failed after it was accepted has no status."""
    if status == 429:
        return Throttled
    if problem.code == "OperationNotAllowed" and SHORTAGE.search(problem.message):
        return NoCapacity
    by_status = CAUSE_BY_STATUS.get(status, Transient)
    cause = next((cause for pattern, cause in CAUSES if re.fullmatch(pattern, problem.code)), by_status)
    return Transient if cause is InvalidConfiguration and (status or 0) >= 500 else cause


def failure(
    action: str, problem: Problem, status: int | None = None, *, from_spec: bool, secrets: Iterable[str] = ()
) -> CloudError:
    """Return the error for a refused call or a failed operation.

    `from_spec` lets the fault be blamed on the spec. The controllers set it only for the creation of a VM: like
    upstream, we fail no Machine over any other call.
    """
    cause = cause_of(problem, status)
    if cause is InvalidConfiguration and not from_spec:
        cause = MissingInput if problem.code in (*ABSENT, "InvalidResourceReference") else Transient
    if cause is Throttled:
        return Throttled(f"{action}: too many requests", code=problem.code)
    explanation = " ".join([problem.message, *(detail.message for detail in problem.details or ())])
    if status == 401:
        explanation = "Azure does not accept the token: check the tenant and the cloud"
    words = _stable(redacted(explanation, secrets))
    if cause is Forbidden and (lacking := LACKING.search(explanation)):
        permission = SPELLINGS.get(lacking[1].lower(), lacking[1])
        message = f"{action}: {problem.code}: the role lacks {permission}: {words}"
        return Forbidden(message, code=problem.code, permission=permission)
    hint = ""
    if cause is NoAddress:
        words = words.removesuffix(".")
        hint = f"{NOT_A_QUOTA}: free some addresses, or name another `subnet`"
    if unregistered := UNREGISTERED.search(explanation):
        words = f"the subscription must first be registered: run `az provider register --namespace {unregistered[1]}`"
    unnamed = f"HTTP {status}" if status else FAILED
    message = f"{action}: {problem.code or unnamed}: {words}"
    return cause(message, hint=hint, code=problem.code, absent=problem.code in ABSENT)


def refusal(
    action: str, status: int, headers: Mapping[str, str], body: bytes, *, from_spec: bool, secrets: Iterable[str]
) -> CloudError:
    """Return the error for an HTTP reply that refuses a call."""
    try:
        problem = msgspec.json.decode(body, type=Failure).error
    except msgspec.DecodeError:
        problem = Problem()
    error = failure(action, problem, status, from_spec=from_spec, secrets=secrets)
    return replace(error, retry_after=stated_delay(headers))


def sign_in_error(error: AzureError, secret: str) -> CloudError:
    """Return the error for a failed sign-in, with the secret redacted."""
    if not isinstance(error, HttpResponseError) or (response := error.response) is None:
        return Unauthorized(f"signing in: {_stable(redacted(error.message, [secret]))}")
    if response.status_code == 429:
        return Throttled("signing in: too many requests", retry_after=stated_delay(response.headers))  # type: ignore[attr-defined]
    try:
        reply = msgspec.json.decode(response.text(), type=_SignInRefusal)
    except msgspec.DecodeError:
        reply = _SignInRefusal()
    cause = Unauthorized if reply.error and response.status_code in (400, 401, 403) else Transient
    words = _stable(redacted(reply.error_description, [secret]))
    return cause(f"signing in: {reply.error or f'HTTP {response.status_code}'}: {words}")


def _stable(text: str) -> str:
    """Strip from a message what differs between occurrences of the same fault."""
    text = MOMENT.sub("[time]", CHATTER.sub("", " ".join(text.split())))
    return text[:LONGEST_MESSAGE] or "no reason was given"
