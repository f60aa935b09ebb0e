"""The faults of a vCenter, in front of vcsim: passwords, privileges, paging, and tasks that take time or fail."""

import json
import re
import uuid
from base64 import b64decode
from dataclasses import dataclass, replace

from pyVmomi import VmomiSupport, vim

from tests.providers.vsphere.authority import READ, Authority
from tests.providers.vsphere.demands import GLOBAL, Entity, demands_of, entity_of, parse
from tests.providers.vsphere.vcenter import PASSWORD, USERNAME
from tests.support.proxy import Call, FaultProxy, Kind, Reply

ENVELOPE = (
    '<soapenv:Envelope xmlns:soapenv="http://schemas.xmlsoap.org/soap/envelope/" '
    'xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance"><soapenv:Body>{}</soapenv:Body></soapenv:Envelope>'
)
OBJECTS = re.compile(r"<objects>.*?</objects>", re.DOTALL)
OBJECT = re.compile(r'<(?:obj|returnval) type="(\w+)">([^<]+)<')
SOAP_PATHS = ("/sdk", "/pbm", "/vsanHealth")
CHANGES = re.compile(
    r".*_Task|CreateFolder|ImportVApp|HttpNfcLease(Complete|Abort)|MarkAsTemplate|CnsDeleteVolume|PbmDelete"
    r"|attach.*|detach|(POST|DELETE) (category|tag).*"
)
SHORTAGE = vim.fault.InsufficientResourcesFault(msg="Insufficient resources to satisfy the operation.")


def soap_reply(action, content=""):
    return Reply(200, ENVELOPE.format(f'<{action}Response xmlns="urn:vim25">{content}</{action}Response>').encode())


def soap_fault(kind, message, content=""):
    detail = f'<{kind}Fault xmlns="urn:vim25" xsi:type="{kind}">{content}</{kind}Fault>'
    fault = f"<faultcode>ServerFaultCode</faultcode><faultstring>{message}</faultstring><detail>{detail}</detail>"
    return Reply(500, ENVELOPE.format(f"<soapenv:Fault>{fault}</soapenv:Fault>").encode())


def no_permission(privilege, entity=GLOBAL):
    return soap_fault("NoPermission", "Permission to perform this operation was denied.", _lack(privilege, entity))


def _lack(privilege, entity):
    kind, identifier = ("Folder", "group-d1") if entity == GLOBAL else entity
    return f'<object type="{kind}">{identifier}</object><privilegeId>{privilege}</privilegeId>'


def rest_unauthorized():
    message = {"id": "vapi.security.authorization.invalid", "default_message": "Unable to authorize user", "args": []}
    return Reply.of_json(403, {"type": "com.vmware.vapi.std.errors.unauthorized", "value": {"messages": [message]}})


@dataclass
class Held:
    """A call that has been answered with a running task, and has not been carried out."""

    call: Call
    task: vim.Task


