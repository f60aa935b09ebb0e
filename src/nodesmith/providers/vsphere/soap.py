"""vCenter's SOAP API. pyvmomi writes the requests and reads the replies, and `Transport` carries them.

pyvmomi's own transport hides Retry-After, and its long poll would hold a thread, and so the process, past a stop.
"""

import contextlib
import math
from collections import defaultdict
from collections.abc import Awaitable, Callable
from html import escape
from http.cookies import SimpleCookie
from typing import Any, NamedTuple
from xml.parsers.expat import ExpatError

from pyVmomi import SoapAdapter, vim, vmodl

from nodesmith.clock import Clock
from nodesmith.cloud.cache import Cache
from nodesmith.cloud.errors import CloudError, Transient, redacted
from nodesmith.cloud.ratelimit import RateLimiter
from nodesmith.providers.vsphere.errors import AccountChanged, fault_error
from nodesmith.providers.vsphere.login import Login, Session
from nodesmith.providers.vsphere.transport import Endpoint, Transport

VERSION = "vim.version.v7_0"  # later vCenters answer in the version that they are asked in
MAIN_PATH = "/sdk"
TIMEOUT = 60.0
UNREADABLE = (ExpatError, AttributeError, KeyError, TypeError, ValueError)  # what pyvmomi raises at a strange reply

Ref = Any
"""A pyvmomi managed object. Calling one of its methods sends nothing, and gives the `Request` to send."""


class Request(NamedTuple):
    action: str
    body: bytes
    result_type: type
    codec: "Codec"


class Codec(SoapAdapter.SoapStubAdapterBase):  # type: ignore[misc]
    """For one of vCenter's SOAP services."""

    requestContext = None

    def __init__(self, version: str, path: str) -> None:
        super().__init__(version)
        self.path = path

    def InvokeMethod(self, target: Ref, method: Any, arguments: list[object]) -> Request:
        return Request(method.wsdlName, self.SerializeRequest(target, method, arguments), method.result, self)


_CODEC = Codec(VERSION, MAIN_PATH)


def ref(kind: type, identifier: str) -> Ref:
    return kind(identifier, _CODEC)


def id_of(reference: Ref) -> str:
    return str(reference._moId)


class Soap:
    """One account on one vCenter. It raises only CloudError.

    It serves only the first account that it logs in to: a reference such as vm-42 is another VM on another vCenter.
    """

    def __init__(self, clock: Clock, transport: Transport, endpoint: Callable[[], Awaitable[Endpoint]]) -> None:
        self._transport = transport
        self._endpoint = endpoint
        self._account = ""
        self._superseded = False
        self._login = Login(clock, self._current_endpoint, self._log_in, self._log_out)
        self._content = Cache[None, Any](clock, math.inf)
        self._limiters: dict[str, RateLimiter] = defaultdict(lambda: RateLimiter(clock))

    async def account(self) -> str:
        """Return the user and the vCenter's instance UUID. Only a new session takes a call. Raises AccountChanged.

        The user is part of it, since vCenter denies that a VM exists to a user who may not see it.
        """
        await self._login.open()
        return self._account

    async def checked_endpoint(self) -> Endpoint:
        """Return the endpoint for vCenter's other APIs, which must not go to another account either."""
        await self._login.open()
        return await self._endpoint()

    async def content(self) -> Any:
        """Return the ServiceContent, which names vCenter's managers."""

        async def load() -> Any:
            return await self._read_content(Session(await self._current_endpoint(), ""))

        return await self._content.get(None, load)

    async def call(self, request: Request, timeout: float = TIMEOUT) -> Any:
        async with self._limiters[request.action].call("vsphere", request.action):
            result, _ = await self._login.use(lambda session: self._exchange(session, request, timeout))
        return result

    async def close(self) -> None:
        await self._login.close()

    async def _current_endpoint(self) -> Endpoint:
        if self._superseded:
            raise AccountChanged
        return await self._endpoint()

    async def _read_content(self, session: Session) -> Any:
        request = ref(vim.ServiceInstance, "ServiceInstance").RetrieveContent()
        return (await self._exchange(session, request))[0]

    async def _log_in(self, endpoint: Endpoint) -> str:
        request = (await self.content()).sessionManager.Login(endpoint.username, endpoint.password, "en_US")
        user, token = await self._exchange(Session(endpoint, ""), request)
        try:
            await self._check_account(Session(endpoint, token), user.userName)
        except CloudError:
            with contextlib.suppress(CloudError):
                await self._log_out(Session(endpoint, token))
            raise
        return token

    async def _check_account(self, session: Session, user: str) -> None:
        """Raise AccountChanged if a session is another account's.

        The UUID is read in each new session, since another vCenter may have taken the host name.
        """
        account = f"{user} on {(await self._read_content(session)).about.instanceUuid}".lower()
        self._account = self._account or account
        if account != self._account:
            self._superseded = True
            raise AccountChanged

    async def _log_out(self, session: Session) -> None:
        await self._exchange(session, (await self.content()).sessionManager.Logout())

    async def _exchange(self, session: Session, request: Request, timeout: float = TIMEOUT) -> tuple[Any, str]:
        """Make one call. Return the result, and the cookies that came with it."""
        endpoint, codec = session.endpoint, request.codec
        doing = f"{request.action} on vCenter {endpoint.server}"
        headers = {"Content-Type": "text/xml; charset=utf-8", "SOAPAction": codec.versionId, "Cookie": session.token}
        body = request.body if codec.path == MAIN_PATH else _with_session(request.body, session.token)
        reply = await self._transport.send(endpoint, "POST", codec.path, headers, body, timeout)
        try:
            result = await self._transport.threads.run(_read, request, reply.body)
        except UNREADABLE:
            raise Transient(f"{doing} failed: HTTP {reply.status}, with no answer that can be read") from None
        if (fault := _fault_in(result)) is not None:
            fault.msg = redacted(fault.msg or "", (endpoint.password,))
            raise fault_error(doing, fault)
        return result, reply.cookies


def _with_session(body: bytes, cookies: str) -> bytes:
    """Add the session to a request. The services beside the main one look for the session in a SOAP header."""
    key = "".join(each.value for name, each in SimpleCookie(cookies).items() if name == "vmware_soap_session")
    header = f"<soapenv:Header><vcSessionCookie>{escape(key)}</vcSessionCookie></soapenv:Header><soapenv:Body>"
    return body.replace(b"<soapenv:Body>", header.encode(), 1)


def _read(request: Request, body: bytes) -> Any:
    result = SoapAdapter.SoapResponseDeserializer(request.codec).Deserialize(body, request.result_type)
    # pyvmomi reads a proxy's page, or half a reply, as an empty answer, and that would pass for proof of absence.
    answered = f"{request.action}Response".encode() in body and body.rstrip().endswith(b"Envelope>")
    if not (answered or isinstance(result, vmodl.MethodFault)):
        raise ValueError(request.action)
    return result


def _fault_in(result: Any) -> Any:
    if isinstance(result, vmodl.query.PropertyCollector.RetrieveResult):
        # A read in a session that has ended does not fail: it withholds every property.
        withheld = (missing.fault for content in result.objects for missing in content.missingSet)
        return next((fault for fault in withheld if isinstance(fault, vim.fault.NotAuthenticated)), None)
    return result if isinstance(result, vmodl.MethodFault) else None
