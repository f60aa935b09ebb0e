"""Replies that vcsim never gives, through the real client."""

import pytest
from pyVmomi import vim, vmodl

from nodesmith.cloud.errors import InvalidConfiguration, NoCapacity, Throttled, Transient, Unauthorized
from nodesmith.providers.vsphere.errors import fault_error
from nodesmith.providers.vsphere.soap import Soap, ref
from nodesmith.providers.vsphere.state import Vm
from nodesmith.providers.vsphere.tags import Tagging
from tests.providers.vsphere.proxy import soap_fault, soap_reply
from tests.providers.vsphere.replies import PASSWORD, client
from tests.support.proxy import Reply

NOT_ABSENCE = {
    "a proxy's page": (Reply(200, b"<html><body>Sign in</body></html>"), Transient),
    "an empty body": (Reply(200), Transient),
    "half a reply": (Reply(200, soap_reply("FindByUuid").body[:-30]), Transient),
    "a redirect": (Reply(302, headers={"Location": "/elsewhere"}), Transient),
    "a service that is starting": (Reply(503, b"no healthy upstream"), Transient),
    "an overload": (Reply(503, headers={"Retry-After": "7"}), Throttled),
    "a fault of a later version": (soap_fault("NotInventedYet", "new"), Transient),
    "a session that never holds": (soap_fault("NotAuthenticated", "ended"), Unauthorized),
    "a fault that quotes the password": (soap_fault("SecurityError", f"not with {PASSWORD}"), Unauthorized),
}


@pytest.mark.parametrize(("reply", "expected"), NOT_ABSENCE.values(), ids=list(NOT_ABSENCE))
async def test_only_an_answer_says_that_a_vm_is_absent(clock, reply, expected):
    async with client(Soap, clock, reply) as soap:
        with pytest.raises(expected) as raised:
            await soap.call(ref(vim.SearchIndex, "index").FindByUuid(None, "uid", True))
    assert PASSWORD not in str(raised.value)


FAILED_ATTACHMENTS = {
    "only one tag of its category": Reply.of_json(
        200, {"value": {"success": False, "error_messages": [{"default_message": "only one tag of its category"}]}}
    ),
    "lacks a privilege": Reply(403),
    "cannot be read": Reply.of_json(200, {"value": ["unexpected"]}),
    "HTTP 500": Reply(500),
}


@pytest.mark.parametrize(("words", "reply"), FAILED_ATTACHMENTS.items(), ids=list(FAILED_ATTACHMENTS))
async def test_an_attachment_that_fails_says_why(clock, words, reply):
    async with client(Tagging, clock, reply) as tagging:
        with pytest.raises((Transient, Unauthorized), match=words):
            await tagging.attach("tag", [ref(vim.VirtualMachine, "vm-1")])


FAULTS = [
    (vim.fault.NoDiskSpace(), NoCapacity, NoCapacity),
    (vim.fault.InsufficientFailoverResourcesFault(), NoCapacity, NoCapacity),
    (vim.fault.InvalidDeviceSpec(), InvalidConfiguration, Transient),
    (vim.fault.NotEnoughCpus(), InvalidConfiguration, Transient),
    (vim.fault.CannotAccessFile(), Transient, Transient),
    (vim.fault.CannotAccessNetwork(), Transient, Transient),
    (vim.fault.DuplicateName(), Transient, Transient),
    (vmodl.fault.RequestCanceled(), Transient, Transient),
]


@pytest.mark.parametrize(("fault", "of_a_clone", "otherwise"), FAULTS, ids=[row[0]._wsdlName for row in FAULTS])
def test_only_a_clones_lasting_fault_fails_a_machine(fault, of_a_clone, otherwise):
    assert type(fault_error("cloning", fault, blames_spec=True)) is of_a_clone
    assert type(fault_error("reading", fault)) is otherwise


def test_addresses_are_those_of_virtual_cards_in_their_order():
    reported = [
        (4001, ["127.0.1.2"]),
        (-1, ["127.0.9.9"]),
        (4000, ["fe80::1", "127.0.1.1", "::1"]),
        (4000, ["127.0.1.1"]),
    ]
    nics = [vim.vm.GuestInfo.NicInfo(deviceConfigId=key, ipAddress=ips) for key, ips in reported]
    assert Vm.of(None, {"guest.net": nics}).ips == ("127.0.1.1", "::1", "127.0.1.2", "fe80::1")
