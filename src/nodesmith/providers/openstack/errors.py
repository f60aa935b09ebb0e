"""Turning OpenStack's refusals into CloudErrors.

Each service reports an exceeded quota in its own way: 403, 409 or 413.
"""

import contextlib
import re
from collections.abc import Iterable, Mapping

import msgspec
from keystoneauth1 import exceptions

from nodesmith.clock import stated_delay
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
    redacted,
)

ABSENT = "Absent"  # the code of a 404 that the service itself sent, and no proxy
LONGEST_MESSAGE = 400

OVER_QUOTA = re.compile(r"quota exceeded|is over a limit for", re.IGNORECASE)  # the second: Keystone's limits
NO_CAPACITY = re.compile(
    rf"{OVER_QUOTA.pattern}|OverQuota|exceeded quota|exceeds allowed|maximum number of .* exceed"
    r"|LimitExceeded|ExceedsAvailableQuota|ExceedsLimit"
    r"|IpAddressGenerationFailure|IpAddressAlreadyAllocated|IpAddressInUse|MacAddressInUse"
    r"|exceeds the storage quota|storage media is full|incoming image is too large|limit has been exceeded on",
    re.IGNORECASE,
)
ADDRESS_ADVICE = {
    "IpAddressGenerationFailure": "free an address, or widen the subnet's allocation pools",
    **dict.fromkeys(
        ("IpAddressAlreadyAllocated", "IpAddressInUse", "MacAddressInUse"),
        "delete the port that has this address, or choose another",
    ),
}
NEEDS_ROOT_VOLUME = "Only volume-backed servers are allowed"  # Nova's 403 for a flavor without a disk
CONTRADICTIONS = {"AddressPairAndPortSecurityRequired", "PortSecurityPortHasSecurityGroup"}
BY_POLICY = re.compile(r"Policy does(n't| not) allow|disallowed by policy|not authorized to complete", re.IGNORECASE)
# Neutron names every rule that it tried, and not the one that failed. No role of a project satisfies these.
OWNERS_FIELDS = re.compile(r"port:(binding:profile|allowed_address_pairs|mac_address|port_security|fixed_ips:ip_add)")
OWNERS_ADVICE = "by default only an administrator may set a port's profile, and only a network's owner its addresses"
UNSTABLE = re.compile(r"\s*\((Request-ID: )?req-[0-9a-f-]+\)|req-[0-9a-f-]{36}")


def refusal(
    action: str,
    status: int,
    body: bytes,
    headers: Mapping[str, str],
    *,
    of_spec: bool,
    secrets: Iterable[str | None],
    role: str = "",
) -> CloudError:
    """Return the error for a refused call.

    `of_spec` says that the request was made from the spec, so that its refusal can be the spec's fault. `role` is the
    role that the call takes under the default policies.
    """
    kind, words = _fault(body)
    cause = _cause(status, kind, words, of_spec)
    # A server error's words are a stack trace's, or a proxy's.
    explanation = f": {stable(redacted(words, secrets))}" if words and status < 500 else ""
    problem = f"{action}: HTTP {status}{explanation}"
    if cause is Forbidden:
        return _forbidden(problem, words, role)
    absent = status == 404 and bool(kind)
    return cause(
        problem,
        hint=f"{NOT_A_QUOTA}: {ADDRESS_ADVICE[kind]}" if kind in ADDRESS_ADVICE else "",
        code=ABSENT if absent else str(status),
        absent=absent,
        retry_after=stated_delay(headers),
    )


def login_error(error: exceptions.HttpError) -> CloudError:
    """Return the error for a refused login. Keystone quotes user names and tokens, so its own words are left out."""
    status = error.http_status
    if status in (413, 429):
        return Throttled(f"Keystone: HTTP {status}", retry_after=error.retry_after)
    if status >= 500:
        return Transient(f"Keystone: HTTP {status}")
    advice = "check auth_url" if status == 404 else "the credentials in clouds.yaml are not accepted"
    return Unauthorized(f"Keystone: HTTP {status}: {advice}")


def connection_error(action: str, error: Exception) -> Transient:
    """Return the error for a call that got no usable reply.

    The library's own words hold URLs and the addresses of objects, which differ each time.
    """
    if isinstance(error, exceptions.SSLError):
        problem = "TLS failed: if the cloud has a CA of its own, put it in the Secret's key cacert"
    elif isinstance(error, exceptions.ConnectTimeout):
        problem = "the request timed out"
    elif isinstance(error, exceptions.ConnectionError):
        problem = "the connection to the service or to Keystone failed"
    else:
        problem = "the reply could not be read"
    return Transient(f"{action}: {problem}")


def stable(words: str) -> str:
    """Shorten a service's message and drop its request ids, so that it reads the same at every try."""
    return " ".join(UNSTABLE.sub("", words).split())[:LONGEST_MESSAGE].removesuffix(".")


def _forbidden(message: str, words: str, role: str) -> Forbidden:
    if OWNERS_FIELDS.search(words):
        return Forbidden(message, hint=OWNERS_ADVICE, code="403")
    if role and BY_POLICY.search(words):
        return Forbidden(message, hint=f"by default this needs the role {role}", code="403", permission=role)
    return Forbidden(message, code="403")


def _cause(status: int, kind: str, words: str, of_spec: bool) -> type[CloudError]:
    if status in (403, 409, 413) and NO_CAPACITY.search(f"{kind} {words}"):
        return NoAddress if kind in ADDRESS_ADVICE else NoCapacity
    if status in (413, 429):
        return Throttled
    if of_spec and status == 403 and NEEDS_ROOT_VOLUME in words:
        return InvalidConfiguration
    if status == 403 and words:  # the service has accepted the token; a gateway's bare 403 does not show that
        return Forbidden
    if status in (401, 403):
        return Unauthorized
    # Without a fault of the service's own, a proxy answered, and says nothing of the spec.
    if of_spec and ((words and status in (400, 415)) or (kind and status == 404) or kind in CONTRADICTIONS):
        return InvalidConfiguration
    return Transient


class _Fault(msgspec.Struct):
    message: str
    type: str = ""


class _WebObFault(msgspec.Struct):
    """The body of a fault from Glance.

    Any service sends this for a path that it does not serve, so such a 404 is no proof of absence.
    """

    message: str
    code: str
    title: str


class _WsmeFault(msgspec.Struct):
    """The body of a fault from Octavia. It too is sent for a path that is not served."""

    faultstring: str


def _fault(body: bytes) -> tuple[str, str]:
    """Return the kind and the words of a service's fault.

    Most services send {kind: {"message": ...}}. Neutron gives the finer kind as its "type".
    """
    with contextlib.suppress(msgspec.DecodeError):
        return "", msgspec.json.decode(body, type=_WsmeFault).faultstring
    with contextlib.suppress(msgspec.DecodeError):
        return "", msgspec.json.decode(body, type=_WebObFault).message.replace("<br />", " ")
    try:
        ((kind, fault),) = msgspec.json.decode(body, type=dict[str, _Fault]).items()
    except (msgspec.DecodeError, ValueError):
        return "", ""
    return fault.type or kind, fault.message
