"""Translating Google's refused calls and failed operations into CloudErrors."""

import re
from http import HTTPStatus

import msgspec

from nodesmith.cloud.errors import (
    NOT_A_QUOTA,
    CloudError,
    Forbidden,
    InvalidConfiguration,
    NoAddress,
    NoCapacity,
    Throttled,
    Transient,
    Unauthorized,
)

# A refused call gives its reason in camel case, and a failed operation its code in capitals.
NOT_FOUND = frozenset({"notFound", "RESOURCE_NOT_FOUND", "NOT_FOUND"})
FORBIDDEN = frozenset({"forbidden", "PERMISSION_DENIED"})
ALREADY_EXISTS = frozenset({"alreadyExists", "RESOURCE_ALREADY_EXISTS"})
NOT_READY = frozenset({"resourceNotReady", "RESOURCE_NOT_READY"})
CONDITION_NOT_MET = frozenset({"conditionNotMet", "CONDITION_NOT_MET"})

RATE_LIMITS = re.compile(r"(userR|r)ateLimitExceeded|dailyLimitExceeded|\w*RATE_(LIMIT_)?EXCEEDED")
SHORTAGES = re.compile(r"quotaExceeded|QUOTA_EXCEEDED|\w*RESOURCE_POOL_EXHAUSTED\w*")
FULL_SUBNET = "IP_SPACE_EXHAUSTED"
PREEMPTED = "failed to start due to preemption"  # Google documents no code for this
ACCOUNT_DENIED, ACT_AS = "SERVICE_ACCOUNT_ACCESS_DENIED", "iam.serviceAccounts.actAs"
DENIALS = FORBIDDEN | {ACCOUNT_DENIED, "PERMISSIONS_ERROR"}
SERVICE_DISABLED = "or it is disabled"
# These come with the same codes as a missing permission, and no role would help.
BEYOND_ROLES = re.compile(rf"{SERVICE_DISABLED}|insufficient authentication scopes|requires billing to be enabled")
PERMISSION = re.compile(r"(?:Required|[Pp]ermission|does not have) ['\"]?([a-z]+\.[a-zA-Z]+\.[a-zA-Z]+)\b")
FAULTY_REQUESTS = frozenset({400, 404, 409, 412, 413})
INCIDENT_IDS = re.compile(r"\s*\(Code: '[^']*'\)|\s*Remediate access with this Troubleshooter URL.*", re.DOTALL)


class _Reason(msgspec.Struct):
    reason: str = ""


class _Error(msgspec.Struct):
    message: str
    status: str = ""
    errors: list[_Reason] = []


class _Refusal(msgspec.Struct):
    error: _Error


def refusal(action: str, status: int, body: bytes) -> CloudError:
    """Return the error for an HTTP reply that refused a call."""
    try:
        error = msgspec.json.decode(body, type=_Refusal).error
    except msgspec.DecodeError:
        # A proxy's 404 is no proof of absence, and its 400 says nothing of the spec.
        kind = Throttled if status == HTTPStatus.TOO_MANY_REQUESTS else Transient
        return kind(f"{action}: HTTP {status}, in a reply that is not in Google's format")
    return failure(action, status, error.errors[0].reason if error.errors else error.status, error.message)


def failure(action: str, status: int, code: str, message: str) -> CloudError:
    """Return the error for a code and message of Google's, from a refused call or a failed operation."""
    words = " ".join(INCIDENT_IDS.sub("", message).split())
    text = f"{action}: {code or status}: {words}"
    if code in DENIALS and not BEYOND_ROLES.search(words):
        named = match[1] if (match := PERMISSION.search(words)) else ""
        return Forbidden(text, code=code, permission=ACT_AS if code == ACCOUNT_DENIED else named)
    if FULL_SUBNET in code:
        hint = f"{NOT_A_QUOTA}: free some addresses, or widen the subnet"
        return NoAddress(text.removesuffix("."), hint=hint, code=code)
    cause = NoCapacity if PREEMPTED in words else _cause(status, code)
    return cause(text, code=code, absent=code in NOT_FOUND)


def _cause(status: int, code: str) -> type[CloudError]:
    if SHORTAGES.fullmatch(code):
        return NoCapacity
    if status == HTTPStatus.TOO_MANY_REQUESTS or RATE_LIMITS.fullmatch(code):
        return Throttled
    if status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN) or code in DENIALS:
        return Unauthorized
    return InvalidConfiguration if status in FAULTY_REQUESTS and code not in NOT_READY else Transient