class VCenterProxy(FaultProxy):
    keeps_connections = True  # a TLS handshake costs more than the call that follows it

    def __init__(self, vcenter, clock):
        super().__init__(f"https://127.0.0.1:{vcenter.port}")
        self.vcenter, self.clock = vcenter, clock
        self.passwords = [uuid.uuid4().hex]
        self.more_users = {}  # their passwords, by name. vcsim knows only one, which stands in for them
        self.rest_sessions = set()
        self.authority = Authority()
        self.refusals = {}  # by action: the Reply
        self.failures = {}  # by action: the fault that its task ends in
        self.holding, self.held = set(), []  # the actions whose tasks run until `finish`, and those tasks
        self.tagging_delay = 0
        self.page_size = None
        self.upload_origin = "https://*"  # vCenter names an ESXi host in a lease's URLs, and vcsim itself
        self.upload_thumbprint = ""  # of that host's certificate
        self.uuid = str(uuid.uuid4())  # every vcsim announces the same
        self.other = None  # the proxy of a second vCenter, which answers whoever logs in with its password
        self.cookies = set()  # of the SOAP sessions
        self._users = {}  # by cookie or REST session
        self._pages = {}
        self._hidden_until = {}

    def sent(self, action):
        return [call for call in self.calls if call.action == action]

    def revoke(self):
        self.passwords.append(uuid.uuid4().hex)
        self.end_sessions()

    def end_sessions(self):
        self.vcenter.end_other_sessions()
        self.rest_sessions.clear()

    async def finish(self, held):
        """Carry the call out, and end its task as the real one ends."""
        self.held.remove(held)
        call = replace(held.call, headers={**held.call.headers, "Cookie": self.vcenter.cookie})
        info = self._task_in(await self.forward(call)).info
        held.task.SetState(info.state, info.result, info.error)

    def classify(self, call):
        if call.url.path.startswith("/nfc/"):
            return "upload", Kind.CHANGE
        if call.url.path in SOAP_PATHS:
            action = re.search(rb"<soapenv:Body><(\w+)", call.body)[1].decode()
            named = {"Login": Kind.LOGIN, "Logout": Kind.LOGIN, "CloneVM_Task": Kind.LAUNCH}
            return action, named.get(action, Kind.CHANGE if CHANGES.fullmatch(action) else Kind.READ)
        if call.url.name == "session":
            return f"{call.method} session", Kind.LOGIN
        resource = re.sub(r"id:.*", "ID", call.url.path.partition("/tagging/")[2])
        action = call.url.query.get("~action", f"{call.method} {resource}")
        return action, Kind.CHANGE if CHANGES.fullmatch(action) else Kind.READ

    def refusal(self, call, fault):
        return Reply(503, b"no healthy upstream") if fault == "outage" else Reply(429, b"too many requests")

    def is_addressed_by(self, call):
        """Whether the call bears this vCenter's password, or one of its sessions."""
        basic = b64decode(call.headers.get("Authorization", "").removeprefix("Basic "))
        return (
            self.passwords[-1].encode() in call.body + basic
            or call.headers.get("Cookie") in self.cookies
            or call.headers.get("vmware-api-session-id") in self.rest_sessions
        )

    async def answer(self, call):
        if self.other and self.other.is_addressed_by(call):
            return await self.other.answer(call)
        if call.action in self.refusals:
            return self.refusals[call.action]
        if refusal := self._unprivileged(call):
            return refusal
        if call.url.path.startswith("/rest/"):
            return await self._answer_rest(call)
        return await (self._answer_soap(call) if call.url.path == "/sdk" else self.forward(call))

    def _user_of(self, call):
        return self._users.get(call.headers.get("vmware-api-session-id") or call.headers.get("Cookie"))

    def _unprivileged(self, call):
        """The refusal of a call whose user lacks a privilege. It comes whether or not the object exists."""
        demands = demands_of(call, lambda vm: self.vcenter.is_template(vm.id))
        if (lacking := self.authority.first_lacking(self._user_of(call), call, demands)) is None:
            return None
        return no_permission(*lacking) if call.url.path in SOAP_PATHS else rest_unauthorized()

    def _privileges_held(self, call):
        request, user, answers = parse(call.body), self._user_of(call), []
        known = any(request.findtext("sessionId") in cookie for cookie in self.cookies)
        for entity in map(entity_of, request.findall("entity")):
            if not self.authority.holds(user, READ, entity):
                return no_permission(READ, entity)
            held = {
                each.text: known and self.authority.holds(user, each.text, entity) for each in request.iter("privId")
            }
            availability = "".join(
                f"<privAvailability><privId>{name}</privId><isGranted>{str(granted).lower()}</isGranted></privAvailability>"
                for name, granted in held.items()
            )
            answers.append(f'<returnval><entity type="{entity.type}">{entity.id}</entity>{availability}</returnval>')
        return soap_reply(call.action, "".join(answers))

    def _unreadable(self, call, text):
        """The inventory object that this part of a reply is about, if the caller may not read it."""
        entity = Entity(*match.groups()) if (match := OBJECT.search(text)) else None
        if entity is None or self.authority.holds(self._user_of(call), READ, entity):
            return None
        return entity if issubclass(VmomiSupport.GetWsdlType("urn:vim25", entity.type), vim.ManagedEntity) else None

    def _as_readable(self, call, content):
        """A read does not fail for want of a privilege: it reports each property as missing."""
        if (entity := self._unreadable(call, content)) is None:
            return content
        self.authority.refused.append(READ)
        fault = f'<fault><fault xsi:type="NoPermission">{_lack(READ, entity)}</fault></fault>'
        paths = re.findall(r"<propSet><name>([^<]+)", content)
        missing = "".join(f"<missingSet><path>{path}</path>{fault}</missingSet>" for path in paths)
        return f'<objects><obj type="{entity.type}">{entity.id}</obj>{missing}</objects>'

    async def _answer_rest(self, call):
        await self.clock.sleep(self.tagging_delay)
        if call.action == "POST session":
            user, _, password = b64decode(call.headers["Authorization"].split()[1]).decode().partition(":")
            if password != self.more_users.get(user, self.passwords[-1]):
                return Reply(401)
            reply = await self.forward(call)
            self.rest_sessions.add(session := reply.json()["value"])
            self._users[session] = user
            return reply
        if (session := call.headers["vmware-api-session-id"]) not in self.rest_sessions:
            return Reply(401)
        if call.action == "DELETE session":
            self.rest_sessions.remove(session)
        if call.action == "attach-tag-to-multiple-objects":
            tag = call.url.name.removeprefix("id:")
            if any(self.vcenter.violates_cardinality(tag, each) for each in json.loads(call.body)["object_ids"]):
                errors = [{"default_message": "Tagging cardinality violation"}]
                return Reply.of_json(200, {"value": {"success": False, "error_messages": errors}})
        return await self.forward(call)

    async def _log_in(self, call):
        user = re.search(rb"<userName[^>]*>([^<]*)", call.body)[1].decode()
        if (password := f">{self.more_users.get(user, self.passwords[-1])}<".encode()) not in call.body:
            return soap_fault("InvalidLogin", "Cannot complete login due to an incorrect user name or password.")
        given, known = (f">{name}<".encode() for name in (user, USERNAME if user in self.more_users else user))
        body = call.body.replace(password, f">{PASSWORD}<".encode()).replace(given, known)
        reply = await self.forward(replace(call, body=body))
        self.cookies.add(cookie := reply.headers.get("Set-Cookie", "none").partition(";")[0])
        self._users[cookie] = user
        return replace(reply, body=reply.body.replace(known, given))

    async def _answer_soap(self, call):
        if call.action == "Login":
            return await self._log_in(call)
        if call.action == "HasPrivilegeOnEntities":
            return self._privileges_held(call)
        if call.action == "ContinueRetrievePropertiesEx":
            return self._page(call.action, self._pages.pop(re.search(rb"<token[^>]*>(\w+)", call.body)[1].decode()))
        fault = SHORTAGE if call.kind is Kind.LAUNCH and self.faults.no_capacity else self.failures.get(call.action)
        if fault or call.action in self.holding:
            return self._stand_in(call, fault)
        reply = await self.forward(call)
        if reply.status != 200:
            return reply
        if call.kind is Kind.LAUNCH and self.faults.read_lag and (vm := self._task_in(reply).info.result):
            self._hidden_until[vm._moId] = self.clock.monotonic() + self.faults.read_lag
        return self._edited(call, reply)

    def _stand_in(self, call, fault):
        kind, identifier = re.search(r'<_this[^>]* type="(\w+)"[^>]*>([^<]+)', call.body.decode()).groups()
        task = self.vcenter.hold_task(self.vcenter.ref(getattr(vim, kind), identifier), call.action.lower())
        if fault:
            task.SetState("error", None, fault)
        else:
            self.held.append(Held(call, task))
        return soap_reply(call.action, f'<returnval type="Task">{task._moId}</returnval>')

    def _edited(self, call, reply):
        text, blind = reply.body.decode(), self.faults.hide_from_listings
        hidden = [f">{vm}<" for vm, until in self._hidden_until.items() if until > self.clock.monotonic()]
        if call.action == "RetrieveServiceContent":
            return replace(reply, body=text.replace(self.vcenter.content.about.instanceUuid, self.uuid).encode())
        if call.action.startswith("Find") and (any(vm in text for vm in hidden) or self._unreadable(call, text)):
            return soap_reply(call.action)
        if call.action == "WaitForUpdatesEx" and blind:
            return replace(reply, body=re.sub(r"<filterSet>.*</filterSet>", "", text, flags=re.DOTALL).encode())
        if call.action == "RetrievePropertiesEx":
            text = text.replace("https://*/nfc/", f"{self.upload_origin}/nfc/")
            text = re.sub("<sslThumbprint>[^<]*", f"<sslThumbprint>{self.upload_thumbprint}", text)
            objects = [] if blind and b"childEntity" in call.body else OBJECTS.findall(text)
            shown = [each for each in objects if not any(f"{vm}/obj>" in each for vm in hidden)]
            return self._page(call.action, [self._as_readable(call, each) for each in shown])
        return reply

    def _page(self, action, objects):
        size, token = self.page_size or len(objects), ""
        if objects[size:]:
            self._pages[key := uuid.uuid4().hex] = objects[size:]
            token = f"<token>{key}</token>"
        schema = 'xmlns:xsd="http://www.w3.org/2001/XMLSchema"'
        return soap_reply(
            action, f"<returnval {schema}>{token}{''.join(objects[:size])}</returnval>" if objects else ""
        )

    def _task_in(self, reply):
        return self.vcenter.ref(vim.Task, re.search(rb'"Task">([^<]+)', reply.body)[1].decode())
