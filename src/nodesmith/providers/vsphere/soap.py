"""vCenter's SOAP API: making calls, and reading the properties of many objects in one call.

pyvmomi writes the requests and reads the replies, and `Transport` carries them. pyvmomi's own transport hides
Retry-After, and its long poll would hold a thread, and so the process, past a stop.
"""

import contextlib
import math
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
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
from nodesmith.providers.vsphere.transport import Endpoint, Login, Session, Transport

VERSION = "vim.version.v7_0"  # later vCenters answer in the version that they are asked in
MAIN_PATH = "/sdk"
TIMEOUT = 60.0
UNREADABLE = (ExpatError, AttributeError, KeyError, TypeError, ValueError)  # what pyvmomi raises at a strange reply

Ref = Any
"""A pyvmomi managed object. Calling one of its methods sends nothing, and gives the `Request` to send."""

Collector = vmodl.query.PropertyCollector
Properties = dict[str, Any]  # by path; one that is unset is left out
Wanted = Mapping[type, Sequence[str]]  # the paths to read, for each kind of object

PAGE_SIZE = 1000


class Request(NamedTuple):
    """A serialized call, ready for `Soap.call`."""

    action: str
    body: bytes
    result_type: type
    codec: "Codec"


class Codec(SoapAdapter.SoapStubAdapterBase):  # type: ignore[misc]
    """A pyvmomi stub for one of vCenter's SOAP services. It turns a method call into a `Request`."""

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
    """The SOAP client of one account on one vCenter. It raises only CloudError.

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
            raise Transient(f"{doing} failed: HTTP {reply.status}, with an unreadable reply") from None
        if (fault := _fault_in(result)) is not None:
            fault.msg = redacted(fault.msg or "", (endpoint.password,))
            raise fault_error(doing, fault)
        return result, reply.cookies


def selection(starts: Iterable[Ref], wanted: Wanted, through: Any = None, *, with_starts: bool = False) -> Any:
    """Select the objects themselves, or those that a traversal reaches from them."""
    steps = [through] if through else []
    skip = through is not None and not with_starts
    return Collector.FilterSpec(
        objectSet=[Collector.ObjectSpec(obj=start, skip=skip, selectSet=steps) for start in starts],
        propSet=[Collector.PropertySpec(type=kind, pathSet=list(paths)) for kind, paths in wanted.items()],
        reportMissingObjectsInResults=True,
    )


def traversal(kind: type, path: str, *, repeated: bool = False) -> Any:
    """Return a traversal along the property `path` of each `kind`. A repeated one goes on from what it reaches."""
    again = [Collector.SelectionSpec(name=path)] if repeated else []
    return Collector.TraversalSpec(name=path, type=kind, path=path, skip=False, selectSet=again)


async def retrieve(
    soap: Soap, starts: Iterable[Ref], wanted: Wanted, through: Any = None, *, with_starts: bool = False
) -> dict[Ref, Properties]:
    """Read the objects' properties.

    An object that does not exist is left out. A property that the account may not read is unset.
    """
    return {
        content.obj: _properties(content)
        for content in await _contents(soap, selection(starts, wanted, through, with_starts=with_starts))
        if not any(isinstance(missing.fault, vmodl.fault.ManagedObjectNotFound) for missing in content.missingSet)
    }


async def read(soap: Soap, target: Ref, *paths: str, codec: Codec | None = None) -> Properties:
    """Read one object, which must exist and be readable. `codec` is for an answer in another version of the API."""
    doing = f"reading a {target._wsdlName}"
    if not (contents := await _contents(soap, selection([target], {type(target): paths}), codec)):
        raise fault_error(doing, vmodl.fault.ManagedObjectNotFound())
    if withheld := contents[0].missingSet:
        raise fault_error(doing, withheld[0].fault)
    return _properties(contents[0])


async def lineage(soap: Soap, entities: Sequence[Ref]) -> dict[Ref, dict[Ref, str]]:
    """Return each entity's ancestors and their names, from its parent up to the root folder."""
    upwards = traversal(vim.ManagedEntity, "parent", repeated=True)
    found = await retrieve(soap, set(entities), {vim.ManagedEntity: ("name", "parent")}, upwards, with_starts=True)

    def ancestors(entity: Ref) -> dict[Ref, str]:
        parent = found.get(entity, {}).get("parent")
        return {parent: found[parent].get("name", ""), **ancestors(parent)} if parent in found else {}

    return {entity: ancestors(entity) for entity in entities}


def _with_session(body: bytes, cookies: str) -> bytes:
    """Add the session to a request. The services beside the main one look for the session in a SOAP header."""
    key = "".join(cookie.value for name, cookie in SimpleCookie(cookies).items() if name == "vmware_soap_session")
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


async def _contents(soap: Soap, selected: Any, codec: Codec | None = None) -> list[Any]:
    collector = (await soap.content()).propertyCollector
    request = collector.RetrievePropertiesEx([selected], Collector.RetrieveOptions(maxObjects=PAGE_SIZE))
    page = await soap.call(request._replace(codec=codec or request.codec))
    contents = []
    while page:
        contents += page.objects
        page = page.token and await soap.call(collector.ContinueRetrievePropertiesEx(page.token))
    return contents


def _properties(content: Any) -> Properties:
    return {prop.name: prop.val for prop in content.propSet}
